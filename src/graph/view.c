#include "graph/view.h"

#include <stdlib.h>

static const Factor batch_factor = {1, 0, true};

/* The factors of several axes in a row. */
typedef struct {
    int count;
    Factor factors[MAX_VIEW_RANK * MAX_FACTORS];
} Factors;

/* Leaves out a factor of 1, and joins one to the last if that goes on where it stops. */
static void factors_append(Factors *list, Factor factor)
{
    Factor *last = list->count > 0 ? &list->factors[list->count - 1] : NULL;
    if (factor.size == 1 && !factor.is_batch) {
        return;
    }
    if (last && !last->is_batch && !factor.is_batch &&
        last->stride == (int64_t)factor.size * factor.stride &&
        (int64_t)last->size * factor.size <= INT32_MAX) {
        *last = (Factor){last->size * factor.size, factor.stride, false};
    } else {
        list->factors[list->count++] = factor;
    }
}

static Factors factors_of(const ViewAxis *axes, int count)
{
    Factors list = {0};
    for (const ViewAxis *axis = axes; axis < axes + count; axis++) {
        for (int i = 0; i < axis->count; i++) {
            factors_append(&list, axis->factors[i]);
        }
    }
    return list;
}

static bool axis_append(ViewAxis *axis, Factor factor)
{
    if (axis->count == MAX_FACTORS) {
        return false;
    }
    if (factor.size > 1 || factor.is_batch) {
        axis->factors[axis->count++] = factor;
    }
    return true;
}

/* Takes the outer `size` from a factor, which keeps the rest. */
static Factor split_off(Factor *factor, int32_t size)
{
    factor->size /= size;
    return (Factor){size, size > 1 ? factor->stride * factor->size : 0, false};
}

static ViewAxis axis_of(Dimension size, int32_t stride)
{
    ViewAxis axis = {0};
    if (size.per_sample) {
        axis_append(&axis, batch_factor);
    }
    axis_append(&axis, (Factor){(int32_t)size.size, stride, false});
    return axis;
}

ViewAxis axis_repeating(Dimension size)
{
    return axis_of(size, 0);
}

/* ---- Making ---- */

View view_of(const Value *value)
{
    const Type *type = &value->type;
    View view = {.is_whole = type->scalar == SCALAR_ID, .rank = type->rank};
    for (int i = 0; i < type->rank; i++) {
        view.axes[i] = axis_repeating(type->axes[i]);
    }
    if (type->layout == LAYOUT_ROW_MAJOR) {
        return view_dense(&view, value);
    }
    View in_memory = view_move_axis(&view, 1, view.rank - 1);
    in_memory = view_dense(&in_memory, value);
    return view_move_axis(&in_memory, view.rank - 1, 1);
}

View view_of_constant(float constant)
{
    return (View){.constant = constant};
}

View view_dense(const View *like, const Value *value)
{
    View view = {value, .is_whole = like->is_whole, .rank = like->rank};
    int64_t stride = view_count(like);
    for (int i = 0; i < like->rank; i++) {
        Factors list = {0};
        for (int j = 0; j < like->axes[i].count; j++) {
            Factor factor = like->axes[i].factors[j];
            stride /= factor.size;
            factor.stride = factor.is_batch ? 0 : (int32_t)stride;
            factors_append(&list, factor);
        }
        for (int j = 0; j < list.count; j++) {
            axis_append(&view.axes[i], list.factors[j]);
        }
    }
    return view;
}

/* ---- Asking ---- */

Dimension view_size(const View *view, int axis)
{
    Dimension size = {1, false};
    for (int i = 0; i < view->axes[axis].count; i++) {
        size.size *= view->axes[axis].factors[i].size;
        size.per_sample |= view->axes[axis].factors[i].is_batch;
    }
    return size;
}

Sizes view_sizes(const View *view)
{
    Sizes sizes = {.rank = view->rank};
    for (int i = 0; i < view->rank; i++) {
        sizes.axes[i] = view_size(view, i);
    }
    return sizes;
}

int64_t view_count(const View *view)
{
    Sizes sizes = view_sizes(view);
    return sizes_count(&sizes);
}

int view_batch_axis(const View *view)
{
    int axis = view->rank - 1;
    while (axis >= 0 && !view_size(view, axis).per_sample) {
        axis--;
    }
    return axis;
}

int64_t view_batch_place(const View *view)
{
    Factors list = factors_of(view->axes, view->rank);
    int64_t before = 1;
    for (int i = 0; i < list.count; i++) {
        if (list.factors[i].is_batch) {
            return before;
        }
        before *= list.factors[i].size;
    }
    return 0;
}

