/* Earlier runs, newest first, and their curves over the present one's. */
#include "run/removal.h"
#include "ui/actions.h"
#include "ui/chart.h"
#include "ui/views/search.h"
#include "ui/views/views.h"

#include <math.h>
#include <time.h>

enum {
    COLUMN_MARK,
    COLUMN_NAME,
    COLUMN_STATE,
    COLUMN_DATASET,
    COLUMN_STEPS,
    COLUMN_LOSS,
    COLUMN_METRIC,
    COLUMN_GUESS,
    COLUMN_STARTED,
};

enum {
    NARROWEST_NAME = 8,
    WIDEST_NAME = 28,
};

static const Ink overlay_inks[MAX_OVERLAYS] = {INK_VALIDATION, INK_SPEED, INK_MEMORY, INK_EDIT};

static const RunInfo *run_at(const App *app, int row)
{
    return &app->runs[app->run_count - 1 - clamped(row, 0, app->run_count - 1)];
}

static bool is_of_run(const Link *link, const RunInfo *run)
{
    return link && text_equal(link->folder.text, run->path.text);
}

static int overlay_of(const App *app, const RunInfo *run)
{
    for (int i = 0; i < MAX_OVERLAYS; i++) {
        if (is_of_run(app->overlays[i], run)) {
            return i;
        }
    }
    return -1;
}

void runs_overlay(App *app, int unused)
{
    (void)unused;
    const RunInfo *run = run_at(app, app->rows[VIEW_RUNS]);
    int slot = overlay_of(app, run);
    if (slot >= 0) {
        link_close(app->overlays[slot]);
        app->overlays[slot] = NULL;
        return;
    }
    if (is_of_run(app->link, run)) {
        app_say(app, INK_PLAIN, "that is the present run, which is always shown");
        return;
    }
    for (slot = 0; slot < MAX_OVERLAYS && app->overlays[slot]; slot++) {
    }
    Error error;
    if (slot == MAX_OVERLAYS) {
        app_say(app, INK_WARNING, "at most %d runs can be overlaid", MAX_OVERLAYS);
    } else if (!(app->overlays[slot] = link_open(run->path.text, true, &error))) {
        app_say(app, INK_WARNING, "%s", error.text);
    }
}

void runs_open(App *app, int unused)
{
    (void)unused;
    Error error;
    Link *link = link_open(run_at(app, app->rows[VIEW_RUNS])->path.text, false, &error);
    if (link) {
        app_adopt(app, link);
    } else {
        app_say(app, INK_WARNING, "%s", error.text);
    }
}

const RunInfo *runs_selected(const App *app)
{
    return app->run_count > 0 ? run_at(app, app->rows[VIEW_RUNS]) : NULL;
}

void runs_offer_removal(App *app, int unused)
{
    (void)unused;
    Error error;
    if (run_check_idle(runs_selected(app), &error)) {
        dialog_open(app, DIALOG_REMOVE);
    } else {
        app_say(app, INK_WARNING, "%s", error.text);
    }
}

static void forget(Link **link, const RunInfo *run)
{
    if (is_of_run(*link, run)) {
        link_close(*link);
        *link = NULL;
    }
}

void runs_remove(App *app, int unused)
{
    (void)unused;
    const RunInfo *run = runs_selected(app);
    Error error;
    app->dialog = DIALOG_NONE;
    if (!run_remove(run, &error)) {
        app_say(app, INK_WARNING, "%s", error.text);
        return;
    }
    forget(&app->link, run);
    for (int i = 0; i < MAX_OVERLAYS; i++) {
        forget(&app->overlays[i], run);
    }
    app_say(app, INK_PLAIN, "removed %s", run->name);
    app_show(app, VIEW_RUNS);
}

static Label start_label(const RunInfo *run)
{
    Label label = {""};
    double created = run->created;
    struct tm parts;
    if (created > 0 && created < 1e11 && localtime_r(&(time_t){(time_t)created}, &parts)) {
        strftime(label.text, sizeof label.text, "%b %e %H:%M", &parts);
    }
    return label;
}

