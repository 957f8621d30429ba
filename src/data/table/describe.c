/* The lines of a dataset's report that say how each column was understood. */
#include "data/table/encoder.h"

enum {
    FEW_CATEGORIES = 20,
    ROWS_FOR_A_CATEGORY = 5,
};

static const char *flag_phrase(const Feature *feature)
{
    return !feature->is_flagged                ? ""
           : feature->kind == FEATURE_EMBEDDED ? "; empty cells have an id of their own"
                                               : "; empty cells are flagged";
}

static void describe_numbers(const FeatureEncoder *encoder, Loader *loader, const char *role)
{
    const Feature *feature = &encoder->feature;
    const char *what = isnan(feature->log_offset) ? "numbers"
                       : feature->log_offset == 0 ? "the logarithms of numbers"
                                                  : "the logarithms of 1 + numbers";
    Label pieces = feature->pieces > 0 ? text_label(", in %d piece%s by quantile", feature->pieces,
                                                    feature->pieces > 1 ? "s" : "")
                                       : (Label){""};
    loader_report(loader, "column '%s': %s%s, mean %.6g, deviation %.6g%s%s", encoder->column->name,
                  role, what, feature->mean, feature->deviation, pieces.text, flag_phrase(feature));
}

static void describe_categories(const FeatureEncoder *encoder, const Table *table, Loader *loader)
{
    const Feature *feature = &encoder->feature;
    const char *name = encoder->column->name;
    int64_t categories = (int64_t)json_array_size(feature->categories);
    bool is_embedded = feature->kind == FEATURE_EMBEDDED;
    loader_report(loader, "column '%s': %lld categories%s%s", name, (long long)categories,
                  is_embedded ? ", embedded; rare and new ones share an id" : "",
                  flag_phrase(feature));
    if (!is_embedded && !loader->request->preparation && categories > FEW_CATEGORIES &&
        categories * ROWS_FOR_A_CATEGORY > table->rows) {
        loader_notice(loader,
                      "%s: column '%s' has %lld categories in %s rows, too many to learn from; "
                      "--ignore leaves it out",
                      table->path, name, (long long)categories, text_count(table->rows).text);
    }
}

/* Its features stand together, and the first is its progress. */
static void describe_dates(const FeatureEncoder *first, const FeatureEncoder *end, Loader *loader)
{
    Label parts = {""};
    for (const FeatureEncoder *part = first + 1; part < end && part->index == first->index;
         part++) {
        bool is_last = part + 1 == end || part[1].index != first->index;
        TEXT_APPEND(parts.text, "%s%s", is_last ? " and " : ", ",
                    date_part_names[larger(part->feature.part, 0)]);
    }
    DateOrder order = first->column->date_order;
    loader_report(loader, "column '%s': dates%s%s, which give the time passed%s%s",
                  first->column->name, order == DATE_ORDER_AUTO ? "" : " with ",
                  date_order_phrase(order), parts.text, flag_phrase(&first->feature));
}

static void notice_empty_cells(const Column *column, const Table *table, Loader *loader,
                               const char *remedy)
{
    if (column->missing > 0) {
        loader_notice(loader, "%s:%lld: column '%s' has %s empty cell%s; %s", table->path,
                      table_line(table, column->first_missing_row), column->name,
                      text_count(column->missing).text,
                      column->missing > 1 ? "s, the first here" : "", remedy);
    }
}

static void notice_unusable_cells(const FeatureEncoder *encoder, const Table *table, Loader *loader,
                                  const char *remedy)
{
    const Feature *feature = &encoder->feature;
    const Column *column = encoder->column;
    if (encoder->unusable == 0) {
        return;
    }
    int code = cell_code(encoder->unusable_cell);
    const char *fault = feature->kind == FEATURE_EMBEDDED
                            ? "a category rare or not seen in training"
                        : feature->categories && !(feature->numbered && code >= 0)
                            ? "a category not seen in training"
                        : column->is_date ? "not a date"
                                          : "not a number";
    loader_notice(loader, "%s:%lld: '%.60s' in column '%s' is %s (%s such in all); %s", table->path,
                  table_line(table, table_file_row(table, encoder->first_unusable)),
                  code >= 0 ? column_word(column, code)
                            : cell_as_name(column, encoder->unusable_cell).text,
                  column->name, fault, text_count(encoder->unusable).text, remedy);
}

static void notice_faults(const FeatureEncoder *encoder, const Table *table, Loader *loader)
{
    const Feature *feature = &encoder->feature;
    const char *remedy = feature->kind == FEATURE_EMBEDDED ? "such cells share one id"
                         : feature->categories             ? "such cells count as no category"
                         : feature->is_flagged ? "such cells are filled with the mean, and flagged"
                                               : "such cells are filled with the mean";
    bool is_own_category = feature->categories && feature->is_flagged;
    notice_empty_cells(encoder->column, table, loader,
                       is_own_category ? "such cells are a category of their own" : remedy);
    /* In training, rare categories are no fault of the file. */
    if (feature->kind != FEATURE_EMBEDDED || loader->request->is_other_data) {
        notice_unusable_cells(encoder, table, loader, remedy);
    }
}

void encoders_describe_features(const FeatureEncoder *encoders, int count, const Table *table,
                                Loader *loader)
{
    for (const FeatureEncoder *encoder = encoders; encoder < encoders + count; encoder++) {
        const Feature *feature = &encoder->feature;
        if (feature->part == DATE_PROGRESS) {
            describe_dates(encoder, encoders + count, loader);
        } else if (feature->part != DATE_NONE) {
            continue;
        } else if (feature->categories) {
            describe_categories(encoder, table, loader);
        } else if (!*loader->options.sample_shape) {
            describe_numbers(encoder, loader, "");
        }
        notice_faults(encoder, table, loader);
    }
}

void encoders_describe_targets(const FeatureEncoder *encoders, int count, const Table *table,
                               Loader *loader)
{
    const char *remedy = "such rows are left out";
    for (const FeatureEncoder *encoder = encoders; encoder < encoders + count; encoder++) {
        const json_t *classes = encoder->feature.categories;
        const char *name = encoder->column->name;
        if (!classes) {
            describe_numbers(encoder, loader, count > 1 ? "a target, " : "the target, ");
        } else if (count > 1) {
            loader_report(loader, "column '%s': a target, a label whose yes is '%s'", name,
                          text_or_empty(json_string_value(json_array_get(classes, 1))));
        } else {
            loader_report(loader, "column '%s': the target, %zu classes", name,
                          json_array_size(classes));
        }
        notice_empty_cells(encoder->column, table, loader, remedy);
        notice_unusable_cells(encoder, table, loader, remedy);
    }
}
