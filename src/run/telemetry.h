/* A GPU's gauges, read through NVML on a thread of their own, since its calls can be slow. */
#ifndef RUN_TELEMETRY_H
#define RUN_TELEMETRY_H

#include "base/record.h"

typedef struct Telemetry Telemetry;

/* NULL when there is no such GPU or no NVML. The other calls accept that. */
Telemetry *telemetry_start(const char *bus_id);
void telemetry_stop(Telemetry *telemetry);

/* A `gpu` record if there is a new reading. A gauge that the GPU lacks is left out. */
json_t *telemetry_take(Telemetry *telemetry);

#endif
