/* What the files of the norms and of softmax have in common. */
#ifndef OPS_NORM_FILE_H
#define OPS_NORM_FILE_H

#include "ops/op_file.h"

static inline bool source_has_rows(const Node *node, Misfit *misfit)
{
    const Value *source = node->inputs[OPERAND_SOURCE];
    if (!value_has_batch(source) || source->type.scalar != SCALAR_ACTIVATION) {
        *misfit = (Misfit){.wanted = {"real numbers for each sample of the batch"}};
        return false;
    }
    return true;
}

/* Whether an operand is absent, or has no batch and so many numbers. */
static inline bool operand_has_size(const Node *node, int index, int64_t size, Misfit *misfit)
{
    const Value *operand = node->inputs[index];
    if (!operand || (!value_has_batch(operand) && operand->type.scalar == SCALAR_FLOAT &&
                     type_size(&operand->type, 1) == size)) {
        return true;
    }
    misfit->input = index;
    TEXT_FORMAT(misfit->wanted.text, "weights and statistics of size %s, alike for all samples",
                text_count(size).text);
    return false;
}

/* The shape rule of a norm: its output is like its source, and it saves its moments. */
static inline int infer_norm(const Node *node, Type *outputs, Misfit *misfit)
{
    int channels = node->inputs[OPERAND_SOURCE]->shape.channels;
    if (!source_has_rows(node, misfit) ||
        !operand_has_size(node, OPERAND_WEIGHT, channels, misfit) ||
        !operand_has_size(node, OPERAND_BIAS, channels, misfit)) {
        return 0;
    }
    if (!(node->attributes.epsilon >= 0 && isfinite(node->attributes.epsilon))) {
        *misfit = (Misfit){.wanted = {"an epsilon that is finite and not negative"}};
        return 0;
    }
    outputs[0] = node->inputs[OPERAND_SOURCE]->type;
    outputs[1] = type_of_opaque();
    return 2;
}

/* The bias is for an activation that is fused with it, whose input it then works out again. */
static inline void differentiate_norm(Tape *tape, const Node *node)
{
    tape_derive(tape,
                (Derivative){PASS_BACKWARD,
                             {OPERAND_SOURCE, OPERAND_BIAS + 1},
                             .reads = {node->inputs[OPERAND_SOURCE], node->inputs[OPERAND_WEIGHT],
                                       node_saved(node), node->inputs[OPERAND_BIAS]}});
}

static inline double flops_of_norm(const Node *node)
{
    return 5 * flops_for_each_output(node);
}

/* ---- References. An absent weight is 1, and an absent bias 0. ---- */

static inline double weight_of_channel(const Interpreter *interpreter, const Node *node,
                                       int64_t channel)
{
    const double *weight = array_of(interpreter, node_operand(node, OPERAND_WEIGHT));
    return weight ? weight[channel] : 1;
}

static inline double scaled_and_shifted(const Interpreter *interpreter, const Node *node,
                                        int64_t channel, double normal)
{
    const double *bias = array_of(interpreter, node->inputs[OPERAND_BIAS]);
    return weight_of_channel(interpreter, node, channel) * normal + (bias ? bias[channel] : 0);
}

/* Adds one element's part to whichever of the two gradients the node gives. */
static inline void add_to_affine_gradients(const Interpreter *interpreter, const Node *node,
                                           int64_t channel, double gradient, double normal)
{
    double *of_weight = array_of(interpreter, node->outputs[OPERAND_WEIGHT]);
    double *of_bias = array_of(interpreter, node->outputs[OPERAND_BIAS]);
    if (of_weight) {
        of_weight[channel] += gradient * normal;
    }
    if (of_bias) {
        of_bias[channel] += gradient;
    }
}

/* ---- Spellings ---- */

/* Reads `eps` and `affine`, whose defaults are given, and makes the node's weight and perhaps its
 * bias. */
static inline bool spec_norm(Builder *builder, const LayerSpec *spec, bool is_affine, bool has_bias,
                             Node *node)
{
    double epsilon = node->attributes.epsilon;
    if (!spec_number(builder, spec, "eps", 1e-30, 1, &epsilon) ||
        !spec_switch(builder, spec, "affine", &is_affine)) {
        return false;
    }
    node->attributes.epsilon = (float)epsilon;
    node->inputs[OPERAND_SOURCE] = spec->sources[0];
    int64_t each[] = {spec->sources[0]->shape.channels, 0};
    if (is_affine) {
        node->inputs[OPERAND_WEIGHT] = builder_parameter(builder, spec, "weight", STATE_PARAMETERS,
                                                         each, (Fill){FILL_CONSTANT, 1});
    }
    if (is_affine && has_bias) {
        node->inputs[OPERAND_BIAS] = builder_parameter(builder, spec, "bias", STATE_PARAMETERS,
                                                       each, (Fill){FILL_CONSTANT, 0});
    }
    return true;
}

/* PyTorch's, for all but the RMS norm. */
#define DEFAULT_NORM_EPSILON 1e-5f

/* Scales and shifts a normalised tensor by whichever of those operands the node has. */
static inline OnnxTensor norm_onnx_affine(Onnx *onnx, const Node *node, OnnxTensor x)
{
    const Value *source = node->inputs[OPERAND_SOURCE];
    x = onnx_by_channel(onnx, "Mul", x, onnx_operand(onnx, node, OPERAND_WEIGHT), source);
    return onnx_by_channel(onnx, "Add", x, onnx_operand(onnx, node, OPERAND_BIAS), source);
}

#endif
