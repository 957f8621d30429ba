#include "search/lanes.h"

#include "backend/cpu/cpu.h"

/* Rough figures: they only tell a model that needs several cores from one that does not. */
#define CORE_FLOPS_PER_SECOND 2e10
#define STEP_FLOPS_PER_THREAD 2e7
#define PROCESS_BYTES 1e8

/* A run gets the threads that it needs to end within this share of the budget. */
#define BUDGET_SHARE 0.2

static int threads_needed(const Survey *survey, int cores, double budget)
{
    const Settings *settings = &survey->settings;
    double batch = (double)smaller(settings->batch_size, survey->train_samples);
    double samples = settings->steps > 0 ? (double)settings->steps * batch
                                         : (double)settings->epochs * (double)survey->train_samples;
    double wanted = ceil(samples * survey->flops / CORE_FLOPS_PER_SECOND / (BUDGET_SHARE * budget));
    double usable = floor(batch * survey->flops / STEP_FLOPS_PER_THREAD);
    return (int)fmax(fmin(fmin(wanted, usable), cores), 1);
}

Lanes lanes_plan(const Survey *survey, double budget, double runs)
{
    int64_t threads = survey->settings.threads;
    int cores = (int)(threads > 0 ? threads : smaller(cpu_cores_allowed(), MAX_THREADS));
    Lanes lanes = {.count = survey->gpus.count, .gpus = survey->gpus};
    if (lanes.count == 0) {
        double room = (double)memory_available() / (survey->memory_bytes + PROCESS_BYTES);
        int wanted = cores / threads_needed(survey, cores, budget);
        lanes.count = (int)fmin(wanted, room);
    }
    lanes.count = (int)fmax(fmin(lanes.count, runs), 1);
    lanes.threads = (int)larger(cores / lanes.count, 1);
    return lanes;
}

static Label device_of(const Lanes *lanes, int lane)
{
    return lanes->gpus.count > 0 ? text_label("cuda:%d", lanes->gpus.indices[lane])
                                 : text_label("cpu");
}

bool lanes_assign(const Lanes *lanes, int lane, Settings *flags, Error *error)
{
    settings_unset(flags, setting_find("devices", NULL));
    return settings_set_named(flags, "device", device_of(lanes, lane).text, error) &&
           settings_set_named(flags, "threads", text_label("%d", lanes->threads).text, error);
}

Label lanes_describe(const Lanes *lanes)
{
    if (lanes->gpus.count > 0) {
        return lanes->count > 1 ? text_label("%d GPUs", lanes->count) : device_of(lanes, 0);
    }
    return text_label("cpu, %d at a time", lanes->count);
}
