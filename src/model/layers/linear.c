/* y = x W^T + b, along the last axis. */
#include "model/builder.h"

static bool build(Builder *builder, const LayerSpec *spec)
{
    Shape input = builder->shape;
    Shape output = input;
    bool bias = true;
    if (!spec_width(builder, spec, "units", &output.channels) ||
        !spec_switch(builder, spec, "bias", &bias)) {
        return false;
    }
    if (input.kind == SHAPE_IMAGE) {
        return builder_refuse_shape(builder, spec, "[features] or [time, features]",
                                    "put flatten before it");
    }

    Layer *layer = builder_add_layer(builder, spec, OP_LINEAR, output);
    layer->window = (Window){1, 1, 1, 0};
    layer->keeps_input = true;
    layer->flops = 2.0 * (double)shape_size(output) * input.channels;

    Fill fill = {FILL_UNIFORM, 1 / sqrtf((float)input.channels)};
    builder_add_tensor(builder, "weight", STATE_PARAMETERS,
                       (int64_t[]){output.channels, input.channels, 0}, fill);
    if (bias) {
        builder_add_tensor(builder, "bias", STATE_PARAMETERS, (int64_t[]){output.channels, 0},
                           fill);
    }
    return true;
}

const LayerType layer_linear = {
    "linear", (const char *const[]){COMMON_OPTIONS, "units", "bias", NULL}, build};
