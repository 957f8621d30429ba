/* From counts and sums to scores, by scikit-learn's definitions and defaults. */
#ifndef SCORE_SUMS_H
#define SCORE_SUMS_H

#include "events/view_events.h"
#include "score/targets.h"

/* ---- Classes and labels, each of which has its outcomes in a tally ---- */

void tally_add_class(TallyCount *tally, int label, int predicted, TallyCount count);
void tally_add_label(TallyCount *tally, int label, bool is_true, bool is_predicted,
                     TallyCount count);

static inline int64_t tally_count(const TallyCount *tally, int column, TallyOutcome outcome)
{
    return (int64_t)tally[tally_place(column, outcome)];
}

/* All but its AUC. */
Detection tally_detection(const TallyCount *tally, int column);

/* Accuracy, F1 and mIoU over so many samples. */
Scores tally_scores(const TallyCount *tally, const Targets *targets, int64_t samples);

/* ---- Values ---- */

/* Of one target. It starts zeroed. */
typedef struct {
    int64_t count;
    double absolute; /* these two are of errors */
    double squared;
    double origin; /* the first truth, from which these two measure all, to keep their digits */
    double truths;
    double squared_truths;
} ValueSums;

static inline void value_sums_add(ValueSums *sums, double predicted, double truth)
{
    sums->origin = sums->count++ == 0 ? truth : sums->origin;
    sums->absolute += fabs(predicted - truth);
    sums->squared += (predicted - truth) * (predicted - truth);
    sums->truths += truth - sums->origin;
    sums->squared_truths += (truth - sums->origin) * (truth - sums->origin);
}

/* MAE, RMSE and R², each as the mean over so many targets. */
Scores value_scores(const ValueSums *sums, int targets);

/* Adds the errors of giving each sample the same `answers`, of which there is one for each column.
 */
void value_sums_add_constant(ValueSums *sums, const Targets *targets, Subset subset,
                             const double *answers);

#endif
