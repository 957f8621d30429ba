#include "base/text.h"

#include "base/numbers.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_COMPARED_NAME = 63
};

Label text_label(const char *format, ...)
{
    Label label;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label.text, sizeof label.text, format, arguments);
    va_end(arguments);
    return label;
}

Label text_count(int64_t count)
{
    Label digits = text_label("%" PRId64, count);
    Label grouped = {""};
    size_t length = strlen(digits.text);
    for (size_t i = 0; i < length; i++) {
        bool comma = isdigit(digits.text[i]) && i + 1 < length && (length - i - 1) % 3 == 0;
        TEXT_APPEND(grouped.text, "%c%s", digits.text[i], comma ? "," : "");
    }
    return grouped;
}

static Label with_prefix(double value, const char *gap, const char *unit)
{
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    int level = 0;
    while (fabs(value) >= 999.5 && level + 1 < COUNT_OF(prefixes)) {
        value /= 1000;
        level++;
    }
    return text_label("%.3g%s%s%s", value, gap, prefixes[level], unit);
}

Label text_bytes(double bytes)
{
    return with_prefix(bytes, " ", "B");
}

Label text_scaled(double value)
{
    return with_prefix(value, "", "");
}

Label text_duration(double seconds)
{
    if (!isfinite(seconds)) {
        return text_label("-");
    }
    if (seconds < 0.9995) {
        return text_label("%.3g ms", seconds * 1000);
    }
    if (seconds < 59.5) {
        return text_label("%.3g s", seconds);
    }

    int64_t whole = llround(fmin(seconds, 1e15));
    if (whole < 3600) {
        return text_label("%" PRId64 "m %02" PRId64 "s", whole / 60, whole % 60);
    }
    return text_label("%" PRId64 "h %02" PRId64 "m", whole / 3600, whole / 60 % 60);
}

Label text_measure(double value)
{
    if (!isfinite(value)) {
        return text_label("NaN");
    }
    if (fabs(value) >= 999.95 && fabs(value) < 1e9) {
        return text_count(llround(value));
    }
    return text_label("%#.4g", value);
}

Label text_exact(double value)
{
    Label label = text_label("%g", value);
    for (int digits = 7; digits <= 17 && strtod(label.text, NULL) != value; digits++) {
        label = text_label("%.*g", digits, value);
    }
    return label;
}

bool text_format(char *buffer, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(buffer, size, format, arguments);
    va_end(arguments);
    return (size_t)length < size;
}

bool text_append(char *buffer, size_t size, const char *format, ...)
{
    size_t used = strlen(buffer);
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(buffer + used, size - used, format, arguments);
    va_end(arguments);
    return (size_t)length < size - used;
}

bool text_copy(char *buffer, size_t size, const char *text)
{
    return text_format(buffer, size, "%s", text);
}

bool text_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_has_suffix(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);
    return length >= suffix_length && strcasecmp(text + length - suffix_length, suffix) == 0;
}

static int folded(char letter)
{
    return letter == '-' ? '_' : tolower((unsigned char)letter);
}

bool text_same_name(const char *a, const char *b)
{
    while (*a && folded(*a) == folded(*b)) {
        a++;
        b++;
    }
    return *a == *b;
}

int text_find_name(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++) {
        if (text_same_name(names[i], name)) {
            return i;
        }
    }
    return -1;
}

/* Insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`. */
static int edit_distance(const char *a, const char *b)
{
    int rows = (int)strnlen(a, LONGEST_COMPARED_NAME);
    int columns = (int)strnlen(b, LONGEST_COMPARED_NAME);
    int cost[LONGEST_COMPARED_NAME + 1][LONGEST_COMPARED_NAME + 1] = {{0}};

    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int64_t best = cost[i - 1][j - 1] + (folded(a[i - 1]) != folded(b[j - 1]));
            best = smaller(best, smaller(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                best = smaller(best, cost[i - 2][j - 2] + 1);
            }
            cost[i][j] = (int)best;
        }
    }
    return cost[rows][columns];
}

const char *text_nearest(const char *const *names, const char *name)
{
    const char *nearest = NULL;
    int tolerated = 1 + (int)smaller((int64_t)strlen(name) / 4, 2);
    for (int i = 0; names[i]; i++) {
        int distance = edit_distance(name, names[i]);
        bool extends = strlen(name) > 2 && strlen(names[i]) > 2 &&
                       (strcasestr(name, names[i]) || strcasestr(names[i], name));
        if (distance <= tolerated) {
            nearest = names[i];
            tolerated = distance - 1;
        } else if (extends && !nearest) {
            nearest = names[i];
        }
    }

    return nearest;
}

Passage text_suggest_or(const char *const *names, const char *name, const char *otherwise)
{
    const char *nearest = text_nearest(names, name);
    Passage phrase;
    TEXT_FORMAT(phrase.text, nearest ? "did you mean '%s'?" : "%s", nearest ? nearest : otherwise);
    return phrase;
}

Passage text_suggest(const char *const *names, const char *name)
{
    Passage list = {""};
    for (int i = 0; names[i]; i++) {
        TEXT_APPEND(list.text, "%s%s", i ? ", " : "expected one of ", names[i]);
    }
    return text_suggest_or(names, name, list.text);
}

bool text_to_number(const char *text, double *number)
{
    char digits[80];
    size_t length = 0;
    for (const char *letter = text; *letter; letter++) {
        if (length + 1 == sizeof digits) {
            return false;
        }
        if (*letter != '_' || letter == text) {
            digits[length++] = *letter;
        }
    }
    digits[length] = '\0';

    char *end = NULL;
    *number = strtod(digits, &end);
    return end != digits && *end == '\0' && isfinite(*number);
}

bool text_to_integer(const char *text, int64_t *integer)
{
    double number = 0;
    if (!text_to_number(text, &number) || number != floor(number) || fabs(number) > 0x1p53) {
        return false;
    }
    *integer = (int64_t)number;
    return true;
}

bool text_to_switch(const char *text, bool *on)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    int position = text_find_name(words, text);
    *on = position % 2 == 1;
    return position >= 0;
}

const char *text_spell_mark(const char *text)
{
    static const char *const marks[] = {",", ";", "\t", "\\t", "|", " ", ".", NULL};
    static const char *const names[] = {"comma", "semicolon", "tab",  "tab",
                                        "pipe",  "space",     "point"};
    int mark = text_find_name(marks, text);
    return mark >= 0 ? names[mark] : text;
}
