/* The launchers of the CUDA kernels. Each queues its work and returns at once.
 *
 * Activations and their gradients are rows of channels, of 32 or 16 bits, padded to whole packets
 * of 16 bytes. A kernel writes every lane of its result, and leaves the pad lanes finite.
 * Parameters and their gradients are fp32 and unpadded. Every sum is taken in a fixed order.
 *
 * Shapes are row-major: B samples, T time steps, H by W pixels, C channels, S channels with their
 * padding, V ids, U hidden units. R counts all of a batch's rows: B, B T or B H W. */
#ifndef CUDA_KERNELS_H
#define CUDA_KERNELS_H

#include "base/update.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    PACKET_BYTES = 16,
    STEP_SLOTS = 64,
    MAX_PARTIAL_SUMS = 512,
    MAX_PACKINGS = 92, /* as many as fit among a kernel's arguments */
};

/* Where a kernel runs, and on what type. */
typedef struct {
    cudaStream_t stream;
    bool narrow;     /* activations have 16 bits */
    bool half;       /* which are fp16, and not bf16 */
    bool only_loads; /* a launcher loads its kernels' code, and runs nothing */
} Queue;

typedef struct {
    int rows;     /* R */
    int channels; /* C */
    int stride;   /* S */
} Extent;

/* ---- The frame of a step ---- */

/* What the host asks of one step. */
typedef struct {
    StepInputs inputs;
    const void *columns[MAX_COLUMNS]; /* where each one's values are on the device */
    uint32_t position; /* of the batch in its pass; streaming takes it out of `inputs.order` */
    bool is_rehearsal; /* it leaves no scaler for the next step */
} StepRequest;

typedef struct {
    float loss;   /* a mean */
    float metric; /* a sum */
    float weight;
    float counted;       /* the share of the targets that are not ignored */
    uint32_t number;     /* written last: how many steps have finished, this one included */
    uint64_t started_at; /* nanoseconds */
    uint64_t finished_at;
    uint64_t waited; /* for the other ranks */
    Scaler scaler;
} StepReceipt;

/* In mapped host memory. Step n, counted from 0, uses slot n % STEP_SLOTS. */
typedef struct {
    StepRequest requests[STEP_SLOTS];
    StepReceipt receipts[STEP_SLOTS];
} StepMailbox;

/* In device memory, and zero at first. */
typedef struct {
    StepRequest request; /* whose inputs an update that scales goes on to change */
    Scaler carried_scaler;
    float gradient_factor; /* these two are what such an update has decided */
    bool skips_update;
    uint64_t started_at;
    uint64_t wait_began_at; /* both are 0 in a step that has no such wait */
    uint64_t wait_ended_at;
    float whole_loss; /* this rank's part of the whole batch's mean, until it is summed */
    uint32_t finished_steps;
    int loss_blocks;
    float loss_weight;
    float counted;
    float label_counts[MAX_PARTIAL_SUMS];
    float label_weights[MAX_PARTIAL_SUMS];
    float losses[MAX_PARTIAL_SUMS];
    float metrics[MAX_PARTIAL_SUMS];
    float squares[MAX_PARTIAL_SUMS];
    unsigned tickets[MAX_PARTIAL_SUMS]; /* zero between kernels */
} StepState;

cudaError_t launch_begin_step(Queue queue, const StepMailbox *mailbox, StepState *state);
cudaError_t launch_end_step(Queue queue, StepState *state, StepMailbox *mailbox);

/* Around the wait for the other ranks. The step's loss is then what `whole_loss` comes to hold. */
cudaError_t launch_begin_wait(Queue queue, StepState *state);
cudaError_t launch_end_wait(Queue queue, StepState *state);

typedef struct {
    SampleColumn source; /* whose values are where the step's request says */
    void *result;        /* (R, S); NULL for a column that is not wanted */
    int stride;          /* S, which need not make whole packets of fp32 */
    bool narrow;
} GatheredColumn;

typedef struct {
    const StepState *state;
    int batch;
    int count;
    GatheredColumn columns[MAX_COLUMNS];
} Gather;

cudaError_t launch_gather(Queue queue, const Gather *gather);

typedef struct {
    StepState *state;
    Objective objective;
    Extent extent;
    int rows_per_sample;
    const void *outputs;        /* (R, S) */
    const float *targets;       /* (R) classes, or (R, C) values */
    const float *class_weights; /* (classes), or NULL */
    void *gradient;             /* (R, S); NULL in evaluation, which gives the metric instead */
    float *predictions;         /* (prediction_count); by position in the evaluation */
    int prediction_count;
    TallyCount *tally; /* or NULL */
} LossRows;

cudaError_t launch_loss(Queue queue, const LossRows *loss);

/* Cross-entropy over many classes, for some of a batch's rows. Chunks come in order, and none has
 * more rows than the first. It gives no predictions. */
typedef struct {
    LossRows batch; /* whose outputs and gradient, which may be one, hold only this chunk */
    int first;
    int rows;
    const float *bias; /* (C), which the outputs have yet to gain; or NULL */
} LossChunk;

cudaError_t launch_loss_chunk(Queue queue, const LossChunk *chunk);

