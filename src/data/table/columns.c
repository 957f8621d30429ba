/* Decides what each column is for, and takes its statistics from the training rows. */
#include "data/table/table.h"

#include <string.h>

enum {
    MAX_GUESSED_CLASSES = 20, /* distinct whole numbers that are still taken for classes */
    MIN_IDENTIFIER_ROWS = 8,
    DATES_SAMPLED = 50,
};

static bool refuse_column(const Table *table, Loader *loader, const char *option, const char *name)
{
    return error_input(loader->error, "%s: %s has no column '%s'; its columns are %s", option,
                       table->path, name, table_list_columns(table).text);
}

static bool mark_listed(const Table *table, Loader *loader, const char *option, const char *list,
                        bool *marks)
{
    char names[OPTION_TEXT];
    TEXT_COPY(names, list);
    char *rest = NULL;
    for (char *name = strtok_r(names, ",", &rest); name; name = strtok_r(NULL, ",", &rest)) {
        int column = table_find_column(table, name);
        if (column < 0) {
            return refuse_column(table, loader, option, name);
        }
        marks[column] = true;
    }
    return true;
}

static bool is_numeric(const Column *column)
{
    return column->numbers > column->texts;
}

static bool has_few_values(const Table *table, int column)
{
    float seen[MAX_GUESSED_CLASSES];
    int count = 0;
    for (int64_t row = 0; row < table->rows; row++) {
        float cell = table_cell(table, row, column);
        int known = 0;
        while (known < count && seen[known] != cell) {
            known++;
        }
        if (known == count && !isnan(cell)) {
            if (count == MAX_GUESSED_CLASSES) {
                return false;
            }
            seen[count++] = cell;
        }
    }
    return count <= 2 || 3 * (int64_t)count <= table->rows;
}

/* Whether whole numbers are too far apart for cells to keep them distinct, as long codes are. */
static bool outgrows_floats(const Table *table, int column)
{
    for (int64_t row = 0; row < table->rows; row++) {
        if (fabsf(table_cell(table, row, column)) >= 0x1p24F) {
            return true;
        }
    }
    return false;
}

static bool target_has_classes(const Table *table, const Loader *loader, int target)
{
    const Column *column = &table->columns[target];
    const DataRequest *request = loader->request;
    if (loader->options.task != TASK_AUTO) {
        return loader->options.task == TASK_CLASSIFICATION;
    }
    if (!is_numeric(column) || !request->loss_is_firm) {
        return !is_numeric(column) || (!column->fractional && has_few_values(table, target));
    }
    return request->loss == LOSS_CROSS_ENTROPY || request->loss == LOSS_BCE;
}

static bool is_named_as_identifier(const char *name)
{
    static const char *const names[] = {"id", "index", "idx", "row", "no", "nr", NULL};
    return text_find_name(names, name) >= 0 || text_has_suffix(name, "_id") ||
           text_has_suffix(name, " id");
}

static bool is_number_with_unit(const char *word)
{
    const char *unit = word + strspn(word, "0123456789.,");
    return unit > word && *unit && !strpbrk(unit, "0123456789");
}

static bool counts_up(const Table *table, int column)
{
    for (int64_t row = 0, count = 0; row < table->rows; row++) {
        float cell = table_cell(table, row, column);
        if (!isnan(cell) && cell != (float)count++) {
            return false;
        }
    }
    return true;
}

/* As a number, such as a spreadsheet's count of days, a date is known only by its column's name. */
static bool holds_dates(const Column *column)
{
    static const char *const names[] = {"date", "datetime", "timestamp", NULL};
    if (is_numeric(column)) {
        return text_find_name(names, column->name) >= 0 || text_has_suffix(column->name, "_date") ||
               text_has_suffix(column->name, " date");
    }
    int sampled = (int)smaller((int64_t)json_array_size(column->words), DATES_SAMPLED);
    int dates = 0;
    for (int code = 0; code < sampled; code++) {
        dates += cell_is_date(column_word(column, code));
    }
    return 10 * dates >= 9 * sampled;
}

/* Why a column is no feature; NULL if it is one. */
static const char *reason_to_drop(const Table *table, int index)
{
    const Column *column = &table->columns[index];
    int64_t distinct = (int64_t)json_array_size(column->words);
    if (column->numbers + column->texts == 0) {
        return "it is empty";
    }
    if (column->named_categorical) {
        return NULL;
    }
    if (holds_dates(column)) {
        return "it holds dates; to learn from them, add columns such as month or weekday";
    }
    if (!is_numeric(column)) {
        bool unique =
            column->too_many_words ||
            (column->texts >= MIN_IDENTIFIER_ROWS && 10 * distinct >= 9 * column->texts) ||
            (distinct > MAX_CATEGORIES && 2 * distinct > column->texts);
        if (unique && is_number_with_unit(column_word(column, 0))) {
            return "its numbers have a unit written after them; remove the unit to use it";
        }
        return unique || (column->unnamed && index == 0)
                   ? "nearly every value differs, like an identifier's"
                   : NULL;
    }
    if (column->unnamed && index == 0 && !column->fractional) {
        return "it is an unnamed index";
    }
    bool numbers_rows = index == 0 && column->numbers >= MIN_IDENTIFIER_ROWS &&
                        column->origin <= 1 && counts_up(table, index);
    bool is_identifier = is_named_as_identifier(column->name) && !column->fractional &&
                         !has_few_values(table, index);
    return numbers_rows || is_identifier ? "it looks like an identifier" : NULL;
}

