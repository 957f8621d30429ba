/* Finds a dataset's files and format, and has the format's reader load it. */
#include "data/loader.h"

#include "base/builtin.h"
#include "data/text/files.h"

#include <string.h>

enum {
    FEW_CLASSES = 4
};

const char *const task_names[] = {"auto", "classification", "regression", NULL};
const char *const answer_names[] = {"auto", "yes", "no", NULL};
const char *const separator_names[] = {"auto", "comma", "semicolon", "tab", "pipe", "space", NULL};
const char *const decimal_names[] = {"auto", "point", "comma", NULL};
const char *const date_order_names[] = {"auto", "day_first", "month_first", "year_first", NULL};
const char *const split_names[] = {"auto", "random", "stratified", NULL};
const char *const transform_names[] = {"auto", "none", "log", "log1p", NULL};

/* In the order they are tried. */
static const Format *const formats[] = {&format_idx,      &format_cifar,  &format_numpy,
                                        &format_table,    &format_images, &format_text,
                                        &format_generated};

static const char *const dataset_keys[] = {
    "description", "format",      "path",         "test",
    "classes",     "task",        "layout",       "scale",
    "mean",        "std",         "crop",         "resized_crop",
    "cutout",      "flip",        "image_size",   "target",
    "ignore",      "categorical", "separator",    "decimal",
    "header",      "encoding",    "window",       "generator",
    "samples",     "held_out",    "shape",        "seed",
    "download",    "hint",        "sample_shape", "target_transform",
    "split",       "group",       "date_order",   NULL,
};

static const Format *recognise(const char *path)
{
    for (int i = 0; i < COUNT_OF(formats); i++) {
        if (formats[i]->recognises && formats[i]->recognises(path)) {
            return formats[i];
        }
    }
    return NULL;
}

bool dataset_looks_like_data(const char *path)
{
    return recognise(path) != NULL;
}

bool dataset_is_described_by(const YamlDocument *document)
{
    return yaml_get(document->root, "path") || yaml_get(document->root, "generator");
}

/* A list of names gets a closing comma, so that it is never taken for one name. */
static bool merge_text(Loader *loader, const char *key, bool are_names, char text[OPTION_TEXT])
{
    const YamlNode *node = yaml_get(loader->yaml, key);
    if (!node || *text) {
        return true;
    }
    if (!loader->dataset->by_first_rules && !yaml_check_flat(node, key, loader->error)) {
        return false;
    }
    if (!yaml_join(node, are_names, text, OPTION_TEXT)) {
        return yaml_error(loader->error, node, "'%s' may be at most %d bytes", key,
                          OPTION_TEXT - 1);
    }
    if (are_names && node->count > 1) {
        text_append(text, OPTION_TEXT, ",");
    }
    return true;
}

static bool merge_shape(Loader *loader)
{
    const YamlNode *node = yaml_get(loader->yaml, "sample_shape");
    char *text = loader->options.sample_shape;
    Shape shape;
    return merge_text(loader, "sample_shape", false, text) &&
           (!node || sample_shape_parse(text, &shape, loader->error) ||
            error_within(loader->error, "%s:%d", node->file, node->line));
}

static bool merge_choice(Loader *loader, const char *key, const char *const *names, int *choice)
{
    const YamlNode *node = yaml_get(loader->yaml, key);
    bool on = false;
    if (*choice == 0 && node && names == answer_names && text_to_switch(node->text, &on)) {
        *choice = on ? ANSWER_YES : ANSWER_NO;
    }
    return *choice != 0 || yaml_choice(node, key, names, choice, loader->error);
}

static bool merge_integer(Loader *loader, const char *key, int high, int64_t *integer)
{
    int value = 0;
    if (!yaml_integer(yaml_get(loader->yaml, key), key, 0, high, &value, loader->error)) {
        return false;
    }
    *integer = *integer ? *integer : value;
    return true;
}

static bool merge_augmentation(Loader *loader)
{
    const DataRequest *request = loader->request;
    DataOptions *options = &loader->options;
    return merge_choice(loader, "flip", answer_names, &options->flip) &&
           (request->crop_is_given ||
            merge_integer(loader, "crop", MAX_IMAGE_SIZE, &options->crop)) &&
           (request->cutout_is_given ||
            merge_integer(loader, "cutout", MAX_IMAGE_SIZE, &options->cutout)) &&
           (request->resized_crop_is_given ||
            yaml_number(yaml_get(loader->yaml, "resized_crop"), "resized_crop", 0, 1,
                        &options->resized_crop, loader->error));
}

