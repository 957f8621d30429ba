#include "base/resampling.h"

#include <math.h>
#include <string.h>

enum {
    LINEAR_TAPS = 2,
    CUBIC_TAPS = 4,
};

/* ---- Interpolation ---- */

/* The distance in the input between two neighbours of the result. */
static float spacing_of(const AxisMap *map)
{
    int outputs = map->axis.size;
    if (map->aligns_corners) {
        return outputs > 1 ? (float)(map->inputs - 1) / (float)(outputs - 1) : 0;
    }
    return map->axis.factor > 0 ? (float)(1 / map->axis.factor)
                                : (float)map->inputs / (float)outputs;
}

/* Where a position of the result lies in the input. */
static float place_of(const AxisMap *map, int position)
{
    return map->aligns_corners ? spacing_of(map) * (float)position
                               : spacing_of(map) * ((float)position + 0.5f) - 0.5f;
}

static int within_input(const AxisMap *map, int64_t position)
{
    return (int)clamped(position, 0, map->inputs - 1);
}

static int nearest(const AxisMap *map, int position)
{
    if (map->mode == RESAMPLE_NEAREST_EXACT) {
        return within_input(map, (int64_t)(float)((position + 0.5) * spacing_of(map)));
    }
    if (map->axis.size == map->inputs) {
        return position;
    }
    if (map->axis.size == 2 * (int64_t)map->inputs) {
        return position / 2;
    }
    return within_input(map, (int64_t)((float)position * spacing_of(map)));
}

static Tap linear_tap(const AxisMap *map, int position, int index)
{
    if (map->axis.size == map->inputs) {
        return (Tap){position, 1};
    }
    float place = fmaxf(place_of(map, position), 0);
    int left = within_input(map, (int64_t)place);
    float fraction = fminf(fmaxf(place - (float)left, 0), 1);
    return (Tap){within_input(map, left + index), index == 0 ? 1 - fraction : fraction};
}

/* Keys's kernel. */
static float cubic_weight(float distance)
{
    const float slope = -0.75f; /* at a distance of 1 */
    return distance <= 1 ? ((slope + 2) * distance - (slope + 3)) * distance * distance + 1
                         : slope * (((distance - 5) * distance + 8) * distance - 4);
}

static Tap cubic_tap(const AxisMap *map, int position, int index)
{
    float place = place_of(map, position);
    int64_t left = smaller((int64_t)floorf(place), map->inputs - 1);
    float fraction = fminf(fmaxf(place - (float)left, 0), 1);
    return (Tap){within_input(map, left + index - 1),
                 cubic_weight(fabsf((float)(index - 1) - fraction))};
}

/* ---- Padding ---- */

/* What is cut from either end takes no part in the wrapping. */
static int wrapped(const AxisMap *map, int position)
{
    int64_t first = larger(-map->axis.before, 0);
    int64_t end = smaller((int64_t)map->axis.size - map->axis.before, map->inputs);
    int64_t period = end - first;
    return (int)(position < first ? position + period : position - (position >= end ? period : 0));
}

static int padded(const AxisMap *map, int position)
{
    int unpadded = position - map->axis.before;
    int last = map->inputs - 1;
    switch (map->mode) {
    case RESAMPLE_PAD_REFLECT:
        return unpadded > last ? last - (unpadded - last) : (int)larger(unpadded, -unpadded);
    case RESAMPLE_PAD_CIRCULAR:
        return wrapped(map, unpadded);
    default:
        return within_input(map, unpadded);
    }
}

/* ---- Taps ---- */

int axis_tap_count(const AxisMap *map, int position)
{
    switch (map->mode) {
    case RESAMPLE_LINEAR:
        return map->axis.size == map->inputs ? 1 : LINEAR_TAPS;
    case RESAMPLE_CUBIC:
        return CUBIC_TAPS;
    case RESAMPLE_AVERAGE: {
        Range window = adaptive_window(position, map->inputs, map->axis.size);
        return (int)(window.end - window.begin);
    }
    case RESAMPLE_PAD_CONSTANT:
        return position >= map->axis.before && position - map->axis.before < map->inputs;
    default:
        return 1;
    }
}

Tap axis_tap(const AxisMap *map, int position, int index)
{
    switch (map->mode) {
    case RESAMPLE_NEAREST:
    case RESAMPLE_NEAREST_EXACT:
        return (Tap){nearest(map, position), 1};
    case RESAMPLE_LINEAR:
        return linear_tap(map, position, index);
    case RESAMPLE_CUBIC:
        return cubic_tap(map, position, index);
    case RESAMPLE_AVERAGE: {
        Range window = adaptive_window(position, map->inputs, map->axis.size);
        return (Tap){(int)window.begin + index, 1 / (float)(window.end - window.begin)};
    }
    default:
        return (Tap){padded(map, position), 1};
    }
}

/* ---- Tables: the starts, then the taps ---- */

/* With one to spare, for transposing. */
static size_t starts_bytes(const AxisMap *map)
{
    return (size_t)(larger(map->inputs, map->axis.size) + 2) * sizeof(int);
}

size_t tap_table_bytes(const AxisMap *map)
{
    size_t taps = 0;
    for (int position = 0; position < map->axis.size; position++) {
        taps += (size_t)axis_tap_count(map, position);
    }
    return starts_bytes(map) + taps * sizeof(Tap);
}

static void write_straight(const AxisMap *map, int *starts, Tap *taps)
{
    for (int position = 0; position < map->axis.size; position++) {
        int count = axis_tap_count(map, position);
        for (int i = 0; i < count; i++) {
            taps[starts[position] + i] = axis_tap(map, position, i);
        }
        starts[position + 1] = starts[position] + count;
    }
}

/* A counting sort. Each input's cursor moves on from its own start to the next one's. */
static void write_transposed(const AxisMap *map, int *starts, Tap *taps)
{
    int *cursors = starts + 1;
    for (int position = 0; position < map->axis.size; position++) {
        for (int i = 0; i < axis_tap_count(map, position); i++) {
            cursors[axis_tap(map, position, i).position + 1]++;
        }
    }
    for (int input = 1; input < map->inputs; input++) {
        cursors[input] += cursors[input - 1];
    }
    for (int position = 0; position < map->axis.size; position++) {
        for (int i = 0; i < axis_tap_count(map, position); i++) {
            Tap tap = axis_tap(map, position, i);
            taps[cursors[tap.position]++] = (Tap){position, tap.weight};
        }
    }
}

void tap_table_write(const AxisMap *map, bool transposed, void *memory)
{
    int *starts = memset(memory, 0, starts_bytes(map));
    Tap *taps = (Tap *)((char *)memory + starts_bytes(map));
    (transposed ? write_transposed : write_straight)(map, starts, taps);
}

TapTable tap_table_at(const AxisMap *map, const void *memory)
{
    return (TapTable){memory, (const Tap *)((const char *)memory + starts_bytes(map))};
}
