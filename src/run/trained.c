#include "run/trained.h"

#include "base/builtin.h"
#include "engine/model_name.h"
#include "model/weights.h"
#include "run/launch.h"
#include "run/stored_task.h"

#include <string.h>

static bool find_checkpoint(Trained *trained, const Story *story, const TrainedRequest *request,
                            Error *error)
{
    const char *folder = trained->run.path.text;
    const char *which = request->checkpoint;
    if (which && !text_same_name(which, "last") && !text_same_name(which, "best")) {
        return error_input(error, "--checkpoint must be last or best, not '%s'", which);
    }
    CheckpointInfo *found = &trained->checkpoint;
    bool best = which && text_same_name(which, "best");
    if (!checkpoint_find(folder, story, best, found, &request->progress, error)) {
        return false;
    }
    CheckpointInfo better;
    if (!which && (settings_keep_best(&found->settings) || !*found->path.text) &&
        checkpoint_find(folder, story, true, &better, &request->progress, error) &&
        *better.path.text) {
        *found = better;
    }
    return *found->path.text || error_input(error, "%s has no %scheckpoint", trained->run.name,
                                            best ? "validated " : "");
}

/* How many steps a sequence or a list of ids has; 0 for any other input. */
static int length_of(TaskInput input)
{
    if (input.shape.kind == SHAPE_VECTOR) {
        return input.ids > 0 ? input.shape.channels : 0;
    }
    return input.shape.kind == SHAPE_SEQUENCE ? input.shape.height : 0;
}

/* The targets that go with other inputs, if the weights can take those at all: sequences of another
 * length, and for a model that gives an image as large as it takes, images of another size. */
static bool stretch_targets(const Task *trained, const Task *now, Shape *target)
{
    *target = trained->target;
    for (int i = task_input_count(now) - 1; i >= 0; i--) {
        TaskInput was = task_input(trained, i);
        TaskInput is = task_input(now, i);
        bool has_same_rows = trained->target.kind == was.shape.kind &&
                             trained->target.height == was.shape.height &&
                             trained->target.width == was.shape.width;
        if (was.shape.kind != is.shape.kind) {
            return false;
        }
        if (length_of(was) > 0 && length_of(is) > 0) {
            bool follows =
                target->kind == SHAPE_SEQUENCE && trained->target.height == length_of(was);
            target->height = follows ? length_of(is) : target->height;
        } else if (was.shape.kind == SHAPE_IMAGE && has_same_rows) {
            *target = shape_image(is.shape.height, is.shape.width, target->channels);
        } else if (!shape_equal(was.shape, is.shape)) {
            return false;
        }
        if (was.shape.kind != SHAPE_VECTOR && was.shape.channels != is.shape.channels) {
            return false;
        }
    }
    return true;
}

static bool has_same_inputs(const Task *a, const Task *b)
{
    bool same = true;
    for (int i = 0; i < task_input_count(a); i++) {
        same &= shape_equal(task_input(a, i).shape, task_input(b, i).shape);
    }
    return same;
}

static bool have_same_parameters(const ParameterStore *a, const ParameterStore *b)
{
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++) {
        same = memcmp(a->parameters[i].dimensions, b->parameters[i].dimensions,
                      sizeof a->parameters[i].dimensions) == 0;
    }
    return same;
}

/* The caller frees the model, which is empty if it could not be built. */
static Model try_model(Job *job, Task task)
{
    Dataset outline = {.task = task, .by_first_rules = job->dataset.by_first_rules};
    Error ignored;
    job_build(job, &outline, &(Progress){0}, &ignored);
    Model model = job->model;
    job->model = (Model){0};
    free(job->class_weights);
    job->class_weights = NULL;
    return model;
}

/* Ids that are too large have a message of their own, so both are tried with the run's. */
static bool weights_fit(Job *job, const Task *trained, Task now)
{
    for (int i = 0; i < task_input_count(&now); i++) {
        task_set_input(&now, i, (TaskInput){task_input(&now, i).shape, task_input(trained, i).ids});
    }
    Model before = try_model(job, *trained);
    Model after = try_model(job, now);
    bool fit = after.store.count > 0 && have_same_parameters(&before.store, &after.store);
    model_free(&before);
    model_free(&after);
    return fit;
}

static bool refuse_stored_task(const RunInfo *run, Error *error)
{
    return error_input(error, "%s/" RUN_DESCRIPTION " does not say what shapes the model takes",
                       run->path.text);
}

