/* The cases in which an op is tested: on each device against its reference, and its gradient rule
 * against finite differences. */
#ifndef GRAPH_CASES_H
#define GRAPH_CASES_H

#include "graph/op.h"

/* The layers are put into a model. Before them comes one named `source`, which keeps the input's
 * shape and trains, so that they have a gradient to pass back; ids come to them directly. After
 * them comes a linear layer that fits the target. Each region with a node of the op is tested. */
struct OpCase {
    const char *name;
    const char *layers; /* a YAML list, without its brackets; or NULL */
    Shape input;
    int batch;

    /* The rest may be left out. */
    Shape target;
    int classes;
    int ids;
    bool ignores; /* some of its labels */
    bool bytes;
    bool planar;
    const char *train; /* a YAML map with a loss, without its braces */
};

/* Shapes, for tables. */
/* clang-format off */
#define VECTOR(size) {SHAPE_VECTOR, 1, 1, size}
#define SEQUENCE(steps, features) {SHAPE_SEQUENCE, steps, 1, features}
#define IMAGE(height, width, channels) {SHAPE_IMAGE, height, width, channels}
/* clang-format on */

#endif
