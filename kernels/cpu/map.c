/* Sweeps. The two innermost loops are a plane, which has a kernel for each common formula. */
#include "cpu/map.h"

#include "cpu/curves.h"
#include "cpu/families.h"

typedef struct {
    const Sweep *sweep;
    SweepLoop rows;
    SweepLoop columns;
    SweepTensors at; /* the first elements */
} Plane;

typedef void PlaneKernel(const Plane *plane);

enum {
    RARE_FORMULA = -1
};

/* ---- Any formula ---- */

/* `count` lanes, `stride` apart. */
INLINE Vector fetch(const float *from, int64_t stride, int64_t count)
{
    if (stride == 1) {
        return load_some(from, count);
    }
    if (stride == 0) {
        return splat(*from);
    }
    float lanes[LANES] = {0};
    for (int64_t lane = 0; lane < smaller(count, LANES); lane++) {
        lanes[lane] = from[lane * stride];
    }
    return load(lanes);
}

INLINE void put(float *to, int64_t stride, Vector values, int64_t count)
{
    if (stride == 1) {
        store_some(to, values, count);
        return;
    }
    float lanes[LANES];
    store(lanes, values);
    for (int64_t lane = 0; lane < smaller(count, LANES); lane++) {
        to[lane * stride] = lanes[lane];
    }
}

static __attribute__((noinline)) Vector rare_formula(const Sweep *sweep, Vector a, Vector b,
                                                     Vector c)
{
    return any_formula(sweep->formula, sweep->curve, a, b, c);
}

/* A vector of results, from a column of a row on. */
INLINE Vector evaluate(const int formula, const Plane *plane, int64_t row, int64_t column,
                       int64_t count)
{
    Vector values[SWEEP_SOURCES];
    UNROLLED
    for (int i = 0; i < SWEEP_SOURCES; i++) {
        int64_t stride = plane->columns.strides[i];
        values[i] = fetch(plane->at.sources[i] + row * plane->rows.strides[i] + column * stride,
                          stride, count);
    }
    return formula == RARE_FORMULA ? rare_formula(plane->sweep, values[0], values[1], values[2])
                                   : common_formula(formula, values[0], values[1], values[2]);
}

INLINE void sum_rows(const int formula, const Plane *plane)
{
    int64_t columns = plane->columns.size;
    for (int64_t row = 0; row < plane->rows.size; row++) {
        Vector sums = splat(0);
        for (int64_t column = 0; column < columns; column += LANES) {
            Vector values = evaluate(formula, plane, row, column, columns - column);
            sums += choose(lane_numbers() < (int32_t)(columns - column), values, splat(0));
        }
        plane->at.target[row * plane->rows.strides[SWEEP_TARGET]] += lane_sum(sums);
    }
}

INLINE void fill_rows(const int formula, const Plane *plane)
{
    int64_t columns = plane->columns.size;
    int64_t stride = plane->columns.strides[SWEEP_TARGET];
    for (int64_t row = 0; row < plane->rows.size; row++) {
        float *target = plane->at.target + row * plane->rows.strides[SWEEP_TARGET];
        for (int64_t column = 0; column < columns; column += LANES) {
            Vector values = evaluate(formula, plane, row, column, columns - column);
            if (plane->at.adds) {
                values += fetch(target + column * stride, stride, columns - column);
            }
            put(target + column * stride, stride, values, columns - column);
        }
    }
}

/* No store can change the copy of the plane, so it stays in registers. The commonest strides are
 * set again as constants, which gives them loops that test none. */
INLINE void run_plane(const int formula, const Plane *given)
{
    Plane plane = *given;
    int32_t *strides = plane.columns.strides;
    bool is_contiguous = strides[0] == 1 && (formula == FUNCTION_COPY || strides[1] == 1) &&
                         strides[SWEEP_TARGET] == 1;
    if (is_contiguous && formula != RARE_FORMULA) {
        strides[0] = strides[SWEEP_TARGET] = 1;
        strides[1] = formula == FUNCTION_COPY ? 0 : 1; /* a copy's is a lone constant */
        fill_rows(formula, &plane);
    } else if (strides[SWEEP_TARGET] == 0) {
        sum_rows(formula, &plane);
    } else {
        fill_rows(formula, &plane);
    }
}

#define DEFINE_PLANE(FORMULA_NAME, value)                                                          \
    static void plane_of_##FORMULA_NAME(const Plane *plane)                                        \
    {                                                                                              \
        run_plane(FORMULA_NAME, plane);                                                            \
    }
EACH_COMMON_FORMULA(DEFINE_PLANE)
DEFINE_PLANE(RARE_FORMULA, )

#define PLANE_CASE(FORMULA_NAME, value)                                                            \
    case FORMULA_NAME:                                                                             \
        return plane_of_##FORMULA_NAME;

static PlaneKernel *kernel_of(int formula)
{
    switch (formula) {
        EACH_COMMON_FORMULA(PLANE_CASE)
    default:
        return plane_of_RARE_FORMULA;
    }
}

/* ---- Copies whose rows are neighbours in the source, and whose columns are in the target ---- */

static void transpose_plane(const Plane *plane)
{
    matrix_kernels.transpose(plane->at.sources[0], plane->columns.strides[0], plane->columns.size,
                             plane->rows.size, plane->at.target, plane->rows.strides[SWEEP_TARGET]);
}

