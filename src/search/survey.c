#include "search/survey.h"

#include "engine/estimate.h"
#include "engine/remedy.h"
#include "run/child.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    Survey survey;
    Error error;
    bool succeeded;
} SurveyReport;

static bool choose_gpus(const Settings *settings, GpuList *gpus, Error *error)
{
    const char *named = strchr(settings->device, ':') ? settings->device : settings->devices;
    if (text_equal(settings->device, "cpu")) {
        return !*settings->devices ||
               error_input(error, "--devices names GPUs, so it cannot go with --device cpu");
    }
    if (*named) {
        return gpu_list_parse(named, gpus, error) && gpu_list_settle(gpus, error);
    }
    GpuSurvey found;
    devices_survey(&found);
    if (found.count > 0) {
        *gpus = gpu_list_of_free(&found);
        return true;
    }
    return (!found.present && text_equal(settings->device, "auto")) ||
           error_input(error, "cannot use a GPU: %s. To search on the CPU, use --device cpu",
                       found.why_none.text);
}

static double highest_dropout_rate(const Model *model)
{
    double highest = 0;
    for (int i = 0; i < model->graph.node_count; i++) {
        const Node *node = &model->graph.nodes[i];
        highest = node->op == &op_dropout ? fmax(highest, node->attributes.rate) : highest;
    }
    return highest;
}

static bool survey_job(Survey *survey, Job *job, Progress progress, Error *error)
{
    if (!remedy_load_job(job, progress, true, error)) {
        return false;
    }
    if (job->dataset.validation.count == 0) {
        return error_input(error, "candidates are ranked by their validation loss, and there is no "
                                  "sample to validate on; give a larger --val-split");
    }
    *survey = (Survey){.settings = job->settings,
                       .train_samples = job->dataset.train.count,
                       .flops = model_flops(&job->model),
                       .memory_bytes = (double)estimate_memory(job, &job->dataset),
                       .dropout_rate = highest_dropout_rate(&job->model)};
    return choose_gpus(&job->settings, &survey->gpus, error);
}

bool survey_take(Survey *survey, const LaunchRequest *request, Progress progress, Error *error)
{
    SurveyReport *report =
        mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (report == MAP_FAILED) {
        return error_failed(error, "cannot share memory with a process: %m");
    }
    error_set(&report->error, ERROR_FAILED, "the process that read the dataset was killed");
    pid_t child = child_fork(SIGKILL, &report->error);
    if (child == 0) {
        Job *job = NEW(Job);
        report->succeeded =
            job_open(job, request->model, request->dataset, &request->flags, &report->error) &&
            survey_job(&report->survey, job, progress, &report->error);
        _exit(0);
    }
    if (child > 0) {
        waitpid(child, NULL, 0);
    }
    bool succeeded = report->succeeded;
    *survey = report->survey;
    *error = report->error;
    munmap(report, sizeof *report);
    return succeeded;
}
