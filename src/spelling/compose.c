/* Adding nodes, and bringing views into the layouts that ops take. */
#include "spelling/compose.h"

#include "ops/ops.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    COPIES_REMEMBERED = 64 /* nodes back, for a copy that is asked for again */
};

/* Stands for every result after a failure. */
static const Value nothing = {.type = {.rank = 2, .axes = {{1, true}, {1, false}}},
                              .shape = {SHAPE_VECTOR, 1, 1, 1},
                              .parameter = NO_PARAMETER};

void compose_fail(Composer *composer, const char *format, ...)
{
    if (!composer->has_failed) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(composer->why.text, sizeof composer->why.text, format, arguments);
        va_end(arguments);
    }
    composer->has_failed = true;
}

const Value *compose_node(Composer *composer, Node node)
{
    Model *model = composer->model;
    Type types[MAX_OPERANDS];
    Misfit misfit = {0};
    int count = composer->has_failed ? 0 : node.op->infer(&node, types, &misfit);
    if (count == 0) {
        const Value *input = node.inputs[misfit.input];
        compose_fail(composer, "takes %s, not %s", misfit.wanted.text,
                     input ? shape_label(input->shape).text : "this");
    } else if (type_size(&types[0], 1) > MAX_TENSOR_ELEMENTS) {
        compose_fail(composer, "gives more than %s values", text_count(MAX_TENSOR_ELEMENTS).text);
    } else if (model->graph.node_count >= MAX_NODES) {
        compose_fail(composer, "is past the limit of %s ops", text_count(MAX_NODES).text);
    }
    if (composer->has_failed) {
        return &nothing;
    }
    for (int i = 0; i < count; i++) {
        node.outputs[i] = graph_add_value(&model->graph, types[i]);
    }
    node.layer = model->layer_count - 1;
    graph_add_node(&model->graph, node);
    model->layers[node.layer].output = node.outputs[0];
    model->layers[node.layer].flops += node_flops(&node);
    return node.outputs[0];
}

bool compose_is_learnt(const Composer *composer, const Value *value)
{
    if (!value || composer->has_failed) {
        return false;
    }
    const Graph *graph = &composer->model->graph;
    bool *is_reached = memory_new((size_t)graph->value_count, sizeof *is_reached);
    is_reached[value->id] = true;
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const Node *node = &graph->nodes[index];
        for (int i = 0; is_reached[node->outputs[0]->id] && i < MAX_OPERANDS; i++) {
            if (node_passes_gradient(node, i)) {
                is_reached[node->inputs[i]->id] = true;
            }
        }
    }
    bool is_learnt = false;
    for (int id = 0; id < graph->value_count; id++) {
        is_learnt |= is_reached[id] && value_is_state(graph->values[id]) &&
                     parameter_trains(model_parameter(composer->model, graph->values[id]));
    }
    free(is_reached);
    return is_learnt;
}

/* ---- Copies ---- */

static bool is_same_copy(const Node *a, const Node *b)
{
    const Attributes *first = &a->attributes;
    const Attributes *second = &b->attributes;
    return a->op == b->op && a->inputs[0] && a->inputs[0] == b->inputs[0] &&
           first->function == second->function && type_equal(&first->result, &second->result) &&
           memcmp(&first->loops, &second->loops, sizeof first->loops) == 0;
}

static const Value *add_copy(Composer *composer, const View *view, Type type)
{
    Node node = {&op_map, .inputs = {view->value}};
    node.attributes = (Attributes){.function = FUNCTION_COPY, .result = type};
    node.attributes.constants[0] = view->constant;
    if (!views_loops(view, 1, &node.attributes.loops)) {
        compose_fail(composer, "moves a tensor that is cut into more than %d axes", MAX_LOOPS);
    }
    const Graph *graph = &composer->model->graph;
    for (int64_t i = larger(graph->node_count - COPIES_REMEMBERED, 0); i < graph->node_count; i++) {
        if (!composer->has_failed && is_same_copy(&graph->nodes[i], &node)) {
            return graph->nodes[i].outputs[0];
        }
    }
    return compose_node(composer, node);
}

const Value *compose_value(Composer *composer, View view, Type type)
{
    if (view_has_samples(&view) && !type_has_batch(&type)) {
        compose_fail(composer, "has a weight that depends on the samples");
    }
    return view_is_dense(&view) && type_equal(&view.value->type, &type)
               ? view.value
               : add_copy(composer, &view, type);
}

