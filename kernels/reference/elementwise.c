/* Ops that change or move one element at a time. */
#include "reference/reference.h"

typedef struct {
    double value;
    double slope;
} Point;

static Point activate(Activation activation, double x)
{
    switch (activation) {
    case ACTIVATION_RELU:
        return (Point){x < 0 ? 0 : x, x > 0};
    case ACTIVATION_TANH:
        return (Point){tanh(x), 1 / (cosh(x) * cosh(x))};
    case ACTIVATION_SIGMOID:
        return (Point){reference_sigmoid(x), reference_sigmoid(x) * reference_sigmoid(-x)};
    case ACTIVATION_GELU: {
        double below = erfc(-x / M_SQRT2) / 2;
        double density = exp(-x * x / 2) / sqrt(2 * M_PI);
        return (Point){x * below, below + x * density};
    }
    default:
        return (Point){x, 1};
    }
}

double reference_activation(const Operands *operands, Activation activation)
{
    double nearest = INFINITY;
    for (int64_t i = 0; i < operands_input_size(operands); i++) {
        double input = operands->input.values[i];
        operands->output.values[i] = activate(activation, input).value;
        if (activation == ACTIVATION_RELU && input != 0) {
            nearest = fmin(nearest, fabs(input));
        }
    }
    return nearest;
}

void reference_activation_backward(const Operands *operands, Activation activation)
{
    for (int64_t i = 0; i < operands_input_size(operands); i++) {
        double slope = activate(activation, operands->input.values[i]).slope;
        operands->input.gradient[i] += slope * operands->output.gradient[i];
    }
}

void reference_dropout(const Operands *operands, DropoutMask mask)
{
    for (int64_t i = 0; i < operands_input_size(operands); i++) {
        operands->output.values[i] = dropout_factor(mask, (uint32_t)i) * operands->input.values[i];
    }
}

void reference_dropout_backward(const Operands *operands, DropoutMask mask)
{
    for (int64_t i = 0; i < operands_input_size(operands); i++) {
        operands->input.gradient[i] +=
            dropout_factor(mask, (uint32_t)i) * operands->output.gradient[i];
    }
}

void reference_add(const Operands *operands, Variable addend)
{
    for (int64_t i = 0; i < operands_input_size(operands); i++) {
        operands->output.values[i] = operands->input.values[i] + addend.values[i];
    }
}

void reference_add_backward(const Operands *operands, Variable addend)
{
    for (int64_t i = 0; i < operands_input_size(operands); i++) {
        operands->input.gradient[i] += operands->output.gradient[i];
        addend.gradient[i] += operands->output.gradient[i];
    }
}

/* An image flattens channel by channel; anything else stays in its order. */
static int64_t flattened_position(Shape shape, int64_t element)
{
    if (shape.kind != SHAPE_IMAGE) {
        return element;
    }
    int64_t within = element % shape_size(shape);
    return element - within + within % shape.channels * shape_rows(shape) + within / shape.channels;
}

void reference_flatten(const Operands *operands)
{
    for (int64_t i = 0; i < operands_input_size(operands); i++) {
        operands->output.values[flattened_position(operands->input_shape, i)] =
            operands->input.values[i];
    }
}

void reference_flatten_backward(const Operands *operands)
{
    for (int64_t i = 0; i < operands_input_size(operands); i++) {
        operands->input.gradient[i] +=
            operands->output.gradient[flattened_position(operands->input_shape, i)];
    }
}

static int64_t position_in_last_step(Shape sequence, int64_t element)
{
    int64_t sample = element / sequence.channels;
    return (sample + 1) * shape_size(sequence) - sequence.channels + element % sequence.channels;
}

void reference_last_step(const Operands *operands)
{
    for (int64_t i = 0; i < operands->batch * shape_size(operands->output_shape); i++) {
        operands->output.values[i] =
            operands->input.values[position_in_last_step(operands->input_shape, i)];
    }
}

void reference_last_step_backward(const Operands *operands)
{
    for (int64_t i = 0; i < operands->batch * shape_size(operands->output_shape); i++) {
        operands->input.gradient[position_in_last_step(operands->input_shape, i)] +=
            operands->output.gradient[i];
    }
}
