/* The optimizers' formulas for one parameter, as PyTorch defines them. */
#ifndef BASE_UPDATE_H
#define BASE_UPDATE_H

#include "base/step.h"

/* Muon scales a matrix to a norm of 1, and then takes these Newton-Schulz steps towards the nearest
 * orthogonal one: X becomes (LINEAR I + CUBIC G + QUINTIC G G) X, where G is X times its transpose.
 */
enum {
    MUON_STEPS = 5
};

#define MUON_LINEAR 3.4445
#define MUON_CUBIC (-4.7750)
#define MUON_QUINTIC 2.0315
#define MUON_LEAST_NORM 1e-7

/* The root mean square of a typical step of AdamW at a rate of 1. */
#define MUON_STEP_SIZE 0.2

/* A parameter that Muon takes, row by row as it lies in the flat buffers. */
typedef struct {
    int64_t offset;
    int rows;
    int columns;
} HiddenMatrix;

PORTABLE int64_t hidden_matrix_size(HiddenMatrix matrix)
{
    return (int64_t)matrix.rows * matrix.columns;
}

/* Its shorter side, which is that of G. */
PORTABLE int hidden_matrix_order(HiddenMatrix matrix)
{
    return (int)smaller(matrix.rows, matrix.columns);
}

/* Muon's factor on the rate, which PyTorch calls "match_rms_adamw". */
static inline double muon_rate_factor(HiddenMatrix matrix)
{
    return MUON_STEP_SIZE * sqrt((double)larger(matrix.rows, matrix.columns));
}

/* What a direction with this norm is multiplied by. A NaN stays one. */
PORTABLE float muon_normaliser(float norm)
{
    return 1 / (norm < (float)MUON_LEAST_NORM ? (float)MUON_LEAST_NORM : norm);
}

/* Neighbours among the parameters that an update treats alike. */
typedef struct {
    Range floats;
    bool no_decay;
    bool is_orthogonalised;
} UpdateSpan;

PORTABLE UpdateRule update_rule_within(UpdateRule rule, UpdateSpan span)
{
    if (span.no_decay) {
        rule.weight_decay = 0;
    }
    if (rule.optimizer == OPTIMIZER_MUON && !span.is_orthogonalised) {
        rule.optimizer = OPTIMIZER_ADAMW;
        rule.momentum = (float)ADAM_FIRST_BETA;
    }
    return rule;
}

/* The first half of Muon's update. Returns the parameter, decayed, and leaves in `second` the
 * direction that is yet to be orthogonalised and followed. */
PORTABLE float update_direction(UpdateRule rule, float parameter, float gradient, float *first,
                                float *second)
{
    *first += (1 - rule.momentum) * (gradient - *first);
    *second = gradient + rule.momentum * (*first - gradient);
    return parameter * (1 - rule.rate * rule.weight_decay);
}

/* For any other optimizer: returns the new parameter, and advances the moments that it uses. */
PORTABLE float update_parameter(UpdateRule rule, float parameter, float gradient, float *first,
                                float *second)
{
    if (rule.optimizer == OPTIMIZER_ADAMW) {
        parameter *= 1 - rule.rate * rule.weight_decay;
    } else {
        gradient += rule.weight_decay * parameter;
    }

    if (rule.optimizer == OPTIMIZER_SGD) {
        *first = rule.momentum * *first + gradient;
        return parameter - rule.rate * *first;
    }
    if (rule.optimizer == OPTIMIZER_RMSPROP) {
        *second = (float)RMSPROP_ALPHA * *second + (float)(1 - RMSPROP_ALPHA) * gradient * gradient;
        *first = rule.momentum * *first + gradient / (sqrtf(*second) + rule.epsilon);
        return parameter - rule.rate * *first;
    }

    *first += (1 - rule.momentum) * (gradient - *first);
    *second = rule.beta2 * *second + rule.square_share * gradient * gradient;
    float deviation = sqrtf(*second) * rule.second_correction + rule.epsilon;
    return parameter - rule.rate * rule.first_correction * *first / deviation;
}

/* What gradients are multiplied by so that their norm is at most `limit`. A NaN stays one. */
PORTABLE float update_clip_scale(float limit, float norm)
{
    float scale = limit / (norm + (float)CLIP_EPSILON);
    return scale > 1 ? 1 : scale;
}

/* A share of 1 starts a new mean, whatever the old one held. */
PORTABLE float update_running_mean(float mean, float value, float share)
{
    return share >= 1 ? value : mean + share * (value - mean);
}

#endif
