/* Depthwise convolutions, and others whose groups are too narrow for a matrix product.
 *
 * Vectors run along the result's channels. For one vector of those, a block of the source is staged
 * in the first-level cache, with its zero border. A group of N source channels is staged as N
 * planes, plane j holding in each lane the j-th channel of that lane's group, so that all the rest
 * is depthwise. A tile of pixels along a row stays in registers, and a staged vector is loaded once
 * for a whole run of taps.
 *
 * Going backward at stride s, the pixels that are s apart form a phase, which is a convolution at
 * stride 1 with some of the taps, mirrored.
 *
 * The packed weights and the sums of their gradient are (C / LANES, N, KH, KW, LANES). */
#include "cpu/families.h"

enum {
    MAX_TILE = 8, /* pixels */
    MAX_RUN = 7,  /* taps */
    MAX_PLANES = 32,
    MAX_STRIDE = 8,
    MAX_SPAN = 1 << 16,
    MAX_STAGED_FLOATS = 1 << 22,
    CACHED_VECTORS = 28 * 1024 / sizeof(Vector), /* what a staged block should keep within */
    BLOCK_WIDTH = 32,                            /* staged pixels, if there are several rows */
    MIN_BLOCK_HEIGHT = 4,
};

/* One axis of a phase. For result i of `count`, which is pixel first + i * step, tap t of `taps`
 * has weight first_tap + t * tap_step and lies on origin + i * stride + t * dilation. */
typedef struct {
    int count;
    int first;
    int step;
    int taps;
    int first_tap;
    int tap_step;
    int origin;
    int stride;
    int dilation;
    int block; /* results at once */
} Walk;

typedef struct {
    Shape source;
    Shape result;
    int planes;        /* N */
    int group_results; /* channels */
    int kernel_width;
    int kernel_taps;
    Walk down;
    Walk across;
    int tile;
    int run;
    int64_t row_floats; /* staged */
    int64_t plane_floats;
} Phase;

/* A block of one sample's results, in one vector of channels. */
typedef struct {
    Range rows;
    Range columns;
    int channel;
    const float *staged;
    const float *weights;  /* the vector's */
    float *result;         /* the sample's */
    Epilogue epilogue;     /* likewise */
    const float *gradient; /* for the weights' pass: the block's, (rows, across.block, LANES) */
    float *sums;           /* the vector's */
} Block;

/* ---- Geometry ---- */

static Walk forward_walk(WindowAxis axis, int count)
{
    return (Walk){.count = count,
                  .step = 1,
                  .taps = axis.size,
                  .tap_step = 1,
                  .origin = -axis.before,
                  .stride = axis.stride,
                  .dilation = axis.dilation};
}

/* Tap t reaches pixel p from output (p + before - t * dilation) / stride, if that is whole. */
static Walk backward_walk(WindowAxis axis, int length, int first)
{
    Walk walk = {.count = (int)divide_up(length - first, axis.stride),
                 .first = first,
                 .step = axis.stride,
                 .tap_step = -1,
                 .stride = 1,
                 .dilation = 1};
    for (int tap = axis.size - 1; tap >= 0; tap--) {
        int distance = first + axis.before - tap * axis.dilation;
        if (distance % axis.stride != 0) {
            continue;
        }
        if (walk.taps == 0) {
            walk.first_tap = tap;
            walk.origin = distance / axis.stride;
        } else if (walk.taps == 1) {
            walk.tap_step = tap - walk.first_tap;
            walk.dilation = distance / axis.stride - walk.origin;
        }
        walk.taps++;
    }
    return walk;
}

/* The source pixels under so many results. */
static int64_t reach_of(const Walk *walk, int64_t results)
{
    return (results - 1) * walk->stride + larger(walk->taps - 1, 0) * walk->dilation + 1;
}

/* Cuts an axis into even blocks that each reach about so far, unless too much would be staged
 * twice. */
static int block_within(const Walk *walk, int64_t reach, int64_t least)
{
    int64_t overlap = reach_of(walk, 1) - 1;
    int64_t most = larger(larger(reach - overlap, overlap) / walk->stride, least);
    return (int)divide_up(walk->count, divide_up(walk->count, most));
}

