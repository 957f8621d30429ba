#include "cpu/winograd.h"

enum {
    MIN_CHANNELS = 8
};

typedef Vector Square[SPAN][SPAN];

/* The 6x6 or 4x4 pixels of one patch, some of which may lie outside the image. */
typedef struct {
    int64_t corner; /* of the top left pixel, in floats */
    Range down;     /* the rows and columns that lie inside */
    Range across;
    bool whole;
} Patch;

/* ---- The six one-dimensional transforms, each in place on six vectors `step` apart ---- */

INLINE void apply_b_transposed(Vector *v, int step)
{
    Vector d0 = v[0], d1 = v[step], d2 = v[2 * step];
    Vector d3 = v[3 * step], d4 = v[4 * step], d5 = v[5 * step];
    Vector even_near = d4 - 4 * d2, odd_near = d3 - 4 * d1;
    Vector even_far = d4 - d2, odd_far = d3 - d1;
    v[0] = 4 * d0 - 5 * d2 + d4;
    v[step] = even_near + odd_near;
    v[2 * step] = even_near - odd_near;
    v[3 * step] = even_far + 2 * odd_far;
    v[4 * step] = even_far - 2 * odd_far;
    v[5 * step] = 4 * d1 - 5 * d3 + d5;
}

INLINE void apply_a_transposed(Vector *v, int step)
{
    Vector near_sum = v[step] + v[2 * step], near_difference = v[step] - v[2 * step];
    Vector far_sum = v[3 * step] + v[4 * step], far_difference = v[3 * step] - v[4 * step];
    v[0] += near_sum + far_sum;
    v[step] = near_difference + 2 * far_difference;
    v[2 * step] = near_sum + 4 * far_sum;
    v[3 * step] = near_difference + 8 * far_difference + v[5 * step];
}

INLINE void apply_a(Vector *v, int step)
{
    Vector even_near = v[0] + v[2 * step], odd_near = v[step] + v[3 * step];
    Vector even_far = v[0] + 4 * v[2 * step], odd_far = v[step] + 4 * v[3 * step];
    v[5 * step] = v[3 * step];
    v[step] = even_near + odd_near;
    v[2 * step] = even_near - odd_near;
    v[3 * step] = even_far + 2 * odd_far;
    v[4 * step] = even_far - 2 * odd_far;
}

INLINE void apply_g(Vector *v, int step)
{
    Vector even_near = (v[0] + v[2 * step]) * (-1.0f / 6), odd_near = v[step] * (-1.0f / 6);
    Vector even_far = v[0] * (1.0f / 24) + v[2 * step] * (1.0f / 6),
           odd_far = v[step] * (1.0f / 12);
    v[0] *= 0.25f;
    v[5 * step] = v[2 * step];
    v[step] = even_near + odd_near;
    v[2 * step] = even_near - odd_near;
    v[3 * step] = even_far + odd_far;
    v[4 * step] = even_far - odd_far;
}

INLINE void apply_g_transposed(Vector *v, int step)
{
    Vector near_sum = v[step] + v[2 * step], near_difference = v[step] - v[2 * step];
    Vector far_sum = v[3 * step] + v[4 * step], far_difference = v[3 * step] - v[4 * step];
    v[0] = v[0] * 0.25f - near_sum * (1.0f / 6) + far_sum * (1.0f / 24);
    v[step] = far_difference * (1.0f / 12) - near_difference * (1.0f / 6);
    v[2 * step] = (far_sum - near_sum) * (1.0f / 6) + v[5 * step];
}

