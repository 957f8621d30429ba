/* Depthwise convolutions, and others whose groups are too narrow for a matrix product.
 *
 * Vectors run along the result's channels. For one vector of those, a block of the source is staged
 * in the first-level cache, with its zero border. A group of N source channels is staged as N
 * planes, plane j holding in each lane the j-th channel of that lane's group, so that all the rest
 * is depthwise. Where a vector holds whole groups on both sides, as in ResNeXt, one plane is staged
 * and permuted into the others as it is loaded. A tile of pixels along a row stays in registers,
 * and a staged vector is loaded once for a whole run of taps.
 *
 * Going backward at stride s, the pixels that are s apart form a phase, which is a convolution at
 * stride 1 with some of the taps, mirrored.
 *
 * The packed weights and the sums of their gradient are (C / LANES, N, KH, KW, LANES). */
#include "cpu/depthwise_phases.h"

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
    if (phase->permutes || (phase->planes == 1 && phase->group_results == 1)) {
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
        for (int plane = 0; plane < staged_planes(phase); plane++) {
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

/* ---- Register tiles ---- */

/* A place in one plane of the staged source. */
typedef struct {
    const float *at;
    Integers order; /* of the lanes, if it is permuted */
} Cursor;

INLINE Cursor plane_start(const Phase *phase, const float *staged, int plane, const Form form)
{
    if (!form.permutes) {
        return (Cursor){.at = staged + plane * phase->plane_floats};
    }
    Integers lanes = {0};
    UNROLLED
    for (int lane = 0; lane < LANES; lane++) {
        lanes[lane] = lane;
    }
    /* A divisor of LANES is a power of two. */
    return (Cursor){staged, (lanes & -phase->planes) + plane};
}

INLINE Cursor moved(Cursor cursor, int64_t floats)
{
    cursor.at += floats;
    return cursor;
}

/* Floats between the staged pixels under neighbouring results. */
INLINE int64_t pixel_step(const Phase *phase, const Form form)
{
    return form.run > 1 ? LANES : phase->across.stride * LANES;
}

INLINE Vector load_pixel(const Phase *phase, Cursor cursor, int x, const Form form)
{
    const float *from = cursor.at + x * pixel_step(phase, form);
    return form.permutes ? load_permuted(from, cursor.order) : load(from);
}

INLINE void add_run(const Phase *phase, Cursor pixels, const float *weights, const Form form,
                    Vector sums[MAX_TILE])
{
    Vector taps[MAX_RUN];
    UNROLLED
    for (int tap = 0; tap < form.run; tap++) {
        taps[tap] = load(weights + tap * phase->across.tap_step * LANES);
    }
    UNROLLED
    for (int x = 0; x < form.tile + form.run - 1; x++) {
        Vector value = load_pixel(phase, pixels, x, form);
        UNROLLED
        for (int tap = 0; tap < form.run; tap++) {
            if (x - tap >= 0 && x - tap < form.tile) {
                sums[x - tap] += taps[tap] * value;
            }
        }
    }
}

/* `staged` is under the first tap of the tile's first pixel. */
INLINE void add_taps(const Phase *phase, const float *staged, const float *weights, Range rows,
                     const Form form, Vector sums[MAX_TILE])
{
    const Walk *down = &phase->down;
    const Walk *across = &phase->across;
    for (int plane = 0; plane < phase->planes; plane++, weights += phase->kernel_taps * LANES) {
        Cursor corner = plane_start(phase, staged, plane, form);
        for (int64_t tap = 0; tap < across->taps; tap += form.run) {
            Cursor top = moved(corner, tap * across->dilation * LANES);
            const float *column = weights + (across->first_tap + tap * across->tap_step) * LANES;
            for (int64_t row = rows.begin; row < rows.end; row++) {
                int64_t kernel_row = down->first_tap + row * down->tap_step;
                add_run(phase, moved(top, row * down->dilation * phase->row_floats),
                        column + kernel_row * phase->kernel_width * LANES, form, sums);
            }
        }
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
                       const Form form, const Vector sums[MAX_TILE])
{
    const Epilogue rest = {.relu = block->epilogue.relu, .gate = block->epilogue.gate};
    int64_t lanes = phase->result.channels - block->channel;
    int64_t step = (int64_t)phase->across.step * phase->result.channels;
    if (count >= form.tile && lanes >= LANES && !rest.relu && !rest.gate) {
        UNROLLED
        for (int x = 0; x < form.tile; x++) {
            store(block->result + place + x * step, sums[x]);
        }
        return;
    }
    Vector spilled[MAX_TILE]; /* so that the loop below need not unroll */
    UNROLLED
    for (int x = 0; x < form.tile; x++) {
        spilled[x] = sums[x];
    }
    for (int64_t x = 0; x < smaller(count, form.tile); x++, place += step) {
        store_some(block->result + place, epilogue_finish(&rest, spilled[x], 0, place, lanes),
                   lanes);
    }
}

INLINE void convolve_block(const Phase *phase, const Block *block, const Form form)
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
        for (int64_t x = block->columns.begin; x < block->columns.end; x += form.tile) {
            Vector sums[MAX_TILE];
            UNROLLED
            for (int i = 0; i < form.tile; i++) {
                sums[i] = start;
            }
            add_taps(phase, staged, block->weights, rows, form, sums);
            store_tile(phase, block, (line + x * across->step) * channels + block->channel,
                       block->columns.end - x, form, sums);
            staged += form.tile * pixel_step(phase, form);
        }
    }
}

/* Each tap has several sums where a run is too short to hide the multiplier's latency. */
INLINE int chains_for(const Form form)
{
    return (int)divide_up(MAX_RUN, form.run);
}

INLINE void correlate_tile(const Phase *phase, Cursor pixels, const float *gradient,
                           const Form form, Vector sums[MAX_RUN][MAX_RUN])
{
    Vector slopes[MAX_TILE];
    UNROLLED
    for (int x = 0; x < form.tile + form.run - 1; x++) {
        Vector value = load_pixel(phase, pixels, x, form);
        if (x < form.tile) {
            slopes[x] = load(gradient + x * LANES);
        }
        UNROLLED
        for (int tap = 0; tap < form.run; tap++) {
            if (x - tap >= 0 && x - tap < form.tile) {
                sums[tap][(x - tap) % chains_for(form)] += slopes[x - tap] * value;
            }
        }
    }
}

/* Adds the block's part to the totals of a run of taps, in row `row` of the window. */
INLINE void correlate_run(const Phase *phase, const Block *block, Cursor pixels, int row,
                          float *totals, const Form form)
{
    Vector sums[MAX_RUN][MAX_RUN];
    const int chains = chains_for(form);
    UNROLLED
    for (int i = 0; i < form.run * chains; i++) {
        sums[i % form.run][i / form.run] = splat(0);
    }
    const float *gradient = block->gradient;
    for (int64_t y = block->rows.begin; y < block->rows.end; y++) {
        int64_t width =
            row_is_inside(phase, y, row) ? block->columns.end - block->columns.begin : 0;
        for (int64_t x = 0; x < width; x += form.tile) {
            correlate_tile(phase, moved(pixels, x * pixel_step(phase, form)), gradient + x * LANES,
                           form, sums);
        }
        pixels = moved(pixels, phase->down.stride * phase->row_floats);
        gradient += phase->across.block * LANES;
    }
    UNROLLED
    for (int tap = 0; tap < form.run; tap++) {
        UNROLLED
        for (int chain = 1; chain < chains; chain++) {
            sums[tap][0] += sums[tap][chain];
        }
        store(totals + tap * LANES, load(totals + tap * LANES) + sums[tap][0]);
    }
}

INLINE void correlate_block(const Phase *phase, const Block *block, const Form form)
{
    float *totals = block->sums;
    for (int plane = 0; plane < phase->planes; plane++) {
        Cursor corner = plane_start(phase, block->staged, plane, form);
        for (int row = 0; row < phase->down.taps; row++) {
            Cursor left = moved(corner, (int64_t)row * phase->down.dilation * phase->row_floats);
            for (int64_t tap = 0; tap < phase->across.taps; tap += form.run) {
                correlate_run(phase, block, moved(left, tap * phase->across.dilation * LANES), row,
                              totals, form);
                totals += form.run * LANES;
            }
        }
    }
}

/* The arguments are copies, which no store can alias. */
typedef void BlockKernel(Phase phase, Block block);

#define DEFINE_KERNEL(tile, run, permutes)                                                         \
    static void kernel_##tile##_##run##_##permutes(Phase phase, Block block)                       \
    {                                                                                              \
        if (block.gradient) {                                                                      \
            correlate_block(&phase, &block, (Form){tile, run, permutes});                          \
        } else {                                                                                   \
            convolve_block(&phase, &block, (Form){tile, run, permutes});                           \
        }                                                                                          \
    }
#define LIST_KERNEL(tile, run, permutes) [tile][run][permutes] = kernel_##tile##_##run##_##permutes,
#define EACH_TILE(DO, run, permutes) DO(4, run, permutes) DO(7, run, permutes) DO(8, run, permutes)
#define EACH_KERNEL(DO)                                                                            \
    EACH_TILE(DO, 1, 0)                                                                            \
    EACH_TILE(DO, 3, 0)                                                                            \
    EACH_TILE(DO, 5, 0)                                                                            \
    EACH_TILE(DO, 7, 0)                                                                            \
    EACH_TILE(DO, 1, 1)                                                                            \
    EACH_TILE(DO, 3, 1)

EACH_KERNEL(DEFINE_KERNEL)

static BlockKernel *const block_kernels[MAX_TILE + 1][MAX_RUN + 1][2] = {EACH_KERNEL(LIST_KERNEL)};

/* ---- The algorithm ---- */

/* The scratch memory holds the staged source, and then the staged gradient. */
static void run_block(const Phase *phase, const ProductTile *tile, int sample, Block block)
{
    float *gradient = tile->scratch + staged_planes(phase) * phase->plane_floats;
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
        block_kernels[phase->tile][phase->run][phase->permutes](*phase, block);
    }
}

