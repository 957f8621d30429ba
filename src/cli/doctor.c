#include "cli/workbench.h"

#include "backend/nvml.h"
#include "base/clock.h"
#include "diagnose/bottleneck.h"
#include "diagnose/doctor.h"
#include "diagnose/slowest.h"
#include "train/profiler.h"

enum {
    SHOWN_PARTS = 6,
    NAME_WIDTH = 22, /* at least */
    TYPE_WIDTH = 20,
    BAR_WIDTH = 40
};

#define PROFILE_SHARE 0.05

static Label type_of(const LayerProfile *part)
{
    int64_t summed = part->summed.value;
    return summed > 1 ? text_label("%lld x %.70s", (long long)summed, part->type)
                      : text_label("%s", part->type);
}

static Label rate_of(const LayerProfile *part)
{
    if (part->is_communication) {
        return text_bytes(part->bytes); /* most of them move while the backward pass goes on */
    }
    return part->flops > 2 * part->bytes
               ? text_label("%sFLOP/s", text_scaled(1000 * part->flops / part->ms).text)
               : text_label("%s/s", text_bytes(1000 * part->bytes / part->ms).text);
}

static void print_parts(const char *heading, const LayerProfileList *parts)
{
    int name_width = NAME_WIDTH;
    int type_width = TYPE_WIDTH;
    for (const LayerProfile *part = parts->items; part < parts->items + parts->count; part++) {
        name_width = (int)larger(name_width, text_width(part->name));
        type_width = (int)larger(type_width, text_width(type_of(part).text));
    }
    printf("\n%s:\n", heading);
    for (const LayerProfile *part = parts->items; part < parts->items + parts->count; part++) {
        printf("  %s %s %9s %4.0f%% %13s  %s\n", text_column(part->name, name_width).text,
               text_column(type_of(part).text, type_width).text,
               text_duration(part->ms / 1000).text, 100 * part->share.value, rate_of(part).text,
               profile_methods(part).text);
        if (part->source) {
            printf("      %s\n", text_shown(part->source).text);
        }
    }
}

static bool has_sums(const LayerProfileList *lines)
{
    bool has = false;
    for (int i = 0; i < lines->count; i++) {
        has |= lines->items[i].summed.value > 1;
    }
    return has;
}

static void print_profile(const ProfileEvent *profile)
{
    double step_ms = profile->step_ms;
    if (profile->ranks.is_present) {
        printf("%lld ranks share a batch of %s. These times are rank 0's, which takes %s of it.\n",
               (long long)profile->ranks.value, text_count(profile->batch_size).text,
               text_count(profile->rank_batch_size.value).text);
    }
    printf("A step takes %s:", text_duration(step_ms / 1000).text);
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        if (profile->phases.ms[phase].is_present) {
            printf("%s %s %s%s", phase ? "," : "", phase_names[phase],
                   profile_estimates(profile, (Phase)phase) ? "about " : "",
                   text_duration(profile->phases.ms[phase].value / 1000).text);
        }
    }
    printf(".\nIt is bound by %s: %s.\n", profile->bound, text_shown(profile->evidence).text);
    print_parts("The slowest parts", &profile->slowest);
    if (has_sums(&profile->slowest_lines)) {
        print_parts("The slowest lines, each summed over its layers of one type",
                    &profile->slowest_lines);
    }
}

static void print_advice(const AdviceEvent *advice)
{
    Label change =
        text_label("%s %s", flag_for(advice->key).text, setting_text_of_value(advice->value).text);
    double high = advice->speedup_high;
    printf("  %-24s %-8s", change.text, doctor_outcome(advice).text);
    if (isfinite(high)) {
        printf(" (%.2f to %.2f)", advice->speedup_low, high);
    } else {
        printf(" (%.2f, measured once)", advice->speedup);
    }
    if (advice->changes_numbers) {
        fputs("; changes the numbers", stdout);
    }
    if (advice->one_off_seconds > 0) {
        printf("; costs %s once", text_duration(advice->one_off_seconds).text);
    }
    if (advice->repaid_after_steps.value > 0) {
        printf(", repaid after %s steps", text_count(advice->repaid_after_steps.value).text);
    }
    putchar('\n');
}

static void print_findings(const ProfileEvent *profile, const DoctorEvent *findings)
{
    print_profile(profile);
    for (int i = 0; i < findings->scaling.count; i++) {
        printf("%s  %s\n", i ? "" : "\nWhat holds the ranks back:\n",
               text_shown(findings->scaling.items[i]).text);
    }
    puts("\nWhat each change does to an epoch's speed (99% intervals):");
    for (int i = 0; i < findings->advice.count; i++) {
        print_advice(&findings->advice.items[i]);
    }
    for (int i = 0; i < findings->notes.count; i++) {
        printf("Note: %s.\n", text_shown(findings->notes.items[i]).text);
    }
}

static void print_warnings_as_json(const TextList *warnings)
{
    for (int i = 0; i < warnings->count; i++) {
        Event notice = event_notice("warning", warnings->items[i]);
        cli_print(&notice);
    }
}

