/* One feature of a recipe, bound to its column of a table. */
#ifndef DATA_TABLE_ENCODER_H
#define DATA_TABLE_ENCODER_H

#include "data/table/table.h"

typedef struct {
    Feature feature;
    const Column *column; /* NULL for a target that the table lacks */
    int index;
    bool is_plain; /* its one channel is the column's number, standardised */
    int64_t channels;
    int64_t first_id;
    int *category_of_code;
    double *edges;
    double offset;
    double scale;
    float mean;       /* as it is stored */
    int64_t unusable; /* cells that hold neither nothing nor something that the recipe knows */
    int64_t first_unusable;
    float unusable_cell;
} FeatureEncoder;

/* ---- encoder.c ---- */

FeatureEncoder encoder_bind(const json_t *stored, const Table *table);
void encoder_unbind(FeatureEncoder *encoder);

static inline float encoder_standardised(const FeatureEncoder *encoder, float cell)
{
    return (float)((cell + encoder->offset) * encoder->scale);
}

/* A standardised number or a category's position; NaN if the cell has neither. */
float encoder_value(FeatureEncoder *encoder, const Table *table, int64_t row);

/* The first is for any feature but an embedded one, and the second for that. */
void encoder_write_channels(FeatureEncoder *encoder, const Table *table, int64_t row,
                            float *channels);
float encoder_id(FeatureEncoder *encoder, const Table *table, int64_t row);

/* ---- describe.c ---- */

/* Says how each column was understood, and what was amiss in it, once the rows are encoded. */
void encoders_describe_features(const FeatureEncoder *encoders, int count, const Table *table,
                                Loader *loader);
void encoders_describe_targets(const FeatureEncoder *encoders, int count, const Table *table,
                               Loader *loader);

#endif
