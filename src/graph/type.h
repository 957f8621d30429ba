/* What a value holds: its scalars, its axes, and their order in memory. */
#ifndef GRAPH_TYPE_H
#define GRAPH_TYPE_H

#include "base/shape.h"

enum {
    MAX_RANK = 4
};

typedef enum {
    SCALAR_ACTIVATION, /* a real number, stored as the back end likes for the program's precision */
    SCALAR_FLOAT,      /* fp32 in every precision, with no padding */
    SCALAR_ID,         /* a whole number below the type's `ids`, held in fp32 */
    SCALAR_OPAQUE, /* what an op saves for its backward pass, in a form of the runner's choice */
} Scalar;

typedef enum {
    LAYOUT_ROW_MAJOR,
    LAYOUT_CHANNELS_LAST, /* axis 1 is the innermost */
} ValueLayout;

/* `size`, or that many for each sample of the batch. */
typedef struct {
    int64_t size;
    bool per_sample;
} Dimension;

/* The axes are in PyTorch's order. */
typedef struct {
    Scalar scalar;
    ValueLayout layout;
    int rank;
    int ids;
    Dimension axes[MAX_RANK];
} Type;

/* (B, C), (B, T, C) or, with channels last, (B, C, H, W). */
Type type_of_batch(Scalar scalar, Shape sample);
Type type_of_opaque(void);
/* For whole numbers that a step works out. */
Type type_made_whole(Type type);

bool type_equal(const Type *a, const Type *b);
bool type_has_batch(const Type *type);

/* Whether ops can work on it: numbers, within the limit on size, that have a batch as
 * type_of_batch() gives it, or else are not activations. */
bool type_is_sound(const Type *type);

/* A type with no batch counts as one sample, which is a vector. */
Shape type_sample(const Type *type);
int64_t type_size(const Type *type, int64_t batch);

#endif
