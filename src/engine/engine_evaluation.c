/* Scoring a part of the data. */
#include "engine/orders.h"
#include "engine/spool.h"

#include <string.h>

enum {
    /* Evaluation keeps no activations, so small batches can be larger there for free. */
    EVALUATION_BATCH = 256,
    EVALUATION_FLOATS = 1 << 20,
};

int64_t engine_evaluation_batch(const Engine *engine)
{
    const Model *model = &engine->job->model;
    int64_t widest = 1;
    for (int i = 0; i < task_input_count(&model->task); i++) {
        widest = larger(widest, shape_size(task_input(&model->task, i).shape));
    }
    for (int i = 0; i < model->layer_count; i++) {
        widest = larger(widest, shape_size(model->layers[i].output->shape));
    }
    int64_t training = engine_full_batch(engine);
    return larger(training, smaller(EVALUATION_BATCH, EVALUATION_FLOATS / widest));
}

void scores_add(ScoreSums *sums, const Outcome *outcome)
{
    double samples = (double)outcome->result.counted * outcome->batch;
    sums->loss += (double)outcome->result.loss * outcome->result.weight;
    sums->weight += outcome->result.weight;
    sums->metric += (double)outcome->result.metric * samples;
    sums->samples += samples;
    sums->seconds += outcome->seconds;
}

static void take_scores(Engine *engine, ScoreSums *sums)
{
    for (Outcome outcome; engine_take(engine, &outcome);) {
        scores_add(sums, &outcome);
    }
}

/* Rank 0 alone makes outputs that are to be read, in batches no larger than its share. */
static ProgramKey key_for(const Engine *engine, int64_t batch, Part part, const OutputSink *sink)
{
    ProgramKey key = engine_key(engine, PURPOSE_EVALUATE, batch, part);
    if (sink) {
        key.keeps_output = true;
        key.batch = (int)batch;
        key.ranks = key.whole_batch = 0;
    }
    return key;
}

typedef struct {
    Subset subset;
    int64_t batch;
    const OutputSink *sink; /* the caller's; or NULL, and then the engine's scorer is at work */
    ScoreSums sums;
} Evaluation;

/* Who takes the outputs as they come; no one while ranks share the work. */
static OutputSink taker_of(Engine *engine, const Evaluation *evaluation)
{
    if (evaluation->sink) {
        return *evaluation->sink;
    }
    bool scores_here = engine->scorer->takes_outputs && !crew_is_led(engine);
    return (OutputSink){scores_here ? scorer_take : NULL, engine->scorer};
}

static bool evaluate_batch(Engine *engine, Evaluation *evaluation, int64_t done, Error *error)
{
    Subset subset = evaluation->subset;
    int64_t batch = smaller(evaluation->batch, subset.count - done);
    StepInputs inputs = {
        .order = {.split = subset.split, .first = subset.first, .position = (uint32_t)done},
        .tallies = !evaluation->sink};
    ProgramKey key = key_for(engine, batch, subset.part, evaluation->sink);
    engine_prefetch_next(engine, key, inputs.order, subset.count - done);
    Program *program = engine_activate(engine, key, error);
    OutputSink taker = taker_of(engine, evaluation);
    bool going =
        program &&
        engine_submit(engine, program, &inputs, (Outcome){.batch = (int)batch}, false, error) &&
        (!taker.take || spool_add(engine, program, error));
    if (going && taker.take) {
        spool_hand_over(engine, &taker, evaluation->batch);
    }
    take_scores(engine, &evaluation->sums);
    return going &&
           progress_report(&engine->progress, "validating", (double)done / subset.count, error);
}

/* Even what failed must leave nothing for the next evaluation. */
static bool finish_evaluation(Engine *engine, Evaluation *evaluation, Error *error)
{
    Subset subset = evaluation->subset;
    ProgramKey key = key_for(engine, evaluation->batch, subset.part, evaluation->sink);
    if (key.ranks > 0) {
        engine->crew->scores = evaluation->sums;
        engine->crew->result = &evaluation->sums;
        return crew_order(engine, &(Order){ORDER_SUM_SCORES, key, .samples = subset.count}, error);
    }
    bool drained = engine_drain(engine, error) && spool_collect(engine, error);
    take_scores(engine, &evaluation->sums);
    if (drained) {
        OutputSink taker = taker_of(engine, evaluation);
        spool_hand_over(engine, &taker, evaluation->batch);
    }
    spool_discard(engine);
    Backend *backend = engine->backend;
    return drained && (evaluation->sink || model_tally_classes(&engine->job->model) == 0 ||
                       backend->calls->take_tally(backend, engine->scorer->tally, error));
}

static void finish_scoring(Scorer *scorer, Score *score)
{
    score->scores = scorer_finish(scorer, (BackendMeans){score->loss, score->metric});
}

bool engine_evaluate(Engine *engine, Subset subset, const OutputSink *sink, Score *score,
                     Error *error)
{
    *score = (Score){0};
    if (!sink && !scorer_begin(engine->scorer, subset, SCORING_QUICK, error)) {
        return false;
    }
    int64_t full = engine_evaluation_batch(engine);
    Evaluation evaluation = {subset, sink ? divide_up(full, engine_rank_count(engine)) : full,
                             .sink = sink};
    bool going = engine_share_state(engine, 1U << STATE_STATISTICS, error);
    for (int64_t done = 0; going && done < subset.count; done += evaluation.batch) {
        going = evaluate_batch(engine, &evaluation, done, error);
    }
    Error later;
    going = finish_evaluation(engine, &evaluation, going ? error : &later) && going;

    const ScoreSums *sums = &evaluation.sums;
    *score = (Score){.loss = sums->loss / sums->weight,
                     .metric = sums->samples > 0 ? sums->metric / sums->samples : 0,
                     .seconds = sums->seconds};
    if (going && !sink) {
        finish_scoring(engine->scorer, score);
    }
    return going;
}

bool engine_score_thoroughly(Engine *engine, Scorer *scorer, Subset subset, Score *score,
                             Error *error)
{
    if (!scorer_takes_outputs(scorer, SCORING_THOROUGH)) {
        return engine_evaluate(engine, subset, NULL, score, error);
    }
    if (!scorer_begin(scorer, subset, SCORING_THOROUGH, error) ||
        !engine_evaluate(engine, subset, &(OutputSink){scorer_take, scorer}, score, error)) {
        return false;
    }
    finish_scoring(scorer, score);
    return true;
}

bool engine_read_predictions(Engine *engine, float *predictions, int count, Error *error)
{
    if (!crew_is_led(engine)) {
        return engine->backend->calls->read_predictions(engine->backend, predictions, count, error);
    }
    memcpy(predictions, engine->crew->predictions, (size_t)count * sizeof *predictions);
    return true;
}
