/* Sends each event where it belongs: history to the publisher, views to the status and the screens,
 * snapshots to the saver. It adds what the trainer does not measure: a GPU's gauges, and the
 * process's memory. */
#ifndef RUN_ROUTER_H
#define RUN_ROUTER_H

#include "run/publisher.h"
#include "run/run_status.h"
#include "run/saver.h"
#include "run/telemetry.h"
#include "train/trainer.h"

/* The caller fills in the first group, all borrowed, and zeroes the rest. */
typedef struct {
    Publisher *publisher;
    RunStatus *status;
    Saver *saver;
    const char *trace_path; /* or NULL */

    Event *end; /* the trainer's last, once it has come. The caller publishes and frees it */
    Telemetry *telemetry;
    size_t resident_bytes;
    double next_measure_at;
    double next_save_at;
} Router;

/* Returns whether more events are waiting. */
bool router_take_events(Router *router, Trainer *trainer, double now);

/* Passes on what the saver's and the gauges' threads have to say. */
void router_take_reports(Router *router, double now);
void router_stop_gauges(Router *router);

/* Whether it is long since the last checkpoint, or since this last said so. */
bool router_take_due_save(Router *router, double now);

#endif
