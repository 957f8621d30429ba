/* Compares an epoch on the device with the reference, tensor by tensor. */
#include "diagnose/selftest.h"

#include "ops/update.h"

#include <float.h>
#include <string.h>

#define TOLERANCE 1e-4

/* Rounding may carry a value this near a kink across it, and gradients then differ by a jump. */
#define LEAST_MARGIN 1e-5

/* A bias before a batchnorm has no gradient but rounding, so it is measured against this share of
 * the gradient of its layer's weights. */
#define BIAS_FLOOR 0.25

typedef struct {
    SelftestRun *run;
    Label moment;
    Discrepancy worst;
    int steps_compared;
} Check;

typedef struct {
    const float *found;
    const double *wanted;
    int64_t count;
    double floor; /* the least root mean square to measure against */
} Pair;

static void compare(Check *check, Pair pair, const char *what, const char *name)
{
    double squares = 0;
    for (int64_t i = 0; i < pair.count; i++) {
        double difference = pair.found[i] - pair.wanted[i];
        squares += difference * difference;
    }
    double scale = fmax(root_mean_square(pair.wanted, pair.count), fmax(pair.floor, FLT_MIN));
    double error = isnan(squares) ? INFINITY : sqrt(squares / (double)pair.count) / scale;
    if (error > check->worst.error) {
        check->worst.error = error;
        TEXT_FORMAT(check->worst.subject.text, "%s%s in %s", what, name, check->moment.text);
    }
}

static void compare_number(Check *check, double found, double wanted, const char *what)
{
    compare(check, (Pair){&(float){(float)found}, &wanted, 1, 0}, what, "");
}

static Pair pair_of(const SelftestRun *run, StateKind kind, int64_t offset, int64_t count)
{
    return (Pair){run->state[kind] + offset, run->reference.state[kind] + offset, count, 0};
}

static void compare_gradients(Check *check)
{
    const Reference *reference = &check->run->reference;
    const Model *model = reference->model;
    for (int i = 0; i < model->store.count; i++) {
        const Parameter *tensor = &model->store.parameters[i];
        if (!parameter_trains(tensor)) {
            continue;
        }
        const Parameter *weight =
            &model->store.parameters[model->layers[tensor->layer].parameters.begin];
        Pair pair = pair_of(check->run, STATE_GRADIENTS, tensor->offset, tensor->size);
        weight = parameter_trains(weight) ? weight : tensor;
        const double *weight_gradient = reference->state[STATE_GRADIENTS] + weight->offset;
        pair.floor = BIAS_FLOOR * root_mean_square(weight_gradient, weight->size);
        compare(check, pair, "the gradient of ", tensor->name);
    }
}

/* Near a kink, gradients that agree still count, and ones that differ prove nothing. */
static void judge_gradients(Check *check, bool is_at_kink)
{
    Check aside = {check->run, .worst.tolerance = TOLERANCE};
    compare_gradients(is_at_kink ? &aside : check);
    if (discrepancy_is_tolerable(&aside.worst)) {
        check->steps_compared++;
    } else {
        check->worst.steps_at_kinks++;
    }
}

/* Compares how one buffer's tensors changed, so that a skipped update cannot pass. */
static void compare_changes(Check *check, StateKind kind, const double *before)
{
    const Model *model = &check->run->job.model;
    for (int i = 0; i < model->store.count; i++) {
        const Parameter *tensor = &model->store.parameters[i];
        if (tensor->state != kind) {
            continue;
        }
        Pair after = pair_of(check->run, kind, tensor->offset, tensor->size);
        const double *start = before + tensor->offset;
        float *found = memory_new((size_t)tensor->size, sizeof *found);
        double *wanted = memory_new((size_t)tensor->size, sizeof *wanted);
        for (int64_t at = 0; at < tensor->size; at++) {
            found[at] = (float)(after.found[at] - start[at]);
            wanted[at] = after.wanted[at] - start[at];
        }
        /* No change can be stored more finely than the values themselves. */
        double floor = 4 * FLT_EPSILON * root_mean_square(start, tensor->size) / TOLERANCE;
        compare(check, (Pair){found, wanted, tensor->size, floor}, "the change of ", tensor->name);
        free(found);
        free(wanted);
    }
}

/* The update starts from the device's own gradient: Adam would blow up any difference in a small
 * one. */
static void follow_update(SelftestRun *run, const Position *before, const Outcome *outcome)
{
    const Settings *settings = &run->job.settings;
    double *mean = run->reference.state[STATE_ACCUMULATED];
    double earlier = (double)before->pending_samples;
    for (int64_t i = 0; i < run->job.model.store.trainable_floats; i++) {
        double sum = earlier * mean[i] + (double)outcome->batch * run->state[STATE_GRADIENTS][i];
        mean[i] = sum / (earlier + outcome->batch);
    }
    if (before->pending_batches + 1 >= settings->accumulate || engine_epoch_is_over(&run->engine)) {
        UpdateSettings update = settings_for_update(settings, outcome->rate, before->updates + 1);
        double *const *state = run->reference.state;
        update_plain(&update, &run->job.model.store, state[STATE_PARAMETERS], mean,
                     state[STATE_OPTIMIZER]);
    }
}

