/* Reads an exported program into a model, for inputs of given shapes. */
#ifndef TORCH_IMPORT_H
#define TORCH_IMPORT_H

#include "graph/model.h"
#include "graph/view.h"
#include "torch/signature.h"

/* Another number of outputs for the last layer. */
typedef struct {
    ParameterName weight; /* "" to leave it as it is */
    ParameterName bias;
    int axis; /* of the weight */
    int outputs;
} NewHead;

typedef struct {
    const Archive *archive;
    const Signature *signature;
    const Task *task; /* whose inputs are known to fit; NULL for those of the file's example */
    Loss loss;
    NewHead head;
} Import;

/* Leaves the graph, the layers, the store and the output. Nothing is read of the tensors' values,
 * and the state is not laid out. The model is to be freed even if this fails. */
bool import_model(Model *model, const Import *import, Error *error);

/* The sizes that the program is to see in a column of this shape, without the batch; false if it
 * cannot take it. `channels_last` says in which order an image's axes then are. */
bool import_fit_input(const InputRequest *input, Shape column, Sizes *sizes, bool *channels_last);

#endif
