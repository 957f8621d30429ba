/* A program: the graph of one step, and how a back end is to run it.
 *
 * program_compile() makes the graph, and from then on nothing changes it. A back end divides its
 * nodes into regions, and says in each region what memory it needs. program_plan_memory() finally
 * gives every value its place in the arena, reusing memory by lifetime. */
#ifndef PROGRAM_PROGRAM_H
#define PROGRAM_PROGRAM_H

#include "graph/model.h"
#include "program/rulings.h"

typedef enum {
    MODE_DEFAULT,
    MODE_BENCHMARK,
    MODE_DETERMINISTIC,
} Mode;

typedef enum {
    PRECISION_FP32,
    PRECISION_TF32,
    PRECISION_BF16,
    PRECISION_FP16,
    PRECISION_AUTO, /* only in settings, until a device is chosen */
} Precision;

/* Whether a GPU stores its activations in 16 bits. */
static inline bool precision_is_narrow(Precision precision)
{
    return precision == PRECISION_BF16 || precision == PRECISION_FP16;
}

/* Whether small gradients would vanish in it, were the loss not scaled. */
static inline bool precision_scales_loss(Precision precision)
{
    return precision == PRECISION_FP16;
}

typedef enum {
    PURPOSE_TRAIN,
    PURPOSE_EVALUATE,
    PURPOSE_INSPECT,  /* evaluate, and keep every ReLU's output for reading */
    PURPOSE_UPDATE,   /* apply the accumulated gradient */
    PURPOSE_GENERATE, /* only the model: the caller writes its inputs and reads its output */
} Purpose;

/* Everything that makes one program differ from another for the same model. */
typedef struct {
    Purpose purpose;
    int batch;       /* this rank's */
    int ranks;       /* that share the step; 0 if this process takes it alone */
    int whole_batch; /* of all of those */
    Part part;
    Precision precision;
    Mode mode;
    int threads;
    bool accumulates; /* training ends by accumulating, not by updating */
    bool clips;
    bool averages;       /* the update also moves the average of the weights */
    bool orthogonalises; /* the update is Muon's */
    bool recomputes;     /* the backward pass works most activations out again */
    bool keeps_output;   /* an evaluation's is to be read, and not only scored */
    bool streams;        /* batches come from host memory */
    bool unchained;      /* only fused nodes share a region, so that each can be probed */
} ProgramKey;

/* How a back end wants activations and their gradients stored. */
typedef struct {
    int element_bytes;
    int channel_multiple;
    bool pairs_norms; /* two batchnorms that are added to each other are to be neighbours in either
                         pass */
} Storage;

/* In bytes. */
typedef struct {
    size_t per_sample;
    size_t fixed;
} Size;

/* What a back end tells of how it runs a node. */
typedef struct {
    char algorithm[64];
    char engine[32];      /* the name to bar it by; "" if there is no other way */
    char passed_over[32]; /* a barred engine that would have come first, or "" */
    int variant;          /* which of that engine's configurations */
    Size saved;           /* of its opaque output */
    size_t workspace_bytes;
    double moved_bytes; /* by its whole region; 0 if that is just its leader's values, each once */
    bool tensor_cores;
    bool nondeterministic;
    bool joined;        /* runs inside the node before it, so that its time is in that node's */
    float milliseconds; /* in the last profiled step */
} NodeReport;

/* A value's memory. A view has its own stride, and otherwise its home's. */
typedef struct {
    int home;   /* the value whose bytes it is: itself, unless it is a view */
    int stride; /* elements from one row to the next */
    int element_bytes;
    int first_node; /* which makes it, unless it lies in the state; -1 if no node uses it */
    int last_node;
    int reads;
    bool kept;     /* to be read after the program has run */
    bool is_input; /* it lies at the start of the arena, and keeps its contents from step to step */

    /* Set when memory is planned. */
    Size size;
    bool internal; /* never leaves its region, and so has no place in the arena */
    size_t offset;
} Buffer;

