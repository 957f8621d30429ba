#include "export/onnx_table.h"

#include "base/memory.h"
#include "base/schema.h"

#include <ctype.h>
#include <float.h>

/* Of a deviation: rounding a number to float32 by more than this is worth a notice. */
#define TOLERABLE_ROUNDING 1e-3

static const json_t *categories_of(const json_t *features, int index)
{
    return json_object_get(json_array_get(features, (size_t)index), "categories");
}

/* How many inputs it makes; -1 if it is damaged. */
static int64_t width_of(const json_t *feature)
{
    const json_t *categories = json_object_get(feature, "categories");
    if (categories) {
        return json_is_array(categories) ? (int64_t)json_array_size(categories) : -1;
    }
    return isfinite(record_number(feature, "mean")) && record_number(feature, "std") > 0 ? 1 : -1;
}

bool onnx_table_fits(const json_t *recipe, const Value *input)
{
    const json_t *features = json_object_get(recipe, "features");
    bool is_whole = width_of(json_object_get(recipe, "target")) > 0;
    int64_t width = 0;
    for (size_t i = 0; i < json_array_size(features); i++) {
        const json_t *feature = json_array_get(features, i);
        is_whole &= width_of(feature) >= 0 && *record_text(feature, "name");
        width += width_of(feature);
    }
    int64_t window = record_integer(recipe, "window");
    Shape shape = input->shape;
    return is_whole && (window > 0 ? window == shape_rows(shape) && width == shape.channels
                                   : width == shape_size(shape));
}

static OnnxTensor add_column(Onnx *onnx, const json_t *feature, const Progress *progress)
{
    const char *name = record_text(feature, "name");
    bool is_text = json_object_get(feature, "categories") != NULL;
    OnnxTensor input =
        onnx_add_input(onnx, name, is_text ? ONNX_STRING : ONNX_FLOAT, INTEGERS(ONNX_SAME, 1));
    if (!text_equal(input, name)) {
        progress_notice(progress, "column '%s' is the input '%s', since its own name is taken",
                        text_shown(name).text, text_shown(input).text);
    }
    double rounding = fabs(record_number(feature, "mean")) * FLT_EPSILON / 2;
    if (rounding > TOLERABLE_ROUNDING * record_number(feature, "std")) {
        progress_notice(progress,
                        "column '%s' has more digits than its float32 input holds, so answers may "
                        "differ from predict's",
                        text_shown(name).text);
    }
    return input;
}

/* ---- Numbers ---- */

/* A run of columns at once. What float32 loses of a large mean is taken off after the scaling. A
 * cell that is not finite gets the mean. */
