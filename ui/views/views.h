/* Each view and dialog: how it is drawn, and what its own keys do. Those of a run, which are all
 * but setup and runs, are shown only when there is one. */
#ifndef UI_VIEWS_VIEWS_H
#define UI_VIEWS_VIEWS_H

#include "ui/app.h"
#include "ui/widgets.h"

void setup_draw(Canvas *canvas, Rect body, App *app);
void setup_focus(App *app, int direction);
void setup_cross(App *app, int direction);
void setup_move(App *app, int rows);
void setup_change(App *app, int direction);
void setup_reset(App *app, int unused);
void setup_fetch(App *app, int unused);
void setup_train(App *app, int unused);
void setup_apply(App *app, int unused);
bool setup_has_suggestion(const App *app);
const Setting *setup_selected_setting(const App *app);

/* A table's target and task in setup: as they were given, or else as the data is read. */
bool target_can_be_chosen(const App *app);
SettingText target_shown(const App *app);
TaskChoice task_shown(const App *app);
void target_step(App *app, int direction);
void task_switch(App *app, int unused);

/* The dialog that lists the columns, for the target or the group. */
bool column_can_be_chosen(const App *app, const Setting *setting);
void column_choose(App *app, const Setting *setting);
void target_choose(App *app, int unused);
void column_draw(Canvas *canvas, Rect body, App *app);
bool column_can_be_added(const App *app); /* to a list of them */
void column_add(App *app, int unused);
void column_accept(App *app, int unused);

void overview_draw(Canvas *canvas, Rect body, App *app);
void sidebar_draw(Canvas *canvas, const OverviewLayout *layout, const App *app);

/* The validations' headline score: its chart, its name, and its value nearest to a step. */
void metric_draw(Canvas *canvas, Rect area, const App *app);
const char *metric_name(const App *app);
Label metric_at(const App *app, int64_t step);
const char *score_name(const App *app, ScoreKind kind);

/* A language model's sample. */
void sample_draw(Canvas *canvas, Rect area, const App *app);

/* Slow work, on one row; and the run's own, which returns false if there is none. */
void progress_draw(Pen *pen, const ProgressEvent *progress);
bool activity_draw(Pen *pen, const App *app);

void layers_draw(Canvas *canvas, Rect body, App *app);

/* A layer's name; with its type, if the name is only its position. */
Phrase layer_label(const char *name, const char *type);
void row_layer(TableRow *row, Ink ink, const char *name, const char *type); /* as a cell */

enum {
    SUM_WIDTH = 14
};

/* What a row of profile_by_line() stands for, as in "12 Linear". */
Label sum_label(const LayerProfile *sum);

void evaluation_draw(Canvas *canvas, Rect body, App *app);
void log_draw(Canvas *canvas, Rect body, App *app);

/* The view of the ranks; and the overview's panel, which has the first few and the slowest. */
void ranks_draw(Canvas *canvas, Rect body, App *app);
void ranks_draw_panel(Canvas *canvas, Rect area, const App *app);

void profile_draw(Canvas *canvas, Rect body, App *app);
void profile_sort(App *app, int unused);
void profile_sum(App *app, int unused);

void trials_draw(Canvas *canvas, const ProfileLayout *layout, App *app);
void profile_try(App *app, int trial);
void profile_cancel(App *app, int unused);
void profile_select(App *app, int direction);
void profile_apply(App *app, int unused);
bool profile_has_suggestion(const App *app);

void runs_draw(Canvas *canvas, Rect body, App *app);
void runs_overlay(App *app, int unused);
void runs_open(App *app, int unused);
void runs_offer_removal(App *app, int unused);
void runs_remove(App *app, int unused);
const RunInfo *runs_selected(const App *app); /* NULL if there are none */

/* The message of the moment, over a view; and the dialog that lists those that were kept. */
void message_draw(Canvas *canvas, Rect body, const Message *message);
void messages_draw(Canvas *canvas, Rect body, App *app);

void help_draw(Canvas *canvas, Rect body, App *app);
void question_draw(Canvas *canvas, Rect body, App *app);

/* The dialogs in which something is typed: a setting's name, its value, or a path. */
void entry_draw(Canvas *canvas, Rect body, App *app);
void entry_draw_input(Canvas *canvas, Rect *area, const Entry *entry);
void entry_edit(App *app, int unused);
void entry_edit_prompt(App *app, int unused);
void entry_type(App *app, int key);
void entry_step(App *app, int direction);
void entry_complete(App *app, int unused);
void entry_accept(App *app, int unused);

#endif
