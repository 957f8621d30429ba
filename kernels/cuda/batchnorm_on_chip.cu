/* Each block reads its slice of the tensors into shared memory, and sums it on the way. Once the
 * whole grid has, every block adds up its tile's shares, in one order, and applies the coefficients
 * to what it holds.
 *
 * A thread reads back only what it put there itself. With one block on a multiprocessor, it must
 * keep several loads under way to fill the bus. */
#include "cuda/batchnorm_on_chip.h"

#include "cuda/batchnorm.cuh"
#include "cuda/cooperation.cuh"
#include "cuda/tiles.cuh"

inline namespace nntui_kernels
{
namespace
{

/* In packets: a line of the cache, or failing that the least that memory delivers at full speed. */
constexpr int WIDEST_TILE = 8;
constexpr int NARROWEST_TILE = 4;

/* Each block reads the sums of all its tile's shares. Tiles half as wide need a quarter as many. */
constexpr int MOST_SHARES_OF_WIDEST = 48;
constexpr int LEAST_ROWS_PER_THREAD = 4;

/* A thread's packets that are under way: of one tensor by itself, and of each of several. */
constexpr int INPUTS_AHEAD = 8;
constexpr int PACKETS_AHEAD = 4;

/* For total_columns() and a tile's coefficients. */
constexpr int STATIC_SHARED_BYTES = 18 * 1024;

/* One thread's packets of a tile. */
struct Slice {
    unsigned tile;
    unsigned column;
    unsigned count;
    unsigned first_index; /* in a tensor */
    unsigned index_step;
    unsigned block_packets; /* of each tensor */

    __device__ unsigned index(unsigned turn) const
    {
        return first_index + turn * index_step;
    }

    __device__ uint4 *held(int tensor, unsigned turn) const
    {
        return dynamic_shared_packets() + tensor * block_packets + turn * BLOCK_THREADS +
               place_in_block();
    }
};

/* Going backward, the gradient is held after the norms' inputs. */
__device__ int gradient_place(const BatchnormsOnChip &work)
{
    return work.count;
}

template <typename T>
__device__ Slice slice_of(const BatchnormsOnChip &work, unsigned tile)
{
    const Extent extent = work.norms[0].extent;
    const unsigned columns = extent.stride / LANES<T>;
    const unsigned column = tile * blockDim.x + threadIdx.x;
    const unsigned share_rows = work.layout.share_rows;
    const unsigned first = blockIdx.y * share_rows + threadIdx.y;
    const unsigned end = min((blockIdx.y + 1) * share_rows, (unsigned)extent.rows);
    const unsigned count = column < columns && first < end ? (end - first - 1) / blockDim.y + 1 : 0;
    return {tile,
            column,
            count,
            first * columns + column,
            blockDim.y * columns,
            share_rows * blockDim.x};
}

/* Calls `visit(i, turn)` for those of so many turns, from `first` on, that the slice has. */
template <int COUNT, typename Visit>
__device__ void visit_turns(const Slice &slice, unsigned first, Visit visit)
{
    UNROLLED
    for (int i = 0; i < COUNT; i++) {
        if (first + i < slice.count) {
            visit(i, first + i);
        }
    }
}

/* Calls `use(turn, fetch(index))` for each of the slice's packets, fetching several at a time. */
template <typename Fetch, typename Use>
__device__ void stream_slice(const Slice &slice, Fetch fetch, Use use)
{
#pragma unroll 1
    for (unsigned first = 0; first < slice.count; first += PACKETS_AHEAD) {
        decltype(fetch(0)) fetched[PACKETS_AHEAD] = {};
        visit_turns<PACKETS_AHEAD>(
            slice, first, [&](int i, unsigned turn) { fetched[i] = fetch(slice.index(turn)); });
        visit_turns<PACKETS_AHEAD>(slice, first,
                                   [&](int i, unsigned turn) { use(turn, fetched[i]); });
    }
}

/* Zeros if there is no such tensor. */
__device__ uint4 bits_at(const void *tensor, unsigned index)
{
    return tensor ? static_cast<const uint4 *>(tensor)[index] : uint4{};
}

template <typename T>
__device__ Packet<T> widened(uint4 bits)
{
    return load_packet<T>(&bits, 0);
}

/* Reads a norm's input into shared memory. While some packets are under way, it calls
 * `use(turn, packet)` for those before them. */
template <typename T, typename Use>
__device__ void hold_input(const BatchnormsOnChip &work, int which, const Slice &slice, Use use)
{
    const uint4 *input = static_cast<const uint4 *>(work.norms[which].input);
    unsigned used = 0;
#pragma unroll 1
    for (unsigned first = 0; used < slice.count; first += INPUTS_AHEAD) {
        uint4 fetched[INPUTS_AHEAD] = {};
        visit_turns<INPUTS_AHEAD>(
            slice, first, [&](int i, unsigned turn) { fetched[i] = input[slice.index(turn)]; });
#pragma unroll 1
        for (; used < min(first, slice.count); used++) {
            use(used, widened<T>(*slice.held(which, used)));
        }
        visit_turns<INPUTS_AHEAD>(
            slice, first, [&](int i, unsigned turn) { *slice.held(which, turn) = fetched[i]; });
    }
}

/* ---- Sums over the shares ---- */

/* The channel whose totals this thread gets from total_columns(); or -1. */
template <typename T>
__device__ int totalled_channel(const Batchnorm &norm, const Slice &slice)
{
    const unsigned tile_channels = blockDim.x * LANES<T>;
    const unsigned channel = slice.tile * tile_channels + place_in_block();
    const bool has_one = place_in_block() < tile_channels && channel < (unsigned)norm.extent.stride;
    return has_one ? (int)channel : -1;
}

template <typename T>
__device__ void publish_share(const Batchnorm &norm, const Slice &slice, const ColumnSums<T> &sums)
{
    const ColumnTotals totals = total_columns(sums);
    const int channel = totalled_channel<T>(norm, slice);
    if (channel >= 0) {
        float *mine = norm.scratch.partials + (size_t)2 * blockIdx.y * norm.extent.stride + channel;
        mine[0] = totals.first;
        mine[norm.extent.stride] = totals.second;
    }
    __syncthreads();
}

template <typename T>
struct ColumnCoefficients {
    Affine<T> affine;
    Packet<T> offset;
    Packet<T> slope;
};

/* Once every share is published. The whole block must call it. */
template <typename T, typename Job>
__device__ ColumnCoefficients<T> conclude_tile(const Job &job, const Slice &slice)
{
    __shared__ Coefficients of_tile[WIDEST_TILE * LANES<T>];
    const Batchnorm &norm = job.norm;
    const bool has_column = slice.column * LANES<T> < (unsigned)norm.extent.stride;
    const ColumnTotals totals = total_columns(
        has_column ? add_shares<T>(norm.scratch.partials, norm.extent.stride, slice.column)
                   : ColumnSums<T>{});
    const int channel = totalled_channel<T>(norm, slice);
    if (channel >= 0) {
        of_tile[place_in_block()] =
            job.conclude(channel, totals.first, totals.second, blockIdx.y == 0);
    }
    __syncthreads();

    ColumnCoefficients<T> found;
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        const Coefficients each = of_tile[threadIdx.x * LANES<T> + lane];
        found.affine.mean[lane] = each.mean;
        found.affine.scale[lane] = each.scale;
        found.affine.shift[lane] = each.shift;
        found.offset[lane] = each.offset;
        found.slope[lane] = each.slope;
    }
    return found;
}

/* Every block takes as many tiles, of which the last may lie past the tensor's columns. */
template <typename T, typename Visit>
__device__ void visit_tiles(const BatchnormsOnChip &work, Visit visit)
{
    const unsigned columns = work.norms[0].extent.stride / LANES<T>;
    for (unsigned first = 0; first * blockDim.x < columns; first += gridDim.x) {
        visit(slice_of<T>(work, first + blockIdx.x));
    }
}

/* ---- Forward ---- */

template <typename T>
__device__ void sum_input(const BatchnormsOnChip &work, int which, const Slice &slice)
{
    const Moments<T> moments = {work.norms[which]};
    const Packet<T> origin = slice.count > 0 ? moments.origin(slice.column) : Packet<T>{};
    ColumnSums<T> sums = {};
    hold_input<T>(work, which, slice,
                  [&](unsigned, const Packet<T> &input) { Moments<T>::add(input, origin, sums); });
    publish_share(moments.norm, slice, sums);
}

template <typename T>
__device__ void normalise_slice(const BatchnormsOnChip &work, const Slice &slice)
{
    const Batchnorm &norm = work.norms[0];
    const bool has_partner = work.count > 1;
    Affine<T> own = {};
    Affine<T> partners = {};
#pragma unroll 1
    for (int which = work.count - 1; which >= 0; which--) {
        partners = own;
        own = conclude_tile<T>(Moments<T>{work.norms[which]}, slice).affine;
    }
    NormNeighbours after_addition = norm.neighbours;
    after_addition.addend = nullptr;

    stream_slice(
        slice, [&](unsigned index) { return bits_at(norm.neighbours.addend, index); },
        [&](unsigned turn, uint4 addend) {
            const unsigned index = slice.index(turn);
            Packet<T> values = own.of(widened<T>(*slice.held(0, turn)));
            add_packet(values, has_partner ? partners.of(widened<T>(*slice.held(1, turn)))
                                           : widened<T>(addend));
            store_packet(norm.result, index,
                         after_neighbours<T, false>(after_addition, norm.extent, index, values));
        });
}

template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS, 1) normalise_on_chip(const BatchnormsOnChip work)
{
    visit_tiles<T>(work, [&](const Slice &slice) {
#pragma unroll 1
        for (int which = 0; which < work.count; which++) {
            sum_input<T>(work, which, slice);
        }
        wait_for_grid();
        normalise_slice<T>(work, slice);
    });
}