static int tile_for(int width)
{
    if (width <= MAX_TILE / 2) {
        return MAX_TILE / 2;
    }
    return round_up(width, MAX_TILE - 1) < round_up(width, MAX_TILE) ? MAX_TILE - 1 : MAX_TILE;
}

static int run_for(const Walk *across)
{
    int run = across->stride == 1 && across->dilation == 1 ? MAX_RUN : 1;
    while (across->taps % run != 0) {
        run -= 2;
    }
    return run;
}

static void choose_blocks(Phase *phase)
{
    int64_t room = CACHED_VECTORS / phase->planes;
    int64_t width = phase->down.count == 1 ? room / reach_of(&phase->down, 1)
                                           : smaller(BLOCK_WIDTH, room / (2 * MIN_BLOCK_HEIGHT));
    phase->tile = tile_for(phase->across.count);
    phase->run = run_for(&phase->across);
    phase->across.block =
        (int)round_up(block_within(&phase->across, width, 2 * MAX_TILE), phase->tile);
    width = reach_of(&phase->across, phase->across.block);
    phase->down.block = block_within(&phase->down, room / width, MIN_BLOCK_HEIGHT);
    phase->row_floats = width * LANES;
    phase->plane_floats = reach_of(&phase->down, phase->down.block) * phase->row_floats;
}

static int phases_along(const Product *product, WindowAxis axis, int length)
{
    return product->pass == PASS_BACKWARD ? (int)smaller(axis.stride, length) : 1;
}

static int phase_count(const Product *product)
{
    return phases_along(product, product->window.down, product->input.height) *
           phases_along(product, product->window.across, product->input.width);
}

static Phase phase_of(const Product *product, int index)
{
    Window window = product->window;
    bool is_backward = product->pass == PASS_BACKWARD;
    Phase phase = {.source = is_backward ? product->output : product->input,
                   .result = is_backward ? product->input : product->output,
                   .kernel_width = window.across.size,
                   .kernel_taps = window_taps(window)};
    phase.planes = phase.source.channels / product->groups;
    phase.group_results = phase.result.channels / product->groups;
    if (is_backward) {
        int across = phases_along(product, window.across, phase.result.width);
        phase.down = backward_walk(window.down, phase.result.height, index / across);
        phase.across = backward_walk(window.across, phase.result.width, index % across);
    } else {
        phase.down = forward_walk(window.down, phase.result.height);
        phase.across = forward_walk(window.across, phase.result.width);
    }
    choose_blocks(&phase);
    return phase;
}

static int64_t vector_weight_floats(const Phase *phase)
{
    return (int64_t)phase->planes * phase->kernel_taps * LANES;
}

INLINE bool row_is_inside(const Phase *phase, int64_t result_row, int tap)
{
    int64_t y = phase->down.origin + result_row * phase->down.stride + tap * phase->down.dilation;
    return y >= 0 && y < phase->source.height;
}

/* ---- Staging ---- */

/* Where each lane's group starts among the source's channels. */
typedef struct {
    int first;
    Integers offsets; /* from that */
    bool are_in_order;
    bool are_near; /* within one vector */
} Lanes;

static Lanes lanes_of(const Phase *phase, int channel)
{
    if (phase->planes == 1 && phase->group_results == 1) {
        return (Lanes){channel, .are_in_order = true};
    }
    Lanes lanes = {.first = channel / phase->group_results * phase->planes};
    int offset = 0;
    int place = channel % phase->group_results;
    for (int lane = 0; lane < LANES && channel + lane < phase->result.channels; lane++, place++) {
        if (place == phase->group_results) {
            place = 0;
            offset += phase->planes;
        }
        lanes.offsets[lane] = offset;
    }
    lanes.are_near = offset < LANES;
    return lanes;
}

INLINE Vector load_scattered(const float *from, Integers offsets)
{
    Vector vector = {0};
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        vector[lane] = from[offsets[lane]];
    }
    return vector;
}

INLINE Vector load_permuted(const float *from, Integers offsets)
{
#if LANES == 16
    return _mm512_permutexvar_ps((__m512i)offsets, load(from));
#elif LANES == 8
    return _mm256_permutevar8x32_ps(load(from), (__m256i)offsets);
#else
    return load_scattered(from, offsets);
#endif
}

