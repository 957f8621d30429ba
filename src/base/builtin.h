/* The YAML files of models/ and datasets/, which the build embeds in the program. */
#ifndef BASE_BUILTIN_H
#define BASE_BUILTIN_H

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
bool builtin_parse(const Builtin *builtin, YamlDocument *document, Error *error);

/* Fills in up to MAX_BUILTINS names. */
void builtin_list_names(const Builtin *builtins, const char **names);

/* What to say about a name that is not in the list. */
Passage builtin_suggest(const Builtin *builtins, const char *name);

#endif