/* ---- Backward ---- */

/* All that is read for one packet of the first norm. */
struct Arrival {
    uint4 input;
    uint4 gradient;
    uint4 addend;
    uint4 kept;
    unsigned gates;
};

__device__ Arrival arrival_at(const Batchnorm &norm, unsigned index)
{
    const NormNeighbours &neighbours = norm.neighbours;
    return {bits_at(norm.input, index), bits_at(neighbours.gradient, index),
            bits_at(neighbours.addend, index), bits_at(neighbours.kept, index),
            neighbours.gates ? neighbours.gates[index] : 0U};
}

template <typename T>
__device__ Packet<T> gradient_of(const NormNeighbours &neighbours, const Arrival &arrival,
                                 const Packet<T> &output)
{
    Packet<T> gradient = widened<T>(arrival.gradient);
    add_packet(gradient, widened<T>(arrival.addend));
    if (neighbours.curve.kind == ACTIVATION_NONE) {
        return gradient;
    }
    return through_gates(
        gradient, neighbours.gates ? arrival.gates
                                   : gates_of(neighbours.kept ? widened<T>(arrival.kept) : output));
}

template <typename T>
__device__ void sum_gradient(const BatchnormsOnChip &work, const Slice &slice)
{
    const Batchnorm &norm = work.norms[0];
    const Affine<T> affine =
        slice.count > 0 ? GradientSums<T, false>{norm}.origin(slice.column) : Affine<T>{};
    ColumnSums<T> sums = {};
    stream_slice(
        slice, [&](unsigned index) { return arrival_at(norm, index); },
        [&](unsigned turn, const Arrival &arrival) {
            const Packet<T> input = widened<T>(arrival.input);
            const Packet<T> gradient = gradient_of(norm.neighbours, arrival, affine.of(input));
            add_centred_terms(gradient, input, affine.mean, sums);

            uint4 bits;
            store_packet(&bits, 0, gradient);
            *slice.held(0, turn) = arrival.input;
            *slice.held(gradient_place(work), turn) = bits;
            if (norm.neighbours.passed_gradient) {
                static_cast<uint4 *>(norm.neighbours.passed_gradient)[slice.index(turn)] = bits;
            }
        });
    publish_share(norm, slice, sums);
}