/* A text column that holds some numbers is read again, so that they keep their spelling. */
static bool read_typed(Table *table, Loader *loader)
{
    if (!table_read(table, loader)) {
        return false;
    }
    bool again = false;
    for (Column *column = table->columns; column < table->columns + table->dialect.width;
         column++) {
        bool mixed = column->numbers > 0 && !is_numeric(column);
        column->as_text |= mixed;
        again |= mixed;
    }
    return !again || table_read(table, loader);
}

static int find_target(const Table *table, Loader *loader)
{
    if (!*loader->options.target) {
        int last = table->dialect.width - 1;
        while (last > 0 && table->columns[last].missing == table->rows) {
            last--;
        }
        return last;
    }
    int target = table_find_column(table, loader->options.target);
    if (target < 0) {
        refuse_column(table, loader, "--target", loader->options.target);
    }
    return target;
}

static json_t *new_feature(const Column *column, bool categorical)
{
    json_t *feature = json_pack("{ss}", "name", column->name);
    if (categorical) {
        json_object_set_new(feature, "categories", json_array());
        record_set_flag(feature, "numbered", is_numeric(column));
    }
    return feature;
}

static json_t *list_features(const Table *table, Loader *loader, int target, bool by_class,
                             const bool *ignored)
{
    json_t *features = json_array();
    for (int i = 0; i < table->dialect.width; i++) {
        const Column *column = &table->columns[i];
        /* In a time series, the target's own past is an input. */
        bool is_input = i != target || (loader->options.window > 0 && !by_class);
        const char *reason = i == target  ? NULL
                             : ignored[i] ? "it is in --ignore"
                                          : reason_to_drop(table, i);
        if (reason && (ignored[i] || (column->unnamed && column->missing == table->rows))) {
            loader_report(loader, "column '%s' is left out: %s", column->name, reason);
        } else if (reason) {
            loader_notice(loader, "%s: column '%s' is left out: %s", table->path, column->name,
                          reason);
        } else if (is_input) {
            json_array_append_new(features, new_feature(column, !is_numeric(column)));
        }
    }
    return features;
}

static json_t *choose(Table *table, Loader *loader, bool *marks)
{
    if (!mark_listed(table, loader, "--categorical", loader->options.categorical, marks) ||
        (*loader->options.target && find_target(table, loader) < 0)) {
        return NULL;
    }
    for (int i = 0; i < table->dialect.width; i++) {
        table->columns[i].as_text = table->columns[i].named_categorical = marks[i];
        marks[i] = false;
    }
    if (!mark_listed(table, loader, "--ignore", loader->options.ignore, marks) ||
        !read_typed(table, loader)) {
        return NULL;
    }

    int target = find_target(table, loader);
    const Column *column = &table->columns[target];
    bool by_class = target_has_classes(table, loader, target);
    if (!by_class && !is_numeric(column)) {
        error_set(loader->error, ERROR_INPUT,
                  "%s:%lld: regression needs numbers, but column '%s' holds '%s'", table->path,
                  table_line(table, column->first_text_row), column->name, column_word(column, 0));
        return NULL;
    }
    if (by_class && outgrows_floats(table, target)) {
        table->columns[target].as_text = true;
        if (!table_read(table, loader)) {
            return NULL;
        }
    }
    json_t *features = list_features(table, loader, target, by_class, marks);
    if (json_array_size(features) == 0) {
        json_decref(features);
        error_set(loader->error, ERROR_INPUT, "%s has no column to learn from besides '%s'%s",
                  table->path, column->name,
                  table->dialect.width == 1
                      ? "; cells must be separated by commas, semicolons or tabs"
                      : "");
        return NULL;
    }
    return json_pack("{sososI}", "target", new_feature(column, by_class), "features", features,
                     "window", (json_int_t)loader->options.window);
}

json_t *recipe_choose(Table *table, Loader *loader)
{
    bool *marks = memory_new((size_t)table->dialect.width, sizeof *marks);
    json_t *recipe = choose(table, loader, marks);
    free(marks);
    return recipe;
}

