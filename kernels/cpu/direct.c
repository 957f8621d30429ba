/* Convolutions and linear layers as one matrix product that reads the image in place.
 *
 * With channels last, each row of a window is a contiguous run of the input, so the product needs
 * only a table of where each window starts, and a zero border around the image. Going backward at
 * stride 1 is the same convolution with the filters mirrored; at other strides each output pixel's
 * window gradient is computed and then added into place. Each group of channels is a product of its
 * own. With groups, or with dilation along a row, a run is only one tap long. */
#include "cpu/bf16.h"
#include "cpu/families.h"

enum {
    BLOCK_ROWS = 48, /* rows of the result finished while their inputs are in cache */
    MAX_UNBLOCKED_ROWS = 192,
    SCATTERED_ROWS = 96, /* at a time */
    LEAST_FETCHED_WEIGHTS = 1 << 14,
    BLOCK_TERMS = 128,      /* pixels summed in one go for the weights' gradient */
    STREAMED_TERMS = 64,    /* likewise, while the next are fetched */
    MIN_ROWS_TO_PACK = 256, /* of sums, to repay packing the operand that they all read */
    LONGEST_ROW = 512,      /* of pixels that is summed whole, even so */
    /* A thin gradient uses each element of its wide operand only a few times, so memory sets the
     * pace. The processor fetches ahead along this many rows at once. */
    THIN_TERMS = 16,
    THIN_SIDE = 16,
    LONG_SIDE = 256,
};

/* A window sliding over an image that has a border added. */
typedef struct {
    Shape image;
    Shape result;
    Window window;
    int64_t group_channels; /* of the image */
    int64_t group_results;
    int64_t row_floats; /* of the bordered image */
    int64_t sample_floats;
} Sweep;

static bool can_mirror(WindowAxis axis)
{
    return axis.stride == 1 && larger(axis.before, axis.after) < window_span(axis);
}

static WindowAxis mirrored(WindowAxis axis)
{
    axis.before = window_span(axis) - 1 - axis.before;
    axis.after = window_span(axis) - 1 - axis.after;
    return axis;
}

static bool scatters(const Product *product)
{
    return product->pass == PASS_BACKWARD &&
           !(can_mirror(product->window.down) && can_mirror(product->window.across));
}

static bool rows_are_runs(const Product *product)
{
    return product->groups == 1 && product->window.across.dilation == 1;
}

static int64_t filter_floats(const Product *product)
{
    return (int64_t)window_taps(product->window) * (product->input.channels / product->groups);
}

static int64_t group_filters(const Product *product)
{
    return product->output.channels / product->groups;
}

static Sweep sweep_of(const Product *product)
{
    Sweep sweep = {.image = product->input, .result = product->output, .window = product->window};
    if (product->pass == PASS_BACKWARD) {
        sweep.image = product->output;
        sweep.result = product->input;
        sweep.window = (Window){mirrored(product->window.down), mirrored(product->window.across)};
    }
    WindowAxis down = sweep.window.down;
    WindowAxis across = sweep.window.across;
    sweep.group_channels = sweep.image.channels / product->groups;
    sweep.group_results = sweep.result.channels / product->groups;
    sweep.row_floats =
        ((int64_t)across.before + sweep.image.width + across.after) * sweep.image.channels;
    /* Saturated, for suits() to refuse. */
    sweep.sample_floats = ((int64_t)down.before + sweep.image.height + down.after) *
                          smaller(sweep.row_floats, (int64_t)INT32_MAX + 1);
    return sweep;
}

static bool has_border(const Sweep *sweep)
{
    return sweep->sample_floats > shape_size(sweep->image);
}

/* Of one group. */
static PackedLayout weights_layout(const Product *product)
{
    if (scatters(product)) {
        return matrix_kernels.layout(group_filters(product), filter_floats(product));
    }
    Sweep sweep = sweep_of(product);
    return matrix_kernels.layout(window_taps(sweep.window) * sweep.group_channels,
                                 sweep.group_results);
}

