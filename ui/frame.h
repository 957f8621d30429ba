/* The whole screen: the header, the tabs, the view, any dialog, and the footer. */
#ifndef UI_FRAME_H
#define UI_FRAME_H

#include "ui/app.h"

/* Changes nothing in `app` but scroll positions, which it brings within their lists. */
void frame_draw(Canvas *canvas, App *app);

#endif
