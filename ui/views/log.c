/* What has happened, newest at the bottom. */
#include "ui/views/views.h"

enum {
    STEP_WIDTH = 10,
    STEPS_FROM_WIDTH = 56,
};

static void draw_line(Canvas *canvas, Rect area, int margin, const LogLine *line)
{
    static const Ink inks[] = {INK_PLAIN, INK_WARNING, INK_BAD};
    Rect side = rect_take_left(&area, margin);
    Pen pen = canvas_line(canvas, &side);
    if (margin > STEP_WIDTH) {
        pen_right(&pen, STEP_WIDTH, INK_DIM, text_count(line->step).text);
    }
    pen_offer_right(&pen, inks[line->level], line->level == LINE_PLAIN ? "  " : "! ");
    canvas_paragraph(canvas, &area, inks[line->level], line->text);
}

static int height_of(const Canvas *canvas, int width, const LogLine *line)
{
    return (int)larger(canvas_paragraph_height(canvas, width, line->text), 1);
}

void log_draw(Canvas *canvas, Rect body, App *app)
{
    const History *history = app->link->history;
    Panel panel = panel_draw(canvas, body, INK_BORDER, "Log");
    Rect area = panel.inside;
    int margin = area.width >= STEPS_FROM_WIDTH ? STEP_WIDTH + 3 : 2;
    int width = area.width - margin;

    /* Scrolling ends when the oldest line is at the top. */
    int count = (int)smaller(history->line_count, HISTORY_LINES);
    int oldest_page = 0;
    for (int rows = 0; oldest_page < count; oldest_page++) {
        rows += height_of(canvas, width, history_line(history, count - 1 - oldest_page));
        if (rows > area.height) {
            break;
        }
        area.height = oldest_page == count - 1 ? rows : area.height;
    }
    int newest = app_scroll(app, VIEW_LOG, count, (int)larger(oldest_page, 1));
    if (newest > 0) {
        pen_offer_right(&panel.title, INK_WARNING, " %d newer ", newest);
    }

    for (int age = newest; age < count && area.height > 0; age++) {
        const LogLine *line = history_line(history, age);
        draw_line(canvas, rect_take_bottom(&area, height_of(canvas, width, line)), margin, line);
    }
}
