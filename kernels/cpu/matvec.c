/* Each weight is used once, so memory sets the pace. They are read where they lie, in order. */
#include "cpu/matvec.h"

#include "cpu/families.h"

enum {
    ROWS = 4,
};

/* Rows are about a page long, and the processor's own prefetching starts afresh on each page. So
 * each row fetches the one that will take its place. */
INLINE void multiply_rows(const Matvec *product, int64_t first, const int rows)
{
    int64_t inputs = product->inputs;
    const float *weights = product->weights + first * inputs;
    Vector sums[ROWS] = {{0}};
    for (int64_t i = 0; i < inputs; i += LANES) {
        Vector source = load_some(product->source + i, inputs - i);
        UNROLLED
        for (int row = 0; row < rows; row++) {
            __builtin_prefetch(weights + (row + rows) * inputs + i, 0, SECOND_LEVEL_CACHE);
            sums[row] += source * load_some(weights + row * inputs + i, inputs - i);
        }
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
        float bias = product->bias ? product->bias[first + row] : 0;
        product->result[first + row] = lane_sum(sums[row]) + bias;
    }
}

static void multiply(const Matvec *product, Range outputs)
{
    int64_t output = outputs.begin;
    for (; output + ROWS <= outputs.end; output += ROWS) {
        multiply_rows(product, output, ROWS);
    }
    for (; output < outputs.end; output++) {
        multiply_rows(product, output, 1);
    }
}

const MatvecKernels matvec_kernels = {multiply};
