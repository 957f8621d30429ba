/* How a convolution is put to cuDNN, whose tensors are dense and whose engines pad both ends of an
 * axis alike.
 *
 * Mostly it runs on the values as they lie. Their pad channels are then more channels of a single
 * group or, as in a depthwise layer, whole groups more, with zero filters. Pad channels that are
 * neither are dropped by a copy in the workspace; uneven padding is added by one. */
#ifndef BACKEND_CUDA_FRAMING_H
#define BACKEND_CUDA_FRAMING_H

#include "backend/cuda/context.h"

/* The convolution's input or output. */
typedef struct {
    Shape stored; /* with its pad channels */
    Shape shown;  /* to cuDNN */
    int top;      /* where the one lies in the other */
    int left;
    size_t offset; /* of the copy in the workspace, if they differ */
} Frame;

typedef struct {
    Pass pass;
    Frame input;
    Frame output;
    Window window;
    int groups;
} Framing;

/* Takes room for any copies in the region's workspace. */
bool framing_plan(const Context *context, Region *region, const Node *node, Framing *framing);

/* The operands that cuDNN runs on in place of the stored ones. */
ProductOperands framing_operands(const Framing *framing, ProductOperands stored, char *workspace);

/* These queue the copying of what the convolution reads, and of what it has written. */
bool framing_copy_in(const Context *context, const Framing *framing, ProductOperands stored,
                     char *workspace);
bool framing_copy_out(const Context *context, const Framing *framing, ProductOperands stored,
                      char *workspace);

#endif