/* (2, N) to (N, 2) */
static void zip_plane(const Plane *plane)
{
    const float *first = plane->at.sources[0];
    const float *second = first + plane->columns.strides[0];
    int64_t count = plane->rows.size;
    for (int64_t i = 0; i < count; i += LANES) {
        Vector a = load_some(first + i, count - i);
        Vector b = load_some(second + i, count - i);
        int64_t left = 2 * (count - i);
        store_some(plane->at.target + 2 * i, SHUFFLE(a, b, ZIP_LOW), left);
        if (left > LANES) {
            store_some(plane->at.target + 2 * i + LANES, SHUFFLE(a, b, ZIP_HIGH), left - LANES);
        }
    }
}

#if LANES == 16
#define EVENS 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODDS 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#elif LANES == 8
#define EVENS 0, 2, 4, 6, 8, 10, 12, 14
#define ODDS 1, 3, 5, 7, 9, 11, 13, 15
#else
#define EVENS 0, 2, 4, 6
#define ODDS 1, 3, 5, 7
#endif

/* (N, 2) to (2, N) */
static void unzip_plane(const Plane *plane)
{
    float *first = plane->at.target;
    float *second = first + plane->rows.strides[SWEEP_TARGET];
    int64_t count = plane->columns.size;
    for (int64_t i = 0; i < count; i += LANES) {
        const float *pairs = plane->at.sources[0] + 2 * i;
        int64_t left = 2 * (count - i);
        Vector low = load_some(pairs, left);
        Vector high = left > LANES ? load_some(pairs + LANES, left - LANES) : low;
        store_some(first + i, SHUFFLE(low, high, EVENS), count - i);
        store_some(second + i, SHUFFLE(low, high, ODDS), count - i);
    }
}

/* ---- Choosing the plane, by moving its loops to the end ---- */

static int loop_with_unit_stride(const Sweep *sweep, int tensor)
{
    int loop = sweep->count - 1;
    while (loop >= 0 && sweep->loops[loop].strides[tensor] != 1) {
        loop--;
    }
    return loop;
}

/* NULL if the copy keeps its innermost axis, or has none. */
static PlaneKernel *arrange_transposition(Sweep *sweep)
{
    int last = sweep->count - 1;
    int in_source = loop_with_unit_stride(sweep, 0);
    int in_target = loop_with_unit_stride(sweep, SWEEP_TARGET);
    if (in_source < 0 || in_target < 0 || in_source == in_target ||
        sweep->loops[in_target].size == 1) {
        return NULL;
    }
    sweep_move_loop(sweep, in_source, last);
    sweep_move_loop(sweep, loop_with_unit_stride(sweep, SWEEP_TARGET), last);
    const SweepLoop *rows = &sweep->loops[last - 1];
    const SweepLoop *columns = &sweep->loops[last];
    if (columns->size == 2 && rows->strides[SWEEP_TARGET] == 2) {
        return zip_plane;
    }
    return rows->size == 2 && columns->strides[0] == 2 ? unzip_plane : transpose_plane;
}

/* About how many elements a vector along it does in a given time. */
static int64_t pace_of(const SweepLoop *loop)
{
    const int whole_vector_gain = 8;
    bool is_strided = false;
    for (int tensor = 0; tensor < SWEEP_TENSORS; tensor++) {
        is_strided |= loop->strides[tensor] != 0 && loop->strides[tensor] != 1;
    }
    return smaller(loop->size, LANES) * (is_strided ? 1 : whole_vector_gain);
}

static PlaneKernel *arrange(Sweep *sweep, bool adds)
{
    while (sweep->count < 2) {
        sweep->loops[sweep->count++] = (SweepLoop){1, {[SWEEP_TARGET] = 1}};
        sweep_move_loop(sweep, sweep->count - 1, 0);
    }
    PlaneKernel *transposition =
        sweep->formula == FUNCTION_COPY && !adds ? arrange_transposition(sweep) : NULL;
    if (transposition) {
        return transposition;
    }
    int best = 0;
    for (int loop = 1; loop < sweep->count; loop++) {
        best = pace_of(&sweep->loops[loop]) >= pace_of(&sweep->loops[best]) ? loop : best;
    }
    sweep_move_loop(sweep, best, sweep->count - 1);
    return kernel_of(sweep->formula);
}

static void advance(SweepTensors *at, const int32_t *strides, int64_t turns)
{
    for (int i = 0; i < SWEEP_SOURCES; i++) {
        at->sources[i] += turns * strides[i];
    }
    at->target += turns * strides[SWEEP_TARGET];
}

/* Moves on as an odometer does. False after the last plane. */
static bool next_plane(Plane *plane, int32_t *turns)
{
    for (int index = plane->sweep->count - 3; index >= 0; index--) {
        const SweepLoop *loop = &plane->sweep->loops[index];
        if (++turns[index] < loop->size) {
            advance(&plane->at, loop->strides, 1);
            return true;
        }
        turns[index] = 0;
        advance(&plane->at, loop->strides, 1 - loop->size);
    }
    return false;
}

static void run_sweep(const Sweep *given, const SweepTensors *tensors)
{
    if (sweep_reach(given) * sweep_terms(given) == 0) {
        return;
    }
    Sweep sweep = *given;
    PlaneKernel *kernel = arrange(&sweep, tensors->adds);
    Plane plane = {&sweep, sweep.loops[sweep.count - 2], sweep.loops[sweep.count - 1], *tensors};
    for (int i = 0; i < SWEEP_SOURCES; i++) {
        plane.at.sources[i] = tensors->sources[i] ? tensors->sources[i] : &sweep.constants[i];
    }
    advance(&plane.at, sweep.offsets, 1);
    int32_t turns[SWEEP_LOOPS] = {0};
    do {
        kernel(&plane);
    } while (next_plane(&plane, turns));
}

const MapKernels map_kernels = {run_sweep};
