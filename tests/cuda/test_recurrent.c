/* Recurrent layers on a GPU: their launches, stacks, and weights that are shared or computed. */
#include "tests/cuda/rig.h"

#include <stdlib.h>

#define SEQUENCES "{generator: sequences, shape: [24, 3], samples: 7, held_out: 2}"
#define ENDING                                                                                     \
    "{type: linear, units: auto}]\ntrain: {loss: mse, optimizer: sgd, lr: 0.1, batch_size: 3}"
#define GRU "type: gru, hidden: 3"

enum {
    STEPS = 3,
    GRU_PARAMETERS = 4,
};

static long launches_in_a_step(const char *model, size_t *copy_bytes)
{
    Rig *rig = rig_open((Subject){model, SEQUENCES}, "graph=off");
    rig_expect(rig, rig_train(rig, 1));
    standin.reset();
    rig_expect(rig, rig_train(rig, 1));
    long launches = standin_counters().kernel_launches;
    *copy_bytes = rig_make_ready(rig)->lasting_bytes;
    rig_close(rig);
    return launches;
}

static void a_shared_layer_has_one_copy_and_one_launch_for_its_gradients(void **state)
{
    (void)state;
    size_t bytes[2];
    long twice =
        launches_in_a_step("layers: [{name: a, " GRU "}, {share: a, " GRU "}, " ENDING, &bytes[0]);
    long thrice = launches_in_a_step("layers: [{name: a, " GRU "}, {share: a, " GRU
                                     "}, {share: a, " GRU "}, " ENDING,
                                     &bytes[1]);
    assert_int_equal(bytes[1], bytes[0]);
    /* Besides that launch, the sum of each parameter's gradient takes at most one. */
    assert_in_range(thrice - twice, 1, 1 + GRU_PARAMETERS);
}

/* Each recurrent node then reads twice its parameters, which nodes before all others compute. */
static void compute_the_weights(Graph *graph)
{
    Node *nodes = graph->nodes;
    int count = graph->node_count;
    graph->nodes = NULL;
    graph->node_count = 0;
    for (Node *node = nodes; node < nodes + count; node++) {
        for (int i = OPERAND_INPUT_WEIGHT; node->op == &op_recurrent && i <= OPERAND_HIDDEN_BIAS;
             i++) {
            const Value *parameter = node->inputs[i];
            node->inputs[i] = graph_add_value(graph, parameter->type);
            graph_add_node(graph, (Node){&op_add, .inputs = {parameter, parameter},
                                         .outputs = {node->inputs[i]}, .layer = node->layer});
        }
    }
    for (int i = 0; i < count; i++) {
        graph_add_node(graph, nodes[i]);
    }
    free(nodes);
}

static Rig *train_with_computed_weights(const char *settings)
{
    Subject subject = {"layers: [{type: rnn, hidden: 19, nonlinearity: relu},\n"
                       " {type: gru, hidden: 7, bidirectional: true},\n"
                       "  {type: lstm, hidden: 5}, " ENDING,
                       SEQUENCES};
    Rig *rig = rig_new(subject, settings, false);
    compute_the_weights(&rig->job.model.graph);
    rig_expect(rig, rig_start(rig) && rig_train(rig, STEPS));
    return rig;
}

static void assert_same_gradients(Rig *gpu, Rig *cpu)
{
    float *found = rig_read(gpu, STATE_GRADIENTS);
    float *expected = rig_read(cpu, STATE_GRADIENTS);
    const ParameterStore *store = &cpu->job.model.store;
    for (const Parameter *each = store->parameters; each < store->parameters + store->count;
         each++) {
        double largest = 0;
        double error = 0;
        for (int64_t i = each->offset; i < each->offset + each->size; i++) {
            largest = fmax(largest, fabsf(expected[i]));
            error += fabsf(found[i] - expected[i]) / (double)each->size;
        }
        assert_true(error < 1e-5 * largest);
    }
    free(found);
    free(expected);
}

static void computed_weights_train_as_on_the_cpu(void **state)
{
    (void)state;
    Rig *gpu = train_with_computed_weights("verify=on");
    Rig *cpu = train_with_computed_weights("device=cpu");
    assert_int_equal(gpu->fallbacks, 0);
    assert_same_gradients(gpu, cpu);
    rig_close(gpu);
    rig_close(cpu);
}

/* Our kernels and the libraries' calls in one training step. */
static long work_in_a_step(Subject subject, const char *settings)
{
    Rig *rig = rig_open(subject, settings);
    standin.skip_work(STANDIN_SKIP_LIBRARIES);
    rig_expect(rig, rig_train(rig, 1));
    standin.reset();
    rig_expect(rig, rig_train(rig, 1));
    struct standin_counters counters = standin_counters();
    rig_close(rig);
    return counters.executed_kernels + counters.executed_library_calls;
}

