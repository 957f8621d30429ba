#include "diagnose/doctor.h"

#include "backend/cpu/cpu.h"
#include "base/clock.h"
#include "base/statistics.h"
#include "diagnose/scaling.h"
#include "engine/crew.h"
#include "train/rank_reporter.h"

enum {
    MAX_CANDIDATES = 16,
    MAX_ROUNDS = 16,
    MIN_ROUNDS = 3, /* with fewer, the intervals are too wide to show any gain */
    SETTLING_ROUNDS = 4,
    RARER_VALIDATION = 10,
    MORE_ACCUMULATION = 4,
};

#define LONGEST_SLICE_SECONDS 0.1
#define SETTLED_WIDTH 1.02 /* an interval's upper end over its lower */

typedef struct {
    const Setting *setting; /* NULL for the run as it is */
    Trial trial;
    bool dropped;
    bool needs_recompute; /* a batch size that does not fit without it */
    int rounds;
    double epoch_seconds[MAX_ROUNDS];
    Speedup speedup;
} Candidate;

typedef struct {
    Engine *engine;
    Candidate candidates[MAX_CANDIDATES]; /* the first is the run as it is */
    int count;
    DoctorEvent *findings;
    double started;
    double budget;
    double given_budget;       /* of which that is what was left */
    double validation_seconds; /* this round's */
    EventList rank_reports;    /* of the run as it is, one for each round */
    Error *error;
} Doctor;

static void propose(Doctor *doctor, const char *key, const char *value)
{
    const Settings *present = &doctor->candidates[0].trial.settings;
    Candidate candidate = {.setting = setting_find(key, NULL), .trial.settings = *present};
    Settings *changed = &candidate.trial.settings;
    Error ignored;
    if (settings_set(changed, candidate.setting, value, &ignored) &&
        settings_differ(present, changed, candidate.setting) &&
        engine_check_settings(doctor->engine, changed, &ignored)) {
        doctor->candidates[doctor->count++] = candidate;
    }
}

static void propose_number(Doctor *doctor, const char *key, int64_t value)
{
    propose(doctor, key, text_label("%lld", (long long)value).text);
}

/* The cheap trials come first, so that a short budget is spent on them. */
static void propose_all(Doctor *doctor)
{
    const Settings *settings = doctor->engine->settings;
    const Device *device = &doctor->engine->backend->device;
    const Dataset *dataset = &doctor->engine->job->dataset;
    if (dataset->validation.count > 0) {
        propose_number(doctor, "val_every", settings->val_every * RARER_VALIDATION);
    }
    propose(doctor, "recompute", "off");
    if (device->has_graphs) {
        propose(doctor, "graph", "on");
    }
    if (device->is_asynchronous) {
        propose(doctor, "sync", "off");
    }
    if (device->has_own_memory) {
        propose(doctor, "data_path", "resident");
    }
    if (device->uses_host_threads) {
        const Ranks *ranks = doctor->engine->job->ranks;
        int cores = ranks ? ranks_place(ranks, 0)->cores : cpu_cores_allowed();
        propose_number(doctor, "threads", settings->threads == cores ? cores / 2 : cores);
    }
    if (settings->precision == PRECISION_FP32) {
        propose(doctor, "precision", "tf32");
    }
    if (!device->emulates_bf16) {
        propose(doctor, "precision",
                settings->precision == PRECISION_BF16 && !device->favours_bf16 ? "fp32" : "bf16");
    }
    if (!device->has_bf16) {
        propose(doctor, "precision", "fp16");
    }
    if (settings->mode == MODE_DETERMINISTIC) {
        propose(doctor, "mode", "default");
    }

    if (engine_rank_count(doctor->engine) > 1) {
        propose_number(doctor, "accumulate", settings->accumulate * MORE_ACCUMULATION);
    }

    int64_t batch = engine_full_batch(doctor->engine);
    int64_t largest = smaller(dataset->train.count, larger(4 * batch, smaller(64 * batch, 256)));
    for (int64_t size = 2 * batch, tried = batch; tried < largest;
         size *= size < 4 * batch ? 2 : 4) {
        tried = smaller(size, largest);
        propose_number(doctor, "batch_size", tried);
    }
    propose(doctor, "mode", "benchmark");
}

