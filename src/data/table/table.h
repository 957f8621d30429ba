/* CSV and TSV. Loading has four stages, one to a file: sniff the dialect from the first rows, read
 * every cell once into a matrix of floats, decide what each column is, and encode the samples. */
#ifndef DATA_TABLE_TABLE_H
#define DATA_TABLE_TABLE_H

#include "data/loader.h"

enum {
    MAX_COLUMNS = 100000,
    MAX_CATEGORIES = 1000,
    MAX_CELL_BYTES = 1 << 20,
    MAX_WORDS_KEPT = 100000, /* distinct texts remembered for one column */
};

/* ---- rows.c ---- */

/* A whole line of the file, without its ending. A word that starts at its end may be loaded. */
typedef struct {
    char *start;
    char *end;
    const float *previewed; /* its cells, if they could be read ahead of their turn */
} Line;

typedef struct {
    char **cells; /* without the spaces around them; none if the row was previewed */
    int count;
    int64_t line;
    const float *previewed;
} Row;

typedef struct {
    const char *path;
    const char *encoding; /* "" for UTF-8 */
    char separator;
    int64_t max_rows; /* 0 for all; with a limit, a file cut short is no error */
    bool (*take)(void *taker, const Row *row); /* false stops, with the loader's error set */
    void *taker;
    /* Is shown up to `previewed_lines` lines, which may be 0, before their rows are taken. */
    void (*preview)(void *taker, Line *lines, int count);
    int previewed_lines;
} RowSource;

/* Passes on every row that is not blank. */
bool rows_read(Loader *loader, const RowSource *source);

/* ---- number.c ---- */

enum {
    MAX_DIGITS = 18,   /* that a 64-bit mantissa always holds */
    EXACT_POWERS = 23, /* of ten, that a double holds */
};

extern const double powers_of_ten[EXACT_POWERS];

static inline bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

/* Reads 1234.5, $1,234.5 or 1.2e3; with `mark` ',' it reads 1234,5, 1.234,5 and 1 234,5. */
bool cell_number(const char *text, char mark, double *number);
/* Cuts off the spaces around a cell, writing a NUL at `end` or before. */
char *cell_trim(char *start, char *end);

bool cell_is_missing(const char *text);
bool cell_is_total(const char *text);
bool cell_is_date(const char *text); /* in any usual spelling, with or without a time after it */
bool cell_check_text(Loader *loader, const char *path, int64_t line, const char *text);

static inline bool number_is_fractional(double number)
{
    return fabs(number) < 0x1p52 && number != (double)(int64_t)number;
}

/* ---- sniff.c ---- */

typedef struct {
    char separator;
    char mark;
    int width;
    int64_t skipped_rows; /* titles and the header */
    json_t *names;        /* NULL without a header */
} Dialect;

bool dialect_sniff(Loader *loader, const char *path, Dialect *dialect);

/* ---- cells.c ---- */

typedef struct {
    char *name;
    bool unnamed;
    bool as_text;           /* even what looks like a number */
    bool named_categorical; /* by the user */

    json_t *codes; /* each distinct text's number, in order of appearance */
    json_t *words; /* and the reverse */
    bool too_many_words;
    int64_t numbers;
    int64_t texts;
    int64_t missing;
    int64_t first_text_row;
    int64_t first_missing_row;
    double origin; /* numbers are stored as differences from the first, to keep their digits */
    bool fractional;

} Column;

/* Where rows stop following lines one for one. */
typedef struct {
    int64_t row;
    int64_t line;
} LineMark;

typedef struct {
    const char *path;
    Dialect dialect;
    Column *columns;
    json_t *positions; /* each column's, by its name */
    int64_t rows;
    int64_t rows_wanted; /* 0 for all; else those above a row of totals */
    Block cells;         /* [rows][width]: a number, or a NaN that carries a text's code */
    LineMark *marks;
    int mark_count;
} Table;

enum {
    CELL_NUMBER = -2,
    CELL_MISSING = -1
};

/* Opens a table, and names its columns. Reading may be repeated after changing `as_text`. */
bool table_open(Table *table, Loader *loader, const char *path);
bool table_read(Table *table, Loader *loader);
void table_free(Table *table);

/* A text's code, or one of the two above; and the cell that holds a code or CELL_MISSING. */
int cell_code(float cell);
float cell_for(int code);
const char *column_word(const Column *column, int code);
Label cell_as_name(const Column *column, float number); /* for a class that is a number */
long long table_line(const Table *table, int64_t row);

/* By exact name, or else ignoring letter case and punctuation; -1 if there is none. */
int table_find_column(const Table *table, const char *name);
Phrase table_list_columns(const Table *table);

static inline float *table_row(const Table *table, int64_t row)
{
    return (float *)table->cells.data + row * table->dialect.width;
}

static inline float table_cell(const Table *table, int64_t row, int column)
{
    return table_row(table, row)[column];
}

/* ---- preview.c ---- */

/* Reads those of the lines that would teach no column anything new. `cells` has room for all. */
void table_preview(const Table *table, Line *lines, int count, float *cells);

/* ---- columns.c ----
 *
 * A recipe says how a table becomes samples, and is stored with a run:
 * {"target": feature, "window": N, "features": [feature...]}, where a feature is {"name", "mean",
 * "std"} or {"name", "categories"}. */

/* Chooses the target and the features, reading the table. Statistics are not filled in yet. */
json_t *recipe_choose(Table *table, Loader *loader);

/* Fills in the statistics and categories from the rows marked in `trains`. */
bool recipe_fit(json_t *recipe, const Table *table, const uint8_t *trains, Loader *loader);

#endif