/* Copies `count` pixels that are `channels` apart. */
INLINE void stage_pixels(const Lanes *lanes, const float *from, int64_t channels, int64_t count,
                         float *to)
{
    const Integers offsets = lanes->offsets;
    if (lanes->are_in_order) {
        for (int64_t x = 0; x < count; x++) {
            store(to + x * LANES, load(from + x * channels));
        }
    } else if (lanes->are_near) {
        for (int64_t x = 0; x < count; x++) {
            store(to + x * LANES, load_permuted(from + x * channels, offsets));
        }
    } else {
        for (int64_t x = 0; x < count; x++) {
            store(to + x * LANES, load_scattered(from + x * channels, offsets));
        }
    }
}

/* Rows above and below the image are never read, and the zeros beside it are the same for every
 * vector of channels. */
static void stage_source(const Phase *phase, const Block *block, const float *image, float *staged)
{
    const Shape source = phase->source;
    const Lanes lanes = lanes_of(phase, block->channel);
    int64_t top = phase->down.origin + block->rows.begin * phase->down.stride;
    int64_t bottom = top + reach_of(&phase->down, block->rows.end - block->rows.begin);
    int64_t left = phase->across.origin + block->columns.begin * phase->across.stride;
    int64_t width = phase->row_floats / LANES;
    Range inside = {larger(0, -left), smaller(width, source.width - left)};

    for (int64_t y = larger(top, 0); y < smaller(bottom, source.height); y++) {
        for (int plane = 0; plane < phase->planes; plane++) {
            float *row = staged + plane * phase->plane_floats + (y - top) * phase->row_floats;
            if (block->channel == 0 && inside.end - inside.begin < width) {
                memset(row, 0, (size_t)phase->row_floats * sizeof(float));
            }
            if (inside.begin < inside.end) {
                int64_t pixel = y * source.width + left + inside.begin;
                stage_pixels(&lanes, image + pixel * source.channels + lanes.first + plane,
                             source.channels, inside.end - inside.begin,
                             row + inside.begin * LANES);
            }
        }
    }
}

/* With zeros to fill each row's last tile. */
static void stage_gradient(const Phase *phase, const Block *block, const float *image, float *to)
{
    const Lanes in_order = {.are_in_order = true};
    const Shape shape = phase->result;
    int64_t count = block->columns.end - block->columns.begin;
    for (int64_t y = block->rows.begin; y < block->rows.end; y++) {
        const float *from = image + (y * shape.width + block->columns.begin) * shape.channels;
        stage_pixels(&in_order, from + block->channel, shape.channels, count, to);
        for (int64_t x = count; x < phase->across.block; x++) {
            store(to + x * LANES, splat(0));
        }
        to += phase->across.block * LANES;
    }
}

/* ---- Register tiles. `tile` and `run` are constants in each instance. ---- */

/* Floats between the staged pixels under neighbouring results. */
INLINE int64_t pixel_step(const Phase *phase, const int run)
{
    return run > 1 ? LANES : phase->across.stride * LANES;
}

INLINE void add_run(const Phase *phase, const float *staged, const float *weights, const int tile,
                    const int run, Vector sums[MAX_TILE])
{
    Vector taps[MAX_RUN];
    UNROLLED
    for (int tap = 0; tap < run; tap++) {
        taps[tap] = load(weights + tap * phase->across.tap_step * LANES);
    }
    UNROLLED
    for (int x = 0; x < tile + run - 1; x++) {
        Vector value = load(staged + x * pixel_step(phase, run));
        UNROLLED
        for (int tap = 0; tap < run; tap++) {
            if (x - tap >= 0 && x - tap < tile) {
                sums[x - tap] += taps[tap] * value;
            }
        }
    }
}

