/* How the optimizer treats each of a model's parameters. Lists are as ModelRequest has them. */
#ifndef MODEL_TREATMENT_H
#define MODEL_TREATMENT_H

#include "graph/model.h"

/* Also freezes the parameters of layers that are frozen already. */
bool treatment_freeze(Model *model, const char *freeze, Error *error);

/* Frozen batchnorms then use their running statistics in training too, and keep them. */
void treatment_freeze_statistics(Model *model);

/* A name that begins none of the model's may be any whole parts of one, such as "bias". */
bool treatment_spare_from_decay(Model *model, const char *no_decay, Error *error);

void treatment_find_hidden_matrices(Model *model);

#endif
