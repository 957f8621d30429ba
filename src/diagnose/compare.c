#include "diagnose/compare.h"

#include "base/statistics.h"
#include "run/journal.h"
#include "run/registry.h"
#include "run/run_status.h"

/* ---- Measurements from a log ---- */

typedef struct {
    EventList *measurements; /* the `bench` events */
    BenchEvent run;          /* or what a run's log says; it owns its members */
    RunStatus status;
    int64_t train_samples;
    bool is_edited;       /* in a way that affects speed, since the last step */
    double *milliseconds; /* of its full steps since the last such edit */
    int count;
} Reading;

static void forget_steps(Reading *reading)
{
    free(reading->milliseconds);
    reading->milliseconds = NULL;
    reading->count = 0;
}

static void replace(json_t **member, const json_t *value)
{
    if (value) {
        json_decref(*member);
        *member = json_deep_copy(value);
    }
}

static void take_circumstances(BenchEvent *run, const Circumstances *circumstances)
{
    schema_set_text(&run->device, circumstances->device);
    run->ranks = circumstances->ranks;
    replace(&run->settings, circumstances->settings);
    replace(&run->environment, circumstances->environment);
}

static void take_start(Reading *reading, const StartEvent *start)
{
    schema_set_text(&reading->run.model, start->model);
    schema_set_text(&reading->run.dataset, start->dataset);
    take_circumstances(&reading->run, &start->circumstances);
    schema_release(&score_basis_schema, &reading->run.basis);
    schema_copy(&score_basis_schema, &start->basis, &reading->run.basis);
    reading->train_samples = start->train_samples;
}

static void take_edit(Reading *reading, const EditEvent *edit)
{
    static const char *const speed_keys[] = {"batch_size", "mode", "precision", "threads",
                                             "graph",      "sync", "data_path", NULL};
    json_object_set(reading->run.settings, edit->key, edit->value);
    reading->is_edited |= text_find_name(speed_keys, edit->key) >= 0;
}

static void take_steps(Reading *reading, const StepEvent *steps)
{
    if (reading->is_edited) {
        reading->is_edited = false;
        forget_steps(reading);
    }
    reading->run.batch_size = smaller(reading->status.settings.batch_size, reading->train_samples);
    *APPEND(reading->milliseconds, reading->count) =
        1000 * (double)reading->run.batch_size / steps->samples_per_s;
}

static void take(void *reader, const Event *event)
{
    Reading *reading = reader;
    run_status_add_history(&reading->status, event);
    if (event->kind == EVENT_BENCH) {
        event_list_add(reading->measurements, event);
    } else if (event->kind == EVENT_START) {
        take_start(reading, &event->start);
    } else if (event->kind == EVENT_RESUME) {
        take_circumstances(&reading->run, &event->resume.circumstances);
    } else if (event->kind == EVENT_REWIND) {
        replace(&reading->run.settings, event->rewind.settings);
    } else if (event->kind == EVENT_EDIT) {
        take_edit(reading, &event->edit);
    } else if (event->kind == EVENT_STEP) {
        take_steps(reading, &event->step);
    }
}

static void take_view(void *reader, const Event *view)
{
    BenchEvent *run = reader;
    if (view->kind == EVENT_PROFILE && !run->profile) {
        run->profile = schema_clone(&profile_schema, &view->profile);
    }
}

/* `stored` is NULL for a log by itself. A run's own log may have left out its best epoch. */
static void summarise_run(Reading *reading, const RunInfo *stored)
{
    BenchEvent *run = &reading->run;
    double noise = statistics_noise(reading->milliseconds, reading->count);
    run->step_ms_noise = (OptionalNumber){isfinite(noise), noise};
    run->step_ms = statistics_quantile(reading->milliseconds, reading->count, 0.5);
    run->samples_per_s = 1000 * (double)run->batch_size / run->step_ms;
    schema_set_text(&run->mode, mode_names[reading->status.settings.mode]);
    schema_set_text(&run->precision, precision_names[reading->status.settings.precision]);
    if (stored) {
        views_read(path_join(stored->path.text, RUN_VIEWS).text, take_view, run);
    }
    run->kept_epoch = schema_clone(&epoch_schema, stored ? status_kept_epoch(&stored->status)
                                                         : run_status_kept_epoch(&reading->status));
    event_list_add(reading->measurements, &(Event){EVENT_BENCH, .bench = *run});
}

static bool are_timed(const EventList *measurements)
{
    for (int i = 0; i < measurements->count; i++) {
        double speed = measurements->items[i]->bench.samples_per_s;
        if (!isfinite(speed) || speed <= 0) {
            return false;
        }
    }
    return measurements->count > 0;
}