static void fetch_pixels(const float *image, Shape shape, Range rows, Range columns)
{
    int64_t begin = larger(columns.begin, 0) * shape.channels;
    int64_t end = smaller(columns.end, shape.width) * shape.channels;
    for (int64_t y = larger(rows.begin, 0); y < smaller(rows.end, shape.height); y++) {
        const float *row = image + y * shape.width * shape.channels;
        for (int64_t at = begin; at < end; at += LINE_FLOATS) {
            __builtin_prefetch(row + at, 0, SECOND_LEVEL_CACHE);
        }
    }
}

static Range sources_under(const Walk *walk, int64_t first)
{
    int64_t begin = walk->origin + first * walk->stride;
    return (Range){begin, begin + reach_of(walk, walk->block)};
}

static Range results_from(const Walk *walk, int64_t first)
{
    return (Range){first * walk->step, (first + walk->block) * walk->step};
}

/* One vector of channels after another would each wait for memory, line by line. So a block is
 * first brought into the cache in the order of its addresses. */
static void fetch_block(const Phase *phase, const ProductTile *tile, int sample, int64_t y,
                        int64_t x)
{
    const float *source = tile->input ? tile->input : tile->source;
    const float *result = tile->input ? tile->source : tile->result;
    fetch_pixels(source + sample * shape_size(phase->source), phase->source,
                 sources_under(&phase->down, y), sources_under(&phase->across, x));
    fetch_pixels(result + sample * shape_size(phase->result), phase->result,
                 results_from(&phase->down, y), results_from(&phase->across, x));
}

