/* Decides whether an array of targets holds classes or values, and checks every one. */
#include "data/masks.h"

enum {
    MAX_LIKELY_LABEL = 20, /* larger whole floats are more likely amounts */
};

/* The steps of a sequence, or the positions in a list of ids; 1 for any other sample. */
static int steps_of(const Task *task)
{
    if (task->ids > 0) {
        return task->input.channels;
    }
    return task->input.kind == SHAPE_SEQUENCE ? task->input.height : 1;
}

/* Three axes are a mask or a grey picture, or else values for each step. */
static bool is_one_plane(const Loader *loader, const Array *array)
{
    Shape input = loader->dataset->task.input;
    const int64_t *sizes = array->dimensions;
    if (loader->request->output_rank > 0) {
        return loader->request->output_rank == 3;
    }
    bool is_like_input = sizes[1] == input.height && sizes[2] == input.width;
    return input.kind == SHAPE_IMAGE && sizes[1] > 1 && (is_like_input || array_is_whole(array));
}

/* Two axes are one target for each step, or else several for the sample. */
static bool is_one_per_step(const Loader *loader, const Array *array)
{
    int output_rank = loader->request->output_rank;
    return array->dimensions[1] > 1 &&
           (output_rank > 0 ? output_rank == 2
                            : array->dimensions[1] == steps_of(&loader->dataset->task));
}

static Shape find_target_shape(const Loader *loader, const Array *array, bool planar)
{
    int sizes[4] = {0};
    for (int axis = 1; axis < array->rank; axis++) {
        sizes[axis] = (int)array->dimensions[axis];
    }
    switch (array->rank) {
    case 4:
        return planar ? shape_image(sizes[2], sizes[3], sizes[1])
                      : shape_image(sizes[1], sizes[2], sizes[3]);
    case 3:
        return is_one_plane(loader, array) ? shape_image(sizes[1], sizes[2], 1)
                                           : shape_sequence(sizes[1], sizes[2]);
    case 2:
        return is_one_per_step(loader, array) ? shape_sequence(sizes[1], 1)
                                              : shape_vector(sizes[1]);
    default:
        return shape_vector(1);
    }
}

static bool read_targets(Loader *loader, const ArraySet *set, bool channels_last, Samples *samples)
{
    const Array *array = &set->targets;
    if (array->dimensions[0] != samples->count) {
        return error_input(loader->error, "%s has %s rows, but %s has %s", array->name,
                           text_count(array->dimensions[0]).text, set->inputs[0].name,
                           text_count(samples->count).text);
    }
    if (array->rank > 4 || array_bytes(array) == 0 ||
        array_bytes(array) / array->format.bytes / samples->count > MAX_TENSOR_ELEMENTS) {
        return error_input(loader->error,
                           "%s must be [samples], [samples, values], [samples, time, values], "
                           "[samples, height, width] or [samples, channels, height, width]",
                           array->name);
    }
    Shape input = loader->dataset->task.input;
    Shape plane = input.kind == SHAPE_IMAGE ? shape_image(input.height, input.width, 0)
                                            : shape_image(0, 0, 0);
    bool planar = array->rank == 4 && !array_has_channels_last(array, plane, channels_last);
    samples->task.target = find_target_shape(loader, array, planar);
    samples->targets = loader_copy_floats(loader, array, samples->task.target, planar);
    return samples->targets != NULL;
}

static int64_t value_count(const Samples *samples)
{
    return samples->count * shape_size(samples->task.target);
}

static long long row_of(const Samples *samples, int64_t value)
{
    return value / shape_size(samples->task.target);
}

/* The column of the single 1 in a row of zeros, which in an image may be white; -1 if the row is
 * not like that. */
static int hot_column(const float *row, Shape shape)
{
    int hot = -1;
    for (int column = 0; column < shape.channels; column++) {
        bool is_hot = row[column] == 1 || (shape.kind == SHAPE_IMAGE && row[column] == UINT8_MAX);
        if (row[column] != 0 && (!is_hot || hot >= 0)) {
            return -1;
        }
        hot = is_hot ? column : hot;
    }
    return hot;
}

