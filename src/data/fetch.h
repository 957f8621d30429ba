/* Downloads a public dataset into $XDG_DATA_HOME/nntui, where it appears whole or not at all. */
#ifndef DATA_FETCH_H
#define DATA_FETCH_H

#include "base/file.h"
#include "base/progress.h"

typedef struct {
    const char *name;   /* a built-in dataset, or a dataset YAML with `download` */
    const char *mirror; /* may be NULL */
    int retries;        /* of each file */
    int stall_seconds;  /* an attempt fails after this long without a connection or data */
    Progress progress;
} FetchRequest;

bool fetch_dataset(const FetchRequest *request, Path *folder, Error *error);

#endif
