/* Calls that rearrange a tensor. Most only change its view. */
#include "torch/calls.h"

#include "base/memory.h"

static void return_alias(Call *call, View view, Derivation derivation)
{
    derivation.is_alias = true;
    call_return(call, view)->derivation = derivation;
}

static void same(Call *call)
{
    const Argument *self = call_argument(call, "self");
    Item item = self && self->count == 1 ? *self->items : (Item){.kind = ITEM_NONE};
    item.derivation = (Derivation){.is_alias = call->variant && item.kind == ITEM_TENSOR};
    call_return_item(call, item);
}

/* ---- Reshaping ---- */

/* With a batch of one, only an axis of 1 or of -1 can tell on which side of a boundary it lies. */
static int axis_for_single_sample(const Sizes *sizes, int64_t place, int free_axis)
{
    int found = -1;
    int ones = 0;
    int64_t before = 1;
    for (int i = 0; i < sizes->rank; before *= sizes->axes[i++].size) {
        int64_t after = before * sizes->axes[i].size;
        if (place == 1 || (before < place && place < after) ||
            (i == free_axis && before <= place && place <= after)) {
            return i;
        }
        found = before == place && after == place ? i : found;
        ones += before == place && after == place;
    }
    return ones == 1 ? found : -1;
}

static int axis_spanning(const Sizes *sizes, int64_t place, int64_t batch)
{
    int64_t before = 1;
    for (int i = 0; i < sizes->rank; before *= sizes->axes[i++].size) {
        if (before <= place && place * batch <= before * sizes->axes[i].size &&
            sizes->axes[i].size % batch == 0) {
            return i;
        }
    }
    return -1;
}

/* The batch keeps its place in the order of elements, which says which of the numbers holds it. */
static void find_fixed_batch(Call *call, const View *view, Sizes *sizes, int free_axis)
{
    int64_t batch = call->composer->fixed_batch;
    int64_t place = view_batch_place(view);
    int axis = batch == 1 ? axis_for_single_sample(sizes, place, free_axis)
                          : axis_spanning(sizes, place, batch);
    if (axis < 0) {
        call_fail(call, "leaves it open which axis of %s is the batch", sizes_label(sizes).text);
    } else {
        sizes->axes[axis] = (Dimension){sizes->axes[axis].size / batch, true};
    }
}

/* Works out a size of -1, and which size is the batch where that is not spelt. */
static View reshaped(Call *call, View view, Sizes sizes)
{
    int free_axis = -1;
    bool needs_batch = view_batch_axis(&view) >= 0;
    for (int i = 0; i < sizes.rank; i++) {
        free_axis = sizes.axes[i].size == -1 ? i : free_axis;
        sizes.axes[i].size = sizes.axes[i].size == -1 ? 1 : larger(sizes.axes[i].size, 0);
        needs_batch &= !sizes.axes[i].per_sample;
    }
    int64_t batch = needs_batch ? call->composer->fixed_batch : 0;
    int64_t count = view_count(&view) * larger(batch, 1);
    double given = 1;
    for (int i = 0; i < sizes.rank; i++) {
        given *= (double)sizes.axes[i].size;
    }
    if (free_axis >= 0 && given >= 1 && given <= (double)count) {
        sizes.axes[free_axis] = (Dimension){count / (int64_t)given, needs_batch && batch == 0};
        given *= (double)sizes.axes[free_axis].size;
    }
    if (batch > 0 && given == (double)count) {
        find_fixed_batch(call, &view, &sizes, free_axis);
    }
    return compose_reshape(call->composer, view, sizes);
}

/* The sizes of another tensor, or those given as a list. */
static Sizes sizes_asked(Call *call)
{
    if (call_has_tensor(call, "other")) {
        View other = call_tensor(call, "other");
        return view_sizes(&other);
    }
    return call_sizes(call, call_argument(call, "shape") ? "shape" : "size");
}

static void reshape(Call *call)
{
    return_alias(call, reshaped(call, call_tensor(call, "self"), sizes_asked(call)),
                 (Derivation){0});
}

/* The sizes, with `count` axes from `first` on replaced by others. */
static Sizes spliced(Call *call, Sizes sizes, int first, int count, Sizes others)
{
    Sizes result = {.rank = sizes.rank - count + others.rank};
    if (result.rank > MAX_VIEW_RANK || first + count > sizes.rank) {
        call_fail(call, "gives more than %d axes", MAX_VIEW_RANK);
        return sizes;
    }
    for (int i = 0; i < result.rank; i++) {
        result.axes[i] = i < first                 ? sizes.axes[i]
                         : i < first + others.rank ? others.axes[i - first]
                                                   : sizes.axes[i + count - others.rank];
    }
    return result;
}

