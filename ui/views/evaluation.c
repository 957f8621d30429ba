/* How the model does on the validation samples, beside what always guessing would do. */
#include "ui/views/evaluation.h"

#include "ui/scatter.h"

enum {
    SCORES_FROM_HEIGHT = 8,
    CAUTION_FROM_HEIGHT = 30,
    ROW_NAME_WIDTH = 9,
    NARROWEST_ROC = 34,
    NARROWEST_GALLERY = 36,
    ROC_COLUMNS_PER_ROW = 3,
};

/* Says which weights were evaluated. Events of older runs give only the step. */
static void draw_subject(Canvas *canvas, Rect *area, const App *app,
                         const EvaluationEvent *evaluation)
{
    const History *history = app->link->history;
    int64_t step = evaluation->step;
    int64_t epoch = evaluation->epoch;
    bool is_best = evaluation->best;
    Pen pen = canvas_line(canvas, area);
    pen_write(&pen, INK_STRONG, " %s",
              is_best                 ? "The best model"
              : step == history->step ? "The last model"
                                      : "The model");
    pen_write(&pen, INK_PLAIN, " at step %s", text_count(step).text);
    if (epoch > 0) {
        pen_offer(&pen, INK_PLAIN, ", epoch %s%s", text_count(epoch).text,
                  step == history->partial_step ? " (partial)" : "");
    }
    if (app_latest(app)->start.basis.is_test_set) {
        pen_offer(&pen, INK_WARNING, ", on the test set");
    }
    if (is_best && settings_keep_best(&history->settings)) {
        pen_offer(&pen, INK_DIM, ": the one that predict uses");
    }
}

/* Two rows, with each of the baseline's scores under the model's. */
static void draw_scores(Canvas *canvas, Rect *area, const Scores *scores, const ScoreBasis *basis)
{
    Pen own = canvas_line(canvas, area);
    Pen guessed = canvas_line(canvas, basis->baseline ? area : &(Rect){0});
    pen_left(&own, ROW_NAME_WIDTH, INK_PLAIN, " model");
    pen_left(&guessed, ROW_NAME_WIDTH, INK_DIM, " guessing");
    for (ScoreKind kind = 0; kind < SCORE_KIND_COUNT; kind++) {
        NamedScore score = scores_get(scores, kind);
        Label value = score_text(score);
        Label guess = score_text(scores_get(basis->baseline, kind));
        int width = (int)larger(text_width(value.text), text_width(guess.text));
        Label title = text_label("  %s ", score_title(kind));
        if (score.name && pen_room(&own) >= text_width(title.text) + width) {
            pen_write(&own, INK_DIM, "%s", title.text);
            guessed.x = own.x;
            pen_right(&own, width,
                      kind == scores_headline(scores).kind ? INK_VALIDATION : INK_STRONG,
                      value.text);
            pen_right(&guessed, width, INK_DIM, guess.text);
            pen_offer(&own, INK_DIM, "%s", score_subject(score, basis->f1_class).text);
        }
    }
    if (basis->is_standardised) {
        pen_offer(&own, INK_DIM, "  only the loss is standardised");
    }
}

static void draw_heading(Canvas *canvas, Rect *area, const App *app,
                         const EvaluationEvent *evaluation)
{
    const ScoreBasis *basis = &app_latest(app)->start.basis;
    draw_subject(canvas, area, app, evaluation);
    if (area->height >= SCORES_FROM_HEIGHT && scores_headline(&evaluation->scores).name) {
        draw_scores(canvas, area, &evaluation->scores, basis);
    }
    if (area->height >= CAUTION_FROM_HEIGHT && basis->is_test_set) {
        Pen pen = canvas_line(canvas, area);
        pen_write(&pen, INK_DIM, " Validation is " TEST_SET_CAUTION);
    }
}

static void draw_roc(Canvas *canvas, Rect area, const EvaluationEvent *evaluation)
{
    Panel panel = panel_draw(canvas, area, INK_BORDER, "ROC curve");
    if (!evaluation->scores.binary) {
        pen_offer(&panel.title, INK_DIM, " mean over %s ",
                  evaluation->classes.items ? "classes" : "labels");
    } else if (evaluation->classes.count == 2) {
        pen_write(&panel.title, INK_DIM, " for %s ", evaluation->classes.items[1].name);
    }
    pen_offer(&panel.foot, INK_DIM, " true against false positives ");
    pen_offer(&panel.foot, INK_DIM, "· the diagonal is guessing ");
    scatter_draw(canvas, panel.inside, &(Scatter){evaluation->roc, "false", .is_joined = true});
}

/* Where there is room for only one of them, it is the curve for two classes. */
static void draw_pictures(Canvas *canvas, Rect area, const EvaluationEvent *evaluation)
{
    int width = evaluation->roc.count > 0 ? area.width : 0;
    if (width > 0 && evaluation->mistakes.count > 0) {
        int fair = (int)smaller(area.width * 2 / 5, ROC_COLUMNS_PER_ROW * area.height);
        width = area.width >= NARROWEST_ROC + NARROWEST_GALLERY ? (int)larger(fair, NARROWEST_ROC)
                : evaluation->scores.binary                     ? area.width
                                                                : 0;
    }
    draw_roc(canvas, rect_take_right(&area, width), evaluation);
    mistakes_draw(canvas, area, &evaluation->mistakes);
}

static void draw_answers(Canvas *canvas, Rect body, App *app, const EvaluationEvent *evaluation)
{
    bool has_classes = evaluation->classes.items != NULL;
    int rows =
        has_classes ? classes_row_count(evaluation, body.width) : labels_row_count(evaluation);
    EvaluationLayout layout =
        layout_evaluation(body, rows, evaluation->mistakes.count > 0 || evaluation->roc.count > 0);
    (has_classes ? classes_draw : labels_draw)(canvas, layout.table, app, evaluation);
    draw_pictures(canvas, layout.pictures, evaluation);
}

static const char *why_empty(const App *app)
{
    if (app_latest(app)->start.val_samples == 0) {
        return app_has(app, EVENT_START) ? "This run has no validation samples."
                                         : "The run has not started.";
    }
    if (app_is_live(app)) {
        const Settings *settings = &app->link->history->settings;
        return settings_keep_best(settings) ? "This fills in when a validation is the best so far."
               : settings->val_steps > 0
                   ? "This fills in at the next validation."
                   : "This fills in at the next validation, when an epoch ends.";
    }
    return "This run kept no evaluation; 'nntui eval' scores it.";
}

void evaluation_draw(Canvas *canvas, Rect body, App *app)
{
    const EvaluationEvent *evaluation = &app_latest(app)->evaluation;
    if (app_is_on_text(app)) {
        if (app_has(app, EVENT_EVALUATION)) {
            draw_subject(canvas, &body, app, evaluation);
        }
        text_evaluation_draw(canvas, body, app);
        return;
    }
    if (!evaluation->classes.items && !evaluation->labels.items && !evaluation->errors) {
        placeholder_draw(canvas, panel_draw(canvas, body, INK_BORDER, "Evaluation").inside,
                         why_empty(app));
        return;
    }
    draw_heading(canvas, &body, app, evaluation);
    if (evaluation->classes.items || evaluation->labels.items) {
        draw_answers(canvas, body, app, evaluation);
    } else {
        values_draw(canvas, body, app, evaluation);
    }
}
