/* The slow part of starting a run, which the training thread does before its loop. */
#include "run/cross_validation.h"
#include "run/launch.h"
#include "run/model_files.h"
#include "run/stored_task.h"

#include "base/checksum.h"
#include "engine/crew.h"
#include "engine/environment.h"
#include "engine/estimate.h"
#include "engine/fine_tuning.h"
#include "engine/remedy.h"
#include "model/frozen.h"
#include "score/basis.h"
#include "train/insight.h"

#include <string.h>
#include <zlib.h>

enum {
    CHECKED_FLOATS = 1 << 18 /* at a time */
};

static bool check_data(Launch *launch, Error *error)
{
    const Dataset *dataset = &launch->job.dataset;
    DataFingerprint now = {dataset_fingerprint(dataset), dataset->train.count,
                           dataset->validation.count};
    DataFingerprint *earlier = launch->description->fingerprint;
    bool same = !launch->checks_data || (earlier && fingerprints_match(earlier, &now));
    if (!same) {
        int64_t before = earlier ? earlier->train_samples : 0;
        Label cause =
            before == dataset->train.count
                ? text_label("its values differ")
                : text_label("it had %s training samples, and has %s", text_count(before).text,
                             text_count(dataset->train.count).text);
        error_set(error, ERROR_INPUT, "the dataset %s has changed since the run began: %s",
                  launch->job.dataset_source.text, cause.text);
    }
    schema_free(&fingerprint_schema, earlier);
    launch->description->fingerprint = schema_clone(&fingerprint_schema, &now);
    return same;
}

/* Bit-for-bit repeats hold for one machine, build and thread count. */
static void warn_of_changes(const Launch *launch, const Engine *engine, const json_t *environment)
{
    const json_t *earlier = launch->description->environment;
    const char *device = engine->backend->device.is_gpu ? "cuda" : "cpu";
    static const char *const keys[] = {"build", "processor", "cpu_kernels",
                                       "gpu",   "libraries", "ranks"};
    Phrase changes = {""};
    for (int i = 0; earlier && i < COUNT_OF(keys); i++) {
        const json_t *before = json_object_get(earlier, keys[i]);
        const json_t *now = json_object_get(environment, keys[i]);
        if (before && now && !json_equal(before, now)) {
            TEXT_APPEND(changes.text, "%s%s", *changes.text ? ", " : "", keys[i]);
        }
    }
    if (earlier && !text_starts_with(text_or_empty(launch->description->device), device)) {
        TEXT_APPEND(changes.text, "%sdevice", *changes.text ? ", " : "");
    }
    if (*changes.text && engine->settings->mode == MODE_DETERMINISTIC) {
        progress_notice(&engine->progress,
                        "this will not match the original bit for bit; what differs: %s",
                        changes.text);
    }
    int64_t cores = record_integer(environment, "cores_allowed");
    if (earlier && engine->settings->threads > cores && engine->backend->device.uses_host_threads) {
        progress_notice(&engine->progress,
                        "the run keeps its %lld threads, though only %lld cores are allowed here; "
                        "--threads changes that",
                        (long long)engine->settings->threads, (long long)cores);
    }
}

/* Of the parameters and then the statistics, as the device holds them. A published model's adapters
 * come from the seed, and are left out. */
static bool checksum_weights(const Launch *launch, Engine *engine, uLong *checksum, Error *error)
{
    const ParameterStore *store = &launch->job.model.store;
    Backend *backend = engine->backend;
    Block piece;
    int64_t room = larger(CHECKED_FLOATS, store->statistic_floats);
    bool read = block_allocate(&piece, (size_t)room * sizeof(float), "checking the weights", error);
    int64_t start =
        store->adapter_count > 0 && !*launch->weights.text ? store->trainable_floats : 0;
    for (int64_t first = start; read && first < store->parameter_floats; first += room) {
        Range floats = {first, smaller(first + room, store->parameter_floats)};
        read = backend->calls->read_parameters(backend, floats, piece.data, error);
        *checksum = crc32_z(*checksum, piece.data, (size_t)(floats.end - first) * sizeof(float));
    }
    read = read && backend->calls->read_state(backend, STATE_STATISTICS, piece.data, error);
    if (read) {
        *checksum = crc32_z(*checksum, piece.data, (size_t)store->statistic_floats * sizeof(float));
    }
    block_free(&piece);
    return read;
}

