#include "cpu/recurrent.h"

#include "cpu/families.h"
#include "cpu/vector_math.h"

/* ---- LSTM ---- */

typedef struct {
    Vector input;
    Vector forget;
    Vector candidate;
    Vector output;
} Gates;

INLINE Gates load_gates(const float *from, int hidden, int lanes)
{
    return (Gates){load_some(from, lanes), load_some(from + hidden, lanes),
                   load_some(from + 2 * hidden, lanes), load_some(from + 3 * hidden, lanes)};
}

INLINE void store_gates(float *to, int hidden, int lanes, Gates gates)
{
    store_some(to, gates.input, lanes);
    store_some(to + hidden, gates.forget, lanes);
    store_some(to + 2 * hidden, gates.candidate, lanes);
    store_some(to + 3 * hidden, gates.output, lanes);
}

static void lstm_forward(const CellStep *shared)
{
    const CellStep step = *shared; /* a copy that no store can alias */
    for (int unit = 0; unit < step.hidden; unit += LANES) {
        int lanes = step.hidden - unit;
        Gates sums = load_gates(step.gates + unit, step.hidden, lanes);
        Gates gates = {vector_sigmoid(sums.input), vector_sigmoid(sums.forget),
                       vector_tanh(sums.candidate), vector_sigmoid(sums.output)};
        Vector cell = gates.input * gates.candidate;
        if (step.past_cell) {
            cell += gates.forget * load_some(step.past_cell + unit, lanes);
        }
        store_gates(step.gates + unit, step.hidden, lanes, gates);
        store_some(step.cell + unit, cell, lanes);
        store_some(step.output + unit, gates.output * vector_tanh(cell), lanes);
    }
}

static void lstm_backward(const CellStep *shared)
{
    const CellStep step = *shared;
    for (int unit = 0; unit < step.hidden; unit += LANES) {
        int lanes = step.hidden - unit;
        Gates gates = load_gates(step.gates + unit, step.hidden, lanes);
        Vector squashed = vector_tanh(load_some(step.cell + unit, lanes));
        Vector previous = step.past_cell ? load_some(step.past_cell + unit, lanes) : splat(0);

        Vector to_output = load_some(step.output_gradient + unit, lanes) +
                           load_some(step.hidden_gradient + unit, lanes);
        Vector to_cell = load_some(step.cell_gradient + unit, lanes) +
                         to_output * (gates.output * (1 - squashed * squashed));
        Gates gradients = {
            to_cell * (gates.candidate * gates.input * (1 - gates.input)),
            to_cell * (previous * gates.forget * (1 - gates.forget)),
            to_cell * (gates.input * (1 - gates.candidate * gates.candidate)),
            to_output * (squashed * gates.output * (1 - gates.output)),
        };
        store_gates(step.gates + unit, step.hidden, lanes, gradients);
        store_some(step.cell_gradient + unit, to_cell * gates.forget, lanes);
    }
}

/* ---- GRU ---- */

/* The parts of a row of gates, each of U floats. */
enum {
    RESET,
    UPDATE,
    CANDIDATE,
    RECALLED, /* the hidden state's sum for the candidate */
};

static void gru_forward(const CellStep *shared)
{
    const CellStep step = *shared;
    const int hidden = step.hidden;
    for (int unit = 0; unit < hidden; unit += LANES) {
        int lanes = hidden - unit;
        float *gates = step.gates + unit;
        const float *sums = step.hidden_sums + unit;
        Vector reset = vector_sigmoid(load_some(gates + RESET * hidden, lanes) +
                                      load_some(sums + RESET * hidden, lanes));
        Vector update = vector_sigmoid(load_some(gates + UPDATE * hidden, lanes) +
                                       load_some(sums + UPDATE * hidden, lanes));
        Vector recalled = load_some(sums + CANDIDATE * hidden, lanes);
        Vector candidate =
            vector_tanh(load_some(gates + CANDIDATE * hidden, lanes) + reset * recalled);
        Vector past = step.past_output ? load_some(step.past_output + unit, lanes) : splat(0);

        store_some(gates + RESET * hidden, reset, lanes);
        store_some(gates + UPDATE * hidden, update, lanes);
        store_some(gates + CANDIDATE * hidden, candidate, lanes);
        store_some(gates + RECALLED * hidden, recalled, lanes);
        store_some(step.output + unit, candidate + update * (past - candidate), lanes);
    }
}

