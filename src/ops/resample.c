/* Maps an image (B, C, H, W) linearly along its height and its width, or a sequence (B, T, C) along
 * its time, by the attribute `resampling`. Its `down` is for the height or the time, and `across`
 * for the width; for a sequence that is {.size = 1}. Each has the result's `size`, and by `mode`:
 *
 * - Nearest, nearest-exact, linear and cubic are torch.nn.functional.interpolate without
 *   antialiasing. `factor` is the scale factor that ATen's upsample ops are given, or 0 if they
 * have only a size. `aligns_corners` is for linear and cubic alone.
 * - Average is adaptive average pooling.
 * - The paddings are torch.nn.functional.pad, with `before` at the top or the left and the rest of
 *   `size` after. Either amount may be negative. The constant is `fill`. */
#include "base/memory.h"
#include "ops/resample_file.h"

static const char *const mode_words[] = {
    "nearest",  "nearest-exact", "linear",    "cubic",    "average",
    "constant", "reflect",       "replicate", "circular",
};

AxisMap op_resample_down(const Node *node)
{
    const Resampling *how = &node->attributes.resampling;
    return (AxisMap){how->mode, how->aligns_corners, node_operand(node, 0)->shape.height,
                     how->down};
}

AxisMap op_resample_across(const Node *node)
{
    const Resampling *how = &node->attributes.resampling;
    return (AxisMap){how->mode, how->aligns_corners, node_operand(node, 0)->shape.width,
                     how->across};
}

/* What the padding needs and does not have; or NULL. */
static const char *lack_of_padding(AxisMap map)
{
    int64_t before = map.axis.before;
    int64_t after = map.axis.size - before - map.inputs;
    int64_t kept = map.inputs + smaller(before, 0) + smaller(after, 0);
    if (kept < (map.mode == RESAMPLE_PAD_CONSTANT ? 0 : 1)) {
        return "sides longer than what is cut from them";
    }
    if (map.mode == RESAMPLE_PAD_REFLECT && larger(before, after) >= map.inputs) {
        return "sides longer than the padding that reflects them";
    }
    if (map.mode == RESAMPLE_PAD_CIRCULAR && larger(before, after) > kept) {
        return "sides at least as long as the padding that wraps them around";
    }
    return NULL;
}

static const char *lack_of_axis(AxisMap map)
{
    if (map.mode < RESAMPLE_NEAREST || map.mode > RESAMPLE_PAD_CIRCULAR) {
        return "a known mode";
    }
    if (map.aligns_corners && map.mode != RESAMPLE_LINEAR && map.mode != RESAMPLE_CUBIC) {
        return "aligned corners only in linear and cubic interpolation";
    }
    double factor = map.axis.factor;
    if (factor != 0 && !(factor >= 1.0 / MAX_RESAMPLED_SIDE && factor <= MAX_RESAMPLED_SIDE)) {
        return "a positive scale factor that leaves a side of possible length";
    }
    return resample_mode_pads(map.mode) ? lack_of_padding(map) : NULL;
}

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    if (!infer_resized(node, outputs, misfit)) {
        return 0;
    }
    const char *lack = lack_of_axis(op_resample_down(node));
    lack = lack ? lack : lack_of_axis(op_resample_across(node));
    if (lack) {
        TEXT_COPY(misfit->wanted.text, lack);
    }
    return lack ? 0 : 1;
}

static void differentiate(Tape *tape, const Node *node)
{
    (void)node;
    tape_derive(tape, (Derivative){PASS_BACKWARD, .of = {0, 1}});
}

static void describe(const Node *node, Phrase *problem)
{
    const Resampling *how = &node->attributes.resampling;
    TEXT_APPEND(problem->text, ", %s%s", mode_words[how->mode],
                how->aligns_corners ? ", corners aligned" : "");
    if (resample_mode_pads(how->mode)) {
        TEXT_APPEND(problem->text, " from %d, %d", -how->down.before, -how->across.before);
    }
    if (how->fill != 0) {
        TEXT_APPEND(problem->text, ", value %g", how->fill);
    }
    if (how->down.factor > 0 || how->across.factor > 0) {
        TEXT_APPEND(problem->text, ", scale %gx%g", how->down.factor, how->across.factor);
    }
}

/* About how many terms one result has along an axis. */
static int64_t terms_along(AxisMap map, Pass pass)
{
    int64_t taps = larger(axis_tap_count(&map, 0), 1);
    return pass == PASS_FORWARD ? taps : taps * (divide_up(map.axis.size, map.inputs) + 1);
}

