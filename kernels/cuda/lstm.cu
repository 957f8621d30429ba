/* The recurrence of a small LSTM, with the hidden weights in registers for the whole sequence.
 *
 * Four neighbouring lanes serve one hidden unit, a gate each. What the whole block must see goes
 * through two shared arrays in turn, so that a time step needs one barrier. Each step's global
 * loads are issued a step early. CAPACITY is the hidden size rounded up; the weights past it are
 * zero. */
#include "cuda/activations.cuh"
#include "cuda/lstm.cuh"

inline namespace nntui_kernels
{
namespace
{

constexpr int CAPACITY_STEP = 16;

/* A slab is so many columns of a matrix, with a row for each thread of the block. A packet of slack
 * spreads its rows over the banks. */
constexpr int SLAB = ON_CHIP_MAX_INPUTS;
using SlabRow = float[SLAB + LANES<float>];
static_assert(CAPACITY_STEP % SLAB == 0, "the hidden weights are whole slabs");

/* On one multiprocessor. Left alone, the compiler spends its registers on the loads at the start.
 */
constexpr int REGISTERS = 65536;
constexpr int REGISTERS_BESIDE_WEIGHTS = 64;
constexpr int REGISTERS_FOR_INPUTS = 2 * SLAB; /* a line of their weights, and one being fetched */
template <int CAPACITY>
constexpr int THREAD_REGISTERS = REGISTERS_BESIDE_WEIGHTS + (CAPACITY > REGISTERS_FOR_INPUTS
                                                                 ? CAPACITY
                                                                 : REGISTERS_FOR_INPUTS);
template <int CAPACITY>
constexpr int BLOCKS_AT_ONCE = REGISTERS / (LSTM_GATES * CAPACITY * THREAD_REGISTERS<CAPACITY>);

enum Gate {
    INPUT_GATE,
    FORGET_GATE,
    CELL_GATE,
    OUTPUT_GATE,
};

struct Gates {
    float input;
    float forget;
    float cell;
    float output;
};

/* What the backward pass reads for one unit and step. */
struct Moment {
    Gates gates;
    float cell;
    float previous_cell;
    LoadedActivation output_gradient;
};

template <int CAPACITY>
__device__ float dot(const float (&weights)[CAPACITY], const float *values)
{
    Packet<float> sums = {};
    UNROLLED
    for (int column = 0; column < CAPACITY / LANES<float>; column++) {
        const Packet<float> packet = load_packet<float>(values, column);
        UNROLLED
        for (int lane = 0; lane < LANES<float>; lane++) {
            sums[lane] += weights[column * LANES<float> + lane] * packet[lane];
        }
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

__device__ Gates share_gates(float mine)
{
    return {__shfl_sync(WHOLE_WARP, mine, INPUT_GATE, LSTM_GATES),
            __shfl_sync(WHOLE_WARP, mine, FORGET_GATE, LSTM_GATES),
            __shfl_sync(WHOLE_WARP, mine, CELL_GATE, LSTM_GATES),
            __shfl_sync(WHOLE_WARP, mine, OUTPUT_GATE, LSTM_GATES)};
}

/* Neighbouring lanes fetch neighbouring columns. This is the row of a thread's nth number. */
__device__ int fetched_row(int nth)
{
    return threadIdx.x / SLAB * SLAB + nth;
}

/* Every thread may then read any row, once all have done with the slab before. */
__device__ void lay_slab(SlabRow *slab, const float *fetched)
{
    __syncthreads();
    UNROLLED
    for (int nth = 0; nth < SLAB; nth++) {
        slab[fetched_row(nth)][threadIdx.x % SLAB] = fetched[nth];
    }
    __syncthreads();
}

/* Gives each thread its gate's line of a matrix of (4 U, columns). If each read its own, a warp's
 * load would be served a lane at a time. So all is fetched along the lines at once, and then dealt
 * out through shared memory. */
template <int COUNT>
__device__ void load_lines(float (&weights)[COUNT], const float *matrix, int hidden, int columns,
                           SlabRow *slab)
{
    UNROLLED
    for (int i = 0; i < COUNT; i++) {
        const int unit = fetched_row(i % SLAB) / LSTM_GATES;
        const int gate = fetched_row(i % SLAB) % LSTM_GATES;
        const int column = i / SLAB * SLAB + threadIdx.x % SLAB;
        const bool real = unit < hidden && column < columns;
        weights[i] = real ? matrix[(gate * hidden + unit) * columns + column] : 0.0f;
    }
    UNROLLED
    for (int first = 0; first < COUNT; first += SLAB) {
        lay_slab(slab, weights + first);
        UNROLLED
        for (int column = 0; column < SLAB; column++) {
            weights[first + column] = slab[threadIdx.x][column];
        }
    }
}

/* The products of the block's sequence with one line of the input's weights. Only the thread that
 * writes `products` reads them, and it is NULL for one that has no unit. */
__device__ void multiply_inputs(const Recurrence &work, SlabRow *slab, float *products)
{
    float weights[SLAB];
    load_lines(weights, work.input_weight, work.hidden, work.inputs, slab);
    const int input = threadIdx.x % SLAB;
    for (int first = 0; first < work.steps; first += blockDim.x) {
        const int count = min((int)blockDim.x, work.steps - first);
        const size_t row = (size_t)blockIdx.x * work.steps + first;
        float fetched[SLAB];
        UNROLLED
        for (int nth = 0; nth < SLAB; nth++) {
            const bool real = fetched_row(nth) < count && input < work.inputs;
            fetched[nth] = real ? input_at(work, row + fetched_row(nth), input) : 0.0f;
        }
        lay_slab(slab, fetched);
        if (products) {
#pragma unroll 4
            for (int step = 0; step < count; step++) {
                *products = dot(weights, slab[step]);
                products += LSTM_GATES * work.hidden;
            }
        }
    }
}

template <int CAPACITY>
__global__ void __launch_bounds__(LSTM_GATES *CAPACITY, BLOCKS_AT_ONCE<CAPACITY>)
    recur_forward(const Recurrence work)
{
    __shared__ __align__(PACKET_BYTES) float outputs[2][CAPACITY];
    __shared__ __align__(PACKET_BYTES) SlabRow slab[LSTM_GATES * CAPACITY];
    const int hidden = work.hidden;
    const int unit = threadIdx.x / LSTM_GATES;
    const int gate = threadIdx.x % LSTM_GATES;
    const bool real = unit < hidden;
    const int line = real ? gate * hidden + unit : 0;

    size_t row = (size_t)blockIdx.x * work.steps;
    float *mine = work.gates + row * LSTM_GATES * hidden + line;
    if (work.inputs <= ON_CHIP_MAX_INPUTS) {
        multiply_inputs(work, slab, real ? mine : nullptr);
    }

    float weights[CAPACITY];
    load_lines(weights, work.hidden_weight, hidden, hidden, slab);
    const float bias = work.input_bias[line] + work.hidden_bias[line];
    float coming = real ? *mine : 0.0f;
    float cell = 0;
    float output = 0;
    for (int step = 0; step < work.steps; step++, row++) {
        const float from_input = coming;
        coming = real && step + 1 < work.steps ? mine[LSTM_GATES * hidden] : 0.0f;
        if (gate == 0) {
            outputs[step % 2][unit] = output;
        }
        __syncthreads();

        const float sum = from_input + bias + dot(weights, outputs[step % 2]);
        const float value = gate == CELL_GATE ? tanhf(sum) : sigmoid(sum);
        const Gates gates = share_gates(value);
        const float previous = output;
        cell = gates.forget * cell + gates.input * gates.cell;
        output = real ? gates.output * tanhf(cell) : 0.0f;

        if (real) {
            *mine = value;
        }
        if (real && gate == 0) {
            work.cells[row * hidden + unit] = cell;
            work.previous[row * hidden + unit] = previous;
        }
        if (unit < work.stride && gate == 0) {
            store_activation(work, work.output, row * work.stride + unit, output);
        }
        mine += LSTM_GATES * hidden;
    }
}

__device__ Moment load_moment(const Recurrence &work, int step, int unit)
{
    const int hidden = work.hidden;
    if (unit >= hidden || step < 0) {
        return {};
    }
    const size_t row = (size_t)blockIdx.x * work.steps + step;
    const float *gates = work.gates + row * LSTM_GATES * hidden + unit;
    return {{gates[INPUT_GATE * hidden], gates[FORGET_GATE * hidden], gates[CELL_GATE * hidden],
             gates[OUTPUT_GATE * hidden]},
            work.cells[row * hidden + unit],
            step > 0 ? work.cells[(row - 1) * hidden + unit] : 0.0f,
            load_activation(work, work.output_gradient, row * work.stride + unit)};
}

/* The gradient of one gate's sum. `through_output` is that of the output gate's value. */
__device__ float gate_gradient(int gate, const Moment &moment, float cell_gradient,
                               float through_output)
{
    const Gates &gates = moment.gates;
    switch (gate) {
    case INPUT_GATE:
        return cell_gradient * gates.cell * gates.input * (1 - gates.input);
    case FORGET_GATE:
        return cell_gradient * moment.previous_cell * gates.forget * (1 - gates.forget);
    case CELL_GATE:
        return cell_gradient * gates.input * (1 - gates.cell * gates.cell);
    default:
        return through_output * gates.output * (1 - gates.output);
    }
}

template <int CAPACITY>
__global__ void __launch_bounds__(LSTM_GATES *CAPACITY) recur_backward(const Recurrence work)
{
    /* A packet of slack puts the four gates in different banks. */
    __shared__ __align__(PACKET_BYTES) float gradients[2][LSTM_GATES][CAPACITY + LANES<float>];
    const int hidden = work.hidden;
    const int unit = threadIdx.x / LSTM_GATES;
    const int gate = threadIdx.x % LSTM_GATES;
    const bool real = unit < hidden;

    float weights[CAPACITY];
    UNROLLED
    for (int other = 0; other < CAPACITY; other++) {
        weights[other] = real && other < hidden
                             ? work.hidden_weight[(gate * hidden + other) * hidden + unit]
                             : 0.0f;
    }

    Moment coming = load_moment(work, work.steps - 1, unit);
    float from_later = 0;
    float cell_gradient = 0;
    for (int step = work.steps - 1; step >= 0; step--) {
        const Moment moment = coming;
        coming = load_moment(work, step - 1, unit);

        const float output_gradient = widened(work, moment.output_gradient) + from_later;
        const float squashed = tanhf(moment.cell);
        cell_gradient += output_gradient * moment.gates.output * (1 - squashed * squashed);
        const float gradient =
            gate_gradient(gate, moment, cell_gradient, output_gradient * squashed);
        cell_gradient *= moment.gates.forget;

        gradients[step % 2][gate][unit] = gradient;
        if (real) {
            const size_t row = (size_t)blockIdx.x * work.steps + step;
            work.gate_gradients[(row * LSTM_GATES + gate) * hidden + unit] = gradient;
        }
        __syncthreads();
        from_later = group_sum(dot(weights, gradients[step % 2][gate]), LSTM_GATES);
    }
}

using Kernel = void (*)(Recurrence);

cudaError_t launch_by_capacity(Queue queue, const Recurrence &work, const Kernel *kernels)
{
    const int choice = (work.hidden - 1) / CAPACITY_STEP;
    return launch(queue, work.batch, LSTM_GATES * CAPACITY_STEP * (choice + 1), kernels[choice],
                  work);
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_recurrence_forward(Queue queue, const Recurrence *recurrence)
{
    const Kernel kernels[ON_CHIP_MAX_HIDDEN / CAPACITY_STEP] = {
        recur_forward<16>, recur_forward<32>, recur_forward<48>, recur_forward<64>};
    return launch_by_capacity(queue, *recurrence, kernels);
}

cudaError_t launch_recurrence_backward(Queue queue, const Recurrence *recurrence)
{
    const Kernel kernels[ON_CHIP_MAX_HIDDEN / CAPACITY_STEP] = {
        recur_backward<16>, recur_backward<32>, recur_backward<48>, recur_backward<64>};
    return launch_by_capacity(queue, *recurrence, kernels);
}
