#include "train/stepper.h"

#include "base/clock.h"
#include "base/scaler.h"
#include "engine/crew.h"

void stepper_init(Stepper *stepper, Outbox *outbox, int branch, bool traces)
{
    *stepper = (Stepper){.outbox = outbox, .branch = branch};
    sampler_init(&stepper->sampler, traces);
}

void stepper_close(Stepper *stepper)
{
    sampler_free(&stepper->sampler);
    engine_close(&stepper->engine);
}

static size_t device_bytes(const Backend *backend)
{
    const MemoryUse *memory = &backend->memory;
    return backend->device.has_own_memory
               ? memory->weights + memory->optimizer + memory->arena + memory->data
               : 0;
}

static StepTally tally_of(const Outcome *outcome, const Engine *engine)
{
    return (StepTally){
        .count = 1,
        .step = outcome->step,
        .epoch = outcome->epoch,
        .batch_size = outcome->batch,
        .rate = outcome->rate,
        .share_done = outcome->share_done,
        .samples = outcome->batch,
        .tokens = outcome->batch * engine->job->dataset.text.sample_tokens,
        .loss_sum = outcome->result.loss,
        .loss_min = outcome->result.loss,
        .loss_max = outcome->result.loss,
        .seconds = outcome->seconds,
        .busy_seconds = outcome->result.busy_seconds,
        .loss_scale = outcome->result.scaler.scale,
        .skipped_updates = outcome->result.scaler.skipped_updates,
        .device_bytes = device_bytes(engine->backend),
    };
}

void stepper_note_loss(Stepper *stepper, double loss)
{
    if (isfinite(loss) || stepper->diverged) {
        return;
    }
    stepper->diverged = true;
    stepper->cause = stepper->engine.settings->precision == PRECISION_FP16 ? CAUSE_FORWARD_OVERFLOW
                                                                           : CAUSE_UNKNOWN;
}

static void note_scaler(Stepper *stepper, Scaler scaler)
{
    if (scaler_has_collapsed(scaler) && !stepper->diverged) {
        stepper->diverged = true;
        stepper->cause = CAUSE_COLLAPSED_SCALE;
    }
}

Phrase stepper_explain_divergence(const Stepper *stepper)
{
    const char *wider = stepper->engine.backend->device.has_bf16 ? "bf16" : "fp32";
    Phrase words = {""};
    if (stepper->cause == CAUSE_FORWARD_OVERFLOW) {
        TEXT_FORMAT(words.text,
                    "the loss is not finite, as happens in fp16 when an input or a layer's output "
                    "passes 65,504, or a divisor or a logarithm's argument rounds to 0; use "
                    "precision %s, standardise the inputs, or lower lr",
                    wider);
    } else if (stepper->cause == CAUSE_COLLAPSED_SCALE) {
        TEXT_FORMAT(words.text,
                    "the loss scale has collapsed, since gradients overflow in fp16 at any scale; "
                    "use precision %s, or lower lr",
                    wider);
    }
    return words;
}

static void report_finished_steps(Stepper *stepper)
{
    Engine *engine = &stepper->engine;
    for (Outcome outcome; engine_take(engine, &outcome);) {
        double loss = outcome.result.loss;
        engine->position.epoch_loss += loss * outcome.result.weight;
        engine->position.epoch_weight += outcome.result.weight;
        engine->position.epoch_seconds += outcome.seconds;
        stepper->seconds += outcome.seconds;
        stepper_note_loss(stepper, loss);
        note_scaler(stepper, outcome.result.scaler);
        sampler_add_step(&stepper->sampler, &outcome);

        StepTally step = tally_of(&outcome, engine);
        outbox_add_step(stepper->outbox, &step);
    }
}

bool stepper_step(Stepper *stepper, Error *error)
{
    Engine *engine = &stepper->engine;
    bool is_sampled = sampler_wants_next_step(&stepper->sampler, engine);
    if (is_sampled && engine->backend->device.is_asynchronous && !stepper_settle(stepper, error)) {
        return false;
    }

    const Program *profiled = NULL;
    double started = is_sampled ? clock_now() : 0;
    if (!engine_step(engine, is_sampled ? &profiled : NULL, error)) {
        return false;
    }
    stepper->has_stepped = true;
    report_finished_steps(stepper);
    stepper_report_costs(stepper);

    if (profiled) {
        int64_t step = engine->position.steps;
        outbox_hand_over(stepper->outbox,
                         sampler_add_sample(&stepper->sampler, profiled, step, started));
    }
    return true;
}

bool stepper_settle(Stepper *stepper, Error *error)
{
    bool drained = engine_drain(&stepper->engine, error);
    report_finished_steps(stepper);
    outbox_flush_steps(stepper->outbox);
    return drained;
}

void stepper_hand_over(Stepper *stepper, Snapshot *snapshot, SaveKind kind)
{
    snapshot->branch = stepper->branch;
    outbox_send_snapshot(stepper->outbox, snapshot, kind);
}

bool stepper_save(Stepper *stepper, SaveKind kind, Error *error)
{
    if (!stepper_settle(stepper, error)) {
        return false;
    }
    if (stepper->diverged) {
        return true;
    }
    if (!engine_check_replicas(&stepper->engine, error)) {
        return false;
    }
    Snapshot *snapshot = snapshot_take(&stepper->engine, error);
    if (snapshot) {
        stepper_hand_over(stepper, snapshot, kind);
    } else if (error->kind == ERROR_MEMORY && kind != SAVE_FINAL) {
        outbox_notice(stepper->outbox, "warning", "no checkpoint: %s", error->text);
        return true;
    }
    return snapshot != NULL;
}

bool stepper_make_ready(Stepper *stepper, Error *error)
{
    const Program *program = engine_make_ready(&stepper->engine, error);
    if (program) {
        stepper_report_program(stepper, program);
    }
    return program != NULL;
}

void stepper_report_program(Stepper *stepper, const Program *program)
{
    const Engine *engine = &stepper->engine;
    const MemoryUse *use = &engine->backend->memory;
    MemoryEvent memory = {
        .weights = (int64_t)use->weights,
        .optimizer = (int64_t)use->optimizer,
        .activations = (int64_t)(use->arena - program->workspace_bytes),
        .workspace = (int64_t)program->workspace_bytes,
        .data = (int64_t)use->data,
    };
    outbox_send(stepper->outbox, &(Event){EVENT_MEMORY, .memory = memory});
    if (engine->backend->device.has_graphs) {
        bool fell_back = engine->settings->graph && !program->has_graph;
        outbox_send(stepper->outbox, &(Event){EVENT_GRAPH, .graph = {fell_back}});
    }
    stepper_report_costs(stepper);
    sampler_restart(&stepper->sampler);
}

double stepper_report_costs(Stepper *stepper)
{
    OneOffCosts costs = engine_take_costs(&stepper->engine);
    if (costs.tuning_seconds > 0) {
        outbox_notice(stepper->outbox, "info", "benchmark mode spent %s timing algorithms, once",
                      text_duration(costs.tuning_seconds).text);
        outbox_send(stepper->outbox, &(Event){EVENT_TUNED, .tuned = {costs.tuning_seconds}});
    }
    if (costs.checking_seconds > 0) {
        outbox_notice(stepper->outbox, "info",
                      "spent %s checking the GPU's results for new shapes, once",
                      text_duration(costs.checking_seconds).text);
        VerifiedEvent verified = {.seconds = costs.checking_seconds, .ops = costs.ops_checked};
        outbox_send(stepper->outbox, &(Event){EVENT_VERIFIED, .verified = verified});
    }
    return costs.tuning_seconds + costs.checking_seconds;
}
