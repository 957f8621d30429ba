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
    int64_t unusable; /* cells that hold neither nothing nor something that the recipe knows */
    int64_t first_unusable;
    float unusable_cell;
} Encoder;

static int find_category(const json_t *categories, const char *name)
{
    for (int exact = 1; exact >= 0; exact--) {
        for (size_t i = 0; i < json_array_size(categories); i++) {
            const char *known = json_string_value(json_array_get(categories, i));
            if (known && (exact ? strcmp(known, name) : strcasecmp(known, name)) == 0) {
                return (int)i;
            }
        }
    }
    return UNSEEN;
}

static Encoder bind(const json_t *feature, const Table *table)
{
    Encoder encoder = {.index = table_find_column(table, record_text(feature, "name")),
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
            code < words ? find_category(encoder.categories, column_word(encoder.column, (int)code))
                         : UNSEEN;
    }
    return encoder;
}

static float standardised(const Encoder *encoder, float cell)
{
    return (float)((cell + encoder->offset) * encoder->scale);
}

/* A standardised number or a category's position; NaN if the cell has neither. */
static float encode(Encoder *encoder, const Table *table, int64_t row)
{
    float cell = table_cell(table, row, encoder->index);
    if (!encoder->categories && !isnan(cell)) {
        return standardised(encoder, cell);
    }
    int code = cell_code(cell);
    int category = UNSEEN;
    if (encoder->categories && code != CELL_MISSING) {
        category = code >= 0 ? encoder->category_of_code[code]
                             : find_category(encoder->categories,
                                             cell_as_name(encoder->column, cell).text);
    }
    if (category == UNSEEN && code != CELL_MISSING && encoder->unusable++ == 0) {
        encoder->first_unusable = row;
        encoder->unusable_cell = cell;
    }
    return category == UNSEEN ? NAN : (float)category;
}