View compose_dense(Composer *composer, View view)
{
    if (view_is_dense(&view) || composer->has_failed) {
        return view;
    }
    return view_dense(&view, add_copy(composer, &view, view_type(&view, view_has_samples(&view))));
}

View compose_distinct(Composer *composer, View view)
{
    if (view_covers_value(&view) && view.value->type.scalar == SCALAR_ACTIVATION) {
        return view;
    }
    AxisOrder order = view_memory_order(&view);
    View ordered = view_permute(&view, order);
    ordered.is_whole = false;
    ordered = view_dense(&ordered, add_copy(composer, &ordered, view_type(&ordered, true)));
    return view_unpermute(&ordered, order);
}

const Value *compose_weight(Composer *composer, View view, ValueLayout layout)
{
    if (view.rank > MAX_RANK || view_batch_axis(&view) >= 0 ||
        (layout == LAYOUT_CHANNELS_LAST && view.rank < 3)) {
        Sizes sizes = view_sizes(&view);
        compose_fail(composer, "cannot take a weight of %s", sizes_label(&sizes).text);
        return &nothing;
    }
    Type type = {.scalar = SCALAR_FLOAT, .layout = layout, .rank = view.rank};
    for (int i = 0; i < view.rank; i++) {
        type.axes[i] = view_size(&view, i);
    }
    return compose_value(
        composer, layout == LAYOUT_ROW_MAJOR ? view : view_move_axis(&view, 1, view.rank - 1),
        type);
}

/* ---- Changes of a view that may need a copy first ---- */

static bool is_uniform(const View *view)
{
    bool uniform = true;
    for (int i = 0; i < view->rank; i++) {
        uniform &= view_repeats(view, i);
    }
    return uniform;
}

static int batch_axes(const Sizes *sizes)
{
    int count = 0;
    for (int i = 0; i < sizes->rank; i++) {
        count += sizes->axes[i].per_sample;
    }
    return count;
}

static bool check_sizes(Composer *composer, const Sizes *sizes)
{
    for (int i = 0; i < sizes->rank; i++) {
        if (sizes->axes[i].size < 1) {
            compose_fail(composer, "gives an empty tensor, %s", sizes_label(sizes).text);
        }
    }
    if (batch_axes(sizes) > 1) {
        compose_fail(composer, "sets samples against each other, in %s", sizes_label(sizes).text);
    } else if (!composer->has_failed && sizes_count(sizes) > MAX_TENSOR_ELEMENTS) {
        compose_fail(composer, "gives more than %s values", text_count(MAX_TENSOR_ELEMENTS).text);
    }
    return !composer->has_failed;
}

/* What a failed call returns, so that its caller's axes stay in range. */
static View placeholder(int rank)
{
    return (View){.rank = rank};
}

View compose_reshape(Composer *composer, View view, Sizes sizes)
{
    Sizes before = view_sizes(&view);
    if (!check_sizes(composer, &sizes)) {
        return placeholder(sizes.rank);
    }
    if (sizes_count(&sizes) != sizes_count(&before) || batch_axes(&sizes) != batch_axes(&before)) {
        compose_fail(composer, "cannot make %s of %s", sizes_label(&sizes).text,
                     sizes_label(&before).text);
        return placeholder(sizes.rank);
    }
    if (is_uniform(&view)) {
        view.rank = 0;
        return compose_expand(composer, view, sizes);
    }
    if (view_reshape(&view, &sizes)) {
        return view;
    }
    view = compose_dense(composer, view);
    if (composer->has_failed || !view_reshape(&view, &sizes)) {
        compose_fail(composer, "mixes up the samples, making %s of %s", sizes_label(&sizes).text,
                     sizes_label(&before).text);
        return placeholder(sizes.rank);
    }
    return view;
}

View compose_merge(Composer *composer, View view, int first, int count)
{
    Sizes sizes = view_sizes(&view);
    if (count < 1 || first + count > view.rank) {
        compose_fail(composer, "merges axes that %s does not have", sizes_label(&sizes).text);
        return view;
    }
    for (int i = first + 1; i < view.rank; i++) {
        if (i < first + count) {
            sizes.axes[first].size *= sizes.axes[i].size;
            sizes.axes[first].per_sample |= sizes.axes[i].per_sample;
        } else {
            sizes.axes[i - count + 1] = sizes.axes[i];
        }
    }
    sizes.rank -= count - 1;
    return compose_reshape(composer, view, sizes);
}

