/* Opening and loading an engine, and its cache of programs. */
#include "engine/engine.h"

#include "backend/cpu/cpu.h"
#include "backend/devices.h"
#include "engine/environment.h"
#include "engine/orders.h"
#include "model/weights.h"

#include <omp.h>
#include <string.h>

bool engine_check_settings(const Engine *engine, const Settings *settings, Error *error)
{
    const Device *device = &engine->backend->device;
    if (settings->precision == PRECISION_TF32 && !device_has_precision(device, PRECISION_TF32)) {
        return error_input(error,
                           "precision tf32 needs a GPU from Ampere on, and this is %s; use fp32",
                           device->name);
    }
    if (settings->precision == PRECISION_BF16 && !device_has_precision(device, PRECISION_BF16)) {
        return error_input(error, "precision bf16 needs %s, which %s lacks; use %s",
                           device->is_gpu ? "an Ampere or later GPU" : "AVX-512", device->name,
                           device->has_fp16 ? "fp16 or fp32" : "fp32");
    }
    if (settings->precision == PRECISION_FP16 && !device_has_precision(device, PRECISION_FP16)) {
        return error_input(error, "precision fp16 needs a GPU, and this is %s; use %s",
                           device->name,
                           device->has_bf16 && !device->emulates_bf16 ? "bf16 or fp32" : "fp32");
    }
    if (device->must_stream && settings->data_path == DATA_RESIDENT) {
        return error_memory(error, "%s is too large to be resident on %s",
                            engine->job->dataset.name, device->name);
    }
    return true;
}

/* Each rank on a host takes the next of the GPUs that are listed, or of all. */
static Backend *open_device(const Job *job, bool insist, const Progress *progress, Error *error)
{
    const Settings *settings = &job->settings;
    int nth = job->ranks ? ranks_place(job->ranks, ranks_own(job->ranks))->local_rank : 0;
    GpuList gpus;
    if (*settings->devices && gpu_list_parse(settings->devices, &gpus, error)) {
        int index = gpus.count > 0 ? gpus.indices[nth % gpus.count] : 0;
        Label name = gpus.count > 0 ? text_label("cuda:%d", index) : text_label("cuda");
        return devices_open_nth(name.text, nth, progress, error);
    }
    return job->ranks ? devices_open_nth(settings->device, nth, progress, error)
                      : devices_open(settings->device, insist, progress, error);
}

bool engine_open(Engine *engine, Job *job, Progress progress, unsigned flags, Error *error)
{
    Settings *settings = &job->settings;
    *engine = (Engine){.job = job,
                       .settings = settings,
                       .progress = progress,
                       .position.best_loss = NAN,
                       .after_gap = true};
    engine->backend = open_device(job, flags & ENGINE_INSISTS, &progress, error);
    if (!engine->backend) {
        return false;
    }
    engine->backend->progress = progress;

    const Device *device = &engine->backend->device;
    if (settings->precision == PRECISION_AUTO) {
        settings->precision = device_usual_precision(device);
    }
    if (flags & ENGINE_ADAPTS && !device_has_precision(device, (Precision)settings->precision)) {
        progress_notice(&progress, "%s lacks %s, so the run goes on in %s", device->name,
                        precision_names[settings->precision],
                        precision_names[device_usual_precision(device)]);
        settings->precision = device_usual_precision(device);
    }
    if (settings->threads == 0) {
        settings->threads = smaller(cpu_cores_allowed(), MAX_THREADS);
    }
    omp_set_num_threads((int)settings->threads); /* for loading; steps name their own teams */
    if (settings->precision == PRECISION_BF16 && device->emulates_bf16) {
        progress_notice(
            &progress,
            "this processor has no bf16 instructions: bf16 is emulated, and slower than fp32");
    }

    json_t *environment = flags & ENGINE_FORGETS ? NULL : environment_describe(engine->backend);
    bool opened =
        preparer_open(&engine->preparer, engine->backend, &job->model, environment, error);
    json_decref(environment);
    return opened && engine_check_settings(engine, settings, error);
}

/* What no checkpoint holds. */
static void initialise_constants(const ParameterStore *store, uint32_t seed, Weights weights)
{
    for (int i = 0; i < store->count; i++) {
        if (store->parameters[i].kind == PARAMETER_CONSTANT) {
            store_initialise_one(store, i, seed, weights);
        }
    }
}

/* A last layer that `path` has in another shape keeps its fresh values, not the .pt2 file's. */
static bool fill_weights(const Engine *engine, const char *path, Weights weights, Error *error)
{
    const Job *job = engine->job;
    const Progress *progress = &engine->progress;
    uint32_t seed = (uint32_t)job->settings.seed;
    if (job->awaits_checkpoint) {
        initialise_constants(&job->model.store, seed, weights);
        return true;
    }
    if (path) {
        FoundWeights found;
        return published_find_weights(path, &found, progress, error) &&
               weights_start(&job->model, found.path.text, seed, weights, progress, error);
    }
    if (job_starts_from_published(job)) {
        Path folder;
        return published_fetch_weights(job->published.text, &folder, progress, error) &&
               progress_report(progress, "reading the weights", 0, error) &&
               weights_start(&job->model, folder.text, seed, weights, progress, error);
    }
    store_initialise(&job->model.store, seed, weights);
    if (job->torch) {
        return torch_load_weights(job->torch, &job->model, job->settings.reinitialise, seed,
                                  weights, error);
    }
    if (job->settings.lora > 0) {
        progress_notice(progress, "lora keeps the model's own weights as they are, and these are "
                                  "random; --weights gives trained ones");
    }
    return true;
}

