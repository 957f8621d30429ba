#include "score/scorer.h"

enum {
    MAX_QUICK_LABELS = 512,     /* in a sample */
    MAX_QUICK_RANKINGS = 32,    /* likewise */
    MAX_RANKED_CASES = 1 << 26, /* beyond that many a sample, over all classes or labels */
    MAX_KNOWN_TRUTHS = 1 << 22,
};

Scorer *scorer_new(const Model *model, const Dataset *dataset)
{
    Scorer *scorer = NEW(Scorer);
    Targets targets = targets_of(model, dataset);
    *scorer = (Scorer){.model = model, .targets = targets};
    size_t columns = (size_t)targets.columns;
    scorer->room = memory_new((size_t)targets.size + columns, sizeof *scorer->room);
    if (targets.kind == TARGETS_VALUES) {
        scorer->sums = memory_new(columns, sizeof *scorer->sums);
        scorer->pairs = memory_new(MAX_KEPT_PAIRS, sizeof *scorer->pairs);
    } else if (targets.kind != TARGETS_TOKENS) {
        scorer->tally = memory_new(tally_bytes(targets.columns), 1);
        scorer->rankings = memory_new(columns, sizeof *scorer->rankings);
    }
    return scorer;
}

void scorer_free(Scorer *scorer)
{
    if (!scorer) {
        return;
    }
    block_free(&scorer->keys);
    block_free(&scorer->truths);
    free(scorer->room);
    free(scorer->sums);
    free(scorer->pairs);
    free(scorer->tally);
    free(scorer->rankings);
    free(scorer);
}

bool scorer_takes_outputs(const Scorer *scorer, ScoringDepth depth)
{
    const Targets *targets = &scorer->targets;
    bool is_thorough = depth == SCORING_THOROUGH;
    switch (targets->kind) {
    case TARGETS_CLASSES:
        return targets->size == 1 && (is_thorough || model_tally_classes(scorer->model) == 0);
    case TARGETS_LABELS:
        return is_thorough || targets->size <= MAX_QUICK_LABELS;
    case TARGETS_VALUES:
        return is_thorough || !targets->are_pooled;
    default:
        return false;
    }
}

/* ---- Beginning ---- */

static int64_t cases_in_column(const Scorer *scorer)
{
    return scorer->subset.count * shape_rows(scorer->model->task.target);
}

/* Of two classes, only the second is ranked. */
static Range columns_to_rank(const Scorer *scorer, ScoringDepth depth)
{
    const Task *task = &scorer->model->task;
    if (!scorer->takes_outputs || !scorer->rankings || task->target.kind == SHAPE_IMAGE) {
        return (Range){0};
    }
    Range columns = {task->classes == 2, task->classes ? task->classes : scorer->targets.columns};
    int64_t in_sample = (columns.end - columns.begin) * shape_rows(task->target);
    bool is_affordable =
        in_sample <= MAX_QUICK_RANKINGS ||
        (depth == SCORING_THOROUGH && in_sample * scorer->subset.count <= MAX_RANKED_CASES);
    return is_affordable ? columns : (Range){0};
}

/* Room for one more ranking comes last, to sort in. */
static bool begin_rankings(Scorer *scorer, ScoringDepth depth, Error *error)
{
    Range ranked = scorer->ranked = columns_to_rank(scorer, depth);
    int64_t room = cases_in_column(scorer);
    size_t bytes = (size_t)((ranked.end - ranked.begin + 1) * room) * sizeof(uint32_t);
    if (ranked.end > 0 && bytes > scorer->keys.bytes) {
        block_free(&scorer->keys);
        if (!block_allocate(&scorer->keys, bytes, "working out the AUC", error)) {
            scorer->ranked = (Range){0};
            return false;
        }
    }
    for (int64_t column = ranked.begin; column < ranked.end; column++) {
        uint32_t *keys = (uint32_t *)scorer->keys.data + (column - ranked.begin) * room;
        scorer->rankings[column] = (Ranking){.keys = keys, .room = room};
    }
    return true;
}

static bool is_known(const Scorer *scorer)
{
    Subset a = scorer->known;
    Subset b = scorer->subset;
    return a.count > 0 && a.part == b.part && a.first == b.first && a.count == b.count &&
           subset_sample(a, 0) == subset_sample(b, 0) &&
           subset_sample(a, a.count - 1) == subset_sample(b, b.count - 1);
}

