/* The ways to compute a linear layer or a convolution, and default mode's pick among them. */
#ifndef BACKEND_CPU_CHOICE_H
#define BACKEND_CPU_CHOICE_H

#include "cpu/kernels.h"
#include "program/fusions.h"

typedef enum {
    METHOD_TILES,
    METHOD_BATCH,
    METHOD_PANELS,
    METHOD_ONEDNN,
} Method;

typedef struct {
    Method method;
    int implementation;             /* oneDNN's, counted from its own first choice */
    const TileAlgorithm *algorithm; /* for tiles */
    const BatchAlgorithm *batch_algorithm;
    const Bf16Kernels *bf16; /* for our own methods in bf16 */
    bool in_bf16;
    bool needs_rows; /* it goes back to fp32 if its chain's tiles turn out to have too few */
} Choice;

enum {
    MAX_CHOICES = 14
};

Product product_of(const Program *program, const Node *node);
Label choice_name(Choice choice);

/* What follows a method's name. */
static inline const char *choice_suffix(bool in_bf16)
{
    return in_bf16 ? " in bf16" : "";
}

/* The one that the program prefers, or else default mode's. These need its `threads` set. */
Choice choice_for(const CpuKernels *kernels, const Program *program, const Node *node);
int choice_candidates(const CpuKernels *kernels, const Program *program, const Node *node,
                      Choice candidates[MAX_CHOICES]);

/* A product, with the addition, ReLU or ReLU's derivative after it if the method absorbs that. */
Fusion choice_fusion(const Program *program, int first, Choice choice);

#endif
