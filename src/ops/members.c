#include "ops/members.h"

#include "ops/layer_views.h"

static bool check_source(Builder *builder, const LayerSpec *spec, int count)
{
    const Value *source = spec->sources[0];
    if (builder->model->members) {
        return yaml_error(builder->error, spec->node, "a model may have only one %s layer",
                          spec->type);
    }
    Misfit misfit = {.remedy = "a linear layer with 'units: auto' and as many 'groups' gives that"};
    TEXT_FORMAT(misfit.wanted.text, "features that divide among %d members", count);
    return (source->shape.kind != SHAPE_IMAGE && source->shape.channels % count == 0) ||
           builder_refuse(builder, spec, &(Node){.inputs = {source}}, &misfit);
}

/* (B, T, M * C) becomes the members' rows, (B, T * M, C), and then their mean, (B, T, C). T may be
 * absent. */
static bool build(Builder *builder, const LayerSpec *spec)
{
    int count = 0;
    if (!spec_integer(builder, spec, "count", 1, MAX_WIDTH, &count) ||
        !check_source(builder, spec, count)) {
        return false;
    }
    Composer composer = {.model = builder->model};
    View view = view_of(spec->sources[0]);
    int axis = view.rank - 1;
    Sizes apart = view_sizes(&view);
    apart.axes[apart.rank++] = (Dimension){.size = apart.axes[axis].size / count};
    apart.axes[axis].size = count;

    view = compose_merge(&composer, compose_reshape(&composer, view, apart), 1, axis);
    if (!layer_conclude(builder, spec, &composer, view)) {
        return false;
    }
    builder->model->members = builder->last;
    view = compose_reshape(&composer, view_of(builder->last), apart);
    view = compose_reduce(&composer, view, 1U << axis, REDUCTION_MEAN);
    return layer_conclude(builder, spec, &composer, view_remove_axis(&view, axis));
}

const Spelling members_spellings[] = {
    {MEMBERS_LAYER, OPTIONS("count"), build, .yields_to_blocks = true},
    {0},
};
