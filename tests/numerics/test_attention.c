/* What their own cases cannot reach in attention and matmul: work for several threads, masks that
 * hold -inf or lie in another order, products of weights alone, and nodes that do not fit. */
#include "diagnose/selftest.h"
#include "graph/cases.h"
#include "setups.h"

#include <string.h>

#define TOLERANCE 1e-4

enum {
    STEPS = 67, /* more than one block of queries */
    BLIND_QUERY = 3,
};

/* Alters the model of a run that has been reset, or the state that the run holds. */
typedef void Change(SelftestRun *run);

static Node *node_of(SelftestRun *run, const OpType *op)
{
    Node *node = run->job.model.graph.nodes;
    while (node->op != op) {
        node++;
    }
    return node;
}

static void open_case(SelftestRun *run, const OpCase *test, Setup setup)
{
    Settings flags = setup_apply(setup);
    Error error;
    require(selftest_open_op(run, test, &flags, &error) && selftest_reset(run, &error), &error);
}

static double gradient_error(const SelftestRun *run)
{
    const double *wanted = run->reference.state[STATE_GRADIENTS];
    int64_t count = run->job.model.store.trainable_floats;
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        squares += pow(run->state[STATE_GRADIENTS][i] - wanted[i], 2);
    }
    return sqrt(squares / (double)count) / root_mean_square(wanted, count);
}

static void expect_step_to_agree(const OpCase *test, Change *change, Setup setup)
{
    SelftestRun run;
    Error error;
    open_case(&run, test, setup);
    reference_close(&run.reference);
    if (change) {
        change(&run);
    }
    reference_open(&run.reference, &run.job.model, NULL);
    selftest_share(&run, STATE_PARAMETERS);
    selftest_share(&run, STATE_STATISTICS);
    ReferenceBatch batch = selftest_next_batch(&run);
    reference_forward(&run.reference, &batch);
    reference_backward(&run.reference);

    Backend *backend = run.engine.backend;
    require(backend->calls->write_state(backend, STATE_STATISTICS, run.state[STATE_STATISTICS],
                                        &error) &&
                engine_step(&run.engine, NULL, &error) && selftest_read(&run, &error),
            &error);
    if (!(gradient_error(&run) <= TOLERANCE)) {
        fail_msg("on %s the gradient is off by %.1e", setup_label(setup).text,
                 gradient_error(&run));
    }
    selftest_close(&run);
}

/* Each kernel set once, and the stand-in. */
static void expect_agreement(const OpCase *test, Change *change)
{
    Setup setups[MAX_SETUPS];
    int count = setups_of_cpu(setups);
    for (int i = 0; i < count; i++) {
        if (!*setups[i].algorithm) {
            expect_step_to_agree(test, change, setups[i]);
        }
    }
    expect_step_to_agree(test, change, setup_of_standin());
}

/* ---- Threads ---- */

/* Two samples suit two threads and not three. */
static void threads_share_samples_or_heads(void **state __attribute__((unused)))
{
    const OpCase test = {
        "threads",
        "{type: dot_product_attention, heads: 4, kv_heads: 2, causal: true, dropout: 0.2}, "
        "{type: matmul, rows: 30, groups: 2, broadcast: first}, {type: matmul, columns: 70, "
        "groups: 2}",
        SEQUENCE(134, 8 * 36), .batch = 2};
    for (int threads = 2; threads <= MAX_TEST_THREADS; threads++) {
        expect_step_to_agree(&test, NULL, (Setup){"cpu", "", "", threads});
    }
}

/* ---- Memory ---- */

static double planned_bytes(int context, int threads)
{
    const OpCase test = {"long", "{type: dot_product_attention, heads: 2, causal: true}",
                         SEQUENCE(context, 3 * 2 * 8), .batch = 2};
    Settings flags = setup_apply((Setup){"cpu", "", "", threads});
    SelftestRun run;
    Error error;
    require(selftest_open_op(&run, &test, &flags, &error), &error);
    ProgramKey key = engine_key(&run.engine, PURPOSE_TRAIN, test.batch, PART_TRAIN);
    const Program *program = engine_plan(&run.engine, key, &error);
    require(program != NULL, &error);
    double bytes = (double)program->arena_bytes;
    selftest_close(&run);
    return bytes;
}

/* By sample, and by head. One head's scores would be several times the whole arena. */
static void memory_grows_with_the_context_and_not_its_square(void **state __attribute__((unused)))
{
    const int context = 4096;
    for (int threads = 2; threads <= MAX_TEST_THREADS; threads++) {
        double bytes = planned_bytes(context, threads);
        assert_true(bytes < (double)context * context * sizeof(float) / 4);
        assert_true(planned_bytes(2 * context, threads) <= 2 * bytes);
    }
}

/* ---- Masks ---- */

static const OpCase masked = {
    "masked", "{type: dot_product_attention, heads: 2, causal: true, stored_mask: true}",
    SEQUENCE(STEPS, 12), .batch = 2};

