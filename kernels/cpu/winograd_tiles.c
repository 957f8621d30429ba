/* Winograd's method a tile of samples at a time. The weights are transformed once for the step, and
 * a block of patches passes through all 36 products while it is in cache. */
#include "cpu/winograd.h"

enum {
    COLLIDING_FLOATS = 128,
    MAX_CACHED_WEIGHTS = 160000, /* transformed */
    CACHED_BLOCK = 24,           /* patches */
    STREAMED_BLOCK = 64,
    BLOCK_GRAIN = 6,
};

typedef struct {
    Tiling tiling;
    int64_t patches; /* transformed together */
    Points images;
    Points results; /* or their gradients */
} Blocks;

/* The weights' gradient goes down the rows, which must then not all fall into a few of the cache's
 * sets. */
static int64_t row_floats(const Product *product, int channels)
{
    int64_t whole = round_up(channels, LANES);
    bool collides = product->pass == PASS_WEIGHTS && whole % COLLIDING_FLOATS == 0;
    return collides ? whole + LINE_FLOATS : whole;
}

static Blocks blocks_of(const Product *product)
{
    Tiling tiling = tiling_of(product);
    Blocks blocks = {.tiling = tiling,
                     .images.row = row_floats(product, tiling.image.channels),
                     .results.row = row_floats(product, tiling.result.channels)};

    /* Few channels: everything can stay in cache if the block is small. Many: the transformed
     * weights stream from further away, and a larger block uses each for longer. */
    bool weights_stay = POINTS * tiling.image.channels * blocks.results.row <= MAX_CACHED_WEIGHTS;
    int64_t most = weights_stay && product->pass != PASS_WEIGHTS ? CACHED_BLOCK : STREAMED_BLOCK;
    int64_t patches = (int64_t)product->tile * tiling.patches_each;
    blocks.patches =
        smaller(most, round_up(divide_up(patches, divide_up(patches, most)), BLOCK_GRAIN));
    blocks.images.plane = plane_of(blocks.patches * blocks.images.row);
    blocks.results.plane = plane_of(blocks.patches * blocks.results.row);
    return blocks;
}

static PackedLayout weights_layout(const Tiling *tiling)
{
    PackedLayout layout = matrix_kernels.layout(tiling->image.channels, tiling->result.channels);
    layout.floats = plane_of(layout.floats);
    return layout;
}

static int64_t sum_plane(const Blocks *blocks)
{
    return plane_of(blocks->tiling.result.channels * blocks->images.row);
}

static Extent all_channels(Range rows, Shape shape)
{
    return (Extent){rows, {0, shape.channels}};
}

/* Roughly the pixels of the block after this one, cut into a piece for each point's product to
 * fetch. */
static Upcoming piece_of_next_block(const Blocks *blocks, int samples, const float *images,
                                    Shape shape, Range patches)
{
    int64_t across = blocks->tiling.patches_across;
    int64_t bands = (int64_t)samples * blocks->tiling.patches_each / across;
    int64_t first = divide_up(patches.end, across);
    int64_t last = smaller(divide_up(patches.end + blocks->patches, across), bands);
    int64_t band_floats = samples * shape_size(shape) / bands;
    return (Upcoming){images + first * band_floats, (last - first) * band_floats / POINTS};
}

static void multiply_and_move_on(Gemm *gemm)
{
    gemm_kernels.multiply(gemm);
    for (int i = 0; i < MAX_UPCOMING; i++) {
        gemm->upcoming[i].start += gemm->upcoming[i].floats;
    }
}

static void convolve_block(const Blocks *blocks, const ProductTile *tile, Range patches)
{
    const Tiling *tiling = &blocks->tiling;
    winograd_transforms.images(tiling, tile->source, all_channels(patches, tiling->image),
                               blocks->images);

    PackedLayout layout = weights_layout(tiling);
    Gemm gemm = {
        .rows = patches.end - patches.begin,
        .columns = blocks->results.row,
        .segments = 1,
        .depth = layout.depth,
        .a_row = blocks->images.row,
        .a_step = 1,
        .b_panel = layout.panel,
        .b_step = layout.step,
        .c_row = blocks->results.row,
        .upcoming = {
            piece_of_next_block(blocks, tile->samples, tile->source, tiling->image, patches),
            piece_of_next_block(blocks, tile->samples, tile->result, tiling->result, patches)}};
    for (int point = 0; point < POINTS; point++) {
        gemm.a = blocks->images.corner + point * blocks->images.plane;
        gemm.b = tile->packed + point * layout.floats;
        gemm.c = blocks->results.corner + point * blocks->results.plane;
        multiply_and_move_on(&gemm);
    }
    winograd_transforms.restore_results(tiling, blocks->results,
                                        all_channels(patches, tiling->result), &tile->epilogue,
                                        tile->result);
}

