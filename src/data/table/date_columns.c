/* Finds the columns of dates, and settles for each whether the day or the month comes first. */
#include "data/table/table.h"

#include <ctype.h>
#include <string.h>

enum {
    WORDS_SAMPLED = 50,
    ORDERS = DATE_ORDER_YEAR_FIRST + 1,
    NO_WORD = -1,
    UNLIKELY_YEAR = 2045,   /* and later, for one of two digits */
    SERIAL_OF_2000 = 36526, /* a spreadsheet's number for that year's first day */
    SERIAL_OF_2035 = 49310,
};

static const char *const order_phrases[ORDERS] = {"", "the day first", "the month first",
                                                  "the year first"};

/* The codes of the first words that show each thing. */
typedef struct {
    int needs_order;
    int misfits[ORDERS]; /* a date, but not in this order */
    int differs;         /* with the day first and with the month first, and has no dots */
    int is_dotted;
} Evidence;

static bool read_word(const Table *table, const Column *column, int code, DateOrder order,
                      CalendarDate *date)
{
    return calendar_read(column_word(column, code), table->dialect.notation, order, date);
}

static bool words_are_dates(const Table *table, const Column *column)
{
    int sampled = (int)smaller((int64_t)json_array_size(column->words), WORDS_SAMPLED);
    int dates = 0;
    for (int code = 0; code < sampled; code++) {
        dates += calendar_knows(column_word(column, code), table->dialect.notation);
    }
    return dates > 0 && 10 * dates >= 9 * sampled;
}

/* Also date_sold, SaleDate and created_at. */
static bool name_suggests_date(const char *name)
{
    size_t length = strlen("date");
    const char *capitalised = strstr(name, "Date");
    return name_means_date(name) || text_has_suffix(name, "_at") ||
           (strncasecmp(name, "date", length) == 0 && !isalpha((unsigned char)name[length])) ||
           (capitalised && !islower((unsigned char)capitalised[length]));
}

/* Only 20260131 tells by itself that it is a date. */
static bool numbers_are_dates(const Table *table, int index)
{
    const Column *column = &table->columns[index];
    bool is_named = name_suggests_date(column->name);
    int64_t misfits_allowed = is_named ? column->numbers / 10 : 0;
    for (int64_t row = 0; row < table->rows && misfits_allowed >= 0; row++) {
        double number = column->origin + table_cell(table, row, index);
        CalendarDate date;
        misfits_allowed -= !isnan(number) &&
                           !(is_named ? calendar_read_number : calendar_read_joined)(number, &date);
    }
    return misfits_allowed >= 0;
}

bool date_column_recognise(const Table *table, int index)
{
    const Column *column = &table->columns[index];
    return column_is_numeric(column) ? numbers_are_dates(table, index)
                                     : words_are_dates(table, column);
}

void date_column_notice_serials(const Table *table, Loader *loader, int index)
{
    const Column *column = &table->columns[index];
    bool is_likely = column_is_numeric(column);
    for (int64_t row = 0; is_likely && row < table->rows; row++) {
        double number = column->origin + table_cell(table, row, index);
        is_likely = isnan(number) || (number >= SERIAL_OF_2000 && number < SERIAL_OF_2035);
    }
    if (is_likely) {
        loader_notice(
            loader,
            "%s: column '%s' is taken for numbers; if they are a spreadsheet's dates, end "
            "its name with _date",
            table->path, column->name);
    }
}

static void note(int *first, bool shows_it, int code)
{
    *first = shows_it && *first == NO_WORD ? code : *first;
}

static void weigh_word(Evidence *evidence, const Table *table, const Column *column, int code)
{
    CalendarDate dates[ORDERS];
    bool fits[ORDERS];
    bool is_date = false;
    for (DateOrder order = DATE_ORDER_DAY_FIRST; order <= DATE_ORDER_YEAR_FIRST; order++) {
        fits[order] = read_word(table, column, code, order, &dates[order]);
        is_date |= fits[order];
        if (!dates[order].needs_order) {
            return;
        }
    }
    for (DateOrder order = DATE_ORDER_DAY_FIRST; order <= DATE_ORDER_YEAR_FIRST; order++) {
        note(&evidence->misfits[order], is_date && !fits[order], code);
    }
    const CalendarDate *by_day = &dates[DATE_ORDER_DAY_FIRST];
    bool differs = by_day->hours != dates[DATE_ORDER_MONTH_FIRST].hours;
    note(&evidence->needs_order, is_date, code);
    note(by_day->is_dotted ? &evidence->is_dotted : &evidence->differs, is_date && differs, code);
}

static Evidence weigh(const Table *table, const Column *column)
{
    Evidence evidence = {NO_WORD, {NO_WORD, NO_WORD, NO_WORD, NO_WORD}, NO_WORD, NO_WORD};
    for (int code = 0; code < (int)json_array_size(column->words); code++) {
        weigh_word(&evidence, table, column, code);
    }
    return evidence;
}

static long long line_of(const Table *table, int index, int code)
{
    int64_t row = 0;
    while (row + 1 < table->rows && cell_code(table_cell(table, row, index)) != code) {
        row++;
    }
    return table_line(table, table_file_row(table, row));
}

/* "sales.csv:2: '01/02/2026' in column 'day'" */
static Passage cite(const Table *table, int index, int code)
{
    const Column *column = &table->columns[index];
    Passage place;
    TEXT_FORMAT(place.text, "%s:%lld: '%.40s' in column '%s'", table->path,
                line_of(table, index, code), column_word(column, code), column->name);
    return place;
}

