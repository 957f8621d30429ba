/* Makes a model of the nodes that an exported program gave. */
#ifndef TORCH_TIDY_H
#define TORCH_TIDY_H

#include "graph/model.h"

/* Drops what the output does not depend on, and puts the nodes that have no batch first. Each
 * parameter goes to the first layer that reads it; one that gets no gradient is frozen, as
 * PyTorch's optimizers leave it alone. */
void model_tidy(Model *model);

#endif
