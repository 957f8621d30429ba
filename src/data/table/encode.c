/* Applies a recipe to a table: numbers are standardised, categories become one column each. */
#include "data/table/table.h"

#include <string.h>

enum {
    MAX_FEATURES = 1000000,
    FEW_CATEGORIES = 20,
    ROWS_FOR_A_CATEGORY = 5,
    UNSEEN = -1
};

/* One feature of the recipe, bound to its column of this table. */
typedef struct {
    const Column *column; /* NULL for a target that the table lacks */
    int index;
    const json_t *categories; /* NULL for a number */
    bool numbered;
    int *category_of_code;
    double offset;
    double scale;
    float mean;       /* as it is stored */
    int64_t unusable; /* cells that hold neither nothing nor something that the recipe knows */
    int64_t first_unusable;
    float unusable_cell;
} RowEncoder;

static RowEncoder bind(const json_t *feature, const Table *table)
{
    RowEncoder encoder = {.index = table_find_column(table, record_text(feature, "name")),
                          .categories = json_object_get(feature, "categories"),
                          .numbered = record_flag(feature, "numbered")};
    if (encoder.index < 0) {
        encoder.category_of_code = NEW(int);
        return encoder;
    }
    encoder.column = &table->columns[encoder.index];
    encoder.offset = encoder.column->origin - record_number(feature, "mean");
    encoder.scale = 1 / record_number(feature, "std");

    size_t words = encoder.categories ? json_array_size(encoder.column->words) : 0;
    encoder.category_of_code = memory_new(words + 1, sizeof(int));
    for (size_t code = 0; code <= words; code++) {
        encoder.category_of_code[code] =
            code < words
                ? categories_find(encoder.categories, column_word(encoder.column, (int)code))
                : UNSEEN;
    }
    return encoder;
}

static float standardised(const RowEncoder *encoder, float cell)
{
    return (float)((cell + encoder->offset) * encoder->scale);
}

/* A standardised number or a category's position; NaN if the cell has neither. */
static float encode(RowEncoder *encoder, const Table *table, int64_t row)
{
    float cell = table_cell(table, row, encoder->index);
    if (!encoder->categories && !isnan(cell)) {
        return standardised(encoder, cell);
    }
    int code = cell_code(cell);
    int category = UNSEEN;
    if (encoder->categories && code != CELL_MISSING) {
        category = code >= 0 ? encoder->category_of_code[code]
                             : categories_find(encoder->categories,
                                               cell_as_name(encoder->column, cell).text);
    }
    if (category == UNSEEN && code != CELL_MISSING && encoder->unusable++ == 0) {
        encoder->first_unusable = row;
        encoder->unusable_cell = cell;
    }
    return category == UNSEEN ? NAN : (float)category;
}

static void report(const RowEncoder *encoder, const Table *table, Loader *loader, bool is_target)
{
    const Column *column = encoder->column;
    const char *remedy = is_target             ? "such rows are left out"
                         : encoder->categories ? "such cells count as no category"
                                               : "such cells are filled with the mean";
    if (encoder->categories) {
        loader_report(loader, "column '%s': %s%zu %s", column->name,
                      is_target ? "the target, " : "", json_array_size(encoder->categories),
                      is_target ? "classes" : "categories");
    } else if (is_target || !*loader->options.sample_shape) {
        loader_report(loader, "column '%s': %snumbers, mean %.6g, deviation %.6g", column->name,
                      is_target ? "the target, " : "", column->origin - encoder->offset,
                      1 / encoder->scale);
    }
    int64_t categories = (int64_t)json_array_size(encoder->categories);
    if (!is_target && !loader->request->preparation && categories > FEW_CATEGORIES &&
        categories * ROWS_FOR_A_CATEGORY > table->rows) {
        loader_notice(loader,
                      "%s: column '%s' has %lld categories in %s rows, too many to learn from; "
                      "--ignore leaves it out",
                      table->path, column->name, (long long)categories,
                      text_count(table->rows).text);
    }
    if (column->missing > 0) {
        loader_notice(loader, "%s:%lld: column '%s' has %s empty cell%s; %s", table->path,
                      table_line(table, column->first_missing_row), column->name,
                      text_count(column->missing).text,
                      column->missing > 1 ? "s, the first here" : "", remedy);
    }
    if (encoder->unusable > 0) {
        int code = cell_code(encoder->unusable_cell);
        loader_notice(loader, "%s:%lld: '%.60s' in column '%s' is %s (%s such in all); %s",
                      table->path,
                      table_line(table, table_file_row(table, encoder->first_unusable)),
                      code >= 0 ? column_word(column, code)
                                : cell_as_name(column, encoder->unusable_cell).text,
                      column->name,
                      encoder->categories && !(encoder->numbered && code >= 0)
                          ? "a category not seen in training"
                          : "not a number",
                      text_count(encoder->unusable).text, remedy);
    }
}

