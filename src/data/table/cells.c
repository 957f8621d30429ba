/* Reads every cell of a table into four bytes. */
#include "data/table/table.h"

#include <float.h>
#include <string.h>

enum {
    PREVIEWED_CELLS = 1 << 17,
    MAX_SPELLINGS_KEPT = 2 * MAX_WORDS_KEPT,
};

#define QUIET_NAN 0x7fc00000U
#define NAN_PAYLOAD 0x003fffffU

typedef struct {
    Table *table;
    Loader *loader;
    int64_t rows_to_skip;
    int64_t first_total; /* the first row that starts with a word like "Total"; 0 if none */
    int64_t next_line;   /* that a row would start on, if it followed the last directly */
    float *previewed;
} Filling;

float cell_for(int code)
{
    uint32_t bits = QUIET_NAN | (uint32_t)(code - CELL_MISSING);
    float cell = 0;
    memcpy(&cell, &bits, sizeof cell);
    return cell;
}

int cell_code(float cell)
{
    uint32_t bits = 0;
    memcpy(&bits, &cell, sizeof bits);
    return isnan(cell) ? (int)(bits & NAN_PAYLOAD) + CELL_MISSING : CELL_NUMBER;
}

const char *column_word(const Column *column, int code)
{
    const char *word = json_string_value(json_array_get(column->words, (size_t)code));
    return word ? word : "";
}

Label cell_as_name(const Column *column, float number)
{
    double value = column->origin + number;
    bool is_rounding = fabs(value) < FLT_EPSILON * fabs(column->origin);
    return column->fractional ? text_label("%.6g", is_rounding ? 0 : value)
                              : text_label("%.0f", value);
}

bool column_reads_number(const Column *column, const char *text, Notation notation, double *number)
{
    if (!column->is_date) {
        return !column->as_text && cell_number(text, notation, number);
    }
    CalendarDate date;
    bool is_date = calendar_read(text, notation, column->date_order, &date);
    *number = date.hours;
    return is_date;
}

static float take_number(Column *column, double number)
{
    column->origin = column->numbers > 0 || column->has_fixed_origin ? column->origin : number;
    column->fractional |= number_is_fractional(number);
    return (float)(number - column->origin);
}

static int add_word(Column *column, const char *word)
{
    int code = (int)json_array_size(column->words);
    json_object_set_new(column->codes, word, json_integer(code));
    json_array_append_new(column->words, json_string(word));
    return code;
}

/* Words past the limit share one code. A column's `categories` are its first words. */
static int code_for(Column *column, const char *word)
{
    const json_t *known = json_object_get(column->codes, word);
    if (known) {
        return (int)json_integer_value(known);
    }
    if (json_array_size(column->words) < MAX_WORDS_KEPT) {
        return add_word(column, word);
    }
    column->too_many_words = true;
    int category = category_index_find(column->category_index, word);
    return category >= 0 ? category : MAX_WORDS_KEPT;
}

static bool take_text(Filling *filling, Column *column, const char *text, int64_t line, float *cell)
{
    const json_t *known = json_object_get(column->codes, text);
    bool is_full = json_array_size(column->words) >= MAX_WORDS_KEPT;
    column->too_many_words |= !known && is_full;
    if (known || (is_full && !column->categories)) {
        *cell = cell_for(known ? (int)json_integer_value(known) : MAX_WORDS_KEPT);
        return true;
    }
    if (!cell_check_text(filling->loader, filling->table->path, line, text)) {
        return false;
    }
    char *word =
        filling->loader->dataset->by_first_rules ? memory_copy_text(text) : cell_composed(text);
    int code = code_for(column, word);
    if (!text_equal(word, text) && json_object_size(column->codes) < MAX_SPELLINGS_KEPT) {
        json_object_set_new(column->codes, text, json_integer(code));
    }
    free(word);
    *cell = cell_for(code);
    return true;
}

