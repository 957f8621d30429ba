/* The CPU kernels, in families.
 *
 * Each kernel is serial and works on plain pointers; the back end divides the work between threads.
 * Each family exists once for every instruction set, and a CpuKernels holds one set's. Tensors are
 * dense, with channels last. A kernel may read, and ignore, up to one vector past a tensor's end.
 *
 * Shapes are row-major: B samples, T time steps, H by W pixels, C channels, U hidden units. R
 * counts the rows of some samples: B, B T or B H W. A prime marks an output's size, and a window is
 * KH by KW.
 */
#ifndef KERNELS_CPU_KERNELS_H
#define KERNELS_CPU_KERNELS_H

#include "base/step.h"

#include <stdatomic.h>

enum {
    TILE_GRAIN = 24 /* a multiple of every register tile's height */
};

/* One thread's part of a job. */
typedef struct {
    int index;
    int count;
} Share;

static inline Range share_of(Share share, int64_t total, int64_t grain)
{
    return range_share(total, share.index, share.count, grain);
}

/* What happens to a product's result on its way to memory, in this order. */
typedef struct {
    bool accumulate;   /* add what is there */
    const float *bias; /* add one value for each column */
    bool relu;
    const float *gate; /* zero it where this, laid out like the result, is not positive */
    /* Laid out like the result, and added first, unless that accumulates. Only pointwise products
     * have one. */
    const float *addend;
} Epilogue;

/* Element (i, j) is data[i * row_step + j * column_step]. One of the steps is 1. */
typedef struct {
    const float *data;
    int64_t row_step;
    int64_t column_step;
} Matrix;

/* Memory that will be wanted next. */
typedef struct {
    const float *start;
    int64_t floats;
} Upcoming;

enum {
    MAX_UPCOMING = 2
};

/* C = A B, where the sum runs over `segments` runs of `depth` terms. A convolution fits this form
 * without its input being copied: a segment is one row of the window.
 *
 * A(i, s, k) is a[row(i) + segment(s) + k * a_step], row(i) being a_rows[i] or i * a_row, and
 * segment(s) being a_segments[s] or s * a_segment.
 * B(s, k, j) is b[(j / panel) * b_panel + s * b_segment + k * b_step + j % panel]. */
typedef struct {
    int64_t rows;
    int64_t columns;
    int64_t segments;
    int64_t depth;
    const float *a;
    const int32_t *a_rows;
    int64_t a_row;
    const int32_t *a_segments;
    int64_t a_segment;
    int64_t a_step;
    const float *b;
    int64_t b_panel;
    int64_t b_segment;
    int64_t b_step;
    float *c;
    int64_t c_row;
    Epilogue epilogue;
    Upcoming upcoming[MAX_UPCOMING]; /* brought into the cache meanwhile; the first come first */
} Gemm;

/* B rearranged into panels of columns, each panel's rows following one another. */
typedef struct {
    int64_t depth;
    int64_t columns;
    int64_t step;  /* a Gemm's b_step */
    int64_t panel; /* its b_panel */
    int64_t floats;
} PackedLayout;

typedef struct Bf16Kernels Bf16Kernels;

/* C = A B for plain matrices of any size, packing B piece by piece. */
typedef struct {
    int64_t rows;
    int64_t columns;
    int64_t depth;
    Matrix a;
    Matrix b;
    float *c; /* (rows, columns), from A (rows, depth) and B (depth, columns) */
    Epilogue epilogue;
    int64_t c_padding;       /* floats between its rows */
    const Bf16Kernels *bf16; /* NULL in fp32 */
    atomic_int *claimed;     /* counts from 0 as threads claim parts of C; NULL for fixed shares */
} MatrixProduct;

typedef struct {
    int panel_columns;
    void (*multiply)(const Gemm *gemm);
    /* The same, a strip of rows at a time, for a packed B that fits in the second-level cache. A
     * has one segment, no tables, and a step of 1. */
    void (*multiply_strips)(const Gemm *gemm);
    /* Runs the multiplier on registers and the first-level cache alone; returns the operations. */
    double (*exercise)(int repeats);
} GemmKernels;

typedef struct {
    PackedLayout (*layout)(int64_t depth, int64_t columns);
    /* Packs rows `rows` of B, whose row 0 is at b.data. */
    void (*pack)(const PackedLayout *layout, Matrix b, Range rows, float *packed);
    void (*transpose)(const float *from, int64_t from_row, int64_t rows, int64_t columns, float *to,
                      int64_t to_row);
    size_t scratch_floats; /* what `multiply` needs for each thread */
    void (*multiply)(const MatrixProduct *product, Share share, float *scratch);
    /* Adds each of the given columns' total over all rows to sums[column]. */
    void (*add_column_sums)(const float *matrix, int64_t rows, int64_t row_step, Range columns,
                            float *sums);
    /* Applies an epilogue that does not accumulate to some rows of a dense matrix, in place. */
    void (*finish_rows)(const Epilogue *epilogue, float *matrix, Range rows, int64_t columns);
} MatrixKernels;

/* One pass of a convolution, or of a linear layer seen as a 1x1 convolution. */
typedef struct {
    Pass pass;
    Shape input;
    Shape output;
    Window window;
    int groups; /* G */
    int tile;   /* the most samples in one call */
} Product;

typedef struct {
    size_t packed_floats;  /* shared by the threads */
    size_t scratch_floats; /* each thread's, during a call */
    size_t sum_floats;     /* each thread's running total of the weights' gradient, from zero */
} ProductNeeds;

