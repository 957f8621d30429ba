/* Follows a model's nodes as a GPT-2's would run. After the first that differs, every call does
 * nothing, and gives something that is safe to pass on. */
#include "export/hf_parts.h"

#include "ops/ops.h"

#include <string.h>

#define USUAL_DEVIATION 0.02

typedef struct {
    const Model *model;
    Gpt2 *gpt2;
    int next;     /* node */
    Label prefix; /* of the names of tensors */
    bool has_failed;
    Error *error;
} Walk;

static const Node *peek(const Walk *walk, const OpType *op)
{
    const Graph *graph = &walk->model->graph;
    bool is_next = walk->next < graph->node_count && graph->nodes[walk->next].op == op;
    return is_next && !walk->has_failed ? &graph->nodes[walk->next] : NULL;
}

/* `wanted` completes "a GPT-2 has ...", at node `index`. */
static void require(Walk *walk, bool holds, int index, const char *wanted)
{
    if (holds || walk->has_failed) {
        return;
    }
    const Model *model = walk->model;
    const Node *node = &model->graph.nodes[clamped(index, 0, model->graph.node_count - 1)];
    const Layer *layer = &model->layers[node->layer];
    walk->has_failed = true;
    error_set(walk->error, ERROR_INPUT, "at layer '%s' (%s), a GPT-2 has %s", layer->name,
              layer->type, wanted);
}

static void require_of_last(Walk *walk, bool holds, const char *wanted)
{
    require(walk, holds, walk->next - 1, wanted);
}

/* The next node, which must apply this op to `source`; else NULL. */
static const Node *take(Walk *walk, const OpType *op, const Value *source, const char *wanted)
{
    const Node *node = peek(walk, op);
    require(walk, node && node->inputs[OPERAND_SOURCE] == source, walk->next++, wanted);
    return walk->has_failed ? NULL : node;
}

static const Value *result_of(const Node *node)
{
    return node ? node->outputs[0] : NULL;
}

/* As it was probably written, before it became a float. */
static double as_written(float number)
{
    return strtod(text_label("%.6g", number).text, NULL);
}

/* What is still 0 takes the value. */
static void require_same(Walk *walk, int *known, int value, const char *wanted)
{
    *known = *known ? *known : value;
    require_of_last(walk, *known == value, wanted);
}

static void add_tensor(Walk *walk, const char *module, const char *suffix, Gpt2Tensor tensor)
{
    TEXT_FORMAT(tensor.form.name, "%s%s.%s", walk->prefix.text, module, suffix);
    *APPEND(walk->gpt2->tensors, walk->gpt2->tensor_count) = tensor;
}

static void add_operand(Walk *walk, const Value *value, const char *module, const char *suffix,
                        bool is_transposed)
{
    require_of_last(walk, value && value_is_state(value), "weights of the layer's own");
    if (value && !walk->has_failed) {
        Gpt2Tensor tensor = {*model_parameter(walk->model, value), value->parameter};
        tensor.form.is_transposed = is_transposed;
        add_tensor(walk, module, suffix, tensor);
    }
}

static void add_weight_and_bias(Walk *walk, const Node *node, const char *module,
                                bool is_transposed)
{
    add_operand(walk, node->inputs[OPERAND_WEIGHT], module, "weight", is_transposed);
    if (node->inputs[OPERAND_BIAS]) {
        add_operand(walk, node->inputs[OPERAND_BIAS], module, "bias", false);
        return;
    }
    int64_t size = node->outputs[0]->shape.channels;
    Parameter zeros = {.rank = 1, .dimensions = {size}, .size = size};
    add_tensor(walk, module, "bias", (Gpt2Tensor){zeros, NO_PARAMETER});
}

static const Value *take_dropout(Walk *walk, const Value *source, double *rate)
{
    if (!peek(walk, &op_dropout)) {
        return source;
    }
    const Node *node = take(walk, &op_dropout, source, "dropout of the layer before");
    *rate = node ? as_written(node->attributes.rate) : 0;
    return result_of(node);
}

