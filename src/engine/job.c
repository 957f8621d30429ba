/* Fits an opened job's model to its dataset. */
#include "engine/job.h"

#include "engine/foresight.h"
#include "engine/id_check.h"
#include "model/treatment.h"

#include <string.h>

/* A list from the model's `train:` is never one name, even where a column or a layer is called
 * what its items spell together. A closing comma says so. */
static void keep_as_list(const Job *job, const char *key, char *text, size_t size)
{
    const YamlNode *node = yaml_get(yaml_get(job->document.root, "train"), key);
    SettingText joined;
    if (node && node->count > 1 && yaml_join(node, true, joined.text, sizeof joined.text) &&
        text_equal(joined.text, text)) {
        text_append(text, size, ",");
    }
}

InputList job_inputs(const Job *job)
{
    if (job->torch) {
        return job->torch->signature.inputs;
    }
    return job->document.root ? model_inputs(&job->document) : (InputList){.count = 0};
}

DataRequest job_data_request(const Job *job, Progress progress)
{
    const Settings *settings = &job->settings;
    DataOptions options = settings->data;
    keep_as_list(job, "target", options.target, sizeof options.target);
    keep_as_list(job, "ignore", options.ignore, sizeof options.ignore);
    keep_as_list(job, "categorical", options.categorical, sizeof options.categorical);
    DataRequest request = {
        .name = job->dataset_source.text,
        .options = options,
        .crop_is_given = settings_given(settings, "crop"),
        .resized_crop_is_given = settings_given(settings, "resized_crop"),
        .cutout_is_given = settings_given(settings, "cutout"),
        .validation_share = settings_given(settings, "val_split") ? settings->val_split : -1,
        .seed = (uint32_t)settings->seed,
        .shuffle = settings->shuffle,
        .loss = (Loss)settings->loss,
        .loss_is_firm = job->loss_is_firm,
        .images = yaml_get(job->document.root, "images"),
        .has_no_model = !job->document.root,
        .inputs = job_inputs(job),
        .output_rank = job->torch ? type_of_batch(SCALAR_FLOAT, job->torch->output).rank - 1 : 0,
        .progress = progress,
    };
    job_ask_for_text(job, &request);
    return request;
}

/* A PyTorch model with a single output says more about its loss than the data does. */
static bool follow_single_output(Job *job, const Dataset *dataset, Error *error)
{
    int classes = dataset->task.classes;
    if (!job->torch || job->torch->output.channels != 1 || job->settings.loss != LOSS_AUTO ||
        classes == 0) {
        return true;
    }
    job->settings.loss = LOSS_BCE;
    return classes == 2 ||
           error_input(
               error,
               "the model gives one number, but the targets of %s look like %d classes; give "
               "--loss mse if they are values, or --loss cross_entropy for a new last layer",
               dataset->name, classes);
}

static void settle_loss(Job *job, const Dataset *dataset, Loss for_values, const Progress *progress)
{
    Loss wanted = (Loss)job->settings.loss;
    int classes = dataset->task.classes;
    bool suits = classes > 0 ? wanted == LOSS_CROSS_ENTROPY || (wanted == LOSS_BCE && classes == 2)
                             : wanted == LOSS_MSE || wanted == LOSS_MAE || wanted == LOSS_SMOOTH_L1;
    if (job->loss_is_firm || (dataset->has_labels ? wanted == LOSS_BCE : suits)) {
        return;
    }
    job->settings.loss = classes > 0           ? LOSS_CROSS_ENTROPY
                         : dataset->has_labels ? LOSS_BCE
                                               : for_values;
    if (wanted != LOSS_AUTO) {
        progress_notice(progress, "the loss is %s, which suits %s, in place of %s's usual %s",
                        loss_names[job->settings.loss], dataset->name, job->model_name,
                        loss_names[wanted]);
    }
}

/* scikit-learn's rule: samples / (classes * the class's samples). */
static void balance_classes(const Dataset *dataset, float *weights)
{
    int classes = dataset->task.classes;
    int64_t *counts = dataset_count_classes(dataset, dataset->train);
    double total = 0;
    for (int i = 0; i < classes; i++) {
        total += (double)counts[i];
    }
    for (int i = 0; i < classes; i++) {
        weights[i] = counts[i] > 0 ? (float)(total / ((double)classes * (double)counts[i])) : 1;
    }
    free(counts);
}

static bool weigh_classes(Job *job, const Dataset *dataset, Error *error)
{
    int classes = dataset->task.classes;
    SettingText list;
    TEXT_COPY(list.text, job->settings.class_weights);
    if (!*list.text) {
        return true;
    }
    if (classes == 0 || dataset->task.is_text) {
        return error_input(error, "class_weights needs classes, but the targets of %s are %s",
                           dataset->name, classes == 0 ? "values" : "tokens");
    }
    job->class_weights = memory_new((size_t)classes, sizeof(float));
    if (text_same_name(list.text, "balanced")) {
        balance_classes(dataset, job->class_weights);
        return true;
    }

    int count = 0;
    char *rest = NULL;
    for (char *word = strtok_r(list.text, "[], ", &rest); word;
         word = strtok_r(NULL, "[], ", &rest), count++) {
        double weight = 0;
        if (!text_to_number(word, &weight) || weight < 0 || weight > 1e30) {
            return error_input(
                error, "class_weights must be 'balanced' or numbers from 0 up, not '%.60s'", word);
        }
        job->class_weights[smaller(count, classes - 1)] = (float)weight;
    }
    return count == classes ||
           error_input(error, "class_weights lists %d weights, but %s has %d classes", count,
                       dataset->name, classes);
}

