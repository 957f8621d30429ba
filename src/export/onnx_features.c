#include "export/onnx_features.h"

#include <ctype.h>

/* ---- Numbers ---- */

static OnnxTensor is_finite(Onnx *onnx, OnnxTensor x)
{
    return ONNX(onnx, "Less", ONNX(onnx, "Abs", x), onnx_number(onnx, INFINITY));
}

static OnnxTensor clip(Onnx *onnx, OnnxTensor x, float low, float high)
{
    return ONNX(onnx, "Clip", x, onnx_number(onnx, low), onnx_number(onnx, high));
}

typedef struct {
    double start;
    double unit;
} Ruler;

/* (x - start) / unit for each. What float32 loses of a large start is taken off after the scaling.
 */
static OnnxTensor measure(Onnx *onnx, OnnxTensor x, const Ruler *rulers, int count)
{
    float *starts = memory_new(3 * (size_t)count, sizeof *starts);
    float *units = starts + count;
    float *remainders = units + count;
    for (int i = 0; i < count; i++) {
        starts[i] = (float)rulers[i].start;
        units[i] = (float)rulers[i].unit;
        remainders[i] = (float)((rulers[i].start - starts[i]) / units[i]);
    }
    x = ONNX(onnx, "Sub", x, onnx_numbers(onnx, INTEGERS(count), starts));
    x = ONNX(onnx, "Div", x, onnx_numbers(onnx, INTEGERS(count), units));
    x = ONNX(onnx, "Sub", x, onnx_numbers(onnx, INTEGERS(count), remainders));
    free(starts);
    return x;
}

/* A cell that is not finite gets the mean. */
OnnxTensor onnx_standardise_columns(Onnx *onnx, const Feature *features, const OnnxTensor *columns,
                                    int count)
{
    Ruler *rulers = memory_new((size_t)count, sizeof *rulers);
    for (int i = 0; i < count; i++) {
        rulers[i] = (Ruler){features[i].mean, features[i].deviation};
    }
    OnnxTensor raw = onnx_concat(onnx, columns, count, 1);
    OnnxTensor x = measure(onnx, raw, rulers, count);
    free(rulers);
    return ONNX(onnx, "Where", is_finite(onnx, raw), x, onnx_number(onnx, 0));
}

static OnnxTensor encode_pieces(Onnx *onnx, const Feature *feature, OnnxTensor column)
{
    int count = feature->pieces;
    Ruler *rulers = memory_new((size_t)count, sizeof *rulers);
    float *at_mean = memory_new((size_t)count, sizeof *at_mean);
    for (int i = 0; i < count; i++) {
        double low = feature_edge(feature, i);
        double high = feature_edge(feature, i + 1);
        rulers[i] = (Ruler){low, high - low};
        at_mean[i] = piece_value(feature->mean, low, high);
    }
    OnnxTensor x = clip(onnx, measure(onnx, column, rulers, count), 0, 1);
    x = onnx_with_number(onnx, "Sub", x, PIECE_CENTRE);
    x = ONNX(onnx, "Where", is_finite(onnx, column), x,
             onnx_numbers(onnx, INTEGERS(count), at_mean));
    free(at_mean);
    free(rulers);
    return x;
}

static OnnxTensor encode_number(Onnx *onnx, const Feature *feature, OnnxTensor column)
{
    float limit = (float)feature->limit;
    OnnxTensor parts[3] = {
        clip(onnx, onnx_standardise_columns(onnx, feature, &column, 1), -limit, limit)};
    int count = 1;
    if (feature->pieces > 0) {
        parts[count++] = encode_pieces(onnx, feature, column);
    }
    if (feature->is_flagged) {
        parts[count++] = onnx_cast(onnx, ONNX(onnx, "Not", is_finite(onnx, column)), ONNX_FLOAT);
    }
    return onnx_concat(onnx, parts, count, 1);
}

/* As calendar_part(). */
OnnxTensor onnx_date_progress(Onnx *onnx, const OnnxTensor parts[DATE_PART_COUNT])
{
    OnnxTensor years = onnx_with_number(onnx, "Sub", parts[DATE_YEAR], EPOCH_YEAR);
    OnnxTensor months =
        ONNX(onnx, "Add", onnx_with_number(onnx, "Mul", years, MONTHS), parts[DATE_MONTH]);
    months = onnx_with_number(onnx, "Sub", months, 1);
    OnnxTensor days =
        ONNX(onnx, "Add", onnx_with_number(onnx, "Mul", months, LONGEST_MONTH), parts[DATE_DAY]);
    return onnx_with_number(onnx, "Sub", days, 1);
}

