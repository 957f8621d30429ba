/* Works out a table's separator, decimal mark, title and header from its first rows. */
#include "data/table/table.h"

#include <string.h>

enum {
    SNIFFED_ROWS = 500,
    SNIFFED_CELLS = 1000000,
};

typedef struct {
    Row *rows;
    int count;
    int64_t cells;
    int width;        /* the commonest number of cells */
    double agreement; /* the share of rows that have it */
} Sample;

static bool keep_row(void *taker, const Row *row)
{
    Sample *sample = taker;
    if (sample->cells < SNIFFED_CELLS) {
        Row *copy = APPEND(sample->rows, sample->count);
        *copy = (Row){memory_new((size_t)row->count, sizeof(char *)), row->count, row->line, NULL};
        for (int i = 0; i < row->count; i++) {
            copy->cells[i] = memory_copy_text(row->cells[i]);
        }
        sample->cells += row->count;
    }
    return true;
}

static void sample_free(Sample *sample)
{
    for (int i = 0; i < sample->count; i++) {
        for (int cell = 0; cell < sample->rows[i].count; cell++) {
            free(sample->rows[i].cells[cell]);
        }
        free(sample->rows[i].cells);
    }
    free(sample->rows);
    *sample = (Sample){0};
}

static void find_width(Sample *sample)
{
    for (int i = 0; i < sample->count; i++) {
        int alike = 0;
        for (int other = 0; other < sample->count; other++) {
            alike += sample->rows[other].count == sample->rows[i].count;
        }
        double agreement = (double)alike / sample->count;
        if (agreement > sample->agreement ||
            (agreement == sample->agreement && sample->rows[i].count > sample->width)) {
            sample->agreement = agreement;
            sample->width = sample->rows[i].count;
        }
    }
}

/* On a tie the comma loses, since it may be the decimal mark. */
static bool choose_separator(Loader *loader, const char *path, Dialect *dialect, Sample *best)
{
    static const char separators[] = {[SEPARATOR_COMMA] = ',',
                                      [SEPARATOR_SEMICOLON] = ';',
                                      [SEPARATOR_TAB] = '\t',
                                      [SEPARATOR_PIPE] = '|'};
    for (int kind = SEPARATOR_COMMA; kind < COUNT_OF(separators); kind++) {
        if (loader->options.separator != SEPARATOR_AUTO && loader->options.separator != kind) {
            continue;
        }
        Sample sample = {0};
        RowSource source = {path,         loader->options.encoding, separators[kind],
                            SNIFFED_ROWS, .take = keep_row,         .taker = &sample};
        if (!rows_read(loader, &source)) {
            sample_free(&sample);
            return false;
        }
        find_width(&sample);
        if (!dialect->separator ||
            (sample.width > 1 && (best->width < 2 || sample.agreement >= best->agreement))) {
            sample_free(best);
            *best = sample;
            dialect->separator = separators[kind];
        } else {
            sample_free(&sample);
        }
    }
    return best->count > 0 || error_input(loader->error, "%s is empty", path);
}

static const char *cell_at(const Sample *sample, int row, int column)
{
    return column < sample->rows[row].count ? sample->rows[row].cells[column] : "";
}

static bool choose_mark(Loader *loader, const char *path, const Sample *sample, Dialect *dialect)
{
    int64_t only_point = 0;
    int64_t only_comma = 0;
    const Row *doubtful_row = NULL;
    const char *doubtful = NULL;
    for (const Row *row = sample->rows; row < sample->rows + sample->count; row++) {
        for (int i = 0; i < row->count; i++) {
            double number = 0;
            bool by_point = cell_number(row->cells[i], '.', &number);
            bool by_comma = cell_number(row->cells[i], ',', &number);
            bool in_dollars_or_pounds =
                *row->cells[i] == '$' || text_starts_with(row->cells[i], "\u00a3");
            only_point +=
                by_point && (!by_comma || (in_dollars_or_pounds && dialect->separator == ','));
            only_comma += by_comma && !by_point;
            if (by_comma && strchr(row->cells[i], ',') && (!doubtful || !by_point)) {
                doubtful = row->cells[i];
                doubtful_row = row;
            }
        }
    }

    bool comma =
        only_comma > only_point || (doubtful && only_point == 0 && dialect->separator == ';');
    bool unclear =
        doubtful && (only_comma + only_point == 0
                         ? !comma
                         : smaller(only_comma, only_point) * 10 > larger(only_comma, only_point));
    const char *in_training = record_text(loader->request->preparation, "decimal");
    if (loader->options.decimal != DECIMAL_AUTO) {
        comma = loader->options.decimal == DECIMAL_COMMA;
    } else if (unclear && *in_training) {
        comma = text_equal(in_training, "comma");
        loader_notice(loader, "%s:%lld: '%.40s' is read with a decimal %s, as in training", path,
                      (long long)doubtful_row->line, doubtful, in_training);
    } else if (unclear) {
        return error_input(
            loader->error,
            "%s:%lld: the comma in '%.40s' could be a decimal mark or not; say which with "
            "--decimal comma or --decimal point",
            path, (long long)doubtful_row->line, doubtful);
    }
    dialect->mark = comma ? ',' : '.';
    if (loader->options.decimal != DECIMAL_AUTO || only_point + only_comma > 0) {
        record_set_text(loader->dataset->preparation, "decimal", comma ? "comma" : "point");
    }
    return true;
}

