/* Resampling, a line of the result at a time: the source's lines are mixed into one, and then that
 * line's pixels. Also adaptive max pooling. */
#include "cpu/resample.h"

#include "cpu/families.h"
#include "cpu/row_blocks.h"

/* The taps of one position. */
typedef struct {
    const Tap *taps;
    int count;
} Mixture;

INLINE Mixture mixture_at(TapTable table, int position)
{
    return (Mixture){table.taps + table.starts[position],
                     table.starts[position + 1] - table.starts[position]};
}

/* `count` is a constant, so that the taps stay in registers. */
INLINE void mix_few(const Tap *taps, const int count, bool adds, const float *source, int length,
                    float *result)
{
    const float *runs[4];
    float weights[4];
    UNROLLED
    for (int i = 0; i < count; i++) {
        runs[i] = source + (int64_t)taps[i].position * length;
        weights[i] = taps[i].weight;
    }
    FOR_EACH_VECTOR(length, {
        Vector sum = load_some(runs[0] + column, lanes) * weights[0];
        UNROLLED
        for (int i = 1; i < count; i++) {
            sum += load_some(runs[i] + column, lanes) * weights[i];
        }
        store_some(result + column, adds ? sum + load_some(result + column, lanes) : sum, lanes);
    });
}

/* Mixes the source's runs of `length` floats into one. */
INLINE void mix(Mixture mixture, float fill, const float *source, int length, float *result)
{
    if (mixture.count == 0) {
        FOR_EACH_VECTOR(length, { store_some(result + column, splat(fill), lanes); });
    }
    int done = 0;
    for (; done + 4 <= mixture.count; done += 4) {
        mix_few(mixture.taps + done, 4, done > 0, source, length, result);
    }
    if (done + 2 <= mixture.count) {
        mix_few(mixture.taps + done, 2, done > 0, source, length, result);
        done += 2;
    }
    if (done < mixture.count) {
        mix_few(mixture.taps + done, 1, done > 0, source, length, result);
    }
}

static void mix_lines(const ResampledImage *image, Mixture mixture, int width, float *result)
{
    mix(mixture, image->fill, image->source, width * image->from.channels, result);
}

static void mix_pixels(const ResampledImage *shared, const float *line, float *result)
{
    const ResampledImage image = *shared; /* a copy that no store can alias */
    int channels = image.to.channels;
    for (int x = 0; x < image.to.width; x++) {
        mix(mixture_at(image.across, x), image.fill, line, channels, result + x * channels);
    }
}

INLINE bool is_copy(Mixture mixture)
{
    return mixture.count == 1 && mixture.taps->weight == 1;
}

static void resample(const ResampledImage *image)
{
    int channels = image->from.channels;
    bool is_column =
        image->from.width == 1 && image->to.width == 1 && is_copy(mixture_at(image->across, 0));
    for (int y = 0; y < image->to.height; y++) {
        Mixture lines = mixture_at(image->down, y);
        float *result = image->result + (int64_t)y * image->to.width * channels;
        if (is_column || lines.count == 0) {
            mix_lines(image, lines, image->to.width, result);
        } else if (is_copy(lines)) {
            int64_t first = (int64_t)lines.taps->position * image->from.width * channels;
            mix_pixels(image, image->source + first, result);
        } else {
            mix_lines(image, lines, image->from.width, image->line);
            mix_pixels(image, image->line, result);
        }
    }
}

/* ---- Adaptive max pooling ---- */

INLINE void take_window(const AdaptiveMaxima *pool, Range down, Range across, int64_t pixel)
{
    int channels = pool->input.channels;
    FOR_EACH_VECTOR(channels, {
        Vector best = splat(-INFINITY);
        Integers places = (Integers){0} + (int32_t)(down.begin * pool->input.width + across.begin);
        for (int64_t y = down.begin; y < down.end; y++) {
            for (int64_t x = across.begin; x < across.end; x++) {
                int64_t place = y * pool->input.width + x;
                Vector value = load_some(pool->source + place * channels + column, lanes);
                Integers wins = (value > best) | (value != value);
                best = choose(wins, value, best);
                places = (wins & (int32_t)place) | (~wins & places);
            }
        }
        store_some(pool->result + pixel * channels + column, best, lanes);
        memcpy(pool->places + pixel * channels + column, &places, (size_t)lanes * sizeof(int32_t));
    });
}

static void take_maxima(const AdaptiveMaxima *pool)
{
    for (int y = 0; y < pool->output.height; y++) {
        Range down = adaptive_window(y, pool->input.height, pool->output.height);
        for (int x = 0; x < pool->output.width; x++) {
            take_window(pool, down, adaptive_window(x, pool->input.width, pool->output.width),
                        (int64_t)y * pool->output.width + x);
        }
    }
}

static void return_to_maxima(const AdaptiveMaxima *pool)
{
    int64_t channels = pool->input.channels;
    memset(pool->result, 0, (size_t)shape_size(pool->input) * sizeof(float));
    for (int64_t first = 0; first < shape_size(pool->output); first += channels) {
        for (int64_t i = 0; i < channels; i++) {
            pool->result[pool->places[first + i] * channels + i] += pool->source[first + i];
        }
    }
}

const ResampleKernels resample_kernels = {resample, take_maxima, return_to_maxima};
