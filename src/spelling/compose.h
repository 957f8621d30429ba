/* Building a graph from views, as PyTorch's user would write it. A copy is added only where an op
 * needs its input in another order.
 *
 * The first failure stays in the composer. Every later call then adds nothing, and returns
 * something that is safe to pass on, so that a spelling need not check each step. */
#ifndef SPELLING_COMPOSE_H
#define SPELLING_COMPOSE_H

#include "graph/model.h"
#include "graph/view.h"

typedef struct {
    Model *model; /* nodes go to its last layer */
    /* The batch of a model that spells it as a number; else 0. An axis of that size, along which a
     * tensor repeats, becomes the batch where it meets one. */
    int64_t fixed_batch;
    bool has_failed;
    Phrase why;            /* completes "it ..." */
    bool needs_lone_batch; /* that is why: the batch was merged with another axis */
} Composer;

/* ---- compose.c ---- */

void compose_fail(Composer *composer, const char *format, ...) PRINTF_LIKE(2);
/* Adds a node, with outputs by its op's shape rule, and returns the first. */
const Value *compose_node(Composer *composer, Node node);

/* Whether a gradient could pass from this value, which may be NULL, to a parameter that trains. */
bool compose_is_learnt(const Composer *composer, const Value *value);

View compose_reshape(Composer *composer, View view, Sizes sizes);
/* Makes one axis of `count`, from `first` on. */
View compose_merge(Composer *composer, View view, int first, int count);
View compose_slice(Composer *composer, View view, int axis, Slice slice);
View compose_insert_axis(Composer *composer, View view, int axis);
/* Broadcasts, with axes matched from the last. */
View compose_expand(Composer *composer, View view, Sizes sizes);
/* The sizes that all of these broadcast to. */
Sizes compose_broadcast_sizes(Composer *composer, const View *views, int count);

/* A value of this type whose memory has the view's elements in the order of its axes. */
const Value *compose_value(Composer *composer, View view, Type type);
/* The same tensor over a value that it is dense in. */
View compose_dense(Composer *composer, View view);
/* The same tensor with an element of its own in each place, and in each sample. */
View compose_distinct(Composer *composer, View view);
/* A weight of the view's sizes, which must not depend on the samples. */
const Value *compose_weight(Composer *composer, View view, ValueLayout layout);
/* (B, C), (B, T, C) or (B, C, H, W), as a vector, a sequence or an image. */
const Value *compose_sample(Composer *composer, View view);

/* A tensor as rows of channels, in whatever order of rows is cheapest. */
typedef struct {
    const Value *value;
    View view; /* over that value */
    int axis;  /* of the channels */
} Rows;

/* Rows that only repeat another are left out. */
Rows compose_rows(Composer *composer, View view, int axis);
/* What an op made of each row, with the rows where they were. */
View rows_result(const Rows *rows, const Value *result);

/* (B, C, H, W) as an image, or (B, C, T) as a sequence; and an op's result as such a tensor. */
const Value *compose_image(Composer *composer, View view);
View image_result(const View *input, const Value *result);

/* ---- compose_general.c ---- */

/* As many operands as the function takes, which are broadcast. */
View compose_map(Composer *composer, Function function, const View *operands, int count);
View compose_binary(Composer *composer, Function function, View a, View b);
View compose_where(Composer *composer, View condition, View yes, View no);
/* `attributes` name the activation and its parameters. */
View compose_activation(Composer *composer, View view, Attributes attributes);
/* Bit i of `axes` stands for axis i. Those axes stay, with size 1 unless it is a running total. */
View compose_reduce(Composer *composer, View view, unsigned axes, Reduction reduction);
View compose_concat(Composer *composer, const View *parts, int count, int axis);

/* ---- compose_products.c ---- */

/* As torch.nn.functional.linear, whose `bias` may be NULL; and as torch.matmul. */
View compose_linear(Composer *composer, View input, View weight, const View *bias);
View compose_matmul(Composer *composer, View a, View b);

#endif
