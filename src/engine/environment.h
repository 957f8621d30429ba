/* The machine and the libraries that a run or a benchmark had. */
#ifndef ENGINE_ENVIRONMENT_H
#define ENGINE_ENVIRONMENT_H

#include "backend/backend.h"

/* `backend` may be NULL; a GPU's adds its own entries. */
json_t *environment_describe(const Backend *backend);

#endif
