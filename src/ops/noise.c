/* Random numbers of the attribute `distribution`, in evaluation as in training. It has no inputs.
 * `result` is the output's type, of real numbers with or without a batch. They come from the step's
 * dropout key and the attribute `stream`, which no other noise or dropout node should have. */
#include "ops/op_file.h"

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    const Type *result = &node->attributes.result;
    if (node->inputs[0] || !type_is_sound(result) || result->scalar == SCALAR_ID) {
        TEXT_COPY(misfit->wanted.text, "no input, and a result of real numbers");
        return 0;
    }
    outputs[0] = *result;
    return 1;
}

static void differentiate(Tape *tape, const Node *node)
{
    (void)tape;
    (void)node;
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const Attributes *attributes = &node->attributes;
    double *y = array_of(interpreter, node->outputs[0]);
    for (int64_t i = 0; i < count_of(interpreter, node->outputs[0]); i++) {
        y[i] =
            noise_at(&interpreter->step, attributes->stream, attributes->distribution, (uint32_t)i);
    }
}

static void describe(const Node *node, Phrase *problem)
{
    bool is_normal = node->attributes.distribution == DISTRIBUTION_NORMAL;
    TEXT_APPEND(problem->text, ", %s", is_normal ? "normal" : "uniform");
}

static const OpCase cases[] = {
    {0},
};

const OpType op_noise = {
    .name = "noise",
    .dependence = DEPENDS_ON_PLACE,
    .infer = infer,
    .differentiate = differentiate,
    .describe = describe,
    .flops = flops_for_each_output,
    .reference = {forward},
    .cases = cases,
};