Label view_sample_label(const View *view)
{
    int64_t sizes[MAX_VIEW_RANK];
    int rank = 0;
    for (int i = 0; i < view->rank; i++) {
        Dimension size = view_size(view, i);
        if (!size.per_sample || size.size > 1) {
            sizes[rank++] = size.size;
        }
    }
    return dimensions_label(sizes, rank);
}

/* The least of its strides, leaving out 0; or 0. */
static int32_t inner_stride(const ViewAxis *axis)
{
    int32_t least = 0;
    for (int i = 0; i < axis->count; i++) {
        int32_t stride = abs(axis->factors[i].stride);
        least = stride > 0 && (least == 0 || stride < least) ? stride : least;
    }
    return least;
}

bool view_repeats(const View *view, int axis)
{
    return inner_stride(&view->axes[axis]) == 0 &&
           !(view_has_samples(view) && view_size(view, axis).per_sample);
}

bool view_is_dense(const View *view)
{
    int64_t stride = view_count(view);
    bool is_dense = view->value && view->offset == 0 && stride == shape_size(view->value->shape);
    Factors list = factors_of(view->axes, view->rank);
    for (int i = 0; is_dense && i < list.count; i++) {
        stride /= list.factors[i].size;
        is_dense = list.factors[i].is_batch || list.factors[i].stride == stride;
    }
    return is_dense;
}

bool view_covers_value(const View *view)
{
    int64_t distinct = 1;
    Factors list = factors_of(view->axes, view->rank);
    for (int i = 0; i < list.count; i++) {
        distinct *= list.factors[i].stride != 0 ? list.factors[i].size : 1;
    }
    return view->value && distinct == view_count(view) &&
           distinct == shape_size(view->value->shape);
}

AxisOrder view_memory_order(const View *view)
{
    AxisOrder order = {{0}};
    int64_t keys[MAX_VIEW_RANK];
    for (int axis = 0; axis < view->rank; axis++) {
        int32_t stride = inner_stride(&view->axes[axis]);
        keys[axis] = stride > 0 ? stride : INT64_MAX;
        int place = axis;
        for (; place > 0 && keys[order.axes[place - 1]] < keys[axis]; place--) {
            order.axes[place] = order.axes[place - 1];
        }
        order.axes[place] = axis;
    }
    return order;
}

int64_t sizes_count(const Sizes *sizes)
{
    int64_t count = 1;
    for (int i = 0; i < sizes->rank; i++) {
        int64_t size = smaller(sizes->axes[i].size, MAX_TENSOR_ELEMENTS + 1);
        count = smaller(count * size, MAX_TENSOR_ELEMENTS + 1);
    }
    return count;
}

Phrase sizes_label(const Sizes *sizes)
{
    Phrase label = {"["};
    for (int i = 0; i < sizes->rank; i++) {
        Dimension axis = sizes->axes[i];
        TEXT_APPEND(label.text, "%s%s", i > 0 ? ", " : "", axis.per_sample ? "batch" : "");
        if (!axis.per_sample || axis.size != 1) {
            TEXT_APPEND(label.text, "%s%lld", axis.per_sample ? " * " : "", (long long)axis.size);
        }
    }
    TEXT_APPEND(label.text, "]");
    return label;
}

/* ---- Changing ---- */

View view_permute(const View *view, AxisOrder order)
{
    View result = *view;
    for (int i = 0; i < view->rank; i++) {
        result.axes[i] = view->axes[order.axes[i]];
    }
    return result;
}

View view_unpermute(const View *view, AxisOrder order)
{
    View result = *view;
    for (int i = 0; i < view->rank; i++) {
        result.axes[order.axes[i]] = view->axes[i];
    }
    return result;
}

View view_transpose(const View *view, int first, int second)
{
    View result = *view;
    result.axes[first] = view->axes[second];
    result.axes[second] = view->axes[first];
    return result;
}

View view_move_axis(const View *view, int from, int to)
{
    View result = *view;
    int step = from < to ? 1 : -1;
    for (int i = from; i != to; i += step) {
        result.axes[i] = view->axes[i + step];
    }
    result.axes[to] = view->axes[from];
    return result;
}

View view_insert_axis(const View *view, int axis)
{
    View longer = *view;
    longer.axes[longer.rank++] = (ViewAxis){0};
    return view_move_axis(&longer, view->rank, axis);
}

View view_remove_axis(const View *view, int axis)
{
    if (axis >= view->rank) {
        return *view;
    }
    View result = view_move_axis(view, axis, view->rank - 1);
    result.axes[--result.rank] = (ViewAxis){0};
    return result;
}

