/* What an op's spelling in YAML sees: the entry that it is to build, and the model so far. */
#ifndef SPELLING_SPELLING_H
#define SPELLING_SPELLING_H

#include "base/yaml.h"
#include "graph/model.h"

enum {
    MAX_WIDTH = 1000000, /* units, channels, hidden size */
    MAX_WINDOW = 255,    /* kernel, stride, padding */
    MAX_DILATION = 65536,
    MAX_SOURCES = 64, /* in one `from` */
};

/* One use of a block: the values of its parameters, and what enters it. */
typedef struct Scope {
    const YamlNode *defaults;
    const YamlNode *use;
    const YamlNode *first; /* overrides `use` in the first repetition */
    const struct Scope *outer;
    const Value *input;
} Scope;

/* One entry of a list of layers. */
typedef struct {
    const YamlNode *node;
    const YamlNode *first;
    const Scope *scope;
    const char *type;
    const char *name;   /* in full */
    const char *prefix; /* what a name given inside this entry starts with */
    const Value *const *sources;
    int source_count;
} LayerSpec;

/* While an entry with `share` is built, its parameters are those that have the same names inside
 * another entry. */
typedef struct {
    const char *own;
    const char *other;
    int found;
} Sharing;

/* What a model asks of its data. */
typedef struct {
    InputList inputs;
    int positions; /* that its shortest table of them has; 0 if it has none */
} Survey;

typedef struct {
    Model *model;
    const ModelRequest *request;
    bool kaiming_convolutions;
    Value *input;       /* the model's first */
    Survey *survey;     /* if set, no layer is built, and this is filled in */
    const Value *last;  /* the output of what was built last */
    Sharing *sharing;   /* or NULL */
    YamlNode *computed; /* a list of the values worked out from parameters */
    bool has_failed;    /* in making a parameter; applying its node then fails */
    Error *error;
} Builder;

struct Spelling {
    const char *name;
    const char *const *options; /* its own keys; may be NULL */

    /* Adds nodes to the layer that has been begun for it. */
    bool (*build)(Builder *builder, const LayerSpec *spec);

    bool joins;            /* it takes two sources or more, and not one */
    bool may_join;         /* it takes one source or several, and counts them itself */
    bool yields_to_blocks; /* it came after the first release, so a file's own block wins */
};

#define OPTIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* ---- builder.c ---- */

/* Later nodes and parameters are this layer's. The pointer holds until the next is begun. */
Layer *builder_begin_layer(Builder *builder, const LayerSpec *spec);

/* Which of the model's inputs a value is; -1 if none. */
int builder_find_input(const Builder *builder, const Value *value);

/* `dimensions` ends with 0. With a `suffix` of "" it has the name of its layer. */
const Value *builder_parameter(Builder *builder, const LayerSpec *spec, const char *suffix,
                               StateKind state, const int64_t *dimensions, Fill fill);

/* Likewise a convolution's weight, which has its channels last. */
const Value *builder_filters(Builder *builder, const LayerSpec *spec, const int64_t *dimensions,
                             Fill fill);

/* Likewise a linear layer's, [outputs, inputs], which files may hold the other way round. */
const Value *builder_matrix(Builder *builder, const LayerSpec *spec, const int64_t *dimensions,
                            Fill fill, bool is_transposed);

/* Adds a node, and gives it outputs by its op's shape rule. */
bool builder_apply(Builder *builder, const LayerSpec *spec, Node node);

/* Reports that an input does not fit a node, and returns false. */
bool builder_refuse(Builder *builder, const LayerSpec *spec, const Node *node,
                    const Misfit *misfit);

/* Refuses ids where the node's op takes real numbers, and the reverse. */
bool builder_check_scalars(Builder *builder, const LayerSpec *spec, const Node *node);

/* Applies an op of two inputs, whose order does not matter, to all of the entry's sources. */
bool builder_fold(Builder *builder, const LayerSpec *spec, const OpType *op);

/* ---- options.c ---- */

/* A value with block parameters put in; NULL for NULL. */
bool spec_substitute(Builder *builder, const YamlNode *node, const Scope *scope,
                     const YamlNode **value);

/* An entry's option, as written and with block parameters put in; NULL when absent. */
const YamlNode *spec_node(const LayerSpec *spec, const char *key);
bool spec_option(Builder *builder, const LayerSpec *spec, const char *key, const YamlNode **value);

/* These leave the result alone when the option is absent. An integer that is then still below
 * `low` was required. */
bool spec_integer(Builder *builder, const LayerSpec *spec, const char *key, int low, int high,
                  int *integer);
bool spec_number(Builder *builder, const LayerSpec *spec, const char *key, double low, double high,
                 double *number);
bool spec_switch(Builder *builder, const LayerSpec *spec, const char *key, bool *on);

/* With the option `std`, makes the fill a normal one of that deviation. */
bool spec_deviation(Builder *builder, const LayerSpec *spec, Fill *fill);

/* A required width, where `auto` is as many outputs as the dataset needs. */
bool spec_width(Builder *builder, const LayerSpec *spec, const char *key, int *width);

/* ---- window.c ---- */

/* An option for each axis of the entry's source: one number or, for images, [height, width]. */
bool spec_pair(Builder *builder, const LayerSpec *spec, const char *key, int low, int high,
               int pair[2]);

/* Reads `kernel`, `stride`, `dilation` and `padding`. A pooling window's stride defaults to its
 * size. */
bool spec_window(Builder *builder, const LayerSpec *spec, bool pools, Window *window);

#endif