typedef struct {
    StepState *state;
    int count; /* a multiple of four */
    bool clips;
    bool scales;         /* it is skipped unless all gradients are finite, as base/scaler.h says */
    bool is_accumulated; /* the gradients are a mean, from which the scale is gone */
    const UpdateSpan *spans; /* (span_count); NULL if the step's rule holds for every parameter */
    int span_count;
    const float *gradients; /* (count) */
    float *parameters;      /* (count) */
    float *moments;         /* (2, count) */
    StepMailbox *mailbox;   /* if the update also does launch_end_step()'s work; else NULL */
} Update;

cudaError_t launch_update(Queue queue, const Update *update);

/* Takes values into a running mean. */
typedef struct {
    int count;            /* a multiple of four */
    const float *share;   /* in device memory */
    const Scaler *scaler; /* likewise, if the values have its scale; else NULL */
    const float *values;  /* (count) */
    float *means;         /* (count) */
} Accumulation;

cudaError_t launch_accumulate(Queue queue, const Accumulation *accumulation);

/* ---- Copies of the weights ---- */

/* A tensor of (rows, taps, columns) and its copy of (padded_rows, taps, padded_columns). */
typedef struct {
    size_t copy_offset;   /* bytes */
    int64_t state_offset; /* floats */
    int rows;
    int taps;
    int columns;
    int padded_rows;
    int padded_columns;
} Packing;

/* One launch for every MAX_PACKINGS tensors. Padding is zero. */
cudaError_t launch_pack(Queue queue, const Packing *packings, int count, const float *state,
                        void *copies);
cudaError_t launch_unpack(Queue queue, const Packing *packings, int count, const void *copies,
                          float *state);

/* ---- Layers ---- */

/* What a sum down the columns of a tensor works with. */
typedef struct {
    float *partials; /* column_scratch_bytes() of them */
    unsigned *tickets;
} ColumnScratch;

size_t column_scratch_bytes(Extent extent, bool narrow);

/* result = activation(source + bias). The result may be the source, and the bias NULL. */
typedef struct {
    Extent extent;
    Curve curve;
    const void *source; /* (R, S) */
    const float *bias;  /* (C) */
    void *result;       /* (R, S) */
} Epilogue;

cudaError_t launch_epilogue(Queue queue, const Epilogue *epilogue);

/* Takes a gradient back through an activation, sums its columns, or does both in one pass. */
typedef struct {
    Extent extent;
    Curve curve;
    const void *gradient; /* (R, S) */
    const void *kept;     /* (R, S); as op_activation_kept() says */
    void *result;         /* (R, S); NULL without an activation */
    float *bias_gradient; /* (C), or NULL */
    float *twin_gradient; /* (C); a second bias with the same gradient, or NULL */
    ColumnScratch scratch;
} EpilogueGradient;

cudaError_t launch_epilogue_gradient(Queue queue, const EpilogueGradient *gradient);

typedef struct {
    Extent extent;
    const StepState *state;
    int stream;
    float rate;
    const void *source; /* (R, S) */
    void *result;       /* (R, S) */
    int per_sample;     /* elements */
} Dropout;

cudaError_t launch_dropout(Queue queue, const Dropout *dropout);

/* All are (R, S). */
cudaError_t launch_add(Queue queue, Extent extent, const void *a, const void *b, void *sum);

/* For gradients of SCALAR_FLOAT, which have no padding. */
cudaError_t launch_add_floats(Queue queue, int count, const float *a, const float *b, float *sum);

typedef struct {
    Extent extent; /* of the rows */
    int length;    /* L, of a row of ids */
    int id_stride;
    int vocabulary;
    int padding_id;   /* whose row gets no gradient; or -1 */
    const float *ids; /* (B T / L, id_stride), of which L are used; fp32 in any precision */
    float *table;     /* (V, C); going backward, its gradient */
    void *rows;       /* (B, T, S); going backward, their gradient */
} Embedding;

cudaError_t launch_embedding(Queue queue, const Embedding *embedding);
cudaError_t launch_embedding_gradient(Queue queue, const Embedding *embedding);

/* Copies a run of channels from each row of one tensor to another's. The run that ends the
 * result's channels zeroes its padding. */
typedef struct {
    int channels;
    const void *source; /* (R, S) of its own extent */
    Extent source_extent;
    int source_channel; /* the run's first */
    void *result;       /* likewise */
    Extent result_extent;
    int result_channel;
} ChannelCopy;

cudaError_t launch_channel_copy(Queue queue, const ChannelCopy *copy);

/* A layer that moves values about. `input` and `output` are the forward pass's. */
typedef struct {
    bool forward;
    int batch;
    Shape input;
    Shape output;
    int input_stride;
    int output_stride;
    Window window;
    Averaging averaging;
    const void *source; /* (B, H, W, S), (B, T, S) or (B, S): the input, or the output's gradient */
    void *result;       /* likewise: the output, or the input's gradient */
    uint16_t *places;   /* like the output: where in its window each maximum was; or NULL */
} Movement;

cudaError_t launch_pool(Queue queue, const Movement *pool);

#ifdef __cplusplus
}
#endif

#endif