/* Consecutive nodes that run as one. */
typedef struct {
    const Node *nodes;
    NodeReport *reports; /* one for each */
    int first;           /* node */
    int count;

    /* For the back end to set. */
    size_t workspace_bytes;
    bool stores_all; /* even the values that no other region reads */
    int overlaps;    /* how many of the next regions may run beside it */
    /* A product beside it, whose bias it adds or whose bias's gradient it sums; or NULL. */
    const Node *lender;
    bool saves_jointly; /* what it saves or stores depends on more than the saving node's inputs */
    void *plan;

    size_t workspace_offset;
} Region;

typedef struct {
    const Model *model;
    ProgramKey key;
    Storage storage;
    const Graph *graph;
    struct Widening *widening; /* its forward graph, if that is not the model's own; else NULL */
    Node *primals;       /* of its backward nodes, if they are not the model's own; else NULL */
    Buffer *buffers;     /* by value */
    NodeReport *reports; /* by node */
    Region *regions;
    int region_count;

    /* For the back end to set. */
    size_t lasting_bytes; /* at the start of the arena; the graph's inputs are in it already */
    int threads;          /* that a CPU back end finds worth using */
    bool has_graph;       /* a CUDA graph, since it was last activated */
    void *plan;

    size_t arena_bytes;
    size_t workspace_bytes; /* the largest region's; part of the arena */

    /* To be set before it is prepared; either may be NULL. A bar wins over a preference. */
    const Rulings *preferred;
    const Rulings *barred;
} Program;

extern const char *const mode_names[], *const precision_names[], *const pass_names[];

/* ---- compile.c ---- */

/* The gather, the model's nodes, the loss and, if asked, the backward pass; with nothing left out
 * or fused. The model must outlive it. */
Graph program_step_graph(const Model *model, bool training, bool differentiates);

/* Fails only when a tensor would pass MAX_TENSOR_ELEMENTS. */
bool program_compile(Program *program, const Model *model, ProgramKey key, Storage storage,
                     Error *error);

/* A program of just one of another's nodes. The other must outlive it. */
Program program_isolate(const Program *program, const Node *node);

void program_free(Program *program);

/* ---- regions.c ---- */

/* How many nodes are in regions so far. */
int program_grouped_nodes(const Program *program);

/* Makes the next `count` nodes a region. The pointer holds until the next is added. */
Region *program_add_region(Program *program, int count);

const Region *program_region_of(const Program *program, int node);

/* Whether a value is made in the region, and read there alone. */
bool region_encloses(const Program *program, const Region *region, const Value *value);

/* The node that a region is for: the one with parameters, or else the first. */
const Node *region_leader(const Region *region);

/* Its first node of this op; or NULL. */
const Node *region_find(const Region *region, const OpType *op);

/* The bias of its lender, or that bias's gradient; or NULL. */
const Value *region_borrowed_bias(const Region *region);

/* What it moves if it reads or writes each value that crosses its bounds once. */
double region_bytes(const Program *program, const Region *region);

/* That of an opaque value is known once its node has been planned. */
Size program_value_size(const Program *program, const Value *value);

void program_plan_memory(Program *program);

/* ---- query.c ---- */

bool program_key_equal(ProgramKey a, ProgramKey b);

static inline bool program_takes_samples(const Program *program)
{
    return program->key.purpose != PURPOSE_UPDATE && program->key.purpose != PURPOSE_GENERATE;
}

static inline const Buffer *program_buffer(const Program *program, const Value *value)
{
    return &program->buffers[value->id];
}

static inline int program_index(const Program *program, const Node *node)
{
    return (int)(node - program->graph->nodes);
}

static inline NodeReport *program_report(const Program *program, const Node *node)
{
    return &program->reports[program_index(program, node)];
}

/* The node that makes a value which is not in the state. */
const Node *program_producer(const Program *program, const Value *value);

/* Its layer's name, or what it does, such as "loss". */
const char *node_name(const Program *program, const Node *node);

/* Its layer's type, as the user wrote it; or else its op's name. */
const char *node_type(const Program *program, const Node *node);

/* "conv forward, batch 64, [3, 32, 32] to [50, 32, 32], ...". A node that saves something has one
 * problem for all its passes, since one engine must run them. */
Phrase node_problem(const Program *program, const Node *node);

/* The arithmetic that a node stands for, and the bytes it would move if it ran alone, unless its
 * report has those of its region. */
double program_flops(const Program *program, const Node *node);
double program_bytes(const Program *program, const Node *node);

#endif
