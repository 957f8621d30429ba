/* bench: times configurations in turn, round after round, so that drift falls on all alike. */
#include "cli/workbench.h"

#include "base/clock.h"
#include "base/statistics.h"
#include "diagnose/trial.h"
#include "engine/environment.h"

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

static Event *bench_event(const Engine *engine, Trial *trial)
{
    double median = statistics_quantile(trial->seconds, trial->count, 0.5);
    Event *event = event_new(EVENT_BENCH);
    BenchEvent *result = &event->bench;
    schema_set_text(&result->model, engine->job->model_name);
    schema_set_text(&result->dataset, engine->job->dataset.name);
    schema_set_text(&result->device, engine->backend->device.id);
    schema_set_text(&result->mode, mode_names[trial->settings.mode]);
    schema_set_text(&result->precision, precision_names[trial->settings.precision]);
    result->batch_size = trial->batch;
    result->step_ms = 1000 * median;
    result->step_ms_p10 = 1000 * statistics_quantile(trial->seconds, trial->count, 0.1);
    result->step_ms_p90 = 1000 * statistics_quantile(trial->seconds, trial->count, 0.9);
    result->samples_per_s = trial->batch / median;
    if (engine->job->dataset.task.is_text) {
        result->tokens_per_s =
            some_number(result->samples_per_s * engine->job->dataset.text.sample_tokens);
    }
    result->flops_per_s = trial->flops / median;
    result->memory_bytes = (int64_t)trial->memory_bytes;
    result->data_bytes = (int64_t)engine->backend->memory.data;
    result->one_off_seconds = trial->one_off_seconds;
    result->steps = trial->count;
    return event;
}

static void print_row(const BenchEvent *result, bool first)
{
    bool is_text = result->tokens_per_s.is_present;
    if (first) {
        printf("%s on %s, %s\n%-14s %-9s %7s %10s %21s %11s %9s %9s\n", result->model,
               result->dataset, result->device, "mode", "precision", "batch", "ms a step",
               "10th-90th percentile", is_text ? "tokens/s" : "samples/s", "memory", "one-off");
    }
    double one_off = result->one_off_seconds;
    Label spread = text_label("%s-%s", text_measure(result->step_ms_p10).text,
                              text_measure(result->step_ms_p90).text);
    printf("%-14s %-9s %7lld %10s %21s %11s %9s %9s\n", result->mode, result->precision,
           (long long)result->batch_size, text_measure(result->step_ms).text, spread.text,
           text_measure(is_text ? result->tokens_per_s.value : result->samples_per_s).text,
           text_bytes((double)result->memory_bytes).text,
           one_off > 0 ? text_duration(one_off).text : "-");
}

/* What `compare` needs to explain a change. */
static bool add_details(const Arguments *arguments, Engine *engine, const Trial *trial,
                        double seconds, BenchEvent *result, Error *error)
{
    *engine->settings = trial->settings;
    Event *profile = workbench_profile(arguments, engine, seconds, error);
    Event *ceilings = profile ? trial_ceilings(engine, error) : NULL;
    bool added = ceilings != NULL;
    if (added) {
        result->ceiling_flops_per_s = some_number(ceilings->ceilings.flops_per_s);
        result->settings = settings_to_json(&trial->settings);
        result->environment = environment_describe(engine->backend);
        result->profile = schema_clone(&profile_schema, &profile->profile);
    }
    event_free(profile);
    event_free(ceilings);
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
            Event *event = bench_event(engine, &all.trials[i]);
            if (arguments->json || arguments->options[OPTION_TRACE]) {
                going = add_details(arguments, engine, &all.trials[i],
                                    budget / (PLANNED_ROUNDS * all.count), &event->bench, error);
            }
            cli_clear_progress();
            if (going && arguments->json) {
                cli_print(event);
            } else if (going) {
                print_row(&event->bench, printed++ == 0);
            }
            event_free(event);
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
