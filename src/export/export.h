/* Writes what a run has made in the formats of other tools. Files appear whole or not at all. */
#ifndef EXPORT_EXPORT_H
#define EXPORT_EXPORT_H

#include "run/trained.h"

/* ---- destination.c ---- */

/* Refuses a path that is a file of any run, or that this run reads. */
bool export_check_destination(const RunInfo *run, const char *path, Error *error);

/* For an export of several files. Also refuses the folder of a model that the run read, and one
 * that has any of `rivals`: files that a reader would take in place of the export's, or with them.
 */
bool export_check_folder(const RunInfo *run, const char *folder, const char *const *rivals,
                         Error *error);

/* ---- hf.c and hf_adapter.c ---- */

/* The whole model, with any adapters merged, for transformers; or the adapters alone, for PEFT. The
 * run must be open on the host. The folder is made if need be. */
bool export_hf(Trained *trained, const char *folder, const Progress *progress, Error *error);
bool export_hf_adapter(const Trained *trained, const char *folder, const Progress *progress,
                       Error *error);

/* ---- onnx.c ---- */

typedef struct {
    const Job *job; /* of its dataset, only the description and the scaling are read */
    Weights weights;
    const RunInfo *run;       /* or NULL */
    int64_t max_inline_bytes; /* with more weights than this, they get a file of their own */
    Progress progress;        /* is told how the file must be fed */
} OnnxRequest;

bool export_onnx(const OnnxRequest *request, const char *path, Error *error);

/* ---- tensorboard.c ---- */

#define TENSORBOARD_MARK "tfevents" /* by which TensorBoard knows a log's name */

/* `path` is a folder, which is made if need be; or a file, if its name has the mark. */
bool export_tensorboard(const RunInfo *run, const char *path, Error *error);

#endif
