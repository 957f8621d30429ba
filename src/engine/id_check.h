/* Finds an id that is beyond its table before any step runs, since a kernel cannot refuse one.
 *
 * Ids may be an input as it is, or be worked out from the inputs and the model's constants. Those
 * that depend on weights that train, on random numbers or on other samples are not checked, nor
 * those that take more than a million operations for each sample. */
#ifndef ENGINE_ID_CHECK_H
#define ENGINE_ID_CHECK_H

#include "data/dataset.h"
#include "graph/model.h"
#include "torch/torch.h"

/* `torch` is NULL for a model from YAML. A dataset that is only an outline passes. */
bool ids_check(const Model *model, const TorchModel *torch, const Dataset *dataset,
               const Progress *progress, Error *error);

#endif
