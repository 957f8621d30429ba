/* How much memory a run will hold, before it starts. */
#ifndef ENGINE_ESTIMATE_H
#define ENGINE_ESTIMATE_H

#include "engine/engine.h"

/* Quick, and without a device: fusion is assumed, and workspaces are left out. */
size_t estimate_memory(const Job *job, const Dataset *dataset);

/* From the programs that the engine's device would really run. The engine need not be loaded. */
typedef struct {
    MemoryUse use;
    size_t process; /* code and libraries, which count on the CPU */
    size_t total;
} MemoryForecast;

bool estimate_on_device(Engine *engine, MemoryForecast *forecast, Error *error);

/* Before the engine is loaded: refuses a job that does not fit, and says what would. On the CPU no
 * block takes memory until it is touched, so each could be had although their sum cannot. */
bool estimate_check_room(Engine *engine, Error *error);

#endif
