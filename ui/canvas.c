#include "ui/canvas.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

enum {
    LONGEST_TEXT = 2048,
    LONGEST_WORD = 20, /* a longer one, such as a path, may be cut */
};

static wchar_t ascii_for(wchar_t glyph)
{
    static const wchar_t fancy[] = L"─│╭╮╰╯┤┊━·…→▲▼●○■▸×█▓▒░‖✓✗‹›┄²";
    static const char plain[] = "-|+++++:#-~>^v*o#>x#*:.=+x<>.2";
    const wchar_t *found = wcschr(fancy, glyph);
    return found ? (wchar_t)plain[found - fancy] : L'?';
}

/* The character that will be drawn for `glyph`. */
static wchar_t drawn_as(const Canvas *canvas, wchar_t glyph)
{
    if (glyph >= L' ' && glyph <= L'~') {
        return glyph;
    }
    if (canvas->ascii) {
        return ascii_for(glyph);
    }
    return text_is_printable(glyph) && wcwidth(glyph) > 0 ? glyph : L'?';
}

static int width_of(const Canvas *canvas, wchar_t glyph)
{
    if (glyph <= L'~' || !text_is_printable(glyph)) {
        return 1;
    }
    if (canvas->ascii) {
        return utf8proc_charwidth(glyph) > 0;
    }
    return wcwidth(glyph) < 0 ? 1 : wcwidth(glyph);
}

/* Joiners and variation selectors are left out: terminals disagree on the width that they give. */
static bool is_drawn_mark(const Canvas *canvas, wchar_t glyph)
{
    return !canvas->ascii && !utf8proc_get_property(glyph)->ignorable;
}

/* `x` is either column of the character that takes the mark. */
static void add_mark(Canvas *canvas, int x, int y, wchar_t mark)
{
    Cell *cell = canvas_cell(canvas, x, y);
    if (!cell || !is_drawn_mark(canvas, mark)) {
        return;
    }
    cell -= cell->glyph == 0;
    size_t count = wcsnlen(cell->marks, CELL_MARKS);
    if (count < CELL_MARKS) {
        cell->marks[count] = mark;
    }
}

/* Reads one character of UTF-8, whatever the locale. */
static wchar_t next_glyph(const char **text)
{
    unsigned char lead = (unsigned char)*(*text)++;
    if (lead < 0x80) {
        return lead;
    }
    if (lead < 0xc2 || lead > 0xf4) {
        return L'?';
    }
    int more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
    wchar_t glyph = lead & (0x3f >> more);
    for (; more > 0 && (**text & 0xc0) == 0x80; more--) {
        glyph = glyph << 6 | (*(*text)++ & 0x3f);
    }
    return more == 0 && glyph > 0 ? glyph : L'?';
}

void canvas_reset(Canvas *canvas, int width, int height)
{
    if (!canvas->cells || width != canvas->width || height != canvas->height) {
        free(canvas->cells);
        canvas->cells = memory_new((size_t)width * (size_t)height + 1, sizeof(Cell));
        canvas->width = width;
        canvas->height = height;
    }
    for (int i = 0; i < width * height; i++) {
        canvas->cells[i] = (Cell){.glyph = L' '};
    }
}

void canvas_free(Canvas *canvas)
{
    free(canvas->cells);
    canvas->cells = NULL;
}

Cell *canvas_cell(const Canvas *canvas, int x, int y)
{
    bool inside = x >= 0 && x < canvas->width && y >= 0 && y < canvas->height;
    return inside ? &canvas->cells[y * canvas->width + x] : NULL;
}

/* Overwriting half of a wide character blanks the other half. */
static void overwrite(Canvas *canvas, int x, int y, Cell content)
{
    Cell *cell = canvas_cell(canvas, x, y);
    Cell *next = canvas_cell(canvas, x + 1, y);
    if (!cell) {
        return;
    }
    if (cell->glyph == 0 && x > 0) {
        cell[-1] = (Cell){.glyph = L' ', .ink = cell->ink};
    }
    if (next && next->glyph == 0) {
        next->glyph = L' ';
    }
    *cell = content;
}

int canvas_put(Canvas *canvas, int x, int y, wchar_t glyph, Ink ink)
{
    int width = width_of(canvas, glyph);
    if (width == 0) {
        add_mark(canvas, x - 1, y, glyph);
        return 0;
    }
    bool fits = x >= 0 && x + width <= canvas->width;
    overwrite(canvas, x, y, (Cell){.glyph = fits ? drawn_as(canvas, glyph) : L' ', .ink = ink});
    if (width > 1 && fits) {
        overwrite(canvas, x + 1, y, (Cell){.ink = ink});
    }
    return width;
}

void canvas_clear(Canvas *canvas, Rect area)
{
    while (area.height > 0) {
        Pen pen = canvas_line(canvas, &area);
        pen_repeat(&pen, area.width, INK_PLAIN, L' ');
    }
}

int canvas_text_width(const Canvas *canvas, const char *text)
{
    int width = 0;
    while (*text) {
        width += width_of(canvas, next_glyph(&text));
    }
    return width;
}

Pen canvas_line(Canvas *canvas, Rect *area)
{
    Rect row = rect_take_top(area, 1);
    return (Pen){canvas, row.x, row.x + (row.height > 0 ? row.width : 0), row.y};
}

