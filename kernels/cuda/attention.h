/* The kernels around attention's batched products. */
#ifndef CUDA_ATTENTION_H
#define CUDA_ATTENTION_H

#include "base/attention.h"
#include "cuda/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    MAX_HEAD_TENSORS = ATTENTION_PARTS + 1
};

/* Heads that lie side by side in an activation's rows, and the same with each a dense matrix. */
typedef struct {
    void *joined; /* (groups, rows, stride) */
    void *split;  /* (groups, heads, rows, padded_width), with zeros in the padding */
    int groups;   /* in the whole batch */
    int rows;
    int stride;
    int first_channel;
    int heads;
    int width;
    int padded_width;

    /* The channels that joining writes. Those outside the heads become zeros. */
    int first_written;
    int written;
} HeadTensor;

typedef struct {
    int count;
    HeadTensor tensors[MAX_HEAD_TENSORS];
} HeadTensors;

cudaError_t launch_split_heads(Queue queue, const HeadTensors *heads);
cudaError_t launch_join_heads(Queue queue, const HeadTensors *heads);

/* Some of a batch's planes of scores, each (T, stride). Each result may lie over its source if
 * activations are fp32. */
typedef struct {
    Attention attention;
    Range planes;
    int stride; /* S with its padding */

    const void *mask;   /* or NULL */
    Extent mask_extent; /* of one sample; it has no rows if it has no batch */
    bool mask_is_narrow;

    const StepState *state;
    int stream;
    float rate;

    const float *scores; /* unscaled */
    void *shares;        /* their softmax, after dropout */

    /* Going backward; otherwise NULL. */
    const float *share_gradient;
    void *score_gradient;
} AttentionScores;

cudaError_t launch_attention_softmax(Queue queue, const AttentionScores *scores);

#ifdef __cplusplus
}
#endif

#endif
