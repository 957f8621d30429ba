/* A model, as any front end leaves it: a graph of forward nodes, its parameters, and the layers by
 * which its user knows them. */
#ifndef GRAPH_MODEL_H
#define GRAPH_MODEL_H

#include "graph/columns.h"
#include "graph/op.h"

enum {
    MAX_LAYERS = 10000,
    MAX_NODES = 50000,
};

/* Where some nodes came from. Each is a row in `show` and in the profile. */
typedef struct {
    char name[MAX_NAME_LENGTH];
    const char *type;   /* as its user would write it */
    int line;           /* in its file */
    const char *source; /* "file:line", and perhaps that line's code; or NULL */
    const char *shape;  /* of its output as its user sees that; NULL for the value's own */
    const Value *output;
    Range parameters; /* in the store: those that it made, not those that it shares */
    bool frozen;
    double flops; /* forward, for one sample */
} Layer;

typedef struct {
    Graph graph;
    ParameterStore store;
    Layer *layers;
    int layer_count;
    const Value *output;
    const Value *members; /* rows that `output` averages, which train each by itself; or NULL */
    const Value *targets; /* the input that only the loss reads */
    Task task;
    ColumnBinding binding; /* of the task's columns to the graph's inputs */
    Objective objective;
    Phrase *notices; /* about what is allowed, but may not be what its user meant */
    int notice_count;
    char **texts; /* that layers point to */
    int text_count;
} Model;

/* What a model is built to fit. */
typedef struct {
    Task task;
    Loss loss;
    const char *freeze;        /* a list of names, as base/names.h reads it */
    const char *no_decay;      /* likewise, where "vectors" stands for all of one axis; or NULL */
    double smooth_l1_beta;     /* for that loss */
    int lora_rank;             /* of the adapters that alone train; 0 for none */
    double lora_alpha;         /* their scale, times that rank */
    bool is_for_inference;     /* nothing trains, so no room is needed for gradients or moments */
    const char *dataset;       /* its name, for messages */
    const char *largest_label; /* where the dataset's largest label is, for messages; or NULL */

    /* For each input of ids. */
    const char *largest_ids[MAX_INPUTS]; /* a clause that says where its largest is; or NULL */
    int vocabularies[MAX_INPUTS]; /* what `auto` meant when a stored run began; 0 for the task's */
} ModelRequest;

void model_free(Model *model);

/* A copy that lasts as long as the model. */
const char *model_keep_text(Model *model, const char *text);

/* Adds a notice, unless it has the same one. */
void model_notice(Model *model, const char *format, ...) PRINTF_LIKE(2);

/* A front end's last step: adds the targets as an input, and binds all inputs to the task's
 * columns. `dataset` is a name, for messages. */
bool model_bind(Model *model, const char *dataset, Error *error);

Shape model_output(const Model *model);
double model_flops(const Model *model); /* of one sample's forward pass */

/* How many classes its back end tallies, so that their outputs need not be read: those by pixel or
 * position, and very many. For any other model it is 0. */
static inline int model_tally_classes(const Model *model)
{
    const Task *task = &model->task;
    int outputs = model->output->shape.channels;
    bool has_many = task->classes > 0 && !task->is_text && outputs > MAX_CONFUSION_CLASSES;
    return task_has_dense_classes(task) || has_many ? (int)larger(outputs, 2) : 0;
}

int64_t model_state_floats(const Model *model, StateKind kind);

/* The parameter that a value stands for, or is the gradient of. */
const Parameter *model_parameter(const Model *model, const Value *value);

/* The first forward node of this op; or NULL. */
const Node *model_find_node(const Model *model, const OpType *op);

/* Whether any of its ops is. */
bool model_is_recurrent(const Model *model);

/* The last node that has weights, if those are its own and say how many outputs it has; or NULL. */
const Node *model_head(const Model *model);

/* The last linear layer or convolution, whoever's weights it has; or NULL. */
const Node *model_output_product(const Model *model);

Label layer_shape(const Layer *layer);
int64_t layer_weight_count(const Model *model, const Layer *layer);

#endif
