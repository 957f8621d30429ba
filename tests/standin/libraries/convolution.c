/*
 * Convolution as products with each image's patches: one row per output pixel, holding the input
 * values under the filter there. See convolution.h.
 */
#include "convolution.h"

#include "../runtime/state.h"

#include <stdlib.h>
#include <string.h>

enum axis {
    AXIS_BATCH,
    AXIS_HEIGHT,
    AXIS_WIDTH,
    AXIS_CHANNELS,
};

enum {
    IN_PADDING = -1
};

/* Everything needed for one image after another. */
struct pass {
    const struct convolution *convolution;
    int64_t pixels; /* of one output image */
    int64_t taps;   /* of one filter */
    int64_t channels;
    int64_t filters;
    float *patches;
    int64_t *sources;
};

/* The input row (direction 0) or column (1) under a tap of the filter, or IN_PADDING. */
static int64_t input_position(const struct convolution *convolution, int direction, int64_t output,
                              int64_t tap)
{
    const struct window *window = &convolution->window;
    const int axis = AXIS_HEIGHT + direction;
    const int64_t step = window->flipped ? convolution->tensors[ROLE_W].sizes[axis] - 1 - tap : tap;
    const int64_t position = output * window->stride[direction] +
                             step * window->dilation[direction] - window->padding[direction];
    return position >= 0 && position < convolution->tensors[ROLE_X].sizes[axis] ? position
                                                                                : IN_PADDING;
}

static int64_t input_pixel(const struct convolution *convolution, int64_t pixel, int64_t tap)
{
    const int64_t output_width = convolution->tensors[ROLE_Y].sizes[AXIS_WIDTH];
    const int64_t filter_width = convolution->tensors[ROLE_W].sizes[AXIS_WIDTH];
    const int64_t row = input_position(convolution, 0, pixel / output_width, tap / filter_width);
    const int64_t column = input_position(convolution, 1, pixel % output_width, tap % filter_width);
    if (row == IN_PADDING || column == IN_PADDING) {
        return IN_PADDING;
    }
    return row * convolution->tensors[ROLE_X].sizes[AXIS_WIDTH] + column;
}

/* Which input pixel each part of each patch comes from; the same for every image. */
static int64_t *map_patches(const struct pass *pass)
{
    int64_t *sources = host_allocate(pass->pixels * pass->taps * sizeof *sources);
    for (int64_t pixel = 0; pixel < pass->pixels; pixel++) {
        for (int64_t tap = 0; tap < pass->taps; tap++) {
            sources[pixel * pass->taps + tap] = input_pixel(pass->convolution, pixel, tap);
        }
    }
    return sources;
}

/* The parts in the padding are never written, and stay zero. */
static void gather_patches(const struct pass *pass, const float *image)
{
    for (int64_t part = 0; part < pass->pixels * pass->taps; part++) {
        if (pass->sources[part] != IN_PADDING) {
            memcpy(pass->patches + part * pass->channels,
                   image + pass->sources[part] * pass->channels, pass->channels * sizeof *image);
        }
    }
}

/* Leaves the patches zero, for the next image's product to add to. */
static void scatter_patches(const struct pass *pass, float *image)
{
    const int64_t parts = pass->pixels * pass->taps;
    for (int64_t part = 0; part < parts; part++) {
        if (pass->sources[part] != IN_PADDING) {
            floats_add(image + pass->sources[part] * pass->channels,
                       pass->patches + part * pass->channels, pass->channels);
        }
    }
    memset(pass->patches, 0, parts * pass->channels * sizeof *image);
}

static void compute_image(const struct pass *pass, float *x, float *w, float *y)
{
    const int64_t patch_size = pass->taps * pass->channels;
    const struct matrix outputs = matrix_of(y, pass->pixels, pass->filters);

    switch (pass->convolution->output) {
    case ROLE_Y:
        gather_patches(pass, x);
        multiply_add(y, matrix_of(pass->patches, pass->pixels, patch_size), w, pass->filters);
        break;
    case ROLE_X:
        multiply_add(pass->patches, outputs, w, patch_size);
        scatter_patches(pass, x);
        break;
    default:
        gather_patches(pass, x);
        multiply_add(w, matrix_transposed(outputs), pass->patches, patch_size);
        break;
    }
}

