/* What a Hugging Face config.json says of a language model, for the families that nntui knows. */
#ifndef PUBLISHED_ARCHITECTURE_H
#define PUBLISHED_ARCHITECTURE_H

#include "base/record.h"

#define CONFIG_FILE "config.json"

typedef enum {
    FAMILY_GPT2,
    FAMILY_LLAMA,
    FAMILY_QWEN2,
} Family;

typedef struct {
    const char *name;  /* transformers' */
    const char *layer; /* its type and options in YAML */
} NamedActivation;

typedef enum {
    ROPE_PLAIN,
    ROPE_LINEAR,
    ROPE_LLAMA3,
} RopeKind;

typedef struct {
    RopeKind kind;
    double theta;
    double factor;
    double low_freq_factor; /* these three for Llama 3 */
    double high_freq_factor;
    int original_length;
} Rope;

typedef struct {
    Family family;
    int vocabulary;
    int width;
    int inner_width; /* of the perceptron in each block */
    int blocks;
    int heads;
    int positions;
    bool ties_output;
    const NamedActivation *activation;
    double epsilon;   /* of its norms */
    double deviation; /* of fresh weights */
    double attention_dropout;

    /* GPT-2's. */
    bool scales_scores;
    double embedding_dropout;
    double residual_dropout;

    /* The others'. */
    int kv_heads;
    int head_width;
    bool has_input_bias;  /* on queries, keys and values */
    bool has_output_bias; /* after attention */
    bool has_inner_bias;
    bool has_padding;
    int padding_id;
    Rope rope;
} Architecture;

const NamedActivation *architecture_find_activation(const char *name); /* or NULL */

/* The file as an object. */
json_t *architecture_load_config(const char *path, Error *error);

/* A key that is absent has transformers' default. Whatever would make the model compute something
 * that nntui does not is refused by name. */
bool architecture_read(Architecture *architecture, const json_t *config, Error *error);

/* The config.json of one of the GPT-2 family. */
json_t *architecture_gpt2_config(const Architecture *gpt2);

/* How the model is to be trained, which decides its learning rate. */
typedef enum {
    TUNING_ALL_WEIGHTS,
    TUNING_ADAPTERS,
    TUNING_FROM_NOTHING,
} Tuning;

/* AdamW's, for a language model. */
const char *tuning_rate(Tuning tuning);

/* The model as YAML, with transformers' names for its parameters; to be freed. */
char *architecture_yaml(const Architecture *architecture, Tuning tuning);

#endif
