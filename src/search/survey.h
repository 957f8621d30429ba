/* What a search must know before it begins: the job, the machine, and from those the settings worth
 * trying. */
#ifndef SEARCH_SURVEY_H
#define SEARCH_SURVEY_H

#include "backend/devices.h"
#include "run/launch.h"

typedef struct {
    Settings settings; /* the model's, under the flags */
    int64_t train_samples;
    double flops; /* of training on one sample */
    double memory_bytes;
    double dropout_rate; /* the model's highest */
    GpuList gpus;        /* to use; none on the CPU */
} Survey;

/* A child process does the work, so that the caller holds no context on a GPU and none of the
 * data. The caller must have one thread. */
bool survey_take(Survey *survey, const LaunchRequest *request, Progress progress, Error *error);

/* ---- usual_tries.c ---- */

/* Sound settings to try around the model's own, but for those in `flags`. The caller frees the list
 * and its texts. */
TextList survey_usual_tries(const Survey *survey, const Settings *flags);

#endif
