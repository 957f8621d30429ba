/* The same weights and batches give PyTorch's losses, gradients, rates and changes of weights, on
 * every path. generate.py writes the references. */
#include "engine/engine.h"
#include "model/safetensors.h"
#include "tests/numerics/setups.h"

#include <string.h>

#define TOLERANCE 1e-4

typedef struct {
    json_t *cases;
    Safetensors file;
} References;

typedef struct {
    const Safetensors *file;
    const json_t *record;
    Setup setup;
    Job job;
    Engine engine;
    Error error;
    int failures;
    double worst;
} Run;

static const StoredTensor *find(const Run *run, const char *group, const char *name)
{
    Path full =
        path_format("%s/%s%s%s", record_text(run->record, "name"), group, *name ? "/" : "", name);
    return safetensors_find(run->file, full.text);
}

static const StoredTensor *need(const Run *run, const char *group, const char *name)
{
    const StoredTensor *stored = find(run, group, name);
    if (!stored) {
        fail_msg("%s has no %s %s", record_text(run->record, "name"), group, name);
        abort();
    }
    return stored;
}

/* Everything in the file is F32, and so aligned. */
static const float *values_of(const Run *run, const char *group)
{
    return (const float *)need(run, group, "")->data;
}

static Shape sample_shape(const StoredTensor *stored)
{
    const int64_t *sizes = stored->dimensions;
    switch (stored->rank) {
    case 4:
        return shape_image((int)sizes[2], (int)sizes[3], (int)sizes[1]);
    case 3:
        return shape_sequence((int)sizes[1], (int)sizes[2]);
    default:
        return shape_vector(stored->rank == 2 ? (int)sizes[1] : 1);
    }
}

static Dataset dataset_of(const Run *run)
{
    const StoredTensor *inputs = need(run, "inputs", "");
    uint32_t count = (uint32_t)inputs->dimensions[0];
    Task task = {sample_shape(inputs), sample_shape(need(run, "targets", "")),
                 .classes = (int)record_integer(run->record, "classes"),
                 .ids = (int)record_integer(run->record, "ids")};
    StoredValues stored = {inputs->data, shape_size(task.input),
                           .planar = task.input.kind == SHAPE_IMAGE};
    Samples samples = {{stored}, values_of(run, "targets"), .count = count, .task = task};
    return (Dataset){.task = task, .parts = {samples}, .train.count = count};
}

static float *new_state(const Run *run, StateKind kind)
{
    return memory_new((size_t)model_state_floats(&run->job.model, kind) + 1, sizeof(float));
}

static bool belongs_to(const Model *model, const Parameter *tensor, StateKind kind)
{
    return kind == STATE_GRADIENTS || kind == STATE_ACCUMULATED
               ? tensor->state == STATE_PARAMETERS && tensor->offset < model->store.trainable_floats
               : tensor->state == kind;
}

/* A group of the file's tensors, laid out as a state buffer; to be freed. */
static float *stored_state(const Run *run, const char *group, StateKind kind)
{
    const Model *model = &run->job.model;
    float *values = new_state(run, kind);
    for (const Parameter *tensor = model->store.parameters;
         tensor < model->store.parameters + model->store.count; tensor++) {
        if (belongs_to(model, tensor, kind)) {
            const StoredTensor *stored = need(run, group, tensor->name);
            assert_true(safetensors_same_shape(stored, tensor));
            safetensors_read(stored, tensor, values + tensor->offset);
        }
    }
    return values;
}

static void write_state(Run *run, const char *group, StateKind kind)
{
    Backend *backend = run->engine.backend;
    float *values = stored_state(run, group, kind);
    require(backend->calls->write_state(backend, kind, values, &run->error), &run->error);
    free(values);
}

static void open_run(Run *run)
{
    Job *job = &run->job;
    Error *error = &run->error;
    char *text = json_dumps(json_object_get(run->record, "model"), 0);
    require(yaml_parse(&job->document, record_text(run->record, "name"), text, strlen(text), error),
            error);
    free(text);

    Settings flags = setup_apply(run->setup);
    job->settings = settings_default();
    job->loss_is_firm = true;
    job->dataset = dataset_of(run);
    require(settings_read_yaml(&job->settings, yaml_get(job->document.root, "train"), error),
            error);
    settings_override(&job->settings, &flags);
    settings_follow_optimizer(&job->settings);
    require(
        job_build(job, &job->dataset, &(Progress){0}, error) &&
            engine_open(&run->engine, job, (Progress){0}, ENGINE_INSISTS | ENGINE_FORGETS, error) &&
            engine_load(&run->engine, NULL, error),
        error);
    write_state(run, "start", STATE_PARAMETERS);
    write_state(run, "start", STATE_STATISTICS);
}

/* By the norm of the difference over the norm of what is wanted, which may be zero. */
static void compare(Run *run, const float *found, const float *wanted, int64_t count,
                    const char *subject)
{
    double difference = 0;
    double size = 0;
    for (int64_t i = 0; i < count; i++) {
        difference += pow((double)found[i] - wanted[i], 2);
        size += pow(wanted[i], 2);
    }
    double error = difference == 0 ? 0 : sqrt(difference / size);
    run->worst = fmax(run->worst, error);
    if (!(error <= TOLERANCE)) {
        fprintf(stderr, "%s on %s: %s is off by %.1e\n", record_text(run->record, "name"),
                setup_label(run->setup).text, subject, error);
        run->failures++;
    }
}

