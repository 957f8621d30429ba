/* A program on a GPU, being prepared or run: its plans, and where each of its values is. */
#ifndef BACKEND_CUDA_CONTEXT_H
#define BACKEND_CUDA_CONTEXT_H

#include "backend/cuda/attention_graph.h"
#include "backend/cuda/collective.h"
#include "backend/cuda/convolution.h"
#include "backend/cuda/state.h"

typedef struct Rule Rule;

/* It owns nothing, and lasts for one call of the back end. */
typedef struct {
    const Gpu *gpu;
    const GpuState *state;
    const Workload *workload; /* NULL until it is loaded */
    char *arena;
    StepState *step_state;
    StepMailbox *mailbox; /* as the device addresses it */
    ConvolutionCache *convolutions;
    FusedAttentionCache *attentions;
    Collective *collective;

    const Program *program;
    Queue queue;
    bool communicates; /* the other ranks take this step too */
    bool forks;        /* as fork.h says */
    Error *error;
} Context;

/* A padded or narrow copy of part of a value that lies in the arena. */
typedef struct {
    Packing packing;
    const Value *value;
} Transfer;

typedef struct {
    Transfer *transfers;
    int count;
} Transfers;

/* The start of every region's plan. */
typedef struct {
    const Rule *rule;
    size_t scratch_offset; /* in the workspace, of the partial sums of columns */
    Transfers packings;    /* of weights that an earlier node computes */
    Transfers unpackings;  /* of gradients that a later node reads */
    cudaEvent_t finished;  /* for the profile */
    bool may_fork;         /* it ends with fork_run() */
    bool fills_card; /* its kernel needs every multiprocessor at once, so nothing runs beside it */
    bool joins;      /* it is the last that runs beside such work */
} RegionPlan;

typedef struct {
    cudaGraphExec_t plain;
    cudaGraphExec_t timed; /* the same with an event after each region, for profiles */
} StepGraphs;

/* Padded or narrow copies of weights and of their gradients lie at the start of the arena, after
 * the graph's inputs. */
typedef struct {
    size_t copy_bytes;
    Packing *packings;
    int packing_count;
    Packing *unpackings;
    int unpacking_count;
    int claimed_unpackings; /* the first ones, which are done before their buckets are summed */
    bool is_warm;
    StepGraphs graphs;         /* that sum nothing over ranks, and so serve for rehearsals too */
    StepGraphs summing_graphs; /* the same with the sums, if the program has any */
} ProgramPlan;

/* Names how a region runs, in the report of each of its nodes. */
void region_report(const Region *region, const char *algorithm);
void region_report_engine(const Region *region, const char *engine);
void region_report_bytes(const Region *region, double moved_bytes);

/* Room among the copies. */
size_t context_take_copy(const Context *context, size_t bytes);

/* These have part of a weight copied, and part of a gradient copied back: at either end of the step
 * for a value in the state, and of the region for any other. The packing's `state_offset` counts
 * from the value's start. */
void context_add_packing(const Context *context, const Region *region, const Value *weight,
                         Packing packing);
void context_add_unpacking(const Context *context, const Region *region, const Value *gradient,
                           Packing packing);

/* Takes over the copying back of the gradients so far that lie among these floats of the state, and
 * returns their places among the plan's unpackings. */
Range context_claim_unpackings(const Context *context, Range floats);

/* Whether each step starts by making such a copy; the packing then gets that copy's offset. */
bool context_find_packing(const Context *context, const Value *weight, Packing *packing);

/* Room in a region's workspace to sum the columns of a tensor. */
void context_plan_column_sums(const Context *context, Region *region, Extent extent);

Extent context_extent(const Context *context, const Value *value);

/* Addresses on the device, valid once activated. NULL for a value that is absent, or that never
 * leaves its region. An operand is one of the forward pass's inputs, whichever the node's pass. */
void *context_address(const Context *context, const Value *value);
void *context_operand(const Context *context, const Node *node, int index);
char *context_copies(const Context *context);
char *context_workspace(const Context *context, const Region *region);
ColumnScratch context_column_scratch(const Context *context, const Region *region);

/* Queues the copying of the computed weights that a region reads. */
bool context_pack_region(const Context *context, const Region *region);

/* These queue the copying back of gradients: those that a later node reads, those that were
 * claimed, and all the others. */
bool context_unpack_region(const Context *context, const Region *region);
bool context_unpack_some(const Context *context, Range unpackings);
bool context_unpack_gradients(const Context *context);

#endif