/* The last queries see nothing in their first block of keys, and one query nothing at all. */
static void hide_keys(SelftestRun *run)
{
    const Value *value = node_of(run, &op_attention)->inputs[ATTENTION_MASK];
    float *mask = run->state[STATE_STATISTICS] + model_parameter(&run->job.model, value)->offset;
    for (int query = 0; query < STEPS; query++) {
        for (int key = 0; key < STEPS; key++) {
            if (query == BLIND_QUERY || key + 1 < query - query % 5 || (query + key) % 7 == 1) {
                mask[query * STEPS + key] = -INFINITY;
            }
        }
    }
}

static void transpose_and_reverse(SelftestRun *run)
{
    hide_keys(run);
    node_of(run, &op_attention)->attributes.attention.mask =
        (MaskAccess){.offset = STEPS - 1, .query = -1, .key = STEPS};
}

static void masks_may_hide_keys_and_whole_rows(void **state __attribute__((unused)))
{
    expect_agreement(&masked, hide_keys);
}

static void masks_may_have_any_strides(void **state __attribute__((unused)))
{
    expect_agreement(&masked, transpose_and_reverse);
}

/* ---- Products of weights ---- */

/* The layer multiplies by W W' in place of its weight W. */
static void square_the_weight(SelftestRun *run)
{
    Graph *graph = &run->job.model.graph;
    Node *reader = node_of(run, &op_matmul);
    int size = reader->attributes.matmul.depth;
    Node square = {&op_matmul,
                   .attributes.matmul = {1, size, size, size, .transposed = {false, true}},
                   .inputs = {reader->inputs[1], reader->inputs[1]}, .layer = reader->layer};
    Type type;
    assert_int_equal(op_matmul.infer(&square, &type, &(Misfit){0}), 1);
    reader->inputs[1] = square.outputs[0] = graph_add_value(graph, type);
    graph_add_node(graph, square);
    memmove(graph->nodes + 1, graph->nodes, (size_t)(graph->node_count - 1) * sizeof square);
    graph->nodes[0] = square;
}

static void both_factors_may_lack_a_batch(void **state __attribute__((unused)))
{
    const OpCase test = {"square", "{type: matmul, columns: 7}", SEQUENCE(3, 7), .batch = 4};
    expect_agreement(&test, square_the_weight);
}

/* ---- Misfits ---- */

static void expect_refusal(const Node *node, const char *words)
{
    Type types[MAX_OPERANDS];
    Misfit misfit = {0};
    assert_int_equal(node->op->infer(node, types, &misfit), 0);
    if (!strstr(misfit.wanted.text, words)) {
        fail_msg("'%s' does not say '%s'", misfit.wanted.text, words);
    }
}

#define EXPECT_REFUSAL(good, member, value, words)                                                 \
    do {                                                                                           \
        Node bad = *(good);                                                                        \
        bad.member = value;                                                                        \
        expect_refusal(&bad, words);                                                               \
    } while (0)

static void nodes_that_do_not_fit_are_refused(void **state __attribute__((unused)))
{
    OpCase test = masked;
    test.layers = "{type: dot_product_attention, heads: 2, stored_mask: true}, "
                  "{type: matmul, columns: 3}";
    SelftestRun run;
    open_case(&run, &test, (Setup){"cpu", "", "", 1});
    const Node *node = node_of(&run, &op_attention);
    EXPECT_REFUSAL(node, attributes.attention.kv_heads, 0, "at least one");
    EXPECT_REFUSAL(node, attributes.attention.kv_heads, 3, "divides its 2 heads");
    EXPECT_REFUSAL(node, attributes.attention.value_width, INT32_MAX, "narrower values");
    EXPECT_REFUSAL(node, attributes.attention.scale, NAN, "finite scale");
    EXPECT_REFUSAL(node, attributes.attention.groups, 2, "2 x 67 queries");
    EXPECT_REFUSAL(node, attributes.attention.offsets[ATTENTION_VALUE], 9, "features 9 to 12");
    EXPECT_REFUSAL(node, attributes.attention.offsets[ATTENTION_KEY], -1, "features -1 to 2");
    EXPECT_REFUSAL(node, attributes.attention.mask.head, 1, "elements 0 to 4489");
    EXPECT_REFUSAL(node, attributes.attention.mask.key, -1, "elements -66 to");
    EXPECT_REFUSAL(node, inputs[ATTENTION_KEY], node->inputs[ATTENTION_MASK], "for each sample");

    node = node_of(&run, &op_matmul);
    EXPECT_REFUSAL(node, attributes.matmul.depth, 0, "from 1 to");
    EXPECT_REFUSAL(node, attributes.matmul.groups, INT32_MAX, "from 1 to");
    EXPECT_REFUSAL(node, attributes.matmul.columns, 4, "second factor of [4, 4]");
    EXPECT_REFUSAL(node, attributes.matmul.transposed[0], true, "first factor of [4, 67]");
    selftest_close(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_samples_or_heads),
        cmocka_unit_test(memory_grows_with_the_context_and_not_its_square),
        cmocka_unit_test(masks_may_hide_keys_and_whole_rows),
        cmocka_unit_test(masks_may_have_any_strides),
        cmocka_unit_test(both_factors_may_lack_a_batch),
        cmocka_unit_test(nodes_that_do_not_fit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