static bool allocate_state(Block *block, const Model *model, StateKind kind, Error *error)
{
    size_t bytes = (size_t)model_state_floats(model, kind) * sizeof(float);
    return block_allocate(block, bytes, "the model's state", error);
}

/* Parameters that the device uses in place need no copy. */
static bool set_initial_weights(Engine *engine, const char *path, Error *error)
{
    const Job *job = engine->job;
    Backend *backend = engine->backend;
    bool is_in_place = job->parameters.data != NULL;
    Block staged = {0};
    Block statistics = {0};
    bool set = (is_in_place || allocate_state(&staged, &job->model, STATE_PARAMETERS, error)) &&
               allocate_state(&statistics, &job->model, STATE_STATISTICS, error);
    Weights weights = {is_in_place ? job->parameters.data : staged.data,
                       .statistics = statistics.data};
    set = set && fill_weights(engine, path, weights, error) &&
          (is_in_place ||
           backend->calls->write_state(backend, STATE_PARAMETERS, weights.parameters, error)) &&
          backend->calls->write_state(backend, STATE_STATISTICS, weights.statistics, error);
    block_free(&staged);
    block_free(&statistics);
    return set;
}

bool engine_load(Engine *engine, const char *weights_path, Error *error)
{
    Job *job = engine->job;
    Backend *backend = engine->backend;
    block_free(&job->parameters);
    if (!backend->device.has_own_memory &&
        !allocate_state(&job->parameters, &job->model, STATE_PARAMETERS, error)) {
        return false;
    }
    engine->workload = (Workload){.model = &job->model,
                                  .parameters = job->parameters,
                                  .class_weights = job->class_weights,
                                  .streams = engine->settings->data_path == DATA_STREAM};
    memcpy(engine->workload.parts, job->dataset.parts, sizeof job->dataset.parts);
    engine->scorer = scorer_new(&job->model, &job->dataset);
    engine->prefetches = job->dataset.file_count > 0 &&
                         dataset_is_too_large_to_hold((double)dataset_bytes(&job->dataset));

    if (!backend->calls->load(backend, &engine->workload, error)) {
        return false;
    }
    if (backend->device.must_stream && engine->settings->data_path != DATA_STREAM) {
        engine->settings->data_path = DATA_STREAM;
        progress_notice(&engine->progress,
                        "%s (%s) does not fit on the GPU beside the model, so it is streamed",
                        job->dataset.name, text_bytes((double)dataset_bytes(&job->dataset)).text);
    }
    return set_initial_weights(engine, weights_path, error);
}

static void discard(Engine *engine, int index)
{
    CachedProgram *cached = engine->programs[index];
    if (cached) {
        preparer_release(&engine->preparer, &cached->prepared);
        free(cached);
        engine->programs[index] = NULL;
    }
}

void engine_close(Engine *engine)
{
    if (!engine->backend) {
        return;
    }
    Error ignored;
    engine_drain(engine, &ignored);
    for (int i = 0; i < MAX_PROGRAMS; i++) {
        discard(engine, i);
    }
    preparer_close(&engine->preparer);
    engine->backend->calls->close(engine->backend);
    engine->backend = NULL;
    crew_free(engine->crew);
    engine->crew = NULL;
    scorer_free(engine->scorer);
    engine->scorer = NULL;
    block_free(&engine->spool.outputs);
}

/* What runs once in a while, such as an epoch's short last batch, would never repay timing. */
static Mode mode_for(const Engine *engine, Purpose purpose, int64_t batch)
{
    Mode mode = (Mode)engine->settings->mode;
    bool is_frequent = (purpose == PURPOSE_TRAIN && batch >= engine_full_batch(engine)) ||
                       (purpose == PURPOSE_EVALUATE && batch >= engine_evaluation_batch(engine));
    return purpose == PURPOSE_INSPECT || (mode == MODE_BENCHMARK && !is_frequent) ? MODE_DEFAULT
                                                                                  : mode;
}

