/* The gradient of any convolution's weights as a plain matrix product. A chunk of windows is copied
 * out, one to a row, which costs little beside multiplying it with many filters. */
#include "cpu/batch_product.h"
#include "cpu/families.h"

enum {
    CHUNK_FLOATS = 1 << 21,
    MIN_CHUNK_WINDOWS = 320, /* to repay a pass over the gradient */
};

static int64_t window_floats(const Product *product)
{
    return (int64_t)window_taps(product->window) * product->input.channels;
}

static int64_t window_count(const Product *product)
{
    return product->tile * shape_rows(product->output);
}

static int64_t chunk_windows(const Product *product)
{
    return batch_chunk_size(window_count(product),
                            larger(CHUNK_FLOATS / window_floats(product), MIN_CHUNK_WINDOWS));
}

static bool suits(const Product *product)
{
    return product->pass == PASS_WEIGHTS && product->groups == 1 &&
           !window_is_pointwise(product->window);
}

static BatchNeeds needs(const Product *product)
{
    return (BatchNeeds){
        .chunks = divide_up(window_count(product), chunk_windows(product)),
        .parts = divide_up(product->output.channels, TILE_GRAIN) *
                 divide_up(window_floats(product), PANEL_COLUMNS),
        .shared_floats = (size_t)(chunk_windows(product) * window_floats(product)),
        .scratch_floats = matrix_kernels.scratch_floats,
    };
}

static void copy_window(const Product *product, const float *images, int64_t pixel, float *to)
{
    Shape input = product->input;
    Window window = product->window;
    const float *image = images + pixel / shape_rows(product->output) * shape_size(input);
    int place = (int)(pixel % shape_rows(product->output));
    int64_t top = window_start(window.down, place / product->output.width);
    int64_t left = window_start(window.across, place % product->output.width);
    size_t bytes = (size_t)input.channels * sizeof(float);

    for (int64_t row = 0; row < window.down.size; row++) {
        int64_t y = top + row * window.down.dilation;
        for (int64_t tap = 0; tap < window.across.size; tap++, to += input.channels) {
            int64_t x = left + tap * window.across.dilation;
            if (y >= 0 && y < input.height && x >= 0 && x < input.width) {
                memcpy(to, image + (y * input.width + x) * input.channels, bytes);
            } else {
                memset(to, 0, bytes);
            }
        }
    }
}

static void rearrange(const BatchWork *work, int64_t chunk)
{
    const Product *product = work->product;
    Range windows = batch_piece(window_count(product), chunk_windows(product), chunk);
    Range mine = share_of(work->share, windows.end - windows.begin, 1);
    for (int64_t i = mine.begin; i < mine.end; i++) {
        copy_window(product, work->input, windows.begin + i,
                    work->shared + i * window_floats(product));
    }
}

static void multiply(const BatchWork *work, int64_t chunk)
{
    const Product *product = work->product;
    Range windows = batch_piece(window_count(product), chunk_windows(product), chunk);
    int64_t filters = product->output.channels;
    MatrixProduct matrices = {.rows = filters,
                              .columns = window_floats(product),
                              .depth = windows.end - windows.begin,
                              .a = {work->source + windows.begin * filters, 1, filters},
                              .b = {work->shared, window_floats(product), 1},
                              .c = work->result,
                              .epilogue.accumulate = chunk > 0,
                              .bf16 = work->bf16};
    matrix_kernels.multiply(&matrices, work->share, work->scratch);
}

const BatchAlgorithm unfolded_algorithm = {"batch unfolded", suits, needs, rearrange, multiply};
