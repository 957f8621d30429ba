/* Convolutions and linear layers as one matrix product that reads the image in place.
 *
 * With channels last, each row of a window is a contiguous run of the input, so the product needs
 * only a table of where each window starts, and a zero border around the image. Going backward at
 * stride 1 is the same convolution with the filters mirrored; at other strides each output pixel's
 * window gradient is computed and then added into place. */
#include "cpu/families.h"

enum {
    BLOCK_ROWS = 96,   /* rows of the result finished while their inputs are in cache */
    BLOCK_TERMS = 128, /* pixels summed in one go for the weights' gradient */
};

/* A window sliding over an image that has a border added. */
typedef struct {
    Shape image;
    Shape result;
    Window window;
    int64_t row_floats; /* of the bordered image */
    int64_t sample_floats;
} Sweep;

static bool scatters(const Product *product)
{
    Window window = product->window;
    return product->pass == PASS_BACKWARD && (window.stride > 1 || window.padding >= window.height);
}

static int64_t window_floats(Window window, Shape image)
{
    return (int64_t)window.height * window.width * image.channels;
}

static Sweep sweep_of(const Product *product)
{
    Sweep sweep = {.image = product->input, .result = product->output, .window = product->window};
    if (product->pass == PASS_BACKWARD) {
        sweep.image = product->output;
        sweep.result = product->input;
        sweep.window.padding = product->window.height - 1 - product->window.padding;
    }
    int border = 2 * sweep.window.padding;
    sweep.row_floats = (int64_t)(sweep.image.width + border) * sweep.image.channels;
    sweep.sample_floats = (sweep.image.height + border) * sweep.row_floats;
    return sweep;
}

static PackedLayout weights_layout(const Product *product)
{
    if (scatters(product)) {
        return matrix_kernels.layout(product->output.channels,
                                     window_floats(product->window, product->input));
    }
    Sweep sweep = sweep_of(product);
    return matrix_kernels.layout(window_floats(sweep.window, sweep.image), sweep.result.channels);
}

/* The sums for the weights' gradient are [tap][filter], and are transposed at the end. Without a
 * window they can be [filter][channel], like the weights, which is used unless it idles more lanes.
 */
static bool sums_by_filter(const Product *product)
{
    int64_t channels = product->input.channels;
    int64_t filters = product->output.channels;
    return window_is_pointwise(product->window) &&
           filters * round_up(channels, LANES) <= channels * round_up(filters, LANES);
}

static int64_t sum_rows(const Product *product)
{
    return sums_by_filter(product) ? product->output.channels
                                   : window_floats(product->window, product->input);
}

static int64_t sum_row_floats(const Product *product)
{
    return round_up(sums_by_filter(product) ? product->input.channels : product->output.channels,
                    LANES);
}

static bool suits(const Product *product)
{
    return scatters(product) || sweep_of(product).sample_floats * product->tile <= INT32_MAX;
}

/* The packed area holds the weights, then the table of rows. */
static ProductNeeds needs(const Product *product)
{
    int64_t window = window_floats(product->window, product->input);
    if (scatters(product)) {
        return (ProductNeeds){(size_t)weights_layout(product).floats, (size_t)(BLOCK_ROWS * window),
                              0};
    }

    Sweep sweep = sweep_of(product);
    size_t bordered = sweep.window.padding > 0 ? (size_t)(sweep.sample_floats * product->tile) : 0;
    if (product->pass == PASS_WEIGHTS) {
        return (ProductNeeds){(size_t)window, bordered,
                              (size_t)(sum_rows(product) * sum_row_floats(product))};
    }
    int64_t table =
        window_is_pointwise(product->window) ? 0 : product->tile * shape_rows(sweep.result);
    return (ProductNeeds){(size_t)(weights_layout(product).floats + table), bordered, 0};
}

static void list_windows(const Sweep *sweep, int samples, int32_t *table)
{
    int stride = sweep->window.stride;
    for (int sample = 0; sample < samples; sample++) {
        for (int y = 0; y < sweep->result.height; y++) {
            int64_t row = sample * sweep->sample_floats + y * stride * sweep->row_floats;
            for (int x = 0; x < sweep->result.width; x++) {
                *table++ = (int32_t)(row + x * stride * sweep->image.channels);
            }
        }
    }
}

static void list_taps(const Sweep *sweep, int32_t *table)
{
    for (int y = 0; y < sweep->window.height; y++) {
        for (int i = 0; i < sweep->window.width * sweep->image.channels; i++) {
            *table++ = (int32_t)(y * sweep->row_floats + i);
        }
    }
}

