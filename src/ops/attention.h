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

/* Its decoding rule, and the reference of a node that has a cache. */
bool attention_decode(Decoding *decoding, Node *node);
void attention_through_cache(Interpreter *interpreter, const Node *node);

static inline int attention_cache_rows(const Node *node)
{
    return (int)node->inputs[ATTENTION_CACHE]->type.axes[1].size;
}

static inline float attention_rate(const Node *node)
{
    return node->attributes.training ? node->attributes.rate : 0;
}

#endif
