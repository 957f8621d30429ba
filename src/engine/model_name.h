/* What is often given as MODEL by mistake. */
#ifndef ENGINE_MODEL_NAME_H
#define ENGINE_MODEL_NAME_H

#include "base/error.h"

/* For a name that is no built-in's or repository's. The error says what to give instead. */
bool model_name_check(const char *name, Error *error);

#endif