/* `staged` is under the first tap of the tile's first pixel. */
INLINE void add_taps(const Phase *phase, const float *staged, const float *weights, Range rows,
                     const int tile, const int run, Vector sums[MAX_TILE])
{
    const Walk *down = &phase->down;
    const Walk *across = &phase->across;
    for (int plane = 0; plane < phase->planes; plane++) {
        for (int64_t row = rows.begin; row < rows.end; row++) {
            const float *pixels = staged + row * down->dilation * phase->row_floats;
            int64_t first_tap =
                (down->first_tap + row * down->tap_step) * phase->kernel_width + across->first_tap;
            for (int64_t tap = 0; tap < across->taps; tap += run) {
                add_run(phase, pixels + tap * across->dilation * LANES,
                        weights + (first_tap + tap * across->tap_step) * LANES, tile, run, sums);
            }
        }
        staged += phase->plane_floats;
        weights += phase->kernel_taps * LANES;
    }
}

/* The taps down the window that lie on the image. */
INLINE Range rows_inside(const Phase *phase, int64_t result_row)
{
    Range rows = {0, phase->down.taps};
    while (rows.begin < rows.end && !row_is_inside(phase, result_row, (int)rows.begin)) {
        rows.begin++;
    }
    while (rows.begin < rows.end && !row_is_inside(phase, result_row, (int)rows.end - 1)) {
        rows.end--;
    }
    return rows;
}

/* Stores the first `count` sums of a tile whose first pixel is `place` floats into the sample. */
INLINE void store_tile(const Phase *phase, const Block *block, int64_t place, int64_t count,
                       const int tile, const Vector sums[MAX_TILE])
{
    const Epilogue rest = {.relu = block->epilogue.relu, .gate = block->epilogue.gate};
    int64_t lanes = phase->result.channels - block->channel;
    int64_t step = (int64_t)phase->across.step * phase->result.channels;
    if (count >= tile && lanes >= LANES && !rest.relu && !rest.gate) {
        UNROLLED
        for (int x = 0; x < tile; x++) {
            store(block->result + place + x * step, sums[x]);
        }
        return;
    }
    UNROLLED
    for (int x = 0; x < tile; x++) {
        if (x < count) {
            Vector value = epilogue_finish(&rest, sums[x], 0, place + x * step, lanes);
            store_some(block->result + place + x * step, value, lanes);
        }
    }
}

INLINE void convolve_block(const Phase *phase, const Block *block, const int tile, const int run)
{
    const Walk *down = &phase->down;
    const Walk *across = &phase->across;
    const float *bias = block->epilogue.bias;
    int channels = phase->result.channels;
    Vector start = bias ? load_some(bias + block->channel, channels - block->channel) : splat(0);

    for (int64_t y = block->rows.begin; y < block->rows.end; y++) {
        Range rows = rows_inside(phase, y);
        const float *staged =
            block->staged + (y - block->rows.begin) * down->stride * phase->row_floats;
        int64_t line = (down->first + y * down->step) * phase->result.width + across->first;
        for (int64_t x = block->columns.begin; x < block->columns.end; x += tile) {
            Vector sums[MAX_TILE];
            UNROLLED
            for (int i = 0; i < tile; i++) {
                sums[i] = start;
            }
            add_taps(phase, staged, block->weights, rows, tile, run, sums);
            store_tile(phase, block, (line + x * across->step) * channels + block->channel,
                       block->columns.end - x, tile, sums);
            staged += tile * pixel_step(phase, run);
        }
    }
}

/* Each tap has several sums where a run is too short to hide the multiplier's latency. */
INLINE int chains_for(const int run)
{
    return (int)divide_up(MAX_RUN, run);
}

INLINE void correlate_tile(const Phase *phase, const float *staged, const float *gradient,
                           const int tile, const int run, Vector sums[MAX_RUN][MAX_RUN])
{
    Vector slopes[MAX_TILE];
    UNROLLED
    for (int x = 0; x < tile + run - 1; x++) {
        Vector value = load(staged + x * pixel_step(phase, run));
        if (x < tile) {
            slopes[x] = load(gradient + x * LANES);
        }
        UNROLLED
        for (int tap = 0; tap < run; tap++) {
            if (x - tap >= 0 && x - tap < tile) {
                sums[tap][(x - tap) % chains_for(run)] += slopes[x - tap] * value;
            }
        }
    }
}

