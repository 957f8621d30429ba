#include "score/basis.h"

#include "score/sums.h"

#include <string.h>

enum {
    /* With more than one target in a sample, so many are enough to choose a guess by. */
    ENOUGH_TARGETS = 1 << 22
};

/* For each column: the samples of a class, the yeses of a label, or the sum of a value. */
typedef struct {
    double *sums;
    double cases; /* in each column */
} Totals;

static void add_sample(double *sums, const Targets *targets, const float *truths)
{
    if (targets->kind == TARGETS_CLASSES) {
        for (int64_t i = 0; i < targets->size; i++) {
            if (truths[i] != IGNORED_LABEL) {
                sums[(int)truths[i]]++;
            }
        }
        return;
    }
    for (int64_t row = 0; row < targets->size; row += targets->columns) {
        for (int column = 0; column < targets->columns; column++) {
            float truth = truths[row + column];
            sums[column] += targets->kind == TARGETS_LABELS ? label_is_yes(truth)
                                                            : targets_units(targets, truth, column);
        }
    }
}

/* It takes every so many samples. The caller frees the sums. */
static Totals totals_of(const Targets *targets, Subset subset, int64_t stride)
{
    Totals totals = {.sums = memory_new((size_t)targets->columns, sizeof(double))};
    float *room = memory_new((size_t)targets->size, sizeof *room);
    for (int64_t position = 0; position < subset.count; position += stride) {
        add_sample(totals.sums, targets, targets_read(targets, subset, (uint32_t)position, room));
        totals.cases += (double)targets->size / targets->columns;
    }
    free(room);
    return totals;
}

/* Targets are far quicker to read in their stored order, so where the two subsets share out a part,
 * this takes the scored samples from the whole. */
static Totals training_totals(const Targets *targets, Subset training, Subset scored)
{
    if (shape_rows(targets->dataset->task.target) > 1 || targets->are_pooled) {
        return totals_of(targets, training,
                         divide_up(training.count * targets->size, ENOUGH_TARGETS));
    }
    int64_t whole = targets->dataset->parts[training.part].count;
    if (training.part != scored.part || (int64_t)training.count + scored.count != whole) {
        return totals_of(targets, training, 1);
    }
    Totals totals = totals_of(targets, (Subset){training.part, .count = (uint32_t)whole}, 1);
    Totals others = totals_of(targets, scored, 1);
    for (int column = 0; column < targets->columns; column++) {
        totals.sums[column] -= others.sums[column];
    }
    totals.cases -= others.cases;
    free(others.sums);
    return totals;
}

static Scores guess_values(const Targets *targets, Totals trained, Subset scored)
{
    ValueSums *sums = memory_new((size_t)targets->columns, sizeof *sums);
    for (int column = 0; column < targets->columns; column++) {
        trained.sums[column] /= trained.cases;
    }
    value_sums_add_constant(sums, targets, scored, trained.sums);
    Scores scores = value_scores(sums, targets->columns);
    free(sums);
    return scores;
}

static int commonest_class(const Targets *targets, Totals totals)
{
    int commonest = 0;
    for (int column = 1; column < targets->columns; column++) {
        commonest = totals.sums[column] > totals.sums[commonest] ? column : commonest;
    }
    return commonest;
}

static Scores guess_answers(const Targets *targets, Totals trained, Subset scored)
{
    TallyCount *tally = memory_new(tally_bytes(targets->columns), 1);
    Totals truths = totals_of(targets, scored, 1);
    int commonest = commonest_class(targets, trained);
    int occurring = 0;
    bool can_rank = false;
    for (int column = 0; column < targets->columns; column++) {
        TallyCount count = (TallyCount)truths.sums[column];
        if (targets->kind == TARGETS_CLASSES) {
            tally_add_class(tally, column, commonest, count);
            occurring += count > 0;
            can_rank = occurring > 1;
        } else {
            bool says_yes = trained.sums[column] > trained.cases / 2;
            TallyCount noes = (TallyCount)llround(truths.cases) - count;
            tally_add_label(tally, column, true, says_yes, count);
            tally_add_label(tally, column, false, says_yes, noes);
            can_rank |= count > 0 && noes > 0;
        }
    }
    Scores scores = tally_scores(tally, targets, scored.count);
    if (can_rank && shape_rows(targets->dataset->task.target) == 1) {
        scores.auc = some_number(0.5); /* every case ties */
    }
    free(truths.sums);
    free(tally);
    return scores;
}

static Scores *new_baseline(const Targets *targets, Subset training, Subset scored)
{
    Totals trained = training_totals(targets, training, scored);
    Scores *baseline = NEW(Scores);
    *baseline =
        (targets->kind == TARGETS_VALUES ? guess_values : guess_answers)(targets, trained, scored);
    free(trained.sums);
    return baseline;
}

/* A dataset's YAML calls any held-out file `test`, so the file's own name has a say. */
static bool is_test_set(const Dataset *dataset, Subset scored)
{
    const char *name = path_name(text_or_empty(dataset->paths[PART_HELD_OUT]));
    bool is_named_otherwise =
        !strcasestr(name, "test") && (strcasestr(name, "val") || strcasestr(name, "dev"));
    return scored.part == PART_HELD_OUT && !dataset->synthetic &&
           !dataset->held_out_is_validation && !is_named_otherwise;
}

/* It does not depend on their order, nor on how they are prepared. */
static int64_t checksum_of(const Dataset *dataset, Subset subset)
{
    uint32_t key = random_bits((uint32_t)dataset->parts[subset.part].count, subset.part);
    uint32_t sum = 0;
    for (uint32_t position = 0; position < subset.count; position++) {
        sum += random_bits(key, subset_sample(subset, position));
    }
    return sum;
}

ScoreBasis score_basis(const Model *model, const Dataset *dataset, Subset training, Subset scored)
{
    const PixelScaling *pixels = &dataset->pixel_targets;
    ScoreBasis basis = {.is_standardised = dataset->standardised_targets > 0 ||
                                           (pixels->applies && pixels->shift[0] != 0)};
    if (scored.count == 0) {
        return basis;
    }
    Targets targets = targets_of(model, dataset);
    if (targets.kind != TARGETS_TOKENS) {
        basis.baseline = new_baseline(&targets, training, scored);
    }
    if (targets.kind != TARGETS_TOKENS && dataset->task.classes == 2) {
        schema_set_text(&basis.f1_class, dataset_class_name(dataset, 1));
    }
    basis.is_test_set = is_test_set(dataset, scored);
    basis.checksum = some_integer(checksum_of(dataset, scored));
    return basis;
}
