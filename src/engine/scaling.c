#include "engine/scaling.h"

#include "base/scaler.h"
#include "engine/crew.h"
#include "engine/snapshot.h"

#define TYPICAL_LOSS_SCALE 1024

void scaling_fill_inputs(Engine *engine, bool continues, StepInputs *inputs)
{
    Position *position = &engine->position;
    bool is_usable =
        position->loss_scale >= LEAST_LOSS_SCALE && position->loss_scale <= GREATEST_LOSS_SCALE;
    position->loss_scale = is_usable ? position->loss_scale : FIRST_LOSS_SCALE;
    inputs->continues_scaler = continues;
    inputs->scaler = (Scaler){
        .scale = (float)position->loss_scale,
        .calm_updates = (int32_t)smaller(position->calm_updates, SCALE_GROWTH_INTERVAL),
        .skipped_updates = position->skipped_updates,
        .updates = position->updates,
        .average_weight = position->average_weight,
    };
    inputs->average_decay = engine->settings->ema;
    engine->pending_is_sound = false;
}

void scaling_fill_typical_inputs(const Engine *engine, StepInputs *inputs)
{
    inputs->scaler = (Scaler){.scale = TYPICAL_LOSS_SCALE};
    inputs->average_decay = engine->settings->ema;
}

void scaling_note_outcome(Engine *engine, const Outcome *outcome)
{
    Position *position = &engine->position;
    if (outcome->step > 0) {
        engine->gradient_scale = outcome->scales_loss ? position->loss_scale : 1;
    }
    if (outcome->scales_loss) {
        const Scaler *scaler = &outcome->result.scaler;
        position->loss_scale = scaler->scale;
        position->calm_updates = scaler->calm_updates;
        position->skipped_updates = scaler->skipped_updates;
        position->updates = scaler->updates;
        position->average_weight = scaler->average_weight;
    }
}

bool scaling_drop_overflow(Engine *engine, Error *error)
{
    Position *position = &engine->position;
    int64_t count = engine->job->model.store.trainable_floats;
    Block copy = {0};
    bool read =
        block_allocate(&copy, (size_t)count * sizeof(float), "a copy of the gradients", error) &&
        engine_read_accumulated(engine, copy.data, error);
    if (read && !floats_are_finite(copy.data, count)) {
        position->pending_batches = 0;
        position->pending_samples = 0;
        position->skipped_updates++;
    }
    block_free(&copy);
    return read;
}
