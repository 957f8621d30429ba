/* The most arithmetic and memory traffic that these cores were seen to manage. */
#include "backend/cpu/processor.h"

#include "base/clock.h"
#include "base/memory.h"

enum {
    TRIALS = 5,
    MULTIPLY_REPEATS = 1000,  /* some milliseconds, beside which waking the threads is nothing */
    STREAM_FLOATS = 16 << 20, /* well past the last-level cache of most processors */
};

bool processor_measure_ceilings(const CpuKernels *kernels, int threads, Ceilings *ceilings,
                                Error *error)
{
    Block block;
    if (!block_allocate(&block, STREAM_FLOATS * sizeof(float), "measuring memory speed", error)) {
        return false;
    }

    *ceilings = (Ceilings){0, 0};
    for (int trial = 0; trial < TRIALS; trial++) {
        double flops = 0;
        double started = clock_now();
#pragma omp parallel num_threads(threads) reduction(+ : flops)
        flops += kernels->gemm->exercise(MULTIPLY_REPEATS);
        ceilings->flops_per_second =
            fmax(ceilings->flops_per_second, flops / (clock_now() - started));

        started = clock_now();
#pragma omp parallel num_threads(threads)
        {
            Range mine = share_of(processor_join(), STREAM_FLOATS / 2, PARAMETER_ALIGNMENT);
            float *first = (float *)block.data + mine.begin;
            kernels->elementwise->add(first, first + STREAM_FLOATS / 2, first,
                                      mine.end - mine.begin);
        }
        double moved = 1.5 * (double)block.bytes; /* two halves read, one written */
        ceilings->bytes_per_second =
            fmax(ceilings->bytes_per_second, moved / (clock_now() - started));
    }
    block_free(&block);
    return true;
}