static double share_spent(const Doctor *doctor)
{
    return (clock_now() - doctor->started) / doctor->budget;
}

/* Times part of the validation set, and scales that to the whole. */
static bool time_validation(Doctor *doctor, double slice, int round)
{
    Engine *engine = doctor->engine;
    Subset part = engine->job->dataset.validation;
    const Trial *present = &doctor->candidates[0].trial;
    double whole = part.count;
    if (part.count == 0) {
        return true;
    }
    int64_t batch = engine_evaluation_batch(engine);
    double batch_seconds = present->warm_up_seconds / 3 * (double)batch / present->batch;
    part.count = (uint32_t)fmin(whole, (double)batch * ceil(slice / batch_seconds));

    Score score;
    for (int pass = round > 0; pass < 2; pass++) { /* the first of all is a warm-up */
        if (!engine_evaluate(engine, part, NULL, &score, doctor->error)) {
            return false;
        }
        doctor->validation_seconds = score.seconds * whole / part.count;
    }
    return true;
}

static void add_note(Doctor *doctor, const char *text)
{
    TextList *notes = &doctor->findings->notes;
    schema_set_text(APPEND(notes->items, notes->count), text);
}

static void note_unmeasured(Doctor *doctor, const Candidate *candidate, const char *text)
{
    Path note =
        path_format("%s = %s was not measured: %s", candidate->setting->name,
                    settings_text(&candidate->trial.settings, candidate->setting).text, text);
    add_note(doctor, note.text);
}

/* For the run as it is on several ranks, it also keeps how each of them fared. */
static bool time_steps(Doctor *doctor, Candidate *candidate, double slice, double *step_seconds)
{
    Engine *engine = doctor->engine;
    Error *error = doctor->error;
    if (candidate->setting || engine_rank_count(engine) == 1) {
        return trial_run(engine, &candidate->trial, slice, share_spent(doctor), step_seconds,
                         error);
    }
    bool timed =
        rank_reports_discard(engine, error) &&
        trial_run(engine, &candidate->trial, slice, share_spent(doctor), step_seconds, error);
    Event *report = timed ? rank_reports_take(engine, error) : NULL;
    if (!report) {
        return false;
    }
    event_list_add(&doctor->rank_reports, report);
    event_free(report);
    return true;
}

static bool measure(Doctor *doctor, Candidate *candidate, double slice, int round,
                    double *present_seconds)
{
    const Settings *settings = &candidate->trial.settings;
    double train_seconds = *present_seconds;
    if (!candidate->setting || !text_equal(candidate->setting->name, "val_every")) {
        double step_seconds = 0;
        if (!time_steps(doctor, candidate, slice, &step_seconds)) {
            return false;
        }
        bool is_larger = settings->batch_size > doctor->candidates[0].trial.settings.batch_size;
        if (round == 0 && is_larger && !trial_check_room(doctor->engine, doctor->error)) {
            return false;
        }
        train_seconds =
            step_seconds * doctor->engine->job->dataset.train.count / candidate->trial.batch;
    }
    if (!candidate->setting) {
        *present_seconds = train_seconds;
        if (!time_validation(doctor, slice, round)) {
            return false;
        }
    }
    candidate->epoch_seconds[candidate->rounds++] =
        train_seconds + doctor->validation_seconds / (double)settings->val_every;
    return true;
}

/* Whether a candidate's warm-up and first step are likely to end within the budget. */
static bool is_affordable(const Doctor *doctor, const Candidate *candidate)
{
    const Trial *present = &doctor->candidates[0].trial;
    const Settings *settings = &candidate->trial.settings;
    double steps = 2.0 * (double)settings->batch_size / (double)present->settings.batch_size;
    steps *= engine_rank_count(doctor->engine) > 1 ? (double)settings->accumulate : 1;
    steps += settings->mode == MODE_BENCHMARK ? 10 : 0; /* timing every candidate algorithm */
    double seconds =
        present->warm_up_seconds > LONGEST_SLICE_SECONDS ? steps * present->warm_up_seconds : 0;
    return share_spent(doctor) + seconds / doctor->budget < 1;
}

