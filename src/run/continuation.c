/* `train --continue`: one command line that starts a run, and after that resumes it. */
#include "run/launch.h"

static bool is_same_job(const Job *job, const RunInfo *run, Error *error)
{
    const RunDescription *first = run->description;
    return (text_equal(job->model_name, first->model) &&
            text_equal(job->dataset_source.text, first->dataset)) ||
           error_input(error, "--continue: %s is a run of %s on %s, and this is %s on %s",
                       run->name, first->model, first->dataset, job->model_name,
                       job->dataset_source.text);
}

/* Leaves those of the flags that the run did not begin with, and those that say where it runs. */
static bool find_new_flags(const Job *job, const RunInfo *run, Settings *flags, Error *error)
{
    Settings first;
    if (!settings_from_json(&first, run->description->settings, error)) {
        return false;
    }
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        if (!launch_may_change(setting) && !settings_differ(&job->settings, &first, setting)) {
            settings_unset(flags, setting);
        }
    }
    return true;
}

static void notice_outdated_flags(Launch *launch, const Settings *given, const Settings *counted)
{
    const Settings *present = &launch->job.settings;
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        bool is_passed_over =
            settings_is_given(given, setting) && !settings_is_given(counted, setting);
        bool can_change = setting->live || text_equal(setting->name, "steps");
        if (is_passed_over && can_change && settings_differ(given, present, setting)) {
            launch_notice(launch,
                          path_format("%s is as the run began, so its later value of %s stands; "
                                      "'nntui resume' or 'nntui set' would change that",
                                      flag_for(setting->name).text,
                                      settings_text(present, setting).text)
                              .text);
        }
    }
}

bool launch_continue(Launch *launch, const LaunchRequest *request, Error *error)
{
    *launch = (Launch){.folder.lock = -1};
    if (!request->name && !request->run_dir) {
        return error_input(error, "--continue needs --name or --run-dir, to know the run by");
    }
    Path folder = request->run_dir ? path_format("%s", request->run_dir)
                                   : path_join(runs_home().text, request->name);
    if (!file_exists(path_join(folder.text, RUN_DESCRIPTION).text)) {
        return launch_new(launch, request, error);
    }

    RunInfo run;
    if (!run_find(&run, folder.text, error)) {
        return false;
    }
    Job *job = NEW(Job);
    LaunchRequest resumption = *request;
    resumption.earlier_run = folder.text;
    resumption.weights = NULL;
    bool goes_on = job_open(job, request->model, request->dataset, &request->flags, error) &&
                   is_same_job(job, &run, error) &&
                   find_new_flags(job, &run, &resumption.flags, error);
    job_free(job);
    free(job);
    run_info_free(&run);
    if (!goes_on || !launch_resume(launch, &resumption, error)) {
        return false;
    }
    notice_outdated_flags(launch, &request->flags, &resumption.flags);
    return true;
}
