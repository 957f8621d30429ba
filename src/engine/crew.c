/* Sends orders, and carries out those that concern programs and steps. */
#include "backend/cpu/loss_terms.h"
#include "engine/orders.h"
#include "engine/spool.h"

Range crew_share(int64_t batch, int rank, int count)
{
    int64_t begin = rank * (batch / count) + smaller(rank, batch % count);
    return (Range){begin, begin + batch / count + (rank < batch % count)};
}

static Range own_share(const Engine *engine, ProgramKey key)
{
    return crew_share(key.whole_batch, ranks_own(engine->crew->ranks), key.ranks);
}

/* A rank with no share of a training step takes one sample that weighs nothing, so that it still
 * has gradients to add. */
static ProgramKey own_key(const Engine *engine, ProgramKey key)
{
    Range share = own_share(engine, key);
    key.batch = (int)larger(share.end - share.begin, 1);
    key.streams |= engine->backend->device.must_stream && key.purpose != PURPOSE_UPDATE;
    return key;
}

/* ---- Agreeing ---- */

typedef struct {
    bool failed;
    bool lacks_graph;
    ErrorKind kind;
    char text[sizeof(Phrase)]; /* the cause, or else any fallback */
} Reply;

static int gravity(const Reply *reply)
{
    bool ends_run = reply->kind == ERROR_FAILED || reply->kind == ERROR_UNTRUSTED;
    return reply->failed + (reply->failed && ends_run);
}

bool crew_agree(Engine *engine, const Error *own, bool *lacks_graph, Error *error)
{
    Crew *crew = engine->crew;
    Reply reply = {own != NULL, *lacks_graph, .kind = own ? own->kind : ERROR_INPUT};
    TEXT_COPY(reply.text, own ? own->text : crew->fallback.text);
    crew->fallback.text[0] = '\0';
    Reply *replies = memory_new((size_t)ranks_count(crew->ranks), sizeof *replies);
    if (!ranks_gather(crew->ranks, &reply, sizeof reply, replies, error)) {
        free(replies);
        return false;
    }

    int worst = 0;
    for (int rank = 0; rank < ranks_count(crew->ranks); rank++) {
        *lacks_graph |= replies[rank].lacks_graph;
        worst = gravity(&replies[rank]) > gravity(&replies[worst]) ? rank : worst;
        if (crew_is_led(engine) && !replies[rank].failed && *replies[rank].text) {
            progress_fallback(&engine->progress, "rank %d on %s: %s", rank,
                              ranks_place(crew->ranks, rank)->host, replies[rank].text);
        }
    }
    bool agreed = !replies[worst].failed;
    if (own && worst == ranks_own(crew->ranks)) {
        *error = *own;
    } else if (!agreed) {
        error_set(error, replies[worst].kind, "rank %d on %s: %s", worst,
                  ranks_place(crew->ranks, worst)->host, replies[worst].text);
    }
    free(replies);
    return agreed;
}

void crew_note_fallback(void *listener, const char *text)
{
    const Engine *engine = listener;
    if (engine->crew) {
        TEXT_COPY(engine->crew->fallback.text, text);
    }
}

/* ---- Programs and steps ---- */

static bool carry_activation(Engine *engine, const Order *order, Error *error)
{
    ProgramKey key = own_key(engine, order->key);
    Error own;
    engine->settings->graph = order->options.graph;
    CachedProgram *cached = engine_activate_here(engine, key, &own);
    bool lacks_graph = cached && !cached->prepared.program.has_graph;
    if (!crew_agree(engine, cached ? NULL : &own, &lacks_graph, error) || !cached) {
        engine_discard(engine, key);
        return false;
    }
    cached->lacks_graph = lacks_graph;
    return true;
}

/* What the whole batch's losses are divided by. */
static bool weigh_batch(Engine *engine, ProgramKey key, int share, const StepInputs *inputs,
                        double *weight, Error *error)
{
    const Workload *workload = &engine->workload;
    bool depends = loss_terms_depend_on_labels(workload);
    key.batch = depends ? share : key.whole_batch;
    *weight = key.batch > 0 ? loss_terms_of_batch(workload, key, inputs).weight : 0;
    if (!depends) {
        return true;
    }
    double *weights = memory_new((size_t)key.ranks, sizeof *weights);
    bool gathered = ranks_gather(engine->crew->ranks, weight, sizeof *weight, weights, error);
    *weight = 0;
    for (int rank = 0; rank < key.ranks; rank++) {
        *weight += weights[rank];
    }
    free(weights);
    return gathered;
}

static StepInputs inputs_of_share(StepInputs inputs, Range share)
{
    uint32_t first = share.end > share.begin ? (uint32_t)share.begin : 0;
    inputs.order.position += first;
    inputs.first_sample = first;
    inputs.augmentation.first = first;
    return inputs;
}

static void prefetch_next_share(const Engine *engine, ProgramKey key, BatchOrder order, int share)
{
    const Dataset *dataset = &engine->job->dataset;
    order.position += (uint32_t)key.whole_batch;
    if (key.purpose == PURPOSE_TRAIN && order.position + (int64_t)share <= dataset->train.count) {
        engine_prefetch(engine, key.part, order, share);
    }
}