/* Applies a transform from `in` values to `out` values down the columns, then along the rows. */
INLINE void transform(Square square, void (*apply)(Vector *, int), const int in, const int out)
{
    Vector *flat = (Vector *)square;
    UNROLLED
    for (int x = 0; x < in; x++) {
        apply(flat + x, SPAN);
    }
    UNROLLED
    for (int y = 0; y < out; y++) {
        apply(flat + y * SPAN, 1);
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names to declare */
#define FOR_EACH_POINT(y, x, side)                                                                 \
    UNROLLED                                                                                       \
    for (int y = 0; y < (side); y++)                                                               \
        UNROLLED                                                                                   \
    for (int x = 0; x < (side); x++)
/* NOLINTEND(bugprone-macro-parentheses) */

INLINE void store_points(Square square, float *to, int64_t plane)
{
    FOR_EACH_POINT (y, x, SPAN) {
        store(to + (y * SPAN + x) * plane, square[y][x]);
    }
}

INLINE void load_points(Square square, const float *from, int64_t plane)
{
    FOR_EACH_POINT (y, x, SPAN) {
        square[y][x] = load(from + (y * SPAN + x) * plane);
    }
}

/* ---- Patches ---- */

static Patch patch_at(const Tiling *tiling, int64_t index, Shape shape, int side, int padding)
{
    int64_t sample = index / tiling->patches_each;
    int place = (int)(index % tiling->patches_each);
    int top = place / tiling->patches_across * PATCH - padding;
    int left = place % tiling->patches_across * PATCH - padding;
    Patch patch = {
        .corner = ((sample * shape.height + top) * shape.width + left) * shape.channels,
        .down = {larger(0, -top), smaller(side, shape.height - top)},
        .across = {larger(0, -left), smaller(side, shape.width - left)},
    };
    patch.whole =
        patch.down.end - patch.down.begin == side && patch.across.end - patch.across.begin == side;
    return patch;
}

INLINE bool patch_holds(const Patch *patch, int y, int x)
{
    return y >= patch->down.begin && y < patch->down.end && x >= patch->across.begin &&
           x < patch->across.end;
}

/* Lanes past the last channel pick up the next pixel's values, which nothing goes on to use. */
INLINE void load_patch(Square square, const float *images, Shape shape, const Patch *patch,
                       const int side)
{
    int64_t row = (int64_t)shape.width * shape.channels;
    if (patch->whole) {
        FOR_EACH_POINT (y, x, side) {
            square[y][x] = load(images + (patch->corner + y * row + x * shape.channels));
        }
        return;
    }
    FOR_EACH_POINT (y, x, side) {
        int64_t at = patch->corner + y * row + x * shape.channels;
        square[y][x] = patch_holds(patch, y, x) ? load(images + at) : splat(0);
    }
}

static void transform_images(const Tiling *tiling, const float *images, Extent extent, Points to)
{
    const Range channels = extent.columns;
    for (int64_t i = extent.rows.begin; i < extent.rows.end; i++, to.corner += to.row) {
        Patch patch = patch_at(tiling, i, tiling->image, SPAN, tiling->padding);
        for (int64_t channel = channels.begin; channel < channels.end; channel += LANES) {
            Square square;
            load_patch(square, images + channel, tiling->image, &patch, SPAN);
            transform(square, apply_b_transposed, SPAN, SPAN);
            store_points(square, to.corner + (channel - channels.begin), to.plane);
        }
    }
}

static void transform_gradients(const Tiling *tiling, const float *gradients, Extent extent,
                                Points to)
{
    const Range channels = extent.columns;
    for (int64_t i = extent.rows.begin; i < extent.rows.end; i++, to.corner += to.row) {
        Patch patch = patch_at(tiling, i, tiling->result, PATCH, 0);
        for (int64_t channel = channels.begin; channel < channels.end; channel += LANES) {
            Square square;
            load_patch(square, gradients + channel, tiling->result, &patch, PATCH);
            transform(square, apply_a, PATCH, SPAN);
            store_points(square, to.corner + (channel - channels.begin), to.plane);
        }
    }
}

static void restore_results(const Tiling *tiling, Points from, Extent extent,
                            const Epilogue *shared, float *results)
{
    const Epilogue epilogue = *shared; /* a copy that no store can alias */
    const Range channels = extent.columns;
    const int64_t pixel = tiling->result.channels;
    const int64_t row = tiling->result.width * pixel;

    for (int64_t i = extent.rows.begin; i < extent.rows.end; i++, from.corner += from.row) {
        Patch patch = patch_at(tiling, i, tiling->result, PATCH, 0);
        for (int64_t channel = channels.begin; channel < channels.end; channel += LANES) {
            Square square;
            load_points(square, from.corner + (channel - channels.begin), from.plane);
            transform(square, apply_a_transposed, SPAN, PATCH);

            int64_t lanes = channels.end - channel;
            FOR_EACH_POINT (y, x, PATCH) {
                int64_t at = patch.corner + y * row + x * pixel + channel;
                if (y < patch.down.end && x < patch.across.end) {
                    Vector value = epilogue_finish(&epilogue, square[y][x], channel, at, lanes);
                    store_some(results + at, value, lanes);
                }
            }
        }
    }
}

/* ---- Weights ---- */

/* Gathers the taps for up to LANES x LANES pairs of a row and a column of the packed matrices:
 * taps[tap][row] has the columns in its lanes. */
static void gather_taps(const Product *product, const float *weights, Range rows, Range columns,
                        Vector taps[TAPS * TAPS][LANES])
{
    int64_t channels = product->input.channels;
    int64_t filter_floats = TAPS * TAPS * channels;
    for (int tap = 0; tap < TAPS * TAPS; tap++) {
        if (product->pass == PASS_FORWARD) {
            memset(taps[tap], 0, sizeof taps[tap]);
            matrix_kernels.transpose(weights + columns.begin * filter_floats + tap * channels +
                                         rows.begin,
                                     filter_floats, columns.end - columns.begin,
                                     rows.end - rows.begin, (float *)taps[tap], LANES);
            continue;
        }
        const float *mirrored = weights + (TAPS * TAPS - 1 - tap) * channels + columns.begin;
        for (int64_t row = rows.begin; row < rows.end; row++) {
            taps[tap][row - rows.begin] =
                load_some(mirrored + row * filter_floats, columns.end - columns.begin);
        }
    }
}

static void transform_weights(const Product *product, const float *weights, Extent extent,
                              Points to)
{
    for (int64_t first = extent.rows.begin; first < extent.rows.end; first += LANES) {
        Range rows = {first, smaller(first + LANES, extent.rows.end)};
        for (int64_t column = extent.columns.begin; column < extent.columns.end; column += LANES) {
            Vector taps[TAPS * TAPS][LANES];
            gather_taps(product, weights, rows,
                        (Range){column, smaller(column + LANES, extent.columns.end)}, taps);

            float *top = to.corner + (column - extent.columns.begin);
            for (int64_t row = rows.begin; row < rows.end; row++) {
                Square square;
                FOR_EACH_POINT (y, x, TAPS) {
                    square[y][x] = taps[y * TAPS + x][row - first];
                }
                transform(square, apply_g, TAPS, SPAN);
                store_points(square, top + (row - extent.rows.begin) * to.row, to.plane);
            }
        }
    }
}

static void restore_gradient(const Product *product, Points from, Extent extent, bool accumulate,
                             float *gradient)
{
    const Range channels = extent.columns;
    for (int64_t filter = extent.rows.begin; filter < extent.rows.end; filter++) {
        for (int64_t channel = channels.begin; channel < channels.end; channel += LANES) {
            Square square;
            load_points(square, from.corner + (channel - channels.begin), from.plane);
            transform(square, apply_g_transposed, SPAN, TAPS);

            int64_t lanes = channels.end - channel;
            FOR_EACH_POINT (y, x, TAPS) {
                int64_t tap = (filter * TAPS + y) * TAPS + x;
                float *to = gradient + tap * product->input.channels + channel;
                store_some(to, accumulate ? square[y][x] + load_some(to, lanes) : square[y][x],
                           lanes);
            }
        }
        from.corner += from.row;
    }
}

/* ---- What it suits ---- */

static bool axis_suits(WindowAxis axis)
{
    return axis.size == TAPS && axis.stride == 1 && axis.dilation == 1 && axis.before < TAPS;
}

static bool suits(const Product *product)
{
    Window window = product->window;
    return axis_suits(window.down) && axis_suits(window.across) &&
           window.down.before == window.across.before && product->groups == 1 &&
           product->input.channels >= MIN_CHANNELS && product->output.channels >= MIN_CHANNELS;
}

const WinogradTransforms winograd_transforms = {
    suits,           transform_images, transform_gradients, transform_weights,
    restore_results, restore_gradient};