/* NULL unless an op of this type makes the value. */
static const Node *maker_of(const Composer *composer, const Value *value, const OpType *op)
{
    const Graph *graph = &composer->model->graph;
    for (int i = graph->node_count - 1; value && i >= 0; i--) {
        if (graph->nodes[i].outputs[0] == value) {
            return graph->nodes[i].op == op ? &graph->nodes[i] : NULL;
        }
    }
    return NULL;
}

/* Where a value joins a piece of each level of a recurrent stack, the top one's; else NULL. */
static const Value *top_state_in(const Composer *composer, const Value *value)
{
    const Node *join = maker_of(composer, value, &op_concat);
    const Node *below = NULL;
    int count = 0;
    for (; join && count < MAX_OPERANDS && join->inputs[count]; count++) {
        const Node *copy = maker_of(composer, join->inputs[count], &op_map);
        const Node *level = copy ? maker_of(composer, copy->inputs[0], &op_recurrent) : NULL;
        if (!level || copy->inputs[1] ||
            (below && level->inputs[OPERAND_SOURCE] != below->outputs[0])) {
            return NULL;
        }
        below = level;
    }
    return join && shape_rows(value->shape) == 1 ? join->inputs[count - 1] : NULL;
}

/* Code often takes only the last of a stack's final states. If the others are not read, neither are
 * the values between the levels, and one call can run them all. */
static View without_lower_states(const Composer *composer, View view)
{
    const Value *top = composer->has_failed ? NULL : top_state_in(composer, view.value);
    if (!top) {
        return view;
    }
    int before = view.value->shape.channels - top->shape.channels;
    int lowest = view.offset;
    for (const ViewAxis *axis = view.axes; axis < view.axes + view.rank; axis++) {
        for (const Factor *each = axis->factors; each < axis->factors + axis->count; each++) {
            lowest += each->stride < 0 ? (each->size - 1) * each->stride : 0;
        }
    }
    if (lowest >= before) {
        view.value = top;
        view.offset -= before;
    }
    return view;
}

View compose_slice(Composer *composer, View view, int axis, Slice slice)
{
    Dimension size = view_size(&view, axis);
    double last = (double)slice.start + ((double)slice.count - 1) * (double)slice.step;
    if (size.per_sample) {
        compose_fail(composer, "picks out some of the batch's samples");
    } else if (slice.count < 1 || fmin((double)slice.start, last) < 0 ||
               fmax((double)slice.start, last) >= (double)size.size) {
        compose_fail(composer, "takes %s from an axis of %lld",
                     slice.count < 1 ? "nothing" : "too much", (long long)size.size);
    }
    if (composer->has_failed || (slice.count == size.size && slice.step == 1) ||
        view_slice(&view, axis, slice)) {
        return without_lower_states(composer, view);
    }
    view = compose_dense(composer, view);
    view_slice(&view, axis, slice);
    return view;
}

View compose_insert_axis(Composer *composer, View view, int axis)
{
    if (view.rank == MAX_VIEW_RANK || axis > view.rank) {
        compose_fail(composer, "gives more than %d axes", MAX_VIEW_RANK);
        return view;
    }
    return view_insert_axis(&view, axis);
}

/* An axis that starts with as many repeats as a fixed batch has samples can stand for the batch. */
static bool become_batch(const Composer *composer, View *view, int axis, Dimension wanted)
{
    Dimension size = view_size(view, axis);
    return wanted.per_sample && !size.per_sample &&
           size.size == wanted.size * composer->fixed_batch &&
           view_take_batch(view, axis, composer->fixed_batch);
}

View compose_expand(Composer *composer, View view, Sizes sizes)
{
    Sizes before = view_sizes(&view);
    bool fits = view.rank <= sizes.rank;
    if (!check_sizes(composer, &sizes)) {
        return placeholder(sizes.rank);
    }
    while (view.rank < sizes.rank) {
        view = view_insert_axis(&view, 0);
    }
    for (int i = 0; fits && i < sizes.rank; i++) {
        Dimension size = view_size(&view, i);
        if (dimension_is_one(size)) {
            view.axes[i] = axis_repeating(sizes.axes[i]);
        } else {
            fits = dimension_equal(size, sizes.axes[i]) ||
                   become_batch(composer, &view, i, sizes.axes[i]);
        }
    }
    if (!fits) {
        compose_fail(composer, "cannot broadcast %s to %s", sizes_label(&before).text,
                     sizes_label(&sizes).text);
    }
    return fits ? view : placeholder(sizes.rank);
}

