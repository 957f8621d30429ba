/* The loss's reference against PyTorch's results, which losses.py wrote. The self-test in turn
 * holds each device to that reference. */
#include "engine/settings.h"
#include "graph/interpreter.h"
#include "ops/ops.h"
#include "setups.h"

enum {
    ROWS = 4,
    COLUMNS = 3,
};

#define TOLERANCE 1e-10

static void bind_array(Interpreter *interpreter, const Value *value, const json_t *numbers)
{
    int64_t count = count_of(interpreter, value);
    assert_int_equal(json_array_size(numbers), count);
    double *array = interpreter_bind(interpreter, value, interpreter_allocate(interpreter, count));
    for (int64_t i = 0; i < count; i++) {
        array[i] = json_number_value(json_array_get(numbers, (size_t)i));
    }
}

static void expect_near(const json_t *test, double found, const json_t *wanted)
{
    if (!json_is_number(wanted) || !(fabs(found - json_number_value(wanted)) <= TOLERANCE)) {
        fail_msg("%s: %.12g is not PyTorch's %.12g",
                 json_string_value(json_object_get(test, "name")), found,
                 json_number_value(wanted));
    }
}

static Node loss_node(Graph *graph, const json_t *test)
{
    Loss kind = (Loss)text_find_name(loss_names, json_string_value(json_object_get(test, "loss")));
    bool one_hot = kind == LOSS_CROSS_ENTROPY;
    int members = (int)json_integer_value(json_object_get(test, "members"));
    Type outputs = type_of_batch(SCALAR_ACTIVATION, shape_sequence(members, COLUMNS));
    Type targets = type_of_batch(SCALAR_FLOAT, shape_vector(one_hot ? 1 : COLUMNS));
    Node node = {&op_loss, .attributes.objective = {.kind = kind,
                                                    .one_hot = one_hot,
                                                    .ignores = one_hot,
                                                    .members = members,
                                                    .classes = one_hot ? COLUMNS : 0}};
    node.attributes.objective.beta = (float)json_number_value(json_object_get(test, "beta"));
    node.inputs[0] = graph_add_value(graph, outputs);
    node.inputs[1] = graph_add_value(graph, targets);
    node.outputs[0] = graph_add_value(graph, outputs);
    return node;
}

static void check_case(const json_t *test)
{
    Graph graph = {0};
    Node node = loss_node(&graph, test);
    const json_t *listed_weights = json_object_get(test, "weights");
    float weights[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++) {
        weights[i] = (float)json_number_value(json_array_get(listed_weights, i));
    }
    Interpreter interpreter;
    interpreter_open(&interpreter, &graph, ROWS);
    interpreter.class_weights = listed_weights ? weights : NULL;
    interpreter.step.label_smoothing = (float)json_number_value(json_object_get(test, "smoothing"));
    bind_array(&interpreter, node.inputs[0], json_object_get(test, "outputs"));
    bind_array(&interpreter, node.inputs[1], json_object_get(test, "targets"));

    interpreter_run(&interpreter, &node);
    expect_near(test, interpreter.loss, json_object_get(test, "value"));
    for (int64_t i = 0; i < count_of(&interpreter, node.outputs[0]); i++) {
        expect_near(test, array_of(&interpreter, node.outputs[0])[i],
                    json_array_get(json_object_get(test, "gradient"), (size_t)i));
    }
    interpreter_close(&interpreter);
    graph_free(&graph);
}

static void losses_and_gradients_are_pytorchs(void **state __attribute__((unused)))
{
    json_t *tests = json_load_file("tests/numerics/losses.json", 0, NULL);
    assert_true(json_array_size(tests) > 0);
    for (size_t i = 0; i < json_array_size(tests); i++) {
        check_case(json_array_get(tests, i));
    }
    json_decref(tests);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(losses_and_gradients_are_pytorchs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
