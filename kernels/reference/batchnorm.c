/* Batch normalisation. It divides by the biased variance, and keeps the unbiased one. */
#include "reference/reference.h"

enum {
    WEIGHT,
    BIAS,
    RUNNING_MEAN,
    RUNNING_VARIANCE,
    BATCHES_TRACKED
};

typedef struct {
    double mean;
    double variance;
} Moments;

static Moments moments_of(const Operands *operands, int channel, bool by_batch)
{
    if (!by_batch) {
        return (Moments){operands->tensors[RUNNING_MEAN].values[channel],
                         operands->tensors[RUNNING_VARIANCE].values[channel]};
    }
    int channels = operands->input_shape.channels;
    double rows = (double)operands_output_rows(operands);
    Moments moments = {0, 0};
    for (int64_t i = channel; i < operands_input_size(operands); i += channels) {
        moments.mean += operands->input.values[i] / rows;
    }
    for (int64_t i = channel; i < operands_input_size(operands); i += channels) {
        double distance = operands->input.values[i] - moments.mean;
        moments.variance += distance * distance / rows;
    }
    return moments;
}

static void track(const Operands *operands, int channel, Moments moments, double momentum)
{
    double rows = (double)operands_output_rows(operands);
    double *mean = &operands->tensors[RUNNING_MEAN].values[channel];
    double *variance = &operands->tensors[RUNNING_VARIANCE].values[channel];
    *mean = (1 - momentum) * *mean + momentum * moments.mean;
    *variance = (1 - momentum) * *variance + momentum * moments.variance * rows / (rows - 1);
}

void reference_batchnorm(const Operands *operands, Normalisation normalisation)
{
    int channels = operands->input_shape.channels;
    for (int channel = 0; channel < channels; channel++) {
        Moments moments = moments_of(operands, channel, normalisation.by_batch);
        double deviation = sqrt(moments.variance + normalisation.epsilon);
        double weight = operands->tensors[WEIGHT].values[channel];
        double bias = operands->tensors[BIAS].values[channel];
        for (int64_t i = channel; i < operands_input_size(operands); i += channels) {
            double normal = (operands->input.values[i] - moments.mean) / deviation;
            operands->output.values[i] = weight * normal + bias;
        }
        if (normalisation.by_batch) {
            track(operands, channel, moments, normalisation.momentum);
        }
    }
    *operands->tensors[BATCHES_TRACKED].values += normalisation.by_batch;
}

static void channel_backward(const Operands *operands, int channel, Normalisation normalisation)
{
    int channels = operands->input_shape.channels;
    Moments moments = moments_of(operands, channel, normalisation.by_batch);
    double deviation = sqrt(moments.variance + normalisation.epsilon);
    const double *input = operands->input.values;
    const double *slopes = operands->output.gradient;

    double weight_slope = 0;
    double bias_slope = 0;
    for (int64_t i = channel; i < operands_input_size(operands); i += channels) {
        weight_slope += slopes[i] * (input[i] - moments.mean) / deviation;
        bias_slope += slopes[i];
    }
    operands->tensors[WEIGHT].gradient[channel] += weight_slope;
    operands->tensors[BIAS].gradient[channel] += bias_slope;

    double gain = operands->tensors[WEIGHT].values[channel] / deviation;
    double influence = normalisation.by_batch ? 1 / (double)operands_output_rows(operands) : 0;
    for (int64_t i = channel; i < operands_input_size(operands); i += channels) {
        double normal = (input[i] - moments.mean) / deviation;
        double through_moments = influence * (bias_slope + normal * weight_slope);
        operands->input.gradient[i] += gain * (slopes[i] - through_moments);
    }
}

void reference_batchnorm_backward(const Operands *operands, Normalisation normalisation)
{
    for (int channel = 0; channel < operands->input_shape.channels; channel++) {
        channel_backward(operands, channel, normalisation);
    }
}
