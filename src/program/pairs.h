/* Brings together, in both passes, two batchnorms whose outputs are added, such as those of a
 * residual block's body and shortcut, so that a back end can run them as one. */
#ifndef PROGRAM_PAIRS_H
#define PROGRAM_PAIRS_H

#include "program/program.h"

/* The graph is the program's, whose buffers have their homes and as yet no lifetimes. */
void pairs_bring_together(const Program *program, Graph *graph);

#endif