template <typename T>
__device__ Packet<T> held_gradient(const BatchnormsOnChip &work, const Slice &slice, unsigned turn)
{
    return widened<T>(*slice.held(gradient_place(work), turn));
}

template <typename T>
__device__ void sum_partners_gradient(const BatchnormsOnChip &work, const Slice &slice)
{
    const Batchnorm &norm = work.norms[1];
    const Packet<T> mean =
        slice.count > 0 ? load_floats<T>(row_of(norm, MEAN), slice.column) : Packet<T>{};
    ColumnSums<T> sums = {};
    hold_input<T>(work, 1, slice, [&](unsigned turn, const Packet<T> &input) {
        add_centred_terms(held_gradient<T>(work, slice, turn), input, mean, sums);
    });
    publish_share(norm, slice, sums);
}

template <typename T>
__device__ void store_input_gradient(const BatchnormsOnChip &work, int which, const Slice &slice)
{
    const GradientSums<T, false> job = {work.norms[which]};
    const ColumnCoefficients<T> found = conclude_tile<T>(job, slice);
#pragma unroll 1
    for (unsigned turn = 0; turn < slice.count; turn++) {
        store_packet(job.norm.result, slice.index(turn),
                     through_norm(held_gradient<T>(work, slice, turn), found.affine,
                                  widened<T>(*slice.held(which, turn)), found.offset, found.slope));
    }
}