static OnnxTensor encode_numbers(Onnx *onnx, const json_t *features, const OnnxTensor *columns,
                                 Range run)
{
    int count = (int)(run.end - run.begin);
    float *means = memory_new(3 * (size_t)count, sizeof *means);
    float *deviations = means + count;
    float *remainders = deviations + count;
    for (int i = 0; i < count; i++) {
        const json_t *feature = json_array_get(features, (size_t)(run.begin + i));
        double mean = record_number(feature, "mean");
        means[i] = (float)mean;
        deviations[i] = (float)record_number(feature, "std");
        remainders[i] = (float)((mean - means[i]) / deviations[i]);
    }

    OnnxTensor raw = onnx_concat(onnx, columns + run.begin, count, 1);
    OnnxTensor x = ONNX(onnx, "Sub", raw, onnx_numbers(onnx, INTEGERS(count), means));
    x = ONNX(onnx, "Div", x, onnx_numbers(onnx, INTEGERS(count), deviations));
    x = ONNX(onnx, "Sub", x, onnx_numbers(onnx, INTEGERS(count), remainders));
    free(means);

    OnnxTensor size = ONNX(onnx, "Abs", raw);
    OnnxTensor is_finite = ONNX(onnx, "Less", size, onnx_number(onnx, INFINITY));
    return ONNX(onnx, "Where", is_finite, x, onnx_number(onnx, 0));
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

/* As categories_find(): the exact word, or else any letter case. An unknown one gives zeros. */
static OnnxTensor encode_categories(Onnx *onnx, const json_t *categories, OnnxTensor column)
{
    OnnxTensor exact = look_up(onnx, column, categories, false);
    OnnxTensor alike = look_up(onnx, lower_case(onnx, column), categories, true);
    OnnxTensor is_unknown = ONNX(onnx, "Less", exact, onnx_integer(onnx, 0));
    OnnxTensor position = ONNX(onnx, "Where", is_unknown, alike, exact);

    OnnxTensor positions = onnx_range(onnx, (Range){0, (int64_t)json_array_size(categories)});
    return onnx_cast(onnx, ONNX(onnx, "Equal", position, positions), ONNX_FLOAT);
}

/* ---- Rows ---- */

static OnnxTensor encode_rows(Onnx *onnx, const json_t *features, const OnnxTensor *columns)
{
    int count = (int)json_array_size(features);
    OnnxTensor *parts = NULL;
    int part_count = 0;
    for (int begin = 0, end = 1; begin < count; begin = end++) {
        const json_t *categories = categories_of(features, begin);
        while (!categories && end < count && !categories_of(features, end)) {
            end++;
        }
        if (!categories) {
            *APPEND(parts, part_count) =
                encode_numbers(onnx, features, columns, (Range){begin, end});
        } else if (json_array_size(categories) > 0) {
            *APPEND(parts, part_count) = encode_categories(onnx, categories, columns[begin]);
        }
    }
    OnnxTensor rows = onnx_concat(onnx, parts, part_count, 1);
    free(parts);
    return rows;
}

/* Each row's sample is the `window` rows before it: (B, F) to (B, window, F). */
static OnnxTable make_windows(Onnx *onnx, OnnxTensor rows, int64_t window)
{
    OnnxTensor zero = onnx_integer(onnx, 0);
    OnnxTensor one = onnx_integer(onnx, 1);
    OnnxTensor count = onnx_gather(onnx, onnx_batch_size(onnx), 0, zero);
    OnnxTensor numbers = ONNX(onnx, "Range", zero, count, one);
    numbers = ONNX(onnx, "Unsqueeze", numbers, onnx_list(onnx, INTEGERS(1)));

    OnnxTensor lags = onnx_range(onnx, (Range){-window, 0});
    OnnxTensor past = ONNX(onnx, "Max", ONNX(onnx, "Add", numbers, lags), zero);
    OnnxTensor samples = onnx_gather(onnx, rows, 0, past);
    return (OnnxTable){samples, ONNX(onnx, "Less", numbers, onnx_integer(onnx, window))};
}

OnnxTable onnx_table_encode(Onnx *onnx, const json_t *recipe, const Value *input,
                            const Progress *progress)
{
    const json_t *features = json_object_get(recipe, "features");
    OnnxTensor *columns = memory_new(json_array_size(features), sizeof *columns);
    for (size_t i = 0; i < json_array_size(features); i++) {
        columns[i] = add_column(onnx, json_array_get(features, i), progress);
    }
    OnnxTensor rows = encode_rows(onnx, features, columns);
    free(columns);

    int64_t window = record_integer(recipe, "window");
    if (window <= 0) {
        bool is_shaped = input->shape.kind != SHAPE_VECTOR;
        return (OnnxTable){is_shaped ? onnx_reshape(onnx, rows, onnx_shape_of(input)) : rows, NULL};
    }
    progress_notice(progress,
                    "give the file a series' rows in time order, which it cannot sort; each is "
                    "predicted from the %lld before it, so that many first outputs are NaN",
                    (long long)window);
    return make_windows(onnx, rows, window);
}

OnnxTensor onnx_table_blank(Onnx *onnx, OnnxTable table, OnnxTensor output)
{
    return table.lacks_past ? ONNX(onnx, "Where", table.lacks_past, onnx_number(onnx, NAN), output)
                            : output;
}
