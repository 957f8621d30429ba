/* The two ends of a step, and the gathering of its batch.
 *
 * A graph freezes its arguments, so these kernels count the steps themselves and find their slot in
 * the mailbox by that count. */
#include "cuda/receipt.cuh"

inline namespace nntui_kernels
{
namespace
{

__global__ void begin_step(const StepMailbox *mailbox, StepState *state)
{
    if (threadIdx.x == 0) {
        state->started_at = nanoseconds_now();
        state->wait_began_at = 0;
        state->wait_ended_at = 0;
        state->loss_blocks = 0;
        state->loss_weight = 1;
        state->counted = 1;
        state->skips_update = false;
    }

    const StepRequest *request = &mailbox->requests[state->finished_steps % STEP_SLOTS];
    const auto *from = reinterpret_cast<const volatile uint64_t *>(request);
    auto *to = reinterpret_cast<uint64_t *>(&state->request);
    for (unsigned word = threadIdx.x; word < sizeof *request / sizeof *to; word += blockDim.x) {
        to[word] = from[word];
    }
    __syncthreads();
    if (threadIdx.x == 0 && state->request.inputs.continues_scaler) {
        state->request.inputs.scaler = state->carried_scaler;
    }
}

__global__ void begin_wait(StepState *state)
{
    const float loss = total_of(state, state->losses);
    if (threadIdx.x == 0) {
        state->whole_loss = loss / state->loss_weight;
        state->wait_began_at = nanoseconds_now();
    }
}

__global__ void end_wait(StepState *state)
{
    state->wait_ended_at = nanoseconds_now();
}

__global__ void end_step(StepState *state, StepMailbox *mailbox)
{
    write_receipt(state, mailbox);
}

/* One row of the batch, as a column stores it. */
struct SourceRow {
    const void *sample;
    Placement placement;
    int row; /* in the sample */
};

__device__ SourceRow find_row(const StepRequest &request, const SampleColumn &source,
                              const void *values, unsigned row)
{
    const unsigned sample_rows = (unsigned)shape_rows(source.shape);
    const unsigned member = row / sample_rows;
    const uint32_t sample = batch_sample(&request.inputs.order, member);
    return {static_cast<const char *>(values) + column_offset(&source, sample),
            augmentation_place(request.inputs.augmentation, member), (int)(row % sample_rows)};
}

__device__ float value_in(const SampleColumn &source, const SourceRow &row, int channel)
{
    return channel < source.shape.channels
               ? column_value(&source, row.sample, row.placement, row.row, channel)
               : 0.0f;
}

/* How many of a column's values one thread writes at once. */
__host__ __device__ int piece_of(const GatheredColumn &column)
{
    if (column.narrow) {
        return LANES<Narrow>;
    }
    return column.stride % LANES<float> == 0 ? LANES<float> : 1;
}

__host__ __device__ unsigned piece_count(const GatheredColumn &column, int batch)
{
    const int64_t rows = column.result ? batch * shape_rows(column.source.shape) : 0;
    return (unsigned)rows * (column.stride / piece_of(column));
}

template <typename T>
__device__ void gather_packet(const GatheredColumn &column, const SourceRow &row, int first_channel,
                              unsigned index)
{
    Packet<T> packet;
    UNROLLED
    for (int lane = 0; lane < LANES<T>; lane++) {
        packet[lane] = value_in(column.source, row, first_channel + lane);
    }
    store_packet(column.result, index, packet);
}

__global__ void gather_batch(const Gather work)
{
    const StepRequest &request = work.state->request;
    for (int i = 0; i < work.count; i++) {
        const GatheredColumn &column = work.columns[i];
        const int piece = piece_of(column);
        const unsigned row_pieces = column.stride / piece;
        const unsigned count = piece_count(column, work.batch);
        for (unsigned index = first_index(); index < count; index += index_stride()) {
            const SourceRow row =
                find_row(request, column.source, request.columns[i], index / row_pieces);
            const int channel = index % row_pieces * piece;
            if (column.narrow) {
                gather_packet<Narrow>(column, row, channel, index);
            } else if (piece > 1) {
                gather_packet<float>(column, row, channel, index);
            } else {
                static_cast<float *>(column.result)[index] = value_in(column.source, row, channel);
            }
        }
    }
}

} // namespace
} // namespace nntui_kernels

cudaError_t launch_begin_step(Queue queue, const StepMailbox *mailbox, StepState *state)
{
    static_assert(sizeof(StepRequest) % sizeof(uint64_t) == 0, "a request is copied by words");
    return launch(queue, 1, WARP_LANES, begin_step, mailbox, state);
}

cudaError_t launch_end_step(Queue queue, StepState *state, StepMailbox *mailbox)
{
    return launch(queue, 1, WARP_LANES, end_step, state, mailbox);
}

cudaError_t launch_begin_wait(Queue queue, StepState *state)
{
    return launch(queue, 1, WARP_LANES, begin_wait, state);
}

cudaError_t launch_end_wait(Queue queue, StepState *state)
{
    return launch(queue, 1, 1, end_wait, state);
}

cudaError_t launch_gather(Queue queue, const Gather *gather)
{
    int64_t most = 0;
    for (int i = 0; i < gather->count; i++) {
        most = larger(most, piece_count(gather->columns[i], gather->batch));
    }
    return launch(queue, blocks_for(most), BLOCK_THREADS, gather_batch, *gather);
}
