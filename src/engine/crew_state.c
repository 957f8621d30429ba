/* The orders that move state and scores between ranks, through their hosts. */
#include "engine/orders.h"
#include "engine/spool.h"

#include <string.h>
#include <zlib.h>

enum {
    PIECE_FLOATS = 1 << 22
};

static bool is_leader(const Engine *engine)
{
    return ranks_own(engine->crew->ranks) == 0;
}

static bool allocate_floats(Block *block, int64_t count, Error *error)
{
    return block_allocate(block, (size_t)count * sizeof(float), "a copy of the run's state", error);
}

static bool share_parameters(Engine *engine, int64_t count, Error *error)
{
    Backend *backend = engine->backend;
    Block piece;
    bool going = allocate_floats(&piece, smaller(count, PIECE_FLOATS), error);
    for (int64_t first = 0; going && first < count; first += PIECE_FLOATS) {
        Range floats = {first, smaller(first + PIECE_FLOATS, count)};
        size_t bytes = (size_t)(floats.end - first) * sizeof(float);
        going = (!is_leader(engine) ||
                 backend->calls->read_parameters(backend, floats, piece.data, error)) &&
                ranks_broadcast(engine->crew->ranks, piece.data, bytes, error) &&
                (is_leader(engine) ||
                 backend->calls->write_parameters(backend, floats, piece.data, error));
    }
    block_free(&piece);
    return going;
}

static bool share_whole(Engine *engine, StateKind kind, Error *error)
{
    Backend *backend = engine->backend;
    int64_t count = model_state_floats(&engine->job->model, kind);
    Block copy = {0};
    bool shared =
        count == 0 ||
        (allocate_floats(&copy, count, error) &&
         (!is_leader(engine) || backend->calls->read_state(backend, kind, copy.data, error)) &&
         ranks_broadcast(engine->crew->ranks, copy.data, (size_t)count * sizeof(float), error) &&
         (is_leader(engine) || backend->calls->write_state(backend, kind, copy.data, error)));
    block_free(&copy);
    return shared;
}

/* Rank 0 keeps all of an accumulated gradient that it was given, so the others' parts are zero. */
static bool share_kind(Engine *engine, StateKind kind, bool includes_frozen, Error *error)
{
    const ParameterStore *store = &engine->job->model.store;
    Backend *backend = engine->backend;
    if (kind == STATE_PARAMETERS) {
        return share_parameters(
            engine, includes_frozen ? store->parameter_floats : store->trainable_floats, error);
    }
    if (kind == STATE_ACCUMULATED) {
        return is_leader(engine) || backend->calls->write_state(backend, kind, NULL, error);
    }
    return share_whole(engine, kind, error);
}

bool crew_carry_state(Engine *engine, const Order *order, Error *error)
{
    bool going = engine_drain(engine, error);
    for (StateKind kind = 0; going && kind < STATE_KIND_COUNT; kind++) {
        going =
            !(order->states >> kind & 1) || share_kind(engine, kind, order->includes_frozen, error);
    }
    return going;
}

bool engine_share_state(Engine *engine, unsigned kinds, Error *error)
{
    if (engine->position.pending_batches == 0) {
        kinds &= ~(1U << STATE_ACCUMULATED);
    }
    if (!position_has_average(&engine->position)) {
        kinds &= ~(1U << STATE_AVERAGE);
    }
    return !crew_is_led(engine) ||
           crew_order(engine, &(Order){ORDER_SHARE_STATE, .states = kinds}, error);
}

static bool sum_floats(Crew *crew, float *values, int64_t count, Error *error)
{
    return ranks_start_sum(crew->ranks, values, count, error) &&
           ranks_finish_sums(crew->ranks, error);
}

bool crew_carry_accumulated(Engine *engine, const Order *order, Error *error)
{
    (void)order;
    Backend *backend = engine->backend;
    int64_t count = engine->job->model.store.trainable_floats;
    Block copy = {0};
    bool going =
        engine_drain(engine, error) && (is_leader(engine) || allocate_floats(&copy, count, error));
    float *values = is_leader(engine) ? engine->crew->result : copy.data;
    going = going && backend->calls->read_state(backend, STATE_ACCUMULATED, values, error) &&
            sum_floats(engine->crew, values, count, error);
    block_free(&copy);
    return going;
}

bool engine_read_accumulated(Engine *engine, float *values, Error *error)
{
    if (!crew_is_led(engine)) {
        return engine->backend->calls->read_state(engine->backend, STATE_ACCUMULATED, values,
                                                  error);
    }
    engine->crew->result = values;
    return crew_order(engine, &(Order){.kind = ORDER_SUM_ACCUMULATED}, error);
}

/* ---- Checksums ---- */

static bool checksum_weights(Engine *engine, uLong *checksum, Error *error)
{
    Backend *backend = engine->backend;
    int64_t count = engine->job->model.store.trainable_floats;
    Block piece = {0};
    bool going =
        engine_drain(engine, error) && allocate_floats(&piece, smaller(count, PIECE_FLOATS), error);
    for (int64_t first = 0; going && first < count; first += PIECE_FLOATS) {
        Range floats = {first, smaller(first + PIECE_FLOATS, count)};
        going = backend->calls->read_parameters(backend, floats, piece.data, error);
        *checksum = crc32_z(*checksum, piece.data, (size_t)(floats.end - first) * sizeof(float));
    }
    block_free(&piece);
    return going;
}

