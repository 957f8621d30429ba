/* Reads a date by itself, however it is spelt, and gives its parts. Only where the day and the
 * month are both numbers before the year does it need to be told their order. */
#include "data/table/table.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

enum {
    FIELDS = 3,
    YEAR_DIGITS = 4,
    SHORT_DIGITS = 2,
    EARLIEST_YEAR = 1000,
    LATEST_YEAR = 2999,
    HOURS = 24,
    HOUR_SECONDS = 3600,
    SPREADSHEET_EPOCH = 25569, /* a spreadsheet's number for the first day of EPOCH_YEAR */
    EARLIEST_JOINED = 19000101,
    LATEST_JOINED = 21001231,
};

typedef struct {
    int value;
    int digits; /* 0 for a month's name */
} Field;

typedef struct {
    const char *at;
    Field fields[FIELDS];
    int count;
    int hour;
    char first_mark; /* after the first field */
} DateScan;

static const Field first_day = {1, 1};

static bool is_letter(char letter)
{
    return isascii(letter) && isalpha(letter);
}

static void skip_marks(DateScan *scan)
{
    static const char *const marks[] = {" ",      "-",      "/",      ".",      ",",
                                        "\u00a0", "\u202f", "\u2010", "\u2011", "\u2013",
                                        "\u5e74", "\u6708", "\u65e5"};
    for (int i = 0; i < COUNT_OF(marks) && *scan->at && !is_digit(*scan->at);) {
        bool matches = text_starts_with(scan->at, marks[i]);
        scan->at += matches ? strlen(marks[i]) : 0;
        i = matches ? 0 : i + 1;
    }
}

/* The hour is the clock's where the date was written, whatever its zone. */
static bool scan_time(DateScan *scan)
{
    struct tm time = {0};
    const char *rest = strptime(scan->at, "%H:%M", &time);
    if (!rest) {
        return false;
    }
    scan->at = rest + strspn(rest, "0123456789:.");
    skip_marks(scan);
    bool is_morning = strncasecmp(scan->at, "am", 2) == 0;
    bool is_afternoon = strncasecmp(scan->at, "pm", 2) == 0;
    scan->hour = is_morning || is_afternoon ? time.tm_hour % (HOURS / 2) + is_afternoon * HOURS / 2
                                            : time.tm_hour;
    /* A year may still follow, as in Mon Jan 5 12:00:00 UTC 2026. */
    const char *last_word = strrchr(rest, ' ');
    scan->at = scan->count < FIELDS && last_word ? last_word : strchr(rest, '\0');
    return true;
}

static bool scan_digits(DateScan *scan)
{
    int digits = (int)strspn(scan->at, "0123456789");
    if (scan->at[digits] == ':') {
        return scan_time(scan);
    }
    if (scan->count == FIELDS || (digits > SHORT_DIGITS && digits != YEAR_DIGITS)) {
        return false;
    }
    scan->fields[scan->count++] = (Field){(int)strtol(scan->at, NULL, 10), digits};
    scan->at += digits;
    return true;
}

/* A month's name is a field. A weekday's, and the little words between fields, say nothing. */
static bool scan_word(DateScan *scan)
{
    static const char *const fillers[] = {"st", "nd", "rd", "th", "of", "at", "t", NULL};
    char word[sizeof "September"] = "";
    size_t length = 0;
    while (is_letter(*scan->at) && length < sizeof word - 1) {
        word[length++] = *scan->at++;
    }
    struct tm date = {0};
    const char *rest = strptime(text_same_name(word, "sept") ? "sep" : word, "%b", &date);
    if (rest && !*rest && scan->count < FIELDS) {
        scan->fields[scan->count++] = (Field){date.tm_mon + 1, 0};
        return true;
    }
    rest = strptime(word, "%a", &date);
    return (rest && !*rest) || (scan->count > 0 && text_find_name(fillers, word) >= 0);
}

static bool scan_fields(DateScan *scan)
{
    while (*scan->at) {
        if (!(is_digit(*scan->at) ? scan_digits(scan) : scan_word(scan))) {
            return false;
        }
        if (scan->count == 1 && !scan->first_mark) {
            scan->first_mark = *scan->at;
        }
        skip_marks(scan);
    }
    return scan->count >= FIELDS - 1;
}

static bool assemble(Field year, Field month, Field day, int hour, CalendarDate *date)
{
    date->has_short_year = year.digits == SHORT_DIGITS;
    int full_year = date->has_short_year ? year_with_century(year.value) : year.value;
    struct tm time = {.tm_year = full_year - TM_FIRST_YEAR,
                      .tm_mon = month.value - 1,
                      .tm_mday = day.value,
                      .tm_hour = hour};
    date->hours = (double)timegm(&time) / HOUR_SECONDS;
    /* A day or month that does not exist has just been carried into the next. */
    return full_year >= EARLIEST_YEAR && full_year <= LATEST_YEAR && day.digits > 0 &&
           time.tm_mon == month.value - 1 && time.tm_mday == day.value;
}

