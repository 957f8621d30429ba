#include "exported.h"

#include "engine/engine.h"
#include "torch/import.h"

enum {
    SAMPLES = 3,
    MOST_VALUES_TO_RUN = 100000, /* in all of a model's tensors, for one sample */
    MOST_FLOPS_TO_RUN = 1000000,
    MOST_CONSTANTS = 1 << 22,
};

static Error error;

/* The file's example as the inputs, and targets that suit its output or call for a new head. */
static bool choose_task(Job *job, Choices *choices)
{
    Model trial;
    Import import = {&job->torch->archive, &job->torch->signature, .loss = LOSS_AUTO};
    if (!import_model(&trial, &import, &error)) {
        abort(); /* since it has been opened */
    }
    Task *task = &job->dataset.task;
    task->further_count = trial.graph.input_count - 1;
    for (int i = 0; i < trial.graph.input_count; i++) {
        const Value *input = trial.graph.inputs[i].value;
        TEXT_FORMAT(task->names[i], "input%d", i);
        task_set_input(task, i, (TaskInput){input->shape, input->type.scalar == SCALAR_ID ? 2 : 0});
    }
    task->classes = choose(choices, 4) == 1 ? 3 : 0;
    task->target = task->classes > 0 ? shape_vector(1) : model_output(&trial);
    int64_t constants = 0;
    for (int i = 0; i < trial.store.count; i++) {
        constants += trial.store.parameters[i].size;
    }
    model_free(&trial);
    return constants <= MOST_CONSTANTS;
}

static bool is_small(const Model *model)
{
    int64_t values = 0;
    for (int i = 0; i < model->graph.value_count; i++) {
        values += type_size(&model->graph.values[i]->type, 1);
    }
    return values <= MOST_VALUES_TO_RUN && model_flops(model) <= MOST_FLOPS_TO_RUN;
}

static float *zeros_and_ones(Dataset *dataset, Shape shape)
{
    Block *block = APPEND(dataset->blocks, dataset->block_count);
    int64_t count = SAMPLES * shape_size(shape);
    if (!block_allocate(block, (size_t)count * sizeof(float), "samples", &error)) {
        abort();
    }
    float *values = block->data;
    for (int64_t i = 0; i < count; i++) {
        values[i] = (float)(i % 2);
    }
    return values;
}

static void make_samples(Dataset *dataset)
{
    const Task *task = &dataset->task;
    Samples *samples = &dataset->parts[PART_TRAIN];
    *samples = (Samples){.count = SAMPLES, .task = *task};
    samples->targets = zeros_and_ones(dataset, task->target);
    for (int i = 0; i < task_input_count(task); i++) {
        Shape shape = task_input(task, i).shape;
        samples->inputs[i] =
            (StoredValues){zeros_and_ones(dataset, shape), .stride = shape_size(shape)};
    }
    dataset->train = (Subset){PART_TRAIN, permutation_make(SAMPLES, 0), 0, SAMPLES};
}

/* It is built again with its samples, whose ids are then checked. */
static void train_one_step(Job *job)
{
    static Engine engine;
    make_samples(&job->dataset);
    model_free(&job->model);
    if (job_build(job, &job->dataset, &(Progress){0}, &error) &&
        engine_open(&engine, job, (Progress){0}, ENGINE_FORGETS, &error) &&
        engine_load(&engine, NULL, &error)) {
        engine_step(&engine, NULL, &error);
    }
    engine_close(&engine);
}

void exported_try(const char *path, Choices *choices)
{
    static Job job;
    Settings flags = settings_default();
    settings_set_named(&flags, "device", "cpu", &error);
    settings_set_named(&flags, "threads", "1", &error);
    Program program;
    if (job_open(&job, path, "unread.npz", &flags, &error) && choose_task(&job, choices) &&
        job_build(&job, &job.dataset, &(Progress){0}, &error) &&
        program_compile(&program, &job.model, (ProgramKey){.batch = SAMPLES},
                        (Storage){sizeof(float), .channel_multiple = 4}, &error)) {
        program_free(&program);
        if (is_small(&job.model)) {
            train_one_step(&job);
        }
    }
    job_free(&job);
}