static const Value *take_norm(Walk *walk, const Value *source, const char *module)
{
    const Node *node = take(walk, &op_layernorm, source, "a layernorm");
    if (node) {
        double *epsilon = &walk->gpt2->architecture.epsilon;
        *epsilon = isnan(*epsilon) ? as_written(node->attributes.epsilon) : *epsilon;
        require_of_last(walk, !node->attributes.norm.root_mean_square, "a layernorm");
        require_of_last(walk, *epsilon == as_written(node->attributes.epsilon),
                        "the same 'eps' in every layernorm");
        add_weight_and_bias(walk, node, module, false);
    }
    return result_of(node);
}

static const Value *take_linear(Walk *walk, const Value *source, const char *module, int *units)
{
    const Node *node = take(walk, &op_linear, source, "a linear layer");
    if (node) {
        require_same(walk, units, node->outputs[0]->shape.channels, "another number of units");
        add_weight_and_bias(walk, node, module, true);
    }
    return result_of(node);
}

static const Value *take_attention(Walk *walk, const Value *source)
{
    const Node *node = take(walk, &op_attention, source, "dot_product_attention");
    if (!node) {
        return NULL;
    }
    Architecture *architecture = &walk->gpt2->architecture;
    const Attention *attention = &node->attributes.attention;
    require_of_last(walk,
                    attention->causal && attention->groups == 1 && !node->inputs[ATTENTION_MASK] &&
                        node->inputs[ATTENTION_KEY] == source &&
                        node->inputs[ATTENTION_VALUE] == source &&
                        attention->offsets[ATTENTION_KEY] == architecture->width &&
                        attention->kv_heads == attention->heads,
                    "causal attention with one source, no mask, and keys for every head");
    require_of_last(walk, fabs(attention->scale * sqrt(attention->key_width) - 1) < 1e-6,
                    "the usual scale");
    require_same(walk, &architecture->heads, attention->heads, "as many heads in every block");
    architecture->attention_dropout = as_written(node->attributes.rate);
    return node->outputs[0];
}

static const NamedActivation *name_of_activation(const Node *node)
{
    static const struct {
        Activation kind;
        const char *name;
    } names[] = {{ACTIVATION_GELU_TANH, "gelu_new"}, {ACTIVATION_GELU, "gelu"},
                 {ACTIVATION_RELU, "relu"},          {ACTIVATION_SILU, "silu"},
                 {ACTIVATION_MISH, "mish"},          {ACTIVATION_TANH, "tanh"}};
    for (int i = 0; i < COUNT_OF(names); i++) {
        if (names[i].kind == node->attributes.activation) {
            return architecture_find_activation(names[i].name);
        }
    }
    return NULL;
}

static const Value *take_activation(Walk *walk, const Value *source)
{
    const Node *node = take(walk, &op_activation, source, "an activation");
    if (node) {
        const NamedActivation **known = &walk->gpt2->architecture.activation;
        *known = *known ? *known : name_of_activation(node);
        require_of_last(walk, *known && *known == name_of_activation(node),
                        "one of gelu, relu, silu, mish and tanh, the same in every block");
    }
    return result_of(node);
}

static const Value *take_sum(Walk *walk, const Value *stream, const Value *branch)
{
    branch = take_dropout(walk, branch, &walk->gpt2->architecture.residual_dropout);
    const Node *node = peek(walk, &op_add);
    bool adds_them = node && ((node->inputs[0] == stream && node->inputs[1] == branch) ||
                              (node->inputs[0] == branch && node->inputs[1] == stream));
    require(walk, adds_them, walk->next++, "the sum of this branch and what entered its norm");
    return result_of(node);
}

