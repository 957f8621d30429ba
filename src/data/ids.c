/* Arrays of integers as ids, for a model that starts with an embedding. */
#include "data/loader.h"

enum {
    IDS_BETWEEN_REPORTS = 4 << 20
};

static bool check_form(Loader *loader, const Array *array)
{
    bool is_integer = array->format.kind == ELEMENT_SIGNED && array->format.bytes > 1;
    if (is_integer && array->rank <= 2) {
        return true;
    }
    error_set(loader->error, ERROR_INPUT,
              "the model starts with an embedding, which takes ids, so %s must be %s", array->name,
              is_integer ? "[samples, length]" : "of int16, int32 or int64");
    TEXT_COPY(loader->error->brief, "the model takes ids");
    return false;
}

static bool check_unscaled(Loader *loader)
{
    static const char *const keys[] = {"scale", "mean", "std"};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const YamlNode *node = yaml_get(loader->yaml, keys[i]);
        if (node) {
            return yaml_error(loader->error, node,
                              "'%s' would change the ids that the model's embedding takes",
                              keys[i]);
        }
    }
    return true;
}

static bool take_id(Loader *loader, const Array *array, int64_t row, double id)
{
    Dataset *dataset = loader->dataset;
    if (id < 0 || id >= MAX_IDS) {
        return error_input(loader->error,
                           "%s has the id %.0f in row %lld (counting from 0), but an embedding "
                           "takes ids from 0 to %s",
                           array->name, id, (long long)row, text_count(MAX_IDS - 1).text);
    }
    if (id >= dataset->task.ids) {
        dataset->task.ids = (int)id + 1;
        TEXT_FORMAT(dataset->largest_ids[0], "%s has the id %.0f in row %lld (counting from 0)",
                    array->name, id, (long long)row);
    }
    return true;
}

static bool take_ids(Loader *loader, const Array *array)
{
    int64_t rows = array->dimensions[0];
    int64_t length = array->rank == 2 ? array->dimensions[1] : 1;
    for (int64_t at = 0; at < rows * length; at++) {
        int64_t row = at / length;
        if (at % IDS_BETWEEN_REPORTS == 0 &&
            !loader_progress(loader, "checking ids", (double)row / (double)rows)) {
            return false;
        }
        if (!take_id(loader, array, row, array_value(array, row, &(int64_t){at % length}))) {
            return false;
        }
    }
    return true;
}

bool loader_take_ids(Loader *loader, const ArrayPair pairs[PART_COUNT])
{
    for (int part = 0; part < PART_COUNT && pairs[part].inputs.rank > 0; part++) {
        if (!check_form(loader, &pairs[part].inputs) || !take_ids(loader, &pairs[part].inputs)) {
            return false;
        }
    }
    loader_report(loader, "the inputs are ids from 0 to %s",
                  text_count(loader->dataset->task.ids - 1).text);
    return check_unscaled(loader);
}
