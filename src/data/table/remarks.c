/* Says how a table differs from the one that a recipe was fitted to. */
#include "data/table/table.h"

enum {
    OUTLIER_DEVIATIONS = 20,
    LISTED_LABELS = 5,
};

void remark_on_outliers(const json_t *features, const Table *table, Loader *loader)
{
    int width = table->dialect.width;
    double *centres = memory_new(2 * (size_t)width, sizeof(double));
    double *scales = centres + width;
    for (size_t i = 0; i < json_array_size(features); i++) {
        Feature feature = feature_read(json_array_get(features, i));
        int column = table_find_column(table, feature.name);
        centres[column] = feature.mean - table->columns[column].origin;
        scales[column] = feature.part == DATE_NONE ? 1 / feature.deviation : 0;
    }

    int64_t count = 0;
    double farthest = 0;
    int64_t farthest_row = 0;
    int farthest_column = 0;
    for (int64_t row = 0; row < table->rows; row++) {
        for (int i = 0; i < width; i++) {
            double distance = fabs(table_cell(table, row, i) - centres[i]) * scales[i];
            count += distance > OUTLIER_DEVIATIONS;
            if (distance > farthest) {
                farthest = distance;
                farthest_row = row;
                farthest_column = i;
            }
        }
    }
    free(centres);
    if (count > 0) {
        const Column *column = &table->columns[farthest_column];
        loader_notice(
            loader,
            "%s:%lld: %.6g in column '%s' is an outlier, %.3g deviations from the mean in "
            "training (%s beyond %d in all); the model may be far off for such rows",
            table->path, table_line(table, table_file_row(table, farthest_row)),
            column->origin + table_cell(table, farthest_row, farthest_column), column->name,
            farthest, text_count(count).text, OUTLIER_DEVIATIONS);
    }
}

Phrase categories_list(const json_t *labels)
{
    Phrase list = {""};
    size_t count = json_array_size(labels);
    for (size_t i = 0; i < count && i < LISTED_LABELS; i++) {
        const char *label = json_string_value(json_array_get(labels, i));
        TEXT_APPEND(list.text, "%s'%.40s'",
                    i == 0           ? ""
                    : i + 1 == count ? " and "
                                     : ", ",
                    label ? label : "");
    }
    TEXT_APPEND(list.text, "%s", count > LISTED_LABELS ? " and others" : "");
    return list;
}

/* The column's first few different values. */
static json_t *first_labels(const Table *table, int index)
{
    const Column *column = &table->columns[index];
    json_t *labels = json_array();
    for (int64_t row = 0; row < table->rows && json_array_size(labels) <= LISTED_LABELS; row++) {
        float cell = table_cell(table, row, index);
        int code = cell_code(cell);
        Label label = code == CELL_NUMBER ? cell_as_name(column, cell)
                                          : text_label("%s", column_word(column, code));
        text_make_printable(label.text);
        if (code != CELL_MISSING && categories_find(labels, label.text) < 0) {
            json_array_append_new(labels, json_string(label.text));
        }
    }
    return labels;
}

bool refuse_targets(const json_t *target, const Table *table, Loader *loader)
{
    int index = table_find_column(table, record_text(target, "name"));
    const char *name = table->columns[index].name;
    const json_t *classes = json_object_get(target, "categories");
    json_t *labels = first_labels(table, index);
    if (json_array_size(labels) == 0) {
        error_set(loader->error, ERROR_INPUT,
                  "%s: the target, '%s', is empty in every row; 'nntui predict' takes such rows",
                  table->path, name);
    } else if (classes) {
        error_set(loader->error, ERROR_INPUT,
                  "%s: the labels in column '%s', %s, are not the run's, %s", table->path, name,
                  categories_list(labels).text, categories_list(classes).text);
    } else {
        error_set(loader->error, ERROR_INPUT,
                  "%s: the run predicts a number, but column '%s' holds %s", table->path, name,
                  categories_list(labels).text);
    }
    json_decref(labels);
    return false;
}
