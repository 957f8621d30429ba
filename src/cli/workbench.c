#include "cli/workbench.h"

#include "diagnose/trial.h"
#include "engine/crew.h"
#include "engine/estimate.h"
#include "engine/remedy.h"
#include "run/follower.h"

static bool load(const Arguments *arguments, Job *job, Engine *engine, Error *error)
{
    Progress progress = cli_progress();
    bool tries_other_batches = arguments->lists[text_find_name(list_names, "batch_size")];
    return crew_gather(job, "", error) &&
           engine_open(engine, job, progress, ENGINE_INSISTS, error) &&
           remedy_load_job(job, progress, false, error) && crew_compare(engine, error) &&
           (tries_other_batches || estimate_check_room(engine, error)) &&
           engine_load(engine, arguments->options[OPTION_WEIGHTS], error) &&
           crew_form(engine, error);
}

int workbench_run(const Arguments *arguments,
                  bool (*work)(const Arguments *arguments, Engine *engine, Error *error))
{
    Error error;
    Ranks *ranks = NULL;
    if (!ranks_join(&ranks, &error)) {
        return cli_fail(&error);
    }
    LaunchRequest request = {arguments->words[0], arguments->words[1], .flags = arguments->flags};
    if (ranks_own(ranks) > 0) {
        return follower_run(ranks, &request);
    }

    Job *job = NEW(Job);
    Engine *engine = NEW(Engine);
    bool opened = job_open(job, request.model, request.dataset, &request.flags, &error);
    job->ranks = ranks;
    bool done = opened && load(arguments, job, engine, &error) && work(arguments, engine, &error);

    cli_clear_progress();
    engine_close(engine);
    ranks = job->ranks;
    job_free(job);
    free(engine);
    free(job);
    int status = done ? STATUS_DONE : cli_fail(&error);
    ranks_leave(ranks, status);
    return status;
}

Event *workbench_profile(const Arguments *arguments, Engine *engine, double seconds, Error *error)
{
    const char *path = arguments->options[OPTION_TRACE];
    json_t *trace = path ? json_object() : NULL;
    Event *profile = trial_profile(engine, seconds, trace, error);
    if (profile && path && !record_save(trace, path, error)) {
        event_free(profile);
        profile = NULL;
    }
    json_decref(trace);
    return profile;
}