static void pack_mirrored(const Product *product, const PackedLayout *layout, const float *weights,
                          float *packed, Share share)
{
    int64_t taps = (int64_t)product->window.height * product->window.width;
    int64_t channels = product->input.channels;
    int64_t filters = product->output.channels;
    for (int64_t tap = 0; tap < taps; tap++) {
        Matrix slice = {weights + (taps - 1 - tap) * channels, taps * channels, 1};
        matrix_kernels.pack(layout, slice, share_of(share, filters, 1),
                            packed + tap * filters * layout->step);
    }
}

static void pack(const Product *product, const float *weights, float *packed, Share share)
{
    Sweep sweep = sweep_of(product);
    if (product->pass == PASS_WEIGHTS) {
        if (share.index == 0 && !window_is_pointwise(product->window)) {
            list_taps(&sweep, (int32_t *)packed);
        }
        return;
    }

    PackedLayout layout = weights_layout(product);
    Range rows = share_of(share, layout.depth, LANES);
    if (scatters(product)) {
        matrix_kernels.pack(&layout, (Matrix){weights, layout.columns, 1}, rows, packed);
        return;
    }
    if (product->pass == PASS_FORWARD) {
        matrix_kernels.pack(&layout, (Matrix){weights, 1, layout.depth}, rows, packed);
    } else {
        pack_mirrored(product, &layout, weights, packed, share);
    }
    if (!window_is_pointwise(product->window) && share.index == 0) {
        list_windows(&sweep, product->tile, (int32_t *)(packed + layout.floats));
    }
}

static const float *with_border(const Sweep *sweep, const float *images, int samples,
                                float *scratch)
{
    int padding = sweep->window.padding;
    if (padding == 0) {
        return images;
    }
    int64_t row = (int64_t)sweep->image.width * sweep->image.channels;
    int64_t margin = padding * (sweep->row_floats + sweep->image.channels);
    float *written = scratch;
    for (int sample = 0; sample < samples; sample++) {
        for (int y = 0; y < sweep->image.height; y++, images += row) {
            float *to = scratch + sample * sweep->sample_floats + margin + y * sweep->row_floats;
            memset(written, 0, (size_t)(to - written) * sizeof(float));
            memcpy(to, images, (size_t)row * sizeof(float));
            written = to + row;
        }
    }
    memset(written, 0, (size_t)margin * sizeof(float));
    return scratch;
}

static void convolve(const Product *product, const ProductTile *tile)
{
    Sweep sweep = sweep_of(product);
    PackedLayout layout = weights_layout(product);
    const float *image = with_border(&sweep, tile->source, tile->samples, tile->scratch);
    const int32_t *table = (const int32_t *)(tile->packed + layout.floats);
    int64_t run = (int64_t)sweep.window.width * sweep.image.channels;
    Gemm gemm = {.columns = layout.columns,
                 .segments = sweep.window.height,
                 .depth = run,
                 .a = image,
                 .a_row = run,
                 .a_segment = sweep.row_floats,
                 .a_step = 1,
                 .b = tile->packed,
                 .b_panel = layout.panel,
                 .b_segment = run * layout.step,
                 .b_step = layout.step,
                 .c_row = layout.columns,
                 .epilogue = tile->epilogue};

    int64_t rows = tile->samples * shape_rows(sweep.result);
    int64_t block = layout.columns > PANEL_COLUMNS && rows > 2 * BLOCK_ROWS ? BLOCK_ROWS : rows;
    for (int64_t row = 0; row < rows; row += block) {
        gemm.rows = smaller(block, rows - row);
        if (window_is_pointwise(product->window)) {
            gemm.a = image + row * run;
        } else {
            gemm.a_rows = table + row;
        }
        gemm.c = tile->result + row * layout.columns;
        gemm.epilogue.gate =
            tile->epilogue.gate ? tile->epilogue.gate + row * layout.columns : NULL;
        gemm_kernels.multiply(&gemm);
    }
}

/* Adds the gradient of output pixel `pixel`'s window to the image it lies in. */
static void add_window(const Product *product, int64_t pixel, const float *gradient, float *images)
{
    Shape input = product->input;
    Window window = product->window;
    float *image = images + pixel / shape_rows(product->output) * shape_size(input);
    int64_t place = pixel % shape_rows(product->output);
    int64_t top = place / product->output.width * window.stride - window.padding;
    int64_t left = place % product->output.width * window.stride - window.padding;
    Range across = {larger(0, -left), smaller(window.width, input.width - left)};

    for (int64_t y = larger(0, -top); y < smaller(window.height, input.height - top); y++) {
        float *to = image + ((top + y) * input.width + left + across.begin) * input.channels;
        const float *from = gradient + (y * window.width + across.begin) * input.channels;
        elementwise_kernels.add(to, from, to, (across.end - across.begin) * input.channels);
    }
}

