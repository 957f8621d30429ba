/* Teams far larger than the batch, or than a layer has parts, whatever cores this machine has. */
#include "diagnose/selftest.h"
#include "graph/cases.h"
#include "setups.h"

#include <string.h>

#define TOLERANCE 1e-4

enum {
    MANY_THREADS = 64,
    PRIME_THREADS = 37,
    PREDICTIONS = 3,
};

/* Each is just large enough to be given the whole team. Their activations have no kinks. */
/* clang-format off */
static const SelftestCase perceptron = {
    "perceptron",
    "{type: linear, units: 330}, tanh, batchnorm, {type: linear, units: 310}, tanh, "
    "{type: dropout, rate: 0.2}, {type: linear, units: auto}",
    "loss: cross_entropy, optimizer: sgd, lr: 0.1, clip_norm: 0.1, class_weights: [0.3, 3, 1], "
    "batch_size: 2801",
    {VECTOR(9), VECTOR(1), .classes = 3}, .samples = 2801};
static const SelftestCase convolutions = {
    "convolutions",
    "{type: conv, channels: 24, kernel: 1}, batchnorm, tanh, "
    "{type: conv, channels: 25, kernel: 3, padding: 1}, tanh, "
    "{type: conv, channels: 70, kernel: 1}, gelu, {type: conv, channels: auto, kernel: 1}",
    "loss: cross_entropy, optimizer: sgd, lr: 0.1, batch_size: 5",
    {IMAGE(45, 43, 3), IMAGE(45, 43, 1), .classes = 3, .ignores = true}, .samples = 5};
static const SelftestCase recurrent = {
    "recurrent",
    "{type: lstm, hidden: 211}, {type: gru, hidden: 240}, {type: lstm, hidden: 20}, "
    "{type: linear, units: auto}",
    "loss: mse, optimizer: sgd, lr: 0.1, batch_size: 21",
    {SEQUENCE(9, 4), SEQUENCE(9, 2), .classes = 0}, .samples = 21};
static const SelftestCase language = {
    "language",
    "{type: embedding, name: table, units: 64}, {type: positions, name: placed, length: 200}, "
    "layernorm, {type: linear, units: 64}, {type: rotary, name: turned, heads: 2}, "
    "{type: dot_product_attention, name: gate, heads: 2, causal: true, "
    "from: [turned, turned, placed]}, {type: swiglu, from: [gate, placed]}, "
    "{type: dropout, rate: 0.1}, {type: softmax, name: soft}, {type: add, from: [soft, placed]}, "
    "rmsnorm, {type: linear, units: auto, share: table}",
    "loss: cross_entropy, optimizer: sgd, lr: 0.1, clip_norm: 1, batch_size: 3",
    {VECTOR(151), SEQUENCE(151, 1), .classes = 2501, .ids = 2501, .ignores = true}, .samples = 3};
/* clang-format on */

static const Program *open_with(SelftestRun *run, const SelftestCase *test, int threads,
                                const char *mode)
{
    Settings flags = setup_apply((Setup){"cpu", "", "", threads});
    Error error;
    require(settings_set_named(&flags, "mode", mode, &error) &&
                selftest_open(run, test, &flags, &error) && selftest_reset(run, &error),
            &error);
    ProgramKey key = engine_key(&run->engine, PURPOSE_TRAIN, test->samples, PART_TRAIN);
    const Program *program = engine_plan(&run->engine, key, &error);
    require(program != NULL, &error);
    assert_int_equal(program->threads, threads);
    return program;
}

typedef struct {
    SelftestRun run;
    Score score;
    float predictions[PREDICTIONS];
} Trained;

/* One step, and then an evaluation. */
static void train(Trained *trained, const SelftestCase *test, int threads, const char *mode)
{
    SelftestRun *run = &trained->run;
    Error error;
    open_with(run, test, threads, mode);
    require(
        engine_step(&run->engine, NULL, &error) && selftest_read(run, &error) &&
            engine_evaluate(&run->engine, run->job.dataset.train, NULL, &trained->score, &error) &&
            engine_read_predictions(&run->engine, trained->predictions, PREDICTIONS, &error),
        &error);
}

static void expect_close(const char *what, const float *found, const float *wanted, int64_t count)
{
    double errors = 0;
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        errors += pow(found[i] - wanted[i], 2);
        squares += pow(wanted[i], 2);
    }
    if (!(sqrt(errors) <= TOLERANCE * sqrt(squares))) {
        fail_msg("the %s are off by %.1e", what, sqrt(errors / squares));
    }
}

static void expect_same_numbers(const Trained *team, const Trained *alone)
{
    for (int kind = STATE_PARAMETERS; kind < STATE_KIND_COUNT; kind++) {
        expect_close(text_label("values of state %d", kind).text, team->run.state[kind],
                     alone->run.state[kind],
                     model_state_floats(&alone->run.job.model, (StateKind)kind));
    }
    expect_close("predictions", team->predictions, alone->predictions, PREDICTIONS);
    assert_true(fabs(team->score.loss - alone->score.loss) <= TOLERANCE * alone->score.loss);
}

static void any_team_gives_one_threads_numbers(void **state)
{
    const SelftestCase *test = *state;
    Trained alone;
    Trained uneven;
    Trained many;
    Trained again;
    train(&alone, test, 1, "default");
    train(&uneven, test, PRIME_THREADS, "default");
    train(&many, test, MANY_THREADS, "deterministic");
    train(&again, test, MANY_THREADS, "deterministic");

    expect_same_numbers(&uneven, &alone);
    expect_same_numbers(&many, &alone);
    size_t bytes = (size_t)model_state_floats(&many.run.job.model, STATE_GRADIENTS) * sizeof(float);
    assert_memory_equal(many.run.state[STATE_GRADIENTS], again.run.state[STATE_GRADIENTS], bytes);
    selftest_close(&alone.run);
    selftest_close(&uneven.run);
    selftest_close(&many.run);
    selftest_close(&again.run);
}

static bool some_node_runs_by(const SelftestCase *test, int threads, Pass pass, const char *words)
{
    SelftestRun run;
    const Program *program = open_with(&run, test, threads, "default");
    bool found = false;
    for (int i = 0; i < program->graph->node_count; i++) {
        found |=
            program->graph->nodes[i].pass == pass && strstr(program->reports[i].algorithm, words);
    }
    selftest_close(&run);
    return found;
}

static void a_team_larger_than_the_batch_takes_rows(void **state __attribute__((unused)))
{
    assert_false(some_node_runs_by(&convolutions, 2, PASS_FORWARD, " rows"));
    assert_true(some_node_runs_by(&convolutions, MANY_THREADS, PASS_FORWARD, " rows"));
}

static void a_large_team_keeps_no_copies_of_a_large_gradient(void **state __attribute__((unused)))
{
    assert_false(some_node_runs_by(&perceptron, 2, PASS_WEIGHTS, "panels"));
    assert_true(some_node_runs_by(&perceptron, MANY_THREADS, PASS_WEIGHTS, "panels"));
}

#define TEAMS_ON(test)                                                                             \
    {                                                                                              \
        .name = #test, .test_func = any_team_gives_one_threads_numbers,                            \
        .initial_state = (void *)&(test)                                                           \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEAMS_ON(perceptron),
        TEAMS_ON(convolutions),
        TEAMS_ON(recurrent),
        TEAMS_ON(language),
        cmocka_unit_test(a_team_larger_than_the_batch_takes_rows),
        cmocka_unit_test(a_large_team_keeps_no_copies_of_a_large_gradient),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