typedef struct {
    int samples;
    const float *source; /* (B, H, W, C); going backward, (B, H', W', C') */
    const float *input;  /* (B, H, W, C); for the weights' gradient */
    float *result;       /* (B, H', W', C'); going backward, (B, H, W, C) */
    const float *packed;
    float *scratch;
    float *sums;
    Epilogue epilogue;
    const Bf16Kernels *bf16; /* NULL in fp32; only `direct` takes one */
    float *bf16_scratch;
} ProductTile;

/* A way to compute a product a few samples at a time. */
typedef struct {
    const char *name;
    bool (*suits)(const Product *product);
    ProductNeeds (*needs)(const Product *product);
    /* The weights, and their gradient, are (C', KH, KW, C / G). */
    void (*pack)(const Product *product, const float *weights, float *packed, Share share);
    void (*run)(const Product *product, const ProductTile *tile);
    /* Turns the threads' sums, added together, into the weights' gradient. */
    void (*finish)(const Product *product, const float *sums, float *gradient, Share share);
} TileAlgorithm;

typedef struct {
    void (*activate)(Curve curve, const float *input, float *output, int64_t count);
    /* `kept` is the forward input or output, as op_activation_kept() says. */
    void (*activation_gradient)(Curve curve, const float *gradient, const float *kept,
                                float *result, int64_t count);
    /* Both directions. `first` is the first element's place in the batch. */
    void (*dropout)(DropoutMask mask, uint32_t first, const float *source, float *result,
                    int64_t count);
    void (*add)(const float *a, const float *b, float *sum, int64_t count);
} ElementwiseKernels;

/* One sample of a pooling layer. Without `places` it averages. */
typedef struct {
    Shape input;
    Shape output;
    Window window;
    Averaging averaging;
    const float *source; /* (H, W, C); going backward, (H', W', C) */
    float *result;       /* (H', W', C); going backward, (H, W, C) */
    uint16_t *places;    /* (H', W', C); where in its window each maximum was */
} Pool;

typedef struct {
    void (*forward)(const Pool *pool);
    void (*backward)(const Pool *pool);
} PoolKernels;

typedef struct {
    const Samples *samples;
    const StepInputs *inputs;
    Range batch;                 /* which of the batch's samples; the results start at the first */
    float *results[MAX_COLUMNS]; /* (R, C) for each column; NULL for one that is not wanted */
} Gather;

typedef struct {
    Objective objective;
    int64_t rows;
    int columns;
    const float *outputs;       /* (rows, columns) */
    const float *targets;       /* a class or `columns` values for each row, or its members */
    const float *class_weights; /* (classes), or NULL */
    float smoothing;            /* of labels */
    float gradient_scale;
    float *gradient;   /* like the outputs; NULL in evaluation, which measures the metric instead */
    TallyCount *tally; /* or NULL; threads may share it */
} LossRows;

typedef struct {
    double loss;
    double metric;
} LossSums;

typedef struct {
    void (*gather)(const Gather *gather);
} GatherKernels;

typedef struct {
    void (*add_losses)(const LossRows *rows, LossSums *sums);
    float (*prediction)(Objective objective, const float *outputs, int columns, float target);
} LossKernels;

typedef struct {
    UpdateRule rule;
    float gradient_scale;
    float *parameters;
    const float *gradients;
    float *first_moments;
    float *second_moments;
} Update;

typedef struct {
    const float *values;
    float factor;
} Scaled;

/* Ranges here begin and end at multiples of 16 floats, but for that of `add_scaled`. */
typedef struct {
    void (*update)(const Update *update, Range range);
    void (*accumulate)(const float *gradients, float share, float *mean, Range range);
    double (*sum_of_squares)(const float *values, Range range);
    void (*add_scaled)(Scaled a, Scaled b, float *sum, Range range); /* which may be a or b */
} OptimizerKernels;

/* Families with headers of their own. */
typedef struct BatchAlgorithm BatchAlgorithm;
typedef struct BatchnormKernels BatchnormKernels;
typedef struct LayernormKernels LayernormKernels;
typedef struct SoftmaxKernels SoftmaxKernels;
typedef struct ResampleKernels ResampleKernels;

typedef struct RecurrentKernels RecurrentKernels;

typedef struct AttentionKernels AttentionKernels;
typedef struct RotaryKernels RotaryKernels;
typedef struct SwigluKernels SwigluKernels;
typedef struct MatvecKernels MatvecKernels;

typedef struct MapKernels MapKernels;
typedef struct FoldKernels FoldKernels;

typedef struct {
    const char *name;
    int lanes;
    const GemmKernels *gemm;
    const MatrixKernels *matrix;
    const MatvecKernels *matvec;
    const AttentionKernels *attention;
    const RotaryKernels *rotary;
    const SwigluKernels *swiglu;
    const TileAlgorithm *direct;
    const TileAlgorithm *winograd;
    const TileAlgorithm *depthwise;
    const BatchAlgorithm *batch_winograd;
    const BatchAlgorithm *unfolded;
    const ElementwiseKernels *elementwise;
    const MapKernels *map;
    const FoldKernels *fold;
    const PoolKernels *pool;
    const GatherKernels *gather;
    const LossKernels *loss;
    const OptimizerKernels *optimizer;
    const BatchnormKernels *batchnorm;
    const LayernormKernels *layernorm;
    const RecurrentKernels *recurrent;
    const SoftmaxKernels *softmax;
    const ResampleKernels *resample;
} CpuKernels;

extern const CpuKernels cpu_kernels_baseline, cpu_kernels_avx2, cpu_kernels_avx512;

#endif
