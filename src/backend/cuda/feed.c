#include "backend/cuda/feed.h"

#include <string.h>

/* The samples may take this share of what the state leaves free; the rest is for activations. */
#define RESIDENT_SHARE 0.6

static void *upload(const Gpu *gpu, const void *values, size_t bytes, Error *error)
{
    void *copy = gpu_allocate(bytes, "the dataset", error);
    if (copy && !gpu_copy(gpu, copy, values, bytes, cudaMemcpyHostToDevice, error)) {
        cudaFree(copy);
        return NULL;
    }
    return copy;
}

/* The device's documents point into the device's copy of their tokens. */
static void *upload_documents(const Gpu *gpu, const Samples *samples, const uint32_t *tokens,
                              Error *error)
{
    Block block;
    if (!block_allocate(&block, samples_input_bytes(samples), "the dataset", error)) {
        return NULL;
    }
    const Document *originals = samples->inputs[0].values;
    Document *documents = block.data;
    for (int64_t i = 0; i < samples->count; i++) {
        documents[i] = originals[i];
        documents[i].tokens = tokens + (originals[i].tokens - samples->document_tokens);
    }
    void *copy = upload(gpu, documents, samples_input_bytes(samples), error);
    block_free(&block);
    return copy;
}

/* Targets that are tokens lie among the inputs. */
static int count_stored_columns(const Samples *samples)
{
    return samples_are_tokens(samples) ? 1 : samples_column_count(samples);
}

static bool upload_part(Feed *feed, Part part, Error *error)
{
    const Samples *samples = &feed->workload->parts[part];
    void **columns = feed->resident[part];
    if (samples->listed_order) {
        size_t bytes = (size_t)samples->count * sizeof *samples->listed_order;
        feed->listed_order[part] = upload(feed->gpu, samples->listed_order, bytes, error);
        if (!feed->listed_order[part]) {
            return false;
        }
    }
    if (samples->document_tokens) {
        uint32_t *tokens =
            upload(feed->gpu, samples->document_tokens, samples->document_bytes, error);
        feed->document_tokens[part] = tokens;
        columns[0] = tokens ? upload_documents(feed->gpu, samples, tokens, error) : NULL;
        return columns[0] != NULL;
    }
    for (int i = 0; i < count_stored_columns(samples); i++) {
        SampleColumn column = samples_column(samples, i);
        columns[i] =
            upload(feed->gpu, column.stored.values, column_bytes(&column, samples->count), error);
        if (!columns[i]) {
            return false;
        }
    }
    return true;
}

static bool upload_parts(Feed *feed, Error *error)
{
    for (int part = 0; part < PART_COUNT; part++) {
        if (feed->workload->parts[part].count == 0) {
            continue;
        }
        if (!progress_report(feed->progress, "copying the samples to the GPU",
                             (double)part / PART_COUNT, error) ||
            !upload_part(feed, (Part)part, error)) {
            return false;
        }
    }
    return true;
}

static size_t resident_bytes(const Feed *feed)
{
    return samples_bytes(&feed->workload->parts[PART_TRAIN]) +
           samples_bytes(&feed->workload->parts[PART_HELD_OUT]);
}

static void free_parts(Feed *feed)
{
    for (int part = 0; part < PART_COUNT; part++) {
        for (int i = 0; i < MAX_COLUMNS; i++) {
            cudaFree(feed->resident[part][i]);
            feed->resident[part][i] = NULL;
        }
        cudaFree(feed->document_tokens[part]);
        feed->document_tokens[part] = NULL;
        cudaFree(feed->listed_order[part]);
        feed->listed_order[part] = NULL;
    }
}

static bool is_resident(const Feed *feed)
{
    return feed->resident[PART_TRAIN][0] || feed->resident[PART_HELD_OUT][0];
}

static bool make_resident(Feed *feed, Error *error)
{
    if (!upload_parts(feed, error)) {
        free_parts(feed);
        return false;
    }
    feed->bytes += resident_bytes(feed);
    return true;
}

static void end_residence(Feed *feed)
{
    if (is_resident(feed)) {
        free_parts(feed);
        feed->bytes -= resident_bytes(feed);
        feed->moves++;
    }
}

bool feed_load(Feed *feed, const Gpu *gpu, const Workload *workload, const Progress *progress,
               Error *error)
{
    *feed = (Feed){.gpu = gpu, .workload = workload, .progress = progress};
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    if (!CUDA_CALL(error, cudaMemGetInfo(&free_bytes, &total_bytes))) {
        return false;
    }
    bool fits = (double)resident_bytes(feed) <= RESIDENT_SHARE * (double)free_bytes;
    if (fits && (feed->workload->streams || make_resident(feed, error))) {
        return true;
    }
    feed->must_stream = true;
    return !fits || error->kind == ERROR_MEMORY;
}

/* Streamed samples never overlap, and documents come padded. */
SampleColumn feed_column(const Workload *workload, const ProgramKey *key, int index)
{
    SampleColumn column = samples_column(&workload->parts[key->part], index);
    column.stored.values = NULL;
    if (key->streams) {
        StoredValues *stored = &column.stored;
        stored->tokens = stored->tokens == TOKENS_DOCUMENTS ? TOKENS_UINT32 : stored->tokens;
        stored->stride = column_elements(&column);
    }
    return column;
}

/* A batch as it is staged: one column after another. */
typedef struct {
    size_t offsets[MAX_COLUMNS];
    size_t bytes;
} StagedBatch;

