/* What rank 0 tells the other ranks to do, and the parts of the engine that every rank then runs.
 * It is for the engine's own files. */
#ifndef ENGINE_ORDERS_H
#define ENGINE_ORDERS_H

#include "engine/crew.h"

typedef enum {
    ORDER_ACTIVATE,
    ORDER_STEP,
    ORDER_SHRINK,
    ORDER_SHARE_STATE,
    ORDER_SUM_ACCUMULATED,
    ORDER_EXCHANGE_AVERAGE,
    ORDER_SUM_SCORES,
    ORDER_COMPARE_WEIGHTS,
    ORDER_REPORT,
} OrderKind;

typedef struct {
    OrderKind kind;
    ProgramKey key;    /* rank 0's */
    StepInputs inputs; /* for the whole batch */
    Outcome note;
    RunOptions options;
    unsigned states; /* a bit for each StateKind */
    bool includes_frozen;
    int64_t samples; /* that were evaluated, in batches of the key's whole one */
} Order;

typedef struct {
    double loss;
    double weight; /* of the loss */
    double metric;
    double samples; /* less the share of them that is ignored */
    double seconds;
} ScoreSums;

struct Crew {
    Ranks *ranks;
    bool is_alone;  /* rank 0 is, for the time being */
    Nvml *nvml;     /* or NULL */
    RankReport own; /* with sums in place of its means */
    ScoreSums scores;
    float *predictions;
    Phrase fallback; /* the latest that rank 0 has yet to hear of */
    void *result;    /* on rank 0: where the present order leaves what it finds */
};

/* One rank's part of a batch. The first ranks take one more where it does not divide. */
Range crew_share(int64_t batch, int rank, int count);

/* Whether the engine's orders now go to other ranks. */
static inline bool crew_is_led(const Engine *engine)
{
    return engine->crew && !engine->crew->is_alone && ranks_own(engine->crew->ranks) == 0;
}

/* On rank 0: sends the order, and carries it out with the others. */
bool crew_order(Engine *engine, const Order *order, Error *error);

void crew_note_step(Crew *crew, const Outcome *outcome);
void crew_free(Crew *crew);

/* Collective: fails on every rank if `own` is not NULL on any, with the gravest cause. Rank 0
 * also gives the others' fallbacks as its own. `lacks_graph` becomes true if it is so on any. */
bool crew_agree(Engine *engine, const Error *own, bool *lacks_graph, Error *error);

/* ---- Each rank's part of an order ---- */

CachedProgram *engine_activate_here(Engine *engine, ProgramKey key, Error *error);
bool engine_has_graphs_everywhere(const Engine *engine, ProgramKey key);
void engine_discard(Engine *engine, ProgramKey key);
bool engine_submit_here(Engine *engine, Program *program, const StepInputs *inputs, Outcome note,
                        RunOptions options, Error *error);
void engine_prefetch(const Engine *engine, Part part, BatchOrder order, int64_t count);
/* The batch after this one, of the `left` samples from this one on. Ranks fetch their own. */
void engine_prefetch_next(const Engine *engine, ProgramKey key, BatchOrder order, int64_t left);
void scores_add(ScoreSums *sums, const Outcome *outcome);

bool crew_carry_state(Engine *engine, const Order *order, Error *error);
bool crew_carry_accumulated(Engine *engine, const Order *order, Error *error);
bool crew_carry_exchange(Engine *engine, const Order *order, Error *error);
bool crew_carry_checksums(Engine *engine, const Order *order, Error *error);
bool crew_carry_scores(Engine *engine, const Order *order, Error *error);

#endif
