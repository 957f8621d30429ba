/* A .pt2 file, as torch.export.save writes it: a zip of JSON and raw arrays. Its pickles are never
 * read, nothing is unpacked to the disk, and every size is checked against what is there. */
#ifndef TORCH_ARCHIVE_H
#define TORCH_ARCHIVE_H

#include "base/element.h"
#include "base/file.h"
#include "base/record.h"
#include "graph/parameters.h"

enum {
    ARCHIVE_MAX_JSON = 128 << 20, /* bytes in each document */
    ARCHIVE_MAX_VALUES = 5000000, /* likewise */
    ARCHIVE_MAX_ENTRIES = 100000,
    ARCHIVE_MAX_RATIO = 1100, /* of its entries' bytes to its own; deflate reaches 1,032 */
    ARCHIVE_SCHEMA_MAJOR = 8,
    SCALAR_TYPE_BOOL = 12, /* as PyTorch numbers it */
};

typedef struct {
    Path path;
    MappedFile file;
    int64_t bytes;     /* in all of its entries */
    json_t *entries;   /* the size of each, by its name below the top folder */
    json_t *model;     /* models/model.json */
    json_t *weights;   /* what it says of each tensor in the state_dict, by name */
    json_t *constants; /* and of each other tensor */
} Archive;

/* Whether a file is named as PyTorch's and ONNX's are. */
bool archive_is_meant(const char *path);

/* A checkpoint, TorchScript and the like are refused with the lines that make a .pt2. */
bool archive_open(Archive *archive, const char *path, Error *error);
void archive_close(Archive *archive);
bool archive_save(const Archive *archive, const char *path, Error *error); /* a copy */

/* One of the file's tensors. All of its elements are known to lie within its entry. */
typedef struct {
    Label entry;
    ElementFormat format;
    bool trains;
    int rank;
    int64_t sizes[MAX_RANK];
    int64_t strides[MAX_RANK];
    int64_t offset;
    int64_t count;
} ArchivedTensor;

bool archive_find_tensor(const Archive *archive, const char *name, ArchivedTensor *tensor,
                         Error *error);

/* Whether PyTorch's ScalarType of this number is an integer or a truth value. */
bool scalar_type_is_whole(int64_t scalar_type);

/* A tensor to read, and room for it as the parameter lays it out. */
typedef struct {
    const ArchivedTensor *tensor;
    const Parameter *parameter;
    float *values;
} TensorRequest;

bool archive_read_tensors(const Archive *archive, const TensorRequest *requests, int count,
                          Error *error);

/* ---- Within this module ---- */

/* Calls `take` with the bytes of each entry whose name is a key of `wanted`. */
typedef bool EntryTaker(void *taker, const char *name, char *bytes, size_t size, Error *error);
bool archive_read_entries(const Archive *archive, const json_t *wanted, EntryTaker *take,
                          void *taker, Error *error);

#endif
