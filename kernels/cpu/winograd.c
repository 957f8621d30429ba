/* 3x3 convolutions at stride 1 by Winograd's F(4x4, 3x3), with a quarter of the multiplications.
 *
 * A 4x4 patch of output is A'[(G w G') * (B' x B)]A, where x is the 6x6 input under it (Lavin and
 * Gray, "Fast Algorithms for Convolutional Neural Networks", 2015). Over channels, the elementwise
 * product becomes 36 matrix products. The input's gradient is the same with mirrored filters; the
 * weights' gradient is G'[sum of (B' x B) * (A dy A')]G. Vectors run along the channels. */
#include "cpu/families.h"

enum {
    TAPS = 3,
    PATCH = 4,
    SPAN = PATCH + TAPS - 1,
    POINTS = SPAN * SPAN,
    MIN_CHANNELS = 8,
    COLLIDING_FLOATS = 128,
};

typedef Vector Square[SPAN][SPAN];

/* The convolution that a pass amounts to, cut into patches. */
typedef struct {
    Shape image;
    Shape result;
    int padding;
    int patches_across;
    int patches_each;  /* in one sample */
    int64_t block;     /* patches transformed together */
    int64_t image_row; /* floats for one patch at one point */
    int64_t result_row;
    int64_t image_plane; /* floats for one point of a block */
    int64_t result_plane;
} Tiling;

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

/* ---- Geometry ---- */

/* The weights' gradient goes down the rows, which must then not all fall into a few of the cache's
 * sets. */
static int64_t row_floats(const Product *product, int channels)
{
    int64_t whole = round_up(channels, LANES);
    bool collides = product->pass == PASS_WEIGHTS && whole % COLLIDING_FLOATS == 0;
    return collides ? whole + LINE_FLOATS : whole;
}

static Tiling tiling_of(const Product *product)
{
    bool mirrored = product->pass == PASS_BACKWARD;
    int padding = product->window.down.before;
    Tiling tiling = {
        .image = mirrored ? product->output : product->input,
        .result = mirrored ? product->input : product->output,
        .padding = mirrored ? TAPS - 1 - padding : padding,
    };
    tiling.patches_across = (int)divide_up(tiling.result.width, PATCH);
    tiling.patches_each = (int)divide_up(tiling.result.height, PATCH) * tiling.patches_across;
    tiling.image_row = row_floats(product, tiling.image.channels);
    tiling.result_row = row_floats(product, tiling.result.channels);

    /* Few channels: everything can stay in cache if the block is small. Many: the transformed
     * weights stream from further away, and a larger block uses each for longer. */
    bool weights_stay = POINTS * tiling.image.channels * tiling.result_row <= 160000;
    int64_t most = weights_stay && product->pass != PASS_WEIGHTS ? 24 : 64;
    int64_t patches = (int64_t)product->tile * tiling.patches_each;
    tiling.block = smaller(most, round_up(divide_up(patches, divide_up(patches, most)), 6));

    /* The odd vector keeps the 36 planes out of each other's cache sets. */
    tiling.image_plane = (tiling.block * tiling.image_row / LANES | 1) * LANES;
    tiling.result_plane = (tiling.block * tiling.result_row / LANES | 1) * LANES;
    return tiling;
}

static PackedLayout weights_layout(const Tiling *tiling)
{
    PackedLayout layout = matrix_kernels.layout(tiling->image.channels, tiling->result.channels);
    layout.floats = (layout.floats / LANES | 1) * LANES;
    return layout;
}

static int64_t sum_plane(const Tiling *tiling)
{
    return (tiling->result.channels * tiling->image_row / LANES | 1) * LANES;
}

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

/* Roughly the pixels of the block after this one, cut into a piece for each point's product to
 * fetch. */
static Upcoming piece_of_next_block(const Tiling *tiling, const ProductTile *tile,
                                    const float *images, Shape shape, Range patches)
{
    int64_t count = (int64_t)tile->samples * tiling->patches_each;
    int64_t row = (int64_t)shape.width * shape.channels;
    int64_t first = divide_up(patches.end, tiling->patches_across);
    int64_t last = divide_up(smaller(patches.end + tiling->block, count), tiling->patches_across);
    int64_t bands = count / tiling->patches_across;
    int64_t rows = (int64_t)tile->samples * shape.height;
    return (Upcoming){images + first * rows / bands * row,
                      (last - first) * rows / bands * row / POINTS};
}

