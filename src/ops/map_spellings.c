/* The layer types that are maps: arithmetic, rearrangements and learned tensors. */
#include "ops/layer_views.h"
#include "ops/ops.h"

#include <float.h>
#include <stdlib.h>

/* ---- Arithmetic ---- */

#define DEFINE_COMBINATION(name, FUNCTION)                                                         \
    static bool build_##name(Builder *builder, const LayerSpec *spec)                              \
    {                                                                                              \
        return layer_combine(builder, spec, FUNCTION);                                             \
    }
DEFINE_COMBINATION(subtract, FUNCTION_SUBTRACT)
DEFINE_COMBINATION(multiply, FUNCTION_MULTIPLY)
DEFINE_COMBINATION(divide, FUNCTION_DIVIDE)
DEFINE_COMBINATION(maximum, FUNCTION_MAXIMUM)
DEFINE_COMBINATION(minimum, FUNCTION_MINIMUM)

static bool build_prelu(Builder *builder, const LayerSpec *spec)
{
    const Value *x = spec->sources[0];
    const YamlNode *given = NULL;
    int count = 1;
    double slope = 0.25;
    if (!spec_option(builder, spec, "num_parameters", &given)) {
        return false;
    }
    if (given && text_same_name(given->text, "auto")) {
        count = x->shape.channels;
    } else if (!spec_integer(builder, spec, "num_parameters", 1, MAX_WIDTH, &count)) {
        return false;
    }
    if (!spec_number(builder, spec, "init", -FLT_MAX, FLT_MAX, &slope)) {
        return false;
    }
    Node node = {&op_map, .attributes = {.function = FUNCTION_PRELU, .result = x->type},
                 .inputs = {x}};
    if (count != 1 && count != x->shape.channels) {
        Misfit misfit = {.remedy = "'num_parameters: auto' adapts"};
        TEXT_FORMAT(misfit.wanted.text, "%d channels or features", count);
        return builder_refuse(builder, spec, &node, &misfit);
    }
    node.inputs[1] = builder_parameter(builder, spec, "weight", STATE_PARAMETERS,
                                       (int64_t[]){count, 0}, (Fill){FILL_CONSTANT, (float)slope});
    node.attributes.loops = (Loops){2,
                                    {(int32_t)shape_rows(x->shape), x->shape.channels},
                                    {{0, {x->shape.channels, 1}}, {0, {0, count > 1}}}};
    return builder_apply(builder, spec, node);
}

/* ---- Rearrangements ---- */

static Node copy_to_vector(const Value *x, Loops loops)
{
    Type result = type_of_batch(SCALAR_ACTIVATION, shape_vector((int)loops_turns(&loops)));
    return (Node){&op_map, .attributes = {.loops = loops, .result = result}, .inputs = {x}};
}

Node op_map_flattening(const Value *x)
{
    int32_t rows = (int32_t)shape_rows(x->shape);
    int32_t channels = x->shape.channels;
    return copy_to_vector(x, x->shape.kind == SHAPE_IMAGE
                                 ? (Loops){2, {channels, rows}, {{0, {1, channels}}}}
                                 : (Loops){1, {rows * channels}, {{0, {1}}}});
}

Node op_map_time_step(const Value *x, int step)
{
    return copy_to_vector(x, (Loops){1, {x->shape.channels}, {{step * x->shape.channels, {1}}}});
}

static bool build_flatten(Builder *builder, const LayerSpec *spec)
{
    return builder_apply(builder, spec, op_map_flattening(spec->sources[0]));
}