static void report(const Encoder *encoder, const Table *table, Loader *loader, bool is_target)
{
    const Column *column = encoder->column;
    const char *remedy = is_target             ? "such rows are left out"
                         : encoder->categories ? "such cells count as no category"
                                               : "such cells are filled with the mean";
    if (encoder->categories) {
        loader_report(loader, "column '%s': %s%zu %s", column->name,
                      is_target ? "the target, " : "", json_array_size(encoder->categories),
                      is_target ? "classes" : "categories");
    } else {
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
                      table->path, table_line(table, encoder->first_unusable),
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

static void encode_row(Encoder *encoders, int count, const Table *table, int64_t row, float *values)
{
    const float *cells = table_row(table, row);
    for (Encoder *encoder = encoders; encoder < encoders + count; encoder++) {
        float cell = cells[encoder->index];
        if (!encoder->categories && !isnan(cell)) {
            *values++ = standardised(encoder, cell);
            continue;
        }
        float value = encode(encoder, table, row);
        if (!encoder->categories) {
            *values++ = 0;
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
static bool encode_rows(Encoder *encoders, int count, Table *table, Loader *loader, int window,
                        Samples *samples)
{
    int64_t width = samples->stride;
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

    samples->inputs = inputs;
    samples->targets = targets + smaller(window, kept);
    samples->count = kept - window;
    return samples->count > 0 ||
           error_input(loader->error, "%s has %s usable rows, too few%s", table->path,
                       text_count(kept).text, window ? " for that window" : "");
}

static bool encode_table(const json_t *recipe, Table *table, Loader *loader, Part part)
{
    const json_t *features = json_object_get(recipe, "features");
    const json_t *target = json_object_get(recipe, "target");
    int count = (int)json_array_size(features);
    int window = (int)clamped(record_integer(recipe, "window"), 0, MAX_WINDOW_ROWS);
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
    Dataset *dataset = loader->dataset;
    dataset->task =
        (Task){window ? shape_sequence(window, (int)width) : shape_vector((int)width),
               shape_vector(1), (int)json_array_size(json_object_get(target, "categories"))};
    dataset->parts[part].stride = width;
    dataset->unpredictable_rows = window;

    Encoder *encoders = memory_new((size_t)count + 1, sizeof *encoders);
    for (int i = 0; i <= count; i++) {
        encoders[i] = bind(i < count ? json_array_get(features, (size_t)i) : target, table);
    }
    bool encoded = encode_rows(encoders, count, table, loader, window, &dataset->parts[part]);
    for (int i = 0; i <= count; i++) {
        if (encoded && (i < count || !loader->request->for_prediction)) {
            report(&encoders[i], table, loader, i == count);
        }
        free(encoders[i].category_of_code);
    }
    free(encoders);
    return encoded;
}

/* Reads a table that an existing recipe will be applied to. */
static bool read_for(const json_t *recipe, Table *table, Loader *loader)
{
    const json_t *features = json_object_get(recipe, "features");
    size_t count = json_array_size(features);
    for (size_t i = 0; i < count + !loader->request->for_prediction; i++) {
        const json_t *feature =
            i < count ? json_array_get(features, i) : json_object_get(recipe, "target");
        int column = table_find_column(table, record_text(feature, "name"));
        if (column < 0) {
            return error_input(
                loader->error, "%s has no column '%s', which the model needs; its columns are %s",
                table->path, record_text(feature, "name"), table_list_columns(table).text);
        }
        table->columns[column].as_text =
            json_object_get(feature, "categories") && !record_flag(feature, "numbered");
    }
    return table_read(table, loader);
}

/* Splits the samples that the table will give, and fits the recipe to the rows of those that train.
 */
static bool split_and_fit(json_t *recipe, const Table *table, Loader *loader)
{
    const json_t *target = json_object_get(recipe, "target");
    int column = table_find_column(table, record_text(target, "name"));
    bool by_text = json_object_get(target, "categories") && !record_flag(target, "numbered");
    int64_t window = loader->options.window;

    uint8_t *trains = memory_new((size_t)table->rows, 2);
    uint8_t *sample_trains = trains + table->rows;
    int64_t usable = 0;
    for (int64_t row = 0; row < table->rows; row++) {
        int code = cell_code(table_cell(table, row, column));
        trains[row] = by_text ? code >= 0 : code == CELL_NUMBER;
        usable += trains[row];
    }

    Dataset *dataset = loader->dataset;
    dataset->parts[PART_TRAIN].count = usable - window;
    dataset->parts[PART_HELD_OUT].count = *loader->held_out_path.text != '\0';
    bool fitted =
        usable > window
            ? loader_split(loader, window > 0)
            : error_input(loader->error, "%s has %s rows with a target, too few%s", table->path,
                          text_count(usable).text, window ? " for that window" : "");
    for (uint32_t i = 0; fitted && i < dataset->train.count + window; i++) {
        sample_trains[subset_sample(dataset->train, i)] = true;
    }
    for (int64_t row = 0, sample = 0; row < table->rows; row++) {
        trains[row] = trains[row] && sample_trains[sample++];
    }
    fitted = fitted && recipe_fit(recipe, table, trains, loader);
    free(trains);
    return fitted;
}

static bool read_part(Loader *loader, const char *path, Part part)
{
    json_t *preparation = loader->dataset->preparation;
    json_t *recipe = json_object_get(preparation, "table");
    Table table;
    bool read = table_open(&table, loader, path);
    if (read && recipe) {
        read = read_for(recipe, &table, loader);
    } else if (read) {
        recipe = recipe_choose(&table, loader);
        json_object_set_new(preparation, "table", recipe);
        read = recipe && split_and_fit(recipe, &table, loader);
    }
    if (read) {
        loader_report(loader, "%s: %s rows, %d columns, %s", path, text_count(table.rows).text,
                      table.dialect.width, table.dialect.names ? "with a header" : "no header");
    }
    read = read && encode_table(recipe, &table, loader, part);
    table_free(&table);
    return read;
}

static bool read_table(Loader *loader)
{
    Dataset *dataset = loader->dataset;
    const json_t *earlier = loader->request->preparation;
    if (earlier && !json_object_get(earlier, "table")) {
        return error_input(loader->error, "%s is a table, but the model was not trained on one",
                           dataset->name);
    }
    json_object_set_new(dataset->preparation, "table",
                        json_deep_copy(json_object_get(earlier, "table")));
    if (!read_part(loader, loader->path.text, PART_TRAIN) ||
        (*loader->held_out_path.text &&
         !read_part(loader, loader->held_out_path.text, PART_HELD_OUT))) {
        return false;
    }

    const json_t *recipe = json_object_get(dataset->preparation, "table");
    const json_t *target = json_object_get(recipe, "target");
    json_object_set(dataset->preparation, "classes", json_object_get(target, "categories"));
    if (!earlier && !*loader->options.target) {
        loader_notice(
            loader, "the target is the last column, '%s', taken as %s; --target names another",
            record_text(target, "name"), dataset->task.classes > 0 ? "classes" : "a number");
    }
    if (dataset->task.classes == 0) {
        dataset->target_scale = record_number(target, "std");
        dataset->target_shift = record_number(target, "mean");
    }
    return loader_split(loader, record_integer(recipe, "window") > 0);
}

static bool recognises(const char *path)
{
    static const char *const suffixes[] = {".csv", ".tsv", ".tab", ".txt", ".data"};
    for (int i = 0; i < COUNT_OF(suffixes); i++) {
        if (text_has_suffix(path, suffixes[i]) ||
            text_has_suffix(path, text_label("%s.gz", suffixes[i]).text)) {
            return file_exists(path) && !file_is_folder(path);
        }
    }
    return false;
}

const Format format_table = {"table", recognises, read_table};