/* Adds the block's part to the totals of a run of taps, in row `row` of the window. */
INLINE void correlate_run(const Phase *phase, const Block *block, const float *staged, int row,
                          float *totals, const int tile, const int run)
{
    Vector sums[MAX_RUN][MAX_RUN];
    UNROLLED
    for (int i = 0; i < run * chains_for(run); i++) {
        sums[i % run][i / run] = splat(0);
    }
    const float *gradient = block->gradient;
    for (int64_t y = block->rows.begin; y < block->rows.end; y++) {
        int64_t width =
            row_is_inside(phase, y, row) ? block->columns.end - block->columns.begin : 0;
        for (int64_t x = 0; x < width; x += tile) {
            correlate_tile(phase, staged + x * pixel_step(phase, run), gradient + x * LANES, tile,
                           run, sums);
        }
        staged += phase->down.stride * phase->row_floats;
        gradient += phase->across.block * LANES;
    }
    UNROLLED
    for (int tap = 0; tap < run; tap++) {
        UNROLLED
        for (int chain = 1; chain < chains_for(run); chain++) {
            sums[tap][0] += sums[tap][chain];
        }
        store(totals + tap * LANES, load(totals + tap * LANES) + sums[tap][0]);
    }
}

INLINE void correlate_block(const Phase *phase, const Block *block, const int tile, const int run)
{
    float *totals = block->sums;
    for (int plane = 0; plane < phase->planes; plane++) {
        for (int row = 0; row < phase->down.taps; row++) {
            const float *staged = block->staged + plane * phase->plane_floats +
                                  (int64_t)row * phase->down.dilation * phase->row_floats;
            for (int64_t tap = 0; tap < phase->across.taps; tap += run, totals += run * LANES) {
                correlate_run(phase, block, staged + tap * phase->across.dilation * LANES, row,
                              totals, tile, run);
            }
        }
    }
}

/* The arguments are copies, which no store can alias. */
typedef void BlockKernel(Phase phase, Block block);

#define DEFINE_KERNEL(tile, run)                                                                   \
    static void kernel_##tile##_##run(Phase phase, Block block)                                    \
    {                                                                                              \
        if (block.gradient) {                                                                      \
            correlate_block(&phase, &block, tile, run);                                            \
        } else {                                                                                   \
            convolve_block(&phase, &block, tile, run);                                             \
        }                                                                                          \
    }
#define EACH_RUN(DO, tile) DO(tile, 1) DO(tile, 3) DO(tile, 5) DO(tile, 7)
#define EACH_KERNEL(DO) EACH_RUN(DO, 4) EACH_RUN(DO, 7) EACH_RUN(DO, 8)
#define LIST_KERNEL(tile, run) [tile][run] = kernel_##tile##_##run,

EACH_KERNEL(DEFINE_KERNEL)

static BlockKernel *const block_kernels[MAX_TILE + 1][MAX_RUN + 1] = {EACH_KERNEL(LIST_KERNEL)};

/* ---- The algorithm ---- */

/* The scratch memory holds the staged source, and then the staged gradient. */
static void run_block(const Phase *phase, const ProductTile *tile, int sample, Block block)
{
    float *gradient = tile->scratch + phase->planes * phase->plane_floats;
    const float *source = tile->input ? tile->input : tile->source;
    int64_t results_before = sample * shape_size(phase->result);
    block.staged = tile->scratch;
    if (!tile->input) {
        block.result = tile->result + results_before;
        block.epilogue = tile->epilogue;
        block.epilogue.gate = tile->epilogue.gate ? tile->epilogue.gate + results_before : NULL;
    }

    for (; block.channel < phase->result.channels; block.channel += LANES) {
        int64_t weights_before = block.channel / LANES * vector_weight_floats(phase);
        stage_source(phase, &block, source + sample * shape_size(phase->source), tile->scratch);
        if (tile->input) {
            stage_gradient(phase, &block, tile->source + results_before, gradient);
            block.gradient = gradient;
            block.sums = tile->sums + weights_before;
        } else {
            block.weights = tile->packed + weights_before;
        }
        block_kernels[phase->tile][phase->run](*phase, block);
    }
}

