/* A dataset as a run's stored preparation describes it, without its files. */
#include "data/loader.h"

void dataset_recall(Dataset *dataset, const DataRequest *request, const Task *task)
{
    const json_t *earlier = request->preparation;
    *dataset = (Dataset){.task = *task,
                         .preparation = json_deep_copy(earlier),
                         .by_first_rules = record_integer(earlier, "rules") < PREPARATION_RULES,
                         .text.tokenizer = task->is_text ? request->tokenizer : NULL,
                         .report = json_array()};
    TEXT_COPY(dataset->name, path_name(request->name));
    text_make_printable(dataset->name);
    for (int i = 0; i < request->inputs.count; i++) {
        TEXT_COPY(dataset->task.names[i], request->inputs.items[i].name);
        dataset->parts[PART_TRAIN].inputs[i].bytes =
            json_is_true(json_array_get(json_object_get(earlier, INPUTS_ARE_BYTES), (size_t)i));
    }
    if (task->further_count > 0 && json_object_get(earlier, "table")) {
        TEXT_COPY(dataset->task.names[1], CATEGORIES_INPUT);
    }
    dataset_adopt_targets(dataset);
}

/* The oldest runs did not store whether their data was bytes, so only the data can tell. */
static bool find_whether_bytes(Dataset *dataset, DataRequest request, Error *error)
{
    request.outline_only = true;
    request.progress.notice = NULL;
    Dataset *loaded = NEW(Dataset);
    bool found = dataset_load(loaded, &request, error) ||
                 error_within(error, "this run does not say how its data was scaled");
    dataset->parts[PART_TRAIN].inputs[0].bytes = loaded->parts[PART_TRAIN].inputs[0].bytes;
    dataset_free(loaded);
    free(loaded);
    return found;
}

bool dataset_recall_scaling(Dataset *dataset, const DataRequest *request, Error *error)
{
    const json_t *pixels = json_object_get(request->preparation, "pixels");
    if (!pixels) {
        return true;
    }
    /* As stored, the scale is that of the data that was trained on. */
    json_t *preparation = json_deep_copy(request->preparation);
    json_object_del(preparation, "scale_follows_type");
    DataRequest fixed = *request;
    fixed.preparation = preparation;
    Loader loader = {
        .dataset = dataset, .request = &fixed, .inputs = request->inputs, .error = error};
    loader.inputs.count = task_input_count(&dataset->task);
    bool recalled = (record_number(json_array_get(pixels, 0), "scale") != 0 ||
                     find_whether_bytes(dataset, *request, error)) &&
                    loader_scale_pixels(&loader, NULL) && loader_restore_pixel_targets(&loader);
    json_decref(preparation);
    return recalled;
}
