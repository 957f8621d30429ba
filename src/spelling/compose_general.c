/* The ops that take any layout: each keeps its input's order in memory, whatever that is. */
#include "spelling/compose.h"

#include "base/memory.h"
#include "ops/ops.h"

/* Whether it is all of a batch of activations, as ops with kernels of their own take them. */
static bool is_plain(const View *view)
{
    return view_is_dense(view) && view->value->type.scalar == SCALAR_ACTIVATION;
}

static int64_t distinct_count(const View *view)
{
    int64_t count = view_has_samples(view) ? 2 : 1;
    for (int i = 0; i < view->rank; i++) {
        count *= view_repeats(view, i) ? 1 : view_size(view, i).size;
    }
    return view->value ? count : 0;
}

/* The one whose order the result takes. */
static const View *largest_of(const View *views, int count)
{
    const View *largest = views;
    for (const View *view = views; view < views + count; view++) {
        largest = distinct_count(view) > distinct_count(largest) ? view : largest;
    }
    return largest;
}

/* ---- Elementwise ---- */

/* Operands of equal sizes, permuted into the order of the result's memory. */
typedef struct {
    View views[LOOP_OPERANDS];
    int count;
    Sizes sizes; /* before they were permuted */
    AxisOrder order;
} Aligned;

/* Axes along which all repeat are made of size 1; the result repeats along them too. */
static Aligned align(Composer *composer, const View *operands, int count)
{
    Aligned aligned = {.count = count, .sizes = compose_broadcast_sizes(composer, operands, count)};
    View *views = aligned.views;
    for (int i = 0; i < count; i++) {
        views[i] = compose_expand(composer, operands[i], aligned.sizes);
    }
    for (int axis = 0; axis < aligned.sizes.rank; axis++) {
        bool all_repeat = true;
        for (int i = 0; i < count; i++) {
            all_repeat &= view_repeats(&views[i], axis);
        }
        for (int i = 0; all_repeat && i < count; i++) {
            views[i].axes[axis] = (ViewAxis){0};
        }
    }
    aligned.order = view_memory_order(largest_of(views, count));
    for (int i = 0; i < count; i++) {
        views[i] = view_permute(&views[i], aligned.order);
    }
    return aligned;
}

static View aligned_result(Composer *composer, const Aligned *aligned, const Value *result)
{
    View view = view_dense(largest_of(aligned->views, aligned->count), result);
    view.is_whole = result->type.scalar == SCALAR_ID;
    return compose_expand(composer, view_unpermute(&view, aligned->order), aligned->sizes);
}

static Type result_type(const Aligned *aligned, bool is_whole)
{
    View leader = *largest_of(aligned->views, aligned->count);
    bool has_batch = false;
    for (int i = 0; i < aligned->count; i++) {
        has_batch |= view_has_samples(&aligned->views[i]);
    }
    leader.is_whole = is_whole;
    bool keeps_type = view_is_dense(&leader) && view_has_samples(&leader) &&
                      is_whole == (leader.value->type.scalar == SCALAR_ID);
    return keeps_type ? leader.value->type : view_type(&leader, has_batch);
}

static View add_map(Composer *composer, Aligned *aligned, Attributes attributes, bool is_whole)
{
    Node node = {&op_map, .attributes = attributes};
    Loops *loops = &node.attributes.loops;
    if (!views_loops(aligned->views, aligned->count, loops)) {
        for (View *view = aligned->views; view < aligned->views + aligned->count; view++) {
            *view = view->value ? compose_dense(composer, *view) : *view;
        }
        if (!views_loops(aligned->views, aligned->count, loops)) {
            compose_fail(composer, "combines one sample with another");
        }
    }
    for (int i = 0; i < aligned->count; i++) {
        node.inputs[i] = aligned->views[i].value;
        node.attributes.constants[i] = aligned->views[i].constant;
    }
    node.attributes.result = result_type(aligned, is_whole);
    View result = aligned_result(composer, aligned, compose_node(composer, node));
    result.is_whole = is_whole;
    return result;
}

/* The later value comes first, so that the node which makes it can be fused with this. */
static View add_sum(Composer *composer, const Aligned *aligned)
{
    bool swaps = aligned->views[1].value->id > aligned->views[0].value->id;
    const Value *later = aligned->views[swaps].value;
    const Value *earlier = compose_value(composer, aligned->views[!swaps], later->type);
    return aligned_result(composer, aligned,
                          compose_node(composer, (Node){&op_add, .inputs = {later, earlier}}));
}

static bool gives_whole_numbers(Function function, const View *operands, int count)
{
    bool all_whole = function != FUNCTION_DIVIDE && function != FUNCTION_POWER;
    for (int i = function == FUNCTION_WHERE; i < count; i++) {
        all_whole &= operands[i].is_whole;
    }
    return all_whole || function == FUNCTION_EQUAL || function == FUNCTION_NOT_EQUAL ||
           function == FUNCTION_LESS || function == FUNCTION_LESS_EQUAL;
}

View compose_map(Composer *composer, Function function, const View *operands, int count)
{
    Aligned aligned = align(composer, operands, count);
    if (function == FUNCTION_ADD && is_plain(&aligned.views[0]) && is_plain(&aligned.views[1])) {
        return add_sum(composer, &aligned);
    }
    return add_map(composer, &aligned, (Attributes){.function = function},
                   gives_whole_numbers(function, operands, count));
}

View compose_binary(Composer *composer, Function function, View a, View b)
{
    return compose_map(composer, function, (View[]){a, b}, 2);
}

