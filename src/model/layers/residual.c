/* body(x) + shortcut(x). A `projection` is a shortcut that is built only when the body changes the
 * shape, which is what lets one block describe every stage of a ResNet. */
#include "model/builder.h"

static bool add_branch(Builder *builder, const LayerSpec *spec, const YamlNode *list,
                       const char *branch)
{
    char positions[MAX_NAME_LENGTH];
    TEXT_FORMAT(positions, "%s.%s.", spec->name, branch);
    return builder_add_list(builder, list, spec->scope, positions, spec->prefix);
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    const YamlNode *body = spec_node(spec, "body");
    const YamlNode *shortcut = spec_node(spec, "shortcut");
    const YamlNode *projection = spec_node(spec, "projection");
    if (!body || (shortcut && projection)) {
        return yaml_error(
            builder->error, spec->node,
            "a residual needs 'body', and at most one of 'shortcut' and 'projection'");
    }

    int fork = builder->last;
    Shape input = builder->shape;
    if (!add_branch(builder, spec, body, "body")) {
        return false;
    }
    int body_end = builder->last;
    Shape output = builder->shape;

    builder->last = fork;
    builder->shape = input;
    if (projection && !shape_equal(input, output)) {
        shortcut = projection;
    }
    if (shortcut && !add_branch(builder, spec, shortcut, "shortcut")) {
        return false;
    }
    if (!shape_equal(builder->shape, output)) {
        return yaml_error(builder->error, spec->node,
                          "layer '%s' (residual) cannot add its body's %s to its %s's %s",
                          spec->name, shape_label(output).text, shortcut ? "shortcut" : "input",
                          shape_label(builder->shape).text);
    }

    /* The later branch is the source, so that its last layer can be fused with the addition. */
    int shortcut_end = builder->last;
    builder->last = (int)larger(body_end, shortcut_end);
    Layer *layer = builder_add_layer(builder, spec, OP_ADD, output);
    layer->addend = (int)smaller(body_end, shortcut_end);
    layer->flops = (double)shape_size(output);
    return true;
}

const LayerType layer_residual = {
    "residual", (const char *const[]){COMMON_OPTIONS, "body", "shortcut", "projection", NULL},
    build};
