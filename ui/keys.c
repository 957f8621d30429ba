#include "ui/keys.h"

#include "ui/actions.h"
#include "ui/terminal.h"
#include "ui/views/search.h"
#include "ui/views/views.h"

enum {
    PAGE_ROWS = 10
};

#define IN(place) (1U << (place))
#define IN_VIEWS (IN(VIEW_COUNT) - 1)
#define IN_RUN_VIEWS (IN_VIEWS & ~IN(VIEW_SETUP))
#define IN_CHARTS (IN(VIEW_OVERVIEW) | IN(VIEW_RUNS) | IN(VIEW_SEARCH))
#define IN_PAGES (IN(DIALOG_HELP) | IN(DIALOG_MESSAGES))
#define IN_LISTS ((IN_RUN_VIEWS & ~IN(VIEW_OVERVIEW)) | IN_PAGES)
#define IN_ENTRIES (IN(DIALOG_SETTING) | IN(DIALOG_VALUE) | IN(DIALOG_PATH) | IN(DIALOG_COLUMN))
#define IN_QUESTIONS (IN(DIALOG_QUIT) | IN(DIALOG_REWIND) | IN(DIALOG_DIVERGED) | IN(DIALOG_REMOVE))

#define UP_AND_DOWN                                                                                \
    {                                                                                              \
        {PRESS_UP, -1}, {PRESS_DOWN, 1}, {'k', -1}, {'j', 1}, {PRESS_PAGE_UP, -PAGE_ROWS},         \
        {                                                                                          \
            PRESS_PAGE_DOWN, PAGE_ROWS                                                             \
        }                                                                                          \
    }
#define LEFT_AND_RIGHT                                                                             \
    {                                                                                              \
        {PRESS_LEFT, -1}, {PRESS_RIGHT, 1}, {'h', -1},                                             \
        {                                                                                          \
            'l', 1                                                                                 \
        }                                                                                          \
    }

static bool is_idle(const App *app)
{
    return !app_is_live(app);
}

static bool is_stopping(const App *app)
{
    return app->is_stopping;
}

static bool can_pause(const App *app)
{
    return app_is_live(app) && app_has_run(app);
}

static bool is_running(const App *app)
{
    return can_pause(app) && !app->wanted.paused;
}

static bool can_edit(const App *app)
{
    return app->view == VIEW_SETUP ||
           (app_is_live(app) && app_has(app, EVENT_START) && !app->link->is_behind);
}

static bool can_prompt(const App *app)
{
    return can_edit(app) && app_is_on_text(app);
}

static bool has_diverged(const App *app)
{
    return app->saw_divergence;
}

static bool can_try(const App *app)
{
    return can_edit(app) && !app_is_on_trial(app) && !has_diverged(app);
}

static bool is_not_following(const App *app)
{
    return app->viewport.cursor > 0 || app->viewport.width > 0;
}

static bool can_fetch(const App *app)
{
    return catalogue_is_missing(&app->catalogue, app->catalogue.datasets.selected);
}

static bool is_among_settings(const App *app)
{
    return app->focus == FOCUS_SETTINGS;
}

static bool has_runs(const App *app)
{
    return app->run_count > 0;
}

static bool can_open_run(const App *app)
{
    return has_runs(app) && is_idle(app);
}