static void flatten(Call *call)
{
    View view = call_tensor(call, "self");
    view = view.rank > 0 ? view : view_insert_axis(&view, 0);
    int first = call_axis(call, "start_dim", 0, view.rank);
    int last = call_axis(call, "end_dim", -1, view.rank);
    return_alias(call, compose_merge(call->composer, view, first, last - first + 1),
                 (Derivation){0});
}

static void unflatten(Call *call)
{
    View view = call_tensor(call, "self");
    int axis = call_axis(call, "dim", 0, view.rank);
    Sizes sizes = spliced(call, view_sizes(&view), axis, 1, call_sizes(call, "sizes"));
    return_alias(call, reshaped(call, view, sizes), (Derivation){0});
}

static void squeeze(Call *call)
{
    View view = call_tensor(call, "self");
    unsigned axes = call_axes(call, "dim", view.rank);
    for (int i = 0; i < view.rank; i++) {
        axes &= dimension_is_one(view_size(&view, i)) ? ~0U : ~(1U << i);
    }
    return_alias(call, view_without_axes(view, axes), (Derivation){0});
}

static void unsqueeze(Call *call)
{
    View view = call_tensor(call, "self");
    int axis = call_axis(call, "dim", 0, view.rank + 1);
    return_alias(call, compose_insert_axis(call->composer, view, axis), (Derivation){0});
}

/* ---- Permuting ---- */

static void return_permuted(Call *call, const View *view, AxisOrder order)
{
    unsigned seen = 0;
    for (int i = 0; i < view->rank; i++) {
        seen |= 1U << order.axes[i];
    }
    if (seen != (1U << view->rank) - 1) {
        call_fail(call, "does not name each axis once");
        return;
    }
    return_alias(call, view_permute(view, order), (Derivation){.permutes = true, .order = order});
}

static void permute(Call *call)
{
    View view = call_tensor(call, "self");
    const Argument *axes = call_argument(call, "dims");
    AxisOrder order = {{0}};
    for (int i = 0; i < view.rank; i++) {
        /* Without a list it is `T`, which reverses them. */
        order.axes[i] = !axes             ? view.rank - 1 - i
                        : i < axes->count ? item_axis(call, &axes->items[i], view.rank)
                                          : 0;
    }
    return_permuted(call, &view, order);
}

static AxisOrder order_unchanged(void)
{
    return (AxisOrder){{0, 1, 2, 3, 4, 5, 6, 7}};
}

static void transpose(Call *call)
{
    View view = call_tensor(call, "self");
    int first = call_axis(call, call_has(call, "axis0") ? "axis0" : "dim0", -2, view.rank);
    int second = call_axis(call, call_has(call, "axis1") ? "axis1" : "dim1", -1, view.rank);
    AxisOrder order = order_unchanged();
    order.axes[first] = second;
    order.axes[second] = first;
    return_permuted(call, &view, order);
}

static void move_axes(Call *call)
{
    View view = call_tensor(call, "self");
    const Argument *sources = call_argument(call, "source");
    const Argument *destinations = call_argument(call, "destination");
    AxisOrder order = {{0}};
    unsigned moved = 0;
    unsigned filled = 0;
    for (int i = 0; sources && destinations && i < smaller(sources->count, destinations->count);
         i++) {
        int to = item_axis(call, &destinations->items[i], view.rank);
        order.axes[to] = item_axis(call, &sources->items[i], view.rank);
        moved |= 1U << order.axes[to];
        filled |= 1U << to;
    }
    for (int from = 0, to = 0; from < view.rank; from++) {
        while (filled >> to & 1) {
            to++;
        }
        if (!(moved >> from & 1) && to < view.rank) {
            order.axes[to++] = from;
        }
    }
    return_permuted(call, &view, order);
}

/* ---- Slicing ---- */

static void return_slice(Call *call, const View *view, int axis, Slice slice, bool drops_axis)
{
    View part = compose_slice(call->composer, *view, axis, slice);
    return_alias(call, drops_axis ? view_remove_axis(&part, axis) : part,
                 (Derivation){.axis = axis, .slice = slice});
}

static int64_t counted_from_start(int64_t index, int64_t size)
{
    return index < 0 ? index + size : index;
}

