/* What would make a model suit its dataset. A flag is named only once it has been seen to work. */
#ifndef ENGINE_REMEDY_H
#define ENGINE_REMEDY_H

#include "engine/job.h"

#define MODEL_FOR_TABLES "tabular"

typedef struct {
    const Setting *setting; /* NULL if no flag will do */
    Label value;
    const char *model; /* a built-in that takes the data as it is; or NULL */
} Remedy;

/* For a new run's job that job_load() has refused with `error`, to whose text this adds. It may
 * read the data again. */
Remedy remedy_offer(const Job *job, Progress progress, Error *error);

/* job_load(), with that offer if it fails. */
bool remedy_load_job(Job *job, Progress progress, bool outline_only, Error *error);

#endif
