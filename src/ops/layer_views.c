#include "ops/layer_views.h"

#include "ops/ops.h"

/* The value without a batch that each sample of this one is a copy of; or NULL. */
static const Value *original_of(const Graph *graph, const Value *value)
{
    for (int i = graph->node_count - 1; i >= 0 && graph->nodes[i].outputs[0]->id >= value->id;
         i--) {
        const Node *node = &graph->nodes[i];
        const Value *source = node->inputs[0];
        if (node->outputs[0] == value && node->op == &op_map && source &&
            !value_has_batch(source) && node->attributes.function == FUNCTION_COPY &&
            loops_run_in_order(&node->attributes.loops, 0)) {
            return source;
        }
    }
    return NULL;
}

View layer_view(const Builder *builder, const Value *value)
{
    View view = view_of(value);
    const Value *original = original_of(&builder->model->graph, value);
    if (original) {
        view.value = original;
        view.axes[0] = (ViewAxis){0};
    }
    return view;
}

bool layer_conclude(Builder *builder, const LayerSpec *spec, Composer *composer, View view)
{
    for (int i = 0; i < spec->source_count; i++) {
        if (!builder_check_scalars(builder, spec, &(Node){&op_map, .inputs = {spec->sources[i]}})) {
            return false;
        }
    }
    if (view.rank == 1) {
        view = view_insert_axis(&view, 1);
    } else if (view.rank > MAX_RANK) {
        compose_fail(composer, "would give samples of more than %d axes", MAX_RANK - 1);
    }
    const Value *output = compose_sample(composer, view);
    if (composer->has_failed) {
        return yaml_error(builder->error, spec->node, "layer '%s' (%s) %s", spec->name, spec->type,
                          composer->why.text);
    }
    builder->last = builder->model->layers[builder->model->layer_count - 1].output = output;
    return !builder->has_failed;
}

/* ---- Options ---- */

bool layer_numbers(Builder *builder, const LayerSpec *spec, const char *key, int most,
                   Numbers *numbers)
{
    const YamlNode *given = NULL;
    if (!spec_option(builder, spec, key, &given)) {
        return false;
    }
    if (!given) {
        return yaml_error(builder->error, spec->node, "layer '%s' (%s) needs '%s'", spec->name,
                          spec->type, key);
    }
    *numbers = (Numbers){.count = given->kind == YAML_LIST ? given->count : 1};
    if (numbers->count < 1 || numbers->count > most) {
        return yaml_error(builder->error, given, "'%s' must be one whole number%s", key,
                          most > 1 ? text_label(", or a list of up to %d", most).text : "");
    }
    for (int i = 0; i < numbers->count; i++) {
        const YamlNode *item = given->kind == YAML_LIST ? given->entries[i].value : given;
        if (!spec_substitute(builder, item, spec->scope, &item) ||
            !yaml_integer(item, key, -MAX_TENSOR_ELEMENTS, MAX_TENSOR_ELEMENTS, &numbers->items[i],
                          builder->error)) {
            return false;
        }
    }
    return true;
}

bool layer_axes(Builder *builder, const LayerSpec *spec, int rank, int most, Numbers *axes)
{
    if (!layer_numbers(builder, spec, "axis", most, axes)) {
        return false;
    }
    unsigned seen = 0;
    for (int *axis = axes->items; axis < axes->items + axes->count; axis++) {
        int given = *axis;
        *axis = given < 0 ? given + rank : given;
        if (*axis < 1 || *axis >= rank) {
            return yaml_error(
                builder->error, spec->node,
                "layer '%s' (%s) cannot work on axis %d: axis 0 is the batch, and the "
                "last is %d",
                spec->name, spec->type, given, rank - 1);
        }
        if (seen >> *axis & 1) {
            return yaml_error(builder->error, spec->node, "layer '%s' (%s) names axis %d twice",
                              spec->name, spec->type, *axis);
        }
        seen |= 1U << *axis;
    }
    return true;
}

/* ---- Broadcasting ---- */

static bool sizes_broadcast(int a, int b)
{
    return a == b || a == 1 || b == 1;
}

/* Makes `so_far` the shape that both broadcast to, if there is one. */
static bool broadcast(Shape *so_far, Shape next)
{
    Shape a = so_far->kind >= next.kind ? *so_far : next;
    Shape b = so_far->kind >= next.kind ? next : *so_far;
    bool fits = a.kind == b.kind
                    ? sizes_broadcast(a.height, b.height) && sizes_broadcast(a.width, b.width) &&
                          sizes_broadcast(a.channels, b.channels)
                    : b.kind == SHAPE_VECTOR && (b.channels == a.channels || b.channels == 1);
    if (fits) {
        *so_far = (Shape){a.kind, (int)larger(a.height, b.height), (int)larger(a.width, b.width),
                          (int)larger(a.channels, b.channels)};
    }
    return fits;
}

/* A vector goes with the channels of an image, or the features of a sequence. */
static View view_as(const Builder *builder, const Value *value, ShapeKind kind)
{
    View view = layer_view(builder, value);
    if (value->shape.kind == kind) {
        return view;
    }
    view = view_insert_axis(&view, kind == SHAPE_IMAGE ? 2 : 1);
    return kind == SHAPE_IMAGE ? view_insert_axis(&view, 2) : view;
}

bool layer_combine(Builder *builder, const LayerSpec *spec, Function function)
{
    Shape shape = spec->sources[0]->shape;
    for (int i = 1; i < spec->source_count; i++) {
        Node node = {&op_map, .inputs = {spec->sources[i]}};
        Misfit misfit = {0};
        TEXT_FORMAT(misfit.wanted.text, "inputs of one shape, here %s", shape_label(shape).text);
        if (!builder_check_scalars(builder, spec, &node)) {
            return false;
        }
        if (!broadcast(&shape, spec->sources[i]->shape)) {
            misfit.remedy = "only an axis of 1, or a vector of channels, is broadcast";
            return builder_refuse(builder, spec, &node, &misfit);
        }
    }
    Composer composer = {.model = builder->model};
    View so_far = view_as(builder, spec->sources[0], shape.kind);
    for (int i = 1; i < spec->source_count; i++) {
        so_far = compose_binary(&composer, function, so_far,
                                view_as(builder, spec->sources[i], shape.kind));
    }
    return layer_conclude(builder, spec, &composer, so_far);
}
