/* A Hugging Face repository's files: in a folder, or for `hf:OWNER/NAME` in the standard cache, to
 * which curl downloads those that it lacks. */
#ifndef PUBLISHED_REPOSITORY_H
#define PUBLISHED_REPOSITORY_H

#include "base/file.h"
#include "base/progress.h"

#define REPOSITORY_PREFIX "hf:"

typedef struct {
    char name[256];  /* OWNER/NAME; "" for a plain folder */
    char commit[48]; /* likewise */
    Path folder;     /* absolute; where its files are, or will be */
} Repository;

/* Whether a name has the prefix, or is a folder with a config.json. */
bool repository_is_meant(const char *name);

/* Finds the folder, and sees that it has config.json. A name may end in @REVISION. A revision that
 * the cache has is taken as it is there, without asking whether it has moved. */
bool repository_open(Repository *repository, const char *name, const Progress *progress,
                     Error *error);

/* Sees that a file is in the folder. With `is_present`, one that the repository lacks is no error;
 * offline, or once the cache has the weights and the tokenizer, it lacks whatever is not there. */
bool repository_fetch(const Repository *repository, const char *file, bool *is_present,
                      const Progress *progress, Error *error);

/* Likewise model.safetensors, or its index and all of its shards. */
bool repository_fetch_weights(const Repository *repository, const Progress *progress, Error *error);

/* Opens `hf:OWNER/NAME` and fetches its weights. It needs no config.json. */
bool repository_open_weights(Repository *repository, const char *name, const Progress *progress,
                             Error *error);

#endif
