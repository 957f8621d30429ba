/* What YAML cannot spell of map and reduce: random nodes of every function, stride and scalar, on
 * each device against the reference; the shape rules' refusals; and activations at their extremes.
 */
#include "cpu/kernels.h"
#include "diagnose/selftest.h"
#include "ops/curves.h"
#include "ops/ops.h"
#include "setups.h"

enum {
    WIDTH = 3, /* of the model's input, and of all that is added up for its loss */
    BATCH = 5,
    MOST_TURNS = 700,
    MAPS = 3 * FUNCTION_COUNT,
    REDUCTIONS = 2 * REDUCTION_COUNT,
};

/* ---- Random nodes ---- */

typedef struct {
    Graph *graph;
    const Value *source; /* with a batch */
    const Value *weight; /* without */
    uint32_t key;
    uint32_t draws;
} Maker;

static int draw(Maker *maker, int below)
{
    return (int)(random_bits(maker->key, maker->draws++) % (uint32_t)below);
}

static int draw_size(Maker *maker, int most)
{
    static const int sizes[] = {1, 2, 2, 3, 4, 8, 8, 16, 19, 40};
    return (int)clamped(sizes[draw(maker, COUNT_OF(sizes))], 1, most);
}

static Type draw_type(Maker *maker, int size, int channels, bool has_batch)
{
    static const Scalar scalars[] = {SCALAR_ACTIVATION, SCALAR_ACTIVATION, SCALAR_ACTIVATION,
                                     SCALAR_ACTIVATION, SCALAR_FLOAT,      SCALAR_ID};
    if (!has_batch) {
        return (Type){SCALAR_FLOAT, .rank = 1, .axes = {{size, false}}};
    }
    Shape shape = draw(maker, 4) ? shape_sequence(size / channels, channels) : shape_vector(size);
    Type type = type_of_batch(scalars[draw(maker, COUNT_OF(scalars))], shape);
    type.ids = type.scalar == SCALAR_ID ? 3 : 0;
    return type;
}

static const Value *add(Maker *maker, Node node)
{
    Type types[MAX_OPERANDS];
    Misfit misfit = {0};
    if (node.op->infer(&node, types, &misfit) != 1) {
        fail_msg("%s takes %s", node.op->name, misfit.wanted.text);
    }
    node.outputs[0] = graph_add_value(maker->graph, types[0]);
    return graph_add_node(maker->graph, node)->outputs[0];
}

/* A probe gives each node inputs of its own, so values need only be joined for gradients' sake. */
static const Value *spread(Maker *maker, const Value *value, Type type)
{
    Loops loops = {1, {(int32_t)type_size(&type, 1)}, {{0}}};
    return add(maker,
               (Node){&op_map, .attributes = {.loops = loops, .result = type}, .inputs = {value}});
}

static const Value *draw_value(Maker *maker, int size, int channels, bool has_batch)
{
    return spread(maker, has_batch ? maker->source : maker->weight,
                  draw_type(maker, size, channels, has_batch));
}

/* A tensor that the loops see sliced, permuted, reversed and repeated. */
static const Value *draw_operand(Maker *maker, Loops *loops, int operand, bool has_batch)
{
    Access *access = &loops->operands[operand];
    int rotation = draw(maker, 3) ? 0 : draw(maker, loops->count);
    int size = 1;
    int channels = 1;
    for (int i = loops->count - 1; i >= 0; i--) {
        int loop = (i + rotation) % loops->count;
        if (draw(maker, 4) == 0) {
            continue;
        }
        int step = draw(maker, 12) ? 1 : 2;
        int spare = draw(maker, 4) ? 0 : draw_size(maker, 8);
        int span = (loops->sizes[loop] - 1) * step;
        bool reverses = draw(maker, 12) == 0;
        access->strides[loop] = (reverses ? -step : step) * size;
        access->offset += (draw(maker, 2) * spare + (reverses ? span : 0)) * size;
        size *= span + 1 + spare;
        channels = channels > 1 ? channels : size;
    }
    return draw_value(maker, size, channels, has_batch);
}

static const Value *draw_map(Maker *maker, Function function)
{
    bool is_unary =
        function == FUNCTION_COPY || function == FUNCTION_DETACH || function == FUNCTION_ACTIVATE;
    bool has_batch = draw(maker, 5) > 0;
    Node node = {&op_map, .attributes = {.function = function, .constants = {1.5f, 2, -3}}};
    node.attributes.activation = draw(maker, 2) ? ACTIVATION_TANH : ACTIVATION_SILU;
    Loops *loops = &node.attributes.loops;
    loops->count = 1 + draw(maker, 4);
    int turns = 1;
    for (int loop = loops->count - 1; loop >= 0; loop--) {
        turns *= loops->sizes[loop] = draw_size(maker, MOST_TURNS / turns);
    }
    for (int i = 0; i < (is_unary ? 1 : 2 + (function == FUNCTION_WHERE)); i++) {
        node.inputs[i] =
            draw(maker, 8) ? draw_operand(maker, loops, i, has_batch && draw(maker, 4)) : NULL;
    }
    node.attributes.result = draw_type(maker, turns, loops->sizes[loops->count - 1], has_batch);
    return add(maker, node);
}