static bool is_one_hot(const Samples parts[PART_COUNT])
{
    int columns = parts[PART_TRAIN].task.target.channels;
    for (int part = 0; part < PART_COUNT; part++) {
        for (int64_t at = 0; at < value_count(&parts[part]); at += columns) {
            if (hot_column(parts[part].targets + at, parts[part].task.target) < 0) {
                return false;
            }
        }
    }
    return true;
}

/* Rows such as Keras's to_categorical() makes become class numbers. Returns how many classes. */
static int undo_one_hot(Samples parts[PART_COUNT])
{
    int columns = parts[PART_TRAIN].task.target.channels;
    if (!is_one_hot(parts)) {
        return 0;
    }
    for (int part = 0; part < PART_COUNT; part++) {
        float *targets = (float *)parts[part].targets;
        for (int64_t at = 0; at < value_count(&parts[part]); at += columns) {
            targets[at / columns] = (float)hot_column(targets + at, parts[part].task.target);
        }
        parts[part].task.target.channels = 1;
    }
    return columns;
}

static bool all_whole(const Samples *samples)
{
    for (int64_t i = 0; i < value_count(samples); i++) {
        if (samples->targets[i] != floorf(samples->targets[i])) {
            return false;
        }
    }
    return true;
}

static bool wants_classes(const Loader *loader, const Array *array, bool labelled)
{
    const DataRequest *request = loader->request;
    const Samples *samples = &loader->dataset->parts[PART_TRAIN];
    bool loss_classifies = request->loss == LOSS_CROSS_ENTROPY || request->loss == LOSS_BCE;
    if (request->preparation) {
        return json_object_get(request->preparation, "classes") != NULL;
    }
    if (loader->options.task != TASK_AUTO) {
        return loader->options.task == TASK_CLASSIFICATION;
    }
    if (labelled || yaml_get(loader->yaml, "classes") ||
        (request->loss_is_firm && request->loss == LOSS_CROSS_ENTROPY)) {
        return true;
    }
    if (request->loss == LOSS_CROSS_ENTROPY &&
        mask_kind(loader->dataset->parts, array) != MASK_NONE) {
        return true;
    }
    if (samples->task.target.channels > 1 || (request->loss_is_firm && !loss_classifies)) {
        return false;
    }
    if (samples->task.target.kind == SHAPE_IMAGE && array_holds_pixels(array) &&
        image_targets_look_like_pictures(loader->dataset->parts)) {
        return false;
    }
    return loss_classifies ? all_whole(samples) : array->format.kind != ELEMENT_FLOAT;
}

/* How many classes the YAML or an earlier run says there are; 0 if neither does. */
static bool stated_classes(Loader *loader, int *classes)
{
    const YamlNode *node = yaml_get(loader->yaml, "classes");
    const json_t *earlier = json_object_get(loader->request->preparation, "classes");
    if (earlier || (node && node->kind == YAML_LIST)) {
        *classes = earlier ? (int)json_array_size(earlier) : (int)smaller(node->count, MAX_CLASSES);
        return true;
    }
    return yaml_integer(node, "classes", 2, MAX_CLASSES, classes, loader->error);
}

static bool check_labels(Loader *loader, const ArraySet sets[PART_COUNT], int stated)
{
    Dataset *dataset = loader->dataset;
    int limit = stated > 0 ? stated : MAX_CLASSES;
    float largest = -1;

    for (int part = 0; part < PART_COUNT; part++) {
        const Samples *samples = &dataset->parts[part];
        for (int64_t i = 0; i < value_count(samples); i++) {
            float label = samples->targets[i];
            if (label == IGNORED_LABEL) {
                dataset->task.ignores = true;
                continue;
            }
            if (label < 0 || label >= (float)limit || label != floorf(label)) {
                return error_input(
                    loader->error,
                    "%s has the label %.9g in row %lld (counting from 0), but labels "
                    "are whole numbers from 0 to %d; for values, use --task regression",
                    sets[part].targets.name, label, row_of(samples, i), limit - 1);
            }
            if (label > largest) {
                largest = label;
                TEXT_FORMAT(dataset->largest_label, "label %.0f in row %lld of %s", label,
                            row_of(samples, i), sets[part].targets.name);
            }
        }
    }
    dataset->task.classes = stated > 0 ? stated : (int)larger((int64_t)largest + 1, 2);
    return largest >= 0 ||
           error_input(loader->error, "every label of %s is ignored, which leaves nothing to score",
                       sets[PART_TRAIN].targets.name);
}

