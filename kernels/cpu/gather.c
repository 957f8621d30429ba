/* Collects a batch from the stored samples, converting, scaling and augmenting on the way. */
#include "cpu/families.h"

enum {
    GROUP = 64, /* samples whose places are worked out, and fetched ahead, together */
    LINE_BYTES = 64,
    PREFETCHED_BYTES = 256,
    PIECE_FLOATS = 4,
    MOST_FLOATS_IN_PIECES = 32,
};

/* permutation_at() for a group. One pass over all of them vectorises; the few that land outside
 * the range go round again. */
static void permute(Permutation permutation, uint32_t *values, int count)
{
    int waiting[GROUP];
    uint32_t pending[GROUP];
    for (int i = 0; i < count; i++) {
        waiting[i] = i;
        pending[i] = values[i];
    }

    while (permutation.size > 0 && count > 0) {
#pragma omp simd
        for (int i = 0; i < count; i++) {
            pending[i] = permutation_scramble(permutation, pending[i]);
        }
        int outside = 0;
        for (int i = 0; i < count; i++) {
            values[waiting[i]] = pending[i];
            waiting[outside] = waiting[i];
            pending[outside] = pending[i];
            outside += pending[i] >= permutation.size;
        }
        count = outside;
    }
}

static void choose_samples(const BatchOrder *order, int64_t first, int count, uint32_t *samples)
{
    for (int i = 0; i < count; i++) {
        samples[i] = order->position + (uint32_t)(first + i);
    }
    permute(order->shuffle, samples, count);
    for (int i = 0; i < count; i++) {
        samples[i] += order->first;
    }
    permute(order->split, samples, count);
    for (int i = 0; order->split.listed && i < count; i++) {
        samples[i] = order->split.listed[samples[i]];
    }
}

/* The scale and shift repeat every 12 values, whether there are 1, 2, 3 or 4 channels. */
static void scale_pixels(const SampleColumn *column, const uint8_t *from, float *to)
{
    enum {
        PERIOD = 12 * 4
    };
    float scale[PERIOD];
    float shift[PERIOD];
    for (int i = 0, channel = 0; i < PERIOD; i++) {
        scale[i] = column->stored.scale[channel];
        shift[i] = column->stored.shift[channel];
        channel = channel + 1 == column->shape.channels ? 0 : channel + 1;
    }

    int64_t size = shape_size(column->shape);
    for (int64_t first = 0; first < size; first += PERIOD) {
        int count = (int)smaller(PERIOD, size - first);
#pragma omp simd
        for (int i = 0; i < count; i++) {
            to[first + i] = (float)from[first + i] * scale[i] + shift[i];
        }
    }
}

static void place_image(const SampleColumn *column, const void *sample, Placement placement,
                        float *to)
{
    Shape shape = column->shape;
    for (int y = 0; y < shape.height; y++) {
        for (int x = 0; x < shape.width; x++) {
            for (int channel = 0; channel < shape.channels; channel++) {
                *to++ = column_pixel(column, sample, &placement, y, x, channel);
            }
        }
    }
}

static void copy_rows(const SampleColumn *column, const void *sample, float *to)
{
    for (int row = 0; row < shape_rows(column->shape); row++) {
        for (int channel = 0; channel < column->shape.channels; channel++) {
            *to++ = column_scale(column, column_stored(column, sample, row, channel), channel);
        }
    }
}

static void copy_tokens(const SampleColumn *column, const void *sample, float *to)
{
    int64_t size = shape_size(column->shape);
    for (int64_t position = 0; position < size; position++) {
        to[position] = column_token(column, sample, position);
    }
}

typedef struct {
    int64_t first; /* in the batch */
    int count;
    uint32_t samples[GROUP];
} Group;

/* The same piece of every sample, and then the next; the last may overlap the one before. A loop
 * this short lets the processor wait for many samples at once. */
