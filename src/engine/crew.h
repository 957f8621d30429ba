/* An engine that leads the engines of other ranks.
 *
 * Only rank 0 has a trainer, a position and settings that change. Before its engine makes a program
 * ready, runs one or writes its state, it sends the others an order to do the same with their
 * share. So whatever it does between two steps, they do between the same two. */
#ifndef ENGINE_CREW_H
#define ENGINE_CREW_H

#include "engine/engine.h"
#include "engine/rank_gauges.h"

/* How one rank has fared in the training steps since the last report. */
typedef struct {
    char host[MAX_HOST_NAME];
    char device[16];
    int64_t steps;
    int batch;              /* its share of the last of them */
    double step_seconds;    /* these three are means; NaN if there was no step */
    double busy_seconds;    /* of those */
    double waiting_seconds; /* of those in turn, for the other ranks and for their gradients */
    size_t memory_bytes;
    RankGauges gauges;
} RankReport;

/* 1 for an engine by itself. */
int engine_rank_count(const Engine *engine);

/* Gives one report for each rank. It waits for no step. */
bool engine_report_ranks(Engine *engine, RankReport *reports, Error *error);

/* Has rank 0 take whole batches by itself, to compare with; or go back to sharing them. No step may
 * be in flight. */
bool engine_work_alone(Engine *engine, bool is_alone, Error *error);

#endif
