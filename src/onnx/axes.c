/* The nodes that only rearrange a tensor, which many spellings need. */
#include "onnx/builder.h"

static bool has_channels_last(const Value *value)
{
    return value->type.layout == LAYOUT_CHANNELS_LAST && value->type.rank > 2;
}

Integers onnx_shape_of(const Value *value)
{
    Integers shape = {0};
    for (int i = 0; i < value->type.rank; i++) {
        Dimension axis = value->type.axes[i];
        integers_add(&shape, axis.per_sample ? ONNX_SAME : axis.size);
    }
    return shape;
}

int onnx_channel_axis(const Value *value)
{
    return has_channels_last(value) ? 1 : value->type.rank - 1;
}

OnnxTensor onnx_reshape(Onnx *onnx, OnnxTensor x, Integers shape)
{
    return ONNX(onnx, "Reshape", x, onnx_list(onnx, shape));
}

OnnxTensor onnx_full_shape(Onnx *onnx, Integers shape)
{
    if (shape.count == 0 || shape.items[0] != ONNX_SAME) {
        return onnx_list(onnx, shape);
    }
    OnnxTensor parts[] = {onnx_batch_size(onnx), NULL};
    parts[1] = onnx_indices(onnx, INTEGERS(shape.count - 1), shape.items + 1);
    return onnx_concat(onnx, parts, COUNT_OF(parts), 0);
}

OnnxTensor onnx_expand(Onnx *onnx, OnnxTensor x, Integers shape)
{
    return ONNX(onnx, "Expand", x, onnx_full_shape(onnx, shape));
}

OnnxTensor onnx_transpose(Onnx *onnx, OnnxTensor x, Integers order)
{
    bool moves = false;
    for (int i = 0; i < order.count; i++) {
        moves |= order.items[i] != i;
    }
    if (moves) {
        x = ONNX(onnx, "Transpose", x);
        onnx_set_integers(onnx, "perm", order);
    }
    return x;
}

OnnxTensor onnx_slice(Onnx *onnx, OnnxTensor x, int axis, Range kept)
{
    OnnxTensor begin = onnx_list(onnx, INTEGERS(kept.begin));
    OnnxTensor end = onnx_list(onnx, INTEGERS(kept.end));
    return ONNX(onnx, "Slice", x, begin, end, onnx_list(onnx, INTEGERS(axis)));
}

OnnxTensor onnx_concat(Onnx *onnx, const OnnxTensor *parts, int count, int axis)
{
    if (count == 1) {
        return parts[0];
    }
    OnnxTensor joined = onnx_apply(onnx, "Concat", parts, count);
    onnx_set_integer(onnx, "axis", axis);
    return joined;
}

OnnxTensor onnx_gather(Onnx *onnx, OnnxTensor x, int axis, OnnxTensor indices)
{
    OnnxTensor picked = ONNX(onnx, "Gather", x, indices);
    onnx_set_integer(onnx, "axis", axis);
    return picked;
}

OnnxTensor onnx_range(Onnx *onnx, Range range)
{
    OnnxTensor begin = onnx_integer(onnx, range.begin);
    OnnxTensor end = onnx_integer(onnx, range.end);
    return ONNX(onnx, "Range", begin, end, onnx_integer(onnx, 1));
}

OnnxTensor onnx_cast(Onnx *onnx, OnnxTensor x, OnnxElement element)
{
    OnnxTensor cast = ONNX(onnx, "Cast", x);
    onnx_set_integer(onnx, "to", element);
    return cast;
}

OnnxTensor onnx_reduce(Onnx *onnx, const char *op, OnnxTensor x, Integers axes)
{
    if (text_equal(op, "ReduceSum")) {
        return ONNX(onnx, op, x, onnx_list(onnx, axes));
    }
    OnnxTensor y = ONNX(onnx, op, x);
    onnx_set_integers(onnx, "axes", axes);
    return y;
}

/* Moves one of a list's items, and those between close the gap. */
static Integers moved(Integers list, int from, int to)
{
    int64_t item = list.items[from];
    for (int step = to > from ? 1 : -1; from != to; from += step) {
        list.items[from] = list.items[from + step];
    }
    list.items[to] = item;
    return list;
}

static Integers axes_of(const Value *value)
{
    Integers axes = {0};
    while (axes.count < value->type.rank) {
        integers_add(&axes, axes.count);
    }
    return axes;
}

OnnxTensor onnx_to_memory_order(Onnx *onnx, OnnxTensor x, const Value *value)
{
    int last = value->type.rank - 1;
    return has_channels_last(value) ? onnx_transpose(onnx, x, moved(axes_of(value), 1, last)) : x;
}

OnnxTensor onnx_from_memory_order(Onnx *onnx, OnnxTensor x, const Value *value)
{
    if (!has_channels_last(value)) {
        return onnx_reshape(onnx, x, onnx_shape_of(value));
    }
    int last = value->type.rank - 1;
    x = onnx_reshape(onnx, x, moved(onnx_shape_of(value), 1, last));
    return onnx_transpose(onnx, x, moved(axes_of(value), last, 1));
}

OnnxTensor onnx_apply_to_operands(Onnx *onnx, const char *op, const Node *node)
{
    OnnxTensor operands[MAX_OPERANDS];
    for (int i = 0; i < MAX_OPERANDS; i++) {
        operands[i] = onnx_operand(onnx, node, i);
    }
    return onnx_apply(onnx, op, operands, MAX_OPERANDS);
}
