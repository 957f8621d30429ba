/* A job: a model, a dataset and settings, made to fit each other. No device is involved yet. */
#ifndef TRAIN_JOB_H
#define TRAIN_JOB_H

#include "model/model.h"
#include "train/settings.h"

typedef struct {
    char model_name[128];
    Path dataset_source; /* a built-in's name, or an absolute path */
    YamlDocument document;
    TorchModel *torch;    /* NULL unless the model is a .pt2 file */
    Tokenizer *tokenizer; /* NULL unless the model's one input is ids */
    Settings settings;
    bool loss_is_firm;     /* false when a built-in model meets a dataset other than its own */
    bool is_for_inference; /* it will take no training step */
    int vocabularies[MAX_INPUTS]; /* of a stored run on ids, which it keeps on any data; else 0 */

    /* After job_load(). */
    Dataset dataset;
    Model model;
    float *class_weights; /* or NULL */
} Job;

/* Reads the model and merges its settings with the flags. This is quick. `dataset` may be NULL. */
bool job_open(Job *job, const char *model, const char *dataset, const Settings *flags,
              Error *error);

/* Reads the dataset and builds the model for it. */
bool job_load(Job *job, Progress progress, bool outline_only, Error *error);

/* The two halves of that, for callers that change the request or bring their own dataset. */
DataRequest job_data_request(const Job *job, Progress progress);
bool job_build(Job *job, const Dataset *dataset, const Progress *progress, Error *error);

double job_lora_alpha(const Job *job); /* the setting, or its default */

void job_free(Job *job);

#endif
