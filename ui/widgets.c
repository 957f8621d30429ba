#include "ui/widgets.h"

#include "base/numbers.h"

#include <math.h>

enum {
    WIDEST_PLACEHOLDER = 72
};

static void draw_edge(Canvas *canvas, Rect row, Ink ink, const wchar_t *glyphs)
{
    Pen pen = canvas_line(canvas, &row);
    pen_repeat(&pen, 1, ink, glyphs[0]);
    pen_repeat(&pen, row.width - 2, glyphs[1] == L' ' ? INK_PLAIN : ink, glyphs[1]);
    pen_repeat(&pen, 1, ink, glyphs[2]);
}

Panel panel_draw(Canvas *canvas, Rect area, Ink border, const char *title)
{
    if (area.width < 4 || area.height < 2) {
        return (Panel){.title.canvas = canvas, .foot.canvas = canvas};
    }
    Pen top = {canvas, area.x + 2, area.x + area.width - 2, area.y};
    Panel panel = {.inside = rect_inset(area, 2, 1), .title = top, .foot = top};
    panel.foot.y += area.height - 1;
    draw_edge(canvas, rect_take_top(&area, 1), border, L"╭─╮");
    draw_edge(canvas, rect_take_bottom(&area, 1), border, L"╰─╯");
    while (area.height > 0) {
        draw_edge(canvas, rect_take_top(&area, 1), border, L"│ │");
    }
    pen_write(&panel.title, border == INK_BORDER ? INK_STRONG : border, " %s ", title);
    return panel;
}

void placeholder_draw(Canvas *canvas, Rect area, const char *text)
{
    int width =
        (int)smaller(smaller(canvas_text_width(canvas, text), WIDEST_PLACEHOLDER), area.width);
    Rect middle = rect_centred(area, width, canvas_paragraph_height(canvas, width, text));
    canvas_paragraph(canvas, &middle, INK_DIM, text);
}

void meter_draw(Pen *pen, int width, Ink ink, double share)
{
    int filled = (int)lround(width * fmin(fmax(share, 0), 1));
    pen_repeat(pen, filled, ink, L'■');
    pen_repeat(pen, width - filled, INK_BORDER, L'·');
}

void field_draw(Canvas *canvas, Rect *area, const char *name, Ink ink, const char *value)
{
    Pen pen = canvas_line(canvas, area);
    pen_write(&pen, INK_DIM, "%s ", name);
    pen_right(&pen, pen_room(&pen), ink, value);
}

void table_heading(Canvas *canvas, Rect *area, const TableColumn *columns, int count, int sorted)
{
    TableRow row = table_row(canvas, area, columns, false);
    for (int i = 0; i < count; i++) {
        row_cell(&row, i == sorted ? INK_ACCENT : INK_DIM,
                 text_label("%s%s", i == sorted ? "▼" : "", columns[i].title).text);
    }
}

TableRow table_row(Canvas *canvas, Rect *area, const TableColumn *columns, bool is_selected)
{
    TableRow row = {canvas_line(canvas, area), columns, area->width, is_selected};
    Pen background = row.pen;
    pen_repeat(&background, is_selected ? area->width : 0, INK_SELECTED, L' ');
    return row;
}

void row_cell(TableRow *row, Ink ink, const char *text)
{
    const TableColumn *column = row->next++;
    if (row->table_width >= column->from_width) {
        (column->is_number ? pen_right : pen_left)(&row->pen, column->width,
                                                   row->is_selected ? INK_SELECTED : ink, text);
        row->pen.x += COLUMN_GAP;
    }
}

/* Of a character in UTF-8. */
static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

void row_name(TableRow *row, Ink ink, const char *name)
{
    const Canvas *canvas = row->pen.canvas;
    int room = row->next->width;
    if (canvas_text_width(canvas, name) <= room) {
        row_cell(row, ink, name);
        return;
    }
    room -= canvas_text_width(canvas, "…");
    while (*name && (is_continuation(*name) || canvas_text_width(canvas, name) > room)) {
        name++;
    }
    Phrase end;
    TEXT_FORMAT(end.text, "…%s", name);
    row_cell(row, ink, end.text);
}

void row_meter(TableRow *row, Ink ink, double share)
{
    const TableColumn *column = row->next++;
    if (row->table_width >= column->from_width) {
        meter_draw(&row->pen, column->width, ink, share);
        row->pen.x += COLUMN_GAP;
    }
}

void scroll_note(Pen *title, int first, int rows, int count)
{
    if (count > rows && rows > 0) {
        pen_offer_right(title, INK_DIM, " %d-%d of %d ", first + 1,
                        (int)smaller(first + rows, count), count);
    }
}

Label label_measure(double value)
{
    return isfinite(value) ? text_measure(value) : text_label("-");
}

Label label_speed(double samples_per_second)
{
    bool is_whole = samples_per_second >= 100 && samples_per_second < 1e15;
    return is_whole ? text_count(llround(samples_per_second)) : label_measure(samples_per_second);
}

Label label_percent(double share)
{
    return isfinite(share) ? text_label("%.1f%%", 100 * share) : text_label("-");
}

Label label_bytes(double bytes)
{
    return isfinite(bytes) ? text_bytes(bytes) : text_label("-");
}

Label label_duration(double seconds)
{
    return seconds >= 0 && seconds < 1e15 ? text_duration(seconds) : text_label("-");
}