INLINE void copy_in_pieces(const float *const *samples, int count, int64_t size, const int piece,
                           float *to)
{
    for (int64_t first = 0; first < size; first += piece) {
        int64_t at = smaller(first, size - piece);
        for (int i = 0; i < count; i++) {
            memcpy(to + i * size + at, samples[i] + at, (size_t)piece * sizeof(float));
        }
    }
}

static void copy_floats(const StoredValues *stored, const Group *group, int64_t size, float *to)
{
    const int count = group->count;
    const float *samples[GROUP];
    for (int i = 0; i < count; i++) {
        samples[i] = (const float *)stored->values + group->samples[i] * stored->stride;
    }

    if (size < PIECE_FLOATS) {
        copy_in_pieces(samples, count, size, 1, to);
    } else if (size <= MOST_FLOATS_IN_PIECES) {
        copy_in_pieces(samples, count, size, PIECE_FLOATS, to);
    } else {
        for (int i = 0; i < count; i++) {
            memcpy(to + i * size, samples[i], (size_t)size * sizeof(float));
        }
    }
}

static void fetch_group(const SampleColumn *column, Augmentation augmentation, const Group *group,
                        float *to)
{
    const StoredValues *stored = &column->stored;
    int64_t size = shape_size(column->shape);
    bool in_order = !augmentation_changes(augmentation, column->shape) && !stored->planar;

    if (stored->tokens != TOKENS_NONE) {
        for (int i = 0; i < group->count; i++) {
            copy_tokens(column, column_sample(column, group->samples[i]), to + i * size);
        }
    } else if (in_order && !stored->bytes && !stored->scaled) {
        copy_floats(stored, group, size, to);
    } else if (in_order && stored->bytes && stored->scaled &&
               column->shape.channels <= MAX_PIXEL_CHANNELS) {
        for (int i = 0; i < group->count; i++) {
            scale_pixels(column, column_sample(column, group->samples[i]), to + i * size);
        }
    } else if (column->shape.kind != SHAPE_IMAGE) {
        for (int i = 0; i < group->count; i++) {
            copy_rows(column, column_sample(column, group->samples[i]), to + i * size);
        }
    } else {
        for (int i = 0; i < group->count; i++) {
            Placement placement = augmentation_place(augmentation, (uint32_t)(group->first + i));
            place_image(column, column_sample(column, group->samples[i]), placement, to + i * size);
        }
    }
}

static void prefetch_group(const SampleColumn *column, const Group *group)
{
    int64_t bytes = smaller((int64_t)column_bytes(column, 1), PREFETCHED_BYTES);
    size_t stride = column_offset(column, 1);
    for (int i = 0; i < group->count; i++) {
        const char *sample = (const char *)column->stored.values + group->samples[i] * stride;
        for (int64_t byte = 0; byte < bytes; byte += LINE_BYTES) {
            __builtin_prefetch(sample + byte);
        }
    }
}

static void gather_batch(const Gather *gather)
{
    SampleColumn columns[MAX_COLUMNS];
    float *results[MAX_COLUMNS];
    int wanted = 0;
    for (int i = 0; i < samples_column_count(gather->samples); i++) {
        columns[wanted] = samples_column(gather->samples, i);
        results[wanted] = gather->results[i];
        wanted += gather->results[i] != NULL;
    }

    Group group;
    for (group.first = gather->batch.begin; group.first < gather->batch.end; group.first += GROUP) {
        group.count = (int)smaller(GROUP, gather->batch.end - group.first);
        choose_samples(&gather->inputs->order, group.first, group.count, group.samples);
        for (int i = 0; i < wanted; i++) {
            prefetch_group(&columns[i], &group);
        }
        for (int i = 0; i < wanted; i++) {
            fetch_group(&columns[i], gather->inputs->augmentation, &group, results[i]);
            results[i] += group.count * shape_size(columns[i].shape);
        }
    }
}

const GatherKernels gather_kernels = {gather_batch};