/* How one row compares with the rows under it. */
typedef struct {
    int filled;
    int numbers;
    int numeric_columns; /* going by the rows below */
    int words_over_numbers;
    int recurring;
    bool counts_from_zero; /* as pandas names the columns of an array */
} Look;

static Look look_at(const Sample *sample, int row, char mark)
{
    Look look = {.counts_from_zero = sample->width > 2};
    bool has_index = !*cell_at(sample, row, 0);
    for (int column = 0; column < sample->width; column++) {
        const char *cell = cell_at(sample, row, column);
        double value = 0;
        int numeric_lead = 0;
        bool recurs = false;
        for (int below = row + 1; below < sample->count; below++) {
            const char *other = cell_at(sample, below, column);
            numeric_lead += cell_number(other, mark, &value) ? 1 : cell_is_missing(other) ? 0 : -1;
            recurs |= text_equal(other, cell);
        }
        bool is_number = cell_number(cell, mark, &value);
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

static bool is_header(const Sample *sample, int row, char mark)
{
    Look look = look_at(sample, row, mark);
    return look.words_over_numbers > 0 || look.counts_from_zero ||
           (look.numbers == 0 && look.numeric_columns == 0 && 2 * look.recurring < sample->width);
}

static bool is_title(const Sample *sample, int row, char mark)
{
    if (row + 1 >= sample->count) {
        return false;
    }
    Look look = look_at(sample, row, mark);
    Look next = look_at(sample, row + 1, mark);
    bool header_follows = next.numeric_columns > 0 &&
                          next.words_over_numbers == next.numeric_columns && next.numbers == 0 &&
                          next.filled >= sample->width - 1 && next.filled >= look.filled &&
                          (next.filled > look.filled || next.numeric_columns > 1);
    bool mostly_empty =
        2 * look.filled <= sample->width && *cell_at(sample, row, 0) && look.numbers == 0;
    return header_follows || mostly_empty ||
           (sample->rows[row].count != sample->width && is_header(sample, row + 1, mark));
}

static bool find_header(Loader *loader, const char *path, const Sample *sample, Dialect *dialect)
{
    int row = 0;
    while (is_title(sample, row, dialect->mark)) {
        row++;
    }
    const Row *first = &sample->rows[row];
    if (row > 0) {
        loader_notice(loader, "%s:%lld: the table starts here; what is above is taken for a title",
                      path, (long long)first->line);
    }
    bool has_header = loader->options.header == ANSWER_AUTO ? is_header(sample, row, dialect->mark)
                                                            : loader->options.header == ANSWER_YES;
    dialect->width = has_header ? first->count : sample->width;
    dialect->skipped_rows = row + has_header;
    dialect->names = has_header ? json_array() : NULL;

    for (int i = 0; has_header && i < first->count; i++) {
        if (!cell_check_text(loader, path, first->line, first->cells[i])) {
            return false;
        }
        /* A header may end with a separator that the rows lack. */
        dialect->width -= i >= sample->width && !*first->cells[i];
        json_array_append_new(dialect->names, record_make_text(first->cells[i]));
    }
    return true;
}

bool dialect_sniff(Loader *loader, const char *path, Dialect *dialect)
{
    *dialect = (Dialect){0};
    Sample sample = {0};
    bool sniffed = choose_separator(loader, path, dialect, &sample) &&
                   choose_mark(loader, path, &sample, dialect) &&
                   find_header(loader, path, &sample, dialect);
    sample_free(&sample);
    return sniffed;
}
