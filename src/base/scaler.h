/* Dynamic loss scaling, with the defaults of PyTorch's GradScaler.
 *
 * The loss's gradient is multiplied by the scale, and so is every gradient after it. An update
 * divides that out again. If any of its gradients has overflowed, it is skipped and the scale is
 * halved; after enough updates in a row without that, the scale is doubled. */
#ifndef BASE_SCALER_H
#define BASE_SCALER_H

#include "base/step.h"

enum {
    SCALE_GROWTH_INTERVAL = 2000
};

#define FIRST_LOSS_SCALE 0x1p16f
#define GREATEST_LOSS_SCALE 0x1p24f /* so that its quotient by LEAST_LOSS_WEIGHT is finite */
#define LEAST_LOSS_SCALE 0x1p-14f   /* a run that has come to this cannot be helped by scaling */

PORTABLE bool scaler_is_on(Scaler scaler)
{
    return scaler.scale > 0;
}

PORTABLE bool scaler_has_collapsed(Scaler scaler)
{
    return scaler_is_on(scaler) && scaler.scale <= LEAST_LOSS_SCALE;
}

/* What this step's gradients are multiplied by. */
PORTABLE float scaler_factor(Scaler scaler)
{
    return scaler_is_on(scaler) ? scaler.scale : 1.0f;
}

PORTABLE void scaler_skip_update(StepInputs *inputs)
{
    Scaler *scaler = &inputs->scaler;
    scaler->scale = fmaxf(scaler->scale / 2, LEAST_LOSS_SCALE);
    scaler->calm_updates = 0;
    scaler->skipped_updates++;
    inputs->average_share = 0;
}

/* 1 - beta^t, from 1 - beta. */
PORTABLE float adam_bias(float share, int64_t updates)
{
    return -expm1f((float)updates * log1pf(-share));
}

/* Also fills in what depends on the updates that came before. */
PORTABLE void scaler_take_update(StepInputs *inputs)
{
    Scaler *scaler = &inputs->scaler;
    if (++scaler->calm_updates >= SCALE_GROWTH_INTERVAL) {
        scaler->scale = fminf(2 * scaler->scale, GREATEST_LOSS_SCALE);
        scaler->calm_updates = 0;
    }

    UpdateRule *rule = &inputs->update;
    float beta1 = rule->optimizer == OPTIMIZER_MUON ? (float)ADAM_FIRST_BETA : rule->momentum;
    scaler->updates++;
    rule->first_correction = 1 / adam_bias(1 - beta1, scaler->updates);
    rule->second_correction = 1 / sqrtf(adam_bias(rule->square_share, scaler->updates));
    inputs->average_share = average_take_term(&scaler->average_weight, inputs->average_decay);
}

#endif
