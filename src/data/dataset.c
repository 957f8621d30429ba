/* Finds a dataset's files and format, and has the format's reader load it. */
#include "data/loader.h"

#include "base/builtin.h"
#include "data/augmentation_options.h"
#include "data/suitability.h"
#include "data/text/files.h"
#include "data/yaml_options.h"

#include <string.h>

enum {
    FEW_CLASSES = 4
};

/* In the order they are tried. */
static const Format *const formats[] = {&format_idx,      &format_cifar,  &format_numpy,
                                        &format_table,    &format_images, &format_text,
                                        &format_generated};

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
    if (!format || !suitability_check(loader, format) || !loader_restore_pixel_targets(loader) ||
        !format->read(loader) || !suitability_settle_whole_input(loader)) {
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
    bool read = (dataset->train.count > 0 || loader_split(loader, false)) &&
                augmentation_options_apply(loader);
    for (int part = 0; part < PART_COUNT; part++) {
        dataset->parts[part].task = dataset->task;
    }
    return read;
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
    bool read = yaml_options_check_keys(loader) &&
                yaml_text(yaml_get(loader->yaml, "description"), "description", &description,
                          loader->error) &&
                yaml_options_merge(loader) && locate(loader, builtin ? NULL : folder.text) &&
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
