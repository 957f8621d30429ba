#include "data/text/records.h"

#include "data/text/reader.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void advance(RecordScanner *scanner, TextSpan *rest, size_t bytes)
{
    scanner->line_feeds += text_count_line_feeds((TextSpan){rest->bytes, bytes});
    *rest = (TextSpan){rest->bytes + bytes, rest->size - bytes};
}

static bool starts_with(TextSpan text, const char *prefix)
{
    return text.size >= strlen(prefix) && memcmp(text.bytes, prefix, strlen(prefix)) == 0;
}

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t' || letter == '\n';
}

/* How many bytes at the front belong to no record. Files that were joined keep their marks. */
static size_t take_filler(RecordScanner *scanner, TextSpan rest)
{
    char letter = rest.bytes[0];
    if (starts_with(rest, BYTE_ORDER_MARK)) {
        return strlen(BYTE_ORDER_MARK);
    }
    if (scanner->layout != RECORDS_BY_LINE && letter == (scanner->is_inside_array ? ']' : '[')) {
        scanner->layout = RECORDS_SPREAD;
        scanner->is_inside_array = !scanner->is_inside_array;
        return 1;
    }
    return is_blank(letter) || (scanner->is_inside_array && letter == ',');
}

/* The length of the first line; 0 if it may go on. */
static size_t measure_line(TextSpan rest)
{
    const char *line_feed = memchr(rest.bytes, '\n', rest.size);
    return line_feed ? (size_t)(line_feed - rest.bytes) : 0;
}

/* Likewise of the first value. What is malformed ends early, for the parser to say why. */
static size_t measure_value(TextSpan rest)
{
    int64_t depth = 0;
    bool is_inside_string = false;
    for (size_t at = 0; at < rest.size; at++) {
        char letter = rest.bytes[at];
        bool ends = false;
        if (is_inside_string) {
            at += letter == '\\';
            is_inside_string = letter != '"';
            ends = letter == '\n' || (letter == '"' && depth == 0);
        } else if (letter == '}' || letter == ']') {
            ends = --depth <= 0;
        } else if (depth == 0 && at > 0 && (letter == ',' || is_blank(letter))) {
            return at;
        } else {
            depth += letter == '{' || letter == '[';
            is_inside_string = letter == '"';
        }
        if (ends) {
            return at + 1;
        }
    }
    return 0;
}

bool record_scan(RecordScanner *scanner, TextSpan *rest, bool is_all, Record *record)
{
    for (size_t filler = 0; rest->size > 0 && (filler = take_filler(scanner, *rest)) > 0;) {
        advance(scanner, rest, filler);
    }
    if (rest->size == 0) {
        return false;
    }
    if (scanner->layout == RECORDS_UNKNOWN) {
        scanner->layout = starts_with(*rest, "{\n") ? RECORDS_SPREAD : RECORDS_BY_LINE;
    }
    size_t size = scanner->layout == RECORDS_BY_LINE ? measure_line(*rest) : measure_value(*rest);
    if (size == 0 && !is_all) {
        return false;
    }
    *record = (Record){{rest->bytes, size > 0 ? size : rest->size}, scanner->line_feeds + 1};
    advance(scanner, rest, record->text.size);
    return true;
}
