/* Scoring a part of the data. */
#include "engine/orders.h"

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

static bool hand_over_outputs(Engine *engine, const Program *program, const OutputSink *sink,
                              Error *error)
{
    const Model *model = program->model;
    Block outputs;
    size_t floats = (size_t)(program->key.batch * shape_size(model_output(model)));
    if (!engine_drain(engine, error) ||
        !block_allocate(&outputs, floats * sizeof(float), "the outputs", error)) {
        return false;
    }
    bool read =
        engine->backend->calls->read_buffer(engine->backend, program, model->output,
                                            (Range){0, program->key.batch}, outputs.data, error);
    if (read) {
        sink->take(sink->receiver, outputs.data, program->key.batch);
    }
    block_free(&outputs);
    return read;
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

static Score score_of(const Engine *engine, const ScoreSums *sums, bool has_tally)
{
    const Model *model = &engine->job->model;
    double units = model->objective.classifies ? 1 : engine->job->dataset.target_scale;
    bool by_pixel = has_tally && model->task.target.kind == SHAPE_IMAGE;
    return (Score){
        .loss = sums->loss / sums->weight,
        .metric = sums->samples > 0 ? sums->metric / sums->samples * units : 0,
        .miou = by_pixel ? tally_mean_iou(engine->tally, model_tally_classes(model)) : NAN,
        .seconds = sums->seconds,
    };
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

/* Even what failed must leave nothing for the next evaluation. */
static bool finish_scores(Engine *engine, ProgramKey key, int64_t samples, ScoreSums *sums,
                          Error *error)
{
    if (key.ranks > 0) {
        engine->crew->scores = *sums;
        engine->crew->result = sums;
        return crew_order(engine, &(Order){ORDER_SUM_SCORES, key, .samples = samples}, error);
    }
    bool drained = engine_drain(engine, error);
    take_scores(engine, sums);
    Backend *backend = engine->backend;
    return drained && (!engine->tally || key.keeps_output ||
                       backend->calls->take_tally(backend, engine->tally, error));
}

bool engine_evaluate(Engine *engine, Subset subset, const OutputSink *sink, Score *score,
                     Error *error)
{
    ScoreSums sums = {0};
    bool tallies = engine->tally && !sink;
    int64_t full = engine_evaluation_batch(engine);
    full = sink ? divide_up(full, engine_rank_count(engine)) : full;
    bool going = engine_share_state(engine, 1U << STATE_STATISTICS, error);

    for (int64_t done = 0; going && done < subset.count; done += full) {
        int64_t batch = smaller(full, subset.count - done);
        StepInputs inputs = {
            .order = {.split = subset.split, .first = subset.first, .position = (uint32_t)done},
            .tallies = tallies};
        ProgramKey key = key_for(engine, batch, subset.part, sink);
        engine_prefetch_next(engine, key, inputs.order, subset.count - done);
        Program *program = engine_activate(engine, key, error);
        going =
            program &&
            engine_submit(engine, program, &inputs, (Outcome){.batch = (int)batch}, false, error) &&
            (!sink || hand_over_outputs(engine, program, sink, error)) &&
            progress_report(&engine->progress, "validating", (double)done / subset.count, error);
        take_scores(engine, &sums);
    }

    Error later;
    ProgramKey key = key_for(engine, full, subset.part, sink);
    going = finish_scores(engine, key, subset.count, &sums, going ? error : &later) && going;
    *score = score_of(engine, &sums, tallies);
    return going;
}

bool engine_read_predictions(Engine *engine, float *predictions, int count, Error *error)
{
    if (!crew_is_led(engine)) {
        return engine->backend->calls->read_predictions(engine->backend, predictions, count, error);
    }
    memcpy(predictions, engine->crew->predictions, (size_t)count * sizeof *predictions);
    return true;
}
