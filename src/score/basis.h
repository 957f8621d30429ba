/* What scores are to be read against: always guessing, and what kind of samples they are of. */
#ifndef SCORE_BASIS_H
#define SCORE_BASIS_H

#include "events/scores.h"
#include "score/targets.h"

/* The guess is the commonest class or answer, or the mean, among `training`. Text has no baseline.
 * The result goes to schema_release(). */
ScoreBasis score_basis(const Model *model, const Dataset *dataset, Subset training, Subset scored);

#endif
