/* The real cuDNN's backend calls, and the description of the card that it plans for. */
#ifndef STANDIN_PLANNER_H
#define STANDIN_PLANNER_H

#include <cudnn.h>
#include <stdbool.h>

/*
 * The real library loses a little memory while it plans, so LeakSanitizer is told to overlook what
 * the enclosing function allocates. A descriptor left alive still shows in the live_handles count.
 */
#define OVERLOOK_LEAKS()                                                                           \
    __attribute__((cleanup(planner_watch_leaks), unused)) const int overlooked =                   \
        planner_overlook_leaks()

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
    bool compiled_when_planned;
};

const struct planner *planner(void);

/* Any function of the real library, even one that the stand-in defines too. */
void *planner_find(const char *name);

int planner_overlook_leaks(void);
void planner_watch_leaks(const int *overlooked);

/* Sets `attribute` of the descriptor to the card, where a handle would have named the device. */
cudnnStatus_t planner_name_device(cudnnBackendDescriptor_t descriptor,
                                  cudnnBackendAttributeName_t attribute);

/* Gives a device descriptor the card's description, which the real library would ask a card for. */
cudnnStatus_t planner_describe_card(cudnnBackendDescriptor_t device);

cudnnStatus_t planner_read_engine(cudnnBackendDescriptor_t config, struct engine_facts *facts);

#endif
