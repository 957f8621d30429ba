/* Attention by cuBLAS's batched products, around a softmax kernel. It takes any sizes in every
 * precision, and saves nothing: the backward pass computes the scores again.
 *
 * Each head is first copied out as a dense matrix. The heads that share keys then form one *stack*
 * of queries, so that a product sums their gradients. Scores exist for some stacks at a time. */
#ifndef BACKEND_CUDA_ATTENTION_BATCHED_H
#define BACKEND_CUDA_ATTENTION_BATCHED_H

#include "backend/cuda/rule.h"

/* What the workspace holds. The first are in the order of the parts. */
typedef enum {
    QUERIES,
    KEYS,
    VALUES,
    QUERY_GRADIENT,
    KEY_GRADIENT,
    VALUE_GRADIENT,
    OUTPUT, /* going backward, its gradient */

    SCORES, /* these are for one turn */
    SHARES,
    SHARE_GRADIENT,
    SCORE_GRADIENT,
    PIECE_COUNT,
} PieceKind;

/* A matrix for each stack. */
typedef struct {
    size_t offset;
    int rows;
    int columns;
    int stride;
    int element_bytes;
} Piece;

typedef struct {
    RegionPlan region;
    Piece pieces[PIECE_COUNT];
    int64_t stacks;
    int64_t stacks_in_turn;
} BatchedPlan;

/* The region's plan starts with a BatchedPlan. */
void batched_attention_plan(const Context *context, Region *region);
bool batched_attention_run(const Context *context, const Region *region);

#endif