bool crew_carry_checksums(Engine *engine, const Order *order, Error *error)
{
    (void)order;
    Ranks *ranks = engine->crew->ranks;
    uLong own = 0;
    uLong *all = memory_new((size_t)ranks_count(ranks), sizeof *all);
    bool same =
        checksum_weights(engine, &own, error) && ranks_gather(ranks, &own, sizeof own, all, error);
    for (int rank = 1; same && is_leader(engine) && rank < ranks_count(ranks); rank++) {
        same =
            all[rank] == own ||
            error_failed(error,
                         "the weights of rank %d on %s differ from rank 0's at step %lld, which "
                         "points to faulty hardware; resume from the last checkpoint",
                         rank, ranks_place(ranks, rank)->host, (long long)engine->position.steps);
    }
    free(all);
    return same;
}

bool engine_check_replicas(Engine *engine, Error *error)
{
    return !crew_is_led(engine) ||
           (engine_share_state(engine, 1U << STATE_STATISTICS, error) &&
            crew_order(engine, &(Order){.kind = ORDER_COMPARE_WEIGHTS}, error));
}

/* ---- Scores ---- */

static bool sum_scores(Crew *crew, Error *error)
{
    int count = ranks_count(crew->ranks);
    ScoreSums *all = memory_new((size_t)count, sizeof *all);
    bool gathered = ranks_gather(crew->ranks, &crew->scores, sizeof *all, all, error);
    ScoreSums total = {0};
    for (const ScoreSums *each = all; each < all + count; each++) {
        total.loss += each->loss;
        total.weight += each->weight;
        total.metric += each->metric;
        total.samples += each->samples;
        total.seconds = fmax(total.seconds, each->seconds);
    }
    free(all);
    crew->scores = (ScoreSums){0};
    if (crew->result) {
        *(ScoreSums *)crew->result = total;
    }
    return gathered;
}

static bool sum_tallies(Engine *engine, Error *error)
{
    Ranks *ranks = engine->crew->ranks;
    TallyCount *tally = engine->scorer->tally;
    size_t bytes = tally_bytes(model_tally_classes(&engine->job->model));
    size_t places = bytes / sizeof(TallyCount);
    TallyCount *all = memory_new((size_t)ranks_count(ranks), bytes);
    bool gathered = engine->backend->calls->take_tally(engine->backend, tally, error) &&
                    ranks_gather(ranks, tally, bytes, all, error);
    for (size_t place = 0; place < places; place++) {
        tally[place] = 0;
        for (int rank = 0; rank < ranks_count(ranks); rank++) {
            tally[place] += all[(size_t)rank * places + place];
        }
    }
    free(all);
    return gathered;
}

/* Each rank leaves zeros where another has predicted. */
static bool sum_predictions(Engine *engine, const Order *order, Error *error)
{
    Crew *crew = engine->crew;
    int count = (int)smaller(order->samples, MAX_PREDICTIONS);
    int64_t batch = order->key.whole_batch;
    if (!engine->backend->calls->read_predictions(engine->backend, crew->predictions, count,
                                                  error)) {
        return false;
    }
    for (int64_t first = 0; first < count; first += batch) {
        Range own = crew_share(smaller(batch, order->samples - first), ranks_own(crew->ranks),
                               ranks_count(crew->ranks));
        for (int64_t i = 0; i < batch && first + i < count; i++) {
            crew->predictions[first + i] =
                i >= own.begin && i < own.end ? crew->predictions[first + i] : 0;
        }
    }
    return sum_floats(crew, crew->predictions, count, error);
}

/* Puts this rank's spooled outputs where its shares lie among all samples. */
static void place_outputs(const Engine *engine, const Order *order, float *all)
{
    const Ranks *ranks = engine->crew->ranks;
    int64_t size = shape_size(model_output(&engine->job->model));
    int64_t batch = order->key.whole_batch;
    const float *spooled = engine->spool.outputs.data;
    for (int64_t first = 0, placed = 0; placed < engine->spool.ready; first += batch) {
        Range own = crew_share(smaller(batch, order->samples - first), ranks_own(ranks),
                               ranks_count(ranks));
        int64_t samples = smaller(own.end - own.begin, engine->spool.ready - placed);
        memcpy(all + (first + own.begin) * size, spooled + placed * size,
               (size_t)(samples * size) * sizeof(float));
        placed += samples;
    }
}

/* Rank 0 scores them all, so that the number of ranks makes no difference. */
static bool sum_outputs(Engine *engine, const Order *order, Error *error)
{
    int64_t count = order->samples * shape_size(model_output(&engine->job->model));
    Block all = {0};
    bool summed = spool_collect(engine, error) &&
                  block_allocate(&all, (size_t)count * sizeof(float), "the outputs", error);
    if (summed) {
        place_outputs(engine, order, all.data);
        summed = sum_floats(engine->crew, all.data, count, error);
    }
    if (summed && is_leader(engine)) {
        scorer_take(engine->scorer, all.data, (int)order->samples);
    }
    spool_discard(engine);
    block_free(&all);
    return summed;
}

bool crew_carry_scores(Engine *engine, const Order *order, Error *error)
{
    bool drained = engine_drain(engine, error);
    for (Outcome outcome; engine_take(engine, &outcome);) {
        if (outcome.step == 0) {
            scores_add(&engine->crew->scores, &outcome);
        }
    }
    return drained && sum_scores(engine->crew, error) &&
           (model_tally_classes(&engine->job->model) == 0 || sum_tallies(engine, error)) &&
           (!scorer_takes_outputs(engine->scorer, SCORING_QUICK) ||
            sum_outputs(engine, order, error)) &&
           sum_predictions(engine, order, error);
}
