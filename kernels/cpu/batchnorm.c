/* Batch normalisation's passes over its rows, fused with the addition and the activation around it.
 *
 * Sums are taken in single precision over a strip of rows, then added up in double. The common
 * activations have loops of their own, in which `kind` is a constant; the others share those of
 * OTHER_CURVE, which make a call for each vector. */
#include "cpu/curves.h"
#include "cpu/families.h"
#include "cpu/norms.h"
#include "cpu/row_blocks.h"

enum {
    STRIP_ROWS = 64,
    STRIP_CHANNELS = 512,
    STRIP_VECTORS = STRIP_CHANNELS / LANES,
};

/* Each one's derivative can be worked out from its input. */
#define EACH_COMMON_CURVE(DO)                                                                      \
    DO(ACTIVATION_NONE)                                                                            \
    DO(ACTIVATION_RELU)                                                                            \
    DO(ACTIVATION_HARDTANH)                                                                        \
    DO(ACTIVATION_LEAKY_RELU)                                                                      \
    DO(ACTIVATION_HARDSWISH)                                                                       \
    DO(ACTIVATION_SILU)                                                                            \
    DO(ACTIVATION_GELU)

#define OTHER_CURVE ACTIVATION_COUNT

/* One vector of the rows. */
typedef struct {
    int64_t at;
    int channel;
    int lanes;
} Place;

typedef struct {
    Vector first;
    Vector second;
} Pair;

/* ---- One vector ---- */

static __attribute__((noinline)) Vector other_value(Curve curve, Vector x)
{
    return curve_at(curve, x);
}

static __attribute__((noinline)) Vector other_gradient(Curve curve, Vector gradient, Vector kept)
{
    return curve_gradient(curve, gradient, kept);
}

INLINE Vector of_rows(const float *rows, Place place)
{
    return load_some(rows + place.at, place.lanes);
}

INLINE void put_in_rows(const Normalisation *norm, float *rows, Place place, Vector value)
{
    if (norm->streams) {
        store_streaming(rows + place.at, value);
    } else {
        store_some(rows + place.at, value, place.lanes);
    }
}

INLINE Vector of_channels(const float *channels, Place place)
{
    return load_some(channels + place.channel, place.lanes);
}

INLINE Vector centred(const Normalisation *norm, Place place)
{
    return of_rows(norm->input, place) - of_channels(norm->mean, place);
}

INLINE Vector normalised(const Normalisation *norm, Place place)
{
    return centred(norm, place) * of_channels(norm->scale, place) + of_channels(norm->bias, place);
}

INLINE Vector with_addend(const Normalisation *norm, Vector value, Place place)
{
    return norm->neighbours.addend ? value + of_rows(norm->neighbours.addend, place) : value;
}

INLINE Vector output_at(const Normalisation *norm, const Activation kind, Place place)
{
    Curve curve = norm->neighbours.curve;
    Vector value = with_addend(norm, normalised(norm, place), place);
    return kind == OTHER_CURVE ? other_value(curve, value)
                               : curve_at((Curve){kind, curve.a, curve.b}, value);
}

INLINE Vector arriving_gradient(const Normalisation *norm, const Activation kind, Place place)
{
    const NormNeighbours *neighbours = &norm->neighbours;
    Curve curve = neighbours->curve;
    Vector gradient = with_addend(norm, of_rows(neighbours->gradient, place), place);
    if (kind == ACTIVATION_NONE) {
        return gradient;
    }
    Vector kept = neighbours->kept ? of_rows(neighbours->kept, place) : normalised(norm, place);
    if (kind != OTHER_CURVE) {
        return curve_gradient((Curve){kind, curve.a, curve.b}, gradient, kept);
    }
    bool needs_output = !neighbours->kept && neighbours->keeps_output;
    return other_gradient(curve, gradient, needs_output ? other_value(curve, kept) : kept);
}

INLINE Pair terms_at(const Normalisation *norm, const Pass pass, const Activation kind, Place place)
{
    Vector difference = centred(norm, place);
    if (pass == PASS_FORWARD) {
        return (Pair){difference, difference * difference};
    }
    Vector gradient = arriving_gradient(norm, kind, place);
    if (norm->neighbours.passed_gradient) {
        put_in_rows(norm, norm->neighbours.passed_gradient, place, gradient);
    }
    return (Pair){gradient, gradient * difference};
}

INLINE Vector input_gradient_at(const Normalisation *norm, const Activation kind, Place place)
{
    const float *passed = norm->neighbours.passed_gradient;
    Vector gradient = passed ? of_rows(passed, place) : arriving_gradient(norm, kind, place);
    return gradient * of_channels(norm->scale, place) - of_channels(norm->offset, place) -
           centred(norm, place) * of_channels(norm->slope, place);
}

/* ---- Passes over the rows ---- */

