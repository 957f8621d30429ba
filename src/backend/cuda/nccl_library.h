/* NCCL, loaded when a run first needs it.
 *
 * The toolkit comes without NCCL's header, so the little that is used is declared here. It is the
 * interface of 2.14, the first with communicators that do not block, and later versions keep it. */
#ifndef BACKEND_CUDA_NCCL_LIBRARY_H
#define BACKEND_CUDA_NCCL_LIBRARY_H

#include "backend/library.h"
#include "base/error.h"

#include <cuda_runtime_api.h>

enum {
    NCCL_SUCCESS = 0,
    NCCL_IN_PROGRESS = 7,
    NCCL_FLOAT32 = 7,
    NCCL_SUM = 0,
    NCCL_ID_BYTES = 128,
};

typedef struct NcclCommunicator NcclCommunicator;

typedef struct {
    char bytes[NCCL_ID_BYTES];
} NcclId;

typedef struct {
    size_t size;
    unsigned magic;
    unsigned version;
    int blocking;
} NcclConfig;

typedef struct {
    int version; /* such as 22809 */
    int (*get_unique_id)(NcclId *id);
    int (*init_rank)(NcclCommunicator **made, int count, NcclId id, int rank, NcclConfig *config);
    int (*all_reduce)(const void *source, void *result, size_t count, int type, int operation,
                      NcclCommunicator *communicator, cudaStream_t stream);
    int (*get_async_error)(NcclCommunicator *communicator, int *status);
    int (*abort)(NcclCommunicator *communicator);
    const char *(*error_string)(int status);
    const char *(*last_error)(NcclCommunicator *communicator);
} Nccl;

/* Takes the file that NNTUI_NCCL_LIBRARY names, or else searches as for cuDNN. It is never
 * unloaded. */
bool nccl_load(Nccl *nccl, Error *error);

NcclConfig nccl_config_without_blocking(void);

/* Adds its version and its file to the environment's libraries. */
void nccl_describe(const Nccl *nccl, json_t *environment);

#endif
