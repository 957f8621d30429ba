/* Decides what each column is for. */
#include "data/table/table.h"

#include <string.h>

enum {
    MAX_GUESSED_CLASSES = 20, /* distinct whole numbers that are still taken for classes */
    MIN_IDENTIFIER_ROWS = 8,
    DATES_SAMPLED = 50,
};

static bool mark_listed(const Table *table, Loader *loader, const char *option, const char *list,
                        bool *marks)
{
    Phrase unknown;
    return table_mark_listed(table, list, marks, &unknown) ||
           table_refuse_column(table, loader, option, unknown.text);
}

int column_count_values(const Table *table, int column)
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
                return count + 1;
            }
            seen[count++] = cell;
        }
    }
    return count;
}

bool column_has_few_values(const Table *table, int column)
{
    int count = column_count_values(table, column);
    return count <= 2 || (count <= MAX_GUESSED_CLASSES && 3 * (int64_t)count <= table->rows);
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

/* Rows that were put in time order may have been numbered in either order. */
static bool counts_rows(const Table *table, int column)
{
    bool up = table->columns[column].origin <= 1;
    bool down = table->file_rows != NULL;
    for (int64_t row = 0, count = 0; row < table->rows && (up || down); row++) {
        float cell = table_cell(table, row, column);
        if (!isnan(cell)) {
            up &= cell == (float)count;
            down &= cell == (float)-count++;
        }
    }
    return up || (down && table->columns[column].origin <= (double)table->rows);
}

static bool holds_dates(const Column *column)
{
    if (column_is_numeric(column)) {
        return name_means_date(column->name);
    }
    int sampled = (int)smaller((int64_t)json_array_size(column->words), DATES_SAMPLED);
    int dates = 0;
    for (int code = 0; code < sampled; code++) {
        dates += cell_is_date(column_word(column, code));
    }
    return 10 * dates >= 9 * sampled;
}

static const char *reason_to_drop_text(const Column *column, const Loader *loader, int index)
{
    int64_t distinct = (int64_t)json_array_size(column->words);
    bool is_unique = column->texts >= MIN_IDENTIFIER_ROWS && 10 * distinct >= 9 * column->texts;
    bool has_many =
        column->too_many_words || (distinct > MAX_CATEGORIES && 2 * distinct > column->texts);
    if ((is_unique || has_many) && is_number_with_unit(column_word(column, 0))) {
        return "its numbers have a unit written after them; remove the unit to use it";
    }
    if (is_unique) {
        return "nearly every value differs, like an identifier's";
    }
    if (column->unnamed && index == 0) {
        return "it is an unnamed index";
    }
    if (!has_many) {
        return NULL;
    }
    return table_encoding(loader).embed_above > 0
               ? "it has very many different values; name it in --categorical to embed it"
               : "it has very many different values; the model tabular embeds it, if it is named "
                 "in --categorical";
}

/* Why a column is no feature; NULL if it is one. */
static const char *reason_to_drop(const Table *table, const Loader *loader, int index)
{
    const Column *column = &table->columns[index];
    if (column->numbers + column->texts == 0) {
        return "it is empty";
    }
    if (column->named_categorical || column->is_date) {
        return NULL;
    }
    if (holds_dates(column) && !table_encoding(loader).date_parts) {
        return "it holds dates; to learn from them, add columns such as month or weekday, or take "
               "the model tabular, which does";
    }
    if (!column_is_numeric(column)) {
        return reason_to_drop_text(column, loader, index);
    }
    if (column->unnamed && index == 0 && !column->fractional) {
        return "it is an unnamed index";
    }
    bool numbers_rows =
        index == 0 && column->numbers >= MIN_IDENTIFIER_ROWS && counts_rows(table, index);
    bool is_identifier = is_named_as_identifier(column->name) && !column->fractional &&
                         !column_has_few_values(table, index);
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
        bool mixed = column->numbers > 0 && !column_is_numeric(column);
        column->as_text |= mixed;
        again |= mixed;
    }
    return !again || table_read(table, loader);
}

json_t *column_new_feature(const Column *column, bool categorical)
{
    json_t *feature = json_pack("{ss}", "name", column->name);
    if (categorical) {
        json_object_set_new(feature, "categories", json_array());
        record_set_flag(feature, "numbered", column_is_numeric(column));
    }
    return feature;
}

