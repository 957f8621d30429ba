/* One update for all parameters, with clipping and loss scaling; and running means of gradients or
 * weights. */
#include "cuda/receipt.cuh"
#include "cuda/tickets.cuh"

inline namespace nntui_kernels
{
namespace
{

constexpr int FLOATS = LANES<float>;

/* The norm of all gradients, from what so many blocks of sum_squares() left. */
__device__ float gradient_norm(const StepState *state, unsigned partial_count)
{
    float sum = 0;
    for (unsigned index = threadIdx.x; index < partial_count; index += blockDim.x) {
        sum += __ldcg(&state->squares[index]);
    }
    return sqrtf(block_sum(sum));
}

/* Ranks have the same gradients by now, and sum them in the same order, so all decide alike. */
__device__ void decide_update(StepState *state, float unscaling, float norm)
{
    StepInputs *inputs = &state->request.inputs;
    state->gradient_factor = unscaling;
    state->skips_update = !isfinite(norm);
    if (!scaler_is_on(inputs->scaler)) {
        return;
    }
    if (state->skips_update) {
        scaler_skip_update(inputs);
    } else {
        scaler_take_update(inputs);
    }
}

__global__ void sum_squares(const Update work, unsigned count)
{
    const float unscaling =
        work.is_accumulated ? 1.0f : 1 / scaler_factor(work.state->request.inputs.scaler);
    float sum = 0;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const Packet<float> gradient = load_packet<float>(work.gradients, index);
        UNROLLED
        for (int lane = 0; lane < FLOATS; lane++) {
            const float slope = unscaling * gradient[lane];
            sum += slope * slope;
        }
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) {
        work.state->squares[blockIdx.x] = sum;
    }
    if (work.scales && is_last_block(work.state->tickets, gridDim.x)) {
        const float norm = gradient_norm(work.state, gridDim.x);
        if (threadIdx.x == 0) {
            decide_update(work.state, unscaling, norm);
        }
    }
}

/* To clip, every block adds up the same partial sums in the same order, which saves a launch. */
__device__ float gradient_factor(const Update &work, unsigned partial_count)
{
    const StepState *state = work.state;
    const float unscaling = work.scales ? state->gradient_factor : 1.0f;
    return work.clips ? unscaling * update_clip_scale(state->request.inputs.update.clip_norm,
                                                      gradient_norm(state, partial_count))
                      : unscaling;
}

__device__ UpdateSpan span_at(const Update &work, int64_t position)
{
    int low = 0;
    for (int high = work.span_count; high - low > 1;) {
        const int middle = (low + high) / 2;
        if (work.spans[middle].floats.begin <= position) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return work.spans[low];
}

template <bool HAS_SPANS>
__global__ void update_parameters(const Update work, unsigned partial_count, unsigned count)
{
    const UpdateRule general = work.state->request.inputs.update;
    const float scale = gradient_factor(work, partial_count);
    const unsigned end = work.state->skips_update ? 0 : count;
    const bool has_second = general.optimizer != OPTIMIZER_SGD;

    for (unsigned index = first_index(); index < end; index += index_stride()) {
        const UpdateRule rule =
            HAS_SPANS ? update_rule_within(general, span_at(work, (int64_t)index * FLOATS))
                      : general;
        const Packet<float> gradient = load_packet<float>(work.gradients, index);
        Packet<float> values = load_packet<float>(work.parameters, index);
        Packet<float> first = load_packet<float>(work.moments, index);
        Packet<float> second = {};
        if (has_second) {
            second = load_packet<float>(work.moments, count + index);
        }
        UNROLLED
        for (int lane = 0; lane < FLOATS; lane++) {
            const float slope = scale * gradient[lane];
            values[lane] =
                HAS_SPANS && rule.optimizer == OPTIMIZER_MUON
                    ? update_direction(rule, values[lane], slope, &first[lane], &second[lane])
                    : update_parameter(rule, values[lane], slope, &first[lane], &second[lane]);
        }
        store_packet(work.parameters, index, values);
        store_packet(work.moments, index, first);
        if (has_second) {
            store_packet(work.moments, count + index, second);
        }
    }
    if (work.mailbox && is_last_block(work.state->tickets, gridDim.x) && threadIdx.x < WARP_LANES) {
        write_receipt(work.state, work.mailbox);
    }
}

__global__ void accumulate(const Accumulation work, unsigned count)
{
    const float share = *work.share;
    const float unscaling = work.scaler ? 1 / scaler_factor(*work.scaler) : 1.0f;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const Packet<float> value = load_packet<float>(work.values, index);
        Packet<float> mean = load_packet<float>(work.means, index);
        UNROLLED
        for (int lane = 0; lane < FLOATS; lane++) {
            mean[lane] = update_running_mean(mean[lane], unscaling * value[lane], share);
        }
        store_packet(work.means, index, mean);
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_update(Queue queue, const Update *update)
{
    const unsigned count = update->count / FLOATS;
    const unsigned partial_count = blocks_for(count, MAX_PARTIAL_SUMS);
    if (update->clips || update->scales) {
        const cudaError_t status =
            launch(queue, partial_count, BLOCK_THREADS, sum_squares, *update, count);
        if (status != cudaSuccess) {
            return status;
        }
    }
    return launch_over(queue, count,
                       update->spans ? update_parameters<true> : update_parameters<false>, *update,
                       partial_count);
}

cudaError_t launch_accumulate(Queue queue, const Accumulation *accumulation)
{
    return launch_over(queue, accumulation->count / FLOATS, accumulate, *accumulation);
}
