/* The runs of nodes that back ends fuse. They are matched here and nowhere else; a back end's table
 * says which of them it runs. */
#ifndef PROGRAM_FUSIONS_H
#define PROGRAM_FUSIONS_H

#include "graph/window.h"
#include "program/program.h"

/* A part that the run lacks is NULL. */
typedef struct {
    int length; /* 0 if there is no such run */
    const Node *main;
    const Node *add;
    const Node *activation;
} Fusion;

/* A linear layer or a convolution, in any pass. */
bool node_is_product(const Node *node);
bool node_is_convolution(const Node *node); /* transposed or not */

/* A linear layer's window is 1 x 1. A convolution's sequence is laid as an image of one row, which
 * is the same memory, since kernels and libraries work along rows. */
Geometry product_geometry(const Node *node);

/* Forward: a batchnorm or a groupnorm, then perhaps an addition, then perhaps an activation.
 * Backward: perhaps a sum of gradients and an activation's derivative, or only the latter; then the
 * norm. */
Fusion fusion_of_norm(const Program *program, int first);

/* What passes into and out of such a run, besides the norm's own operands. A value that is absent,
 * or that stays inside the run, is NULL. */
typedef struct {
    Curve curve;       /* of kind ACTIVATION_NONE if there is no activation */
    bool keeps_output; /* its derivative is worked out from its output, and not its input */
    const Value *addend;
    const Value *result; /* the run's output, or the gradient of the norm's input */

    /* Backward. */
    const Value *gradient;
    const Value *kept;            /* that output or input; NULL if the run works it out again */
    const Value *passed_gradient; /* of the norm's output */
} NormValues;

NormValues fusion_norm_values(const Program *program, Fusion fusion);

/* Whether a run starts at this node with the derivative of an activation whose input was the norm's
 * output. That is cheaper to work out again than to store and read, so a back end must run it as
 * one, and program_compile() leaves the derivative without its second input. */
bool fusion_recomputes_at(const Program *program, int first);

/* A product, and perhaps the activation that alone takes its result. Going backward that is an
 * activation's derivative, unless a norm would take it. */
Fusion fusion_of_product(const Program *program, int first);

/* A product, and perhaps the addition that alone takes its result, unless a norm would take that.
 */
Fusion fusion_of_sum(const Program *program, int first);

/* What the last node of a product's run adds to its result; NULL if that is no addition. */
const Value *fusion_addend(const Program *program, const Node *product, const Node *last);

/* An activation's derivative, and then the gradients of a product's weights and bias. */
Fusion fusion_of_bias_gradient(const Program *program, int first);

/* ---- Runs that may take over the bias of the product beside them, their `lender` ----
 *
 * Each is an engine, and is not found where the program bars it. */

#define TAIL_ENGINE "fused-tail"
#define BATCHNORM_AT_ONCE_ENGINE "batchnorm-at-once"

/* Max pooling, an activation and dropout, or going backward the reverse and then the activation
 * before the pooling. It has pooling or dropout, and at least one other part or a lender. */
typedef struct {
    int length; /* 0 if there is no such run */
    const Node *lender;
    const Node *earlier_activation;
    const Node *pool;
    const Node *activation;
    const Node *dropout;
} TailFusion;

TailFusion fusion_of_tail(const Program *program, int first);

/* A batchnorm's run. One of few rows can be done at once, and then also takes an activation between
 * a lender and itself. */
typedef struct {
    int length; /* 0 if there is no such run */
    bool is_at_once;
    const Node *lender;
    const Node *earlier_activation;
    Fusion norm;
    const Node *partner; /* these two are for the runs further down */
    const Node *pool;
} BatchnormFusion;

BatchnormFusion fusion_of_batchnorm(const Program *program, int first);

/* Whether a product is to leave out its bias, or that bias's gradient, and any activation. While a
 * back end is grouping nodes, this holds it to running the two runs above. */
bool fusion_lends_bias(const Program *program, const Node *product);

/* ---- Runs of a batchnorm of many rows, with no activation but ReLU, that move fewer bytes ----
 *
 * These are engines too. */

#define BATCHNORM_ON_CHIP_ENGINE "batchnorm-on-chip"
#define BATCHNORM_POOLED_ENGINE "batchnorm-pooled"

/* Whether a node is a batchnorm with too many rows to be done at once. */
bool fusion_is_long_batchnorm(const Program *program, const Node *node);

/* One that would read its tensors twice, by itself or else with a partner. That is a batchnorm just
 * before it, whose output is its addend; going backward, one just after it with the same gradient.
 */
BatchnormFusion fusion_of_batchnorm_on_chip(const Program *program, int first, bool has_partner);

/* One that ends in max pooling whose windows leave no pixel out. Going backward, a sum of gradients
 * may come first. The length of its `norm` includes the pooling. */
BatchnormFusion fusion_of_pooled_batchnorm(const Program *program, int first);

/* A linear layer that gives a class of many for each position, and its cross-entropy; in training
 * also that layer's backward nodes. A back end runs them a chunk of rows at a time, so that the
 * logits and their gradient never exist whole. */
typedef struct {
    int length; /* 0 if there is no such run */
    const Node *forward;
    const Node *loss;
    const Node *weights; /* these two may be NULL */
    const Node *backward;
} OutputFusion;

/* Whether the model's outputs are worth that. They are then kept only where a key says so. */
bool fusion_suits_output(const Model *model);
OutputFusion fusion_of_output(const Program *program, int first);

/* The rows in each of the fewest even chunks, and at least two, that have at most `most`. */
static inline int64_t fusion_chunk_rows(int64_t rows, int64_t most)
{
    return divide_up(rows, larger(divide_up(rows, most), 2));
}

/* How many recurrent nodes, from this forward one on, are levels of one stack: alike, forward
 * through time, with no states, and each the only reader of the one below. It is 1 for a node by
 * itself. Their backward nodes follow each other too, from the top down. A region that takes
 * several levels keeps the values between them in what it saves. */
int fusion_of_levels(const Program *program, int first);

/* The same run without its activation. */
Fusion fusion_without_activation(Fusion product);

#endif
