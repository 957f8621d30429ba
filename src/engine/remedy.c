#include "engine/remedy.h"

#include "base/builtin.h"

enum {
    SMALLEST_SIDE = 4, /* of an image that a row is likely to hold */
    COLOURS = 3,
    SIDE_MULTIPLE = 8,
    LARGE_SIDE_MULTIPLE = 32,
    MAX_CANDIDATES = 24,
};

/* A flag, and about what it would make of the data. */
typedef struct {
    const char *key;
    Label value;
    const char *before; /* the words around it */
    const char *after;
    Task task;
} Candidate;

typedef struct {
    Candidate items[MAX_CANDIDATES]; /* the likeliest first */
    int count;
    Task task; /* as the data is read now */
} Candidates;

static bool is_table(const Dataset *dataset)
{
    return json_object_get(dataset->preparation, "table") != NULL;
}

static Task *add_candidate(Candidates *list, const char *before, const char *key, Label value,
                           const char *after)
{
    Candidate *candidate = &list->items[list->count++];
    *candidate = (Candidate){key, value, before, after, list->task};
    return &candidate->task;
}

static void add_image_shape(Candidates *list, int channels, int height, int width)
{
    add_candidate(list, "if each row is an image, give its shape, as in ", "sample_shape",
                  text_label("%d,%d,%d", channels, height, width), "")
        ->input = shape_image(height, width, channels);
}

static void add_sequence_shape(Candidates *list, int steps, int features)
{
    add_candidate(list, "if each row is a sequence, give its steps and features, as in ",
                  "sample_shape", text_label("%d,%d", steps, features), "")
        ->input = shape_sequence(steps, features);
}

static void add_window(Candidates *list, int rows)
{
    add_candidate(list, "if the rows are a series in time, ", "window", text_label("%d", rows),
                  " makes sequences of them")
        ->input = shape_sequence(rows, list->task.input.channels);
}

static void add_image_size(Candidates *list, int side)
{
    Task *task = add_candidate(list, "", "image_size", text_label("%d", side), " makes them fit");
    task->input = shape_image(side, side, task->input.channels);
    if (task->target.kind == SHAPE_IMAGE) {
        task->target = shape_image(side, side, task->target.channels);
    }
}

/* A .pt2 file says what size it takes. */
static void add_stated_sizes(Candidates *list, const InputRequest *input, bool are_rows)
{
    const int64_t *sizes = input->sizes;
    if (are_rows && input->rank == 3 && sizes[0] * sizes[1] * sizes[2] > 0) {
        add_image_shape(list, (int)sizes[0], (int)sizes[1], (int)sizes[2]);
    } else if (are_rows && input->rank == 2 && sizes[0] * sizes[1] > 0) {
        add_window(list, (int)sizes[0]);
        add_sequence_shape(list, (int)sizes[0], (int)sizes[1]);
    } else if (!are_rows && input->rank == 3 && sizes[1] > 0) {
        add_image_size(list, (int)sizes[1]);
    }
}

/* The height of the image with so many pixels that is most nearly square. */
static int squarest_height(int pixels)
{
    int height = (int)sqrt(pixels);
    while (height > 1 && pixels % height != 0) {
        height--;
    }
    return height;
}

static void add_image_shapes(Candidates *list, int values, bool are_square)
{
    for (int channels = 1; channels <= COLOURS; channels += COLOURS - 1) {
        int pixels = values / channels;
        int height = squarest_height(pixels);
        if (values % channels == 0 && height >= SMALLEST_SIDE &&
            (height * height == pixels) == are_square) {
            add_image_shape(list, channels, height, pixels / height);
        }
    }
}

static void add_readings_of_rows(Candidates *list, const Dataset *dataset)
{
    static const int windows[] = {16, 64, 4};
    int values = list->task.input.channels;
    add_image_shapes(list, values, true);
    add_image_shapes(list, values, false);
    for (int i = 0; is_table(dataset) && i < COUNT_OF(windows); i++) {
        add_window(list, windows[i]);
    }
    add_sequence_shape(list, values, 1);
}

static void add_image_sizes(Candidates *list)
{
    static const int usual[] = {28, 32, 64, 96, 128, 224, 256};
    int side = list->task.input.height;
    add_image_size(list, (int)(SIDE_MULTIPLE * divide_up(side, SIDE_MULTIPLE)));
    add_image_size(list, (int)(LARGE_SIDE_MULTIPLE * divide_up(side, LARGE_SIDE_MULTIPLE)));
    for (int i = 0; i < COUNT_OF(usual); i++) {
        add_image_size(list, usual[i]);
    }
}

static void add_other_task(Candidates *list)
{
    bool has_classes = list->task.classes > 0;
    TaskChoice other = has_classes ? TASK_REGRESSION : TASK_CLASSIFICATION;
    add_candidate(list,
                  has_classes ? "if the targets are amounts, give "
                              : "if the targets are classes, give ",
                  "task", text_label("%s", task_names[other]), "")
        ->classes = has_classes ? 0 : 2;
}

static void list_candidates(Candidates *list, const Job *job)
{
    const Dataset *dataset = &job->dataset;
    InputList inputs = job_inputs(job);
    list->task = dataset->task;
    if (list->task.input.kind == SHAPE_VECTOR) {
        add_stated_sizes(list, inputs.items, true);
        add_readings_of_rows(list, dataset);
    } else if (record_integer(dataset->preparation, "image_size") > 0) {
        add_stated_sizes(list, inputs.items, false);
        add_image_sizes(list);
    }
    add_other_task(list);
}

