#include "export/onnx_table.h"

#include "base/schema.h"
#include "export/onnx_features.h"

#include <float.h>

/* Of a deviation: rounding a number to float32 by more than this is worth a notice. */
#define TOLERABLE_ROUNDING 1e-3

/* A recipe's features, each with the tensor (B, 1) that it is made from. */
typedef struct {
    Feature *features;
    OnnxTensor *sources;
    int count;
} Sources;

static bool is_whole(const json_t *stored)
{
    Feature feature = feature_read(stored);
    return *feature.name && (feature.categories ? json_is_array(feature.categories)
                                                : isfinite(feature.mean) && feature.deviation > 0);
}

static bool has_rows_of(Shape shape, int64_t width, int64_t window)
{
    return window > 0 ? window == shape_rows(shape) && width == shape.channels
                      : width == shape_size(shape);
}

bool onnx_table_fits(const json_t *recipe, const Model *model)
{
    json_t *all = recipe_all_features(recipe);
    bool fits =
        model->binding.inputs[0] && recipe_target_count(recipe) == model->task.target.channels;
    for (size_t i = 0; i < json_array_size(all); i++) {
        fits &= is_whole(json_array_get(all, i));
    }
    json_decref(all);

    const Task *task = &model->task;
    RowSize size = recipe_row_size(recipe);
    int64_t window = record_integer(recipe, "window");
    bool ids_fit = size.embedded == 0
                       ? task->further_count == 0
                       : task->further_count == 1 && task->further->ids == size.ids &&
                             has_rows_of(task->further->shape, size.embedded, window);
    return fits && ids_fit && has_rows_of(task->input, size.channels, window);
}

/* ---- Inputs ---- */

static OnnxTensor add_column(Onnx *onnx, const Feature *feature, const Progress *progress)
{
    const char *name = feature->name;
    OnnxTensor input = onnx_add_input(onnx, name, feature->categories ? ONNX_STRING : ONNX_FLOAT,
                                      INTEGERS(ONNX_SAME, 1));
    if (!text_equal(input, name)) {
        progress_notice(progress, "column '%s' is the input '%s', since its own name is taken",
                        text_shown(name).text, text_shown(input).text);
    }
    double rounding = fabs(feature->mean) * FLT_EPSILON / 2;
    if (rounding > TOLERABLE_ROUNDING * feature->deviation) {
        progress_notice(progress,
                        "column '%s' has more digits than its float32 input holds, so answers may "
                        "differ from predict's",
                        text_shown(name).text);
    }
    return input;
}

/* Adds the inputs for the features of one column of dates. */
static void add_date(Onnx *onnx, const Sources *sources, Range run, const Progress *progress)
{
    static const char *const hints[DATE_PROGRESS] = {"", " (1 to 12)", " (1 to 31)",
                                                     " (0 for Monday to 6)", " (0 to 23)"};
    const char *name = sources->features[run.begin].name;
    bool is_needed[DATE_PART_COUNT] = {[DATE_YEAR] = true, [DATE_MONTH] = true, [DATE_DAY] = true};
    for (int64_t i = run.begin; i < run.end; i++) {
        is_needed[sources->features[i].part] = true;
    }
    OnnxTensor parts[DATE_PART_COUNT] = {0};
    Passage listed = {""};
    for (int part = 0; part < DATE_PROGRESS; part++) {
        if (is_needed[part]) {
            char *wanted = memory_format("%s_%s", name, date_part_names[part]);
            parts[part] = onnx_add_input(onnx, wanted, ONNX_FLOAT, INTEGERS(ONNX_SAME, 1));
            TEXT_APPEND(listed.text, "%s'%s'%s", part > 0 ? ", " : "", text_shown(parts[part]).text,
                        hints[part]);
            free(wanted);
        }
    }
    parts[DATE_PROGRESS] = onnx_date_progress(onnx, parts);
    for (int64_t i = run.begin; i < run.end; i++) {
        sources->sources[i] = parts[sources->features[i].part];
    }
    progress_notice(
        progress,
        "ONNX cannot parse the dates of column '%s', so their parts are inputs of their "
        "own, float32 with NaN for no date: %s",
        text_shown(name).text, listed.text);
}

/* Columns come before the parts of dates, and so keep their names. */
static void add_inputs(Onnx *onnx, const Sources *sources, const Progress *progress)
{
    const Feature *features = sources->features;
    for (int i = 0; i < sources->count; i++) {
        if (features[i].part == DATE_NONE) {
            sources->sources[i] = add_column(onnx, &features[i], progress);
        }
    }
    for (int begin = 0, end = 1; begin < sources->count; begin = end++) {
        if (features[begin].part == DATE_NONE) {
            continue;
        }
        while (end < sources->count && features[end].part != DATE_NONE &&
               text_equal(features[end].name, features[begin].name)) {
            end++;
        }
        add_date(onnx, sources, (Range){begin, end}, progress);
    }
}

