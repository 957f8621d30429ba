/*
 * The arithmetic of a two-dimensional convolution, in its three directions.
 *
 * In the graph API the number of groups is x's channels over w's. Group g then takes the g-th part
 * of x's channels, and gives the g-th part of y's from the g-th part of the filters.
 */
#ifndef STANDIN_CONVOLUTION_H
#define STANDIN_CONVOLUTION_H

#include "arithmetic.h"

enum {
    SPATIAL_RANK = 2
};

/* Each role also stands for its gradient. */
enum role {
    ROLE_X,
    ROLE_W,
    ROLE_Y,
    ROLE_COUNT,
};

struct window {
    int64_t padding[SPATIAL_RANK]; /* before the first row and column */
    int64_t stride[SPATIAL_RANK];
    int64_t dilation[SPATIAL_RANK];
    bool flipped; /* a true convolution, not a cross-correlation */
};

struct convolution {
    struct tensor tensors[ROLE_COUNT]; /* with their axes in the order N, H, W, C and K, R, S, C */
    enum role output;                  /* Y is forward, X backward data and W backward filter */
    struct window window;
    float alpha;
    float beta;
    bool tf32;
};

void convolution_compute(const struct convolution *convolution);

#endif
