/* Points, or a line through them, over the diagonal on which both coordinates are equal. */
#ifndef UI_SCATTER_H
#define UI_SCATTER_H

#include "events/view_events.h"
#include "ui/canvas.h"

typedef struct {
    PlotPointList points;
    const char *across; /* what the lower axis measures, in a short word */
    bool is_joined;
} Scatter;

/* Both axes are the same. They are logarithmic if that spreads out a crowd near zero. */
void scatter_draw(Canvas *canvas, Rect area, const Scatter *scatter);

#endif
