/* How a language model does on the validation text, and what it writes. */
#include "ui/views/evaluation.h"

#include <math.h>

static void draw_scores(Canvas *canvas, Rect area, const App *app)
{
    const EvaluationEvent *evaluation = &app_latest(app)->evaluation;
    Rect inside = panel_draw(canvas, area, INK_BORDER, "Scores").inside;
    double perplexity = number_or_nan(evaluation->scores.perplexity);
    field_draw(canvas, &inside, "perplexity", INK_VALIDATION, label_measure(perplexity).text);
    field_draw(canvas, &inside, "loss", INK_STRONG, label_measure(log(perplexity)).text);
    field_draw(canvas, &inside, "bits a token", INK_STRONG, label_measure(log2(perplexity)).text);
    field_draw(canvas, &inside, "next token right", INK_STRONG,
               label_percent(number_or_nan(evaluation->scores.accuracy)).text);
    field_draw(canvas, &inside, "samples", INK_PLAIN,
               text_count(app_latest(app)->start.val_samples).text);
}

void text_evaluation_draw(Canvas *canvas, Rect body, const App *app)
{
    TextEvaluationLayout layout = layout_text_evaluation(body);
    draw_scores(canvas, layout.scores, app);
    metric_draw(canvas, layout.perplexity, app);
    sample_draw(canvas, layout.sample, app);
}
