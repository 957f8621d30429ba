/* Max and average pooling of one image. The first of equal maxima wins, as in PyTorch.
 *
 * `places` has a whole number of vectors for each output pixel. */
#include "cpu/families.h"

#include <math.h>

/* The taps of one output pixel's window that lie inside the image. */
typedef struct {
    int64_t corner; /* of the whole window, in floats */
    Range down;
    Range across;
    float divisor; /* of an average */
} Cover;

/* With `is_inside`, no window leaves the image. */
INLINE Cover cover_of(const Pool *pool, Window window, const bool is_inside, int y, int x)
{
    int64_t top = window_start(window.down, y);
    int64_t left = window_start(window.across, x);
    Cover cover = {(top * pool->input.width + left) * pool->input.channels,
                   {0, window.down.size},
                   {0, window.across.size},
                   .divisor = 1};
    if (!is_inside) {
        cover.down = window_taps_inside(window.down, y, pool->input.height);
        cover.across = window_taps_inside(window.across, x, pool->input.width);
    }
    if (!pool->places) {
        cover.divisor = window_divisor(window, pool->averaging, pool->input, y, x);
    }
    return cover;
}

INLINE int64_t place_in(const Pool *pool, Window window, const Cover *cover, int64_t y, int64_t x)
{
    int64_t pixel = y * window.down.dilation * pool->input.width + x * window.across.dilation;
    return cover->corner + pixel * pool->input.channels;
}

INLINE Vector maximum(const Pool *pool, Window window, const Cover *cover, int channel,
                      uint16_t *places)
{
    Vector best = splat(-INFINITY);
    Integers where =
        (int32_t)(cover->down.begin * window.across.size + cover->across.begin) - (Integers){0};
    for (int64_t y = cover->down.begin; y < cover->down.end; y++) {
        for (int64_t x = cover->across.begin; x < cover->across.end; x++) {
            Vector value = load(pool->source + place_in(pool, window, cover, y, x) + channel);
            /* NOLINTNEXTLINE(misc-redundant-expression): only a NaN differs from itself */
            Integers wins = (value > best) | (value != value);
            best = choose(wins, value, best);
            where = (wins & (int32_t)(y * window.across.size + x)) | (~wins & where);
        }
    }
    Shorts narrow = __builtin_convertvector(where, Shorts);
    memcpy(places, &narrow, sizeof narrow);
    return best;
}

INLINE Vector average(const Pool *pool, Window window, const Cover *cover, int channel)
{
    Vector sum = splat(0);
    for (int64_t y = cover->down.begin; y < cover->down.end; y++) {
        for (int64_t x = cover->across.begin; x < cover->across.end; x++) {
            sum += load(pool->source + place_in(pool, window, cover, y, x) + channel);
        }
    }
    return sum / cover->divisor;
}

INLINE void sweep_forward(const Pool *pool, const Window window, const bool is_inside)
{
    int channels = pool->input.channels;
    float *result = pool->result;
    uint16_t *places = pool->places;

    for (int y = 0; y < pool->output.height; y++) {
        for (int x = 0; x < pool->output.width; x++, result += channels) {
            Cover cover = cover_of(pool, window, is_inside, y, x);
            for (int channel = 0; channel < channels; channel += LANES) {
                Vector value;
                if (places) {
                    value = maximum(pool, window, &cover, channel, places);
                    places += LANES;
                } else {
                    value = average(pool, window, &cover, channel);
                }
                store_some(result + channel, value, channels - channel);
            }
        }
    }
}

/* Shares one vector of gradient out over its window. Windows that tile the image exactly write
 * each place once, and so need not add. */
INLINE void spread(const Pool *pool, Window window, const Cover *cover, int channel,
                   Vector gradient, const uint16_t *places, const bool adds)
{
    Integers where = {0};
    if (places) {
        Shorts narrow;
        memcpy(&narrow, places, sizeof narrow);
        where = __builtin_convertvector(narrow, Integers);
    } else {
        gradient /= cover->divisor;
    }

    int lanes = pool->input.channels - channel;
    for (int64_t y = cover->down.begin; y < cover->down.end; y++) {
        for (int64_t x = cover->across.begin; x < cover->across.end; x++) {
            float *to = pool->result + place_in(pool, window, cover, y, x) + channel;
            Vector value = gradient;
            if (places) {
                value = choose(where == (int32_t)(y * window.across.size + x), gradient, splat(0));
            }
            store_some(to, adds ? value + load_some(to, lanes) : value, lanes);
        }
    }
}

INLINE void sweep_backward(const Pool *pool, const Window window, const bool adds)
{
    int channels = pool->input.channels;
    const float *source = pool->source;
    const uint16_t *places = pool->places;

    for (int y = 0; y < pool->output.height; y++) {
        for (int x = 0; x < pool->output.width; x++, source += channels) {
            Cover cover = cover_of(pool, window, !adds, y, x);
            for (int channel = 0; channel < channels; channel += LANES) {
                spread(pool, window, &cover, channel, load(source + channel), places, adds);
                places = places ? places + LANES : NULL;
            }
        }
    }
}

/* The commonest window gets an instance of its own, in which the loops over it unroll. */
static const Window halving = {{2, 2, 1, 0, 0}, {2, 2, 1, 0, 0}};

static bool halves(const Pool *pool)
{
    return memcmp(&pool->window, &halving, sizeof halving) == 0 &&
           2 * pool->output.height <= pool->input.height &&
           2 * pool->output.width <= pool->input.width;
}

static void forward(const Pool *shared)
{
    const Pool pool = *shared; /* a copy that no store can alias */
    if (halves(&pool)) {
        sweep_forward(&pool, halving, true);
    } else {
        sweep_forward(&pool, pool.window, false);
    }
}

static void backward(const Pool *shared)
{
    const Pool pool = *shared;
    if (halves(&pool) && pool.input.height % 2 == 0 && pool.input.width % 2 == 0) {
        sweep_backward(&pool, halving, false);
        return;
    }
    memset(pool.result, 0, (size_t)shape_size(pool.input) * sizeof(float));
    sweep_backward(&pool, pool.window, true);
}

const PoolKernels pool_kernels = {forward, backward};