static void print_findings_as_json(const ProfileEvent *profile, const DoctorEvent *findings)
{
    cli_print(&(Event){EVENT_PROFILE, .profile = *profile});
    for (int i = 0; i < findings->advice.count; i++) {
        const AdviceEvent *advice = &findings->advice.items[i];
        cli_print(advice->gain ? &(Event){EVENT_ADVICE, .advice = *advice}
                               : &(Event){EVENT_TRIAL, .trial = *advice});
    }
    print_warnings_as_json(&findings->scaling);
    print_warnings_as_json(&findings->notes);
}

/* The `gpu` event, or NULL. Taken straight after the trials, while any throttling still holds. */
static Event *read_gauges(const Device *device)
{
    Nvml *nvml = *device->bus_id ? nvml_open(device->bus_id) : NULL;
    Event *gauges = nvml ? nvml_read(nvml) : NULL;
    nvml_close(nvml);
    return gauges;
}

static void add_bottleneck(ProfileEvent *profile, const EpochEstimate *epoch,
                           const CeilingsEvent *ceilings, const Device *device)
{
    double validation_share = epoch->val_seconds / epoch->seconds;
    Event *gauges = read_gauges(device);
    Bottleneck bottleneck =
        bottleneck_find(profile, validation_share, gauges ? &gauges->gpu : NULL, ceilings);
    event_free(gauges);
    schema_set_text(&profile->bound, bottleneck.bound);
    schema_set_text(&profile->evidence, bottleneck.evidence.text);
    profile->validation_share = some_number(validation_share);
    profile->ceiling_flops_per_s = some_number(ceilings->flops_per_s);
    profile->ceiling_bytes_per_s = some_number(ceilings->bytes_per_s);
}

static bool examine(const Arguments *arguments, Engine *engine, double budget, Error *error)
{
    double started = clock_now();
    Event *ceilings = trial_ceilings(engine, error);
    Event *profile =
        ceilings ? workbench_profile(arguments, engine, fmin(1, PROFILE_SHARE * budget), error)
                 : NULL;
    Event *findings =
        profile ? doctor_examine_after(engine, budget, clock_now() - started, error) : NULL;
    bool examined = findings != NULL;
    if (examined) {
        add_bottleneck(&profile->profile, &findings->doctor.epoch, &ceilings->ceilings,
                       &engine->backend->device);
        profile->profile.slowest = slowest_layers(&profile->profile, SHOWN_PARTS);
        profile->profile.slowest_lines = slowest_lines(&profile->profile, SHOWN_PARTS);
        cli_clear_progress();
        (arguments->json ? print_findings_as_json : print_findings)(&profile->profile,
                                                                    &findings->doctor);
    }
    event_free(ceilings);
    event_free(profile);
    event_free(findings);
    return examined;
}

static void print_bar(double value, double largest, const char *remark)
{
    printf(" %14s  %-*.*s %s\n", text_measure(value).text, BAR_WIDTH,
           largest > 0 ? (int)ceil(BAR_WIDTH * value / largest) : 0,
           "########################################", remark);
}

static void print_batch_sweep(const BatchSweepEvent *sweep)
{
    double largest = 0;
    for (int i = 0; i < sweep->points.count; i++) {
        largest = fmax(largest, sweep->points.items[i].samples_per_s);
    }
    printf("%10s %14s\n", "batch_size", "samples_per_s");
    for (int i = 0; i < sweep->points.count; i++) {
        const BatchPoint *point = &sweep->points.items[i];
        printf("%10lld", (long long)point->batch_size);
        print_bar(point->samples_per_s, largest, text_bytes((double)point->memory_bytes).text);
    }
    if (*sweep->note) {
        printf("Stopped: %s.\n", sweep->note);
    }
}

static void print_rate_sweep(const RateSweepEvent *sweep)
{
    double largest = 0;
    for (int i = 0; i < sweep->points.count; i++) {
        largest = fmax(largest, sweep->points.items[i].loss);
    }
    printf("%10s %14s\n", "lr", "loss");
    for (int i = 0; i < sweep->points.count; i++) {
        printf("%10.2g", sweep->points.items[i].lr);
        print_bar(sweep->points.items[i].loss, largest, "");
    }
    if (sweep->suggestion.is_present) {
        printf("Try --lr %g, a tenth of the rate at which the loss was lowest.\n%s\n",
               sweep->suggestion.value, sweep->trust);
    }
}

static bool consult(const Arguments *arguments, Engine *engine, Error *error)
{
    double budget = DEFAULT_BUDGET_SECONDS;
    const char *swept = arguments->options[OPTION_SWEEP];
    if (!arguments_number(arguments, OPTION_BUDGET, 0.01, 1e6, &budget, error)) {
        return false;
    }
    if (!swept) {
        return examine(arguments, engine, budget, error);
    }

    bool by_rate = text_same_name(swept, "lr");
    if (!by_rate && !text_same_name(swept, "batch_size")) {
        return error_input(error, "--sweep must be batch_size or lr, not '%s'", swept);
    }
    Event *sweep = (by_rate ? sweep_learning_rate : sweep_batch_size)(engine, budget, error);
    if (!sweep) {
        return false;
    }
    cli_clear_progress();
    if (arguments->json) {
        cli_print(sweep);
    } else if (by_rate) {
        print_rate_sweep(&sweep->lr_sweep);
    } else {
        print_batch_sweep(&sweep->batch_sweep);
    }
    event_free(sweep);
    return true;
}

int command_doctor(const Arguments *arguments)
{
    return workbench_run(arguments, consult);
}