/* ---- Categories ---- */

static char *copy_in_lower_case(const char *text)
{
    char *copy = memory_copy_text(text);
    for (char *letter = copy; *letter; letter++) {
        *letter = isascii(*letter) ? (char)tolower(*letter) : *letter;
    }
    return copy;
}

/* The position of each word among the categories, or -1. Of two that are alike in lower case, the
 * first counts. */
static OnnxTensor look_up(Onnx *onnx, OnnxTensor words, const json_t *categories,
                          bool in_lower_case)
{
    size_t total = json_array_size(categories);
    const char **keys = memory_new(total, sizeof *keys);
    int64_t *positions = memory_new(total, sizeof *positions);
    json_t *seen = json_object();
    int count = 0;
    for (size_t i = 0; i < total; i++) {
        const char *name = text_or_empty(json_string_value(json_array_get(categories, i)));
        char *key = in_lower_case ? copy_in_lower_case(name) : memory_copy_text(name);
        if (!json_object_get(seen, key)) {
            json_object_set_new(seen, key, json_string(key));
            keys[count] = record_text(seen, key);
            positions[count++] = (int64_t)i;
        }
        free(key);
    }

    OnnxTensor found = ONNX(onnx, "LabelEncoder", words);
    onnx_use_ml_domain(onnx);
    onnx_set_texts(onnx, "keys_strings", keys, count);
    onnx_set_many_integers(onnx, "values_int64s", positions, count);
    onnx_set_integer(onnx, "default_int64", -1);
    json_decref(seen);
    free(positions);
    free(keys);
    return found;
}

static OnnxTensor lower_case(Onnx *onnx, OnnxTensor column)
{
    OnnxTensor words = onnx_reshape(onnx, column, INTEGERS(ONNX_REST));
    words = ONNX(onnx, "StringNormalizer", words);
    onnx_set_text(onnx, "case_change_action", "LOWER");
    onnx_set_text(onnx, "locale", "C"); /* which every machine has, and which changes only ASCII */
    return onnx_reshape(onnx, words, INTEGERS(ONNX_REST, 1));
}

/* As categories_find(): the exact word, or else any letter case. The spellings of an empty cell
 * come right after the categories. */
static OnnxTensor find_position(Onnx *onnx, const Feature *feature, OnnxTensor column)
{
    json_t *known = json_deep_copy(feature->categories);
    for (const char *const *spelling = missing_spellings; *spelling; spelling++) {
        json_array_append_new(known, json_string(*spelling));
    }
    OnnxTensor exact = look_up(onnx, column, known, false);
    OnnxTensor alike = look_up(onnx, lower_case(onnx, column), known, true);
    json_decref(known);
    OnnxTensor is_unknown = ONNX(onnx, "Less", exact, onnx_integer(onnx, 0));
    OnnxTensor position = ONNX(onnx, "Where", is_unknown, alike, exact);
    return ONNX(onnx, "Min", position,
                onnx_integer(onnx, (int64_t)json_array_size(feature->categories)));
}

/* Any value outside the range gives zeros. */
static OnnxTensor one_hot(Onnx *onnx, OnnxTensor x, Range range, OnnxElement element)
{
    OnnxTensor values = onnx_range(onnx, range);
    values = element == ONNX_INT64 ? values : onnx_cast(onnx, values, element);
    return onnx_cast(onnx, ONNX(onnx, "Equal", x, values), ONNX_FLOAT);
}

OnnxTensor onnx_feature_channels(Onnx *onnx, const Feature *feature, OnnxTensor column)
{
    switch (feature->kind) {
    case FEATURE_NUMBER:
        return encode_number(onnx, feature, column);
    case FEATURE_CYCLE:
        return one_hot(onnx, column, feature->cycle, ONNX_FLOAT);
    default:
        return one_hot(onnx, find_position(onnx, feature, column),
                       (Range){0, feature_channels(feature)}, ONNX_INT64);
    }
}

OnnxTensor onnx_feature_id(Onnx *onnx, const Feature *feature, OnnxTensor column, int64_t first_id)
{
    OnnxTensor position = find_position(onnx, feature, column);
    OnnxTensor has_id =
        ONNX(onnx, "And", ONNX(onnx, "Greater", position, onnx_integer(onnx, -1)),
             ONNX(onnx, "Less", position, onnx_integer(onnx, feature_ids(feature))));
    OnnxTensor id = ONNX(onnx, "Add", position, onnx_integer(onnx, first_id));
    return ONNX(onnx, "Where", has_id, id, onnx_integer(onnx, 0));
}
