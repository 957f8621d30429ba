/* The addresses of what is fused with a norm. */
#ifndef BACKEND_CUDA_NORM_NEIGHBOURS_H
#define BACKEND_CUDA_NORM_NEIGHBOURS_H

#include "backend/cuda/rule.h"
#include "cuda/norms.h"

static inline NormNeighbours norm_neighbours(const Context *context, NormValues values)
{
    return (NormNeighbours){
        .curve = values.curve,
        .keeps_output = values.keeps_output,
        .addend = context_address(context, values.addend),
        .gradient = context_address(context, values.gradient),
        .kept = context_address(context, values.kept),
        .passed_gradient = context_address(context, values.passed_gradient),
    };
}

#endif
