/* Causal attention for a few tokens of one sample, in fp32, with the earlier ones in a cache. */
#ifndef CUDA_ATTENTION_CACHED_H
#define CUDA_ATTENTION_CACHED_H

#include "base/attention.h"
#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    Attention attention;
    const StepState *state;
    const float *parts[ATTENTION_PARTS]; /* (T, strides[part]) */
    int strides[ATTENTION_PARTS];
    float *cache; /* as base/attention.h lays it out */
    int cache_rows;
    float *scores; /* working memory: (T, H, cache_rows) */
    float *output; /* (T, output_stride) */
    int output_stride;
} CachedAttention;

/* Adds the tokens' keys and values to the cache, and then attends. */
cudaError_t launch_cached_attention(Queue queue, const CachedAttention *attention);

#ifdef __cplusplus
}
#endif

#endif