static double *copy_of(const SelftestRun *run, StateKind kind)
{
    size_t count = (size_t)model_state_floats(&run->job.model, kind);
    return memcpy(memory_new(count + 1, sizeof(double)), run->reference.state[kind],
                  count * sizeof(double));
}

static void share_state(SelftestRun *run)
{
    for (int kind = 0; kind < STATE_KIND_COUNT; kind++) {
        selftest_share(run, (StateKind)kind);
    }
}

static bool check_step(Check *check, Error *error)
{
    SelftestRun *run = check->run;
    Position before = run->engine.position;
    ReferenceBatch batch = selftest_next_batch(run);
    share_state(run);
    double *parameters = copy_of(run, STATE_PARAMETERS);
    double *statistics = copy_of(run, STATE_STATISTICS);
    double loss = reference_forward(&run->reference, &batch);
    reference_backward(&run->reference);
    bool is_at_kink = run->reference.interpreter.margin < LEAST_MARGIN;

    if (!engine_step(&run->engine, NULL, error) || !selftest_read(run, error)) {
        free(parameters);
        free(statistics);
        return false;
    }
    Outcome outcome = {0};
    for (Outcome next; engine_take(&run->engine, &next);) {
        outcome = next;
    }

    follow_update(run, &before, &outcome);

    check->moment = text_label("step %lld", (long long)before.steps + 1);
    compare_number(check, outcome.result.loss, loss, "the loss");
    judge_gradients(check, is_at_kink);
    compare_changes(check, STATE_STATISTICS, statistics);
    compare_changes(check, STATE_PARAMETERS, parameters);
    int64_t floats = run->job.model.store.trainable_floats;
    for (int moment = 0; moment < OPTIMIZER_MOMENTS; moment++) {
        compare(check, pair_of(run, STATE_OPTIMIZER, moment * floats, floats),
                "the optimizer's state", "");
    }
    free(parameters);
    free(statistics);
    return true;
}

typedef struct {
    float *values;
    int64_t count;
    int64_t sample_size;
} Outputs;

static void keep_outputs(void *receiver, const float *values, int samples)
{
    Outputs *outputs = receiver;
    int64_t count = samples * outputs->sample_size;
    memcpy(outputs->values + outputs->count, values, (size_t)count * sizeof(float));
    outputs->count += count;
}

/* From the device's own outputs, since rounding may turn a close prediction. */
static double metric_of(const Reference *reference, const Outputs *outputs)
{
    double *values = memory_new((size_t)outputs->count + 1, sizeof *values);
    for (int64_t i = 0; i < outputs->count; i++) {
        values[i] = outputs->values[i];
    }
    double metric = reference_metric(reference, values);
    free(values);
    return metric;
}

static bool check_evaluation(Check *check, Error *error)
{
    SelftestRun *run = check->run;
    Subset subset = run->job.dataset.validation;
    Outputs outputs = {.sample_size = shape_size(model_output(&run->job.model))};
    outputs.values = memory_new((size_t)(subset.count * outputs.sample_size), sizeof(float));
    Score score;
    bool ran =
        engine_evaluate(&run->engine, subset, &(OutputSink){keep_outputs, &outputs}, &score, error);
    if (ran) {
        share_state(run);
        ReferenceBatch batch = {.samples = &run->job.dataset.parts[subset.part],
                                .count = (int)subset.count};
        double loss = reference_forward(&run->reference, &batch);
        Pair pair = {outputs.values, reference_outputs(&run->reference), outputs.count, 0};

        check->moment = text_label("evaluation");
        compare(check, pair, "the outputs", "");
        compare_number(check, score.loss, loss, "the loss");
        compare_number(check, score.metric, metric_of(&run->reference, &outputs), "the metric");
    }
    free(outputs.values);
    return ran;
}

static bool check_epoch(Check *check, Error *error)
{
    SelftestRun *run = check->run;
    bool going = selftest_reset(run, error) && selftest_read(run, error);
    while (going && !engine_epoch_is_over(&run->engine)) {
        going = check_step(check, error);
    }
    return going && check_evaluation(check, error);
}

bool selftest_check(SelftestRun *run, Discrepancy *worst, Error *error)
{
    Check check = {run, .worst.tolerance = TOLERANCE};
    bool ran = check_epoch(&check, error);
    *worst = check.worst;
    if (ran && check.steps_compared == 0) {
        worst->error = INFINITY;
        TEXT_COPY(worst->subject.text,
                  "the gradients differ in every step, each of which is near a kink");
    } else if (worst->steps_at_kinks > 0) {
        TEXT_APPEND(worst->subject.text, "; steps whose gradients differ near a kink: %d",
                    worst->steps_at_kinks);
    }
    return selftest_conclude(run, ran, error);
}