static bool build_permute(Builder *builder, const LayerSpec *spec)
{
    View view = layer_view(builder, spec->sources[0]);
    Numbers axes;
    if (!layer_numbers(builder, spec, "axes", MAX_RANK, &axes)) {
        return false;
    }
    AxisOrder order = {{0}};
    unsigned seen = 0;
    for (int i = 0; i < axes.count; i++) {
        order.axes[i] = axes.items[i] < 0 ? axes.items[i] + view.rank : axes.items[i];
        seen |= order.axes[i] >= 0 && order.axes[i] < view.rank ? 1U << order.axes[i] : 0;
    }
    if (axes.count != view.rank || seen + 1 != 1U << view.rank || order.axes[0] != 0) {
        return yaml_error(builder->error, spec->node,
                          "layer '%s' (permute) needs 'axes' to list each of 0 to %d once, with 0, "
                          "the batch, first",
                          spec->name, view.rank - 1);
    }
    Composer composer = {.model = builder->model};
    return layer_conclude(builder, spec, &composer, view_permute(&view, order));
}

static bool build_reshape(Builder *builder, const LayerSpec *spec)
{
    View view = layer_view(builder, spec->sources[0]);
    Numbers shape;
    if (!layer_numbers(builder, spec, "shape", MAX_RANK - 1, &shape)) {
        return false;
    }
    Sizes sizes = {1 + shape.count, {view_size(&view, 0)}};
    int open = 0;
    for (int axis = 1; axis < sizes.rank; axis++) {
        int size = shape.items[axis - 1];
        if (size < 1 && (size != -1 || open > 0)) {
            return yaml_error(
                builder->error, spec->node,
                "layer '%s' (reshape) needs sizes above 0, of which one may be -1 for "
                "what is left",
                spec->name);
        }
        open = size == -1 ? axis : open;
        sizes.axes[axis].size = abs(size);
    }
    if (open > 0) {
        sizes.axes[open].size = larger(view_count(&view) / sizes_count(&sizes), 1);
    }
    Composer composer = {.model = builder->model};
    return layer_conclude(builder, spec, &composer, compose_reshape(&composer, view, sizes));
}

/* As Python's start:end:step, or with `index` one element. */
static bool read_range(Builder *builder, const LayerSpec *spec, int size, Slice *slice)
{
    const int most = MAX_TENSOR_ELEMENTS;
    int start = 0;
    int end = size;
    int step = 1;
    if (!spec_integer(builder, spec, "start", -most, most, &start) ||
        !spec_integer(builder, spec, "end", -most, most, &end) ||
        !spec_integer(builder, spec, "step", 1, most, &step) ||
        !spec_integer(builder, spec, "index", spec_node(spec, "index") ? -size : -most, size - 1,
                      &start)) {
        return false;
    }
    int64_t first = clamped(start < 0 ? start + size : start, 0, size);
    int64_t past =
        spec_node(spec, "index") ? first + 1 : clamped(end < 0 ? end + size : end, 0, size);
    *slice = (Slice){first, divide_up(larger(past - first, 0), step), step};
    return true;
}

static bool read_part(Builder *builder, const LayerSpec *spec, int size, Slice *slice)
{
    int parts = 0;
    int part = -1;
    if (!spec_integer(builder, spec, "parts", 1, MAX_WIDTH, &parts) ||
        !spec_integer(builder, spec, "part", 0, parts - 1, &part)) {
        return false;
    }
    *slice = (Slice){(int64_t)part * (size / parts), size / parts, 1};
    return size % parts == 0 ||
           yaml_error(builder->error, spec->node,
                      "layer '%s' (slice) cannot split an axis of %d into %d equal parts",
                      spec->name, size, parts);
}

static bool build_slice(Builder *builder, const LayerSpec *spec)
{
    bool splits = spec_node(spec, "parts") || spec_node(spec, "part");
    bool picks = spec_node(spec, "index");
    bool ranges = spec_node(spec, "start") || spec_node(spec, "end") || spec_node(spec, "step");
    if (splits + picks + ranges != 1) {
        return yaml_error(
            builder->error, spec->node,
            "layer '%s' (slice) needs just one of these: a range by 'start', 'end' or "
            "'step'; an 'index'; or 'parts' with a 'part'",
            spec->name);
    }
    View view = layer_view(builder, spec->sources[0]);
    Numbers axes;
    Slice slice;
    if (!layer_axes(builder, spec, view.rank, 1, &axes) ||
        !(splits ? read_part : read_range)(builder, spec, (int)view_size(&view, axes.items[0]).size,
                                           &slice)) {
        return false;
    }
    Composer composer = {.model = builder->model};
    view = compose_slice(&composer, view, axes.items[0], slice);
    return layer_conclude(builder, spec, &composer,
                          picks ? view_remove_axis(&view, axes.items[0]) : view);
}

