/* Every op type. An op is one file in this folder, and the build lists what those define. */
#ifndef OPS_OPS_H
#define OPS_OPS_H

#include "graph/window.h"

#include "graph/view.h"
#include "op_list.h"

#define DECLARE_OP(name) extern const OpType name;
EACH_OP(DECLARE_OP)

#define ADDRESS_OF_OP(name) &(name),
#define ALL_OPS ((const OpType *const[]){EACH_OP(ADDRESS_OF_OP) NULL})

/* The places of the operands that ops with parameters have in common. */
enum {
    OPERAND_SOURCE,
    OPERAND_WEIGHT,
    OPERAND_BIAS,

    OPERAND_RUNNING_MEAN, /* batchnorm */
    OPERAND_RUNNING_VARIANCE,
    OPERAND_BATCHES_TRACKED,

    OPERAND_INPUT_WEIGHT = OPERAND_WEIGHT, /* a recurrent layer */
    OPERAND_HIDDEN_WEIGHT,
    OPERAND_INPUT_BIAS,
    OPERAND_HIDDEN_BIAS,
    OPERAND_FIRST_HIDDEN,
    OPERAND_FIRST_CELL,

    OPERAND_GATE = OPERAND_SOURCE, /* swiglu */
    OPERAND_UP,
};

/* ---- What is asked of single ops elsewhere ---- */

/* The rows of a table that ids name; the row `padding`, unless it is -1, gets no gradient. */
typedef struct Call Call;
View op_embedding_look_up(Call *call, View table, View ids, int64_t padding);
View op_dropout_apply(Call *call, View view, double rate, int stream);

/* The one of its forward values that an activation's derivative is worked out from. */
const Value *op_activation_kept(const Node *node);

/* Whether it is the op activation, and a ReLU. */
bool op_is_relu(const Node *node);

/* The activation in a node's attributes; ACTIVATION_NONE for no node. */
static inline Curve node_curve(const Node *node)
{
    const float *parameters = node ? node->attributes.activation_parameters : NULL;
    return node ? (Curve){node->attributes.activation, parameters[0], parameters[1]} : (Curve){0};
}

/* The operand whose gradient a backward node of map gives. */
int op_map_differentiated(const Node *node);

/* What a node of op_conv or op_conv_transpose amounts to. */
Geometry op_conv_geometry(const Node *node);

/* Whether batchnorm uses the batch's statistics. Over a single value there are none to take, and
 * any running ones stand in. */
bool op_batchnorm_is_by_batch(const Node *node, int batch);

Frequencies op_rotary_frequencies(const Node *node);

/* An LSTM's final cell, or for a backward node its gradient; NULL if there is none. */
static inline const Value *op_recurrent_final_cell(const Node *node)
{
    return !node->attributes.gives_cell ? NULL : node->primal ? node->inputs[1] : node->outputs[1];
}

/* Whether batchnorm moves its running statistics and its counter, where it has them. */
bool op_batchnorm_tracks(const Node *node, int batch);

/* A resample node's maps along the height and the width. */
AxisMap op_resample_down(const Node *node);
AxisMap op_resample_across(const Node *node);

/* The accuracy or mean absolute error of outputs for a loss node, whose targets have an array. */
double loss_metric(const Interpreter *interpreter, const Node *node, const double *outputs);

#endif
