/* What one cell's text is. */
#include "data/table/table.h"

#include <ctype.h>
#include <string.h>
#include <utf8proc.h>

enum {
    GROUP_DIGITS = 3,
    MAX_EXPONENT = 9999,
    LONGEST_RESPELT = 127,
    FIRST_WIDE_FORM = 0xff01, /* of ASCII's characters, from '!' on */
    LAST_WIDE_FORM = 0xff5e,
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

static bool scan_number(const char *text, char mark, double *number)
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

char notation_mark_for(Notation notation, const char *text)
{
    if (notation.takes_either_mark && strchr(text, ',')) {
        return notation.comma_is_decimal ? ',' : '.';
    }
    return notation.mark;
}

static bool scan_in_notation(const char *text, Notation notation, double *number)
{
    char mark = notation_mark_for(notation, text);
    return scan_number(text, mark, number) ||
           (notation.takes_either_mark && scan_number(text, mark == '.' ? ',' : '.', number));
}

/* What a typewriter has for a typesetter's character. */
static int32_t plain_character(int32_t character)
{
    static const struct {
        int32_t first;
        int32_t last;
        char plain;
    } forms[] = {{u'\u2212', u'\u2212', '-'}, {u'\u2010', u'\u2013', '-'},
                 {u'\ufe63', u'\ufe63', '-'}, {u'\u00a0', u'\u00a0', ' '},
                 {u'\u2007', u'\u200a', ' '}, {u'\u2019', u'\u2019', '\''}};
    for (int i = 0; i < COUNT_OF(forms); i++) {
        if (character >= forms[i].first && character <= forms[i].last) {
            return forms[i].plain;
        }
    }
    bool is_wide = character >= FIRST_WIDE_FORM && character <= LAST_WIDE_FORM;
    return is_wide ? character - FIRST_WIDE_FORM + '!' : character;
}

/* Returns where the plain text ends, or NULL if it is too long or not UTF-8. */
static char *write_plainly(const char *text, char plain[LONGEST_RESPELT + 1])
{
    if (strlen(text) > LONGEST_RESPELT) {
        return NULL;
    }
    while (*text) {
        int32_t character = 0;
        utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)text, -1, &character);
        if (length < 0) {
            return NULL;
        }
        text += length;
        plain += utf8proc_encode_char(plain_character(character), (uint8_t *)plain);
    }
    return plain;
}

/* Accounts write a negative amount in brackets, or with its sign last. */
static void move_sign_to_front(char *text)
{
    size_t length = strlen(text);
    if (length > 2 && text[0] == '(' && text[length - 1] == ')') {
        text[0] = '-';
        text[length - 1] = '\0';
    } else if (length > 1 && text[length - 1] == '-') {
        memmove(text + 1, text, length - 1);
        text[0] = '-';
    }
}

static bool may_need_respelling(const char *text)
{
    const char *at = text;
    for (; (unsigned char)*at >= ' ' && (unsigned char)*at < 0x80; at++) {
        if (isalpha((unsigned char)*at) && *at != 'e' && *at != 'E') {
            return false;
        }
    }
    return *at || (at > text && (at[-1] == ')' || at[-1] == '-'));
}

bool cell_number(const char *text, Notation notation, double *number)
{
    if (scan_in_notation(text, notation, number)) {
        return true;
    }
    char plain[LONGEST_RESPELT + 1];
    char *end =
        !notation.by_first_rules && may_need_respelling(text) ? write_plainly(text, plain) : NULL;
    if (!end) {
        return false;
    }
    char *trimmed = cell_trim(plain, end);
    move_sign_to_front(trimmed);
    return scan_in_notation(trimmed, notation, number);
}

char *cell_composed(const char *text)
{
    const char *at = text;
    while (*at && (unsigned char)*at < 0x80) {
        at++;
    }
    char *composed = *at ? (char *)utf8proc_NFC((const uint8_t *)text) : NULL;
    return composed ? composed : memory_copy_text(text);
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
    return text_find_name(missing_spellings, text) >= 0;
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