/* Sums for all columns in one pass, since a pass for each would fetch every row again. */
static void fit_numbers(json_t *features, const int *columns, const Table *table,
                        const uint8_t *trains)
{
    int width = table->dialect.width;
    double *counts = memory_new(3 * (size_t)width, sizeof(double));
    double *sums = counts + width;
    double *squares = sums + width;
    for (int64_t row = 0; row < table->rows; row++) {
        const float *cells = table_row(table, row);
        int counted = trains[row] ? width : 0;
#pragma omp simd
        for (int i = 0; i < counted; i++) {
            float is_number = isnan(cells[i]) ? 0 : 1;
            float value = isnan(cells[i]) ? 0 : cells[i];
            counts[i] += is_number;
            sums[i] += value;
            squares[i] += (double)value * value;
        }
    }

    size_t index = 0;
    json_t *feature = NULL;
    json_array_foreach (features, index, feature) {
        int i = columns[index];
        double mean = sums[i] / fmax(counts[i], 1);
        double variance = squares[i] / fmax(counts[i], 1) - mean * mean;
        if (!json_object_get(feature, "categories")) {
            record_set_number(feature, "mean", table->columns[i].origin + mean);
            record_set_number(feature, "std", variance > 1e-12 * mean * mean ? sqrt(variance) : 1);
        }
    }
    free(counts);
}

static int by_name(const void *a, const void *b)
{
    const char *first = *(const char *const *)a;
    const char *second = *(const char *const *)b;
    double x = 0;
    double y = 0;
    if (text_to_number(first, &x) && text_to_number(second, &y) && x != y) {
        return x < y ? -1 : 1;
    }
    return strcasecmp(first, second) ? strcasecmp(first, second) : strcmp(first, second);
}

/* The earlier name that differs only in letter case, or NULL. Single letters are codes, such as
 * chess's K and k, and stay apart. */
static const char *other_spelling(const char *const *names, int count, const char *name)
{
    for (int i = 0; i < count && strlen(name) > 1; i++) {
        if (strcasecmp(names[i], name) == 0) {
            return names[i];
        }
    }
    return NULL;
}

/* Classes come from every row, and are sorted. Categories come from the training rows. */
static bool fit_categories(json_t *feature, int index, const Table *table, const uint8_t *trains,
                           Loader *loader)
{
    const Column *column = &table->columns[index];
    bool numbered = record_flag(feature, "numbered");
    json_t *seen = json_object();
    for (int64_t row = 0; row < table->rows && json_object_size(seen) <= MAX_CATEGORIES; row++) {
        float cell = table_cell(table, row, index);
        int code = cell_code(cell);
        if ((!trains || trains[row]) && (numbered ? code == CELL_NUMBER : code >= 0)) {
            json_object_set_new(
                seen, numbered ? cell_as_name(column, cell).text : column_word(column, code),
                json_true());
        }
    }

    int count = 0;
    const char *names[MAX_CATEGORIES + 1];
    const char *name = NULL;
    json_t *unused = NULL;
    json_object_foreach (seen, name, unused) {
        const char *earlier = other_spelling(names, count, name);
        if (earlier) {
            loader_notice(loader, "%s: '%s' in column '%s' is taken for '%s'", table->path, name,
                          column->name, earlier);
        } else {
            names[count++] = name;
        }
    }
    bool too_many = json_object_size(seen) > MAX_CATEGORIES;
    if (!trains) {
        qsort(names, (size_t)count, sizeof *names, by_name);
    }
    for (int i = 0; i < count; i++) {
        json_array_append_new(json_object_get(feature, "categories"), json_string(names[i]));
        if (!trains && i > 0 && strcasecmp(names[i - 1], names[i]) == 0) {
            loader_notice(loader, "%s: '%s' and '%s' in column '%s' are kept as two classes",
                          table->path, names[i - 1], names[i], column->name);
        }
    }
    json_decref(seen);

    if (too_many) {
        return error_input(loader->error, "%s: column '%s' has more than %s different values; %s",
                           table->path, column->name, text_count(MAX_CATEGORIES).text,
                           trains ? "leave it out with --ignore"
                                  : "choose another --target or --task");
    }
    return trains || count >= 2 ||
           error_input(loader->error, "%s: the target, '%s', has the same value in every row",
                       table->path, column->name);
}

bool recipe_fit(json_t *recipe, const Table *table, const uint8_t *trains, Loader *loader)
{
    json_t *target = json_object_get(recipe, "target");
    json_t *all = json_copy(json_object_get(recipe, "features"));
    json_array_append(all, target);
    int *columns = memory_new(json_array_size(all), sizeof *columns);

    bool fitted = true;
    size_t index = 0;
    json_t *feature = NULL;
    json_array_foreach (all, index, feature) {
        columns[index] = table_find_column(table, record_text(feature, "name"));
        if (fitted && json_object_get(feature, "categories")) {
            fitted = fit_categories(feature, columns[index], table,
                                    feature == target ? NULL : trains, loader);
        }
    }
    fit_numbers(all, columns, table, trains);
    free(columns);
    json_decref(all);
    return fitted;
}
