/* From a model's file to its graph. The file is YAML, which has layers or names a .pt2 file; or a
 * .pt2 file by itself, for which a line of YAML stands in. */
#ifndef MODEL_MODEL_H
#define MODEL_MODEL_H

#include "base/yaml.h"
#include "graph/model.h"
#include "torch/torch.h"

#define MODEL_TORCH_KEY "torch"
#define MODEL_TORCH_FILE "graph.pt2" /* in a run's folder */
#define MODEL_LENGTH_KEY "length"
#define MODEL_DECAY_KEY "decay"
#define MODEL_VALUE_LOSS_KEY "value_loss"

/* Reads the YAML of a built-in model or a file, and checks its top level. */
bool model_open(YamlDocument *document, const char *name, Error *error);
bool model_check_document(const YamlDocument *document, Error *error);

/* Their names, and which feed an embedding, which decides how its data is read. */
InputList model_inputs(const YamlDocument *document);

/* The most tokens that it can take, by its learned positions or its own word; 0 for any number. */
int model_longest_context(const YamlDocument *document);

bool model_build(Model *model, const YamlDocument *document, const ModelRequest *request,
                 Error *error);

/* Opens the .pt2 file that the document stands for, or `copy` in its place if that is not NULL.
 * It gives NULL for a document with layers. */
bool model_open_torch(TorchModel **torch, const YamlDocument *document, const char *copy,
                      Error *error);
bool model_build_torch(Model *model, const TorchModel *torch, const ModelRequest *request,
                       Error *error);

#endif