static void run_phases(const Phase *phases, int count, const ProductTile *tile, int sample,
                       int64_t y, int64_t x)
{
    fetch_block(phases, tile, sample, y, x);
    for (const Phase *phase = phases; phase < phases + count; phase++) {
        Block block = {.rows = {y, smaller(y + phase->down.block, phase->down.count)},
                       .columns = {x, smaller(x + phase->across.block, phase->across.count)}};
        if (y < block.rows.end && x < block.columns.end) {
            run_block(phase, tile, sample, block);
        }
    }
}

static void run(const Product *product, const ProductTile *tile)
{
    Phase phases[MAX_PHASES];
    int count = list_phases(product, phases);
    for (int sample = 0; sample < tile->samples; sample++) {
        for (int64_t y = 0; y < phases->down.count; y += phases->down.block) {
            for (int64_t x = 0; x < phases->across.count; x += phases->across.block) {
                run_phases(phases, count, tile, sample, y, x);
            }
        }
    }
}

static ProductNeeds needs(const Product *product)
{
    Phase phases[MAX_PHASES];
    int count = list_phases(product, phases);
    int64_t scratch = 0;
    for (const Phase *phase = phases; phase < phases + count; phase++) {
        int64_t gradient = (int64_t)phase->down.block * phase->across.block * LANES;
        scratch = larger(scratch, staged_planes(phase) * phase->plane_floats + gradient);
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
