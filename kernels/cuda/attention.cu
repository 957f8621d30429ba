/* Moving heads in and out of rows, and the softmax of attention's scores in both directions. */
#include "cuda/attention.h"
#include "cuda/packets.cuh"

#include <float.h>

inline namespace nntui_kernels
{
namespace
{

/* ---- Heads. These only move bits, a Unit at a time, and their channels are counted in those. ----
 */

template <typename Unit>
__global__ void split_heads(const HeadTensors heads)
{
    const HeadTensor tensor = heads.tensors[blockIdx.y];
    const size_t count = (size_t)tensor.groups * tensor.heads * tensor.rows * tensor.padded_width;
    for (size_t index = first_index(); index < count; index += index_stride()) {
        const unsigned line = index / tensor.padded_width;
        const int column = index % tensor.padded_width;
        const unsigned matrix = line / tensor.rows;
        const size_t row = matrix / tensor.heads * tensor.rows + line % tensor.rows;
        const unsigned channel =
            tensor.first_channel + matrix % tensor.heads * tensor.width + column;
        Unit unit = {};
        if (column < tensor.width) {
            unit = static_cast<const Unit *>(tensor.joined)[row * tensor.stride + channel];
        }
        static_cast<Unit *>(tensor.split)[index] = unit;
    }
}

template <typename Unit>
__global__ void join_heads(const HeadTensors heads)
{
    const HeadTensor tensor = heads.tensors[blockIdx.y];
    const unsigned count = (unsigned)tensor.groups * tensor.rows * tensor.written;
    for (unsigned index = first_index(); index < count; index += index_stride()) {
        const unsigned row = index / tensor.written;
        const int channel = tensor.first_written + index % tensor.written;
        const int place = channel - tensor.first_channel;
        Unit unit = {};
        if (place >= 0 && place < tensor.heads * tensor.width) {
            const size_t matrix = row / tensor.rows * tensor.heads + place / tensor.width;
            const size_t line = matrix * tensor.rows + row % tensor.rows;
            unit = static_cast<const Unit *>(
                tensor.split)[line * tensor.padded_width + place % tensor.width];
        }
        static_cast<Unit *>(tensor.joined)[(size_t)row * tensor.stride + channel] = unit;
    }
}

/* The instances of a kernel that moves heads. */
struct Movers {
    void (*packets)(HeadTensors);
    void (*floats)(HeadTensors);
    void (*halves)(HeadTensors);
};

cudaError_t launch_mover(Queue queue, HeadTensors heads, Movers movers)
{
    const int lanes = lanes_of(queue.narrow);
    bool are_packets = true;
    for (int i = 0; i < heads.count; i++) {
        are_packets &=
            heads.tensors[i].first_channel % lanes == 0 && heads.tensors[i].width % lanes == 0;
    }
    int64_t most = 0;
    for (HeadTensor *tensor = heads.tensors; tensor < heads.tensors + heads.count; tensor++) {
        int *const channels[] = {&tensor->stride,       &tensor->first_channel, &tensor->width,
                                 &tensor->padded_width, &tensor->first_written, &tensor->written};
        for (int *each : channels) {
            *each /= are_packets ? lanes : 1;
        }
        most = larger(most, (int64_t)tensor->groups * tensor->rows * tensor->heads * tensor->width);
    }
    return launch(queue, dim3(blocks_for(most), heads.count), BLOCK_THREADS,
                  are_packets    ? movers.packets
                  : queue.narrow ? movers.halves
                                 : movers.floats,
                  heads);
}

/* ---- Softmax. A team of lanes, within one warp, takes each query's row. ---- */

template <typename T>
struct Query {
    const AttentionScores &work;
    size_t row;
    int visible;        /* keys */
    size_t mask_sample; /* where its sample's mask starts */
    int mask_start;     /* its first key's element of that */
    DropoutMask dropout;
    uint32_t first_element; /* of the dropout's mask */

    __device__ Query(const AttentionScores &scores, size_t index) : work(scores), row(index)
    {
        const Attention &attention = work.attention;
        const int64_t plane_index = work.planes.begin + row / attention.queries;
        const Plane plane = attention_plane(&attention, plane_index);
        const int query = row % attention.queries;
        visible = attention.causal ? (int)smaller(query + 1, attention.keys) : attention.keys;
        mask_sample = plane.sample * work.mask_extent.rows * work.mask_extent.stride;
        mask_start = attention_mask_start(&attention, plane) + query * attention.mask.query;
        dropout = attention_dropout(dropout_mask(&work.state->request.inputs, work.stream,
                                                 work.rate, attention_planes(&attention, 1)),
                                    plane_index);
        first_element = (uint32_t)query * attention.keys;
    }

    __device__ float mask_at(int key) const
    {
        const Extent extent = work.mask_extent;
        const int element = mask_start + key * work.attention.mask.key;
        const int padding = extent.stride == extent.channels
                                ? 0
                                : element / extent.channels * (extent.stride - extent.channels);
        const size_t place = mask_sample + element + padding;
        return work.mask_is_narrow ? (float)static_cast<const Narrow *>(work.mask)[place]
                                   : static_cast<const float *>(work.mask)[place];
    }

    /* One packet of a row of fp32 products, with `hidden` for the keys that are not seen. */
    __device__ Packet<T> load(const float *products, int column, float hidden) const
    {
        Packet<T> packet = {};
        if (column * LANES<T> < visible) {
            packet = load_floats<T>(products + row * work.stride, column);
        }
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            packet[lane] = column * LANES<T> + lane < visible ? packet[lane] : hidden;
        }
        return packet;
    }

    __device__ Packet<T> scores(int column) const
    {
        Packet<T> packet = load(work.scores, column, -INFINITY);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            const int key = column * LANES<T> + lane;
            if (key < visible) {
                packet[lane] = packet[lane] * work.attention.scale + (work.mask ? mask_at(key) : 0);
            }
        }
        return packet;
    }

    __device__ float kept(int column, int lane) const
    {
        return dropout.rate > 0 ? dropout_factor(dropout, first_element + column * LANES<T> + lane)
                                : 1.0f;
    }
};

