#include "ui/app.h"

#include "base/clock.h"
#include "ui/views/search.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

enum {
    MAX_WORDS = 256
};

#define MESSAGE_SECONDS 3.0
#define WARNING_SECONDS 8.0
#define LETTERS_PER_SECOND 15.0
#define INSPECTION_SECONDS 3.0
/* A slow model is inspected no more often than once in this many steps. */
#define INSPECTION_STEPS 100

void app_open(App *app, const Settings *flags)
{
    *app = (App){.dialog = DIALOG_NONE, .wanted = *flags};
    latest_open(&app->no_run);
    catalogue_open(&app->catalogue, flags);
}

void app_close(App *app)
{
    link_close(app->link);
    for (int i = 0; i < MAX_OVERLAYS; i++) {
        link_close(app->overlays[i]);
    }
    runs_free(app->runs, app->run_count);
    latest_close(&app->no_run);
    catalogue_close(&app->catalogue);
}

static void keep_message(App *app, const Message *message)
{
    Message *kept = app->kept_messages;
    if (!text_equal(kept->text.text, message->text.text)) {
        memmove(kept + 1, kept, (MAX_MESSAGES - 1) * sizeof *kept);
        *kept = *message;
        app->kept_count = (int)smaller(app->kept_count + 1, MAX_MESSAGES);
    }
}

void app_say(App *app, Ink ink, const char *format, ...)
{
    Message *message = &app->message;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message->text.text, sizeof message->text.text, format, arguments);
    va_end(arguments);
    message->ink = ink;

    bool is_grave = message_is_grave(message);
    double reading = (double)strlen(message->text.text) / LETTERS_PER_SECOND;
    app->message_until = clock_now() + fmax(is_grave ? WARNING_SECONDS : MESSAGE_SECONDS, reading);
    if (is_grave) {
        keep_message(app, message);
    }
}

const char *app_unsaved(const App *app)
{
    return text_or_empty(app_latest(app)->end.unsaved);
}

const Latest *app_latest(const App *app)
{
    return app->link ? &app->link->history->latest : &app->no_run;
}

bool app_has(const App *app, EventKind kind)
{
    return app_latest(app)->has[kind];
}

const EndEvent *app_end(const App *app)
{
    return !app_is_live(app) && app_has(app, EVENT_END) ? &app_latest(app)->end : NULL;
}

bool app_has_run(const App *app)
{
    return app->link && !app_is_search(app);
}

bool app_has_ranks(const App *app)
{
    return latest_circumstances(app_latest(app))->ranks > 1;
}

bool app_has_view(const App *app, Place view)
{
    if (view == VIEW_RANKS || view == VIEW_SEARCH) {
        return view == VIEW_RANKS ? app_has_ranks(app) : app_has_search(app);
    }
    return app_has_run(app) || view == VIEW_SETUP || view == VIEW_RUNS;
}

bool app_is_live(const App *app)
{
    return link_is_live(app->link);
}

bool app_is_on_trial(const App *app)
{
    return app_is_live(app) && app->link->answered < app->trial_ticket;
}

bool app_is_on_gpu(const App *app)
{
    if (app->view == VIEW_SETUP) {
        return app->catalogue.gpus && app->catalogue.gpus->gpus.names.count > 0 &&
               !text_equal(app->catalogue.settings.device, "cpu");
    }
    return text_starts_with(latest_circumstances(app_latest(app))->device, "cuda");
}

bool app_is_on_text(const App *app)
{
    return app->view == VIEW_SETUP ? app->catalogue.takes_text : latest_is_text(app_latest(app));
}

static bool has_several_gpus(const App *app)
{
    return app->catalogue.gpus && app->catalogue.gpus->gpus.names.count > 1;
}

