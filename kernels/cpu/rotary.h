/* Rotary positions, for the T tokens of one sample. */
#ifndef KERNELS_CPU_ROTARY_H
#define KERNELS_CPU_ROTARY_H

#include "base/rotary.h"
#include "cpu/kernels.h"

typedef struct {
    const Frequencies *frequencies;
    Range positions; /* T of them */
    int heads;       /* H */
    bool turns_back;
    const float *source; /* (T, H, 2, pairs) */
    float *result;       /* likewise */
} RotaryRows;

struct RotaryKernels {
    void (*turn)(const RotaryRows *rows);
};

#endif
