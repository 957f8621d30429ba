/* Joining tensors, and picking from them by others. */
#include "torch/calls.h"

#include "base/memory.h"
#include "ops/ops.h"

enum {
    MAX_PICKS = 32 /* of topk and scatter, each of which takes a pass */
};

/* ---- Joining ---- */

static bool are_like_weights(const View *parts, int count, int axis)
{
    bool are_alike = count > 1 && count <= MAX_OPERANDS && parts->rank < MAX_VIEW_RANK;
    for (const View *part = parts; are_alike && part < parts + count; part++) {
        are_alike = !view_has_samples(part) && view_batch_axis(part) < 0 &&
                    part->rank == parts->rank &&
                    view_size(part, axis).size == view_size(parts, axis).size;
    }
    return are_alike;
}

/* concat would give each sample a copy, in the run's precision. A table of angles must stay fp32,
 * and joined weights must stay a weight, so parts of one size are chosen among instead. */
static View joined_weights(Call *call, const View *parts, int count, int axis)
{
    View which = call_range(call, count);
    for (int i = axis; i < parts->rank; i++) {
        which = compose_insert_axis(call->composer, which, which.rank);
    }
    View joined = view_insert_axis(parts, axis);
    for (int i = 1; i < count; i++) {
        View is_earlier = compose_binary(call->composer, FUNCTION_LESS, which, view_of_number(i));
        joined =
            compose_where(call->composer, is_earlier, joined, view_insert_axis(&parts[i], axis));
    }
    return compose_merge(call->composer, joined, axis, 2);
}

static void join(Call *call)
{
    const Argument *tensors = call_argument(call, "tensors");
    if (!tensors || tensors->count == 0) {
        call_fail(call, "is given no tensors");
        return;
    }
    bool stacks = call->variant;
    View *parts = memory_new((size_t)tensors->count, sizeof *parts);
    int axis = call_axis(call, "dim", 0, item_tensor(call, tensors->items).rank + stacks);
    for (int i = 0; i < tensors->count; i++) {
        parts[i] = item_tensor(call, &tensors->items[i]);
        parts[i] = stacks ? compose_insert_axis(call->composer, parts[i], axis) : parts[i];
    }
    if (!call->composer->has_failed) {
        call_return(call, are_like_weights(parts, tensors->count, axis)
                              ? joined_weights(call, parts, tensors->count, axis)
                              : compose_concat(call->composer, parts, tensors->count, axis));
    }
    free(parts);
}

static void roll(Call *call)
{
    View view = call_tensor(call, "self");
    const Argument *axes = call_argument(call, "dims");
    Sizes shifts = call_sizes(call, "shifts");
    if (!axes || axes->count != shifts.rank) {
        call_fail(call, "needs an axis for each shift");
        return;
    }
    for (int i = 0; i < shifts.rank; i++) {
        int axis = item_axis(call, &axes->items[i], view.rank);
        int64_t size = view_size(&view, axis).size;
        int64_t shift = (shifts.axes[i].size % size + size) % size;
        if (shift > 0 || view_size(&view, axis).per_sample) {
            View parts[] = {
                compose_slice(call->composer, view, axis, (Slice){size - shift, shift, 1}),
                compose_slice(call->composer, view, axis, (Slice){0, size - shift, 1})};
            view = compose_concat(call->composer, parts, COUNT_OF(parts), axis);
        }
    }
    call_return(call, view);
}

/* Windows that overlap are no view here, so they are joined. */
static void unfold(Call *call)
{
    View view = call_tensor(call, "self");
    int axis = call_axis(call, "dimension", 0, view.rank);
    int64_t size = call_entry(call, "size", 0, 1);
    int64_t step = larger(call_entry(call, "step", 0, 1), 1);
    int64_t count = (view_size(&view, axis).size - size) / step + 1;
    if (count < 1 || count > MAX_ITEMS || view.rank == MAX_VIEW_RANK) {
        call_fail(call, "must give from 1 to %d windows, in at most %d axes", MAX_ITEMS,
                  MAX_VIEW_RANK);
        return;
    }
    View *windows = memory_new((size_t)count, sizeof *windows);
    for (int64_t i = 0; i < count; i++) {
        View window = compose_slice(call->composer, view, axis, (Slice){i * step, size, 1});
        windows[i] = view_insert_axis(&window, axis);
    }
    View joined = compose_concat(call->composer, windows, (int)count, axis);
    call_return(call, view_move_axis(&joined, axis + 1, view.rank));
    free(windows);
}

/* ---- Picking ---- */

static View wrapped(Call *call, View indices, int64_t size)
{
    View modulus = view_of_number((double)size);
    modulus.is_whole = true;
    return compose_binary(call->composer, FUNCTION_REMAINDER, indices, modulus);
}

