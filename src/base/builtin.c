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

const Builtin *builtin_meant(const Builtin *builtins, const char *name, bool is_taken)
{
    static const char *const first_release[] = {
        "bn-mlp",
        "cifar-cnn",
        "deep-lstm",
        "event-mlp",
        "lstm",
        "mlp",
        "resnet18",
        "resnet50",
        "small-cnn",
        "cifar10",
        "events",
        "fashion-mnist",
        "imagenet-noise",
        "many-sequences",
        "mnist",
        "quadratic",
        "sequences",
        "shapes",
        NULL,
    };
    return is_taken && text_find_name(first_release, name) < 0 ? NULL
                                                               : builtin_find(builtins, name);
}

Path builtin_dataset_source(const char *typed)
{
    bool is_hidden = builtin_find(builtin_datasets, typed) &&
                     !builtin_meant(builtin_datasets, typed, file_exists(typed));
    return is_hidden ? path_absolute(typed) : path_format("%s", typed);
}

const Builtin *builtin_model_meant(const char *name)
{
    Path file = file_is_folder(name) ? path_join(name, "config.json") : path_format("%s", name);
    return builtin_meant(builtin_models, name, file_exists(file.text));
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
