/* Attention in YAML: torch.nn.MultiheadAttention, and the op alone for sources that are projected
 * already. */
#include "ops/attention.h"
#include "ops/op_file.h"
#include "spelling/compose.h"

static bool refuse(Builder *builder, const LayerSpec *spec, const char *reason)
{
    return yaml_error(builder->error, spec->node, "layer '%s' (%s) %s", spec->name, spec->type,
                      reason);
}

static bool divide(Builder *builder, const LayerSpec *spec, int64_t whole, const char *things,
                   int parts, const char *name, int *each)
{
    Phrase reason;
    TEXT_FORMAT(reason.text, "cannot divide %lld %s among %d %s", (long long)whole, things, parts,
                name);
    *each = (int)(whole / parts);
    return whole % parts == 0 || refuse(builder, spec, reason.text);
}

/* With fewer than three sources, the last also stands for those that are missing. */
static const Value *source_of(const LayerSpec *spec, int part)
{
    return spec->sources[smaller(part, spec->source_count - 1)];
}

/* A fourth source has a row for each head's queries, for each query, or one for all. */
static bool read_mask_source(Builder *builder, const LayerSpec *spec, Node *node)
{
    Attention *attention = &node->attributes.attention;
    const Value *mask = spec->sources[ATTENTION_MASK];
    int64_t queries = (int64_t)attention->groups * attention->queries;
    int64_t rows = shape_rows(mask->shape);
    int keys = attention->keys;
    if (mask->shape.channels != keys ||
        (rows != 1 && rows != queries && rows != queries * attention->heads)) {
        Phrase reason;
        TEXT_FORMAT(reason.text, "takes a mask of [%d], [%lld, %d] or [%lld, %d], not %s", keys,
                    (long long)queries, keys, (long long)queries * attention->heads, keys,
                    shape_label(mask->shape).text);
        return refuse(builder, spec, reason.text);
    }
    node->inputs[ATTENTION_MASK] = mask;
    attention->mask = (MaskAccess){.group = rows > 1 ? attention->queries * keys : 0,
                                   .head = rows > queries ? (int32_t)(queries * keys) : 0,
                                   .query = rows > 1 ? keys : 0,
                                   .key = 1};
    return true;
}

static bool read_mask(Builder *builder, const LayerSpec *spec, Node *node)
{
    Attention *attention = &node->attributes.attention;
    bool is_stored = false;
    if (!spec_switch(builder, spec, "stored_mask", &is_stored)) {
        return false;
    }
    if (spec->source_count > ATTENTION_MASK) {
        return is_stored ? refuse(builder, spec, "takes a fourth input or 'stored_mask', not both")
                         : read_mask_source(builder, spec, node);
    }
    if (is_stored) {
        node->inputs[ATTENTION_MASK] = builder_parameter(
            builder, spec, "mask", STATE_STATISTICS,
            (int64_t[]){attention->queries, attention->keys, 0}, (Fill){FILL_CONSTANT, 0});
        attention->mask = (MaskAccess){.query = attention->keys, .key = 1};
    }
    return true;
}

/* What both spellings have. */
static bool read_options(Builder *builder, const LayerSpec *spec, Node *node)
{
    *node = (Node){&op_attention, .attributes.stream = builder->model->layer_count - 1};
    Attention *attention = &node->attributes.attention;
    attention->groups = 1;
    double rate = 0;
    if (spec->source_count > ATTENTION_MASK + 1) {
        return refuse(builder, spec, "takes at most four inputs: queries, keys, values and a mask");
    }
    if (!spec_integer(builder, spec, "heads", 1, MAX_WIDTH, &attention->heads) ||
        !spec_integer(builder, spec, "groups", 1, MAX_WIDTH, &attention->groups) ||
        !spec_switch(builder, spec, "causal", &attention->causal) ||
        !spec_number(builder, spec, "dropout", 0, 1, &rate)) {
        return false;
    }
    node->attributes.rate = (float)rate;
    attention->kv_heads = attention->heads;
    return divide(builder, spec, shape_rows(source_of(spec, ATTENTION_QUERY)->shape), "queries",
                  attention->groups, "groups", &attention->queries) &&
           divide(builder, spec, shape_rows(source_of(spec, ATTENTION_KEY)->shape), "keys",
                  attention->groups, "groups", &attention->keys);
}