/* K, R, S, C seen as R, S, C, K, which is how the forward product wants its filters. */
static struct tensor filters_last(struct tensor tensor)
{
    struct tensor rotated = tensor;
    for (int axis = 0; axis < TENSOR_RANK; axis++) {
        rotated.sizes[axis] = tensor.sizes[(axis + 1) % TENSOR_RANK];
        rotated.strides[axis] = tensor.strides[(axis + 1) % TENSOR_RANK];
    }
    return rotated;
}

static float *prepare(const struct convolution *convolution, enum role role)
{
    struct tensor tensor = convolution->tensors[role];
    if (role == convolution->output) {
        return floats_create(tensor_count(&tensor));
    }
    if (role == ROLE_W && convolution->output == ROLE_Y) {
        tensor = filters_last(tensor);
    }
    return tensor_load(&tensor, convolution->tf32);
}

static void compute_ungrouped(const struct convolution *convolution)
{
    const struct tensor *x = &convolution->tensors[ROLE_X];
    const struct tensor *w = &convolution->tensors[ROLE_W];
    const struct tensor *y = &convolution->tensors[ROLE_Y];
    struct pass pass = {
        .convolution = convolution,
        .pixels = y->sizes[AXIS_HEIGHT] * y->sizes[AXIS_WIDTH],
        .taps = w->sizes[AXIS_HEIGHT] * w->sizes[AXIS_WIDTH],
        .channels = x->sizes[AXIS_CHANNELS],
        .filters = y->sizes[AXIS_CHANNELS],
    };
    pass.patches = floats_create(pass.pixels * pass.taps * pass.channels);
    pass.sources = map_patches(&pass);

    float *values[ROLE_COUNT];
    for (int role = 0; role < ROLE_COUNT; role++) {
        values[role] = prepare(convolution, role);
    }
    const int64_t images = x->sizes[AXIS_BATCH];
    for (int64_t image = 0; image < images; image++) {
        compute_image(&pass, values[ROLE_X] + image * (tensor_count(x) / images), values[ROLE_W],
                      values[ROLE_Y] + image * (tensor_count(y) / images));
    }
    tensor_store(&convolution->tensors[convolution->output], values[convolution->output],
                 convolution->alpha, convolution->beta);

    for (int role = 0; role < ROLE_COUNT; role++) {
        free(values[role]);
    }
    free(pass.patches);
    free(pass.sources);
}

/* Part `index` of so many along one axis. */
static struct tensor part_of(struct tensor tensor, int axis, int64_t index, int64_t parts)
{
    tensor.sizes[axis] /= parts;
    const int64_t skipped = index * tensor.sizes[axis] * tensor.strides[axis];
    tensor.data = (char *)tensor.data + skipped * number_bytes(tensor.type);
    return tensor;
}

void convolution_compute(const struct convolution *convolution)
{
    const struct tensor *tensors = convolution->tensors;
    const int64_t groups =
        tensors[ROLE_X].sizes[AXIS_CHANNELS] / tensors[ROLE_W].sizes[AXIS_CHANNELS];
    for (int64_t index = 0; index < groups; index++) {
        struct convolution group = *convolution;
        group.tensors[ROLE_X] = part_of(tensors[ROLE_X], AXIS_CHANNELS, index, groups);
        group.tensors[ROLE_W] = part_of(tensors[ROLE_W], AXIS_BATCH, index, groups);
        group.tensors[ROLE_Y] = part_of(tensors[ROLE_Y], AXIS_CHANNELS, index, groups);
        compute_ungrouped(&group);
    }
}
