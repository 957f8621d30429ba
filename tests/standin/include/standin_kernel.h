/*
 * What a kernel compiled for the host needs from the stand-in runtime. cuda_runtime.h builds
 * CUDA's own names on these; nothing else should call them.
 */
#ifndef STANDIN_KERNEL_H
#define STANDIN_KERNEL_H

#include <cuda_runtime_api.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(hidden)

enum {
    STANDIN_WARP_SIZE = 32,
    STANDIN_CLOSURE_ALIGNMENT = 16,
};

/* Which CUDA thread is running. */
struct standin_position {
    uint3 thread;
    uint3 block;
    dim3 block_size;
    dim3 grid_size;
    unsigned dynamic_shared_bytes;
    void *dynamic_shared;
};

extern struct standin_position standin_position;

struct standin_kernel {
    const void *function;
    void (*run_thread)(const void *closure);
    const void *closure; /* the kernel and its arguments; copied by the launch */
    size_t closure_bytes;
    const void *const *pointers; /* per argument, its value if it is a pointer, otherwise null */
    size_t argument_count;
};

enum standin_exchange {
    STANDIN_EXCHANGE_NOTHING,
    STANDIN_EXCHANGE_INDEX,
    STANDIN_EXCHANGE_UP,
    STANDIN_EXCHANGE_DOWN,
    STANDIN_EXCHANGE_XOR,
};

cudaError_t standin_launch(const cudaLaunchConfig_t *config, const struct standin_kernel *kernel);

/* Waits for the whole block, every thread of which must arrive from the same line. */
void standin_block_barrier(const char *file, int line);

/* Likewise for every block of a cooperative launch. */
void standin_grid_barrier(const char *file, int line);

/* Waits for the lanes in `mask`, then returns the value offered by the lane that `operand` picks.
 */
uint64_t standin_warp_exchange(enum standin_exchange kind, unsigned mask, uint64_t value,
                               int operand, int width);

/* Simulated cycles, of a nanosecond each. Every reading moves the clock on, so that a loop waiting
 * on it ends. */
long long standin_clock(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
