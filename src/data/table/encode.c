/* Applies a recipe to a table, and so makes one part of a dataset. */
#include "data/table/encoder.h"

#include <string.h>

enum {
    MAX_FEATURES = 1000000
};

typedef struct {
    FeatureEncoder *features;
    FeatureEncoder *targets;
    int feature_count;
    int target_count;
    RowSize size;
    int window;
} Encoding;

static void encode_row(const Encoding *encoding, const Table *table, int64_t row, float *channels,
                       float *ids)
{
    const float *cells = table_row(table, row);
    FeatureEncoder *end = encoding->features + encoding->feature_count;
    for (FeatureEncoder *encoder = encoding->features; encoder < end; encoder++) {
        float cell = cells[encoder->index];
        if (encoder->is_plain && !isnan(cell)) {
            *channels = encoder_standardised(encoder, cell);
        } else if (encoder->feature.kind == FEATURE_EMBEDDED) {
            *ids++ = encoder_id(encoder, table, row);
        } else {
            encoder_write_channels(encoder, table, row, channels);
        }
        channels += encoder->channels;
    }
}

/* Returns whether the row has them all. */
static bool encode_targets(const Encoding *encoding, const Table *table, int64_t row,
                           float *targets)
{
    bool has_all = true;
    for (int i = 0; i < encoding->target_count; i++) {
        targets[i] = encoder_value(&encoding->targets[i], table, row);
        has_all &= !isnan(targets[i]);
    }
    return has_all;
}

static double bytes_for(const Table *table, int64_t floats_in_row)
{
    return (double)table->rows * (double)floats_in_row * sizeof(float);
}

/* Rows that are no wider than the table's are written over it. */
static bool encode_rows(const Encoding *encoding, Table *table, Loader *loader, Samples *samples)
{
    int64_t width = encoding->size.channels;
    int64_t embedded = encoding->size.embedded;
    int64_t target_count = encoding->target_count;
    bool in_place = width <= table->dialect.width;
    float *inputs =
        in_place ? table->cells.data : loader_allocate_paged(loader, bytes_for(table, width));
    float *targets =
        inputs ? loader_allocate(loader, bytes_for(table, target_count + embedded)) : NULL;
    if (!targets) {
        return false;
    }
    float *ids = targets + table->rows * target_count;

    float *channels = memory_new((size_t)width, sizeof(float));
    int64_t kept = 0;
    for (int64_t row = 0; row < table->rows; row++) {
        if (loader->request->for_prediction ||
            encode_targets(encoding, table, row, targets + kept * target_count)) {
            encode_row(encoding, table, row, channels, ids + kept * embedded);
            memcpy(inputs + kept++ * width, channels, (size_t)width * sizeof(float));
        }
    }
    free(channels);
    if (in_place) {
        *APPEND(loader->dataset->blocks, loader->dataset->block_count) = table->cells;
        table->cells = (Block){0};
    }

    samples->inputs[0].values = inputs;
    samples->inputs[0].stride = width;
    if (embedded > 0) {
        samples->inputs[1] = (StoredValues){.values = ids, .stride = embedded};
    }
    samples->targets = targets + smaller(encoding->window, kept) * target_count;
    samples->count = kept - encoding->window;
    return samples->count > 0 ||
           error_input(loader->error, "%s has %s usable rows, too few%s", table->path,
                       text_count(kept).text, encoding->window ? " for that window" : "");
}

static bool has_usable_cell(FeatureEncoder target, const Table *table)
{
    for (int64_t row = 0; row < table->rows; row++) {
        if (!isnan(encoder_value(&target, table, row))) {
            return true;
        }
    }
    return false;
}

static bool check_targets(const Encoding *encoding, const json_t *recipe, const Table *table,
                          Loader *loader)
{
    for (int i = 0; i < encoding->target_count; i++) {
        if (!has_usable_cell(encoding->targets[i], table)) {
            return refuse_targets(recipe_target(recipe, i), table, loader);
        }
    }
    return true;
}

/* A row lists an image channel by channel, and a sample holds it pixel by pixel. */
static size_t feature_at(Shape shape, int position)
{
    return shape.kind == SHAPE_IMAGE
               ? (size_t)(position % shape.channels * shape_rows(shape) + position / shape.channels)
               : (size_t)position;
}

/* An image keeps black at zero, which is what a crop fills with, and is centred as it is used. */
static void centre_when_used(FeatureEncoder *encoders, int count, double mean, Samples *samples)
{
    float stored_mean = (float)(mean * encoders->scale);
    for (FeatureEncoder *encoder = encoders; encoder < encoders + count; encoder++) {
        encoder->offset += mean;
        encoder->mean = stored_mean;
    }
    samples->inputs[0].scaled = true;
    for (int i = 0; i < MAX_PIXEL_CHANNELS; i++) {
        samples->inputs[0].scale[i] = 1;
        samples->inputs[0].shift[i] = -stored_mean;
    }
}

static Shape shape_of_rows(const Encoding *encoding, int64_t width)
{
    return encoding->window ? shape_sequence(encoding->window, (int)width)
                            : shape_vector((int)width);
}

