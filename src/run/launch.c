/* Opens the job and claims the folder. */
#include "run/launch.h"

#include "base/builtin.h"
#include "run/stored_task.h"
#include <sys/time.h>

void launch_notice(void *listener, const char *text)
{
    Event notice = event_notice("warning", text);
    event_list_add(&((Launch *)listener)->notices, &notice);
}

/* A safetensors file is eight bytes of length, and then JSON. */
static bool holds_something_else(const char *path)
{
    MappedFile file;
    Error ignored;
    bool differs = file_map(&file, path, &ignored) && file.size > 0 &&
                   (file.size <= sizeof(uint64_t) || file.data[sizeof(uint64_t)] != '{');
    file_unmap(&file);
    return differs;
}

bool launch_begin(Launch *launch, const LaunchRequest *request, Error *error)
{
    *launch = (Launch){.folder.lock = -1,

                       .insist_on_gpu = request->insist_on_gpu};
    launch->plan = (TrainerPlan){
        .set_up = launch_set_up, .context = launch, .script = &launch->script, .last_step = -1};
    if (request->weights) {
        launch->weights = published_names_weights(request->weights)
                              ? path_format("%s", request->weights)
                              : path_absolute(request->weights);
    }
    if (!request->save_weights) {
        return true;
    }

    if (holds_something_else(request->save_weights)) {
        return error_input(error,
                           "--save-weights would overwrite %s, which is not a safetensors file",
                           request->save_weights);
    }

    /* Better to learn now than after the last epoch. */
    NewFile trial;
    launch->save_weights = path_absolute(request->save_weights);
    bool writable = new_file_open(&trial, request->save_weights, error);
    new_file_abandon(&trial);
    return writable || error_within(error, "--save-weights");
}

/* The oldest that has all that the run needs, as far as is known before the data is read. An older
 * release would pass over these settings, and go on with other numbers. */
static int first_format(const Job *job)
{
    const Settings *settings = &job->settings;
    static const char *const extensions[] = {
        "beta2",     "epsilon",           "label_smoothing", "ema",
        "keep_best", "freeze_statistics", "split",           "group",
        "fold",      "target_transform",  "resized_crop",    "cutout"};
    bool is_extended = *job->published.text || settings->lora > 0 || *settings->no_decay ||
                       settings->optimizer == OPTIMIZER_MUON || settings->loss == LOSS_SMOOTH_L1;
    for (int i = 0; i < COUNT_OF(extensions); i++) {
        is_extended |= settings_given(settings, extensions[i]);
    }
    if (is_extended) {
        return RUN_FORMAT_EXTENDED;
    }
    return job->torch ? RUN_FORMAT_TORCH : RUN_FORMAT_WHOLE;
}

static RunDescription *describe(const Launch *launch)
{
    struct timeval now;
    gettimeofday(&now, NULL);
    char host[256];
    host_name(host);

    const Job *job = &launch->job;
    RunDescription description = {
        .format = first_format(job),
        .name = launch->folder.name,
        .created = (double)now.tv_sec + 1e-6 * (double)now.tv_usec,
        .host = host,
        .model = job->model_name,
        .published = *job->published.text ? job->published.text : NULL,
        .dataset = job->dataset_source.text,
        .loss_is_firm = job->loss_is_firm,
        .weights = launch->weights.text,
        .save_weights = launch->save_weights.text,
        .settings = settings_to_json(&job->settings),
    };
    RunDescription *copy = schema_clone(&description_schema, &description);
    json_decref(description.settings);
    return copy;
}

bool launch_store(const Job *job, const RunDescription *description, const char *folder,
                  Error *error)
{
    return file_write(path_join(folder, RUN_MODEL).text, job->document.source,
                      job->document.source_size, error) &&
           (!job->torch ||
            archive_save(&job->torch->archive, path_join(folder, MODEL_TORCH_FILE).text, error)) &&
           schema_save(&description_schema, description, path_join(folder, RUN_DESCRIPTION).text,
                       error);
}

bool launch_claim_folder(Launch *launch, const LaunchRequest *request, Error *error)
{
    const Job *job = &launch->job;
    RunFolder *folder = &launch->folder;
    bool claimed = folder_create(folder, request->run_dir, request->name, job->model_name, error);
    if (!claimed && error->kind == ERROR_INPUT) {
        return false;
    }
    launch->description = describe(launch);
    if (!text_equal(launch->description->dataset, job->dataset_source.text)) {
        launch_notice(launch, "the dataset's path is not plain UTF-8 text, which run.json cannot "
                              "hold, so this run cannot be resumed");
    }

    claimed =
        claimed && launch_store(job, launch->description, folder_file(folder, "").text, error);
    if (!claimed) {
        folder_reword(folder, error->text, sizeof error->text);
        folder_discard(folder);
        folder->path.text[0] = '\0';
        error_add_context(error, "training without a run folder, so with no log or checkpoints");
        launch_notice(launch, error->text);
    }
    return true;
}

bool launch_new(Launch *launch, const LaunchRequest *request, Error *error)
{
    if (!launch_begin(launch, request, error) ||
        !job_open(&launch->job, request->model, request->dataset, &request->flags, error)) {
        return false;
    }
    launch->is_first_start = true;
    launch->stated = builtin_model_meant(request->model) ? request->flags : launch->job.settings;
    return launch_claim_folder(launch, request, error);
}

bool launch_open_stored_job(Job *job, const RunInfo *run, Error *error)
{
    const RunDescription *description = run->description;
    *job = (Job){.loss_is_firm = description->loss_is_firm,
                 .context_is_firm = true,
                 .published = path_format("%s", text_or_empty(description->published)),
                 .kept_files = path_join(run->path.text, RUN_MODEL_FILES)};
    Task task;
    stored_task_read(description->task, &task); /* a run that never began has none */
    for (int i = 0; i < task_input_count(&task); i++) {
        job->vocabularies[i] = task_input(&task, i).ids;
    }
    TEXT_COPY(job->model_name, description->model);
    text_make_printable(job->model_name);
    job->dataset_source = path_format("%s", description->dataset);
    return model_open(&job->document, path_join(run->path.text, RUN_MODEL).text, error) &&
           model_open_torch(&job->torch, &job->document,
                            path_join(run->path.text, MODEL_TORCH_FILE).text, error) &&
           (settings_from_json(&job->settings, description->settings, error) ||
            error_within(error, "%s/" RUN_DESCRIPTION, run->path.text));
}

void launch_free(Launch *launch)
{
    job_free(&launch->job);
    block_free(&launch->frozen.memory);
    folder_release(&launch->folder);
    schema_free(&description_schema, launch->description);
    event_list_free(&launch->notices);
    event_list_free(&launch->script);
    schema_free(&epoch_schema, launch->last_epoch);
    schema_free(&epoch_schema, launch->best_epoch);
}