/* The screen opens no device and knows only its kind. Every GPU meets every need so far. */
bool app_offers(const App *app, const Setting *setting)
{
    static const char *const for_text[] = {"context", "tokenizer", "sample_prompt", NULL};
    static const char *const for_ranks[] = {"devices", "rank_timeout", NULL};
    if (text_find_name(for_ranks, setting->name) >= 0) {
        return has_several_gpus(app) || settings_is_given(&app->catalogue.flags, setting);
    }
    if (text_find_name(for_text, setting->name) >= 0) {
        return app_is_on_text(app) || settings_is_given(&app->catalogue.flags, setting);
    }
    return setting->need == NEEDS_NOTHING || app_is_on_gpu(app);
}

void app_show(App *app, Place view)
{
    if (view == VIEW_SETUP && app->view != VIEW_SETUP) {
        catalogue_explore(&app->catalogue);
    }
    if (view == VIEW_RUNS) {
        runs_free(app->runs, app->run_count);
        app->run_count = runs_list(&app->runs);
    }
    app->view = view;
}

void app_adopt(App *app, Link *link)
{
    catalogue_rest(&app->catalogue);
    link_close(app->link);
    app->link = link;
    app->view = VIEW_OVERVIEW;
    app->viewport = (Viewport){.is_log = app->viewport.is_log};
    app->lines_seen = 0;
    app->saw_divergence = false;
    app->is_stopping = false;
    app->asked_for_ceilings = false;
    app->trial = TRIAL_NONE;
    app->trial_ticket = 0;
    app->next_inspection_at = 0;
}

bool app_launch(App *app, const char *command, const char *first, const char *second, Error *error)
{
    const char *words[MAX_WORDS] = {"nntui", command, LINK_SOCKET_FLAG};
    char *flags[MAX_WORDS] = {0};
    int count = 3;
    for (int i = 0; i < SETTING_COUNT; i++) {
        const Setting *setting = &settings_table[i];
        if (settings_is_given(&app->catalogue.flags, setting)) {
            flags[i] = memory_format("--%s=%s", setting->name,
                                     settings_text(&app->catalogue.flags, setting).text);
            words[count++] = flags[i];
        }
    }
    for (const char *const *word = app->passed_on; word && *word; word++) {
        words[count++] = *word;
    }
    words[count++] = "--";
    words[count++] = first;
    words[count] = second;

    Link *link = link_start(words, error);
    for (int i = 0; i < SETTING_COUNT; i++) {
        free(flags[i]);
    }
    if (link) {
        app_adopt(app, link);
    }
    return link != NULL;
}

const Settings *app_settings(const App *app)
{
    return app->view == VIEW_SETUP || !app->link ? &app->catalogue.settings : &app->wanted;
}

bool app_set(App *app, const Setting *setting, const char *text, Error *error)
{
    if (app->view == VIEW_SETUP) {
        return catalogue_set(&app->catalogue, setting, text, error);
    }
    if (!app_is_live(app)) {
        return error_input(error, "the run is over");
    }
    if (!settings_set(&app->wanted, setting, text, error)) {
        return false;
    }
    link_set(app->link, setting->name, text);
    return true;
}

int app_scroll(App *app, Place place, int count, int rows)
{
    app->rows[place] = (int)clamped(app->rows[place], 0, larger(count - rows, 0));
    return app->rows[place];
}

int app_select(App *app, Place place, int count, int rows)
{
    return layout_first_row(app_scroll(app, place, count, 1), count, rows);
}

/* Warnings of a run that is going are shown as they come; those of its past are only kept. */
static void announce_lines(App *app, bool are_old)
{
    const History *history = app->link->history;
    int64_t unseen = smaller(history->line_count - app->lines_seen, HISTORY_LINES);
    for (int64_t age = unseen - 1; age >= 0; age--) {
        const LogLine *line = history_line(history, age);
        if (line->level == LINE_PLAIN) {
            continue;
        }
        Ink ink = line->level == LINE_ERROR ? INK_BAD : INK_WARNING;
        if (!are_old && app_has(app, EVENT_START)) {
            app_say(app, ink, "%s", line->text);
        } else {
            keep_message(app, &(Message){text_shown(line->text), ink});
        }
    }
    app->lines_seen = history->line_count;
}

