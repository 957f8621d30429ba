/* What is asked of an attention node elsewhere. */
#ifndef OPS_ATTENTION_H
#define OPS_ATTENTION_H

#include "ops/ops.h"
#include "spelling/spelling.h"

extern const Spelling attention_spellings[];

/* The output of a backward node that holds a part's gradient; NULL if that is not wanted. */
const Value *op_attention_gradient(const Node *node, int part);

/* Whether some channels of one of a backward node's outputs belong to no part. */
bool op_attention_leaves_gaps(const Node *node, int output);

static inline float attention_rate(const Node *node)
{
    return node->attributes.training ? node->attributes.rate : 0;
}

#endif
