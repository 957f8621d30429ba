/* A run's copy of its tokenizer and of a published model's configs, with which it stands by itself.
 */
#ifndef RUN_MODEL_FILES_H
#define RUN_MODEL_FILES_H

#include "engine/job.h"
#include "run/folder.h"

/* Does nothing if the folder has them, or the job has none. They appear all together or, with a
 * notice, not at all. */
void model_files_keep(const RunFolder *folder, const Job *job, const Progress *progress);

#endif
