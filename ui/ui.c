/* The screen's loop: wait, take keys and news, draw. */
#include "ui/ui.h"

#include "base/clock.h"
#include "base/status.h"
#include "train/events.h"
#include "ui/actions.h"
#include "ui/frame.h"
#include "ui/keys.h"
#include "ui/terminal.h"
#include "ui/views/search.h"
#include "ui/widgets.h"

#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>

enum {
    KEYS_PER_TURN = 64
};

/* A key, and its answer, are drawn at once. News is paced to keep the output light: the more cells
 * a frame changed, the longer until the next. */
#define FRAME_SECONDS 0.25
#define LONGEST_FRAME_SECONDS 1.0
#define CELLS_PER_SECOND 1000.0
#define BRISK_FRAME_SECONDS 0.03
#define BRISK_SECONDS 0.3

static bool begin(App *app, const UiRequest *request, Error *error)
{
    app->passed_on = request->passed_on;
    if (request->start == UI_SETUP) {
        catalogue_explore(&app->catalogue);
        return true;
    }
    if (request->start == UI_TRAIN) {
        catalogue_select_model(&app->catalogue, request->model);
        if (request->dataset) {
            catalogue_select_dataset(&app->catalogue, request->dataset);
        }
        return app_launch(app, "train", request->model, request->dataset, error);
    }
    if (request->start == UI_SEARCH) {
        bool is_launched = app_launch(app, "search", request->model, request->dataset, error);
        app->passed_on = NULL;
        return is_launched;
    }
    if (request->start == UI_RESUME) {
        return app_launch(app, "resume", request->run, NULL, error);
    }
    Link *link = link_open(request->run, false, error);
    if (link) {
        app_adopt(app, link);
    }
    return link != NULL;
}

/* A run that the screen only looks in on, or whose terminal has merely gone, goes on. */
static void take_signal(App *app, int number)
{
    app->signal = number;
    if (number != SIGHUP && app_is_live(app) && app->link->is_own && !app->is_stopping) {
        run_stop(app, 0);
    } else {
        app->is_over = true;
    }
}

static void take_output(App *app, char *text)
{
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (app->link) {
            history_log(app->link->history, LINE_PLAIN, "%s", line);
        } else {
            app_say(app, INK_DIM, "%s", line);
        }
    }
}

/* Returns whether the user did anything. */
static bool wait_for_input(App *app, double seconds)
{
    bool listens = app_is_live(app) && !app->link->is_behind;
    int files[CATALOGUE_SUBPROCESSES + 1] = {listens ? app->link->channel.socket : -1};
    for (int i = 0; i < CATALOGUE_SUBPROCESSES; i++) {
        files[i + 1] = subprocess_file(&app->catalogue.subprocesses[i]);
    }
    TerminalNews news = terminal_wait(files, COUNT_OF(files), seconds);
    take_output(app, news.output);
    if (news.asks_to_save && app_is_live(app) && app_has(app, EVENT_START) && !app->is_stopping) {
        run_save(app, 0);
    }
    if (news.signal) {
        take_signal(app, news.signal);
    }

    int count = 0;
    for (int key; !app->is_over && count < KEYS_PER_TURN && (key = terminal_key()); count++) {
        if (key != PRESS_REDRAW) {
            keys_press(app, key);
        }
    }
    return count > 0 || news.must_redraw;
}

static void loop(App *app)
{
    Canvas canvas = {0};
    double drawn_at = 0;
    double frame_seconds = FRAME_SECONDS;
    double touched_at = clock_now();
    bool is_stale = true;
    while (!app->is_over) {
        double now = clock_now();
        double pace = now < touched_at + BRISK_SECONDS ? BRISK_FRAME_SECONDS : frame_seconds;
        if (is_stale && (now >= drawn_at + pace || drawn_at < touched_at)) {
            terminal_prepare(&canvas);
            frame_draw(&canvas, app);
            double cost = terminal_show(&canvas) / CELLS_PER_SECOND;
            frame_seconds = fmin(fmax(cost, FRAME_SECONDS), LONGEST_FRAME_SECONDS);
            drawn_at = now;
            is_stale = false;
        }
        if (wait_for_input(
                app, fmin(app_seconds_to_wait(app), is_stale ? drawn_at + pace - now : INFINITY))) {
            touched_at = clock_now();
            is_stale = true;
        }
        is_stale |= app_pump(app);
    }
    canvas_free(&canvas);
}