bool measurements_load(EventList *measurements, const char *name, Error *error)
{
    *measurements = (EventList){0};
    RunInfo run = {0};
    bool is_file = file_exists(name) && !file_is_folder(name);
    if (!is_file && !run_find(&run, name, error)) {
        return false;
    }

    Reading reading = {.measurements = measurements};
    RunFolder nowhere = {0};
    run_status_init(&reading.status, &nowhere, NULL, NULL);
    int64_t offset = 0;
    journal_read(is_file ? name : path_join(run.path.text, RUN_EVENTS).text, &offset, -1, take,
                 &reading);
    if (reading.count > 0) {
        summarise_run(&reading, is_file ? NULL : &run);
    }
    run_info_free(&run);
    run_status_free(&reading.status);
    forget_steps(&reading);
    schema_release(&bench_schema, &reading.run);

    if (!are_timed(measurements)) {
        event_list_free(measurements);
        return error_input(
            error,
            "%s has no timed steps; compare takes runs, or the output of 'nntui bench --json'",
            name);
    }
    return true;
}

/* ---- Comparing ---- */

/* A value that only one side has is no difference. */
static void note_difference(DifferenceList *list, const char *what, const json_t *a,
                            const json_t *b)
{
    if (a && b && !json_equal(a, b)) {
        Difference *difference = APPEND(list->items, list->count);
        schema_set_text(&difference->what, what);
        difference->a = json_deep_copy(a);
        difference->b = json_deep_copy(b);
    }
}

/* The same, and frees both values. */
static void note_and_free(DifferenceList *list, const char *what, json_t *a, json_t *b)
{
    note_difference(list, what, a, b);
    json_decref(a);
    json_decref(b);
}

static void note_texts(DifferenceList *list, const char *what, const char *a, const char *b)
{
    if (*a && *b) {
        note_and_free(list, what, json_string(a), json_string(b));
    }
}

/* Older files do not say, and are of one process. */
static int64_t ranks_of(const BenchEvent *measurement)
{
    return larger(measurement->ranks, 1);
}

static void note_unlikeness(DifferenceList *list, const BenchEvent *a, const BenchEvent *b)
{
    note_texts(list, "model", a->model, b->model);
    note_texts(list, "dataset", a->dataset, b->dataset);
    if (a->batch_size && b->batch_size) {
        note_and_free(list, "batch_size", json_integer(a->batch_size), json_integer(b->batch_size));
    }
    note_texts(list, "precision", a->precision, b->precision);
    note_and_free(list, "ranks", json_integer(ranks_of(a)), json_integer(ranks_of(b)));
}

static void compare_objects(DifferenceList *list, const char *prefix, json_t *a, const json_t *b)
{
    static const char *const likeness_keys[] = {"model",     "dataset", "batch_size",
                                                "precision", "ranks",   NULL};
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (a, key, value) {
        Phrase what;
        TEXT_FORMAT(what.text, "%s%s%s", text_equal(key, "libraries") ? "" : prefix,
                    *prefix ? " " : "", text_equal(key, "libraries") ? "" : key);
        if (json_is_object(value)) {
            compare_objects(list, what.text, value, json_object_get(b, key));
        } else if (!json_is_array(value) && text_find_name(likeness_keys, key) < 0) {
            note_difference(list, what.text, value, json_object_get(b, key));
        }
    }
}

static void compare_algorithms(DifferenceList *list, const LayerProfile *a, const LayerProfile *b)
{
    json_t *first = schema_write(&names_by_pass_schema, &a->algorithms);
    json_t *second = schema_write(&names_by_pass_schema, &b->algorithms);
    compare_objects(list, text_label("layer %s", a->name).text, first, second);
    json_decref(first);
    json_decref(second);
}

static void add_change(TimeChangeList *list, const char *name, double a_ms, double b_ms)
{
    if (!isfinite(a_ms) || !isfinite(b_ms)) {
        return;
    }
    TimeChange *place = APPEND(list->items, list->count);
    for (; place > list->items && fabs(place[-1].b_ms - place[-1].a_ms) < fabs(b_ms - a_ms);
         place--) {
        *place = place[-1];
    }
    *place = (TimeChange){.a_ms = a_ms, .b_ms = b_ms};
    schema_set_text(&place->name, name);
}

