#include "diagnose/compare.h"

#include "base/statistics.h"
#include "run/journal.h"
#include "run/registry.h"

static const char *const likeness_keys[] = {"model", "dataset", "batch_size", "precision", NULL};

typedef struct {
    json_t *measurements; /* the `bench` records */
    json_t *run;          /* or what a run's log says */
    double *milliseconds; /* of its full steps since the last change that affects speed */
    int count;
} Reading;

static void forget_steps(Reading *reading)
{
    free(reading->milliseconds);
    reading->milliseconds = NULL;
    reading->count = 0;
}

static void take(void *reader, json_t *record)
{
    static const char *const speed_keys[] = {"batch_size", "mode", "precision", "threads",
                                             "graph",      "sync", "data_path", NULL};
    Reading *reading = reader;
    json_t *settings = json_object_get(reading->run, "settings");
    if (record_is(record, "bench")) {
        json_array_append(reading->measurements, record);
    } else if (json_object_get(record, "settings")) {
        json_object_update(reading->run, record);
    } else if (record_is(record, "edit")) {
        json_object_set(settings, record_text(record, "key"), json_object_get(record, "value"));
        if (text_find_name(speed_keys, record_text(record, "key")) >= 0 && reading->count > 0) {
            json_object_set_new(reading->run, "edited", json_true());
        }
    } else if (record_is(record, "step")) {
        if (record_flag(reading->run, "edited")) {
            json_object_del(reading->run, "edited");
            forget_steps(reading);
        }
        double batch = (double)smaller(record_integer(settings, "batch_size"),
                                       record_integer(reading->run, "train_samples"));
        record_set_integer(reading->run, "batch_size", (int64_t)batch);
        *APPEND(reading->milliseconds, reading->count) =
            1000 * batch / record_number(record, "samples_per_s");
    }
}

static void summarise_run(Reading *reading, const char *folder)
{
    json_t *run = reading->run;
    const json_t *settings = json_object_get(run, "settings");
    double step_ms = statistics_quantile(reading->milliseconds, reading->count, 0.5);
    record_set_number(run, "step_ms", step_ms);
    record_set_number(run, "samples_per_s", 1000 * record_number(run, "batch_size") / step_ms);
    json_object_set(run, "mode", json_object_get(settings, "mode"));
    json_object_set(run, "precision", json_object_get(settings, "precision"));

    Error ignored;
    json_t *views = folder ? record_load(path_join(folder, RUN_VIEWS).text, &ignored) : NULL;
    json_object_set(run, "profile", json_object_get(views, "profile"));
    json_decref(views);
    json_array_append(reading->measurements, run);
}

json_t *measurements_load(const char *name, Error *error)
{
    RunInfo run = {0};
    bool is_file = file_exists(name) && !file_is_folder(name);
    if (!is_file && !run_find(&run, name, error)) {
        return NULL;
    }
    run_info_free(&run);

    Reading reading = {.measurements = json_array(), .run = json_object()};
    int64_t offset = 0;
    journal_read(is_file ? name : path_join(run.path.text, RUN_EVENTS).text, &offset, -1, take,
                 &reading);
    if (reading.count > 0) {
        summarise_run(&reading, is_file ? NULL : run.path.text);
    }
    forget_steps(&reading);
    json_decref(reading.run);

    bool timed = json_array_size(reading.measurements) > 0;
    for (size_t i = 0; i < json_array_size(reading.measurements); i++) {
        timed =
            timed && record_number(json_array_get(reading.measurements, i), "samples_per_s") > 0;
    }
    if (!timed) {
        json_decref(reading.measurements);
        error_set(
            error, ERROR_INPUT,
            "%s has no timed steps; compare takes runs, or the output of 'nntui bench --json'",
            name);
        return NULL;
    }
    return reading.measurements;
}

static void note_difference(json_t *list, const char *what, const json_t *a, const json_t *b)
{
    if (a && b && !json_equal(a, b)) {
        json_array_append_new(
            list, json_pack("{sosOsO}", "what", record_make_text(what), "a", a, "b", b));
    }
}