/* What the list says of a run. */
typedef struct {
    const char *state;
    int64_t step;
    Label loss; /* of the weights that `predict` uses */
    Label metric;
} Standing;

static Label metric_label(const EpochEvent *scores)
{
    NamedScore score = epoch_headline(scores);
    if (!score.name) {
        return score_text(score);
    }
    bool is_by_label = score.kind == SCORE_ACCURACY && scores->by_label;
    return text_label("%.30s %s", score_text(score).text, is_by_label ? "by label" : score.name);
}

/* The score of the same kind that always guessing would have. */
static Label guess_label(const RunInfo *run)
{
    NamedScore score = epoch_headline(status_kept_epoch(&run->status));
    return score_text(scores_get(score.name ? run->description->basis.baseline : NULL, score.kind));
}

static Standing standing_of(const char *state, const StoredStatus *status)
{
    const EpochEvent *kept = status_kept_epoch(status);
    EpochEvent scores = kept ? *kept : (EpochEvent){0};
    return (Standing){.state = state,
                      .step = status->step,
                      .loss = text_label("%s%.30s", status_keeps_best(status) ? "best " : "",
                                         label_measure(number_or_nan(scores.val_loss)).text),
                      .metric = metric_label(&scores)};
}

/* The list is as it was when the view was opened, but for the present run's row. */
static Standing present_standing(const App *app, const RunInfo *run)
{
    if (!is_of_run(app->link, run) || app_is_search(app)) {
        return standing_of(run->state, &run->status);
    }
    const History *history = app->link->history;
    StoredStatus now = {.step = history->step,
                        .last_epoch = latest_scores(&history->latest),
                        .best_epoch = history->best_epoch,
                        .keeps_best = settings_keep_best(&history->settings)};
    const EndEvent *end = app_end(app);
    return standing_of(*app_unsaved(app) ? "unsaved" : end ? end->reason : run->state, &now);
}

static void draw_run(TableRow *row, const App *app, const RunInfo *run)
{
    Standing standing = present_standing(app, run);
    int slot = overlay_of(app, run);
    row_cell(row, slot >= 0 ? overlay_inks[slot] : INK_LOSS,
             slot >= 0                   ? text_label("%c", 'A' + slot).text
             : is_of_run(app->link, run) ? "●"
                                         : "");
    row_cell(row, INK_STRONG, run->name);
    if (!run->description) {
        row_cell(row, INK_BAD, run->state);
        pen_write(&row->pen, row->is_selected ? INK_SELECTED : INK_DIM, "Enter says why");
        return;
    }
    row_cell(row, run->alive && standing.state == run->state ? INK_GOOD : INK_PLAIN,
             standing.state);
    row_cell(row, INK_PLAIN, path_name(run->description->dataset));
    row_cell(row, INK_PLAIN, text_count(standing.step).text);
    row_cell(row, INK_PLAIN, standing.loss.text);
    row_cell(row, INK_PLAIN, standing.metric.text);
    row_cell(row, INK_DIM, guess_label(run).text);
    row_cell(row, INK_DIM, start_label(run).text);
}

static void widen(TableColumn *column, int width)
{
    column->width = (int)larger(column->width, width);
}

/* Columns are as wide as their contents, and those that matter least are dropped first. */
static void fit_columns(TableColumn *columns, const Canvas *canvas, int width, const App *app)
{
    for (const RunInfo *run = app->runs; run < app->runs + app->run_count; run++) {
        Standing standing = present_standing(app, run);
        widen(&columns[COLUMN_NAME], canvas_text_width(canvas, run->name));
        widen(&columns[COLUMN_STATE], canvas_text_width(canvas, standing.state));
        widen(&columns[COLUMN_STEPS], canvas_text_width(canvas, text_count(standing.step).text));
        widen(&columns[COLUMN_LOSS], canvas_text_width(canvas, standing.loss.text));
        widen(&columns[COLUMN_METRIC], canvas_text_width(canvas, standing.metric.text));
    }
    int before_name = columns[COLUMN_MARK].width + COLUMN_GAP;
    int used = before_name + COLUMN_GAP + columns[COLUMN_STATE].width;
    TableColumn *name = &columns[COLUMN_NAME];
    name->width = (int)smaller(name->width, clamped(width - used, NARROWEST_NAME, WIDEST_NAME));
    used += name->width;

    static const int by_worth[] = {COLUMN_LOSS,    COLUMN_METRIC, COLUMN_STEPS,
                                   COLUMN_DATASET, COLUMN_GUESS,  COLUMN_STARTED};
    for (int i = 0; i < COUNT_OF(by_worth); i++) {
        used += COLUMN_GAP + columns[by_worth[i]].width;
        columns[by_worth[i]].from_width = used;
    }
}

