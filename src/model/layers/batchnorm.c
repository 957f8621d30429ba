/* Batch normalisation of each channel or feature over everything else, as torch.nn.BatchNorm. */
#include "model/builder.h"

static bool build(Builder *builder, const LayerSpec *spec)
{
    double momentum = 0.1;
    double epsilon = 1e-5;
    if (!spec_number(builder, spec, "momentum", 0, 1, &momentum) ||
        !spec_number(builder, spec, "eps", 1e-30, 1, &epsilon)) {
        return false;
    }

    Layer *layer = builder_add_layer(builder, spec, OP_BATCHNORM, builder->shape);
    layer->momentum = (float)momentum;
    layer->epsilon = (float)epsilon;
    layer->keeps_input = true;
    layer->saves = true;
    layer->flops = 5.0 * (double)shape_size(layer->output);

    int64_t per_channel[] = {layer->output.channels, 0};
    Fill zero = {FILL_CONSTANT, 0};
    Fill one = {FILL_CONSTANT, 1};
    builder_add_tensor(builder, "weight", STATE_PARAMETERS, per_channel, one);
    builder_add_tensor(builder, "bias", STATE_PARAMETERS, per_channel, zero);
    builder_add_tensor(builder, "running_mean", STATE_STATISTICS, per_channel, zero);
    builder_add_tensor(builder, "running_var", STATE_STATISTICS, per_channel, one);
    builder_add_tensor(builder, "num_batches_tracked", STATE_STATISTICS, (int64_t[]){0}, zero);
    return true;
}

const LayerType layer_batchnorm = {
    "batchnorm", (const char *const[]){COMMON_OPTIONS, "momentum", "eps", NULL}, build};
