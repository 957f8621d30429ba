#include "engine/snapshot.h"

#include "engine/crew.h"

static bool is_kept(const Position *position, StateKind kind)
{
    if (kind == STATE_AVERAGE) {
        return position_has_average(position);
    }
    return kind != STATE_GRADIENTS && (kind != STATE_ACCUMULATED || position->pending_batches > 0);
}

static int64_t changing_floats(const Model *model, StateKind kind)
{
    return kind == STATE_PARAMETERS ? model->store.trainable_floats
                                    : model_state_floats(model, kind);
}

static bool read_changing(Engine *engine, StateKind kind, float *values, Error *error)
{
    if (kind == STATE_ACCUMULATED) {
        return engine_read_accumulated(engine, values, error);
    }
    Backend *backend = engine->backend;
    Range trainable = {0, engine->job->model.store.trainable_floats};
    return kind == STATE_PARAMETERS
               ? backend->calls->read_parameters(backend, trainable, values, error)
               : backend->calls->read_state(backend, kind, values, error);
}

static bool write_changing(const Engine *engine, StateKind kind, const float *values, Error *error)
{
    Backend *backend = engine->backend;
    Range trainable = {0, engine->job->model.store.trainable_floats};
    return kind == STATE_PARAMETERS
               ? backend->calls->write_parameters(backend, trainable, values, error)
               : backend->calls->write_state(backend, kind, values, error);
}

Snapshot *snapshot_new(const Model *model, const Position *position, const Settings *settings,
                       Error *error)
{
    int64_t offsets[STATE_KIND_COUNT];
    int64_t floats = 0;
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        offsets[kind] = floats;
        floats += is_kept(position, (StateKind)kind) ? changing_floats(model, (StateKind)kind) : 0;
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
    Snapshot *snapshot =
        snapshot_new(&engine->job->model, &engine->position, engine->settings, error);
    for (int kind = 0; snapshot && kind < STATE_KIND_COUNT; kind++) {
        if (snapshot->state[kind] &&
            !read_changing(engine, (StateKind)kind, snapshot->state[kind], error)) {
            snapshot_free(snapshot);
            return NULL;
        }
    }
    return snapshot;
}

bool snapshot_restore(Engine *engine, const Snapshot *snapshot, Error *error)
{
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        if (snapshot->state[kind] &&
            !write_changing(engine, (StateKind)kind, snapshot->state[kind], error)) {
            return false;
        }
    }
    bool paused = engine->settings->paused;
    engine->position = snapshot->position;
    engine->pending_is_sound = false;
    *engine->settings = snapshot->settings;
    engine->settings->paused = paused;
    return engine_share_state(engine, ~(1U << STATE_GRADIENTS), error);
}

bool floats_are_finite(const float *values, int64_t count)
{
    float zero_unless_bad = 0;
#pragma omp simd reduction(+ : zero_unless_bad)
    for (int64_t i = 0; i < count; i++) {
        zero_unless_bad += values[i] * 0;
    }
    return !isnan(zero_unless_bad);
}

bool snapshot_is_finite(const Snapshot *snapshot)
{
    const float *start = snapshot->block.data;
    const float *end = start + snapshot->block.bytes / sizeof(float);
    const float *pending = snapshot->state[STATE_ACCUMULATED];
    if (!pending || !position_has_scaled(&snapshot->position)) {
        return floats_are_finite(start, end - start);
    }
    const float *rest = snapshot->state[STATE_AVERAGE] ? snapshot->state[STATE_AVERAGE] : end;
    return floats_are_finite(start, pending - start) && floats_are_finite(rest, end - rest);
}
