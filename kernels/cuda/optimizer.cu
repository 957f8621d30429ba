/* One update for all parameters, with clipping; and running means of gradients or weights. */
#include "cuda/receipt.cuh"
#include "cuda/tickets.cuh"

inline namespace nntui_kernels
{
namespace
{

constexpr int FLOATS = LANES<float>;

__global__ void sum_squares(const Update work, unsigned count)
{
    float sum = 0;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const Packet<float> gradient = load_packet<float>(work.gradients, index);
        UNROLLED
        for (int lane = 0; lane < FLOATS; lane++) {
            sum += gradient[lane] * gradient[lane];
        }
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) {
        work.state->squares[blockIdx.x] = sum;
    }
}

/* Every block adds up the same partial sums in the same order, which saves a launch. */
__device__ float clip_scale(const StepState *state, unsigned partial_count)
{
    float sum = 0;
    for (unsigned index = threadIdx.x; index < partial_count; index += blockDim.x) {
        sum += state->squares[index];
    }
    return update_clip_scale(state->request.inputs.update.clip_norm, sqrtf(block_sum(sum)));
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
    const float scale = work.clips ? clip_scale(work.state, partial_count) : 1.0f;
    const bool has_second = general.optimizer != OPTIMIZER_SGD;

    for (unsigned index = first_index(); index < count; index += index_stride()) {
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

__global__ void accumulate(const float *share_of_values, const float *values, float *means,
                           unsigned count)
{
    const float share = *share_of_values;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const Packet<float> value = load_packet<float>(values, index);
        Packet<float> mean = load_packet<float>(means, index);
        UNROLLED
        for (int lane = 0; lane < FLOATS; lane++) {
            mean[lane] = update_running_mean(mean[lane], value[lane], share);
        }
        store_packet(means, index, mean);
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_update(Queue queue, const Update *update)
{
    const unsigned count = update->count / FLOATS;
    const unsigned partial_count = blocks_for(count, MAX_PARTIAL_SUMS);
    if (update->clips) {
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

cudaError_t launch_accumulate(Queue queue, const float *share, const float *values, float *mean,
                              int count)
{
    return launch_over(queue, count / FLOATS, accumulate, share, values, mean);
}