/* ---- Without parameters ---- */

/* The last of fewer than three sources holds the remaining parts side by side. */
static bool place_parts(Builder *builder, const LayerSpec *spec, Node *node)
{
    Attention *attention = &node->attributes.attention;
    int heads = attention->heads + (spec->source_count == 1 ? 2 * attention->kv_heads : 0);
    if (!divide(builder, spec, spec->sources[0]->shape.channels, "features", heads,
                spec->source_count == 1 ? "heads of queries, keys and values" : "heads",
                &attention->key_width)) {
        return false;
    }
    int64_t next_channel = 0;
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        node->inputs[part] = source_of(spec, part);
        attention->offsets[part] = part < spec->source_count ? 0 : (int)next_channel;
        next_channel = attention_channels(attention, part).end;
    }

    int keys_end = (int)attention_channels(attention, ATTENTION_KEY).end;
    int key_channels = node->inputs[ATTENTION_KEY]->shape.channels;
    bool keys_are_alone = spec->source_count > ATTENTION_VALUE;
    if (keys_are_alone ? key_channels != keys_end : key_channels <= keys_end) {
        Phrase reason;
        TEXT_FORMAT(reason.text, "takes keys of %d features%s, but its second input has %d",
                    keys_end, keys_are_alone ? "" : " and then values", key_channels);
        return refuse(builder, spec, reason.text);
    }
    return divide(builder, spec,
                  node->inputs[ATTENTION_VALUE]->shape.channels -
                      attention->offsets[ATTENTION_VALUE],
                  "features of values", attention->kv_heads, "heads", &attention->value_width);
}

static bool build_projected(Builder *builder, const LayerSpec *spec)
{
    Node node;
    Attention *attention = &node.attributes.attention;
    if (!read_options(builder, spec, &node) ||
        !spec_integer(builder, spec, "kv_heads", 1, attention->heads, &attention->kv_heads) ||
        !place_parts(builder, spec, &node)) {
        return false;
    }
    double scale = 1 / sqrt(attention->key_width);
    if (!spec_number(builder, spec, "scale", -MAX_WIDTH, MAX_WIDTH, &scale)) {
        return false;
    }
    attention->scale = (float)scale;
    return read_mask(builder, spec, &node) && builder_apply(builder, spec, node);
}

/* ---- With parameters ---- */

/* A linear node's weight and its bias, which may be absent. */
typedef struct {
    const Value *weight;
    const Value *bias;
} Projection;

static const Value *add_weight(Builder *builder, const LayerSpec *spec, const char *name,
                               int64_t outputs, int64_t inputs, float bound)
{
    return builder_parameter(builder, spec, name, STATE_PARAMETERS, (int64_t[]){outputs, inputs, 0},
                             (Fill){FILL_UNIFORM, bound});
}

static const Value *add_xavier_weight(Builder *builder, const LayerSpec *spec, const char *name,
                                      int64_t outputs, int64_t inputs)
{
    return add_weight(builder, spec, name, outputs, inputs, sqrtf(6 / (float)(inputs + outputs)));
}

static const Value *add_bias(Builder *builder, const LayerSpec *spec, const char *name,
                             int64_t size)
{
    return builder_parameter(builder, spec, name, STATE_PARAMETERS, (int64_t[]){size, 0},
                             (Fill){FILL_CONSTANT, 0});
}

static bool project(Builder *builder, const LayerSpec *spec, const Value *source,
                    Projection projection)
{
    return builder_apply(
        builder, spec, (Node){&op_linear, .inputs = {source, projection.weight, projection.bias}});
}

