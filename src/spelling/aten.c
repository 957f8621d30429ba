#include "spelling/aten.h"

#include "base/memory.h"

#include <string.h>

enum {
    MAX_RANGE = 1 << 24 /* which fp32 holds exactly */
};

/* ---- Arguments ---- */

const Argument *call_argument(const Call *call, const char *name)
{
    for (int i = 0; i < call->argument_count; i++) {
        const Argument *argument = &call->arguments[i];
        if (text_equal(name, "self") || text_equal(argument->name, name)) {
            bool is_none = argument->count == 1 && argument->items->kind == ITEM_NONE;
            return is_none ? NULL : argument;
        }
    }
    return NULL;
}

static const Item *first_item(const Call *call, const char *name)
{
    const Argument *argument = call_argument(call, name);
    return argument && argument->count > 0 ? argument->items : NULL;
}

bool call_has(const Call *call, const char *name)
{
    return first_item(call, name) != NULL;
}

bool call_has_tensor(const Call *call, const char *name)
{
    return call_has(call, name) && first_item(call, name)->kind == ITEM_TENSOR;
}

static double item_number(Call *call, const Item *item)
{
    if (item->kind == ITEM_INTEGER && item->integer.per_sample) {
        call_fail(call, "uses the batch's size as a number");
    } else if (item->kind == ITEM_TENSOR && !item->tensor.value) {
        return item->tensor.constant;
    } else if (item->kind == ITEM_SAMPLE_NUMBERS) {
        call_fail(call,
                  "takes torch.arange(batch), which is supported only as in "
                  "x[arange(batch), i], and not as transformers expands a 2-D attention_mask");
    } else if (item->kind != ITEM_INTEGER && item->kind != ITEM_NUMBER) {
        call_fail(call, "is given something else where it takes a number");
    }
    return item->kind == ITEM_INTEGER ? (double)item->integer.size : item->number;
}

static int64_t item_integer(Call *call, const Item *item)
{
    if (item->kind != ITEM_INTEGER || item->integer.per_sample) {
        call_fail(call, "is given something else where it takes a fixed whole number");
        return 0;
    }
    return item->integer.size;
}

View item_tensor(Call *call, const Item *item)
{
    if (item->kind == ITEM_TENSOR) {
        return item->tensor;
    }
    View number = view_of_number(item_number(call, item));
    number.is_whole = item->kind == ITEM_INTEGER;
    return number;
}

View call_tensor(Call *call, const char *name)
{
    if (!call_has(call, name)) {
        call_fail(call, "lacks its argument '%s'", name);
        return view_of_constant(0);
    }
    return item_tensor(call, first_item(call, name));
}

Sizes call_sizes(Call *call, const char *name)
{
    const Argument *argument = call_argument(call, name);
    if (!argument || argument->count > MAX_VIEW_RANK) {
        call_fail(call, "needs at most %d sizes as its argument '%s'", MAX_VIEW_RANK, name);
        return (Sizes){0};
    }
    Sizes sizes = {.rank = argument->count};
    for (int i = 0; i < sizes.rank; i++) {
        const Item *item = &argument->items[i];
        sizes.axes[i] = item->kind == ITEM_INTEGER ? item->integer
                                                   : (Dimension){item_integer(call, item), false};
    }
    return sizes;
}

Sizes call_created_sizes(Call *call)
{
    if (call_argument(call, "size")) {
        return call_sizes(call, "size");
    }
    View like = call_tensor(call, "self");
    return view_sizes(&like);
}

int64_t call_integer(Call *call, const char *name, int64_t otherwise)
{
    return call_has(call, name) ? item_integer(call, first_item(call, name)) : otherwise;
}

double call_number(Call *call, const char *name, double otherwise)
{
    return call_has(call, name) ? item_number(call, first_item(call, name)) : otherwise;
}

const char *call_text(const Call *call, const char *name, const char *otherwise)
{
    const Item *item = first_item(call, name);
    return item && item->kind == ITEM_TEXT ? item->text : otherwise;
}

int call_entry(Call *call, const char *name, int index, int otherwise)
{
    if (!call_has(call, name)) {
        return otherwise;
    }
    const Argument *argument = call_argument(call, name);
    int64_t entry = item_integer(call, &argument->items[smaller(index, argument->count - 1)]);
    if (entry < 0 || entry > MAX_RANGE) {
        call_fail(call, "cannot take %lld as its '%s'", (long long)entry, name);
        return otherwise;
    }
    return (int)entry;
}

static int checked_axis(Call *call, int64_t axis, int rank)
{
    if (axis < -rank || axis >= rank) {
        call_fail(call, "names axis %lld of a tensor that has %d", (long long)axis, rank);
        return 0;
    }
    return (int)(axis < 0 ? axis + rank : axis);
}

int item_axis(Call *call, const Item *item, int rank)
{
    return checked_axis(call, item_integer(call, item), rank);
}

int call_axis(Call *call, const char *name, int otherwise, int rank)
{
    return checked_axis(call, call_integer(call, name, otherwise), rank);
}

