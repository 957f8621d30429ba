#include "data/generators.h"

#include <string.h>

enum {
    FIGURES = 10
};

static void fill_uniform(const Draw *draw, float low, float high)
{
    float *values = draw->input;
    int count = (int)shape_size(draw->task->input);
    uint32_t key = draw->key;
#pragma omp simd
    for (int i = 0; i < count; i++) {
        values[i] = random_between(key, (uint32_t)i, low, high);
    }
}

/* Uniform with variance 1. */
static void fill_standard(const Draw *draw)
{
    fill_uniform(draw, -1.7320508f, 1.7320508f);
}

/* Eight raw readings, left unscaled. The label depends on their differences, with some noise. */
static void draw_event(const Draw *draw)
{
    fill_uniform(draw, 100, 500);
    const float *x = draw->input;
    float mean_distance = 400.0f / 3;
    float score = (x[0] - x[1]) + 0.5f * (x[2] - x[3]) + fabsf(x[4] - x[5]) - mean_distance;
    draw->target[0] = score + random_between(~draw->key, 0, -30, 30) > 0;
}

/* Three quadratic forms in four projections of the input. */
static void draw_quadratic(const Draw *draw)
{
    fill_standard(draw);
    const float *x = draw->input;
    int size = (int)shape_size(draw->task->input);
    float along[GENERATOR_DIRECTIONS];
    for (int direction = 0; direction < GENERATOR_DIRECTIONS; direction++) {
        const float *unit = draw->directions + (int64_t)direction * size;
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int i = 0; i < size; i++) {
            sum += unit[i] * x[i];
        }
        along[direction] = sum;
    }
    draw->target[0] = along[0] + 0.4f * (along[1] * along[1] - 1);
    draw->target[1] = along[1] + 0.5f * along[0] * along[2];
    draw->target[2] = along[2] + 0.5f * along[3] - 0.3f * (along[0] * along[0] - 1);
}

/* A fading sum of the first feature's past, and the second feature two steps ago. The present step
 * says nothing about either. */
static void draw_sequence(const Draw *draw)
{
    const float fade = 0.8f;
    const float gain = 0.6f; /* sqrt(1 - fade^2), for a variance of 1 */
    fill_standard(draw);
    const float *x = draw->input;
    int64_t features = draw->task->input.channels;
    float trace = 0;
    for (int64_t time = 0; time < draw->task->input.height; time++) {
        draw->target[2 * time] = trace;
        draw->target[2 * time + 1] = time >= 2 ? x[(time - 2) * features + 1] : 0;
        trace = fade * trace + gain * x[time * features];
    }
}

/* Whether a point, in units of the figure's radius from its centre, is part of it. */
static inline bool figure_covers(int figure, float x, float y)
{
    float across = fabsf(x);
    float down = fabsf(y);
    float box = across > down ? across : down;
    float distance = x * x + y * y;
    switch (figure) {
    case 0: /* disc */
        return distance < 1;
    case 1: /* ring */
        return distance < 1 && distance > 0.4f;
    case 2: /* square */
        return box < 0.9f;
    case 3: /* frame */
        return box < 0.9f && box > 0.55f;
    case 4: /* triangle */
        return y < 1 && across < 0.5f * (y + 1);
    case 5: /* diamond */
        return across + down < 1;
    case 6: /* plus */
        return box < 1 && (across < 0.25f || down < 0.25f);
    case 7: /* cross */
        return box < 1 && fabsf(across - down) < 0.3f;
    case 8: /* bars */
        return box < 1 && (down < 0.2f || down > 0.6f);
    default: /* columns */
        return box < 1 && (across < 0.2f || across > 0.6f);
    }
}

/* One figure of random colour, size and place, on a darker, noisy ground. `mask`, unless it is
 * NULL, gets 0 for each pixel of the ground, and one more than the figure's number for the others.
 */
static int paint_figure(const Draw *draw, float *mask)
{
    Shape shape = draw->task->input;
    uint32_t key = ~draw->key;
    int figure = (int)(random_bits(key, 0) % FIGURES);
    float radius = random_between(key, 1, 0.18f, 0.36f) * (float)smaller(shape.height, shape.width);
    float centre_x = random_between(key, 2, radius, (float)shape.width - radius);
    float centre_y = random_between(key, 3, radius, (float)shape.height - radius);
    uint32_t ground = random_bits(key, 4) & 0x3f3f3f3f;
    uint32_t ink = (random_bits(key, 5) & 0x3f3f3f3f) + 0x70707070;

    uint8_t *pixel = draw->input;
    for (int y = 0; y < shape.height; y++) {
        for (int x = 0; x < shape.width; x++) {
            bool inside = figure_covers(figure, ((float)x + 0.5f - centre_x) / radius,
                                        ((float)y + 0.5f - centre_y) / radius);
            uint32_t noise = random_mix(draw->key + (uint32_t)(y * shape.width + x)) & 0x3f3f3f3f;
            uint32_t colour = (inside ? ink : ground) + noise;
            for (int channel = 0; channel < shape.channels; channel++) {
                *pixel++ = (uint8_t)(colour >> (8 * (channel % 4)));
            }
            if (mask) {
                *mask++ = inside ? (float)(1 + figure) : 0;
            }
        }
    }
    return figure;
}

static void draw_figure(const Draw *draw)
{
    draw->target[0] = (float)paint_figure(draw, NULL);
}

static void draw_figure_and_mask(const Draw *draw)
{
    paint_figure(draw, draw->target);
}

static void draw_noise(const Draw *draw)
{
    int64_t size = shape_size(draw->task->input);
    for (int64_t at = 0; at < size; at += 4) {
        uint32_t bits = random_bits(draw->key, (uint32_t)at);
        if (at + 4 <= size) {
            memcpy((uint8_t *)draw->input + at, &bits, 4);
        } else {
            memcpy((uint8_t *)draw->input + at, &bits, (size_t)(size - at));
        }
    }
    draw->target[0] = (float)(random_bits(~draw->key, 0) % (uint32_t)draw->task->classes);
}

const Generator generators[] = {
    {"events",
     {{SHAPE_VECTOR, 1, 1, 8}, {SHAPE_VECTOR, 1, 1, 1}, .classes = 2},
     6,
     false,
     draw_event},
    {"quadratic",
     {{SHAPE_VECTOR, 1, 1, 300}, {SHAPE_VECTOR, 1, 1, 3}, .classes = 0},
     1,
     false,
     draw_quadratic},
    {"sequences",
     {{SHAPE_SEQUENCE, 242, 1, 10}, {SHAPE_SEQUENCE, 242, 1, 2}, .classes = 0},
     2,
     false,
     draw_sequence},
    {"shapes",
     {{SHAPE_IMAGE, 32, 32, 3}, {SHAPE_VECTOR, 1, 1, 1}, .classes = FIGURES},
     1,
     true,
     draw_figure},
    {"masks",
     {{SHAPE_IMAGE, 32, 32, 3}, {SHAPE_IMAGE, 32, 32, 1}, .classes = 1 + FIGURES},
     1,
     true,
     draw_figure_and_mask},
    {"noise",
     {{SHAPE_IMAGE, 224, 224, 3}, {SHAPE_VECTOR, 1, 1, 1}, .classes = 1000},
     1,
     true,
     draw_noise},
};

const int generator_count = COUNT_OF(generators);
