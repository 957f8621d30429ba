#include "data/suitability.h"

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
bool suitability_settle_whole_input(Loader *loader)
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

bool suitability_check(Loader *loader, const Format *format)
{
    return check_run_on_text(loader, format) && check_options_suit(loader, format) &&
           check_format_suits_model(loader, format);
}
