/* What the ONNX spellings of several ops have in common. */
#ifndef ONNX_PATTERNS_H
#define ONNX_PATTERNS_H

#include "onnx/builder.h"

/* ---- Windows ---- */

/* ONNX's windows and norms take a sequence as (B, C, T). This goes there, and also back. */
OnnxTensor onnx_swap_time(Onnx *onnx, OnnxTensor x, const Value *value);

/* Both for an image, and the first for a sequence. */
Integers onnx_spatial(const Value *value, int64_t down, int64_t across);

/* Sets the last node's kernel_shape, strides, pads and any dilations, for sliding over `value`. */
void onnx_set_window(Onnx *onnx, Window window, const Value *value);

/* A pool's window, with padding for what overhangs in `ceil_mode`, on which runtimes disagree. */
Window onnx_pool_window(const Node *node);

/* Pads one axis of a tensor that has as many as `value`. */
OnnxTensor onnx_pad(Onnx *onnx, OnnxTensor x, const Value *value, int axis, int before, int after,
                    float fill);

/* The axis of an image's height or a sequence's time; a width follows it. */
static inline int onnx_down_axis(const Value *value)
{
    return value->shape.kind == SHAPE_IMAGE ? 2 : 1;
}

/* ---- Norms ---- */

/* One of a norm's vectors, or `otherwise` for each channel if it is absent. */
OnnxTensor onnx_channel_operand(Onnx *onnx, const Node *node, int index, float otherwise);

/* Divides by the root mean square over some axes, after taking their mean away if it `centres`. */
OnnxTensor onnx_standardise(Onnx *onnx, OnnxTensor x, Integers axes, float epsilon, bool centres);

/* Applies a vector for the channels, which may be NULL, to a tensor with the axes of `value`. */
OnnxTensor onnx_by_channel(Onnx *onnx, const char *op, OnnxTensor x, OnnxTensor vector,
                           const Value *value);

/* A line of nothing but minus infinity gives zeros, or minus infinity, and not NaN. */
OnnxTensor onnx_softmax(Onnx *onnx, OnnxTensor x, int axis, bool logarithmic);

#endif
