/* A model's weights as a PyTorch state_dict in a safetensors file. */
#ifndef MODEL_WEIGHTS_H
#define MODEL_WEIGHTS_H

#include "base/progress.h"
#include "model/safetensors.h"

/* Replaces initialised `weights` by those at `path`, which is any that shards_open() takes. A
 * wrapper's prefix is dropped from the names, and a last layer with another number of outputs keeps
 * its initial values, each with a notice; any other difference is an error that names the tensor.
 * A checkpoint whose frozen parameters are stored apart is read together with them.
 */
bool weights_load(const Model *model, const char *path, Weights weights, const Progress *progress,
                  Error *error);

/* The same for weights that are not yet initialised: only what the file lacks is. */
bool weights_start(const Model *model, const char *path, uint32_t seed, Weights weights,
                   const Progress *progress, Error *error);

/* Whether loading them leaves the last layer with its initial values. */
bool weights_have_other_head(const Model *model, const char *path);

/* Adapters are merged into the weights that they change, in both of these. */
OutgoingTensor weights_outgoing(const ParameterStore *store, int index, Weights weights);
bool weights_save(const Model *model, const char *path, Weights weights, Error *error);

#endif
