/* What differs between two measurements, and what accounts for the change in time.
 *
 * A measurement has the form of a `bench` record: model, dataset, device, mode, precision,
 * batch_size, step_ms, samples_per_s, and perhaps settings, environment and profile. */
#ifndef DIAGNOSE_COMPARE_H
#define DIAGNOSE_COMPARE_H

#include "base/record.h"

/* An array: one for a run, or those of a file that holds the output of `bench --json`. */
json_t *measurements_load(const char *name, Error *error);

/* A `compare` record. "unlike" and "differences" list {what, a, b}; "phases" and "layers" list
 * {name, a_ms, b_ms}, the largest change first; "slower_percent" is of the time for each sample. */
json_t *measurements_compare(const json_t *a, const json_t *b);

bool measurements_are_alike(const json_t *a, const json_t *b);

#endif
