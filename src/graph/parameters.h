/* The parameter store: named tensors that outlast a step, and their places in the flat buffers.
 * They are apart from the nodes that read them, so that two nodes can share one. */
#ifndef GRAPH_PARAMETERS_H
#define GRAPH_PARAMETERS_H

#include "base/memory.h"
#include "graph/type.h"

enum {
    MAX_NAME_LENGTH = 160,    /* of a layer's name */
    PARAMETER_ALIGNMENT = 16, /* floats */
    NO_PARAMETER = -1,
};

/* The flat fp32 buffers that make up a run's state. */
typedef enum {
    STATE_PARAMETERS, /* those that train, and then the frozen ones */
    STATE_GRADIENTS,  /* of those that train */
    STATE_OPTIMIZER,  /* OPTIMIZER_MOMENTS runs of `trainable_floats` */
    STATE_STATISTICS,
    STATE_ACCUMULATED, /* the mean gradient of the batches since the last update */
    STATE_AVERAGE,     /* of the parameters that train, over the updates; with `ema` */
    STATE_KIND_COUNT,
} StateKind;

typedef enum {
    FILL_CONSTANT,
    FILL_UNIFORM, /* within plus or minus `amount` */
    FILL_NORMAL,  /* with deviation `amount` */
    FILL_RANGE,   /* 0, 1, 2 and so on */
    FILL_UNKNOWN, /* a file has its values; small random numbers stand in for them */
} FillKind;

typedef struct {
    FillKind kind;
    float amount;
} Fill;

typedef enum {
    PARAMETER_WEIGHT,   /* or a statistic of a YAML layer */
    PARAMETER_BUFFER,   /* saved with the weights, but not counted among them */
    PARAMETER_CONSTANT, /* part of the graph, and in no file of weights */
} ParameterKind;

typedef struct {
    char text[MAX_NAME_LENGTH + 32];
} ParameterName;

/* A weight, or a statistic that a step updates. Name and dimensions are PyTorch's, and so is the
 * order in files. */
typedef struct {
    char name[sizeof(ParameterName)];
    ParameterKind kind;
    StateKind state; /* parameters or statistics */
    int rank;
    int64_t dimensions[MAX_RANK];
    ValueLayout layout; /* in memory; a convolution's weight has its channels last */
    bool is_transposed; /* files hold this matrix with its axes exchanged */
    int64_t size;
    int64_t offset; /* in floats; also into the gradients and each moment */
    Fill fill;
    int zero_row;          /* that starts as zeros instead, counted from 1; 0 for none */
    Block given;           /* its first values, in place of the fill; the store's own */
    bool frozen;           /* it has no gradient or moments; a statistic still moves */
    bool no_decay;         /* weight decay leaves it alone */
    bool is_hidden_matrix; /* the weight of a product between others, which is what Muon is for */
    int layer;             /* that made it; NO_LAYER if none reads it */
} Parameter;

/* LoRA's change to a frozen weight (O, I): the store's scale times `up` (O, R) times `down` (R, I).
 */
typedef struct {
    int weight;
    int down;
    int up;
} Adapter;

/* Another name of a shared parameter. */
typedef struct {
    ParameterName name;
    int parameter;
} Alias;

typedef struct {
    Parameter *parameters;
    int count;
    Alias *aliases;
    int alias_count;
    Adapter *adapters; /* their own parameters are the store's last, two for each */
    int adapter_count;
    float adapter_scale;

    /* Set by store_lay_out(). */
    int64_t weight_count;     /* as PyTorch counts parameters */
    int64_t parameter_floats; /* with the gaps that align them */
    int64_t trainable_floats;
    int64_t statistic_floats;
} ParameterStore;

/* By its name or an alias; or NO_PARAMETER. */
int store_find(const ParameterStore *store, const char *name);

/* How many of the parameters are the model's own, and not adapters'. */
int store_own_count(const ParameterStore *store);

void store_lay_out(ParameterStore *store);
int64_t store_floats(const ParameterStore *store, StateKind kind);
void store_free(ParameterStore *store);

/* As PyTorch would print them: [10, 3]. */
Label dimensions_label(const int64_t *dimensions, int rank);

bool parameter_trains(const Parameter *parameter);
bool parameter_is_constant(const Parameter *parameter);     /* frozen, and no statistic */
bool parameter_is_counter(const Parameter *parameter);      /* which files hold as an integer */
int64_t parameter_weight_count(const Parameter *parameter); /* as PyTorch counts them */
Type parameter_type(const Parameter *parameter);

/* The same parameter with the dimensions that it has in files. */
Parameter parameter_as_filed(const Parameter *parameter);

/* Where element `index`, counted in PyTorch's order, is stored. */
int64_t parameter_position(const Parameter *parameter, int64_t index);

/* Parameters and running statistics in host memory. */
typedef struct {
    float *parameters;
    float *statistics;
    float *frozen;         /* the frozen parameters, if `parameters` ends before them; or NULL */
    int64_t frozen_offset; /* that of the first of those */
} Weights;

float *weights_of(Weights weights, const Parameter *parameter);

/* PyTorch's default initialisation, from nntui's random numbers. */
void store_initialise(const ParameterStore *store, uint32_t seed, Weights weights);
void store_initialise_one(const ParameterStore *store, int index, uint32_t seed, Weights weights);

/* For checks: adds noise to what starts as ones or zeros, which would hide a scale or a shift that
 * is left out. */
void store_disturb_constants(const ParameterStore *store, uint32_t seed, Weights weights);

#endif
