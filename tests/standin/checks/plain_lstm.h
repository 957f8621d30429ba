/* An LSTM, or another cell, by the definition, one sequence at a time and in double precision. It
 * knows no layout. */
#ifndef STANDIN_CHECKS_PLAIN_LSTM_H
#define STANDIN_CHECKS_PLAIN_LSTM_H

enum {
    LAYERS = 2,
    INPUTS = 3,
    UNITS = 4,
    STEPS = 4,
    SAMPLES = 3,
    GATES = 4, /* at most */
    MATRICES = 2 * GATES,
};

enum plain_cell {
    PLAIN_LSTM,
    PLAIN_GRU,
    PLAIN_TANH,
    PLAIN_RELU,
};

/* Rows have room for UNITS numbers, even those that use only INPUTS. */
typedef float plain_sequences[SAMPLES][STEPS][UNITS];
typedef float plain_states[LAYERS][SAMPLES][UNITS];

struct plain_weights {
    float matrices[LAYERS][MATRICES][UNITS][UNITS];
    float biases[LAYERS][MATRICES][UNITS];
};

/* What the forward pass reads, or the gradients of those. Nothing but floats. */
struct plain_inputs {
    struct plain_weights weights;
    plain_sequences x;
    plain_states h, c;
};

/* What it writes, or the gradients of those. */
struct plain_outputs {
    plain_sequences y;
    plain_states h, c;
};

struct plain_lstm {
    enum plain_cell cell;
    int lengths[SAMPLES];
    struct plain_inputs inputs;
    struct plain_outputs output_gradients;
};

int plain_matrices(enum plain_cell cell);
int plain_columns(enum plain_cell cell, int layer, int matrix);

/* Numbers that are not used come out as zero. */
struct plain_outputs plain_forward(const struct plain_lstm *lstm);

/* By central differences. */
struct plain_inputs plain_gradients(const struct plain_lstm *lstm);

#endif
