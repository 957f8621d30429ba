/* bench: times configurations in turn, round after round, so that drift falls on all alike. */
#include "cli/workbench.h"

#include "base/clock.h"
#include "base/statistics.h"
#include "diagnose/trial.h"
#include "engine/crew.h"
#include "engine/environment.h"
#include "train/events.h"

#include <string.h>

enum {
    MAX_CONFIGURATIONS = 64,
    MIN_ROUNDS = 3,
    PLANNED_ROUNDS = 10,
};

#define SECONDS_FOR_EACH 2.0

typedef struct {
    Trial trial;
    Trial alone; /* with several ranks: rank 0 by itself, on its share of the batch */
} Configuration;

typedef struct {
    Configuration *items;
    int count;
} Configurations;

/* Adds every combination of the lists from `list` on. */
static bool combine(const Arguments *arguments, int list, Settings settings, Configurations *all,
                    Error *error)
{
    if (list == LIST_COUNT) {
        APPEND(all->items, all->count)->trial.settings = settings;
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

static void configuration_free(Configuration *configuration)
{
    trial_free(&configuration->trial);
    trial_free(&configuration->alone);
}

static bool time_alone(Engine *engine, Configuration *configuration, double seconds, double share,
                       Error *error)
{
    Trial *alone = &configuration->alone;
    alone->settings = configuration->trial.settings;
    alone->settings.batch_size = configuration->trial.share;
    if (!engine_work_alone(engine, true, error)) {
        return false;
    }
    double median = 0;
    bool timed = trial_run(engine, alone, seconds, share, &median, error);
    Error later;
    return engine_work_alone(engine, false, timed ? error : &later) && timed;
}

static bool time_configuration(Engine *engine, Configuration *configuration, double seconds,
                               double share, Error *error)
{
    double median = 0;
    if (engine_rank_count(engine) == 1) {
        return trial_run(engine, &configuration->trial, seconds, share, &median, error);
    }
    return trial_run(engine, &configuration->trial, seconds / 2, share, &median, error) &&
           time_alone(engine, configuration, seconds / 2, share, error);
}

static bool measure(Engine *engine, Configurations *all, double budget, Error *error)
{
    double spent = 0;
    int timed = all->count;
    for (int round = 0; timed > 0 && (round < MIN_ROUNDS || spent < budget); round++) {
        for (Configuration *next = all->items; next < all->items + all->count; next++) {
            double started = clock_now();
            if (round > 0 && next->trial.count == 0) {
                continue;
            }
            if (!time_configuration(engine, next, budget / (PLANNED_ROUNDS * all->count),
                                    spent / budget, error)) {
                if (error->kind != ERROR_MEMORY || --timed == 0) {
                    return false;
                }
                configuration_free(next);
                progress_notice(&engine->progress, "skipped: %s", error->text);
            }
            double one_off = next->trial.one_off_seconds + next->alone.one_off_seconds;
            spent += clock_now() - started - (round == 0 ? one_off : 0);
        }
    }
    return true;
}

static void add_efficiency(BenchEvent *result, Trial *alone)
{
    double median = statistics_quantile(alone->seconds, alone->count, 0.5);
    double ideal_samples_per_s = (double)result->ranks * alone->batch / median;
    result->alone_batch_size = some_integer(alone->batch);
    result->alone_step_ms = some_number(1000 * median);
    result->scaling_efficiency = some_number(result->samples_per_s / ideal_samples_per_s);
}

static Event *bench_event(const Engine *engine, Configuration *configuration)
{
    Trial *trial = &configuration->trial;
    double noise = statistics_noise(trial->seconds, trial->count);
    double median = statistics_quantile(trial->seconds, trial->count, 0.5);
    Event *event = event_new(EVENT_BENCH);
    BenchEvent *result = &event->bench;
    result->step_ms_noise = (OptionalNumber){isfinite(noise), noise};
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
    result->ranks = engine_rank_count(engine);
    if (result->ranks > 1) {
        add_efficiency(result, &configuration->alone);
    }
    return event;
}

static void print_heading(const BenchEvent *result)
{
    printf("%s on %s, %s\n", result->model, result->dataset,
           devices_label(result->device, result->ranks).text);
    if (result->ranks > 1) {
        printf("'ms alone' is a step of rank 0 by itself, on its share of the batch. 'efficiency' "
               "is the speed\nof all ranks together, over %lld times that speed. 'memory' is one "
               "rank's.\n",
               (long long)result->ranks);
    }
    printf("%-14s %-9s %7s %10s %21s %11s %9s %9s", "mode", "precision", "batch", "ms a step",
           "10th-90th percentile", result->tokens_per_s.is_present ? "tokens/s" : "samples/s",
           "memory", "one-off");
    if (result->ranks > 1) {
        printf(" %9s %10s", "ms alone", "efficiency");
    }
    putchar('\n');
}

static void print_row(const BenchEvent *result, bool first)
{
    bool is_text = result->tokens_per_s.is_present;
    if (first) {
        print_heading(result);
    }
    double one_off = result->one_off_seconds;
    Label spread = text_label("%s-%s", text_measure(result->step_ms_p10).text,
                              text_measure(result->step_ms_p90).text);
    printf("%-14s %-9s %7lld %10s %21s %11s %9s %9s", result->mode, result->precision,
           (long long)result->batch_size, text_measure(result->step_ms).text, spread.text,
           text_measure(is_text ? result->tokens_per_s.value : result->samples_per_s).text,
           text_bytes((double)result->memory_bytes).text,
           one_off > 0 ? text_duration(one_off).text : "-");
    if (result->ranks > 1) {
        printf(" %9s %9.0f%%", text_measure(result->alone_step_ms.value).text,
               100 * result->scaling_efficiency.value);
    }
    putchar('\n');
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
        result->ceiling_flops_per_s =
            some_number((double)result->ranks * ceilings->ceilings.flops_per_s);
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
        Settings *settings = &all.items[i].trial.settings;
        settings->precision =
            settings->precision == PRECISION_AUTO ? (int)usual : settings->precision;
        going = engine_check_settings(engine, settings, error);
    }
    double budget = SECONDS_FOR_EACH * all.count;
    going = going && arguments_number(arguments, OPTION_BUDGET, 0.01, 1e6, &budget, error) &&
            measure(engine, &all, budget, error);

    for (int i = 0, printed = 0; i < all.count; i++) {
        if (going && all.items[i].trial.count > 0) {
            Event *event = bench_event(engine, &all.items[i]);
            if (arguments->json || arguments->options[OPTION_TRACE]) {
                going = add_details(arguments, engine, &all.items[i].trial,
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
        configuration_free(&all.items[i]);
    }
    free(all.items);
    return going;
}

int command_bench(const Arguments *arguments)
{
    /* A mistake in a list should not have to wait for the dataset. */
    Configurations all = {0};
    Error error;
    bool valid = combine(arguments, 0, arguments->flags, &all, &error);
    free(all.items);
    return valid ? workbench_run(arguments, bench) : cli_fail(&error);
}
