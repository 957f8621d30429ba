/* What the files of the ops that change an image's size have in common. */
#ifndef OPS_RESAMPLE_FILE_H
#define OPS_RESAMPLE_FILE_H

#include "ops/op_file.h"

enum {
    MAX_RESAMPLED_SIDE = 1 << 24 /* fp32 holds every position below it */
};

/* The shape rule: an image or a sequence, of the sizes in the attribute `resampling`. */
static inline int infer_resized(const Node *node, Type *outputs, Misfit *misfit)
{
    const Value *source = node->inputs[0];
    Shape result = source->shape;
    if (result.kind == SHAPE_VECTOR || source->type.scalar != SCALAR_ACTIVATION) {
        *misfit = (Misfit){.wanted = {"[channels, height, width] or [time, features]"}, .rank = 4};
        return 0;
    }
    result.height = node->attributes.resampling.down.size;
    result.width = node->attributes.resampling.across.size;
    if (result.kind == SHAPE_SEQUENCE && result.width != 1) {
        *misfit = (Misfit){.wanted = {"[channels, height, width]"}, .rank = 4};
        return 0;
    }
    if (smaller(result.height, result.width) < 1 ||
        larger(result.height, result.width) > MAX_RESAMPLED_SIDE ||
        larger(source->shape.height, source->shape.width) > MAX_RESAMPLED_SIDE) {
        TEXT_FORMAT(misfit->wanted.text, "sides that are from 1 to %s long, before it and after",
                    text_count(MAX_RESAMPLED_SIDE).text);
        return 0;
    }
    outputs[0] = type_of_batch(SCALAR_ACTIVATION, result);
    return 1;
}

/* Where an element of an image or a sequence is. */
typedef struct {
    int64_t sample;
    int y;
    int x;
    int channel;
} Element;

static inline Element element_at(Shape shape, int64_t index)
{
    int64_t row = index / shape.channels;
    return (Element){row / shape_rows(shape), (int)(row / shape.width % shape.height),
                     (int)(row % shape.width), (int)(index % shape.channels)};
}

static inline int64_t element_index(Shape shape, Element at)
{
    return ((at.sample * shape.height + at.y) * shape.width + at.x) * shape.channels + at.channel;
}

/* An option's `count` items: a list of so many, or one value for all. All NULL if it is absent. */
static inline bool spec_items(Builder *builder, const LayerSpec *spec, const char *key, int count,
                              const YamlNode **items)
{
    const YamlNode *node = NULL;
    if (!spec_option(builder, spec, key, &node)) {
        return false;
    }
    bool is_list = node && node->kind == YAML_LIST;
    if (is_list && node->count != count) {
        return yaml_error(builder->error, node,
                          "layer '%s' (%s) is given %s, so '%s' must be a number or a list of %d",
                          spec->name, spec->type, shape_label(spec->sources[0]->shape).text, key,
                          count);
    }
    for (int i = 0; i < count; i++) {
        items[i] = node;
        if (is_list && !spec_substitute(builder, node->entries[i].value, spec->scope, &items[i])) {
            return false;
        }
    }
    return true;
}

static inline int spec_spatial_axes(const LayerSpec *spec)
{
    return spec->sources[0]->shape.kind == SHAPE_SEQUENCE ? 1 : 2;
}

/* Reads `size`, which is required. */
static inline bool spec_size(Builder *builder, const LayerSpec *spec, Resampling *resampling)
{
    const YamlNode *sizes[2] = {0};
    if (!spec_items(builder, spec, "size", spec_spatial_axes(spec), sizes)) {
        return false;
    }
    if (!sizes[0]) {
        return yaml_error(builder->error, spec->node, "layer '%s' (%s) needs 'size'", spec->name,
                          spec->type);
    }
    Error *error = builder->error;
    resampling->across.size = spec->sources[0]->shape.width;
    return yaml_integer(sizes[0], "size", 1, MAX_RESAMPLED_SIDE, &resampling->down.size, error) &&
           yaml_integer(sizes[1], "size", 1, MAX_RESAMPLED_SIDE, &resampling->across.size, error);
}

#endif
