/* cuDNN's handle, which the real library cannot make without a device. It never sees this one. */
#ifndef STANDIN_CUDNN_HANDLE_H
#define STANDIN_CUDNN_HANDLE_H

#include "../runtime/handles.h"
#include "../runtime/loading.h"
#include "../runtime/state.h"
#include "../runtime/work.h"
#include "arithmetic.h"

#include <cudnn.h>

enum {
    BRANCH_COUNT = 2
};

#define REQUIRE_HANDLE(handle)                                                                     \
    REQUIRE(handle_find(handle, HANDLE_CUDNN), CUDNN_STATUS_BAD_PARAM, "%s: not a live handle",    \
            __func__)

/* Loads the code if it is new, which a capture forbids. */
cudnnStatus_t load_with_handle(cudnnHandle_t handle, struct code code);

/* Queues or captures the task on the handle's stream. */
cudnnStatus_t submit_with_handle(cudnnHandle_t handle, const struct task *task);

/* Makes the handle's own streams and events, the first time. A capture forbids that. */
cudnnStatus_t handle_open_branches(cudnnHandle_t handle);

/*
 * Forks from the handle's stream to its own, gives each a task and joins them again, all by events.
 * The tasks' payloads are released in the end, even if this fails.
 */
cudnnStatus_t submit_on_branches(cudnnHandle_t handle, const struct task tasks[BRANCH_COUNT]);

/* In which the stand-in holds numbers of this type. */
enum number_type number_type_for(cudnnDataType_t type);

/* The same, but it refuses all but fp32, fp16, and bf16 on a card that has it. */
cudnnStatus_t number_type_of(cudnnDataType_t type, enum number_type *result);

#endif