static bool merge_options(Loader *loader)
{
    DataOptions *options = &loader->options;
    return merge_text(loader, "target", true, options->target) &&
           merge_text(loader, "ignore", true, options->ignore) &&
           merge_text(loader, "categorical", true, options->categorical) &&
           merge_text(loader, "group", false, options->group) &&
           merge_choice(loader, "split", split_names, &options->split) &&
           merge_choice(loader, "target_transform", transform_names, &options->target_transform) &&
           merge_text(loader, "encoding", false, options->encoding) && merge_shape(loader) &&
           merge_choice(loader, "task", task_names, &options->task) &&
           merge_choice(loader, "separator", separator_names, &options->separator) &&
           merge_choice(loader, "decimal", decimal_names, &options->decimal) &&
           merge_choice(loader, "date_order", date_order_names, &options->date_order) &&
           merge_choice(loader, "header", answer_names, &options->header) &&
           merge_integer(loader, "window", MAX_WINDOW_ROWS, &options->window) &&
           merge_integer(loader, "image_size", MAX_IMAGE_SIZE, &options->image_size) &&
           merge_augmentation(loader);
}

/* A built-in dataset is looked for where `nntui fetch` puts it, then in each place its YAML lists.
 */
static bool locate_builtin(Loader *loader, const YamlNode *places)
{
    Path fetched = path_join(path_data_home().text, loader->dataset->name);
    for (int i = -1; i < places->count; i++) {
        loader->path = i < 0 ? fetched : path_join(".", places->entries[i].value->text);
        const Format *format = recognise(loader->path.text);
        if (format && format != &format_images) {
            return true;
        }
    }
    const char *hint = yaml_get(loader->yaml, "hint") ? yaml_get(loader->yaml, "hint")->text : "";
    error_set(loader->error, ERROR_NOT_FETCHED,
              "%s is not on this machine; get it with 'nntui fetch %s'%s%s", loader->dataset->name,
              loader->dataset->name, *hint ? " or " : "", hint);
    return false;
}

static bool locate(Loader *loader, const char *folder)
{
    const YamlNode *path = yaml_get(loader->yaml, "path");
    const char *main_path = "";
    const char *test_path = "";
    if (yaml_get(loader->yaml, "generator")) {
        return true;
    }
    if (!path) {
        return yaml_error(loader->error, loader->yaml, "a dataset needs 'path' or 'generator'");
    }
    if (!folder) {
        return locate_builtin(loader, path);
    }
    if (!yaml_text(path, "path", &main_path, loader->error) ||
        !yaml_text(yaml_get(loader->yaml, "test"), "test", &test_path, loader->error)) {
        return false;
    }
    loader->path = path_join(folder, main_path);
    loader->held_out_path = *test_path ? path_join(folder, test_path) : path_format("%s", "");
    return file_exists(loader->path.text) ||
           yaml_error(loader->error, path, "'path': there is no %s", loader->path.text);
}

/* A folder of arrays that have a model's own names is not recognised without the model. */
static bool holds_named_arrays(const Loader *loader)
{
    const char *name = loader->request->has_no_model ? "y" : loader->inputs.items[0].name;
    return (loader->inputs.count > 1 || !text_equal(name, "x")) &&
           *loader_find_file(loader->path.text, (const char *[]){name, ".npy", NULL}).text;
}

/* Whether to take the path for text, and not for what it was recognised as. For other models than
 * language models, a .txt file is a table. */
static bool is_text_instead(const Loader *loader, const Format *recognised)
{
    const char *path = loader->path.text;
    const DataRequest *request = loader->request;
    bool wants_text = request->has_no_model ? *loader->options.tokenizer || loader->options.context
                                            : request->tokenizer != NULL;
    bool is_named_as_text = !file_is_folder(path) && text_kind_of(path) != NOT_TEXT;
    return recognised ? wants_text && is_named_as_text : wants_text || is_named_as_text;
}

static const Format *choose_format(Loader *loader)
{
    const char *names[COUNT_OF(formats) + 1] = {0};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        names[i] = formats[i]->name;
    }
    int named = -1;
    if (!yaml_choice(yaml_get(loader->yaml, "format"), "format", names, &named, loader->error)) {
        return NULL;
    }
    if (named >= 0 || yaml_get(loader->yaml, "generator")) {
        return named >= 0 ? formats[named] : &format_generated;
    }

    const Format *format = recognise(loader->path.text);
    if ((!format || format == &format_text) && holds_named_arrays(loader)) {
        return &format_numpy; /* which says what it misses */
    }
    if (is_text_instead(loader, format)) {
        return &format_text;
    }
    if (!format && file_is_folder(loader->path.text)) {
        return &format_images; /* likewise */
    }
    if (!format) {
        error_set(loader->error, ERROR_INPUT,
                  "%s: not a kind of file nntui reads (.csv, .tsv, .npz, .npy, .txt, .jsonl, IDX, "
                  "CIFAR .bin, a folder of images, or a dataset's .yaml)",
                  loader->path.text);
    }
    return format;
}

