#include "engine/spool.h"

enum {
    SPOOLED_FLOATS = 1 << 18 /* that may wait on the device's side */
};

static int64_t floats_in_sample(const Engine *engine)
{
    return shape_size(model_output(&engine->job->model));
}

/* Room for so many more samples, which then count as ready. NULL on failure. */
static float *extend(Engine *engine, int64_t samples, Error *error)
{
    Spool *spool = &engine->spool;
    size_t bytes = (size_t)((spool->ready + samples) * floats_in_sample(engine)) * sizeof(float);
    size_t ample = spool->ready > 0 ? 2 * bytes : bytes;
    if (bytes > spool->outputs.bytes &&
        !block_resize(&spool->outputs, ample, "the outputs", error)) {
        return NULL;
    }
    float *room = (float *)spool->outputs.data + spool->ready * floats_in_sample(engine);
    spool->ready += samples;
    return room;
}

bool spool_collect(Engine *engine, Error *error)
{
    int64_t samples = engine->spool.waiting;
    if (samples == 0) {
        return true;
    }
    engine->spool.waiting = 0;
    float *room = extend(engine, samples, error);
    return room && engine_drain(engine, error) &&
           engine->backend->calls->read_spool(engine->backend, samples, room, error);
}

static bool read_at_once(Engine *engine, const Program *program, Error *error)
{
    Range samples = {0, program->key.batch};
    float *room = extend(engine, samples.end, error);
    return room && (!engine->backend->device.is_asynchronous || engine_drain(engine, error)) &&
           engine->backend->calls->read_buffer(engine->backend, program, program->model->output,
                                               samples, room, error);
}

bool spool_add(Engine *engine, const Program *program, Error *error)
{
    Spool *spool = &engine->spool;
    Backend *backend = engine->backend;
    int64_t batch = program->key.batch;
    int64_t room = backend->device.is_asynchronous ? SPOOLED_FLOATS / floats_in_sample(engine) : 0;
    if (spool->waiting + batch > room && !spool_collect(engine, error)) {
        return false;
    }
    if (batch > room) {
        return read_at_once(engine, program, error);
    }
    int64_t first = spool->waiting;
    spool->waiting += batch;
    return backend->calls->spool_output(backend, program, first, room, error);
}

void spool_hand_over(Engine *engine, const OutputSink *sink, int64_t batch)
{
    Spool *spool = &engine->spool;
    const float *outputs = spool->outputs.data;
    for (int64_t first = 0; first < spool->ready; first += batch) {
        sink->take(sink->receiver, outputs + first * floats_in_sample(engine),
                   (int)smaller(batch, spool->ready - first));
    }
    spool->ready = 0;
}

void spool_discard(Engine *engine)
{
    Spool *spool = &engine->spool;
    if (spool->outputs.bytes > SPOOLED_FLOATS * sizeof(float)) {
        block_free(&spool->outputs);
    }
    spool->ready = spool->waiting = 0;
}
