/* How a GPU copies recurrent layers' weights when they are shared or computed. */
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

static void computed_weights_train_as_on_the_cpu(void **state)
{
    (void)state;
    Rig *gpu = train_with_computed_weights("verify=on");
    Rig *cpu = train_with_computed_weights("device=cpu");
    assert_int_equal(gpu->fallbacks, 0);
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
    rig_close(gpu);
    rig_close(cpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_shared_layer_has_one_copy_and_one_launch_for_its_gradients),
        RIG_TEST(computed_weights_train_as_on_the_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