ProgramKey engine_key(const Engine *engine, Purpose purpose, int64_t batch, Part part)
{
    const Settings *settings = engine->settings;
    const Device *device = &engine->backend->device;
    bool accumulates = purpose == PURPOSE_TRAIN &&
                       (settings->accumulate > 1 || engine->position.pending_batches > 0);
    bool updates = purpose == PURPOSE_UPDATE || (purpose == PURPOSE_TRAIN && !accumulates);
    bool is_shared = engine->job->ranks && purpose != PURPOSE_INSPECT &&
                     !(engine->crew && engine->crew->is_alone);
    int ranks = is_shared ? engine_rank_count(engine) : 0;
    return (ProgramKey){
        .purpose = purpose,
        .batch = (int)(is_shared ? divide_up(batch, ranks) : batch),
        .ranks = ranks,
        .whole_batch = is_shared ? (int)batch : 0,
        .part = part,
        .precision = (Precision)settings->precision,
        .mode = mode_for(engine, purpose, batch),
        .threads = device->uses_host_threads ? (int)settings->threads : 1,
        .accumulates = accumulates,
        .clips = updates && settings->clip_norm > 0,
        .averages = updates && settings->ema > 0,
        .orthogonalises = updates && settings->optimizer == OPTIMIZER_MUON,
        .recomputes = purpose == PURPOSE_TRAIN && settings->recompute,
        .streams = device->has_own_memory && settings->data_path == DATA_STREAM &&
                   purpose != PURPOSE_UPDATE,
    };
}

static int least_used(const Engine *engine)
{
    int least = 0;
    for (int i = 0; i < MAX_PROGRAMS; i++) {
        if (!engine->programs[i]) {
            return i;
        }
        least = engine->programs[i]->last_used < engine->programs[least]->last_used ? i : least;
    }
    return least;
}

/* Both return the program's place in the cache, or -1. */
static int find(const Engine *engine, ProgramKey key)
{
    for (int i = 0; i < MAX_PROGRAMS; i++) {
        if (engine->programs[i] &&
            program_key_equal(engine->programs[i]->prepared.program.key, key)) {
            return i;
        }
    }
    return -1;
}

static int find_or_plan(Engine *engine, ProgramKey key, Error *error)
{
    int known = find(engine, key);
    if (known >= 0) {
        engine->programs[known]->last_used = ++engine->uses;
        return known;
    }
    if (!engine_drain(engine, error)) {
        return -1;
    }

    int index = least_used(engine);
    discard(engine, index);
    CachedProgram *cached = engine->programs[index] = NEW(CachedProgram);
    cached->last_used = ++engine->uses;
    if (!preparer_plan(&engine->preparer, &cached->prepared, key, error)) {
        discard(engine, index);
        return -1;
    }
    return index;
}

Program *engine_plan(Engine *engine, ProgramKey key, Error *error)
{
    int index = find_or_plan(engine, key, error);
    return index < 0 ? NULL : &engine->programs[index]->prepared.program;
}

void engine_discard(Engine *engine, ProgramKey key)
{
    if (find(engine, key) >= 0) {
        discard(engine, find(engine, key));
    }
}

static bool is_ready(const Engine *engine, const CachedProgram *cached)
{
    return cached->active && cached->generation == engine->backend->generation &&
           (cached->with_graph || !engine->settings->graph);
}

CachedProgram *engine_activate_here(Engine *engine, ProgramKey key, Error *error)
{
    int index = find_or_plan(engine, key, error);
    if (index < 0) {
        return NULL;
    }
    CachedProgram *cached = engine->programs[index];
    const Settings *settings = engine->settings;
    if (is_ready(engine, cached)) {
        return cached;
    }

    Usage usage = {&engine->workload, engine_typical_inputs(engine, key), settings->graph,
                   settings->verify};
    if (!engine_drain(engine, error) ||
        !preparer_activate(&engine->preparer, &cached->prepared, &usage, error)) {
        discard(engine, index);
        return NULL;
    }
    cached->active = true;
    cached->generation = engine->backend->generation;
    cached->with_graph = settings->graph;
    return cached;
}

Program *engine_activate(Engine *engine, ProgramKey key, Error *error)
{
    int index = find(engine, key);
    bool needs_order = key.ranks > 0 && (index < 0 || !is_ready(engine, engine->programs[index]));
    Order order = {ORDER_ACTIVATE, key, .options.graph = engine->settings->graph};
    if (needs_order && !crew_order(engine, &order, error)) {
        return NULL;
    }
    CachedProgram *cached = engine_activate_here(engine, key, error);
    return cached ? &cached->prepared.program : NULL;
}

bool engine_has_graphs_everywhere(const Engine *engine, ProgramKey key)
{
    return !engine->programs[find(engine, key)]->lacks_graph;
}

bool engine_shrink(Engine *engine, Error *error)
{
    if (crew_is_led(engine)) {
        return crew_order(engine, &(Order){.kind = ORDER_SHRINK}, error);
    }
    engine->backend->calls->shrink(engine->backend);
    return true;
}

OneOffCosts engine_take_costs(Engine *engine)
{
    OneOffCosts costs = engine->preparer.costs;
    engine->preparer.costs = (OneOffCosts){0};
    return costs;
}

Program *engine_make_ready(Engine *engine, Error *error)
{
    int64_t batch = engine_full_batch(engine);
    ProgramKey key = engine_key(engine, PURPOSE_TRAIN, batch, PART_TRAIN);
    const Program *program = engine_plan(engine, key, error);
    if (!program || !engine_drain(engine, error)) {
        return NULL;
    }
    bool is_roomy = program->arena_bytes + 4 * MEBIBYTE < engine->backend->memory.arena;
    return !is_roomy || engine_shrink(engine, error) ? engine_activate(engine, key, error) : NULL;
}
