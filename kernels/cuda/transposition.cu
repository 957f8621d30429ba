/* A block turns a square round in shared memory, so that it reads and writes along rows. */
#include "cuda/transposition.h"

#include "cuda/packets.cuh"

inline namespace nntui_kernels
{
namespace
{

constexpr int SIDE = WARP_LANES;
constexpr int DEPTH = BLOCK_THREADS / SIDE;

__global__ void __launch_bounds__(BLOCK_THREADS)
    transpose_squares(const Transposition work, unsigned down, unsigned across)
{
    __shared__ float square[SIDE][SIDE + 1]; /* so that a column lies in every bank */
    const size_t matrix = (size_t)(blockIdx.x / across / down) * work.rows * work.columns;
    const int top = (int)(blockIdx.x / across % down) * SIDE;
    const int left = (int)(blockIdx.x % across) * SIDE;
    const int lane = (int)threadIdx.x;

    UNROLLED
    for (int turn = 0; turn < SIDE / DEPTH; turn++) {
        const int row = turn * DEPTH + (int)threadIdx.y;
        if (top + row < work.rows && left + lane < work.columns) {
            square[row][lane] =
                work.source[matrix + (size_t)(top + row) * work.columns + left + lane];
        }
    }
    __syncthreads();
    UNROLLED
    for (int turn = 0; turn < SIDE / DEPTH; turn++) {
        const int column = turn * DEPTH + (int)threadIdx.y;
        if (left + column < work.columns && top + lane < work.rows) {
            work.result[matrix + (size_t)(left + column) * work.rows + top + lane] =
                square[lane][column];
        }
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_transposition(Queue queue, const Transposition *transposition)
{
    const unsigned down = (unsigned)divide_up(transposition->rows, SIDE);
    const unsigned across = (unsigned)divide_up(transposition->columns, SIDE);
    return launch(queue, transposition->count * down * across, dim3(SIDE, DEPTH), transpose_squares,
                  *transposition, down, across);
}
