/* What an exported program takes and gives. */
#ifndef TORCH_SIGNATURE_H
#define TORCH_SIGNATURE_H

#include "base/task.h"
#include "torch/archive.h"

typedef struct {
    const json_t *graph;
    const json_t *specs; /* one for each of the graph's inputs, stored tensors included */

    InputList inputs;
    InputList examples;              /* the same, with every size as it was when exported */
    const char *symbols[MAX_INPUTS]; /* what the graph calls each */
    int64_t example_batch;
    bool has_fixed_batch;
    /* A tensor that is broadcast to that size along its first axis has the batch there. Otherwise
     * it gets it only on meeting one that has. For the caller to set. */
    bool presumes_batch;

    const char *output; /* the first tensor that it returns */
    int output_count;

    /* Those that were exported in eval mode. */
    int frozen_batchnorms;
    int frozen_dropouts;
} Signature;

/* It points into the archive. */
bool signature_read(Signature *signature, const Archive *archive, Error *error);

/* As in [3, any, any]. */
Label input_request_label(const InputRequest *input);

#endif
