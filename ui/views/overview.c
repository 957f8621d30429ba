/* The run at a glance: progress, loss, throughput, and what each edit did. */
#include "ui/actions.h"
#include "ui/chart.h"
#include "ui/views/views.h"

#include <math.h>

enum {
    ACTIVITY_METER_WIDTH = 20,
    WIDEST_FAILURE = 76,
};

/* A long activity gives way to its meter. */
void progress_draw(Pen *pen, const ProgressEvent *progress)
{
    int meter = (int)smaller(ACTIVITY_METER_WIDTH, pen_room(pen) / 2);
    int words = canvas_text_width(pen->canvas, progress->activity);
    pen_left(pen, (int)smaller(words, pen_room(pen) - meter - 1), INK_WARNING, progress->activity);
    pen_repeat(pen, 1, INK_WARNING, L' ');
    meter_draw(pen, meter, INK_WARNING, progress->share);
    pen_offer(pen, INK_WARNING, " %.0f%%", floor(100 * fmin(fmax(progress->share, 0), 1)));
}

bool activity_draw(Pen *pen, const App *app)
{
    bool is_active = app_is_live(app) && app_has(app, EVENT_PROGRESS);
    if (is_active) {
        progress_draw(pen, &app_latest(app)->progress);
    }
    return is_active;
}

/* The run's length follows the number that it is set in, until that no longer says what is left. */
static void draw_position(Pen *pen, const History *history)
{
    const Settings *settings = &history->settings;
    bool has_length = !history_ended_early(history);
    pen_write(pen, INK_DIM, "epoch ");
    pen_write(pen, INK_STRONG, "%s", text_count(history->latest.step.epoch).text);
    if (history->partial_step > 0 && history->partial_step == history->step) {
        pen_offer(pen, INK_DIM, " (partial)");
    } else if (has_length && settings->steps == 0) {
        pen_write(pen, INK_DIM, "/%s", text_count(settings->epochs).text);
    }
    pen_write(pen, INK_DIM, "  step ");
    pen_write(pen, INK_STRONG, "%s", text_count(history->step).text);
    if (has_length && settings->steps > 0) {
        pen_offer(pen, INK_DIM, "/%s", text_count(settings->steps).text);
    }
    pen_write(pen, INK_DIM, "  ");
}

static void draw_folds(Pen *pen, const FoldsEvent *folds, const App *app)
{
    ScoreKind kind = scores_headline(&folds->folds.items[0].kept.scores).kind;
    pen_write(pen, INK_ACCENT, "Mean of %d folds: ", folds->folds.count);
    pen_write(pen, INK_PLAIN, "%s %s (sd %s)", score_name(app, kind),
              score_text(scores_get(&folds->mean.scores, kind)).text,
              score_text(scores_get(&folds->deviation.scores, kind)).text);
    pen_offer(pen, INK_PLAIN, ", loss %s (sd %s)", label_measure(folds->mean.val_loss).text,
              label_measure(folds->deviation.val_loss).text);
    if (folds->keeps_best) {
        pen_offer(pen, INK_DIM, "; " KEPT_FOLDS_CAUTION);
    }
}

static bool has_folds(const App *app)
{
    return app_latest(app)->folds.folds.count > 0;
}

static void draw_notes(Canvas *canvas, Rect area, const App *app)
{
    area = rect_inset(area, 1, 0);
    if (history_ended_early(app->link->history)) {
        Pen pen = canvas_line(canvas, &area);
        pen_write(&pen, INK_ACCENT, "Stopped early: ");
        pen_write(&pen, INK_PLAIN, "%s", history_why_early(app->link->history).text);
    }
    if (has_folds(app)) {
        Pen pen = canvas_line(canvas, &area);
        draw_folds(&pen, &app_latest(app)->folds, app);
    }
}

static void draw_progress(Canvas *canvas, Rect area, const App *app)
{
    const History *history = app->link->history;
    const StepEvent *step = &app_latest(app)->step;
    bool is_finished = text_equal(app_latest(app)->end.reason, "finished");
    double share = is_finished ? 1 : step->progress;
    area = rect_inset(area, 1, 0);
    Pen pen = canvas_line(canvas, &area);

    draw_position(&pen, history);
    if (app_latest(app)->graph.fell_back) {
        pen_offer(&pen, INK_WARNING, "no CUDA graph  ");
    }

    double left = history_seconds_left(history);
    bool is_going = !app_has(app, EVENT_END) && !app->saw_divergence && left >= 0;
    pen_offer_right(&pen, INK_PLAIN, "  %s %s",
                    label_duration(is_going ? fmax(round(left), 1) : history->seconds).text,
                    is_going ? "left" : "trained");
    if (!activity_draw(&pen, app)) {
        pen_offer_right(&pen, INK_STRONG, " %3.0f%%", floor(100 * fmax(share, 0) + 1e-4));
        meter_draw(&pen, pen_room(&pen), INK_LOSS, share);
    }
}

static Chart chart_over_steps(const App *app)
{
    const History *history = app->link->history;
    return (Chart){.across = viewport_axis(&app->viewport, history->furthest_step),
                   .history = history,
                   .cursor = app->viewport.cursor};
}