static bool takes_whole_batch(Call *call, Dimension size)
{
    const Argument *end = call_argument(call, "end");
    int64_t batch = call->composer->fixed_batch;
    Dimension last = end && end->count == 1 ? end->items->integer : size;
    return size.per_sample && call_integer(call, "start", 0) == 0 &&
           call_integer(call, "step", 1) == 1 &&
           (dimension_equal(last, size) ||
            last.size >= (batch > 0 ? batch * size.size : INT32_MAX));
}

static void slice(Call *call)
{
    View view = call_tensor(call, "self");
    int axis = call_axis(call, "dim", 0, view.rank);
    Dimension size = view_size(&view, axis);
    if (takes_whole_batch(call, size)) {
        return_alias(call, view, (Derivation){0});
        return;
    }
    int64_t start =
        clamped(counted_from_start(call_integer(call, "start", 0), size.size), 0, size.size);
    int64_t end = call_has(call, "length")
                      ? start + call_entry(call, "length", 0, 0)
                      : counted_from_start(call_integer(call, "end", size.size), size.size);
    int64_t step = clamped(call_integer(call, "step", 1), 1, size.size);
    int64_t count = divide_up(clamped(end, start, size.size) - start, step);
    return_slice(call, &view, axis, (Slice){start, count, step}, false);
}

static void select_index(Call *call)
{
    View view = call_tensor(call, "self");
    int axis = call_axis(call, "dim", 0, view.rank);
    int64_t index = counted_from_start(call_integer(call, "index", 0), view_size(&view, axis).size);
    return_slice(call, &view, axis, (Slice){index, 1, 1}, true);
}

typedef enum {
    SPLIT_BY_SIZES,
    SPLIT_IN_CHUNKS,
    SPLIT_UNBIND
} Splitting;

static void split(Call *call)
{
    View view = call_tensor(call, "self");
    int axis = call_axis(call, "dim", 0, view.rank);
    int64_t size = view_size(&view, axis).size;
    const char *lengths = call_has(call, "split_sizes") ? "split_sizes" : "split_size";
    for (int64_t start = 0; start < size && !call->composer->has_failed;) {
        int64_t length = call->variant == SPLIT_IN_CHUNKS
                             ? divide_up(size, larger(call_entry(call, "chunks", 0, 1), 1))
                             : call_entry(call, lengths, call->result_count, 1);
        return_slice(call, &view, axis, (Slice){start, smaller(length, size - start), 1},
                     call->variant == SPLIT_UNBIND);
        start += length;
        if (call->result_count > MAX_ITEMS) {
            call_fail(call, "gives more than %d tensors", MAX_ITEMS);
        }
    }
}

static void flip(Call *call)
{
    View view = call_tensor(call, "self");
    unsigned axes = call_axes(call, "dims", view.rank);
    for (int i = 0; i < view.rank; i++) {
        int64_t size = view_size(&view, i).size;
        view = axes >> i & 1 ? compose_slice(call->composer, view, i, (Slice){size - 1, size, -1})
                             : view;
    }
    call_return(call, view);
}

/* ---- Repeating ---- */

static void expand(Call *call)
{
    View view = call_tensor(call, "self");
    Sizes sizes = sizes_asked(call);
    int added = sizes.rank - view.rank;
    for (int i = 0; added >= 0 && i < view.rank; i++) {
        Dimension own = view_size(&view, i);
        bool is_fixed_batch = own.per_sample && call->composer->fixed_batch > 0;
        sizes.axes[added + i] =
            sizes.axes[added + i].size == -1 || is_fixed_batch ? own : sizes.axes[added + i];
    }
    return_alias(call, compose_expand(call->composer, view, sizes), (Derivation){0});
}

/* The copies go outside the axis, or with `each` inside it. */
static View repeated(Call *call, View view, int axis, Dimension times, bool each)
{
    if (dimension_is_one(times)) {
        return view;
    }
    view = compose_insert_axis(call->composer, view, axis + each);
    Sizes sizes = view_sizes(&view);
    sizes.axes[(axis + each) % MAX_VIEW_RANK] = times;
    return compose_merge(call->composer, compose_expand(call->composer, view, sizes), axis, 2);
}

static void repeat(Call *call)
{
    View view = call_tensor(call, "self");
    Sizes times = call_sizes(call, call_has(call, "dims") ? "dims" : "repeats");
    while (view.rank < times.rank) {
        view = view_insert_axis(&view, 0);
    }
    for (int i = 0; i < times.rank; i++) {
        view = repeated(call, view, view.rank - times.rank + i, times.axes[i], false);
    }
    call_return(call, view);
}

