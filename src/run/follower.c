#include "run/follower.h"

#include "base/status.h"
#include "engine/crew.h"
#include "engine/estimate.h"

typedef struct {
    Briefing briefing;
    RunInfo stored; /* its description is NULL for a new run */
    Job job;
    Engine engine;
} Follower;

static bool check_settings(const Settings *own, const Settings *leaders, Error *error)
{
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        bool is_given = settings_is_given(own, setting) || settings_is_given(leaders, setting);
        if (is_given && !text_equal(setting->name, "device") &&
            settings_differ(own, leaders, setting)) {
            return error_input(error, "it has other settings: %s is %s, and rank 0's is %s",
                               setting->name, settings_text(own, setting).text,
                               settings_text(leaders, setting).text);
        }
    }
    return true;
}

/* A rank may be given a device of its own. */
static bool open_job(Follower *follower, const LaunchRequest *request, Error *error)
{
    Job *job = &follower->job;
    const Briefing *briefing = &follower->briefing;
    bool opened = *briefing->stored_run.text
                      ? run_find(&follower->stored, briefing->stored_run.text, error) &&
                            launch_open_stored_job(job, &follower->stored, error)
                      : job_open(job, request->model, request->dataset, &request->flags, error) &&
                            check_settings(&job->settings, &briefing->settings, error);
    job->settings = briefing->settings;
    if (settings_given(&request->flags, "device")) {
        TEXT_COPY(job->settings.device, request->flags.device);
    }
    job->awaits_checkpoint = true; /* as good as one, rank 0's state will replace its weights */
    return opened;
}

static bool load_job(Follower *follower, Ranks *ranks, const LaunchRequest *request, Error *error)
{
    if (!open_job(follower, request, error)) {
        return false;
    }
    follower->job.ranks = ranks;
    const RunDescription *stored = follower->stored.description;
    Progress progress = {.fallback = crew_note_fallback, .listener = &follower->engine};
    return engine_open(&follower->engine, &follower->job, progress, ENGINE_INSISTS, error) &&
           launch_load_data(&follower->job, stored ? stored->preparation : NULL, progress, error);
}

/* A mistake that every rank meets, such as a mistyped file, ends the run as quietly as on one. */
static void serve(Follower *follower, Ranks *ranks, const LaunchRequest *request)
{
    Engine *engine = &follower->engine;
    Error error;
    if (!ranks_broadcast(ranks, &follower->briefing, sizeof follower->briefing, &error)) {
        return;
    }
    if (!load_job(follower, ranks, request, &error)) {
        crew_decline(ranks, &error);
        return;
    }
    if (crew_compare(engine, &error) && estimate_check_room(engine, &error) &&
        engine_load(engine, NULL, &error) && crew_form(engine, &error)) {
        crew_follow(engine, &error);
    }
    if (error.kind != ERROR_CANCELLED) {
        ranks_give_up(ranks, &error);
    }
}

int follower_run(Ranks *ranks, const LaunchRequest *request)
{
    Follower *follower = NEW(Follower);
    serve(follower, ranks, request);
    engine_close(&follower->engine);
    job_free(&follower->job);
    run_info_free(&follower->stored);
    free(follower);

    /* Rank 0 tells the cause, and a launcher would end it early over another rank's status. */
    ranks_leave(ranks, STATUS_DONE);
    return STATUS_DONE;
}