/* The dataset's inputs, with the targets and classes that the trained model gives for them. */
static bool find_task(Trained *trained, Task *task, Error *error)
{
    const Dataset *dataset = &trained->job.dataset;
    Task stored;
    if (!stored_task_read(trained->run.description->task, &stored) ||
        stored.further_count != dataset->task.further_count) {
        return refuse_stored_task(&trained->run, error);
    }
    memcpy(stored.names, dataset->task.names, sizeof stored.names);
    *task = dataset->task;
    task->classes = stored.classes;
    task->target = stored.target;
    if (has_same_inputs(&stored, task)) {
        return true;
    }
    bool stretches = stretch_targets(&stored, &dataset->task, &task->target);
    return (stretches && weights_fit(&trained->job, &stored, *task)) ||
           error_input(error, "the model takes samples of %s, but %s has %s%s",
                       task_inputs_label(&stored).text, dataset->name,
                       task_inputs_label(&dataset->task).text,
                       stretches ? ", and the model fits only the size that it was trained on"
                                 : "");
}

/* The dataset must suit the weights, and have the targets that they were trained for. */
static bool fit_dataset(Trained *trained, bool for_prediction, Error *error)
{
    Dataset *dataset = &trained->job.dataset;
    Task task;
    if (!find_task(trained, &task, error)) {
        return false;
    }
    if (!for_prediction && (!shape_equal(task.target, dataset->task.target) ||
                            task.classes != dataset->task.classes)) {
        return error_input(
            error, "the model was trained on targets of %s with %d classes, but %s has %s with %d",
            shape_label(task.target).text, task.classes, dataset->name,
            shape_label(dataset->task.target).text, dataset->task.classes);
    }

    dataset->task = task;
    json_object_set(dataset->preparation, "classes",
                    json_object_get(trained->run.description->preparation, "classes"));
    for (Samples *samples = dataset->parts; samples < dataset->parts + PART_COUNT; samples++) {
        samples->task = task;
        if (for_prediction) {
            Block *zeros = APPEND(dataset->blocks, dataset->block_count);
            if (!block_allocate(zeros, samples_target_bytes(samples), dataset->name, error)) {
                return false;
            }
            samples->targets = zeros->data;
        }
    }
    return true;
}

static void choose_settings(Trained *trained, const TrainedRequest *request)
{
    Job *job = &trained->job;
    Settings *settings = &job->settings;
    TEXT_COPY(settings->device, "auto");
    settings->devices[0] = '\0';
    settings->mode = MODE_DEFAULT;
    settings->precision = PRECISION_AUTO;
    settings->threads = 0;
    settings->data_path = DATA_RESIDENT;
    settings->verify = true;
    if (request->dataset) {
        /* Another file may be spelled differently; what its columns mean is in the preparation. */
        job->dataset_source = builtin_dataset_source(request->dataset);
        DataOptions options = {0};
        TEXT_COPY(options.tokenizer, settings->data.tokenizer);
        settings->data = options;
        settings->class_weights[0] = '\0';
    }
    settings_override(settings, &request->flags);
    job->loss_is_firm = true;
}

/* A run's table is read by its recipe, whatever these flags say. */
static void notice_idle_flags(const Trained *trained, const TrainedRequest *request)
{
    static const char *const in_recipe[] = {"target", "target_transform", "task",
                                            "window", "ignore",           "categorical"};
    const char *target = dataset_target_name(&trained->job.dataset, 0);
    Settings stored = settings_default();
    Error ignored;
    settings_from_json(&stored, trained->run.description->settings, &ignored);
    if (target && !*stored.data.target) {
        TEXT_COPY(stored.data.target, target);
    }
    for (int i = 0; target && i < COUNT_OF(in_recipe); i++) {
        const Setting *setting = setting_find(in_recipe[i], NULL);
        if (settings_is_given(&request->flags, setting) &&
            settings_differ(&request->flags, &stored, setting)) {
            progress_notice(&request->progress,
                            "%s has no effect here: the run reads a table as it did in training, "
                            "and predicts '%s'",
                            flag_for(setting->name).text, text_shown(stored.data.target).text);
        }
    }
}

static bool open_job(Trained *trained, const TrainedRequest *request, Error *error)
{
    if (!run_find(&trained->run, request->run, error)) {
        return false;
    }
    Story story = story_read(trained->run.path.text);
    bool found = request->weights || find_checkpoint(trained, &story, request, error);
    story_free(&story);
    if (!found || !launch_open_stored_job(&trained->job, &trained->run, error)) {
        return false;
    }
    static const char *const parts_of_model[] = {"lora", "lora_alpha", "tokenizer"};
    for (int i = 0; i < COUNT_OF(parts_of_model); i++) {
        if (settings_given(&request->flags, parts_of_model[i])) {
            return error_input(error,
                               "%s belongs to the model that the run trained, so it cannot "
                               "be given here",
                               flag_for(parts_of_model[i]).text);
        }
    }
    choose_settings(trained, request);
    return true;
}

