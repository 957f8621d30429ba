#include "generate/decoder.h"

enum {
    CHUNK_TOKENS = 32,
    /* A chunk takes as long as a few single tokens, so the last few go singly. */
    LEAST_CHUNK_TOKENS = 3,
    /* Caches come in few sizes, since each is checked on its first use. */
    LEAST_CACHE_ROWS = 256,
    CHECKED_CACHED_TOKENS = 37,
};

static int cache_rows_for(int window)
{
    int rows = LEAST_CACHE_ROWS;
    while (rows < window) {
        rows *= 2;
    }
    return rows;
}

static bool plan(Decoder *decoder, DecoderProgram *program, const Model *model, const Value *ids,
                 Error *error)
{
    Engine *engine = decoder->engine;
    ProgramKey usual = engine_key(engine, PURPOSE_EVALUATE, 1, PART_TRAIN);
    ProgramKey key = {
        .purpose = PURPOSE_GENERATE,
        .batch = 1,
        .precision = decoder->has_caches ? PRECISION_FP32 : usual.precision,
        .mode = usual.mode == MODE_BENCHMARK ? MODE_DEFAULT : usual.mode,
        .threads = usual.threads,
    };
    program->prepared.model = model;
    program->ids = ids;
    program->staged_ids = memory_new((size_t)shape_size(ids->shape), sizeof(float));
    return preparer_plan(&engine->preparer, &program->prepared, key, error);
}

static bool plan_with_caches(Decoder *decoder, Error *error)
{
    const Decoding *chunks = &decoder->chunks;
    const Decoding *single = &decoder->single;
    return plan(decoder, &decoder->choosing, &single->model, single->ids, error) &&
           (!chunks->model.output ||
            plan(decoder, &decoder->filling, &chunks->model, chunks->ids, error));
}

static bool plan_whole_context(Decoder *decoder, Error *error)
{
    const Model *model = &decoder->engine->job->model;
    decoder->window = (int)smaller(decoder->window, task_context(&model->task));
    return plan(decoder, &decoder->choosing, model, model->graph.inputs[0].value, error);
}

bool decoder_open(Decoder *decoder, Engine *engine, int window, Error *error)
{
    const Model *model = &engine->job->model;
    int rows = cache_rows_for(window);
    *decoder = (Decoder){.engine = engine,
                         .window = window,
                         .chunks = {CHUNK_TOKENS, rows, .only_fills = true},
                         .single = {1, rows}};
    decoder->has_caches =
        decoding_derive(&decoder->single, model) && decoding_derive(&decoder->chunks, model);
    if (!(decoder->has_caches ? plan_with_caches : plan_whole_context)(decoder, error)) {
        return false;
    }
    size_t floats = (size_t)shape_size(model_output(decoder->choosing.prepared.model));
    return block_allocate(&decoder->outputs, floats * sizeof(float), "the logits", error);
}

static void release(Decoder *decoder, DecoderProgram *program)
{
    if (program->ids) {
        preparer_release(&decoder->engine->preparer, &program->prepared);
        free(program->staged_ids);
    }
}

void decoder_close(Decoder *decoder)
{
    release(decoder, &decoder->filling);
    release(decoder, &decoder->choosing);
    decoding_free(&decoder->chunks);
    decoding_free(&decoder->single);
    block_free(&decoder->outputs);
}

static bool activate(Decoder *decoder, DecoderProgram *program, Error *error)
{
    Engine *engine = decoder->engine;
    if (!program->ids ||
        (program->is_active && program->generation == engine->backend->generation)) {
        return true;
    }
    Usage usage = {&engine->workload,
                   {.cached_tokens = decoder->has_caches ? CHECKED_CACHED_TOKENS : 0},
                   .verify = engine->settings->verify};
    program->is_active = preparer_activate(&engine->preparer, &program->prepared, &usage, error);
    program->generation = engine->backend->generation;
    return program->is_active || error_within(error, "to generate text");
}

/* The second program may move the arena, for which the first must be activated again. */
bool decoder_restart(Decoder *decoder, Error *error)
{
    decoder->cached = 0;
    return engine_drain(decoder->engine, error) && activate(decoder, &decoder->filling, error) &&
           activate(decoder, &decoder->choosing, error) &&
           activate(decoder, &decoder->filling, error);
}

/* Places past the given ids get id 0. In a causal model, no earlier token's result depends on it.
 */
static bool run(Decoder *decoder, DecoderProgram *given, const int32_t *ids, int count,
                Error *error)
{
    for (int i = 0; i < shape_size(given->ids->shape); i++) {
        given->staged_ids[i] = i < count ? (float)ids[i] : 0;
    }
    Backend *backend = decoder->engine->backend;
    const BackendCalls *calls = backend->calls;
    Program *program = &given->prepared.program;
    StepInputs inputs = {.cached_tokens = decoder->cached};
    StepResult unused;
    bool is_ready = false;
    decoder->cached += decoder->has_caches ? count : 0;
    return calls->write_buffer(backend, program, given->ids, (Range){0, 1}, given->staged_ids,
                               error) &&
           calls->submit(backend, program, &inputs, (RunOptions){0}, error) &&
           calls->collect(backend, true, &unused, &is_ready, error);
}

/* Chunks start at multiples of their size, and so end within the caches. */
static bool run_uncached_tokens(Decoder *decoder, const int32_t *ids, int count, Error *error)
{
    if (!decoder->filling.ids) {
        decoder->cached = count - 1;
    }
    bool going = true;
    while (going && decoder->cached < count) {
        int chunk = (int)smaller(count - 1 - decoder->cached, CHUNK_TOKENS);
        bool fills = chunk >= LEAST_CHUNK_TOKENS && decoder->cached % CHUNK_TOKENS == 0;
        going = run(decoder, fills ? &decoder->filling : &decoder->choosing, ids + decoder->cached,
                    fills ? chunk : 1, error);
    }
    return going;
}

const float *decoder_logits(Decoder *decoder, const int32_t *ids, int count, Error *error)
{
    Backend *backend = decoder->engine->backend;
    const Program *program = &decoder->choosing.prepared.program;
    const Value *output = program->model->output;
    float *outputs = decoder->outputs.data;
    bool ran = decoder->has_caches ? run_uncached_tokens(decoder, ids, count, error)
                                   : run(decoder, &decoder->choosing, ids, count, error);
    if (!ran ||
        !backend->calls->read_buffer(backend, program, output, (Range){0, 1}, outputs, error)) {
        return NULL;
    }
    return decoder->has_caches ? outputs : outputs + (int64_t)(count - 1) * output->shape.channels;
}
