/* Formatting and parsing of short text. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* A short string returned by value: printf("%s", text_bytes(size).text). */
typedef struct {
    char text[96];
} Label;

typedef struct {
    char text[384];
} Phrase;

/* Has room for any message. */
typedef struct {
    char text[1024];
} Passage;

Label text_label(const char *format, ...) PRINTF_LIKE(1);
Label text_count(int64_t count);     /* 1,234,567 */
Label text_bytes(double bytes);      /* 1.23 GB, in powers of ten */
Label text_scaled(double value);     /* 12.3k, 4.56M */
Label text_duration(double seconds); /* 0.41 ms, 12.3 s, 4m 05s, 2h 10m */
Label text_measure(double value);    /* four significant digits */
Label text_exact(double value);      /* the shortest text that reads back as `value` */

/* These cut to fit, always terminate, and return false if they had to cut. */
bool text_format(char *buffer, size_t size, const char *format, ...) PRINTF_LIKE(3);
bool text_append(char *buffer, size_t size, const char *format, ...) PRINTF_LIKE(3);
bool text_copy(char *buffer, size_t size, const char *text);

#define TEXT_COPY(array, text) text_copy(array, sizeof(array), text)
#define TEXT_FORMAT(array, ...) text_format(array, sizeof(array), __VA_ARGS__)
#define TEXT_APPEND(array, ...) text_append(array, sizeof(array), __VA_ARGS__)

static inline const char *text_or_empty(const char *text)
{
    return text ? text : "";
}

bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *text, const char *prefix);
bool text_has_suffix(const char *text, const char *suffix); /* in any letter case */

/* Whether two names differ only in letter case and in '-' against '_'. */
bool text_same_name(const char *a, const char *b);

/* The position of `name` in a NULL-terminated list, by text_same_name; -1 if absent. */
int text_find_name(const char *const *names, const char *name);

/* The entry of such a list that `name` is a near miss of, or NULL. */
const char *text_nearest(const char *const *names, const char *name);

/* "did you mean 'x'?" for a near miss; else `otherwise`, or "expected one of x, y". */
Passage text_suggest_or(const char *const *names, const char *name, const char *otherwise);
Passage text_suggest(const char *const *names, const char *name);

/* The whole text must be the number. Integers may be written 1e6 or 1_000_000. */
bool text_to_number(const char *text, double *number);
bool text_to_integer(const char *text, int64_t *integer);
bool text_to_switch(const char *text, bool *on); /* true, yes, on, 1 and their opposites */

/* "comma" for ",", and likewise for the other separators and decimal marks; else the text itself.
 */
const char *text_spell_mark(const char *text);

/* Replaces tabs and line breaks by spaces, and other control characters and bytes that are not
 * UTF-8 by '?'. This is for names that are stored and matched again, as in JSON. */
void text_replace_controls(char *text);

/* Likewise, and also the characters that change the direction of writing, so that the text can go
 * to a terminal. */
void text_make_printable(char *text);
bool text_is_printable(int32_t character);

/* A printable copy; and one that is padded to at least `width` columns of a terminal. */
Passage text_shown(const char *text);
Passage text_column(const char *text, int width);
int text_width(const char *text); /* of that copy, in columns */

#endif
