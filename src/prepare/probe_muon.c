/* With N its shorter side and L its longer, the matrix is U S V, or that transposed. V (N, L) has
 * the first rows of the fourth cosine transform. U (N, N) turns each row towards the one that is as
 * far from the other end. */
#include "prepare/probe_muon.h"

#include "ops/update.h"

#include <stdlib.h>

#define TURN_COSINE 0.8
#define TURN_SINE 0.6

/* Far enough apart that a matrix which is only scaled cannot pass for an orthogonalised one. */
#define LEAST_SINGULAR_VALUE 0.25f
#define GREATEST_SINGULAR_VALUE 1.5f

static int64_t longer_side(HiddenMatrix matrix)
{
    return larger(matrix.rows, matrix.columns);
}

static int64_t period_of(HiddenMatrix matrix)
{
    return 8 * longer_side(matrix);
}

KnownMatrix known_matrix_make(HiddenMatrix matrix)
{
    int order = hidden_matrix_order(matrix);
    int64_t period = period_of(matrix);
    double length = (double)longer_side(matrix);
    KnownMatrix known = {matrix, memory_new((size_t)order, sizeof(double)),
                         memory_new((size_t)period, sizeof(double))};
    for (int i = 0; i < order; i++) {
        known.singular_values[i] =
            sqrt(length) * random_between((uint32_t)matrix.offset, (uint32_t)i,
                                          LEAST_SINGULAR_VALUE, GREATEST_SINGULAR_VALUE);
    }
    for (int64_t i = 0; i < period; i++) {
        known.cosines[i] = sqrt(2 / length) * cos(2 * M_PI * (double)i / (double)period);
    }
    return known;
}

void known_matrix_free(KnownMatrix *known)
{
    free(known->singular_values);
    free(known->cosines);
    *known = (KnownMatrix){0};
}

void known_matrix_orthogonalise(KnownMatrix *known)
{
    int order = hidden_matrix_order(known->matrix);
    double *values = known->singular_values;
    double squares = 0;
    for (int i = 0; i < order; i++) {
        squares += values[i] * values[i];
    }
    for (int i = 0; i < order; i++) {
        values[i] = update_plain_singular_value(values[i] / sqrt(squares));
    }
}

/* Of S V. */
static double unturned_at(const KnownMatrix *known, int64_t row, int64_t column)
{
    int64_t phase = (2 * row + 1) * (2 * column + 1) % period_of(known->matrix);
    return known->singular_values[row] * known->cosines[phase];
}

double known_matrix_at(const KnownMatrix *known, int64_t index)
{
    HiddenMatrix matrix = known->matrix;
    bool is_tall = matrix.rows > matrix.columns;
    int64_t row = is_tall ? index % matrix.columns : index / matrix.columns;
    int64_t column = is_tall ? index / matrix.columns : index % matrix.columns;
    int64_t partner = hidden_matrix_order(matrix) - 1 - row;
    if (partner == row) {
        return unturned_at(known, row, column);
    }
    return TURN_COSINE * unturned_at(known, row, column) +
           (row < partner ? TURN_SINE : -TURN_SINE) * unturned_at(known, partner, column);
}