/* The sums for the weights' gradient are [tap][filter], and are transposed at the end. Without a
 * window they can be [filter][channel], like the weights, which is used unless it idles more lanes.
 */
static bool sums_by_filter(const Product *product)
{
    int64_t channels = filter_floats(product);
    int64_t filters = group_filters(product);
    return window_is_pointwise(product->window) &&
           filters * round_up(channels, LANES) <= channels * round_up(filters, LANES);
}

/* Of one group. */
static int64_t sum_rows(const Product *product)
{
    return sums_by_filter(product) ? group_filters(product) : filter_floats(product);
}

static int64_t sum_row_floats(const Product *product)
{
    return round_up(sums_by_filter(product) ? filter_floats(product) : group_filters(product),
                    LANES);
}

static bool packs_terms(const Product *product)
{
    return window_is_pointwise(product->window) && product->groups == 1 &&
           sum_rows(product) >= MIN_ROWS_TO_PACK;
}

static bool suits(const Product *product)
{
    return scatters(product) || sweep_of(product).sample_floats <= INT32_MAX / product->tile;
}

static int64_t listed_windows(const Product *product, const Sweep *sweep)
{
    return window_is_pointwise(product->window) ? 0 : product->tile * shape_rows(sweep->result);
}

/* The packed area holds each group's weights, then the table of windows, then that of taps. */
static ProductNeeds needs(const Product *product)
{
    int64_t weights = product->groups * weights_layout(product).floats;
    if (scatters(product)) {
        return (ProductNeeds){(size_t)weights, (size_t)(SCATTERED_ROWS * filter_floats(product)),
                              0};
    }

    Sweep sweep = sweep_of(product);
    size_t bordered = has_border(&sweep) ? (size_t)(sweep.sample_floats * product->tile) : 0;
    if (product->pass == PASS_WEIGHTS) {
        int64_t sums = product->groups * sum_rows(product) * sum_row_floats(product);
        size_t scratch =
            packs_terms(product)
                ? (size_t)matrix_kernels.layout(BLOCK_TERMS, sum_row_floats(product)).floats
                : bordered;
        return (ProductNeeds){(size_t)filter_floats(product), scratch, (size_t)sums};
    }
    int64_t taps = rows_are_runs(product) ? 0 : window_taps(product->window);
    return (ProductNeeds){(size_t)(weights + listed_windows(product, &sweep) + taps), bordered, 0};
}

static void list_windows(const Sweep *sweep, int samples, int32_t *table)
{
    int64_t down = sweep->window.down.stride * sweep->row_floats;
    int64_t across = (int64_t)sweep->window.across.stride * sweep->image.channels;
    for (int sample = 0; sample < samples; sample++) {
        for (int y = 0; y < sweep->result.height; y++) {
            int64_t row = sample * sweep->sample_floats + y * down;
            for (int x = 0; x < sweep->result.width; x++) {
                *table++ = (int32_t)(row + x * across);
            }
        }
    }
}

/* Where the first so many channels under each tap are, from the window's corner. */
static void list_taps(const Sweep *sweep, int64_t channels, int32_t *table)
{
    int64_t down = sweep->window.down.dilation * sweep->row_floats;
    int64_t across = (int64_t)sweep->window.across.dilation * sweep->image.channels;
    for (int y = 0; y < sweep->window.down.size; y++) {
        for (int x = 0; x < sweep->window.across.size; x++) {
            for (int channel = 0; channel < channels; channel++) {
                *table++ = (int32_t)(y * down + x * across + channel);
            }
        }
    }
}

static void pack_mirrored(const Product *product, const PackedLayout *layout, const float *weights,
                          float *packed, Share share)
{
    int64_t taps = window_taps(product->window);
    int64_t channels = product->input.channels / product->groups;
    int64_t filters = group_filters(product);
    for (int64_t tap = 0; tap < taps; tap++) {
        Matrix slice = {weights + (taps - 1 - tap) * channels, taps * channels, 1};
        matrix_kernels.pack(layout, slice, share_of(share, filters, 1),
                            packed + tap * filters * layout->step);
    }
}

