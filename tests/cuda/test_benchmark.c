/* Benchmark mode. Its times come from the stand-in's simulated clock or from a script, so they
 * repeat exactly. */
#include "tests/cuda/rig.h"

#include <stdlib.h>
#include <string.h>

static double step_seconds(Rig *rig)
{
    Outcome outcome = {0};
    rig_expect(rig, engine_step(&rig->engine, NULL, &rig->error) &&
                        engine_drain(&rig->engine, &rig->error));
    assert_true(engine_take(&rig->engine, &outcome));
    return outcome.result.busy_seconds;
}

static bool has_tuned(Rig *rig)
{
    return engine_take_costs(&rig->engine).tuning_seconds > 0;
}

static void assert_same_algorithms(const Program *program, const Program *other)
{
    for (int op = 0; op < program->graph->node_count; op++) {
        assert_string_equal(program->reports[op].algorithm, other->reports[op].algorithm);
        assert_int_equal(program->reports[op].variant, other->reports[op].variant);
    }
}

/* Returns how many times as fast as the default's its step is. */
static double check_times_once(Subject subject, const char *settings)
{
    Rig *usual = rig_open(subject, settings);
    Rig *rigs[2];
    const Program *programs[2];
    for (int run = 0; run < COUNT_OF(rigs); run++) {
        Rig *rig = rigs[run] = rig_open(subject, text_label("%s mode=benchmark", settings).text);
        rig->progress_reports = 0;
        programs[run] = rig_make_ready(rig);
        assert_int_equal(has_tuned(rig), run == 0);
        assert_int_equal(rig->progress_reports > 0, run == 0);
    }
    assert_same_algorithms(programs[0], programs[1]);
    for (StateKind kind = 0; kind < RIG_STATE_KINDS; kind++) {
        float *tuned = rig_read(rigs[0], kind);
        float *untouched = rig_read(usual, kind);
        assert_memory_equal(tuned, untouched,
                            model_state_floats(&usual->job.model, kind) * sizeof(float));
        free(tuned);
        free(untouched);
    }
    double speedup = step_seconds(usual) / step_seconds(rigs[1]);
    rig_close(usual);
    rig_close(rigs[0]);
    rig_close(rigs[1]);
    return speedup;
}

static void a_gpu_times_once_and_never_loses(void **state)
{
    (void)state;
    Subject convolutions = {
        "layers: [{type: conv, channels: 8, kernel: 3}, {type: conv, channels: 8, kernel: 3},\n"
        "  {type: conv, channels: 8, kernel: 3}, flatten, {type: linear, units: auto}]",
        subject_images.dataset};
    assert_true(check_times_once(convolutions, "batch_size=4") > 1.02);
    assert_true(check_times_once(subject_images, "") > 0.999);
    assert_true(check_times_once(subject_sequences, "") > 0.999);
}

static void the_cpu_times_once_too(void **state)
{
    (void)state;
    check_times_once(subject_images, "device=cpu");
}

/* ---- A CPU on which panels always win alone, and cost what the script says in a step ---- */

static struct {
    BackendCalls real;
    BackendCalls scripted;
    double change[3]; /* to a step of one second, for panels in each layer's forward pass */
    double step_seconds;
} script;

static bool nominate_panels(Backend *backend, const Program *program, const Node *node,
                            Nominee *nominee, Error *error)
{
    (void)backend;
    (void)program;
    (void)error;
    bool is_product = node_is(node, &op_linear, PASS_FORWARD);
    *nominee = (Nominee){text_label("%s", is_product ? "panels" : ""), 0.3 - 0.01 * node->layer};
    return true;
}

static bool uses_panels(const Program *program, int layer)
{
    return text_equal(program->reports[1 + layer].algorithm, "panels");
}

static bool submit_by_script(Backend *backend, Program *program, const StepInputs *inputs,
                             RunOptions options, Error *error)
{
    script.step_seconds = 1;
    for (int layer = 0; layer < COUNT_OF(script.change); layer++) {
        script.step_seconds += uses_panels(program, layer) ? script.change[layer] : 0;
    }
    return script.real.submit(backend, program, inputs, options, error);
}

static bool collect_by_script(Backend *backend, bool wait, StepResult *result, bool *ready,
                              Error *error)
{
    bool collected = script.real.collect(backend, wait, result, ready, error);
    result->busy_seconds = script.step_seconds;
    return collected;
}

static void the_whole_step_has_the_last_word(void **state)
{
    (void)state;
    static const struct {
        double change[3];
        bool wins[3];
    } cases[] = {
        {{0.2, 0.2, 0.2}, {false, false, false}},
        {{-0.005, -0.005, -0.005}, {false, false, false}},
        {{-0.1, -0.1, -0.1}, {true, true, true}},
        {{0.5, -0.1, 0.5}, {false, true, false}},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Subject subject = {"layers: [{type: linear, units: 7}, {type: linear, units: 5}, {type: "
                           "linear, units: auto}]",
                           subject_table.dataset};
        Rig *rig =
            rig_open(subject, text_label("device=cpu mode=benchmark batch_size=%d", 4 + i).text);
        script.real = script.scripted = *rig->engine.backend->calls;
        script.scripted.nominate = nominate_panels;
        script.scripted.submit = submit_by_script;
        script.scripted.collect = collect_by_script;
        memcpy(script.change, cases[i].change, sizeof script.change);
        rig->engine.backend->calls = &script.scripted;

        const Program *program = rig_make_ready(rig);
        for (int layer = 0; layer < COUNT_OF(script.change); layer++) {
            assert_int_equal(uses_panels(program, layer), cases[i].wins[layer]);
        }
        rig_close(rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_gpu_times_once_and_never_loses),
        RIG_TEST(the_cpu_times_once_too),
        RIG_TEST(the_whole_step_has_the_last_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
