/* Elementwise activations. GELU is the exact form, with erf. */
#include "model/builder.h"

static bool build(Builder *builder, const LayerSpec *spec)
{
    static const char *const names[] = {
        [ACTIVATION_NONE] = "",           [ACTIVATION_RELU] = "relu", [ACTIVATION_TANH] = "tanh",
        [ACTIVATION_SIGMOID] = "sigmoid", [ACTIVATION_GELU] = "gelu", NULL,
    };
    Layer *layer = builder_add_layer(builder, spec, OP_ACTIVATION, builder->shape);
    layer->activation = (Activation)text_find_name(names, spec->type);
    layer->keeps_input = layer->activation == ACTIVATION_GELU;
    layer->keeps_output = !layer->keeps_input;
    layer->flops = (double)shape_size(layer->output);
    return true;
}

static const char *const options[] = {COMMON_OPTIONS, NULL};

const LayerType layer_relu = {"relu", options, build};
const LayerType layer_tanh = {"tanh", options, build};
const LayerType layer_sigmoid = {"sigmoid", options, build};
const LayerType layer_gelu = {"gelu", options, build};
