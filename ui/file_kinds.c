#include "ui/file_kinds.h"

#include "base/builtin.h"
#include "engine/job.h"

#include <sys/stat.h>

enum {
    MAX_FILES = 200
};

#define PUBLISHED_DESCRIPTION "A Hugging Face model"

const char *file_kind_description(const YamlDocument *document)
{
    const YamlNode *node = yaml_get(document->root, "description");
    return node ? node->text : "";
}

static bool is_yaml(const char *path)
{
    struct stat status;
    return yaml_is_file_name(path) && stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* By its keys. */
static FileKind kind_of_yaml(const char *path, Phrase *description, Error *error)
{
    YamlDocument document;
    if (!yaml_load(&document, path, error)) {
        return FILE_OTHER;
    }
    bool is_dataset = dataset_is_described_by(&document);
    bool is_model = yaml_get(document.root, "layers") || yaml_get(document.root, MODEL_TORCH_KEY);
    FileKind kind = is_model ? FILE_MODEL : is_dataset ? FILE_DATASET : FILE_OTHER;
    TEXT_COPY(description->text, file_kind_description(&document));
    yaml_close(&document);
    if (kind == FILE_OTHER) {
        error_set(error, ERROR_INPUT, "%s has no 'layers', 'path' or 'generator'", path);
    }
    return kind;
}

FileKind file_kind_of_named(const char *path, Phrase *description, Error *error)
{
    if (repository_is_meant(path)) {
        TEXT_COPY(description->text, PUBLISHED_DESCRIPTION);
        return FILE_MODEL;
    }
    if (is_yaml(path)) {
        return kind_of_yaml(path, description, error);
    }
    return archive_is_meant(path) && !dataset_looks_like_data(path) ? FILE_MODEL : FILE_DATASET;
}

/* Of a file or folder that is merely there. */
static FileKind kind_of_found(const char *name, Phrase *description)
{
    Error ignored;
    if (is_yaml(name)) {
        return kind_of_yaml(name, description, &ignored);
    }
    bool is_torch = text_has_suffix(name, ".pt2");
    if (is_torch || (file_is_folder(name) && repository_is_meant(name))) {
        TEXT_COPY(description->text, is_torch ? "A PyTorch model" : PUBLISHED_DESCRIPTION);
        return FILE_MODEL;
    }
    return dataset_looks_like_data(name) ? FILE_DATASET : FILE_OTHER;
}

void file_kinds_list(Channel *answers, const void *context)
{
    (void)context;
    Listing listing;
    Error ignored;
    file_list(&listing, ".", &ignored);
    for (int i = 0, found = 0; i < listing.count && found < MAX_FILES; i++) {
        const char *name = listing.names[i];
        Phrase description = {""};
        FileKind kind = kind_of_found(name, &description);
        bool is_ambiguous = *name == '-' || builtin_find(builtin_datasets, name) ||
                            builtin_find(builtin_models, name);
        json_t *path =
            kind != FILE_OTHER ? json_sprintf("%s%s", is_ambiguous ? "./" : "", name) : NULL;
        if (path) {
            Event *answer = event_new(EVENT_FOUND);
            answer->found = (FoundEvent){.is_model = kind == FILE_MODEL, .name = path};
            schema_set_text(&answer->found.description, description.text);
            subprocess_answer(answers, answer);
            found++;
        }
    }
    listing_free(&listing);
}
