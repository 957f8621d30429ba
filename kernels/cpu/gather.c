/* Collects a batch from the stored samples, converting, scaling and augmenting on the way. */
#include "cpu/families.h"

enum {
    GROUP = 64, /* samples whose places are worked out, and fetched ahead, together */
    LINE_BYTES = 64,
    PREFETCHED_BYTES = 256,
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
}

INLINE void copy_floats(const float *from, float *to, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        store_some(to + i, load_some(from + i, count - i), count - i);
    }
}

/* The scale and shift repeat every 12 values, whether there are 1, 2, 3 or 4 channels. */
static void scale_pixels(const Samples *samples, const uint8_t *from, float *to)
{
    enum {
        PERIOD = 12 * 4
    };
    float scale[PERIOD];
    float shift[PERIOD];
    for (int i = 0, channel = 0; i < PERIOD; i++) {
        scale[i] = samples->scale[channel];
        shift[i] = samples->shift[channel];
        channel = channel + 1 == samples->task.input.channels ? 0 : channel + 1;
    }

    int64_t size = shape_size(samples->task.input);
    for (int64_t first = 0; first < size; first += PERIOD) {
        int count = (int)smaller(PERIOD, size - first);
#pragma omp simd
        for (int i = 0; i < count; i++) {
            to[first + i] = (float)from[first + i] * scale[i] + shift[i];
        }
    }
}

static void fetch_sample(const Gather *gather, int64_t sample, int64_t index, float *to)
{
    const Samples *samples = gather->samples;
    Shape shape = samples->task.input;
    Augmentation augmentation = gather->inputs->augmentation;
    bool in_order = augmentation.crop == 0 && !augmentation.flip && !samples->planar;

    if (in_order && !samples->bytes && !samples->scaled) {
        copy_floats((const float *)samples->inputs + sample * samples->stride, to,
                    shape_size(shape));
    } else if (in_order && samples->bytes && samples->scaled &&
               shape.channels <= MAX_PIXEL_CHANNELS) {
        scale_pixels(samples, (const uint8_t *)samples->inputs + sample * samples->stride, to);
    } else {
        Placement placement = augmentation_place(augmentation, (uint32_t)index);
        for (int row = 0; row < shape_rows(shape); row++) {
            for (int channel = 0; channel < shape.channels; channel++) {
                *to++ = samples_value(samples, sample, placement, row, channel);
            }
        }
    }
}

static void prefetch_samples(const Samples *samples, const uint32_t *chosen, int count)
{
    size_t element = samples_element_bytes(samples);
    int64_t bytes = smaller(shape_size(samples->task.input) * (int64_t)element, PREFETCHED_BYTES);
    for (int i = 0; i < count; i++) {
        const char *input = (const char *)samples->inputs + chosen[i] * samples->stride * element;
        for (int64_t byte = 0; byte < bytes; byte += LINE_BYTES) {
            __builtin_prefetch(input + byte);
        }
        __builtin_prefetch(samples->targets + chosen[i] * shape_size(samples->task.target));
    }
}

static void gather_batch(const Gather *gather)
{
    const Samples *samples = gather->samples;
    int64_t input_size = shape_size(samples->task.input);
    int64_t target_size = shape_size(samples->task.target);

    for (int64_t first = gather->batch.begin; first < gather->batch.end; first += GROUP) {
        uint32_t chosen[GROUP];
        int count = (int)smaller(GROUP, gather->batch.end - first);
        choose_samples(&gather->inputs->order, first, count, chosen);
        prefetch_samples(samples, chosen, count);

        for (int i = 0; i < count; i++) {
            int64_t place = first + i - gather->batch.begin;
            fetch_sample(gather, chosen[i], first + i, gather->values + place * input_size);
            copy_floats(samples->targets + chosen[i] * target_size,
                        gather->targets + place * target_size, target_size);
        }
    }
}

const GatherKernels gather_kernels = {gather_batch};
