#include "ui/actions.h"

#include "ui/views/search.h"

#include <math.h>

enum {
    CURSOR_NOTCHES = 80, /* across the chart */
    NARROWEST_VIEW = 10, /* steps */
    JUMPS_PER_VIEW = 12, /* the right edge moves on in round jumps, so that curves hold still */
};

#define ROUNDING 1e-6

void screen_show(App *app, int view)
{
    app_show(app, (Place)view);
}

void screen_cycle(App *app, int direction)
{
    int view = (int)app->view;
    do {
        view = (view + VIEW_COUNT + direction) % VIEW_COUNT;
    } while (view == VIEW_SETUP || !app_has_view(app, (Place)view));
    screen_show(app, view);
}

void screen_back(App *app, int unused)
{
    (void)unused;
    if (app_has_run(app) && app->view != VIEW_OVERVIEW) {
        app_show(app, VIEW_OVERVIEW);
    } else if (app_is_search(app) && app->view != VIEW_SEARCH) {
        app_show(app, VIEW_SEARCH);
    } else if (!app_is_live(app)) {
        app_show(app, VIEW_SETUP);
    }
}

void screen_scroll(App *app, int rows)
{
    Place place = app->dialog == DIALOG_NONE ? app->view : app->dialog;
    app->rows[place] = (int)larger(app->rows[place] + (place == VIEW_LOG ? -rows : rows), 0);
}

void screen_leave(App *app, int unused)
{
    (void)unused;
    app->is_over = true;
}

void dialog_open(App *app, int dialog)
{
    app->dialog = (Place)dialog;
    app->rows[dialog] = 0;
    app->entry = (Entry){0};
}

void steer_set(App *app, const char *name, const char *text)
{
    Error error;
    const Setting *setting = setting_find(name, &error);
    if (!setting || !app_set(app, setting, text, &error)) {
        app_say(app, INK_WARNING, "%s", error.text);
    } else if (app->view != VIEW_SETUP && !text_equal(name, "paused")) {
        app_say(app, INK_EDIT, "%s → %s", name, text);
    }
}

static Label next_name(const char *const *names, const char *present, int direction)
{
    int count = 1;
    while (names[count]) {
        count++;
    }
    return text_label("%s", names[(text_find_name(names, present) + count + direction) % count]);
}

/* Along 0, 0.9, 0.99, 0.999 and so on. */
static double next_decay(double decay, int direction)
{
    double nines = -log10(1 - decay);
    nines = direction > 0 ? floor(nines + ROUNDING) + 1 : ceil(nines - ROUNDING) - 1;
    return 1 - pow(10, -nines);
}

Label steer_neighbour(const Settings *settings, const Setting *setting, int direction)
{
    static const char *const switches[] = {"false", "true", NULL};
    static const char *const devices[] = {"auto", "cpu", "cuda", NULL};
    static const char *const doubling[] = {"batch_size", "context", "lora", NULL};
    SettingText present = settings_text(settings, setting);
    if (setting->choices || setting->type == VALUE_SWITCH) {
        return next_name(setting->choices ? setting->choices : switches, present.text, direction);
    }
    if (setting->type == VALUE_TEXT) {
        return text_equal(setting->name, "device") ? next_name(devices, present.text, direction)
                                                   : (Label){""};
    }

    double value = 0;
    text_to_number(present.text, &value);
    if (text_find_name(doubling, setting->name) >= 0) {
        value = direction > 0 ? fmax(2 * value, 1) : floor(value / 2);
    } else if (text_equal(setting->name, "beta2")) {
        value = 1 - ladder_step(1 - value, -direction);
    } else if (text_equal(setting->name, "ema")) {
        value = next_decay(value, direction);
    } else if (text_equal(setting->name, "epsilon")) {
        value = direction > 0 ? 10 * value : value / 10;
    } else if (setting->type == VALUE_INTEGER) {
        value = value + direction <= 10 ? value + direction : ladder_step(value, direction);
    } else if (setting->high <= 1) {
        value = (round(20 * value) + direction) / 20;
    } else {
        value = value == 0 && direction > 0 ? 1e-4 : ladder_step(value, direction);
    }
    value = fmin(fmax(value, setting->low), setting->high);
    return text_label(setting->type == VALUE_INTEGER ? "%.0f" : "%.9g", value);
}

