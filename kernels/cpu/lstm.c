/* The LSTM cell: everything in a time step but the matrix products. */
#include "cpu/families.h"
#include "cpu/vector_math.h"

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

static void forward(const LstmCell *shared)
{
    const LstmCell step = *shared; /* a copy that no store can alias */
    for (int unit = 0; unit < step.hidden; unit += LANES) {
        int lanes = step.hidden - unit;
        Gates sums = load_gates(step.gates + unit, step.hidden, lanes);
        Gates gates = {vector_sigmoid(sums.input), vector_sigmoid(sums.forget),
                       vector_tanh(sums.candidate), vector_sigmoid(sums.output)};
        Vector cell = gates.input * gates.candidate;
        if (step.previous_cell) {
            cell += gates.forget * load_some(step.previous_cell + unit, lanes);
        }
        store_gates(step.gates + unit, step.hidden, lanes, gates);
        store_some(step.cell + unit, cell, lanes);
        store_some(step.output + unit, gates.output * vector_tanh(cell), lanes);
    }
}

static void backward(const LstmCell *shared)
{
    const LstmCell step = *shared;
    for (int unit = 0; unit < step.hidden; unit += LANES) {
        int lanes = step.hidden - unit;
        Gates gates = load_gates(step.gates + unit, step.hidden, lanes);
        Vector squashed = vector_tanh(load_some(step.cell + unit, lanes));
        Vector previous =
            step.previous_cell ? load_some(step.previous_cell + unit, lanes) : splat(0);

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

const LstmKernels lstm_kernels = {forward, backward};