/* clang-format off */
const Binding keys_table[] = {
    {"Questions", "q", "stop and save", NULL, IN(DIALOG_QUIT), NULL, run_stop, {{'q', 0}}},
    {NULL, "d", "detach", NULL, IN(DIALOG_QUIT), NULL, screen_leave, {{'d', 0}}},
    {NULL, "Enter", "rewind", NULL, IN(DIALOG_REWIND) | IN(DIALOG_DIVERGED), NULL, run_rewind,
     {{PRESS_ENTER, 0}, {'y', 0}, {'u', 0}}},
    {NULL, "q", "quit", NULL, IN(DIALOG_DIVERGED), NULL, dialog_open, {{'q', DIALOG_QUIT}}},
    {NULL, "Enter", "accept", NULL, IN(DIALOG_COLUMN), NULL, column_accept, {{PRESS_ENTER, 0}}},
    {NULL, "Up Down", "choose", NULL, IN(DIALOG_COLUMN), NULL, screen_scroll,
     {{PRESS_UP, -1}, {PRESS_DOWN, 1}, {PRESS_PAGE_UP, -PAGE_ROWS}, {PRESS_PAGE_DOWN, PAGE_ROWS}}},
    {NULL, "Tab", "and another", NULL, IN(DIALOG_COLUMN), column_can_be_added, column_add, {{PRESS_TAB, 0}}},
    {NULL, "y", "delete", NULL, IN(DIALOG_REMOVE), has_runs, runs_remove, {{'y', 0}}},
    {NULL, "Enter", "accept", NULL, IN_ENTRIES, NULL, entry_accept, {{PRESS_ENTER, 0}}},
    {NULL, "Space", NULL, NULL, IN(DIALOG_SETTING), NULL, entry_accept, {{' ', 0}, {'=', 0}}},
    {NULL, "Up Down", "choose", NULL, IN(DIALOG_SETTING) | IN(DIALOG_VALUE), NULL, entry_step,
     {{PRESS_UP, -1}, {PRESS_DOWN, 1}}},
    {NULL, "Tab", "complete", NULL, IN(DIALOG_PATH), NULL, entry_complete, {{PRESS_TAB, 0}}},
    {NULL, "Esc", "back", NULL, IN_QUESTIONS | IN_ENTRIES | IN_PAGES, NULL, dialog_open,
     {{PRESS_ESCAPE, DIALOG_NONE}}},
    {NULL, "n", NULL, NULL, IN_QUESTIONS, NULL, dialog_open, {{'n', DIALOG_NONE}}},
    {NULL, "?", NULL, NULL, IN(DIALOG_HELP), NULL, dialog_open,
     {{'?', DIALOG_NONE}, {'q', DIALOG_NONE}, {PRESS_ENTER, DIALOG_NONE}}},
    {NULL, "m", NULL, NULL, IN(DIALOG_MESSAGES), NULL, dialog_open,
     {{'m', DIALOG_NONE}, {'q', DIALOG_NONE}, {PRESS_ENTER, DIALOG_NONE}}},

    {"Setup", "Enter", "train", "start training", IN(VIEW_SETUP), NULL, setup_train,
     {{PRESS_ENTER, 0}}},
    {NULL, "f", "fetch", "download a missing dataset", IN(VIEW_SETUP), can_fetch, setup_fetch,
     {{'f', 0}}},
    {NULL, "a", "apply", "take the suggested flag or model", IN(VIEW_SETUP), setup_has_suggestion,
     setup_apply, {{'a', 0}}},
    {NULL, "t", "target", "choose a table's target", IN(VIEW_SETUP), target_can_be_chosen,
     target_choose, {{'t', 0}}},
    {NULL, "T", "task", "its task: classes or values", IN(VIEW_SETUP), target_can_be_chosen,
     task_switch, {{'T', 0}}},
    {NULL, "Tab", "next list", "models, datasets, settings", IN(VIEW_SETUP), NULL, setup_focus,
     {{PRESS_TAB, 1}, {PRESS_BACK_TAB, -1}}},
    {NULL, "j k", NULL, NULL, IN(VIEW_SETUP), NULL, setup_move, UP_AND_DOWN},
    {NULL, "h l", "change", "change the selected setting", IN(VIEW_SETUP), is_among_settings,
     setup_change, LEFT_AND_RIGHT},
    {NULL, "h l", NULL, NULL, IN(VIEW_SETUP), NULL, setup_cross, LEFT_AND_RIGHT},
    {NULL, "x", "reset", "back to the model's own value", IN(VIEW_SETUP), is_among_settings,
     setup_reset, {{'x', 0}, {PRESS_BACKSPACE, 0}}},
    {NULL, "/", "path", "type a path, or hf:OWNER/NAME", IN(VIEW_SETUP), NULL, dialog_open,
     {{'/', DIALOG_PATH}}},
    {NULL, "5", "runs", NULL, IN(VIEW_SETUP), NULL, screen_show, {{'5', VIEW_RUNS}}},

    {"Profile", "Esc", "cancel", "cancel a trial", IN_RUN_VIEWS, app_is_on_trial, profile_cancel,
     {{PRESS_ESCAPE, 0}}},
    {NULL, "D", "doctor", "doctor: measure each remedy", IN(VIEW_PROFILE), can_try, profile_try,
     {{'D', TRIAL_DOCTOR}}},
    {NULL, "B", "batch sweep", "sweep the batch size", IN(VIEW_PROFILE), can_try, profile_try,
     {{'B', TRIAL_BATCH_SWEEP}}},
    {NULL, "L", "lr sweep", "sweep the learning rate", IN(VIEW_PROFILE), can_try, profile_try,
     {{'L', TRIAL_RATE_SWEEP}}},
    {NULL, "a", "apply", "apply the suggestion", IN(VIEW_PROFILE), profile_has_suggestion,
     profile_apply, {{'a', 0}}},
    {NULL, "h l", NULL, "select another suggestion", IN(VIEW_PROFILE), profile_has_suggestion,
     profile_select, LEFT_AND_RIGHT},
    {NULL, "o", "order", "sort by another column", IN(VIEW_PROFILE), NULL, profile_sort, {{'o', 0}}},
    {NULL, "c", "by line", "combine the layers of each line", IN(VIEW_PROFILE), NULL, profile_sum,
     {{'c', 0}}},

    {"Runs", "o", "overlay", "overlay the run's curves", IN(VIEW_RUNS), has_runs, runs_overlay,
     {{'o', 0}}},
    {NULL, "Enter", "open", "open the run", IN(VIEW_RUNS), can_open_run, runs_open,
     {{PRESS_ENTER, 0}}},
    {NULL, "Enter", NULL, NULL, IN(VIEW_RUNS), has_runs, runs_overlay, {{PRESS_ENTER, 0}}},
    {NULL, "x", "delete", "delete the run, after asking", IN(VIEW_RUNS), has_runs,
     runs_offer_removal, {{'x', 0}}},
    {NULL, "Enter", "open the best", "after a search: open its best", IN(VIEW_SEARCH),
     search_can_open_best, search_open_best, {{PRESS_ENTER, 0}}},
    {NULL, "5", "runs", NULL, IN(VIEW_SEARCH), app_is_search, screen_show, {{'5', VIEW_RUNS}}},

    {"Steering", "u", "recover", NULL, IN_RUN_VIEWS, has_diverged, dialog_open,
     {{'u', DIALOG_DIVERGED}}},
    {NULL, "Space", "pause", "pause, resume", IN_RUN_VIEWS, is_running, run_pause, {{' ', true}}},
    {NULL, "Space", "resume", NULL, IN_RUN_VIEWS, can_pause, run_pause, {{' ', false}}},
    {NULL, "+ -", "lr", "learning rate up, down", IN_VIEWS, can_edit, steer_rate,
     {{'+', 1}, {'=', 1}, {'-', -1}, {'_', -1}}},
    {NULL, "] [", "batch", "batch size doubled, halved", IN_VIEWS, can_edit, steer_batch,
     {{']', 1}, {'[', -1}}},
    {NULL, "e", "edit", "edit any setting", IN_VIEWS, can_edit, entry_edit, {{'e', 0}}},
    {NULL, "p", "prompt", "edit a language model's prompt", IN_RUN_VIEWS, can_prompt,
     entry_edit_prompt, {{'p', 0}}},
    {NULL, "b d", "mode", "benchmark, deterministic mode", IN_VIEWS, can_edit, steer_mode,
     {{'b', MODE_BENCHMARK}, {'d', MODE_DETERMINISTIC}}},
    {NULL, "u", "rewind", "rewind to before the last edit", IN_RUN_VIEWS, can_edit,
     run_offer_rewind, {{'u', 0}}},
    {NULL, "s", "save", "save a checkpoint", IN_RUN_VIEWS, can_edit, run_save, {{'s', 0}}},
    {NULL, "Enter", "new run", "after a run: back to setup", IN_RUN_VIEWS, is_idle, screen_show,
     {{PRESS_ENTER, VIEW_SETUP}, {'0', VIEW_SETUP}}},

    {"Charts", "f", "follow", "whole run, following it", IN(VIEW_OVERVIEW), is_not_following,
     viewport_reset, {{'f', 0}, {PRESS_ESCAPE, 0}}},
    {NULL, "h l", "cursor", "move the cursor, and pan", IN(VIEW_OVERVIEW), NULL, viewport_move,
     {{PRESS_LEFT, -1}, {PRESS_RIGHT, 1}, {'h', -1}, {'l', 1}, {'H', -PAGE_ROWS}, {'L', PAGE_ROWS},
      {PRESS_PAGE_UP, -PAGE_ROWS}, {PRESS_PAGE_DOWN, PAGE_ROWS}}},
    {NULL, "k j", "zoom", "zoom in, out", IN(VIEW_OVERVIEW), NULL, viewport_zoom,
     {{PRESS_UP, 1}, {PRESS_DOWN, -1}, {'k', 1}, {'j', -1}}},
    {NULL, "y", "log", "logarithmic loss axis", IN_CHARTS, NULL, viewport_toggle_log, {{'y', 0}}},

    {"Everywhere", "j k", "scroll", "move; arrows work as hjkl do", IN_LISTS, NULL, screen_scroll,
     UP_AND_DOWN},
    {NULL, "Tab", "view", "next view", IN_RUN_VIEWS, app_has_run, screen_cycle,
     {{PRESS_TAB, 1}, {PRESS_BACK_TAB, -1}}},
    {NULL, "1-6", NULL, "a view by its number", IN_VIEWS, app_has_run, screen_show,
     {{'1', VIEW_OVERVIEW}, {'2', VIEW_LAYERS}, {'3', VIEW_EVALUATION}, {'4', VIEW_PROFILE},
      {'5', VIEW_RUNS}, {'6', VIEW_LOG}}},
    {NULL, "7", NULL, "the ranks, if there are several", IN_VIEWS, app_has_ranks, screen_show,
     {{'7', VIEW_RANKS}}},
    {NULL, "8", NULL, "a search's ranking", IN_VIEWS, app_has_search, screen_show,
     {{'8', VIEW_SEARCH}}},
    {NULL, "Esc", NULL, "go back", IN_RUN_VIEWS, NULL, screen_back, {{PRESS_ESCAPE, 0}}},
    {NULL, "m", NULL, "warnings and errors, in full", IN_VIEWS, NULL, dialog_open,
     {{'m', DIALOG_MESSAGES}}},
    {NULL, "?", "help", "this help", IN_VIEWS, NULL, dialog_open, {{'?', DIALOG_HELP}}},
    {NULL, "q", "leave now", NULL, IN_VIEWS, is_stopping, screen_leave, {{'q', 0}}},
    {NULL, "q", "quit", "quit; then q stops, d detaches", IN_VIEWS, app_is_live, dialog_open,
     {{'q', DIALOG_QUIT}}},
    {NULL, "q", "quit", NULL, IN_VIEWS, NULL, screen_leave, {{'q', 0}}},
};
/* clang-format on */

const int keys_count = COUNT_OF(keys_table);

static bool could_apply(const Binding *binding, const App *app)
{
    Place place = app->dialog == DIALOG_NONE ? app->view : app->dialog;
    return binding->places & IN(place) && (!binding->applies || binding->applies(app));
}

static const Binding *find(const App *app, int key, int *argument)
{
    for (const Binding *binding = keys_table; binding < keys_table + keys_count; binding++) {
        for (int i = 0; i < STROKES_PER_BINDING; i++) {
            if (binding->strokes[i].key == key && could_apply(binding, app)) {
                *argument = binding->strokes[i].argument;
                return binding;
            }
        }
    }
    return NULL;
}

bool binding_applies(const Binding *binding, const App *app)
{
    int argument = 0;
    return find(app, binding->strokes[0].key, &argument) == binding;
}

void keys_press(App *app, int key)
{
    int argument = 0;
    const Binding *binding = find(app, key, &argument);
    *app->message.text.text = '\0';
    if (binding) {
        binding->act(app, argument);
    } else if (IN(app->dialog) & IN_ENTRIES) {
        entry_type(app, key);
    } else if (key == PRESS_PASTE) {
        app_say(app, INK_DIM, "pasted text is ignored unless an entry is open");
    }
}
