#include "ui/frame.h"

#include "base/version.h"
#include "train/events.h"
#include "ui/keys.h"
#include "ui/views/search.h"
#include "ui/views/views.h"

enum {
    PINNED_HINTS = 2, /* help and quit, which come last and are always shown */
    MAX_HINTS = 32,
    TAB_MARGINS = 4, /* its number, and the spaces or brackets */
};

static const struct {
    const char *name;
    void (*draw)(Canvas *canvas, Rect body, App *app);
} places[PLACE_COUNT] = {
    [VIEW_SETUP] = {"setup", setup_draw},
    [VIEW_OVERVIEW] = {"overview", overview_draw},
    [VIEW_LAYERS] = {"layers", layers_draw},
    [VIEW_EVALUATION] = {"evaluation", evaluation_draw},
    [VIEW_PROFILE] = {"profile", profile_draw},
    [VIEW_RUNS] = {"runs", runs_draw},
    [VIEW_LOG] = {"log", log_draw},
    [VIEW_RANKS] = {"ranks", ranks_draw},
    [VIEW_SEARCH] = {"search", search_draw},
    [DIALOG_HELP] = {NULL, help_draw},
    [DIALOG_MESSAGES] = {NULL, messages_draw},
    [DIALOG_QUIT] = {NULL, question_draw},
    [DIALOG_REWIND] = {NULL, question_draw},
    [DIALOG_DIVERGED] = {NULL, question_draw},
    [DIALOG_REMOVE] = {NULL, question_draw},
    [DIALOG_SETTING] = {NULL, entry_draw},
    [DIALOG_VALUE] = {NULL, entry_draw},
    [DIALOG_PATH] = {NULL, entry_draw},
    [DIALOG_COLUMN] = {NULL, column_draw},
};

typedef struct {
    Ink ink;
    const char *sign;
    const char *word;
} State;

static State state_of(const App *app)
{
    const char *reason = app_latest(app)->end.reason;
    if (app->link->is_behind && !*app->link->host) {
        return (State){INK_DIM, "○", "reading"};
    }
    if (*app_unsaved(app)) {
        return (State){INK_BAD, "✗", "last save failed"};
    }
    if (!app_is_live(app) && *reason) {
        bool is_well = text_equal(reason, "finished") || text_equal(reason, "stopped");
        return (State){is_well ? INK_ACCENT : INK_BAD, is_well ? "■" : "✗",
                       history_ended_early(app->link->history) ? "finished early" : reason};
    }
    if (app->is_stopping) {
        return (State){INK_WARNING, "■", "stopping"};
    }
    if (!app_has(app, EVENT_START) || *reason) {
        return (State){INK_DIM, "○", *reason && app->link->heard_the_end ? "ending" : "starting"};
    }
    if (app->saw_divergence) {
        return (State){INK_BAD, "✗", "diverged"};
    }
    if (app_is_on_trial(app)) {
        return (State){INK_WARNING, "○", "measuring"};
    }
    return app->link->history->settings.paused ? (State){INK_WARNING, "‖", "paused"}
                                               : (State){INK_GOOD, "●", "training"};
}

static void draw_run_header(Pen *pen, const App *app)
{
    State state = state_of(app);
    pen_offer_right(pen, state.ink, " %s %s ", state.sign, state.word);
    if (*app->link->host) {
        pen_offer_right(pen, INK_WARNING, " read-only: on %s ", app->link->host);
    }
    if (!app_has(app, EVENT_START)) {
        return;
    }
    const StartEvent *start = &app_latest(app)->start;
    const Circumstances *circumstances = latest_circumstances(app_latest(app));
    const Settings *settings = &app->link->history->settings;
    pen_write(pen, INK_STRONG, " %s", start->model);
    if (pen_offer(pen, INK_PLAIN, " on %s", start->dataset)) {
        pen_offer(pen, INK_DIM, "%s", start->synthetic ? " (synthetic)" : "");
        pen_offer(pen, INK_DIM, " · %s",
                  devices_label(circumstances->device, circumstances->ranks).text);
        pen_offer(pen, INK_DIM, " · %s mode", mode_names[settings->mode]);
        pen_offer(pen, INK_DIM, " · %s", precision_names[settings->precision]);
        if (app_is_on_gpu(app)) {
            pen_offer(pen, INK_DIM, " · %s", circumstances->device_name);
        }
    }
}

