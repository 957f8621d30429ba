/* Pooling. A maximum ignores the padding and gives a tie to the first; an average counts it. */
#include "reference/reference.h"

static int64_t output_size(const Operands *operands)
{
    return operands->batch * shape_size(operands->output_shape);
}

/* The input element under one tap of an output element's window; -1 in the padding. */
static int64_t element_under(const Operands *operands, int64_t element, int tap)
{
    int channels = operands->input_shape.channels;
    int64_t row = operands_row_under(operands, element / channels, tap);
    return row < 0 ? -1 : row * channels + element % channels;
}

static int64_t winner(const Operands *operands, int64_t element)
{
    const double *input = operands->input.values;
    int64_t best = -1;
    for (int tap = 0; tap < operands_taps(operands); tap++) {
        int64_t source = element_under(operands, element, tap);
        if (source >= 0 && (best < 0 || input[source] > input[best])) {
            best = source;
        }
    }
    return best;
}

double reference_maxpool(const Operands *operands)
{
    const double *input = operands->input.values;
    double least_lead = INFINITY;
    for (int64_t i = 0; i < output_size(operands); i++) {
        double top = input[winner(operands, i)];
        operands->output.values[i] = top;
        for (int tap = 0; tap < operands_taps(operands); tap++) {
            int64_t source = element_under(operands, i, tap);
            if (source >= 0 && input[source] < top) {
                least_lead = fmin(least_lead, top - input[source]);
            }
        }
    }
    return least_lead;
}

void reference_maxpool_backward(const Operands *operands)
{
    for (int64_t i = 0; i < output_size(operands); i++) {
        operands->input.gradient[winner(operands, i)] += operands->output.gradient[i];
    }
}

void reference_avgpool(const Operands *operands)
{
    for (int64_t i = 0; i < output_size(operands); i++) {
        double sum = 0;
        for (int tap = 0; tap < operands_taps(operands); tap++) {
            int64_t source = element_under(operands, i, tap);
            sum += source >= 0 ? operands->input.values[source] : 0;
        }
        operands->output.values[i] = sum / operands_taps(operands);
    }
}

void reference_avgpool_backward(const Operands *operands)
{
    for (int64_t i = 0; i < output_size(operands); i++) {
        double share = operands->output.gradient[i] / operands_taps(operands);
        for (int tap = 0; tap < operands_taps(operands); tap++) {
            int64_t source = element_under(operands, i, tap);
            if (source >= 0) {
                operands->input.gradient[source] += share;
            }
        }
    }
}
