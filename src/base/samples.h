/* Samples as they are stored, and the rule that picks a batch from them.
 *
 * Host and device share these definitions, which is why the back ends see the same batches. */
#ifndef BASE_SAMPLES_H
#define BASE_SAMPLES_H

#include "base/augmentation.h"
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
    const uint32_t *listed_order; /* (count), if the part's split is a list; else NULL */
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
    bool is_whole; /* classes or ids, between which there is nothing to interpolate */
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
                           !is_input,
                           is_input ? task_input(task, index).ids > 0 : task->classes > 0};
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

/* Before scaling. */
PORTABLE float column_stored(const SampleColumn *column, const void *sample, int64_t row,
                             int channel)
{
    Shape shape = column->shape;
    int64_t at =
        column->stored.planar ? channel * shape_rows(shape) + row : row * shape.channels + channel;
    return column->stored.bytes ? (float)((const uint8_t *)sample)[at]
                                : ((const float *)sample)[at];
}

PORTABLE int channel_entry(int channel)
{
    return channel < MAX_PIXEL_CHANNELS ? channel : 0;
}

PORTABLE float column_scale(const SampleColumn *column, float value, int channel)
{
    const StoredValues *stored = &column->stored;
    int entry = channel_entry(channel);
    return stored->scaled ? value * stored->scale[entry] + stored->shift[entry] : value;
}

PORTABLE float column_along_line(const SampleColumn *column, const void *sample, int y, Between x,
                                 int channel)
{
    int64_t line = (int64_t)y * column->shape.width;
    float before = column_stored(column, sample, line + x.before, channel);
    return before + x.share * (column_stored(column, sample, line + x.after, channel) - before);
}

/* Of the image that a part of the stored one becomes when it is stretched over the whole. */
PORTABLE float column_stretched(const SampleColumn *column, const void *sample,
                                const Placement *placement, int y, int x, int channel)
{
    Between down = stretch_source(placement->vertical, y, column->shape.height);
    Between across = stretch_source(placement->horizontal, x, column->shape.width);
    if (column->is_whole) {
        return column_stored(column, sample,
                             (int64_t)down.nearest * column->shape.width + across.nearest, channel);
    }
    float above = column_along_line(column, sample, down.before, across, channel);
    float below = column_along_line(column, sample, down.after, across, channel);
    return above + down.share * (below - above);
}

/* column_value() for an image. */
PORTABLE float column_pixel(const SampleColumn *column, const void *sample,
                            const Placement *placement, int y, int x, int channel)
{
    Shape shape = column->shape;
    if (placement->hole.side > 0 && !column->is_targets &&
        hole_covers(placement->hole, shape, y, x)) {
        return 0;
    }
    y += placement->down;
    x = (placement->mirrored ? shape.width - 1 - x : x) + placement->right;
    if (y < 0 || y >= shape.height || x < 0 || x >= shape.width) {
        return column->outside[channel_entry(channel)];
    }
    float value = placement->is_stretched
                      ? column_stretched(column, sample, placement, y, x, channel)
                      : column_stored(column, sample, (int64_t)y * shape.width + x, channel);
    return column_scale(column, value, channel);
}

/* column_value() for all but text. */
PORTABLE float column_number(const SampleColumn *column, const void *sample, Placement placement,
                             int row, int channel)
{
    int width = column->shape.width;
    return column->shape.kind == SHAPE_IMAGE
               ? column_pixel(column, sample, &placement, row / width, row % width, channel)
               : column_scale(column, column_stored(column, sample, row, channel), channel);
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