static void multiply_and_move_on(Gemm *gemm)
{
    gemm_kernels.multiply(gemm);
    for (int i = 0; i < MAX_UPCOMING; i++) {
        gemm->upcoming[i].start += gemm->upcoming[i].floats;
    }
}

/* ---- Blocks of patches ---- */

static void transform_images(const Tiling *tiling, const float *images, Range patches,
                             float *points)
{
    for (int64_t i = patches.begin; i < patches.end; i++, points += tiling->image_row) {
        Patch patch = patch_at(tiling, i, tiling->image, SPAN, tiling->padding);
        for (int channel = 0; channel < tiling->image.channels; channel += LANES) {
            Square square;
            load_patch(square, images + channel, tiling->image, &patch, SPAN);
            transform(square, apply_b_transposed, SPAN, SPAN);
            store_points(square, points + channel, tiling->image_plane);
        }
    }
}

static void transform_gradients(const Tiling *tiling, const float *gradients, Range patches,
                                float *points)
{
    for (int64_t i = patches.begin; i < patches.end; i++, points += tiling->result_row) {
        Patch patch = patch_at(tiling, i, tiling->result, PATCH, 0);
        for (int channel = 0; channel < tiling->result.channels; channel += LANES) {
            Square square;
            load_patch(square, gradients + channel, tiling->result, &patch, PATCH);
            transform(square, apply_a, PATCH, SPAN);
            store_points(square, points + channel, tiling->result_plane);
        }
    }
}

static void restore_results(const Tiling *tiling, const float *points, Range patches,
                            const ProductTile *tile)
{
    const Epilogue epilogue = tile->epilogue;
    const int channels = tiling->result.channels;
    const int64_t row = (int64_t)tiling->result.width * channels;
    float *results = tile->result;

    for (int64_t i = patches.begin; i < patches.end; i++, points += tiling->result_row) {
        Patch patch = patch_at(tiling, i, tiling->result, PATCH, 0);
        for (int channel = 0; channel < channels; channel += LANES) {
            Square square;
            load_points(square, points + channel, tiling->result_plane);
            transform(square, apply_a_transposed, SPAN, PATCH);

            int lanes = channels - channel;
            FOR_EACH_POINT (y, x, PATCH) {
                int64_t at = patch.corner + y * row + x * channels + channel;
                if (y < patch.down.end && x < patch.across.end) {
                    Vector value = epilogue_finish(&epilogue, square[y][x], channel, at, lanes);
                    store_some(results + at, value, lanes);
                }
            }
        }
    }
}

static void convolve_block(const Tiling *tiling, const ProductTile *tile, Range patches)
{
    float *images = tile->scratch;
    float *results = images + POINTS * tiling->image_plane;
    transform_images(tiling, tile->source, patches, images);

    PackedLayout layout = weights_layout(tiling);
    Gemm gemm = {.rows = patches.end - patches.begin,
                 .columns = tiling->result_row,
                 .segments = 1,
                 .depth = layout.depth,
                 .a_row = tiling->image_row,
                 .a_step = 1,
                 .b_panel = layout.panel,
                 .b_step = layout.step,
                 .c_row = tiling->result_row};
    gemm.upcoming[0] = piece_of_next_block(tiling, tile, tile->source, tiling->image, patches);
    gemm.upcoming[1] = piece_of_next_block(tiling, tile, tile->result, tiling->result, patches);
    for (int point = 0; point < POINTS; point++) {
        gemm.a = images + point * tiling->image_plane;
        gemm.b = tile->packed + point * layout.floats;
        gemm.c = results + point * tiling->result_plane;
        multiply_and_move_on(&gemm);
    }
    restore_results(tiling, results, patches, tile);
}