int pen_room(const Pen *pen)
{
    return (int)larger(pen->end - pen->x, 0);
}

/* Where the part of `text` that fits in `width` columns ends. */
static const char *fitting_end(const Canvas *canvas, const char *text, int width)
{
    for (const char *next = text; *text; text = next) {
        width -= width_of(canvas, next_glyph(&next));
        if (width < 0) {
            break;
        }
    }
    return text;
}

/* Moves a cut back to the end of a word, if one is near. */
static const char *word_end(const char *text, const char *cut)
{
    const char *first = text + strspn(text, " ");
    for (const char *end = cut; end > first && cut - end <= LONGEST_WORD; end--) {
        if (*end == ' ' && end[-1] != ' ') {
            return end;
        }
    }
    return cut;
}

static void write_part(Pen *pen, Ink ink, const char *text, const char *end)
{
    for (int start = pen->x; text < end;) {
        wchar_t glyph = next_glyph(&text);
        if (pen->x > start || width_of(pen->canvas, glyph) > 0) {
            pen->x += canvas_put(pen->canvas, pen->x, pen->y, glyph, ink);
        }
    }
}

typedef enum {
    CUT_ANYWHERE,
    CUT_AFTER_WORD,
} Cut;

static void write_text(Pen *pen, Ink ink, const char *text, Cut cut)
{
    if (canvas_text_width(pen->canvas, text) <= pen_room(pen)) {
        write_part(pen, ink, text, strchr(text, '\0'));
        return;
    }
    const char *end = fitting_end(pen->canvas, text, pen_room(pen) - 1);
    write_part(pen, ink, text, cut == CUT_AFTER_WORD ? word_end(text, end) : end);
    pen_repeat(pen, 1, ink, L'…');
    pen_repeat(pen, pen_room(pen), ink, L' ');
}

#define FORMAT_INTO(text, format)                                                                  \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf(text, sizeof(text), format, arguments);                                          \
        va_end(arguments);                                                                         \
    } while (0)

void pen_write(Pen *pen, Ink ink, const char *format, ...)
{
    char text[LONGEST_TEXT];
    FORMAT_INTO(text, format);
    write_text(pen, ink, text, CUT_AFTER_WORD);
}

bool pen_offer(Pen *pen, Ink ink, const char *format, ...)
{
    char text[LONGEST_TEXT];
    FORMAT_INTO(text, format);
    bool fits = canvas_text_width(pen->canvas, text) <= pen_room(pen);
    if (fits) {
        write_text(pen, ink, text, CUT_ANYWHERE);
    }
    return fits;
}

bool pen_offer_right(Pen *pen, Ink ink, const char *format, ...)
{
    char text[LONGEST_TEXT];
    FORMAT_INTO(text, format);
    int width = canvas_text_width(pen->canvas, text);
    if (width > pen_room(pen)) {
        return false;
    }
    write_text(&(Pen){pen->canvas, pen->end - width, pen->end, pen->y}, ink, text, CUT_ANYWHERE);
    pen->end -= width;
    return true;
}

void pen_repeat(Pen *pen, int count, Ink ink, wchar_t glyph)
{
    for (; count > 0 && pen->x < pen->end; count--) {
        pen->x += canvas_put(pen->canvas, pen->x, pen->y, glyph, ink);
    }
}

void pen_left(Pen *pen, int width, Ink ink, const char *text)
{
    Pen part = {pen->canvas, pen->x, (int)smaller(pen->x + width, pen->end), pen->y};
    write_text(&part, ink, text, CUT_ANYWHERE);
    pen_repeat(&part, width, ink, L' ');
    pen->x = part.x;
}

void pen_right(Pen *pen, int width, Ink ink, const char *text)
{
    int padding = (int)larger(width - canvas_text_width(pen->canvas, text), 0);
    pen_repeat(pen, padding, ink, L' ');
    pen_left(pen, width - padding, ink, text);
}

/* Where the first row of a paragraph ends. It holds at least one character. */
static const char *row_end(const Canvas *canvas, const char *text, int width)
{
    const char *space = NULL;
    const char *end = text;
    for (int used = 0; *end;) {
        const char *next = end;
        space = *end == ' ' && end > text ? end : space;
        used += width_of(canvas, next_glyph(&next));
        if (used > width && end > text) {
            return space ? space : end;
        }
        end = next;
    }
    return end;
}

void canvas_paragraph(Canvas *canvas, Rect *area, Ink ink, const char *text)
{
    while (*text && !rect_is_empty(*area)) {
        const char *end = area->height > 1 ? row_end(canvas, text, area->width) : strchr(text, 0);
        Pen pen = canvas_line(canvas, area);
        pen_write(&pen, ink, "%.*s", (int)(end - text), text);
        text = end + strspn(end, " ");
    }
}

int canvas_paragraph_height(const Canvas *canvas, int width, const char *text)
{
    int rows = 0;
    for (; *text; rows++) {
        text = row_end(canvas, text, width);
        text += strspn(text, " ");
    }
    return rows;
}

const char *canvas_paragraph_rest(const Canvas *canvas, int width, const char *text, int rows)
{
    for (; *text && rows > 0; rows--) {
        text = row_end(canvas, text, width);
        text += strspn(text, " ");
    }
    return text;
}
