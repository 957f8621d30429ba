/* What a finished scoring says beyond its scores. */
#ifndef SCORE_DETAILS_H
#define SCORE_DETAILS_H

#include "score/scorer.h"

enum {
    MAX_SCORED_CLASSES = 1000 /* that are listed */
};

/* Fills in all but the step, the epoch and the mistakes, with fresh allocations. For labels and
 * values, the scorer must have taken outputs. */
void scorer_describe(const Scorer *scorer, EvaluationEvent *evaluation);

#endif
