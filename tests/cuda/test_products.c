/* How a GPU copies the weights of linear layers and convolutions, when they are computed or when
 * one parameter is read in two ways. */
#include "tests/cuda/rig.h"

#include "program/fusions.h"

#include <stdlib.h>

#define IMAGES "{generator: shapes, shape: [3, 6, 5], samples: 7, held_out: 2}"
#define ENDING                                                                                     \
    "flatten, {type: linear, units: auto}]\n"                                                      \
    "train: {loss: cross_entropy, optimizer: sgd, lr: 0.02, batch_size: 3}"

enum {
    STEPS = 3
};

/* Each product then reads twice its parameters, which nodes before all others compute. */
static void compute_the_weights(Graph *graph)
{
    Node *nodes = graph->nodes;
    int count = graph->node_count;
    graph->nodes = NULL;
    graph->node_count = 0;
    for (Node *node = nodes; node < nodes + count; node++) {
        for (int i = OPERAND_WEIGHT; node_is_product(node) && i <= OPERAND_BIAS; i++) {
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

static Rig *train(const char *model, bool computes, const char *settings)
{
    Rig *rig = rig_new((Subject){model, IMAGES}, settings, false);
    if (computes) {
        compute_the_weights(&rig->job.model.graph);
    }
    rig_expect(rig, rig_start(rig) && rig_train(rig, STEPS));
    return rig;
}

static void expect_the_cpus_gradients(const char *model, bool computes)
{
    Rig *gpu = train(model, computes, "precision=fp32 verify=on");
    Rig *cpu = train(model, computes, "device=cpu");
    assert_string_equal(gpu->notices, "");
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

static void computed_weights_train_as_on_the_cpu(void **state)
{
    (void)state;
    expect_the_cpus_gradients("layers: [{type: conv, channels: 8, kernel: 3}, tanh,\n"
                              "  {type: conv, channels: 8, kernel: 2, groups: 2},\n"
                              "  {type: conv_transpose, channels: 5, kernel: 2, stride: 2}, tanh,\n"
                              "  {type: conv, channels: 5, kernel: 3, groups: depthwise}, " ENDING,
                              true);
}

static void a_weight_shared_by_unlike_groupings_has_a_copy_for_each(void **state)
{
    (void)state;
    expect_the_cpus_gradients(
        "layers: [{type: conv, name: first, channels: 6, kernel: 2}, tanh,\n"
        "  {type: conv, share: first, channels: 6, kernel: 2, groups: 2}, " ENDING,
        false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(computed_weights_train_as_on_the_cpu),
        RIG_TEST(a_weight_shared_by_unlike_groupings_has_a_copy_for_each),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
