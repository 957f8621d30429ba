/* What a step's graph holds, and how its memory is planned. */
#include "model/model.h"
#include "ops/ops.h"
#include "program/program.h"
#include "support.h"

typedef struct {
    YamlDocument document;
    Model model;
    Program program;
} Subject;

static void compile(Subject *subject, const char *layers, const char *freeze, Purpose purpose,
                    int channel_multiple)
{
    Error error;
    Phrase text;
    TEXT_FORMAT(text.text, "layers: [%s]", layers);
    ModelRequest request = {
        {shape_sequence(3, 6), shape_vector(2), .classes = 0}, LOSS_MSE, freeze, .dataset = "data"};
    expect_success(
        yaml_parse(&subject->document, "m.yaml", text.text, strlen(text.text), &error) &&
            model_build(&subject->model, &subject->document, &request, &error) &&
            program_compile(&subject->program, &subject->model,
                            (ProgramKey){.purpose = purpose, .batch = 4},
                            (Storage){sizeof(float), .channel_multiple = channel_multiple}, &error),
        &error);
}

static void discard(Subject *subject)
{
    program_free(&subject->program);
    model_free(&subject->model);
    yaml_close(&subject->document);
}

static int count_nodes(const Subject *subject, const OpType *op, Pass pass)
{
    int count = 0;
    for (int i = 0; i < subject->program.graph->node_count; i++) {
        count += node_is(&subject->program.graph->nodes[i], op, pass);
    }
    return count;
}

TEST(what_moves_nothing_is_left_out)
{
    const char *layers = "dropout, flatten, {type: linear, units: 2}";
    Subject subject;
    compile(&subject, layers, "", PURPOSE_EVALUATE, 2);
    assert_int_equal(subject.program.graph->node_count, 3);
    discard(&subject);

    compile(&subject, layers, "", PURPOSE_TRAIN, 4); /* which pads the rows */
    assert_int_equal(count_nodes(&subject, &op_dropout, PASS_FORWARD), 1);
    assert_int_equal(count_nodes(&subject, &op_map, PASS_FORWARD), 1);
    discard(&subject);
}

TEST(nothing_is_worked_out_for_what_is_frozen)
{
    Subject subject;
    compile(&subject, "{type: linear, name: a, units: 20}, tanh, flatten, {type: linear, units: 2}",
            "a", PURPOSE_TRAIN, 1);
    assert_int_equal(count_nodes(&subject, &op_linear, PASS_WEIGHTS), 1);
    assert_int_equal(count_nodes(&subject, &op_linear, PASS_BACKWARD), 0);
    assert_int_equal(count_nodes(&subject, &op_activation, PASS_BACKWARD), 0);
    assert_int_equal(model_state_floats(&subject.model, STATE_GRADIENTS),
                     round_up(2 * 60, PARAMETER_ALIGNMENT) + PARAMETER_ALIGNMENT);
    discard(&subject);
}

TEST(a_shared_weights_gradient_reaches_the_state_once)
{
    Subject subject;
    compile(&subject,
            "{type: linear, name: a, units: 6, bias: false}, "
            "{type: linear, units: 6, bias: false, share: a, repeat: 2}, flatten, "
            "{type: linear, units: 2}",
            "", PURPOSE_TRAIN, 1);
    assert_int_equal(count_nodes(&subject, &op_add, PASS_BACKWARD), 2);
    const Graph *graph = subject.program.graph;
    int gradients = 0;
    for (int id = 0; id < graph->value_count; id++) {
        gradients +=
            graph->values[id]->parameter == 0 && graph->values[id]->state == STATE_GRADIENTS;
    }
    assert_int_equal(gradients, 1);
    discard(&subject);
}

/* Whether the first two regions' workspaces lie at one place. */
static bool workspaces_coincide(int overlaps)
{
    Subject subject;
    compile(&subject, "flatten, {type: linear, units: 2}", "", PURPOSE_TRAIN, 1);
    Program *program = &subject.program;
    while (program_grouped_nodes(program) < program->graph->node_count) {
        program_add_region(program, 1)->workspace_bytes = MEBIBYTE;
    }
    program->regions[0].overlaps = overlaps;
    program_plan_memory(program);
    bool coincide = program->regions[0].workspace_offset == program->regions[1].workspace_offset;
    discard(&subject);
    return coincide;
}

TEST(regions_that_run_beside_each_other_share_no_memory)
{
    assert_true(workspaces_coincide(0));
    assert_false(workspaces_coincide(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_moves_nothing_is_left_out),
        cmocka_unit_test(nothing_is_worked_out_for_what_is_frozen),
        cmocka_unit_test(a_shared_weights_gradient_reaches_the_state_once),
        cmocka_unit_test(regions_that_run_beside_each_other_share_no_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
