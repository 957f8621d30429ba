#include "data/yaml_options.h"

const char *const task_names[] = {"auto", "classification", "regression", NULL};
const char *const answer_names[] = {"auto", "yes", "no", NULL};
const char *const separator_names[] = {"auto", "comma", "semicolon", "tab", "pipe", "space", NULL};
const char *const decimal_names[] = {"auto", "point", "comma", NULL};
const char *const date_order_names[] = {"auto", "day_first", "month_first", "year_first", NULL};
const char *const split_names[] = {"auto", "random", "stratified", NULL};
const char *const transform_names[] = {"auto", "none", "log", "log1p", NULL};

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

bool yaml_options_check_keys(const Loader *loader)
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

bool yaml_options_merge(Loader *loader)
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
