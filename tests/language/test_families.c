/* Each Hugging Face folder in files/ gives transformers' logits and losses, and PEFT's with
 * adapters, on every kernel set and on the stand-in. generate.py writes the files. */
#include "engine/engine.h"
#include "model/weights.h"
#include "tests/numerics/setups.h"

#include <string.h>
#include <unistd.h>

#define FOLDER "tests/language/files"
/* Of a number's size, or of 1 if that is larger. Five steps move a logit by about 1. Adam divides a
 * gradient by its size, and so magnifies the rounding of one that is nearly 0. */
#define TOLERANCE 1e-5
#define TOLERANCE_AFTER_STEPS 1e-4

typedef struct {
    const char *name;
    Setup setup;
    Safetensors expected;
    Job job;
    Engine engine;
    Error error;
} Run;

static double largest_error;

static void expect_near(const Run *run, const char *tensor, const float *found, double tolerance)
{
    const StoredTensor *wanted = safetensors_find(&run->expected, tensor);
    assert_non_null(wanted);
    int64_t count = wanted->dimensions[0] * (wanted->rank > 1 ? wanted->dimensions[1] : 1);
    assert_true(count > 0);
    for (int64_t i = 0; i < count; i++) {
        double value = element_read(wanted->format, wanted->data, i);
        double error = fabs(found[i] - value) / fmax(fabs(value), 1);
        largest_error = fmax(largest_error, error);
        if (!(error <= tolerance)) {
            fail_msg("%s on %s: %s[%lld] is %.9g, and should be %.9g", run->name,
                     setup_label(run->setup).text, tensor, (long long)i, found[i], value);
        }
    }
}

/* The file has them as "--name=value --name=value". */
static Settings flags_for(Run *run, bool has_adapters)
{
    Settings flags = setup_apply(run->setup);
    Passage words;
    TEXT_COPY(words.text, safetensors_metadata(&run->expected, "flags"));
    char *rest = NULL;
    for (char *name = strtok_r(words.text, "=", &rest); name; name = strtok_r(NULL, "=", &rest)) {
        const char *value = strtok_r(NULL, " ", &rest);
        if (has_adapters || !text_equal(name, "--lora")) {
            require(settings_set_named(&flags, name + strlen("--"), value, &run->error),
                    &run->error);
        }
    }
    return flags;
}

static void open_job(Run *run, bool has_adapters, const char *weights)
{
    Error *error = &run->error;
    Settings flags = flags_for(run, has_adapters);
    require(
        job_open(&run->job, path_join(FOLDER, run->name).text, FOLDER "/text.txt", &flags, error) &&
            job_load(&run->job, (Progress){0}, false, error) &&
            engine_open(&run->engine, &run->job, (Progress){0}, ENGINE_INSISTS | ENGINE_FORGETS,
                        error) &&
            engine_load(&run->engine, weights, error),
        error);
}

static void close_job(Run *run)
{
    engine_close(&run->engine);
    job_free(&run->job);
}

typedef struct {
    const Run *run;
    const char *tensor;
    double tolerance;
    int samples;
} LogitCheck;

static void take_logits(void *receiver, const float *outputs, int samples)
{
    LogitCheck *check = receiver;
    expect_near(check->run, check->tensor, outputs, check->tolerance);
    check->samples += samples;
}

static void expect_logits(Run *run, const char *tensor, double tolerance)
{
    Subset first = run->job.dataset.train;
    first.count = 1;
    LogitCheck check = {run, tensor, .tolerance = tolerance};
    Score score;
    require(engine_evaluate(&run->engine, first, &(OutputSink){take_logits, &check}, &score,
                            &run->error),
            &run->error);
    assert_int_equal(check.samples, 1);
}

static void expect_losses(Run *run, const char *tensor)
{
    float *losses = memory_new((size_t)run->job.settings.steps, sizeof *losses);
    for (int step = 0; step < run->job.settings.steps; step++) {
        Outcome outcome;
        require(engine_step(&run->engine, NULL, &run->error) &&
                    engine_drain(&run->engine, &run->error),
                &run->error);
        assert_true(engine_take(&run->engine, &outcome));
        losses[step] = outcome.result.loss;
    }
    expect_near(run, tensor, losses, TOLERANCE);
    free(losses);
}