static DataRequest stored_request(const Trained *trained, Progress progress)
{
    DataRequest data = job_data_request(&trained->job, progress);
    data.preparation = trained->run.description->preparation;
    return data;
}

static Path checkpoint_weights(const Trained *trained)
{
    return path_join(trained->checkpoint.path.text, CHECKPOINT_WEIGHTS);
}

/* A run wins over a model of the same name. */
static bool names_model(const char *name)
{
    RunInfo run;
    Error ignored;
    if (run_find(&run, name, &ignored)) {
        run_info_free(&run);
        return false;
    }
    return builtin_find(builtin_models, name) || repository_is_meant(name) ||
           (file_exists(name) ? !file_is_folder(name) : !model_name_check(name, &ignored));
}

/* And not a mistyped path, a run that cannot be read, or data. */
static bool is_plainly_model(const char *name)
{
    bool exists =
        builtin_find(builtin_models, name) || repository_is_meant(name) || file_exists(name);
    return exists && names_model(name) && !dataset_looks_like_data(name) &&
           !file_exists(path_join(runs_home().text, name).text);
}

static bool build_run(Trained *trained, const TrainedRequest *request, Error *error)
{
    Job *job = &trained->job;
    if (!open_job(trained, request, error) ||
        !job_open_tokenizer_for_data(job, &request->progress, error)) {
        return false;
    }
    DataRequest data = stored_request(trained, request->progress);
    data.is_other_data = request->dataset != NULL;
    data.for_prediction = request->for_prediction;
    data.keep = request->keep;
    data.validation_share = request->dataset ? 0 : data.validation_share;
    if (!engine_open(&trained->engine, job, request->progress, 0, error) ||
        !dataset_load(&job->dataset, &data, error) ||
        !fit_dataset(trained, request->for_prediction, error)) {
        return false;
    }
    notice_idle_flags(trained, request);
    return job_build(job, &job->dataset, &request->progress, error);
}

/* The data is split and prepared as `train` would do it. */
static bool build_model(Trained *trained, const TrainedRequest *request, Error *error)
{
    Job *job = &trained->job;
    return job_open(job, request->run, request->dataset, &request->flags, error) &&
           engine_open(&trained->engine, job, request->progress, 0, error) &&
           job_load(job, request->progress, false, error);
}

/* Training would draw a last layer of another size afresh, but its scores would mean nothing. */
static bool load_file(Trained *trained, const TrainedRequest *request, Error *error)
{
    const Model *model = &trained->job.model;
    FoundWeights found;
    if (!published_find_weights(request->weights, &found, &request->progress, error)) {
        return false;
    }
    if (weights_have_other_head(model, found.path.text)) {
        return error_input(error,
                           "%s is for another task: its last layer does not give the %d outputs "
                           "that %s needs",
                           request->weights, model_output(model).channels,
                           trained->job.dataset.name);
    }
    return engine_load(&trained->engine, found.path.text, error);
}

static bool is_fitted_to_data(const Job *job)
{
    const json_t *preparation = job->dataset.preparation;
    return json_object_get(preparation, "table") ||
           (json_object_get(preparation, "pixels") &&
            !yaml_get(yaml_get(job->document.root, "images"), "mean"));
}

/* A file of weights holds none of the preprocessing that they were trained with. */
static bool open_model_with_file(Trained *trained, const TrainedRequest *request, Error *error)
{
    static const char remedy[] = "'nntui eval RUN DATASET --weights FILE' uses a run's";
    const Dataset *dataset = &trained->job.dataset;
    if (!build_model(trained, request, error)) {
        return false;
    }
    if (!load_file(trained, request, error)) {
        if (json_object_get(dataset->preparation, "table") && file_exists(request->weights)) {
            TEXT_APPEND(error->text,
                        "; the model's shapes follow preprocessing that is fitted to %s, and %s",
                        dataset->name, remedy);
        }
        return false;
    }
    if (is_fitted_to_data(&trained->job)) {
        progress_notice(
            &request->progress,
            "warning: preprocessing%s is fitted afresh to %s, so the scores hold only if "
            "the weights were trained on that data, with these flags; %s",
            dataset->standardised_targets > 0 ? ", with the target's scale," : "", dataset->name,
            remedy);
    }
    return true;
}

