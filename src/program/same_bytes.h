/* For the passes that match one node's result with another's operand. */
#ifndef PROGRAM_SAME_BYTES_H
#define PROGRAM_SAME_BYTES_H

#include "program/program.h"

/* Whether they are one value, or views of one. False if either is NULL. */
static inline bool are_same_bytes(const Program *program, const Value *a, const Value *b)
{
    return a && b && program_buffer(program, a)->home == program_buffer(program, b)->home;
}

#endif