static int64_t recipe_width(const json_t *features)
{
    int64_t width = 0;
    for (size_t i = 0; i < json_array_size(features); i++) {
        const json_t *categories = json_object_get(json_array_get(features, i), "categories");
        width += categories ? (int64_t)json_array_size(categories) : 1;
    }
    return width;
}

static void encode_row(RowEncoder *encoders, int count, const Table *table, int64_t row,
                       float *values)
{
    const float *cells = table_row(table, row);
    for (RowEncoder *encoder = encoders; encoder < encoders + count; encoder++) {
        float cell = cells[encoder->index];
        if (!encoder->categories && !isnan(cell)) {
            *values++ = standardised(encoder, cell);
            continue;
        }
        float value = encode(encoder, table, row);
        if (!encoder->categories) {
            *values++ = encoder->mean;
            continue;
        }
        size_t categories = json_array_size(encoder->categories);
        memset(values, 0, categories * sizeof(float));
        if (!isnan(value)) {
            values[(int)value] = 1;
        }
        values += categories;
    }
}

/* The target's encoder comes last. Rows that are no wider than the table's are written over it. */
static bool encode_rows(RowEncoder *encoders, int count, Table *table, Loader *loader, int window,
                        Samples *samples)
{
    int64_t width = samples->inputs[0].stride;
    bool in_place = width <= table->dialect.width;
    float *inputs =
        in_place
            ? table->cells.data
            : loader_allocate_paged(loader, (double)table->rows * (double)width * sizeof(float));
    float *targets = inputs ? loader_allocate(loader, (double)table->rows * sizeof(float)) : NULL;
    if (!targets) {
        return false;
    }

    bool wants_targets = !loader->request->for_prediction;
    float *values = memory_new((size_t)width, sizeof(float));
    int64_t kept = 0;
    for (int64_t row = 0; row < table->rows; row++) {
        targets[kept] = wants_targets ? encode(&encoders[count], table, row) : 0;
        if (!isnan(targets[kept])) {
            encode_row(encoders, count, table, row, values);
            memcpy(inputs + kept++ * width, values, (size_t)width * sizeof(float));
        }
    }
    free(values);
    if (in_place) {
        *APPEND(loader->dataset->blocks, loader->dataset->block_count) = table->cells;
        table->cells = (Block){0};
    }

    samples->inputs[0].values = inputs;
    samples->targets = targets + smaller(window, kept);
    samples->count = kept - window;
    return samples->count > 0 ||
           error_input(loader->error, "%s has %s usable rows, too few%s", table->path,
                       text_count(kept).text, window ? " for that window" : "");
}

static bool has_usable_target(RowEncoder target, const Table *table)
{
    for (int64_t row = 0; row < table->rows; row++) {
        if (!isnan(encode(&target, table, row))) {
            return true;
        }
    }
    return false;
}

