/* Each weight is used once, so memory sets the pace. They are read where they lie, in order.
 *
 * A processor fetches only so far ahead in one stream of reads. So the rows are divided into runs,
 * which are all read at once, a row of each at a time. */
#include "cpu/matvec.h"

#include "cpu/families.h"

enum {
    RUNS = 8
};

/* Rows that lie `apart`, from the first on. */
INLINE void multiply_rows(const Matvec *product, int64_t first, int64_t apart, const int rows)
{
    int64_t inputs = product->inputs;
    const float *weights = product->weights + first * product->row;
    int64_t step = apart * product->row;
    Vector sums[RUNS] = {{0}};
    for (int64_t i = 0; i < inputs; i += LANES) {
        Vector source = load_some(product->source + i, inputs - i);
        UNROLLED
        for (int row = 0; row < rows; row++) {
            sums[row] += source * load_some(weights + row * step + i, inputs - i);
        }
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
        int64_t output = first + row * apart;
        product->result[output] = lane_sum(sums[row]) + (product->bias ? product->bias[output] : 0);
    }
}

static void multiply(const Matvec *product, Range outputs)
{
    int64_t length = (outputs.end - outputs.begin) / RUNS;
    for (int64_t output = outputs.begin; output < outputs.begin + length; output++) {
        multiply_rows(product, output, length, RUNS);
    }
    for (int64_t output = outputs.begin + RUNS * length; output < outputs.end; output++) {
        multiply_rows(product, output, 0, 1);
    }
}

const MatvecKernels matvec_kernels = {multiply};