static void name_classes(Loader *loader)
{
    Dataset *dataset = loader->dataset;
    const YamlNode *listed = yaml_get(loader->yaml, "classes");
    const json_t *earlier = json_object_get(loader->request->preparation, "classes");
    if (dataset->task.classes == 0 || dataset->task.is_text ||
        json_object_get(dataset->preparation, "classes")) {
        return;
    }

    json_t *names = json_array();
    for (int i = 0; i < dataset->task.classes; i++) {
        const char *name = json_string_value(json_array_get(earlier, (size_t)i));
        if (listed && listed->kind == YAML_LIST && i < listed->count) {
            name = listed->entries[i].value->text;
        }
        json_array_append_new(names, record_make_text(name ? name : text_label("%d", i).text));
    }
    json_object_set_new(dataset->preparation, "classes", names);
}

/* Every image of a sample moves alike, so a crop needs them all of one size. */
static bool check_moves_with_input(Loader *loader, const char *name, Shape shape)
{
    const Dataset *dataset = loader->dataset;
    Shape input = dataset->task.input;
    bool is_other_size = shape.height != input.height || shape.width != input.width;
    if (dataset->augmentation.crop > 0 && shape.kind == SHAPE_IMAGE && is_other_size) {
        return error_input(loader->error,
                           "crop shifts all of a sample's images alike, but %s has %s of %s beside "
                           "images of %s; use --crop 0",
                           dataset->name, name, shape_label(shape).text, shape_label(input).text);
    }
    if (augmentation_moves(dataset->augmentation, input) &&
        shape_equal(shape, shape_sequence(input.height, input.width))) {
        return error_input(loader->error,
                           "crop and flip cannot move %s of %s with the images of %s; give the "
                           "model and the array an axis of channels there",
                           name, shape_label(shape).text, dataset->name);
    }
    return true;
}

static bool set_augmentation(Loader *loader)
{
    Dataset *dataset = loader->dataset;
    const DataOptions *options = &loader->options;
    dataset->augmentation = (Augmentation){(int)options->crop, .flip = options->flip == ANSWER_YES,
                                           .least_area = augmentation_share(options->resized_crop),
                                           .cutout = (int)options->cutout};
    bool shifts = options->crop > 0 || options->flip == ANSWER_YES;
    bool wanted = shifts || options->resized_crop > 0 || options->cutout > 0;
    Task *task = &dataset->task;
    if (!wanted || loader->request->for_prediction) {
        return true;
    }
    if (task->input.kind != SHAPE_IMAGE) {
        return error_input(loader->error, "%s are for images, but %s has samples of %s",
                           shifts ? "crop and flip" : "resized_crop and cutout", dataset->name,
                           shape_label(task->input).text);
    }
    if (options->cutout > larger(task->input.height, task->input.width) &&
        !loader->request->is_other_data) {
        return error_input(loader->error, "cutout is %lld pixels, but %s has images of %s",
                           (long long)options->cutout, dataset->name,
                           shape_label(task->input).text);
    }
    for (int i = 1; i < task_input_count(task); i++) {
        if (!check_moves_with_input(loader, text_label("'%s'", task->names[i]).text,
                                    task_input(task, i).shape)) {
            return false;
        }
    }
    /* What a crop brings into a mask has no label. */
    task->ignores |=
        dataset->augmentation.crop > 0 && task->classes > 0 && task->target.kind == SHAPE_IMAGE;
    return check_moves_with_input(loader, "targets", task->target);
}

static bool refuse_real_numbers(Loader *loader, const char *contents)
{
    const char *kind = loader->inputs.items[0].is_ids ? "ids" : "whole numbers";
    error_set(loader->error, ERROR_INPUT,
              "the model takes %s, but %s %s; give it a NumPy array of integers%s", kind,
              loader->dataset->name, contents,
              loader->request->tokenizer ? ", or text in a .txt or .jsonl file" : "");
    TEXT_FORMAT(loader->error->brief, "the model takes %s", kind);
    return false;
}