Sizes compose_broadcast_sizes(Composer *composer, const View *views, int count)
{
    Sizes sizes = {0};
    for (int i = 0; i < count; i++) {
        sizes.rank = (int)larger(sizes.rank, views[i].rank);
    }
    for (int axis = 0; axis < sizes.rank; axis++) {
        sizes.axes[axis] = (Dimension){1, false};
        for (const View *view = views; view < views + count; view++) {
            int own = axis - (sizes.rank - view->rank);
            if (own >= 0 &&
                (dimension_is_one(sizes.axes[axis]) || view_size(view, own).per_sample)) {
                sizes.axes[axis] = view_size(view, own);
            }
        }
    }
    check_sizes(composer, &sizes);
    return sizes;
}

/* ---- The layouts that ops take ---- */

const Value *compose_sample(Composer *composer, View view)
{
    Sizes sizes = view_sizes(&view);
    if (view.rank < 2 || view.rank > MAX_RANK || sizes.axes[0].size != 1 ||
        view_batch_axis(&view) > 0) {
        composer->needs_lone_batch |= !composer->has_failed;
        compose_fail(composer,
                     "needs the batch, and nothing else, as the first of its axes, not %s",
                     sizes_label(&sizes).text);
        return &nothing;
    }
    Type type = {SCALAR_ACTIVATION, view.rank == 4 ? LAYOUT_CHANNELS_LAST : LAYOUT_ROW_MAJOR,
                 .rank = view.rank};
    memcpy(type.axes, sizes.axes, (size_t)view.rank * sizeof *type.axes);
    type.axes[0].per_sample = true;
    return compose_value(composer, view.rank == 4 ? view_move_axis(&view, 1, 3) : view, type);
}

Rows compose_rows(Composer *composer, View view, int axis)
{
    if (view.rank == 0 || view_size(&view, axis).per_sample) {
        compose_fail(composer, "works across the samples of a batch");
    }
    if (composer->has_failed) {
        return (Rows){&nothing, view, axis};
    }
    int last = view.rank - 1;
    View distinct = view;
    for (int i = 0; i < view.rank; i++) {
        distinct.axes[i] = i != axis && view_repeats(&view, i) ? (ViewAxis){0} : view.axes[i];
    }
    AxisOrder order = view_memory_order(&distinct);
    int place = 0;
    while (order.axes[place] != axis) {
        place++;
    }
    memmove(order.axes + place, order.axes + place + 1, (size_t)(last - place) * sizeof(int));
    order.axes[last] = axis;

    View ordered = view_permute(&distinct, order);
    ordered.is_whole = false;
    const Value *value = view.value;
    if (!view_is_dense(&ordered) || value->type.scalar != SCALAR_ACTIVATION ||
        value->shape.channels != view_size(&view, axis).size) {
        value = add_copy(composer, &ordered, view_rows_type(&ordered, view_size(&view, axis).size));
    }
    ordered = view_dense(&ordered, value);
    Rows rows = {value, view_unpermute(&ordered, order), axis};
    for (int i = 0; i < view.rank; i++) {
        rows.view.axes[i] = i != axis && view_repeats(&view, i) ? view.axes[i] : rows.view.axes[i];
    }
    return rows;
}

View rows_result(const Rows *rows, const Value *result)
{
    if (result == &nothing) {
        return placeholder(rows->view.rank);
    }
    View view = rows->view;
    view.value = result;
    for (ViewAxis *axis = view.axes; axis < view.axes + view.rank; axis++) {
        for (Factor *factor = axis->factors; factor < axis->factors + axis->count; factor++) {
            factor->stride = factor->stride / rows->value->shape.channels * result->shape.channels;
        }
    }
    view.axes[rows->axis] = view_of(result).axes[result->shape.kind == SHAPE_SEQUENCE ? 2 : 1];
    return view;
}

const Value *compose_image(Composer *composer, View view)
{
    if (view.rank != 3 && view.rank != 4) {
        Sizes sizes = view_sizes(&view);
        compose_fail(composer, "takes one or two axes after the batch and the channels, not %s",
                     sizes_label(&sizes).text);
        return &nothing;
    }
    return compose_sample(composer, view.rank == 3 ? view_transpose(&view, 1, 2) : view);
}

View image_result(const View *input, const Value *result)
{
    if (result == &nothing) {
        return placeholder(input->rank);
    }
    View view = view_of(result);
    view.axes[0] = input->axes[0];
    return view.rank == 3 ? view_transpose(&view, 1, 2) : view;
}
