/* One level of an LSTM, from a zero state. */
#include "reference/reference.h"

enum {
    INPUT_WEIGHT,
    HIDDEN_WEIGHT,
    INPUT_BIAS,
    HIDDEN_BIAS
};

/* What the tape holds for each element of the output. */
enum {
    GATE_INPUT,
    GATE_FORGET,
    GATE_CANDIDATE,
    GATE_OUTPUT,
    CELL,
    SLOPE_FROM_NEXT_CELL,
    TAPE_FIELDS
};

int64_t reference_lstm_tape(const Operands *operands)
{
    return TAPE_FIELDS * shape_size(operands->output_shape) * operands->batch;
}

static bool has_past(const Operands *operands, int64_t row)
{
    return row % operands->output_shape.height > 0;
}

static double gate_sum(const Operands *operands, int64_t row, int index)
{
    const Variable *tensors = operands->tensors;
    int inputs = operands->input_shape.channels;
    int hidden = operands->output_shape.channels;
    double sum = tensors[INPUT_BIAS].values[index] + tensors[HIDDEN_BIAS].values[index];
    sum += reference_dot(tensors[INPUT_WEIGHT].values + index * inputs,
                         operands->input.values + row * inputs, inputs);
    if (has_past(operands, row)) {
        sum += reference_dot(tensors[HIDDEN_WEIGHT].values + index * hidden,
                             operands->output.values + (row - 1) * hidden, hidden);
    }
    return sum;
}

static void gate_sum_backward(const Operands *operands, int64_t row, int index, double slope)
{
    const Variable *tensors = operands->tensors;
    int inputs = operands->input_shape.channels;
    int hidden = operands->output_shape.channels;
    tensors[INPUT_BIAS].gradient[index] += slope;
    tensors[HIDDEN_BIAS].gradient[index] += slope;
    reference_dot_backward(variable_from(tensors[INPUT_WEIGHT], index * inputs),
                           variable_from(operands->input, row * inputs), inputs, slope);
    if (has_past(operands, row)) {
        reference_dot_backward(variable_from(tensors[HIDDEN_WEIGHT], index * hidden),
                               variable_from(operands->output, (row - 1) * hidden), hidden, slope);
    }
}

void reference_lstm(const Operands *operands, double *tape)
{
    int hidden = operands->output_shape.channels;
    for (int64_t element = 0; element < operands_output_rows(operands) * hidden; element++) {
        int64_t row = element / hidden;
        double *now = tape + element * TAPE_FIELDS;
        for (int gate = 0; gate < LSTM_GATES; gate++) {
            double sum = gate_sum(operands, row, gate * hidden + (int)(element % hidden));
            now[gate] = gate == GATE_CANDIDATE ? tanh(sum) : reference_sigmoid(sum);
        }
        double past_cell = has_past(operands, row) ? (now - hidden * TAPE_FIELDS)[CELL] : 0;
        now[CELL] = now[GATE_FORGET] * past_cell + now[GATE_INPUT] * now[GATE_CANDIDATE];
        now[SLOPE_FROM_NEXT_CELL] = 0;
        operands->output.values[element] = now[GATE_OUTPUT] * tanh(now[CELL]);
    }
}

/* Each step's output also feeds the next step, so this adds to the output's gradient too. */
void reference_lstm_backward(const Operands *operands, double *tape)
{
    int hidden = operands->output_shape.channels;
    for (int64_t element = operands_output_rows(operands) * hidden - 1; element >= 0; element--) {
        int64_t row = element / hidden;
        double *now = tape + element * TAPE_FIELDS;
        double slope = operands->output.gradient[element];
        double squashed = tanh(now[CELL]);
        double cell_slope =
            now[SLOPE_FROM_NEXT_CELL] + slope * now[GATE_OUTPUT] * (1 - squashed * squashed);
        double past_cell = 0;
        if (has_past(operands, row)) {
            double *past = now - hidden * TAPE_FIELDS;
            past[SLOPE_FROM_NEXT_CELL] = cell_slope * now[GATE_FORGET];
            past_cell = past[CELL];
        }

        double gate_slopes[LSTM_GATES] = {
            [GATE_INPUT] = cell_slope * now[GATE_CANDIDATE],
            [GATE_FORGET] = cell_slope * past_cell,
            [GATE_CANDIDATE] = cell_slope * now[GATE_INPUT],
            [GATE_OUTPUT] = slope * squashed,
        };
        for (int gate = 0; gate < LSTM_GATES; gate++) {
            double value = now[gate];
            double derivative = gate == GATE_CANDIDATE ? 1 - value * value : value * (1 - value);
            gate_sum_backward(operands, row, gate * hidden + (int)(element % hidden),
                              gate_slopes[gate] * derivative);
        }
    }
}