static void scatter(const Product *product, const ProductTile *tile)
{
    PackedLayout layout = weights_layout(product);
    int64_t floats = tile->samples * shape_size(product->input);
    memset(tile->result, 0, (size_t)floats * sizeof(float));

    Gemm gemm = {.columns = layout.columns,
                 .segments = 1,
                 .depth = layout.depth,
                 .a_row = layout.depth,
                 .a_step = 1,
                 .b = tile->packed,
                 .b_panel = layout.panel,
                 .b_step = layout.step,
                 .c = tile->scratch,
                 .c_row = layout.columns};
    int64_t pixels = tile->samples * shape_rows(product->output);
    for (int64_t first = 0; first < pixels; first += BLOCK_ROWS) {
        gemm.rows = smaller(BLOCK_ROWS, pixels - first);
        gemm.a = tile->source + first * layout.depth;
        gemm_kernels.multiply(&gemm);
        for (int64_t i = 0; i < gemm.rows; i++) {
            add_window(product, first + i, tile->scratch + i * layout.columns, tile->result);
        }
    }
    if (tile->epilogue.gate) {
        elementwise_kernels.activation_gradient((Curve){.kind = ACTIVATION_RELU}, tile->result, tile->epilogue.gate,
                                                tile->result, floats);
    }
}

/* The sums gain the product of one operand's transpose with the other. */
static void add_pointwise_gradient(const Product *product, const ProductTile *tile)
{
    bool by_filter = sums_by_filter(product);
    Gemm gemm = {.rows = sum_rows(product),
                 .columns = by_filter ? product->input.channels : product->output.channels,
                 .segments = 1,
                 .a_row = 1,
                 .a_step = sum_rows(product),
                 .b_panel = PANEL_COLUMNS,
                 .c = tile->sums,
                 .c_row = sum_row_floats(product),
                 .epilogue.accumulate = true};
    gemm.b_step = gemm.columns;

    int64_t pixels = tile->samples * shape_rows(product->output);
    int64_t block = divide_up(pixels, divide_up(pixels, BLOCK_TERMS));
    for (int64_t first = 0; first < pixels; first += block) {
        gemm.depth = smaller(block, pixels - first);
        gemm.a = (by_filter ? tile->source : tile->input) + first * gemm.a_step;
        gemm.b = (by_filter ? tile->input : tile->source) + first * gemm.b_step;
        gemm_kernels.multiply(&gemm);
    }
}

/* sums[tap, channel][filter] += input[pixel + tap, channel] * gradient[pixel][filter] */
static void add_weight_gradient(const Product *product, const ProductTile *tile)
{
    Sweep sweep = sweep_of(product);
    const float *images = with_border(&sweep, tile->input, tile->samples, tile->scratch);
    int64_t filters = product->output.channels;
    int stride = sweep.window.stride;
    Gemm gemm = {.rows = window_floats(sweep.window, sweep.image),
                 .columns = filters,
                 .a_rows = (const int32_t *)tile->packed,
                 .a_segment = stride * sweep.row_floats,
                 .a_step = (int64_t)stride * sweep.image.channels,
                 .b_panel = PANEL_COLUMNS,
                 .b_segment = sweep.result.width * filters,
                 .b_step = filters,
                 .c = tile->sums,
                 .c_row = sum_row_floats(product),
                 .epilogue.accumulate = true};

    gemm.depth = sweep.result.width;
    int64_t height = sweep.result.height;
    int64_t block = divide_up(height, divide_up(shape_rows(sweep.result), BLOCK_TERMS));
    for (int sample = 0; sample < tile->samples; sample++) {
        for (int64_t y = 0; y < height; y += block) {
            gemm.segments = smaller(block, height - y);
            gemm.a = images + sample * sweep.sample_floats + y * gemm.a_segment;
            gemm.b = tile->source + (sample * height + y) * gemm.b_segment;
            gemm_kernels.multiply(&gemm);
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
    int64_t window = window_floats(product->window, product->input);
    int64_t row = sum_row_floats(product);
    if (sums_by_filter(product)) {
        Range filters = share_of(share, product->output.channels, 1);
        for (int64_t filter = filters.begin; filter < filters.end; filter++) {
            memcpy(gradient + filter * window, sums + filter * row, (size_t)window * sizeof(float));
        }
        return;
    }
    Range taps = share_of(share, window, LANES);
    matrix_kernels.transpose(sums + taps.begin * row, row, taps.end - taps.begin,
                             product->output.channels, gradient + taps.begin, window);
}

const TileAlgorithm direct_algorithm = {"direct", suits, needs, pack, run, finish};