/* Compares a state buffer, less the group `origin` unless that is NULL, with another group. */
static void compare_state(Run *run, StateKind kind, const char *origin, const char *group)
{
    const Model *model = &run->job.model;
    Backend *backend = run->engine.backend;
    float *found = new_state(run, kind);
    require(backend->calls->read_state(backend, kind, found, &run->error), &run->error);
    float *start = origin ? stored_state(run, origin, kind) : new_state(run, kind);
    for (int64_t i = 0; i < model_state_floats(model, kind); i++) {
        found[i] -= start[i];
    }

    float *wanted = stored_state(run, group, kind);
    for (int i = 0; i < model->store.count; i++) {
        const Parameter *tensor = &model->store.parameters[i];
        if (belongs_to(model, tensor, kind)) {
            compare(run, found + tensor->offset, wanted + tensor->offset, tensor->size,
                    text_label("%s of %s", group, tensor->name).text);
        }
    }
    free(found);
    free(start);
    free(wanted);
}

static void train_step(Run *run, int step)
{
    Engine *engine = &run->engine;
    if (engine_epoch_is_over(engine)) {
        engine_next_epoch(engine);
    }
    require(engine_step(engine, NULL, &run->error) && engine_drain(engine, &run->error),
            &run->error);
    for (Outcome outcome; engine_take(engine, &outcome);) {
        compare(run, &outcome.result.loss, values_of(run, "losses") + step, 1, "a loss");
        compare(run, &(float){(float)outcome.rate}, values_of(run, "rates") + step, 1, "a rate");
    }
    const Model *model = &run->job.model;
    const char *last_tensor = model->store.parameters[model->store.count - 1].name;
    Label group = text_label("gradient %d", step);
    if (find(run, group.text, last_tensor)) {
        compare_state(run, STATE_GRADIENTS, NULL, group.text);
    }
}

static void apply_given_gradient(Run *run, int step)
{
    Engine *engine = &run->engine;
    const Settings *settings = engine->settings;
    StepInputs inputs = {.update =
                             update_rule_of(settings_for_update(settings, settings->lr, step + 1))};
    ProgramKey key = engine_key(engine, PURPOSE_UPDATE, 1, PART_TRAIN);
    Program *program = engine_activate(engine, key, &run->error);
    require(program != NULL, &run->error);
    write_state(run, text_label("gradient %d", step).text, STATE_ACCUMULATED);
    require(engine_submit(engine, program, &inputs, (Outcome){0}, false, &run->error) &&
                engine_drain(engine, &run->error),
            &run->error);
    assert_false(engine_take(engine, &(Outcome){0}));
}

static void compare_outputs(void *receiver, const float *outputs, int samples)
{
    Run *run = receiver;
    assert_int_equal(samples, run->job.dataset.train.count);
    compare(run, outputs, values_of(run, "outputs"),
            samples * shape_size(model_output(&run->job.model)), "the output in evaluation");
}

static void run_case(Run *run)
{
    open_run(run);
    bool given = record_flag(run->record, "given_gradients");
    for (int step = 0; step < run->job.settings.steps; step++) {
        (given ? apply_given_gradient : train_step)(run, step);
    }
    compare_state(run, STATE_PARAMETERS, "start", "change");
    compare_state(run, STATE_STATISTICS, "start", "change");

    Score score;
    OutputSink sink = {compare_outputs, run};
    require(engine_evaluate(&run->engine, run->job.dataset.train, &sink, &score, &run->error),
            &run->error);
    compare(run, &(float){(float)score.loss}, values_of(run, "final loss"), 1, "the final loss");
    engine_close(&run->engine);
    job_free(&run->job);
}

static void expect_agreement(const References *references, const Setup *setups, int count)
{
    assert_true(json_array_size(references->cases) > 0);
    int failures = 0;
    double worst = 0;
    for (int setup = 0; setup < count; setup++) {
        for (size_t i = 0; i < json_array_size(references->cases); i++) {
            Run run = {.file = &references->file,
                       .record = json_array_get(references->cases, i),
                       .setup = setups[setup]};
            run_case(&run);
            failures += run.failures;
            worst = fmax(worst, run.worst);
        }
    }
    printf("worst relative error: %.1e\n", worst);
    assert_int_equal(failures, 0);
}

static void every_cpu_path_gives_pytorchs_numbers(void **state)
{
    Setup setups[MAX_SETUPS];
    int count = setups_of_cpu(setups);
    expect_agreement(*state, setups, count);
}

static void the_standin_gives_pytorchs_numbers(void **state)
{
    Setup setup = setup_of_standin();
    expect_agreement(*state, &setup, 1);
}

static int open_references(void **state)
{
    static References references;
    Error error;
    references.cases = json_load_file("tests/pytorch/references.json", 0, NULL);
    require(safetensors_open(&references.file, "tests/pytorch/references.safetensors", &error),
            &error);
    *state = &references;
    return references.cases ? 0 : -1;
}

static int close_references(void **state)
{
    References *references = *state;
    json_decref(references->cases);
    safetensors_close(&references->file);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_cpu_path_gives_pytorchs_numbers),
        cmocka_unit_test(the_standin_gives_pytorchs_numbers),
    };
    return cmocka_run_group_tests(tests, open_references, close_references);
}
