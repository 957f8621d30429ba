/* From stored values to a model's inputs: (stored * scale - mean) / std, for each channel. */
#include "data/loader.h"

#include <math.h>

enum {
    COLOUR_CHANNELS = 3
};

#define SMALLEST_FACTOR 1e-30
#define LARGEST_VALUE 1e30

typedef struct {
    double mean[MAX_PIXEL_CHANNELS];
    double deviation[MAX_PIXEL_CHANNELS];
    double scale; /* 0 for that of the values' type */
} Scaling;

static const Scaling by_type = {.deviation = {1, 1, 1, 1}};
static const Scaling unchanged = {.deviation = {1, 1, 1, 1}, .scale = 1};

int64_t loader_image_rules(const Loader *loader)
{
    const json_t *earlier = loader->request->preparation;
    if (!earlier) {
        return NEWEST_IMAGE_RULES;
    }
    return json_object_get(earlier, "image_rules") ? record_integer(earlier, "image_rules")
                                                   : FIRST_IMAGE_RULES;
}

/* One number for all channels, or a list with one for each. */
static bool read_per_channel(Loader *loader, const YamlNode *map, const char *key, int channels,
                             double values[MAX_PIXEL_CHANNELS])
{
    const YamlNode *node = yaml_get(map, key);
    bool listed = node && node->kind == YAML_LIST;
    if (listed && node->count != 1 && (node->count != channels || channels > MAX_PIXEL_CHANNELS)) {
        return yaml_error(
            loader->error, node,
            "'%s' lists %d values for %d channels; give one, or one each for up to %d", key,
            node->count, channels, MAX_PIXEL_CHANNELS);
    }
    double low = text_equal(key, "std") ? SMALLEST_FACTOR : -LARGEST_VALUE;
    for (int i = 0; i < MAX_PIXEL_CHANNELS; i++) {
        const YamlNode *value = listed ? node->entries[i < node->count ? i : 0].value : node;
        if (!yaml_number(value, key, low, LARGEST_VALUE, &values[i], loader->error)) {
            return false;
        }
    }
    return true;
}

static bool read_average_of_colours(Loader *loader, const YamlNode *map, const char *key,
                                    double values[MAX_PIXEL_CHANNELS])
{
    if (!read_per_channel(loader, map, key, COLOUR_CHANNELS, values)) {
        return false;
    }
    double average = (values[0] + values[1] + values[2]) / COLOUR_CHANNELS;
    for (int i = 0; i < MAX_PIXEL_CHANNELS; i++) {
        values[i] = average;
    }
    loader_report(loader, "the images are grey, so their %s is the average of the model's: %.4g",
                  key, average);
    return true;
}

static bool read_from_model(Loader *loader, const YamlNode *model_images, const char *key,
                            double values[MAX_PIXEL_CHANNELS])
{
    const Dataset *dataset = loader->dataset;
    const YamlNode *node = yaml_get(model_images, key);
    int channels = dataset->task.input.channels;
    int listed = node->kind == YAML_LIST ? node->count : 1;
    if (!dataset->parts[PART_TRAIN].inputs[0].bytes) {
        loader_notice(loader,
                      "the model's %s is not applied, since %s does not hold bytes; a dataset's "
                      "YAML can give one",
                      key, dataset->name);
        return true;
    }
    if (listed == COLOUR_CHANNELS && channels == 1) {
        return read_average_of_colours(loader, model_images, key, values);
    }
    if (listed > 1 && listed != channels && channels != COLOUR_CHANNELS) {
        loader_notice(loader,
                      "the model's %s is not applied, since it is for %d channels and %s has %d; a "
                      "dataset's YAML can give one",
                      key, listed, dataset->name, channels);
        return true;
    }
    return read_per_channel(loader, model_images, key, channels, values);
}

/* The dataset's own value wins over the model's. */
static bool read_own_or_models(Loader *loader, const YamlNode *model_images, const char *key,
                               double values[MAX_PIXEL_CHANNELS])
{
    Shape input = loader->dataset->task.input;
    bool model_has_one = yaml_get(model_images, key) && input.kind == SHAPE_IMAGE;
    if (model_has_one && !yaml_get(loader->yaml, key)) {
        return read_from_model(loader, model_images, key, values);
    }
    if (model_has_one) {
        loader_notice(loader, "%s has a %s of its own, which is used instead of the model's",
                      loader->dataset->name, key);
    }
    return read_per_channel(loader, loader->yaml, key, input.channels, values);
}

