/* Layer and RMS normalisation, a block of rows at a time. The mean is taken before the variance, so
 * that a large one cannot cancel it away. */
#include "cpu/families.h"
#include "cpu/norms.h"
#include "cpu/row_blocks.h"

INLINE Vector weighted(const LayernormRows *work, Vector value, int column, int lanes)
{
    return work->weight ? value * load_some(work->weight + column, lanes) : value;
}

INLINE Vector means_of(const LayernormRows *work, Range rows, Vector partial[LANES])
{
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *x = work->input + row * work->width;
        Vector sum = splat(0);
        FOR_EACH_VECTOR(work->width, { sum += load_some(x + column, lanes); });
        partial[row - rows.begin] = sum;
    }
    return fold_rows(partial, FOLD_SUM) / (float)work->width;
}

INLINE void find_moments(const LayernormRows *work, Range rows, Vector partial[LANES])
{
    Vector means = work->root_mean_square ? splat(0) : means_of(work, rows, partial);
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *x = work->input + row * work->width;
        float mean = means[row - rows.begin];
        Vector sum = splat(0);
        FOR_EACH_VECTOR(work->width, {
            Vector centred = first_lanes_or(load_some(x + column, lanes) - mean, lanes, 0);
            sum += centred * centred;
        });
        partial[row - rows.begin] = sum;
    }
    Vector variances = fold_rows(partial, FOLD_SUM) / (float)work->width + work->epsilon;
    for (int i = 0; i < rows.end - rows.begin; i++) {
        work->moments[rows.begin + i] = (RowMoments){means[i], 1 / sqrtf(variances[i])};
    }
}

static void forward(const LayernormRows *shared)
{
    const LayernormRows work = *shared; /* a copy that no store can alias */
    Vector partial[LANES] = {0};
    int most = block_rows(work.width);
    for (int64_t first = 0; first < work.rows; first += most) {
        Range rows = {first, smaller(first + most, work.rows)};
        find_moments(&work, rows, partial);
        for (int64_t row = rows.begin; row < rows.end; row++) {
            const float *x = work.input + row * work.width;
            float *y = work.result + row * work.width;
            RowMoments moments = work.moments[row];
            FOR_EACH_VECTOR(work.width, {
                Vector centred = load_some(x + column, lanes) - moments.mean;
                Vector value = weighted(&work, centred * moments.inverse_deviation, column, lanes);
                value += work.bias ? load_some(work.bias + column, lanes) : splat(0);
                store_some(y + column, value, lanes);
            });
        }
    }
}

/* Over each row, the means of the normalised values' gradient and of that times (input - mean). */
typedef struct {
    Vector plain;
    Vector centred;
} SlopeMeans;

INLINE SlopeMeans slope_means(const LayernormRows *work, Range rows, Vector partial[2][LANES])
{
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *x = work->input + row * work->width;
        const float *dy = work->gradient + row * work->width;
        float mean = work->moments[row].mean;
        Vector plain = splat(0);
        Vector centred = splat(0);
        FOR_EACH_VECTOR(work->width, {
            Vector slope = weighted(work, load_some(dy + column, lanes), column, lanes);
            plain += slope;
            centred += slope * (load_some(x + column, lanes) - mean);
        });
        partial[0][row - rows.begin] = plain;
        partial[1][row - rows.begin] = centred;
    }
    return (SlopeMeans){fold_rows(partial[0], FOLD_SUM) / (float)work->width,
                        fold_rows(partial[1], FOLD_SUM) / (float)work->width};
}

static void backward(const LayernormRows *shared)
{
    const LayernormRows work = *shared;
    Vector partial[2][LANES] = {0};
    int most = block_rows(2 * work.width);
    for (int64_t first = 0; first < work.rows; first += most) {
        Range rows = {first, smaller(first + most, work.rows)};
        SlopeMeans means = slope_means(&work, rows, partial);
        for (int64_t row = rows.begin; row < rows.end; row++) {
            const float *x = work.input + row * work.width;
            const float *dy = work.gradient + row * work.width;
            float *dx = work.result + row * work.width;
            float mean = work.moments[row].mean;
            float scale = work.moments[row].inverse_deviation;
            float offset = work.root_mean_square ? 0 : means.plain[row - first];
            float tilt = means.centred[row - first] * scale * scale;
            FOR_EACH_VECTOR(work.width, {
                Vector slope = weighted(&work, load_some(dy + column, lanes), column, lanes);
                Vector centred = load_some(x + column, lanes) - mean;
                store_some(dx + column, scale * (slope - offset - tilt * centred), lanes);
            });
        }
    }
}

static void add_parameter_gradients(const LayernormRows *shared)
{
    const int strip_rows = 8; /* whose sums stay in registers */
    const LayernormRows work = *shared;
    float *weight_sums = work.result;
    float *bias_sums = work.result + work.width;
    for (int64_t first = 0; first < work.rows; first += strip_rows) {
        int64_t end = smaller(first + strip_rows, work.rows);
        FOR_EACH_VECTOR(work.width, {
            Vector of_weight = splat(0);
            Vector of_bias = splat(0);
            for (int64_t row = first; row < end; row++) {
                int64_t at = row * work.width + column;
                Vector dy = load_some(work.gradient + at, lanes);
                Vector centred = load_some(work.input + at, lanes) - work.moments[row].mean;
                of_weight += dy * centred * work.moments[row].inverse_deviation;
                of_bias += dy;
            }
            store_some(weight_sums + column, load_some(weight_sums + column, lanes) + of_weight,
                       lanes);
            store_some(bias_sums + column, load_some(bias_sums + column, lanes) + of_bias, lanes);
        });
    }
}

const LayernormKernels layernorm_kernels = {{forward, backward, add_parameter_gradients}};
