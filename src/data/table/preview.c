/* Reads many lines at once, on all cores.
 *
 * Rows must be taken in order only for what they teach a column: its first number, a first
 * fraction, a new word. Most teach nothing, and those are read here, ahead of their turn. Any other
 * line is left alone, and is read when its turn comes. */
#include "data/table/table.h"

#include <endian.h>
#include <string.h>

enum {
    LONGEST_PREVIEWED_TEXT = 63,
    LINES_CLAIMED = 128, /* by a thread at a time */
};

#define EACH_BYTE 0x0101010101010101ULL

/* Adds up to eight digits to a mantissa at once, with no branch on how many there are, and returns
 * how many there were. */
static int take_eight_digits(const char *text, uint64_t *mantissa)
{
    static const uint64_t shifts[] = {1,      10,      100,      1000,     10000,
                                      100000, 1000000, 10000000, 100000000};
    uint64_t word = 0;
    memcpy(&word, text, sizeof word);
    uint64_t values = le64toh(word) ^ ('0' * EACH_BYTE);
    uint64_t above_nine = ((values + (0x7f - 9) * EACH_BYTE) | values) & (0x80 * EACH_BYTE);
    int count = above_nine ? __builtin_ctzll(above_nine) / 8 : 8;

    /* With the other bytes shifted out, neighbours are joined into pairs, fours and an eight. */
    uint64_t digits = count > 0 ? values << (64 - 8 * count) : 0;
    uint64_t pairs = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ff;
    uint64_t fours = (pairs * 100 + (pairs >> 16)) & 0x0000ffff0000ffff;
    *mantissa = *mantissa * shifts[count] + (uint32_t)(fours * 10000 + (fours >> 32));
    return count;
}

/* Reads digits with at most one decimal mark, which nearly every cell is, to the same value as
 * cell_number(). Returns where they end, or NULL if the text does not start that way. */
static const char *scan_plain_number(const char *text, char mark, double *number)
{
    bool negative = *text == '-';
    const char *start = text + negative;
    const char *at = start;
    uint64_t mantissa = 0;
    for (; is_digit(*at); at++) {
        mantissa = mantissa * 10 + (uint64_t)(*at - '0');
    }
    int64_t whole_digits = at - start;
    at += *at == mark;
    const char *fraction = at;
    while (is_digit(*at)) {
        at += take_eight_digits(at, &mantissa);
    }
    int64_t decimals = at - fraction;
    if (whole_digits == 0 || whole_digits - (*start == '0') + decimals > MAX_DIGITS) {
        return NULL;
    }
    *number = (double)((int64_t)mantissa * (1 - 2 * negative)) / powers_of_ten[decimals];
    return at;
}

static bool preview_number(const Column *column, double number, float *cell)
{
    *cell = (float)(number - column->origin);
    return column->numbers > 0 && (column->fractional || !number_is_fractional(number));
}

static bool preview_text(const Table *table, const Column *column, const char *start,
                         const char *end, float *cell)
{
    char copy[LONGEST_PREVIEWED_TEXT + 1];
    bool is_quoted = end - start >= 2 && *start == '"' && end[-1] == '"';
    size_t length = (size_t)(end - start) - 2 * is_quoted;
    if (length > LONGEST_PREVIEWED_TEXT) {
        return false;
    }
    memcpy(copy, start + is_quoted, length);
    const char *text = cell_trim(copy, copy + length);

    double number = 0;
    if (strpbrk(text, "\"\r") || (column == table->columns && cell_is_total(text))) {
        return false;
    }
    if (column_reads_number(column, text, table->dialect.notation, &number)) {
        return preview_number(column, number, cell);
    }
    if (cell_is_missing(text)) {
        *cell = cell_for(CELL_MISSING);
        return true;
    }
    const json_t *known = json_object_get(column->codes, text);
    *cell = cell_for(known ? (int)json_integer_value(known) : MAX_WORDS_KEPT);
    return known || (column->too_many_words && !column->categories);
}

static bool preview_line(const Table *table, const Line *line, float *cells)
{
    const Dialect *dialect = &table->dialect;
    char plain_mark = dialect->notation.mark == dialect->separator ? '\0' : dialect->notation.mark;
    const char *at = line->start;
    bool has_number = false; /* without one it may be blank */

    for (int i = 0; i < dialect->width; i++) {
        if (at > line->end) {
            return false;
        }
        const Column *column = &table->columns[i];
        double number = 0;
        const char *after = column->as_text ? NULL : scan_plain_number(at, plain_mark, &number);
        bool is_plain = after && (*after == dialect->separator || after == line->end);
        if (!is_plain) {
            after = memchr(at, dialect->separator, (size_t)(line->end - at));
            after = after ? after : line->end;
        }
        if (is_plain ? !preview_number(column, number, &cells[i])
                     : !preview_text(table, column, at, after, &cells[i])) {
            return false;
        }
        has_number |= !isnan(cells[i]);
        at = after + 1;
    }
    return at > line->end && has_number;
}

void table_preview(const Table *table, Line *lines, int count, float *cells)
{
#pragma omp parallel for schedule(dynamic, LINES_CLAIMED) if (count > LINES_CLAIMED)
    for (int i = 0; i < count; i++) {
        float *own = cells + (size_t)i * (size_t)table->dialect.width;
        lines[i].previewed = preview_line(table, &lines[i], own) ? own : NULL;
    }
}