static void pack_group(const Product *product, const PackedLayout *layout, const float *weights,
                       float *packed, Share share)
{
    Range rows = share_of(share, layout->depth, LANES);
    if (scatters(product)) {
        matrix_kernels.pack(layout, (Matrix){weights, layout->columns, 1}, rows, packed);
    } else if (product->pass == PASS_FORWARD) {
        matrix_kernels.pack(layout, (Matrix){weights, 1, layout->depth}, rows, packed);
    } else {
        pack_mirrored(product, layout, weights, packed, share);
    }
}

static void pack(const Product *product, const float *weights, float *packed, Share share)
{
    Sweep sweep = sweep_of(product);
    if (product->pass == PASS_WEIGHTS) {
        if (share.index == 0 && !window_is_pointwise(product->window)) {
            list_taps(&sweep, sweep.group_channels, (int32_t *)packed);
        }
        return;
    }

    PackedLayout layout = weights_layout(product);
    for (int group = 0; group < product->groups; group++) {
        pack_group(product, &layout, weights + group * layout.depth * layout.columns,
                   packed + group * layout.floats, share);
    }
    if (scatters(product) || share.index != 0) {
        return;
    }
    int32_t *tables = (int32_t *)(packed + product->groups * layout.floats);
    if (!window_is_pointwise(product->window)) {
        list_windows(&sweep, product->tile, tables);
    }
    if (!rows_are_runs(product)) {
        list_taps(&sweep, 1, tables + listed_windows(product, &sweep));
    }
}

static const float *with_border(const Sweep *sweep, const float *images, int samples,
                                float *scratch)
{
    if (!has_border(sweep)) {
        return images;
    }
    int64_t row = (int64_t)sweep->image.width * sweep->image.channels;
    int64_t margin = sweep->window.down.before * sweep->row_floats +
                     (int64_t)sweep->window.across.before * sweep->image.channels;
    float *written = scratch;
    for (int sample = 0; sample < samples; sample++) {
        for (int y = 0; y < sweep->image.height; y++, images += row) {
            float *to = scratch + sample * sweep->sample_floats + margin + y * sweep->row_floats;
            memset(written, 0, (size_t)(to - written) * sizeof(float));
            memcpy(to, images, (size_t)row * sizeof(float));
            written = to + row;
        }
    }
    memset(written, 0,
           (size_t)(scratch + samples * sweep->sample_floats - written) * sizeof(float));
    return scratch;
}

/* All but the rows and the group. */
static Gemm gemm_of(const Product *product, const Sweep *sweep, const PackedLayout *layout,
                    const int32_t *tables)
{
    Window window = sweep->window;
    Gemm gemm = {.columns = layout->columns,
                 .segments = window.down.size,
                 .depth = window.across.size * sweep->group_channels,
                 .a_row = sweep->image.channels,
                 .a_segment = window.down.dilation * sweep->row_floats,
                 .a_step = 1,
                 .b_panel = layout->panel,
                 .b_step = layout->step,
                 .c_row = sweep->result.channels};
    if (!rows_are_runs(product)) {
        gemm.segments = window_taps(window);
        gemm.depth = sweep->group_channels;
        gemm.a_segments = tables + listed_windows(product, sweep);
    }
    gemm.b_segment = gemm.depth * layout->step;
    return gemm;
}

static void multiply(const ProductTile *tile, const Gemm *gemm)
{
    if (tile->bf16) {
        tile->bf16->multiply(gemm, PANEL_COLUMNS, tile->bf16_scratch);
    } else {
        gemm_kernels.multiply(gemm);
    }
}

