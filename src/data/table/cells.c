/* Reads every cell of a table into four bytes. */
#include "data/table/table.h"

#include <ctype.h>
#include <float.h>
#include <string.h>

enum {
    PREVIEWED_CELLS = 1 << 17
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

static float take_number(Column *column, double number)
{
    column->origin = column->numbers > 0 ? column->origin : number;
    column->fractional |= number_is_fractional(number);
    return (float)(number - column->origin);
}

static bool take_text(Filling *filling, Column *column, const char *text, int64_t line, float *cell)
{
    const json_t *known = json_object_get(column->codes, text);
    int code = known ? (int)json_integer_value(known) : (int)json_array_size(column->words);
    *cell = cell_for(code);
    column->too_many_words |= code == MAX_WORDS_KEPT;
    if (known || column->too_many_words) {
        return true;
    }
    if (!cell_check_text(filling->loader, filling->table->path, line, text)) {
        return false;
    }
    json_object_set_new(column->codes, text, json_integer(code));
    json_array_append_new(column->words, json_string(text));
    return true;
}

static bool check_width(const Filling *filling, const Row *row)
{
    int width = filling->table->dialect.width;
    int count = row->count;
    while (count > width && !*row->cells[count - 1]) {
        count--;
    }
    return count == width ||
           error_input(
               filling->loader->error,
               "%s:%lld: this row has %d cell%s, but the table has %d columns; nothing was loaded",
               filling->table->path, (long long)row->line, count, count == 1 ? "" : "s", width);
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
        double number = 0;
        if (!column->as_text && cell_number(row->cells[i], table->dialect.mark, &number)) {
            cells[i] = take_number(column, number);
        } else if (cell_is_missing(row->cells[i])) {
            cells[i] = cell_for(CELL_MISSING);
        } else if (!take_text(filling, column, row->cells[i], row->line, &cells[i])) {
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

bool table_open(Table *table, Loader *loader, const char *path)
{
    *table = (Table){.path = path};
    if (!dialect_sniff(loader, path, &table->dialect)) {
        return false;
    }
    table->columns = memory_new((size_t)table->dialect.width, sizeof(Column));
    table->positions = json_object();
    for (int i = 0; i < table->dialect.width; i++) {
        const char *name = json_string_value(json_array_get(table->dialect.names, (size_t)i));
        Column *column = &table->columns[i];
        column->unnamed = name && (!*name || text_starts_with(name, "Unnamed: "));
        if (!name || !*name) {
            column->name = memory_format("column %d", i + 1);
        } else {
            column->name = json_object_get(table->positions, name)
                               ? memory_format("%s (column %d)", name, i + 1)
                               : memory_copy_text(name);
        }
        if (!json_object_get(table->positions, column->name)) {
            record_set_integer(table->positions, column->name, i);
        }
    }
    return true;
}

bool table_read(Table *table, Loader *loader)
{
    table->rows = 0;
    free(table->marks);
    table->marks = NULL;
    table->mark_count = 0;
    for (Column *column = table->columns; column < table->columns + table->dialect.width;
         column++) {
        json_decref(column->codes);
        json_decref(column->words);
        *column = (Column){column->name,           column->unnamed,
                           column->as_text,        column->named_categorical,
                           .codes = json_object(), .words = json_array()};
    }
    Filling filling = {table, loader, table->dialect.skipped_rows,
                       .previewed = memory_new(PREVIEWED_CELLS, sizeof(float))};
    RowSource source = {.path = table->path,
                        .encoding = loader->options.encoding,
                        .separator = table->dialect.separator,
                        .take = take_row,
                        .taker = &filling,
                        .preview = preview,
                        .previewed_lines = PREVIEWED_CELLS / table->dialect.width};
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
    return table->rows > 0 ||
           error_input(loader->error, "%s has a header and no rows", table->path);
}

void table_free(Table *table)
{
    for (int i = 0; table->columns && i < table->dialect.width; i++) {
        free(table->columns[i].name);
        json_decref(table->columns[i].codes);
        json_decref(table->columns[i].words);
    }
    free(table->columns);
    free(table->marks);
    json_decref(table->dialect.names);
    json_decref(table->positions);
    block_free(&table->cells);
    *table = (Table){0};
}

long long table_line(const Table *table, int64_t row)
{
    int mark = table->mark_count - 1;
    while (mark > 0 && table->marks[mark].row > row) {
        mark--;
    }
    return table->marks[mark].line + row - table->marks[mark].row;
}

static bool alike(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, " _-");
        b += strspn(b, " _-");
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b)) {
            return *a == *b;
        }
    }
}

int table_find_column(const Table *table, const char *name)
{
    if (json_object_get(table->positions, name)) {
        return (int)record_integer(table->positions, name);
    }
    for (int i = 0; i < table->dialect.width; i++) {
        if (alike(table->columns[i].name, name)) {
            return i;
        }
    }
    int64_t number = 0;
    return !table->dialect.names && text_to_integer(name, &number) && number >= 1 &&
                   number <= table->dialect.width
               ? (int)number - 1
               : -1;
}

Phrase table_list_columns(const Table *table)
{
    Phrase list = {""};
    for (int i = 0; i < table->dialect.width; i++) {
        if (strlen(list.text) > sizeof list.text - 80) {
            TEXT_APPEND(list.text, " and %d more", table->dialect.width - i);
            break;
        }
        TEXT_APPEND(list.text, "%s%.50s", i ? ", " : "", table->columns[i].name);
    }
    return list;
}