static void follow_run(App *app, bool was_behind)
{
    Link *link = app->link;
    if (link->answered >= link->sent) {
        app->wanted = link->history->settings;
    }
    if (app_has(app, EVENT_START)) {
        app->passed_on = NULL;
    }
    if (app_is_search(app) && app->view != VIEW_SETUP && app->view != VIEW_RUNS) {
        app->view = VIEW_SEARCH;
    }
    announce_lines(app, was_behind);
    if (*link->refusal.text) {
        app_say(app, INK_WARNING, "%s", link->refusal.text);
        *link->refusal.text = '\0';
    }

    bool has_diverged = app_has(app, EVENT_DIVERGED) && app_is_live(app);
    if (has_diverged && !app->saw_divergence) {
        app->dialog = DIALOG_DIVERGED;
    }
    app->saw_divergence = has_diverged;

    bool needs_run = app->dialog == DIALOG_QUIT || app->dialog == DIALOG_REWIND ||
                     app->dialog == DIALOG_DIVERGED;
    if ((needs_run && !app_is_live(app)) || (app->dialog == DIALOG_DIVERGED && !has_diverged)) {
        app->dialog = DIALOG_NONE;
    }
    app->is_over |= app->is_stopping && !app_is_live(app);
}

static bool can_be_asked(const App *app)
{
    return app_is_live(app) && app_has(app, EVENT_STEP) && !app_has(app, EVENT_DIVERGED) &&
           !app->link->is_behind && app->link->answered >= app->link->sent;
}

static bool wants_inspection(const App *app)
{
    return app->view == VIEW_LAYERS && can_be_asked(app) &&
           app_latest(app)->layers.step.value != app->link->history->step;
}

/* Some measurements are taken only while someone is looking at them. */
static void ask_for_measurements(App *app)
{
    if (wants_inspection(app) && clock_now() >= app->next_inspection_at) {
        double step_seconds = app_latest(app)->step.step_ms / 1000;
        app->next_inspection_at =
            clock_now() + fmax(INSPECTION_SECONDS, INSPECTION_STEPS * step_seconds);
        link_command(app->link, "inspect");
    }
    bool shows_ceilings =
        app->view == VIEW_PROFILE || (app->view == VIEW_OVERVIEW && app_is_on_text(app));
    if (app_has(app, EVENT_CEILINGS)) {
        app->asked_for_ceilings = false; /* an edit may outdate them */
    } else if (shows_ceilings && can_be_asked(app) && !app->asked_for_ceilings) {
        app->asked_for_ceilings = true;
        link_command(app->link, "ceilings");
    }
}

bool app_pump(App *app)
{
    bool has_news = catalogue_pump(&app->catalogue);
    for (int i = 0; i < MAX_OVERLAYS; i++) {
        has_news |= app->overlays[i] && link_pump(app->overlays[i]);
    }
    if (app->link) {
        bool was_behind = app->link->is_behind;
        has_news |= link_pump(app->link);
        follow_run(app, was_behind);
        ask_for_measurements(app);
    }
    if (*app->message.text.text && clock_now() >= app->message_until) {
        *app->message.text.text = '\0';
        has_news = true;
    }
    return has_news;
}

double app_seconds_to_wait(const App *app)
{
    double seconds = app->link ? link_seconds_to_wait(app->link) : INFINITY;
    for (int i = 0; i < MAX_OVERLAYS; i++) {
        seconds =
            fmin(seconds, app->overlays[i] ? link_seconds_to_wait(app->overlays[i]) : INFINITY);
    }
    if (*app->message.text.text) {
        seconds = fmin(seconds, app->message_until - clock_now());
    }
    if (wants_inspection(app)) {
        seconds = fmin(seconds, app->next_inspection_at - clock_now());
    }
    return seconds;
}
