#include "backend/cpu/bf16_trial.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"

#include <stdlib.h>

enum {
    /* Three million multiplications, within the second-level cache, and ragged along every axis. */
    ROWS = 94,
    COLUMNS = 126,
    DEPTH = 251,
    ROUNDS = 8,
    /* With whole numbers up to this, no operand and no sum is rounded in either precision. */
    LARGEST_OPERAND = 8,
    LINE_BYTES = 64,
};

/* Forms are expected to be about twice as quick as fp32 or more, or else no quicker. */
#define LEAST_GAIN 1.3

typedef struct {
    _Alignas(LINE_BYTES) float a[ROWS * DEPTH];
    _Alignas(LINE_BYTES) float b[DEPTH * COLUMNS];
    _Alignas(LINE_BYTES) float wanted[ROWS * COLUMNS];
    _Alignas(LINE_BYTES) float found[ROWS * COLUMNS];
    _Alignas(LINE_BYTES) float scratch[];
} Trial;

static void fill(float *values, uint32_t count, uint32_t key)
{
    for (uint32_t i = 0; i < count; i++) {
        values[i] = (float)(random_bits(key, i) % (2 * LARGEST_OPERAND + 1)) - LARGEST_OPERAND;
    }
}

static double time_product(const CpuKernels *kernels, const Bf16Kernels *bf16, Trial *trial)
{
    MatrixProduct product = {.rows = ROWS,
                             .columns = COLUMNS,
                             .depth = DEPTH,
                             .a = {trial->a, DEPTH, 1},
                             .b = {trial->b, COLUMNS, 1},
                             .c = bf16 ? trial->found : trial->wanted,
                             .bf16 = bf16};
    double started = clock_now();
    kernels->matrix->multiply(&product, (Share){0, 1}, trial->scratch);
    return clock_now() - started;
}

static bool agrees(const Trial *trial)
{
    int differences = 0;
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        differences += trial->found[i] != trial->wanted[i];
    }
    return differences == 0;
}

double bf16_measure_speed(const CpuKernels *in_fp32, const Bf16Kernels *kernels)
{
    size_t bytes = sizeof(Trial) + in_fp32->matrix->scratch_floats * sizeof(float);
    char *memory = memory_new(bytes + LINE_BYTES, 1);
    Trial *trial = (Trial *)(memory + LINE_BYTES - (uintptr_t)memory % LINE_BYTES);
    fill(trial->a, ROWS * DEPTH, 1);
    fill(trial->b, DEPTH * COLUMNS, 2);

    /* They take turns, so that a change of the clock or of the load meets both. */
    double fp32_seconds = INFINITY;
    double bf16_seconds = INFINITY;
    for (int i = 0; i < ROUNDS; i++) {
        fp32_seconds = fmin(fp32_seconds, time_product(in_fp32, NULL, trial));
        bf16_seconds = fmin(bf16_seconds, time_product(in_fp32, kernels, trial));
    }
    /* A clock that is too coarse to time them finds them level. */
    double speed = fp32_seconds > 0 && bf16_seconds > 0 ? fp32_seconds / bf16_seconds : 1;
    bool is_right = agrees(trial);
    free(memory);
    return is_right ? speed : 0;
}

Bf16Pick bf16_pick(const Bf16Form *forms, int count, Mode mode)
{
    Bf16Pick pick = {0};
    double best = 0;
    for (int i = 0; i < count; i++) {
        double speed =
            mode == MODE_DETERMINISTIC ? forms[i].nominal_speed : forms[i].measured_speed;
        if (forms[i].measured_speed > 0 && speed > best) {
            best = speed;
            pick = (Bf16Pick){forms[i].kernels, speed >= LEAST_GAIN};
        }
    }
    return pick;
}