/* Dots put the day first, unless a date shows otherwise. */
static bool choose_order(Table *table, Loader *loader, int index, const Evidence *evidence)
{
    Column *column = &table->columns[index];
    int against_day = evidence->misfits[DATE_ORDER_DAY_FIRST];
    int against_month = evidence->misfits[DATE_ORDER_MONTH_FIRST];
    if (against_day == NO_WORD && against_month == NO_WORD) {
        column->date_order =
            evidence->is_dotted == NO_WORD ? DATE_ORDER_AUTO : DATE_ORDER_DAY_FIRST;
        return evidence->differs == NO_WORD ||
               error_input(loader->error,
                           "%s could have the day or the month first; say which with --date-order "
                           "day_first or --date-order month_first",
                           cite(table, index, evidence->differs).text);
    }
    for (DateOrder order = DATE_ORDER_DAY_FIRST; order <= DATE_ORDER_YEAR_FIRST; order++) {
        if (evidence->misfits[order] == NO_WORD) {
            column->date_order = order;
            return true;
        }
    }
    return error_input(
        loader->error,
        "%s cannot have the day first, nor '%.40s' on line %lld the month; mend one, "
        "or give --date-order, and dates that do not fit it count as empty",
        cite(table, index, against_day).text, column_word(column, against_month),
        line_of(table, index, against_month));
}

/* Short years could come first as well as last. */
static void notice_short_years(const Table *table, Loader *loader, int index,
                               const Evidence *evidence)
{
    const Column *column = &table->columns[index];
    CalendarDate date;
    if (evidence->needs_order != NO_WORD && column->date_order != DATE_ORDER_YEAR_FIRST &&
        evidence->misfits[DATE_ORDER_YEAR_FIRST] == NO_WORD &&
        read_word(table, column, evidence->needs_order, column->date_order, &date)) {
        loader_notice(loader, "%s is read as %s; --date-order can change that",
                      cite(table, index, evidence->needs_order).text,
                      calendar_label(date.hours).text);
    }
}

static void notice_unlikely_century(const Table *table, Loader *loader, int index)
{
    const Column *column = &table->columns[index];
    for (int code = 0; code < (int)json_array_size(column->words); code++) {
        CalendarDate date;
        if (read_word(table, column, code, column->date_order, &date) && date.has_short_year &&
            calendar_part(date.hours, DATE_YEAR) >= UNLIKELY_YEAR) {
            loader_notice(loader,
                          "%s is read as %s; if that is a century late, write the years in full",
                          cite(table, index, code).text, calendar_label(date.hours).text);
            return;
        }
    }
}

static bool settle_order(Table *table, Loader *loader, int index, DateOrder trained)
{
    Column *column = &table->columns[index];
    column->date_order = (DateOrder)loader->options.date_order;
    if (column->date_order != DATE_ORDER_AUTO) {
        return true;
    }
    Evidence evidence = weigh(table, column);
    if (trained != DATE_ORDER_AUTO) {
        column->date_order = trained;
        return evidence.misfits[trained] == NO_WORD ||
               error_input(loader->error,
                           "%s cannot have %s, as the dates in training had; --date-order says how "
                           "this file has them",
                           cite(table, index, evidence.misfits[trained]).text,
                           order_phrases[trained]);
    }
    if (!choose_order(table, loader, index, &evidence)) {
        return false;
    }
    notice_short_years(table, loader, index, &evidence);
    return true;
}

bool date_column_settle(Table *table, Loader *loader, int index, DateOrder trained)
{
    if (!settle_order(table, loader, index, trained)) {
        return false;
    }
    notice_unlikely_century(table, loader, index);
    Column *column = &table->columns[index];
    column->is_date = column->as_text = column->has_fixed_origin = true;
    column->origin = 0;
    return true;
}

const char *date_order_phrase(DateOrder order)
{
    return order_phrases[order];
}

static bool part_varies(const Table *table, int index, DatePart part)
{
    int first = -1;
    for (int64_t row = 0; row < table->rows; row++) {
        float cell = table_cell(table, row, index);
        int value = isnan(cell) ? first : calendar_part(cell, part);
        if (first >= 0 && value != first) {
            return true;
        }
        first = value;
    }
    return false;
}

static void add_part(json_t *features, const Column *column, DatePart part)
{
    json_array_append_new(features,
                          json_pack("{ssssss}", "name", column->name, "part", date_part_names[part],
                                    "date_order", date_order_names[column->date_order]));
}

void date_column_add_features(const Table *table, int index, json_t *features)
{
    const Column *column = &table->columns[index];
    add_part(features, column, DATE_PROGRESS);
    add_part(features, column, DATE_YEAR);
    add_part(features, column, DATE_MONTH);
    if (part_varies(table, index, DATE_DAY)) {
        add_part(features, column, DATE_WEEKDAY);
    }
    if (part_varies(table, index, DATE_HOUR)) {
        add_part(features, column, DATE_HOUR);
    }
}

bool date_columns_follow(const json_t *features, Table *table, Loader *loader)
{
    bool has_dates = false;
    for (size_t i = 0; i < json_array_size(features); i++) {
        const json_t *feature = json_array_get(features, i);
        int index = table_find_column(table, record_text(feature, "name"));
        if (feature_read(feature).part == DATE_NONE || table->columns[index].is_date) {
            continue;
        }
        int trained = text_find_name(date_order_names, record_text(feature, "date_order"));
        if (!date_column_settle(table, loader, index, (DateOrder)larger(trained, 0))) {
            return false;
        }
        has_dates = true;
    }
    return !has_dates || table_read(table, loader);
}