/* Under the first rules, null was a word and every comma or space ended a layer's name. */
static void read_by_first_rules(Job *job, SettingText *freeze)
{
    yaml_read_null_as_text(&job->document);
    for (char *space = strchr(freeze->text, ' '); space; space = strchr(space, ' ')) {
        *space = ',';
    }
    TEXT_APPEND(freeze->text, ",");
}

static void notice_spare_outputs(const Job *job, const Dataset *dataset, const Progress *progress)
{
    int outputs = model_output(&job->model).channels;
    bool has_vocabulary = dataset->task.is_text || *job->published.text;
    if (!has_vocabulary && job->model.objective.one_hot && outputs > dataset->task.classes) {
        progress_notice(progress,
                        "the model has %s outputs for the %s classes of %s; where one past those "
                        "is the largest, the prediction is wrong, and is called by its number, as "
                        "in '%s'",
                        text_count(outputs).text, text_count(dataset->task.classes).text,
                        dataset->name, dataset_spare_name(dataset->task.classes).text);
    }
}

/* Back in Python, the weights expect what they were trained on. */
static void notice_preparation(const Job *job, const Dataset *dataset, const Progress *progress)
{
    if (!job->torch) {
        return;
    }
    const char *remedy = "in Python the weights will need the same, and an ONNX export includes it";
    if (json_object_get(dataset->preparation, "table")) {
        progress_notice(
            progress,
            "the model sees %s with its numbers standardised and its categories one-hot%s; %s",
            dataset->name,
            dataset->standardised_targets > 0 ? ", and must give a standardised target" : "",
            remedy);
    } else if (dataset->parts[PART_TRAIN].inputs[0].scaled) {
        const StoredValues *pixels = dataset->parts[PART_TRAIN].inputs;
        progress_notice(progress, "the model sees the bytes of %s as numbers from %.3g to %.3g; %s",
                        dataset->name, pixels->shift[0],
                        pixels->shift[0] + UINT8_MAX * pixels->scale[0], remedy);
    }
}

double job_lora_alpha(const Job *job)
{
    const Settings *settings = &job->settings;
    return settings->lora_alpha > 0 ? settings->lora_alpha : 2 * (double)settings->lora;
}

bool job_build(Job *job, const Dataset *dataset, const Progress *progress, Error *error)
{
    Loss for_values = LOSS_MSE;
    if (!follow_single_output(job, dataset, error) || !job_value_loss(job, &for_values, error) ||
        !job_follow_sample_count(job, dataset, error)) {
        return false;
    }
    settle_loss(job, dataset, for_values, progress);
    SettingText freeze;
    TEXT_COPY(freeze.text, job->settings.freeze);
    keep_as_list(job, "freeze", freeze.text, sizeof freeze.text);
    if (dataset->by_first_rules) {
        read_by_first_rules(job, &freeze);
    }
    SettingText no_decay;
    TEXT_COPY(no_decay.text, job->settings.no_decay);
    keep_as_list(job, "no_decay", no_decay.text, sizeof no_decay.text);
    ModelRequest request = {
        .task = dataset->task,
        .loss = (Loss)job->settings.loss,
        .smooth_l1_beta = job->settings.smooth_l1_beta,
        .freeze = freeze.text,
        .no_decay = no_decay.text,
        .lora_rank = (int)job->settings.lora,
        .lora_alpha = job_lora_alpha(job),
        .is_for_inference = job->is_for_inference,
        .dataset = dataset->name,
        .largest_label = *dataset->largest_label ? dataset->largest_label : NULL,
    };
    for (int i = 0; i < MAX_INPUTS; i++) {
        request.largest_ids[i] = *dataset->largest_ids[i] ? dataset->largest_ids[i] : NULL;
        request.vocabularies[i] = job->vocabularies[i];
    }
    if (!(job->torch ? model_build_torch(&job->model, job->torch, &request, error)
                     : model_build(&job->model, &job->document, &request, error)) ||
        !weigh_classes(job, dataset, error)) {
        return false;
    }
    if (job->settings.freeze_statistics) {
        treatment_freeze_statistics(&job->model);
    }
    if (!ids_check(&job->model, job->torch, dataset, progress, error)) {
        return false;
    }
    if (dataset->task.is_text && dataset->train.count > 0) {
        foresight_notice(&job->model);
    }
    for (int i = 0; i < job->model.notice_count; i++) {
        progress_notice(progress, "%s", job->model.notices[i].text);
    }
    if (job->settings.lora_alpha > 0 && job->settings.lora == 0) {
        progress_notice(progress, "lora_alpha does nothing without lora");
    }
    Loss loss = (Loss)job->settings.loss;
    if (job->settings.label_smoothing > 0 && loss != LOSS_CROSS_ENTROPY && loss != LOSS_BCE) {
        progress_notice(progress, "label_smoothing does nothing with the loss %s",
                        loss_names[loss]);
    }
    notice_spare_outputs(job, dataset, progress);
    notice_preparation(job, dataset, progress);
    return true;
}

bool job_load(Job *job, Progress progress, bool outline_only, Error *error)
{
    if (!job_open_tokenizer_for_data(job, &progress, error)) {
        return false;
    }
    DataRequest request = job_data_request(job, progress);
    request.outline_only = outline_only;
    return dataset_load(&job->dataset, &request, error) &&
           job_build(job, &job->dataset, &progress, error);
}

void job_free(Job *job)
{
    yaml_close(&job->document);
    torch_close(job->torch);
    job->torch = NULL;
    dataset_free(&job->dataset);
    tokenizer_close(job->tokenizer);
    job->tokenizer = NULL;
    model_free(&job->model);
    block_free(&job->parameters);
    free(job->class_weights);
    job->class_weights = NULL;
}