static void run(const Product *product, const ProductTile *tile)
{
    for (int index = 0; index < phase_count(product); index++) {
        Phase phase = phase_of(product, index);
        const Walk down = phase.down;
        const Walk across = phase.across;
        for (int sample = 0; sample < tile->samples; sample++) {
            for (int64_t y = 0; y < down.count; y += down.block) {
                for (int64_t x = 0; x < across.count; x += across.block) {
                    Block block = {.rows = {y, smaller(y + down.block, down.count)},
                                   .columns = {x, smaller(x + across.block, across.count)}};
                    run_block(&phase, tile, sample, block);
                }
            }
        }
    }
}

static ProductNeeds needs(const Product *product)
{
    int64_t scratch = 0;
    for (int index = 0; index < phase_count(product); index++) {
        Phase phase = phase_of(product, index);
        int64_t gradient = (int64_t)phase.down.block * phase.across.block * LANES;
        scratch = larger(scratch, phase.planes * phase.plane_floats + gradient);
    }
    Phase phase = phase_of(product, 0);
    size_t weights =
        (size_t)(divide_up(phase.result.channels, LANES) * vector_weight_floats(&phase));
    return product->pass == PASS_WEIGHTS ? (ProductNeeds){0, (size_t)scratch, weights}
                                         : (ProductNeeds){weights, (size_t)scratch, 0};
}

static bool suits(const Product *product)
{
    Window window = product->window;
    Shape source = product->pass == PASS_BACKWARD ? product->output : product->input;
    return product->groups > 1 && source.channels / product->groups <= MAX_PLANES &&
           larger(window.down.stride, window.across.stride) <= MAX_STRIDE &&
           larger(window_span(window.down), window_span(window.across)) <= MAX_SPAN &&
           needs(product).scratch_floats <= MAX_STAGED_FLOATS;
}

/* Where the first tap's weight between a result channel and a plane is, among (C', KH, KW, C / G).
 */
static int64_t weight_index(const Product *product, const Phase *phase, int64_t channel, int plane)
{
    if (product->pass != PASS_BACKWARD) {
        return channel * phase->kernel_taps * phase->planes + plane;
    }
    int64_t filter = channel / phase->group_results * phase->planes + plane;
    return filter * phase->kernel_taps * phase->group_results + channel % phase->group_results;
}

/* Likewise among the packed ones. */
static int64_t packed_index(const Phase *phase, int64_t channel, int plane)
{
    return channel / LANES * vector_weight_floats(phase) +
           (int64_t)plane * phase->kernel_taps * LANES + channel % LANES;
}

static void pack(const Product *product, const float *weights, float *packed, Share share)
{
    if (product->pass == PASS_WEIGHTS) {
        return;
    }
    Phase phase = phase_of(product, 0);
    int64_t tap_floats = product->input.channels / product->groups;
    Range mine = share_of(share, round_up(phase.result.channels, LANES), LANES);
    for (int64_t channel = mine.begin; channel < mine.end; channel++) {
        /* Lanes past the last channel repeat it. */
        int64_t real = smaller(channel, phase.result.channels - 1);
        for (int plane = 0; plane < phase.planes; plane++) {
            const float *from = weights + weight_index(product, &phase, real, plane);
            float *to = packed + packed_index(&phase, channel, plane);
            for (int64_t tap = 0; tap < phase.kernel_taps; tap++) {
                to[tap * LANES] = from[tap * tap_floats];
            }
        }
    }
}

static void finish(const Product *product, const float *sums, float *gradient, Share share)
{
    Phase phase = phase_of(product, 0);
    Range mine = share_of(share, phase.result.channels, LANES);
    for (int64_t channel = mine.begin; channel < mine.end; channel++) {
        for (int plane = 0; plane < phase.planes; plane++) {
            const float *from = sums + packed_index(&phase, channel, plane);
            float *to = gradient + weight_index(product, &phase, channel, plane);
            for (int64_t tap = 0; tap < phase.kernel_taps; tap++) {
                to[tap * phase.planes] = from[tap * LANES];
            }
        }
    }
}

const TileAlgorithm depthwise_algorithm = {"depthwise", suits, needs, pack, run, finish};
