/* The front end for Hugging Face's language models. One becomes YAML, and from there on is like any
 * other model, but for where its weights and its tokenizer come from.
 *
 * A *source* is an absolute folder, or `hf:OWNER/NAME@COMMIT`, which always means the same files.
 */
#ifndef PUBLISHED_PUBLISHED_H
#define PUBLISHED_PUBLISHED_H

#include "base/yaml.h"
#include "published/architecture.h"
#include "published/repository.h"
#include "text/tokenizer.h"

#define GENERATION_CONFIG_FILE "generation_config.json"

/* Needs config.json, and nothing else. */
bool published_open(YamlDocument *document, Path *source, const char *name, Tuning tuning,
                    Error *error);

/* The model's own name, without its owner. */
Phrase published_name(const char *source);

/* `name` is any that tokenizer_open() takes, or a repository's. */
Tokenizer *published_open_tokenizer(const char *name, const Progress *progress, Error *error);

/* Each sees that some of a source's files are at hand, and gives their folder. */
bool published_fetch_configs(const char *source, Path *folder, const Progress *progress,
                             Error *error);
bool published_fetch_weights(const char *source, Path *folder, const Progress *progress,
                             Error *error);

/* Whether what --weights gives is `hf:OWNER/NAME`. A file of that very name wins. */
bool published_names_weights(const char *name);

typedef struct {
    Path source; /* a name that always means these weights */
    Path path;   /* any that shards_open() takes */
} FoundWeights;

/* Sees that a repository's weights are at hand. Any other name is both source and path. */
bool published_find_weights(const char *name, FoundWeights *found, const Progress *progress,
                            Error *error);

/* Into a folder that exists: the tokenizer's file and those that go with it, if it has one; and
 * those of the model's configs that `from` has. */
bool published_copy_tokenizer(const Tokenizer *tokenizer, const char *to, Error *error);
bool published_copy_configs(const char *from, const char *to, Error *error);

#endif
