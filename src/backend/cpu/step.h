/* A step in progress on the CPU: the memory that it works on, and where each value is. */
#ifndef BACKEND_CPU_STEP_H
#define BACKEND_CPU_STEP_H

#include "backend/cpu/processor.h"
#include "base/memory.h"

typedef struct {
    const CpuKernels *kernels;
    const Workload *workload;
    const Block *state; /* one for each kind */
    float *predictions;
    TallyCount *tally; /* or NULL */
    char *arena;

    const Program *program;
    const StepInputs *inputs;
    const Region *only; /* to run; NULL for all */
    bool profile;
    int thread_limit;   /* 0 for none */
    double loss_weight; /* what the sum of the losses is divided by */
    LossSums sums;

    Ranks *ranks; /* NULL unless the step sums over them */
    float whole_loss;
    double waiting_seconds;
    Error *error;
} Step;

static inline int step_limit_threads(const Step *step, int planned)
{
    return step->thread_limit ? (int)smaller(planned, step->thread_limit) : planned;
}

/* NULL for a value that is absent, or that never leaves its region. */
static inline float *step_address(const Step *step, const Value *value)
{
    if (!value) {
        return NULL;
    }
    if (value_is_state(value)) {
        const Parameter *parameter = model_parameter(step->program->model, value);
        return (float *)step->state[value->state].data + parameter->offset;
    }
    const Buffer *buffer = program_buffer(step->program, value);
    return buffer->internal ? NULL : (float *)(step->arena + buffer->offset);
}

/* One of the forward pass's inputs, whichever pass the node is of. */
static inline float *step_operand(const Step *step, const Node *node, int index)
{
    return step_address(step, node_operand(node, index));
}

static inline void *step_workspace(const Step *step, const Region *region, size_t offset)
{
    return step->arena + region->workspace_offset + offset;
}

#endif