static bool check_size(const Encoding *encoding, const Table *table, Loader *loader)
{
    int64_t width = larger(encoding->size.channels, encoding->size.embedded);
    if (width < 1 || width > MAX_FEATURES) {
        return error_input(
            loader->error,
            "%s would have %s inputs; the limit is %s, and --ignore leaves columns out",
            table->path, text_count(width).text, text_count(MAX_FEATURES).text);
    }
    if (encoding->size.ids > MAX_IDS) {
        return error_input(
            loader->error,
            "%s has %s categories to embed; the limit is %s, and --ignore leaves columns out",
            table->path, text_count(encoding->size.ids).text, text_count(MAX_IDS).text);
    }
    return width * encoding->window <= MAX_TENSOR_ELEMENTS ||
           error_input(
               loader->error,
               "a window of %s would have %s values; the limit is %s, so give a shorter --window",
               table->path, text_count(width * encoding->window).text,
               text_count(MAX_TENSOR_ELEMENTS).text);
}

static bool shape_as_asked(const Encoding *encoding, const json_t *features, const Table *table,
                           Loader *loader, Shape *shape)
{
    int64_t width = encoding->size.channels;
    if (encoding->window > 0 || encoding->size.embedded > 0 || width != encoding->feature_count) {
        return error_input(loader->error, "sample_shape takes single rows of numbers");
    }
    Feature first = feature_read(json_array_get(features, 0));
    loader_report(loader,
                  "%s columns from '%s' on: numbers, with one mean, %.6g, and deviation, %.6g",
                  text_count(width).text, first.name, first.mean, first.deviation);
    return loader_shape_samples(loader, width, table->path, shape);
}

/* Several targets that have classes are labels, and so values. */
static Task task_for(const Encoding *encoding, const json_t *recipe)
{
    const json_t *classes = feature_read(recipe_target(recipe, 0)).categories;
    Task task = {shape_of_rows(encoding, encoding->size.channels),
                 shape_vector(encoding->target_count),
                 .classes = encoding->target_count == 1 ? (int)json_array_size(classes) : 0};
    if (encoding->size.embedded > 0) {
        task.further[task.further_count++] =
            (TaskInput){shape_of_rows(encoding, encoding->size.embedded), (int)encoding->size.ids};
        TEXT_COPY(task.names[0], "x");
        TEXT_COPY(task.names[1], CATEGORIES_INPUT);
    }
    return task;
}

static void bind_all(Encoding *encoding, const json_t *recipe, const Table *table, Shape shape)
{
    const json_t *features = json_object_get(recipe, "features");
    encoding->features = memory_new(
        (size_t)encoding->feature_count + (size_t)encoding->target_count, sizeof(FeatureEncoder));
    encoding->targets = encoding->features + encoding->feature_count;
    int64_t next_id = 1;
    for (int i = 0; i < encoding->feature_count; i++) {
        FeatureEncoder *encoder = &encoding->features[i];
        *encoder = encoder_bind(json_array_get(features, feature_at(shape, i)), table);
        encoder->first_id = next_id;
        next_id += feature_ids(&encoder->feature);
    }
    for (int i = 0; i < encoding->target_count; i++) {
        encoding->targets[i] = encoder_bind(recipe_target(recipe, i), table);
    }
}

bool recipe_encode(const json_t *recipe, Table *table, Loader *loader, Part part)
{
    const json_t *features = json_object_get(recipe, "features");
    Encoding encoding = {.feature_count = (int)json_array_size(features),
                         .target_count = (int)larger(recipe_target_count(recipe), 1),
                         .size = recipe_row_size(recipe),
                         .window =
                             (int)clamped(record_integer(recipe, "window"), 0, MAX_WINDOW_ROWS)};
    Task task = task_for(&encoding, recipe);
    if (!check_size(&encoding, table, loader) ||
        (*loader->options.sample_shape &&
         !shape_as_asked(&encoding, features, table, loader, &task.input))) {
        return false;
    }
    Dataset *dataset = loader->dataset;
    Samples *samples = &dataset->parts[part];
    dataset->task = task;
    dataset->window = encoding.window;

    bind_all(&encoding, recipe, table, task.input);
    if (task.input.kind == SHAPE_IMAGE) {
        centre_when_used(encoding.features, encoding.feature_count,
                         record_number(json_array_get(features, 0), "mean"), samples);
    }
    bool wants_targets = !loader->request->for_prediction;
    bool encoded = (!wants_targets || check_targets(&encoding, recipe, table, loader)) &&
                   encode_rows(&encoding, table, loader, samples);
    if (encoded) {
        encoders_describe_features(encoding.features, encoding.feature_count, table, loader);
    }
    if (encoded && wants_targets) {
        encoders_describe_targets(encoding.targets, encoding.target_count, table, loader);
    }
    for (int i = 0; i < encoding.feature_count + encoding.target_count; i++) {
        encoder_unbind(&encoding.features[i]);
    }
    free(encoding.features);
    return encoded;
}