unsigned call_axes(Call *call, const char *name, int rank)
{
    if (!call_has(call, name) || rank == 0) {
        return (1U << rank) - 1;
    }
    const Argument *argument = call_argument(call, name);
    unsigned axes = 0;
    for (int i = 0; i < argument->count; i++) {
        axes |= 1U << item_axis(call, &argument->items[i], rank);
    }
    return axes;
}

const Value *call_statistic(Call *call, const char *name, float start)
{
    if (!call_has(call, name)) {
        return NULL;
    }
    View view = call_tensor(call, name);
    Model *model = call->composer->model;
    if (!view_is_dense(&view) || !value_is_state(view.value) ||
        model_parameter(model, view.value)->kind != PARAMETER_BUFFER) {
        call_fail(call, "needs a buffer of the state_dict as its '%s'", name);
        return NULL;
    }
    Parameter *parameter = &model->store.parameters[view.value->parameter];
    parameter->state = model->graph.values[view.value->id]->state = STATE_STATISTICS;
    parameter->fill = (Fill){FILL_CONSTANT, start};
    parameter->frozen = false;
    return view.value;
}

void call_initialises(Call *call, const View *view, Fill fill)
{
    if (view->value && value_is_state(view->value)) {
        Parameter *parameter = &call->composer->model->store.parameters[view->value->parameter];
        parameter->fill = parameter->fill.kind == FILL_UNKNOWN ? fill : parameter->fill;
    }
}

const Value *item_weight(Call *call, const Item *item, ValueLayout layout, Fill fill)
{
    View view = item_tensor(call, item);
    call_initialises(call, &view, fill);
    return compose_weight(call->composer, view, layout);
}

const Value *call_weight(Call *call, const char *name, ValueLayout layout, Fill fill)
{
    return call_has(call, name) ? item_weight(call, first_item(call, name), layout, fill) : NULL;
}

static WindowAxis window_along(Call *call, int index, const View *weight)
{
    int size = weight ? (int)smaller(view_size(weight, 2 + index).size, MAX_RANGE)
                      : call_entry(call, "kernel_size", index, 1);
    const char *named_padding = call_text(call, "padding", NULL);
    WindowAxis axis = window_axis(size, call_entry(call, "stride", index, weight ? 1 : size),
                                  named_padding ? 0 : call_entry(call, "padding", index, 0));
    axis.dilation = call_entry(call, "dilation", index, 1);
    if (named_padding && text_equal(named_padding, "same")) {
        int total = (int)smaller((int64_t)(size - 1) * axis.dilation, MAX_RANGE);
        axis.before = total / 2;
        axis.after = total - axis.before;
    }
    return axis;
}

Window call_window(Call *call, const View *input, const View *weight)
{
    if (input->rank != (strstr(call->name, "1d") ? 3 : 4)) {
        call_fail(call, "takes a batch and channels before its other axes");
    }
    return (Window){window_along(call, 0, weight),
                    input->rank == 4 ? window_along(call, 1, weight) : window_axis(1, 1, 0)};
}

/* ---- Results ---- */

void call_return_item(Call *call, Item item)
{
    *APPEND(call->results, call->result_count) = item;
}

void call_refuse_second_result(Call *call)
{
    if (!(call->unread_results & 1U << 1)) {
        call_fail(call, "is supported without its indices");
    }
}

Item *call_return(Call *call, View tensor)
{
    call_return_item(call, (Item){ITEM_TENSOR, .tensor = tensor});
    return &call->results[call->result_count - 1];
}

/* ---- Tensors that spellings often need ---- */

Fill fill_for_inputs(int64_t inputs)
{
    return (Fill){FILL_UNIFORM, 1 / sqrtf((float)inputs)};
}

View view_of_number(double number)
{
    return view_of_constant((float)number);
}

View call_range(Call *call, int64_t count)
{
    Model *model = call->composer->model;
    if (count < 1 || count > MAX_RANGE) {
        call_fail(call, "counts to %lld, where the limits are 1 and %s", (long long)count,
                  text_count(MAX_RANGE).text);
    }
    if (call->composer->has_failed) {
        return (View){.rank = 1};
    }
    ParameterStore *store = &model->store;
    *APPEND(store->parameters, store->count) = (Parameter){
        .name = "a range",
        .kind = PARAMETER_CONSTANT,
        .rank = 1,
        .dimensions = {count},
        .size = count,
        .fill = {FILL_RANGE},
        .frozen = true,
    };
    View range = view_of(graph_add_state(&model->graph, store, store->count - 1, STATE_PARAMETERS));
    range.is_whole = true;
    return range;
}

View call_curve(Call *call, View x, Curve curve)
{
    x.is_whole = false;
    return compose_activation(
        call->composer, x,
        (Attributes){.activation = curve.kind, .activation_parameters = {curve.a, curve.b}});
}

View call_with_fixed_batch(Call *call, View view)
{
    if (view.rank > 0 && view_batch_axis(&view) < 0 && view_repeats(&view, 0) &&
        view_size(&view, 0).size == call->composer->fixed_batch) {
        view.axes[0] = axis_repeating((Dimension){1, true});
    }
    return view;
}

View view_without_axes(View view, unsigned axes)
{
    for (int axis = view.rank - 1; axis >= 0; axis--) {
        view = axes >> axis & 1 ? view_remove_axis(&view, axis) : view;
    }
    return view;
}
