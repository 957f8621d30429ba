/* From one cell to what a model sees of it. */
#include "data/table/encoder.h"

#include <string.h>

enum {
    UNSEEN = -1
};

/* The code after the last word's stands for all that were not kept. */
static int *find_categories(const json_t *categories, const Column *column)
{
    size_t words = json_array_size(column->words);
    int *category_of_code = memory_new(words + 1, sizeof(int));
    CategoryIndex index = category_index_make(categories);
    for (size_t code = 0; code < words; code++) {
        category_of_code[code] = category_index_find(index, column_word(column, (int)code));
    }
    category_of_code[words] = UNSEEN;
    category_index_free(index);
    return category_of_code;
}

FeatureEncoder encoder_bind(const json_t *stored, const Table *table)
{
    Feature feature = feature_read(stored);
    FeatureEncoder encoder = {.feature = feature,
                              .index = table_find_column(table, feature.name),
                              .channels = feature_channels(&feature),
                              .scale = 1 / feature.deviation};
    if (encoder.index < 0) {
        return encoder;
    }
    encoder.column = &table->columns[encoder.index];
    encoder.offset = encoder.column->origin - feature.mean;
    encoder.is_plain = feature_is_plain(&feature);
    if (feature.categories) {
        encoder.category_of_code = find_categories(feature.categories, encoder.column);
    }
    encoder.edges = memory_new((size_t)feature.pieces + 1, sizeof(double));
    for (int i = 0; i <= feature.pieces; i++) {
        encoder.edges[i] = feature_edge(&feature, i);
    }
    return encoder;
}

void encoder_unbind(FeatureEncoder *encoder)
{
    free(encoder->category_of_code);
    free(encoder->edges);
}

float encoder_value(FeatureEncoder *encoder, const Table *table, int64_t row)
{
    const Feature *feature = &encoder->feature;
    float cell = table_cell(table, row, encoder->index);
    if (!feature->categories && !isnan(cell)) {
        return feature_is_derived(feature)
                   ? (float)((feature_number(feature, encoder->column, cell) - feature->mean) *
                             encoder->scale)
                   : encoder_standardised(encoder, cell);
    }
    int code = cell_code(cell);
    int category = UNSEEN;
    if (feature->categories && code != CELL_MISSING) {
        category = code >= 0 ? encoder->category_of_code[code]
                             : categories_find(feature->categories,
                                               cell_as_name(encoder->column, cell).text);
    }
    if (category == UNSEEN && code != CELL_MISSING && encoder->unusable++ == 0) {
        encoder->first_unusable = row;
        encoder->unusable_cell = cell;
    }
    return category == UNSEEN ? NAN : (float)category;
}

/* A flagged feature's empty cell comes after its categories. */
static int find_position(FeatureEncoder *encoder, const Table *table, int64_t row)
{
    const Feature *feature = &encoder->feature;
    float cell = table_cell(table, row, encoder->index);
    if (feature->is_flagged && cell_code(cell) == CELL_MISSING) {
        return (int)json_array_size(feature->categories);
    }
    float category = encoder_value(encoder, table, row);
    return isnan(category) ? UNSEEN : (int)category;
}

/* Any other cell than a number stands for the mean. */
static void write_number(FeatureEncoder *encoder, const Table *table, int64_t row, float *channels)
{
    const Feature *feature = &encoder->feature;
    float cell = table_cell(table, row, encoder->index);
    float value = encoder_value(encoder, table, row);
    float limit = (float)feature->limit;
    *channels++ = isnan(cell) ? encoder->mean : fminf(fmaxf(value, -limit), limit);
    double number = isnan(cell) ? feature->mean : feature_number(feature, encoder->column, cell);
    for (int i = 0; i < feature->pieces; i++) {
        *channels++ = piece_value(number, encoder->edges[i], encoder->edges[i + 1]);
    }
    if (feature->is_flagged) {
        *channels = isnan(cell) ? 1 : 0;
    }
}

void encoder_write_channels(FeatureEncoder *encoder, const Table *table, int64_t row,
                            float *channels)
{
    const Feature *feature = &encoder->feature;
    if (feature->kind == FEATURE_NUMBER) {
        write_number(encoder, table, row, channels);
        return;
    }
    float cell = table_cell(table, row, encoder->index);
    int64_t position = feature->kind == FEATURE_ONE_HOT ? find_position(encoder, table, row)
                       : isnan(cell)                    ? UNSEEN
                                     : calendar_part(cell, feature->part) - feature->cycle.begin;
    memset(channels, 0, (size_t)encoder->channels * sizeof(float));
    if (position != UNSEEN) {
        channels[position] = 1;
    }
}

float encoder_id(FeatureEncoder *encoder, const Table *table, int64_t row)
{
    int position = find_position(encoder, table, row);
    return position == UNSEEN ? 0 : (float)(encoder->first_id + position);
}
