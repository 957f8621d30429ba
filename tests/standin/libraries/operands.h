/* The checks that every library call makes on its device memory, and its use of a workspace. */
#ifndef STANDIN_OPERANDS_H
#define STANDIN_OPERANDS_H

#include "arithmetic.h"

struct operand {
    const char *name;
    const void *start;
    size_t bytes; /* 0 if the operand is absent */
    size_t alignment;
    bool written;
    bool gapped; /* so another operand may lie between its rows */
};

struct workspace {
    void *start;
    size_t bytes;
};

struct operand operand_of(const char *name, const struct tensor *tensor, bool written);
struct operand operand_of_workspace(const char *name, struct workspace workspace);

/*
 * It is a violation unless each operand is aligned and within one allocation, and no written one
 * overlaps another. A real library would not notice, and would fault or corrupt memory later.
 */
void operands_check(const char *call, const struct operand *operands, size_t count);

/* Leaves poison in the workspace: all of a small one, and both ends of a large one. */
void workspace_scribble(struct workspace workspace);

/* The simulated duration of so many multiply-adds. */
double library_nanoseconds(double multiply_adds, bool tensor_cores);

#endif