/* The value under the cursor, or with no cursor `latest`. */
static double reading(const App *app, SeriesKind kind, double latest)
{
    const History *history = app->link->history;
    if (app->viewport.cursor == 0 && isfinite(latest)) {
        return latest;
    }
    const Span *span = series_nearest(&history->series[kind],
                                      app->viewport.cursor ? app->viewport.cursor : history->step);
    return span ? span->mean : NAN;
}

static void draw_cursor_note(Pen *title, const App *app)
{
    const Span *span =
        series_nearest(&app->link->history->series[SERIES_LOSS], app->viewport.cursor);
    if (app->viewport.width > 0) {
        pen_offer_right(title, INK_WARNING, " zoomed ");
    }
    if (app->viewport.cursor > 0 && span) {
        pen_offer(title, INK_STRONG, " at step %s ", text_count(app->viewport.cursor).text);
        if (span->high > span->low) {
            pen_offer(title, INK_DIM, "(%s to %s) ", label_measure(span->low).text,
                      label_measure(span->high).text);
        }
    }
}

static const char *speed_unit(const App *app)
{
    return app_is_on_text(app) ? "tokens/s" : "samples/s";
}

/* A scale below 1 makes small gradients vanish sooner than none would. */
static void draw_loss_scale(Pen *pen, const StepEvent *step)
{
    double scale = step->loss_scale.value;
    Label number = scale >= 1 ? text_count((int64_t)fmin(scale, INT32_MAX)) : label_measure(scale);
    pen_offer(pen, scale >= 1 ? INK_DIM : INK_WARNING, " scale %s, %s skipped ", number.text,
              text_count(step->skipped_updates.value).text);
}

static void draw_loss(Canvas *canvas, Rect area, const App *app, bool shows_speed)
{
    const History *history = app->link->history;
    const ScoreBasis *basis = &app_latest(app)->start.basis;
    Panel panel =
        panel_draw(canvas, area, INK_BORDER, app->viewport.is_log ? "Loss (log)" : "Loss");
    pen_offer(&panel.title, INK_LOSS, " ━ train %s ",
              label_measure(reading(app, SERIES_LOSS, history_loss(history))).text);
    if (history->series[SERIES_VALIDATION].count > 0) {
        pen_offer(&panel.title, INK_VALIDATION, " ● %s %s ",
                  basis->is_test_set ? "test set" : "validation",
                  label_measure(reading(app, SERIES_VALIDATION, NAN)).text);
    }
    draw_cursor_note(&panel.title, app);
    if (settings_keep_best(&history->settings) && history->best_epoch) {
        pen_offer(&panel.foot, INK_DIM, " best %s ",
                  label_measure(number_or_nan(history->best_epoch->val_loss)).text);
    }
    if (shows_speed) {
        pen_offer_right(
            &panel.foot, INK_SPEED, " %s %s ",
            label_speed(reading(app, SERIES_SPEED, stretch_speed(history->recent))).text,
            speed_unit(app));
    }
    if (app_latest(app)->step.loss_scale.is_present) {
        draw_loss_scale(&panel.foot, &app_latest(app)->step);
    }
    if (basis->is_standardised && !pen_offer(&panel.foot, INK_DIM, " of standardised targets ")) {
        pen_offer(&panel.foot, INK_DIM, " standardised ");
    }

    Chart chart = chart_over_steps(app);
    chart.is_log = app->viewport.is_log;
    chart.curves[0] =
        (ChartCurve){&history->series[SERIES_VALIDATION], INK_VALIDATION, INK_PLAIN, L'●', 0};
    chart.curves[1] = (ChartCurve){&history->series[SERIES_LOSS], INK_LOSS, INK_LOSS_BAND, 0, 0};
    chart.curve_count = 2;
    chart_draw(canvas, panel.inside, &chart);
}

static void draw_speed(Canvas *canvas, Rect area, const App *app)
{
    const History *history = app->link->history;
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Throughput");
    Label speed = label_speed(reading(app, SERIES_SPEED, stretch_speed(history->recent)));
    if (!pen_offer(&panel.title, INK_SPEED, " %s %s ", speed.text, speed_unit(app))) {
        pen_offer(&panel.title, INK_SPEED, " %s/s ", speed.text);
    }
    if (app->viewport.cursor > 0) {
        pen_offer(&panel.foot, INK_DIM, " lr %.3g ", reading(app, SERIES_RATE, NAN));
        pen_offer(&panel.foot, INK_DIM, " memory %s ",
                  label_bytes(reading(app, SERIES_MEMORY, NAN)).text);
    }

    Chart chart = chart_over_steps(app);
    chart.from_zero = true;
    chart.curves[0] = (ChartCurve){&history->series[SERIES_SPEED], INK_SPEED, INK_SPEED_BAND, 0, 0};
    chart.curve_count = 1;
    chart_draw(canvas, panel.inside, &chart);
}

