/* Softmax and log-softmax, a block of rows at a time. */
#include "cpu/softmax.h"

#include "cpu/curves.h"
#include "cpu/families.h"
#include "cpu/row_blocks.h"

/* Exactly 0 for what is too small to be a normal float. */
INLINE Vector exp_or_zero(Vector x)
{
    return choose(x < -87, splat(0), vector_exp(x));
}

/* Each row's largest entry, or 0 if that is minus infinity. */
INLINE Vector shifts_of(const SoftmaxRows *block, Vector partial[LANES])
{
    for (int row = 0; row < block->rows; row++) {
        const float *x = block->source + (int64_t)row * block->width;
        Vector largest = splat(-INFINITY);
        FOR_EACH_VECTOR(block->width, {
            Vector value = first_lanes_or(load_some(x + column, lanes), lanes, -INFINITY);
            largest = vector_larger(value, largest);
        });
        partial[row] = largest;
    }
    Vector largest = fold_rows(partial, FOLD_LARGEST);
    return choose(largest == -INFINITY, splat(0), largest);
}

/* Each row's sum of exponentials, or 1 if that is 0. Plain softmax leaves them in the result. */
INLINE Vector totals_of(const SoftmaxRows *block, Vector shifts, Vector partial[LANES])
{
    for (int row = 0; row < block->rows; row++) {
        const float *x = block->source + (int64_t)row * block->width;
        float *y = block->result + (int64_t)row * block->width;
        float shift = shifts[row];
        Vector sum = splat(0);
        FOR_EACH_VECTOR(block->width, {
            Vector power = exp_or_zero(load_some(x + column, lanes) - shift);
            sum += first_lanes_or(power, lanes, 0);
            if (!block->logarithmic) {
                store_some(y + column, power, lanes);
            }
        });
        partial[row] = sum;
    }
    Vector totals = fold_rows(partial, FOLD_SUM);
    return choose(totals == 0, splat(1), totals);
}

INLINE void forward_block(const SoftmaxRows *block, Vector partial[LANES])
{
    Vector shifts = shifts_of(block, partial);
    Vector totals = totals_of(block, shifts, partial);
    Vector scales = 1 / totals;
    Vector logarithms = block->logarithmic ? real_log(totals) : splat(0);
    for (int row = 0; row < block->rows; row++) {
        const float *x = block->source + (int64_t)row * block->width;
        float *y = block->result + (int64_t)row * block->width;
        if (block->logarithmic) {
            float shift = shifts[row];
            float logarithm = logarithms[row];
            FOR_EACH_VECTOR(block->width, {
                store_some(y + column, load_some(x + column, lanes) - shift - logarithm, lanes);
            });
        } else {
            float scale = scales[row];
            FOR_EACH_VECTOR(block->width, {
                store_some(y + column, load_some(y + column, lanes) * scale, lanes);
            });
        }
    }
}

INLINE void backward_block(const SoftmaxRows *block, Vector partial[LANES])
{
    for (int row = 0; row < block->rows; row++) {
        int64_t first = (int64_t)row * block->width;
        Vector sum = splat(0);
        FOR_EACH_VECTOR(block->width, {
            Vector dy = load_some(block->source + first + column, lanes);
            sum += block->logarithmic ? dy : dy * load_some(block->output + first + column, lanes);
        });
        partial[row] = sum;
    }
    Vector sums = fold_rows(partial, FOLD_SUM);
    for (int row = 0; row < block->rows; row++) {
        int64_t first = (int64_t)row * block->width;
        float sum = sums[row];
        FOR_EACH_VECTOR(block->width, {
            Vector dy = load_some(block->source + first + column, lanes);
            Vector y = load_some(block->output + first + column, lanes);
            store_some(block->result + first + column,
                       block->logarithmic ? dy - exp_or_zero(y) * sum : y * (dy - sum), lanes);
        });
    }
}

INLINE void in_blocks(const SoftmaxRows *all, const Pass pass)
{
    Vector partial[LANES] = {0};
    int most = block_rows(all->width);
    for (int64_t row = 0; row < all->rows; row += most) {
        SoftmaxRows block = *all;
        block.rows = smaller(most, all->rows - row);
        block.source += row * all->width;
        block.output = pass == PASS_FORWARD ? NULL : all->output + row * all->width;
        block.result += row * all->width;
        if (pass == PASS_FORWARD) {
            forward_block(&block, partial);
        } else {
            backward_block(&block, partial);
        }
    }
}

static void forward(const SoftmaxRows *rows)
{
    in_blocks(rows, PASS_FORWARD);
}

static void backward(const SoftmaxRows *rows)
{
    in_blocks(rows, PASS_BACKWARD);
}

const SoftmaxKernels softmax_kernels = {forward, backward};
