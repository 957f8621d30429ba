/* A block takes a tile of rows forward through every layer, through the loss, and back. The tile's
 * activations never leave shared memory, where their gradients come to replace them. The weights
 * pass through it a panel at a time, so the 48 KB that every card gives a block are enough.
 *
 * Each block sums the weights' gradients over its own tiles, and the blocks' sums are then added in
 * a fixed order. */
#include "cuda/perceptron.h"

#include "cuda/compact_curves.cuh"
#include "cuda/loss_rows.cuh"
#include "cuda/tickets.cuh"

inline namespace nntui_kernels
{
namespace
{

using Floats = Packet<float>;

constexpr int FLOATS = LANES<float>;
constexpr int PANEL_FLOATS = 4608;
constexpr int TILE_FLOATS = 7616;
constexpr int THREAD_ROWS = 2; /* a thread makes a packet in each of so many rows at once */
constexpr int FEWEST_FITTING_ROWS = 8;
constexpr int FEWEST_WORTHWHILE_ROWS = 16;         /* in a tile, since each reads all the weights */
constexpr int MOST_BLOCKS_ON_A_MULTIPROCESSOR = 2; /* that its registers allow */
constexpr int MOST_PACKETS_FOR_ONE_BLOCK = 32 * BLOCK_THREADS; /* to add up */
constexpr int SUM_GROUPS = 16;
constexpr int SUM_PACKETS = BLOCK_THREADS / SUM_GROUPS;

static_assert(TILE_FLOATS / FEWEST_FITTING_ROWS * FLOATS <= PANEL_FLOATS,
              "a panel holds a packet for each feature of the widest layer");

__host__ __device__ int packets_in(int floats)
{
    return (floats + FLOATS - 1) / FLOATS;
}

/* Some rows of the batch in shared memory. Each tensor's part of a row is padded with zeros. */
struct Tile {
    float *floats;
    int row_floats;
    int first; /* of the batch's rows */
    int rows;

    __device__ float *at(int row, int place) const
    {
        return floats + row * row_floats + place;
    }

    __device__ Floats load(int row, int place, int packet) const
    {
        return load_packet<float>(at(row, place), packet);
    }

    __device__ void store(int row, int place, int packet, const Floats &values) const
    {
        store_packet(at(row, place), packet, values);
    }
};

__device__ void add_scaled(Floats &sums, const Floats &values, float factor)
{
    UNROLLED
    for (int lane = 0; lane < FLOATS; lane++) {
        sums[lane] += factor * values[lane];
    }
}

__device__ Floats without_padding(Floats values, int packet, int channels)
{
    UNROLLED
    for (int lane = 0; lane < FLOATS; lane++) {
        values[lane] = packet * FLOATS + lane < channels ? values[lane] : 0.0f;
    }
    return values;
}

/* ---- Products ---- */

/* Rows of the tile times a layer's weights, which going forward are transposed. */
struct Product {
    const PerceptronLayer &layer;
    bool forward;
    int place;   /* of the rows */
    int packets; /* of a row of the result */

    __device__ int depth_packets() const
    {
        return packets_in(forward ? layer.inputs : layer.outputs);
    }

    /* An odd number spreads a column of the panel over the banks. */
    __device__ int panel_packets() const
    {
        const int fitting = PANEL_FLOATS / (depth_packets() * FLOATS * FLOATS);
        return (fitting - 1) | 1;
    }
};

/* The panel is depth by columns. Neighbouring threads read neighbouring weights either way. */
__device__ void load_panel(const Product &product, Range packets, float *panel)
{
    const PerceptronLayer &layer = product.layer;
    const int pitch = product.panel_packets() * FLOATS;
    const int first = (int)packets.begin * FLOATS;
    const int columns = (int)(packets.end - packets.begin) * FLOATS;
    const int depth = product.depth_packets() * FLOATS;
    const int line = product.forward ? depth : columns;
#pragma unroll 6
    for (int index = threadIdx.x; index < depth * columns; index += BLOCK_THREADS) {
        const int down = index / line;
        const int along = index % line;
        const int output = product.forward ? first + down : down;
        const int input = product.forward ? along : first + along;
        panel[product.forward ? along * pitch + down : down * pitch + along] =
            output < layer.outputs && input < layer.inputs
                ? __ldg(layer.weight + output * layer.inputs + input)
                : 0.0f;
    }
}

struct RowSums {
    Floats rows[THREAD_ROWS];
};

/* `column` is the panel's first row, from the thread's packet on. A row past the tile's last gives
 * sums that mean nothing. */
__device__ RowSums sum_products(const Product &product, const Tile &tile, int first_row,
                                const float *column)
{
    const int pitch = product.panel_packets();
    RowSums sums = {};
#pragma unroll 2
    for (int step = 0; step < product.depth_packets(); step++) {
        Floats factors[THREAD_ROWS];
        UNROLLED
        for (int row = 0; row < THREAD_ROWS; row++) {
            factors[row] = tile.load(first_row + row, product.place, step);
        }
        UNROLLED
        for (int lane = 0; lane < FLOATS; lane++) {
            const Floats weights = load_packet<float>(column, (step * FLOATS + lane) * pitch);
            UNROLLED
            for (int row = 0; row < THREAD_ROWS; row++) {
                add_scaled(sums.rows[row], weights, factors[row][lane]);
            }
        }
    }
    return sums;
}

/* Calls `finish(row, packet, sums)` for each packet of the result. No thread does so before all
 * have called this, or returns before all have done so. */
template <typename Finish>
__device__ void multiply(const Product &product, const Tile &tile, float *panel, Finish finish)
{
    const int row_groups = (tile.rows + THREAD_ROWS - 1) / THREAD_ROWS;
    for (int first = 0; first < product.packets; first += product.panel_packets()) {
        const int width = min(product.panel_packets(), product.packets - first);
        load_panel(product, {first, first + width}, panel);
        __syncthreads();
        for (int index = threadIdx.x; index < row_groups * width; index += BLOCK_THREADS) {
            const int first_row = index / width * THREAD_ROWS;
            const int packet = index % width;
            const RowSums sums = sum_products(product, tile, first_row, panel + packet * FLOATS);
            UNROLLED
            for (int row = 0; row < THREAD_ROWS; row++) {
                if (first_row + row < tile.rows) {
                    finish(first_row + row, first + packet, sums.rows[row]);
                }
            }
        }
        __syncthreads();
    }
}

/* ---- The passes ---- */

template <typename T>
__device__ void load_input(const Perceptron &work, const Tile &tile)
{
    const int channels = work.layers[0].inputs;
    const int padded = packets_in(channels) * FLOATS;
    const T *input = static_cast<const T *>(work.input) + (size_t)tile.first * work.input_stride;
    for (int index = threadIdx.x; index < tile.rows * padded; index += BLOCK_THREADS) {
        const int row = index / padded;
        const int channel = index % padded;
        tile.floats[row * tile.row_floats + channel] =
            channel < channels ? (float)input[row * work.input_stride + channel] : 0.0f;
    }
}

template <typename T>
__device__ void store_input_gradient(const Perceptron &work, int row, int packet, Floats values)
{
    T *place = static_cast<T *>(work.input_gradient) + (size_t)row * work.input_stride;
    UNROLLED
    for (int lane = 0; lane < FLOATS; lane++) {
        place[packet * FLOATS + lane] = values[lane];
    }
}

__device__ void go_forward(const PerceptronLayer &layer, const Tile &tile, float *panel)
{
    const Product product = {layer, true, layer.input_place, packets_in(layer.outputs)};
    multiply(product, tile, panel, [&](int row, int packet, Floats sums) {
        if (layer.bias) {
            add_scaled(sums, load_unpadded<float>(layer.bias, packet, layer.outputs), 1);
        }
        const Floats outputs =
            without_padding(compactly_activated(layer.curve, sums), packet, layer.outputs);
        tile.store(row, layer.output_place, packet, outputs);
        if (layer.kept_place != layer.output_place) {
            tile.store(row, layer.kept_place, packet, sums);
        }
    });
}

/* Returns this thread's part of the loss. */
__device__ float score_tile(const Perceptron &work, const Tile &tile, float divisor)
{
    const PerceptronLayer &last = work.layers[work.layer_count - 1];
    LossRows loss = work.loss;
    loss.outputs = tile.floats + last.output_place;
    loss.gradient = tile.floats + work.gradient_place;
    loss.extent.stride = packets_in(last.outputs) * FLOATS;
    int width = 1;
    while (width < WARP_LANES && width * FLOATS < last.outputs) {
        width *= 2;
    }

    float sum = 0;
    const int warp_start = threadIdx.x / WARP_LANES * WARP_LANES;
    for (int first = 0; first + warp_start / width < tile.rows; first += BLOCK_THREADS / width) {
        const int index = first + threadIdx.x / width;
        const unsigned taken = min(index, tile.rows - 1);
        sum += score_row<float>(loss, Row{tile.first + taken, taken * tile.row_floats / FLOATS,
                                          threadIdx.x % width, width, index < tile.rows,
                                          gradient_scale(work.loss, divisor)})
                   .loss;
    }
    __syncthreads();
    return sum;
}

/* Takes a packet of the gradient of a layer's output back through its activation. */
__device__ void keep_gradient(const PerceptronLayer &layer, const Tile &tile, int row, int packet,
                              Floats gradient)
{
    gradient = compactly_derived(layer.curve, gradient, tile.at(row, layer.kept_place), packet);
    tile.store(row, layer.kept_place, packet, without_padding(gradient, packet, layer.outputs));
}

__device__ void start_backward(const Perceptron &work, const Tile &tile)
{
    const PerceptronLayer &last = work.layers[work.layer_count - 1];
    const int packets = packets_in(last.outputs);
    for (int index = threadIdx.x; index < tile.rows * packets; index += BLOCK_THREADS) {
        const int row = index / packets;
        const int packet = index % packets;
        keep_gradient(last, tile, row, packet, tile.load(row, work.gradient_place, packet));
    }
    __syncthreads();
}

/* A layer's partial gradients are a row for each output, padded both ways. The last packet of a row
 * is the bias's, which is as the weight of an input that is always 1. */
__host__ __device__ int partial_row_packets(const PerceptronLayer &layer)
{
    return packets_in(layer.inputs) + 1;
}

/* A thread takes a packet of outputs by a packet of inputs. */
__device__ void add_weight_gradients(const PerceptronLayer &layer, const Tile &tile,
                                     float *partials, bool is_first_tile)
{
    const int width = partial_row_packets(layer);
    for (int index = threadIdx.x; index < packets_in(layer.outputs) * width;
         index += BLOCK_THREADS) {
        const int output = index / width;
        const int input = index % width;
        const int first = layer.first_partial + output * FLOATS * width + input;
        Floats sums[FLOATS];
        UNROLLED
        for (int lane = 0; lane < FLOATS; lane++) {
            sums[lane] =
                is_first_tile ? Floats{} : load_packet<float>(partials, first + lane * width);
        }
#pragma unroll 2
        for (int row = 0; row < tile.rows; row++) {
            const Floats slopes = tile.load(row, layer.kept_place, output);
            const Floats inputs =
                input == width - 1 ? Floats{{1}} : tile.load(row, layer.input_place, input);
            UNROLLED
            for (int lane = 0; lane < FLOATS; lane++) {
                add_scaled(sums[lane], inputs, slopes[lane]);
            }
        }
        UNROLLED
        for (int lane = 0; lane < FLOATS; lane++) {
            store_packet(partials, first + lane * width, sums[lane]);
        }
    }
}

__device__ void go_backward(const Perceptron &work, int index, const Tile &tile, float *panel,
                            bool narrow)
{
    const PerceptronLayer &layer = work.layers[index];
    const Product product = {layer, false, layer.kept_place,
                             packets_in(index > 0 ? layer.inputs : work.input_stride)};
    multiply(product, tile, panel, [&](int row, int packet, Floats sums) {
        if (index > 0) {
            keep_gradient(work.layers[index - 1], tile, row, packet, sums);
        } else if (narrow) {
            store_input_gradient<Narrow>(work, tile.first + row, packet, sums);
        } else {
            store_input_gradient<float>(work, tile.first + row, packet, sums);
        }
    });
}

/* Returns this thread's part of the loss. */
__device__ float train_on_tile(const Perceptron &work, const Tile &tile, float divisor, bool narrow)
{
    alignas(PACKET_BYTES) __shared__ float panel[PANEL_FLOATS];
    if (narrow) {
        load_input<Narrow>(work, tile);
    } else {
        load_input<float>(work, tile);
    }
    for (int index = 0; index < work.layer_count; index++) {
        go_forward(work.layers[index], tile, panel);
    }
    const float loss = score_tile(work, tile, divisor);

    float *partials = work.partials + (size_t)blockIdx.x * work.partial_packets * FLOATS;
    start_backward(work, tile);
    for (int index = work.layer_count - 1; index >= 0; index--) {
        const PerceptronLayer &layer = work.layers[index];
        if (layer.trains) {
            add_weight_gradients(layer, tile, partials, tile.first < work.blocks * work.tile_rows);
        }
        if (!layer.passes_gradient) {
            break;
        }
        go_backward(work, index, tile, panel, narrow);
    }
    __syncthreads();
    return loss;
}

/* ---- Adding up the blocks' gradients ---- */

__device__ Floats sum_over_blocks(const Perceptron &work, int packet, int first, int step)
{
    Floats sums = {};
#pragma unroll 8
    for (int block = first; block < work.blocks; block += step) {
        const size_t index = (size_t)block * work.partial_packets + packet;
        add_scaled(sums, load_from_other_block(work.partials, index), 1);
    }
    return sums;
}

__device__ void store_gradient(const Perceptron &work, int packet, const Floats &sums)
{
    int index = work.layer_count - 1;
    while (work.layers[index].first_partial > packet) {
        index--;
    }
    const PerceptronLayer &layer = work.layers[index];
    const int output = (packet - layer.first_partial) / partial_row_packets(layer);
    const int input = (packet - layer.first_partial) % partial_row_packets(layer) * FLOATS;
    if (output >= layer.outputs) {
        return;
    }
    if (input >= layer.inputs && layer.bias_gradient) {
        layer.bias_gradient[output] = sums[0];
    }
    UNROLLED
    for (int lane = 0; lane < FLOATS; lane++) {
        if (input + lane < layer.inputs) {
            layer.weight_gradient[output * layer.inputs + input + lane] = sums[lane];
        }
    }
}

__host__ __device__ bool last_block_adds_up(const Perceptron &work)
{
    return work.blocks == 1 || work.blocks * work.partial_packets <= MOST_PACKETS_FOR_ONE_BLOCK;
}

/* A block takes a few packets, and each group of its threads a share of the blocks that made them.
 */
__global__ void add_perceptron_gradients(const Perceptron work)
{
    alignas(PACKET_BYTES) __shared__ float shares[BLOCK_THREADS * FLOATS];
    const int packet = blockIdx.x * SUM_PACKETS + threadIdx.x % SUM_PACKETS;
    const int group = threadIdx.x / SUM_PACKETS;
    const bool is_real = packet < work.partial_packets;
    Floats sums = is_real ? sum_over_blocks(work, packet, group, SUM_GROUPS) : Floats{};
    store_packet(shares, threadIdx.x, sums);
    __syncthreads();
    if (is_real && group == 0) {
        for (int other = 1; other < SUM_GROUPS; other++) {
            add_scaled(sums, load_packet<float>(shares, other * SUM_PACKETS + threadIdx.x), 1);
        }
        store_gradient(work, packet, sums);
    }
}

__global__ void __launch_bounds__(BLOCK_THREADS, MOST_BLOCKS_ON_A_MULTIPROCESSOR)
    train_perceptron(const Perceptron work, unsigned label_blocks, bool narrow)
{
    alignas(PACKET_BYTES) __shared__ float floats[TILE_FLOATS];
    const Extent extent = work.loss.extent;
    const Labels labels = total_labels(work.loss, label_blocks);
    const float divisor =
        loss_divisor(work.loss, labels, objective_loss_terms(work.loss.objective, extent.channels));

    float loss = 0;
    for (int first = blockIdx.x * work.tile_rows; first < extent.rows;
         first += work.blocks * work.tile_rows) {
        const Tile tile = {floats, work.row_floats, first,
                           min(work.tile_rows, extent.rows - first)};
        loss += train_on_tile(work, tile, divisor, narrow);
    }
    leave_score(work.loss, {block_sum(loss), 0}, labels, divisor);

    if (last_block_adds_up(work) && is_last_block(work.loss.state->tickets, work.blocks)) {
        for (int packet = threadIdx.x; packet < work.partial_packets; packet += BLOCK_THREADS) {
            store_gradient(work, packet, sum_over_blocks(work, packet, 0, 1));
        }
    }
}

int take_place(Perceptron *perceptron, int channels)
{
    const int place = perceptron->row_floats;
    perceptron->row_floats += packets_in(channels) * FLOATS;
    return place;
}

int fitting_rows(const Perceptron *perceptron)
{
    return TILE_FLOATS / perceptron->row_floats / THREAD_ROWS * THREAD_ROWS;
}

/* A block takes all the shared memory that it may. */
int64_t resident_blocks(const cudaDeviceProp &device)
{
    const size_t block_bytes = device.sharedMemPerBlock + device.reservedSharedMemPerBlock;
    const int64_t fitting = (int64_t)(device.sharedMemPerMultiprocessor / block_bytes);
    return clamped(fitting, 1, MOST_BLOCKS_ON_A_MULTIPROCESSOR) * device.multiProcessorCount;
}

} // namespace
} // namespace nntui_kernels