static void a_small_lstm_takes_three_launches_in_any_precision(void **state)
{
    (void)state;
    static const char *const settings[] = {"precision=fp32", "precision=tf32", "precision=bf16"};
    Subject one = {"layers: [{type: lstm, hidden: 16}, " ENDING, SEQUENCES};
    Subject two = {"layers: [{type: lstm, hidden: 16, layers: 2}, " ENDING, SEQUENCES};
    for (int i = 0; i < COUNT_OF(settings); i++) {
        assert_int_equal(work_in_a_step(two, settings[i]) - work_in_a_step(one, settings[i]), 3);
    }
}

static Rig *train(const char *model, const char *settings)
{
    Rig *rig = rig_open((Subject){model, SEQUENCES}, settings);
    rig_expect(rig, rig_train(rig, STEPS));
    return rig;
}

/* The levels in each forward region, as in "2 1". */
static Label levels_of(Rig *rig)
{
    const Program *program = rig_make_ready(rig);
    Label levels = {0};
    for (int i = 0; i < program->region_count; i++) {
        const Region *region = &program->regions[i];
        if (node_is(region->nodes, &op_recurrent, PASS_FORWARD)) {
            TEXT_APPEND(levels.text, "%s%d", *levels.text ? " " : "", region->count);
        }
    }
    return levels;
}

static void only_levels_that_nothing_comes_between_are_stacked(void **state)
{
    (void)state;
    static const struct {
        const char *model;
        const char *levels;
    } cases[] = {
        {"layers: [{" GRU ", layers: 3}, " ENDING, "3"},
        {"layers: [{" GRU "}, {" GRU "}, {type: gru, hidden: 4}, " ENDING, "2 1"},
        {"layers: [{type: lstm, hidden: 3, layers: 2, bias: false}, " ENDING, "2"},
        {"layers: [{type: lstm, hidden: 3, layers: 2}, " ENDING, "1 1"},
        {"layers: [{" GRU ", layers: 2, dropout: 0.5}, " ENDING, "1 1"},
        {"layers: [{" GRU ", layers: 2, bidirectional: true}, " ENDING, "1 1 1 1"},
        {"layers: [{name: a, " GRU "}, {share: a, " GRU "}, " ENDING, "1 1"},
        {"layers: [{name: a, " GRU "}, {name: b, " GRU ", layers: 2},\n"
         "  {type: add, from: [a, b]}, " ENDING,
         "1 2"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Rig *gpu = train(cases[i].model, "verify=on");
        Rig *cpu = train(cases[i].model, "device=cpu");
        assert_string_equal(levels_of(gpu).text, cases[i].levels);
        assert_int_equal(gpu->fallbacks, 0);
        assert_same_gradients(gpu, cpu);
        rig_close(gpu);
        rig_close(cpu);
    }
}

static void an_imported_stack_is_one_too(void **state)
{
    (void)state;
    Rig *rig =
        rig_open((Subject){"tests/torch/files/top_state.pt2", "tests/torch/files/top_state.npz"},
                 "verify=on");
    assert_string_equal(levels_of(rig).text, "3");
    assert_int_equal(rig->fallbacks, 0);
    rig_close(rig);
}

static void a_stack_takes_no_more_calls_than_one_level(void **state)
{
    (void)state;
    /* Both have so few parameters that the update also ends the step. */
    Subject one = {"layers: [{type: lstm, hidden: 65}, " ENDING, SEQUENCES};
    Subject two = {"layers: [{type: lstm, hidden: 65, layers: 2}, " ENDING, SEQUENCES};
    assert_int_equal(work_in_a_step(two, ""), work_in_a_step(one, ""));
}

static void a_wrong_stack_is_run_level_by_level(void **state)
{
    (void)state;
    const char *model = "layers: [{" GRU ", layers: 3}, " ENDING;
    standin.wrong_persistent(true);
    Rig *gpu = train(model, "verify=on");
    Rig *cpu = train(model, "device=cpu");
    assert_contains(gpu->notices, "lstm-stacked gives wrong numbers");
    assert_string_equal(levels_of(gpu).text, "1 1 1");
    assert_same_gradients(gpu, cpu);
    rig_close(gpu);
    rig_close(cpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_shared_layer_has_one_copy_and_one_launch_for_its_gradients),
        RIG_TEST(a_small_lstm_takes_three_launches_in_any_precision),
        RIG_TEST(only_levels_that_nothing_comes_between_are_stacked),
        RIG_TEST(an_imported_stack_is_one_too),
        RIG_TEST(a_stack_takes_no_more_calls_than_one_level),
        RIG_TEST(a_wrong_stack_is_run_level_by_level),
        RIG_TEST(computed_weights_train_as_on_the_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
