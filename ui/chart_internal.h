/* A chart while it is being drawn. */
#ifndef UI_CHART_INTERNAL_H
#define UI_CHART_INTERNAL_H

#include "ui/chart.h"

#include <math.h>

enum {
    DOTS_ACROSS = 2,
    DOTS_DOWN = 4,
};

/* What falls in one column of dots. */
typedef struct {
    double weight;
    double mean;
    double low;
    double high;
} Bin;

typedef struct {
    uint8_t dots;
    uint8_t ink;
    bool is_line;
} Patch;

typedef struct {
    Canvas *canvas;
    const Chart *chart;
    Rect area;
    Axis up;
    int columns; /* of dots */
    int rows;
    Patch *patches;
    Bin *bins;
} Plot;

static inline int dot_column(const Plot *plot, double step)
{
    double share = fmin(fmax(axis_share(plot->chart->across, step), -1), 2);
    return (int)lround(share * (plot->columns - 1));
}

/* The ends of the axis fall inside the first and last rows, level with their labels. */
static inline int dot_row(const Plot *plot, double value)
{
    double share = fmin(fmax(axis_share(plot->up, value), 0), 1);
    return 1 + (int)lround((1 - share) * (plot->rows - 3));
}

/* These gather in the patches until they are shown. A line's dots lie over any others. */
void plot_set_dot(Plot *plot, int x, int y, Ink ink, bool is_line);
void plot_draw_segment(Plot *plot, int x0, int y0, int x1, int y1, Ink ink);
void plot_show_patches(Plot *plot);

int plot_side_width(const Plot *plot);
void plot_draw_side(Plot *plot, Rect side);
void plot_draw_foot(Plot *plot, Rect foot);

#endif
