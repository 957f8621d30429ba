/* Matrices of one shape go through cuBLAS's batched products together, in the step's precision. */
#include "backend/cuda/muon.h"

#include "cuda/muon.h"
#include "program/arena.h"

enum {
    /* Of one batch, unless a single matrix has more values. */
    MOST_VALUES = 1 << 25,
    MOST_MATRICES = 1024,
};

/* M neighbours among the layout's matrices, whose shorter side is N. */
typedef struct {
    int count;     /* M */
    Extent extent; /* of one matrix */
    Extent square; /* of one Gram matrix */

    /* Offsets into the workspace. */
    size_t copies[2]; /* (M, R, S); each step reads one and writes the other */
    size_t grams;     /* (M, N, S) */
    size_t squares;   /* (M, N, S), in fp32 */
    size_t sums;      /* (M, MUON_PARTIAL_SUMS) */
    size_t bytes;
} Batch;

static int64_t elements_of(Extent extent)
{
    return (int64_t)extent.rows * extent.stride;
}

static int count_batch(const UpdateLayout *layout, int first)
{
    const HiddenMatrix *matrices = layout->matrices + first;
    int64_t fitting = clamped(MOST_VALUES / hidden_matrix_size(*matrices), 1, MOST_MATRICES);
    int count = 1;
    while (count < smaller(fitting, layout->matrix_count - first) &&
           matrices[count].rows == matrices->rows && matrices[count].columns == matrices->columns) {
        count++;
    }
    return count;
}

static Batch batch_at(const Context *context, const UpdateLayout *layout, int first)
{
    Storage storage = context->program->storage;
    HiddenMatrix matrix = layout->matrices[first];
    int order = hidden_matrix_order(matrix);
    Batch batch = {
        .count = count_batch(layout, first),
        .extent = {matrix.rows, matrix.columns,
                   (int)round_up(matrix.columns, storage.channel_multiple)},
        .square = {order, order, (int)round_up(order, storage.channel_multiple)},
    };
    size_t values = (size_t)(batch.count * elements_of(batch.extent));
    size_t gram_values = (size_t)(batch.count * elements_of(batch.square));
    for (int i = 0; i < COUNT_OF(batch.copies); i++) {
        batch.copies[i] = arena_take(&batch.bytes, values * (size_t)storage.element_bytes);
    }
    batch.grams = arena_take(&batch.bytes, gram_values * (size_t)storage.element_bytes);
    batch.squares = arena_take(&batch.bytes, gram_values * sizeof(float));
    batch.sums = arena_take(&batch.bytes, (size_t)batch.count * MUON_PARTIAL_SUMS * sizeof(float));
    return batch;
}

size_t muon_bytes_needed(const Context *context, const UpdateLayout *layout)
{
    int64_t most = 0;
    for (int first = 0; first < layout->matrix_count; first += count_batch(layout, first)) {
        most = larger(most, (int64_t)batch_at(context, layout, first).bytes);
    }
    return (size_t)most;
}

/* A batch's matrices as one side of its products. */
typedef struct {
    char *data;
    Extent extent;
    bool transposed;
    bool is_fp32; /* in any precision */
} Side;

static bool multiply(const Context *context, const Batch *batch, Side left, Side right, Side result)
{
    Gemm gemm = {
        .precision = context->program->key.precision,
        .rows = result.extent.rows,
        .columns = result.extent.channels,
        .depth = left.transposed ? left.extent.rows : left.extent.channels,
        .left = {left.data, left.extent.stride, left.transposed},
        .right = {right.data, right.extent.stride, right.transposed},
        .result = result.data,
        .result_stride = result.extent.stride,
        .result_is_fp32 = result.is_fp32,
    };
    GemmBatch steps = {batch->count, elements_of(left.extent), elements_of(right.extent),
                       elements_of(result.extent)};
    return gpu_multiply_batch(context->gpu, &gemm, steps, context->error);
}

/* A tall matrix has its factors the other way round, which spares transposing it. */
static bool iterate(const Context *context, const Batch *batch, char *workspace, int step)
{
    bool is_tall = batch->extent.rows > batch->extent.channels;
    Side current = {workspace + batch->copies[step % 2], .extent = batch->extent};
    Side transposed = {current.data, batch->extent, .transposed = true};
    Side next = {workspace + batch->copies[(step + 1) % 2], .extent = batch->extent};
    Side gram = {workspace + batch->grams, .extent = batch->square};
    Side square = {workspace + batch->squares, batch->square, .is_fp32 = true};
    MuonPolynomial polynomial = {batch->square, gram.data, (const float *)square.data};
    polynomial.extent.rows *= batch->count;

    return multiply(context, batch, is_tall ? transposed : current, is_tall ? current : transposed,
                    gram) &&
           multiply(context, batch, gram, gram, square) &&
           CUDA_CALL(context->error, launch_muon_polynomial(context->queue, &polynomial)) &&
           multiply(context, batch, is_tall ? current : gram, is_tall ? gram : current, next);
}

static bool queue_batch(const Context *context, const Batch *batch, const HiddenMatrix *matrices,
                        char *workspace)
{
    float *const *buffers = context->state->buffers;
    MuonMatrices work = {
        .state = context->step_state,
        .matrices = matrices,
        .count = batch->count,
        .extent = batch->extent,
        .directions = buffers[STATE_OPTIMIZER] + context->program->model->store.trainable_floats,
        .parameters = buffers[STATE_PARAMETERS],
        .squares = (float *)(workspace + batch->sums),
        .copies = workspace + batch->copies[0],
    };
    bool going = CUDA_CALL(context->error, launch_muon_start(context->queue, &work));
    for (int step = 0; going && step < MUON_STEPS; step++) {
        going = iterate(context, batch, workspace, step);
    }
    work.copies = workspace + batch->copies[MUON_STEPS % 2];
    return going && CUDA_CALL(context->error, launch_muon_finish(context->queue, &work));
}

bool muon_queue_moves(const Context *context, const UpdateLayout *layout,
                      const HiddenMatrix *matrices, char *workspace)
{
    bool going = true;
    for (int first = 0; going && first < layout->matrix_count;) {
        Batch batch = batch_at(context, layout, first);
        going = queue_batch(context, &batch, matrices + first, workspace);
        first += batch.count;
    }
    return going;
}