static bool check_format_suits_model(Loader *loader, const Format *format)
{
    const InputList *inputs = &loader->inputs;
    if (inputs->count > 1 && format != &format_numpy) {
        Phrase names = {""};
        for (int i = 0; i < inputs->count; i++) {
            TEXT_APPEND(names.text, "%s%s", i > 0 ? ", " : "", inputs->items[i].name);
        }
        return error_input(loader->error,
                           "the model has %d inputs, but %s%s gives one; use a .npz file with an "
                           "array named after each (%s)",
                           inputs->count, loader->dataset->name,
                           format == &format_table ? " is a table, which" : "", names.text);
    }
    return !inputs->items[0].is_whole || format != &format_table ||
           refuse_real_numbers(loader, "is a table, whose columns are standardised");
}

/* Readers of arrays look at the values. The others have pictures of bytes, or real numbers. */
static bool settle_whole_input(Loader *loader)
{
    Dataset *dataset = loader->dataset;
    const InputRequest *input = &loader->inputs.items[0];
    if (!input->is_whole || dataset->task.ids > 0) {
        return true;
    }
    dataset->task.ids = UINT8_MAX + 1;
    bool bytes = dataset->parts[PART_TRAIN].inputs[0].bytes;
    return (bytes && !input->is_ids) ||
           refuse_real_numbers(loader, bytes ? "holds images" : "holds real numbers");
}

static bool check_run_on_text(Loader *loader, const Format *format)
{
    if (!json_object_get(loader->request->preparation, PREPARATION_TEXT)) {
        return true;
    }
    if (loader->request->for_prediction) {
        return error_input(loader->error,
                           "'predict' is not for a language model; 'nntui generate RUN --prompt "
                           "TEXT' continues a text, and 'nntui eval RUN FILE' scores one");
    }
    return format == &format_text ||
           error_input(loader->error, "the model was trained on text, and %s is not text",
                       loader->dataset->name);
}

static bool check_options_suit(Loader *loader, const Format *format)
{
    DataOptions *options = &loader->options;
    const json_t *earlier = loader->request->preparation;
    if (format != &format_table && (*options->target || options->window)) {
        return error_input(loader->error, "'%s' is for tables, and %s is not one",
                           options->window ? "window" : "target", loader->dataset->name);
    }
    if (format != &format_table && options->target_transform > TRANSFORM_NONE) {
        return error_input(loader->error, "'target_transform' is for tables, and %s is not one",
                           loader->dataset->name);
    }
    if (format != &format_table && loader->request->keep) {
        return error_input(loader->error, "--keep is for a table's columns, and %s is not a table",
                           loader->dataset->name);
    }
    if (earlier) {
        TEXT_COPY(options->sample_shape, record_text(earlier, "sample_shape"));
        /* Images could have the right shape, but would not get the table's scale. */
        bool needs_table = *options->sample_shape && json_object_get(earlier, "table");
        return !needs_table || format == &format_table ||
               error_input(loader->error, "the model was trained on a table, and %s is not one",
                           loader->dataset->name);
    }
    if (*options->sample_shape && format != &format_table && format != &format_numpy) {
        return error_input(loader->error,
                           "'sample_shape' is for tables and NumPy arrays, and %s is neither",
                           loader->dataset->name);
    }
    return !*options->sample_shape || !options->window ||
           error_input(loader->error, "give 'window' or 'sample_shape', not both: each says what "
                                      "one sample is");
}

static void notice_many_classes(Loader *loader)
{
    const Dataset *dataset = loader->dataset;
    int classes = dataset->task.classes;
    int64_t labels = dataset->parts[PART_TRAIN].count * shape_rows(dataset->task.target);
    if (!loader->request->preparation && classes > FEW_CLASSES && 2 * classes > labels) {
        loader_notice(
            loader,
            "%s: the target has %s classes in %s rows, too many to learn from; check that "
            "it is the right one, or give --task regression if it holds amounts",
            dataset->name, text_count(classes).text, text_count(labels).text);
    }
}

static bool read_located(Loader *loader)
{
    Dataset *dataset = loader->dataset;
    const Format *format = choose_format(loader);
    if (!format || !check_run_on_text(loader, format) || !check_options_suit(loader, format) ||
        !check_format_suits_model(loader, format) || !loader_restore_pixel_targets(loader) ||
        !format->read(loader) || !settle_whole_input(loader)) {
        return false;
    }
    if (dataset->task.classes > MAX_CLASSES && !dataset->task.is_text) {
        return error_input(loader->error, "%s has %s classes; the limit is %s", dataset->name,
                           text_count(dataset->task.classes).text, text_count(MAX_CLASSES).text);
    }
    for (int part = 0; part < PART_COUNT; part++) {
        const char *path = part == PART_TRAIN ? loader->path.text : loader->held_out_path.text;
        dataset->paths[part] = *path ? memory_copy_text(path_absolute(path).text) : NULL;
    }
    name_classes(loader);
    if (format == &format_table || format == &format_numpy) {
        notice_many_classes(loader);
    }
    bool read =
        (dataset->train.count > 0 || loader_split(loader, false)) && set_augmentation(loader);
    for (int part = 0; part < PART_COUNT; part++) {
        dataset->parts[part].task = dataset->task;
    }
    return read;
}

