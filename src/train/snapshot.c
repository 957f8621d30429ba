#include "train/snapshot.h"

static bool is_kept(const Position *position, StateKind kind)
{
    return kind != STATE_GRADIENTS && (kind != STATE_ACCUMULATED || position->pending_batches > 0);
}

Snapshot *snapshot_new(const Model *model, const Position *position, const Settings *settings,
                       Error *error)
{
    int64_t offsets[STATE_KIND_COUNT];
    int64_t floats = 0;
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        offsets[kind] = floats;
        floats +=
            is_kept(position, (StateKind)kind) ? model_state_floats(model, (StateKind)kind) : 0;
    }

    Snapshot *snapshot = NEW(Snapshot);
    if (!block_allocate(&snapshot->block, (size_t)floats * sizeof(float),
                        "a copy of the run's state", error)) {
        free(snapshot);
        return NULL;
    }
    snapshot->position = *position;
    snapshot->settings = *settings;
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        snapshot->state[kind] = is_kept(position, (StateKind)kind)
                                    ? (float *)snapshot->block.data + offsets[kind]
                                    : NULL;
    }
    return snapshot;
}

void snapshot_free(Snapshot *snapshot)
{
    if (snapshot) {
        block_free(&snapshot->block);
        free(snapshot);
    }
}

Snapshot *snapshot_take(Engine *engine, Error *error)
{
    Backend *backend = engine->backend;
    Snapshot *snapshot =
        snapshot_new(&engine->job->model, &engine->position, engine->settings, error);
    for (int kind = 0; snapshot && kind < STATE_KIND_COUNT; kind++) {
        if (snapshot->state[kind] &&
            !backend->calls->read_state(backend, (StateKind)kind, snapshot->state[kind], error)) {
            snapshot_free(snapshot);
            return NULL;
        }
    }
    return snapshot;
}

bool snapshot_restore(Engine *engine, const Snapshot *snapshot, Error *error)
{
    Backend *backend = engine->backend;
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        if (snapshot->state[kind] &&
            !backend->calls->write_state(backend, (StateKind)kind, snapshot->state[kind], error)) {
            return false;
        }
    }
    bool paused = engine->settings->paused;
    engine->position = snapshot->position;
    *engine->settings = snapshot->settings;
    engine->settings->paused = paused;
    return true;
}

bool snapshot_is_finite(const Snapshot *snapshot)
{
    const float *values = snapshot->block.data;
    size_t count = snapshot->block.bytes / sizeof(float);
    float zero_unless_bad = 0;
#pragma omp simd reduction(+ : zero_unless_bad)
    for (size_t i = 0; i < count; i++) {
        zero_unless_bad += values[i] * 0;
    }
    return !isnan(zero_unless_bad);
}

Weights snapshot_weights(const Snapshot *snapshot)
{
    return (Weights){snapshot->state[STATE_PARAMETERS], snapshot->state[STATE_STATISTICS]};
}
