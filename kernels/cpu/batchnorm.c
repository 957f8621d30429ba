/* Batch normalisation's passes over its rows, fused with the ReLU and the addition around it.
 *
 * Sums are taken in single precision over a strip of rows, then added up in double. */
#include "cpu/families.h"
#include "cpu/norms.h"

enum {
    STRIP_ROWS = 64,
    STRIP_CHANNELS = 512,
    STRIP_VECTORS = STRIP_CHANNELS / LANES,
};

typedef struct {
    Vector first;
    Vector second;
} Pair;

INLINE Vector centred(const Normalisation *norm, int64_t at, int channel, int lanes)
{
    return load_some(norm->input + at, lanes) - load_some(norm->mean + channel, lanes);
}

INLINE Vector incoming_gradient(const Normalisation *norm, int64_t at, int lanes)
{
    Vector gradient = load_some(norm->gradient + at, lanes);
    if (norm->addend) {
        gradient += load_some(norm->addend + at, lanes);
    }
    return norm->gate ? gated(gradient, load_some(norm->gate + at, lanes)) : gradient;
}

INLINE Pair moment_terms(const Normalisation *norm, int64_t at, int channel, int lanes)
{
    Vector difference = centred(norm, at, channel, lanes);
    return (Pair){difference, difference * difference};
}

INLINE Pair gradient_terms(const Normalisation *norm, int64_t at, int channel, int lanes)
{
    Vector gradient = incoming_gradient(norm, at, lanes);
    if (norm->gated_gradient) {
        store_some(norm->gated_gradient + at, gradient, lanes);
    }
    return (Pair){gradient, gradient * centred(norm, at, channel, lanes)};
}

INLINE void add_widened(double *sums, Vector vector, int64_t lanes)
{
    float values[LANES];
    store(values, vector);
    int count = (int)smaller(lanes, LANES);
#pragma omp simd
    for (int lane = 0; lane < count; lane++) {
        sums[lane] += values[lane];
    }
}

typedef Pair Terms(const Normalisation *norm, int64_t at, int channel, int lanes);

INLINE void add_strip(const Normalisation *norm, Terms terms, Range rows, Range channels,
                      double *sums)
{
    Pair partial[STRIP_VECTORS];
    int vectors = (int)divide_up(channels.end - channels.begin, LANES);
    memset(partial, 0, (size_t)vectors * sizeof *partial);

    for (int64_t row = rows.begin; row < rows.end; row++) {
        for (int i = 0; i < vectors; i++) {
            int channel = (int)channels.begin + i * LANES;
            Pair pair =
                terms(norm, row * norm->channels + channel, channel, norm->channels - channel);
            partial[i].first += pair.first;
            partial[i].second += pair.second;
        }
    }

    for (int i = 0; i < vectors; i++) {
        int64_t channel = channels.begin + i * LANES;
        add_widened(sums + channel, partial[i].first, channels.end - channel);
        add_widened(sums + norm->channels + channel, partial[i].second, channels.end - channel);
    }
}

INLINE void add_sums(const Normalisation *shared, Terms terms, Range rows, double *sums)
{
    const Normalisation norm = *shared; /* a copy that no store can alias */
    for (int64_t row = rows.begin; row < rows.end; row += STRIP_ROWS) {
        for (int channel = 0; channel < norm.channels; channel += STRIP_CHANNELS) {
            add_strip(&norm, terms, (Range){row, smaller(row + STRIP_ROWS, rows.end)},
                      (Range){channel, smaller(channel + STRIP_CHANNELS, norm.channels)}, sums);
        }
    }
}

static void add_moments(const Normalisation *norm, Range rows, double *sums)
{
    add_sums(norm, moment_terms, rows, sums);
}

static void add_gradient_sums(const Normalisation *norm, Range rows, double *sums)
{
    add_sums(norm, gradient_terms, rows, sums);
}

static void normalise(const Normalisation *shared, Range rows)
{
    const Normalisation norm = *shared;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        for (int channel = 0; channel < norm.channels; channel += LANES) {
            int64_t at = row * norm.channels + channel;
            int lanes = norm.channels - channel;
            Vector value =
                centred(&norm, at, channel, lanes) * load_some(norm.scale + channel, lanes) +
                load_some(norm.bias + channel, lanes);
            if (norm.addend) {
                value += load_some(norm.addend + at, lanes);
            }
            store_some(norm.result + at, norm.relu ? at_least(value, 0) : value, lanes);
        }
    }
}

static void input_gradient(const Normalisation *shared, Range rows)
{
    const Normalisation norm = *shared;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        for (int channel = 0; channel < norm.channels; channel += LANES) {
            int64_t at = row * norm.channels + channel;
            int lanes = norm.channels - channel;
            Vector gradient = norm.gated_gradient ? load_some(norm.gated_gradient + at, lanes)
                                                  : incoming_gradient(&norm, at, lanes);
            Vector value =
                gradient * load_some(norm.scale + channel, lanes) -
                load_some(norm.offset + channel, lanes) -
                centred(&norm, at, channel, lanes) * load_some(norm.slope + channel, lanes);
            store_some(norm.result + at, value, lanes);
        }
    }
}

const BatchnormKernels batchnorm_kernels = {add_moments, normalise, add_gradient_sums,
                                            input_gradient};