/* The caller frees its `parameters`. These models have no statistics. */
static Weights read_weights(Run *run)
{
    Backend *backend = run->engine.backend;
    size_t floats = (size_t)run->job.model.store.parameter_floats;
    Weights weights = {.parameters = memory_new(floats, sizeof(float))};
    require(backend->calls->read_state(backend, STATE_PARAMETERS, weights.parameters, &run->error),
            &run->error);
    return weights;
}

/* nntui draws its own from the same range, and must have adapters on the same layers. */
static void start_as_peft_did(Run *run)
{
    const ParameterStore *store = &run->job.model.store;
    Weights weights = read_weights(run);
    int count = 0;
    for (int i = 0; i < run->expected.count; i++) {
        const StoredTensor *stored = &run->expected.tensors[i];
        if (!strstr(stored->name, ".lora_A.")) {
            continue;
        }
        assert_int_not_equal(store_find(store, stored->name), NO_PARAMETER);
        const Parameter *down = &store->parameters[store_find(store, stored->name)];
        assert_true(safetensors_same_shape(stored, down));
        float *values = weights_of(weights, down);
        double largest = 0;
        for (int64_t at = 0; at < down->size; at++) {
            largest = fmax(largest, fabs(values[at] * sqrt((double)down->dimensions[1])));
        }
        assert_true(largest > 0.5 && largest <= 1);
        safetensors_read(stored, down, values);
        count++;
    }
    assert_int_equal(count, store->adapter_count);
    Backend *backend = run->engine.backend;
    require(backend->calls->write_state(backend, STATE_PARAMETERS, weights.parameters, &run->error),
            &run->error);
    free(weights.parameters);
}

static void check_all_weights(Run *run)
{
    open_job(run, false, NULL);
    expect_logits(run, "logits.before", TOLERANCE);
    expect_losses(run, "losses.whole");
    expect_logits(run, "logits.whole", TOLERANCE_AFTER_STEPS);
    close_job(run);
}

/* What is saved has the adapters merged, and so suits the model without them. */
static void check_adapters(Run *run)
{
    open_job(run, true, NULL);
    start_as_peft_did(run);
    expect_losses(run, "losses.adapted");
    expect_logits(run, "logits.adapted", TOLERANCE_AFTER_STEPS);

    Path merged = path_format("%s/nntui-language-%d.safetensors", P_tmpdir, (int)getpid());
    Weights weights = read_weights(run);
    require(weights_save(&run->job.model, merged.text, weights, &run->error), &run->error);
    free(weights.parameters);
    close_job(run);

    open_job(run, false, merged.text);
    unlink(merged.text);
    expect_logits(run, "logits.adapted", TOLERANCE_AFTER_STEPS);
    close_job(run);
}

static void check_model(const char *name, Setup setup)
{
    Run *run = NEW(Run);
    run->name = name;
    run->setup = setup;
    Path expected = path_format(FOLDER "/%s/expected.safetensors", name);
    require(safetensors_open(&run->expected, expected.text, &run->error), &run->error);
    check_all_weights(run);
    check_adapters(run);
    safetensors_close(&run->expected);
    free(run);
}

/* Each model meets every `stride`th setup, and the next model starts one further on. */
static void check_models(const Setup *setups, int count, int stride)
{
    static const char *const names[] = {"gpt2", "gpt2-untied", "llama", "llama-biased", "qwen2"};
    largest_error = 0;
    for (int model = 0; model < COUNT_OF(names); model++) {
        for (int i = model % stride; i < count; i += stride) {
            check_model(names[model], setups[i]);
        }
    }
    printf("measured: %d language models differ from transformers and PEFT by up to %.1e\n",
           COUNT_OF(names), largest_error);
}

static void the_cpu_gives_transformers_numbers(void **state __attribute__((unused)))
{
    Setup setups[MAX_SETUPS];
    check_models(setups, setups_of_cpu(setups), 4);
}

static void the_standin_gives_transformers_numbers(void **state __attribute__((unused)))
{
    Setup setup = setup_of_standin();
    check_models(&setup, 1, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cpu_gives_transformers_numbers),
        cmocka_unit_test(the_standin_gives_transformers_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