/* Large weights have left the cache since the last tile, and few rows soon get through them. */
static Upcoming later_panels(const PackedLayout *layout, const float *packed)
{
    bool is_large = layout->floats >= LEAST_FETCHED_WEIGHTS;
    return (Upcoming){packed + layout->panel, is_large ? layout->floats - layout->panel : 0};
}

static void convolve(const Product *product, const ProductTile *tile)
{
    Sweep sweep = sweep_of(product);
    PackedLayout layout = weights_layout(product);
    const float *image = with_border(&sweep, tile->source, tile->samples, tile->scratch);
    const int32_t *tables = (const int32_t *)(tile->packed + product->groups * layout.floats);
    Gemm gemm = gemm_of(product, &sweep, &layout, tables);
    const Epilogue *epilogue = &tile->epilogue;
    bool is_pointwise = window_is_pointwise(product->window);

    int64_t rows = tile->samples * shape_rows(sweep.result);
    /* In bf16 a block takes half as long, and rounds the weights anew. */
    int64_t block = BLOCK_ROWS * (tile->bf16 ? 2 : 1);
    bool reads_once = !is_pointwise && product->groups == 1 && layout.columns <= PANEL_COLUMNS;
    block = rows <= MAX_UNBLOCKED_ROWS || reads_once ? rows : block;
    for (int64_t row = 0; row < rows; row += block) {
        gemm.rows = smaller(block, rows - row);
        gemm.a_rows = is_pointwise ? NULL : tables + row;
        int64_t next = row + gemm.rows;
        int64_t next_rows = product->groups == 1 ? smaller(block, rows - next) : 0;
        gemm.upcoming[0] =
            block == rows ? later_panels(&layout, tile->packed)
                          : (Upcoming){tile->result + next * gemm.c_row, next_rows * gemm.c_row};
        if (is_pointwise) {
            gemm.upcoming[1] = (Upcoming){image + next * gemm.a_row, next_rows * gemm.a_row};
        }
        for (int group = 0; group < product->groups; group++) {
            int64_t column = group * layout.columns;
            int64_t corner = row * gemm.c_row + column;
            gemm.a = image + (is_pointwise ? row * gemm.a_row : 0) + group * sweep.group_channels;
            gemm.b = tile->packed + group * layout.floats;
            gemm.c = tile->result + corner;
            gemm.epilogue = *epilogue;
            gemm.epilogue.bias = epilogue->bias ? epilogue->bias + column : NULL;
            gemm.epilogue.addend = epilogue->addend ? epilogue->addend + corner : NULL;
            gemm.epilogue.gate = epilogue->gate ? epilogue->gate + corner : NULL;
            multiply(tile, &gemm);
        }
    }
}

/* Adds the gradient of output pixel `pixel`'s window to the image it lies in. `images` starts at
 * the group's first channel. */
static void add_window(const Product *product, int64_t pixel, const float *gradient, float *images)
{
    Shape input = product->input;
    Window window = product->window;
    float *image = images + pixel / shape_rows(product->output) * shape_size(input);
    int place = (int)(pixel % shape_rows(product->output));
    int output_y = place / product->output.width;
    int output_x = place % product->output.width;
    Range down = window_taps_inside(window.down, output_y, input.height);
    Range across = window_taps_inside(window.across, output_x, input.width);
    int64_t channels = input.channels / product->groups;
    int64_t run = rows_are_runs(product) ? across.end - across.begin : 1;

    for (int64_t row = down.begin; row < down.end; row++) {
        int64_t y = window_start(window.down, output_y) + row * window.down.dilation;
        for (int64_t tap = across.begin; tap < across.end; tap += run) {
            int64_t x = window_start(window.across, output_x) + tap * window.across.dilation;
            float *to = image + (y * input.width + x) * input.channels;
            const float *from = gradient + (row * window.across.size + tap) * channels;
            elementwise_kernels.add(to, from, to, run * channels);
        }
    }
}