/* Some rows of a parameter that holds all three parts' projections; NULL for an absent one. */
static const Value *rows_of_parameter(Composer *composer, const Value *parameter, Slice rows)
{
    if (!parameter || rows.count == parameter->type.axes[0].size) {
        return parameter;
    }
    return compose_weight(composer, compose_slice(composer, view_of(parameter), 0, rows),
                          LAYOUT_ROW_MAJOR);
}

/* As in PyTorch, the three weights are one tensor if their sources are equally wide. Neighbouring
 * parts with one source then share a product. */
static bool project_parts(Builder *builder, const LayerSpec *spec, bool has_bias, Node *node)
{
    static const char *const names[] = {"q_proj_weight", "k_proj_weight", "v_proj_weight"};
    int64_t width = spec->sources[0]->shape.channels;
    bool is_packed = source_of(spec, ATTENTION_KEY)->shape.channels == width &&
                     source_of(spec, ATTENTION_VALUE)->shape.channels == width;
    const Value *weights[ATTENTION_PARTS] = {0};
    if (is_packed) {
        weights[0] =
            add_xavier_weight(builder, spec, "in_proj_weight", ATTENTION_PARTS * width, width);
    }
    for (int part = 0; !is_packed && part < ATTENTION_PARTS; part++) {
        weights[part] = add_xavier_weight(builder, spec, names[part], width,
                                          source_of(spec, part)->shape.channels);
    }
    const Value *bias =
        has_bias ? add_bias(builder, spec, "in_proj_bias", ATTENTION_PARTS * width) : NULL;

    Composer composer = {.model = builder->model};
    for (int first = 0, end = 1; first < ATTENTION_PARTS; first = end++) {
        while (is_packed && end < ATTENTION_PARTS &&
               source_of(spec, end) == source_of(spec, first)) {
            end++;
        }
        Slice rows = {first * width, (end - first) * width, 1};
        Projection projection;
        projection.weight =
            is_packed ? rows_of_parameter(&composer, weights[0], rows) : weights[first];
        projection.bias = rows_of_parameter(&composer, bias, rows);
        if (composer.has_failed) {
            return refuse(builder, spec, composer.why.text);
        }
        if (!project(builder, spec, source_of(spec, first), projection)) {
            return false;
        }
        for (int part = first; part < end; part++) {
            node->inputs[part] = builder->last;
            node->attributes.attention.offsets[part] = (int)((part - first) * width);
        }
    }
    return true;
}

static bool build_multihead(Builder *builder, const LayerSpec *spec)
{
    Node node;
    Attention *attention = &node.attributes.attention;
    int width = spec->sources[0]->shape.channels;
    bool has_bias = true;
    if (!read_options(builder, spec, &node) || !spec_switch(builder, spec, "bias", &has_bias) ||
        !divide(builder, spec, width, "features", attention->heads, "heads",
                &attention->key_width)) {
        return false;
    }
    if (ATTENTION_PARTS * (double)width * width > (double)MAX_TENSOR_ELEMENTS) {
        return refuse(builder, spec, "has too many features for its weights to fit in one tensor");
    }
    attention->value_width = attention->key_width;
    attention->scale = 1 / sqrtf((float)attention->key_width);
    if (!project_parts(builder, spec, has_bias, &node)) {
        return false;
    }

    Projection out;
    out.weight =
        add_weight(builder, spec, "out_proj.weight", width, width, 1 / sqrtf((float)width));
    out.bias = has_bias ? add_bias(builder, spec, "out_proj.bias", width) : NULL;
    return read_mask(builder, spec, &node) && builder_apply(builder, spec, node) &&
           project(builder, spec, builder->last, out);
}

const Spelling attention_spellings[] = {
    {"attention", OPTIONS("heads", "causal", "dropout", "groups", "stored_mask", "bias"),
     build_multihead, .may_join = true, .yields_to_blocks = true},
    {"dot_product_attention",
     OPTIONS("heads", "causal", "dropout", "groups", "stored_mask", "kv_heads", "scale"),
     build_projected, .may_join = true, .yields_to_blocks = true},
    {0},
};
