/* What an op's own file needs. */
#ifndef OPS_OP_FILE_H
#define OPS_OP_FILE_H

#include "graph/cases.h"
#include "graph/interpreter.h"
#include "graph/rules.h"
#include "graph/tape.h"
#include "onnx/patterns.h"
#include "ops/layer_views.h"
#include "ops/ops.h"
#include "spelling/aten.h"
#include "spelling/spelling.h"

/* Whether a value can be the weight or bias of a product: fp32 of this rank, with no batch. */
static inline bool product_operand_fits(const Value *value, int rank)
{
    bool fits =
        !value_has_batch(value) && value->type.scalar == SCALAR_FLOAT && value->type.rank == rank;
    for (int i = 0; fits && i < rank; i++) {
        fits = value->type.axes[i].size >= 1 && value->type.axes[i].size <= MAX_TENSOR_ELEMENTS;
    }
    return fits;
}

static inline bool product_bias_fits(const Node *node, int channels, Misfit *misfit)
{
    const Value *bias = node->inputs[OPERAND_BIAS];
    if (bias && !(product_operand_fits(bias, 1) && bias->type.axes[0].size == channels)) {
        misfit->input = OPERAND_BIAS;
        TEXT_FORMAT(misfit->wanted.text, "a bias of [%d]", channels);
        return false;
    }
    return true;
}
/* Spellings that are long enough for a file of their own. */
extern const Spelling recurrent_spellings[];
extern const AtenSpelling attention_calls[], recurrent_calls[], resample_calls[];

/* The gradient rule of an op that multiplies its source by a weight and may add a bias. */
static inline void differentiate_product(Tape *tape, const Node *node)
{
    tape_derive(tape, (Derivative){PASS_WEIGHTS,
                                   {OPERAND_WEIGHT, OPERAND_BIAS + 1},
                                   .reads = {node->inputs[OPERAND_SOURCE]}});
    tape_derive(tape, (Derivative){PASS_BACKWARD, {0, 1}, .reads = {node->inputs[OPERAND_WEIGHT]}});
}

#endif
