/* The numbers at a chart's side and foot. */
#include "ui/chart_internal.h"

enum {
    LABEL_WIDTH = 5,
    COLUMNS_PER_TICK = 11,
    FEWEST_TICKS = 2, /* after that at the start, which alone gives no scale */
};

static Label side_label(const Plot *plot, double value)
{
    return text_label("%.40s%s", axis_label(plot->up, value).text,
                      plot->chart->unit ? plot->chart->unit : "");
}

int plot_side_width(const Plot *plot)
{
    int width = LABEL_WIDTH;
    for (int i = 0; isfinite(axis_tick(plot->up, i)); i++) {
        Label label = side_label(plot, axis_tick(plot->up, i));
        width = (int)larger(width, canvas_text_width(plot->canvas, label.text));
    }
    return width + 1;
}

void plot_draw_side(Plot *plot, Rect side)
{
    for (int y = 0; y < side.height; y++) {
        canvas_put(plot->canvas, side.x + side.width - 1, side.y + y, L'│', INK_BORDER);
    }
    for (int i = 0; isfinite(axis_tick(plot->up, i)); i++) {
        double value = axis_tick(plot->up, i);
        Pen pen = {plot->canvas, side.x, side.x + side.width,
                   side.y + dot_row(plot, value) / DOTS_DOWN};
        pen_right(&pen, side.width - 1, INK_DIM, side_label(plot, value).text);
        pen_write(&pen, INK_BORDER, "┤");
    }
}

void plot_draw_foot(Plot *plot, Rect foot)
{
    const Chart *chart = plot->chart;
    int ticks = (int)larger(plot->area.width / COLUMNS_PER_TICK, FEWEST_TICKS);
    Axis axis = chart->name_tick ? chart->across
                                 : axis_between(chart->across.low, chart->across.high, ticks);
    Pen pen = canvas_line(plot->canvas, &foot);
    if (!chart->name_tick) {
        pen_offer(&pen, INK_DIM, " step");
    }
    for (int i = 0; isfinite(axis_tick(axis, i)); i++) {
        double position = axis_tick(axis, i);
        Label label = chart->name_tick ? chart->name_tick(position) : axis_label(axis, position);
        int width = canvas_text_width(plot->canvas, label.text);
        int x = (int)smaller(plot->area.x + dot_column(plot, position) / DOTS_ACROSS - width / 2,
                             pen.end - width);
        if (x > pen.x) {
            pen.x = x;
            pen_offer(&pen, INK_DIM, "%s", label.text);
        }
    }
}
