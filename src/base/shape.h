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

/* A window that slides over an image: a convolution's or a pooling layer's. */
typedef struct {
    int height;
    int width;
    int stride;
    int padding;
} Window;

/* Whether a convolution with it is a plain matrix product. */
static inline bool window_is_pointwise(Window window)
{
    return window.height == 1 && window.width == 1 && window.stride == 1 && window.padding == 0;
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