static void scatter(const Product *product, const ProductTile *tile)
{
    PackedLayout layout = weights_layout(product);
    int64_t channels = product->input.channels;
    Range rows = {0, tile->samples * shape_rows(product->input)};
    memset(tile->result, 0, (size_t)(rows.end * channels) * sizeof(float));

    Gemm gemm = {.columns = layout.columns,
                 .segments = 1,
                 .depth = layout.depth,
                 .a_row = product->output.channels,
                 .a_step = 1,
                 .b_panel = layout.panel,
                 .b_step = layout.step,
                 .c = tile->scratch,
                 .c_row = layout.columns};
    int64_t pixels = tile->samples * shape_rows(product->output);
    for (int64_t first = 0; first < pixels; first += SCATTERED_ROWS) {
        gemm.rows = smaller(SCATTERED_ROWS, pixels - first);
        for (int group = 0; group < product->groups; group++) {
            gemm.a = tile->source + first * gemm.a_row + group * layout.depth;
            gemm.b = tile->packed + group * layout.floats;
            multiply(tile, &gemm);
            float *images = tile->result + group * (channels / product->groups);
            for (int64_t i = 0; i < gemm.rows; i++) {
                add_window(product, first + i, tile->scratch + i * layout.columns, images);
            }
        }
    }
    const Epilogue *epilogue = &tile->epilogue;
    if (epilogue->bias || epilogue->relu) {
        matrix_kernels.finish_rows(epilogue, tile->result, rows, channels);
    } else if (epilogue->gate) {
        elementwise_kernels.activation_gradient((Curve){.kind = ACTIVATION_RELU}, tile->result,
                                                epilogue->gate, tile->result, rows.end * channels);
    }
}

/* Adds one block of pixels to each group's sums. A group has `a_channels` of the first operand. */
static void add_to_groups(const Product *product, const ProductTile *tile, int64_t a_channels,
                          Gemm gemm)
{
    for (int group = 0; group < product->groups; group++) {
        multiply(tile, &gemm);
        memset(gemm.upcoming, 0, sizeof gemm.upcoming);
        gemm.a += a_channels;
        gemm.b += gemm.columns;
        gemm.c += gemm.rows * gemm.c_row;
    }
}

static Gemm with_packed_terms(Gemm gemm, float *packed)
{
    PackedLayout layout = matrix_kernels.layout(gemm.depth, gemm.columns);
    matrix_kernels.pack(&layout, (Matrix){gemm.b, gemm.b_step, 1}, (Range){0, gemm.depth}, packed);
    gemm.b = packed;
    gemm.b_panel = layout.panel;
    gemm.b_step = layout.step;
    return gemm;
}

static int64_t most_terms(const Gemm *gemm, int64_t pixels)
{
    if (smaller(gemm->rows, gemm->columns) <= THIN_SIDE &&
        larger(gemm->rows, gemm->columns) >= LONG_SIDE) {
        return THIN_TERMS;
    }
    return pixels > BLOCK_TERMS ? STREAMED_TERMS : BLOCK_TERMS;
}

/* Each group's sums gain the product of one operand's transpose with the other. */
static void add_pointwise_gradient(const Product *product, const ProductTile *tile)
{
    bool by_filter = sums_by_filter(product);
    Gemm gemm = {.rows = sum_rows(product),
                 .columns = by_filter ? filter_floats(product) : group_filters(product),
                 .segments = 1,
                 .a_row = 1,
                 .a_step = product->groups * sum_rows(product),
                 .b_panel = PANEL_COLUMNS,
                 .c = tile->sums,
                 .c_row = sum_row_floats(product),
                 .epilogue.accumulate = true};
    gemm.b_step = product->groups * gemm.columns;

    int64_t pixels = tile->samples * shape_rows(product->output);
    int64_t most = tile->bf16 ? BLOCK_TERMS : most_terms(&gemm, pixels);
    int64_t block = divide_up(pixels, divide_up(pixels, most));
    for (int64_t first = 0; first < pixels; first += block) {
        gemm.depth = smaller(block, pixels - first);
        gemm.a = (by_filter ? tile->source : tile->input) + first * gemm.a_step;
        gemm.b = (by_filter ? tile->input : tile->source) + first * gemm.b_step;
        int64_t next = smaller(block, pixels - first - gemm.depth);
        gemm.upcoming[0] = (Upcoming){gemm.a + gemm.depth * gemm.a_step, next * gemm.a_step};
        gemm.upcoming[1] = (Upcoming){gemm.b + gemm.depth * gemm.b_step, next * gemm.b_step};
        bool packs = packs_terms(product) && !tile->bf16;
        add_to_groups(product, tile, gemm.rows,
                      packs ? with_packed_terms(gemm, tile->scratch) : gemm);
    }
}

