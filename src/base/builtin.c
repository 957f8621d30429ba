#include "base/builtin.h"

#include <string.h>

const Builtin *builtin_find(const Builtin *builtins, const char *name)
{
    for (const Builtin *builtin = builtins; builtin->name; builtin++) {
        if (text_same_name(builtin->name, name)) {
            return builtin;
        }
    }
    return NULL;
}

bool builtin_parse(const Builtin *builtin, YamlDocument *document, Error *error)
{
    Label file = text_label("%s.yaml", builtin->name);
    return yaml_parse(document, file.text, builtin->text, strlen(builtin->text), error);
}

void builtin_list_names(const Builtin *builtins, const char **names)
{
    for (int i = 0; i < MAX_BUILTINS && builtins[i].name; i++) {
        names[i] = builtins[i].name;
    }
}

Passage builtin_suggest(const Builtin *builtins, const char *name)
{
    const char *names[MAX_BUILTINS + 1] = {0};
    builtin_list_names(builtins, names);
    return text_suggest(names, name);
}
