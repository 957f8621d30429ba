/* What this processor can do, and readying a thread to work on it. */
#ifndef BACKEND_CPU_PROCESSOR_H
#define BACKEND_CPU_PROCESSOR_H

#include "backend/backend.h"
#include "backend/cpu/bf16_trial.h"
#include "cpu/kernels.h"

const CpuKernels *processor_kernels(Error *error);

/* As a run records it: with a mark if bf16 is emulated by request. */
Label processor_kernels_name(const CpuKernels *kernels);

/* Who can multiply in bf16, and who is then quicker than in fp32. */
typedef struct {
    const Bf16Kernels *kernels; /* ours, or NULL */
    bool kernels_gain;
    bool has_onednn;
    bool onednn_gains;
    bool onednn_emulates; /* and so gives bf16's numbers, but none of its speed */
} Bf16Support;

/* Empty in any other precision. In deterministic mode every run gets the same answer. */
Bf16Support processor_bf16(const CpuKernels *kernels, ProgramKey key);

/* The forms of our product that this process can run. The first call tries each of them. */
int processor_bf16_forms(const Bf16Form **found);

/* Call at the start of every parallel region: flushes denormals and says which thread this is. */
Share processor_join(void);

bool processor_measure_ceilings(const CpuKernels *kernels, int threads, Ceilings *ceilings,
                                Error *error);

#endif
