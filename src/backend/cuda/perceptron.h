/* What the rule for products needs to know of the rule for perceptrons. */
#ifndef BACKEND_CUDA_PERCEPTRON_H
#define BACKEND_CUDA_PERCEPTRON_H

#include "program/program.h"

/* The barred engine that would have taken the nodes from `first` on; or "". */
const char *perceptron_passed_over(const Program *program, int first);

#endif
