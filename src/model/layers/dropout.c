/* Inverted dropout. The mask is computed again in the backward pass, never stored. */
#include "model/builder.h"

static bool build(Builder *builder, const LayerSpec *spec)
{
    double rate = 0.5;
    if (!spec_number(builder, spec, "rate", 0, 1, &rate)) {
        return false;
    }
    Layer *layer = builder_add_layer(builder, spec, OP_DROPOUT, builder->shape);
    layer->rate = (float)rate;
    layer->flops = (double)shape_size(layer->output);
    return true;
}

const LayerType layer_dropout = {"dropout", (const char *const[]){COMMON_OPTIONS, "rate", NULL},
                                 build};