/* The values count, not the file, which may have been saved anew with the same ones. */
static bool check_weights(Launch *launch, Engine *engine, Error *error)
{
    const Job *job = &launch->job;
    bool is_given = *launch->weights.text;
    if (!is_given && (job->awaits_checkpoint || !job_starts_from_published(job))) {
        return true;
    }
    uLong checksum = 0;
    if (!checksum_weights(launch, engine, &checksum, error)) {
        return false;
    }
    OptionalInteger earlier = launch->description->weights_crc32;
    bool same = !earlier.is_present || earlier.value == (int64_t)checksum;
    launch->description->weights_crc32 = some_integer((int64_t)checksum);
    return same || error_input(error, "the starting weights, %s, have changed since the run began",
                               is_given ? launch->weights.text : job->published.text);
}

/* A run keeps the format that it began with, so the release that began it can still open it. */
static bool take_frozen(Launch *launch, Engine *engine, Error *error)
{
    FrozenCopy *frozen = &launch->frozen;
    if (!frozen_copy_take(frozen, engine, error)) {
        return false;
    }
    if (frozen->values && !launch->resumes) {
        launch->description->format = larger(launch->description->format, RUN_FORMAT_FROZEN_APART);
    }
    frozen->is_apart = frozen->values && launch->description->format >= RUN_FORMAT_FROZEN_APART;
    if (frozen->is_apart && *launch->checkpoint.path.text) {
        frozen->checksum = file_checksum(folder_file(&launch->folder, FROZEN_FILE).text);
    }
    return true;
}

static bool restore(Launch *launch, Engine *engine, Error *error)
{
    if (!*launch->checkpoint.path.text) {
        return true;
    }
    if (launch->checkpoint.position.cursor > launch->job.dataset.train.count) {
        return error_input(error, "%s is past the end of the dataset",
                           launch->checkpoint.path.text);
    }
    Snapshot *snapshot =
        checkpoint_read(&launch->checkpoint, &launch->job.model, &launch->frozen, error);
    if (snapshot) {
        snapshot->settings = *engine->settings;
    }
    bool restored = snapshot && snapshot_restore(engine, snapshot, error) &&
                    frozen_copy_restore(&launch->frozen, engine, error);
    snapshot_free(snapshot);
    return restored;
}

/* The caller frees `settings` and `environment`. */
static Circumstances circumstances_of(const Engine *engine)
{
    const Device *device = &engine->backend->device;
    return (Circumstances){
        .device = device->id,
        .device_name = device->name,
        .bus_id = device->is_gpu ? device->bus_id : NULL,
        .why_no_gpu = device->is_gpu ? NULL : device->why_no_gpu,
        .ranks = engine_rank_count(engine),
        .mode = mode_names[engine->settings->mode],
        .precision = precision_names[engine->settings->precision],
        .settings = settings_to_json(engine->settings),
        .environment = environment_describe(engine->backend),
    };
}

static void add_start(EventList *opening, const Launch *launch, const Circumstances *circumstances)
{
    const Job *job = &launch->job;
    StartEvent start = {
        .format = launch->description->format,
        .name = launch->folder.name,
        .model = job->model_name,
        .dataset = job->dataset.name,
        .synthetic = job->dataset.synthetic,
        .params = job->model.store.weight_count,
        .train_samples = job->dataset.train.count,
        .val_samples = job->dataset.validation.count,
        .basis = launch->description->basis,
        .run_dir = launch->folder.path.text,
        .circumstances = *circumstances,
    };
    if (job->dataset.task.is_text) {
        start.context = some_integer(task_context(&job->dataset.task));
    }
    event_list_add(opening, &(Event){EVENT_START, .start = start});
}

