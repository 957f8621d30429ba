/* Each exported model in files/ gives PyTorch's losses for five steps and ends with its weights, on
 * every kernel set and on the stand-in. generate.py writes the files. */
#include "engine/engine.h"
#include "model/safetensors.h"
#include "model/weights.h"
#include "tests/numerics/setups.h"

#include <string.h>
#include <unistd.h>

#define FOLDER "tests/torch/files"
/* Of a number's size, or of 1 if that is larger. Five steps move a weight by some thousandths. */
#define LOSS_TOLERANCE 1e-5
#define WEIGHT_TOLERANCE 1e-5

typedef struct {
    const char *name;
    Safetensors expected;
    json_t *record;
    Job job;
    Engine engine;
    Error error;
} Run;

static double largest_error;

static bool is_near(const Run *run, const char *subject, double found, double wanted,
                    double tolerance)
{
    double error = found == wanted ? 0 : fabs(found - wanted) / fmax(fabs(wanted), 1);
    largest_error = fmax(largest_error, error);
    if (!(error <= tolerance)) {
        fprintf(stderr, "%s: %s is %.9g, and %.9g in PyTorch\n", run->name, subject, found, wanted);
    }
    return error <= tolerance;
}

static Settings flags_for(const Run *run, Setup setup)
{
    static const char *const common[][2] = {{"optimizer", "sgd"}, {"momentum", "0.9"},
                                            {"epochs", "5"},      {"val_split", "0"},
                                            {"shuffle", "no"},    {"dropout_scale", "0"}};
    const json_t *own = json_object_get(run->record, "settings");
    Settings flags = setup_apply(setup);
    Error error;
    for (int i = 0; i < COUNT_OF(common); i++) {
        require(settings_set_named(&flags, common[i][0], common[i][1], &error), &error);
    }
    require(
        settings_set_named(&flags, "loss", record_text(own, "loss"), &error) &&
            settings_set_named(&flags, "lr", text_exact(record_number(own, "lr")).text, &error) &&
            settings_set_named(&flags, "batch_size",
                               text_exact(record_number(own, "batch_size")).text, &error),
        &error);
    return flags;
}

static void open_run(Run *run, Setup setup)
{
    Error *error = &run->error;
    require(safetensors_open(&run->expected, path_format(FOLDER "/%s.safetensors", run->name).text,
                             error),
            error);
    run->record = json_loads(safetensors_metadata(&run->expected, "case"), 0, NULL);
    Settings flags = flags_for(run, setup);
    require(job_open(&run->job, path_format(FOLDER "/%s.pt2", run->name).text,
                     path_format(FOLDER "/%s.npz", run->name).text, &flags, error) &&
                job_load(&run->job, (Progress){0}, false, error) &&
                engine_open(&run->engine, &run->job, (Progress){0}, ENGINE_INSISTS | ENGINE_FORGETS,
                            error) &&
                engine_load(&run->engine, NULL, error),
            error);
}

static bool losses_agree(Run *run)
{
    const json_t *losses = json_object_get(run->record, "losses");
    bool agree = json_array_size(losses) > 0;
    for (size_t step = 0; step < json_array_size(losses); step++) {
        Outcome outcome;
        require(engine_step(&run->engine, NULL, &run->error) &&
                    engine_drain(&run->engine, &run->error),
                &run->error);
        assert_true(engine_take(&run->engine, &outcome));
        engine_next_epoch(&run->engine);
        agree &= is_near(run, text_label("loss %zu", step + 1).text, outcome.result.loss,
                         json_number_value(json_array_get(losses, step)), LOSS_TOLERANCE);
    }
    return agree;
}

static void save_weights(Run *run, const char *path)
{
    const Model *model = &run->job.model;
    Backend *backend = run->engine.backend;
    Weights weights = {
        .parameters = memory_new((size_t)model->store.parameter_floats + 1, sizeof(float)),
        .statistics = memory_new((size_t)model->store.statistic_floats + 1, sizeof(float))};
    require(
        backend->calls->read_state(backend, STATE_PARAMETERS, weights.parameters, &run->error) &&
            backend->calls->read_state(backend, STATE_STATISTICS, weights.statistics,
                                       &run->error) &&
            weights_save(model, path, weights, &run->error),
        &run->error);
    free(weights.parameters);
    free(weights.statistics);
}

static bool tensor_agrees(const Run *run, const StoredTensor *found, const StoredTensor *wanted)
{
    if (!found || found->rank != wanted->rank ||
        memcmp(found->dimensions, wanted->dimensions, sizeof wanted->dimensions) != 0) {
        fprintf(stderr, "%s: %s is not saved, or has another shape\n", run->name, wanted->name);
        return false;
    }
    int64_t count = 1;
    for (int i = 0; i < wanted->rank; i++) {
        count *= wanted->dimensions[i];
    }
    bool agrees = true;
    for (int64_t i = 0; agrees && i < count; i++) {
        agrees = is_near(run, wanted->name, element_read(found->format, found->data, i),
                         element_read(wanted->format, wanted->data, i), WEIGHT_TOLERANCE);
    }
    return agrees;
}

/* The saved file has the state_dict's names and no others, as strict=True asks. */
static bool weights_agree(Run *run)
{
    Path path = path_format("%s/nntui-torch-%d.safetensors", P_tmpdir, (int)getpid());
    Safetensors saved;
    save_weights(run, path.text);
    require(safetensors_open(&saved, path.text, &run->error), &run->error);
    unlink(path.text);
    assert_int_equal(saved.count, run->expected.count);
    bool agree = true;
    for (int i = 0; i < run->expected.count; i++) {
        const StoredTensor *wanted = &run->expected.tensors[i];
        agree &= tensor_agrees(run, safetensors_find(&saved, wanted->name), wanted);
    }
    safetensors_close(&saved);
    return agree;
}

static bool model_agrees(const char *name, Setup setup)
{
    Run *run = NEW(Run);
    run->name = name;
    open_run(run, setup);
    bool agrees = losses_agree(run) && weights_agree(run);
    if (!agrees) {
        fprintf(stderr, "  on %s\n", setup_label(setup).text);
    }
    engine_close(&run->engine);
    job_free(&run->job);
    json_decref(run->record);
    safetensors_close(&run->expected);
    free(run);
    return agrees;
}

/* Each model meets every `stride`th setup, and the next model starts one further on. */
static void check_models(const Setup *setups, int count, int stride)
{
    Listing listing;
    Error error;
    require(file_list(&listing, FOLDER, &error), &error);
    int models = 0;
    int failures = 0;
    largest_error = 0;
    for (char **name = listing.names; name < listing.names + listing.count; name++) {
        if (text_has_suffix(*name, ".safetensors")) {
            *strrchr(*name, '.') = '\0';
            for (int i = models++ % stride; i < count; i += stride) {
                failures += !model_agrees(*name, setups[i]);
            }
        }
    }
    listing_free(&listing);
    printf("measured: %d exported models differ from PyTorch by up to %.1e\n", models,
           largest_error);
    assert_true(models > 0);
    assert_int_equal(failures, 0);
}

static void the_cpu_gives_pytorchs_numbers(void **state __attribute__((unused)))
{
    Setup setups[MAX_SETUPS];
    check_models(setups, setups_of_cpu(setups), 4);
}

static void the_standin_gives_pytorchs_numbers(void **state __attribute__((unused)))
{
    Setup setup = setup_of_standin();
    check_models(&setup, 1, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cpu_gives_pytorchs_numbers),
        cmocka_unit_test(the_standin_gives_pytorchs_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
