/* Makes a case's job, with random data, and moves state between the device and the reference. */
#include "diagnose/selftest.h"

#include "prepare/probe.h"

#include <string.h>

#define DATA_SEED 11

static void *add_block(Dataset *dataset, size_t bytes, Error *error)
{
    Block *block = APPEND(dataset->blocks, dataset->block_count);
    return block_allocate(block, bytes, "the test's data", error) ? block->data : NULL;
}

/* Only the first input follows the case's way of storing it. */
static StoredValues describe_input(const SelftestCase *test, int index)
{
    Shape shape = task_input(&test->task, index).shape;
    if (index > 0) {
        return (StoredValues){.stride = shape_size(shape)};
    }
    StoredValues stored = {.stride = test->overlapping ? shape.channels : shape_size(shape),
                           .bytes = test->bytes,
                           .planar = test->planar,
                           .scaled = test->bytes};
    for (int channel = 0; channel < MAX_PIXEL_CHANNELS; channel++) {
        stored.scale[channel] = 1.0f / (float)(60 + 7 * channel);
        stored.shift[channel] = -1.9f + 0.2f * (float)channel;
    }
    return stored;
}

static bool draw_input(Dataset *dataset, Samples *samples, int index, uint32_t key, Error *error)
{
    SampleColumn column = samples_column(samples, index);
    size_t bytes = column_bytes(&column, samples->count);
    void *values = add_block(dataset, bytes, error);
    uint32_t ids = (uint32_t)task_input(&samples->task, index).ids;
    for (uint32_t i = 0; values && i < bytes / stored_element_bytes(&column.stored); i++) {
        if (column.stored.bytes) {
            ((uint8_t *)values)[i] = (uint8_t)random_bits(key, i);
        } else if (ids > 0) {
            ((float *)values)[i] = (float)(random_bits(key, i) % ids);
        } else {
            ((float *)values)[i] = random_normal(key, i);
        }
    }
    samples->inputs[index].values = values;
    return values != NULL;
}

static bool make_part(Job *job, const SelftestCase *test, Part part, Error *error)
{
    Samples *samples = &job->dataset.parts[part];
    *samples = (Samples){.count = test->samples, .task = test->task};
    uint32_t key = random_key(DATA_SEED, STREAM_DATA, part);
    for (int i = 0; i < task_input_count(&test->task); i++) {
        samples->inputs[i] = describe_input(test, i);
        if (!draw_input(&job->dataset, samples, i, key + (uint32_t)i, error)) {
            return false;
        }
    }

    float *targets = add_block(&job->dataset, samples_target_bytes(samples), error);
    for (uint32_t i = 0; targets && i < samples_target_bytes(samples) / sizeof(float); i++) {
        targets[i] = probe_random_target(&test->task, random_mix(key), i);
    }
    samples->targets = targets;
    return targets != NULL;
}

static bool make_job(Job *job, const SelftestCase *test, const Settings *flags, Error *error)
{
    Phrase inputs = {""};
    for (int i = 0; test->task.further_count > 0 && i < task_input_count(&test->task); i++) {
        TEXT_APPEND(inputs.text, "%s- %s\n", i == 0 ? "inputs:\n" : "", test->task.names[i]);
    }
    char *text =
        memory_format("%slayers: [%s]\ntrain: {%s}\n", inputs.text, test->layers, test->train);
    bool parsed = yaml_parse(&job->document, test->name, text, strlen(text), error);
    free(text);
    job->settings = settings_default();
    job->settings.verify = false; /* which would step around what this is to find */
    job->loss_is_firm = true;
    if (!parsed ||
        !settings_read_yaml(&job->settings, yaml_get(job->document.root, "train"), error)) {
        return false;
    }
    settings_override(&job->settings, flags);
    settings_follow_optimizer(&job->settings);

    uint32_t count = (uint32_t)test->samples;
    job->dataset = (Dataset){
        .name = "random data",
        .task = test->task,
        .train = {PART_TRAIN, permutation_make(count, DATA_SEED), 0, count},
        .validation = {.part = PART_HELD_OUT, .count = count},
        .augmentation = test->augmentation,
    };
    return make_part(job, test, PART_TRAIN, error) && make_part(job, test, PART_HELD_OUT, error) &&
           job_build(job, &job->dataset, &(Progress){0}, error);
}