static void gru_backward(const CellStep *shared)
{
    const CellStep step = *shared;
    const int hidden = step.hidden;
    for (int unit = 0; unit < hidden; unit += LANES) {
        int lanes = hidden - unit;
        float *gates = step.gates + unit;
        Vector reset = load_some(gates + RESET * hidden, lanes);
        Vector update = load_some(gates + UPDATE * hidden, lanes);
        Vector candidate = load_some(gates + CANDIDATE * hidden, lanes);
        Vector recalled = load_some(gates + RECALLED * hidden, lanes);
        Vector past = step.past_output ? load_some(step.past_output + unit, lanes) : splat(0);

        Vector to_output = load_some(step.output_gradient + unit, lanes) +
                           load_some(step.hidden_gradient + unit, lanes);
        Vector to_candidate = to_output * (1 - update) * (1 - candidate * candidate);
        Vector to_recalled = to_candidate * reset;
        Vector to_reset = to_recalled * recalled * (1 - reset);
        Vector to_update = to_output * (past - candidate) * update * (1 - update);

        float *sums = step.hidden_sums + unit;
        store_some(gates + RESET * hidden, to_reset, lanes);
        store_some(gates + UPDATE * hidden, to_update, lanes);
        store_some(gates + CANDIDATE * hidden, to_candidate, lanes);
        store_some(gates + RECALLED * hidden, to_recalled, lanes);
        store_some(sums + RESET * hidden, to_reset, lanes);
        store_some(sums + UPDATE * hidden, to_update, lanes);
        store_some(sums + CANDIDATE * hidden, to_recalled, lanes);
        store_some(step.hidden_gradient + unit, to_output * update, lanes);
    }
}

/* ---- The plain RNN, which is an activation of its one sum ---- */

INLINE void plain_forward(const CellStep step, const bool is_relu)
{
    for (int unit = 0; unit < step.hidden; unit += LANES) {
        int lanes = step.hidden - unit;
        Vector sum = load_some(step.gates + unit, lanes);
        store_some(step.output + unit, is_relu ? at_least(sum, 0) : vector_tanh(sum), lanes);
    }
}

INLINE void plain_backward(const CellStep step, const bool is_relu)
{
    for (int unit = 0; unit < step.hidden; unit += LANES) {
        int lanes = step.hidden - unit;
        Vector output = load_some(step.output + unit, lanes);
        Vector to_output = load_some(step.output_gradient + unit, lanes) +
                           load_some(step.hidden_gradient + unit, lanes);
        store_some(step.gates + unit,
                   is_relu ? gated(to_output, output) : to_output * (1 - output * output), lanes);
    }
}

static void tanh_forward(const CellStep *step)
{
    plain_forward(*step, false);
}

static void tanh_backward(const CellStep *step)
{
    plain_backward(*step, false);
}

static void relu_forward(const CellStep *step)
{
    plain_forward(*step, true);
}

static void relu_backward(const CellStep *step)
{
    plain_backward(*step, true);
}

const RecurrentKernels recurrent_kernels = {{
    [CELL_LSTM] = {lstm_forward, lstm_backward, .has_cell = true},
    [CELL_GRU] = {gru_forward, gru_backward, .keeps_sums_apart = true},
    [CELL_TANH] = {tanh_forward, tanh_backward},
    [CELL_RELU] = {relu_forward, relu_backward},
}};
