/* How close predicted values come to the true ones. */
#include "ui/scatter.h"
#include "ui/views/evaluation.h"

#include <math.h>

enum {
    WIDEST_BAR = 5,
    ERRORS_WIDTH = 28,
    ERRORS_HEIGHT = 8,
    SMALLEST_HISTOGRAM = 5,
    TABLE_MARGINS = 3, /* its borders and its heading */
    SMALLEST_PLOT = 8,
    PLOT_FROM_WIDTH = 56,
};

static const TableColumn columns[] = {
    {"target", 16, false, 0}, {"R²", 8, true, 0},  {"MAE", 9, true, 0},
    {"RMSE", 9, true, 48},    {"", 18, false, 68},
};

static void draw_targets(Canvas *canvas, Rect area, App *app, const TargetScoreList *targets)
{
    Panel panel = panel_draw(canvas, area, INK_BORDER, "Targets");
    table_heading(canvas, &panel.inside, columns, COUNT_OF(columns), -1);
    int first = app_scroll(app, VIEW_EVALUATION, targets->count, panel.inside.height);
    scroll_note(&panel.title, first, panel.inside.height, targets->count);
    pen_offer(&panel.title, INK_DIM, " the scores above are their means ");
    for (int i = first; i < targets->count && panel.inside.height > 0; i++) {
        const Scores *scores = &targets->items[i].scores;
        TableRow row = table_row(canvas, &panel.inside, columns, false);
        row_cell(&row, INK_PLAIN, targets->items[i].name);
        row_cell(&row, INK_STRONG, score_text(scores_get(scores, SCORE_R2)).text);
        row_cell(&row, INK_PLAIN, score_text(scores_get(scores, SCORE_MAE)).text);
        row_cell(&row, INK_PLAIN, score_text(scores_get(scores, SCORE_RMSE)).text);
        row_meter(&row, INK_VALIDATION, number_or_nan(scores->r2));
    }
}

static void draw_histogram(Canvas *canvas, Rect area, const ErrorSpread *errors)
{
    area = panel_draw(canvas, area, INK_BORDER, "Prediction minus truth").inside;
    const IntegerList *bins = &errors->histogram;
    int count = bins->count;
    int bar = (int)clamped(area.width / larger(count, 1), 1, WIDEST_BAR);
    area = rect_centred(area, bar * count, area.height);
    Rect foot = rect_take_bottom(&area, 1);
    double tallest = 1;
    for (int i = 0; i < count; i++) {
        tallest = fmax(tallest, (double)bins->items[i]);
    }

    for (int rows = area.height; area.height > 0;) {
        double base = area.height - 1;
        Pen pen = canvas_line(canvas, &area);
        for (int i = 0; i < count; i++) {
            double fill = rows * (double)bins->items[i] / tallest - base;
            int eighths = (int)ceil(8 * fmin(fmax(fill, 0), 1));
            wchar_t glyph = eighths == 0 ? L' ' : canvas->ascii ? L'#' : L'▁' + eighths - 1;
            pen_repeat(&pen, bar - (bar > 2), INK_VALIDATION, glyph);
            pen.x += bar > 2;
        }
    }
    Pen pen = canvas_line(canvas, &foot);
    pen_offer_right(&pen, INK_DIM, "%+.3g", errors->reach);
    pen_offer(&pen, INK_DIM, "%+.3g", -errors->reach);
    pen.x = (int)larger(pen.x + 1, foot.x + (foot.width - 1) / 2);
    pen_offer(&pen, INK_DIM, "0");
}

/* The plots and the errors are of the first of several targets. */
static Panel draw_panel(Canvas *canvas, Rect area, const char *title,
                        const EvaluationEvent *evaluation)
{
    Panel panel = panel_draw(canvas, area, INK_BORDER, title);
    if (evaluation->targets.count > 0) {
        pen_write(&panel.title, INK_DIM, " %s ", evaluation->targets.items[0].name);
    }
    return panel;
}

static void draw_errors(Canvas *canvas, Rect area, const EvaluationEvent *evaluation)
{
    const ErrorSpread *errors = evaluation->errors;
    const struct {
        const char *name;
        double value;
    } fields[] = {{"median", errors->median},
                  {"90% within", errors->p90},
                  {"worst", errors->worst},
                  {"RMS", errors->rms},
                  {"bias", errors->bias}};
    Rect inside = draw_panel(canvas, area, "Errors", evaluation).inside;
    for (int i = 0; i < COUNT_OF(fields); i++) {
        field_draw(canvas, &inside, fields[i].name, INK_STRONG,
                   label_measure(fields[i].value).text);
    }
    field_draw(canvas, &inside, "samples", INK_PLAIN, text_count(evaluation->samples).text);
}

static void draw_pairs(Canvas *canvas, Rect area, const EvaluationEvent *evaluation)
{
    Panel panel = draw_panel(canvas, area, "Predicted against true", evaluation);
    pen_offer(&panel.foot, INK_DIM, " the diagonal is exactly right ");
    scatter_draw(canvas, panel.inside, &(Scatter){evaluation->pairs, .across = "true"});
}

/* Older runs have no pairs, and the histogram takes their place. */
void values_draw(Canvas *canvas, Rect body, App *app, const EvaluationEvent *evaluation)
{
    const TargetScoreList *targets = &evaluation->targets;
    if (targets->count > 0) {
        int rows = (int)smaller(targets->count + TABLE_MARGINS, body.height * 2 / 5);
        bool has_plots = rows > TABLE_MARGINS && body.height - rows >= SMALLEST_PLOT;
        draw_targets(canvas, rect_take_top(&body, has_plots ? rows : body.height), app, targets);
    }
    int side = (int)larger(ERRORS_WIDTH, body.width / 3);
    Rect plot = rect_take_left(&body, body.width >= PLOT_FROM_WIDTH ? body.width - side : 0);
    Rect histogram = plot;
    if (evaluation->pairs.count > 0) {
        draw_pairs(canvas, plot, evaluation);
        int rest = body.height - ERRORS_HEIGHT;
        histogram = rect_take_bottom(&body, rest >= SMALLEST_HISTOGRAM ? rest : 0);
    }
    draw_errors(canvas, body, evaluation);
    draw_histogram(canvas, histogram, evaluation->errors);
}
