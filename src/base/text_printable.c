/* Users' text, made safe to store and to show. */
#include "base/text.h"

#include <string.h>
#include <utf8proc.h>

enum {
    NOT_UTF8 = -1
};

/* Returns how many bytes the first character takes. */
static size_t read_character(const char *text, int32_t *character)
{
    utf8proc_ssize_t length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, character);
    *character = length > 0 ? *character : NOT_UTF8;
    return length > 0 ? (size_t)length : 1;
}

static bool is_white_control(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);
    return (character >= '\t' && character <= '\r') || category == UTF8PROC_CATEGORY_ZL ||
           category == UTF8PROC_CATEGORY_ZP;
}

static bool is_storable(int32_t character)
{
    return character != NOT_UTF8 && utf8proc_category(character) != UTF8PROC_CATEGORY_CC &&
           !is_white_control(character);
}

/* Unicode's Bidi_Control property: marks, embeddings, overrides and isolates. */
static bool changes_direction(int32_t character)
{
    return character == 0x061c || character == 0x200e || character == 0x200f ||
           (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

bool text_is_printable(int32_t character)
{
    return is_storable(character) && !changes_direction(character);
}

static void keep_only(char *text, bool (*is_kept)(int32_t character))
{
    while (*text) {
        int32_t character = 0;
        size_t length = read_character(text, &character);
        if (!is_kept(character)) {
            memset(text, is_white_control(character) ? ' ' : '?', length);
        }
        text += length;
    }
}

void text_replace_controls(char *text)
{
    keep_only(text, is_storable);
}

void text_make_printable(char *text)
{
    keep_only(text, text_is_printable);
}

Passage text_shown(const char *text)
{
    Passage shown;
    TEXT_COPY(shown.text, text);
    text_make_printable(shown.text);
    return shown;
}

/* Terminals give a spacing mark a column of its own, which utf8proc does not. */
static int columns_of(int32_t character)
{
    return utf8proc_category(character) == UTF8PROC_CATEGORY_MC ? 1 : utf8proc_charwidth(character);
}

int text_width(const char *text)
{
    Passage shown = text_shown(text);
    int width = 0;
    for (const char *rest = shown.text; *rest;) {
        int32_t character = 0;
        rest += read_character(rest, &character);
        width += columns_of(character);
    }
    return width;
}

Passage text_column(const char *text, int width)
{
    Passage column = text_shown(text);
    int padding = width - text_width(text);
    TEXT_APPEND(column.text, "%*s", padding > 0 ? padding : 0, "");
    return column;
}
