/* The options in a dataset's YAML. */
#ifndef DATA_YAML_OPTIONS_H
#define DATA_YAML_OPTIONS_H

#include "data/loader.h"

bool yaml_options_check_keys(const Loader *loader);

/* Fills those of the loader's options that the request has left open. */
bool yaml_options_merge(Loader *loader);

#endif