/* 10-12 is more likely a range than a month, and Jan 12 a day; Jan-12 is a spreadsheet's month. */
static bool assemble_month(const DateScan *scan, CalendarDate *date)
{
    const Field *fields = scan->fields;
    if (fields[0].digits == YEAR_DIGITS) {
        return assemble(fields[0], fields[1], first_day, scan->hour, date);
    }
    return (fields[1].digits == YEAR_DIGITS ||
            (fields[0].digits == 0 && scan->first_mark == '-')) &&
           assemble(fields[1], fields[0], first_day, scan->hour, date);
}

static bool assemble_day(const DateScan *scan, DateOrder order, CalendarDate *date)
{
    const Field *fields = scan->fields;
    if (fields[0].digits == YEAR_DIGITS) {
        order = DATE_ORDER_YEAR_FIRST;
    } else if (fields[0].digits == 0) {
        order = DATE_ORDER_MONTH_FIRST;
    } else if (fields[1].digits == 0) {
        bool may_start_with_year = order == DATE_ORDER_YEAR_FIRST && fields[2].digits < YEAR_DIGITS;
        order = may_start_with_year ? order : DATE_ORDER_DAY_FIRST;
    } else {
        date->needs_order = true;
        date->is_dotted = scan->first_mark == '.';
    }
    switch (order) {
    case DATE_ORDER_YEAR_FIRST:
        return assemble(fields[0], fields[1], fields[2], scan->hour, date);
    case DATE_ORDER_MONTH_FIRST:
        return assemble(fields[2], fields[0], fields[1], scan->hour, date);
    default:
        return assemble(fields[2], fields[1], fields[0], scan->hour, date);
    }
}

bool calendar_read_joined(double number, CalendarDate *date)
{
    if (number < EARLIEST_JOINED || number > LATEST_JOINED || number_is_fractional(number)) {
        return false;
    }
    int digits = (int)number;
    return assemble((Field){digits / 10000, YEAR_DIGITS}, (Field){digits / 100 % 100, SHORT_DIGITS},
                    (Field){digits % 100, SHORT_DIGITS}, 0, date);
}

bool calendar_read_number(double number, CalendarDate *date)
{
    /* A spreadsheet's days from 1927 on; Unix's seconds and milliseconds from 1973 to 2103. */
    static const struct {
        double least;
        double most;
        double epoch;
        double hours;
    } counts[] = {{1e4, 8e4, SPREADSHEET_EPOCH, HOURS},
                  {1e8, 4.2e9, 0, 1.0 / HOUR_SECONDS},
                  {1e11, 4.2e12, 0, 1e-3 / HOUR_SECONDS}};
    const double rounding = 2e-4; /* under a second */
    for (int i = 0; i < COUNT_OF(counts); i++) {
        if (number >= counts[i].least && number <= counts[i].most) {
            date->hours = floor((number - counts[i].epoch) * counts[i].hours + rounding);
            return true;
        }
    }
    return calendar_read_joined(number, date) || calendar_read_joined(100 * number + 1, date);
}

bool calendar_read(const char *text, Notation notation, DateOrder order, CalendarDate *date)
{
    *date = (CalendarDate){0};
    double number = 0;
    if (cell_number(text, notation, &number)) {
        return calendar_read_number(number, date);
    }
    DateScan scan = {.at = text};
    return scan_fields(&scan) &&
           (scan.count < FIELDS ? assemble_month(&scan, date) : assemble_day(&scan, order, date));
}

bool calendar_knows(const char *text, Notation notation)
{
    bool is_date = false;
    for (DateOrder order = DATE_ORDER_DAY_FIRST; order <= DATE_ORDER_YEAR_FIRST; order++) {
        is_date = is_date || calendar_read(text, notation, order, &(CalendarDate){0});
    }
    return is_date;
}

static struct tm broken_down(double hours)
{
    time_t seconds = (time_t)hours * HOUR_SECONDS;
    struct tm time = {0};
    gmtime_r(&seconds, &time);
    return time;
}

int calendar_part(double hours, DatePart part)
{
    struct tm time = broken_down(hours);
    int year = time.tm_year + TM_FIRST_YEAR;
    switch (part) {
    case DATE_YEAR:
        return year;
    case DATE_MONTH:
        return time.tm_mon + 1;
    case DATE_DAY:
        return time.tm_mday;
    case DATE_WEEKDAY:
        return (time.tm_wday + WEEKDAYS - 1) % WEEKDAYS;
    case DATE_HOUR:
        return time.tm_hour;
    default:
        return ((year - EPOCH_YEAR) * MONTHS + time.tm_mon) * LONGEST_MONTH + time.tm_mday - 1;
    }
}

Label calendar_label(double hours)
{
    struct tm time = broken_down(hours);
    return text_label("%d-%02d-%02d", time.tm_year + TM_FIRST_YEAR, time.tm_mon + 1, time.tm_mday);
}