/* sums[group][tap, channel][filter] += input[pixel + tap, channel] * gradient[pixel][filter] */
static void add_weight_gradient(const Product *product, const ProductTile *tile)
{
    Sweep sweep = sweep_of(product);
    const float *images = with_border(&sweep, tile->input, tile->samples, tile->scratch);
    int64_t filters = product->output.channels;
    Gemm gemm = {.rows = filter_floats(product),
                 .columns = sweep.group_results,
                 .a_rows = (const int32_t *)tile->packed,
                 .a_segment = sweep.window.down.stride * sweep.row_floats,
                 .a_step = (int64_t)sweep.window.across.stride * sweep.image.channels,
                 .b_panel = PANEL_COLUMNS,
                 .b_segment = sweep.result.width * filters,
                 .b_step = filters,
                 .c = tile->sums,
                 .c_row = sum_row_floats(product),
                 .epilogue.accumulate = true};

    int64_t height = sweep.result.height;
    int64_t width = sweep.result.width;
    int64_t block = divide_up(height, divide_up(shape_rows(sweep.result), BLOCK_TERMS));
    int64_t piece = width > LONGEST_ROW ? BLOCK_TERMS : width;
    for (int sample = 0; sample < tile->samples; sample++) {
        for (int64_t y = 0; y < height; y += block) {
            for (int64_t x = 0; x < width; x += piece) {
                gemm.segments = smaller(block, height - y);
                gemm.depth = smaller(piece, width - x);
                gemm.a =
                    images + sample * sweep.sample_floats + y * gemm.a_segment + x * gemm.a_step;
                gemm.b = tile->source + (sample * height + y) * gemm.b_segment + x * gemm.b_step;
                add_to_groups(product, tile, sweep.group_channels, gemm);
            }
        }
    }
}

static void run(const Product *product, const ProductTile *tile)
{
    if (product->pass == PASS_WEIGHTS && window_is_pointwise(product->window)) {
        add_pointwise_gradient(product, tile);
    } else if (product->pass == PASS_WEIGHTS) {
        add_weight_gradient(product, tile);
    } else if (scatters(product)) {
        scatter(product, tile);
    } else {
        convolve(product, tile);
    }
}

static void finish(const Product *product, const float *sums, float *gradient, Share share)
{
    int64_t window = filter_floats(product);
    int64_t row = sum_row_floats(product);
    if (sums_by_filter(product)) {
        Range filters = share_of(share, product->output.channels, 1);
        for (int64_t filter = filters.begin; filter < filters.end; filter++) {
            memcpy(gradient + filter * window, sums + filter * row, (size_t)window * sizeof(float));
        }
        return;
    }
    Range taps = share_of(share, window, LANES);
    int64_t filters = group_filters(product);
    for (int group = 0; group < product->groups; group++) {
        matrix_kernels.transpose(sums + (group * window + taps.begin) * row, row,
                                 taps.end - taps.begin, filters,
                                 gradient + group * filters * window + taps.begin, window);
    }
}

const TileAlgorithm direct_algorithm = {"direct", suits, needs, pack, run, finish};