/* Moves factors from `*next` on to an axis, until it has that size. */
static bool fill_axis(ViewAxis *axis, Dimension wanted, Factors *list, int *next)
{
    *axis = (ViewAxis){0};
    while (!dimension_is_one(wanted)) {
        if (*next == list->count) {
            return false;
        }
        Factor *factor = &list->factors[*next];
        bool fits = factor->is_batch ? wanted.per_sample : wanted.size % factor->size == 0;
        bool splits = !fits && wanted.size > 1 && factor->size % wanted.size == 0;
        if (!fits && !splits) {
            return false;
        }
        Factor taken = fits ? list->factors[(*next)++] : split_off(factor, (int32_t)wanted.size);
        wanted = (Dimension){wanted.size / taken.size, wanted.per_sample && !taken.is_batch};
        if (!axis_append(axis, taken)) {
            return false;
        }
    }
    return true;
}

bool view_reshape(View *view, const Sizes *sizes)
{
    View result = {view->value, view->constant, view->is_whole, view->offset, .rank = sizes->rank};
    Factors list = factors_of(view->axes, view->rank);
    int next = 0;
    for (int i = 0; i < sizes->rank; i++) {
        if (!fill_axis(&result.axes[i], sizes->axes[i], &list, &next)) {
            return false;
        }
    }
    if (next < list.count) {
        return false;
    }
    *view = result;
    return true;
}

bool view_slice(View *view, int axis, Slice slice)
{
    Factors list = factors_of(&view->axes[axis], 1);
    if (list.count > 1 || view_size(view, axis).per_sample) {
        return false;
    }
    int64_t stride = list.factors[0].stride;
    view->offset += (int32_t)(slice.start * stride);
    view->axes[axis] = axis_of((Dimension){slice.count, false},
                               slice.count > 1 ? (int32_t)(slice.step * stride) : 0);
    return true;
}

bool view_take_batch(View *view, int axis, int64_t repeats)
{
    Factors list = factors_of(&view->axes[axis], 1);
    Factor *outer = &list.factors[0];
    if (list.count == 0 || outer->size % repeats != 0 || (outer->stride != 0 && repeats > 1)) {
        return false;
    }
    outer->size /= (int32_t)repeats;
    ViewAxis taken = axis_repeating((Dimension){1, true});
    for (int i = 0; i < list.count; i++) {
        if (!axis_append(&taken, list.factors[i])) {
            return false;
        }
    }
    view->axes[axis] = taken;
    return true;
}

/* ---- For the nodes that read views ---- */

static Factors factors_within_sample(const View *view)
{
    Factors all = factors_of(view->axes, view->rank);
    Factors list = {0};
    for (int i = 0; i < all.count; i++) {
        if (!all.factors[i].is_batch) {
            factors_append(&list, all.factors[i]);
        }
    }
    return list;
}

/* Each loop is as long as all the views can go on with one stride each. */
bool views_loops(const View *views, int count, Loops *loops)
{
    Factors lists[LOOP_OPERANDS] = {0};
    int next[LOOP_OPERANDS] = {0};
    int64_t place = 0;
    *loops = (Loops){0};
    for (int i = 0; i < count; i++) {
        int64_t own = view_has_samples(&views[i]) ? view_batch_place(&views[i]) : 0;
        if ((own && place && own != place) || view_count(&views[i]) != view_count(views)) {
            return false;
        }
        place = own ? own : place;
        lists[i] = factors_within_sample(&views[i]);
        loops->operands[i].offset = views[i].offset;
    }
    while (next[0] < lists[0].count) {
        int32_t size = INT32_MAX;
        for (int i = 0; i < count; i++) {
            size = (int32_t)smaller(size, lists[i].factors[next[i]].size);
        }
        for (int i = 0; i < count; i++) {
            Factor *factor = &lists[i].factors[next[i]];
            if (factor->size % size != 0 || loops->count == MAX_LOOPS) {
                return false;
            }
            loops->operands[i].strides[loops->count] = split_off(factor, size).stride;
            next[i] += factor->size == 1;
        }
        loops->sizes[loops->count++] = size;
    }
    if (loops->count == 0) {
        loops->sizes[loops->count++] = 1;
    }
    return true;
}

Type view_rows_type(const View *view, int64_t channels)
{
    int64_t rows = larger(view_count(view) / channels, 1);
    return type_of_batch(SCALAR_ACTIVATION, rows > 1 ? shape_sequence((int)rows, (int)channels)
                                                     : shape_vector((int)channels));
}

Type view_type(const View *view, bool has_batch)
{
    if (!has_batch) {
        return (Type){SCALAR_FLOAT, .rank = 1, .axes = {{view_count(view), false}}};
    }
    int64_t channels = 1;
    for (int axis = view->rank - 1; axis >= 0 && channels == 1; axis--) {
        channels = view_size(view, axis).size;
    }
    Type type = view_rows_type(view, channels);
    return view->is_whole ? type_made_whole(type) : type;
}
