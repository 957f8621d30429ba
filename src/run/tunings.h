/* Benchmark mode's winners on GPUs, kept in the cache folder between runs. */
#ifndef RUN_TUNINGS_H
#define RUN_TUNINGS_H

#include "base/record.h"

/* An empty object if there are none. */
json_t *tunings_load(void);

/* Adds to those stored. */
void tunings_store(json_t *winners);

#endif
