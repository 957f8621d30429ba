/* Takes a recipe's statistics and categories from the training rows. */
#include "data/table/table.h"

enum {
    FAR_ORIGIN = 1000,    /* deviations from the mean */
    MAX_ORIGIN_MOVES = 6, /* each gains a float's seven digits */
};

/* Of each column's cells, which are differences from its origin. */
typedef struct {
    double *counts;
    double *sums;
    double *squares;
} Sums;

typedef struct {
    double count;
    double mean;
    double variance; /* 0 where it is only rounding */
} Spread;

/* All columns in one pass, since a pass for each would fetch every row again. `counts` is to be
 * freed. */
static Sums sum_columns(const Table *table, const uint8_t *trains)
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
    return (Sums){counts, sums, squares};
}

/* Of a date's part or a logarithm, which the cells' sums do not tell. */
static Spread derived_spread(const Feature *feature, const Table *table, const uint8_t *trains)
{
    int index = table_find_column(table, feature->name);
    Spread spread = {0};
    for (int64_t row = 0; row < table->rows; row++) {
        float cell = table_cell(table, row, index);
        if (trains[row] && !isnan(cell)) {
            double gap = feature_number(feature, &table->columns[index], cell) - spread.mean;
            double share = 1 / ++spread.count;
            spread.mean += share * gap;
            spread.variance = (1 - share) * (spread.variance + share * gap * gap);
        }
    }
    return spread;
}

static Spread spread_of(const json_t *feature, const Table *table, Sums sums)
{
    int i = table_find_column(table, record_text(feature, "name"));
    double mean = sums.sums[i] / fmax(sums.counts[i], 1);
    double variance = sums.squares[i] / fmax(sums.counts[i], 1) - mean * mean;
    return (Spread){sums.counts[i], table->columns[i].origin + mean,
                    variance > 1e-12 * mean * mean ? variance : 0};
}

static Spread own_spread(const json_t *stored, const Table *table, const uint8_t *trains, Sums sums)
{
    Feature feature = feature_read(stored);
    return feature_is_derived(&feature) ? derived_spread(&feature, table, trains)
                                        : spread_of(stored, table, sums);
}

/* Of all the features' numbers together. */
static Spread common_spread(const json_t *features, const Table *table, Sums sums)
{
    Spread all = {0};
    for (size_t i = 0; i < json_array_size(features); i++) {
        Spread own = spread_of(json_array_get(features, i), table, sums);
        all.count += own.count;
        double share = own.count / fmax(all.count, 1);
        double gap = own.mean - all.mean;
        all.mean += share * gap;
        all.variance = (1 - share) * (all.variance + share * gap * gap) + share * own.variance;
    }
    return all;
}

static void record_spread(json_t *feature, const Table *table, Spread spread)
{
    bool has_categories = json_object_get(feature, "categories") != NULL;
    if (!has_categories) {
        record_set_number(feature, "mean", spread.mean);
        record_set_number(feature, "std", spread.variance > 0 ? sqrt(spread.variance) : 1);
    }
    if (!has_categories || record_flag(feature, "numbered")) {
        int column = table_find_column(table, record_text(feature, "name"));
        record_set_number(feature, "origin", table->columns[column].origin);
    }
}

/* The values of a shaped sample, such as pixels, share one scale. */
static void fit_numbers(json_t *recipe, const Table *table, const uint8_t *trains, bool is_shaped)
{
    Sums sums = sum_columns(table, trains);
    json_t *features = json_object_get(recipe, "features");
    Spread common = is_shaped ? common_spread(features, table, sums) : (Spread){0};
    for (size_t i = 0; i < json_array_size(features); i++) {
        json_t *feature = json_array_get(features, i);
        record_spread(feature, table,
                      is_shaped ? common : own_spread(feature, table, trains, sums));
    }
    for (int i = 0; i < recipe_target_count(recipe); i++) {
        json_t *target = recipe_target(recipe, i);
        record_spread(target, table, own_spread(target, table, trains, sums));
    }
    free(sums.counts);
}

bool recipe_move_far_origins(const json_t *features, Table *table)
{
    bool moved = false;
    for (size_t i = 0; i < json_array_size(features); i++) {
        Feature feature = feature_read(json_array_get(features, i));
        Column *column = &table->columns[table_find_column(table, feature.name)];
        if (column->numbers > 0 && !feature_is_derived(&feature) &&
            fabs(column->origin - feature.mean) > FAR_ORIGIN * feature.deviation) {
            column->origin = feature.mean;
            column->has_fixed_origin = moved = true;
        }
    }
    return moved;
}

static bool fit_statistics(json_t *recipe, Table *table, const uint8_t *trains, Loader *loader)
{
    json_t *all = recipe_all_features(recipe);
    bool fitted = true;
    for (int moves = 0; fitted; moves++) {
        fit_numbers(recipe, table, trains, *loader->options.sample_shape);
        if (moves == MAX_ORIGIN_MOVES || !recipe_move_far_origins(all, table)) {
            break;
        }
        fitted = table_read(table, loader);
    }
    json_decref(all);
    return fitted;
}

/* A stray word among numbers counts as empty. Of a date's parts, the first stands for all. */
static void flag_if_missing(json_t *stored, const Table *table, const uint8_t *trains)
{
    Feature feature = feature_read(stored);
    int index = table_find_column(table, feature.name);
    if (feature.part != DATE_NONE && feature.part != DATE_PROGRESS) {
        return;
    }
    for (int64_t row = 0; row < table->rows; row++) {
        int code = cell_code(table_cell(table, row, index));
        if (trains[row] && (feature.categories ? code == CELL_MISSING : code != CELL_NUMBER)) {
            record_set_flag(stored, "flagged", true);
            return;
        }
    }
}

bool recipe_fit(json_t *recipe, Table *table, const uint8_t *trains, Loader *loader)
{
    TableEncoding encoding = table_encoding(loader);
    const json_t *features = json_object_get(recipe, "features");
    bool must_read_again = encoding.bins > 0 && pieces_move_origins(features, table, trains);
    bool fitted = (!must_read_again || table_read(table, loader)) &&
                  fit_statistics(recipe, table, trains, loader);
    for (size_t i = 0; fitted && i < json_array_size(features); i++) {
        json_t *feature = json_array_get(features, i);
        fitted = !json_object_get(feature, "categories") ||
                 categories_fit(feature, table, trains, loader);
        if (encoding.missing_flags) {
            flag_if_missing(feature, table, trains);
        }
    }
    if (fitted && encoding.bins > 0) {
        pieces_fit(recipe, table, trains, loader);
    }
    return fitted && targets_fit_classes(recipe, table, loader);
}