/* ---- Rows ---- */

static OnnxTensor encode_channels(Onnx *onnx, const Sources *sources)
{
    const Feature *features = sources->features;
    OnnxTensor *parts = NULL;
    int part_count = 0;
    for (int begin = 0, end = 1; begin < sources->count; begin = end++) {
        bool is_plain = feature_is_plain(&features[begin]);
        while (is_plain && end < sources->count && feature_is_plain(&features[end])) {
            end++;
        }
        if (is_plain) {
            *APPEND(parts, part_count) = onnx_standardise_columns(
                onnx, features + begin, sources->sources + begin, end - begin);
        } else if (feature_channels(&features[begin]) > 0) {
            *APPEND(parts, part_count) =
                onnx_feature_channels(onnx, &features[begin], sources->sources[begin]);
        }
    }
    OnnxTensor rows = part_count > 0
                          ? onnx_concat(onnx, parts, part_count, 1)
                          : onnx_expand(onnx, onnx_number(onnx, 0), INTEGERS(ONNX_SAME, 1));
    free(parts);
    return rows;
}

static OnnxTensor encode_ids(Onnx *onnx, const Sources *sources)
{
    OnnxTensor *parts = NULL;
    int part_count = 0;
    int64_t next_id = 1;
    for (int i = 0; i < sources->count; i++) {
        const Feature *feature = &sources->features[i];
        if (feature->kind == FEATURE_EMBEDDED) {
            *APPEND(parts, part_count) =
                onnx_feature_id(onnx, feature, sources->sources[i], next_id);
            next_id += feature_ids(feature);
        }
    }
    OnnxTensor ids = onnx_concat(onnx, parts, part_count, 1);
    free(parts);
    return ids;
}

/* Each row's number, (B, 1). */
static OnnxTensor number_rows(Onnx *onnx)
{
    OnnxTensor zero = onnx_integer(onnx, 0);
    OnnxTensor count = onnx_gather(onnx, onnx_batch_size(onnx), 0, zero);
    OnnxTensor numbers = ONNX(onnx, "Range", zero, count, onnx_integer(onnx, 1));
    return ONNX(onnx, "Unsqueeze", numbers, onnx_list(onnx, INTEGERS(1)));
}

/* In a series, each row's sample is the `window` rows before it: (B, F) to (B, window, F). */
static OnnxTensor make_samples(Onnx *onnx, OnnxTensor rows, const Value *input, int64_t window)
{
    if (window <= 0) {
        bool is_shaped = input->shape.kind != SHAPE_VECTOR;
        return is_shaped ? onnx_reshape(onnx, rows, onnx_shape_of(input)) : rows;
    }
    OnnxTensor past = ONNX(onnx, "Add", number_rows(onnx), onnx_range(onnx, (Range){-window, 0}));
    return onnx_gather(onnx, rows, 0, ONNX(onnx, "Max", past, onnx_integer(onnx, 0)));
}

void onnx_table_encode(Onnx *onnx, const json_t *recipe, const Model *model,
                       const Progress *progress)
{
    const json_t *features = json_object_get(recipe, "features");
    size_t count = json_array_size(features);
    Sources sources = {memory_new(count, sizeof(Feature)), memory_new(count, sizeof(OnnxTensor)),
                       (int)count};
    for (size_t i = 0; i < count; i++) {
        sources.features[i] = feature_read(json_array_get(features, i));
    }
    add_inputs(onnx, &sources, progress);

    int64_t window = record_integer(recipe, "window");
    const Value *channels = model->binding.inputs[0];
    const Value *ids = model->task.further_count > 0 ? model->binding.inputs[1] : NULL;
    onnx_define(onnx, channels,
                make_samples(onnx, encode_channels(onnx, &sources), channels, window));
    if (ids) {
        onnx_define_whole(onnx, ids, make_samples(onnx, encode_ids(onnx, &sources), ids, window));
    }
    free(sources.features);
    free(sources.sources);
    if (window > 0) {
        progress_notice(progress,
                        "give the file a series' rows in time order, which it cannot sort; each is "
                        "predicted from the %lld before it, so that many first outputs are NaN",
                        (long long)window);
    }
}

OnnxTensor onnx_table_blank(Onnx *onnx, const json_t *recipe, OnnxTensor output)
{
    int64_t window = record_integer(recipe, "window");
    if (window <= 0) {
        return output;
    }
    OnnxTensor lacks_past = ONNX(onnx, "Less", number_rows(onnx), onnx_integer(onnx, window));
    return ONNX(onnx, "Where", lacks_past, onnx_number(onnx, NAN), output);
}
