/* The safetensors format: an 8-byte length, a JSON header, then raw arrays.
 *
 * Opening a file checks every size in its header against the file, so what it hands out can be
 * read without further checks. Tensors are in PyTorch's layout on disk and in nntui's in memory. */
#ifndef MODEL_SAFETENSORS_H
#define MODEL_SAFETENSORS_H

#include "base/element.h"
#include "base/file.h"
#include "base/record.h"
#include "model/lora.h"
#include "model/model.h"

enum {
    SAFETENSORS_MAX_HEADER = 100000000,
    SAFETENSORS_MAX_RANK = 8,
};

typedef struct {
    const char *name;
    ElementFormat format;
    int rank;
    int64_t dimensions[SAFETENSORS_MAX_RANK];
    const uint8_t *data;
    bool used; /* for the caller */
} StoredTensor;

typedef struct {
    MappedFile file;
    json_t *header;
    StoredTensor *tensors;
    int count;
} Safetensors;

bool safetensors_open(Safetensors *file, const char *path, Error *error);
void safetensors_close(Safetensors *file);

StoredTensor *safetensors_find(const Safetensors *file, const char *name);
const char *safetensors_metadata(const Safetensors *file, const char *key); /* or NULL */
bool safetensors_same_shape(const StoredTensor *stored, const Parameter *tensor);

/* Converts a stored tensor of the same shape into `values`. */
void safetensors_read(const StoredTensor *stored, const Parameter *tensor, float *values);

typedef struct {
    const char *prefix; /* put before the name */
    const char *name;
    const Parameter *tensor;
    const float *values;
    LowRankChange change; /* that is added to them; of rank 0 for none */
} OutgoingTensor;

/* The file appears whole or not at all. */
bool safetensors_write(const char *path, const OutgoingTensor *tensors, int count, Error *error);

/* The same, with more metadata: an object of texts, or NULL. */
bool safetensors_write_with(const char *path, const OutgoingTensor *tensors, int count,
                            json_t *metadata, Error *error);

#endif
