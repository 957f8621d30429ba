/* Picks a batch from the samples. It has an output for each of the task's columns that the
 * model reads. */
#include "ops/op_file.h"

static void gather_column(Interpreter *interpreter, const SampleColumn *column, double *values)
{
    int channels = column->shape.channels;
    for (int i = 0; i < interpreter->batch; i++) {
        const void *sample =
            column_sample(column, batch_sample(&interpreter->step.order, (uint32_t)i));
        Placement placement = augmentation_place(interpreter->step.augmentation, (uint32_t)i);
        for (int at = 0; at < shape_size(column->shape); at++) {
            *values++ = column_value(column, sample, placement, at / channels, at % channels);
        }
    }
}

static void gather(Interpreter *interpreter, const Node *node)
{
    for (int i = 0; i < samples_column_count(interpreter->samples); i++) {
        SampleColumn column = samples_column(interpreter->samples, i);
        if (node->outputs[i]) {
            gather_column(interpreter, &column, array_of(interpreter, node->outputs[i]));
        }
    }
}

static const OpCase cases[] = {
    {"vectors", NULL, VECTOR(13), .batch = 7, .target = VECTOR(3)},
    {"bytes", NULL, IMAGE(8, 9, 3), .batch = 5, .bytes = true},
    {"planar bytes", NULL, IMAGE(5, 7, 3), .batch = 5, .bytes = true, .planar = true},
    {"ids", "{type: embedding, units: 2}", VECTOR(5), .batch = 3, .ids = 1001},
    {"masks", NULL, IMAGE(5, 6, 2), .batch = 3, .train = "loss: cross_entropy",
     .target = IMAGE(5, 6, 1), .classes = 4},
    {0},
};

const OpType op_gather = {
    .name = "gather",
    .role = ROLE_DATA,
    .dependence = DEPENDS_ON_PLACE,
    .reference = {gather},
    .cases = cases,
};
