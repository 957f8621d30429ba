/* Clipping and the optimizers, from the pseudocode in torch.optim's documentation. */
#include "reference/reference.h"

static double clipping_factor(const Descent *descent, const double *gradient, int64_t count)
{
    double norm = sqrt(reference_dot(gradient, gradient, (int)count));
    return descent->clip_norm > 0 ? fmin(1, descent->clip_norm / (norm + CLIP_EPSILON)) : 1;
}

void reference_update(const Descent *descent, Variable parameters, double *moments, int64_t count)
{
    double clipping = clipping_factor(descent, parameters.gradient, count);
    double momentum = descent->momentum;
    double first_mass = 1 - pow(momentum, (double)descent->number);
    double second_mass = 1 - pow(ADAM_SECOND_BETA, (double)descent->number);
    bool decoupled = descent->optimizer == OPTIMIZER_ADAMW;

    for (int64_t i = 0; i < count; i++) {
        double *first = &moments[i];
        double *second = &moments[count + i];
        double decay = descent->weight_decay * parameters.values[i];
        double gradient = clipping * parameters.gradient[i] + (decoupled ? 0 : decay);
        double direction = 0;

        if (descent->optimizer == OPTIMIZER_SGD) {
            *first = momentum * *first + gradient;
            direction = *first;
        } else if (descent->optimizer == OPTIMIZER_RMSPROP) {
            *second = RMSPROP_ALPHA * *second + (1 - RMSPROP_ALPHA) * gradient * gradient;
            *first = momentum * *first + gradient / (sqrt(*second) + OPTIMIZER_EPSILON);
            direction = *first;
        } else {
            *first = momentum * *first + (1 - momentum) * gradient;
            *second = ADAM_SECOND_BETA * *second + (1 - ADAM_SECOND_BETA) * gradient * gradient;
            direction = *first / first_mass / (sqrt(*second / second_mass) + OPTIMIZER_EPSILON);
        }
        parameters.values[i] -= descent->rate * (direction + (decoupled ? decay : 0));
    }
}
