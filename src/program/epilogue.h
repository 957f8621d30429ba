/* What a library may do to a linear layer's product before it stores it. */
#ifndef PROGRAM_EPILOGUE_H
#define PROGRAM_EPILOGUE_H

#include "program/fusions.h"

/* One pass of a linear layer that keeps its bias, and perhaps the node that takes its result: an
 * addition, an activation or an activation's derivative. Only the input of an activation going
 * forward may have other readers. */
Fusion fusion_of_epilogue(const Program *program, int first);

/* Whether anything but the next node needs this one's result. */
bool fusion_stores_result(const Program *program, const Node *node);

#endif
