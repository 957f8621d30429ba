/* Attention in 16 bits as the graphs that cuDNN's fused engines recognise, and their plans. */
#ifndef BACKEND_CUDA_ATTENTION_GRAPH_H
#define BACKEND_CUDA_ATTENTION_GRAPH_H

#include "backend/cuda/engines.h"

/* The IDs of the graphs' tensors. The forward pass has those before the first gradient. */
typedef enum {
    FUSED_QUERY,
    FUSED_KEY,
    FUSED_VALUE,
    FUSED_OUTPUT,
    FUSED_SCALE,      /* these three are numbers on the host */
    FUSED_HIDDEN,     /* the score of a later key; only if it is causal */
    FUSED_ONE,        /* only going backward */
    FUSED_STATISTICS, /* fp32 (B G, H, T), each row's log-sum-exp; only in training */

    FUSED_QUERY_GRADIENT, /* each lies like its part */
    FUSED_KEY_GRADIENT,
    FUSED_VALUE_GRADIENT,
    FUSED_OUTPUT_GRADIENT,
    FUSED_MEAN_SLOPES, /* working memory: fp32 (B G, H, T) */
    FUSED_QUERY_SUMS,  /* working memory: fp32 (B G, H, T, D) */
    FUSED_TENSOR_COUNT,
} FusedTensor;

/* It has no mask and no dropout. */
typedef struct {
    Attention attention;
    int batch;
    Precision precision;
    int strides[ATTENTION_PARTS]; /* of the rows that hold each */
    bool trains;
} FusedProblem;

typedef struct FusedAttention FusedAttention;

/* The plans that some program uses. It starts zeroed, and is empty once each has been released. */
typedef struct {
    FusedAttention *first;
} FusedAttentionCache;

/* Planning takes seconds, so layers and programs with one problem share the outcome, whichever it
 * is. Returns that, which is never NULL. */
FusedAttention *fused_attention_acquire(FusedAttentionCache *cache, const Gpu *gpu,
                                        const FusedProblem *problem);
void fused_attention_release(FusedAttentionCache *cache, FusedAttention *fused);

/* NULL unless cuDNN has an engine for every pass of the problem. */
const Candidate *fused_attention_plan(const FusedAttention *fused, Pass pass);

/* `addresses` are by FusedTensor, and those on the host are filled in here. Returns a variant pack
 * for the caller to destroy, or NULL on failure. */
Descriptor fused_attention_bind(FusedAttention *fused, Pass pass, void **addresses, void *workspace,
                                Error *error);

#endif