/* sums[point][filter][channel] += gradient[point][patch][filter] * image[point][patch][channel] */
static void add_block_gradient(const Tiling *tiling, const ProductTile *tile, Range patches)
{
    float *images = tile->scratch;
    float *gradients = images + POINTS * tiling->image_plane;
    transform_images(tiling, tile->input, patches, images);
    transform_gradients(tiling, tile->source, patches, gradients);

    Gemm gemm = {.rows = tiling->result.channels,
                 .columns = round_up(tiling->image.channels, LANES),
                 .segments = 1,
                 .depth = patches.end - patches.begin,
                 .a_row = 1,
                 .a_step = tiling->result_row,
                 .b_panel = PANEL_COLUMNS,
                 .b_step = tiling->image_row,
                 .c_row = tiling->image_row,
                 .epilogue.accumulate = true};
    gemm.upcoming[0] = piece_of_next_block(tiling, tile, tile->input, tiling->image, patches);
    gemm.upcoming[1] = piece_of_next_block(tiling, tile, tile->source, tiling->result, patches);
    for (int point = 0; point < POINTS; point++) {
        gemm.a = gradients + point * tiling->result_plane;
        gemm.b = images + point * tiling->image_plane;
        gemm.c = tile->sums + point * sum_plane(tiling);
        multiply_and_move_on(&gemm);
    }
}

/* ---- The algorithm ---- */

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

static ProductNeeds needs(const Product *product)
{
    Tiling tiling = tiling_of(product);
    size_t scratch = (size_t)(POINTS * (tiling.image_plane + tiling.result_plane));
    if (product->pass == PASS_WEIGHTS) {
        return (ProductNeeds){0, scratch, (size_t)(POINTS * sum_plane(&tiling))};
    }
    return (ProductNeeds){(size_t)(POINTS * weights_layout(&tiling).floats), scratch, 0};
}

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

static void pack(const Product *product, const float *weights, float *packed, Share share)
{
    if (product->pass == PASS_WEIGHTS) {
        return;
    }
    Tiling tiling = tiling_of(product);
    PackedLayout layout = weights_layout(&tiling);
    Range mine = share_of(share, layout.depth, LANES);

    for (int64_t first = mine.begin; first < mine.end; first += LANES) {
        Range rows = {first, smaller(first + LANES, mine.end)};
        for (int64_t column = 0; column < layout.columns; column += LANES) {
            Vector taps[TAPS * TAPS][LANES];
            gather_taps(product, weights, rows,
                        (Range){column, smaller(column + LANES, layout.columns)}, taps);

            float *panel = packed + column / PANEL_COLUMNS * layout.panel + column % PANEL_COLUMNS;
            for (int64_t row = rows.begin; row < rows.end; row++) {
                Square square;
                FOR_EACH_POINT (y, x, TAPS) {
                    square[y][x] = taps[y * TAPS + x][row - first];
                }
                transform(square, apply_g, TAPS, SPAN);
                store_points(square, panel + row * layout.step, layout.floats);
            }
        }
    }
}

static void run(const Product *product, const ProductTile *tile)
{
    Tiling tiling = tiling_of(product);
    int64_t count = (int64_t)tile->samples * tiling.patches_each;
    for (int64_t first = 0; first < count; first += tiling.block) {
        Range patches = {first, smaller(first + tiling.block, count)};
        (product->pass == PASS_WEIGHTS ? add_block_gradient : convolve_block)(&tiling, tile,
                                                                              patches);
    }
}

static void finish(const Product *product, const float *sums, float *gradient, Share share)
{
    Tiling tiling = tiling_of(product);
    int64_t channels = product->input.channels;
    Range filters = share_of(share, product->output.channels, 1);

    for (int64_t filter = filters.begin; filter < filters.end; filter++) {
        for (int64_t channel = 0; channel < channels; channel += LANES) {
            Square square;
            load_points(square, sums + filter * tiling.image_row + channel, sum_plane(&tiling));
            transform(square, apply_g_transposed, SPAN, TAPS);
            FOR_EACH_POINT (y, x, TAPS) {
                float *tap = gradient + ((filter * TAPS + y) * TAPS + x) * channels;
                store_some(tap + channel, square[y][x], channels - channel);
            }
        }
    }
}

const TileAlgorithm winograd_algorithm = {"Winograd", suits, needs, pack, run, finish};
