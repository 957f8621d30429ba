/* An op type: all that nntui knows of one operation, but for how a device runs it fast. Each is
 * defined in a file of src/ops. */
#ifndef GRAPH_OP_H
#define GRAPH_OP_H

#include "graph/graph.h"

typedef struct Tape Tape;
typedef struct Interpreter Interpreter;
typedef struct Spelling Spelling;
typedef struct AtenSpelling AtenSpelling;
typedef struct OpCase OpCase;
typedef struct Decoding Decoding;
typedef struct Onnx Onnx;
typedef const char *OnnxTensor; /* its name */

/* An op's part in a step. */
typedef enum {
    ROLE_LAYER,
    ROLE_DATA,
    ROLE_LOSS,
    ROLE_OPTIMIZER,
    ROLE_COMMUNICATION,
} OpRole;

/* What one sample's result depends on, besides that sample. */
typedef enum {
    DEPENDS_ON_NOTHING,
    DEPENDS_ON_PLACE,   /* in the batch */
    DEPENDS_ON_DROPOUT, /* on its place, while it trains with a `rate` */
    DEPENDS_ON_BATCH,   /* on statistics over all samples, when its `uses_batch` says so */
} Dependence;

/* Why an op cannot take an input. */
typedef struct {
    int input;
    Phrase wanted;      /* completes "it takes ..." */
    const char *remedy; /* or NULL */
    int rank;           /* that it takes, if another rank is the trouble; else 0 */
} Misfit;

/* What a node's tolerance in the self-test is derived from. */
typedef struct {
    int64_t terms; /* in the longest sum behind one of its results */
    double growth; /* how far its usual methods magnify an error; 1 for a plain sum */
} Rounding;

struct OpType {
    const char *name;
    OpRole role;
    Dependence dependence;
    /* Its weight's axis `outputs_axis` counts its outputs, so that it can be made for others. */
    bool can_be_head;
    int outputs_axis;
    bool takes_ids;    /* as its first input; every other op takes real numbers */
    bool is_recurrent; /* it takes steps, each from the rounded results of the one before */

    /* With DEPENDS_ON_BATCH: whether the node takes the batch's statistics, in training or not. */
    bool (*uses_batch)(const Node *node, bool training);

    /* The shape rule: gives the types of a forward node's outputs, and returns how many; or 0. */
    int (*infer)(const Node *node, Type *outputs, Misfit *misfit);

    /* The gradient rule. */
    void (*differentiate)(Tape *tape, const Node *node);

    /* The decoding rule (graph/decoding.h): fits a copy of a forward node to the few tokens that
     * its inputs now hold, or returns false. NULL if a token's result may depend on later tokens,
     * or on earlier ones in a way that no cache holds. */
    bool (*decode)(Decoding *decoding, Node *node);

    /* Whether the node leaves its first input's bytes as they are, when rows are padded to a
     * multiple of so many channels. It then costs nothing. May be NULL. */
    bool (*is_view)(const Node *node, int channel_multiple);

    /* Whether no gradient passes to this input, as none does through a comparison. May be NULL. */
    bool (*blocks_gradient)(const Node *node, int input);
    /* Appends, after a comma, whatever besides its shapes tells its problem from another's. May be
     * NULL. */
    void (*describe)(const Node *node, Phrase *problem);
    /* Floating-point operations for each sample. May be NULL. */
    double (*flops)(const Node *node);
    /* How many times as large as its output the largest tensor is that it works with. May be NULL.
     */
    int (*expansion)(const Node *node);

    /* Each pass in double precision, from its definition and with no thought for speed. */
    void (*reference[PASS_COUNT])(Interpreter *interpreter, const Node *node);

    /* May be NULL if it has no long sums. */
    Rounding (*rounding)(const Node *node, int batch);
    /* Where a few rows of its results are far larger than the rest, and so have larger errors:
     * their root mean square, for inputs whose deviation is 1. Otherwise 0. May be NULL. */
    double (*largest_rows)(const Node *node);

    /* Its self-test, ending with a case that has no name. Sizes are best odd, or on either side of
     * one at which a back end changes its method. */
    const OpCase *cases;

    /* Its layer types in YAML, ending with one that has no name. May be NULL. */
    const Spelling *spellings;

    /* Its spelling in ONNX (onnx/builder.h): adds what a forward node does in evaluation, and
     * returns its first output, or NULL if ONNX cannot. Every op of ROLE_LAYER has one. */
    OnnxTensor (*onnx)(Onnx *onnx, const Node *node);
    /* Likewise, the calls of an exported PyTorch program that it stands behind. */
    const AtenSpelling *aten;
};

/* The decoding rule of an op that treats each token by itself, wherever that stands. */
static inline bool decode_each_token(Decoding *decoding, Node *node)
{
    (void)decoding;
    (void)node;
    return true;
}

static inline bool node_uses_batch(const Node *node, bool training)
{
    return node->op->dependence == DEPENDS_ON_BATCH && node->op->uses_batch(node, training);
}

static inline bool node_passes_gradient(const Node *node, int input)
{
    return node->inputs[input] &&
           !(node->op->blocks_gradient && node->op->blocks_gradient(node, input));
}

static inline double node_flops(const Node *node)
{
    return node->op->flops ? node->op->flops(node) : 0;
}

#endif