static bool check_keys(const Loader *loader)
{
    for (const char *const *key = (const char *const[]){"context", "tokenizer", NULL}; *key;
         key++) {
        const YamlNode *node = yaml_get(loader->yaml, *key);
        if (node) {
            return yaml_error(loader->error, node,
                              "'%s' belongs to the model; put it under 'train' in the model's "
                              "YAML, or give --%s",
                              *key, *key);
        }
    }
    return yaml_check_keys(loader->yaml, dataset_keys, "a dataset", loader->error);
}

static bool read_described(Loader *loader, const Builtin *builtin)
{
    const char *name = loader->request->name;
    YamlDocument document;
    if (!(builtin ? builtin_parse(builtin, &document, loader->error)
                  : yaml_load(&document, name, loader->error))) {
        return false;
    }
    loader->yaml = document.root;

    const char *description = "";
    Path folder = path_folder(name);
    bool read = check_keys(loader) &&
                yaml_text(yaml_get(loader->yaml, "description"), "description", &description,
                          loader->error) &&
                merge_options(loader) && locate(loader, builtin ? NULL : folder.text) &&
                read_located(loader);
    TEXT_COPY(loader->dataset->description, description);
    text_make_printable(loader->dataset->description);
    yaml_close(&document);
    return read;
}

static bool choose_rules(Dataset *dataset, const json_t *earlier, Error *error)
{
    int64_t rules = earlier ? record_integer(earlier, "rules") : PREPARATION_RULES;
    dataset->by_first_rules = rules < PREPARATION_RULES;
    if (!dataset->by_first_rules) {
        record_set_integer(dataset->preparation, "rules", rules);
    }
    return rules <= PREPARATION_RULES ||
           error_input(error, "the run's data was prepared by a later version of nntui");
}

bool dataset_load(Dataset *dataset, const DataRequest *request, Error *error)
{
    const char *name = request->name;
    const Builtin *builtin = builtin_find(builtin_datasets, name);
    *dataset = (Dataset){.preparation = json_object(), .report = json_array()};
    TEXT_COPY(dataset->name, builtin ? builtin->name : path_name(name));
    text_make_printable(dataset->name);

    Loader loader = {
        .dataset = dataset, .request = request, .options = request->options, .error = error};
    loader.inputs = request->inputs.count > 0
                        ? request->inputs
                        : (InputList){{{"x", .rank = UNKNOWN_RANK}}, .count = 1};
    bool loaded = false;
    if (!choose_rules(dataset, request->preparation, error)) {
        loaded = false;
    } else if (builtin || yaml_is_file_name(name)) {
        loaded = read_described(&loader, builtin);
    } else if (file_exists(name)) {
        loader.path = path_format("%s", name);
        loaded = read_located(&loader);
    } else if (strpbrk(name, "./")) {
        error_set(error, ERROR_INPUT, "there is no file or folder called %s", name);
    } else {
        error_set(error, ERROR_INPUT, "there is no dataset or file called '%s'; %s", name,
                  builtin_suggest(builtin_datasets, name).text);
    }

    if (!loaded) {
        dataset_free(dataset);
    }
    return loaded;
}

bool dataset_is_read_from(const Dataset *dataset, const char *path)
{
    for (int part = 0; part < PART_COUNT; part++) {
        if (dataset->paths[part] && text_equal(dataset->paths[part], path_absolute(path).text)) {
            return true;
        }
    }
    return false;
}

void dataset_free(Dataset *dataset)
{
    for (int part = 0; part < PART_COUNT; part++) {
        free(dataset->paths[part]);
    }
    for (int i = 0; i < dataset->block_count; i++) {
        block_free(&dataset->blocks[i]);
    }
    for (int i = 0; i < dataset->file_count; i++) {
        file_unmap(&dataset->files[i]);
    }
    free(dataset->blocks);
    free(dataset->target_scalings);
    json_decref(dataset->kept.names);
    block_free(&dataset->kept.texts);
    free(dataset->files);
    json_decref(dataset->preparation);
    json_decref(dataset->report);
    json_decref(dataset->row_names);
    *dataset = (Dataset){0};
}
