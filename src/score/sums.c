#include "score/sums.h"

void tally_add_class(TallyCount *tally, int label, int predicted, TallyCount count)
{
    int places[MAX_TALLY_PLACES];
    int used = tally_places(label, predicted, places);
    for (int i = 0; i < used; i++) {
        tally[places[i]] += count;
    }
}

void tally_add_label(TallyCount *tally, int label, bool is_true, bool is_predicted,
                     TallyCount count)
{
    tally[tally_place(label, TALLY_FOUND)] += count * (is_true && is_predicted);
    tally[tally_place(label, TALLY_MISSED)] += count * (is_true && !is_predicted);
    tally[tally_place(label, TALLY_INVENTED)] += count * (!is_true && is_predicted);
}

static OptionalNumber share_or_zero(int64_t part, int64_t whole)
{
    return some_number(whole > 0 ? (double)part / (double)whole : 0);
}

Detection tally_detection(const TallyCount *tally, int column)
{
    int64_t found = tally_count(tally, column, TALLY_FOUND);
    int64_t labelled = found + tally_count(tally, column, TALLY_MISSED);
    int64_t predicted = found + tally_count(tally, column, TALLY_INVENTED);
    return (Detection){.precision = share_or_zero(found, predicted),
                       .recall = share_or_zero(found, labelled),
                       .f1 = share_or_zero(2 * found, labelled + predicted)};
}

static int64_t total_of(const TallyCount *tally, int columns, TallyOutcome outcome)
{
    int64_t total = 0;
    for (int column = 0; column < columns; column++) {
        total += tally_count(tally, column, outcome);
    }
    return total;
}

/* Every label counts, but a class only if it is labelled or predicted. */
static OptionalNumber f1_of(const TallyCount *tally, const Targets *targets)
{
    if (targets->dataset->task.classes == 2) {
        return tally_detection(tally, 1).f1;
    }
    double sum = 0;
    int counted = 0;
    for (int column = 0; column < targets->columns; column++) {
        sum += tally_detection(tally, column).f1.value;
        counted += targets->kind == TARGETS_LABELS || !isnan(tally_iou(tally, column));
    }
    return some_number(counted > 0 ? sum / counted : 0);
}

Scores tally_scores(const TallyCount *tally, const Targets *targets, int64_t samples)
{
    Scores scores = {.f1 = f1_of(tally, targets), .binary = targets_are_binary(targets)};
    int64_t found = total_of(tally, targets->columns, TALLY_FOUND);
    int64_t missed = total_of(tally, targets->columns, TALLY_MISSED);
    if (targets->kind == TARGETS_LABELS) {
        int64_t cases = samples * targets->size;
        int64_t wrong = missed + total_of(tally, targets->columns, TALLY_INVENTED);
        scores.accuracy = share_or_zero(cases - wrong, cases);
        return scores;
    }
    scores.accuracy = share_or_zero(found, found + missed);
    const Task *task = &targets->dataset->task;
    if (task_has_dense_classes(task) && task->target.kind == SHAPE_IMAGE) {
        scores.miou = some_number(tally_mean_iou(tally, targets->columns));
    }
    return scores;
}

/* A target that never changes is explained wholly or not at all. */
static double explained_share(const ValueSums *sums)
{
    double spread = sums->squared_truths - sums->truths * sums->truths / (double)sums->count;
    return spread > 0 ? 1 - sums->squared / spread : sums->squared == 0;
}

Scores value_scores(const ValueSums *sums, int targets)
{
    Scores scores = {.mae = some_number(0), .rmse = some_number(0), .r2 = {sums->count > 1, 0}};
    for (const ValueSums *each = sums; each < sums + targets; each++) {
        scores.mae.value += each->absolute / (double)each->count / targets;
        scores.rmse.value += sqrt(each->squared / (double)each->count) / targets;
        scores.r2.value += explained_share(each) / targets;
    }
    return scores;
}

void value_sums_add_constant(ValueSums *sums, const Targets *targets, Subset subset,
                             const double *answers)
{
    float *room = memory_new((size_t)targets->size, sizeof *room);
    for (uint32_t position = 0; position < subset.count; position++) {
        const float *truths = targets_read(targets, subset, position, room);
        for (int64_t row = 0; row < targets->size; row += targets->columns) {
            for (int column = 0; column < targets->columns; column++) {
                value_sums_add(&sums[column], answers[column],
                               targets_units(targets, truths[row + column], column));
            }
        }
    }
    free(room);
}