static StagedBatch staged_batch(const Feed *feed, const ProgramKey *key)
{
    StagedBatch staged = {.bytes = 0};
    for (int i = 0; i < count_stored_columns(&feed->workload->parts[key->part]); i++) {
        SampleColumn column = feed_column(feed->workload, key, i);
        staged.offsets[i] = (size_t)round_up((int64_t)staged.bytes, PACKET_BYTES);
        staged.bytes = staged.offsets[i] + column_bytes(&column, key->batch);
    }
    return staged;
}

static void free_staging(Feed *feed, Staging *staging)
{
    if (staging->pinned) {
        cudaFreeHost(staging->pinned);
    }
    cudaFree(staging->device);
    feed->bytes -= staging->bytes;
    *staging = (Staging){.copied = staging->copied};
}

static bool grow_staging(Feed *feed, Staging *staging, const ProgramKey *key, Error *error)
{
    size_t bytes = staged_batch(feed, key).bytes;
    Label purpose = text_label("streaming batch size %s", text_count(key->batch).text);
    free_staging(feed, staging);
    feed->moves++;
    staging->pinned = gpu_allocate_pinned(bytes, purpose.text, error);
    staging->device = staging->pinned ? gpu_allocate(bytes, purpose.text, error) : NULL;
    staging->bytes = staging->device ? bytes : 0;
    feed->bytes += staging->bytes;
    return staging->device &&
           (staging->copied ||
            CUDA_CALL(error, cudaEventCreateWithFlags(&staging->copied, cudaEventDisableTiming)));
}

static void end_streaming(Feed *feed)
{
    for (int slot = 0; slot < STAGING_SLOTS; slot++) {
        feed->moves += feed->staging[slot].bytes > 0;
        free_staging(feed, &feed->staging[slot]);
    }
}

bool feed_reserve(Feed *feed, const ProgramKey *key, Error *error)
{
    if (key->purpose == PURPOSE_UPDATE) {
        return true;
    }
    if (!key->streams) {
        end_streaming(feed);
        return is_resident(feed) || make_resident(feed, error);
    }

    end_residence(feed);
    size_t bytes = staged_batch(feed, key).bytes;
    for (int slot = 0; slot < STAGING_SLOTS; slot++) {
        Staging *staging = &feed->staging[slot];
        if (staging->bytes < bytes && !grow_staging(feed, staging, key, error)) {
            return false;
        }
    }
    return true;
}

static void stage_sample(const SampleColumn *column, const void *sample, uint32_t member,
                         void *staged)
{
    if (column->stored.tokens != TOKENS_DOCUMENTS) {
        size_t bytes = column_bytes(column, 1);
        memcpy((char *)staged + member * bytes, sample, bytes);
        return;
    }
    int64_t length = shape_size(column->shape) + 1;
    uint32_t *padded = (uint32_t *)staged + member * length;
    for (int64_t position = 0; position < length; position++) {
        padded[position] = stored_token(TOKENS_DOCUMENTS, sample, position);
    }
}

static void gather_on_host(const Samples *samples, const BatchOrder *order, int batch,
                           const StagedBatch *staged, char *pinned)
{
    int count = count_stored_columns(samples);
    SampleColumn columns[MAX_COLUMNS];
    for (int i = 0; i < count; i++) {
        columns[i] = samples_column(samples, i);
    }
    for (uint32_t member = 0; member < (uint32_t)batch; member++) {
        uint32_t sample = batch_sample(order, member);
        for (int i = 0; i < count; i++) {
            stage_sample(&columns[i], column_sample(&columns[i], sample), member,
                         pinned + staged->offsets[i]);
        }
    }
}

static bool stream_batch(Feed *feed, const ProgramKey *key, const Flight *flight,
                         StepRequest *request, Error *error)
{
    Staging *staging = &feed->staging[flight->submitted % STAGING_SLOTS];
    bool awaits_reader =
        staging->in_use && staging->step != flight->submitted; /* else its launch failed */
    if (awaits_reader && !flight_await(flight, staging->step, error)) {
        return false;
    }

    const Samples *samples = &feed->workload->parts[key->part];
    StagedBatch staged = staged_batch(feed, key);
    gather_on_host(samples, &request->inputs.order, key->batch, &staged, staging->pinned);
    for (int i = 0; i < count_stored_columns(samples); i++) {
        request->columns[i] = staging->device + staged.offsets[i];
    }
    request->inputs.order = (BatchOrder){0};
    staging->in_use = true;
    staging->step = flight->submitted;

    return CUDA_CALL(error, cudaMemcpyAsync(staging->device, staging->pinned, staged.bytes,
                                            cudaMemcpyHostToDevice, feed->gpu->copy_stream)) &&
           CUDA_CALL(error, cudaEventRecord(staging->copied, feed->gpu->copy_stream)) &&
           CUDA_CALL(error, cudaStreamWaitEvent(feed->gpu->stream, staging->copied, 0));
}

bool feed_batch(Feed *feed, const ProgramKey *key, const Flight *flight, StepRequest *request,
                Error *error)
{
    if (!key->streams) {
        memcpy(request->columns, feed->resident[key->part], sizeof request->columns);
        Permutation *split = &request->inputs.order.split;
        split->listed = split->listed ? feed->listed_order[key->part] : NULL;
    } else if (!stream_batch(feed, key, flight, request, error)) {
        return false;
    }
    if (samples_are_tokens(&feed->workload->parts[key->part])) {
        request->columns[1] = request->columns[0];
    }
    return true;
}

void feed_free(Feed *feed)
{
    free_parts(feed);
    end_streaming(feed);
    for (int slot = 0; slot < STAGING_SLOTS; slot++) {
        if (feed->staging[slot].copied) {
            cudaEventDestroy(feed->staging[slot].copied);
        }
    }
}