/* Whether every label is -1 or 1, and some are -1. */
static bool is_signed(const Samples parts[PART_COUNT])
{
    bool has_negative = false;
    for (const Samples *samples = parts; samples < parts + PART_COUNT; samples++) {
        for (int64_t i = 0; i < value_count(samples); i++) {
            if (fabsf(samples->targets[i]) != 1) {
                return false;
            }
            has_negative |= samples->targets[i] < 0;
        }
    }
    return has_negative;
}

/* -1 becomes class 0, and 1 stays. The classes keep those names, unless they were given others. */
static bool take_signed_labels(Loader *loader, const ArraySet sets[PART_COUNT])
{
    Dataset *dataset = loader->dataset;
    for (int part = 0; part < PART_COUNT; part++) {
        const Samples *samples = &dataset->parts[part];
        float *labels = (float *)samples->targets;
        for (int64_t i = 0; i < value_count(samples); i++) {
            if (fabsf(labels[i]) != 1) {
                return error_input(loader->error,
                                   "%s has the label %.9g in row %lld (counting from 0), but the "
                                   "run's labels are -1 and 1",
                                   sets[part].targets.name, labels[i], row_of(samples, i));
            }
            labels[i] = labels[i] > 0 ? 1 : 0;
        }
    }
    record_set_flag(dataset->preparation, "signed_labels", true);
    const YamlNode *named = yaml_get(loader->yaml, "classes");
    if (!loader->request->preparation && !(named && named->kind == YAML_LIST)) {
        json_object_set_new(dataset->preparation, "classes", json_pack("[ss]", "-1", "1"));
    }
    dataset->task.classes = 2;
    return true;
}

static void notice_empty_classes(Loader *loader, const Array *array)
{
    const Dataset *dataset = loader->dataset;
    Subset all = {.part = PART_TRAIN, .count = (uint32_t)dataset->parts[PART_TRAIN].count};
    int64_t *seen = dataset_count_classes(dataset, all);
    int empty = 0;
    int first = 0;
    for (int label = dataset->task.classes - 1; label >= 0; label--) {
        empty += !seen[label];
        first = seen[label] ? first : label;
    }
    free(seen);
    if (empty > 0) {
        loader_notice(loader,
                      "%s has no sample of class %d%s; labels count from 0 and keep their numbers, "
                      "so there are %s classes",
                      array->name, first,
                      empty > 1 ? text_label(", or of %s more", text_count(empty - 1).text).text
                                : "",
                      text_count(dataset->task.classes).text);
    }
}

/* Leaves the targets with one channel. `classes` is how many one-hot rows showed, or 0, and
 * becomes how many are known before the labels are counted. */
static bool find_labels(Loader *loader, const ArraySet sets[PART_COUNT], int *classes)
{
    Dataset *dataset = loader->dataset;
    bool were_one_hot = *classes > 0;
    if (!stated_classes(loader, classes) ||
        (!were_one_hot && !masks_decode(loader, sets, classes))) {
        return false;
    }
    dataset->task.target = dataset->parts[PART_TRAIN].task.target;
    return dataset->task.target.channels == 1 ||
           error_input(loader->error,
                       "%s must hold class numbers, or rows with a single 1; "
                       "for values, use --loss mse",
                       sets[PART_TRAIN].targets.name);
}

static void notice_likely_pictures(Loader *loader, const Array *array)
{
    const Dataset *dataset = loader->dataset;
    if (loader->options.task == TASK_AUTO &&
        mask_is_rough(&dataset->parts[PART_TRAIN], dataset->task.classes)) {
        loader_notice(loader,
                      "%s looks like pictures, but is taken for masks of %s classes; --task "
                      "regression takes it for pictures",
                      array->name, text_count(dataset->task.classes).text);
    }
}

