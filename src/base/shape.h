/* The shape of one sample. In memory it is height x width rows of `channels` values each. */
#ifndef BASE_SHAPE_H
#define BASE_SHAPE_H

#include "base/numbers.h"

typedef enum {
    SHAPE_VECTOR,   /* one row */
    SHAPE_SEQUENCE, /* `height` time steps */
    SHAPE_IMAGE,
} ShapeKind;

typedef struct {
    ShapeKind kind;
    int height;
    int width;
    int channels;
} Shape;

/* A tensor is indexed with 32-bit integers, with room left for padding. */
#define MAX_TENSOR_ELEMENTS ((int64_t)2000000000)

/* At position p, tap t of a window lies on p * stride + t * dilation - before. */
typedef struct {
    int size; /* in taps */
    int stride;
    int dilation; /* 1 for taps side by side */
    int before;   /* the padding at either end */
    int after;
} WindowAxis;

/* A window that slides over an image: a convolution's or a pooling layer's. Over a sequence it goes
 * `down` in time, and `across` is window_axis(1, 1, 0). */
typedef struct {
    WindowAxis down;
    WindowAxis across;
} Window;

/* What an average over a window divides by: by default, the taps on the image or its padding. */
typedef struct {
    bool skips_padding; /* only those on the image */
    int divisor;        /* this, if it is not 0 */
} Averaging;

PORTABLE WindowAxis window_axis(int size, int stride, int padding)
{
    WindowAxis axis = {size, stride, 1, padding, padding};
    return axis;
}

/* From the first tap to the last, both included. */
PORTABLE int window_span(WindowAxis axis)
{
    return (axis.size - 1) * axis.dilation + 1;
}

PORTABLE int window_taps(Window window)
{
    return window.down.size * window.across.size;
}

/* Where the first tap lies. */
PORTABLE int window_start(WindowAxis axis, int position)
{
    return position * axis.stride - axis.before;
}

/* The taps that lie on an axis of this length, and not in its padding. */
PORTABLE Range window_taps_inside(WindowAxis axis, int position, int length)
{
    int start = window_start(axis, position);
    Range taps = {0, axis.size};
    if (start < 0) {
        taps.begin = (axis.dilation - 1 - start) / axis.dilation;
    }
    if (start + window_span(axis) > length) {
        taps.end = (length - start + axis.dilation - 1) / axis.dilation;
    }
    return taps;
}

/* The taps that an average counts along one axis, which has no dilation. */
PORTABLE int window_taps_counted(WindowAxis axis, Averaging averaging, int position, int length)
{
    int start = window_start(axis, position);
    int64_t end =
        smaller(start + axis.size, averaging.skips_padding ? length : length + axis.after);
    return (int)(end - (averaging.skips_padding ? larger(start, 0) : start));
}

PORTABLE float window_divisor(Window window, Averaging averaging, Shape image, int y, int x)
{
    return averaging.divisor
               ? (float)averaging.divisor
               : (float)window_taps_counted(window.down, averaging, y, image.height) *
                     (float)window_taps_counted(window.across, averaging, x, image.width);
}

/* Whether each position takes the one value that is there. */
static inline bool window_axis_is_pointwise(WindowAxis axis)
{
    return axis.size == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
}

static inline bool window_is_pointwise(Window window)
{
    return window_axis_is_pointwise(window.down) && window_axis_is_pointwise(window.across);
}

PORTABLE int64_t shape_rows(Shape shape)
{
    return (int64_t)shape.height * shape.width;
}

PORTABLE int64_t shape_size(Shape shape)
{
    return shape_rows(shape) * shape.channels;
}

#ifndef __cplusplus

#include "base/text.h"

static inline Shape shape_vector(int size)
{
    return (Shape){SHAPE_VECTOR, 1, 1, size};
}

static inline Shape shape_sequence(int steps, int features)
{
    return (Shape){SHAPE_SEQUENCE, steps, 1, features};
}

static inline Shape shape_image(int height, int width, int channels)
{
    return (Shape){SHAPE_IMAGE, height, width, channels};
}

static inline bool shape_equal(Shape a, Shape b)
{
    return a.kind == b.kind && a.height == b.height && a.width == b.width &&
           a.channels == b.channels;
}

static inline bool shape_within_limit(Shape shape)
{
    return (double)shape.height * shape.width * shape.channels <= (double)MAX_TENSOR_ELEMENTS;
}

/* As PyTorch would print it, without the batch: [3, 32, 32], [242, 10] or [8]. */
static inline Label shape_label(Shape shape)
{
    switch (shape.kind) {
    case SHAPE_IMAGE:
        return text_label("[%d, %d, %d]", shape.channels, shape.height, shape.width);
    case SHAPE_SEQUENCE:
        return text_label("[%d, %d]", shape.height, shape.channels);
    default:
        return text_label("[%d]", shape.channels);
    }
}

#endif
#endif
