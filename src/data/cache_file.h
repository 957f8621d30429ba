/* Makes a file in the cache folder, for what is slow to work out from a dataset's own files. */
#ifndef DATA_CACHE_FILE_H
#define DATA_CACHE_FILE_H

#include "data/loader.h"

typedef struct {
    const char *path;     /* NULL if it is not worth keeping */
    const char *contents; /* for messages, in the plural: "the decoded images" */
    /* It fails with the loader's error, and need not check its writes. */
    bool (*write)(void *writer, FILE *stream);
    void *writer;
} CacheRecipe;

/* The file appears whole or not at all, and is mapped for as long as the dataset lives. If it
 * cannot be written, there is a notice, and it is made in memory. */
bool cache_file_build(Loader *loader, const CacheRecipe *recipe, MappedFile *mapped);

#endif
