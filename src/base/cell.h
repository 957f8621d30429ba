/* The kinds of recurrent cell. src/ops/recurrent.c gives their formulas. */
#ifndef BASE_CELL_H
#define BASE_CELL_H

typedef enum {
    CELL_LSTM,
    CELL_GRU,
    CELL_TANH,
    CELL_RELU,
    CELL_KINDS,
} CellKind;

enum {
    LSTM_GATES = 4, /* input, forget, candidate, output */
    GRU_GATES = 3,  /* reset, update, candidate */
    MAX_GATES = LSTM_GATES,
};

static inline int cell_gates(CellKind cell)
{
    return cell == CELL_LSTM ? LSTM_GATES : cell == CELL_GRU ? GRU_GATES : 1;
}

#endif