static int64_t terms_of(const Node *node, Pass pass)
{
    return terms_along(op_resample_down(node), pass) * terms_along(op_resample_across(node), pass);
}

static double flops(const Node *node)
{
    return (double)(2 * terms_of(node, PASS_FORWARD) - 1) * flops_for_each_output(node);
}

/* Goes through the terms of one element of the forward pass's result. */
static void apply_to_element(const Node *node, int64_t element, const double *source,
                             double *result)
{
    AxisMap down = op_resample_down(node);
    AxisMap across = op_resample_across(node);
    Element output = element_at(node_result(node, 0)->shape, element);
    int height = axis_tap_count(&down, output.y);
    int width = axis_tap_count(&across, output.x);
    if (node->pass == PASS_FORWARD && (height == 0 || width == 0)) {
        result[element] = node->attributes.resampling.fill;
    }
    for (int i = 0; i < height; i++) {
        Tap y = axis_tap(&down, output.y, i);
        for (int j = 0; j < width; j++) {
            Tap x = axis_tap(&across, output.x, j);
            int64_t input =
                element_index(node_operand(node, 0)->shape,
                              (Element){output.sample, y.position, x.position, output.channel});
            if (node->pass == PASS_FORWARD) {
                result[element] += source[input] * y.weight * x.weight;
            } else {
                result[input] += source[element] * y.weight * x.weight;
            }
        }
    }
}

static void apply(Interpreter *interpreter, const Node *node)
{
    for (int64_t i = 0; i < count_of(interpreter, node_result(node, 0)); i++) {
        apply_to_element(node, i, array_of(interpreter, node->inputs[0]),
                         array_of(interpreter, node->outputs[0]));
    }
}

static bool apply_resampling(Builder *builder, const LayerSpec *spec, Resampling resampling)
{
    Node node = {&op_resample, .attributes.resampling = resampling, .inputs = {spec->sources[0]}};
    return builder_apply(builder, spec, node);
}

static bool spec_mode(Builder *builder, const LayerSpec *spec, const char *const *names, int *mode)
{
    const YamlNode *node = NULL;
    return spec_option(builder, spec, "mode", &node) &&
           yaml_choice(node, "mode", names, mode, builder->error);
}

static bool scale_axis(Builder *builder, const YamlNode *factor, int inputs, ResampledAxis *axis)
{
    const double most = 4096;
    if (!yaml_number(factor, "scale", 1 / most, most, &axis->factor, builder->error)) {
        return false;
    }
    axis->size = factor ? (int)fmin(floor(inputs * axis->factor), MAX_RESAMPLED_SIDE + 1) : inputs;
    return true;
}

static bool spec_scale_or_size(Builder *builder, const LayerSpec *spec, Resampling *how)
{
    const YamlNode *size = NULL;
    const YamlNode *factors[2] = {0};
    if (!spec_option(builder, spec, "size", &size) ||
        !spec_items(builder, spec, "scale", spec_spatial_axes(spec), factors)) {
        return false;
    }
    if (!size == !factors[0]) {
        return yaml_error(builder->error, spec->node,
                          "layer '%s' (%s) needs either 'scale' or 'size'", spec->name, spec->type);
    }
    Shape source = spec->sources[0]->shape;
    return size ? spec_size(builder, spec, how)
                : scale_axis(builder, factors[0], source.height, &how->down) &&
                      scale_axis(builder, factors[1], source.width, &how->across);
}

static bool build_upsample(Builder *builder, const LayerSpec *spec)
{
    static const char *const names[] = {"nearest",  "nearest-exact", "linear",
                                        "bilinear", "bicubic",       NULL};
    static const ResampleMode modes[] = {RESAMPLE_NEAREST, RESAMPLE_NEAREST_EXACT, RESAMPLE_LINEAR,
                                         RESAMPLE_LINEAR, RESAMPLE_CUBIC};
    Resampling how = {0};
    int choice = 0;
    if (!spec_mode(builder, spec, names, &choice) || !spec_scale_or_size(builder, spec, &how) ||
        !spec_switch(builder, spec, "align_corners", &how.aligns_corners)) {
        return false;
    }
    how.mode = modes[choice];
    return apply_resampling(builder, spec, how);
}