static void draw_effects(Pen *pen, const Edit *edit, const char *unit)
{
    Ink plain = edit->abandoned ? INK_BORDER : INK_PLAIN;
    if (edit->effects.speed) {
        double before = stretch_speed(edit->before);
        double after = stretch_speed(edit->after);
        pen_offer(pen, plain, " %s→%s %s", label_speed(before).text, label_speed(after).text, unit);
        pen_offer(pen,
                  edit->abandoned  ? INK_DIM
                  : after > before ? INK_GOOD
                                   : INK_WARNING,
                  " (%+.0f%%)", 100 * (after / before - 1));
    }
    if (edit->effects.loss) {
        pen_offer(pen, plain, "%s loss %s→%s", edit->effects.speed ? "," : "",
                  label_measure(stretch_loss(edit->before)).text,
                  label_measure(stretch_loss(edit->after)).text);
    }
    if (!edit->effects.speed && !edit->effects.loss) {
        pen_write(pen, INK_DIM, " no change beyond the noise");
    }
}

static void draw_edit(Pen *pen, const Edit *edit, const App *app)
{
    pen_write(pen, edit->abandoned ? INK_BORDER : INK_EDIT, "%d ", edit->number);
    pen_write(pen, edit->abandoned ? INK_BORDER : INK_STRONG, "%s %s→%s", edit->key.text,
              edit->previous.text, edit->value.text);
    if (edit->abandoned) {
        pen_offer_right(pen, INK_DIM, " (rewound)");
    }
    if (edit->verdict == VERDICT_MEASURED) {
        if (edit->since < edit->number) {
            pen_write(pen, INK_DIM, ", with all from %d", edit->since);
        }
        pen_write(pen, INK_DIM, ":");
        draw_effects(pen, edit, speed_unit(app));
    } else if (edit->verdict == VERDICT_LATER) {
        pen_offer(pen, INK_DIM, ": measured with the next");
    } else if (edit->verdict == VERDICT_AWAITED) {
        bool is_measuring = app_is_live(app) && app->link->history->measured_edit == edit->number;
        pen_offer(pen, INK_DIM, is_measuring ? ": measuring…" : ": too few steps to tell");
    }
    pen_offer_right(pen, INK_DIM, " step %s", text_count(edit->step).text);
}

static void draw_edits(Canvas *canvas, Rect area, const App *app)
{
    const History *history = app->link->history;
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Edits");
    int first = (int)larger(history->edit_count - panel.inside.height, 0);
    scroll_note(&panel.title, first, panel.inside.height, history->edit_count);
    for (int i = first; i < history->edit_count; i++) {
        Pen pen = canvas_line(canvas, &panel.inside);
        draw_edit(&pen, &history->edits[i], app);
    }
    if (history->edit_count == 0) {
        canvas_paragraph(canvas, &panel.inside, INK_DIM,
                         app_is_live(app)
                             ? "None yet. Try + - ] [ b d or e: the effect is measured here."
                             : "None.");
    }
}

/* Before the first step: what the run is doing, or why it could not start. */
static void draw_beginning(Canvas *canvas, Rect body, const App *app)
{
    const char *failure = text_or_empty(app_latest(app)->end.text);
    int width = (int)smaller(body.width, WIDEST_FAILURE);
    int rows = (int)larger(canvas_paragraph_height(canvas, width - 4, failure), 1);
    Panel panel =
        panel_draw(canvas, rect_centred(body, width, rows + 2), *failure ? INK_BAD : INK_BORDER,
                   *failure ? "The run could not start" : "Starting");
    canvas_paragraph(canvas, &panel.inside, INK_PLAIN, failure);
    Pen pen = canvas_line(canvas, &panel.inside);
    if (!activity_draw(&pen, app)) {
        pen_write(&pen, INK_DIM,
                  app_is_live(app) ? "getting ready…" : "It ended before its first step.");
    }
}

void overview_draw(Canvas *canvas, Rect body, App *app)
{
    bool never_stepped = app->link->is_own && !app_is_live(app) && !app_has(app, EVENT_STEP);
    if (!app_has(app, EVENT_START) ||
        (never_stepped && *text_or_empty(app_latest(app)->end.text))) {
        draw_beginning(canvas, body, app);
        return;
    }
    OverviewContents contents = {
        .edit_count = app->link->history->edit_count,
        .rank_count = app_has_ranks(app) ? app_latest(app)->ranks.ranks.count : 0,
        .has_gpu = app_has(app, EVENT_GPU),
        .is_text = app_is_on_text(app),
        .note_count = history_ended_early(app->link->history) + has_folds(app)};
    OverviewLayout layout = layout_overview(body, contents);
    draw_progress(canvas, layout.progress, app);
    draw_notes(canvas, layout.notes, app);
    draw_loss(canvas, layout.loss, app, rect_is_empty(layout.speed));
    draw_speed(canvas, layout.speed, app);
    metric_draw(canvas, layout.metric, app);
    sample_draw(canvas, layout.sample, app);
    ranks_draw_panel(canvas, layout.ranks, app);
    draw_edits(canvas, layout.edits, app);
    sidebar_draw(canvas, &layout, app);
}
