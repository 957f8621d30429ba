/* 3x3 convolutions at stride 1 by Winograd's F(4x4, 3x3), with a quarter of the multiplications.
 *
 * A 4x4 patch of output is A'[(G w G') * (B' x B)]A, where x is the 6x6 input under it (Lavin and
 * Gray, "Fast Algorithms for Convolutional Neural Networks", 2015). Over channels, the elementwise
 * product becomes 36 matrix products. The input's gradient is the same with mirrored filters; the
 * weights' gradient is G'[sum of (B' x B) * (A dy A')]G. Vectors run along the channels.
 *
 * These are the transforms. winograd_tiles.c and winograd_batch.c arrange the products. */
#ifndef KERNELS_CPU_WINOGRAD_H
#define KERNELS_CPU_WINOGRAD_H

#include "cpu/families.h"

enum {
    TAPS = 3,
    PATCH = 4,
    SPAN = PATCH + TAPS - 1,
    POINTS = SPAN * SPAN,
};

/* The convolution that a pass amounts to, cut into patches. */
typedef struct {
    Shape image;
    Shape result;
    int padding;
    int patches_across;
    int patches_each; /* in one sample */
} Tiling;

/* A matrix for each of the 36 points, whose rows are whole vectors. */
typedef struct {
    float *corner;
    int64_t row;   /* floats between rows */
    int64_t plane; /* and between points */
} Points;

/* What those matrices hold: patches by channels, or else a part of the weights. */
typedef struct {
    Range rows;
    Range columns;
} Extent;

typedef struct {
    bool (*suits)(const Product *product);
    void (*images)(const Tiling *tiling, const float *images, Extent extent, Points to);
    void (*gradients)(const Tiling *tiling, const float *gradients, Extent extent, Points to);
    /* Rows are the image's channels, and columns the result's. */
    void (*weights)(const Product *product, const float *weights, Extent extent, Points to);
    void (*restore_results)(const Tiling *tiling, Points from, Extent extent,
                            const Epilogue *epilogue, float *results);
    /* Rows are filters, and columns their channels. */
    void (*restore_gradient)(const Product *product, Points from, Extent extent, bool accumulate,
                             float *gradient);
} WinogradTransforms;

#define winograd_transforms IN_THIS_SET(winograd_transforms)
extern const WinogradTransforms winograd_transforms;

static inline Tiling tiling_of(const Product *product)
{
    bool mirrored = product->pass == PASS_BACKWARD;
    int padding = product->window.down.before;
    Tiling tiling = {
        .image = mirrored ? product->output : product->input,
        .result = mirrored ? product->input : product->output,
        .padding = mirrored ? TAPS - 1 - padding : padding,
    };
    tiling.patches_across = (int)divide_up(tiling.result.width, PATCH);
    tiling.patches_each = (int)divide_up(tiling.result.height, PATCH) * tiling.patches_across;
    return tiling;
}

/* An odd number of vectors keeps the 36 planes out of each other's cache sets. */
static inline int64_t plane_of(int64_t floats)
{
    return (floats / LANES | 1) * LANES;
}

#endif