static void print_line(FILE *stream, const char *format, ...) PRINTF_LIKE(2);

static void print_line(FILE *stream, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text_make_printable(text);
    fprintf(stream, "%s\n", text);
}

static void print_scores(const History *history)
{
    const EpochEvent *last = latest_scores(&history->latest);
    const EpochEvent *best = settings_keep_best(&history->settings) ? history->best_epoch : NULL;
    if (last == &history->latest.epoch) {
        print_line(stdout, "%s  %s", history_epoch_name(last).text, epoch_summary(last).text);
    } else if (last) {
        print_line(stdout, "%s  %s", scores_place(last).text, validation_summary(last).text);
    }
    if (best && !(last && last->step.value == best->step.value)) {
        print_line(stdout, "%s  %s  (the best)", scores_place(best).text, epoch_summary(best).text);
    }
    if (history->latest.folds.folds.count > 0) {
        print_line(stdout, "%s", folds_summary(&history->latest.folds).text);
    }
}

static void print_way_back(const Link *link, const char *purpose, const char *command)
{
    bool is_at_home =
        text_equal(path_folder(link->folder.text).text, path_absolute(runs_home().text).text);
    if (*link->folder.text) {
        print_line(stdout, "%s: nntui %s %s", purpose, command,
                   is_at_home ? path_name(link->folder.text) : link->folder.text);
    }
}

static void print_summary(const App *app)
{
    const Link *link = app->link;
    const StartEvent *start = app_has(app, EVENT_START) ? &app_latest(app)->start : NULL;
    const EndEvent *end = app_end(app);
    const char *unsaved = app_unsaved(app);
    if (end && *text_or_empty(end->text)) {
        print_line(stderr, "nntui: %s", end->text);
    }
    if (*unsaved) {
        print_line(stderr, "nntui: the last save failed: %s", unsaved);
    }
    if (!start && end) {
        return;
    }

    bool is_stopping = !end && (app->is_stopping ||
                                (link->stops_if_left_paused && link->history->settings.paused));
    const char *state = end ? end->reason : is_stopping ? "saving and stopping" : "detached";
    if (start) {
        print_line(stdout, "%s on %s: %s after %s steps, %s of training", start->model,
                   start->dataset, state, text_count(link->history->step).text,
                   label_duration(link->history->seconds).text);
    }
    if (history_ended_early(link->history)) {
        print_line(stdout, "it stopped early: %s", history_why_early(link->history).text);
    }
    print_scores(link->history);
    if (!*unsaved &&
        (is_stopping || text_equal(state, "stopped") || text_equal(state, "crashed"))) {
        print_way_back(link, "to continue", "resume");
    } else {
        print_way_back(link, end ? "to look again" : "training goes on; to return", "attach");
    }
}

static int status_of(const App *app)
{
    bool saw_it_end = app->link && app->link->heard_the_end;
    if (saw_it_end && *app_unsaved(app)) {
        return STATUS_FAILED;
    }
    if (app->signal) {
        return STATUS_SIGNAL + app->signal;
    }
    const EndEvent *end = app->link && app->link->is_own ? app_end(app) : NULL;
    if (!end || text_equal(end->reason, "finished") || text_equal(end->reason, "stopped")) {
        return STATUS_DONE;
    }
    return end->bad_input.value ? STATUS_USAGE : STATUS_FAILED;
}

int ui_run(const UiRequest *request)
{
    Error error;
    Phrase notice;
    if (!terminal_open(request->ascii, &notice, &error)) {
        print_line(stderr, "nntui: %s; 'nntui train MODEL' works without it", error.text);
        return STATUS_USAGE;
    }
    App *app = NEW(App);
    app_open(app, &request->flags);
    if (*notice.text) {
        app_say(app, INK_WARNING, "%s", notice.text);
    }
    bool began = begin(app, request, &error);
    if (began) {
        loop(app);
    }
    terminal_close();

    if (!began) {
        print_line(stderr, "nntui: %s", error.text);
    } else if (app_is_search(app) || (app_has_search(app) && app->view == VIEW_SEARCH)) {
        search_print_summary(app);
    } else if (app->link) {
        print_summary(app);
    }
    int status = began ? status_of(app) : status_for(&error);
    app_close(app);
    free(app);
    return status;
}