static void draw_basis(Pen *foot, const RunInfo *run)
{
    if (run->description && run->description->basis.is_test_set) {
        pen_offer(foot, INK_DIM, " validated on the test set ");
    }
    if (run->description && run->description->basis.is_standardised) {
        pen_offer(foot, INK_DIM, " the loss is on standardised targets ");
    }
}

static void draw_list(Canvas *canvas, Rect area, App *app)
{
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Runs");
    if (app->run_count == 0) {
        placeholder_draw(canvas, panel.inside, "There are no runs yet.");
        return;
    }
    TableColumn columns[] = {
        [COLUMN_MARK] = {"", 1, false, 0},
        [COLUMN_NAME] = {"run", NARROWEST_NAME, false, 0},
        [COLUMN_STATE] = {"state", 8, false, 0},
        [COLUMN_DATASET] = {"dataset", 15, false, 0},
        [COLUMN_STEPS] = {"steps", 7, true, 0},
        [COLUMN_LOSS] = {"val loss", 9, true, 0},
        [COLUMN_METRIC] = {"score", 9, true, 0},
        [COLUMN_GUESS] = {"guessing", 8, true, 0},
        [COLUMN_STARTED] = {"started", 12, false, 0},
    };
    fit_columns(columns, canvas, panel.inside.width, app);
    table_heading(canvas, &panel.inside, columns, COUNT_OF(columns), -1);
    int first = app_select(app, VIEW_RUNS, app->run_count, panel.inside.height);
    scroll_note(&panel.title, first, panel.inside.height, app->run_count);
    draw_basis(&panel.foot, run_at(app, app->rows[VIEW_RUNS]));
    for (int i = first; i < app->run_count && panel.inside.height > 0; i++) {
        TableRow row = table_row(canvas, &panel.inside, columns, i == app->rows[VIEW_RUNS]);
        draw_run(&row, app, run_at(app, i));
    }
}

static void draw_curves(Canvas *canvas, Rect area, const App *app, SeriesKind kind,
                        const char *title)
{
    Panel panel = panel_draw(canvas, area, INK_BORDER, title);
    Chart chart = {.is_log = app->viewport.is_log, .smooths_only = true};
    int64_t furthest = 0;
    for (int i = 0; i <= MAX_OVERLAYS; i++) {
        const Link *link = i < MAX_OVERLAYS ? app->overlays[i] : app->link;
        if (link) {
            Ink ink = i < MAX_OVERLAYS ? overlay_inks[i] : INK_LOSS;
            chart.curves[chart.curve_count++] = (ChartCurve){&link->history->series[kind], ink,
                                                             kind == SERIES_LOSS ? ink : INK_PLAIN,
                                                             0, i < MAX_OVERLAYS ? L'A' + i : L'●'};
            furthest = larger(furthest, link->history->furthest_step);
        }
    }
    chart.across = viewport_axis(&(Viewport){0}, furthest);
    if (chart.curve_count > 0) {
        chart_draw(canvas, panel.inside, &chart);
    } else {
        placeholder_draw(canvas, panel.inside, "o overlays the selected run here.");
    }
}

void runs_draw(Canvas *canvas, Rect body, App *app)
{
    RunsLayout layout = layout_runs(body, app->run_count);
    draw_list(canvas, layout.list, app);
    draw_curves(canvas, layout.loss, app, SERIES_LOSS, "Training loss");
    draw_curves(canvas, layout.validation, app, SERIES_VALIDATION, "Validation loss");
}
