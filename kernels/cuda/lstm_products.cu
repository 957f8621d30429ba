/* The products of a small LSTM that do not depend on the step before. Unlike a library's, they mix
 * narrow activations with fp32 weights, and several of them share a launch.
 *
 * A block works out one square tile of a result, and each of its threads a patch of that. */
#include "cuda/columns.cuh"
#include "cuda/lstm.cuh"

inline namespace nntui_kernels
{
namespace
{

constexpr int TILE = 64;
constexpr int PATCH = LANES<float>;
constexpr int PATCHES_ACROSS = TILE / PATCH;
constexpr int STAGE_DEPTH = 32;
constexpr int STAGE_LOADS = STAGE_DEPTH * TILE / BLOCK_THREADS;
constexpr int MOST_SHARES = 32;
static_assert(PATCHES_ACROSS * PATCHES_ACROSS == BLOCK_THREADS, "a patch for each thread");

/* A packet of slack spreads each column over the banks. */
using Stage = float[STAGE_DEPTH][TILE + LANES<float>];

struct Stages {
    Stage left;
    Stage right;
};

struct Patch {
    Packet<float> rows[PATCH];
};

/* A tile's first row and column in its result. */
struct Corner {
    int row;
    int column;
};

/* Which way a factor's neighbours lie in memory. */
enum Grain {
    ALONG_THE_TILE,
    ALONG_THE_SUM,
};

__host__ __device__ int tiles_over(int length)
{
    return (length + TILE - 1) / TILE;
}

__device__ Corner corner_of(int tile, int columns)
{
    return {tile / tiles_over(columns) * TILE, tile % tiles_over(columns) * TILE};
}

/* One of the numbers of a stage that this thread moves: in the tile's row or column `place`. */
struct Spot {
    int place;
    int term;
};

template <Grain GRAIN>
__device__ Spot spot_of(int load)
{
    const int index = load * BLOCK_THREADS + threadIdx.x;
    return GRAIN == ALONG_THE_TILE ? Spot{index % TILE, index / TILE}
                                   : Spot{index / STAGE_DEPTH, index % STAGE_DEPTH};
}

template <Grain GRAIN, typename Factor>
__device__ void fill_stage(Stage &stage, Spot first, int end, Factor factor)
{
    float numbers[STAGE_LOADS];
    UNROLLED
    for (int load = 0; load < STAGE_LOADS; load++) {
        const Spot spot = spot_of<GRAIN>(load);
        const int term = first.term + spot.term;
        numbers[load] = term < end ? factor(first.place + spot.place, term) : 0.0f;
    }
    UNROLLED
    for (int load = 0; load < STAGE_LOADS; load++) {
        const Spot spot = spot_of<GRAIN>(load);
        stage[spot.term][spot.place] = numbers[load];
    }
}

__device__ void add_stage(const Stages &stages, int depth, Patch &patch)
{
#pragma unroll 4
    for (int term = 0; term < depth; term++) {
        const Packet<float> left =
            load_packet<float>(stages.left[term], threadIdx.x / PATCHES_ACROSS);
        const Packet<float> right =
            load_packet<float>(stages.right[term], threadIdx.x % PATCHES_ACROSS);
        UNROLLED
        for (int i = 0; i < PATCH * PATCH; i++) {
            patch.rows[i / PATCH][i % PATCH] += left[i / PATCH] * right[i % PATCH];
        }
    }
}

/* Sums the terms from `begin` to `end`. A factor takes a place and a term, and is zero past its
 * last place. */
template <Grain LEFT, Grain RIGHT, typename Left, typename Right>
__device__ Patch multiply(Stages &stages, Corner corner, int begin, int end, Left left, Right right)
{
    Patch patch = {};
    for (int term = begin; term < end; term += STAGE_DEPTH) {
        fill_stage<LEFT>(stages.left, {corner.row, term}, end, left);
        fill_stage<RIGHT>(stages.right, {corner.column, term}, end, right);
        __syncthreads();
        add_stage(stages, min(STAGE_DEPTH, end - term), patch);
        __syncthreads();
    }
    return patch;
}

/* Calls `store(row, column, value)` for what lies within a result of this size. */
template <typename Store>
__device__ void store_patch(const Patch &patch, Corner corner, int rows, int columns, Store store)
{
    UNROLLED
    for (int i = 0; i < PATCH * PATCH; i++) {
        const int row = corner.row + threadIdx.x / PATCHES_ACROSS * PATCH + i / PATCH;
        const int column = corner.column + threadIdx.x % PATCHES_ACROSS * PATCH + i % PATCH;
        if (row < rows && column < columns) {
            store(row, column, patch.rows[i / PATCH][i % PATCH]);
        }
    }
}

__global__ void __launch_bounds__(BLOCK_THREADS) lstm_input_products(const Recurrence work)
{
    __shared__ __align__(PACKET_BYTES) Stages stages;
    const int rows = work.batch * work.steps;
    const int lines = LSTM_GATES * work.hidden;
    const Corner corner = corner_of(blockIdx.x, lines);
    const Patch patch = multiply<ALONG_THE_SUM, ALONG_THE_SUM>(
        stages, corner, 0, work.inputs,
        [&](int row, int input) { return row < rows ? input_at(work, row, input) : 0.0f; },
        [&](int line, int input) {
            return line < lines ? work.input_weight[line * work.inputs + input] : 0.0f;
        });
    store_patch(patch, corner, rows, lines, [&](int row, int line, float value) {
        work.gates[(size_t)row * lines + line] = value;
    });
}

/* ---- Gradients ---- */

/* The parameters' gradients are one product, whose columns are the hidden state, the input, and a
 * one for the biases. Its sum over the rows is divided into shares. */
struct Division {
    int columns;
    int tiles;
    int shares;
    int rows_per_share;
};

Division division_of(int rows, int inputs, int hidden)
{
    const int columns = hidden + inputs + 1;
    const int tiles = tiles_over(LSTM_GATES * hidden) * tiles_over(columns);
    const int64_t most = smaller(MOST_SHARES, MAX_PARTIAL_SUMS / tiles);
    const int rows_per_share = (int)round_up(divide_up(rows, most), STAGE_DEPTH);
    return {columns, tiles, (int)divide_up(rows, rows_per_share), rows_per_share};
}

__device__ float multiplied_at(const Recurrence &work, int column, int row)
{
    const int input = column - work.hidden;
    if (input < 0) {
        return work.previous[(size_t)row * work.hidden + column];
    }
    return input < work.inputs ? input_at(work, row, input) : (float)(input == work.inputs);
}

__device__ void store_parameter_gradient(const Recurrence &work, const LstmGradients &gradients,
                                         int line, int column, float value)
{
    const int input = column - work.hidden;
    if (input < 0) {
        gradients.hidden_weight[line * work.hidden + column] = value;
    } else if (input < work.inputs) {
        gradients.input_weight[line * work.inputs + input] = value;
    } else {
        gradients.input_bias[line] = value;
        gradients.hidden_bias[line] = value;
    }
}

/* Returns whether this block is its tile's last, whose patch is then the sum of all the shares. */
__device__ bool join_shares(const ColumnScratch &scratch, Patch &patch)
{
    float *shares = scratch.partials + (size_t)blockIdx.x * gridDim.y * TILE * TILE + threadIdx.x;
    UNROLLED
    for (int i = 0; i < PATCH * PATCH; i++) {
        shares[blockIdx.y * TILE * TILE + i * BLOCK_THREADS] = patch.rows[i / PATCH][i % PATCH];
    }
    if (!is_last_share(scratch.tickets)) {
        return false;
    }
    patch = {};
#pragma unroll 2
    for (unsigned share = 0; share < gridDim.y; share++) {
        UNROLLED
        for (int i = 0; i < PATCH * PATCH; i++) {
            patch.rows[i / PATCH][i % PATCH] +=
                __ldcg(shares + share * TILE * TILE + i * BLOCK_THREADS);
        }
    }
    return true;
}

__device__ void take_parameter_gradients(Stages &stages, const Recurrence &work,
                                         const LstmGradients &gradients, const Division &division)
{
    const int lines = LSTM_GATES * work.hidden;
    const Corner corner = corner_of(blockIdx.x, division.columns);
    const int begin = blockIdx.y * division.rows_per_share;
    const int end = min(begin + division.rows_per_share, work.batch * work.steps);
    Patch patch = multiply<ALONG_THE_TILE, ALONG_THE_TILE>(
        stages, corner, begin, end,
        [&](int line, int row) {
            return line < lines ? work.gate_gradients[(size_t)row * lines + line] : 0.0f;
        },
        [&](int column, int row) { return multiplied_at(work, column, row); });
    if (gridDim.y == 1 || join_shares(gradients.scratch, patch)) {
        store_patch(patch, corner, lines, division.columns, [&](int line, int column, float value) {
            store_parameter_gradient(work, gradients, line, column, value);
        });
    }
}

__device__ void take_input_gradient(Stages &stages, const Recurrence &work, void *gradient,
                                    Corner corner)
{
    const int rows = work.batch * work.steps;
    const int lines = LSTM_GATES * work.hidden;
    const Patch patch = multiply<ALONG_THE_SUM, ALONG_THE_TILE>(
        stages, corner, 0, lines,
        [&](int row, int line) {
            return row < rows ? work.gate_gradients[(size_t)row * lines + line] : 0.0f;
        },
        [&](int input, int line) {
            return input < work.inputs ? work.input_weight[line * work.inputs + input] : 0.0f;
        });
    store_patch(patch, corner, rows, work.input_stride, [&](int row, int input, float value) {
        store_activation(work, gradient, (size_t)row * work.input_stride + input, value);
    });
}

/* The grid is tiles by shares. The blocks past the parameters' tiles each take one of the input's.
 */
__global__ void __launch_bounds__(BLOCK_THREADS)
    lstm_gradients(const Recurrence work, const LstmGradients gradients, const Division division)
{
    __shared__ __align__(PACKET_BYTES) Stages stages;
    if ((int)blockIdx.x < division.tiles) {
        take_parameter_gradients(stages, work, gradients, division);
        return;
    }
    const int tile = (blockIdx.x - division.tiles) * gridDim.y + blockIdx.y;
    const Corner corner = corner_of(tile, work.input_stride);
    if (corner.row < work.batch * work.steps) {
        take_input_gradient(stages, work, gradients.input, corner);
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_lstm_input_products(Queue queue, const Recurrence *recurrence)
{
    const int tiles = tiles_over(recurrence->batch * recurrence->steps) *
                      tiles_over(LSTM_GATES * recurrence->hidden);
    return launch(queue, tiles, BLOCK_THREADS, lstm_input_products, *recurrence);
}

size_t lstm_gradient_scratch_bytes(Extent input, int hidden)
{
    const Division division = division_of(input.rows, input.channels, hidden);
    return division.shares > 1 ? sizeof(float) * division.tiles * division.shares * TILE * TILE : 0;
}

cudaError_t launch_lstm_gradients(Queue queue, const Recurrence *recurrence,
                                  const LstmGradients *gradients)
{
    const int rows = recurrence->batch * recurrence->steps;
    Division division = division_of(rows, recurrence->inputs, recurrence->hidden);
    division.tiles = gradients->input_weight ? division.tiles : 0;
    const int input_tiles =
        gradients->input ? tiles_over(rows) * tiles_over(recurrence->input_stride) : 0;
    const dim3 grid(division.tiles + (unsigned)divide_up(input_tiles, division.shares),
                    division.shares);
    return launch(queue, grid, BLOCK_THREADS, lstm_gradients, *recurrence, *gradients, division);
}