/* A profile is a sample of steps, so its times are scaled to the measurement's own step. */
static double profile_scale(const BenchEvent *measurement)
{
    double total = 0;
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        total += fmax(measurement->profile->phases.ms[phase].value, 0);
    }
    return measurement->step_ms / total;
}

static void compare_profiles(CompareEvent *comparison, const BenchEvent *a, const BenchEvent *b)
{
    double a_scale = profile_scale(a);
    double b_scale = profile_scale(b);
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        OptionalNumber a_ms = a->profile->phases.ms[phase];
        OptionalNumber b_ms = b->profile->phases.ms[phase];
        if (a_ms.is_present || b_ms.is_present) {
            add_change(&comparison->phases, phase_names[phase], a_scale * a_ms.value,
                       b_scale * b_ms.value);
        }
    }

    for (int i = 0; i < a->profile->layers.count; i++) {
        const LayerProfile *layer = &a->profile->layers.items[i];
        for (int j = 0; j < b->profile->layers.count; j++) {
            const LayerProfile *other = &b->profile->layers.items[j];
            if (text_equal(layer->name, other->name)) {
                add_change(&comparison->layers, layer->name, a_scale * layer->ms,
                           b_scale * other->ms);
                compare_algorithms(&comparison->algorithms, layer, other);
            }
        }
    }
}

static void add_interval(CompareEvent *comparison, const BenchEvent *a, const BenchEvent *b)
{
    double ratio = a->samples_per_s / b->samples_per_s;
    double margin =
        statistics_margin(number_or_nan(a->step_ms_noise), number_or_nan(b->step_ms_noise));
    if (isfinite(margin)) {
        comparison->slower_percent_low = some_number(100 * (ratio / margin - 1));
        comparison->slower_percent_high = some_number(100 * (ratio * margin - 1));
    }
}

/* Guessing scores alike on the same targets, whatever the model and however they were stored. */
static bool baselines_agree(const Scores *a, const Scores *b)
{
    const double tolerance = 1e-4;
    ScoreKind kind = a->mae.is_present ? SCORE_MAE : SCORE_ACCURACY;
    double first = scores_get(a, kind).value;
    return fabs(first - scores_get(b, kind).value) <= tolerance * first;
}

/* The checksum tells only which rows they are, and nothing of what is in them. */
static OptionalFlag have_same_validation(const BenchEvent *a, const BenchEvent *b)
{
    const ScoreBasis *first = &a->basis;
    const ScoreBasis *second = &b->basis;
    bool has_same_data = first->baseline && second->baseline
                             ? baselines_agree(first->baseline, second->baseline)
                             : text_equal(a->dataset, b->dataset);
    return (OptionalFlag){first->checksum.is_present && second->checksum.is_present,
                          has_same_data && first->checksum.value == second->checksum.value};
}

static void add_quality(CompareEvent *comparison, const BenchEvent *a, const BenchEvent *b)
{
    comparison->a_epoch = schema_clone(&epoch_schema, a->kept_epoch);
    comparison->b_epoch = schema_clone(&epoch_schema, b->kept_epoch);
    comparison->a_basis = schema_clone(&score_basis_schema, a->kept_epoch ? &a->basis : NULL);
    comparison->b_basis = schema_clone(&score_basis_schema, b->kept_epoch ? &b->basis : NULL);
    comparison->same_validation = have_same_validation(a, b);
}

bool measurements_are_alike(const BenchEvent *a, const BenchEvent *b)
{
    return text_equal(a->model, b->model) && text_equal(a->dataset, b->dataset) &&
           a->batch_size == b->batch_size && text_equal(a->precision, b->precision) &&
           text_equal(a->mode, b->mode) && ranks_of(a) == ranks_of(b);
}

Event *measurements_compare(const BenchEvent *a, const BenchEvent *b)
{
    Event *event = event_new(EVENT_COMPARE);
    CompareEvent *comparison = &event->compare;
    note_unlikeness(&comparison->unlike, a, b);
    note_texts(&comparison->differences, "device used", a->device, b->device);
    compare_objects(&comparison->differences, "", a->settings, b->settings);
    compare_objects(&comparison->differences, "", a->environment, b->environment);
    if (a->profile && b->profile) {
        compare_profiles(comparison, a, b);
    }

    comparison->a_step_ms = a->step_ms;
    comparison->b_step_ms = b->step_ms;
    comparison->a_samples_per_s = a->samples_per_s;
    comparison->b_samples_per_s = b->samples_per_s;
    comparison->slower_percent = 100 * (a->samples_per_s / b->samples_per_s - 1);
    add_interval(comparison, a, b);
    add_quality(comparison, a, b);
    return event;
}
