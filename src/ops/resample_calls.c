/* PyTorch's interpolation, adaptive pooling and padding. */
#include "ops/op_file.h"

#include <string.h>

enum {
    FIRST_SPATIAL_AXIS = 2
};

static ResampledAxis *axis_at(Resampling *resampling, int index)
{
    return index == 0 ? &resampling->down : &resampling->across;
}

static int count_spatial_axes(const View *view)
{
    return (int)clamped(view->rank - FIRST_SPATIAL_AXIS, 0, 2);
}

static View resampled(Call *call, const OpType *op, View view, Resampling resampling)
{
    resampling.across.size = view.rank == 4 ? resampling.across.size : 1;
    Node node = {op, .attributes.resampling = resampling,
                 .inputs = {compose_image(call->composer, view)}};
    return image_result(&view, compose_node(call->composer, node));
}

/* ---- Interpolation ---- */

/* 0 if it is given only a size. */
static double scale_factor(Call *call, int index)
{
    const Argument *factors = call_argument(call, "scale_factors");
    if (factors && index < factors->count) {
        return factors->items[index].number;
    }
    return call_number(call, "scales", call_number(call, index == 0 ? "scales_h" : "scales_w", 0));
}

static void interpolate(Call *call)
{
    View view = call_tensor(call, "self");
    Resampling resampling = {(ResampleMode)call->variant,
                             .aligns_corners = call_integer(call, "align_corners", false)};
    for (int i = 0; i < count_spatial_axes(&view); i++) {
        ResampledAxis *axis = axis_at(&resampling, i);
        axis->factor = scale_factor(call, i);
        double scaled = axis->factor * (double)view_size(&view, FIRST_SPATIAL_AXIS + i).size;
        axis->size = call_entry(call, "output_size", i, (int)fmin(fmax(scaled, 0), MAX_IDS));
    }
    call_return(call, resampled(call, &op_resample, view, resampling));
}

/* ---- Adaptive pooling ---- */

/* Over all of an image it is a reduction, which takes any layout. The places of maxima are not
 * given. */
static void pool_adaptively(Call *call)
{
    bool takes_maximum = call->variant;
    View view = call_tensor(call, "self");
    int count = strstr(call->name, "1d") ? 1 : 2;
    int first = call_axis(call, "", -count, view.rank);
    Resampling resampling = {.mode = RESAMPLE_AVERAGE};
    bool changes_nothing = true;
    bool is_global = true;
    for (int i = 0; i < count; i++) {
        int size = axis_at(&resampling, i)->size = call_entry(call, "output_size", i, 1);
        changes_nothing &= size == view_size(&view, first + i).size;
        is_global &= size == 1;
    }
    unsigned axes = ((1U << count) - 1) << first;
    if (is_global) {
        view = compose_reduce(call->composer, view, axes,
                              takes_maximum ? REDUCTION_FIRST_MAX : REDUCTION_MEAN);
    } else if (first != FIRST_SPATIAL_AXIS) {
        call_fail(call, "takes a batch and channels before its other axes");
    } else if (!changes_nothing) {
        view =
            resampled(call, takes_maximum ? &op_adaptive_maxpool : &op_resample, view, resampling);
    }
    call_return(call, view);
    call_refuse_second_result(call);
}

/* ---- Padding ---- */

static View padded_by_joining(Call *call, View view, int axis, Range amounts, View fill)
{
    Sizes sizes = view_sizes(&view);
    int64_t start = larger(-amounts.begin, 0);
    Slice kept = {start, sizes.axes[axis].size - start + smaller(amounts.end, 0), 1};
    View parts[3];
    int count = 0;
    sizes.axes[axis].size = amounts.begin;
    if (amounts.begin > 0) {
        parts[count++] = compose_expand(call->composer, fill, sizes);
    }
    parts[count++] = compose_slice(call->composer, view, axis, kept);
    sizes.axes[axis].size = amounts.end;
    if (amounts.end > 0) {
        parts[count++] = compose_expand(call->composer, fill, sizes);
    }
    return compose_concat(call->composer, parts, count, axis);
}

