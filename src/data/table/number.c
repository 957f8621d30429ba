/* What one cell's text is. */
#include "data/table/table.h"

#include <string.h>
#include <time.h>

enum {

    GROUP_DIGITS = 3,
    MAX_EXPONENT = 9999,
};

#define LARGEST_NUMBER 1e37

typedef struct {
    const char *at;
    uint64_t mantissa;
    int exponent;
    int digits;
} Scan;

/* Returns how many digits it passed. Those beyond a double's reach only move the exponent. */
static int scan_digits(Scan *scan, bool fraction)
{
    const char *start = scan->at;
    for (; is_digit(*scan->at); scan->at++) {
        if (scan->digits < MAX_DIGITS) {
            scan->mantissa = scan->mantissa * 10 + (uint64_t)(*scan->at - '0');
            scan->digits += scan->mantissa > 0;
            scan->exponent -= fraction;
        } else {
            scan->exponent += !fraction;
        }
    }
    return (int)(scan->at - start);
}

/* Passes over the first of these that the text starts with. */
static bool skip_any(Scan *scan, const char *const *marks)
{
    for (; *marks; marks++) {
        if (text_starts_with(scan->at, *marks)) {
            scan->at += strlen(*marks);
            return true;
        }
    }
    return false;
}

static bool skip_group_mark(Scan *scan, char decimal_mark)
{
    if (!*scan->at || *scan->at == decimal_mark) {
        return false;
    }
    const char *const marks[] = {
        decimal_mark == '.' ? "," : ".", " ", "\u00a0", "\u202f", "'", NULL};
    Scan after = *scan;
    bool skips = skip_any(&after, marks) && is_digit(*after.at);
    *scan = skips ? after : *scan;
    return skips;
}

/* A spreadsheet saves a currency's sign, or a percent sign, with the number. */
static void skip_sign(Scan *scan)
{
    static const char *const spaces[] = {" ", "\u00a0", NULL};
    static const char *const signs[] = {"$", "%", "\u20ac", "\u00a3", "\u00a5", NULL};
    Scan after = *scan;
    if (*scan->at && !is_digit(*scan->at)) {
        skip_any(&after, spaces);
        *scan = skip_any(&after, signs) ? after : *scan;
    }
}

static bool scan_exponent(Scan *scan)
{
    if (*scan->at != 'e' && *scan->at != 'E') {
        return true;
    }
    char *end = NULL;
    long exponent = strtol(++scan->at, &end, 10);
    bool has_digits = end > scan->at && *scan->at != ' ';
    scan->exponent += (int)clamped(exponent, -MAX_EXPONENT, MAX_EXPONENT);
    scan->at = end;
    return has_digits;
}

const double powers_of_ten[EXACT_POWERS] = {1,    1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                            1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                            1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

bool cell_number(const char *text, char mark, double *number)
{
    Scan scan = {.at = text + (*text == '-' || *text == '+')};
    skip_sign(&scan);
    int whole = scan_digits(&scan, false);
    bool may_be_grouped = whole >= 1 && whole <= GROUP_DIGITS && scan.mantissa > 0;
    while (may_be_grouped && skip_group_mark(&scan, mark)) {
        if (scan_digits(&scan, false) != GROUP_DIGITS) {
            return false;
        }
    }
    int fraction = 0;
    if (*scan.at == mark) {
        scan.at++;
        fraction = scan_digits(&scan, true);
    }
    bool complete = whole + fraction > 0 && scan_exponent(&scan);
    skip_sign(&scan);
    if (!complete || *scan.at) {
        return false;
    }

    int size = abs(scan.exponent);
    double power = size < EXACT_POWERS ? powers_of_ten[size] : pow(10, size);
    double value =
        scan.exponent < 0 ? (double)scan.mantissa / power : (double)scan.mantissa * power;
    *number = *text == '-' ? -value : value;
    return value <= LARGEST_NUMBER;
}

bool cell_is_date(const char *text)
{
    static const char *const spellings[] = {
        "%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y",  "%m/%d/%Y", "%d.%m.%Y",     "%d-%m-%Y",     "%m-%d-%Y",
        "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y", "%a, %b %d, %Y"};
    for (int i = 0; i < COUNT_OF(spellings) && strlen(text) >= strlen("1/1/26"); i++) {
        const char *rest = strptime(text, spellings[i], &(struct tm){0});
        if (rest && (!*rest || (strchr(" T", *rest) && strchr(rest, ':')))) {
            return true;
        }
    }
    return false;
}

char *cell_trim(char *start, char *end)
{
    while (end > start && end[-1] == ' ') {
        end--;
    }
    *end = '\0';
    return *start == ' ' ? start + strspn(start, " ") : start;
}

bool cell_is_total(const char *text)
{
    static const char *const spellings[] = {
        "total", "totals", "total:", "grand total", "sum", NULL};
    return !is_digit(*text) && text_find_name(spellings, text) >= 0;
}

bool cell_is_missing(const char *text)
{
    static const char *const spellings[] = {"",     "na",   "n/a", "nan", "null",
                                            "#n/a", "<na>", "?",   NULL};
    return text_find_name(spellings, text) >= 0;
}

bool cell_check_text(Loader *loader, const char *path, int64_t line, const char *text)
{
    json_t *checked = json_string(text);
    bool valid = checked != NULL;
    json_decref(checked);
    return valid ||
           error_input(
               loader->error,
               "%s:%lld: '%.40s' is not UTF-8; name the file's encoding, as in --encoding cp1252",
               path, (long long)line, text);
}
