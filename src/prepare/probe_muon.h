/* Directions for Muon whose orthogonalised form is known beforehand, since working it out from a
 * large model's would take the plain path many minutes. */
#ifndef PREPARE_PROBE_MUON_H
#define PREPARE_PROBE_MUON_H

#include "base/memory.h"
#include "base/update.h"

/* A dense matrix of full rank, made from its singular values and vectors. */
typedef struct {
    HiddenMatrix matrix;
    double *singular_values;
    double *cosines; /* a whole period */
} KnownMatrix;

/* Its values are of ordinary size, and depend on its offset. */
KnownMatrix known_matrix_make(HiddenMatrix matrix);
void known_matrix_free(KnownMatrix *known);

/* Turns it into what Muon's steps make of it. */
void known_matrix_orthogonalise(KnownMatrix *known);

/* `index` counts through its rows. */
double known_matrix_at(const KnownMatrix *known, int64_t index);

#endif
