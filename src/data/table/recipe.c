#include "data/table/recipe.h"

const char *const date_part_names[] = {"year", "month", "day", "weekday", "hour", "progress", NULL};
const char *const missing_spellings[] = {"", "na", "n/a", "nan", "null", "#n/a", "<na>", "?", NULL};

static FeatureKind kind_of(const json_t *stored, DatePart part)
{
    if (json_object_get(stored, "categories")) {
        return record_flag(stored, "embedded") ? FEATURE_EMBEDDED : FEATURE_ONE_HOT;
    }
    return part == DATE_MONTH || part == DATE_WEEKDAY ? FEATURE_CYCLE : FEATURE_NUMBER;
}

Feature feature_read(const json_t *stored)
{
    DatePart part = (DatePart)text_find_name(date_part_names, record_text(stored, "part"));
    const json_t *edges = json_object_get(stored, "edges");
    return (Feature){
        .name = record_text(stored, "name"),
        .kind = kind_of(stored, part),
        .part = part,
        .cycle = part == DATE_MONTH ? (Range){1, 1 + MONTHS} : (Range){0, WEEKDAYS},
        .categories = json_object_get(stored, "categories"),
        .numbered = record_flag(stored, "numbered"),
        .is_flagged = record_flag(stored, "flagged"),
        .mean = record_number(stored, "mean"),
        .deviation = record_number(stored, "std"),
        .limit = fmin(record_number(stored, "limit"), INFINITY),
        .log_offset = record_number(stored, "log_offset"),
        .edges = edges,
        .pieces = (int)larger((int64_t)json_array_size(edges) - 1, 0),
    };
}

int64_t feature_channels(const Feature *feature)
{
    switch (feature->kind) {
    case FEATURE_NUMBER:
        return 1 + feature->pieces + feature->is_flagged;
    case FEATURE_ONE_HOT:
        return (int64_t)json_array_size(feature->categories) + feature->is_flagged;
    case FEATURE_CYCLE:
        return feature->cycle.end - feature->cycle.begin;
    default:
        return 0;
    }
}

bool feature_is_plain(const Feature *feature)
{
    return feature->kind == FEATURE_NUMBER && feature->part == DATE_NONE &&
           feature_channels(feature) == 1 && isinf(feature->limit);
}

int64_t feature_ids(const Feature *feature)
{
    return feature->kind == FEATURE_EMBEDDED
               ? (int64_t)json_array_size(feature->categories) + feature->is_flagged
               : 0;
}

RowSize recipe_row_size(const json_t *recipe)
{
    const json_t *features = json_object_get(recipe, "features");
    RowSize size = {.ids = 1};
    for (size_t i = 0; i < json_array_size(features); i++) {
        Feature feature = feature_read(json_array_get(features, i));
        size.channels += feature_channels(&feature);
        size.embedded += feature.kind == FEATURE_EMBEDDED;
        size.ids += feature_ids(&feature);
    }
    size.channels = larger(size.channels, size.embedded > 0);
    return size;
}

int recipe_target_count(const json_t *recipe)
{
    const json_t *target = json_object_get(recipe, "target");
    return json_is_array(target) ? (int)json_array_size(target) : target != NULL;
}

json_t *recipe_target(const json_t *recipe, int index)
{
    json_t *target = json_object_get(recipe, "target");
    return json_is_array(target) ? json_array_get(target, (size_t)index) : target;
}

json_t *recipe_all_features(const json_t *recipe)
{
    json_t *all = json_array();
    json_array_extend(all, json_object_get(recipe, "features"));
    for (int i = 0; i < recipe_target_count(recipe); i++) {
        json_array_append(all, recipe_target(recipe, i));
    }
    return all;
}
