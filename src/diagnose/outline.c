#include "diagnose/outline.h"

#include "backend/devices.h"
#include "base/builtin.h"
#include "data/table_names.h"
#include "engine/estimate.h"
#include "engine/remedy.h"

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
    json_object_set_new(outline->settings, "epochs", json_integer(job->settings.epochs));
    schema_set_text(&outline->input, task_inputs_label(&dataset->task).text);
    schema_set_text(&outline->target, shape_label(dataset->task.target).text);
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

/* Its columns are listed even if it cannot be loaded, since another target may mend that. */
static void describe_table(const Job *job, OutlineEvent *outline)
{
    const Dataset *dataset = &job->dataset;
    bool is_loaded_table = dataset_target_name(dataset, 0) != NULL;
    const char *path = is_loaded_table ? dataset->paths[PART_TRAIN] : job->dataset_source.text;
    if (is_loaded_table || table_is_likely(path)) {
        outline->columns = table_peek_names(path, &job->settings.data);
        outline->target_names = json_array();
    }
    for (int i = 0; dataset_target_name(dataset, i); i++) {
        json_array_append_new(outline->target_names,
                              record_make_text(dataset_target_name(dataset, i)));
    }
}

/* A built-in that is made for something else would do worse. */
static bool suits_model_for_tables(const Job *job)
{
    return dataset_target_name(&job->dataset, 0) && job->dataset.task.input.kind == SHAPE_VECTOR &&
           builtin_find(builtin_models, job->model_name) &&
           !text_equal(job->model_name, MODEL_FOR_TABLES);
}

static void describe_remedy(Remedy remedy, OutlineEvent *outline)
{
    schema_set_text(&outline->remedy_key, remedy.setting ? remedy.setting->name : "");
    schema_set_text(&outline->remedy_value, remedy.value.text);
    schema_set_text(&outline->suited_model, text_or_empty(remedy.model));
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
        schema_set_text(&outline->suited_model,
                        suits_model_for_tables(&job) ? MODEL_FOR_TABLES : "");
    } else {
        describe_remedy(opened ? remedy_offer(&job, progress, &error) : (Remedy){0}, outline);
        describe_problem(&error, outline);
    }
    if (opened) {
        outline->classes = job.dataset.has_labels ? 2 : job.dataset.task.classes;
        describe_table(&job, outline);
        job_free(&job);
    }
    return event;
}
