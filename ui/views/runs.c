/* Earlier runs, newest first, and their curves over the present one's. */
#include "run/registry.h"
#include "ui/actions.h"
#include "ui/chart.h"
#include "ui/views/views.h"

#include <math.h>
#include <time.h>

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

static Label start_label(const RunInfo *run)
{
    Label label = {""};
    double created = record_number(run->description, "created");
    struct tm parts;
    if (created > 0 && created < 1e11 && localtime_r(&(time_t){(time_t)created}, &parts)) {
        strftime(label.text, sizeof label.text, "%b %e %H:%M", &parts);
    }
    return label;
}

/* The list is as it was when the view was opened, but for the present run's row. */
static void draw_run(TableRow *row, const App *app, const RunInfo *run)
{
    bool is_present = is_of_run(app->link, run);
    const json_t *end = is_present && !app_is_live(app) ? app_latest(app, "end") : NULL;
    const json_t *epoch =
        is_present ? app_latest(app, "epoch") : json_object_get(run->status, "last_epoch");
    double accuracy = record_number(epoch, "val_accuracy");
    int slot = overlay_of(app, run);

    row_cell(row, slot >= 0 ? overlay_inks[slot] : INK_LOSS,
             slot >= 0    ? text_label("%c", 'A' + slot).text
             : is_present ? "●"
                          : "");
    row_cell(row, INK_STRONG, run->name);
    row_cell(row, run->alive && !end ? INK_GOOD : INK_PLAIN,
             end ? record_text(end, "reason") : run->state);
    row_cell(row, INK_PLAIN, path_name(record_text(run->description, "dataset")));
    row_cell(row, INK_PLAIN,
             text_count(is_present ? app->link->history->step : record_integer(run->status, "step"))
                 .text);
    row_cell(row, INK_PLAIN, label_measure(record_number(epoch, "val_loss")).text);
    row_cell(row, INK_PLAIN,
             isfinite(accuracy) ? label_percent(accuracy).text
                                : label_measure(record_number(epoch, "val_mae")).text);
    row_cell(row, INK_DIM, start_label(run).text);
}

static void draw_list(Canvas *canvas, Rect area, App *app)
{
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Runs");
    if (app->run_count == 0) {
        placeholder_draw(canvas, panel.inside, "There are no runs yet.");
        return;
    }
    int name = (int)clamped(panel.inside.width - 14, 8, 28);
    const TableColumn columns[] = {
        {"", 1, false, 0},          {"run", name, false, 0},     {"state", 8, false, 0},
        {"dataset", 15, false, 92}, {"steps", 10, true, 54},     {"val loss", 9, true, 64},
        {"acc/MAE", 9, true, 75},   {"started", 12, false, 106},
    };
    table_heading(canvas, &panel.inside, columns, COUNT_OF(columns), -1);
    int first = app_select(app, VIEW_RUNS, app->run_count, panel.inside.height);
    scroll_note(&panel.title, first, panel.inside.height, app->run_count);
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
            chart.curves[chart.curve_count++] =
                (Curve){&link->history->series[kind], ink, kind == SERIES_LOSS ? ink : INK_PLAIN, 0,
                        i < MAX_OVERLAYS ? L'A' + i : L'●'};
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
