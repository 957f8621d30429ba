#include "train/insight.h"

#include "score/details.h"

enum {
    MAX_MISTAKES = 8,
    THUMBNAIL_SIDE = 32,
};

typedef struct {
    const Targets *targets;
    Subset subset;
    const float *values;
    int count;
} Predictions;

static int label_at(const Predictions *predictions, int position)
{
    float room = 0;
    return (int)*targets_read(predictions->targets, predictions->subset, (uint32_t)position, &room);
}

/* Red, green and blue as six hexadecimal digits for each pixel, stretched to the image's range. */
static Mistake thumbnail(const Samples *samples, int64_t sample)
{
    Shape shape = samples->task.input;
    int step = (int)divide_up(larger(shape.height, shape.width), THUMBNAIL_SIDE);
    int height = (int)divide_up(shape.height, step);
    int width = (int)divide_up(shape.width, step);
    float values[THUMBNAIL_SIDE * THUMBNAIL_SIDE * 3] = {0};
    float low = INFINITY;
    float high = -INFINITY;
    for (int i = 0; i < height * width * 3; i++) {
        int row = i / 3 / width * step * shape.width + i / 3 % width * step;
        values[i] =
            samples_value(samples, sample, (Placement){0}, row, shape.channels >= 3 ? i % 3 : 0);
        low = fminf(low, values[i]);
        high = fmaxf(high, values[i]);
    }

    char digits[2 * COUNT_OF(values) + 1] = "";
    for (int i = 0; i < height * width * 3; i++) {
        int level = high > low ? (int)(255 * ((values[i] - low) / (high - low))) & 0xff : 0;
        digits[2 * i] = "0123456789abcdef"[level / 16];
        digits[2 * i + 1] = "0123456789abcdef"[level % 16];
    }
    return (Mistake){.height = height, .width = width, .pixels = memory_copy_text(digits)};
}

static MistakeList find_mistakes(const Predictions *predictions)
{
    const Dataset *dataset = predictions->targets->dataset;
    MistakeList mistakes = {memory_new(MAX_MISTAKES, sizeof(Mistake)), 0};
    for (int i = 0; i < predictions->count && mistakes.count < MAX_MISTAKES; i++) {
        int label = label_at(predictions, i);
        int predicted = (int)predictions->values[i];
        if (predicted != label && label != IGNORED_LABEL) {
            Mistake *mistake = &mistakes.items[mistakes.count++];
            *mistake = thumbnail(&dataset->parts[predictions->subset.part],
                                 subset_sample(predictions->subset, (uint32_t)i));
            schema_set_text(&mistake->label, dataset_class_name(dataset, label));
            schema_set_text(&mistake->predicted, predicted < dataset->task.classes
                                                     ? dataset_class_name(dataset, predicted)
                                                     : dataset_spare_name(predicted).text);
        }
    }
    return mistakes;
}

static bool add_mistakes(Engine *engine, EvaluationEvent *evaluation, Error *error)
{
    const Scorer *scorer = engine->scorer;
    const Task *task = &engine->job->dataset.task;
    if (task->classes == 0 || task->input.kind != SHAPE_IMAGE || scorer->targets.size > 1) {
        return true;
    }
    int count = (int)smaller(scorer->subset.count, MAX_PREDICTIONS);
    float *values = memory_new((size_t)count, sizeof *values);
    bool read = engine_read_predictions(engine, values, count, error);
    if (read) {
        evaluation->mistakes =
            find_mistakes(&(Predictions){&scorer->targets, scorer->subset, values, count});
    }
    free(values);
    return read;
}

/* For outputs that were too many to read in validating. One batch has plenty of pooled values. */
static bool evaluate_again(Engine *engine, EvaluationEvent *evaluation, Error *error)
{
    bool is_pooled = engine->scorer->targets.are_pooled;
    Subset subset = engine->scorer->subset;
    if (is_pooled) {
        subset.count = (uint32_t)smaller(subset.count, engine_evaluation_batch(engine));
    }
    Scorer *scorer = scorer_new(&engine->job->model, &engine->job->dataset);
    Score score;
    bool scored = engine_score_thoroughly(engine, scorer, subset, &score, error);
    if (scored) {
        scorer_describe(scorer, evaluation);
        evaluation->scores = is_pooled ? engine->scorer->scores : score.scores;
    }
    scorer_free(scorer);
    return scored;
}

Event *insight_evaluation(Engine *engine, Error *error)
{
    const Scorer *scorer = engine->scorer;
    TargetKind kind = scorer->targets.kind;
    Event *event = event_new(EVENT_EVALUATION);
    event->evaluation.step = engine->position.steps;
    bool described = false;
    if ((kind == TARGETS_LABELS || kind == TARGETS_VALUES) && !scorer->takes_outputs) {
        described = evaluate_again(engine, &event->evaluation, error);
    } else {
        scorer_describe(scorer, &event->evaluation);
        described = add_mistakes(engine, &event->evaluation, error);
    }
    if (!described) {
        event_free(event);
        return NULL;
    }
    return event;
}
