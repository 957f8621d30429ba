#include "engine/estimate.h"

#include "program/fusions.h"

/* What a run's threads, rings and log add to the process that `show` measures. */
#define RUN_OVERHEAD_BYTES (MEBIBYTE + MEBIBYTE / 2)
#define TYPICAL_PROCESS_BYTES (20 * MEBIBYTE)

/* Of the memory that is free, a remedy may take this much. */
#define ROOM_SHARE 0.9

/* In the host's memory, pages that are never touched cost nothing. */
static MemoryUse state_and_data(const Job *job, const Dataset *dataset, bool on_host)
{
    const Model *model = &job->model;
    int moments = job->settings.optimizer == OPTIMIZER_SGD && on_host ? 1 : OPTIMIZER_MOMENTS;
    int64_t per_trainable = moments + (job->settings.accumulate > 1) + (job->settings.ema > 0) + 1;
    return (MemoryUse){
        .weights =
            (size_t)(model->store.parameter_floats + model->store.statistic_floats) * sizeof(float),
        .optimizer = (size_t)(per_trainable * model->store.trainable_floats) * sizeof(float),
        .data = dataset_bytes(dataset),
    };
}

static size_t total_of(MemoryUse use)
{
    return use.weights + use.optimizer + use.arena + use.data;
}

/* Fusion is assumed, and workspaces are left out. */
static size_t quick_arena(const Model *model, ProgramKey key, Storage storage)
{
    Program program;
    Error ignored;
    if (!program_compile(&program, model, key, storage, &ignored)) {
        return MAX_TENSOR_ELEMENTS * sizeof(float); /* at the least */
    }
    for (int first = 0; first < program.graph->node_count;
         first = program_grouped_nodes(&program)) {
        int fused = fusion_of_output(&program, first).length;
        if (fused == 0) {
            fused =
                fusion_of_norm(&program, first).length + fusion_of_product(&program, first).length;
        }
        program_add_region(&program, (int)larger(fused, 1));
    }
    program_plan_memory(&program);
    size_t bytes = program.arena_bytes;
    program_free(&program);
    return bytes;
}

size_t estimate_memory(const Job *job, const Dataset *dataset)
{
    MemoryUse use = state_and_data(job, dataset, true);
    ProgramKey key = {.batch = (int)smaller(job->settings.batch_size, dataset->train.count),
                      .recomputes = job->settings.recompute};
    use.arena = quick_arena(&job->model, key, (Storage){sizeof(float), .channel_multiple = 1});
    return total_of(use) + TYPICAL_PROCESS_BYTES;
}

/* ---- What would fit ---- */

/* Whether a step's arena, as the device plans it, is within so many bytes. */
static bool arena_fits(Engine *engine, ProgramKey key, double room)
{
    Backend *backend = engine->backend;
    Storage storage = backend->calls->storage(backend, key.precision);
    if ((double)quick_arena(&engine->job->model, key, storage) > 2 * room) {
        return false;
    }
    Error ignored;
    const Program *program = engine_plan(engine, key, &ignored);
    return program && (double)program->arena_bytes <= room;
}

/* The largest of a key's batch, its half, its quarter and so on that fits; or 0. */
static int fitting_batch(Engine *engine, ProgramKey key, double room)
{
    while (key.batch > 0 && !arena_fits(engine, key, room)) {
        key.batch /= 2;
    }
    return key.batch;
}

static void add_remedy(Error *error, int *count, const char *remedy)
{
    TEXT_APPEND(error->text, "%s%s", (*count)++ > 0 ? ", or " : "; what would fit: ", remedy);
}

static void add_smaller_steps(Engine *engine, ProgramKey key, double room, int *count, Error *error)
{
    ProgramKey recomputing = key;
    recomputing.recomputes = true;
    int plain = fitting_batch(engine, key, room);
    int recomputed = key.recomputes ? 0 : fitting_batch(engine, recomputing, room);
    int ranks = (int)larger(key.ranks, 1);
    if (recomputed == key.batch && recomputed > plain) {
        add_remedy(error, count, "--recompute on");
    } else if (recomputed > plain) {
        add_remedy(error, count,
                   text_label("--recompute on --batch-size %d", recomputed * ranks).text);
    }
    if (plain > 0 && plain < key.batch) {
        add_remedy(error, count, text_label("--batch-size %d", plain * ranks).text);
    }
}

/* Adds to the error the settings under which the job would fit in so many bytes. */
static void add_what_fits(Engine *engine, MemoryUse use, size_t available, Error *error)
{
    const Job *job = engine->job;
    ProgramKey key = engine_key(engine, PURPOSE_TRAIN, engine_full_batch(engine), PART_TRAIN);
    double beside_weights = ROOM_SHARE * (double)available - (double)use.weights;
    int count = 0;
    add_smaller_steps(engine, key, beside_weights - (double)use.optimizer, &count, error);

    /* Adapters leave next to no gradients or moments, and about the same activations. */
    bool could_adapt = count == 0 && job->tokenizer && job->settings.lora == 0;
    int adapted = could_adapt ? fitting_batch(engine, key, beside_weights) : 0;
    if (adapted > 0) {
        add_remedy(
            error, &count,
            text_label("--lora 8 --batch-size %d", adapted * (int)larger(key.ranks, 1)).text);
    }
    if (count == 0 && beside_weights > 0 && job->tokenizer) {
        TEXT_APPEND(error->text, "; its weights take %s, so try %sa shorter --context",
                    text_bytes((double)use.weights).text, could_adapt ? "--lora 8 and " : "");
    } else if (count == 0 && beside_weights <= 0) {
        add_remedy(
            error, &count,
            text_label(
                "a model of under %s parameters",
                text_count((int64_t)(ROOM_SHARE * (double)available) / (int64_t)sizeof(float)).text)
                .text);
        TEXT_APPEND(error->text, ", and of a quarter as many if all are to train");
    }
}

bool estimate_check_room(Engine *engine, Error *error)
{
    Backend *backend = engine->backend;
    MemoryForecast forecast;
    if (!estimate_on_device(engine, &forecast, error)) {
        return false;
    }
    size_t needed = total_of(forecast.use) - forecast.use.data;
    size_t available = backend->calls->free_bytes(backend);
    if (needed <= available) {
        return true;
    }
    error_set(error, ERROR_MEMORY, "%s at batch size %s needs %s of memory, and %s is free",
              engine->job->model_name, text_count(engine_full_batch(engine)).text,
              text_bytes((double)needed).text, text_bytes((double)available).text);
    add_what_fits(engine, forecast.use, available, error);
    return false;
}

bool estimate_on_device(Engine *engine, MemoryForecast *forecast, Error *error)
{
    const Job *job = engine->job;
    bool on_host = !engine->backend->device.has_own_memory;
    ProgramKey key = engine_key(engine, PURPOSE_TRAIN, engine_full_batch(engine), PART_TRAIN);
    const Program *program = engine_plan(engine, key, error);
    if (!program) {
        return false;
    }

    *forecast = (MemoryForecast){.use = state_and_data(job, &job->dataset, on_host)};
    forecast->use.arena = program->arena_bytes;
    int64_t own = (int64_t)memory_resident() - (int64_t)dataset_resident_bytes(&job->dataset);
    forecast->process = on_host ? (size_t)larger(own, 0) + RUN_OVERHEAD_BYTES : 0;
    forecast->total = total_of(forecast->use) + forecast->process;
    return true;
}
