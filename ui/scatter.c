#include "ui/scatter.h"

#include "ui/chart_internal.h"

enum {
    MOST_COLUMNS_PER_ROW = 4, /* half as many make a square */
    SMALLEST_HEIGHT = 3,
};

/* Points are a crowd if this share of them lies in so low a part of their range. */
#define CROWD_SHARE 0.75
#define CROWDED_PART 0.1
#define LEAST_LOG_SPAN 20.0

static bool is_finite(PlotPoint point)
{
    return isfinite(point.x) && isfinite(point.y);
}

/* By their places across. */
static bool is_crowded(const PlotPointList *points)
{
    double low = INFINITY;
    double high = -INFINITY;
    for (int i = 0; i < points->count; i++) {
        low = fmin(low, points->items[i].x);
        high = fmax(high, points->items[i].x);
    }
    int crowd = 0;
    for (int i = 0; i < points->count; i++) {
        crowd += points->items[i].x <= low + CROWDED_PART * (high - low);
    }
    return low > 0 && high >= LEAST_LOG_SPAN * low && crowd >= CROWD_SHARE * points->count;
}

/* A point that is too low for a logarithm lies on the lower edge. */
static Axis fit_axis(const PlotPointList *points, int rows)
{
    bool is_log = is_crowded(points);
    double low = INFINITY;
    double high = -INFINITY;
    for (int i = 0; i < points->count; i++) {
        PlotPoint point = points->items[i];
        if (is_finite(point)) {
            low = fmin(low, is_log ? point.x : fmin(point.x, point.y));
            high = fmax(high, fmax(point.x, point.y));
        }
    }
    return axis_around(low, high, (int)clamped(rows / 2 + 1, 3, 9), is_log);
}

static void draw_foot(Plot *plot, Rect foot, const char *name)
{
    Pen pen = canvas_line(plot->canvas, &foot);
    pen_offer(&pen, INK_PLAIN, "%s", name);
    for (int i = 0; isfinite(axis_tick(plot->up, i)); i++) {
        double value = axis_tick(plot->up, i);
        Label label = axis_label(plot->up, value);
        int width = canvas_text_width(plot->canvas, label.text);
        int x = (int)smaller(plot->area.x + dot_column(plot, value) / DOTS_ACROSS - width / 2,
                             pen.end - width);
        if (x > pen.x) {
            pen.x = x;
            pen_offer(&pen, INK_DIM, "%s", label.text);
        }
    }
}

static void draw_diagonal(Plot *plot)
{
    for (int x = 0; x < plot->columns; x += DOTS_ACROSS) {
        double share = (double)x / (plot->columns - 1);
        double place = plot->up.low + share * (plot->up.high - plot->up.low);
        plot_set_dot(plot, x, dot_row(plot, plot->up.is_log ? pow(10, place) : place), INK_DIM,
                     false);
    }
}

static void draw_points(Plot *plot, const Scatter *scatter)
{
    const PlotPoint *points = scatter->points.items;
    for (int i = 0; i < scatter->points.count; i++) {
        PlotPoint from = points[scatter->is_joined && i > 0 ? i - 1 : i];
        PlotPoint to = points[i];
        if (is_finite(from) && is_finite(to)) {
            plot_draw_segment(plot, dot_column(plot, from.x), dot_row(plot, from.y),
                              dot_column(plot, to.x), dot_row(plot, to.y), INK_LOSS);
        }
    }
}

void scatter_draw(Canvas *canvas, Rect area, const Scatter *scatter)
{
    if (area.height < SMALLEST_HEIGHT) {
        return;
    }
    Chart chart = {.across = fit_axis(&scatter->points, area.height - 1)};
    Plot plot = {.canvas = canvas, .chart = &chart, .up = chart.across};
    int side_width = plot_side_width(&plot);
    int width = (int)smaller(area.width, side_width + MOST_COLUMNS_PER_ROW * area.height);
    area = rect_centred(area, width, area.height);
    Rect foot = rect_take_bottom(&area, 1);
    Rect side = rect_take_left(&area, side_width);
    if (rect_is_empty(area)) {
        return;
    }
    plot.area = area;
    plot.columns = area.width * DOTS_ACROSS;
    plot.rows = area.height * DOTS_DOWN;
    plot.patches = memory_new((size_t)area.width * (size_t)area.height, sizeof(Patch));

    plot_draw_side(&plot, side);
    draw_foot(&plot, foot, scatter->across);
    draw_diagonal(&plot);
    draw_points(&plot, scatter);
    plot_show_patches(&plot);
    free(plot.patches);
}
