/* Linear layers that cuBLASLt finishes, and their gradients on the side stream. */
#include "tests/cuda/rig.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK(inner)                                                                               \
    "layers: [{type: linear, units: 40}, {type: relu, name: a}, {type: linear, name: wide, "       \
    "units: " #inner                                                                               \
    "},\n  {type: gelu, approximate: tanh}, {type: linear, name: b, units: 40},\n"                 \
    "  {type: add, from: [a, b]}, {type: linear, units: auto}]\n"                                  \
    "train: {loss: mse, optimizer: sgd, lr: 0.05, batch_size: 33}"
#define VALUES "{generator: quadratic, shape: [32], samples: 66, held_out: 0}"

/* In bf16 and fp16, with each region that starts at a linear layer in its order. */
#define ALL_EPILOGUES                                                                              \
    "cuBLASLt + bias + ReLU; cuBLASLt + bias + GELU; cuBLASLt + bias + addition; "                 \
    "cuBLASLt + bias; cuBLASLt + GELU; cuBLASLt + bias; cuBLASLt + addition; "

enum {
    STEPS = 3
};

static const Subject block = {BLOCK(48), VALUES};

static Passage products_of(Rig *rig)
{
    const Program *program = rig_make_ready(rig);
    Passage names = {""};
    for (int i = 0; i < program->region_count; i++) {
        const Region *region = &program->regions[i];
        if (region->nodes->op == &op_linear && !region_find(region, &op_loss)) {
            TEXT_APPEND(names.text, "%s; ", region->reports->algorithm);
        }
    }
    return names;
}

static Rig *train(Subject subject, const char *settings)
{
    Rig *rig = rig_open(subject, settings);
    rig_expect(rig, rig_train(rig, STEPS));
    return rig;
}

static void assert_weights_as_on_the_cpu(Rig *rig, Subject subject, double tolerance)
{
    Rig *cpu = train(subject, "device=cpu");
    float *found = rig_read(rig, STATE_PARAMETERS);
    float *expected = rig_read(cpu, STATE_PARAMETERS);
    for (int64_t i = 0; i < model_state_floats(&rig->job.model, STATE_PARAMETERS); i++) {
        assert_true(fabsf(found[i] - expected[i]) <= tolerance);
    }
    free(found);
    free(expected);
    rig_close(cpu);
}

static void expect_products(Subject subject, const char *precision, const char *products,
                            double tolerance)
{
    Rig *rig = train(subject, text_label("verify=on precision=%s", precision).text);
    assert_string_equal(rig->notices, "");
    assert_string_equal(products_of(rig).text, products);
    assert_weights_as_on_the_cpu(rig, subject, tolerance);
    rig_close(rig);
}

static void a_block_trains_as_on_the_cpu(void **state)
{
    (void)state;
    expect_products(block, "bf16", ALL_EPILOGUES, 1e-3);
    expect_products(block, "fp16", ALL_EPILOGUES, 3e-4);
    expect_products(block, "fp32",
                    "cuBLASLt + bias + ReLU; cuBLASLt + bias; cuBLASLt + bias + addition; "
                    "cuBLASLt + bias; cuBLAS; cuBLASLt + addition; ",
                    1e-6);
}

/* A stride of 36 is not one for a GELU's input, and a weight's rows of 35 have no algorithm. */
static void what_cublas_lt_cannot_do_is_left_quietly(void **state)
{
    (void)state;
    expect_products((Subject){BLOCK(35), VALUES}, "tf32",
                    "cuBLASLt + bias + ReLU; cuBLASLt + bias; cuBLASLt + bias + addition; "
                    "cuBLAS; cuBLAS; cuBLASLt + addition; ",
                    3e-4);
}

