/* The losses: of a whole batch's outputs, or of a chunk of long rows. */
#include "cuda/loss_rows.cuh"

#include <float.h>

inline namespace nntui_kernels
{
namespace
{

__global__ void sum_labels(const LossRows work)
{
    Labels sums = {0, 0};
    for (unsigned row = first_index(); row < target_rows(work); row += index_stride()) {
        const float label = work.targets[row];
        if (!objective_skips(work.objective, label)) {
            sums.count += 1;
            sums.weight += work.class_weights ? work.class_weights[(int)label] : 1.0f;
        }
    }
    sums = {block_sum(sums.count), block_sum(sums.weight)};
    if (threadIdx.x == 0) {
        work.state->label_counts[blockIdx.x] = sums.count;
        work.state->label_weights[blockIdx.x] = sums.weight;
    }
}

template <typename T>
__global__ void score_rows(const LossRows work, int width, unsigned label_blocks)
{
    const unsigned rows = work.extent.rows;
    const unsigned columns = work.extent.stride / LANES<T>;
    const unsigned block_rows = BLOCK_THREADS / width;
    const Labels labels = total_labels(work, label_blocks);
    const float weight =
        loss_divisor(work, labels, objective_loss_terms(work.objective, work.extent.channels));
    const float members = (float)objective_members(work.objective);
    const float scale = gradient_scale(work, weight * members);

    Score sums = {0, 0};
    for (unsigned first = blockIdx.x * block_rows; first < rows; first += gridDim.x * block_rows) {
        const unsigned index = first + threadIdx.x / width;
        const unsigned taken = index < rows ? index : rows - 1;
        const Score score = score_row<T>(
            work, Row{taken, taken * columns, threadIdx.x % width, width, index < rows, scale});
        sums = {sums.loss + score.loss, sums.metric + score.metric};
    }

    sums.loss = block_sum(sums.loss) / members;
    sums.metric = work.gradient ? 0.0f : block_sum(sums.metric);
    leave_score(work, sums, labels, weight);
}

/* ---- Chunks of long rows, with a block for each row ---- */

__device__ Peak block_peak(Peak peak)
{
    __shared__ Peak warp_peaks[BLOCK_THREADS / WARP_LANES];
    peak = group_peak(peak, WARP_LANES);
    if (threadIdx.x % WARP_LANES == 0) {
        warp_peaks[threadIdx.x / WARP_LANES] = peak;
    }
    __syncthreads();
    UNROLLED
    for (int warp = 0; warp < BLOCK_THREADS / WARP_LANES; warp++) {
        peak = higher(peak, warp_peaks[warp]);
    }
    __syncthreads();
    return peak;
}

/* One pass finds the peak and the sum of the powers, which each thread rescales whenever its own
 * peak rises. A second writes the gradient. The score is the sum of the threads'. */
template <typename T>
__device__ Score score_long_row(const LossChunk &chunk, const Row &row)
{
    const LossRows &work = chunk.batch;
    const float target = work.targets[chunk.first + row.index];
    if (objective_skips(work.objective, target)) {
        if (work.gradient) {
            sweep<T>(work, row, true, [](float, int) { return 0.0f; });
        }
        return {0, 0};
    }
    const int label = (int)target;
    const Smoothed smoothed = smooth(work, label);
    const auto logit_of = [&](float output, int channel) {
        return chunk.bias ? output + chunk.bias[channel] : output;
    };

    Peak own = {-FLT_MAX, 0};
    float total = 0;
    float mass = 0;
    float labelled = 0; /* the logits, each times its mass */
    sweep<T>(work, row, false, [&](float output, int channel) {
        const float logit = logit_of(output, channel);
        const float power = expf(-fabsf(logit - own.value));
        total = logit > own.value ? total * power + 1 : total + power;
        own = logit > own.value ? Peak{logit, channel} : own;
        const float part = mass_on(work, smoothed, channel);
        mass += part;
        labelled += part > 0 ? part * logit : 0.0f;
        return 0.0f;
    });
    const Peak peak = block_peak(own);
    total = block_sum(total * expf(own.value - peak.value));
    const float loss = mass * logf(total) + (mass * peak.value - labelled);

    if (work.gradient) {
        const float scale = row.gradient_scale;
        const float whole = smoothed.spread > 0 ? block_sum(mass) : smoothed.kept;
        sweep<T>(work, row, true, [&](float output, int channel) {
            return expf(logit_of(output, channel) - peak.value) * (whole * scale / total) -
                   mass_on(work, smoothed, channel) * scale;
        });
    }
    if (row.member != (unsigned)label / LANES<T> % BLOCK_THREADS) {
        return {loss, 0};
    }
    add_to_tally(work, row, label, peak.channel);
    return {loss, peak.channel == label ? 1.0f : 0.0f};
}

template <typename T>
__global__ void score_long_rows(const LossChunk chunk, unsigned label_blocks)
{
    const LossRows &work = chunk.batch;
    const Labels labels = total_labels(work, label_blocks);
    const float weight = loss_divisor(work, labels, 1);

    Score sums = {0, 0};
    for (unsigned index = blockIdx.x; index < (unsigned)chunk.rows; index += gridDim.x) {
        const unsigned start = index * (work.extent.stride / LANES<T>);
        const Score score = score_long_row<T>(chunk, Row{index, start, threadIdx.x, BLOCK_THREADS,
                                                         true, gradient_scale(work, weight)});
        sums = {sums.loss + score.loss, sums.metric + score.metric};
    }

    sums = {block_sum(sums.loss), work.gradient ? 0.0f : block_sum(sums.metric)};
    StepState *state = work.state;
    if (threadIdx.x == 0) {
        state->losses[blockIdx.x] = sums.loss + (chunk.first > 0 ? state->losses[blockIdx.x] : 0);
        state->metrics[blockIdx.x] =
            sums.metric + (chunk.first > 0 ? state->metrics[blockIdx.x] : 0);
    }
    if (first_index() == 0 && chunk.first == 0) {
        state->loss_blocks = gridDim.x;
        state->loss_weight = weight;
        state->counted = labels.count / (float)work.extent.rows;
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_sum_labels(Queue queue, const LossRows &loss)
{
    const unsigned blocks = label_blocks_for(loss);
    return blocks > 0 ? launch(queue, blocks, BLOCK_THREADS, sum_labels, loss) : cudaSuccess;
}

cudaError_t launch_loss_chunk(Queue queue, const LossChunk *chunk)
{
    const cudaError_t status =
        chunk->first == 0 ? launch_sum_labels(queue, chunk->batch) : cudaSuccess;
    if (status != cudaSuccess) {
        return status;
    }
    return launch(queue, (unsigned)smaller(chunk->rows, MAX_PARTIAL_SUMS), BLOCK_THREADS,
                  FOR_TYPE(queue, score_long_rows), *chunk, label_blocks_for(chunk->batch));
}

cudaError_t launch_loss(Queue queue, const LossRows *loss)
{
    const cudaError_t status = launch_sum_labels(queue, *loss);
    if (status != cudaSuccess) {
        return status;
    }

    int width = 1;
    while (width < WARP_LANES && width * lanes_of(queue.narrow) < loss->extent.stride) {
        width *= 2;
    }
    const unsigned blocks = blocks_for((int64_t)loss->extent.rows * width, MAX_PARTIAL_SUMS);
    return launch(queue, blocks, BLOCK_THREADS, FOR_TYPE(queue, score_rows), *loss, width,
                  label_blocks_for(*loss));
}
