/* show: a model's layers and the memory that a run will take, or how a dataset is understood. */
#include "cli/cli.h"

#include "base/builtin.h"
#include "engine/estimate.h"
#include "engine/remedy.h"
#include "published/repository.h"
#include "train/insight.h"

#include <string.h>

enum {
    SHOWN_CLASSES = 30,
    NAME_WIDTH = 26, /* at least, as are the next two */
    TYPE_WIDTH = 15,
    SHAPE_WIDTH = 18,
    LONGEST_TYPE = 24,
};

static ClassSizeList count_classes(const Dataset *dataset)
{
    ClassSizeList classes = {0};
    Subset whole = {.part = PART_TRAIN, .count = (uint32_t)dataset->parts[PART_TRAIN].count};
    int64_t *counts = dataset->task.classes > 0 && dataset->parts[PART_TRAIN].targets
                          ? dataset_count_classes(dataset, whole)
                          : NULL;
    for (int i = 0; counts && i < dataset->task.classes; i++) {
        ClassSize *size = APPEND(classes.items, classes.count);
        schema_set_text(&size->name, dataset_class_name(dataset, i));
        size->samples = counts[i];
    }
    free(counts);
    return classes;
}

static Event *dataset_event(const Dataset *dataset)
{
    Event *event = event_new(EVENT_SHOWN_DATASET);
    ShownDatasetEvent *shown = &event->shown_dataset;
    schema_set_text(&shown->name, dataset->name);
    shown->synthetic = dataset->synthetic;
    schema_set_text(&shown->shape, task_inputs_label(&dataset->task).text);
    schema_set_text(&shown->target_shape, shape_label(dataset->task.target).text);
    shown->train_samples = dataset->train.count;
    shown->val_samples = dataset->validation.count;
    shown->bytes = (int64_t)dataset_bytes(dataset);
    shown->notes = json_incref(dataset->report);
    shown->classes = count_classes(dataset);
    return event;
}

static void print_dataset(const Dataset *dataset)
{
    Event *event = dataset_event(dataset);
    printf("%s%s%s\n", dataset->name, *dataset->description ? ": " : "", dataset->description);
    printf("  %s samples to train on and %s to validate, each %s; %s\n",
           text_count(dataset->train.count).text, text_count(dataset->validation.count).text,
           task_inputs_label(&dataset->task).text, text_bytes((double)dataset_bytes(dataset)).text);
    size_t index = 0;
    const json_t *item = NULL;
    json_array_foreach (dataset->report, index, item) {
        printf("  %s\n", text_shown(json_string_value(item)).text);
    }
    if (dataset->task.is_text) {
        const char *path = tokenizer_path(dataset->text.tokenizer);
        printf("  text, with a vocabulary of %s %s%s\n", text_count(dataset->task.classes).text,
               *path ? "tokens from " : "bytes", text_shown(path).text);
    } else if (dataset->task.classes > 0) {
        const char *unit = dataset->task.target.kind == SHAPE_IMAGE ? " by pixel" : " by position";
        printf("  classification%s, %s classes\n",
               task_has_dense_classes(&dataset->task) ? unit : "",
               text_count(dataset->task.classes).text);
    } else {
        printf("  regression, targets of %s\n", shape_label(dataset->task.target).text);
    }

    double total =
        (double)dataset->parts[PART_TRAIN].count * (double)shape_rows(dataset->task.target);
    const ClassSizeList *classes = &event->shown_dataset.classes;
    for (int i = 0; i < smaller(classes->count, SHOWN_CLASSES); i++) {
        const ClassSize *size = &classes->items[i];
        printf("    %s %11s %5.1f%%\n", text_column(size->name, 24).text,
               text_count(size->samples).text, 100 * (double)size->samples / total);
    }
    if (classes->count > SHOWN_CLASSES) {
        printf("    and %d more\n", classes->count - SHOWN_CLASSES);
    }
    double ignored = total;
    for (int i = 0; i < classes->count; i++) {
        ignored -= (double)classes->items[i].samples;
    }
    if (classes->count > 0 && ignored > 0) {
        printf("    %s %11s %5.1f%%\n", text_column("(ignored)", 24).text,
               text_count((int64_t)ignored).text, 100 * ignored / total);
    }
    event_free(event);
}

/* With no model to say otherwise, a .txt file is taken for a table. */
static void suggest_text(const DataRequest *request, Error *error)
{
    bool was_table = text_has_suffix(request->name, ".txt") && !*request->options.tokenizer &&
                     request->options.context == 0;
    if (was_table && error->kind == ERROR_INPUT) {
        TEXT_APPEND(error->text, " (if it is text and not a table, name a language model before "
                                 "it, such as tiny-gpt, or give --context)");
    }
}

