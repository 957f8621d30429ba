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

/* A sample of text is one token longer than its context. The model is given all but the last, and
 * the targets are all but the first, so that one array holds both. */
typedef enum {
    TOKENS_NONE,
    TOKENS_UINT8,
    TOKENS_UINT16,
    TOKENS_UINT32,    /* which may be marked UNCOUNTED_TOKEN */
    TOKENS_DOCUMENTS, /* each value is a Document */
} TokenType;

/* A bit in a token that the model reads, but is not asked to predict. Padding is nothing else. */
#define UNCOUNTED_TOKEN 0x80000000U

/* A sample of text that may be shorter than the others, and is padded as it is gathered. */
typedef struct {
    const uint32_t *tokens; /* as TOKENS_UINT32 */
    int32_t length;
    int32_t counted; /* among its targets */
} Document;

/* One input's values, for all of a part's samples. */
typedef struct {
    const void *values;
    int64_t stride; /* elements between samples; less than a sample when windows overlap */
    bool bytes;     /* they are uint8_t, not float */
    bool planar;    /* stored channel by channel, not pixel by pixel */
    bool scaled;    /* value = stored * scale + shift; channels past the last entry use the first */
    float scale[MAX_PIXEL_CHANNELS];
    float shift[MAX_PIXEL_CHANNELS];
    TokenType tokens; /* for text, to which only `values` and `stride` apply besides */
} StoredValues;

typedef struct {
    StoredValues inputs[MAX_INPUTS];
    const float *targets; /* with channels last, as the loss takes them; NULL if they are tokens */
    float target_black[MAX_PIXEL_CHANNELS]; /* for images of values: what a crop fills them with */
    int64_t count;
    Task task;
    const uint32_t *document_tokens; /* the array that every Document points into; or NULL */
    size_t document_bytes;           /* its size */
} Samples;

/* An input or the targets, with all that it takes to gather them. */
typedef struct {
    StoredValues stored;
    Shape shape;
    float outside[MAX_PIXEL_CHANNELS]; /* what the model sees where a crop leaves the image */
    bool is_targets;
} SampleColumn;

static inline bool samples_are_tokens(const Samples *samples)
{
    return samples->inputs[0].tokens != TOKENS_NONE;
}

static inline int samples_column_count(const Samples *samples)
{
    return task_input_count(&samples->task) + 1;
}

/* The inputs come first, and the targets last. */
static inline SampleColumn samples_column(const Samples *samples, int index)
{
    const Task *task = &samples->task;
    bool is_input = index < task_input_count(task);
    StoredValues floats = {
        samples->targets, shape_size(task->target), false, false, false, {0}, {0}, TOKENS_NONE};
    const StoredValues *targets = samples_are_tokens(samples) ? &samples->inputs[0] : &floats;
    SampleColumn column = {is_input ? samples->inputs[index] : *targets,
                           is_input ? task_input(task, index).shape : task->target,
                           {0},
                           !is_input};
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
    uint32_t first; /* sample's place in the whole batch */
} Augmentation;

typedef struct {
    int down;
    int right;
    bool mirrored;
} Placement;

PORTABLE Placement augmentation_place(Augmentation augmentation, uint32_t index)
{
    index += augmentation.first;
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
    switch (stored->tokens) {
    case TOKENS_UINT8:
        return sizeof(uint8_t);
    case TOKENS_UINT16:
        return sizeof(uint16_t);
    case TOKENS_UINT32:
        return sizeof(uint32_t);
    case TOKENS_DOCUMENTS:
        return sizeof(Document);
    default:
        return stored->bytes ? sizeof(uint8_t) : sizeof(float);
    }
}

/* How many bytes into a column's values a sample starts. */
PORTABLE size_t column_offset(const SampleColumn *column, int64_t sample)
{
    return (size_t)(sample * column->stored.stride) * stored_element_bytes(&column->stored);
}

PORTABLE uint32_t stored_token(TokenType type, const void *sample, int64_t position)
{
    if (type == TOKENS_DOCUMENTS) {
        const Document *document = (const Document *)sample;
        return position < document->length ? document->tokens[position] : UNCOUNTED_TOKEN;
    }
    if (type == TOKENS_UINT32) {
        return ((const uint32_t *)sample)[position];
    }
    return type == TOKENS_UINT16 ? ((const uint16_t *)sample)[position]
                                 : ((const uint8_t *)sample)[position];
}

/* column_value() for text. */
PORTABLE float column_token(const SampleColumn *column, const void *sample, int64_t position)
{
    if (!column->is_targets) {
        return (float)(stored_token(column->stored.tokens, sample, position) & ~UNCOUNTED_TOKEN);
    }
    uint32_t next = stored_token(column->stored.tokens, sample, position + 1);
    return next & UNCOUNTED_TOKEN ? (float)IGNORED_LABEL : (float)next;
}

/* column_value() for all else. */
PORTABLE float column_number(const SampleColumn *column, const void *sample, Placement placement,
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

/* The value that the model sees at one row and channel of the sample that is stored at `sample`. */
PORTABLE float column_value(const SampleColumn *column, const void *sample, Placement placement,
                            int row, int channel)
{
    return column->stored.tokens != TOKENS_NONE
               ? column_token(column, sample, (int64_t)row * column->shape.channels + channel)
               : column_number(column, sample, placement, row, channel);
}

/* Where a sample is stored on the host. */
static inline const void *column_sample(const SampleColumn *column, int64_t sample)
{
    return (const char *)column->stored.values + column_offset(column, sample);
}

/* That one sample is stored as. */
static inline int64_t column_elements(const SampleColumn *column)
{
    if (column->stored.tokens == TOKENS_DOCUMENTS) {
        return 1;
    }
    return shape_size(column->shape) + (column->stored.tokens != TOKENS_NONE);
}

/* Of so many samples in a row. */
static inline size_t column_bytes(const SampleColumn *column, int64_t count)
{
    size_t last = (size_t)column_elements(column) * stored_element_bytes(&column->stored);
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

/* Tokens take no room as targets. */
static inline size_t samples_target_bytes(const Samples *samples)
{
    int64_t floats = samples_are_tokens(samples) ? 0 : shape_size(samples->task.target);
    return (size_t)(samples->count * floats) * sizeof(float);
}

/* Of all columns. */
static inline size_t samples_bytes(const Samples *samples)
{
    size_t bytes = samples_target_bytes(samples) + samples->document_bytes;
    for (int i = 0; i < task_input_count(&samples->task); i++) {
        SampleColumn column = samples_column(samples, i);
        bytes += column_bytes(&column, samples->count);
    }
    return bytes;
}

#endif