/* sums[point][filter][channel] += gradient[point][patch][filter] * image[point][patch][channel] */
static void add_block_gradient(const Blocks *blocks, const ProductTile *tile, Range patches)
{
    const Tiling *tiling = &blocks->tiling;
    winograd_transforms.images(tiling, tile->input, all_channels(patches, tiling->image),
                               blocks->images);
    winograd_transforms.gradients(tiling, tile->source, all_channels(patches, tiling->result),
                                  blocks->results);

    Gemm gemm = {
        .rows = tiling->result.channels,
        .columns = round_up(tiling->image.channels, LANES),
        .segments = 1,
        .depth = patches.end - patches.begin,
        .a_row = 1,
        .a_step = blocks->results.row,
        .b_panel = PANEL_COLUMNS,
        .b_step = blocks->images.row,
        .c_row = blocks->images.row,
        .epilogue.accumulate = true,
        .upcoming = {
            piece_of_next_block(blocks, tile->samples, tile->input, tiling->image, patches),
            piece_of_next_block(blocks, tile->samples, tile->source, tiling->result, patches)}};
    for (int point = 0; point < POINTS; point++) {
        gemm.a = blocks->results.corner + point * blocks->results.plane;
        gemm.b = blocks->images.corner + point * blocks->images.plane;
        gemm.c = tile->sums + point * sum_plane(blocks);
        multiply_and_move_on(&gemm);
    }
}

/* ---- The algorithm ---- */

static bool suits(const Product *product)
{
    return winograd_transforms.suits(product);
}

static ProductNeeds needs(const Product *product)
{
    Blocks blocks = blocks_of(product);
    size_t scratch = (size_t)(POINTS * (blocks.images.plane + blocks.results.plane));
    if (product->pass == PASS_WEIGHTS) {
        return (ProductNeeds){0, scratch, (size_t)(POINTS * sum_plane(&blocks))};
    }
    return (ProductNeeds){(size_t)(POINTS * weights_layout(&blocks.tiling).floats), scratch, 0};
}

static void pack(const Product *product, const float *weights, float *packed, Share share)
{
    if (product->pass == PASS_WEIGHTS) {
        return;
    }
    Tiling tiling = tiling_of(product);
    PackedLayout layout = weights_layout(&tiling);
    Range rows = share_of(share, layout.depth, LANES);
    Points panel = {packed + rows.begin * layout.step, layout.step, layout.floats};
    for (int64_t column = 0; column < layout.columns; column += PANEL_COLUMNS) {
        Extent extent = {rows, {column, smaller(column + PANEL_COLUMNS, layout.columns)}};
        winograd_transforms.weights(product, weights, extent, panel);
        panel.corner += layout.panel;
    }
}

static void run(const Product *product, const ProductTile *tile)
{
    Blocks blocks = blocks_of(product);
    blocks.images.corner = tile->scratch;
    blocks.results.corner = tile->scratch + POINTS * blocks.images.plane;
    int64_t count = (int64_t)tile->samples * blocks.tiling.patches_each;
    for (int64_t first = 0; first < count; first += blocks.patches) {
        Range patches = {first, smaller(first + blocks.patches, count)};
        (product->pass == PASS_WEIGHTS ? add_block_gradient : convolve_block)(&blocks, tile,
                                                                              patches);
    }
}

static void finish(const Product *product, const float *sums, float *gradient, Share share)
{
    Blocks blocks = blocks_of(product);
    Range filters = share_of(share, product->output.channels, 1);
    int64_t row = blocks.images.row;
    Points mine = {(float *)sums + filters.begin * row, row, sum_plane(&blocks)};
    winograd_transforms.restore_gradient(product, mine, all_channels(filters, product->input),
                                         false, gradient);
}

const TileAlgorithm winograd_algorithm = {"Winograd", suits, needs, pack, run, finish};