bool trained_open(Trained *trained, const TrainedRequest *request, Error *error)
{
    if (!request->weights && is_plainly_model(request->run)) {
        return error_input(error,
                           "there is no run called '%s', which names a model; give a run that "
                           "trained it ('nntui runs' lists them)%s",
                           request->run, request->for_prediction ? "" : ", or --weights FILE");
    }
    if (!request->weights) {
        return build_run(trained, request, error) &&
               engine_load(&trained->engine, checkpoint_weights(trained).text, error);
    }
    if (request->checkpoint) {
        return error_input(error, "--weights and --checkpoint both say which weights to use");
    }
    return names_model(request->run)
               ? open_model_with_file(trained, request, error)
               : build_run(trained, request, error) && load_file(trained, request, error);
}

static bool read_weights(Trained *trained, const Progress *progress, Error *error)
{
    const Model *model = &trained->job.model;
    size_t floats = (size_t)(model->store.parameter_floats + model->store.statistic_floats);
    if (!block_allocate(&trained->memory, floats * sizeof(float), "the model's weights", error)) {
        return false;
    }
    float *start = trained->memory.data;
    trained->weights = (Weights){start, .statistics = start + model->store.parameter_floats};
    return weights_start(model, checkpoint_weights(trained).text,
                         (uint32_t)trained->job.settings.seed, trained->weights, progress, error);
}

/* The model as it was trained, without the run's data. */
static bool rebuild(Trained *trained, const Progress *progress, Error *error)
{
    Job *job = &trained->job;
    DataRequest data = stored_request(trained, *progress);
    Task task;
    if (!stored_task_read(trained->run.description->task, &task) ||
        (!json_object_get(data.preparation, "table") &&
         task_input_count(&task) != larger(data.inputs.count, 1))) {
        return refuse_stored_task(&trained->run, error);
    }
    dataset_recall(&job->dataset, &data, &task);
    job->settings.class_weights[0] = '\0';
    return job_build(job, &job->dataset, progress, error);
}

bool trained_open_on_host(Trained *trained, const TrainedRequest *request, Error *error)
{
    return open_job(trained, request, error) && rebuild(trained, &request->progress, error) &&
           read_weights(trained, &request->progress, error);
}

static bool build_run_for_text(Trained *trained, const TrainedRequest *request, Error *error)
{
    Job *job = &trained->job;
    if (request->weights) {
        return error_input(error, "--weights is for a model; a run has weights of its own");
    }
    if (!open_job(trained, request, error) || !job_check_language(job, error)) {
        return false;
    }
    job->is_for_inference = true;
    return job_open_tokenizer(job, &request->progress, error) &&
           rebuild(trained, &request->progress, error);
}

static bool build_model_for_text(Trained *trained, const TrainedRequest *request, Error *error)
{
    Job *job = &trained->job;
    if (request->checkpoint) {
        return error_input(error, "--checkpoint is for a run, and %s is a model", request->run);
    }
    if (!job_open_model(job, request->run, &request->flags, error) ||
        !job_check_language(job, error) || !job_open_tokenizer(job, &request->progress, error) ||
        !job_task_for_text(job, &job->dataset.task, error)) {
        return false;
    }
    TEXT_COPY(job->dataset.name, "the tokenizer's text");
    job->is_for_inference = true;
    if (!request->weights && !job->torch && !job_starts_from_published(job)) {
        progress_notice(&request->progress,
                        "%s has random weights; name a run that trained it, or give --weights%s",
                        job->model_name,
                        text_same_name(request->run, "gpt2")
                            ? "; the published GPT-2 is hf:openai-community/gpt2"
                            : "");
    }
    return job_build(job, &job->dataset, &request->progress, error);
}

bool trained_open_for_text(Trained *trained, const TrainedRequest *request, Error *error)
{
    Job *job = &trained->job;
    bool is_model = names_model(request->run);
    if (!(is_model ? build_model_for_text : build_run_for_text)(trained, request, error)) {
        return false;
    }
    for (int part = 0; part < PART_COUNT; part++) {
        job->dataset.parts[part].task = job->dataset.task;
    }
    Path stored = checkpoint_weights(trained);
    return engine_open(&trained->engine, job, request->progress, 0, error) &&
           engine_load(&trained->engine, is_model ? request->weights : stored.text, error);
}

bool trained_recall_scaling(Trained *trained, const Progress *progress, Error *error)
{
    DataRequest data = stored_request(trained, *progress);
    return dataset_recall_scaling(&trained->job.dataset, &data, error);
}

void trained_close(Trained *trained)
{
    block_free(&trained->memory);
    engine_close(&trained->engine);
    job_free(&trained->job);
    run_info_free(&trained->run);
}
