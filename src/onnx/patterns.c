#include "onnx/patterns.h"

#include <math.h>

/* ---- Windows ---- */

OnnxTensor onnx_swap_time(Onnx *onnx, OnnxTensor x, const Value *value)
{
    return value->shape.kind == SHAPE_SEQUENCE ? onnx_transpose(onnx, x, INTEGERS(0, 2, 1)) : x;
}

Integers onnx_spatial(const Value *value, int64_t down, int64_t across)
{
    return value->shape.kind == SHAPE_IMAGE ? INTEGERS(down, across) : INTEGERS(down);
}

void onnx_set_window(Onnx *onnx, Window window, const Value *value)
{
    WindowAxis down = window.down;
    WindowAxis across = window.across;
    onnx_set_integers(onnx, "kernel_shape", onnx_spatial(value, down.size, across.size));
    onnx_set_integers(onnx, "strides", onnx_spatial(value, down.stride, across.stride));
    onnx_set_integers(onnx, "pads",
                      value->shape.kind == SHAPE_IMAGE
                          ? INTEGERS(down.before, across.before, down.after, across.after)
                          : INTEGERS(down.before, down.after));
    if (down.dilation > 1 || across.dilation > 1) {
        onnx_set_integers(onnx, "dilations", onnx_spatial(value, down.dilation, across.dilation));
    }
}

static WindowAxis covering(WindowAxis axis, int inputs, int outputs)
{
    int overhang = window_start(axis, outputs - 1) + window_span(axis) - inputs;
    axis.after = (int)larger(axis.after, overhang);
    return axis;
}

Window onnx_pool_window(const Node *node)
{
    Window window = node->attributes.window;
    Shape input = node->inputs[0]->shape;
    Shape output = node->outputs[0]->shape;
    return (Window){covering(window.down, input.height, output.height),
                    covering(window.across, input.width, output.width)};
}

OnnxTensor onnx_pad(Onnx *onnx, OnnxTensor x, const Value *value, int axis, int before, int after,
                    float fill)
{
    Integers pads = {.count = 2 * value->type.rank};
    pads.items[axis] = before;
    pads.items[value->type.rank + axis] = after;
    OnnxTensor amounts = onnx_list(onnx, pads);
    return ONNX(onnx, "Pad", x, amounts, onnx_number(onnx, fill));
}

/* ---- Norms ---- */

OnnxTensor onnx_channel_operand(Onnx *onnx, const Node *node, int index, float otherwise)
{
    Integers shape = INTEGERS(node->inputs[0]->shape.channels);
    return node->inputs[index] ? onnx_operand(onnx, node, index)
                               : onnx_expand(onnx, onnx_number(onnx, otherwise), shape);
}

OnnxTensor onnx_standardise(Onnx *onnx, OnnxTensor x, Integers axes, float epsilon, bool centres)
{
    if (centres) {
        x = ONNX(onnx, "Sub", x, onnx_reduce(onnx, "ReduceMean", x, axes));
    }
    OnnxTensor variance = onnx_reduce(onnx, "ReduceMean", ONNX(onnx, "Mul", x, x), axes);
    return ONNX(onnx, "Div", x,
                ONNX(onnx, "Sqrt", onnx_with_number(onnx, "Add", variance, epsilon)));
}

OnnxTensor onnx_by_channel(Onnx *onnx, const char *op, OnnxTensor x, OnnxTensor vector,
                           const Value *value)
{
    if (vector && value->shape.kind == SHAPE_IMAGE) {
        vector = onnx_reshape(onnx, vector, INTEGERS(ONNX_REST, 1, 1));
    }
    return vector ? ONNX(onnx, op, x, vector) : x;
}

OnnxTensor onnx_softmax(Onnx *onnx, OnnxTensor x, int axis, bool logarithmic)
{
    OnnxTensor y = ONNX(onnx, logarithmic ? "LogSoftmax" : "Softmax", x);
    onnx_set_integer(onnx, "axis", axis);
    OnnxTensor largest = onnx_reduce(onnx, "ReduceMax", x, INTEGERS(axis));
    OnnxTensor is_empty = onnx_with_number(onnx, "LessOrEqual", largest, -INFINITY);
    return ONNX(onnx, "Where", is_empty, onnx_number(onnx, logarithmic ? -INFINITY : 0), y);
}
