#include "data/images/fit.h"

#include "data/picture/picture.h"

#include <string.h>

/* ITU-R 601's weights, in parts of 2^16. */
enum {
    RED_WEIGHT = 19595,
    GREEN_WEIGHT = 38470,
    BLUE_WEIGHT = 7471,
    WEIGHT_BITS = 16,
};

/* A size is 0 where any will do. */
static Shape wanted_shape(const Loader *loader)
{
    const InputRequest *input = &loader->inputs.items[0];
    const int64_t *sizes = input->sizes;
    if (input->rank != 3 || larger(larger(sizes[0], sizes[1]), sizes[2]) > MAX_IMAGE_SIZE) {
        return shape_image(0, 0, 0);
    }
    return shape_image((int)sizes[1], (int)sizes[2], (int)sizes[0]);
}

int fit_side(const Loader *loader)
{
    Shape wanted = wanted_shape(loader);
    return (int)larger(larger(wanted.height, wanted.width), 0);
}

Shape fit_shape(const Loader *loader, int side)
{
    Shape wanted = wanted_shape(loader);
    bool is_cut = side == fit_side(loader) && wanted.height > 0 && wanted.width > 0;
    return shape_image(is_cut ? wanted.height : side, is_cut ? wanted.width : side,
                       wanted.channels == 1 ? 1 : PICTURE_CHANNELS);
}

static void fit_row(const uint8_t *from, Shape shape, uint8_t *to)
{
    if (shape.channels == PICTURE_CHANNELS) {
        memcpy(to, from, (size_t)shape.width * PICTURE_CHANNELS);
        return;
    }
    for (int x = 0; x < shape.width; x++, from += PICTURE_CHANNELS) {
        int sum = from[0] * RED_WEIGHT + from[1] * GREEN_WEIGHT + from[2] * BLUE_WEIGHT;
        to[x] = (uint8_t)((sum + (1 << (WEIGHT_BITS - 1))) >> WEIGHT_BITS);
    }
}

bool fit_pictures(Loader *loader, int side, Samples *samples)
{
    Shape shape = samples->task.input;
    const uint8_t *squares = samples->inputs[0].values;
    if (!squares || shape_equal(shape, shape_image(side, side, PICTURE_CHANNELS))) {
        return true;
    }
    uint8_t *fitted =
        loader_allocate_paged(loader, (double)samples->count * (double)shape_size(shape));
    if (!fitted) {
        return false;
    }

    /* A half goes to the even, as in torchvision's CenterCrop. */
    int64_t top = (int64_t)nearbyint((side - shape.height) / 2.0);
    int64_t left = (int64_t)nearbyint((side - shape.width) / 2.0);
#pragma omp parallel for
    for (int64_t row = 0; row < samples->count * shape.height; row++) {
        int64_t source_row = row / shape.height * side + top + row % shape.height;
        fit_row(squares + (source_row * side + left) * PICTURE_CHANNELS, shape,
                fitted + row * shape.width * shape.channels);
    }
    samples->inputs[0].values = fitted;
    return true;
}