static bool check_width(const Filling *filling, const Row *row)
{
    const Dialect *dialect = &filling->table->dialect;
    int count = row->count;
    while (count > dialect->width && !*row->cells[count - 1]) {
        count--;
    }
    return (count <= dialect->width && count >= dialect->width - dialect->optional_columns) ||
           error_input(filling->loader->error,
                       "%s:%lld: this row has %d cell%s, but the table has %d columns; %s",
                       filling->table->path, (long long)row->line, count, count == 1 ? "" : "s",
                       dialect->width,
                       row->spans_lines ? "is a quote left open?" : "nothing was loaded");
}

static bool check_quotes(const Filling *filling, const Row *row)
{
    Table *table = filling->table;
    int64_t line = row_find_swallowed(row, &table->dialect);
    if (line > 0 && row->has_stray_quote && !filling->loader->dataset->by_first_rules) {
        return error_input(filling->loader->error,
                           "%s:%lld: a quote is left open here, and would take the rows after it "
                           "into one cell; close it, and write a quote inside quotes as \"\"",
                           table->path, (long long)line);
    }
    if (line > 0 && table->swallowing_rows++ == 0) {
        table->first_swallowing_line = line;
    }
    return true;
}

static bool make_room(Filling *filling, const Row *row)
{
    Table *table = filling->table;
    if (row->line != filling->next_line) {
        *APPEND(table->marks, table->mark_count) = (LineMark){table->rows, row->line};
    }
    filling->next_line = row->line + 1;
    size_t needed = (size_t)(table->rows + 1) * (size_t)table->dialect.width * sizeof(float);
    return needed <= table->cells.bytes ||
           block_resize(&table->cells, needed + needed / 4 + MEBIBYTE, path_name(table->path),
                        filling->loader->error);
}

static bool read_cells(Filling *filling, const Row *row, float *cells)
{
    Table *table = filling->table;
    if (!check_width(filling, row)) {
        return false;
    }
    if (!filling->first_total && cell_is_total(row->cells[0])) {
        filling->first_total = table->rows;
    }
    for (int i = 0; i < table->dialect.width; i++) {
        Column *column = &table->columns[i];
        const char *text = i < row->count ? row->cells[i] : "";
        double number = 0;
        if (column_reads_number(column, text, table->dialect.notation, &number)) {
            cells[i] = take_number(column, number);
        } else if (cell_is_missing(text)) {
            cells[i] = cell_for(CELL_MISSING);
        } else if (!take_text(filling, column, text, row->line, &cells[i])) {
            return false;
        }
    }
    return true;
}

static void count_cells(Table *table, const float *cells)
{
    int width = table->dialect.width;
    for (Column *column = table->columns; column < table->columns + width; column++, cells++) {
        if (!isnan(*cells)) {
            column->numbers++;
        } else if (cell_code(*cells) == CELL_MISSING) {
            column->first_missing_row = column->missing++ ? column->first_missing_row : table->rows;
        } else {
            column->first_text_row = column->texts++ ? column->first_text_row : table->rows;
        }
    }
}

static bool take_row(void *taker, const Row *row)
{
    Filling *filling = taker;
    Table *table = filling->table;
    if (row->spans_lines && !check_quotes(filling, row)) {
        return false;
    }
    if (filling->rows_to_skip > 0) {
        filling->rows_to_skip--;
        return true;
    }
    if (table->rows_wanted && table->rows == table->rows_wanted) {
        return true;
    }
    if (!make_room(filling, row)) {
        return false;
    }
    float *cells = table_row(table, table->rows);
    if (row->previewed) {
        memcpy(cells, row->previewed, (size_t)table->dialect.width * sizeof(float));
    } else if (!read_cells(filling, row, cells)) {
        return false;
    }
    count_cells(table, cells);
    table->rows++;
    return true;
}

static void preview(void *taker, Line *lines, int count)
{
    const Filling *filling = taker;
    table_preview(filling->table, lines, count, filling->previewed);
}

