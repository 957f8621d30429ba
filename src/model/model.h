/* The YAML front end: from a model's file to its graph. */
#ifndef MODEL_MODEL_H
#define MODEL_MODEL_H

#include "base/yaml.h"
#include "graph/model.h"

/* Reads the YAML of a built-in model or a file, and checks its top level. */
bool model_open(YamlDocument *document, const char *name, Error *error);
bool model_check_document(const YamlDocument *document, Error *error);

/* Their names, and which feed an embedding, which decides how its data is read. */
InputList model_inputs(const YamlDocument *document);

bool model_build(Model *model, const YamlDocument *document, const ModelRequest *request,
                 Error *error);

#endif