/* A larger batch that does not fit gets a second chance, with its activations recomputed. */
static bool measure_within_memory(Doctor *doctor, Candidate *candidate, double slice, int round,
                                  double *present_seconds)
{
    Settings *settings = &candidate->trial.settings;
    if (measure(doctor, candidate, slice, round, present_seconds)) {
        return true;
    }
    bool is_larger = candidate->setting &&
                     settings->batch_size > doctor->candidates[0].trial.settings.batch_size;
    if (doctor->error->kind != ERROR_MEMORY || round > 0 || !is_larger || settings->recompute) {
        return false;
    }
    note_unmeasured(doctor, candidate, doctor->error->text);
    settings->recompute = candidate->needs_recompute = true;
    return engine_shrink(doctor->engine, doctor->error) &&
           measure(doctor, candidate, slice, round, present_seconds);
}

static bool run_round(Doctor *doctor, int round)
{
    double slice = fmin(LONGEST_SLICE_SECONDS, doctor->budget / (MAX_ROUNDS * (doctor->count + 2)));
    double present_seconds = 0;
    for (Candidate *candidate = doctor->candidates; candidate < doctor->candidates + doctor->count;
         candidate++) {
        if (candidate->dropped || (round > 0 && share_spent(doctor) >= 1)) {
            continue;
        }
        if (candidate->setting && round == 0 && !is_affordable(doctor, candidate)) {
            candidate->dropped = true;
            note_unmeasured(doctor, candidate, "the budget is too short");
        } else if (!measure_within_memory(doctor, candidate, slice, round, &present_seconds)) {
            if (!candidate->setting || doctor->error->kind != ERROR_MEMORY) {
                return false;
            }
            candidate->dropped = true;
            if (!candidate->needs_recompute) {
                note_unmeasured(doctor, candidate, doctor->error->text);
            }
        }
    }
    return true;
}

/* Updates every candidate's speedup, and returns whether more rounds would add nothing. */
static bool weigh(Doctor *doctor)
{
    Candidate *present = &doctor->candidates[0];
    bool settled = present->rounds >= SETTLING_ROUNDS;
    for (Candidate *candidate = present + 1; candidate < present + doctor->count; candidate++) {
        Speedup speedup =
            statistics_speedup(present->epoch_seconds, candidate->epoch_seconds, candidate->rounds);
        candidate->speedup = speedup;
        settled &= candidate->dropped || speedup.high < SETTLED_WIDTH * speedup.low;
    }
    return settled;
}

/* It owns its key and value. */
static AdviceEvent advice_for(const Doctor *doctor, const Candidate *candidate)
{
    const Candidate *present = &doctor->candidates[0];
    const char *key = candidate->setting->name;
    Speedup speedup = candidate->speedup;
    AdviceEvent advice = {
        .key = memory_copy_text(key),
        .value = settings_value(&candidate->trial.settings, candidate->setting),
        .speedup = speedup.ratio,
        .speedup_low = speedup.low,
        .speedup_high = speedup.high,
        .gain = speedup_is_gain(speedup),
        .changes_numbers = text_equal(key, "batch_size") || text_equal(key, "precision") ||
                           text_equal(key, "accumulate"),
        .one_off_seconds = candidate->trial.one_off_seconds,
    };
    if (candidate->trial.one_off_seconds > 0 && speedup_is_gain(speedup)) {
        double steps_in_epoch =
            (double)doctor->engine->job->dataset.train.count / present->trial.batch;
        double saved_each_step =
            present->epoch_seconds[0] * (1 - 1 / speedup.ratio) / steps_in_epoch;
        advice.repaid_after_steps =
            some_integer((int64_t)ceil(candidate->trial.one_off_seconds / saved_each_step));
    }
    return advice;
}

static int best_first(const void *a, const void *b)
{
    Speedup first = ((const Candidate *)a)->speedup;
    Speedup second = ((const Candidate *)b)->speedup;
    int by_gain = speedup_is_gain(second) - speedup_is_gain(first);
    return by_gain ? by_gain : (second.ratio > first.ratio) - (second.ratio < first.ratio);
}

