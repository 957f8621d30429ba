/* A block attends for one head of one token. Its warps take the keys in turn, so that each reads a
 * whole row of the cache at once. */
#include "cuda/attention_cached.h"

#include "cuda/packets.cuh"

#include <math.h>

inline namespace nntui_kernels
{
namespace
{

constexpr int WARPS = BLOCK_THREADS / WARP_LANES;

__global__ void append_to_cache(const CachedAttention work, unsigned count)
{
    const Attention &attention = work.attention;
    const int width = attention_cache_width(&attention);
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const int column = index % width;
        const int head = index / width % attention.kv_heads;
        const int token = index / width / attention.kv_heads;
        const float *keys = work.parts[ATTENTION_KEY] + attention.offsets[ATTENTION_KEY] +
                            token * work.strides[ATTENTION_KEY] + head * attention.key_width;
        const float *values = work.parts[ATTENTION_VALUE] + attention.offsets[ATTENTION_VALUE] +
                              token * work.strides[ATTENTION_VALUE] + head * attention.value_width;
        const int64_t row = work.state->request.inputs.cached_tokens + token;
        work.cache[attention_cache_start(&attention, ATTENTION_KEY, head, work.cache_rows) +
                   row * width + column] =
            column < attention.key_width ? keys[column] : values[column - attention.key_width];
    }
}

/* One head of one token. */
struct Query {
    const float *channels; /* (D) */
    const float *cache;    /* (keys, D + Dv) */
    int keys;
    float *scores; /* (keys) */
    float *output; /* (Dv) */
};

/* Every thread gets the greatest score. */
__device__ float take_scores(const Attention &attention, const Query &query)
{
    __shared__ float peaks[WARPS];
    const int warp = threadIdx.x / WARP_LANES;
    const int lane = threadIdx.x % WARP_LANES;
    float peak = -INFINITY;
    for (int key = warp; key < query.keys; key += WARPS) {
        const float *row = query.cache + (int64_t)key * attention_cache_width(&attention);
        float sum = 0;
        for (int channel = lane; channel < attention.key_width; channel += WARP_LANES) {
            sum += query.channels[channel] * row[channel];
        }
        const float score = attention.scale * group_sum(sum, WARP_LANES);
        peak = fmaxf(peak, score);
        if (lane == 0) {
            query.scores[key] = score;
        }
    }
    if (lane == 0) {
        peaks[warp] = peak;
    }
    __syncthreads();
    for (int other = 0; other < WARPS; other++) {
        peak = fmaxf(peak, peaks[other]);
    }
    return peak;
}

/* Leaves exp(score - peak) in place of each score. Every thread gets their sum. */
__device__ float exponentiate(const Query &query, float peak)
{
    float sum = 0;
    for (int key = threadIdx.x; key < query.keys; key += BLOCK_THREADS) {
        query.scores[key] = expf(query.scores[key] - peak);
        sum += query.scores[key];
    }
    return block_sum(sum);
}

__device__ void sum_values(const Attention &attention, const Query &query, float total)
{
    __shared__ float sums[WARPS][WARP_LANES];
    const int warp = threadIdx.x / WARP_LANES;
    const int lane = threadIdx.x % WARP_LANES;
    const float *values = query.cache + attention.key_width;
    for (int first = 0; first < attention.value_width; first += WARP_LANES) {
        const int channel = first + lane;
        const bool is_inside = channel < attention.value_width;
        float sum = 0;
        for (int key = warp; is_inside && key < query.keys; key += WARPS) {
            sum += query.scores[key] *
                   values[(int64_t)key * attention_cache_width(&attention) + channel];
        }
        sums[warp][lane] = sum;
        __syncthreads();
        if (warp == 0 && is_inside) {
            for (int other = 1; other < WARPS; other++) {
                sum += sums[other][lane];
            }
            query.output[channel] = sum / total;
        }
        __syncthreads();
    }
}

__global__ void attend_to_cache(const CachedAttention work)
{
    const Attention &attention = work.attention;
    const int head = blockIdx.x % attention.heads;
    const int token = blockIdx.x / attention.heads;
    float *output_row = work.output + token * work.output_stride;
    Query query;
    query.channels = work.parts[ATTENTION_QUERY] + attention.offsets[ATTENTION_QUERY] +
                     token * work.strides[ATTENTION_QUERY] + head * attention.key_width;
    query.cache =
        work.cache + attention_cache_start(&attention, ATTENTION_KEY,
                                           head / attention_sharers(&attention), work.cache_rows);
    query.keys = work.state->request.inputs.cached_tokens + token + 1;
    query.scores = work.scores + (int64_t)blockIdx.x * work.cache_rows;
    query.output = output_row + head * attention.value_width;

    const float peak = take_scores(attention, query);
    sum_values(attention, query, exponentiate(query, peak));

    const int pad_channel = attention.heads * attention.value_width + threadIdx.x;
    if (head == 0 && pad_channel < work.output_stride) {
        output_row[pad_channel] = 0;
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_cached_attention(Queue queue, const CachedAttention *work)
{
    const Attention *attention = &work->attention;
    const unsigned appended =
        (unsigned)attention->queries * attention->kv_heads * attention_cache_width(attention);
    const cudaError_t status = launch_over(queue, appended, append_to_cache, *work);
    return status != cudaSuccess ? status
                                 : launch(queue, attention->queries * attention->heads,
                                          BLOCK_THREADS, attend_to_cache, *work);
}