static void add_resume(EventList *opening, const Launch *launch, const Position *position,
                       const Circumstances *circumstances)
{
    ResumeEvent resume = {
        .from = {.step = position->steps, .branch = launch->plan.branch, .edits = position->edits},
        .path = launch->checkpoint.path.text,
        .circumstances = *circumstances,
    };
    event_list_add(opening, &(Event){EVENT_RESUME, .resume = resume});
}

static void add_layers(EventList *opening, const Model *model)
{
    Event *outline = event_new(EVENT_LAYERS);
    outline->layers.layers = insight_outline(model);
    event_list_add(opening, outline);
    event_free(outline);
}

/* Takes ownership of `value`. */
static void replace(json_t **member, json_t *value)
{
    json_decref(*member);
    *member = value;
}

static void find_score_basis(Launch *launch)
{
    const Dataset *dataset = &launch->job.dataset;
    ScoreBasis *basis = &launch->description->basis;
    schema_release(&score_basis_schema, basis);
    *basis = score_basis(&launch->job.model, dataset, dataset->train, dataset->validation);
}

/* Records what only became known now. A run that has a checkpoint keeps its first description. */
static void complete_description(Launch *launch, const Engine *engine,
                                 const Circumstances *circumstances)
{
    const Job *job = &launch->job;
    RunDescription *description = launch->description;
    if (*launch->checkpoint.path.text || !*launch->folder.path.text) {
        return;
    }
    schema_set_text(&description->device, circumstances->device);
    replace(&description->settings, settings_to_json(engine->settings));
    replace(&description->environment, json_deep_copy(circumstances->environment));
    replace(&description->preparation, json_deep_copy(job->dataset.preparation));
    replace(&description->task, stored_task_write(&job->dataset.task));

    Error error;
    if (!schema_save(&description_schema, description,
                     folder_file(&launch->folder, RUN_DESCRIPTION).text, &error)) {
        folder_reword(&launch->folder, error.text, sizeof error.text);
        progress_notice(&engine->progress, "%s", error.text);
    }
}

/* Data is prepared as it was when the run began, whatever this version would make of it. */
bool launch_load_data(Job *job, const json_t *preparation, Progress progress, Error *error)
{
    if (!job_open_tokenizer_for_data(job, &progress, error)) {
        return false;
    }
    DataRequest request = job_data_request(job, progress);
    request.preparation = preparation;
    bool loaded = dataset_load(&job->dataset, &request, error) &&
                  job_build(job, &job->dataset, &progress, error);
    if (!loaded && !preparation) {
        remedy_offer(job, progress, error);
    }
    return loaded;
}

/* The run notes a repository's commit, so that a replay starts from the same weights. */
static bool pin_weights(Launch *launch, const Progress *progress, Error *error)
{
    FoundWeights found;
    if (!published_names_weights(launch->weights.text)) {
        return true;
    }
    if (!published_find_weights(launch->weights.text, &found, progress, error)) {
        return false;
    }
    launch->weights = found.source;
    schema_set_text(&launch->description->weights, found.source.text);
    return true;
}

static bool choose_settings(const Launch *launch, Engine *engine, Error *error)
{
    return !launch->is_first_start ||
           fine_tuning_choose(engine, launch->weights.text, &launch->stated, error);
}

static bool check_replayed_precision(const Launch *launch, const Device *device, int precision,
                                     Error *error)
{
    bool is_named = precision >= 0 && precision != PRECISION_AUTO;
    return !is_named || device_has_precision(device, (Precision)precision) ||
           error_input(error,
                       "a replay keeps the run's precision, and %s lacks %s; replay it on a "
                       "device that has that, or train it further here with 'nntui resume %s "
                       "--device %s'",
                       device->name, precision_names[precision], launch->stored_run.text,
                       device->id);
}

