/* Finds where a table starts, and whether with a header. */
#include "data/table/table.h"

#include <string.h>

enum {
    MAX_TITLE_ROWS = 500
};

/* How one row compares with the rows under it. */
typedef struct {
    int filled;
    int numbers;
    int numeric_columns; /* going by the rows below */
    int words_over_numbers;
    int recurring;
    bool counts_from_zero; /* as pandas names the columns of an array */
} Look;

static Look look_at(const Sample *sample, int row, Notation notation)
{
    Look look = {.counts_from_zero = sample->width > 2};
    bool has_index = !*sample_cell(sample, row, 0);
    for (int column = 0; column < sample->width; column++) {
        const char *cell = sample_cell(sample, row, column);
        double value = 0;
        int numeric_lead = 0;
        bool recurs = false;
        for (int below = row + 1; below < sample->count; below++) {
            const char *other = sample_cell(sample, below, column);
            numeric_lead += cell_number(other, notation, &value) ? 1
                            : cell_is_missing(other)             ? 0
                                                                 : -1;
            recurs |= text_equal(other, cell);
        }
        bool is_number = cell_number(cell, notation, &value);
        look.filled += *cell != '\0';
        look.numbers += is_number;
        look.numeric_columns += numeric_lead > 0;
        look.words_over_numbers += numeric_lead > 0 && !is_number && !cell_is_missing(cell);
        look.recurring += recurs;
        look.counts_from_zero &=
            column < has_index || text_equal(cell, text_label("%d", column - has_index).text);
    }
    return look;
}

static bool is_header(const Sample *sample, int row, Notation notation)
{
    Look look = look_at(sample, row, notation);
    return look.words_over_numbers > 0 || look.counts_from_zero ||
           (look.numbers == 0 && look.numeric_columns == 0 && 2 * look.recurring < sample->width);
}

static bool is_title(const Sample *sample, int row, Notation notation)
{
    if (row + 1 >= sample->count) {
        return false;
    }
    Look look = look_at(sample, row, notation);
    Look next = look_at(sample, row + 1, notation);
    bool header_follows = next.numeric_columns > 0 &&
                          next.words_over_numbers == next.numeric_columns && next.numbers == 0 &&
                          next.filled >= sample->width - 1 && next.filled >= look.filled &&
                          (next.filled > look.filled || next.numeric_columns > 1);
    bool mostly_empty =
        2 * look.filled <= sample->width && *sample_cell(sample, row, 0) && look.numbers == 0;
    return header_follows || mostly_empty ||
           (sample->rows[row].count != sample->width && is_header(sample, row + 1, notation));
}

static void notice_title(const Table *table, Loader *loader, const Sample *sample, int row)
{
    if (row > 0) {
        loader_notice(loader, "%s:%lld: the table starts here; what is above is taken for a title",
                      table->path, (long long)sample->rows[row].line);
    }
}

/* NumPy writes a header as a comment, so among spaces its '#' would be a cell. */
static Row without_comment_sign(const Sample *sample, int row)
{
    Row cells = sample->rows[row];
    if (sample->kind == SEPARATOR_SPACE && cells.count > 1 && text_equal(cells.cells[0], "#") &&
        cells.count == sample->width + 1) {
        cells.cells++;
        cells.count--;
    }
    return cells;
}

static json_t *list_names(const Row *header)
{
    json_t *names = json_array();
    for (int i = 0; i < header->count; i++) {
        json_array_append_new(names, record_make_text(header->cells[i]));
    }
    return names;
}

/* R's write.table starts each row with its name, and gives that column no cell in the header. */
static bool lacks_name_for_row_names(const Sample *sample, int header, const Row *names)
{
    if (names->count != sample->width - 1) {
        return false;
    }
    bool fills_last_column = false;
    for (int row = header + 1; row < sample->count; row++) {
        const char *name = sample_cell(sample, row, 0);
        double number = 0;
        if (!*name || (cell_number(name, (Notation){.mark = '.'}, &number) &&
                       name[strspn(name, "0123456789")])) {
            return false;
        }
        for (int earlier = header + 1; earlier < row; earlier++) {
            if (text_equal(name, sample_cell(sample, earlier, 0))) {
                return false;
            }
        }
        fills_last_column |= *sample_cell(sample, row, names->count) != '\0';
    }
    return fills_last_column;
}

static void add_row_names(Table *table, Loader *loader, const Row *header)
{
    Dialect *dialect = &table->dialect;
    json_array_insert_new(dialect->names, 0, json_string(""));
    dialect->width++;
    dialect->has_row_names = true;
    loader_notice(loader,
                  "%s:%lld: the header is one name short, so each row's first cell is taken for "
                  "its name, as R writes them",
                  table->path, (long long)header->line);
}