static void wrong_epilogues_give_way_to_cublas(void **state)
{
    (void)state;
    standin.wrong_epilogue(true);
    Rig *rig = train(block, "verify=on graph=off");
    assert_contains(rig->notices, "epilogue-forward gives wrong numbers in layer 0");
    assert_contains(rig->notices, "so cuBLAS takes its place");
    assert_null(strstr(products_of(rig).text, "cuBLASLt"));
    assert_weights_as_on_the_cpu(rig, block, 1e-6);
    rig_close(rig);

    Rig *later = train(block, "graph=off");
    assert_contains(later->notices, "runs on cuBLAS, since an earlier run found epilogue-forward");
    rig_close(later);
}

static BackendCalls real;
static int raced;
static bool ran_an_epilogue;

static bool nominate_cublas(Backend *backend, const Program *program, const Node *node,
                            Nominee *nominee, Error *error)
{
    bool timed = real.nominate(backend, program, node, nominee, error);
    if (node->op == &op_linear && strstr(program_report(program, node)->engine, "epilogue")) {
        assert_string_equal(nominee->engine.text, "");
        *nominee = (Nominee){{"linear-cublas"}, 1};
        raced++;
    }
    return timed;
}

static bool note_engine(Backend *backend, Program *program, const StepInputs *inputs,
                        RunOptions options, Error *error)
{
    ran_an_epilogue = *program->regions[1].reports->engine != '\0';
    return real.submit(backend, program, inputs, options, error);
}

static bool collect_slowly(Backend *backend, bool wait, StepResult *result, bool *ready,
                           Error *error)
{
    bool collected = real.collect(backend, wait, result, ready, error);
    result->busy_seconds = ran_an_epilogue ? 2 : 1;
    return collected;
}

static void benchmark_mode_takes_cublas_where_that_is_faster(void **state)
{
    (void)state;
    Rig *rig = rig_open(block, "mode=benchmark precision=tf32");
    real = *rig->engine.backend->calls;
    BackendCalls scripted = real;
    scripted.nominate = nominate_cublas;
    scripted.submit = note_engine;
    scripted.collect = collect_slowly;
    rig->engine.backend->calls = &scripted;
    assert_null(strstr(products_of(rig).text, "cuBLASLt"));
    assert_int_equal(raced, 7);
    rig_expect(rig, rig_train(rig, STEPS));
    assert_weights_as_on_the_cpu(rig, block, 3e-4);
    rig_close(rig);
}

static int forks_of(Rig *rig)
{
    const Program *program = rig_make_ready(rig);
    int count = 0;
    for (int i = 0; i < program->region_count; i++) {
        count += program->regions[i].overlaps > 0;
    }
    return count;
}

static void expect_forks(Subject subject, int forks)
{
    Rig *forked = train(subject, "mode=deterministic precision=bf16");
    Rig *plain = train(subject, "mode=deterministic precision=bf16 graph=off");
    assert_int_equal(forks_of(forked), forks);
    float *found = rig_read(forked, STATE_PARAMETERS);
    float *expected = rig_read(plain, STATE_PARAMETERS);
    assert_memory_equal(found, expected,
                        (size_t)model_state_floats(&plain->job.model, STATE_PARAMETERS) *
                            sizeof *found);
    free(found);
    free(expected);
    rig_close(forked);
    rig_close(plain);
}

/* Nothing but the update follows the first layer's, and an addition awaits a shared weight's. */
static void whole_gradients_fork_and_keep_their_bits(void **state)
{
    (void)state;
    expect_forks(block, 2);
    expect_forks((Subject){"layers: [{type: linear, name: a, units: 32}, tanh,\n"
                           "  {type: linear, units: 32, bias: false}, tanh,\n"
                           "  {type: linear, share: a, units: 32}, layernorm,\n"
                           "  {type: linear, units: auto}]\n"
                           "train: {loss: mse, optimizer: sgd, lr: 0.05, batch_size: 33}",
                           VALUES},
                 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_block_trains_as_on_the_cpu),
        RIG_TEST(what_cublas_lt_cannot_do_is_left_quietly),
        RIG_TEST(wrong_epilogues_give_way_to_cublas),
        RIG_TEST(benchmark_mode_takes_cublas_where_that_is_faster),
        RIG_TEST(whole_gradients_fork_and_keep_their_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
