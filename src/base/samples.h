/* Samples as they are stored, and the rule that picks a batch from them.
 *
 * Host and device share these definitions, which is why the back ends see the same batches. */
#ifndef BASE_SAMPLES_H
#define BASE_SAMPLES_H

#include "base/random.h"
#include "base/task.h"

enum {
    MAX_PIXEL_CHANNELS = 4,
    MAX_COLUMNS = MAX_INPUTS + 1, /* the inputs, and then the targets */
};

#define MAX_SAMPLES ((int64_t)2000000000)

/* A dataset has a training part and may have a held-out one. */
typedef enum {
    PART_TRAIN,
    PART_HELD_OUT,
    PART_COUNT,
} Part;

typedef struct {
    const void *inputs;
    const float *targets;
    int64_t count;
    int64_t stride; /* elements between samples; less than a sample when windows overlap */
    Task task;
    bool bytes;  /* inputs are uint8_t, not float */
    bool planar; /* stored channel by channel, not pixel by pixel */
    bool scaled; /* value = stored * scale + shift; channels past the last entry use the first */
    float scale[MAX_PIXEL_CHANNELS];
    float shift[MAX_PIXEL_CHANNELS];
} Samples;

/* Ids are checked when they are loaded. This keeps any other number from reaching past a table. */
PORTABLE int64_t id_within(float id, int64_t vocabulary)
{
    return id >= 0 && id < (float)vocabulary ? (int64_t)id : 0;
}

/* Sample `i` of a batch is split(first + shuffle(position + i)). */
typedef struct {
    Permutation shuffle;
    Permutation split;
    uint32_t first;
    uint32_t position;
} BatchOrder;

PORTABLE uint32_t batch_sample(const BatchOrder *order, uint32_t index)
{
    uint32_t member = permutation_at(order->shuffle, order->position + index);
    return permutation_at(order->split, order->first + member);
}

/* Random changes to training images. */
typedef struct {
    int crop;  /* shift by up to this many pixels each way, filling with black */
    bool flip; /* mirror half of the images left to right */
    uint32_t key;
} Augmentation;

typedef struct {
    int down;
    int right;
    bool mirrored;
} Placement;

PORTABLE Placement augmentation_place(Augmentation augmentation, uint32_t index)
{
    uint32_t span = 2 * (uint32_t)augmentation.crop + 1;
    Placement placement;
    placement.down = (int)(random_bits(augmentation.key, 3 * index) % span) - augmentation.crop;
    placement.right =
        (int)(random_bits(augmentation.key, 3 * index + 1) % span) - augmentation.crop;
    placement.mirrored = augmentation.flip && (random_bits(augmentation.key, 3 * index + 2) & 1);
    return placement;
}

/* The value that the model sees at one row and channel of a sample. */
PORTABLE float samples_value(const Samples *samples, int64_t sample, Placement placement, int row,
                             int channel)
{
    Shape shape = samples->task.input;
    int y = row / shape.width + placement.down;
    int x = row % shape.width;
    x = (placement.mirrored ? shape.width - 1 - x : x) + placement.right;

    float value = 0;
    if (y >= 0 && y < shape.height && x >= 0 && x < shape.width) {
        int64_t pixel = (int64_t)y * shape.width + x;
        int64_t at =
            sample * samples->stride + (samples->planar ? channel * shape_rows(shape) + pixel
                                                        : pixel * shape.channels + channel);
        value = samples->bytes ? (float)((const uint8_t *)samples->inputs)[at]
                               : ((const float *)samples->inputs)[at];
    }

    int entry = channel < MAX_PIXEL_CHANNELS ? channel : 0;
    return samples->scaled ? value * samples->scale[entry] + samples->shift[entry] : value;
}

PORTABLE size_t samples_element_bytes(const Samples *samples)
{
    return samples->bytes ? sizeof(uint8_t) : sizeof(float);
}

PORTABLE size_t samples_input_bytes(const Samples *samples)
{
    if (samples->count == 0) {
        return 0;
    }
    int64_t elements = (samples->count - 1) * samples->stride + shape_size(samples->task.input);
    return (size_t)elements * samples_element_bytes(samples);
}

PORTABLE size_t samples_target_bytes(const Samples *samples)
{
    return (size_t)(samples->count * shape_size(samples->task.target)) * sizeof(float);
}

#endif
