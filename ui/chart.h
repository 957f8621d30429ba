/* Curves in braille dots, with axes. A curve's smoothed mean lies over the band of its extremes. */
#ifndef UI_CHART_H
#define UI_CHART_H

#include "run/history.h"
#include "ui/axis.h"
#include "ui/canvas.h"

enum {
    CHART_CURVES = 8
};

typedef struct {
    const Series *series;
    Ink ink;
    Ink band;       /* INK_PLAIN: no band and no smoothing */
    wchar_t marker; /* drawn at each point while they are few; or 0 */
    wchar_t tag;    /* drawn at the curve's end, to tell it by; or 0 */
} ChartCurve;

typedef struct {
    ChartCurve curves[CHART_CURVES]; /* later ones lie on top */
    int curve_count;
    Axis across;
    bool is_log;
    bool from_zero;
    bool smooths_only;      /* bands are left out */
    const char *unit;       /* follows the numbers at the side; may be NULL */
    const History *history; /* whose edits to mark; may be NULL */
    int64_t cursor;         /* a step to mark, or 0 */
    OptionalNumber level;   /* a value to compare with, drawn unless it would flatten the curves */

    /* Words a number on the lower axis; NULL if it is a step. */
    Label (*name_tick)(double position);
} Chart;

/* `across.step` is chosen here, unless the chart has `name_tick`. */
void chart_draw(Canvas *canvas, Rect area, const Chart *chart);

#endif
