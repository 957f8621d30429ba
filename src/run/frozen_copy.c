#include "run/frozen_copy.h"

#include "base/checksum.h"
#include "model/frozen.h"

static Range frozen_floats(const Model *model)
{
    return (Range){model->store.trainable_floats, model->store.parameter_floats};
}

bool frozen_copy_take(FrozenCopy *frozen, Engine *engine, Error *error)
{
    Backend *backend = engine->backend;
    Range floats = frozen_floats(&engine->job->model);
    size_t bytes = (size_t)(floats.end - floats.begin) * sizeof(float);
    *frozen = (FrozenCopy){.checksum = NO_CHECKSUM};
    if (bytes == 0) {
        return true;
    }
    if (engine->job->parameters.data) {
        frozen->values = (float *)engine->job->parameters.data + floats.begin;
        return true;
    }
    if (!block_allocate(&frozen->memory, bytes, "a copy of the frozen parameters", error)) {
        return false;
    }
    frozen->values = frozen->memory.data;
    return backend->calls->read_parameters(backend, floats, frozen->values, error);
}

bool frozen_copy_restore(const FrozenCopy *frozen, Engine *engine, Error *error)
{
    Backend *backend = engine->backend;
    Range floats = frozen_floats(&engine->job->model);
    return !frozen->memory.data ||
           backend->calls->write_parameters(backend, floats, frozen->values, error);
}

Weights frozen_copy_weights(const FrozenCopy *frozen, const Model *model, const Snapshot *snapshot)
{
    float *average = snapshot->state[STATE_AVERAGE];
    return (Weights){.parameters = average ? average : snapshot->state[STATE_PARAMETERS],
                     .statistics = snapshot->state[STATE_STATISTICS],
                     .frozen = frozen->values,
                     .frozen_offset = model->store.trainable_floats};
}

bool frozen_copy_store(FrozenCopy *frozen, const Model *model, const char *run_folder, Error *error)
{
    Path path = path_join(run_folder, FROZEN_FILE);
    if (frozen->checksum != NO_CHECKSUM && frozen->checksum == file_checksum(path.text)) {
        return true;
    }
    Weights weights = {.frozen = frozen->values, .frozen_offset = model->store.trainable_floats};
    if (!frozen_save(model, path.text, weights, error)) {
        return false;
    }
    file_sync(run_folder);
    frozen->checksum = file_checksum(path.text);
    return frozen->checksum != NO_CHECKSUM || error_failed(error, "cannot read %s", path.text);
}