/* By the shapes alone, which takes no time, so that data is read again only with good hope. */
static bool layers_fit(const Job *job, const Task *task)
{
    Loss usual = task->classes > 0 ? LOSS_CROSS_ENTROPY : LOSS_MSE;
    ModelRequest request = {.task = *task,
                            .loss = job->loss_is_firm ? (Loss)job->settings.loss : usual,
                            .freeze = "",
                            .dataset = ""};
    Model model;
    Error ignored;
    bool fits = job->torch ? model_build_torch(&model, job->torch, &request, &ignored)
                           : model_build(&model, &job->document, &request, &ignored);
    model_free(&model);
    return fits;
}

static bool loads_with(const Job *job, const Candidate *candidate, Progress progress)
{
    Job *trial = NEW(Job);
    *trial = *job; /* it borrows the model's files */
    trial->dataset = (Dataset){0};
    trial->model = (Model){0};
    trial->class_weights = NULL;
    trial->settings.loss = job->loss_is_firm ? job->settings.loss : LOSS_AUTO;
    Error ignored;
    bool loads =
        settings_set_named(&trial->settings, candidate->key, candidate->value.text, &ignored) &&
        job_load(trial, progress, true, &ignored);
    dataset_free(&trial->dataset);
    model_free(&trial->model);
    free(trial->class_weights);
    free(trial);
    return loads;
}

static Remedy offer_flag(const Job *job, Progress progress, Error *error)
{
    Candidates *list = NEW(Candidates);
    list_candidates(list, job);
    Remedy remedy = {0};
    for (const Candidate *one = list->items; !remedy.setting && one < list->items + list->count;
         one++) {
        if (layers_fit(job, &one->task) && loads_with(job, one, progress)) {
            remedy = (Remedy){.setting = setting_find(one->key, NULL), .value = one->value};
            TEXT_APPEND(error->text, "; %s%s %s%s", one->before, flag_for(one->key).text,
                        one->value.text, one->after);
        }
    }
    free(list);
    return remedy;
}

static const char *builtin_for(const Dataset *dataset)
{
    const Task *task = &dataset->task;
    switch (task->input.kind) {
    case SHAPE_IMAGE:
        return task->target.kind == SHAPE_IMAGE ? "unet" : "small-cnn";
    case SHAPE_SEQUENCE:
        return "lstm";
    default:
        return is_table(dataset) ? MODEL_FOR_TABLES : "mlp";
    }
}

/* Those who wrote a model of their own want that one. */
static const char *offer_builtin(const Job *job, const Dataset *dataset, Error *error)
{
    const char *name = builtin_for(dataset);
    if (!builtin_find(builtin_models, job->model_name) || !builtin_model_meant(name) ||
        text_equal(name, job->model_name)) {
        return NULL;
    }
    Job *other = NEW(Job);
    Settings no_flags = settings_default();
    Error ignored;
    bool fits =
        job_open_model(other, name, &no_flags, &ignored) && layers_fit(other, &dataset->task);
    job_free(other);
    free(other);
    if (fits) {
        TEXT_APPEND(error->text, "; the model %s takes this data as it is", name);
    }
    return fits ? name : NULL;
}

/* A model that takes ids is refused while other data is still being read. */
static const char *offer_builtin_for_numbers(const Job *job, Progress progress, Error *error)
{
    DataRequest request = job_data_request(job, progress);
    request.inputs = (InputList){0};
    request.tokenizer = NULL;
    request.outline_only = true;
    Dataset *dataset = NEW(Dataset);
    Error ignored;
    const char *name =
        dataset_load(dataset, &request, &ignored) ? offer_builtin(job, dataset, error) : NULL;
    dataset_free(dataset);
    free(dataset);
    return name;
}

static Remedy offer_for_unread_data(const Job *job, Progress progress, Error *error)
{
    const char *source = job->dataset_source.text;
    bool may_be_text = text_has_suffix(source, ".txt");
    if (job_is_language(job)) {
        return (Remedy){.model =
                            may_be_text ? NULL : offer_builtin_for_numbers(job, progress, error)};
    }
    if (may_be_text && file_exists(source)) {
        TEXT_APPEND(error->text, " (if it is text and not a table, it needs a language model, "
                                 "such as tiny-gpt)");
    }
    return (Remedy){.model = may_be_text || text_has_suffix(source, ".jsonl") ? "tiny-gpt" : NULL};
}

Remedy remedy_offer(const Job *job, Progress progress, Error *error)
{
    Progress quiet = {.report = progress.report, .listener = progress.listener};
    if (error->kind != ERROR_INPUT) {
        return (Remedy){0};
    }
    if (!job->dataset.preparation) {
        return offer_for_unread_data(job, quiet, error);
    }
    if (job_is_language(job) || layers_fit(job, &job->dataset.task)) {
        return (Remedy){0};
    }
    Remedy remedy = offer_flag(job, quiet, error);
    remedy.model = offer_builtin(job, &job->dataset, error);
    return remedy;
}

bool remedy_load_job(Job *job, Progress progress, bool outline_only, Error *error)
{
    bool loaded = job_load(job, progress, outline_only, error);
    if (!loaded) {
        remedy_offer(job, progress, error);
    }
    return loaded;
}