static void draw_header(Canvas *canvas, Rect area, const App *app)
{
    Pen pen = canvas_line(canvas, &area);
    pen_write(&pen, INK_SELECTED, " nntui ");
    if (app->view == VIEW_SEARCH ? app_has_search(app)
                                 : app->view == VIEW_RUNS && app_is_search(app)) {
        search_draw_header(&pen, app);
    } else if (app->link && app->view != VIEW_SETUP) {
        draw_run_header(&pen, app);
    } else {
        pen_offer_right(&pen, INK_DIM, " %s ", NNTUI_VERSION);
        pen_offer(&pen, INK_STRONG, app->view == VIEW_SETUP ? " Choose what to train" : " Runs");
    }
}

static int width_of_tabs(const App *app, Place first, int margins)
{
    int width = 0;
    for (Place view = first; view < VIEW_COUNT; view++) {
        width += app_has_view(app, view) ? margins + text_width(places[view].name) : 0;
    }
    return width;
}

static void draw_tabs(Canvas *canvas, Rect area, const App *app)
{
    Pen pen = canvas_line(canvas, &area);
    Place first = app_is_live(app) ? VIEW_OVERVIEW : VIEW_SETUP;
    bool is_tight = area.width < width_of_tabs(app, first, TAB_MARGINS);
    bool is_narrow = area.width <= width_of_tabs(app, first, TAB_MARGINS - 1);
    for (Place view = first; view < VIEW_COUNT; view++) {
        if (view == app->view) {
            pen_write(&pen, INK_ACCENT, "[%d %s]", (int)view, places[view].name);
        } else if (app_has_view(app, view)) {
            pen_write(&pen, INK_PLAIN, " %d ", (int)view);
            pen_write(&pen, INK_DIM, "%s%s", is_narrow ? "" : places[view].name,
                      is_tight ? "" : " ");
        }
    }
    if (app->view != VIEW_SETUP) {
        pen_offer_right(&pen, INK_DIM, " %s ",
                        app_is_search(app) ? app->link->board.search.name
                                           : app_latest(app)->start.name);
    }
}

static bool draw_hint(Pen *pen, const Binding *binding)
{
    bool fits = canvas_text_width(pen->canvas, binding->label) +
                    canvas_text_width(pen->canvas, binding->hint) + 3 <=
                pen_room(pen);
    if (fits) {
        pen_write(pen, INK_ACCENT, " %s", binding->label);
        pen_write(pen, INK_DIM, " %s ", binding->hint);
    }
    return fits;
}

static void draw_footer(Canvas *canvas, Rect area, const App *app)
{
    const Binding *hints[MAX_HINTS];
    int count = 0;
    for (int i = 0; i < keys_count && count < MAX_HINTS; i++) {
        if (keys_table[i].hint && binding_applies(&keys_table[i], app)) {
            hints[count++] = &keys_table[i];
        }
    }

    Pen pen = canvas_line(canvas, &area);
    for (int pinned = 0; app->dialog == DIALOG_NONE && pinned < PINNED_HINTS && count > 0;
         pinned++) {
        const Binding *last = hints[--count];
        pen_offer_right(&pen, INK_DIM, " %s ", last->hint);
        pen_offer_right(&pen, INK_ACCENT, " %s", last->label);
    }
    if (app->dialog == DIALOG_NONE && app->kept_count > 0) {
        pen_offer_right(&pen, INK_WARNING, " messages ");
        pen_offer_right(&pen, INK_ACCENT, " m");
    }
    for (int i = 0; i < count && draw_hint(&pen, hints[i]); i++) {
    }
}

void frame_draw(Canvas *canvas, App *app)
{
    FrameLayout layout = layout_frame(canvas->width, canvas->height);
    draw_header(canvas, layout.header, app);
    draw_tabs(canvas, layout.tabs, app);
    places[app->view].draw(canvas, layout.body, app);
    if (app->dialog != DIALOG_NONE) {
        places[app->dialog].draw(canvas, layout.body, app);
    } else if (*app->message.text.text) {
        message_draw(canvas, layout.body, &app->message);
    }
    draw_footer(canvas, layout.footer, app);
}