View compose_where(Composer *composer, View condition, View yes, View no)
{
    return compose_map(composer, FUNCTION_WHERE, (View[]){condition, yes, no}, 3);
}

View compose_activation(Composer *composer, View view, Attributes attributes)
{
    if (view_covers_value(&view) && view.value->type.scalar == SCALAR_ACTIVATION) {
        view.value = compose_node(
            composer, (Node){&op_activation, .attributes = attributes, .inputs = {view.value}});
        return view;
    }
    Aligned aligned = align(composer, &view, 1);
    attributes.function = FUNCTION_ACTIVATE;
    return add_map(composer, &aligned, attributes, view.is_whole);
}

/* ---- Along axes ---- */

/* The order of memory, with the given axes gathered at the innermost of them. */
static AxisOrder order_gathering(const View *view, unsigned axes)
{
    AxisOrder memory = view_memory_order(view);
    int end = view->rank;
    while (end > 0 && !(axes >> memory.axes[end - 1] & 1)) {
        end--;
    }
    AxisOrder order = memory;
    int count = 0;
    for (unsigned chosen = 0; chosen <= 1; chosen++) {
        for (int i = 0; i < end; i++) {
            if ((axes >> memory.axes[i] & 1) == chosen) {
                order.axes[count++] = memory.axes[i];
            }
        }
    }
    return order;
}

View compose_reduce(Composer *composer, View view, unsigned axes, Reduction reduction)
{
    int batch_axis = view_batch_axis(&view);
    if (batch_axis >= 0 && axes >> batch_axis & 1) {
        compose_fail(composer, "works across the samples of a batch");
    }
    if (composer->has_failed || axes == 0) {
        return view;
    }
    AxisOrder order = order_gathering(&view, axes);
    View ordered = compose_dense(composer, view_permute(&view, order));
    Node node = {&op_reduce, .inputs = {ordered.value}};
    Fold fold = {1, 1, 1};
    bool is_past = false;
    for (int i = 0; i < view.rank; i++) {
        int32_t size = (int32_t)view_size(&ordered, i).size;
        if (axes >> order.axes[i] & 1) {
            fold.count *= size;
            ordered.axes[i] = reduction == REDUCTION_CUMSUM ? ordered.axes[i] : (ViewAxis){0};
            is_past = true;
        } else {
            *(is_past ? &fold.inner : &fold.outer) *= size;
        }
    }
    ordered.is_whole = reduction == REDUCTION_ARGMAX || reduction == REDUCTION_ARGMIN ||
                       (view.is_whole && reduction != REDUCTION_MEAN);
    node.attributes = (Attributes){.fold = fold,
                                   .reduction = reduction,
                                   .result = view_type(&ordered, view_has_samples(&ordered))};
    ordered = view_dense(&ordered, compose_node(composer, node));
    return view_unpermute(&ordered, order);
}

/* More values than a node can take are joined in turn. */
static const Value *join_channels(Composer *composer, const Value *const *values, int count)
{
    const Value *so_far = values[0];
    for (int next = 1; next < count;) {
        Node node = {&op_concat, .inputs = {so_far}};
        for (int i = 1; i < MAX_OPERANDS && next < count; i++) {
            node.inputs[i] = values[next++];
        }
        so_far = compose_node(composer, node);
    }
    return so_far;
}

/* The sizes that the parts have in common, with 1 at `axis`. */
static Sizes shared_sizes(Composer *composer, const View *parts, int count, int axis)
{
    Sizes sizes = view_sizes(parts);
    for (const View *part = parts; part < parts + count; part++) {
        if (part->rank != sizes.rank) {
            compose_fail(composer, "joins tensors of %d and %d axes", sizes.rank, part->rank);
        } else if (view_size(part, axis).per_sample) {
            compose_fail(composer, "joins along the batch");
        } else if (view_batch_axis(part) >= 0) {
            sizes = view_sizes(part);
        }
    }
    sizes.axes[axis] = (Dimension){1, false};
    return sizes;
}

/* All that lies inside the axis in memory counts as channels. */
View compose_concat(Composer *composer, const View *parts, int count, int axis)
{
    Sizes sizes = shared_sizes(composer, parts, count, axis);
    if (composer->has_failed || count == 1) {
        return parts[0];
    }
    View joined = *largest_of(parts, count);
    AxisOrder order = view_memory_order(&joined);
    int64_t rows = 1;
    for (int i = 0; order.axes[i] != axis; i++) {
        rows *= sizes.axes[order.axes[i]].size;
    }
    const Value **values = memory_new((size_t)count, sizeof(const Value *));
    int64_t total = 0;
    bool are_whole = true;
    for (int i = 0; i < count; i++) {
        are_whole &= parts[i].is_whole;
    }
    for (int i = 0; i < count; i++) {
        sizes.axes[axis] = view_size(&parts[i], axis);
        total += sizes.axes[axis].size;
        View part = compose_expand(composer, parts[i], sizes);
        joined = view_batch_axis(&joined) < 0 ? part : joined;
        part = view_permute(&part, order);
        Type type = view_rows_type(&part, larger(view_count(&part) / rows, 1));
        values[i] = compose_value(composer, part, are_whole ? type_made_whole(type) : type);
    }
    const Value *result = join_channels(composer, values, count);
    free(values);
    if (composer->has_failed) {
        return parts[0];
    }
    joined.axes[axis] = axis_repeating((Dimension){total, false});
    joined = view_permute(&joined, order);
    joined = view_dense(&joined, result);
    joined.is_whole = are_whole;
    return view_unpermute(&joined, order);
}