static const Value *take_block(Walk *walk, const Value *stream)
{
    Architecture *architecture = &walk->gpt2->architecture;
    walk->prefix = text_label("transformer.h.%d.", architecture->blocks++);
    const Value *branch = take_norm(walk, stream, "ln_1");
    branch = take_linear(walk, branch, "attn.c_attn", &(int){3 * architecture->width});
    branch = take_attention(walk, branch);
    branch = take_linear(walk, branch, "attn.c_proj", &architecture->width);
    stream = take_sum(walk, stream, branch);

    branch = take_norm(walk, stream, "ln_2");
    branch = take_linear(walk, branch, "mlp.c_fc", &architecture->inner_width);
    branch = take_activation(walk, branch);
    branch = take_linear(walk, branch, "mlp.c_proj", &architecture->width);
    return take_sum(walk, stream, branch);
}

static const Value *take_tables(Walk *walk)
{
    Architecture *architecture = &walk->gpt2->architecture;
    walk->prefix = text_label("transformer.");
    const Node *tokens =
        take(walk, &op_embedding, walk->model->graph.inputs[0].value, "an embedding");
    const Node *positions = take(walk, &op_positions, result_of(tokens), "learned positions");
    if (!tokens || !positions) {
        return NULL;
    }
    architecture->vocabulary = (int)tokens->inputs[OPERAND_WEIGHT]->type.axes[0].size;
    architecture->width = tokens->outputs[0]->shape.channels;
    architecture->positions = (int)positions->inputs[OPERAND_WEIGHT]->type.axes[0].size;
    add_operand(walk, tokens->inputs[OPERAND_WEIGHT], "wte", "weight", false);
    add_operand(walk, positions->inputs[OPERAND_WEIGHT], "wpe", "weight", false);
    return take_dropout(walk, positions->outputs[0], &architecture->embedding_dropout);
}

static void take_output(Walk *walk, const Value *stream)
{
    Architecture *architecture = &walk->gpt2->architecture;
    walk->prefix = text_label("transformer.");
    const Node *node = take(walk, &op_linear, take_norm(walk, stream, "ln_f"), "its output layer");
    if (!node) {
        return;
    }
    require_of_last(walk,
                    !node->inputs[OPERAND_BIAS] &&
                        node->outputs[0]->shape.channels == architecture->vocabulary,
                    "an output layer with a unit for each token, and no bias");
    const Value *weight = node->inputs[OPERAND_WEIGHT];
    architecture->ties_output = weight == walk->model->graph.nodes[0].inputs[OPERAND_WEIGHT];
    if (!architecture->ties_output) {
        walk->prefix = (Label){""};
        add_operand(walk, weight, "lm_head", "weight", false);
    }
}

/* The last norm and the output layer are all that follows the blocks. */
static void follow(Walk *walk)
{
    const Value *stream = take_tables(walk);
    do {
        stream = take_block(walk, stream);
    } while (!walk->has_failed && walk->next + 2 < walk->model->graph.node_count);
    take_output(walk, stream);
}

/* Without its adapters, the model has its own parameters in the same places. */
bool gpt2_recognise(Gpt2 *gpt2, const Job *job, Error *error)
{
    *gpt2 = (Gpt2){.architecture = {FAMILY_GPT2, .epsilon = NAN, .deviation = USUAL_DEVIATION,
                                    .scales_scores = true}};
    if (job->torch) {
        return error_input(error, "it came from PyTorch, to which --format safetensors returns");
    }
    ModelRequest request = {.task = job->model.task,
                            .loss = job->model.objective.kind,
                            .freeze = "",
                            .dataset = job->dataset.name};
    memcpy(request.vocabularies, job->vocabularies, sizeof request.vocabularies);
    Model plain;
    if (!model_build(&plain, &job->document, &request, error)) {
        return false;
    }
    Walk walk = {&plain, gpt2, .error = error};
    follow(&walk);
    model_free(&plain);
    return !walk.has_failed;
}
