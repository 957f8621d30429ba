/* Linear maps from the positions along one axis of an image to those of another: interpolation,
 * adaptive averaging and padding. The index arithmetic is PyTorch's for fp32 tensors. */
#ifndef BASE_RESAMPLING_H
#define BASE_RESAMPLING_H

#include "base/numbers.h"

typedef enum {
    RESAMPLE_NEAREST,
    RESAMPLE_NEAREST_EXACT,
    RESAMPLE_LINEAR,
    RESAMPLE_CUBIC,
    RESAMPLE_AVERAGE,
    RESAMPLE_PAD_CONSTANT,
    RESAMPLE_PAD_REFLECT,
    RESAMPLE_PAD_REPLICATE,
    RESAMPLE_PAD_CIRCULAR,
} ResampleMode;

typedef struct {
    int size;      /* of the result */
    int before;    /* padding: how much comes first; if negative, how much is cut */
    double factor; /* interpolation: the scale factor, if one was given; else 0 */
} ResampledAxis;

typedef struct {
    ResampleMode mode;
    bool aligns_corners; /* linear and cubic */
    float fill;          /* constant padding */
    ResampledAxis down;  /* an image's height, or a sequence's time */
    ResampledAxis across;
} Resampling;

/* One position's part in another. */
typedef struct {
    int position;
    float weight;
} Tap;

/* Position i of a result is the sum over taps[starts[i]] to taps[starts[i + 1] - 1]. In constant
 * padding there are none. */
typedef struct {
    const int *starts;
    const Tap *taps;
} TapTable;

/* The positions that adaptive pooling takes for one of its results. */
PORTABLE Range adaptive_window(int64_t position, int64_t inputs, int64_t outputs)
{
    Range window;
    window.begin = position * inputs / outputs;
    window.end = divide_up((position + 1) * inputs, outputs);
    return window;
}

#ifndef __cplusplus

/* The map along one axis. */
typedef struct {
    ResampleMode mode;
    bool aligns_corners;
    int inputs;
    ResampledAxis axis;
} AxisMap;

static inline bool resample_mode_pads(ResampleMode mode)
{
    return mode >= RESAMPLE_PAD_CONSTANT;
}

/* The taps of one position of the result. Two may be of the same position. */
int axis_tap_count(const AxisMap *map, int position);
Tap axis_tap(const AxisMap *map, int position, int index);

/* A table takes this much memory either way round. */
size_t tap_table_bytes(const AxisMap *map);

/* Writes the map's table, or that of its transpose, which takes gradients back. */
void tap_table_write(const AxisMap *map, bool transposed, void *memory);

/* The table that was written there, or copied there. It does not read the memory. */
TapTable tap_table_at(const AxisMap *map, const void *memory);

#endif
#endif