/* That which it starts in, and those that its edits bring. */
static bool check_replayed_precisions(const Launch *launch, const Device *device, Error *error)
{
    bool has_all =
        check_replayed_precision(launch, device, (int)launch->job.settings.precision, error);
    for (int i = 0; has_all && i < launch->script.count; i++) {
        const EditEvent *edit = &launch->script.items[i]->edit;
        if (text_equal(edit->key, "precision")) {
            int precision =
                text_find_name(precision_names, setting_text_of_value(edit->value).text);
            has_all = check_replayed_precision(launch, device, precision, error);
        }
    }
    return has_all;
}

/* A stored run brings its device along, so its user may not know that it can be changed. */
static void suggest_cpu(Error *error)
{
    if (error->kind == ERROR_INPUT && !strstr(error->text, "--device cpu")) {
        TEXT_APPEND(error->text, "; for the CPU, give --device cpu");
    }
}

/* Its device is `auto`, which was a GPU and is now the CPU; and no flag asked for the precision. */
static bool has_lost_its_gpu(const Launch *launch, const Device *device)
{
    const Settings *settings = &launch->job.settings;
    return !device->is_gpu && text_equal(settings->device, "auto") &&
           *launch->checkpoint.path.text &&
           settings->precision == launch->checkpoint.settings.precision &&
           !device_has_precision(device, (Precision)settings->precision);
}

/* The engine's own advice is for a new run. */
static bool open_engine(Launch *launch, Engine *engine, Progress progress, Error *error)
{
    unsigned flags = (launch->insist_on_gpu ? ENGINE_INSISTS : 0) |
                     (launch->adapts_precision ? ENGINE_ADAPTS : 0);
    bool is_open = engine_open(engine, &launch->job, progress, flags, error);
    if (!*launch->stored_run.text) {
        return is_open;
    }
    if (!engine->backend) {
        suggest_cpu(error);
        return false;
    }
    const Device *device = &engine->backend->device;
    if (has_lost_its_gpu(launch, device)) {
        return error_input(error,
                           "the run is in %s, which %s lacks, and no GPU is in use; give --device "
                           "cpu to go on in %s",
                           precision_names[launch->job.settings.precision], device->name,
                           precision_names[device_usual_precision(device)]);
    }
    return (launch->resumes || check_replayed_precisions(launch, device, error)) && is_open;
}

static bool load(Launch *launch, Engine *engine, Progress progress, Error *error)
{
    if (!crew_gather(&launch->job, launch->stored_run.text, error) ||
        !open_engine(launch, engine, progress, error) ||
        !launch_load_data(&launch->job, launch->description->preparation, progress, error) ||
        !check_data(launch, error) || !crew_compare(engine, error) ||
        !progress_report(&progress, "preparing the model", 0, error)) {
        return false;
    }
    if (!estimate_check_room(engine, error) || !pin_weights(launch, &progress, error)) {
        return false;
    }
    return engine_load(engine, *launch->weights.text ? launch->weights.text : NULL, error) &&
           take_frozen(launch, engine, error) && check_weights(launch, engine, error) &&
           restore(launch, engine, error) && choose_settings(launch, engine, error) &&
           crew_form(engine, error);
}

