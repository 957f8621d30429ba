/* What a dataset's stored targets stand for: their names, and the way back to their own units. */
#include "data/loader.h"

#include "data/table/recipe.h"

static const json_t *recipe_of(const Dataset *dataset)
{
    return json_object_get(dataset->preparation, "table");
}

void dataset_adopt_targets(Dataset *dataset)
{
    const json_t *recipe = recipe_of(dataset);
    int count = recipe_target_count(recipe);
    bool has_classes = feature_read(recipe_target(recipe, 0)).categories != NULL;
    dataset->has_labels = has_classes && count > 1;
    for (int i = 0; !has_classes && i < count; i++) {
        Feature target = feature_read(recipe_target(recipe, i));
        bool is_log = !isnan(target.log_offset);
        *APPEND(dataset->target_scalings, dataset->standardised_targets) =
            (TargetScaling){target.deviation, target.mean, is_log, is_log ? target.log_offset : 0};
    }
}

double dataset_own_units(const Dataset *dataset, double value, int channel)
{
    const PixelScaling *pixels = &dataset->pixel_targets;
    if (pixels->applies) {
        int entry = channel < MAX_PIXEL_CHANNELS ? channel : 0;
        return (value - pixels->shift[entry]) / pixels->scale[entry];
    }
    if (channel >= dataset->standardised_targets) {
        return value;
    }
    const TargetScaling *scaling = &dataset->target_scalings[channel];
    value = value * scaling->scale + scaling->shift;
    value = scaling->is_log ? exp(value) - scaling->log_offset : value;
    return scaling->is_log && value < 0 ? 0 : value;
}

const char *dataset_target_name(const Dataset *dataset, int channel)
{
    const json_t *recipe = recipe_of(dataset);
    return channel < recipe_target_count(recipe)
               ? record_text(recipe_target(recipe, channel), "name")
               : NULL;
}

const char *dataset_label_answer(const Dataset *dataset, int channel, bool is_yes)
{
    const json_t *answers = feature_read(recipe_target(recipe_of(dataset), channel)).categories;
    return text_or_empty(json_string_value(json_array_get(answers, is_yes)));
}
