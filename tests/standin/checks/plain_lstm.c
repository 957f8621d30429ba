/* See plain_lstm.h. */
#include "plain_lstm.h"

#include <math.h>
#include <stddef.h>

static const float NUDGE = 1e-5F;

struct cell {
    double h[UNITS];
    double c[UNITS];
};

int plain_matrices(enum plain_cell cell)
{
    return cell == PLAIN_LSTM ? 8 : cell == PLAIN_GRU ? 6 : 2;
}

int plain_columns(enum plain_cell cell, int layer, int matrix)
{
    return layer == 0 && matrix < plain_matrices(cell) / 2 ? INPUTS : UNITS;
}

static double affine(const struct plain_lstm *lstm, int layer, int matrix, int unit,
                     const double *inputs)
{
    const struct plain_weights *weights = &lstm->inputs.weights;
    double sum = weights->biases[layer][matrix][unit];
    for (int column = 0; column < plain_columns(lstm->cell, layer, matrix); column++) {
        sum += weights->matrices[layer][matrix][unit][column] * inputs[column];
    }
    return sum;
}

static double sigmoid(double value)
{
    return 1 / (1 + exp(-value));
}

static struct cell advance(const struct plain_lstm *lstm, int layer, const double *inputs,
                           struct cell before)
{
    const int gates = plain_matrices(lstm->cell) / 2;
    struct cell after = {0};
    for (int unit = 0; unit < UNITS; unit++) {
        double direct[GATES] = {0};
        double recurrent[GATES] = {0};
        double sums[GATES] = {0};
        for (int gate = 0; gate < gates; gate++) {
            direct[gate] = affine(lstm, layer, gate, unit, inputs);
            recurrent[gate] = affine(lstm, layer, gates + gate, unit, before.h);
            sums[gate] = direct[gate] + recurrent[gate];
        }
        if (lstm->cell == PLAIN_LSTM) {
            after.c[unit] = sigmoid(sums[1]) * before.c[unit] + sigmoid(sums[0]) * tanh(sums[2]);
            after.h[unit] = sigmoid(sums[3]) * tanh(after.c[unit]);
        } else if (lstm->cell == PLAIN_GRU) {
            const double fresh = tanh(direct[2] + sigmoid(sums[0]) * recurrent[2]);
            after.h[unit] = (1 - sigmoid(sums[1])) * fresh + sigmoid(sums[1]) * before.h[unit];
        } else {
            after.h[unit] = lstm->cell == PLAIN_TANH ? tanh(sums[0]) : fmax(sums[0], 0);
        }
    }
    return after;
}

static void widen(double *wide, const float *narrow)
{
    for (int unit = 0; unit < UNITS; unit++) {
        wide[unit] = narrow[unit];
    }
}

/* Writes one row of output, and returns its product with its gradient. */
static double emit(float *output, const double *values, const float *gradient)
{
    double loss = 0;
    for (int unit = 0; unit < UNITS; unit++) {
        output[unit] = values[unit];
        loss += values[unit] * gradient[unit];
    }
    return loss;
}

static double run_sample(const struct plain_lstm *lstm, int sample, struct plain_outputs *outputs)
{
    const struct plain_outputs *gradients = &lstm->output_gradients;
    struct cell cells[LAYERS];
    for (int layer = 0; layer < LAYERS; layer++) {
        widen(cells[layer].h, lstm->inputs.h[layer][sample]);
        widen(cells[layer].c, lstm->inputs.c[layer][sample]);
    }

    double loss = 0;
    for (int step = 0; step < lstm->lengths[sample]; step++) {
        double x[UNITS];
        widen(x, lstm->inputs.x[sample][step]);
        for (int layer = 0; layer < LAYERS; layer++) {
            const double *inputs = layer == 0 ? x : cells[layer - 1].h;
            cells[layer] = advance(lstm, layer, inputs, cells[layer]);
        }
        loss += emit(outputs->y[sample][step], cells[LAYERS - 1].h, gradients->y[sample][step]);
    }
    for (int layer = 0; layer < LAYERS; layer++) {
        loss += emit(outputs->h[layer][sample], cells[layer].h, gradients->h[layer][sample]);
        loss += emit(outputs->c[layer][sample], cells[layer].c, gradients->c[layer][sample]);
    }
    return loss;
}

/* Returns the loss that has the given gradients of the outputs. */
static double run(const struct plain_lstm *lstm, struct plain_outputs *outputs)
{
    double loss = 0;
    for (int sample = 0; sample < SAMPLES; sample++) {
        loss += run_sample(lstm, sample, outputs);
    }
    return loss;
}

struct plain_outputs plain_forward(const struct plain_lstm *lstm)
{
    struct plain_outputs outputs = {0};
    run(lstm, &outputs);
    return outputs;
}

static double slope(const struct plain_lstm *lstm, size_t index)
{
    struct plain_lstm nudged = *lstm;
    struct plain_outputs ignored;
    float *value = (float *)&nudged.inputs + index;
    const float high = *value + NUDGE;
    const float low = *value - NUDGE;
    *value = high;
    const double above = run(&nudged, &ignored);
    *value = low;
    return (above - run(&nudged, &ignored)) / (high - low);
}

struct plain_inputs plain_gradients(const struct plain_lstm *lstm)
{
    struct plain_inputs gradients;
    for (size_t index = 0; index < sizeof gradients / sizeof(float); index++) {
        ((float *)&gradients)[index] = slope(lstm, index);
    }
    return gradients;
}
