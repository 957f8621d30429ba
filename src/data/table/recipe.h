/* A recipe says how a table becomes samples, and is stored with a run:
 *
 *     {"target": feature or [feature...], "window": N, "features": [feature...], "separator",
 *      "header", "row_names", "time"}
 *
 * A feature of numbers is {"name", "origin", "mean", "std"}, and may have "edges" and "limit". A
 * target of numbers may have "log_offset". A feature of categories is {"name", "categories",
 * "numbered"}, and may be "embedded". One that is derived from a date has "part" and "date_order".
 * Any but a target may be "flagged". The first rules have no "origin", and nothing after
 * "features".
 */
#ifndef DATA_TABLE_RECIPE_H
#define DATA_TABLE_RECIPE_H

#include "data/dataset.h"

/* Taken off each piece, so that it runs from -0.5 to 0.5. */
#define PIECE_CENTRE 0.5F

typedef enum {
    FEATURE_NUMBER,   /* standardised, and then how far it reaches into each piece */
    FEATURE_ONE_HOT,  /* a channel for each category */
    FEATURE_EMBEDDED, /* an id in the input of categories, and no channel */
    FEATURE_CYCLE,    /* a channel for each month or weekday */
} FeatureKind;

/* As Python counts them, so Monday is 0. */
typedef enum {
    DATE_NONE = -1,
    DATE_YEAR,
    DATE_MONTH,
    DATE_DAY,
    DATE_WEEKDAY,
    DATE_HOUR,
    DATE_PROGRESS, /* days since EPOCH_YEAR began, as if all months were the longest */
    DATE_PART_COUNT,
} DatePart;

enum {
    EPOCH_YEAR = 1970,
    MONTHS = 12,
    LONGEST_MONTH = 31,
    WEEKDAYS = 7,
};

extern const char *const date_part_names[];

/* What a cell holds where it has no value, in any letter case; ends with NULL. */
extern const char *const missing_spellings[];

/* A view of one of a recipe's features. */
typedef struct {
    const char *name; /* of its column */
    FeatureKind kind;
    DatePart part;
    Range cycle;              /* the values of a month or weekday */
    const json_t *categories; /* NULL for any other kind */
    bool numbered;            /* the categories are numbers */
    bool is_flagged;          /* an empty cell has a last channel, or a last id, of its own */
    double mean;
    double deviation;
    double limit;      /* of a standardised number's size; infinite if there is none */
    double log_offset; /* what is standardised is log(number + this); NaN if it is the number */
    const json_t *edges;
    int pieces; /* between those edges */
} Feature;

Feature feature_read(const json_t *stored);
int64_t feature_channels(const Feature *feature);
bool feature_is_plain(const Feature *feature); /* a column's number, only standardised */

/* Embedded features number their ids one after another, from 1; 0 is any rare or unseen category.
 */
int64_t feature_ids(const Feature *feature);

static inline double feature_edge(const Feature *feature, int index)
{
    return json_number_value(json_array_get(feature->edges, (size_t)index));
}

static inline float piece_value(double number, double low, double high)
{
    return (number <= low    ? 0
            : number >= high ? 1
                             : (float)((number - low) / (high - low))) -
           PIECE_CENTRE;
}

/* Of one row. With ids alone it still has one channel, of zeros. */
typedef struct {
    int64_t channels;
    int64_t embedded; /* features */
    int64_t ids;      /* with 0 */
} RowSize;

RowSize recipe_row_size(const json_t *recipe);

/* 0 for a NULL recipe. */
int recipe_target_count(const json_t *recipe);
json_t *recipe_target(const json_t *recipe, int index);

/* A new array of the features and then the targets. */
json_t *recipe_all_features(const json_t *recipe);

#endif
