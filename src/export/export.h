/* Writes what a run has made in the formats of other tools. Files appear whole or not at all. */
#ifndef EXPORT_EXPORT_H
#define EXPORT_EXPORT_H

#include "run/trained.h"

/* ---- destination.c ---- */

/* Refuses a path that is a file of any run, or that this run reads. */
bool export_check_destination(const RunInfo *run, const char *path, Error *error);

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
