/* What the recurrent op refuses: from a YAML file, and from a front end that builds its nodes. */
#include "model/model.h"
#include "ops/ops.h"
#include "support.h"

enum {
    STEPS = 4,
    INPUTS = 3,
    HIDDEN = 5,
};

TEST(mistakes_in_yaml_are_named)
{
#define STATE "{type: gru, name: h, hidden: 5, output: last}, "
    static const char *const mistakes[][2] = {
        {"{type: gru, hidden: 5, dropout: 0.1}", "only one level"},
        {"{type: gru, hidden: 5, output: cell}", "output"},
        {"{type: gru, hidden: 5, nonlinearity: relu}", "unknown key 'nonlinearity'"},
        {"{type: rnn, hidden: 5, nonlinearity: gelu}", "nonlinearity"},
        {STATE "{type: gru, hidden: 5, from: [input, h, h]}", "at most one initial state"},
        {STATE "{type: lstm, hidden: 5, from: [input, h, h, h]}", "at most two initial states"},
        {STATE "{type: lstm, hidden: 6, from: [input, h]}", "an initial state of [6]"},
        {STATE "{type: lstm, hidden: 5, from: [input, h, input]}", "an initial state of [5]"},
    };
    ModelRequest request = {{shape_sequence(STEPS, INPUTS), shape_vector(HIDDEN), .classes = 0},
                            LOSS_MSE,
                            "",
                            .dataset = "data"};
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        char *text = memory_format("layers: [%s]", mistakes[i][0]);
        YamlDocument document;
        Model model = {0};
        Error error;
        expect_success(yaml_parse(&document, "m.yaml", text, strlen(text), &error), &error);
        expect_refusal(model_check_document(&document, &error) &&
                           model_build(&model, &document, &request, &error),
                       &error, mistakes[i][1]);
        yaml_close(&document);
        free(text);
    }
}

/* A vector if `columns` is 0. */
static const Value *weight(Graph *graph, int rows, int columns)
{
    return graph_add_value(
        graph, (Type){SCALAR_FLOAT, .rank = columns ? 2 : 1, .axes = {{rows}, {columns}}});
}

static const Value *samples(Graph *graph, Shape shape)
{
    return graph_add_value(graph, type_of_batch(SCALAR_ACTIVATION, shape));
}

static int output_count(Node node)
{
    Type types[MAX_OPERANDS];
    return op_recurrent.infer(&node, types, &(Misfit){0});
}

TEST(every_operand_must_fit)
{
    Graph graph = {0};
    int lines = GRU_GATES * HIDDEN;
    const Value *state_of_samples = samples(&graph, shape_vector(HIDDEN));
    Node gru = {&op_recurrent, .attributes.cell = CELL_GRU,
                .inputs = {samples(&graph, shape_sequence(STEPS, INPUTS)),
                           weight(&graph, lines, INPUTS), weight(&graph, lines, HIDDEN),
                           weight(&graph, lines, 0), weight(&graph, lines, 0), state_of_samples}};
    assert_int_equal(output_count(gru), 2);

    const struct {
        int operand;
        const Value *value;
    } misfits[] = {
        {OPERAND_SOURCE, samples(&graph, shape_vector(INPUTS))},
        {OPERAND_INPUT_WEIGHT, NULL},
        {OPERAND_INPUT_WEIGHT, weight(&graph, lines, INPUTS + 1)},
        {OPERAND_INPUT_WEIGHT, samples(&graph, shape_sequence(lines, INPUTS))},
        {OPERAND_HIDDEN_WEIGHT, weight(&graph, LSTM_GATES * HIDDEN, HIDDEN)},
        {OPERAND_HIDDEN_WEIGHT, weight(&graph, lines, 0)},
        {OPERAND_INPUT_BIAS, NULL},
        {OPERAND_HIDDEN_BIAS, weight(&graph, lines, 1)},
        {OPERAND_FIRST_HIDDEN, weight(&graph, HIDDEN, 0)},
        {OPERAND_FIRST_HIDDEN, samples(&graph, shape_vector(HIDDEN + 1))},
        {OPERAND_FIRST_CELL, state_of_samples},
    };
    for (int i = 0; i < COUNT_OF(misfits); i++) {
        Node node = gru;
        node.inputs[misfits[i].operand] = misfits[i].value;
        assert_int_equal(output_count(node), 0);
    }
    gru.attributes.gives_cell = true;
    assert_int_equal(output_count(gru), 0);
    graph_free(&graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mistakes_in_yaml_are_named),
        cmocka_unit_test(every_operand_must_fit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
