/* Muon's work on whole matrices, apart from the products. A grid's second axis counts matrices. */
#include "cuda/packets.cuh"

#include "cuda/muon.h"

inline namespace nntui_kernels
{
namespace
{

__global__ void sum_direction_squares(const MuonMatrices work)
{
    const HiddenMatrix matrix = work.matrices[blockIdx.y];
    const float *direction = work.directions + matrix.offset;
    const unsigned count = (unsigned)hidden_matrix_size(matrix);
    float sum = 0;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        sum += direction[index] * direction[index];
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) {
        work.squares[blockIdx.y * MUON_PARTIAL_SUMS + blockIdx.x] = sum;
    }
}

template <typename T>
__global__ void copy_directions(const MuonMatrices work, unsigned partial_count)
{
    const float *squares = work.squares + blockIdx.y * MUON_PARTIAL_SUMS;
    const float norm = sqrtf(block_sum(threadIdx.x < partial_count ? squares[threadIdx.x] : 0.0f));
    const float scale = muon_normaliser(norm);
    const HiddenMatrix matrix = work.matrices[blockIdx.y];
    const unsigned columns = work.extent.stride / LANES<T>;
    const unsigned count = matrix.rows * columns;

    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const float *row =
            work.directions + matrix.offset + (size_t)(index / columns) * matrix.columns;
        Packet<T> packet = load_unpadded<T>(row, index % columns, matrix.columns);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            packet[lane] *= scale;
        }
        store_packet(work.copies, (size_t)blockIdx.y * count + index, packet);
    }
}

/* The products neither read nor write a row's padding. */
template <typename T>
__global__ void make_polynomial(const MuonPolynomial work, unsigned count)
{
    const int order = work.extent.channels;
    const unsigned columns = work.extent.stride / LANES<T>;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const int row = index / columns % order;
        const Packet<T> square = load_floats<T>(work.squares, index);
        Packet<T> packet = load_packet<T>(work.grams, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            const int column = index % columns * LANES<T> + lane;
            const float term = (float)MUON_CUBIC * packet[lane] +
                               (float)MUON_QUINTIC * square[lane] +
                               (column == row ? (float)MUON_LINEAR : 0.0f);
            packet[lane] = column < order ? term : 0.0f;
        }
        store_packet(work.grams, index, packet);
    }
}

template <typename T>
__global__ void follow_directions(const MuonMatrices work, float rate_factor)
{
    const float rate = work.state->request.inputs.update.rate * rate_factor;
    const HiddenMatrix matrix = work.matrices[blockIdx.y];
    const T *copy =
        static_cast<const T *>(work.copies) + (size_t)blockIdx.y * matrix.rows * work.extent.stride;
    float *values = work.parameters + matrix.offset;
    const unsigned count = work.state->skips_update ? 0 : (unsigned)hidden_matrix_size(matrix);

    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const size_t row = index / matrix.columns;
        const float direction = copy[row * work.extent.stride + index % matrix.columns];
        values[index] -= rate * direction;
    }
}

dim3 grid_for(const MuonMatrices *matrices, int64_t threads, int most_blocks)
{
    return dim3(blocks_for(threads, most_blocks), matrices->count);
}

int blocks_for_each(const MuonMatrices *matrices)
{
    return (int)divide_up(MAX_BLOCKS, matrices->count);
}

int64_t size_of_each(const MuonMatrices *matrices)
{
    return (int64_t)matrices->extent.rows * matrices->extent.channels;
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_muon_start(Queue queue, const MuonMatrices *matrices)
{
    static_assert(MUON_PARTIAL_SUMS <= BLOCK_THREADS, "a thread takes one partial sum");
    const dim3 partials = grid_for(matrices, size_of_each(matrices), MUON_PARTIAL_SUMS);
    const cudaError_t status =
        launch(queue, partials, BLOCK_THREADS, sum_direction_squares, *matrices);
    if (status != cudaSuccess) {
        return status;
    }
    const dim3 grid =
        grid_for(matrices, packets_of(queue, matrices->extent), blocks_for_each(matrices));
    return launch(queue, grid, BLOCK_THREADS, FOR_TYPE(queue, copy_directions), *matrices,
                  partials.x);
}

cudaError_t launch_muon_polynomial(Queue queue, const MuonPolynomial *polynomial)
{
    return launch_over(queue, packets_of(queue, polynomial->extent),
                       FOR_TYPE(queue, make_polynomial), *polynomial);
}

cudaError_t launch_muon_finish(Queue queue, const MuonMatrices *matrices)
{
    const HiddenMatrix shape = {0, matrices->extent.rows, matrices->extent.channels};
    const dim3 grid = grid_for(matrices, size_of_each(matrices), blocks_for_each(matrices));
    return launch(queue, grid, BLOCK_THREADS, FOR_TYPE(queue, follow_directions), *matrices,
                  (float)muon_rate_factor(shape));
}
