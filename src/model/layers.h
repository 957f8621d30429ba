/* Walks a model's lists of layers. It expands blocks, repetition and residuals, names what they
 * produce, and hands each other entry to the op that has its spelling. */
#ifndef MODEL_LAYERS_H
#define MODEL_LAYERS_H

#include "spelling/spelling.h"

/* Builds `layers` onto the builder's last value. `inputs` names the model's inputs. It and `blocks`
 * may be NULL. */
bool layers_build(Builder *builder, const YamlNode *layers, const YamlNode *blocks,
                  const YamlNode *inputs);

#endif