static const Value *draw_reduce(Maker *maker, Reduction reduction)
{
    bool has_batch = draw(maker, 5) > 0;
    Fold fold = {.count = draw_size(maker, MOST_TURNS)};
    fold.inner = draw(maker, 2) ? 1 : draw_size(maker, MOST_TURNS / fold.count);
    fold.outer = draw_size(maker, 3);
    int size = fold.outer * fold.count * fold.inner;
    Type result = draw_type(maker, reduction == REDUCTION_CUMSUM ? size : size / fold.count,
                            fold.inner, has_batch);
    result.scalar = reduction_gives_places(reduction) ? SCALAR_FLOAT : result.scalar;
    const Value *x = draw_value(maker, size, fold.inner > 1 ? fold.inner : fold.count, has_batch);
    return add(maker,
               (Node){&op_reduce, .inputs = {x},
                      .attributes = {.reduction = reduction, .fold = fold, .result = result}});
}

/* Puts random nodes between the model's two. Returns its former list, which is to be freed. */
static Node *insert_nodes(Graph *graph, uint32_t seed)
{
    Node *former = graph->nodes;
    graph->nodes = NULL;
    graph->node_count = 0;
    graph_add_node(graph, former[0]);
    Maker maker = {graph, former[0].outputs[0], former[0].inputs[OPERAND_WEIGHT],
                   random_key(seed, STREAM_DATA, 0), 0};
    const Value *total = maker.source;
    for (int i = 0; i < MAPS + REDUCTIONS; i++) {
        Function function = i < 2 * FUNCTION_COUNT ? i % FUNCTION_COUNT : FUNCTION_COPY;
        const Value *result =
            i < MAPS ? draw_map(&maker, function) : draw_reduce(&maker, i % REDUCTION_COUNT);
        total =
            add(&maker, (Node){&op_add, .inputs = {spread(&maker, result, total->type), total}});
    }
    graph_add_node(graph, former[1])->inputs[0] = total;
    return former;
}

static bool random_nodes_agree(Setup setup, const char *precision, uint32_t seed)
{
    const SelftestCase test = {
        .name = "random maps",
        .layers = "{type: linear, units: 3}, {type: linear, units: auto}",
        .train = "loss: mse, batch_size: 5",
        .task = {shape_vector(WIDTH), shape_vector(1)},
        .samples = BATCH,
    };
    Settings flags = setup_apply(setup);
    SelftestRun run;
    Error error;
    require(settings_set_named(&flags, "precision", precision, &error) &&
                selftest_open(&run, &test, &flags, &error),
            &error);
    run.job.settings.graph = false;
    Node *former = insert_nodes(&run.job.model.graph, seed);

    bool agrees = true;
    for (const OpType *const *op = (const OpType *[]){&op_map, &op_reduce, &op_add, NULL}; *op;
         op++) {
        Discrepancy worst;
        require(selftest_check_op(&run, *op, &worst, &error), &error);
        if (!discrepancy_is_tolerable(&worst)) {
            fprintf(stderr, "seed %u on %s: %s\n", seed, setup_label(setup).text,
                    worst.subject.text);
            agrees = false;
        }
    }
    selftest_close(&run);
    free(former);
    return agrees;
}

/* MAP_ROUNDS in the environment asks for a longer search. */
static uint32_t rounds(void)
{
    const char *given = getenv("MAP_ROUNDS");
    return given ? (uint32_t)strtoul(given, NULL, 10) : 1;
}

static void random_nodes_agree_on_the_cpu(void **state __attribute__((unused)))
{
    Setup setups[MAX_SETUPS];
    uint32_t count = (uint32_t)setups_of_cpu(setups);
    int failures = 0;
    for (uint32_t seed = 0; seed < count * rounds(); seed++) {
        failures += !random_nodes_agree(setups[seed % count], "fp32", seed);
    }
    assert_int_equal(failures, 0);
}

static void random_nodes_agree_on_the_standin(void **state __attribute__((unused)))
{
    Setup setup = setup_of_standin();
    int failures = 0;
    for (uint32_t seed = 0; seed < 2 * rounds(); seed++) {
        failures += !random_nodes_agree(setup, seed % 2 ? "bf16" : "fp32", seed);
    }
    assert_int_equal(failures, 0);
}

/* ---- Shape rules ---- */

static bool fits(Node node)
{
    Type types[MAX_OPERANDS];
    Misfit misfit = {0};
    int count = node.op->infer(&node, types, &misfit);
    assert_true(count > 0 || *misfit.wanted.text);
    return count > 0;
}

