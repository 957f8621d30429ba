/* The PyTorch front end: from a .pt2 file to its graph. docs/pytorch.md says what it takes. */
#ifndef TORCH_TORCH_H
#define TORCH_TORCH_H

#include "graph/model.h"
#include "graph/view.h"
#include "torch/signature.h"

typedef struct {
    Archive archive;
    Signature signature;
    Shape output; /* of one sample, as exported */
} TorchModel;

/* Follows the whole program for its example, and so finds what cannot be run before there is any
 * data. The caller closes what this returns; NULL on failure. */
TorchModel *torch_open(const char *path, Error *error);
void torch_close(TorchModel *torch);

/* Leaves the model with its objective, and nothing yet frozen by name or laid out. A last layer
 * with another number of outputs than the task needs is made afresh. */
bool torch_build(Model *model, const TorchModel *torch, const ModelRequest *request, Error *error);

/* The sizes of one sample of an input as `forward` takes it, for a task that the model was built
 * for. False if that has an image's channels last. */
bool torch_input_sizes(const TorchModel *torch, const Task *task, int index, Sizes *sizes);

/* Replaces initialised weights by the file's. With `afresh` it leaves those that train. */
bool torch_load_weights(const TorchModel *torch, const Model *model, bool afresh, uint32_t seed,
                        Weights weights, Error *error);

#endif
