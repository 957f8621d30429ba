#include "graph/type.h"

Type type_of_batch(Scalar scalar, Shape sample)
{
    Dimension batch = {1, true};
    Dimension channels = {sample.channels, false};
    Dimension height = {sample.height, false};
    Dimension width = {sample.width, false};
    switch (sample.kind) {
    case SHAPE_IMAGE:
        return (Type){scalar, LAYOUT_CHANNELS_LAST, 4, .axes = {batch, channels, height, width}};
    case SHAPE_SEQUENCE:
        return (Type){scalar, LAYOUT_ROW_MAJOR, 3, .axes = {batch, height, channels}};
    default:
        return (Type){scalar, LAYOUT_ROW_MAJOR, 2, .axes = {batch, channels}};
    }
}

Type type_made_whole(Type type)
{
    type.scalar = SCALAR_ID;
    type.ids = 2; /* for a probe to draw from; only an embedding knows better */
    return type;
}

Type type_of_opaque(void)
{
    return (Type){.scalar = SCALAR_OPAQUE};
}

bool type_equal(const Type *a, const Type *b)
{
    bool equal =
        a->scalar == b->scalar && a->layout == b->layout && a->rank == b->rank && a->ids == b->ids;
    for (int i = 0; equal && i < a->rank; i++) {
        equal =
            a->axes[i].size == b->axes[i].size && a->axes[i].per_sample == b->axes[i].per_sample;
    }
    return equal;
}

bool type_has_batch(const Type *type)
{
    bool has_batch = false;
    for (int i = 0; i < type->rank; i++) {
        has_batch |= type->axes[i].per_sample;
    }
    return has_batch;
}

bool type_is_sound(const Type *type)
{
    if (type->scalar == SCALAR_OPAQUE || type->rank < 0 || type->rank > MAX_RANK) {
        return false;
    }
    for (int i = 0; i < type->rank; i++) {
        Dimension axis = type->axes[i];
        if (axis.size < 1 || axis.size > MAX_TENSOR_ELEMENTS ||
            (axis.per_sample && (i > 0 || axis.size > 1))) {
            return false;
        }
    }
    bool is_ordered =
        type->rank >= 2 && (type->layout == LAYOUT_CHANNELS_LAST) == (type->rank == 4);
    return type_size(type, 1) <= MAX_TENSOR_ELEMENTS &&
           (type_has_batch(type) ? is_ordered : type->scalar != SCALAR_ACTIVATION);
}

Shape type_sample(const Type *type)
{
    const Dimension *axes = type->axes;
    if (!type_has_batch(type) || type->rank == 2) {
        return shape_vector((int)type_size(type, 1));
    }
    return type->rank == 3 ? shape_sequence((int)axes[1].size, (int)axes[2].size)
                           : shape_image((int)axes[2].size, (int)axes[3].size, (int)axes[1].size);
}

/* Saturating keeps the product from overflowing; those who set limits check them. */
int64_t type_size(const Type *type, int64_t batch)
{
    int64_t size = 1;
    for (int i = 0; i < type->rank; i++) {
        size = smaller(size * type->axes[i].size, MAX_TENSOR_ELEMENTS + 1);
    }
    return type_has_batch(type) ? size * batch : size;
}
