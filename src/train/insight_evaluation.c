#include "train/insight.h"

enum {
    MAX_MISTAKES = 8,
    THUMBNAIL_SIDE = 32,
    ERROR_BINS = 21,
};

typedef struct {
    const Dataset *dataset;
    Subset subset;
    const float *values;
    int count;
} Predictions;

static int label_at(const Predictions *predictions, int position)
{
    const Samples *samples = &predictions->dataset->parts[predictions->subset.part];
    int64_t sample = subset_sample(predictions->subset, (uint32_t)position);
    return (int)samples->targets[sample * shape_size(samples->task.target)];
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
    const Dataset *dataset = predictions->dataset;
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

static IntegerList zero_counts(int count)
{
    return (IntegerList){memory_new((size_t)count + 1, sizeof(int64_t)), count};
}

static ClassScoreList empty_scores(const Dataset *dataset)
{
    int count = (int)smaller(dataset->task.classes, MAX_SCORED_CLASSES);
    ClassScore *scores = memory_new((size_t)count, sizeof *scores);
    for (int label = 0; label < count; label++) {
        schema_set_text(&scores[label].name, dataset_class_name(dataset, label));
        scores[label].predicted_as = zero_counts(count <= MAX_CONFUSION_CLASSES ? count : 0);
    }
    return (ClassScoreList){scores, count};
}

static ClassScoreList score_classes(const Predictions *predictions)
{
    ClassScoreList list = empty_scores(predictions->dataset);
    ClassScore *scores = list.items;
    for (int i = 0; i < predictions->count; i++) {
        int label = label_at(predictions, i);
        int predicted = (int)predictions->values[i];
        if (label == IGNORED_LABEL || label >= list.count) {
            continue;
        }
        scores[label].samples++;
        scores[label].right += predicted == label;
        if (predicted >= 0 && predicted < scores[label].predicted_as.count) {
            scores[label].predicted_as.items[predicted]++;
        }
    }
    return list;
}

static void read_tally(const TallyCount *tally, int label, ClassScore *score)
{
    score->right = (int64_t)tally[tally_place(label, TALLY_FOUND)];
    score->samples = score->right + (int64_t)tally[tally_place(label, TALLY_MISSED)];
    for (int i = 0; i < score->predicted_as.count; i++) {
        score->predicted_as.items[i] =
            i == label ? score->right : (int64_t)tally[tally_confusion(label, i)];
    }
}

static Event *describe_tally(const Engine *engine, Subset subset)
{
    const Job *job = engine->job;
    bool by_pixel = job->dataset.task.target.kind == SHAPE_IMAGE;
    Event *event = event_new(EVENT_EVALUATION);
    EvaluationEvent *evaluation = &event->evaluation;
    evaluation->step = engine->position.steps;
    evaluation->samples = subset.count;
    evaluation->classes = empty_scores(&job->dataset);
    schema_set_text(&evaluation->counts, by_pixel ? "pixels" : "positions");
    for (int label = 0; label < evaluation->classes.count; label++) {
        ClassScore *score = &evaluation->classes.items[label];
        read_tally(engine->tally, label, score);
        if (by_pixel && !isnan(tally_iou(engine->tally, label))) {
            score->iou = some_number(tally_iou(engine->tally, label));
        }
    }
    if (by_pixel) {
        evaluation->scores.miou =
            some_number(tally_mean_iou(engine->tally, model_tally_classes(&job->model)));
    }
    return event;
}

static void describe_classes(const Predictions *predictions, EvaluationEvent *evaluation)
{
    evaluation->classes = score_classes(predictions);
    if (predictions->dataset->task.input.kind == SHAPE_IMAGE) {
        evaluation->mistakes = find_mistakes(predictions);
    }
}

static int by_magnitude(const void *a, const void *b)
{
    float first = fabsf(*(const float *)a);
    float second = fabsf(*(const float *)b);
    return (first > second) - (first < second);
}

static ErrorSpread *describe_errors(float *errors, int count, double units)
{
    qsort(errors, (size_t)count, sizeof *errors, by_magnitude);
    double reach = fmax(fabsf(errors[(int)(0.99 * (count - 1))]), 1e-30);
    double sum = 0;
    double squares = 0;
    IntegerList histogram = zero_counts(ERROR_BINS);
    for (int i = 0; i < count; i++) {
        sum += errors[i];
        squares += (double)errors[i] * errors[i];
        histogram
            .items[(int)fmax(0, fmin((errors[i] / reach + 1) / 2 * ERROR_BINS, ERROR_BINS - 1))]++;
    }

    ErrorSpread *spread = NEW(ErrorSpread);
    spread->histogram = histogram;
    spread->reach = units * reach;
    spread->bias = units * sum / count;
    spread->rms = units * sqrt(squares / count);
    spread->median = units * fabsf(errors[count / 2]);
    spread->p90 = units * fabsf(errors[(int)(0.9 * (count - 1))]);
    spread->worst = units * fabsf(errors[count - 1]);
    return spread;
}

/* Errors from all over some images, since a prediction holds only that of the first pixel. */
typedef struct {
    const Samples *samples;
    Subset subset;
    uint32_t position;
    int each; /* errors from one image */
    float *errors;
} PixelErrors;

static void take_pixel_errors(void *receiver, const float *outputs, int samples)
{
    PixelErrors *taken = receiver;
    int64_t size = shape_size(taken->samples->task.target);
    for (int sample = 0; sample < samples; sample++, taken->position++, outputs += size) {
        const float *targets =
            taken->samples->targets + subset_sample(taken->subset, taken->position) * size;
        for (int i = 0; i < taken->each; i++) {
            int64_t at = taken->each < size ? random_bits(taken->position, (uint32_t)i) % size : i;
            *taken->errors++ = outputs[at] - targets[at];
        }
    }
}

/* It evaluates one batch again. */
static Event *describe_pixel_errors(Engine *engine, Subset subset, Error *error)
{
    const Dataset *dataset = &engine->job->dataset;
    subset.count = (uint32_t)smaller(subset.count, engine_evaluation_batch(engine));
    int each = (int)clamped(MAX_PREDICTIONS / subset.count, 1, shape_size(dataset->task.target));
    int count = each * (int)subset.count;
    float *errors = memory_new((size_t)count, sizeof *errors);
    PixelErrors taken = {&dataset->parts[subset.part], subset, .each = each, .errors = errors};
    Event *event = NULL;
    Score unused;
    if (engine_evaluate(engine, subset, &(OutputSink){take_pixel_errors, &taken}, &unused, error)) {
        event = event_new(EVENT_EVALUATION);
        event->evaluation.step = engine->position.steps;
        event->evaluation.samples = subset.count;
        event->evaluation.errors = describe_errors(errors, count, dataset->target_scale);
    }
    free(errors);
    return event;
}

/* A vocabulary is too large to score class by class. */
static Event *describe_text(const Engine *engine, Subset subset)
{
    Event *event = event_new(EVENT_EVALUATION);
    event->evaluation.step = engine->position.steps;
    event->evaluation.samples = subset.count;
    schema_set_text(&event->evaluation.counts, "tokens");
    return event;
}

Event *insight_evaluation(Engine *engine, Subset subset, Error *error)
{
    const Dataset *dataset = &engine->job->dataset;
    if (dataset->task.is_text) {
        return describe_text(engine, subset);
    }
    if (dataset->task.classes == 0 && engine->job->model.objective.classifies) {
        return insight_labels(engine, subset, error);
    }
    if (engine->tally) {
        return describe_tally(engine, subset);
    }
    if (dataset->task.classes == 0 && dataset->task.target.kind == SHAPE_IMAGE) {
        return describe_pixel_errors(engine, subset, error);
    }
    int count = (int)smaller(subset.count, MAX_PREDICTIONS);
    float *values = memory_new((size_t)count, sizeof *values);
    Event *event = NULL;

    if (engine_read_predictions(engine, values, count, error)) {
        event = event_new(EVENT_EVALUATION);
        event->evaluation.step = engine->position.steps;
        event->evaluation.samples = count;
        if (dataset->task.classes > 0) {
            describe_classes(&(Predictions){dataset, subset, values, count}, &event->evaluation);
        } else {
            event->evaluation.errors = describe_errors(values, count, dataset->target_scale);
        }
    }
    free(values);
    return event;
}
