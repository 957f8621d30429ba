/* One matmul node's sizes. */
#ifndef BASE_MATMUL_H
#define BASE_MATMUL_H

#include "base/numbers.h"

enum {
    MATMUL_FACTORS = 2
};

typedef struct {
    int groups;                      /* G, in each sample */
    int rows;                        /* M */
    int depth;                       /* K */
    int columns;                     /* N */
    bool transposed[MATMUL_FACTORS]; /* stored as (K, M), or as (N, K) */
    bool shared[MATMUL_FACTORS];     /* one matrix serves all groups */
} Matmul;

#endif