static bool show_dataset(const Arguments *arguments, Job *job, Error *error)
{
    job->settings = arguments->flags;
    job->loss_is_firm = job->settings.loss != LOSS_AUTO;
    job->dataset_source = builtin_dataset_source(arguments->words[0]);
    Progress progress = cli_progress();
    progress.notice = NULL; /* the report has them */
    const char *tokenizer = job->settings.data.tokenizer;
    job->tokenizer = tokenizer_open(*tokenizer ? tokenizer : TOKENIZER_BYTES, error);
    DataRequest request = job_data_request(job, progress);
    if (!job->tokenizer) {
        return false;
    }
    if (!dataset_load(&job->dataset, &request, error)) {
        suggest_text(&request, error);
        return false;
    }
    cli_clear_progress();
    if (arguments->json) {
        Event *event = dataset_event(&job->dataset);
        cli_print(event);
        event_free(event);
    } else {
        print_dataset(&job->dataset);
    }
    return true;
}

static Event *model_event(const Engine *engine, const MemoryForecast *memory)
{
    const Job *job = engine->job;
    Event *event = event_new(EVENT_SHOWN_MODEL);
    ShownModelEvent *shown = &event->shown_model;
    schema_set_text(&shown->model, job->model_name);
    schema_set_text(&shown->dataset, job->dataset.name);
    schema_set_text(&shown->device, engine->backend->device.id);
    schema_set_text(&shown->loss, loss_names[job->settings.loss]);
    shown->params = job->model.store.weight_count;
    shown->flops = model_flops(&job->model);
    shown->batch_size = engine_full_batch(engine);
    shown->memory_bytes = (int64_t)memory->total;
    shown->memory = (MemoryParts){.weights = (int64_t)memory->use.weights,
                                  .optimizer = (int64_t)memory->use.optimizer,
                                  .activations = (int64_t)memory->use.arena,
                                  .data = (int64_t)memory->use.data,
                                  .program = (int64_t)memory->process};
    shown->layers = insight_outline(&job->model);
    return event;
}

static void print_memory(const MemoryParts *parts)
{
    printf("  weights %s, optimizer %s, activations %s, data %s, program %s\n\n",
           text_bytes((double)parts->weights).text, text_bytes((double)parts->optimizer).text,
           text_bytes((double)parts->activations).text, text_bytes((double)parts->data).text,
           text_bytes((double)parts->program).text);
}

typedef struct {
    int name;
    int type;
    int shape;
    bool has_places; /* of lines of code, which the layers' names do not tell */
} Widths;

typedef struct {
    const char *name;
    const char *type;
    const char *shape;
    const char *parameters;
    const char *flops;
    const char *place;
} Row;

/* A line of Python may run many ops, of which the first are enough. */
static Label type_of(const LayerSummary *layer)
{
    const char *frozen = insight_is_frozen(layer) ? ", frozen" : "";
    const char *cut =
        strlen(layer->type) > LONGEST_TYPE ? memrchr(layer->type, ',', LONGEST_TYPE - 4) : NULL;
    return cut ? text_label("%.*s, ...%s", (int)(cut - layer->type), layer->type, frozen)
               : text_label("%s%s", layer->type, frozen);
}

static Widths fit_widths(const Task *task, const LayerSummaryList *layers)
{
    Widths widths = {NAME_WIDTH, TYPE_WIDTH, SHAPE_WIDTH, false};
    for (int i = 0; i < task_input_count(task); i++) {
        widths.name = (int)larger(widths.name, text_width(task->names[i]));
    }
    for (int i = 0; i < layers->count; i++) {
        const LayerSummary *layer = &layers->items[i];
        widths.name = (int)larger(widths.name, text_width(layer->name));
        widths.type = (int)larger(widths.type, text_width(type_of(layer).text));
        widths.shape = (int)larger(widths.shape, text_width(layer->shape));
        widths.has_places |=
            layer->source && !text_equal(insight_place(layer->source).text, layer->source);
    }
    return widths;
}

static void print_row(const Widths *widths, Row row)
{
    bool has_place = widths->has_places && *row.place;
    printf("  %s %s %-*s %12s %8s%s%s\n", text_column(row.name, widths->name).text,
           text_column(row.type, widths->type).text, widths->shape, row.shape, row.parameters,
           row.flops, has_place ? "  " : "", has_place ? row.place : "");
}