/* Sums over a row's keys, each term times exp(score - peak). */
struct RowSums {
    float peak = -FLT_MAX;
    float ones = 0;
    float slopes = 0;

    __device__ void raise_peak(float higher)
    {
        const float shrink = expf(peak - higher);
        ones *= shrink;
        slopes *= shrink;
        peak = higher;
    }
};

template <typename T, bool BACKWARD>
__device__ RowSums own_sums(const Query<T> &query, int team)
{
    RowSums sums;
    for (int column = threadIdx.x % team; column * LANES<T> < query.visible; column += team) {
        const Packet<T> scores = query.scores(column);
        const Packet<T> slopes =
            BACKWARD ? query.load(query.work.share_gradient, column, 0) : Packet<T>{};
        float peak = sums.peak;
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            peak = fmaxf(peak, scores[lane]);
        }
        sums.raise_peak(peak);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            const float share = expf(scores[lane] - peak);
            sums.ones += share;
            sums.slopes += BACKWARD ? share * slopes[lane] * query.kept(column, lane) : 0;
        }
    }
    return sums;
}

/* The whole warp must call it. */
template <bool BACKWARD>
__device__ RowSums team_sums(RowSums sums, int team)
{
    float peak = sums.peak;
    for (int distance = team / 2; distance > 0; distance /= 2) {
        peak = fmaxf(peak, __shfl_xor_sync(WHOLE_WARP, peak, distance));
    }
    sums.raise_peak(peak);
    sums.ones = group_sum(sums.ones, team);
    sums.slopes = BACKWARD ? group_sum(sums.slopes, team) : 0;
    return sums;
}

template <typename T, bool BACKWARD>
__device__ void write_row(const Query<T> &query, RowSums sums, int team)
{
    const AttentionScores &work = query.work;
    const float inverse = sums.ones == 0 ? 0 : 1 / sums.ones;
    const int columns = work.stride / LANES<T>;
    for (int column = threadIdx.x % team; column < columns; column += team) {
        Packet<T> shares = query.scores(column);
        Packet<T> slopes = BACKWARD ? query.load(work.share_gradient, column, 0) : Packet<T>{};
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            const float share = expf(shares[lane] - sums.peak) * inverse;
            const float kept = query.kept(column, lane);
            shares[lane] = share * kept;
            slopes[lane] =
                work.attention.scale * share * (slopes[lane] * kept - sums.slopes * inverse);
        }
        store_packet(work.shares, query.row * columns + column, shares);
        if (BACKWARD) {
            store_packet(work.score_gradient, query.row * columns + column, slopes);
        }
    }
}

template <typename T, bool BACKWARD>
__global__ void attention_softmax(const AttentionScores work, int team, unsigned rows)
{
    const unsigned teams_in_warp = WARP_LANES / team;
    for (unsigned first = first_index() / WARP_LANES * teams_in_warp; first < rows;
         first += index_stride() / team) {
        const unsigned row = first + threadIdx.x % WARP_LANES / team;
        const Query<T> query(work, row);
        const RowSums own = row < rows ? own_sums<T, BACKWARD>(query, team) : RowSums{};
        const RowSums sums = team_sums<BACKWARD>(own, team);
        if (row < rows) {
            write_row<T, BACKWARD>(query, sums, team);
        }
    }
}

template <bool BACKWARD>
auto softmax_for(Queue queue)
{
    return queue.narrow ? attention_softmax<Narrow, BACKWARD> : attention_softmax<float, BACKWARD>;
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_split_heads(Queue queue, const HeadTensors *heads)
{
    return launch_mover(queue, *heads,
                        {split_heads<uint4>, split_heads<uint32_t>, split_heads<uint16_t>});
}

cudaError_t launch_join_heads(Queue queue, const HeadTensors *heads)
{
    return launch_mover(queue, *heads,
                        {join_heads<uint4>, join_heads<uint32_t>, join_heads<uint16_t>});
}

cudaError_t launch_attention_softmax(Queue queue, const AttentionScores *scores)
{
    int team = 1;
    while (team < WARP_LANES && team * lanes_of(queue.narrow) < scores->stride) {
        team *= 2;
    }
    const int64_t rows = (scores->planes.end - scores->planes.begin) * scores->attention.queries;
    return launch(queue, blocks_for(rows * team), BLOCK_THREADS,
                  scores->share_gradient ? softmax_for<true>(queue) : softmax_for<false>(queue),
                  *scores, team, (unsigned)rows);
}
