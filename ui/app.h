/* The screen's state. Keys change it, and views draw it. */
#ifndef UI_APP_H
#define UI_APP_H

#include "run/link.h"
#include "run/registry.h"
#include "ui/canvas.h"
#include "ui/catalogue.h"

/* Where the user is: a view, or a dialog over one. A view's number is its key. */
typedef enum {
    VIEW_SETUP,
    VIEW_OVERVIEW,
    VIEW_LAYERS,
    VIEW_EVALUATION,
    VIEW_PROFILE,
    VIEW_RUNS,
    VIEW_LOG,
    VIEW_RANKS,
    VIEW_SEARCH,
    VIEW_COUNT,

    DIALOG_NONE = VIEW_COUNT,
    DIALOG_HELP,
    DIALOG_MESSAGES,
    DIALOG_QUIT,
    DIALOG_REWIND,
    DIALOG_DIVERGED,
    DIALOG_REMOVE,
    DIALOG_SETTING, /* choosing what to edit */
    DIALOG_VALUE,
    DIALOG_PATH,
    DIALOG_COLUMN,
    PLACE_COUNT,
} Place;

typedef enum {
    FOCUS_MODELS,
    FOCUS_DATASETS,
    FOCUS_SETTINGS,
    FOCUS_COUNT,
} Focus;

enum {
    MAX_OVERLAYS = 4,
    MAX_MESSAGES = 16,
};

typedef struct {
    Passage text;
    Ink ink;
} Message;

static inline bool message_is_grave(const Message *message)
{
    return message->ink == INK_WARNING || message->ink == INK_BAD;
}

/* Which steps the charts show. */
typedef struct {
    double width;   /* 0: the whole run */
    double end;     /* 0: follow the latest step */
    int64_t cursor; /* 0: none */
    bool is_log;
} Viewport;

/* A line being typed. */
typedef struct {
    char text[SETTING_TEXT];
    bool is_untouched; /* typing replaces it */
    const Setting *setting;
    Error refusal;
} Entry;

typedef struct {
    Place view;
    Place dialog;
    int rows[PLACE_COUNT]; /* the selected row of each list, or how far it is scrolled */
    int signal;            /* that is ending the screen, or 0 */
    Entry entry;
    Message message; /* the one that is showing, or "" */
    double message_until;
    Message kept_messages[MAX_MESSAGES]; /* warnings and errors, newest first */
    int kept_count;

    Focus focus;
    Catalogue catalogue;
    const char *const *passed_on; /* flags for the first run */

    Link *link;      /* NULL before the first run */
    Latest no_run;   /* stays empty */
    Settings wanted; /* the run's, with the edits that it has yet to answer */
    int64_t lines_seen;
    Viewport viewport;
    double next_inspection_at;

    int64_t trial_ticket; /* the command that started the trial */
    TrialKind trial;      /* the one whose results are shown */
    int advice_row;
    int profile_order;
    bool profile_is_by_line;

    int run_count;
    RunInfo *runs; /* oldest first */
    Link *overlays[MAX_OVERLAYS];

    bool asked_for_ceilings;
    bool saw_divergence;
    bool is_stopping;
    bool is_over;
} App;

void app_open(App *app, const Settings *flags);
void app_close(App *app);

/* Takes in news from runs and subprocesses, and returns whether to draw the screen again. */
bool app_pump(App *app);
double app_seconds_to_wait(const App *app);

/* A message that shows for long enough to be read. Warnings and errors are also kept. */
void app_say(App *app, Ink ink, const char *format, ...) PRINTF_LIKE(3);

void app_show(App *app, Place view);

/* Puts a run on the screen, in place of any other. */
void app_adopt(App *app, Link *link);

/* Starts `command` (train or resume) with the flags, on one or two words. */
bool app_launch(App *app, const char *command, const char *first, const char *second, Error *error);

/* The settings that keys act on: the next run's in the setup view, else the present run's. */
const Settings *app_settings(const App *app);
bool app_set(App *app, const Setting *setting, const char *text, Error *error);

/* The run's last events, which can be read even when there is no run; and whether one has come. */
const Latest *app_latest(const App *app);
bool app_has(const App *app, EventKind kind);

/* How the run ended; NULL while it is live. */
const EndEvent *app_end(const App *app);

/* Why the last save of a run that has ended failed, or "". */
const char *app_unsaved(const App *app);

/* These are of the run or, in the setup view, of the one that is about to be. The last is whether
 * the setting means anything there. */
bool app_is_on_gpu(const App *app);
bool app_is_on_text(const App *app);
bool app_offers(const App *app, const Setting *setting);

bool app_has_run(const App *app);   /* a search is none, until its best is opened */
bool app_has_ranks(const App *app); /* its run is on several */
bool app_has_view(const App *app, Place view);
bool app_is_live(const App *app);
bool app_is_on_trial(const App *app);

/* Scrolling stops where the list does, which is known only when it is drawn. Returns the first row
 * to show. */
int app_scroll(App *app, Place place, int count, int rows);

/* Likewise for a list with a selected row. */
int app_select(App *app, Place place, int count, int rows);

#endif
