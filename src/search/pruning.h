/* Which candidates to give up early.
 *
 * Candidates are compared at the same share of their own runs, where a decaying schedule has taken
 * each as far. Even so, a high rate or a strong regulariser looks poor until late, so being behind
 * is not enough: a candidate is dropped only if it could not win by gaining as much from there on
 * as any of the leaders did. */
#ifndef SEARCH_PRUNING_H
#define SEARCH_PRUNING_H

#include "run/board.h"

/* Adds a validation to a curve that owns its points. */
void loss_curve_add(LossCurve *curve, CurvePoint point);

bool candidate_is_hopeless(const CandidateEvent *candidate, const Board *board);

#endif