static bool learn_targets(Scorer *scorer, Error *error)
{
    const Targets *targets = &scorer->targets;
    Subset subset = scorer->subset;
    size_t bytes = (size_t)targets->size * sizeof(float);
    block_free(&scorer->truths);
    scorer->known = (Subset){0};
    if (targets->are_pooled && scorer->model->objective.kind == LOSS_MSE) {
        scorer->variance = (ValueSums){0};
        value_sums_add_constant(&scorer->variance, targets, subset, &(double){0});
    } else if (scorer->takes_outputs && subset.count * targets->size <= MAX_KNOWN_TRUTHS) {
        if (!block_allocate(&scorer->truths, subset.count * bytes, "the targets", error)) {
            return false;
        }
        for (uint32_t position = 0; position < subset.count; position++) {
            memcpy((char *)scorer->truths.data + position * bytes,
                   targets_read(targets, subset, position, scorer->room), bytes);
        }
    }
    scorer->known = subset;
    return true;
}

bool scorer_begin(Scorer *scorer, Subset subset, ScoringDepth depth, Error *error)
{
    int columns = scorer->targets.columns;
    scorer->subset = subset;
    scorer->takes_outputs = scorer_takes_outputs(scorer, depth);
    scorer->taken = 0;
    scorer->all_right = 0;
    scorer->pair_count = 0;
    if (scorer->tally) {
        memset(scorer->tally, 0, tally_bytes(columns));
    }
    if (scorer->sums) {
        memset(scorer->sums, 0, (size_t)columns * sizeof *scorer->sums);
    }
    return begin_rankings(scorer, depth, error) &&
           (depth == SCORING_THOROUGH || subset.count == 0 || is_known(scorer) ||
            learn_targets(scorer, error));
}

/* ---- Taking outputs ---- */

static int largest_of(const float *outputs, int count)
{
    int best = 0;
    for (int i = 1; i < count; i++) {
        best = outputs[i] > outputs[best] ? i : best;
    }
    return best;
}

/* Each class's odds against the rest. They rank as its probability does, and unlike that they keep
 * their digits when it is close to 1. */
static const float *find_odds(const float *logits, int count, int best, float *odds)
{
    float rest = 0;
    for (int i = 0; i < count; i++) {
        odds[i] = i == best ? 0 : expf(logits[i] - logits[best]);
        rest += odds[i];
    }
    for (int i = 0; i < count; i++) {
        odds[i] /= 1 + (rest - odds[i]);
    }
    odds[best] = 1 / rest;
    return odds;
}

static void take_class(Scorer *scorer, const float *outputs, int label)
{
    Objective objective = scorer->model->objective;
    int columns = scorer->targets.columns;
    bool has_softmax = objective.kind == LOSS_CROSS_ENTROPY;
    int predicted = objective.one_hot ? largest_of(outputs, columns)
                                      : outputs[0] > (objective.kind == LOSS_BCE ? 0.0f : 0.5f);
    tally_add_class(scorer->tally, label, predicted, 1);
    if (scorer->ranked.end == 0) {
        return;
    }
    if (!objective.one_hot || (columns == 2 && has_softmax)) {
        float confidence = objective.one_hot ? outputs[1] - outputs[0] : outputs[0];
        ranking_add(&scorer->rankings[1], confidence, label == 1);
        return;
    }
    const float *confidences =
        has_softmax ? find_odds(outputs, columns, predicted, scorer->room) : outputs;
    for (int64_t column = scorer->ranked.begin; column < scorer->ranked.end; column++) {
        ranking_add(&scorer->rankings[column], confidences[column], column == label);
    }
}

static void take_labels(Scorer *scorer, const float *logits, const float *truths)
{
    bool all_right = true;
    for (int64_t row = 0; row < scorer->targets.size; row += scorer->targets.columns) {
        for (int column = 0; column < scorer->targets.columns; column++) {
            bool is_true = label_is_yes(truths[row + column]);
            bool is_predicted = logits[row + column] > 0;
            tally_add_label(scorer->tally, column, is_true, is_predicted, 1);
            all_right &= is_true == is_predicted;
            if (scorer->ranked.end > 0) {
                ranking_add(&scorer->rankings[column], logits[row + column], is_true);
            }
        }
    }
    scorer->all_right += all_right;
}