/* `amounts` are for before and after. */
static bool pad_axis(Builder *builder, const YamlNode *const *amounts, int inputs,
                     ResampledAxis *axis)
{
    int after = 0;
    Error *error = builder->error;
    if (!yaml_integer(amounts[0], "padding", -MAX_WIDTH, MAX_WIDTH, &axis->before, error) ||
        !yaml_integer(amounts[1], "padding", -MAX_WIDTH, MAX_WIDTH, &after, error)) {
        return false;
    }
    axis->size = axis->before + inputs + after;
    return true;
}

/* The amounts are in PyTorch's order, which starts at the last axis. */
static bool spec_padding(Builder *builder, const LayerSpec *spec, Resampling *how)
{
    Shape source = spec->sources[0]->shape;
    int count = 2 * spec_spatial_axes(spec);
    const YamlNode *amounts[4] = {0}; /* left, right, top, bottom */
    if (!spec_items(builder, spec, "padding", count, amounts + COUNT_OF(amounts) - count)) {
        return false;
    }
    if (!amounts[2]) {
        return yaml_error(builder->error, spec->node, "layer '%s' (%s) needs 'padding'", spec->name,
                          spec->type);
    }
    return pad_axis(builder, amounts, source.width, &how->across) &&
           pad_axis(builder, amounts + 2, source.height, &how->down);
}

static bool build_pad(Builder *builder, const LayerSpec *spec)
{
    static const char *const names[] = {"constant", "reflect", "replicate", "circular", NULL};
    Resampling how = {0};
    int choice = 0;
    double fill = 0;
    if (!spec_mode(builder, spec, names, &choice) || !spec_padding(builder, spec, &how) ||
        !spec_number(builder, spec, "value", -1e30, 1e30, &fill)) {
        return false;
    }
    how.mode = (ResampleMode)(RESAMPLE_PAD_CONSTANT + choice);
    how.fill = (float)fill;
    if (fill != 0 && how.mode != RESAMPLE_PAD_CONSTANT) {
        return yaml_error(builder->error, spec->node,
                          "layer '%s' (%s) can have a 'value' only in mode constant", spec->name,
                          spec->type);
    }
    return apply_resampling(builder, spec, how);
}

static bool build_average(Builder *builder, const LayerSpec *spec)
{
    Resampling how = {.mode = RESAMPLE_AVERAGE};
    return spec_size(builder, spec, &how) && apply_resampling(builder, spec, how);
}

static const Spelling spellings[] = {
    {"upsample", OPTIONS("scale", "size", "mode", "align_corners"), build_upsample,
     .yields_to_blocks = true},
    {"pad", OPTIONS("padding", "mode", "value"), build_pad, .yields_to_blocks = true},
    {"adaptive_avgpool", OPTIONS("size"), build_average, .yields_to_blocks = true},
    {0},
};

static Rounding rounding(const Node *node, int batch)
{
    (void)batch;
    return (Rounding){terms_of(node, node->pass), 1};
}

/* ---- ONNX ---- */

/* Elsewhere, runtimes round positions otherwise than PyTorch does. */
static bool is_like_onnx_resize(const AxisMap *map)
{
    bool is_exact = map->axis.factor == 0 || map->axis.factor * map->inputs == map->axis.size;
    int ratio = map->axis.size / map->inputs;
    bool doubles = map->axis.size % map->inputs == 0 && (ratio & (ratio - 1)) == 0;
    return is_exact && (map->mode == RESAMPLE_LINEAR || (map->mode == RESAMPLE_NEAREST && doubles));
}

static OnnxTensor onnx_resize(Onnx *onnx, const Node *node, OnnxTensor x)
{
    const Resampling *resampling = &node->attributes.resampling;
    bool is_linear = resampling->mode == RESAMPLE_LINEAR;
    const char *linear = resampling->aligns_corners ? "align_corners" : "half_pixel";
    OnnxTensor sizes = onnx_full_shape(onnx, onnx_shape_of(node->outputs[0]));
    OnnxTensor y = ONNX(onnx, "Resize", x, NULL, NULL, sizes);
    onnx_set_text(onnx, "mode", is_linear ? "linear" : "nearest");
    onnx_set_text(onnx, "coordinate_transformation_mode", is_linear ? linear : "asymmetric");
    onnx_set_text(onnx, "nearest_mode", "floor");
    return y;
}

static OnnxTensor onnx_fill(Onnx *onnx, const Node *node, OnnxTensor x, int axis,
                            const AxisMap *map)
{
    int before = map->axis.before;
    int after = map->axis.size - before - map->inputs;
    if (before > 0 || after > 0) {
        x = onnx_pad(onnx, x, node->inputs[0], axis, (int)larger(before, 0), (int)larger(after, 0),
                     node->attributes.resampling.fill);
    }
    int64_t first = larger(-before, 0);
    return before < 0 || after < 0
               ? onnx_slice(onnx, x, axis, (Range){first, first + map->axis.size})
               : x;
}

