/* Two-dimensional cross-correlation, as torch.nn.Conv2d. */
#include "model/builder.h"

static bool build(Builder *builder, const LayerSpec *spec)
{
    Shape input = builder->shape;
    Shape output;
    Window window;
    int channels = 0;
    bool bias = true;
    if (!spec_width(builder, spec, "channels", &channels) ||
        !spec_switch(builder, spec, "bias", &bias) ||
        !spec_window(builder, spec, false, &window, &output)) {
        return false;
    }
    output.channels = channels;

    double taps = (double)window.height * window.width;
    Layer *layer = builder_add_layer(builder, spec, OP_CONV, output);
    layer->window = window;
    layer->keeps_input = true;
    layer->flops = 2.0 * (double)shape_rows(output) * channels * taps * input.channels;

    Fill uniform = {FILL_UNIFORM, (float)(1 / sqrt(taps * input.channels))};
    Fill by_fan_out = {FILL_NORMAL, (float)sqrt(2 / (taps * channels))};
    builder_add_tensor(builder, "weight", STATE_PARAMETERS,
                       (int64_t[]){channels, input.channels, window.height, window.width, 0},
                       builder->kaiming_convolutions ? by_fan_out : uniform);
    if (bias) {
        builder_add_tensor(builder, "bias", STATE_PARAMETERS, (int64_t[]){channels, 0}, uniform);
    }
    return true;
}

const LayerType layer_conv = {
    "conv",
    (const char *const[]){COMMON_OPTIONS, "channels", "kernel", "stride", "padding", "bias", NULL},
    build};
