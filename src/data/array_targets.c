/* Decides whether an array of targets holds classes or values, and checks every one. */
#include "data/loader.h"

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

static bool find_target_shape(Loader *loader, const Array *array, Shape *shape)
{
    int steps = steps_of(&loader->dataset->task);
    const int64_t *sizes = array->dimensions;
    if (array->rank > 3 || array_bytes(array) == 0 ||
        array_bytes(array) / array->format.bytes / sizes[0] > MAX_TENSOR_ELEMENTS) {
        return error_input(loader->error,
                           "%s must be [samples], [samples, values] or [samples, time, values]",
                           array->name);
    }
    bool one_per_step = array->rank == 2 && sizes[1] == steps && steps > 1;
    if (array->rank == 3 || one_per_step) {
        *shape = shape_sequence((int)sizes[1], one_per_step ? 1 : (int)sizes[2]);
    } else {
        *shape = shape_vector(array->rank == 2 ? (int)sizes[1] : 1);
    }
    return true;
}

static bool read_targets(Loader *loader, const ArrayPair *pair, Samples *samples)
{
    const Array *array = &pair->targets;
    if (array->dimensions[0] != samples->count) {
        return error_input(loader->error, "%s has %s rows, but %s has %s", array->name,
                           text_count(array->dimensions[0]).text, pair->inputs.name,
                           text_count(samples->count).text);
    }
    if (!find_target_shape(loader, array, &samples->task.target)) {
        return false;
    }
    float *targets = loader_allocate(loader, (double)samples_target_bytes(samples));
    samples->targets = targets;
    int64_t size = shape_size(samples->task.target);
    int64_t inner = array->rank == 3 ? array->dimensions[2] : 1;

    for (int64_t sample = 0; targets && sample < samples->count; sample++) {
        for (int64_t i = 0; i < size; i++) {
            *targets =
                (float)array_value(array, sample, (int64_t[MAX_ARRAY_RANK]){i / inner, i % inner});
            if (!isfinite(*targets++)) {
                return error_input(loader->error,
                                   "%s holds NaN or infinity in row %lld (counting from 0)",
                                   array->name, (long long)sample);
            }
        }
    }
    return targets != NULL;
}

static int64_t value_count(const Samples *samples)
{
    return samples->count * shape_size(samples->task.target);
}

/* The column of the single 1 in a row of zeros; -1 if the row is not like that. */
static int hot_column(const float *row, int columns)
{
    int hot = -1;
    for (int column = 0; column < columns; column++) {
        if (row[column] != 0 && (row[column] != 1 || hot >= 0)) {
            return -1;
        }
        hot = row[column] == 1 ? column : hot;
    }
    return hot;
}

