#include "tests/cuda/rig.h"

#include "base/file.h"
#include "base/memory.h"

#include <dlfcn.h>
#include <string.h>

const Subject subject_table = {
    "layers: [{type: linear, units: 37}, gelu, {type: batchnorm}, {type: dropout, rate: 0.2},\n"
    "  {type: linear, units: 12}, tanh, {type: linear, units: auto}]\n"
    "train: {loss: mse, optimizer: sgd, lr: 0.01, batch_size: 300}",
    "{generator: quadratic, shape: [9], samples: 1000, held_out: 70}",
};

const Subject subject_images = {
    "layers: [{type: conv, channels: 6, kernel: 3, padding: 1}, tanh, {type: maxpool, kernel: 2},\n"
    "  {type: residual, body: [{type: conv, channels: 6, kernel: 3, padding: 1, bias: false},\n"
    "    {type: batchnorm}]}, relu, {type: avgpool, kernel: 2}, flatten,\n"
    "  {type: dropout, rate: 0.25}, {type: linear, units: auto}]\n"
    "train: {loss: cross_entropy, optimizer: sgd, lr: 0.02, batch_size: 12, crop: 1, flip: yes,\n"
    "  class_weights: [1, 2, 1, 3, 1, 1, 0.5, 1, 1, 2]}",
    "{generator: shapes, shape: [3, 9, 10], samples: 53, held_out: 21}",
};

const Subject subject_sequences = {
    "layers: [{type: lstm, hidden: 19}, {type: lstm, hidden: 66}, {type: lstm, hidden: 130},\n"
    "  {type: lstm, hidden: 5}, {type: linear, units: auto}]\n"
    "train: {loss: mse, optimizer: sgd, lr: 0.1, batch_size: 3}",
    "{generator: sequences, shape: [5, 3], samples: 11, held_out: 4}",
};

Standin standin;

static Path folder;

static void *load(const char *name)
{
    Path path = path_format("%s/../../standin/%s", path_program_folder().text, name);
    void *library = dlopen(path.text, RTLD_NOW | RTLD_GLOBAL);
    if (!library) {
        fail_msg("%s", dlerror());
    }
    return library;
}

/* Once loaded, the fake driver is what any later search for libcuda.so.1 finds. */
static void load_standin(void)
{
    unsetenv("CUDA_VISIBLE_DEVICES");
    setenv("NNTUI_CUDA_PLUGIN",
           path_format("%s/../../standin/libnntui-cuda.so", path_program_folder().text).text, 1);
    load("driver/libcuda.so.1");
    void *plugin = load("libnntui-cuda.so");
    standin = (Standin){
        .reset = dlsym(plugin, "standin_reset"),
        .read_counters = dlsym(plugin, "standin_read_counters"),
        .fail_allocation = dlsym(plugin, "standin_fail_allocation"),
        .fail_capture = dlsym(plugin, "standin_fail_capture"),
        .fail_execute = dlsym(plugin, "standin_fail_execute"),
        .fail_plans = dlsym(plugin, "standin_fail_plans"),
        .wrong_engine = dlsym(plugin, "standin_wrong_engine"),
        .crash_engine = dlsym(plugin, "standin_crash_engine"),
        .wrong_kernel = dlsym(plugin, "standin_wrong_kernel"),
        .wrong_persistent = dlsym(plugin, "standin_wrong_persistent"),
        .fail_persistent = dlsym(plugin, "standin_fail_persistent"),
        .fail_cooperation = dlsym(plugin, "standin_fail_cooperation"),
        .wrong_graph = dlsym(plugin, "standin_wrong_graph"),
        .wrong_epilogue = dlsym(plugin, "standin_wrong_epilogue"),
        .skip_work = dlsym(plugin, "standin_skip_work"),
    };
}

struct standin_counters standin_counters(void)
{
    struct standin_counters counters;
    standin.read_counters(&counters);
    return counters;
}

static struct standin_counters at_start;

int rig_set_up(void **state)
{
    (void)state;
    if (!standin.reset) {
        load_standin();
    }
    standin.reset();
    at_start = standin_counters();
    folder = path_format("/tmp/nntui-cuda-XXXXXX");
    if (!mkdtemp(folder.text)) {
        return -1;
    }
    setenv("XDG_CACHE_HOME", folder.text, 1);
    setenv("XDG_CONFIG_HOME", folder.text, 1);
    return 0;
}

void rig_forget_leftovers(void)
{
    at_start = standin_counters();
}

int rig_tear_down(void **state)
{
    (void)state;
    file_remove_tree(folder.text);
    struct standin_counters counters = standin_counters();
    assert_int_equal(counters.live_bytes, at_start.live_bytes);
    assert_int_equal(counters.live_pinned_bytes, at_start.live_pinned_bytes);
    assert_int_equal(counters.live_handles, at_start.live_handles);
    assert_int_equal(counters.products_without_workspace, 0);
    assert_int_equal(counters.refusals, 0);
    return 0;
}

void rig_expect(const Rig *rig, bool done)
{
    if (!done) {
        fail_msg("%s", rig->error.text);
    }
}

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part)) {
        fail_msg("no '%s' in: %s", part, text);
    }
}

