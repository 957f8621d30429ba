#include "events/folds.h"

static const Field fold_scores_fields[] = {
    {"val_loss", MEMBER(FoldScores, val_loss), FIELD_NUMBER},
    {"", MEMBER(FoldScores, scores), FIELD_MERGED, &val_scores_schema},
    {0},
};
static const Schema fold_scores_schema = {NULL, sizeof(FoldScores), fold_scores_fields};

static const Field fold_result_fields[] = {
    {"val_samples", MEMBER(FoldResult, val_samples), FIELD_INTEGER},
    {"epoch", MEMBER(FoldResult, epoch), FIELD_INTEGER},
    {"", MEMBER(FoldResult, kept), FIELD_MERGED, &fold_scores_schema},
    {0},
};
static const Schema fold_result_schema = {NULL, sizeof(FoldResult), fold_result_fields};

static const Field folds_fields[] = {
    {"folds", MEMBER(FoldsEvent, folds), FIELD_LIST, &fold_result_schema},
    {"mean", MEMBER(FoldsEvent, mean), FIELD_OBJECT, &fold_scores_schema},
    {"deviation", MEMBER(FoldsEvent, deviation), FIELD_OBJECT, &fold_scores_schema},
    {"keeps_best", MEMBER(FoldsEvent, keeps_best), FIELD_MARK},
    {0},
};
const Schema folds_schema = {"folds", sizeof(FoldsEvent), folds_fields};

/* Welford's running mean, and sum of squared distances from it. */
typedef struct {
    int count;
    double mean;
    double squares;
} Spread;

static void spread_add(Spread *spread, double value)
{
    double distance = value - spread->mean;
    spread->mean += distance / ++spread->count;
    spread->squares += distance * (value - spread->mean);
}

static double spread_deviation(const Spread *spread)
{
    return sqrt(spread->squares / (spread->count - 1));
}

void folds_sum_up(FoldsEvent *folds)
{
    Spread loss = {0};
    Spread scores[SCORE_KIND_COUNT] = {0};
    for (int fold = 0; fold < folds->folds.count; fold++) {
        const FoldScores *own = &folds->folds.items[fold].kept;
        spread_add(&loss, own->val_loss);
        for (ScoreKind kind = 0; kind < SCORE_KIND_COUNT; kind++) {
            spread_add(&scores[kind], scores_get(&own->scores, kind).value);
        }
    }
    folds->mean = (FoldScores){.val_loss = loss.mean};
    folds->deviation = (FoldScores){.val_loss = spread_deviation(&loss)};
    for (ScoreKind kind = 0; kind < SCORE_KIND_COUNT; kind++) {
        if (isfinite(scores[kind].mean)) {
            scores_set(&folds->mean.scores, kind, scores[kind].mean);
            scores_set(&folds->deviation.scores, kind, spread_deviation(&scores[kind]));
        }
    }
}

/* `deviation` may be NULL. */
static void append_scores(Phrase *line, const FoldScores *values, const FoldScores *deviation)
{
    TEXT_APPEND(line->text, "  val_loss %s", text_measure(values->val_loss).text);
    if (deviation) {
        TEXT_APPEND(line->text, " (sd %s)", text_measure(deviation->val_loss).text);
    }
    for (ScoreKind kind = 0; kind < SCORE_KIND_COUNT; kind++) {
        NamedScore score = scores_get(&values->scores, kind);
        if (score.name) {
            TEXT_APPEND(line->text, "  val_%s %s", score.name, score_text(score).text);
        }
        if (score.name && deviation) {
            TEXT_APPEND(line->text, " (sd %s)",
                        score_text(scores_get(&deviation->scores, kind)).text);
        }
    }
}

Phrase folds_line(const FoldsEvent *folds, int fold)
{
    Phrase line;
    TEXT_FORMAT(line.text, "fold %d/%d", fold + 1, folds->folds.count);
    const FoldResult *result = &folds->folds.items[fold];
    append_scores(&line, &result->kept, NULL);
    TEXT_APPEND(line.text, "  (%s samples, epoch %lld)", text_count(result->val_samples).text,
                (long long)result->epoch);
    return line;
}

Phrase folds_summary(const FoldsEvent *folds)
{
    Phrase line;
    TEXT_FORMAT(line.text, "mean of %d folds", folds->folds.count);
    append_scores(&line, &folds->mean, &folds->deviation);
    return line;
}