bool perceptron_lay_out(Perceptron *perceptron)
{
    perceptron->row_floats = 0;
    perceptron->partial_packets = 0;
    int input_place = take_place(perceptron, perceptron->layers[0].inputs);
    for (int i = 0; i < perceptron->layer_count; i++) {
        PerceptronLayer *layer = &perceptron->layers[i];
        const bool keeps_apart = layer->curve.kind != ACTIVATION_NONE && !layer->keeps_output;
        layer->input_place = input_place;
        layer->output_place = input_place = take_place(perceptron, layer->outputs);
        layer->kept_place = keeps_apart ? take_place(perceptron, layer->outputs) : input_place;
        layer->first_partial = perceptron->partial_packets;
        if (layer->trains) {
            perceptron->partial_packets +=
                packets_in(layer->outputs) * FLOATS * partial_row_packets(*layer);
        }
    }
    perceptron->gradient_place =
        take_place(perceptron, perceptron->layers[perceptron->layer_count - 1].outputs);
    /* An odd number of packets spreads neighbouring rows over the banks. */
    perceptron->row_floats |= FLOATS;
    return fitting_rows(perceptron) >= FEWEST_FITTING_ROWS;
}

void perceptron_divide(Perceptron *perceptron, const cudaDeviceProp *device)
{
    const int rows = perceptron->loss.extent.rows;
    const int64_t most_blocks = smaller(resident_blocks(*device), MAX_PARTIAL_SUMS);
    const int64_t wanted = larger(divide_up(rows, most_blocks), FEWEST_WORTHWHILE_ROWS);
    perceptron->tile_rows = (int)smaller(round_up(wanted, THREAD_ROWS), fitting_rows(perceptron));
    perceptron->blocks = (int)smaller(divide_up(rows, perceptron->tile_rows), most_blocks);
}

size_t perceptron_partial_bytes(const Perceptron *perceptron)
{
    return (size_t)perceptron->blocks * perceptron->partial_packets * PACKET_BYTES;
}

cudaError_t launch_perceptron(Queue queue, const Perceptron *perceptron)
{
    cudaError_t status = launch_sum_labels(queue, perceptron->loss);
    if (status == cudaSuccess) {
        status = launch(queue, perceptron->blocks, BLOCK_THREADS, train_perceptron, *perceptron,
                        label_blocks_for(perceptron->loss), queue.narrow);
    }
    if (status != cudaSuccess || last_block_adds_up(*perceptron)) {
        return status;
    }
    return launch(queue, (unsigned)divide_up(perceptron->partial_packets, SUM_PACKETS),
                  BLOCK_THREADS, add_perceptron_gradients, *perceptron);
}
