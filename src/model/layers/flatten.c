/* Any sample as one vector, in PyTorch's order: channels, height, width; or time, features. */
#include "model/builder.h"

static bool build(Builder *builder, const LayerSpec *spec)
{
    builder_add_layer(builder, spec, OP_FLATTEN, shape_vector((int)shape_size(builder->shape)));
    return true;
}

const LayerType layer_flatten = {"flatten", (const char *const[]){COMMON_OPTIONS, NULL}, build};