RowSource table_source(const Table *table, const Loader *loader)
{
    return (RowSource){.path = table->path,
                       .encoding = loader->options.encoding,
                       .separator = table->dialect.separator};
}

static void forget_cells(Column *column)
{
    json_decref(column->codes);
    json_decref(column->words);
    category_index_free(column->category_index);
    *column = (Column){.name = column->name,
                       .unnamed = column->unnamed,
                       .as_text = column->as_text,
                       .named_categorical = column->named_categorical,
                       .has_fixed_origin = column->has_fixed_origin,
                       .origin = column->has_fixed_origin ? column->origin : 0,
                       .is_target = column->is_target,
                       .is_date = column->is_date,
                       .date_order = column->date_order,
                       .categories = column->categories,
                       .codes = json_object(),
                       .words = json_array()};
    if (column->categories) {
        column->category_index = category_index_make(column->categories);
    }
    for (size_t i = 0; i < json_array_size(column->categories); i++) {
        const char *word = json_string_value(json_array_get(column->categories, i));
        add_word(column, word ? word : "");
    }
}

bool table_arrange(Table *table, Loader *loader)
{
    size_t row_bytes = (size_t)table->dialect.width * sizeof(float);
    Block arranged;
    if (!block_allocate(&arranged, (size_t)table->rows * row_bytes, path_name(table->path),
                        loader->error)) {
        return false;
    }
    for (int64_t row = 0; row < table->rows; row++) {
        memcpy((char *)arranged.data + (size_t)row * row_bytes,
               table_row(table, table->file_rows[row]), row_bytes);
    }
    block_free(&table->cells);
    table->cells = arranged;
    return true;
}

bool table_read(Table *table, Loader *loader)
{
    int64_t rows_before = table->rows;
    table->rows = table->swallowing_rows = 0;
    free(table->marks);
    table->marks = NULL;
    table->mark_count = 0;
    for (int i = 0; i < table->dialect.width; i++) {
        forget_cells(&table->columns[i]);
    }
    Filling filling = {table, loader, table->dialect.skipped_rows,
                       .previewed = memory_new(PREVIEWED_CELLS, sizeof(float))};
    RowSource source = table_source(table, loader);
    source.take = take_row;
    source.taker = &filling;
    source.preview = preview;
    source.previewed_lines = PREVIEWED_CELLS / table->dialect.width;
    bool read = rows_read(loader, &source);
    free(filling.previewed);
    if (!read) {
        return false;
    }
    if (filling.first_total > 0 && filling.first_total == table->rows - 1 &&
        !loader->request->for_prediction) {
        loader_notice(loader, "%s:%lld: the last row is a total, and is left out", table->path,
                      table_line(table, filling.first_total));
        table->rows_wanted = filling.first_total;
        return table_read(table, loader);
    }
    if (table->file_rows) {
        return table->rows == rows_before
                   ? table_arrange(table, loader)
                   : error_input(loader->error, "%s changed while it was read", table->path);
    }
    return table->rows > 0 ||
           error_input(loader->error, "%s has a header and no rows", table->path);
}

void table_free(Table *table)
{
    for (int i = 0; table->columns && i < table->dialect.width; i++) {
        free(table->columns[i].name);
        json_decref(table->columns[i].codes);
        json_decref(table->columns[i].words);
        category_index_free(table->columns[i].category_index);
    }
    free(table->columns);
    free(table->marks);
    free(table->file_rows);
    json_decref(table->dialect.names);
    json_decref(table->positions);
    block_free(&table->cells);
    *table = (Table){0};
}

long long table_line(const Table *table, int64_t file_row)
{
    int mark = table->mark_count - 1;
    while (mark > 0 && table->marks[mark].row > file_row) {
        mark--;
    }
    return table->marks[mark].line + file_row - table->marks[mark].row;
}
