/* Scores a model whose outputs are each a yes or a no. A prediction holds only the first of them,
 * so the samples are passed through again. */
#include "train/insight.h"

typedef struct {
    const Samples *samples;
    Subset subset;
    Shape output;
    LabelScore *labels; /* one for each channel */
    uint32_t position;
    int64_t all_right; /* samples */
} Scoring;

/* The outputs are logits, and the thresholds those of the loss kernels. */
static void score_sample(Scoring *scoring, const float *outputs)
{
    int64_t size = shape_size(scoring->output);
    const float *targets =
        scoring->samples->targets + subset_sample(scoring->subset, scoring->position++) * size;
    bool all_right = true;
    for (int64_t i = 0; i < size; i++) {
        LabelScore *label = &scoring->labels[i % scoring->output.channels];
        bool is_true = targets[i] > 0.5f;
        bool is_predicted = outputs[i] > 0;
        label->positives += is_true;
        label->predicted += is_predicted;
        label->found += is_true && is_predicted;
        all_right &= is_true == is_predicted;
    }
    scoring->all_right += all_right;
}

static void score_batch(void *receiver, const float *outputs, int samples)
{
    Scoring *scoring = receiver;
    for (int i = 0; i < samples; i++) {
        score_sample(scoring, outputs + i * shape_size(scoring->output));
    }
}

/* Completes the scores, and hands them over. */
static LabelScoreList take_labels(Scoring *scoring)
{
    LabelScoreList labels = {scoring->labels,
                             (int)smaller(scoring->output.channels, MAX_SCORED_CLASSES)};
    scoring->labels = NULL;
    for (int i = 0; i < labels.count; i++) {
        LabelScore *label = &labels.items[i];
        int64_t wrong = label->positives + label->predicted - 2 * label->found;
        label->cases = scoring->subset.count * shape_rows(scoring->output);
        label->right = label->cases - wrong;
    }
    return labels;
}

Event *insight_labels(Engine *engine, Subset subset, Error *error)
{
    Scoring scoring = {.samples = &engine->job->dataset.parts[subset.part],
                       .subset = subset,
                       .output = model_output(&engine->job->model)};
    scoring.labels = memory_new((size_t)scoring.output.channels, sizeof *scoring.labels);
    Event *event = NULL;
    Score score;
    if (engine_evaluate(engine, subset, &(OutputSink){score_batch, &scoring}, &score, error)) {
        event = event_new(EVENT_EVALUATION);
        event->evaluation = (EvaluationEvent){.step = engine->position.steps,
                                              .samples = subset.count,
                                              .scores.accuracy = some_number(score.metric),
                                              .all_right = some_integer(scoring.all_right),
                                              .labels = take_labels(&scoring)};
    }
    free(scoring.labels);
    return event;
}
