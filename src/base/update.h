/* The optimizers' formulas for one parameter, as PyTorch defines them. */
#ifndef BASE_UPDATE_H
#define BASE_UPDATE_H

#include "base/step.h"

/* Returns the new parameter, and advances the moments that the optimizer uses. */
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
        *first = rule.momentum * *first + gradient / (sqrtf(*second) + (float)OPTIMIZER_EPSILON);
        return parameter - rule.rate * *first;
    }

    *first += (1 - rule.momentum) * (gradient - *first);
    *second =
        (float)ADAM_SECOND_BETA * *second + (float)(1 - ADAM_SECOND_BETA) * gradient * gradient;
    float deviation = sqrtf(*second) * rule.second_correction + (float)OPTIMIZER_EPSILON;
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
