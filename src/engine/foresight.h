/* Finds where a language model sees the tokens that it is to predict. */
#ifndef ENGINE_FORESIGHT_H
#define ENGINE_FORESIGHT_H

#include "graph/model.h"

/* Gives a notice that names the layer, if the output for a token surely depends on later tokens. */
void foresight_notice(Model *model);

#endif
