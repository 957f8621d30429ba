/* What the files of this folder share: the builder's state, in protobuf-c's messages. */
#ifndef ONNX_MESSAGES_H
#define ONNX_MESSAGES_H

#include "base/memory.h"
#include "base/record.h"
#include "onnx/file.h"

#include "onnx.pb-c.h"

#define ML_DOMAIN "ai.onnx.ml"

/* APPEND, for protobuf-c's lists of pointers. */
#define APPEND_MESSAGE(items, count)                                                               \
    ((items) = memory_grow(items, count, sizeof(void *)), &(items)[(count)++])

struct Onnx {
    const Model *model;
    Weights weights;
    Onnx__ModelProto file;
    Onnx__GraphProto graph;
    bool uses_ml_domain;

    OnnxTensor *tensors;       /* by value; NULL until it is defined or asked for */
    OnnxTensor *whole_tensors; /* likewise, as int64 */
    OnnxTensor batch_size;
    json_t *names; /* each that is taken, with the last number that was put after it */
    const char *scope;

    void **owned; /* all memory but the lists of `file` and `graph` */
    int owned_count;
};

/* Zeroed memory, and a copy of a text, that last as long as the builder. */
void *onnx_allocate(Onnx *onnx, size_t count, size_t size);
char *onnx_copy_text(Onnx *onnx, const char *text);

/* Takes `wanted` or, if that is taken, it with a number after it. */
char *onnx_claim_name(Onnx *onnx, const char *wanted);

OnnxTensor onnx_tensor_of(Onnx *onnx, const Value *value);

#endif