/* The amounts come in pairs, from the last axis back. */
static Range padding_of(Call *call, const Sizes *amounts, int rank, int axis)
{
    int first = 2 * (rank - 1 - axis);
    if (first + 1 >= amounts->rank) {
        return (Range){0, 0};
    }
    Range range = {amounts->axes[first].size, amounts->axes[first + 1].size};
    if (larger(range.begin, range.end) > MAX_IDS || smaller(range.begin, range.end) < -MAX_IDS) {
        call_fail(call, "pads by more than %s", text_count(MAX_IDS).text);
        return (Range){0, 0};
    }
    return range;
}

static void pad(Call *call)
{
    static const char *const modes[] = {"constant", "reflect", "replicate", "circular", NULL};
    View view = call_tensor(call, "self");
    Sizes amounts = call_sizes(call, call_has(call, "padding") ? "padding" : "pad");
    int named = text_find_name(modes, call_text(call, "mode", ""));
    Resampling resampling = {
        (ResampleMode)(named >= 0 ? RESAMPLE_PAD_CONSTANT + named : call->variant),
        .fill = (float)call_number(call, "value", 0)};
    unsigned padded_axes = 0;
    for (int axis = 0; axis < view.rank; axis++) {
        Range range = padding_of(call, &amounts, view.rank, axis);
        padded_axes |= (unsigned)(range.begin != 0 || range.end != 0) << axis;
        if (axis >= FIRST_SPATIAL_AXIS && axis < MAX_RANK) {
            int64_t size = view_size(&view, axis).size + range.begin + range.end;
            *axis_at(&resampling, axis - FIRST_SPATIAL_AXIS) =
                (ResampledAxis){(int)size, .before = (int)range.begin};
        }
    }
    bool is_image = (view.rank == 3 || view.rank == 4) &&
                    padded_axes % (1U << FIRST_SPATIAL_AXIS) == 0 &&
                    dimension_equal(view_size(&view, 0), (Dimension){1, true});
    bool is_constant = resampling.mode == RESAMPLE_PAD_CONSTANT;
    if (padded_axes && is_image &&
        (!is_constant || view_memory_order(&view).axes[view.rank - 1] == 1)) {
        call_return(call, resampled(call, &op_resample, view, resampling));
        return;
    }
    if (padded_axes && !is_constant) {
        call_fail(call,
                  "is supported, in this mode, along the axes after the batch and the channels");
    }
    for (int axis = 0; axis < view.rank; axis++) {
        if (padded_axes >> axis & 1) {
            view = padded_by_joining(call, view, axis, padding_of(call, &amounts, view.rank, axis),
                                     view_of_constant(resampling.fill));
        }
    }
    call_return(call, view);
}

const AtenSpelling resample_calls[] = {
    {"upsample_nearest1d", interpolate, RESAMPLE_NEAREST},
    {"upsample_nearest2d", interpolate, RESAMPLE_NEAREST},
    {"_upsample_nearest_exact1d", interpolate, RESAMPLE_NEAREST_EXACT},
    {"_upsample_nearest_exact2d", interpolate, RESAMPLE_NEAREST_EXACT},
    {"upsample_linear1d", interpolate, RESAMPLE_LINEAR},
    {"upsample_bilinear2d", interpolate, RESAMPLE_LINEAR},
    {"upsample_bicubic2d", interpolate, RESAMPLE_CUBIC},
    {"adaptive_avg_pool1d", pool_adaptively, false},
    {"adaptive_avg_pool2d", pool_adaptively, false},
    {"_adaptive_avg_pool2d", pool_adaptively, false},
    {"adaptive_max_pool1d", pool_adaptively, true},
    {"adaptive_max_pool2d", pool_adaptively, true},
    {"pad", pad, RESAMPLE_PAD_CONSTANT},
    {"constant_pad_nd", pad, RESAMPLE_PAD_CONSTANT},
    {"reflection_pad1d", pad, RESAMPLE_PAD_REFLECT},
    {"reflection_pad2d", pad, RESAMPLE_PAD_REFLECT},
    {"replication_pad1d", pad, RESAMPLE_PAD_REPLICATE},
    {"replication_pad2d", pad, RESAMPLE_PAD_REPLICATE},
    {0},
};
