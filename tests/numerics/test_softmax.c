/* Softmax on the entries that masks make, which the self-test's random numbers never are. */
#include "diagnose/selftest.h"
#include "graph/cases.h"
#include "prepare/rehearsal.h"
#include "setups.h"

enum {
    ROWS = 4,
    WIDTH = 19,
};

/* Each row is `rest`, but for its second entry and its last. */
typedef struct {
    float rest;
    float second;
    float last;
} Row;

static const Row inputs[ROWS] = {
    {-INFINITY, 5, 5},
    {-INFINITY, -INFINITY, -INFINITY},
    {-3e38f, -INFINITY, 1e30f},
    {-INFINITY, -1e4f, -INFINITY},
};

static const Row shares[ROWS] = {{0, 0.5f, 0.5f}, {0, 0, 0}, {0, 0, 1}, {0, 1, 0}};

static const Row logarithms[ROWS] = {
    {-INFINITY, (float)-M_LN2, (float)-M_LN2},
    {-INFINITY, -INFINITY, -INFINITY},
    {-3e38f, -INFINITY, 0},
    {-INFINITY, 0, -INFINITY},
};

static float entry_of(const Row *rows, int index)
{
    Row row = rows[index / WIDTH];
    return index % WIDTH == 1 ? row.second : index % WIDTH == WIDTH - 1 ? row.last : row.rest;
}

/* Runs the model's one softmax node on the values, which its results replace. */
static void run_in_place(Engine *engine, float *values)
{
    Error error;
    ProgramKey key = engine_key(engine, PURPOSE_EVALUATE, ROWS, PART_TRAIN);
    key.unchained = true;
    Program *program = engine_activate(engine, key, &error);
    require(program != NULL, &error);
    const Node *node = program->graph->nodes;
    while (node->op != &op_softmax) {
        node++;
    }

    Backend *backend = engine->backend;
    Rehearsal rehearsal = {backend, &engine->workload, engine_typical_inputs(engine, key),
                           .error = &error};
    RunOptions options = {.only = program_region_of(program, program_index(program, node))};
    Range all = {0, ROWS};
    StepResult unused;
    require(
        backend->calls->write_buffer(backend, program, node->inputs[0], all, values, &error) &&
            rehearsal_step(&rehearsal, program, &rehearsal.inputs, options, &unused) &&
            backend->calls->read_buffer(backend, program, node->outputs[0], all, values, &error),
        &error);
}

static void expect_rows(Setup setup, const char *layer, const Row *expected)
{
    Settings flags = setup_apply(setup);
    OpCase test = {"masked", layer, VECTOR(WIDTH), .batch = ROWS};
    SelftestRun run;
    Error error;
    require(selftest_open_op(&run, &test, &flags, &error), &error);
    float values[ROWS * WIDTH];
    for (int i = 0; i < COUNT_OF(values); i++) {
        values[i] = entry_of(inputs, i);
    }
    run_in_place(&run.engine, values);
    selftest_close(&run);

    for (int i = 0; i < COUNT_OF(values); i++) {
        float wanted = entry_of(expected, i);
        if (values[i] != wanted && !(fabsf(values[i] / wanted - 1) < 1e-6f)) {
            fail_msg("%s on %s: entry %d is %g, not %g", layer, setup_label(setup).text, i,
                     values[i], wanted);
        }
    }
}

static void expect_masking(Setup setup)
{
    expect_rows(setup, "softmax", shares);
    expect_rows(setup, "log_softmax", logarithms);
}

static void masked_entries_get_nothing_on_the_cpu(void **state __attribute__((unused)))
{
    Setup setups[MAX_SETUPS];
    int count = setups_of_cpu(setups);
    for (int i = 0; i < count; i++) {
        if (!*setups[i].algorithm) {
            expect_masking(setups[i]);
        }
    }
}

static void masked_entries_get_nothing_on_the_standin(void **state __attribute__((unused)))
{
    expect_masking(setup_of_standin());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masked_entries_get_nothing_on_the_cpu),
        cmocka_unit_test(masked_entries_get_nothing_on_the_standin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