static void add_widened(double *sums, const Vector *vector, int64_t lanes)
{
    float values[LANES];
    store(values, *vector);
    int count = (int)smaller(lanes, LANES);
#pragma omp simd
    for (int lane = 0; lane < count; lane++) {
        sums[lane] += values[lane];
    }
}

INLINE void add_strip(const Normalisation *norm, const Pass pass, const Activation kind, Range rows,
                      int first_channel, double *sums)
{
    Pair partial[STRIP_VECTORS];
    int width = (int)smaller(norm->channels - first_channel, STRIP_CHANNELS);
    memset(partial, 0, (size_t)divide_up(width, LANES) * sizeof *partial);

    for (int64_t row = rows.begin; row < rows.end; row++) {
        FOR_EACH_VECTOR(width, {
            int channel = first_channel + column;
            Pair terms =
                terms_at(norm, pass, kind, (Place){row * norm->channels + channel, channel, lanes});
            partial[column / LANES].first += terms.first;
            partial[column / LANES].second += terms.second;
        });
    }

    for (int column = 0; column < width; column += LANES) {
        double *first_sums = sums + first_channel + column;
        add_widened(first_sums, &partial[column / LANES].first, width - column);
        add_widened(first_sums + norm->channels, &partial[column / LANES].second, width - column);
    }
}

INLINE void add_sums(const Normalisation *shared, const Pass pass, const Activation kind,
                     Range rows, double *sums)
{
    const Normalisation norm = *shared; /* a copy that no store can alias */
    for (int64_t row = rows.begin; row < rows.end; row += STRIP_ROWS) {
        Range strip = {row, smaller(row + STRIP_ROWS, rows.end)};
        for (int channel = 0; channel < norm.channels; channel += STRIP_CHANNELS) {
            add_strip(&norm, pass, kind, strip, channel, sums);
        }
    }
    if (norm.streams) {
        end_streaming();
    }
}

INLINE void write_rows(const Normalisation *shared, const Pass pass, const Activation kind,
                       Range rows)
{
    const Normalisation norm = *shared;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        FOR_EACH_VECTOR(norm.channels, {
            Place place = {row * norm.channels + column, column, lanes};
            Vector value = pass == PASS_FORWARD ? output_at(&norm, kind, place)
                                                : input_gradient_at(&norm, kind, place);
            put_in_rows(&norm, norm.result, place, value);
        });
    }
    if (norm.streams) {
        end_streaming();
    }
}

/* ---- The loops of each kind ---- */

typedef struct {
    void (*normalise)(const Normalisation *norm, Range rows);
    void (*add_gradient_sums)(const Normalisation *norm, Range rows, double *sums);
    void (*input_gradient)(const Normalisation *norm, Range rows);
} CurveLoops;

#define DEFINE_LOOPS(KIND)                                                                         \
    static void normalise_##KIND(const Normalisation *norm, Range rows)                            \
    {                                                                                              \
        write_rows(norm, PASS_FORWARD, KIND, rows);                                                \
    }                                                                                              \
    static void add_gradient_sums_##KIND(const Normalisation *norm, Range rows, double *sums)      \
    {                                                                                              \
        add_sums(norm, PASS_BACKWARD, KIND, rows, sums);                                           \
    }                                                                                              \
    static void input_gradient_##KIND(const Normalisation *norm, Range rows)                       \
    {                                                                                              \
        write_rows(norm, PASS_BACKWARD, KIND, rows);                                               \
    }
EACH_COMMON_CURVE(DEFINE_LOOPS)
DEFINE_LOOPS(OTHER_CURVE)

#define LOOPS_ENTRY(KIND)                                                                          \
    [KIND] = {normalise_##KIND, add_gradient_sums_##KIND, input_gradient_##KIND},

static const CurveLoops *loops_for(const Normalisation *norm)
{
    static const CurveLoops loops[] = {EACH_COMMON_CURVE(LOOPS_ENTRY) LOOPS_ENTRY(OTHER_CURVE)};
    const CurveLoops *own = &loops[norm->neighbours.curve.kind];
    return own->normalise ? own : &loops[OTHER_CURVE];
}

static void add_moments(const Normalisation *norm, Range rows, double *sums)
{
    add_sums(norm, PASS_FORWARD, ACTIVATION_NONE, rows, sums);
}

static void normalise(const Normalisation *norm, Range rows)
{
    loops_for(norm)->normalise(norm, rows);
}

static void add_gradient_sums(const Normalisation *norm, Range rows, double *sums)
{
    loops_for(norm)->add_gradient_sums(norm, rows, sums);
}

static void input_gradient(const Normalisation *norm, Range rows)
{
    loops_for(norm)->input_gradient(norm, rows);
}

const BatchnormKernels batchnorm_kernels = {add_moments, normalise, add_gradient_sums,
                                            input_gradient};
