/* The families of the instruction set being compiled, for each other's use. */
#ifndef KERNELS_CPU_FAMILIES_H
#define KERNELS_CPU_FAMILIES_H

#include "cpu/kernels.h"
#include "cpu/vector.h"

#define gemm_kernels IN_THIS_SET(gemm_kernels)
#define matrix_kernels IN_THIS_SET(matrix_kernels)
#define attention_kernels IN_THIS_SET(attention_kernels)
#define rotary_kernels IN_THIS_SET(rotary_kernels)
#define swiglu_kernels IN_THIS_SET(swiglu_kernels)
#define matvec_kernels IN_THIS_SET(matvec_kernels)
#define direct_algorithm IN_THIS_SET(direct_algorithm)
#define winograd_algorithm IN_THIS_SET(winograd_algorithm)
#define depthwise_algorithm IN_THIS_SET(depthwise_algorithm)
#define batch_winograd_algorithm IN_THIS_SET(batch_winograd_algorithm)
#define unfolded_algorithm IN_THIS_SET(unfolded_algorithm)
#define elementwise_kernels IN_THIS_SET(elementwise_kernels)
#define map_kernels IN_THIS_SET(map_kernels)
#define fold_kernels IN_THIS_SET(fold_kernels)
#define pool_kernels IN_THIS_SET(pool_kernels)
#define gather_kernels IN_THIS_SET(gather_kernels)
#define loss_kernels IN_THIS_SET(loss_kernels)
#define optimizer_kernels IN_THIS_SET(optimizer_kernels)
#define softmax_kernels IN_THIS_SET(softmax_kernels)
#define resample_kernels IN_THIS_SET(resample_kernels)
#define batchnorm_kernels IN_THIS_SET(batchnorm_kernels)
#define layernorm_kernels IN_THIS_SET(layernorm_kernels)
#define recurrent_kernels IN_THIS_SET(recurrent_kernels)

extern const GemmKernels gemm_kernels;
extern const MatrixKernels matrix_kernels;
extern const AttentionKernels attention_kernels;
extern const RotaryKernels rotary_kernels;
extern const SwigluKernels swiglu_kernels;
extern const MatvecKernels matvec_kernels;
extern const TileAlgorithm direct_algorithm;
extern const TileAlgorithm winograd_algorithm;
extern const TileAlgorithm depthwise_algorithm;
extern const BatchAlgorithm batch_winograd_algorithm;
extern const BatchAlgorithm unfolded_algorithm;
extern const ElementwiseKernels elementwise_kernels;
extern const MapKernels map_kernels;
extern const FoldKernels fold_kernels;
extern const PoolKernels pool_kernels;
extern const GatherKernels gather_kernels;
extern const LossKernels loss_kernels;
extern const OptimizerKernels optimizer_kernels;
extern const SoftmaxKernels softmax_kernels;
extern const ResampleKernels resample_kernels;
extern const BatchnormKernels batchnorm_kernels;
extern const LayernormKernels layernorm_kernels;
extern const RecurrentKernels recurrent_kernels;

/* The register tile is this many vectors wide: 32 registers hold 6 x 4 sums, 16 hold 6 x 2. */
enum {
    PANEL_VECTORS = LANES == 16 ? 4 : 2,
    PANEL_COLUMNS = PANEL_VECTORS * LANES,
};

INLINE Vector epilogue_finish(const Epilogue *epilogue, Vector value, int64_t column, int64_t place,
                              int64_t lanes)
{
    if (epilogue->bias) {
        value += load_some(epilogue->bias + column, lanes);
    }
    if (epilogue->relu) {
        value = at_least(value, 0);
    }
    if (epilogue->gate) {
        value = gated(value, load_some(epilogue->gate + place, lanes));
    }
    return value;
}

#endif
