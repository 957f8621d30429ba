/* Sums of matrices, with a thread for each element of the result. */
#include "cuda/matmul.h"
#include "cuda/packets.cuh"

inline namespace nntui_kernels
{
namespace
{

__device__ float total_at(const MatrixSum &work, unsigned row, unsigned column)
{
    const size_t matrix = (size_t)work.matrix.rows * work.source_stride;
    const float *first = work.source + row / work.matrix.rows * work.inner * matrix +
                         (size_t)(row % work.matrix.rows) * work.source_stride + column;
    float total = 0;
    for (int outer = 0; outer < work.outer; outer++) {
        for (int inner = 0; inner < work.inner; inner++) {
            total += first[((size_t)outer * work.kept * work.inner + inner) * matrix];
        }
    }
    return total;
}

template <typename T>
__global__ void sum_matrices(const MatrixSum work, unsigned count)
{
    T *result = static_cast<T *>(work.result);
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const unsigned column = index % work.matrix.stride;
        float total = (int)column < work.matrix.channels
                          ? total_at(work, index / work.matrix.stride, column)
                          : 0.0f;
        if (work.adds) {
            total += (float)result[index];
        }
        result[index] = total;
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_matrix_sum(Queue queue, const MatrixSum *sum)
{
    return launch_over(queue, (unsigned)sum->kept * sum->matrix.rows * sum->matrix.stride,
                       sum->result_is_fp32 ? sum_matrices<float> : FOR_TYPE(queue, sum_matrices),
                       *sum);
}
