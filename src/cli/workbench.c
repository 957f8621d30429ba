#include "cli/workbench.h"

#include "diagnose/trial.h"
#include "engine/estimate.h"

int workbench_run(const Arguments *arguments,
                  bool (*work)(const Arguments *arguments, Engine *engine, Error *error))
{
    Job *job = NEW(Job);
    Engine *engine = NEW(Engine);
    Progress progress = cli_progress();
    Error error;

    bool done =
        job_open(job, arguments->words[0], arguments->words[1], &arguments->flags, &error) &&
        engine_open(engine, job, progress, ENGINE_INSISTS, &error) &&
        job_load(job, progress, false, &error) &&
        (arguments->lists[LIST_COUNT - 1] || estimate_check_room(engine, &error)) &&
        engine_load(engine, arguments->options[OPTION_WEIGHTS], &error) &&
        work(arguments, engine, &error);

    cli_clear_progress();
    engine_close(engine);
    job_free(job);
    free(engine);
    free(job);
    return done ? STATUS_DONE : cli_fail(&error);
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
