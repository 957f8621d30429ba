#include "train/estimate.h"

#include "program/fusions.h"

/* What a run's threads, rings and log add to the process that `show` measures. */
#define RUN_OVERHEAD_BYTES (MEBIBYTE + MEBIBYTE / 2)
#define TYPICAL_PROCESS_BYTES (20 * MEBIBYTE)

/* In the host's memory, pages that are never touched cost nothing. */
static MemoryUse state_and_data(const Job *job, const Dataset *dataset, bool on_host)
{
    const Model *model = &job->model;
    int moments = job->settings.optimizer == OPTIMIZER_SGD && on_host ? 1 : OPTIMIZER_MOMENTS;
    int64_t per_trainable = moments + (job->settings.accumulate > 1) + 1;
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

size_t estimate_memory(const Job *job, const Dataset *dataset)
{
    MemoryUse use = state_and_data(job, dataset, true);
    int batch = (int)smaller(job->settings.batch_size, dataset->train.count);
    Program program;
    Error ignored;
    if (!program_compile(&program, &job->model, (ProgramKey){.batch = batch},
                         (Storage){sizeof(float), 1}, &ignored)) {
        return total_of(use) + MAX_TENSOR_ELEMENTS * sizeof(float); /* at the least */
    }

    for (int first = 0; first < program.graph->node_count;
         first = program_grouped_nodes(&program)) {
        int fused =
            fusion_of_norm(&program, first).length + fusion_of_product(&program, first).length;
        program_add_region(&program, (int)larger(fused, 1));
    }
    program_plan_memory(&program);
    use.arena = program.arena_bytes;
    program_free(&program);
    return total_of(use) + TYPICAL_PROCESS_BYTES;
}

bool estimate_check_room(Engine *engine, Error *error)
{
    MemoryForecast forecast;
    if (!estimate_on_device(engine, &forecast, error)) {
        return false;
    }
    size_t needed = total_of(forecast.use) - forecast.use.data;
    size_t available = memory_available();
    return needed <= available ||
           error_memory(error, "%s at batch size %s needs %s of memory, and %s is free",
                        engine->job->model_name, text_count(engine_full_batch(engine)).text,
                        text_bytes((double)needed).text, text_bytes((double)available).text);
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