template <typename T>
__global__ void __launch_bounds__(BLOCK_THREADS, 1)
    input_gradient_on_chip(const BatchnormsOnChip work)
{
    visit_tiles<T>(work, [&](const Slice &slice) {
        sum_gradient<T>(work, slice);
        if (work.count > 1) {
            sum_partners_gradient<T>(work, slice);
        }
        wait_for_grid();
#pragma unroll 1
        for (int which = 0; which < work.count; which++) {
            store_input_gradient<T>(work, which, slice);
        }
    });
}

/* ---- Layout ---- */

/* As few rounds as the chip allows, and each spread over all of it if there are rows enough. */
ChipLayout layout_of_width(Chip chip, int rows, int columns, int tensors, int width)
{
    const int most_bytes = chip.shared_bytes - STATIC_SHARED_BYTES;
    const int row_bytes = tensors * width * PACKET_BYTES;
    const int most_rows = (most_bytes - PACKET_BYTES) / row_bytes;
    if (most_rows <= 0 || divide_up(rows, most_rows) > chip.multiprocessors) {
        return {};
    }
    const int64_t least_shares = divide_up(rows, most_rows);
    const int64_t tiles = divide_up(columns, width);
    const int64_t rounds = divide_up(tiles, chip.multiprocessors / least_shares);
    const int64_t abreast = divide_up(tiles, rounds);
    const int64_t wanted = divide_up(rows, BLOCK_THREADS / width * LEAST_ROWS_PER_THREAD);
    const int64_t shares = clamped(wanted, least_shares, chip.multiprocessors / abreast);
    const int share_rows = (int)divide_up(rows, shares);
    return {width,      (int)abreast,           (int)divide_up(rows, share_rows),
            share_rows, share_rows * row_bytes, most_bytes};
}

} // namespace
} // namespace nntui_kernels

ChipLayout batchnorm_chip_layout(Chip chip, Extent extent, bool narrow, bool forward, int norms)
{
    const int columns = extent.stride / lanes_of(narrow);
    const int tensors = forward ? norms : norms + 1;
    const ChipLayout wide = layout_of_width(chip, extent.rows, columns, tensors, WIDEST_TILE);
    return wide.width > 0 && wide.shares <= MOST_SHARES_OF_WIDEST && columns > NARROWEST_TILE
               ? wide
               : layout_of_width(chip, extent.rows, columns, tensors, NARROWEST_TILE);
}

cudaError_t launch_batchnorms_on_chip(Queue queue, const BatchnormsOnChip *work)
{
    const ChipLayout layout = work->layout;
    const Cooperation grid = {dim3(layout.tiles_abreast, layout.shares),
                              dim3(layout.width, BLOCK_THREADS / layout.width), layout.held_bytes,
                              layout.most_bytes};
    const BatchnormsOnChip without_columns = {};
    return launch_cooperating(queue, grid,
                              work->forward ? FOR_TYPE(queue, normalise_on_chip)
                                            : FOR_TYPE(queue, input_gradient_on_chip),
                              queue.only_loads ? without_columns : *work);
}
