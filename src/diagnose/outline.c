#include "diagnose/outline.h"

#include "backend/devices.h"
#include "train/estimate.h"

json_t *outline_gpus(void)
{
    GpuSurvey *survey = NEW(GpuSurvey);
    devices_survey(survey);
    json_t *names = json_array();
    for (int i = 0; i < survey->count; i++) {
        Phrase name;
        TEXT_FORMAT(name.text, "%s, %s free", survey->gpus[i].name,
                    text_bytes((double)survey->gpus[i].free_bytes).text);
        json_array_append_new(names, record_make_text(name.text));
    }
    json_t *record = json_pack("{ssso}", "event", "gpus", "names", names);
    record_set_text(record, "why_none", survey->count == 0 ? survey->why_none.text : "");
    free(survey);
    return record;
}

static void describe_job(const Job *job, json_t *record)
{
    const Dataset *dataset = &job->dataset;
    record_set_text(record, "input", shape_label(dataset->task.input).text);
    record_set_text(record, "target", shape_label(dataset->task.target).text);
    record_set_integer(record, "classes", dataset->task.classes);
    record_set_integer(record, "train_samples", dataset->train.count);
    record_set_integer(record, "val_samples", dataset->validation.count);
    record_set_integer(record, "params", job->model.parameter_count);
    record_set_number(record, "flops", model_flops(&job->model));
    record_set_number(record, "memory_bytes", (double)estimate_memory(job, dataset));
    json_object_set(record, "report", dataset->report);
}

json_t *outline_job(const char *model, const char *dataset, const Settings *flags)
{
    json_t *record = record_new("outline");
    Job job;
    Error error;
    bool opened = job_open(&job, model, dataset, flags, &error);
    if (opened && job_load(&job, (Progress){0}, true, &error)) {
        describe_job(&job, record);
    } else {
        record_set_text(record, "problem", error.text);
        record_set_text(record, "reason", error.brief);
        record_set_flag(record, "not_fetched", error.kind == ERROR_NOT_FETCHED);
    }
    if (opened) {
        job_free(&job);
    }
    return record;
}
