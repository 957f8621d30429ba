#include "prepare/rehearsal.h"

bool rehearsal_touches(ProgramKey key, StateKind kind)
{
    bool updates =
        key.purpose == PURPOSE_UPDATE || (key.purpose == PURPOSE_TRAIN && !key.accumulates);
    switch (kind) {
    case STATE_GRADIENTS:
        return key.purpose == PURPOSE_TRAIN;
    case STATE_OPTIMIZER:
        return updates;
    case STATE_ACCUMULATED:
        return key.purpose == PURPOSE_UPDATE || key.accumulates;
    case STATE_AVERAGE:
        return key.averages;
    default:
        return true;
    }
}

bool rehearsal_read(const Rehearsal *rehearsal, StateKind kind, Block *values)
{
    Backend *backend = rehearsal->backend;
    size_t bytes = (size_t)model_state_floats(rehearsal->workload->model, kind) * sizeof(float);
    if (!block_allocate(values, bytes, "a copy of the run's state", rehearsal->error) ||
        !backend->calls->read_state(backend, kind, values->data, rehearsal->error)) {
        block_free(values);
        return false;
    }
    return true;
}

bool rehearsal_write(const Rehearsal *rehearsal, StateKind kind, const float *values)
{
    Backend *backend = rehearsal->backend;
    return backend->calls->write_state(backend, kind, values, rehearsal->error);
}

static void forget(Rehearsal *rehearsal)
{
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        block_free(&rehearsal->kept[kind]);
    }
}

bool rehearsal_begin(Rehearsal *rehearsal, ProgramKey key)
{
    for (StateKind kind = 0; kind < STATE_KIND_COUNT; kind++) {
        if (rehearsal_touches(key, kind) &&
            !rehearsal_read(rehearsal, kind, &rehearsal->kept[kind])) {
            forget(rehearsal);
            return false;
        }
    }
    return true;
}

bool rehearsal_end(Rehearsal *rehearsal, bool went_well)
{
    Backend *backend = rehearsal->backend;
    Error trouble;
    bool restored = true;
    for (StateKind kind = 0; restored && kind < STATE_KIND_COUNT; kind++) {
        const float *values = rehearsal->kept[kind].data;
        restored = !values || backend->calls->write_state(backend, kind, values, &trouble);
    }
    forget(rehearsal);

    /* Only ERROR_FAILED keeps the caller from going on with, or saving, what is there now. */
    if (!restored && (went_well || rehearsal->error->kind != ERROR_FAILED)) {
        *rehearsal->error = trouble;
        rehearsal->error->kind = ERROR_FAILED;
    }
    backend->is_lost |= !restored;
    return went_well && restored;
}

bool rehearsal_step(const Rehearsal *rehearsal, Program *program, const StepInputs *inputs,
                    RunOptions options, StepResult *result)
{
    Backend *backend = rehearsal->backend;
    bool ready = false;
    options.rehearsal = true;
    return backend->calls->submit(backend, program, inputs, options, rehearsal->error) &&
           backend->calls->collect(backend, true, result, &ready, rehearsal->error);
}
