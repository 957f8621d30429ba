/* An ONNX file around a model's graph: its inputs, its output, and its writing. */
#ifndef ONNX_FILE_H
#define ONNX_FILE_H

#include "base/file.h"
#include "graph/model.h"
#include "onnx/builder.h"

#define ONNX_OUTPUT "output"

/* Protocol Buffers' limit is 2 GiB, and this leaves room for the nodes. */
#define ONNX_MAX_INLINE_BYTES ((int64_t)2000000000)

/* The model and the weights must outlive it. */
Onnx *onnx_new(const Model *model, Weights weights, const char *name);
void onnx_free(Onnx *onnx);

/* What the names of later nodes start with. The text is not copied. */
void onnx_set_scope(Onnx *onnx, const char *scope);

/* Axis 0 of `shape` is the batch. The input gets another name if this one is taken. */
OnnxTensor onnx_add_input(Onnx *onnx, const char *name, OnnxElement element, Integers shape);
void onnx_define_whole(Onnx *onnx, const Value *value, OnnxTensor tensor); /* of int64 */
void onnx_add_output(Onnx *onnx, OnnxTensor tensor, Integers shape);
void onnx_add_metadata(Onnx *onnx, const char *key, const char *value);

/* Spells the model's nodes, once its inputs are defined. Returns its output, or NULL. */
OnnxTensor onnx_add_model(Onnx *onnx, Error *error);

/* The size of its initialisers, and where they go if they are written apart. */
int64_t onnx_constant_bytes(const Onnx *onnx);
Path onnx_data_path(const char *path);

/* Each file appears whole or not at all. It may be called once. */
bool onnx_write(Onnx *onnx, const char *path, bool data_apart, Error *error);

#endif