static bool read_described(Loader *loader, const YamlNode *model_images, Scaling *scaling)
{
    return read_own_or_models(loader, model_images, "mean", scaling->mean) &&
           read_own_or_models(loader, model_images, "std", scaling->deviation) &&
           yaml_number(yaml_get(loader->yaml, "scale"), "scale", SMALLEST_FACTOR, LARGEST_VALUE,
                       &scaling->scale, loader->error);
}

/* A stored scale of 0 follows the values' type too. */
static bool read_stored(Loader *loader, const json_t *preparation, Scaling *scaling)
{
    for (int i = 0; i < MAX_PIXEL_CHANNELS; i++) {
        const json_t *channel = json_array_get(json_object_get(preparation, "pixels"), (size_t)i);
        scaling->mean[i] = record_number(channel, "mean");
        scaling->deviation[i] = record_number(channel, "std");
        scaling->scale = record_number(channel, "scale");
        if (!isfinite(scaling->mean[i]) || !(scaling->deviation[i] > 0) || !(scaling->scale >= 0)) {
            return error_input(loader->error,
                               "the run's stored mean, std or scale is missing or damaged");
        }
    }
    scaling->scale = record_flag(preparation, "scale_follows_type") ? 0 : scaling->scale;
    return true;
}

static double scale_of(const Scaling *scaling, const StoredValues *stored)
{
    return scaling->scale > 0 ? scaling->scale : stored->bytes ? 1.0 / UINT8_MAX : 1;
}

static void apply(const Scaling *scaling, StoredValues *stored)
{
    for (int i = 0; i < MAX_PIXEL_CHANNELS; i++) {
        stored->scale[i] = (float)(scale_of(scaling, stored) / scaling->deviation[i]);
        stored->shift[i] = (float)(-scaling->mean[i] / scaling->deviation[i]);
        stored->scaled |= stored->bytes || stored->scale[i] != 1 || stored->shift[i] != 0;
    }
}

/* As the two pictures of a pair are. */
static bool is_like_first(const Task *task, const Samples *samples, int index)
{
    Shape shape = task_input(task, index).shape;
    return task->ids == 0 && task->input.kind == SHAPE_IMAGE && shape.kind == SHAPE_IMAGE &&
           shape.channels == task->input.channels &&
           samples->inputs[index].bytes == samples->inputs[0].bytes;
}

static void apply_to_inputs(const Loader *loader, const Scaling *first, Samples *samples)
{
    for (int i = 0; i < loader->inputs.count; i++) {
        const Scaling *scaling =
            i == 0 || is_like_first(&loader->dataset->task, samples, i) ? first : &by_type;
        apply(loader->inputs.items[i].is_whole ? &unchanged : scaling, &samples->inputs[i]);
    }
}

static void record(const Loader *loader, const Scaling *scaling)
{
    Dataset *dataset = loader->dataset;
    json_t *channels = json_array();
    for (int i = 0; i < MAX_PIXEL_CHANNELS; i++) {
        json_array_append_new(
            channels, json_pack("{sfsfsf}", "mean", scaling->mean[i], "std", scaling->deviation[i],
                                "scale", scale_of(scaling, &dataset->parts[PART_TRAIN].inputs[0])));
    }
    json_object_set_new(dataset->preparation, "pixels", channels);
    record_set_flag(dataset->preparation, "scale_follows_type", scaling->scale == 0);
    if (loader->inputs.count > 1) {
        json_t *bytes = json_array();
        for (int i = 0; i < loader->inputs.count; i++) {
            json_array_append_new(bytes, json_boolean(dataset->parts[PART_TRAIN].inputs[i].bytes));
        }
        json_object_set_new(dataset->preparation, INPUTS_ARE_BYTES, bytes);
    }
    if (dataset->task.input.kind == SHAPE_IMAGE) {
        record_set_integer(dataset->preparation, "image_rules", loader_image_rules(loader));
    }
}

bool loader_scale_pixels(Loader *loader, const YamlNode *model_images)
{
    const json_t *earlier = loader->request->preparation;
    bool is_whole = loader->inputs.items[0].is_whole;
    Scaling scaling = is_whole ? unchanged : by_type;
    if (!is_whole &&
        !(json_object_get(earlier, "pixels") ? read_stored(loader, earlier, &scaling)
                                             : read_described(loader, model_images, &scaling))) {
        return false;
    }
    for (int part = 0; part < PART_COUNT; part++) {
        apply_to_inputs(loader, &scaling, &loader->dataset->parts[part]);
    }
    record(loader, &scaling);
    return true;
}