static void repeat_each(Call *call)
{
    View view = call_tensor(call, "self");
    if (!call_has(call, "dim")) {
        view = compose_merge(call->composer, view, 0, view.rank);
    }
    int axis = call_axis(call, "dim", 0, view.rank);
    call_return(call, repeated(call, view, axis, call_sizes(call, "repeats").axes[0], true));
}

/* ---- Between channels and pixels ---- */

static Sizes sizes_of(const int64_t *numbers, int rank)
{
    Sizes sizes = {.rank = rank};
    for (int i = 0; i < rank; i++) {
        sizes.axes[i].size = numbers[i];
    }
    return sizes;
}

static void shuffle_pixels(Call *call)
{
    View view = call_tensor(call, "self");
    bool spreads = call->variant;
    int64_t side =
        larger(call_entry(call, spreads ? "upscale_factor" : "downscale_factor", 0, 1), 1);
    Sizes sizes = view_sizes(&view);
    int64_t channels = sizes.axes[1].size;
    int64_t height = sizes.axes[2].size;
    int64_t width = sizes.axes[3].size;
    if (view.rank != 4) {
        call_fail(call, "takes a batch of images");
        return;
    }
    Sizes cut = spreads
                    ? sizes_of((int64_t[]){channels / side / side, side, side, height, width}, 5)
                    : sizes_of((int64_t[]){channels, height / side, side, width / side, side}, 5);
    view = compose_reshape(call->composer, view, spliced(call, sizes, 1, 3, cut));
    view = view_permute(&view, spreads ? (AxisOrder){{0, 1, 4, 2, 5, 3}}
                                       : (AxisOrder){{0, 1, 3, 5, 2, 4}});
    view = spreads ? compose_merge(call->composer, compose_merge(call->composer, view, 4, 2), 2, 2)
                   : compose_merge(call->composer, view, 1, 3);
    call_return(call, view);
}

static void shuffle_channels(Call *call)
{
    View view = call_tensor(call, "self");
    int64_t groups = larger(call_entry(call, "groups", 0, 1), 1);
    Sizes cut = sizes_of((int64_t[]){groups, view_size(&view, 1).size / groups}, 2);
    view = compose_reshape(call->composer, view, spliced(call, view_sizes(&view), 1, 1, cut));
    call_return(call, compose_merge(call->composer, view_transpose(&view, 1, 2), 1, 2));
}

const AtenSpelling aten_views[] = {
    {"alias", same, true},
    {"contiguous", same, true},
    {"clone", same, false},
    {"lift_fresh_copy", same, false},
    {"view", .read = reshape},
    {"_unsafe_view", .read = reshape},
    {"view_as", .read = reshape},
    {"reshape", .read = reshape},
    {"reshape_as", .read = reshape},
    {"flatten", .read = flatten},
    {"unflatten", .read = unflatten},
    {"squeeze", .read = squeeze},
    {"unsqueeze", .read = unsqueeze},
    {"permute", .read = permute},
    {"t", .read = permute},
    {"numpy_T", .read = permute},
    {"transpose", .read = transpose},
    {"swapaxes", .read = transpose},
    {"swapdims", .read = transpose},
    {"mT", .read = transpose},
    {"movedim", .read = move_axes},
    {"moveaxis", .read = move_axes},
    {"slice", .read = slice},
    {"narrow", .read = slice},
    {"select", .read = select_index},
    {"split", split, SPLIT_BY_SIZES},
    {"split_with_sizes", split, SPLIT_BY_SIZES},
    {"unsafe_split", split, SPLIT_BY_SIZES},
    {"chunk", split, SPLIT_IN_CHUNKS},
    {"unsafe_chunk", split, SPLIT_IN_CHUNKS},
    {"unbind", split, SPLIT_UNBIND},
    {"flip", .read = flip},
    {"expand", .read = expand},
    {"expand_as", .read = expand},
    {"broadcast_to", .read = expand},
    {"repeat", .read = repeat},
    {"tile", .read = repeat},
    {"repeat_interleave", .read = repeat_each},
    {"pixel_shuffle", shuffle_pixels, true},
    {"pixel_unshuffle", shuffle_pixels, false},
    {"channel_shuffle", .read = shuffle_channels},
    {0},
};
