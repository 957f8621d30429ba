/* The chart of a run's validation score, against that of always guessing. */
#include "ui/actions.h"
#include "ui/chart.h"
#include "ui/views/views.h"

#include <ctype.h>

const char *score_name(const App *app, ScoreKind kind)
{
    bool is_by_label = kind == SCORE_ACCURACY && app->link->history->is_by_label;
    return is_by_label ? "accuracy by label" : score_title(kind);
}

const char *metric_name(const App *app)
{
    NamedScore score = app->link->history->score;
    if (!score.name) {
        return app_is_on_text(app) ? score_name(app, SCORE_PERPLEXITY) : "validation";
    }
    return score_name(app, score.kind);
}

Label metric_at(const App *app, int64_t step)
{
    const History *history = app->link->history;
    const Span *span = series_nearest(&history->series[SERIES_METRIC], step);
    NamedScore score = history->score;
    score.name = span ? score.name : NULL;
    score.value = span ? span->mean / history_score_scale(score) : NAN;
    return score_text(score);
}

static Label first_validation(const App *app)
{
    const Settings *settings = &app->link->history->settings;
    if (app_latest(app)->start.val_samples == 0 || app_has(app, EVENT_END)) {
        return (Label){"none in this run"};
    }
    if (settings->val_steps > 0) {
        return text_label("every %.30s steps", text_count(settings->val_steps).text);
    }
    return settings->val_every > 1
               ? text_label("every %.30s epochs", text_count(settings->val_every).text)
               : (Label){"after the first epoch"};
}

static void draw_title(Pen *title, const App *app)
{
    int64_t step = app->viewport.cursor > 0 ? app->viewport.cursor : app->link->history->step;
    pen_offer(title, INK_VALIDATION, " ● %s ", metric_at(app, step).text);
    if (app_latest(app)->start.basis.is_test_set) {
        pen_offer(title, INK_DIM, " on the test set ");
    }
}

void metric_draw(Canvas *canvas, Rect area, const App *app)
{
    const History *history = app->link->history;
    const Series *series = &history->series[SERIES_METRIC];
    Label title = text_label("%s", metric_name(app));
    *title.text = (char)toupper((unsigned char)*title.text);
    Panel panel = panel_draw(canvas, area, INK_BORDER, title.text);
    if (series->count == 0) {
        placeholder_draw(canvas, panel.inside, first_validation(app).text);
        return;
    }
    draw_title(&panel.title, app);

    NamedScore guess = scores_get(app_latest(app)->start.basis.baseline, history->score.kind);
    Chart chart = {.curves = {{series, INK_VALIDATION, INK_PLAIN, L'●', 0}},
                   .curve_count = 1,
                   .across = viewport_axis(&app->viewport, history->furthest_step),
                   .history = history,
                   .cursor = app->viewport.cursor,
                   .unit = history->score.is_percentage ? "%" : NULL};
    if (isfinite(guess.value)) {
        chart.level = some_number(guess.value * history_score_scale(guess));
        pen_offer(&panel.foot, INK_DIM, " ┄ guessing %s ", score_text(guess).text);
    }
    chart_draw(canvas, panel.inside, &chart);
}
