/* CSV, TSV and aligned columns. Loading has four stages: sniff the dialect from the first rows,
 * read every cell once into a matrix of floats, decide what each column is, and encode the samples.
 *
 * For prediction nothing about a row is learnt from the other rows: the dialect follows from the
 * header and the recipe. A run with the first rules has every file read as those rules did. */
#ifndef DATA_TABLE_TABLE_H
#define DATA_TABLE_TABLE_H

#include "data/loader.h"
#include "data/table/recipe.h"

enum {
    MAX_TABLE_COLUMNS = 100000,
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
    bool spans_lines;
    bool has_stray_quote; /* in a cell that spans lines */
} Row;

typedef struct {
    const char *path;
    const char *encoding; /* "" for UTF-8, or UTF-16 with a byte order mark */
    char separator;       /* ' ' for any run of spaces and tabs */
    int64_t max_rows;     /* 0 for all; with a limit, a file cut short is no error */
    bool (*take)(void *taker, const Row *row); /* false stops, with the loader's error set */
    void *taker;
    /* Is shown up to `previewed_lines` lines, which may be 0, before their rows are taken. */
    void (*preview)(void *taker, Line *lines, int count);
    int previewed_lines;
    bool keeps_quoted_spaces; /* at the ends of a cell */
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

/* How a table writes its numbers. */
typedef struct {
    char mark;
    bool by_first_rules;
    /* Each cell may show its own mark. Then 1.234 is read by `mark`, and 1,234 as this says. */
    bool takes_either_mark;
    bool comma_is_decimal;
} Notation;

/* Reads 1234.5, $1,234.5 or 1.2e3; with the mark ',' it reads 1234,5, 1.234,5 and 1 234,5. After
 * the first rules it also reads typographic signs and digits, and (2.5) and 2.5- as negative. */
bool cell_number(const char *text, Notation notation, double *number);

/* The mark that a cell is read by, if both would read it. */
char notation_mark_for(Notation notation, const char *text);

/* Cuts off the spaces around a cell, writing a NUL at `end` or before. */
char *cell_trim(char *start, char *end);

bool cell_is_missing(const char *text);
bool cell_is_total(const char *text);
bool cell_check_text(Loader *loader, const char *path, int64_t line, const char *text);

/* Valid UTF-8 in Unicode's composed form, NFC, and any other text as it is; to be freed. */
char *cell_composed(const char *text);

static inline bool number_is_fractional(double number)
{
    return fabs(number) < 0x1p52 && number != (double)(int64_t)number;
}

/* ---- dates.c ---- */

/* A way to write a date, which a time of day may follow. */
typedef struct {
    const char *format;
    bool has_day;
} DateSpelling;

extern const DateSpelling date_spellings[]; /* ends with a NULL format */

typedef struct {
    double seconds;
    bool has_century;
} Moment;

bool cell_is_date(const char *text); /* with a day, in any of those spellings */
bool cell_moment(const char *text, const DateSpelling *spelling, Moment *moment);

/* As a number, such as a spreadsheet's count of days, a date is known only by its column's name. */
bool name_means_date(const char *name);

enum {
    TM_FIRST_YEAR = 1900 /* from which struct tm counts */
};

int year_with_century(int year); /* of one with two digits */

/* ---- calendar.c ---- */

typedef struct {
    double hours;     /* whole ones since EPOCH_YEAR began, which a float holds exactly */
    bool needs_order; /* as 01/02/2026 does; this and the next are set even if it is no date */
    bool is_dotted;
    bool has_short_year;
} CalendarDate;

/* Without an order, the day comes first. */
bool calendar_read(const char *text, Notation notation, DateOrder order, CalendarDate *date);
bool calendar_knows(const char *text, Notation notation); /* in any order */

/* The first reads 20260131; the second also 202601, and a spreadsheet's or Unix's count. */
bool calendar_read_joined(double number, CalendarDate *date);
bool calendar_read_number(double number, CalendarDate *date);

int calendar_part(double hours, DatePart part);
Label calendar_label(double hours); /* 2026-01-31 */

/* ---- cells.c ---- */

/* Categories' positions by their names, as they are and in lower case. */
typedef struct {
    json_t *exact;
    json_t *folded;
} CategoryIndex;

typedef struct {
    Separator kind;
    char separator;
    Notation notation;
    int width;
    int optional_columns; /* the last ones, which have no name and which a row may lack */
    int64_t skipped_rows; /* titles and the header */
    json_t *names;        /* NULL without a header */
    bool has_row_names;   /* in a first column for which the header has no cell */
} Dialect;

typedef struct {
    char *name;
    bool unnamed;
    bool as_text;           /* even what looks like a number */
    bool named_categorical; /* by the user */
    bool is_target;
    bool is_date; /* it is read as text, and stored as a CalendarDate's hours */
    DateOrder date_order;
    bool has_fixed_origin;
    double origin; /* numbers are stored as differences from this, to keep their digits; unless it
                    * is fixed, it is the first of them */
    const json_t *categories; /* words to know however many others come first; or NULL */

    CategoryIndex category_index;
    json_t *codes; /* each distinct text's number, in order of appearance */
    json_t *words; /* and the reverse */
    bool too_many_words;
    int64_t numbers;
    int64_t texts;
    int64_t missing;
    int64_t first_text_row;
    int64_t first_missing_row;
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
    int64_t *file_rows;      /* for each row, its place in the file; NULL if that is their order */
    int64_t swallowing_rows; /* with a quoted cell whose lines look like rows */
    int64_t first_swallowing_line;
} Table;

enum {
    CELL_NUMBER = -2,
    CELL_MISSING = -1
};

/* Reading may be repeated after changing a column's `as_text` or fixing its origin. */
bool table_read(Table *table, Loader *loader);
RowSource table_source(const Table *table, const Loader *loader); /* with no taker yet */
void table_free(Table *table);

/* A text's code, or one of the two above; and the cell that holds a code or CELL_MISSING. */
int cell_code(float cell);
float cell_for(int code);
const char *column_word(const Column *column, int code);
Label cell_as_name(const Column *column, float number); /* for a class that is a number */
bool column_reads_number(const Column *column, const char *text, Notation notation, double *number);
long long table_line(const Table *table, int64_t file_row);

/* Moves the rows, which must be in the file's order, to that of `file_rows`. */
bool table_arrange(Table *table, Loader *loader);

static inline int64_t table_file_row(const Table *table, int64_t row)
{
    return table->file_rows ? table->file_rows[row] : row;
}

static inline bool column_is_numeric(const Column *column)
{
    return column->numbers > column->texts;
}

static inline float *table_row(const Table *table, int64_t row)
{
    return (float *)table->cells.data + row * table->dialect.width;
}

static inline float table_cell(const Table *table, int64_t row, int column)
{
    return table_row(table, row)[column];
}

/* What the model asks for. The values of a shaped sample, such as pixels, stay as they are. */
static inline TableEncoding table_encoding(const Loader *loader)
{
    return *loader->options.sample_shape ? (TableEncoding){0} : loader->request->inputs.table;
}

/* Whether a feature's number is another than its column's. */
static inline bool feature_is_derived(const Feature *feature)
{
    return feature->part != DATE_NONE || !isnan(feature->log_offset);
}

/* Before it is standardised. The cell must hold a number. */
static inline double feature_number(const Feature *feature, const Column *column, float cell)
{
    if (feature->part != DATE_NONE) {
        return calendar_part(cell, feature->part);
    }
    double number = column->origin + cell;
    return isnan(feature->log_offset) ? number : log(number + feature->log_offset);
}

/* ---- names.c ---- */

/* Makes the columns that the dialect describes. */
void table_name_columns(Table *table);

/* By exact name, or else ignoring letter case and punctuation; -1 if there is none. */
int table_find_column(const Table *table, const char *name);
Phrase table_list_columns(const Table *table);

/* The columns that a list names, in its order and each once; to be freed. `unknown` gets the first
 * name that is no column's, or "". The second marks them, and returns false if there is one. */
int *table_find_listed(const Table *table, const char *list, int *count, Phrase *unknown);
bool table_mark_listed(const Table *table, const char *list, bool *marks, Phrase *unknown);

/* Says that the flag names no column, and returns false. */
bool table_refuse_column(const Table *table, Loader *loader, const char *option, const char *name);

/* ---- quotes.c ---- */

/* Whether a cell's raw text, up to the next separator, only begins with a quotation, as
 * `"Blue Sky" live` does. CSV allows no such cell, and it is taken as it stands. */
bool cell_is_partly_quoted(const char *start, const char *end, int quotes);

/* Whether each of a line's quotes opens a cell, closes it on that line, or is doubled inside. */
bool line_is_well_quoted(const Line *line, char separator);

/* The line where a quoted cell begins whose lines look like rows of the table; 0 if none does. */
int64_t row_find_swallowed(const Row *row, const Dialect *dialect);

/* ---- sniff.c ---- */

/* A file's first rows, cut at one kind of separator. */
typedef struct {
    Row *rows;
    int64_t cells;
    int count;
    int width;        /* the commonest number of cells */
    double agreement; /* the share of rows that have it */
    Separator kind;
} Sample;

/* Finds the dialect and names the columns. `recipe` is the one that will be applied, if this is not
 * the file that it is fitted to. */
bool table_open(Table *table, Loader *loader, const char *path, const json_t *recipe);

/* A dialect with the sample's separator, and nothing else found yet. */
Dialect sample_dialect(const Sample *sample, const Loader *loader);

static inline const char *sample_cell(const Sample *sample, int row, int column)
{
    return column < sample->rows[row].count ? sample->rows[row].cells[column] : "";
}

/* ---- header.c ---- */

/* Finds a title and a header by comparing rows with those under them. */
bool header_find(Table *table, Loader *loader, const Sample *sample);

/* Finds instead the sample and the row where the recipe's columns begin, looking at no row after
 * that one, except to see whether rows have names if they did in training. Returns the sample,
 * having set the dialect, or NULL. */
const Sample *header_recognise(Table *table, Loader *loader, const json_t *recipe,
                               const Sample *samples, int count);

/* ---- decimal.c ---- */

/* The likeliest mark, before the columns are known. */
char decimal_guess(const Loader *loader, const Sample *sample);

/* Settles the notation, by the columns that may be read as numbers. */
bool decimal_choose(Table *table, Loader *loader, const Sample *sample, const json_t *recipe);

/* ---- preview.c ---- */

/* Reads those of the lines that would teach no column anything new. `cells` has room for all. */
void table_preview(const Table *table, Line *lines, int count, float *cells);

/* ---- columns.c ---- */

/* Chooses the targets and the features, reading the table. Statistics are not filled in yet. */
json_t *recipe_choose(Table *table, Loader *loader);

json_t *column_new_feature(const Column *column, bool categorical);

/* Its different numbers, as far as there are few enough to be classes. */
int column_count_values(const Table *table, int column);
bool column_has_few_values(const Table *table, int column);

/* ---- targets.c ---- */

/* It needs no cells. */
bool targets_check_names(const Table *table, Loader *loader);

/* Gives the recipe its targets, and marks their columns. It may read the table again. */
bool targets_choose(json_t *recipe, Table *table, Loader *loader);
bool targets_fit_classes(json_t *recipe, const Table *table, Loader *loader);

/* Marks the rows that have every target, and returns how many there are. */
int64_t targets_mark_rows(const json_t *recipe, const Table *table, uint8_t *marks);

/* Fails on a number whose logarithm the recipe needs and cannot take. */
bool targets_check_logarithms(const json_t *recipe, const Table *table, Loader *loader);

/* ---- date_columns.c ---- */

bool date_column_recognise(const Table *table, int index);

/* For a column of numbers that is not taken for dates, and yet may hold them. */
void date_column_notice_serials(const Table *table, Loader *loader, int index);

/* Makes it a column of dates for the next reading. Their order is the flag's, or else training's,
 * or else the one that its words show. */
bool date_column_settle(Table *table, Loader *loader, int index, DateOrder trained);
const char *date_order_phrase(DateOrder order); /* "the day first" */

/* After that reading. The first part is DATE_PROGRESS. */
void date_column_add_features(const Table *table, int index, json_t *features);

/* Settles the columns that a recipe takes for dates, and reads them again. */
bool date_columns_follow(const json_t *features, Table *table, Loader *loader);

/* ---- time_order.c ---- */

/* Puts a series that has been read in time order, as far as a column tells it. Choosing gives the
 * recipe's "time", or NULL in `time` if no column tells; following applies that to any file. */
bool time_order_choose(Table *table, Loader *loader, const bool *ignored, json_t **time);
bool time_order_follow(Table *table, Loader *loader, const json_t *time);

/* ---- fit.c ---- */

/* Fills in the statistics and categories from the rows marked in `trains`. */
bool recipe_fit(json_t *recipe, Table *table, const uint8_t *trains, Loader *loader);

/* Fixes at the feature's mean each origin that is so far from it as to cost the other numbers
 * their digits. Returns whether there was any; the table must then be read again. */
bool recipe_move_far_origins(const json_t *features, Table *table);

/* ---- categories.c ---- */

/* Fills in a feature's categories or, without `trains`, a target's classes. */
bool categories_fit(json_t *feature, const Table *table, const uint8_t *trains, Loader *loader);

/* A category's position, by its exact name or else whatever its letter case; -1 if unknown. An
 * index does the same for many names. */
int categories_find(const json_t *categories, const char *name);
CategoryIndex category_index_make(const json_t *categories);
int category_index_find(CategoryIndex index, const char *name);
void category_index_free(CategoryIndex index);

/* ---- pieces.c ---- */

/* Fixes at 0 each origin that is so large as to blur many small numbers, which pieces would tell
 * apart. Returns whether there was any; the table must then be read again. */
bool pieces_move_origins(const json_t *features, Table *table, const uint8_t *trains);

/* Gives the features of numbers their edges and limit. It comes after all that adds channels. */
void pieces_fit(json_t *recipe, const Table *table, const uint8_t *trains, Loader *loader);

/* ---- grouping.c ---- */

int grouping_column(const Table *table, const Loader *loader); /* -1 if there is none */

/* Gives the loader the strata and the groups that the options ask for, of the training file. */
bool grouping_tell_split(const json_t *recipe, const Table *table, Loader *loader);

/* ---- kept.c ---- */

/* Adds this table's cells to those that the request wants kept. */
bool table_keep_cells(const Table *table, Loader *loader);

/* ---- encode.c ---- */

/* Makes one part of the dataset, and may use up the table's cells. */
bool recipe_encode(const json_t *recipe, Table *table, Loader *loader, Part part);

/* ---- remarks.c ---- */

/* A notice for the numbers that lie far from what the recipe was fitted to. */
void remark_on_outliers(const json_t *features, const Table *table, Loader *loader);

Phrase categories_list(const json_t *labels); /* the first few, for a message */

/* Says why no row of the table has a target that the recipe knows, and returns false. */
bool refuse_targets(const json_t *target, const Table *table, Loader *loader);

#endif
