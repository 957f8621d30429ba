/* Weights in one safetensors file, or in several that an index lists, as Hugging Face saves them.
 */
#ifndef MODEL_SHARDS_H
#define MODEL_SHARDS_H

#include "model/safetensors.h"

enum {
    MAX_SHARDS = 10000
};

typedef struct {
    Safetensors *files;
    int file_count;
    Safetensors all; /* every file's tensors; it has no file or header of its own */
} Shards;

/* `path` is a safetensors file, an index (.json), or a folder with model.safetensors.index.json or
 * model.safetensors. An index may name only files beside it, and must agree with what they hold. */
bool shards_open(Shards *shards, const char *path, Error *error);
bool shards_add(Shards *shards, const char *file_path, Error *error); /* one more file */
void shards_close(Shards *shards);

json_t *shards_load_index(const char *path, Error *error);

#endif