/* The same, but any that is outside the table stays so, for the check of ids to find. */
static View as_ids(Call *call, View indices, int64_t rows)
{
    View size = view_of_number((double)rows);
    size.is_whole = true;
    View from_end = compose_binary(call->composer, FUNCTION_ADD, indices, size);
    View counts_back =
        compose_binary(call->composer, FUNCTION_EQUAL, wrapped(call, indices, rows), from_end);
    return compose_where(call->composer, counts_back, from_end, indices);
}

/* One more axis, at the end. */
static View one_hot_of(Call *call, View indices, int64_t classes)
{
    return compose_binary(call->composer, FUNCTION_EQUAL,
                          compose_insert_axis(call->composer, indices, indices.rank),
                          call_range(call, classes));
}

static void one_hot(Call *call)
{
    if (call_integer(call, "num_classes", -1) < 0) {
        call_fail(call, "needs num_classes, or its size would depend on the data");
    }
    call_return(call,
                one_hot_of(call, call_tensor(call, "self"), call_integer(call, "num_classes", 1)));
}

/* The elements at `indices` along an axis; the other axes are broadcast. */
static View picked(Call *call, View view, int axis, View indices)
{
    Dimension size = view_size(&view, axis);
    if (size.per_sample || indices.rank != view.rank) {
        call_fail(call, "picks out some of the batch's samples");
    }
    if (call->composer->has_failed) {
        return view;
    }
    View chosen = one_hot_of(call, wrapped(call, indices, size.size), size.size);
    view = compose_insert_axis(call->composer, view, view.rank);
    view = view_transpose(&view, axis, view.rank - 1);
    View zero = view_of_number(0);
    zero.is_whole = true;
    unsigned last = 1U << (view.rank - 1);
    View kept = compose_where(call->composer, chosen, view, zero);
    return view_without_axes(compose_reduce(call->composer, kept, last, REDUCTION_SUM), last);
}

static void gather(Call *call)
{
    View view = call_tensor(call, "self");
    View indices = call_tensor(call, call_has(call, "index") ? "index" : "indices");
    int axis = call_axis(call, "dim", 0, view.rank);
    for (int i = 0; call->variant && i < smaller(view.rank, indices.rank); i++) {
        Dimension size = view_size(&indices, i);
        if (i != axis && !size.per_sample && !view_size(&view, i).per_sample) {
            view = compose_slice(call->composer, view, i, (Slice){0, size.size, 1});
        }
    }
    call_return(call, picked(call, view, axis, indices));
}

/* 0, 1, 2 and so on, along that axis of the view. */
static View places_along(Call *call, const View *view, int axis)
{
    View places = call_range(call, view_size(view, axis).size);
    for (int i = axis + 1; i < view->rank; i++) {
        places = compose_insert_axis(call->composer, places, places.rank);
    }
    return places;
}

static bool check_picks(Call *call, int64_t count)
{
    if (count < 1 || count > MAX_PICKS) {
        call_fail(call, "is supported for 1 to %d places along its axis", MAX_PICKS);
    }
    return !call->composer->has_failed;
}

/* The largest is found and struck out, again and again. */
static void top_few(Call *call)
{
    Composer *composer = call->composer;
    View view = call_tensor(call, "self");
    int axis = call_axis(call, "dim", -1, view.rank);
    int count = call_entry(call, "k", 0, 1);
    bool largest = call_integer(call, "largest", true);
    View values[MAX_PICKS];
    View places[MAX_PICKS];
    if (!check_picks(call, count)) {
        return;
    }
    View all = places_along(call, &view, axis);
    for (int i = 0; i < count; i++) {
        values[i] = compose_reduce(composer, view, 1U << axis,
                                   largest ? REDUCTION_FIRST_MAX : REDUCTION_FIRST_MIN);
        places[i] = compose_reduce(composer, view, 1U << axis,
                                   largest ? REDUCTION_ARGMAX : REDUCTION_ARGMIN);
        view = compose_where(composer, compose_binary(composer, FUNCTION_EQUAL, all, places[i]),
                             view_of_number(largest ? -INFINITY : INFINITY), view);
    }
    call_return(call, compose_concat(composer, values, count, axis));
    call_return(call, compose_concat(composer, places, count, axis));
}