/* Roughly: a few rounds, in which the larger batches make the average trial three steps long. */
static double budget_needed(const Doctor *doctor)
{
    double round = 3 * doctor->count * doctor->candidates[0].trial.warm_up_seconds;
    return fmax(2 * SETTLING_ROUNDS * round, 2 * doctor->given_budget);
}

/* Advice is one setting, and this is two. */
static void offer_recompute(Doctor *doctor, const Candidate *candidate)
{
    Phrase note;
    TEXT_FORMAT(note.text,
                "memory is the limit: batch_size = %d fits with recompute = on, at %.2fx the "
                "present speed",
                candidate->trial.batch, candidate->speedup.ratio);
    add_note(doctor, note.text);
}

static void note_scaling(Doctor *doctor)
{
    const EventList *reports = &doctor->rank_reports;
    Phrase findings[] = {scaling_straggler(reports),
                         scaling_small_batch(reports, &doctor->candidates[0].trial.settings,
                                             doctor->engine->job->dataset.train.count)};
    TextList *scaling = &doctor->findings->scaling;
    for (int i = 0; i < COUNT_OF(findings); i++) {
        if (*findings[i].text) {
            schema_set_text(APPEND(scaling->items, scaling->count), findings[i].text);
        }
    }
}

static void conclude(Doctor *doctor)
{
    note_scaling(doctor);
    Candidate *present = &doctor->candidates[0];
    qsort(present + 1, (size_t)doctor->count - 1, sizeof *present, best_first);

    DoctorEvent *findings = doctor->findings;
    for (const Candidate *candidate = present + 1; candidate < present + doctor->count;
         candidate++) {
        if (!candidate->dropped && candidate->needs_recompute) {
            offer_recompute(doctor, candidate);
        } else if (!candidate->dropped) {
            *APPEND(findings->advice.items, findings->advice.count) = advice_for(doctor, candidate);
        }
    }
    if (present->rounds < MIN_ROUNDS) {
        Phrase note;
        TEXT_FORMAT(note.text,
                    "the budget is too short for this model: %d round%s of trials cannot tell a "
                    "gain from noise; try --budget %.0f",
                    present->rounds, present->rounds == 1 ? "" : "s", ceil(budget_needed(doctor)));
        add_note(doctor, note.text);
    }

    findings->epoch.seconds = present->epoch_seconds[present->rounds - 1];
    findings->epoch.val_seconds =
        doctor->validation_seconds / (double)present->trial.settings.val_every;
    findings->rounds = present->rounds;
}

Event *doctor_examine(Engine *engine, double budget, Error *error)
{
    return doctor_examine_after(engine, budget, 0, error);
}

Event *doctor_examine_after(Engine *engine, double budget, double spent, Error *error)
{
    Event *event = event_new(EVENT_DOCTOR);
    Doctor *doctor = NEW(Doctor);
    *doctor = (Doctor){.engine = engine,
                       .count = 1,
                       .findings = &event->doctor,
                       .started = clock_now(),
                       .budget = fmax(budget - spent, budget / 4),
                       .given_budget = budget,
                       .error = error};
    doctor->candidates[0].trial.settings = *engine->settings;
    propose_all(doctor);

    bool going = true;
    bool enough = false;
    for (int round = 0; going && !enough && round < MAX_ROUNDS; round++) {
        going = run_round(doctor, round);
        enough = going && (weigh(doctor) || share_spent(doctor) >= 1);
    }
    if (going) {
        conclude(doctor);
    } else {
        event_keep(&event, NULL);
    }

    *engine->settings = doctor->candidates[0].trial.settings;
    for (int i = 0; i < doctor->count; i++) {
        trial_free(&doctor->candidates[i].trial);
    }
    event_list_free(&doctor->rank_reports);
    free(doctor);
    return event;
}

Label doctor_outcome(const AdviceEvent *advice)
{
    if (!advice->gain && !isfinite(advice->speedup_high)) {
        return text_label("unclear");
    }
    return advice->gain ? text_label("%.2fx", advice->speedup)
                        : text_label("%s", advice->speedup_high < 1 ? "slower" : "no gain");
}