static bool note_progress(void *listener, const char *activity, double share)
{
    (void)activity;
    Rig *rig = listener;
    assert_true(share >= 0 && share <= 1);
    rig->progress_reports++;
    return !rig->cancels;
}

static void note_notice(void *listener, const char *text)
{
    TEXT_APPEND(((Rig *)listener)->notices, "%s\n", text);
}

static void note_fallback(void *listener, const char *text)
{
    ((Rig *)listener)->fallbacks++;
    note_notice(listener, text);
}

static void apply(Rig *rig, Settings *settings, const char *text)
{
    Phrase copy;
    TEXT_COPY(copy.text, text);
    char *rest = NULL;
    for (char *name = strtok_r(copy.text, " =", &rest); name; name = strtok_r(NULL, " =", &rest)) {
        rig_expect(rig,
                   settings_set_named(settings, name, strtok_r(NULL, " =", &rest), &rig->error));
    }
}

static Path as_argument(Rig *rig, const char *source, const char *file)
{
    if (!strchr(source, ':')) {
        return path_format("%s", source);
    }
    Path path = path_join(folder.text, file);
    rig_expect(rig, file_write(path.text, source, strlen(source), &rig->error));
    return path;
}

Rig *rig_new(Subject subject, const char *settings, bool outline_only)
{
    Rig *rig = NEW(Rig);
    Settings flags = settings_default();
    apply(rig, &flags, "device=cuda precision=fp32 threads=1 verify=off");
    apply(rig, &flags, settings);

    Path model = as_argument(rig, subject.model, "model.yaml");
    Path dataset = as_argument(rig, subject.dataset ? subject.dataset : "", "dataset.yaml");
    rig_expect(rig, job_open(&rig->job, model.text, subject.dataset ? dataset.text : NULL, &flags,
                             &rig->error));
    rig_expect(rig, job_load(&rig->job, (Progress){0}, outline_only, &rig->error));
    return rig;
}

bool rig_start(Rig *rig)
{
    Progress progress = {note_progress, note_notice, note_fallback, rig};
    return engine_open(&rig->engine, &rig->job, progress, ENGINE_INSISTS, &rig->error) &&
           engine_load(&rig->engine, NULL, &rig->error);
}

/* Before cuDNN 9.13 an LSTM in bf16 must be refused, and the test goes on in tf32. */
static void settle_precision(Rig *rig)
{
    Engine *engine = &rig->engine;
    if (!device_runs(&engine->backend->device, &rig->job.model,
                     (Precision)engine->settings->precision)) {
        assert_null(engine_make_ready(engine, &rig->error));
        assert_contains(rig->error.text, "needs cuDNN 9.13");
        engine->settings->precision = PRECISION_TF32;
    }
}

Rig *rig_open(Subject subject, const char *settings)
{
    Rig *rig = rig_new(subject, settings, false);
    rig_expect(rig, rig_start(rig));
    settle_precision(rig);
    return rig;
}

void rig_close(Rig *rig)
{
    engine_close(&rig->engine);
    job_free(&rig->job);
    free(rig);
}

void rig_edit(Rig *rig, const char *settings)
{
    Engine *engine = &rig->engine;
    int optimizer = engine->settings->optimizer;
    apply(rig, engine->settings, settings);
    settle_precision(rig);
    if (engine->settings->optimizer != optimizer) {
        engine->position.updates = 0;
        rig_expect(rig, engine_drain(engine, &rig->error) &&
                            engine->backend->calls->write_state(engine->backend, STATE_OPTIMIZER,
                                                                NULL, &rig->error));
    }
}

Program *rig_make_ready(Rig *rig)
{
    Program *program = engine_make_ready(&rig->engine, &rig->error);
    if (!program) {
        fail_msg("%s", rig->error.text);
        abort(); /* cmocka does not declare that it never returns */
    }
    return program;
}

static void take_losses(Rig *rig)
{
    for (Outcome outcome; engine_take(&rig->engine, &outcome);) {
        assert_in_range(rig->loss_count, 0, RIG_MAX_LOSSES - 1);
        assert_true(outcome.result.busy_seconds > 0);
        rig->losses[rig->loss_count++] = outcome.result.loss;
    }
}

bool rig_submit(Rig *rig, int steps)
{
    for (int step = 0; step < steps; step++) {
        if (engine_epoch_is_over(&rig->engine)) {
            engine_next_epoch(&rig->engine);
        }
        if (!engine_step(&rig->engine, NULL, &rig->error)) {
            return false;
        }
        take_losses(rig);
    }
    return true;
}

bool rig_train(Rig *rig, int steps)
{
    bool trained = rig_submit(rig, steps) && engine_drain(&rig->engine, &rig->error);
    take_losses(rig);
    return trained;
}

Score rig_validate(Rig *rig)
{
    Score score = {0};
    rig_expect(rig, rig_train(rig, 0) && engine_evaluate(&rig->engine, rig->job.dataset.validation,
                                                         NULL, &score, &rig->error));
    return score;
}

float *rig_read(Rig *rig, StateKind kind)
{
    Backend *backend = rig->engine.backend;
    float *values =
        memory_new((size_t)model_state_floats(&rig->job.model, kind) + 1, sizeof *values);
    rig_expect(rig,
               rig_train(rig, 0) && backend->calls->read_state(backend, kind, values, &rig->error));
    return values;
}