static void explain_single_values(const Engine *engine)
{
    const Model *model = &engine->job->model;
    int64_t samples = engine->job->dataset.train.count;
    int64_t batch = engine->settings->batch_size;
    int ranks = engine_rank_count(engine);
    bool is_always = batch < 2 * (int64_t)ranks;
    bool is_ever = is_always || (samples - 1) % batch + 1 < 2 * (int64_t)ranks;
    for (int i = 0; i < model->graph.node_count && is_ever; i++) {
        const Node *node = &model->graph.nodes[i];
        const Layer *layer = &model->layers[node->layer];
        bool has_running_statistics = !node_uses_batch(node, false);
        if (node_uses_batch(node, true) && has_running_statistics &&
            shape_rows(node->inputs[0]->shape) == 1) {
            progress_notice(&engine->progress,
                            "%s has one sample%s, and batchnorm layer '%s' cannot take statistics "
                            "over one value; "
                            "it uses its running statistics there",
                            is_always ? "each batch" : "each epoch's last batch",
                            ranks > 1 ? " on some ranks" : "", layer->name);
            return;
        }
    }
}

/* Counting a large subset is slow, and its first samples nearly always hold every class. */
static bool starts_with_every_class(const Dataset *dataset, Subset subset)
{
    const int64_t samples_per_class = 1000;
    subset.count = (uint32_t)smaller(subset.count, samples_per_class * dataset->task.classes);
    int64_t *counts = dataset_count_classes(dataset, subset);
    bool has_all = true;
    for (int label = 0; label < dataset->task.classes; label++) {
        has_all &= counts[label] > 0;
    }
    free(counts);
    return has_all;
}

static void warn_of_unvalidated_classes(const Engine *engine)
{
    const Dataset *dataset = &engine->job->dataset;
    if (dataset->task.classes == 0 || dataset->task.is_text || *engine->job->published.text ||
        dataset->validation.count == 0 || starts_with_every_class(dataset, dataset->validation)) {
        return;
    }
    int64_t *trained = dataset_count_classes(dataset, dataset->train);
    int64_t *validated = dataset_count_classes(dataset, dataset->validation);
    int missing = 0;
    int example = 0;
    for (int label = 0; label < dataset->task.classes; label++) {
        if (trained[label] > 0 && validated[label] == 0) {
            example = label;
            missing++;
        }
    }
    free(trained);
    free(validated);
    if (missing > 0) {
        progress_notice(&engine->progress,
                        "validation has no sample of %d of the %d classes, such as '%s'; a larger "
                        "--val-split may help",
                        missing, dataset->task.classes, dataset_class_name(dataset, example));
    }
}

static void warn_of_no_best(const Engine *engine)
{
    if (engine->settings->keep_best && engine->job->dataset.validation.count == 0) {
        progress_notice(
            &engine->progress,
            "with nothing to validate on, keep_best cannot choose: the last weights are "
            "kept, which may have overfitted; give a --val-split, or fewer --epochs");
    }
}

bool launch_set_up(void *context, Engine *engine, Progress progress, EventList *opening,
                   Error *error)
{
    Launch *launch = context;
    bool wants_folds = cross_validation_is_due(launch);
    Event *folds = wants_folds ? cross_validate(launch, &progress, error) : NULL;
    if ((wants_folds && !folds) || !load(launch, engine, progress, error)) {
        event_free(folds);
        return false;
    }
    if (launch->job.dataset.task.is_text) {
        launch->description->format = larger(launch->description->format, RUN_FORMAT_EXTENDED);
    }
    model_files_keep(&launch->folder, &launch->job, &progress);
    explain_single_values(engine);
    warn_of_unvalidated_classes(engine);
    warn_of_no_best(engine);

    Circumstances circumstances = circumstances_of(engine);
    record_set_integer(circumstances.environment, "ranks", engine_rank_count(engine));
    warn_of_changes(launch, engine, circumstances.environment);
    find_score_basis(launch);
    complete_description(launch, engine, &circumstances);

    add_start(opening, launch, &circumstances);
    if (launch->resumes) {
        add_resume(opening, launch, &engine->position, &circumstances);
    }
    if (folds) {
        event_list_add(opening, folds);
        event_free(folds);
    }
    add_layers(opening, &launch->job.model);
    json_decref(circumstances.settings);
    json_decref(circumstances.environment);
    return true;
}
