/* What differs between two measurements, what accounts for the change in time, and how good each
 * model is.
 *
 * A measurement is a `bench` event. That of a run has only what its log and its views tell. */
#ifndef DIAGNOSE_COMPARE_H
#define DIAGNOSE_COMPARE_H

#include "events/event.h"

/* One for a run, or those of a file that holds the output of `bench --json`. On success the list
 * has at least one, and the caller frees it. */
bool measurements_load(EventList *measurements, const char *name, Error *error);

/* A `compare` event. */
Event *measurements_compare(const BenchEvent *a, const BenchEvent *b);

bool measurements_are_alike(const BenchEvent *a, const BenchEvent *b);

#endif
