/* A typed graph: nodes that apply ops to values, listed in an order in which they can run.
 *
 * A front end builds a model's forward nodes. A step's graph borrows those, and adds the gather,
 * the loss, the backward nodes and the update. Values never change or move once they are made. */
#ifndef GRAPH_GRAPH_H
#define GRAPH_GRAPH_H

#include "base/attention.h"
#include "base/loops.h"
#include "base/matmul.h"
#include "base/resampling.h"
#include "base/rotary.h"
#include "base/step.h"
#include "graph/parameters.h"

enum {
    MAX_OPERANDS = 8, /* of a node, either way */
    NO_LAYER = -1,
};

typedef struct {
    int id; /* its place in the graph's list */
    Type type;
    Shape shape; /* of one sample */

    /* A parameter, or its gradient, lies in the state. Any other value lasts for one step. */
    int parameter;
    StateKind state;
} Value;

typedef struct {
    int groups;            /* groupnorm's */
    bool root_mean_square; /* layernorm takes no mean away */
    bool is_frozen;        /* batchnorm uses its running statistics in training too */
} NormOptions;

/* The words that ops' attributes are made of. Each op's file says which it uses. */
typedef struct {
    Window window;
    int output_padding[2]; /* down and across */
    bool ceil_mode;
    Averaging averaging;
    int groups; /* of channels */
    Activation activation;
    float activation_parameters[2];
    Function function;
    Loops loops;
    float constants[LOOP_OPERANDS]; /* stand for absent inputs */
    Reduction reduction;
    Fold fold;
    Distribution distribution;
    Type result;
    int padding_row; /* of a table, counted from 1; 0 for none */
    CellKind cell;
    bool reverse; /* in time */
    bool gives_cell;
    Objective objective;
    Attention attention;
    Rotary rotary;
    Matmul matmul;
    float rate;
    float momentum;
    float epsilon;
    NormOptions norm;
    Resampling resampling;
    bool logarithmic;
    Range floats;  /* of a flat buffer of the state */
    int stream;    /* of random numbers; stored runs depend on it */
    bool training; /* set for each step's graph */
} Attributes;

typedef struct OpType OpType;

/* An absent operand is NULL.
 *
 * A forward node's outputs are its results, and then perhaps an opaque value. A backward node's
 * first inputs are the gradients of its primal's results. Where there are several, those that the
 * loss does not depend on are absent. Its other inputs are those of the primal's values that it
 * reads. Output i is the gradient of the primal's input i. */
typedef struct Node {
    const OpType *op;
    Pass pass;
    Attributes attributes;
    const Value *inputs[MAX_OPERANDS];
    const Value *outputs[MAX_OPERANDS];
    const struct Node *primal; /* the forward node that a backward one differentiates */
    int layer;                 /* where it came from, for messages and profiles; or NO_LAYER */
} Node;

/* A value that no node makes. In a model, the dataset's column of the same name feeds it. */
typedef struct {
    char name[MAX_NAME_LENGTH];
    const Value *value;
} GraphInput;

typedef struct {
    GraphInput *inputs; /* a step's graph has only those that no gather makes */
    int input_count;
    Node *nodes;
    int node_count;
    Value **values;
    int value_count;
    int borrowed_values; /* the first so many are another graph's */
} Graph;

Value *graph_add_value(Graph *graph, Type type);
Value *graph_add_input(Graph *graph, const char *name, Type type);

/* A value that stands for a parameter, or with STATE_GRADIENTS for its gradient. */
Value *graph_add_state(Graph *graph, const ParameterStore *store, int parameter, StateKind state);

/* The first value that stands for it, which there must be. */
const Value *graph_value_of_parameter(const Graph *graph, int parameter);

/* The pointer holds until the next node is added. */
Node *graph_add_node(Graph *graph, Node node);

/* A graph with another's values, and no nodes yet. The other must outlive it. */
Graph graph_borrow(const Graph *other);
void graph_free(Graph *graph);

static inline bool value_is_state(const Value *value)
{
    return value->parameter != NO_PARAMETER;
}

static inline bool value_has_batch(const Value *value)
{
    return type_has_batch(&value->type);
}

/* 0 if it has no batch. */
static inline int64_t value_sample_size(const Value *value)
{
    return value_has_batch(value) ? shape_size(value->shape) : 0;
}

/* The forward pass's inputs and outputs, whichever pass the node is of. */
static inline const Value *node_operand(const Node *node, int index)
{
    return (node->primal ? node->primal : node)->inputs[index];
}

static inline const Value *node_result(const Node *node, int index)
{
    return (node->primal ? node->primal : node)->outputs[index];
}

/* Counts through the inputs and then the outputs, up to NODE_VALUES. */
#define NODE_VALUES (2 * MAX_OPERANDS)
static inline const Value *node_value(const Node *node, int index)
{
    return index < MAX_OPERANDS ? node->inputs[index] : node->outputs[index - MAX_OPERANDS];
}

static inline bool node_is(const Node *node, const OpType *op, Pass pass)
{
    return node->op == op && node->pass == pass;
}

/* How many of the forward pass's outputs are not opaque. */
int node_result_count(const Node *node);

/* The opaque value that its forward pass leaves for its backward pass; or NULL. */
const Value *node_saved(const Node *node);

/* The first of its outputs that it has; or NULL. */
const Value *node_first_output(const Node *node);

bool node_has_parameters(const Node *node);

#endif
