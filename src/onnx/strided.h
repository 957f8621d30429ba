/* ONNX for the ops that find their elements by strides through a sample's memory (base/loops.h). */
#ifndef ONNX_STRIDED_H
#define ONNX_STRIDED_H

#include "onnx/builder.h"

/* What the first access of `loops` finds in one of a node's inputs. It has an axis for the batch,
 * and one for each loop; those along which it repeats have size 1. */
OnnxTensor onnx_strided_operand(Onnx *onnx, const Node *node, int input, Loops loops);

/* Makes one tensor of tensors that broadcast together. An absent operand is NULL. */
typedef OnnxTensor OnnxCombiner(Onnx *onnx, const Node *node, OnnxTensor operands[LOOP_OPERANDS]);

/* The node's first output, which is dense in the order of `loops`, and each of whose elements
 * `combine` makes from those that the loops find in its inputs. */
OnnxTensor onnx_over_loops(Onnx *onnx, const Node *node, Loops loops, OnnxCombiner *combine);

#endif
