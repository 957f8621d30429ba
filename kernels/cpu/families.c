#include "cpu/families.h"

#define QUOTED(name) #name
#define NAME_OF(set) QUOTED(set)

const CpuKernels IN_THIS_SET(cpu_kernels) = {
    .name = NAME_OF(KERNEL_SET),
    .lanes = LANES,
    .gemm = &gemm_kernels,
    .matrix = &matrix_kernels,
    .matvec = &matvec_kernels,
    .attention = &attention_kernels,
    .rotary = &rotary_kernels,
    .swiglu = &swiglu_kernels,
    .direct = &direct_algorithm,
    .winograd = &winograd_algorithm,
    .depthwise = &depthwise_algorithm,
    .batch_winograd = &batch_winograd_algorithm,
    .unfolded = &unfolded_algorithm,
    .elementwise = &elementwise_kernels,
    .map = &map_kernels,
    .fold = &fold_kernels,
    .pool = &pool_kernels,
    .gather = &gather_kernels,
    .loss = &loss_kernels,
    .optimizer = &optimizer_kernels,
    .softmax = &softmax_kernels,
    .resample = &resample_kernels,
    .batchnorm = &batchnorm_kernels,
    .layernorm = &layernorm_kernels,
    .recurrent = &recurrent_kernels,
};
