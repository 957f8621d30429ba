/* For the layers of YAML that are spelled with views. Their axes are numbered as PyTorch's are: the
 * batch is 0, and the last is also -1. */
#ifndef OPS_LAYER_VIEWS_H
#define OPS_LAYER_VIEWS_H

#include "spelling/compose.h"
#include "spelling/spelling.h"

/* What a layer gives. If that is the same for every sample, as a parameter is, the view is of the
 * one copy, and its first axis has size 1. */
View layer_view(const Builder *builder, const Value *value);

/* Makes the view the layer's output, or reports why the composer failed. */
bool layer_conclude(Builder *builder, const LayerSpec *spec, Composer *composer, View view);

typedef struct {
    int count;
    int items[MAX_RANK];
} Numbers;

/* A required option that is one whole number, or a list of up to `most`. */
bool layer_numbers(Builder *builder, const LayerSpec *spec, const char *key, int most,
                   Numbers *numbers);

/* Likewise, as distinct axes from 1 to `rank` - 1. */
bool layer_axes(Builder *builder, const LayerSpec *spec, int rank, int most, Numbers *axes);

/* Combines the entry's sources from first to last, with broadcasting. */
bool layer_combine(Builder *builder, const LayerSpec *spec, Function function);

/* ---- map_spellings.c ---- */

/* Any sample as one vector, in PyTorch's order: channels, height, width; or time, features. */
Node op_map_flattening(const Value *x);

/* One time step of a sequence, as a vector. */
Node op_map_time_step(const Value *x, int step);

extern const Spelling map_spellings[];

#endif
