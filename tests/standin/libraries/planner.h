/* The real cuDNN's backend calls, and the description of an H100 that it plans for. */
#ifndef STANDIN_PLANNER_H
#define STANDIN_PLANNER_H

#include <cudnn.h>
#include <stdbool.h>

struct planner {
    __typeof__(cudnnBackendCreateDescriptor) *create;
    __typeof__(cudnnBackendDestroyDescriptor) *destroy;
    __typeof__(cudnnBackendSetAttribute) *set;
    __typeof__(cudnnBackendGetAttribute) *get;
    __typeof__(cudnnBackendFinalize) *finalize;
};

struct engine_facts {
    int64_t index;
    bool tensor_cores;
    bool nondeterministic;
};

const struct planner *planner(void);

/* Sets `attribute` of the descriptor to the H100, where a handle would have named the device. */
cudnnStatus_t planner_name_device(cudnnBackendDescriptor_t descriptor,
                                  cudnnBackendAttributeName_t attribute);

cudnnStatus_t planner_read_engine(cudnnBackendDescriptor_t config, struct engine_facts *facts);

#endif
