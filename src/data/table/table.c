/* The format's reader: fits a recipe to the training file, or takes a run's, and applies it. */
#include "data/table/table.h"

static bool prepare_column(const json_t *feature, Table *table, Loader *loader)
{
    int index = table_find_column(table, record_text(feature, "name"));
    if (index < 0) {
        return error_input(
            loader->error, "%s has no column '%s', which the model needs; its columns are %s",
            table->path, record_text(feature, "name"), table_list_columns(table).text);
    }
    if (feature_read(feature).part != DATE_NONE) {
        return true; /* it is first read as in training, to put a series in order */
    }
    Column *column = &table->columns[index];
    const json_t *categories = json_object_get(feature, "categories");
    column->as_text = categories && !record_flag(feature, "numbered");
    column->has_fixed_origin = !isnan(record_number(feature, "origin"));
    column->origin = record_number(feature, "origin");
    if (column->as_text && loader->request->for_prediction &&
        json_array_size(categories) <= MAX_WORDS_KEPT) {
        column->categories = categories;
    }
    return true;
}

/* Reads a table that an existing recipe will be applied to. */
static bool read_for(const json_t *recipe, Table *table, Loader *loader)
{
    const json_t *features = json_object_get(recipe, "features");
    bool for_prediction = loader->request->for_prediction;
    for (size_t i = 0; i < json_array_size(features); i++) {
        if (!prepare_column(json_array_get(features, i), table, loader)) {
            return false;
        }
    }
    for (int i = 0; !for_prediction && i < larger(recipe_target_count(recipe), 1); i++) {
        if (!prepare_column(recipe_target(recipe, i), table, loader)) {
            return false;
        }
    }
    if (!table_read(table, loader)) {
        return false;
    }
    if (loader->dataset->by_first_rules) {
        return !for_prediction || !recipe_move_far_origins(features, table) ||
               table_read(table, loader);
    }
    return (record_integer(recipe, "window") == 0 ||
            time_order_follow(table, loader, json_object_get(recipe, "time"))) &&
           date_columns_follow(features, table, loader) &&
           (for_prediction || targets_check_logarithms(recipe, table, loader));
}

/* Splits the samples that the table will give, and fits the recipe to the rows of those that train.
 */
static bool split_and_fit(json_t *recipe, Table *table, Loader *loader)
{
    int64_t window = loader->options.window;

    uint8_t *trains = memory_new((size_t)table->rows, 2);
    uint8_t *sample_trains = trains + table->rows;
    int64_t usable = targets_mark_rows(recipe, table, trains);

    Dataset *dataset = loader->dataset;
    dataset->parts[PART_TRAIN].count = usable - window;
    dataset->parts[PART_HELD_OUT].count = *loader->held_out_path.text != '\0';
    bool fitted = usable > window
                      ? loader_split(loader, window > 0)
                      : error_input(loader->error, "%s has %s rows with a target, too few%s",
                                    table->path, text_count(usable).text,
                                    window ? " for that window; give a shorter --window" : "");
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

static void describe_table(const Table *table, Loader *loader)
{
    loader_report(loader, "%s: %s rows, %d columns, %s", table->path, text_count(table->rows).text,
                  table->dialect.width, table->dialect.names ? "with a header" : "no header");
    if (table->swallowing_rows > 0) {
        loader_notice(loader,
                      "%s:%lld: a quoted cell starts here and spans lines that look like rows (%s "
                      "such in all); if they are rows, a quote is astray",
                      table->path, (long long)table->first_swallowing_line,
                      text_count(table->swallowing_rows).text);
    }
}

static bool keep_places_in_time(const Table *table, Loader *loader, Part part)
{
    if (!table->file_rows || !loader->request->for_prediction) {
        return true;
    }
    int64_t *places = loader_allocate(loader, (double)table->rows * sizeof *places);
    for (int64_t row = 0; places && row < table->rows; row++) {
        places[table->file_rows[row]] = row;
    }
    loader->dataset->places_in_time[part] = places;
    return places != NULL;
}

static bool read_part(Loader *loader, const char *path, Part part)
{
    const DataRequest *request = loader->request;
    json_t *preparation = loader->dataset->preparation;
    json_t *recipe = json_object_get(preparation, "table");
    bool is_training_file =
        part == PART_TRAIN && !request->is_other_data && !request->for_prediction;
    Table table;
    bool read = table_open(&table, loader, path, is_training_file ? NULL : recipe);
    if (read && recipe) {
        read = read_for(recipe, &table, loader) &&
               (!is_training_file || grouping_tell_split(recipe, &table, loader));
    } else if (read) {
        recipe = recipe_choose(&table, loader);
        json_object_set_new(preparation, "table", recipe);
        read = recipe && grouping_tell_split(recipe, &table, loader) &&
               split_and_fit(recipe, &table, loader);
    }
    if (read) {
        describe_table(&table, loader);
    }
    if (read && request->is_other_data) {
        remark_on_outliers(json_object_get(recipe, "features"), &table, loader);
    }
    read = read && keep_places_in_time(&table, loader, part) &&
           (!request->keep || table_keep_cells(&table, loader)) &&
           recipe_encode(recipe, &table, loader, part);
    table_free(&table);
    return read;
}

static void notice_unused_scaling(Loader *loader)
{
    const YamlNode *images = loader->request->images;
    const char *name = loader->dataset->name;
    if (loader->dataset->task.input.kind == SHAPE_IMAGE &&
        (yaml_get(images, "mean") || yaml_get(images, "std"))) {
        loader_notice(loader,
                      "the model's mean and std are not applied, since %s is a table, which is "
                      "standardised from its training rows; they apply to arrays of bytes and to "
                      "image files",
                      name);
    }
    for (const char *const *key = (const char *const[]){"scale", "mean", "std", NULL}; *key;
         key++) {
        if (yaml_get(loader->yaml, *key)) {
            loader_notice(
                loader,
                "%s: '%s' is not applied, since a table is standardised from its training rows",
                name, *key);
        }
    }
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
    if (!earlier) {
        notice_unused_scaling(loader);
    }
    dataset_adopt_targets(dataset);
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
