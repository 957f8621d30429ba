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

/* What the other ranks need before they can open the job. */
typedef struct {
    Path stored_run; /* that it is taken from; "" if it comes from each rank's own arguments */
    Settings settings;
} Briefing;

/* On rank 0, before engine_open(): starts ranks for the job's `devices`, unless it has them from a
 * launcher, and briefs them. A job with neither is left alone. */
bool crew_gather(Job *job, const char *stored_run, Error *error);

/* On every rank, once the data is loaded: refuses ranks that differ in build, data or model. */
bool crew_compare(Engine *engine, Error *error);

/* In place of that, on another rank that could not get so far. Rank 0 then fails with its cause. */
void crew_decline(Ranks *ranks, const Error *cause);

/* On every rank, once its engine is loaded: the others take rank 0's state, and then its orders. */
bool crew_form(Engine *engine, Error *error);

/* On the others: carries out orders until one fails, which rank 0's leaving makes it do. */
void crew_follow(Engine *engine, Error *error);

/* For their Progress, whose listener is the engine. */
void crew_note_fallback(void *listener, const char *text);

/* ---- On rank 0. Each of these suits an engine by itself too. ---- */

/* Gives the others these kinds of its state, a bit for each, without the frozen parameters. */
bool engine_share_state(Engine *engine, unsigned kinds, Error *error);

/* Each rank holds a part of the accumulated gradient. This gives their sum. */
bool engine_read_accumulated(Engine *engine, float *values, Error *error);

/* Shares its running statistics, and fails unless all ranks have its weights, by checksum. */
bool engine_check_replicas(Engine *engine, Error *error);

bool engine_ranks_are_well(Engine *engine, Error *error);

/* 1 for an engine by itself. */
int engine_rank_count(const Engine *engine);

/* Gives one report for each rank. It waits for no step. */
bool engine_report_ranks(Engine *engine, RankReport *reports, Error *error);

/* Has rank 0 take whole batches by itself, to compare with; or go back to sharing them. No step may
 * be in flight. */
bool engine_work_alone(Engine *engine, bool is_alone, Error *error);

#endif
