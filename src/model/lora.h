/* LoRA: a linear layer keeps its weight, and learns a change of low rank beside it. */
#ifndef MODEL_LORA_H
#define MODEL_LORA_H

#include "graph/model.h"

/* Gives an adapter to each linear layer but the output, and freezes all else; with `trains_output`,
 * all but the output layer. Adapters start as PEFT's do, and have its names. The model must not be
 * laid out yet. */
bool lora_attach(Model *model, const ModelRequest *request, bool trains_output, Error *error);

/* An adapter's values. */
typedef struct {
    const float *down; /* (R, I) */
    const float *up;   /* (O, R) */
    int rank;
    float scale;
} LowRankChange;

/* Of rank 0 if the parameter has no adapter. */
LowRankChange lora_change_of(const ParameterStore *store, int parameter, Weights weights);

/* merged (O, I) = values (O, I) + the change. */
void lora_merge(const Parameter *weight, const float *values, LowRankChange change, float *merged);

#endif