static bool take_labels(Loader *loader, const ArraySet sets[PART_COUNT], int classes)
{
    const json_t *earlier = loader->request->preparation;
    if (!find_labels(loader, sets, &classes)) {
        return false;
    }
    if (earlier ? record_flag(earlier, "signed_labels")
                : classes <= 2 && is_signed(loader->dataset->parts)) {
        return take_signed_labels(loader, sets);
    }
    if (loader->dataset->task.target.kind == SHAPE_IMAGE) {
        loader_settle_white(loader, &sets[PART_TRAIN].targets, classes);
    }
    if (!check_labels(loader, sets, classes)) {
        return false;
    }
    if (!earlier) {
        notice_empty_classes(loader, &sets[PART_TRAIN].targets);
        notice_likely_pictures(loader, &sets[PART_TRAIN].targets);
    }
    return true;
}

static bool all_like_labels(const Samples *samples)
{
    for (int64_t i = 0; i < value_count(samples); i++) {
        float value = samples->targets[i];
        bool is_white = samples->task.target.kind == SHAPE_IMAGE && value == UINT8_MAX;
        if (value < 0 || (value > MAX_LIKELY_LABEL && !is_white)) {
            return false;
        }
    }
    return all_whole(samples);
}

/* For targets that are taken for values though nobody said so. */
static void notice_likely_labels(Loader *loader, const Array *array)
{
    const Samples *parts = loader->dataset->parts;
    bool several = parts[PART_TRAIN].task.target.channels > 1;
    const char *look = NULL;
    if (several && is_one_hot(parts)) {
        look = "one-hot labels";
    } else if (mask_kind(parts, array) != MASK_NONE) {
        look = "masks saved as pictures";
    } else if (!several && (is_signed(parts) || all_like_labels(&parts[PART_TRAIN]))) {
        look = "labels stored as floats";
    }
    if (look) {
        loader_notice(loader,
                      "%s looks like %s, but is taken for values; --task classification takes it "
                      "for classes",
                      array->name, look);
    }
}

static bool check_probabilities(Loader *loader, const ArraySet sets[PART_COUNT])
{
    for (int part = 0; part < PART_COUNT; part++) {
        const Samples *samples = &loader->dataset->parts[part];
        for (int64_t i = 0; i < value_count(samples); i++) {
            if (samples->targets[i] < 0 || samples->targets[i] > 1) {
                return error_input(
                    loader->error,
                    "%s has %.9g in row %lld (counting from 0), but bce needs targets from 0 to 1",
                    sets[part].targets.name, samples->targets[i], row_of(samples, i));
            }
        }
    }
    return true;
}

bool loader_take_targets(Loader *loader, const ArraySet sets[PART_COUNT], bool labelled,
                         bool channels_last)
{
    Dataset *dataset = loader->dataset;
    const DataRequest *request = loader->request;
    Samples *parts = dataset->parts;
    if (request->for_prediction) {
        return true;
    }
    for (int part = 0; part < PART_COUNT && parts[part].count > 0; part++) {
        if (!read_targets(loader, &sets[part], channels_last, &parts[part])) {
            return false;
        }
        if (!shape_equal(parts[part].task.target, parts[PART_TRAIN].task.target)) {
            return error_input(loader->error, "%s and %s differ in shape", sets[part].targets.name,
                               sets[PART_TRAIN].targets.name);
        }
    }

    int classes = 0;
    bool by_class = wants_classes(loader, &sets[PART_TRAIN].targets, labelled);
    bool may_be_one_hot =
        by_class || (request->loss == LOSS_CROSS_ENTROPY && loader->options.task == TASK_AUTO);
    if (may_be_one_hot && parts[PART_TRAIN].task.target.channels > 1 &&
        !masks_have_palette(request->preparation)) {
        classes = undo_one_hot(parts);
    }
    dataset->task.target = parts[PART_TRAIN].task.target;

    if (by_class || classes > 0) {
        return take_labels(loader, sets, classes);
    }
    if (!request->preparation && !request->loss_is_firm && loader->options.task == TASK_AUTO) {
        notice_likely_labels(loader, &sets[PART_TRAIN].targets);
    }
    if (dataset->task.target.kind == SHAPE_IMAGE && !loader_scale_image_targets(loader, sets)) {
        return false;
    }
    return !(request->loss_is_firm && request->loss == LOSS_BCE) ||
           check_probabilities(loader, sets);
}
