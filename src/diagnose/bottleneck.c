#include "diagnose/bottleneck.h"

#include <math.h>

#define VALIDATION_SHARE 0.35
#define COMMUNICATION_SHARE 0.3
#define DATA_SHARE 0.35
#define IDLE_SHARE 0.3
/* A step that would take less than this share of its time at the ceilings is not bound by them. */
#define BUSY_SHARE 0.25
/* Operations for each byte, above which a layer is taken to be bound by arithmetic when no
 * ceilings have been measured. */
#define USUAL_BALANCE 10.0

typedef struct {
    double arithmetic_ms; /* spent in layers that are bound by arithmetic */
    double memory_ms;
    double ideal_ms; /* all layers, at the ceilings */
    double flops;
    double memory_bytes;
} Totals;

static Totals add_layers(const ProfileEvent *profile, const CeilingsEvent *ceilings)
{
    double flops_per_s = ceilings ? ceilings->flops_per_s : NAN;
    double bytes_per_s = ceilings ? ceilings->bytes_per_s : NAN;
    double balance = ceilings ? flops_per_s / bytes_per_s : USUAL_BALANCE;

    Totals totals = {0};
    for (int i = 0; i < profile->layers.count; i++) {
        const LayerProfile *layer = &profile->layers.items[i];
        if (layer->is_communication) {
            continue;
        }
        double flops = layer->flops;
        double bytes = layer->bytes;
        double milliseconds = layer->ms;
        /* Bytes that move faster than memory allows came from a cache, and set no bound. */
        double memory_ms = 1000 * bytes / bytes_per_s;
        bool cached = memory_ms > milliseconds;
        bool by_memory = flops < balance * bytes && !(cached && flops > bytes);
        *(by_memory ? &totals.memory_ms : &totals.arithmetic_ms) += milliseconds;
        totals.ideal_ms += by_memory ? fmin(memory_ms, milliseconds) : 1000 * flops / flops_per_s;
        totals.flops += flops;
        totals.memory_bytes += by_memory ? bytes : 0;
    }
    return totals;
}

static bool judge_device(const GpuEvent *gpu, Bottleneck *bottleneck)
{
    double clock = integer_or_nan(gpu->megahertz);
    double limit = integer_or_nan(gpu->megahertz_limit);
    if (gpu->throttled_by.count > 0 && !(clock / limit > 0.85)) {
        bottleneck->bound = "a throttled device";
        TEXT_FORMAT(bottleneck->evidence.text, "%s holds the clock at %.0f of %.0f MHz",
                    gpu->throttled_by.items[0], clock, limit);
    } else if (gpu->other_processes.value > 0) {
        bottleneck->bound = "a shared device";
        TEXT_FORMAT(bottleneck->evidence.text, "other processes on this GPU: %lld",
                    (long long)gpu->other_processes.value);
    }
    return bottleneck->bound != NULL;
}

/* Steps that are timed op by op may wait longer for the other ranks than the rest do. */
static double communication_share(const ProfileEvent *profile)
{
    double timed_ms = 0;
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        timed_ms += profile->phases.ms[phase].value;
    }
    return profile->phases.ms[PHASE_COMMUNICATION].value / fmax(profile->step_ms, timed_ms);
}

static bool judge_shares(const ProfileEvent *profile, double validating, Bottleneck *bottleneck)
{
    double step_ms = profile->step_ms;
    double communicating = communication_share(profile);
    double gathering = profile->phases.ms[PHASE_DATA].value / step_ms;
    double idle = 1 - profile->device_ms / step_ms;
    if (validating > VALIDATION_SHARE) {
        bottleneck->bound = "validation";
        TEXT_FORMAT(bottleneck->evidence.text, "it takes %.0f%% of each epoch", 100 * validating);
    } else if (communicating > COMMUNICATION_SHARE) {
        bottleneck->bound = "communication";
        TEXT_FORMAT(
            bottleneck->evidence.text,
            "summing over %lld ranks, and waiting for the slowest, takes %.0f%% of the step",
            (long long)profile->ranks.value, 100 * communicating);
    } else if (gathering > DATA_SHARE) {
        bottleneck->bound = "data";
        TEXT_FORMAT(bottleneck->evidence.text, "gathering the batch takes %.0f%% of the step",
                    100 * gathering);
    } else if (idle > IDLE_SHARE) {
        bottleneck->bound = "overhead";
        TEXT_FORMAT(bottleneck->evidence.text, "the device waits for %.0f%% of the step",
                    100 * idle);
    }
    return bottleneck->bound != NULL;
}

static Label share_of_time(double share)
{
    return share > 0.995 ? text_label("all the time")
                         : text_label("%.0f%% of the time", 100 * share);
}

Bottleneck bottleneck_find(const ProfileEvent *profile, double validation_share,
                           const GpuEvent *gpu, const CeilingsEvent *ceilings)
{
    Bottleneck bottleneck = {0};
    if ((gpu && judge_device(gpu, &bottleneck)) ||
        judge_shares(profile, validation_share, &bottleneck)) {
        return bottleneck;
    }

    Totals totals = add_layers(profile, ceilings);
    double step_ms = profile->step_ms;
    double timed_ms = totals.arithmetic_ms + totals.memory_ms;
    double flops_per_s = 1000 * totals.flops / step_ms;
    bool is_shared = profile->ranks.is_present;
    const char *for_each = is_shared ? " on each rank" : "";
    char *evidence = bottleneck.evidence.text;
    size_t size = sizeof bottleneck.evidence.text;

    if (totals.ideal_ms < BUSY_SHARE * step_ms) {
        bottleneck.bound = "overhead";
        text_format(evidence, size,
                    "at this device's ceilings the work would take %.0f%% of the step; a batch of "
                    "%lld%s is too little",
                    100 * totals.ideal_ms / step_ms,
                    (long long)(is_shared ? profile->rank_batch_size.value : profile->batch_size),
                    for_each);
    } else if (totals.memory_ms > totals.arithmetic_ms) {
        bottleneck.bound = "memory traffic";
        text_format(evidence, size, "%s goes to layers that wait for memory, which moves %s/s",
                    share_of_time(totals.memory_ms / timed_ms).text,
                    text_bytes(1000 * totals.memory_bytes / totals.memory_ms).text);
    } else {
        bottleneck.bound = "arithmetic";
        text_format(evidence, size, "%s goes to products; the step does %sFLOP/s%s",
                    share_of_time(totals.arithmetic_ms / timed_ms).text,
                    text_scaled(flops_per_s).text, for_each);
        if (ceilings) {
            text_append(evidence, size, ", %.0f%% of the ceiling",
                        100 * flops_per_s / ceilings->flops_per_s);
        }
        if (ceilings && flops_per_s > ceilings->flops_per_s) {
            text_append(evidence, size,
                        " (over 100%%, as an algorithm saves some of the counted operations, or "
                        "the device was busier when the ceiling was measured)");
        }
    }
    return bottleneck;
}
