/* How depthwise.c divides a pass into phases, blocks and register tiles. */
#ifndef KERNELS_CPU_DEPTHWISE_PHASES_H
#define KERNELS_CPU_DEPTHWISE_PHASES_H

#include "cpu/families.h"

enum {
    MAX_TILE = 8, /* pixels */
    MAX_RUN = 7,  /* taps */
    MAX_PLANES = 32,
    MAX_STRIDE = 4,
    MAX_PHASES = MAX_STRIDE * MAX_STRIDE,
    MAX_PERMUTED_RUN = 3,
    MAX_SPAN = 1 << 16,
    MAX_STAGED_FLOATS = 1 << 22,
    CACHED_VECTORS = 28 * 1024 / sizeof(Vector), /* what a staged block should keep within */
    BLOCK_WIDTH = 32,                            /* staged pixels, if there are several rows */
    MIN_BLOCK_HEIGHT = 4,
};

/* The constants of one instance of the register tiles. */
typedef struct {
    int tile; /* pixels */
    int run;  /* taps */
    bool permutes;
} Form;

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
    int planes; /* N */
    bool permutes;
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

static inline Walk forward_walk(WindowAxis axis, int count)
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
static inline Walk backward_walk(WindowAxis axis, int length, int first)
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
static inline int64_t reach_of(const Walk *walk, int64_t results)
{
    return (results - 1) * walk->stride + larger(walk->taps - 1, 0) * walk->dilation + 1;
}

/* Cuts an axis into even blocks that each reach about so far, unless too much would be staged
 * twice. */
static inline int block_within(const Walk *walk, int64_t reach, int64_t least)
{
    int64_t overlap = reach_of(walk, 1) - 1;
    int64_t most = larger(larger(reach - overlap, overlap) / walk->stride, least);
    return (int)divide_up(walk->count, divide_up(walk->count, most));
}

static inline int tile_for(int width)
{
    if (width <= MAX_TILE / 2) {
        return MAX_TILE / 2;
    }
    return round_up(width, MAX_TILE - 1) < round_up(width, MAX_TILE) ? MAX_TILE - 1 : MAX_TILE;
}

static inline int run_for(const Phase *phase)
{
    const Walk *across = &phase->across;
    int longest = phase->permutes ? MAX_PERMUTED_RUN : MAX_RUN;
    int run = across->stride == 1 && across->dilation == 1 ? longest : 1;
    while (across->taps % run != 0) {
        run -= 2;
    }
    return run;
}

static inline int staged_planes(const Phase *phase)
{
    return phase->permutes ? 1 : phase->planes;
}

/* All phases take the blocks of the one that reaches furthest along each axis. */
static inline void choose_blocks(Phase *phases, int count)
{
    Walk down = phases[0].down;
    Walk across = phases[0].across;
    for (const Phase *phase = phases; phase < phases + count; phase++) {
        down.taps = (int)larger(down.taps, phase->down.taps);
        down.dilation = (int)larger(down.dilation, phase->down.dilation);
        across.taps = (int)larger(across.taps, phase->across.taps);
        across.dilation = (int)larger(across.dilation, phase->across.dilation);
    }
    int tile = tile_for(across.count);
    int64_t room = CACHED_VECTORS / staged_planes(phases);
    int64_t width = down.count == 1 ? room / reach_of(&down, 1)
                                    : smaller(BLOCK_WIDTH, room / (2 * MIN_BLOCK_HEIGHT));
    across.block = (int)round_up(block_within(&across, width, 2 * MAX_TILE), tile);
    down.block = block_within(&down, room / reach_of(&across, across.block), MIN_BLOCK_HEIGHT);

    for (Phase *phase = phases; phase < phases + count; phase++) {
        phase->tile = tile;
        phase->run = run_for(phase);
        phase->down.block = down.block;
        phase->across.block = across.block;
        phase->row_floats = reach_of(&phase->across, across.block) * LANES;
        phase->plane_floats = reach_of(&phase->down, down.block) * phase->row_floats;
    }
}

static inline int phases_along(const Product *product, WindowAxis axis, int length)
{
    return product->pass == PASS_BACKWARD ? (int)smaller(axis.stride, length) : 1;
}

/* All but its blocks. */
static inline Phase phase_of(const Product *product, int index)
{
    Window window = product->window;
    bool is_backward = product->pass == PASS_BACKWARD;
    Phase phase = {.source = is_backward ? product->output : product->input,
                   .result = is_backward ? product->input : product->output,
                   .kernel_width = window.across.size,
                   .kernel_taps = window_taps(window)};
    phase.planes = phase.source.channels / product->groups;
    phase.group_results = phase.result.channels / product->groups;
    phase.permutes =
        phase.planes > 1 && phase.planes == phase.group_results && LANES % phase.planes == 0;
    if (is_backward) {
        int across = phases_along(product, window.across, phase.result.width);
        phase.down = backward_walk(window.down, phase.result.height, index / across);
        phase.across = backward_walk(window.across, phase.result.width, index % across);
    } else {
        phase.down = forward_walk(window.down, phase.result.height);
        phase.across = forward_walk(window.across, phase.result.width);
    }
    return phase;
}

/* Returns how many there are. The first has the most results. */
static inline int list_phases(const Product *product, Phase phases[MAX_PHASES])
{
    int count = phases_along(product, product->window.down, product->input.height) *
                phases_along(product, product->window.across, product->input.width);
    phases[0] = phase_of(product, 0);
    for (int index = 1; index < count; index++) {
        phases[index] = phase_of(product, index);
    }
    choose_blocks(phases, count);
    return count;
}

static inline int64_t vector_weight_floats(const Phase *phase)
{
    return (int64_t)phase->planes * phase->kernel_taps * LANES;
}

INLINE bool row_is_inside(const Phase *phase, int64_t result_row, int tap)
{
    int64_t y = phase->down.origin + result_row * phase->down.stride + tap * phase->down.dilation;
    return y >= 0 && y < phase->source.height;
}

#endif
