/* Runs of ops that both back ends fuse. */
#ifndef PROGRAM_PATTERNS_H
#define PROGRAM_PATTERNS_H

#include "program/program.h"

/* Forward: batchnorm, then perhaps an addition, then perhaps a ReLU.
 * Backward: perhaps a sum of gradients and a ReLU's derivative, or only the latter; then batchnorm.
 */
typedef struct {
    int length; /* 0 if there is no such run */
    const Op *norm;
    const Op *add;
    const Op *relu;
} BatchnormRun;

BatchnormRun pattern_batchnorm(const Program *program, int first);

#endif