static void print_layers(const Task *task, const LayerSummaryList *layers)
{
    Widths widths = fit_widths(task, layers);
    print_row(&widths, (Row){"layer", "type", "output", "parameters", "FLOPs", "line"});
    for (int i = 0; i < task_input_count(task); i++) {
        bool is_named = task->further_count > 0;
        print_row(&widths, (Row){is_named ? task->names[i] : "input", is_named ? "input" : "",
                                 shape_label(task_input(task, i).shape).text, "", "", ""});
    }
    for (int i = 0; i < layers->count; i++) {
        const LayerSummary *layer = &layers->items[i];
        Label parameters = layer->params ? text_count(layer->params) : (Label){""};
        print_row(&widths,
                  (Row){layer->name, type_of(layer).text, layer->shape, parameters.text,
                        text_scaled(layer->flops).text, insight_place(layer->source).text});
        Phrase connections = insight_connections(layer);
        if (*connections.text) {
            printf("    %s\n", text_shown(connections.text).text);
        }
    }
}

static void print_model(const Job *job, const ShownModelEvent *shown)
{
    printf("%s on %s\n", job->model_name, job->dataset.name);
    print_layers(&job->model.task, &shown->layers);
    for (int i = 0; i < job->model.notice_count; i++) {
        printf("%s\n", job->model.notices[i].text);
    }
    printf("%s parameters; %s FLOPs forward for each sample; %s loss\n",
           text_count(shown->params).text, text_scaled(shown->flops).text, shown->loss);
    printf("Memory at batch size %lld on %s: %s\n", (long long)shown->batch_size, shown->device,
           text_bytes((double)shown->memory_bytes).text);
    print_memory(&shown->memory);
    print_dataset(&job->dataset);
}

static bool show_model(const Arguments *arguments, Job *job, Error *error)
{
    Engine *engine = NEW(Engine);
    Progress progress = cli_progress();
    progress.notice = arguments->json ? progress.notice : NULL;
    MemoryForecast memory;
    bool shown =
        job_open(job, arguments->words[0], arguments->words[1], &arguments->flags, error) &&
        engine_open(engine, job, progress, 0, error) &&
        remedy_load_job(job, progress, true, error) && estimate_on_device(engine, &memory, error);
    if (shown) {
        Event *event = model_event(engine, &memory);
        cli_clear_progress();
        if (arguments->json) {
            cli_print(event);
        } else {
            print_model(job, &event->shown_model);
        }
        event_free(event);
    }
    engine_close(engine);
    free(engine);
    return shown;
}

static bool names_dataset(const char *name)
{
    const Builtin *dataset = builtin_meant(builtin_datasets, name, file_exists(name));
    if (dataset || builtin_model_meant(name) || !file_exists(name)) {
        return dataset != NULL;
    }
    if (!yaml_is_file_name(name)) {
        return !repository_is_meant(name) &&
               (!archive_is_meant(name) || dataset_looks_like_data(name));
    }
    YamlDocument document;
    Error ignored;
    bool is_dataset = yaml_load(&document, name, &ignored) && dataset_is_described_by(&document);
    yaml_close(&document);
    return is_dataset;
}

static bool check_yaml_is_alone(const Arguments *arguments, Error *error)
{
    bool has_more = arguments->word_count > 1 || arguments->json;
    for (int i = 0; i < SETTING_COUNT; i++) {
        has_more |= settings_is_given(&arguments->flags, &settings_table[i]);
    }
    return !has_more || error_input(error, "--yaml prints a built-in model as it is, and takes no "
                                           "dataset, settings or --json; give those to 'train'");
}

/* The file that this prints trains as the built-in does, on any data. */
static bool show_yaml(const Arguments *arguments, Error *error)
{
    const char *name = arguments->words[0];
    const Builtin *builtin = builtin_find(builtin_models, name);
    if (!builtin) {
        return error_input(error, "--yaml prints a built-in model, and '%s' is not one; %s", name,
                           builtin_suggest(builtin_models, name).text);
    }
    if (!check_yaml_is_alone(arguments, error)) {
        return false;
    }
    YamlDocument document;
    if (!builtin_parse(builtin, &document, error)) {
        return false;
    }
    const YamlNode *train = yaml_get(document.root, "train");
    fputs(builtin->text, stdout);
    if (yaml_get(train, "loss") || yaml_get(train, "context")) {
        puts("\n# The loss and the context give way to other data that they do not suit.\n"
             "flexible: true");
    }
    yaml_close(&document);
    return true;
}

int command_show(const Arguments *arguments)
{
    Error error;
    if (arguments->options[OPTION_YAML]) {
        return show_yaml(arguments, &error) ? STATUS_DONE : cli_fail(&error);
    }
    Job *job = NEW(Job);
    bool shown = (arguments->word_count == 1 && names_dataset(arguments->words[0])
                      ? show_dataset
                      : show_model)(arguments, job, &error);
    job_free(job);
    free(job);
    return shown ? STATUS_DONE : cli_fail(&error);
}
