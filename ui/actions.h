/* What keys do in more than one view. Each takes the argument that the table of keys gives it. */
#ifndef UI_ACTIONS_H
#define UI_ACTIONS_H

#include "ui/app.h"
#include "ui/axis.h"

void screen_show(App *app, int view);
void screen_cycle(App *app, int direction);
void screen_back(App *app, int unused);
void screen_scroll(App *app, int rows);
void screen_leave(App *app, int unused);
void dialog_open(App *app, int dialog);

void steer_rate(App *app, int direction);
void steer_batch(App *app, int direction);
void steer_mode(App *app, int mode);

/* Sets a setting, or says why not. */
void steer_set(App *app, const char *name, const char *text);

/* The value one step up or down from a setting's present one; "" for free text. */
Label steer_neighbour(const Settings *settings, const Setting *setting, int direction);

void run_pause(App *app, int paused);
void run_save(App *app, int unused);
void run_stop(App *app, int unused);
void run_offer_rewind(App *app, int unused);
void run_rewind(App *app, int unused);

void viewport_move(App *app, int notches);
void viewport_zoom(App *app, int direction);
void viewport_reset(App *app, int unused);
void viewport_toggle_log(App *app, int unused);

/* The steps in sight of a run that has come as far as `furthest`. */
Axis viewport_axis(const Viewport *viewport, int64_t furthest);

#endif
