/* The CPU back end. */
#ifndef BACKEND_CPU_CPU_H
#define BACKEND_CPU_CPU_H

#include "backend/backend.h"

/* NNTUI_CPU_KERNELS (avx512, avx2, baseline) narrows the instruction set, and NNTUI_CPU_ALGORITHM
 * (direct, winograd, batch, panels, onednn) forces an algorithm wherever it applies. NNTUI_CPU_BF16
 * (emulated, emulated-amx) gives any processor the bf16 instructions, slowly. */
Backend *cpu_open(Error *error);

/* Cores this process may use, under its affinity mask and its cgroup's quota. */
int cpu_cores_allowed(void);

void cpu_identify(Device *device);

#endif
