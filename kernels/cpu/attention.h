/* Attention, for one head of one sample: T queries and S keys of D channels, S values of Dv. */
#ifndef KERNELS_CPU_ATTENTION_H
#define KERNELS_CPU_ATTENTION_H

#include "base/attention.h"

enum {
    ATTENTION_QUERY_BLOCK = 64,
    /* A row's log-sum-exp is saved as its greatest score and the inverse of the sum beneath that.
     * Added together, a mask of -1e9 would swallow the second. */
    ATTENTION_SAVED_FLOATS = 2,
};

/* Row i starts at first + i * stride. */
typedef struct {
    float *first;
    int64_t stride;
} HeadRows;

typedef struct {
    const Attention *attention;
    HeadRows parts[ATTENTION_PARTS];
    HeadRows output;     /* (T, Dv) */
    float *saved;        /* (ATTENTION_SAVED_FLOATS, T); or NULL */
    const float *mask;   /* at this head's first query and key; or NULL */
    DropoutMask dropout; /* this head's */
    float *scratch;

    /* In generation: the attention counts so many earlier tokens among its queries too, but they
     * have no rows in the query or the output. */
    int earlier_queries;

    /* Going backward. A gradient that is not wanted has no rows. */
    HeadRows output_gradient;
    HeadRows gradients[ATTENTION_PARTS];
    bool adds; /* to the gradients of the keys and values, which another head has begun */
} AttentionHead;

struct AttentionKernels {
    size_t (*scratch_floats)(const Attention *attention);
    /* `queries` is whole blocks of ATTENTION_QUERY_BLOCK, unless it ends with the last query. */
    void (*forward)(const AttentionHead *head, Range queries);
    void (*backward)(const AttentionHead *head);
};

#endif
