/* Targets that are images: masks of classes, and pictures of values. */
#include "data/loader.h"

#define BINARY_MASKS "binary_masks"
#define TARGET_PIXELS "target_pixels"

enum {
    WHITE = UINT8_MAX,
    /* Masks have few levels, or use only the lower ones and white. */
    MOST_LEVELS_OF_ANY_MASK = 32,
    LEAST_LEVEL_OF_NO_MASK = 200,
};

/* Which values from 0 to WHITE occur. */
typedef struct {
    bool occurs[WHITE + 1];
    int count;
    float largest;
    float largest_but_white;
} Levels;

static int64_t value_count(const Samples *samples)
{
    return samples->count * shape_size(samples->task.target);
}

static Levels find_levels(const Samples parts[PART_COUNT])
{
    Levels levels = {.count = 0};
    for (const Samples *samples = parts; samples < parts + PART_COUNT; samples++) {
        for (int64_t i = 0, count = value_count(samples); i < count; i++) {
            float value = samples->targets[i];
            if (value >= 0 && value <= WHITE) {
                levels.occurs[(int)value] = true;
            }
            if (value != WHITE && value > levels.largest_but_white) {
                levels.largest_but_white = value;
            }
        }
    }
    for (int level = 0; level <= WHITE; level++) {
        levels.count += levels.occurs[level];
    }
    levels.largest = fmaxf(levels.largest_but_white, levels.occurs[WHITE] ? WHITE : 0);
    return levels;
}

bool image_targets_look_like_pictures(const Samples parts[PART_COUNT])
{
    Levels levels = find_levels(parts);
    return levels.count > MOST_LEVELS_OF_ANY_MASK &&
           levels.largest_but_white >= LEAST_LEVEL_OF_NO_MASK;
}

static void replace_white(Samples parts[PART_COUNT], float label)
{
    for (Samples *samples = parts; samples < parts + PART_COUNT; samples++) {
        float *labels = (float *)samples->targets;
        for (int64_t i = 0, count = value_count(samples); i < count; i++) {
            labels[i] = labels[i] == WHITE ? label : labels[i];
        }
    }
}

void loader_settle_white(Loader *loader, const Array *array, int classes)
{
    Dataset *dataset = loader->dataset;
    const json_t *earlier = loader->request->preparation;
    Levels levels = find_levels(dataset->parts);
    bool is_a_class = classes > 0 ? classes > WHITE : levels.largest_but_white >= WHITE - 1;
    if (!levels.occurs[WHITE] || is_a_class) {
        return;
    }

    bool is_binary = earlier ? record_flag(earlier, BINARY_MASKS)
                             : levels.largest_but_white == 0 && classes <= 2;
    replace_white(dataset->parts, is_binary ? 1 : IGNORED_LABEL);
    if (is_binary) {
        record_set_flag(dataset->preparation, BINARY_MASKS, true);
    }
    if (is_binary && !earlier) {
        loader_notice(loader, "%s holds only 0 and 255, so 255 is taken for class 1", array->name);
    } else if (!is_binary) {
        loader_notice(
            loader, "%s: 255 is taken for void, and those pixels count in no loss or score%s",
            array->name, earlier ? "" : "; 'classes: 256' in a dataset's YAML makes it a class");
    }
}

bool loader_restore_pixel_targets(Loader *loader)
{
    json_t *channels = json_object_get(loader->request->preparation, TARGET_PIXELS);
    PixelScaling *scaling = &loader->dataset->pixel_targets;
    for (int i = 0; channels && i < MAX_PIXEL_CHANNELS; i++) {
        const json_t *channel = json_array_get(channels, (size_t)i);
        scaling->applies = true;
        scaling->scale[i] = (float)record_number(channel, "scale");
        scaling->shift[i] = (float)record_number(channel, "shift");
        if (!(scaling->scale[i] > 0) || !isfinite(scaling->scale[i] + scaling->shift[i])) {
            return error_input(loader->error, "the run's stored scale of the targets is damaged");
        }
    }
    return true;
}

/* bce needs targets from 0 to 1, whatever the inputs' mean and std. */
static PixelScaling choose_scaling(const Loader *loader)
{
    const Dataset *dataset = loader->dataset;
    const StoredValues *input = &dataset->parts[PART_TRAIN].inputs[0];
    bool follows_input = input->bytes && dataset->task.ids == 0 &&
                         dataset->task.input.kind == SHAPE_IMAGE &&
                         dataset->task.input.channels == dataset->task.target.channels &&
                         loader->request->loss != LOSS_BCE;
    PixelScaling scaling = {.applies = true};
    for (int i = 0; i < MAX_PIXEL_CHANNELS; i++) {
        scaling.scale[i] = follows_input ? input->scale[i] : 1.0f / WHITE;
        scaling.shift[i] = follows_input ? input->shift[i] : 0;
    }
    return scaling;
}

static void apply(const PixelScaling *scaling, Samples *samples)
{
    float *values = (float *)samples->targets;
    int channels = samples->task.target.channels;
    for (int64_t first = 0, count = value_count(samples); first < count; first += channels) {
        for (int channel = 0; channel < channels; channel++) {
            int entry = channel < MAX_PIXEL_CHANNELS ? channel : 0;
            values[first + channel] =
                values[first + channel] * scaling->scale[entry] + scaling->shift[entry];
        }
    }
    for (int i = 0; i < MAX_PIXEL_CHANNELS; i++) {
        samples->target_black[i] = scaling->shift[i];
    }
}

static void record(Dataset *dataset)
{
    json_t *channels = json_array();
    for (int i = 0; i < MAX_PIXEL_CHANNELS; i++) {
        json_array_append_new(channels,
                              json_pack("{sfsf}", "scale", (double)dataset->pixel_targets.scale[i],
                                        "shift", (double)dataset->pixel_targets.shift[i]));
    }
    json_object_set_new(dataset->preparation, TARGET_PIXELS, channels);
}

bool loader_scale_image_targets(Loader *loader, const ArraySet sets[PART_COUNT])
{
    Dataset *dataset = loader->dataset;
    /* Bytes that are all 0 or 1 are masks. */
    if (!loader->request->preparation && array_holds_pixels(&sets[PART_TRAIN].targets) &&
        find_levels(dataset->parts).largest > 1) {
        dataset->pixel_targets = choose_scaling(loader);
        loader_report(loader, "the targets are pictures, and are scaled as the inputs' bytes are");
    }
    if (!dataset->pixel_targets.applies) {
        return true;
    }
    for (int part = 0; part < PART_COUNT && dataset->parts[part].count > 0; part++) {
        if (!array_holds_pixels(&sets[part].targets)) {
            return error_input(loader->error,
                               "%s must hold bytes (uint8), as the training targets do",
                               sets[part].targets.name);
        }
        apply(&dataset->pixel_targets, &dataset->parts[part]);
    }
    record(dataset);
    return true;
}
