#include "torch/groups.h"

enum {
    STREAM_BITS = 24 /* that the calls' own streams stay within */
};

/* An axis as (outer, batch, inner). */
typedef struct {
    int64_t outer;
    int64_t inner;
} Merger;

static Merger merger_of(const View *view)
{
    int axis = view_batch_axis(view);
    if (axis < 0) {
        return (Merger){1, 1};
    }
    View alone = {.rank = 1, .axes = {view->axes[axis]}};
    int64_t outer = view_batch_place(&alone);
    return (Merger){outer, view_size(view, axis).size / outer};
}

static int64_t count_groups(Merger merger)
{
    return merger.outer * merger.inner;
}

/* With a further axis of 1 on either side of the batch's. */
static View with_room(Composer *composer, View view, int axis)
{
    return compose_insert_axis(composer, compose_insert_axis(composer, view, axis + 1), axis);
}

static View group_of(Composer *composer, View view, Merger merger, int64_t group)
{
    int axis = view_batch_axis(&view);
    view = with_room(composer, view, axis);
    if (composer->has_failed) {
        return view;
    }
    Sizes sizes = view_sizes(&view);
    sizes.axes[axis].size = merger.outer;
    sizes.axes[axis + 1].size = 1;
    sizes.axes[axis + 2].size = merger.inner;
    view = compose_reshape(composer, view, sizes);
    view = compose_slice(composer, view, axis, (Slice){group / merger.inner, 1, 1});
    view = compose_slice(composer, view, axis + 2, (Slice){group % merger.inner, 1, 1});
    return view_without_axes(view, 1U << axis | 1U << (axis + 2));
}

static View merged(Composer *composer, View *groups, Merger merger)
{
    int axis = view_batch_axis(groups);
    if (axis < 0) {
        compose_fail(composer, "takes a batch by itself");
        return *groups;
    }
    for (int64_t i = 0; i < count_groups(merger); i++) {
        groups[i] = with_room(composer, groups[i], axis);
    }
    for (int64_t i = 0; i < merger.outer && !composer->has_failed; i++) {
        groups[i] =
            compose_concat(composer, groups + i * merger.inner, (int)merger.inner, axis + 2);
    }
    return compose_merge(composer, compose_concat(composer, groups, (int)merger.outer, axis), axis,
                         3);
}

static Argument *arguments_for_group(const Call *call, Merger merger, int64_t group)
{
    Argument *arguments = memory_new((size_t)call->argument_count, sizeof *arguments);
    for (int i = 0; i < call->argument_count; i++) {
        arguments[i] = call->arguments[i];
        arguments[i].items = memory_new((size_t)arguments[i].count + 1, sizeof(Item));
        for (int j = 0; j < arguments[i].count; j++) {
            Item item = call->arguments[i].items[j];
            if (item.kind == ITEM_TENSOR && view_batch_axis(&item.tensor) >= 0) {
                item.tensor = group_of(call->composer, item.tensor, merger, group);
            }
            arguments[i].items[j] = item;
        }
    }
    return arguments;
}

/* Leaves the results in the call that it returns. */
static Call read_group(const Call *call, const AtenSpelling *spelling, Merger merger, int64_t group)
{
    Argument *arguments = arguments_for_group(call, merger, group);
    Call own = *call;
    own.arguments = arguments;
    own.stream += (int)group << STREAM_BITS;
    own.results = NULL;
    own.result_count = 0;
    if (!call->composer->has_failed) {
        spelling->read(&own);
    }
    for (int i = 0; i < call->argument_count; i++) {
        free(arguments[i].items);
    }
    free(arguments);
    return own;
}

static void read_by_groups(Call *call, const AtenSpelling *spelling, Merger merger)
{
    int64_t count = count_groups(merger);
    Call *calls = memory_new((size_t)count, sizeof *calls);
    View *groups = memory_new((size_t)count, sizeof *groups);
    for (int64_t i = 0; i < count; i++) {
        calls[i] = read_group(call, spelling, merger, i);
    }
    call->result_count = 0;
    for (int result = 0; result < calls->result_count && !call->composer->has_failed; result++) {
        for (int64_t i = 0; i < count; i++) {
            groups[i] = calls[i].results[result].tensor;
        }
        call_return(call, merged(call->composer, groups, merger));
    }
    for (int64_t i = 0; i < count; i++) {
        free(calls[i].results);
    }
    free(calls);
    free(groups);
}

void groups_read(Call *call, const AtenSpelling *spelling)
{
    Composer *composer = call->composer;
    composer->needs_lone_batch = false;
    spelling->read(call);
    if (!composer->has_failed || !composer->needs_lone_batch || !call_has_tensor(call, "self")) {
        return;
    }
    View self = call_tensor(call, "self");
    Merger merger = merger_of(&self);
    if (count_groups(merger) > 1 && count_groups(merger) <= MAX_GROUPS) {
        composer->has_failed = false;
        free(call->results);
        call->results = NULL;
        read_by_groups(call, spelling, merger);
    }
}
