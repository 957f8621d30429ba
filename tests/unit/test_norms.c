/* The norms and resampling: what is fused with them, and what they refuse. */
#include "model/model.h"
#include "ops/ops.h"
#include "program/fusions.h"
#include "support.h"

typedef struct {
    YamlDocument document;
    Model model;
} Subject;

/* The layers come between a convolution that gives [6, 4, 5] and a head. */
static bool build(Subject *subject, const char *layers, Error *error)
{
    char *text = memory_format("layers: [{type: conv, name: stem, channels: 6, kernel: 1}, %s, "
                               "flatten, {type: linear, units: 2}]",
                               layers);
    ModelRequest request = {
        {shape_image(4, 5, 3), shape_vector(2), .classes = 0}, LOSS_MSE, "", .dataset = "data"};
    *subject = (Subject){0};
    expect_success(yaml_parse(&subject->document, "m.yaml", text, strlen(text), error), error);
    free(text);
    return model_build(&subject->model, &subject->document, &request, error);
}

static void discard(Subject *subject)
{
    model_free(&subject->model);
    yaml_close(&subject->document);
}

/* The length of each run around a norm, forward and then backward. A star marks a forward run whose
 * norm's output is never stored, and a backward run that works it out again. */
static Phrase runs_of(Program *program)
{
    Phrase runs = {""};
    while (program_grouped_nodes(program) < program->graph->node_count) {
        Fusion fusion = fusion_of_norm(program, program_grouped_nodes(program));
        const Region *region = program_add_region(program, (int)larger(fusion.length, 1));
        if (fusion.length > 0) {
            bool is_starred = fusion.main->pass == PASS_FORWARD
                                  ? region_encloses(program, region, fusion.main->outputs[0])
                                  : fusion.activation && !fusion_norm_values(program, fusion).kept;
            TEXT_APPEND(runs.text, "%s%d%s", *runs.text ? " " : "", fusion.length,
                        is_starred ? "*" : "");
        }
    }
    return runs;
}

TEST(norms_take_in_their_neighbours)
{
    static const char *const patterns[][2] = {
        {"batchnorm, silu", "2* 2*"},
        {"batchnorm, relu6", "2* 2*"},
        {"{type: groupnorm, groups: 2}, hardswish", "2* 2*"},
        {"batchnorm, {type: relu, name: skip}, {type: tanh, name: deep}, "
         "{type: concat, from: [deep, skip]}",
         "2* 3*"},
        {"{type: residual, body: [batchnorm]}, relu", "3* 2"},
        {"{type: residual, body: [batchnorm]}, silu", "2* 2"},
        {"batchnorm, hardshrink", "1 1"},
    };
    for (int i = 0; i < COUNT_OF(patterns); i++) {
        Subject subject;
        Program program;
        Error error;
        ProgramKey key = {.purpose = PURPOSE_TRAIN, .batch = 4};
        expect_success(build(&subject, patterns[i][0], &error) &&
                           program_compile(&program, &subject.model, key,
                                           (Storage){sizeof(float), .channel_multiple = 1}, &error),
                       &error);
        assert_string_equal(runs_of(&program).text, patterns[i][1]);
        program_free(&program);
        discard(&subject);
    }
}

TEST(mistakes_are_named)
{
    static const char *const mistakes[][2] = {
        {"groupnorm", "needs 'groups'"},
        {"{type: groupnorm, groups: 4}", "channels that divide into 4 equal groups"},
        {"flatten, instancenorm", "more than one pixel or time step"},
        {"upsample", "either 'scale' or 'size'"},
        {"{type: upsample, scale: 2, size: 8}", "either 'scale' or 'size'"},
        {"{type: upsample, scale: 0.1}", "sides that are from 1 to"},
        {"{type: upsample, scale: 2, align_corners: true}", "aligned corners only in"},
        {"{type: upsample, size: [1, 2, 3]}", "a number or a list of 2"},
        {"{type: upsample, size: 1000000}", "more than"},
        {"flatten, {type: upsample, scale: 2}", "takes [channels, height, width] or"},
        {"pad", "needs 'padding'"},
        {"{type: pad, padding: 4, mode: reflect}", "longer than the padding that reflects"},
        {"{type: pad, padding: 5, mode: circular}", "as long as the padding that wraps"},
        {"{type: pad, padding: [-7, 9, 0, 0]}", "longer than what is cut"},
        {"{type: pad, padding: 1, mode: reflect, value: 1}", "only in mode constant"},
        {"adaptive_maxpool", "needs 'size'"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        Subject subject;
        Error error;
        expect_refusal(build(&subject, mistakes[i][0], &error), &error, mistakes[i][1]);
        discard(&subject);
    }
}

static bool fits(Node node)
{
    Type types[MAX_OPERANDS];
    Misfit misfit = {0};
    return node.op->infer(&node, types, &misfit) > 0;
}

TEST(operands_that_do_not_fit_are_refused)
{
    Subject subject;
    Error error;
    expect_success(build(&subject, "batchnorm", &error), &error);
    const Node *stem = &subject.model.graph.nodes[0];
    const Node sound = stem[1];
    assert_true(fits(sound));

    for (int i = OPERAND_WEIGHT; i <= OPERAND_BATCHES_TRACKED; i++) {
        Node node = sound;
        node.inputs[i] = stem->inputs[OPERAND_WEIGHT];
        assert_false(fits(node));
        node.inputs[i] = stem->outputs[0];
        assert_false(fits(node));
        node.inputs[i] = NULL;
        assert_int_equal(fits(node), i != OPERAND_RUNNING_MEAN && i != OPERAND_RUNNING_VARIANCE);
    }

    Node node = sound;
    node.inputs[OPERAND_RUNNING_MEAN] = stem->inputs[OPERAND_BIAS];
    assert_false(fits(node));
    node.attributes.norm.is_frozen = true;
    assert_true(fits(node));
    discard(&subject);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(norms_take_in_their_neighbours),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(operands_that_do_not_fit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