/* From every so many samples. Pooled values give several, from all over a sample. */
static void keep_pairs(Scorer *scorer, const float *outputs, const float *truths)
{
    const Targets *targets = &scorer->targets;
    uint32_t samples = scorer->subset.count;
    int64_t rows = targets->size / targets->columns;
    int64_t each = clamped(MAX_KEPT_PAIRS / samples, 1, rows);
    if (scorer->taken % (uint32_t)divide_up(samples, MAX_KEPT_PAIRS) != 0) {
        return;
    }
    for (int64_t i = 0; i < each; i++) {
        int64_t row = each < rows ? random_bits(scorer->taken, (uint32_t)i) % rows : i;
        scorer->pairs[scorer->pair_count++] =
            (ValuePair){(float)targets_units(targets, truths[row * targets->columns], 0),
                        (float)targets_units(targets, outputs[row * targets->columns], 0)};
    }
}

static void take_values(Scorer *scorer, const float *outputs, const float *truths)
{
    const Targets *targets = &scorer->targets;
    for (int64_t row = 0; row < targets->size; row += targets->columns) {
        for (int column = 0; column < targets->columns; column++) {
            value_sums_add(&scorer->sums[column],
                           targets_units(targets, outputs[row + column], column),
                           targets_units(targets, truths[row + column], column));
        }
    }
    keep_pairs(scorer, outputs, truths);
}

void scorer_take(void *receiver, const float *outputs, int samples)
{
    Scorer *scorer = receiver;
    const Targets *targets = &scorer->targets;
    const float *known = is_known(scorer) ? scorer->truths.data : NULL;
    int64_t size = shape_size(model_output(scorer->model));
    for (int i = 0; i < samples; i++, outputs += size, scorer->taken++) {
        const float *truths =
            known ? known + scorer->taken * targets->size
                  : targets_read(targets, scorer->subset, scorer->taken, scorer->room);
        if (targets->kind == TARGETS_VALUES) {
            take_values(scorer, outputs, truths);
        } else if (targets->kind == TARGETS_LABELS) {
            take_labels(scorer, outputs, truths);
        } else if (*truths != IGNORED_LABEL) {
            take_class(scorer, outputs, (int)*truths);
        }
    }
}

/* ---- Finishing ---- */

const Ranking *scorer_ranking(const Scorer *scorer, int column)
{
    bool is_ranked = column >= scorer->ranked.begin && column < scorer->ranked.end;
    return is_ranked && ranking_has_both(&scorer->rankings[column]) ? &scorer->rankings[column]
                                                                    : NULL;
}

static OptionalNumber find_mean_area(Scorer *scorer)
{
    Range ranked = scorer->ranked;
    double sum = 0;
    int count = 0;
    for (int column = (int)ranked.begin; column < ranked.end; column++) {
        if (scorer_ranking(scorer, column)) {
            uint32_t *keys = scorer->keys.data;
            ranking_sort(&scorer->rankings[column],
                         keys + (ranked.end - ranked.begin) * cases_in_column(scorer));
            sum += ranking_area(&scorer->rankings[column]);
            count++;
        }
    }
    return count > 0 ? some_number(sum / count) : (OptionalNumber){0};
}

/* Without outputs, a loss of squared errors still tells all that RMSE and R² need. */
static Scores score_pooled_values(const Scorer *scorer, BackendMeans means)
{
    Scores scores = {0};
    if (scorer->model->objective.kind == LOSS_MSE) {
        ValueSums sums = scorer->variance;
        sums.squared = means.loss * (double)sums.count;
        scores = value_scores(&sums, 1);
    }
    scores.mae = some_number(means.metric);
    return scores;
}

Scores scorer_finish(Scorer *scorer, BackendMeans means)
{
    const Targets *targets = &scorer->targets;
    Scores scores = {.accuracy = some_number(means.metric)};
    if (targets->kind == TARGETS_TOKENS) {
        scores.perplexity = some_number(exp(means.loss));
    } else if (targets->kind == TARGETS_VALUES) {
        scores = scorer->takes_outputs ? value_scores(scorer->sums, targets->columns)
                                       : score_pooled_values(scorer, means);
    } else if (targets->kind == TARGETS_CLASSES || scorer->takes_outputs) {
        scores = tally_scores(scorer->tally, targets, scorer->subset.count);
        scores.auc = find_mean_area(scorer);
    }
    scorer->scores = scores;
    return scores;
}
