#include "cuda/positions.h"

#include "cuda/activations.cuh"

inline namespace nntui_kernels
{
namespace
{

__device__ int position_of(const StepState *state, unsigned row, int steps)
{
    return state->request.inputs.cached_tokens + (int)(row % steps);
}

template <typename T>
__global__ void add_positions(const Positions work, unsigned count)
{
    const unsigned columns = work.extent.stride / LANES<T>;
    const int channels = work.extent.channels;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const int64_t row =
            smaller(position_of(work.state, index / columns, work.steps), work.length - 1);
        const Packet<T> addend =
            load_unpadded<T>(work.table + row * channels, index % columns, channels);
        Packet<T> values = load_packet<T>(work.source, index);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            values[lane] += addend[lane];
        }
        store_packet(work.result, index, values);
    }
}

/* A thread sums one element of the table over the batch. */
template <typename T>
__global__ void sum_by_position(const Positions work, unsigned count)
{
    const Extent extent = work.extent;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const int position = index / extent.channels;
        const T *slopes = static_cast<const T *>(work.source) + index % extent.channels;
        float sum = 0;
        for (int row = position; position < work.steps && row < extent.rows; row += work.steps) {
            sum += float(slopes[(size_t)row * extent.stride]);
        }
        work.table[index] = sum;
    }
}

/* A thread turns one pair in all of a token's heads, with one sine and one cosine. */
template <typename T>
__global__ void turn_pairs(const Turning work, unsigned count)
{
    const Extent extent = work.extent;
    const int pairs = work.frequencies.pairs;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const unsigned row = index / pairs;
        const int pair = index % pairs;
        const float angle =
            (float)position_of(work.state, row, work.steps) * work.frequencies.of_pair[pair];
        const float cosine = formulas::shifted_sine(angle, 1);
        const float sine = formulas::shifted_sine(work.turns_back ? -angle : angle, 0);

        const T *__restrict__ source =
            static_cast<const T *>(work.source) + (size_t)row * extent.stride;
        T *__restrict__ result = static_cast<T *>(work.result) + (size_t)row * extent.stride;
        for (int channel = pair; channel < extent.channels; channel += 2 * pairs) {
            const float first = source[channel];
            const float second = source[channel + pairs];
            result[channel] = first * cosine - second * sine;
            result[channel + pairs] = second * cosine + first * sine;
        }
        for (int channel = extent.channels + pair; channel < extent.stride; channel += pairs) {
            result[channel] = 0.0f;
        }
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_positions(Queue queue, Pass pass, const Positions *positions)
{
    if (pass == PASS_FORWARD) {
        return launch_over(queue, packets_of(queue, positions->extent),
                           FOR_TYPE(queue, add_positions), *positions);
    }
    return launch_over(queue, (unsigned)positions->length * positions->extent.channels,
                       FOR_TYPE(queue, sum_by_position), *positions);
}

cudaError_t launch_rotary(Queue queue, const Turning *turning)
{
    return launch_over(queue, (unsigned)turning->extent.rows * turning->frequencies.pairs,
                       FOR_TYPE(queue, turn_pairs), *turning);
}
