/* The YAML files of models/ and datasets/, which the build embeds in the program. */
#ifndef BASE_BUILTIN_H
#define BASE_BUILTIN_H

#include "base/file.h"
#include "base/text.h"
#include "base/yaml.h"

enum {
    MAX_BUILTINS = 64
};

typedef struct {
    const char *name;
    const char *text;
} Builtin;

/* Sorted by name; each ends with an entry whose name is NULL. */
extern const Builtin builtin_models[];
extern const Builtin builtin_datasets[];

const Builtin *builtin_find(const Builtin *builtins, const char *name);

/* The built-in that a user means by a name; or NULL. A file of that name, which `is_taken` says
 * there is, wins over every built-in that came after the first release. */
const Builtin *builtin_meant(const Builtin *builtins, const char *name, bool is_taken);

/* A dataset's name as it was typed, or as a path if a file wins over the built-in. */
Path builtin_dataset_source(const char *typed);

/* builtin_meant() for a model. A folder takes its name only if it holds a model, and not, say, a
 * run. */
const Builtin *builtin_model_meant(const char *name);

bool builtin_parse(const Builtin *builtin, YamlDocument *document, Error *error);

/* Fills in up to MAX_BUILTINS names. */
void builtin_list_names(const Builtin *builtins, const char **names);

/* What to say about a name that is not in the list. */
Passage builtin_suggest(const Builtin *builtins, const char *name);

#endif