static void steer_along(App *app, const char *name, int direction)
{
    steer_set(app, name,
              steer_neighbour(app_settings(app), setting_find(name, NULL), direction).text);
}

void steer_rate(App *app, int direction)
{
    steer_along(app, "lr", direction);
}

void steer_batch(App *app, int direction)
{
    steer_along(app, "batch_size", direction);
}

void steer_mode(App *app, int mode)
{
    steer_set(app, "mode", mode_names[app_settings(app)->mode == mode ? MODE_DEFAULT : mode]);
}

void run_pause(App *app, int paused)
{
    steer_set(app, "paused", paused ? "true" : "false");
}

void run_save(App *app, int unused)
{
    (void)unused;
    link_command(app->link, "save");
    app_say(app, INK_GOOD, "saving a checkpoint");
}

void run_stop(App *app, int unused)
{
    (void)unused;
    link_command(app->link, "stop");
    app->is_stopping = true;
    app->dialog = DIALOG_NONE;
}

void run_offer_rewind(App *app, int unused)
{
    (void)unused;
    if (app->link->history->rewinds_to >= 0 || app->link->answered < app->link->sent) {
        dialog_open(app, DIALOG_REWIND);
    } else {
        app_say(app, INK_WARNING, "there is no edit to rewind");
    }
}

void run_rewind(App *app, int unused)
{
    (void)unused;
    link_command(app->link, app->dialog == DIALOG_DIVERGED ? "recover" : "rewind");
    app->dialog = DIALOG_NONE;
}

Axis viewport_axis(const Viewport *viewport, int64_t furthest)
{
    double width = viewport->width > 0 ? viewport->width : fmax((double)furthest, NARROWEST_VIEW);
    double jump = axis_round_step(fmax(width / JUMPS_PER_VIEW, 1));
    double end = viewport->end > 0 ? viewport->end : jump * ceil((double)furthest / jump);
    end = fmax(end, width);
    return axis_between(viewport->width > 0 ? end - width : 0, end, 1);
}

void viewport_move(App *app, int notches)
{
    Viewport *viewport = &app->viewport;
    const History *history = app->link->history;
    Axis axis = viewport_axis(viewport, history->furthest_step);
    double width = axis.high - axis.low;
    int64_t from = viewport->cursor > 0 ? viewport->cursor : history->step;
    viewport->cursor = clamped(from + notches * larger(llround(width / CURSOR_NOTCHES), 1), 1,
                               larger(history->step, 1));
    if (viewport->width > 0) {
        viewport->end =
            fmin(fmax(axis.high, (double)viewport->cursor), (double)viewport->cursor + width);
    }
}

void viewport_zoom(App *app, int direction)
{
    Viewport *viewport = &app->viewport;
    double furthest = (double)app->link->history->furthest_step;
    double width = viewport->width > 0 ? viewport->width : furthest;
    width = fmax(round(direction > 0 ? width / 2 : width * 2), NARROWEST_VIEW);
    viewport->width = width + 1 < furthest ? width : 0;
    viewport->end = viewport->width > 0 && viewport->cursor > 0
                        ? fmin((double)viewport->cursor + round(width / 2), furthest)
                        : 0;
}

void viewport_reset(App *app, int unused)
{
    (void)unused;
    app->viewport = (Viewport){.is_log = app->viewport.is_log};
}

void viewport_toggle_log(App *app, int unused)
{
    (void)unused;
    app->viewport.is_log = !app->viewport.is_log;
}
