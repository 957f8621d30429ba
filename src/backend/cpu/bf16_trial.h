/* Which form of our product in bf16 is right on this processor, and quicker than in fp32. */
#ifndef BACKEND_CPU_BF16_TRIAL_H
#define BACKEND_CPU_BF16_TRIAL_H

#include "cpu/kernels.h"
#include "program/program.h"

/* Speeds are multiples of fp32's. */
typedef struct {
    const Bf16Kernels *kernels;
    double nominal_speed;  /* by what the processor reports */
    double measured_speed; /* 0 if its product is wrong */
} Bf16Form;

typedef struct {
    const Bf16Kernels *kernels; /* NULL if none is right */
    bool gains;
} Bf16Pick;

/* Times and compares one product, a few times over, on this thread. */
double bf16_measure_speed(const CpuKernels *in_fp32, const Bf16Kernels *kernels);

/* The quickest form that is right. No timing decides it in deterministic mode. */
Bf16Pick bf16_pick(const Bf16Form *forms, int count, Mode mode);

#endif