/* One index along the axis at a time; the variant adds where the other replaces. */
static void scatter(Call *call)
{
    Composer *composer = call->composer;
    View view = call_tensor(call, "self");
    View indices = call_tensor(call, "index");
    View source = call_tensor(call, call_has(call, "src") ? "src" : "value");
    int axis = call_axis(call, "dim", 0, view.rank);
    Sizes sizes = view_sizes(&indices);
    bool fits =
        indices.rank == view.rank && !call_has(call, "reduce") && !sizes.axes[axis].per_sample;
    for (int i = 0; fits && i < view.rank; i++) {
        fits =
            i == axis || !dimension_is_one(sizes.axes[i]) || dimension_is_one(view_size(&view, i));
    }
    if (!fits) {
        call_fail(call, "is supported with an index of the tensor's own sizes, but along its axis");
    }
    if (!check_picks(call, sizes.axes[axis].size)) {
        return;
    }
    View all = places_along(call, &view, axis);
    for (int64_t i = 0; i < sizes.axes[axis].size; i++) {
        Slice one = {i, 1, 1};
        View is_hit = compose_binary(composer, FUNCTION_EQUAL, all,
                                     compose_slice(composer, indices, axis, one));
        View value = source.rank > 0 ? compose_slice(composer, source, axis, one) : source;
        view = compose_where(
            composer, is_hit,
            call->variant ? compose_binary(composer, FUNCTION_ADD, view, value) : value, view);
    }
    call_return(call, view);
}

/* The indices' axes take the place of that one. */
static View looked_up(Call *call, View view, int axis, View indices)
{
    if (axis == 0 && !view_has_samples(&view) && view_batch_axis(&view) < 0) {
        return op_embedding_look_up(call, view, as_ids(call, indices, view_size(&view, 0).size),
                                    -1);
    }
    int index_rank = indices.rank;
    indices = index_rank > 0 ? indices : view_insert_axis(&indices, 0);
    int first = indices.rank - 1;
    for (int i = 0; i < first; i++) {
        view = compose_insert_axis(call->composer, view, axis);
    }
    for (int i = 0; indices.rank < view.rank && !call->composer->has_failed; i++) {
        indices = compose_insert_axis(call->composer, indices, i < axis ? 0 : indices.rank);
    }
    View result = picked(call, view, (axis + first) % MAX_VIEW_RANK, indices);
    return index_rank > 0 ? result : view_without_axes(result, 1U << axis);
}

static void select_indices(Call *call)
{
    View view = call_tensor(call, "self");
    call_return(call, looked_up(call, view, call_axis(call, "dim", 0, view.rank),
                                call_tensor(call, "index")));
}

/* Whether it is torch.arange(batch). */
static bool counts_samples(const Call *call, const Item *item)
{
    const Value *value = item->tensor.value;
    return item->kind == ITEM_SAMPLE_NUMBERS ||
           (item->kind == ITEM_TENSOR && item->tensor.rank == 1 && view_is_dense(&item->tensor) &&
            value_is_state(value) &&
            model_parameter(call->composer->model, value)->fill.kind == FILL_RANGE &&
            view_count(&item->tensor) == call->composer->fixed_batch);
}

/* x[torch.arange(batch), i] takes one place from each sample. */
static View one_from_each_sample(Call *call, View view, View indices)
{
    while (indices.rank < view.rank) {
        indices = view_insert_axis(&indices, indices.rank);
    }
    return view_without_axes(picked(call, view, 1, indices), 1U << 1);
}

static void index_by_tensors(Call *call)
{
    View view = call_tensor(call, "self");
    const Argument *indices = call_argument(call, "indices");
    int count = indices && indices->count <= view.rank ? indices->count : 0;
    int given = 0;
    int axis = 0;
    for (int i = 0; i < count; i++) {
        given += indices->items[i].kind != ITEM_NONE;
        axis = indices->items[i].kind != ITEM_NONE ? i : axis;
    }
    if (call->reads_truth_values) {
        call_fail(call, "picks by a mask, so that its size depends on the data");
    } else if (given == 1) {
        call_return(call, looked_up(call, view, axis, item_tensor(call, &indices->items[axis])));
    } else if (given == 2 && axis == 1 && view_batch_axis(&view) == 0 &&
               counts_samples(call, indices->items) && indices->items[1].tensor.rank == 1) {
        call_return(call, one_from_each_sample(call, view, item_tensor(call, &indices->items[1])));
    } else {
        call_fail(call, "is supported with one tensor of indices, or as x[arange(batch), i]");
    }
}

const AtenSpelling aten_indexing[] = {
    {"cat", join, false},
    {"concat", join, false},
    {"concatenate", join, false},
    {"stack", join, true},
    {"roll", .read = roll},
    {"unfold", .read = unfold},
    {"one_hot", .read = one_hot},
    {"gather", gather, true},
    {"take_along_dim", gather, false},
    {"topk", .read = top_few},
    {"scatter", scatter, false},
    {"scatter_add", scatter, true},
    {"index_select", .read = select_indices},
    {"index", .read = index_by_tensors},
    {0},
};
