/* A job: a model, a dataset and settings, made to fit each other. No device is involved yet. */
#ifndef ENGINE_JOB_H
#define ENGINE_JOB_H

#include "engine/settings.h"
#include "model/model.h"
#include "published/published.h"

typedef struct {
    char model_name[128];
    Path dataset_source; /* a built-in's name, or an absolute path */
    YamlDocument document;
    TorchModel *torch;    /* NULL unless the model is a .pt2 file */
    Path published;       /* the source of a Hugging Face model; else "" */
    Path kept_files;      /* a stored run's folder of its tokenizer and configs; else "" */
    Tokenizer *tokenizer; /* NULL until it is opened, and unless the model's one input is ids */
    Settings settings;
    Ranks *ranks;           /* that share it, or NULL; whoever made the job leaves them */
    bool loss_is_firm;      /* false when a built-in model meets a dataset other than its own */
    bool context_is_firm;   /* false when it is only a built-in or published model's habit */
    bool awaits_checkpoint; /* which will replace any weights that it starts with */
    bool is_for_inference;  /* it will take no training step */
    int vocabularies[MAX_INPUTS]; /* of a stored run on ids, which it keeps on any data; else 0 */

    /* After job_load(). */
    Dataset dataset;
    Model model;
    float *class_weights; /* or NULL */

    /* After engine_load() on a device without memory of its own: its STATE_PARAMETERS. They are the
     * job's so that a run can save the frozen ones, with no copy, after the device is closed. */
    Block parameters;
} Job;

/* Reads the model and merges its settings with the flags. This is quick. `dataset` may be NULL. */
bool job_open(Job *job, const char *model, const char *dataset, const Settings *flags,
              Error *error);

/* The same with no dataset. */
bool job_open_model(Job *job, const char *model, const Settings *flags, Error *error);

InputList job_inputs(const Job *job);

/* Reads the dataset and builds the model for it. */
bool job_load(Job *job, Progress progress, bool outline_only, Error *error);

/* The two halves of that, for callers that change the request or bring their own dataset. Text
 * needs the tokenizer to be opened first. */
DataRequest job_data_request(const Job *job, Progress progress);
bool job_build(Job *job, const Dataset *dataset, const Progress *progress, Error *error);

double job_lora_alpha(const Job *job); /* the setting, or its default */

void job_free(Job *job);

/* ---- job_defaults.c ---- */

/* What a loss of `auto` is where the targets are values. */
bool job_value_loss(const Job *job, Loss *loss, Error *error);

/* Turns the model's `length` into epochs and its `decay` into weight_decay, unless those
 * settings, or steps, are given. */
bool job_follow_sample_count(Job *job, const Dataset *dataset, Error *error);

/* ---- job_language.c ---- */

/* Whether the model's one input is ids. */
bool job_is_language(const Job *job);
bool job_check_language(const Job *job, Error *error);

int job_longest_context(const Job *job); /* 0 if there is no limit */

/* Both may download it, and do nothing unless it is a language model. The second downloads none
 * for a model of YAML whose dataset is known to have ids already. */
bool job_open_tokenizer(Job *job, const Progress *progress, Error *error);
bool job_open_tokenizer_for_data(Job *job, const Progress *progress, Error *error);

/* Unless other weights are given. */
static inline bool job_starts_from_published(const Job *job)
{
    return *job->published.text && !job->settings.reinitialise;
}

/* The folder that has a published model's config.json. */
bool job_find_configs(const Job *job, Path *folder, const Progress *progress, Error *error);

/* The task that any text would set. The tokenizer must be open. */
bool job_task_for_text(const Job *job, Task *task, Error *error);

/* For the job's other files. A tokenizer's relative path is looked for in `folder` first. */
bool job_settle_tokenizer(Job *job, const char *folder, Error *error);
void job_ask_for_text(const Job *job, DataRequest *request);

#endif