static bool carry_step(Engine *engine, const Order *order, Error *error)
{
    ProgramKey key = own_key(engine, order->key);
    Range share = own_share(engine, key);
    int size = (int)(share.end - share.begin);
    StepInputs inputs = inputs_of_share(order->inputs, share);
    if (inputs.order.split.listed) { /* it points into rank 0's memory */
        inputs.order.split.listed = engine->job->dataset.parts[key.part].listed_order;
    }
    Outcome note = order->note;
    if (key.purpose == PURPOSE_EVALUATE) {
        note.batch = size;
    } else if (key.purpose == PURPOSE_TRAIN) {
        double weight = 0;
        if (!weigh_batch(engine, key, size, &inputs, &weight, error)) {
            return false;
        }
        inputs.loss_weight = size > 0 ? (float)weight : INFINITY;
        engine->crew->own.batch = size;
    }
    if (size == 0 && key.purpose == PURPOSE_EVALUATE) {
        return true;
    }

    prefetch_next_share(engine, key, inputs.order, size);
    if (!crew_is_led(engine)) {
        engine->settings->graph = order->options.graph; /* in case it must be made ready again */
    }
    if (note.follows_gap && !engine_drain(engine, error)) {
        return false;
    }
    CachedProgram *cached = engine_activate_here(engine, key, error);
    Program *program = cached ? &cached->prepared.program : NULL;
    bool is_scored = inputs.tallies && scorer_takes_outputs(engine->scorer, SCORING_QUICK);
    return program && engine_submit_here(engine, program, &inputs, note, order->options, error) &&
           (!is_scored || spool_add(engine, program, error));
}

static bool carry_shrinking(Engine *engine, const Order *order, Error *error)
{
    (void)order;
    if (!engine_drain(engine, error)) {
        return false;
    }
    engine->backend->calls->shrink(engine->backend);
    return true;
}

/* ---- Reports ---- */

void crew_note_step(Crew *crew, const Outcome *outcome)
{
    /* An update by itself is no step, but its work and its wait count towards the next. */
    if (outcome->step > 0) {
        crew->own.steps++;
        crew->own.step_seconds += outcome->seconds;
    }
    crew->own.busy_seconds += outcome->result.busy_seconds;
    crew->own.waiting_seconds += outcome->result.waiting_seconds;
}

static bool carry_report(Engine *engine, const Order *order, Error *error)
{
    (void)order;
    Crew *crew = engine->crew;
    const Backend *backend = engine->backend;
    const MemoryUse *use = &backend->memory;
    RankReport report = crew->own;
    crew->own = (RankReport){.batch = report.batch};

    TEXT_COPY(report.host, ranks_place(crew->ranks, ranks_own(crew->ranks))->host);
    TEXT_COPY(report.device, backend->device.id);
    double steps = report.steps > 0 ? (double)report.steps : NAN;
    report.step_seconds /= steps;
    report.busy_seconds /= steps;
    report.waiting_seconds /= steps;
    report.memory_bytes = backend->device.has_own_memory
                              ? use->weights + use->optimizer + use->arena + use->data
                              : memory_resident();
    report.gauges = rank_gauges_read(crew->nvml);

    RankReport *all = crew->result;
    RankReport *unread = all ? NULL : memory_new((size_t)ranks_count(crew->ranks), sizeof *all);
    bool gathered = ranks_gather(crew->ranks, &report, sizeof report, all ? all : unread, error);
    free(unread);
    return gathered;
}

/* ---- Orders ---- */

static bool (*const carriers[])(Engine *, const Order *, Error *) = {
    [ORDER_ACTIVATE] = carry_activation,
    [ORDER_STEP] = carry_step,
    [ORDER_SHRINK] = carry_shrinking,
    [ORDER_SHARE_STATE] = crew_carry_state,
    [ORDER_SUM_ACCUMULATED] = crew_carry_accumulated,
    [ORDER_EXCHANGE_AVERAGE] = crew_carry_exchange,
    [ORDER_SUM_SCORES] = crew_carry_scores,
    [ORDER_COMPARE_WEIGHTS] = crew_carry_checksums,
    [ORDER_REPORT] = carry_report,
};

/* Only an activation ends in agreement. After any other failure the ranks are out of step. */
bool crew_order(Engine *engine, const Order *order, Error *error)
{
    Order sent = *order;
    bool done = ranks_broadcast(engine->crew->ranks, &sent, sizeof sent, error) &&
                carriers[order->kind](engine, order, error);
    engine->crew->result = NULL;
    if (!done && order->kind != ORDER_ACTIVATE) {
        error->kind = ERROR_FAILED;
        ranks_give_up(engine->crew->ranks, error);
    }
    return done;
}

void crew_follow(Engine *engine, Error *error)
{
    Crew *crew = engine->crew;
    for (Order order; ranks_broadcast(crew->ranks, &order, sizeof order, error);) {
        if (!carriers[order.kind](engine, &order, error) && order.kind != ORDER_ACTIVATE) {
            return;
        }
        for (Outcome outcome; engine_take(engine, &outcome);) {
            if (outcome.step == 0) {
                scores_add(&crew->scores, &outcome);
            }
        }
    }
}

int engine_rank_count(const Engine *engine)
{
    return ranks_count(engine->job->ranks);
}

bool engine_report_ranks(Engine *engine, RankReport *reports, Error *error)
{
    engine->crew->result = reports;
    return crew_order(engine, &(Order){.kind = ORDER_REPORT}, error);
}

bool engine_ranks_are_well(Engine *engine, Error *error)
{
    return !engine->crew || ranks_are_well(engine->crew->ranks, error);
}

bool engine_work_alone(Engine *engine, bool is_alone, Error *error)
{
    if (!engine->crew || engine->crew->is_alone == is_alone) {
        return true;
    }
    engine->crew->is_alone = is_alone;
    return engine_share_state(engine, ~(1U << STATE_GRADIENTS), error);
}
