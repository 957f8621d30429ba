/* See rnn_cells.h. */
#include "rnn_cells.h"

#include <math.h>

static float sigmoid(float value)
{
    return 1 / (1 + expf(-value));
}

struct unit unit_of(const struct rnn_shape *shape, struct layer layer, int64_t step, int64_t index)
{
    const int64_t row = step * shape->batch + index / shape->hidden;
    const int64_t offset = row * rnn_gate_width(shape) + index % shape->hidden;
    return (struct unit){layer.gates + offset, layer.recurrent + offset, shape->hidden};
}

static struct unit_state lstm_forward(struct unit unit, struct unit_state before)
{
    float *input = unit.gates;
    float *forget = input + unit.stride;
    float *candidate = forget + unit.stride;
    float *output = candidate + unit.stride;

    *input = sigmoid(*input);
    *forget = sigmoid(*forget);
    *candidate = tanhf(*candidate);
    *output = sigmoid(*output);
    const float c = *forget * before.c + *input * *candidate;
    return (struct unit_state){*output * tanhf(c), c};
}

static struct unit_state lstm_backward(struct unit unit, struct unit_state before,
                                       struct unit_state gradient)
{
    float *gate = unit.gates;
    const float input = gate[0];
    const float forget = gate[unit.stride];
    const float candidate = gate[2 * unit.stride];
    const float output = gate[3 * unit.stride];

    const float squashed = tanhf(forget * before.c + input * candidate);
    const float dc = gradient.c + gradient.h * output * (1 - squashed * squashed);
    gate[0] = dc * candidate * input * (1 - input);
    gate[unit.stride] = dc * before.c * forget * (1 - forget);
    gate[2 * unit.stride] = dc * input * (1 - candidate * candidate);
    gate[3 * unit.stride] = gradient.h * squashed * output * (1 - output);
    return (struct unit_state){0, dc * forget};
}

/* The reset gate multiplies the new gate's recurrent product together with its bias. */
static struct unit_state gru_forward(struct unit unit, struct unit_state before)
{
    float *reset = unit.gates;
    float *update = reset + unit.stride;
    float *fresh = update + unit.stride;

    *reset = sigmoid(*reset + unit.recurrent[0]);
    *update = sigmoid(*update + unit.recurrent[unit.stride]);
    *fresh = tanhf(*fresh + *reset * unit.recurrent[2 * unit.stride]);
    return (struct unit_state){(1 - *update) * *fresh + *update * before.h, 0};
}

static struct unit_state gru_backward(struct unit unit, struct unit_state before, float dh)
{
    float *gate = unit.gates;
    float *recurrent = unit.recurrent;
    const float reset = gate[0];
    const float update = gate[unit.stride];
    const float fresh = gate[2 * unit.stride];

    const float dfresh = dh * (1 - update) * (1 - fresh * fresh);
    gate[0] = recurrent[0] = dfresh * recurrent[2 * unit.stride] * reset * (1 - reset);
    gate[unit.stride] = recurrent[unit.stride] = dh * (before.h - fresh) * update * (1 - update);
    gate[2 * unit.stride] = dfresh;
    recurrent[2 * unit.stride] = dfresh * reset;
    return (struct unit_state){dh * update, 0};
}

struct unit_state cell_forward(const struct rnn_shape *shape, struct unit unit,
                               struct unit_state before)
{
    switch (shape->cell) {
    case CUDNN_LSTM:
        return lstm_forward(unit, before);
    case CUDNN_GRU:
        return gru_forward(unit, before);
    case CUDNN_RNN_TANH:
        *unit.gates = tanhf(*unit.gates);
        break;
    default:
        *unit.gates = *unit.gates < 0 ? 0 : *unit.gates;
    }
    return (struct unit_state){*unit.gates, 0};
}

struct unit_state cell_backward(const struct rnn_shape *shape, struct unit unit,
                                struct unit_state before, struct unit_state gradient)
{
    switch (shape->cell) {
    case CUDNN_LSTM:
        return lstm_backward(unit, before, gradient);
    case CUDNN_GRU:
        return gru_backward(unit, before, gradient.h);
    case CUDNN_RNN_TANH:
        *unit.gates = gradient.h * (1 - *unit.gates * *unit.gates);
        break;
    default:
        *unit.gates = *unit.gates > 0 ? gradient.h : 0;
    }
    return (struct unit_state){0, 0};
}
