/* cuDNN's calls on descriptors, for the files that describe graphs to it. After a call has failed,
 * these do nothing, so that a description reads straight on. */
#ifndef BACKEND_CUDA_DESCRIPTORS_H
#define BACKEND_CUDA_DESCRIPTORS_H

#include "backend/cuda/engines.h"

#define ATTEMPT(search, call)                                                                      \
    ((search)->failed = (search)->failed || !CUDNN_CALL((search)->error, call))

static inline Descriptor create(EngineSearch *search, cudnnBackendDescriptorType_t type)
{
    Descriptor descriptor = NULL;
    ATTEMPT(search, cudnnBackendCreateDescriptor(type, &descriptor));
    if (descriptor) {
        *APPEND(search->owned, search->owned_count) = descriptor;
    }
    return descriptor;
}

static inline void set(EngineSearch *search, Descriptor descriptor,
                       cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                       int64_t count, const void *values)
{
    ATTEMPT(search, cudnnBackendSetAttribute(descriptor, name, type, count, values));
}

static inline void set_descriptor(EngineSearch *search, Descriptor descriptor,
                                  cudnnBackendAttributeName_t name, Descriptor value)
{
    set(search, descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &value);
}

/* Returns how many values there were, up to `most`. */
static inline int get(EngineSearch *search, Descriptor descriptor, cudnnBackendAttributeName_t name,
                      cudnnBackendAttributeType_t type, int64_t most, void *values)
{
    int64_t count = 0;
    ATTEMPT(search, cudnnBackendGetAttribute(descriptor, name, type, most, &count, values));
    return search->failed ? 0 : (int)(values ? smaller(count, most) : count);
}

static inline Descriptor finalized(EngineSearch *search, Descriptor descriptor)
{
    ATTEMPT(search, cudnnBackendFinalize(descriptor));
    return descriptor;
}

#endif