static void compare_objects(json_t *list, const char *prefix, json_t *a, const json_t *b)
{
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

static void add_change(json_t *list, const char *name, double a_ms, double b_ms)
{
    size_t position = 0;
    for (const json_t *other; (other = json_array_get(list, position)); position++) {
        if (fabs(record_number(other, "b_ms") - record_number(other, "a_ms")) < fabs(b_ms - a_ms)) {
            break;
        }
    }
    json_array_insert_new(
        list, position,
        json_pack("{sosfsf}", "name", record_make_text(name), "a_ms", a_ms, "b_ms", b_ms));
}

/* A profile is a sample of steps, so its times are scaled to the measurement's own step. */
static double profile_scale(const json_t *measurement)
{
    double total = 0;
    const char *name = NULL;
    json_t *phase = NULL;
    json_object_foreach (json_object_get(json_object_get(measurement, "profile"), "phases"), name,
                         phase) {
        total += json_number_value(phase);
    }
    return record_number(measurement, "step_ms") / total;
}

static void compare_profiles(json_t *record, const json_t *a, const json_t *b)
{
    const json_t *first = json_object_get(a, "profile");
    const json_t *second = json_object_get(b, "profile");
    double scales[] = {profile_scale(a), profile_scale(b)};
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (second ? json_object_get(first, "phases") : NULL, name, value) {
        add_change(json_object_get(record, "phases"), name, scales[0] * json_number_value(value),
                   scales[1] * record_number(json_object_get(second, "phases"), name));
    }

    size_t index = 0;
    json_array_foreach (json_object_get(first, "layers"), index, value) {
        size_t other_index = 0;
        json_t *other = NULL;
        name = record_text(value, "name");
        json_array_foreach (json_object_get(second, "layers"), other_index, other) {
            if (text_equal(name, record_text(other, "name"))) {
                Label layer = text_label("layer %s", name);
                add_change(json_object_get(record, "layers"), name,
                           scales[0] * record_number(value, "ms"),
                           scales[1] * record_number(other, "ms"));
                compare_objects(json_object_get(record, "algorithms"), layer.text,
                                json_object_get(value, "algorithms"),
                                json_object_get(other, "algorithms"));
            }
        }
    }
}

bool measurements_are_alike(const json_t *a, const json_t *b)
{
    for (const char *const *key = likeness_keys; *key; key++) {
        if (!json_equal(json_object_get(a, *key), json_object_get(b, *key))) {
            return false;
        }
    }
    return text_equal(record_text(a, "mode"), record_text(b, "mode"));
}

json_t *measurements_compare(const json_t *a, const json_t *b)
{
    json_t *record = json_pack("{sss[]s[]s[]s[]s[]}", "event", "compare", "unlike", "differences",
                               "algorithms", "phases", "layers");
    for (const char *const *key = likeness_keys; *key; key++) {
        note_difference(json_object_get(record, "unlike"), *key, json_object_get(a, *key),
                        json_object_get(b, *key));
    }
    json_t *differences = json_object_get(record, "differences");
    note_difference(differences, "device used", json_object_get(a, "device"),
                    json_object_get(b, "device"));
    compare_objects(differences, "", json_object_get(a, "settings"),
                    json_object_get(b, "settings"));
    compare_objects(differences, "", json_object_get(a, "environment"),
                    json_object_get(b, "environment"));
    compare_profiles(record, a, b);

    record_set_number(record, "a_step_ms", record_number(a, "step_ms"));
    record_set_number(record, "b_step_ms", record_number(b, "step_ms"));
    record_set_number(record, "a_samples_per_s", record_number(a, "samples_per_s"));
    record_set_number(record, "b_samples_per_s", record_number(b, "samples_per_s"));
    record_set_number(
        record, "slower_percent",
        100 * (record_number(a, "samples_per_s") / record_number(b, "samples_per_s") - 1));
    return record;
}