/* A row lists an image channel by channel, and a sample holds it pixel by pixel. */
static size_t feature_at(Shape shape, int position)
{
    return shape.kind == SHAPE_IMAGE
               ? (size_t)(position % shape.channels * shape_rows(shape) + position / shape.channels)
               : (size_t)position;
}

/* An image keeps black at zero, which is what a crop fills with, and is centred as it is used. */
static void centre_when_used(RowEncoder *encoders, int count, double mean, Samples *samples)
{
    float stored_mean = (float)(mean * encoders->scale);
    for (RowEncoder *encoder = encoders; encoder < encoders + count; encoder++) {
        encoder->offset += mean;
        encoder->mean = stored_mean;
    }
    samples->inputs[0].scaled = true;
    for (int i = 0; i < MAX_PIXEL_CHANNELS; i++) {
        samples->inputs[0].scale[i] = 1;
        samples->inputs[0].shift[i] = -stored_mean;
    }
}

static bool find_input_shape(const json_t *features, int window, const Table *table, Loader *loader,
                             Shape *shape)
{
    int64_t width = recipe_width(features);
    if (width < 1 || width > MAX_FEATURES) {
        return error_input(loader->error, "%s would have %s inputs; the limit is %s", table->path,
                           text_count(width).text, text_count(MAX_FEATURES).text);
    }
    if (width * window > MAX_TENSOR_ELEMENTS) {
        return error_input(loader->error, "a window of %s would have %s values; the limit is %s",
                           table->path, text_count(width * window).text,
                           text_count(MAX_TENSOR_ELEMENTS).text);
    }
    *shape = window ? shape_sequence(window, (int)width) : shape_vector((int)width);
    if (!*loader->options.sample_shape) {
        return true;
    }
    if (window > 0 || width != (int64_t)json_array_size(features)) {
        return error_input(loader->error, "sample_shape takes single rows of numbers");
    }
    const json_t *first = json_array_get(features, 0);
    loader_report(loader,
                  "%s columns from '%s' on: numbers, with one mean, %.6g, and deviation, %.6g",
                  text_count(width).text, record_text(first, "name"), record_number(first, "mean"),
                  record_number(first, "std"));
    return loader_shape_samples(loader, width, table->path, shape);
}

bool recipe_encode(const json_t *recipe, Table *table, Loader *loader, Part part)
{
    const json_t *features = json_object_get(recipe, "features");
    const json_t *target = json_object_get(recipe, "target");
    int count = (int)json_array_size(features);
    int window = (int)clamped(record_integer(recipe, "window"), 0, MAX_WINDOW_ROWS);
    Shape shape;
    if (!find_input_shape(features, window, table, loader, &shape)) {
        return false;
    }
    Dataset *dataset = loader->dataset;
    Samples *samples = &dataset->parts[part];
    dataset->task = (Task){shape, shape_vector(1),
                           .classes = (int)json_array_size(json_object_get(target, "categories"))};
    dataset->window = window;
    samples->inputs[0].stride = recipe_width(features);

    RowEncoder *encoders = memory_new((size_t)count + 1, sizeof *encoders);
    for (int i = 0; i <= count; i++) {
        encoders[i] =
            bind(i < count ? json_array_get(features, feature_at(shape, i)) : target, table);
    }
    if (shape.kind == SHAPE_IMAGE) {
        centre_when_used(encoders, count, record_number(json_array_get(features, 0), "mean"),
                         samples);
    }
    bool encoded = (loader->request->for_prediction || has_usable_target(encoders[count], table) ||
                    refuse_targets(target, table, loader)) &&
                   encode_rows(encoders, count, table, loader, window, samples);
    for (int i = 0; i <= count; i++) {
        if (encoded && (i < count || !loader->request->for_prediction)) {
            report(&encoders[i], table, loader, i == count);
        }
        free(encoders[i].category_of_code);
    }
    free(encoders);
    return encoded;
}