/* Reads again, as dates, the columns that hold them and are not left out or targets. */
static bool read_dates(Table *table, Loader *loader, const bool *ignored)
{
    bool has_dates = false;
    int group = grouping_column(table, loader);
    for (int i = 0; table_encoding(loader).date_parts && i < table->dialect.width; i++) {
        const Column *column = &table->columns[i];
        if (ignored[i] || column->is_target || column->named_categorical || i == group) {
            continue;
        }
        if (!date_column_recognise(table, i)) {
            date_column_notice_serials(table, loader, i);
            continue;
        }
        if (!date_column_settle(table, loader, i, DATE_ORDER_AUTO)) {
            return false;
        }
        has_dates = true;
    }
    return !has_dates || table_read(table, loader);
}

static json_t *list_features(const Table *table, Loader *loader, bool by_class, const bool *ignored)
{
    json_t *features = json_array();
    int group = grouping_column(table, loader);
    for (int i = 0; i < table->dialect.width; i++) {
        if (i == group) {
            continue;
        }
        const Column *column = &table->columns[i];
        /* In a time series, the target's own past is an input. */
        bool is_input = !column->is_target || (loader->options.window > 0 && !by_class);
        const char *reason = column->is_target ? NULL
                             : ignored[i]      ? "it is in --ignore"
                                               : reason_to_drop(table, loader, i);
        if (reason && (ignored[i] || (column->unnamed && column->missing == table->rows))) {
            loader_report(loader, "column '%s' is left out: %s", column->name, reason);
        } else if (reason) {
            loader_notice(loader, "%s: column '%s' is left out: %s", table->path, column->name,
                          reason);
        } else if (column->is_date) {
            date_column_add_features(table, i, features);
        } else if (is_input) {
            json_array_append_new(features, column_new_feature(column, !column_is_numeric(column)));
        }
    }
    return features;
}

/* Reads the table as the options say, and marks the columns to ignore. */
static bool read_as_asked(Table *table, Loader *loader, bool *marks)
{
    if (!mark_listed(table, loader, "--categorical", loader->options.categorical, marks) ||
        !targets_check_names(table, loader)) {
        return false;
    }
    for (int i = 0; i < table->dialect.width; i++) {
        table->columns[i].as_text = table->columns[i].named_categorical = marks[i];
        marks[i] = false;
    }
    return mark_listed(table, loader, "--ignore", loader->options.ignore, marks) &&
           read_typed(table, loader);
}

static bool check_can_shape(const Table *table, Loader *loader, const json_t *features)
{
    for (size_t i = 0; *loader->options.sample_shape && i < json_array_size(features); i++) {
        const json_t *feature = json_array_get(features, i);
        if (json_object_get(feature, "categories")) {
            return error_input(loader->error,
                               "%s: sample_shape takes numbers only, but column '%s' holds "
                               "categories; leave it out with --ignore",
                               table->path, record_text(feature, "name"));
        }
    }
    return true;
}

static bool choose_columns(json_t *recipe, Table *table, Loader *loader, const bool *ignored)
{
    if (!targets_choose(recipe, table, loader) || !read_dates(table, loader, ignored)) {
        return false;
    }
    Feature target = feature_read(recipe_target(recipe, 0));
    json_t *features = list_features(table, loader, target.categories != NULL, ignored);
    json_object_set_new(recipe, "features", features);
    if (json_array_size(features) == 0) {
        return error_input(loader->error, "%s has no column to learn from besides '%s'%s",
                           table->path, target.name,
                           table->dialect.width == 1
                               ? "; cells must be separated by commas, semicolons, tabs or spaces"
                           : recipe_target_count(recipe) > 1 ? " and the other targets"
                                                             : "");
    }
    return check_can_shape(table, loader, features);
}

json_t *recipe_choose(Table *table, Loader *loader)
{
    bool *ignored = memory_new((size_t)table->dialect.width, sizeof *ignored);
    json_t *recipe = json_object();
    json_t *time = NULL;
    bool chosen =
        read_as_asked(table, loader, ignored) &&
        (loader->options.window == 0 || time_order_choose(table, loader, ignored, &time)) &&
        choose_columns(recipe, table, loader, ignored);
    free(ignored);
    record_set_integer(recipe, "window", loader->options.window);
    record_set_text(recipe, "separator", separator_names[table->dialect.kind]);
    record_set_flag(recipe, "header", table->dialect.names != NULL);
    record_set_flag(recipe, "row_names", table->dialect.has_row_names);
    json_object_set_new(recipe, "time", time);
    if (!chosen) {
        json_decref(recipe);
    }
    return chosen ? recipe : NULL;
}