static bool is_one_hot(const Samples parts[PART_COUNT])
{
    int columns = parts[PART_TRAIN].task.target.channels;
    for (int part = 0; part < PART_COUNT; part++) {
        for (int64_t at = 0; at < value_count(&parts[part]); at += columns) {
            if (hot_column(parts[part].targets + at, columns) < 0) {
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
            targets[at / columns] = (float)hot_column(targets + at, columns);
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
    if (samples->task.target.channels > 1 || (request->loss_is_firm && !loss_classifies)) {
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

static bool check_labels(Loader *loader, const ArrayPair pairs[PART_COUNT], int stated)
{
    Dataset *dataset = loader->dataset;
    int limit = stated > 0 ? stated : MAX_CLASSES;
    float largest = -1;

    for (int part = 0; part < PART_COUNT; part++) {
        const Samples *samples = &dataset->parts[part];
        for (int64_t i = 0; i < value_count(samples); i++) {
            float label = samples->targets[i];
            long long row = i / shape_size(samples->task.target);
            if (label == IGNORED_LABEL && dataset->task.ids > 0) {
                return error_input(
                    loader->error,
                    "%s has the label -100 in row %lld (counting from 0), but nntui cannot "
                    "leave labels out of the loss; give padding a class of its own",
                    pairs[part].targets.name, row);
            }
            if (label < 0 || label >= (float)limit || label != floorf(label)) {
                return error_input(
                    loader->error,
                    "%s has the label %.9g in row %lld (counting from 0), but labels "
                    "are whole numbers from 0 to %d; for values, use --task regression",
                    pairs[part].targets.name, label, row, limit - 1);
            }
            if (label > largest) {
                largest = label;
                TEXT_FORMAT(dataset->largest_label, "label %.0f in row %lld of %s", label, row,
                            pairs[part].targets.name);
            }
        }
    }
    dataset->task.classes = stated > 0 ? stated : (int)larger((int64_t)largest + 1, 2);
    return true;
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
static bool take_signed_labels(Loader *loader, const ArrayPair pairs[PART_COUNT])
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
                                   pairs[part].targets.name, labels[i],
                                   (long long)(i / shape_size(samples->task.target)));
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
    const Samples *samples = &dataset->parts[PART_TRAIN];
    bool *seen = memory_new((size_t)dataset->task.classes, sizeof *seen);
    for (int64_t i = 0; i < value_count(samples); i++) {
        seen[(int)samples->targets[i]] = true;
    }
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
                      "so the model has %s outputs",
                      array->name, first,
                      empty > 1 ? text_label(", or of %s more", text_count(empty - 1).text).text
                                : "",
                      text_count(dataset->task.classes).text);
    }
}

/* `classes` is how many one-hot rows showed, or 0. */
static bool take_labels(Loader *loader, const ArrayPair pairs[PART_COUNT], int classes)
{
    const json_t *earlier = loader->request->preparation;
    if (!stated_classes(loader, &classes)) {
        return false;
    }
    if (earlier ? record_flag(earlier, "signed_labels")
                : classes <= 2 && is_signed(loader->dataset->parts)) {
        return take_signed_labels(loader, pairs);
    }
    if (!check_labels(loader, pairs, classes)) {
        return false;
    }
    if (!earlier) {
        notice_empty_classes(loader, &pairs[PART_TRAIN].targets);
    }
    return true;
}

static bool all_like_labels(const Samples *samples)
{
    for (int64_t i = 0; i < value_count(samples); i++) {
        if (samples->targets[i] < 0 || samples->targets[i] > MAX_LIKELY_LABEL) {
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
    if (several ? is_one_hot(parts) : is_signed(parts) || all_like_labels(&parts[PART_TRAIN])) {
        loader_notice(loader,
                      "%s looks like %s, but is taken for values; --task classification takes it "
                      "for classes",
                      array->name, several ? "one-hot labels" : "labels stored as floats");
    }
}

static bool check_probabilities(Loader *loader, const ArrayPair pairs[PART_COUNT])
{
    for (int part = 0; part < PART_COUNT; part++) {
        const Samples *samples = &loader->dataset->parts[part];
        for (int64_t i = 0; i < value_count(samples); i++) {
            if (samples->targets[i] < 0 || samples->targets[i] > 1) {
                return error_input(
                    loader->error,
                    "%s has %.9g in row %lld (counting from 0), but bce needs targets from 0 to 1",
                    pairs[part].targets.name, samples->targets[i],
                    (long long)(i / shape_size(samples->task.target)));
            }
        }
    }
    return true;
}

bool loader_take_targets(Loader *loader, const ArrayPair pairs[PART_COUNT], bool labelled)
{
    Dataset *dataset = loader->dataset;
    const DataRequest *request = loader->request;
    Samples *parts = dataset->parts;
    if (request->for_prediction) {
        return true;
    }
    for (int part = 0; part < PART_COUNT && parts[part].count > 0; part++) {
        if (!read_targets(loader, &pairs[part], &parts[part])) {
            return false;
        }
        if (!shape_equal(parts[part].task.target, parts[PART_TRAIN].task.target)) {
            return error_input(loader->error, "%s and %s differ in shape", pairs[part].targets.name,
                               pairs[PART_TRAIN].targets.name);
        }
    }

    int classes = 0;
    bool by_class = wants_classes(loader, &pairs[PART_TRAIN].targets, labelled);
    bool may_be_one_hot =
        by_class || (request->loss == LOSS_CROSS_ENTROPY && loader->options.task == TASK_AUTO);
    if (may_be_one_hot && parts[PART_TRAIN].task.target.channels > 1) {
        classes = undo_one_hot(parts);
        if (by_class && classes == 0) {
            return error_input(loader->error,
                               "%s must hold class numbers, or rows with a single 1; "
                               "for values, use --loss mse",
                               pairs[PART_TRAIN].targets.name);
        }
    }
    dataset->task.target = parts[PART_TRAIN].task.target;

    if (by_class || classes > 0) {
        return take_labels(loader, pairs, classes);
    }
    if (!request->preparation && !request->loss_is_firm && loader->options.task == TASK_AUTO) {
        notice_likely_labels(loader, &pairs[PART_TRAIN].targets);
    }
    return !(request->loss_is_firm && request->loss == LOSS_BCE) ||
           check_probabilities(loader, pairs);
}
