/* Builds an ONNX graph, of opset 17. This is what an op's ONNX spelling sees.
 *
 * The tensor of a value has the axes of that value's Type, which are PyTorch's, whatever its order
 * in nntui's memory. The batch is axis 0, and its size is free. Elements are float32.
 *
 *     OnnxTensor joined = ONNX(onnx, "Concat", a, b);
 *     onnx_set_integer(onnx, "axis", 1);
 */
#ifndef ONNX_BUILDER_H
#define ONNX_BUILDER_H

#include "graph/op.h"

/* A list of integers, by value: INTEGERS(0, 2, 1). */
enum {
    MAX_INTEGERS = 24
};

typedef struct {
    int count;
    int64_t items[MAX_INTEGERS];
} Integers;

#define INTEGERS(...) ((Integers){COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

static inline void integers_add(Integers *list, int64_t integer)
{
    list->items[list->count++] = integer;
}

/* The numbers are ONNX's own. */
typedef enum {
    ONNX_FLOAT = 1,
    ONNX_INT64 = 7,
    ONNX_STRING = 8,
} OnnxElement;

/* In a new shape, these keep an axis as it is, and give one what is left. */
enum {
    ONNX_SAME = 0,
    ONNX_REST = -1,
};

/* ---- builder.c: tensors last as long as the builder ---- */

/* NULL for an operand that is absent. A parameter becomes an initialiser of its name. */
OnnxTensor onnx_operand(Onnx *onnx, const Node *node, int index);

/* The same as int64, for an operand of whole numbers. */
OnnxTensor onnx_whole_operand(Onnx *onnx, const Node *node, int index);

/* For a node's outputs but the first, which its spelling returns. */
void onnx_define(Onnx *onnx, const Value *value, OnnxTensor tensor);

/* Adds a node, and returns its output. An optional input may be NULL. */
OnnxTensor onnx_apply(Onnx *onnx, const char *op, const OnnxTensor *inputs, int count);

#define ONNX(onnx, op, ...)                                                                        \
    onnx_apply(onnx, op, (OnnxTensor[]){__VA_ARGS__}, COUNT_OF(((OnnxTensor[]){__VA_ARGS__})))

/* These add to the last node. Constants are not nodes. */
OnnxTensor onnx_next_output(Onnx *onnx);
void onnx_set_integer(Onnx *onnx, const char *name, int64_t integer);
void onnx_set_integers(Onnx *onnx, const char *name, Integers integers);
void onnx_set_many_integers(Onnx *onnx, const char *name, const int64_t *integers, int count);
void onnx_set_number(Onnx *onnx, const char *name, float number);
void onnx_set_text(Onnx *onnx, const char *name, const char *text);
void onnx_set_texts(Onnx *onnx, const char *name, const char *const *texts, int count);
void onnx_use_ml_domain(Onnx *onnx); /* for an op of ai.onnx.ml */

/* Constants. Their contents are copied. */
OnnxTensor onnx_number(Onnx *onnx, float number);
OnnxTensor onnx_integer(Onnx *onnx, int64_t integer);
OnnxTensor onnx_list(Onnx *onnx, Integers list);
OnnxTensor onnx_numbers(Onnx *onnx, Integers shape, const float *numbers);
OnnxTensor onnx_indices(Onnx *onnx, Integers shape, const int64_t *indices);

/* Applies an op of two inputs to x and a constant. */
OnnxTensor onnx_with_number(Onnx *onnx, const char *op, OnnxTensor x, float number);

/* The size of the batch, as a list of one. */
OnnxTensor onnx_batch_size(Onnx *onnx);

/* ---- axes.c ---- */

/* The sizes of a value's axes, with ONNX_SAME for the batch. */
Integers onnx_shape_of(const Value *value);

int onnx_channel_axis(const Value *value);

OnnxTensor onnx_reshape(Onnx *onnx, OnnxTensor x, Integers shape);

/* A shape as a tensor, and x broadcast with one. The first size may be ONNX_SAME for the batch. */
OnnxTensor onnx_full_shape(Onnx *onnx, Integers shape);
OnnxTensor onnx_expand(Onnx *onnx, OnnxTensor x, Integers shape);

/* Axis i of the result is axis `order.items[i]` of x. It adds nothing where no axis moves. */
OnnxTensor onnx_transpose(Onnx *onnx, OnnxTensor x, Integers order);

OnnxTensor onnx_slice(Onnx *onnx, OnnxTensor x, int axis, Range kept);
OnnxTensor onnx_concat(Onnx *onnx, const OnnxTensor *parts, int count, int axis);
OnnxTensor onnx_gather(Onnx *onnx, OnnxTensor x, int axis, OnnxTensor indices);
OnnxTensor onnx_range(Onnx *onnx, Range range); /* of int64 */
OnnxTensor onnx_cast(Onnx *onnx, OnnxTensor x, OnnxElement element);

/* Applies ReduceSum, ReduceMean or the like. The axes stay, with size 1. */
OnnxTensor onnx_reduce(Onnx *onnx, const char *op, OnnxTensor x, Integers axes);

/* From a tensor with the axes of `value` to one with them in the order of memory: (B, H, W, C) for
 * an image. The second goes back, from any shape that has the batch first and the elements in that
 * order. */
OnnxTensor onnx_to_memory_order(Onnx *onnx, OnnxTensor x, const Value *value);
OnnxTensor onnx_from_memory_order(Onnx *onnx, OnnxTensor x, const Value *value);

/* The whole spelling of a node whose operands are, in their order, those of an ONNX op. */
OnnxTensor onnx_apply_to_operands(Onnx *onnx, const char *op, const Node *node);

#endif