/* Gathers each position's taps and sums them by their weights. Missing taps weigh nothing. */
static OnnxTensor onnx_sum_taps(Onnx *onnx, const Value *source, OnnxTensor x, int axis,
                                const AxisMap *map)
{
    int size = map->axis.size;
    int64_t taps = 1;
    for (int position = 0; position < size; position++) {
        taps = larger(taps, axis_tap_count(map, position));
    }
    int64_t *positions = memory_new((size_t)(size * taps), sizeof *positions);
    float *weights = memory_new((size_t)(size * taps), sizeof *weights);
    for (int position = 0; position < size; position++) {
        for (int i = 0; i < axis_tap_count(map, position); i++) {
            Tap tap = axis_tap(map, position, i);
            positions[position * taps + i] = tap.position;
            weights[position * taps + i] = tap.weight;
        }
    }

    Integers shape = taps > 1 ? INTEGERS(size, taps) : INTEGERS(size);
    x = onnx_gather(onnx, x, axis, onnx_indices(onnx, shape, positions));
    if (taps > 1) {
        Integers over_later_axes = axis + 1 < source->type.rank ? INTEGERS(size, taps, 1) : shape;
        x = ONNX(onnx, "Mul", x, onnx_numbers(onnx, over_later_axes, weights));
        x = onnx_reduce(onnx, "ReduceSum", x, INTEGERS(axis + 1));
        onnx_set_integer(onnx, "keepdims", false);
    }
    free(positions);
    free(weights);
    return x;
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    const Resampling *resampling = &node->attributes.resampling;
    const Value *source = node->inputs[0];
    const AxisMap maps[] = {
        {resampling->mode, resampling->aligns_corners, source->shape.height, resampling->down},
        {resampling->mode, resampling->aligns_corners, source->shape.width, resampling->across},
    };
    bool is_image = source->shape.kind == SHAPE_IMAGE;
    OnnxTensor x = onnx_operand(onnx, node, 0);
    if (is_image && is_like_onnx_resize(&maps[0]) && is_like_onnx_resize(&maps[1])) {
        return onnx_resize(onnx, node, x);
    }
    if (is_image && resampling->mode == RESAMPLE_AVERAGE &&
        shape_rows(node->outputs[0]->shape) == 1) {
        return ONNX(onnx, "GlobalAveragePool", x);
    }
    for (int i = 0; i < (is_image ? 2 : 1); i++) {
        int axis = onnx_down_axis(source) + i;
        x = resampling->mode == RESAMPLE_PAD_CONSTANT
                ? onnx_fill(onnx, node, x, axis, &maps[i])
                : onnx_sum_taps(onnx, source, x, axis, &maps[i]);
    }
    return x;
}

static const OpCase cases[] = {
    {"nearest", "{type: upsample, scale: 2}, {type: upsample, size: [5, 7], mode: nearest-exact}",
     IMAGE(4, 3, 19), .batch = 2},
    {"smooth",
     "{type: upsample, scale: [1.7, 2], mode: bilinear}, "
     "{type: upsample, size: [9, 4], mode: bicubic, align_corners: true}",
     IMAGE(4, 3, 5), .batch = 2},
    {"averages", "{type: adaptive_avgpool, size: [11, 9]}, {type: adaptive_avgpool, size: 1}",
     IMAGE(13, 7, 9), .batch = 2},
    {"padding",
     "{type: pad, padding: [2, -1, 0, 1], value: 0.5}, {type: pad, padding: [1, 3, -1, 2], mode: "
     "reflect}",
     IMAGE(3, 4, 17), .batch = 2},
    {"sequences",
     "{type: pad, padding: [3, 1], mode: circular}, {type: upsample, scale: 1.5, mode: linear}, "
     "{type: pad, padding: 2, mode: replicate}",
     SEQUENCE(5, 7), .batch = 3},
    {0},
};

const OpType op_resample = {
    .name = "resample",
    .infer = infer,
    .differentiate = differentiate,
    .describe = describe,
    .flops = flops,
    .reference = {apply, apply},
    .spellings = spellings,
    .rounding = rounding,
    .aten = resample_calls,
    .cases = cases,
    .onnx = onnx_spelling,
};