static void note_fallback(void *listener, const char *text)
{
    SelftestRun *run = listener;
    TEXT_COPY(run->fallback.text, text);
}

bool selftest_open(SelftestRun *run, const SelftestCase *test, const Settings *flags, Error *error)
{
    *run = (SelftestRun){0};
    if (!make_job(&run->job, test, flags, error)) {
        return false;
    }
    const Model *model = &run->job.model;
    reference_open(&run->reference, model, run->job.class_weights);
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        size_t floats = (size_t)model_state_floats(model, (StateKind)kind);
        run->state[kind] = memory_new(floats + 1, sizeof(float));
    }
    Progress progress = {.fallback = note_fallback, .listener = run};
    return engine_open(&run->engine, &run->job, progress, ENGINE_INSISTS | ENGINE_FORGETS, error) &&
           engine_load(&run->engine, NULL, error);
}

void selftest_close(SelftestRun *run)
{
    engine_close(&run->engine);
    reference_close(&run->reference);
    job_free(&run->job);
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        free(run->state[kind]);
    }
}

bool selftest_conclude(SelftestRun *run, bool ran, Error *error)
{
    if (ran && *run->fallback.text) {
        ran = error_failed(error, "%s", run->fallback.text);
    }
    run->fallback.text[0] = '\0';
    return ran;
}

bool selftest_reset(SelftestRun *run, Error *error)
{
    Backend *backend = run->engine.backend;
    uint32_t seed = (uint32_t)run->job.settings.seed;
    Weights weights = {.parameters = run->state[STATE_PARAMETERS],
                       .statistics = run->state[STATE_STATISTICS]};
    store_initialise(&run->job.model.store, seed, weights);
    store_disturb_constants(&run->job.model.store, seed, weights);
    run->engine.position = (Position){.best_loss = NAN};
    return backend->calls->write_state(backend, STATE_PARAMETERS, weights.parameters, error) &&
           backend->calls->write_state(backend, STATE_STATISTICS, weights.statistics, error) &&
           backend->calls->write_state(backend, STATE_OPTIMIZER, NULL, error);
}

bool selftest_read(SelftestRun *run, Error *error)
{
    Backend *backend = run->engine.backend;
    if (!engine_drain(&run->engine, error)) {
        return false;
    }
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        if (kind == STATE_AVERAGE ||
            (kind == STATE_ACCUMULATED && run->engine.position.pending_batches == 0)) {
            continue;
        }
        if (!backend->calls->read_state(backend, (StateKind)kind, run->state[kind], error)) {
            return false;
        }
    }
    return true;
}

void selftest_share(SelftestRun *run, StateKind kind)
{
    for (int64_t i = 0; i < model_state_floats(&run->job.model, kind); i++) {
        run->reference.state[kind][i] = run->state[kind][i];
    }
}

ReferenceBatch selftest_next_batch(const SelftestRun *run)
{
    const Position *position = &run->engine.position;
    const Settings *settings = &run->job.settings;
    const Dataset *dataset = &run->job.dataset;
    uint32_t seed = (uint32_t)settings->seed;

    StepInputs inputs = {
        .order = {.split = dataset->train.split, .position = (uint32_t)position->cursor},
        .augmentation = dataset->augmentation,
        .dropout_key = random_key(seed, STREAM_DROPOUT, (uint64_t)position->steps),
        .dropout_scale = (float)settings->dropout_scale,
        .label_smoothing = (float)settings->label_smoothing,
    };
    inputs.augmentation.key = random_key(seed, STREAM_AUGMENT, (uint64_t)position->steps);
    if (settings->shuffle) {
        uint32_t key = random_key(seed, STREAM_SHUFFLE, (uint64_t)position->epochs);
        inputs.order.shuffle = permutation_make(dataset->train.count, key);
    }
    int count = (int)smaller(settings->batch_size, dataset->train.count - position->cursor);
    return (ReferenceBatch){&dataset->parts[PART_TRAIN], count, inputs, true};
}