bool header_find(Table *table, Loader *loader, const Sample *sample)
{
    Dialect *dialect = &table->dialect;
    int row = 0;
    while (is_title(sample, row, dialect->notation)) {
        row++;
    }
    notice_title(table, loader, sample, row);
    Row first = without_comment_sign(sample, row);
    bool has_header = loader->options.header == ANSWER_AUTO
                          ? is_header(sample, row, dialect->notation)
                          : loader->options.header == ANSWER_YES;
    dialect->width = has_header ? first.count : sample->width;
    dialect->skipped_rows = row + has_header;
    dialect->names = has_header ? list_names(&first) : NULL;

    for (int i = 0; has_header && i < first.count; i++) {
        if (!cell_check_text(loader, table->path, first.line, first.cells[i])) {
            return false;
        }
        /* A header may end with a separator that the rows lack. */
        dialect->width -= i >= sample->width && !*first.cells[i];
    }
    if (has_header && !loader->dataset->by_first_rules &&
        lacks_name_for_row_names(sample, row, &first)) {
        add_row_names(table, loader, &first);
    }
    return true;
}

/* The dialect of a table that starts at this row. */
static Dialect starting_at(const Loader *loader, const Sample *sample, int row, bool has_header)
{
    Dialect dialect = sample_dialect(sample, loader);
    Row first = without_comment_sign(sample, row);
    dialect.notation.takes_either_mark = true;
    dialect.width = first.count;
    dialect.skipped_rows = row + has_header;
    dialect.names = has_header ? list_names(&first) : NULL;
    for (int i = first.count - 1; i > 0 && !*first.cells[i]; i--) {
        dialect.optional_columns++;
    }
    return dialect;
}

/* How well a row of data suits the features: the number of cells that they can use, or -1 if it
 * has none such and words where numbers belong. */
static int count_usable(const Table *table, const json_t *features, const Row *row)
{
    int usable = 0;
    bool has_words = false;
    for (size_t i = 0; i < json_array_size(features); i++) {
        const json_t *feature = json_array_get(features, i);
        const json_t *categories = json_object_get(feature, "categories");
        const char *cell = row->cells[table_find_column(table, record_text(feature, "name"))];
        double number = 0;
        bool suits = categories ? categories_find(categories, cell) >= 0
                     : feature_read(feature).part != DATE_NONE
                         ? calendar_knows(cell, table->dialect.notation)
                         : cell_number(cell, table->dialect.notation, &number);
        usable += suits;
        has_words |= !suits && !categories && !cell_is_missing(cell);
    }
    return usable == 0 && has_words ? -1 : usable;
}

/* How well the features would be found with this dialect, which is used up; -1 if not at all. */
static int score_start(Dialect dialect, const json_t *features, const Row *row)
{
    Table trial = {.dialect = dialect};
    table_name_columns(&trial);
    bool has_all = true;
    for (size_t i = 0; has_all && i < json_array_size(features); i++) {
        has_all = table_find_column(&trial, record_text(json_array_get(features, i), "name")) >= 0;
    }
    int score = !has_all ? -1 : dialect.names ? dialect.width : count_usable(&trial, features, row);
    table_free(&trial);
    return score;
}

/* Of the samples in which the table could start at this row, the best. A tie goes to training's. */
static const Sample *best_start(const Loader *loader, const json_t *recipe, const Sample *samples,
                                int count, int row)
{
    const Sample *best = NULL;
    int best_score = -1;
    for (const Sample *sample = samples; sample < samples + count; sample++) {
        if (row >= sample->count) {
            continue;
        }
        int score = score_start(starting_at(loader, sample, row, record_flag(recipe, "header")),
                                json_object_get(recipe, "features"), &sample->rows[row]);
        bool as_trained =
            text_equal(separator_names[sample->kind], record_text(recipe, "separator"));
        /* Spaces may stand beside any other separator, and so do not displace one. */
        bool may_displace = !best || sample->kind != SEPARATOR_SPACE || as_trained;
        if (score >= 0 && may_displace && score + as_trained > best_score) {
            best = sample;
            best_score = score;
        }
    }
    return best;
}

const Sample *header_recognise(Table *table, Loader *loader, const json_t *recipe,
                               const Sample *samples, int count)
{
    bool has_header = record_flag(recipe, "header");
    if (loader->options.header == (has_header ? ANSWER_NO : ANSWER_YES)) {
        return NULL;
    }
    for (int row = 0; row <= (has_header ? MAX_TITLE_ROWS : 0); row++) {
        const Sample *best = best_start(loader, recipe, samples, count, row);
        if (best) {
            notice_title(table, loader, best, row);
            table->dialect = starting_at(loader, best, row, has_header);
            if (record_flag(recipe, "row_names") && row + 1 < best->count &&
                best->rows[row + 1].count == table->dialect.width + 1) {
                add_row_names(table, loader, &best->rows[row]);
            }
            return best;
        }
    }
    return NULL;
}
