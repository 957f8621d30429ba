/* Recurrent cells: everything in a time step but the matrix products. A cell has G gates. */
#ifndef KERNELS_CPU_RECURRENT_H
#define KERNELS_CPU_RECURRENT_H

#include "cpu/kernels.h"

/* One time step of one sample. */
typedef struct {
    int hidden; /* U */
    /* (G U), and U more for a cell that keeps the sums apart. Forward: the sums in, and what it
     * saves out. Backward: that in, and the sums' gradients out. */
    float *gates;
    /* (G U), for a cell that keeps them apart: the hidden state's sums, or their gradients. */
    float *hidden_sums;
    const float *past_output; /* (U); NULL for zeros */
    const float *past_cell;   /* (U); NULL for zeros */
    float *cell;              /* (U) */
    float *output;            /* (U) */

    const float *output_gradient; /* (U) */
    float *hidden_gradient;       /* (U); from the next step */
    float *cell_gradient;         /* (U); from the next step in, to the previous one out */
} CellStep;

typedef struct {
    void (*forward)(const CellStep *step);
    void (*backward)(const CellStep *step);
    bool has_cell;
    /* It needs the input's and the hidden state's sums apart, since they differ in the last gate.
     * Going backward it leaves that gate's gradient for the hidden state after the others in
     * `gates`, and in `hidden_gradient` what reaches the past output without a product. */
    bool keeps_sums_apart;
} CellKernels;

struct RecurrentKernels {
    CellKernels cells[CELL_KINDS];
};

#endif
