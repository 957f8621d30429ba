#include "diagnose/outline.h"

#include "backend/devices.h"
#include "engine/estimate.h"

#include <string.h>

Event *outline_gpus(void)
{
    GpuSurvey *survey = NEW(GpuSurvey);
    devices_survey(survey);
    Event *event = event_new(EVENT_GPUS);
    TextList *names = &event->gpus.names;
    for (int i = 0; i < survey->count; i++) {
        Phrase name;
        TEXT_FORMAT(name.text, "%s, %s free", survey->gpus[i].name,
                    text_bytes((double)survey->gpus[i].free_bytes).text);
        schema_set_text(APPEND(names->items, names->count), name.text);
    }
    schema_set_text(&event->gpus.why_none, survey->count == 0 ? survey->why_none.text : "");
    free(survey);
    return event;
}

static void describe_job(const Job *job, OutlineEvent *outline)
{
    const Dataset *dataset = &job->dataset;
    schema_set_text(&outline->input, task_inputs_label(&dataset->task).text);
    schema_set_text(&outline->target, shape_label(dataset->task.target).text);
    outline->classes = dataset->task.classes;
    outline->context = dataset->task.is_text ? task_context(&dataset->task) : 0;
    outline->train_samples = dataset->train.count;
    outline->val_samples = dataset->validation.count;
    outline->params = job->model.store.weight_count;
    outline->flops = model_flops(&job->model);
    outline->memory_bytes = (double)estimate_memory(job, dataset);
    for (size_t i = 0; i < json_array_size(dataset->report); i++) {
        schema_set_text(APPEND(outline->report.items, outline->report.count),
                        json_string_value(json_array_get(dataset->report, i)));
    }
}

/* Of a full batch, for the first of the GPUs that `devices` names. */
static int64_t first_share(const Job *job)
{
    GpuList gpus;
    Error ignored;
    bool is_shared = *job->settings.devices &&
                     gpu_list_parse(job->settings.devices, &gpus, &ignored) &&
                     gpu_list_settle(&gpus, &ignored);
    int64_t batch = smaller(job->settings.batch_size, job->dataset.train.count);
    return is_shared ? divide_up(batch, gpus.count) : batch;
}

static void describe_problem(const Error *error, OutlineEvent *outline)
{
    schema_set_text(&outline->problem, error->text);
    schema_set_text(&outline->reason, error->brief);
    outline->not_fetched = error->kind == ERROR_NOT_FETCHED;
    for (const char *rest = error->lines; *rest; rest += strspn(rest, "\n")) {
        Passage line;
        int length = (int)strcspn(rest, "\n");
        TEXT_FORMAT(line.text, "%.*s", length, rest);
        schema_set_text(APPEND(outline->report.items, outline->report.count), line.text);
        rest += length;
    }
}

Event *outline_job(const char *model, const char *dataset, const Settings *flags, Progress progress)
{
    Event *event = event_new(EVENT_OUTLINE);
    OutlineEvent *outline = &event->outline;
    Job job;
    Error error;
    bool opened = job_open(&job, model, dataset, flags, &error);
    outline->settings = opened ? settings_to_json(&job.settings) : NULL;
    if (opened && job_load(&job, progress, true, &error)) {
        job.settings.batch_size = first_share(&job);
        describe_job(&job, outline);
    } else {
        describe_problem(&error, outline);
    }
    if (opened) {
        job_free(&job);
    }
    return event;
}
