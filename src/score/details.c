#include "score/details.h"

enum {
    ERROR_BINS = 21,
    ROC_STEPS = 100,
    MAX_PLOTTED_PAIRS = 500,
};

static IntegerList zero_counts(int count)
{
    return (IntegerList){memory_new((size_t)count + 1, sizeof(int64_t)), count};
}

static Detection detection_of(const Scorer *scorer, int column)
{
    Detection detection = tally_detection(scorer->tally, column);
    const Ranking *ranking = scorer_ranking(scorer, column);
    if (ranking) {
        detection.auc = some_number(ranking_area(ranking));
    }
    return detection;
}

/* A table's column, or else the channel's number. */
static const char *new_target_name(const Scorer *scorer, int column)
{
    const char *name = dataset_target_name(scorer->targets.dataset, column);
    return name ? memory_copy_text(name) : memory_format("%d", column);
}

static ClassScore describe_class(const Scorer *scorer, int label, int confusions)
{
    const TallyCount *tally = scorer->tally;
    ClassScore score = {.right = tally_count(tally, label, TALLY_FOUND),
                        .predicted_as = zero_counts(confusions),
                        .detection = detection_of(scorer, label)};
    schema_set_text(&score.name, dataset_class_name(scorer->targets.dataset, label));
    score.samples = score.right + tally_count(tally, label, TALLY_MISSED);
    for (int i = 0; i < confusions; i++) {
        score.predicted_as.items[i] =
            i == label ? score.right : (int64_t)tally[tally_confusion(label, i)];
    }
    if (scorer->scores.miou.is_present && !isnan(tally_iou(tally, label))) {
        score.iou = some_number(tally_iou(tally, label));
    }
    return score;
}

static void describe_classes(const Scorer *scorer, EvaluationEvent *evaluation)
{
    const Task *task = &scorer->model->task;
    int count = (int)smaller(task->classes, MAX_SCORED_CLASSES);
    evaluation->classes = (ClassScoreList){memory_new((size_t)count, sizeof(ClassScore)), count};
    for (int label = 0; label < count; label++) {
        evaluation->classes.items[label] =
            describe_class(scorer, label, count <= MAX_CONFUSION_CLASSES ? count : 0);
    }
    if (task_has_dense_classes(task)) {
        schema_set_text(&evaluation->counts,
                        task->target.kind == SHAPE_IMAGE ? "pixels" : "positions");
    }
}

static void describe_labels(const Scorer *scorer, EvaluationEvent *evaluation)
{
    int count = (int)smaller(scorer->targets.columns, MAX_SCORED_CLASSES);
    int64_t cases = scorer->subset.count * shape_rows(scorer->model->task.target);
    evaluation->all_right = some_integer(scorer->all_right);
    evaluation->labels = (LabelScoreList){memory_new((size_t)count, sizeof(LabelScore)), count};
    for (int label = 0; label < count; label++) {
        int64_t found = tally_count(scorer->tally, label, TALLY_FOUND);
        int64_t missed = tally_count(scorer->tally, label, TALLY_MISSED);
        int64_t invented = tally_count(scorer->tally, label, TALLY_INVENTED);
        evaluation->labels.items[label] = (LabelScore){
            .name = new_target_name(scorer, label),
            .cases = cases,
            .right = cases - missed - invented,
            .positives = found + missed,
            .predicted = found + invented,
            .found = found,
            .detection = detection_of(scorer, label),
        };
    }
}

/* It starts at the origin. */
static PlotPointList describe_roc(const Scorer *scorer)
{
    PlotPointList curve = {memory_new(ROC_STEPS + 2, sizeof(PlotPoint)), ROC_STEPS + 2};
    for (int i = 0; i <= ROC_STEPS; i++) {
        double mistaken = (double)i / ROC_STEPS;
        double found = 0;
        int count = 0;
        for (int column = 0; column < scorer->ranked.end; column++) {
            const Ranking *ranking = scorer_ranking(scorer, column);
            found += ranking ? ranking_found_at(ranking, mistaken) : 0;
            count += ranking != NULL;
        }
        curve.items[i + 1] = (PlotPoint){mistaken, found / count};
    }
    return curve;
}

static int by_magnitude(const void *a, const void *b)
{
    float first = fabsf(*(const float *)a);
    float second = fabsf(*(const float *)b);
    return (first > second) - (first < second);
}

static ErrorSpread *describe_errors(const ValuePair *pairs, int count)
{
    float *errors = memory_new((size_t)count, sizeof *errors);
    for (int i = 0; i < count; i++) {
        errors[i] = pairs[i].predicted - pairs[i].truth;
    }
    qsort(errors, (size_t)count, sizeof *errors, by_magnitude);

    ErrorSpread *spread = NEW(ErrorSpread);
    *spread = (ErrorSpread){.histogram = zero_counts(ERROR_BINS),
                            .reach = fmax(fabsf(errors[(int)(0.99 * (count - 1))]), 1e-30),
                            .median = fabsf(errors[count / 2]),
                            .p90 = fabsf(errors[(int)(0.9 * (count - 1))]),
                            .worst = fabsf(errors[count - 1])};
    double squares = 0;
    for (int i = 0; i < count; i++) {
        double bin = (errors[i] / spread->reach + 1) / 2 * ERROR_BINS;
        spread->histogram.items[(int)fmax(0, fmin(bin, ERROR_BINS - 1))]++;
        spread->bias += (double)errors[i] / count;
        squares += (double)errors[i] * errors[i];
    }
    spread->rms = sqrt(squares / count);
    free(errors);
    return spread;
}

static PlotPointList describe_pairs(const ValuePair *pairs, int count)
{
    int plotted = (int)smaller(count, MAX_PLOTTED_PAIRS);
    PlotPointList points = {memory_new((size_t)plotted, sizeof(PlotPoint)), plotted};
    for (int i = 0; i < plotted; i++) {
        ValuePair pair = pairs[i * count / plotted];
        points.items[i] = (PlotPoint){pair.truth, pair.predicted};
    }
    return points;
}

static void describe_values(const Scorer *scorer, EvaluationEvent *evaluation)
{
    int count = scorer->targets.columns;
    evaluation->errors = describe_errors(scorer->pairs, scorer->pair_count);
    evaluation->pairs = describe_pairs(scorer->pairs, scorer->pair_count);
    if (count == 1) {
        return;
    }
    evaluation->targets = (TargetScoreList){memory_new((size_t)count, sizeof(TargetScore)), count};
    for (int column = 0; column < count; column++) {
        evaluation->targets.items[column] =
            (TargetScore){new_target_name(scorer, column), value_scores(&scorer->sums[column], 1)};
    }
}

void scorer_describe(const Scorer *scorer, EvaluationEvent *evaluation)
{
    evaluation->samples = scorer->subset.count;
    evaluation->scores = scorer->scores;
    if (scorer->scores.auc.is_present) {
        evaluation->roc = describe_roc(scorer);
    }
    switch (scorer->targets.kind) {
    case TARGETS_TOKENS: /* a vocabulary is too large to score class by class */
        schema_set_text(&evaluation->counts, "tokens");
        break;
    case TARGETS_CLASSES:
        describe_classes(scorer, evaluation);
        break;
    case TARGETS_LABELS:
        describe_labels(scorer, evaluation);
        break;
    case TARGETS_VALUES:
        describe_values(scorer, evaluation);
        break;
    }
}
