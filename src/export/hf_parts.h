/* The parts of an export for Hugging Face's libraries. */
#ifndef EXPORT_HF_PARTS_H
#define EXPORT_HF_PARTS_H

#include "engine/job.h"
#include "model/safetensors.h"

#define HF_WEIGHTS_FILE "model.safetensors"
#define HF_ADAPTER_FILE "adapter_model.safetensors"
#define HF_ADAPTER_CONFIG_FILE "adapter_config.json"

/* ---- hf_folder.c ---- */

/* With a mark in its metadata, by which a later export knows the folder. */
bool hf_write_weights(const char *path, const OutgoingTensor *tensors, int count, Error *error);

/* Refuses a folder that has any of `files`, unless the first is weights with that mark. */
bool hf_check_replaceable(const char *folder, const char *const *files, Error *error);

/* ---- hf_gpt2.c ---- */

/* One of transformers' tensors. */
typedef struct {
    Parameter form; /* with its name, and the order of its axes in files */
    int parameter;  /* of the model; NO_PARAMETER for a bias that it lacks, which is all zeros */
} Gpt2Tensor;

typedef struct {
    Architecture architecture;
    Gpt2Tensor *tensors; /* to be freed, whether or not it was recognised */
    int tensor_count;
} Gpt2;

/* Finds a GPT-2 in the job's layers, whatever they are called. The error says where they differ. */
bool gpt2_recognise(Gpt2 *gpt2, const Job *job, Error *error);

/* ---- hf_tokenizer.c ---- */

/* A tokenizer.json that gives the same ids, and a tokenizer_config.json. */
bool hf_write_tokenizer(const Tokenizer *tokenizer, const char *folder, Error *error);

#endif
