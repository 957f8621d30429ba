/*
 * Lazy loading: code reaches the device when it is first needed, and loading it during a capture
 * invalidates the capture. What failed to load stays unloaded.
 */
#ifndef STANDIN_LOADING_H
#define STANDIN_LOADING_H

#include <cuda_runtime_api.h>
#include <stdint.h>

enum {
    CODE_TRAITS = 16
};

enum code_kind {
    CODE_KERNEL,
    CODE_PRODUCT,
    CODE_PLAN,
    CODE_RNN_PASS,
};

/* Two calls need the same code if all of this is the same. Unused traits are zero. */
struct code {
    enum code_kind kind;
    int64_t traits[CODE_TRAITS];
};

/* Loads the code, if that is still to be done, for a call on this stream. */
cudaError_t loading_for_stream(cudaStream_t stream, struct code code);

/* The same for a call that has no stream. */
cudaError_t loading_ahead(struct code code);

void loading_forget_all(void);

#endif