/* ---- A learned tensor ---- */

static bool read_fill(Builder *builder, const LayerSpec *spec, Fill *fill)
{
    double value = 0;
    double deviation = 0;
    if (!spec_number(builder, spec, "value", -FLT_MAX, FLT_MAX, &value) ||
        !spec_number(builder, spec, "std", 0, FLT_MAX, &deviation)) {
        return false;
    }
    *fill =
        deviation > 0 ? (Fill){FILL_NORMAL, (float)deviation} : (Fill){FILL_CONSTANT, (float)value};
    return deviation == 0 || value == 0 ||
           yaml_error(builder->error, spec->node,
                      "layer '%s' (parameter) starts at a 'value' or with a 'std', not both",
                      spec->name);
}

/* Its weight has a first axis of 1, in the place of the batch. */
static bool build_parameter(Builder *builder, const LayerSpec *spec)
{
    const YamlNode *given = NULL;
    Sizes sizes;
    Fill fill;
    bool is_bare = false;
    if (!spec_option(builder, spec, "shape", &given) || !read_fill(builder, spec, &fill) ||
        !spec_switch(builder, spec, "bare", &is_bare)) {
        return false;
    }
    if (given && text_same_name(given->text, "auto")) {
        View like = view_of(spec->sources[0]);
        sizes = view_sizes(&like);
    } else {
        Numbers shape;
        if (!layer_numbers(builder, spec, "shape", MAX_RANK - 1, &shape)) {
            return false;
        }
        sizes = (Sizes){.rank = 1 + shape.count, .axes = {{1, false}}};
        for (int i = 0; i < shape.count; i++) {
            sizes.axes[1 + i].size = larger(shape.items[i], 0);
        }
    }
    if (sizes_count(&sizes) < 1 || sizes_count(&sizes) > MAX_TENSOR_ELEMENTS) {
        return yaml_error(builder->error, spec->node,
                          "layer '%s' (parameter) needs sizes above 0, and at most %s values",
                          spec->name, text_count(MAX_TENSOR_ELEMENTS).text);
    }
    int64_t dimensions[MAX_RANK + 1] = {0};
    for (int axis = 0; axis < sizes.rank; axis++) {
        dimensions[axis] = sizes.axes[axis].size;
    }
    const Value *weight = builder_parameter(builder, spec, is_bare ? "" : "weight",
                                            STATE_PARAMETERS, dimensions, fill);
    LayerSpec unfed = *spec;
    unfed.source_count = 0;
    Composer composer = {.model = builder->model};
    return !builder->has_failed && layer_conclude(builder, &unfed, &composer, view_of(weight));
}

const Spelling map_spellings[] = {
    {"flatten", .build = build_flatten},
    {"subtract", .build = build_subtract, .joins = true, .yields_to_blocks = true},
    {"multiply", .build = build_multiply, .joins = true, .yields_to_blocks = true},
    {"divide", .build = build_divide, .joins = true, .yields_to_blocks = true},
    {"maximum", .build = build_maximum, .joins = true, .yields_to_blocks = true},
    {"minimum", .build = build_minimum, .joins = true, .yields_to_blocks = true},
    {"prelu", OPTIONS("num_parameters", "init"), build_prelu, .yields_to_blocks = true},
    {"permute", OPTIONS("axes"), build_permute, .yields_to_blocks = true},
    {"reshape", OPTIONS("shape"), build_reshape, .yields_to_blocks = true},
    {"slice", OPTIONS("axis", "start", "end", "step", "index", "parts", "part"), build_slice,
     .yields_to_blocks = true},
    {"parameter", OPTIONS("shape", "value", "std", "bare"), build_parameter,
     .yields_to_blocks = true},
    {0},
};
