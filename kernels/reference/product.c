/* Convolution, and a linear layer as a convolution with a window of one. */
#include "reference/reference.h"

enum {
    WEIGHT,
    BIAS
};

void reference_convolution(const Operands *operands)
{
    int inputs = operands->input_shape.channels;
    int outputs = operands->output_shape.channels;
    int taps = operands_taps(operands);
    const double *weights = operands->tensors[WEIGHT].values;
    const double *bias = operands->tensors[BIAS].values;

    for (int64_t row = 0; row < operands_output_rows(operands); row++) {
        double *sums = operands->output.values + row * outputs;
        for (int channel = 0; channel < outputs; channel++) {
            sums[channel] = bias ? bias[channel] : 0;
        }
        for (int tap = 0; tap < taps; tap++) {
            int64_t source = operands_row_under(operands, row, tap);
            for (int channel = 0; source >= 0 && channel < outputs; channel++) {
                sums[channel] += reference_dot(operands->input.values + source * inputs,
                                               weights + (channel * taps + tap) * inputs, inputs);
            }
        }
    }
}

void reference_convolution_backward(const Operands *operands)
{
    int inputs = operands->input_shape.channels;
    int outputs = operands->output_shape.channels;
    int taps = operands_taps(operands);
    double *bias_gradient = operands->tensors[BIAS].gradient;

    for (int64_t row = 0; row < operands_output_rows(operands); row++) {
        const double *slopes = operands->output.gradient + row * outputs;
        for (int channel = 0; bias_gradient && channel < outputs; channel++) {
            bias_gradient[channel] += slopes[channel];
        }
        for (int tap = 0; tap < taps; tap++) {
            int64_t source = operands_row_under(operands, row, tap);
            for (int channel = 0; source >= 0 && channel < outputs; channel++) {
                reference_dot_backward(
                    variable_from(operands->input, source * inputs),
                    variable_from(operands->tensors[WEIGHT], (channel * taps + tap) * inputs),
                    inputs, slopes[channel]);
            }
        }
    }
}

static Operands with_window_of_one(const Operands *operands)
{
    Operands pointwise = *operands;
    pointwise.window = (Window){.height = 1, .width = 1, .stride = 1};
    return pointwise;
}

void reference_linear(const Operands *operands)
{
    Operands pointwise = with_window_of_one(operands);
    reference_convolution(&pointwise);
}

void reference_linear_backward(const Operands *operands)
{
    Operands pointwise = with_window_of_one(operands);
    reference_convolution_backward(&pointwise);
}
