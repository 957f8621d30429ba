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

/* One input's values, for all of a part's samples. */
typedef struct {
    const void *values;
    int64_t stride; /* elements between samples; less than a sample when windows overlap */
    bool bytes;     /* they are uint8_t, not float */
    bool planar;    /* stored channel by channel, not pixel by pixel */
    bool scaled;    /* value = stored * scale + shift; channels past the last entry use the first */
    float scale[MAX_PIXEL_CHANNELS];
    float shift[MAX_PIXEL_CHANNELS];
} StoredValues;

typedef struct {
    StoredValues inputs[MAX_INPUTS];
    const float *targets;                   /* with channels last, as the loss takes them */
    float target_black[MAX_PIXEL_CHANNELS]; /* for images of values: what a crop fills them with */
    int64_t count;
    Task task;
} Samples;

/* An input or the targets, with all that it takes to gather them. */
typedef struct {
    StoredValues stored;
    Shape shape;
    float outside[MAX_PIXEL_CHANNELS]; /* what the model sees where a crop leaves the image */
} SampleColumn;

static inline int samples_column_count(const Samples *samples)
{
    return task_input_count(&samples->task) + 1;
}

/* The inputs come first, and the targets last. */
static inline SampleColumn samples_column(const Samples *samples, int index)
{
    const Task *task = &samples->task;
    bool is_input = index < task_input_count(task);
    StoredValues targets = {
        samples->targets, shape_size(task->target), false, false, false, {0}, {0}};
    SampleColumn column = {is_input ? samples->inputs[index] : targets,
                           is_input ? task_input(task, index).shape : task->target,
                           {0}};
    for (int i = 0; i < MAX_PIXEL_CHANNELS; i++) {
        float input = column.stored.scaled ? column.stored.shift[i] : 0;
        float target = task->classes > 0 ? (float)IGNORED_LABEL : samples->target_black[i];
        column.outside[i] = is_input ? input : target;
    }
    return column;
}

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

/* Random changes to training images. All of a sample's images move together, its targets too. */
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

PORTABLE bool augmentation_moves(Augmentation augmentation, Shape shape)
{
    return shape.kind == SHAPE_IMAGE && (augmentation.crop > 0 || augmentation.flip);
}

PORTABLE size_t stored_element_bytes(const StoredValues *stored)
{
    return stored->bytes ? sizeof(uint8_t) : sizeof(float);
}

/* How many bytes into a column's values a sample starts. */
PORTABLE size_t column_offset(const SampleColumn *column, int64_t sample)
{
    return (size_t)(sample * column->stored.stride) * stored_element_bytes(&column->stored);
}

/* The value that the model sees at one row and channel of the sample that is stored at `sample`. */
PORTABLE float column_value(const SampleColumn *column, const void *sample, Placement placement,
                            int row, int channel)
{
    const StoredValues *stored = &column->stored;
    Shape shape = column->shape;
    int entry = channel < MAX_PIXEL_CHANNELS ? channel : 0;
    int64_t pixel = row;
    if (shape.kind == SHAPE_IMAGE) {
        int y = row / shape.width + placement.down;
        int x = row % shape.width;
        x = (placement.mirrored ? shape.width - 1 - x : x) + placement.right;
        if (y < 0 || y >= shape.height || x < 0 || x >= shape.width) {
            return column->outside[entry];
        }
        pixel = (int64_t)y * shape.width + x;
    }

    int64_t at =
        stored->planar ? channel * shape_rows(shape) + pixel : pixel * shape.channels + channel;
    float value =
        stored->bytes ? (float)((const uint8_t *)sample)[at] : ((const float *)sample)[at];
    return stored->scaled ? value * stored->scale[entry] + stored->shift[entry] : value;
}

/* Where a sample is stored on the host. */
static inline const void *column_sample(const SampleColumn *column, int64_t sample)
{
    return (const char *)column->stored.values + column_offset(column, sample);
}

/* Of so many samples in a row. */
static inline size_t column_bytes(const SampleColumn *column, int64_t count)
{
    size_t last = (size_t)shape_size(column->shape) * stored_element_bytes(&column->stored);
    return count > 0 ? column_offset(column, count - 1) + last : 0;
}

/* These two are of the first input. */
static inline float samples_value(const Samples *samples, int64_t sample, Placement placement,
                                  int row, int channel)
{
    SampleColumn column = samples_column(samples, 0);
    return column_value(&column, column_sample(&column, sample), placement, row, channel);
}

static inline size_t samples_input_bytes(const Samples *samples)
{
    SampleColumn column = samples_column(samples, 0);
    return column_bytes(&column, samples->count);
}

static inline size_t samples_target_bytes(const Samples *samples)
{
    return (size_t)(samples->count * shape_size(samples->task.target)) * sizeof(float);
}

/* Of all columns. */
static inline size_t samples_bytes(const Samples *samples)
{
    size_t bytes = 0;
    for (int i = 0; i < samples_column_count(samples); i++) {
        SampleColumn column = samples_column(samples, i);
        bytes += column_bytes(&column, samples->count);
    }
    return bytes;
}

#endif
