/* bench: times configurations in turn, round after round, so that drift falls on all alike. */
#include "cli/workbench.h"

#include "base/clock.h"
#include "base/statistics.h"
#include "diagnose/trial.h"
#include "train/environment.h"

#include <string.h>

enum {
    MAX_CONFIGURATIONS = 64,
    MIN_ROUNDS = 3,
    PLANNED_ROUNDS = 10,
};

#define SECONDS_FOR_EACH 2.0

typedef struct {
    Trial *trials;
    int count;
} Configurations;

/* Adds every combination of the lists from `list` on. */
static bool combine(const Arguments *arguments, int list, Settings settings, Configurations *all,
                    Error *error)
{
    if (list == LIST_COUNT) {
        APPEND(all->trials, all->count)->settings = settings;
        return all->count <= MAX_CONFIGURATIONS ||
               error_input(error, "bench takes at most %d combinations", MAX_CONFIGURATIONS);
    }
    if (!arguments->lists[list]) {
        return combine(arguments, list + 1, settings, all, error);
    }
    Path values = path_format("%s", arguments->lists[list]);
    char *rest = values.text;
    for (char *value = strsep(&rest, ","); value; value = strsep(&rest, ",")) {
        if (!settings_set_named(&settings, list_names[list], value + strspn(value, " "), error)) {
            return error_within(error, "%s", flag_for(list_names[list]).text);
        }
        if (!combine(arguments, list + 1, settings, all, error)) {
            return false;
        }
    }
    return true;
}

static bool measure(Engine *engine, Configurations *all, double budget, Error *error)
{
    double spent = 0;
    int timed = all->count;
    for (int round = 0; timed > 0 && (round < MIN_ROUNDS || spent < budget); round++) {
        for (Trial *trial = all->trials; trial < all->trials + all->count; trial++) {
            double median = 0;
            double started = clock_now();
            if (round > 0 && trial->count == 0) {
                continue;
            }
            if (!trial_run(engine, trial, budget / (PLANNED_ROUNDS * all->count), spent / budget,
                           &median, error)) {
                if (error->kind != ERROR_MEMORY || --timed == 0) {
                    return false;
                }
                trial_free(trial);
                progress_notice(&engine->progress, "skipped: %s", error->text);
            }
            spent += clock_now() - started - (round == 0 ? trial->one_off_seconds : 0);
        }
    }
    return true;
}

static json_t *bench_record(const Engine *engine, Trial *trial)
{
    double median = statistics_quantile(trial->seconds, trial->count, 0.5);
    json_t *record = record_new("bench");
    record_set_text(record, "model", engine->job->model_name);
    record_set_text(record, "dataset", engine->job->dataset.name);
    record_set_text(record, "device", engine->backend->device.id);
    record_set_text(record, "mode", mode_names[trial->settings.mode]);
    record_set_text(record, "precision", precision_names[trial->settings.precision]);
    record_set_integer(record, "batch_size", trial->batch);
    record_set_number(record, "step_ms", 1000 * median);
    record_set_number(record, "step_ms_p10",
                      1000 * statistics_quantile(trial->seconds, trial->count, 0.1));
    record_set_number(record, "step_ms_p90",
                      1000 * statistics_quantile(trial->seconds, trial->count, 0.9));
    record_set_number(record, "samples_per_s", trial->batch / median);
    record_set_number(record, "flops_per_s", trial->flops / median);
    record_set_integer(record, "memory_bytes", (int64_t)trial->memory_bytes);
    record_set_integer(record, "data_bytes", (int64_t)engine->backend->memory.data);
    record_set_number(record, "one_off_seconds", trial->one_off_seconds);
    record_set_integer(record, "steps", trial->count);
    return record;
}

static void print_row(const json_t *record, bool first)
{
    if (first) {
        printf("%s on %s, %s\n%-14s %-9s %7s %10s %21s %11s %9s %9s\n",
               record_text(record, "model"), record_text(record, "dataset"),
               record_text(record, "device"), "mode", "precision", "batch", "ms a step",
               "10th-90th percentile", "samples/s", "memory", "one-off");
    }
    double one_off = record_number(record, "one_off_seconds");
    Label spread = text_label("%s-%s", text_measure(record_number(record, "step_ms_p10")).text,
                              text_measure(record_number(record, "step_ms_p90")).text);
    printf("%-14s %-9s %7lld %10s %21s %11s %9s %9s\n", record_text(record, "mode"),
           record_text(record, "precision"), (long long)record_integer(record, "batch_size"),
           text_measure(record_number(record, "step_ms")).text, spread.text,
           text_measure(record_number(record, "samples_per_s")).text,
           text_bytes(record_number(record, "memory_bytes")).text,
           one_off > 0 ? text_duration(one_off).text : "-");
}

/* What `compare` needs to explain a change. */
static bool add_details(const Arguments *arguments, Engine *engine, const Trial *trial,
                        double seconds, json_t *record, Error *error)
{
    *engine->settings = trial->settings;
    json_t *profile = workbench_profile(arguments, engine, seconds, error);
    json_t *ceilings = profile ? trial_ceilings(engine, error) : NULL;
    record_set_number(record, "ceiling_flops_per_s", record_number(ceilings, "flops_per_s"));
    json_object_set_new(record, "settings", settings_to_json(&trial->settings));
    json_object_set_new(record, "environment", environment_describe(engine->backend));
    json_object_set_new(record, "profile", profile);
    bool added = ceilings != NULL;
    json_decref(ceilings);
    return added;
}

static bool bench(const Arguments *arguments, Engine *engine, Error *error)
{
    Configurations all = {0};
    Precision usual = device_usual_precision(&engine->backend->device);
    bool going = combine(arguments, 0, *engine->settings, &all, error);
    for (int i = 0; going && i < all.count; i++) {
        Settings *settings = &all.trials[i].settings;
        settings->precision =
            settings->precision == PRECISION_AUTO ? (int)usual : settings->precision;
        going = engine_check_settings(engine, settings, error);
    }
    double budget = SECONDS_FOR_EACH * all.count;
    going = going && arguments_number(arguments, OPTION_BUDGET, 0.01, 1e6, &budget, error) &&
            measure(engine, &all, budget, error);

    for (int i = 0, printed = 0; i < all.count; i++) {
        if (going && all.trials[i].count > 0) {
            json_t *record = bench_record(engine, &all.trials[i]);
            if (arguments->json || arguments->options[OPTION_TRACE]) {
                going = add_details(arguments, engine, &all.trials[i],
                                    budget / (PLANNED_ROUNDS * all.count), record, error);
            }
            cli_clear_progress();
            if (going && arguments->json) {
                record_print(record, stdout);
            } else if (going) {
                print_row(record, printed++ == 0);
            }
            json_decref(record);
        }
        trial_free(&all.trials[i]);
    }
    free(all.trials);
    return going;
}

int command_bench(const Arguments *arguments)
{
    /* A mistake in a list should not have to wait for the dataset. */
    Configurations all = {0};
    Error error;
    bool valid = combine(arguments, 0, arguments->flags, &all, &error);
    free(all.trials);
    return valid ? workbench_run(arguments, bench) : cli_fail(&error);
}
