/* Arrays for inputs of whole numbers: ids, masks and lengths. */
#include "data/loader.h"

enum {
    VALUES_BETWEEN_REPORTS = 4 << 20
};

static bool check_form(Loader *loader, const InputRequest *input, const Array *array)
{
    bool is_whole = array_is_whole(array);
    if (is_whole && (input->rank != UNKNOWN_RANK || array->rank <= 2)) {
        return true;
    }
    Label taker = loader->inputs.count > 1 ? text_label("the model's input '%s'", input->name)
                                           : text_label("the model");
    const char *kind = input->is_ids ? "ids" : "whole numbers";
    error_set(loader->error, ERROR_INPUT, "%s takes %s%s, so %s must be %s", taker.text, kind,
              input->is_ids ? " for an embedding" : "", array->name,
              is_whole ? "[samples, length]"
                       : "of integers or booleans, not floats; save it with astype('int64')");
    TEXT_FORMAT(loader->error->brief, "the model takes %s", kind);
    return false;
}

static bool check_unscaled(Loader *loader, const InputRequest *input)
{
    static const char *const keys[] = {"scale", "mean", "std"};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const YamlNode *node = yaml_get(loader->yaml, keys[i]);
        if (node) {
            return yaml_error(loader->error, node, "'%s' would change the %s takes", keys[i],
                              input->is_ids ? "ids that the model's embedding"
                                            : "whole numbers that the model");
        }
    }
    return true;
}

static bool refuse_value(Loader *loader, const InputRequest *input, const Array *array, int64_t at)
{
    double value = element_read(array->format, array->data, at);
    Label largest = text_count(MAX_IDS - 1);
    if (input->is_ids) {
        return error_input(loader->error,
                           "%s has the id %.0f in row %lld (counting from 0), but an embedding "
                           "takes ids from 0 to %s",
                           array->name, value, (long long)array_row_of(array, at), largest.text);
    }
    return error_input(loader->error,
                       "%s has %.0f in row %lld (counting from 0), but only whole numbers from -%s "
                       "to %s can be held exactly",
                       array->name, value, (long long)array_row_of(array, at), largest.text,
                       largest.text);
}

/* Raises `ids` to one more than the array's largest value. */
static bool check_values(Loader *loader, int index, const Array *array, int *ids)
{
    const InputRequest *input = &loader->inputs.items[index];
    double least = input->is_ids ? 0 : 1 - MAX_IDS;
    int64_t count = array_bytes(array) / array->format.bytes;
    for (int64_t at = 0; at < count; at++) {
        if (at % VALUES_BETWEEN_REPORTS == 0 &&
            !loader_progress(loader, "checking ids", (double)at / (double)count)) {
            return false;
        }
        double value = element_read(array->format, array->data, at);
        if (value < least || value >= MAX_IDS) {
            return refuse_value(loader, input, array, at);
        }
        if (value >= *ids) {
            *ids = (int)value + 1;
            TEXT_FORMAT(loader->dataset->largest_ids[index],
                        "%s has the id %.0f in row %lld (counting from 0)", array->name, value,
                        (long long)array_row_of(array, at));
        }
    }
    return true;
}

bool loader_check_whole(Loader *loader, const ArraySet sets[PART_COUNT], int index, int *ids)
{
    const InputRequest *input = &loader->inputs.items[index];
    *ids = 0;
    for (int part = 0; part < PART_COUNT && sets[part].inputs[index].rank > 0; part++) {
        const Array *array = &sets[part].inputs[index];
        if (!check_form(loader, input, array) ||
            (array->data && !check_values(loader, index, array, ids))) {
            return false;
        }
    }
    *ids = (int)larger(*ids, 1);
    if (input->is_ids) {
        Label subject = loader->inputs.count > 1 ? text_label("'%s' holds", input->name)
                                                 : text_label("the inputs are");
        loader_report(loader, "%s ids from 0 to %s", subject.text, text_count(*ids - 1).text);
    }
    return index > 0 || check_unscaled(loader, input);
}

/* Whether every value is from 0 to below `limit`, or else is `exception`. */
static bool holds_numbers_below(const Array *array, double limit, double exception)
{
    for (int64_t at = 0; at < array_bytes(array) / array->format.bytes; at++) {
        double value = element_read(array->format, array->data, at);
        if ((value < 0 || value >= limit) && value != exception) {
            return false;
        }
    }
    return true;
}

bool arrays_look_like_ids(const ArraySet sets[PART_COUNT])
{
    for (int part = 0; part < PART_COUNT && sets[part].inputs[0].rank > 0; part++) {
        const Array *x = &sets[part].inputs[0];
        const Array *y = &sets[part].targets;
        bool has_form = x->rank == 2 && y->rank == 2 && x->dimensions[1] == y->dimensions[1] &&
                        x->dimensions[1] > 1 && array_is_whole(x) && array_is_whole(y) &&
                        x->format.bytes > 1;
        if (!has_form || !holds_numbers_below(x, MAX_IDS, 0) ||
            !holds_numbers_below(y, MAX_CLASSES, IGNORED_LABEL)) {
            return false;
        }
    }
    return true;
}