static void a_map_that_strays_is_refused(void **state __attribute__((unused)))
{
    Graph graph = {0};
    Type six = type_of_batch(SCALAR_ACTIVATION, shape_vector(6));
    const Node good = {&op_map, .attributes = {.loops = {2, {2, 3}, {{0, {1, 2}}}}, .result = six},
                       .inputs = {graph_add_value(&graph, six)}};
    assert_true(fits(good));

    const Loops bad[] = {
        {2, {2, 3}, {{1, {1, 2}}}},
        {2, {2, 3}, {{0, {-1, 2}}}},
        {2, {2, 3}, {{0, {1, 1}}}},
        {2, {2, 3}, {{0, {INT32_MAX, INT32_MIN}}}},
        {2, {2, 2}, {{0, {1, 2}}}},
        {2, {-2, -3}, {{0}}},
        {3, {INT32_MAX, INT32_MAX, INT32_MAX}, {{0}}},
        {MAX_LOOPS + 1, {6}, {{0}}},
    };
    for (int i = 0; i < COUNT_OF(bad); i++) {
        Node node = good;
        node.attributes.loops = bad[i];
        assert_false(fits(node));
    }
    Node node = good;
    node.attributes.result = (Type){SCALAR_FLOAT, .rank = 1, .axes = {{6, false}}};
    assert_false(fits(node));
    node = good;
    node.inputs[1] = node.inputs[0];
    assert_false(fits(node));

    node = (Node){&op_reduce, .attributes = {.fold = {1, 1, 6}, .result = six},
                  .inputs = {good.inputs[0]}};
    assert_true(fits(node));
    node.attributes.fold.count = 2;
    assert_false(fits(node));
    node.attributes.fold = (Fold){1, 2, 3};
    assert_false(fits(node));
    graph_free(&graph);
}

/* ---- Activations far from the middle ---- */

/* Some are differences of numbers near x or 1, and are only as exact as those. */
static bool is_close(float found, double wanted, float x)
{
    double floor = 4e-7 * fmin(fabsf(x), 1) + 1e-30;
    return isfinite((float)wanted) ? fabs(found - wanted) <= 1e-5 * fabs(wanted) + floor
                                   : (isnan(wanted) ? isnan(found) : found == (float)wanted);
}

static int strays_of(const CpuKernels *kernels, Curve curve)
{
    static const float sizes[] = {0, 1e-20f, 1e-6f, 0.01f, 0.39f, 0.5f,   0.61f, 1,    1.5f, 2.5f,
                                  3, 7.3f,   21,    50,    88.5f, 100.5f, 1e4f,  1e5f, 1e9f};
    int strays = 0;
    for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
        float x = i % 2 ? 0 - sizes[i / 2] : sizes[i / 2];
        float y = 0;
        float slope = 0;
        const float one = 1;
        kernels->elementwise->activate(curve, &x, &y, 1);
        const float *kept = curve_keeps(curve) == KEEPS_OUTPUT ? &y : &x;
        kernels->elementwise->activation_gradient(curve, &one, kept, &slope, 1);
        if (!is_close(y, curve_value(curve, x), x) ||
            !is_close(slope, curve_slope(curve, *kept), 1)) {
            fprintf(stderr, "%s %g on %s: at %g, %.8g with slope %.8g, not %.8g with %.8g\n",
                    curve_name(curve.kind), curve.a, kernels->name, x, y, slope,
                    curve_value(curve, x), curve_slope(curve, *kept));
            strays++;
        }
    }
    return strays;
}

static void activations_hold_at_their_extremes(void **state __attribute__((unused)))
{
    static const float exponents[] = {0, 1, 2, 3, -1, -2, 0.5f, -0.5f, 2.5f, 71};
    const CpuKernels *sets[] = {
        &cpu_kernels_baseline,
#ifdef __x86_64__
        &cpu_kernels_avx2,
        &cpu_kernels_avx512,
#endif
    };
    int strays = 0;
    for (int set = 0; set < COUNT_OF(sets) && processor_runs(sets[set]->name); set++) {
        for (Activation kind = ACTIVATION_RELU; kind < ACTIVATION_COUNT; kind++) {
            strays += strays_of(sets[set], (Curve){kind, 0.5f, 3});
        }
        for (int i = 0; i < COUNT_OF(exponents); i++) {
            strays += strays_of(sets[set], (Curve){ACTIVATION_POWER, exponents[i], 0});
        }
    }
    assert_int_equal(strays, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_map_that_strays_is_refused),
        cmocka_unit_test(activations_hold_at_their_extremes),
        cmocka_unit_test(random_nodes_agree_on_the_cpu),
        cmocka_unit_test(random_nodes_agree_on_the_standin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
