#include "published/published.h"

#include <stdlib.h>
#include <string.h>

/* A repository need not have all of these. */
static const char *const beside_tokenizer[] = {TOKENIZER_CONFIG_FILE, "special_tokens_map.json",
                                               TOKENIZER_TEMPLATE_FILE, NULL};
static const char *const configs[] = {CONFIG_FILE, GENERATION_CONFIG_FILE, NULL};

static Path source_of(const Repository *repository)
{
    return *repository->name
               ? path_format(REPOSITORY_PREFIX "%s@%s", repository->name, repository->commit)
               : repository->folder;
}

bool published_open(YamlDocument *document, Path *source, const char *name, Tuning tuning,
                    Error *error)
{
    Repository repository;
    if (!repository_open(&repository, name, &(Progress){0}, error)) {
        return false;
    }
    *source = source_of(&repository);

    Architecture architecture;
    json_t *config =
        architecture_load_config(path_join(repository.folder.text, CONFIG_FILE).text, error);
    bool is_known = config && (architecture_read(&architecture, config, error) ||
                               error_within(error, "%s", path_join(name, CONFIG_FILE).text));
    json_decref(config);
    if (!is_known) {
        return false;
    }
    char *yaml = architecture_yaml(&architecture, tuning);
    bool parsed = yaml_parse(document, name, yaml, strlen(yaml), error);
    free(yaml);
    return parsed;
}

Phrase published_name(const char *source)
{
    const char *name = path_name(source);
    size_t length = text_starts_with(source, REPOSITORY_PREFIX) ? strcspn(name, "@") : strlen(name);
    Phrase own;
    TEXT_FORMAT(own.text, "%.*s", (int)length, name);
    return own;
}

static bool fetch_those_present(const Repository *repository, const char *const *files,
                                const Progress *progress, Error *error)
{
    for (; *files; files++) {
        bool is_present = false;
        if (!repository_fetch(repository, *files, &is_present, progress, error)) {
            return false;
        }
    }
    return true;
}

Tokenizer *published_open_tokenizer(const char *name, const Progress *progress, Error *error)
{
    if (!repository_is_meant(name) || text_equal(name, TOKENIZER_BYTES)) {
        return tokenizer_open(name, error);
    }
    Repository repository;
    bool is_present = false;
    if (!repository_open(&repository, name, progress, error) ||
        !repository_fetch(&repository, TOKENIZER_FILE, &is_present, progress, error)) {
        return NULL;
    }
    if (!is_present) {
        error_set(error, ERROR_INPUT,
                  "%s has no " TOKENIZER_FILE ", and a tokenizer in another form, such as "
                  "SentencePiece's, is not supported; --tokenizer names one",
                  name);
        return NULL;
    }
    return fetch_those_present(&repository, beside_tokenizer, progress, error)
               ? tokenizer_open(repository.folder.text, error)
               : NULL;
}

bool published_fetch_configs(const char *source, Path *folder, const Progress *progress,
                             Error *error)
{
    Repository repository;
    if (!repository_open(&repository, source, progress, error)) {
        return false;
    }
    *folder = repository.folder;
    return fetch_those_present(&repository, configs, progress, error);
}

bool published_fetch_weights(const char *source, Path *folder, const Progress *progress,
                             Error *error)
{
    Repository repository;
    if (!repository_open(&repository, source, progress, error)) {
        return false;
    }
    *folder = repository.folder;
    return repository_fetch_weights(&repository, progress, error);
}

bool published_names_weights(const char *name)
{
    return text_starts_with(name, REPOSITORY_PREFIX) && !file_exists(name);
}

bool published_find_weights(const char *name, FoundWeights *found, const Progress *progress,
                            Error *error)
{
    if (!published_names_weights(name)) {
        found->source = found->path = path_format("%s", name);
        return true;
    }
    Repository repository;
    if (!repository_open_weights(&repository, name, progress, error)) {
        return false;
    }
    *found = (FoundWeights){source_of(&repository), repository.folder};
    return true;
}

static bool copy_file(const char *from, const char *to, Error *error)
{
    MappedFile file;
    bool copied = file_map(&file, from, error) && file_write(to, file.data, file.size, error);
    file_unmap(&file);
    return copied;
}

static bool copy_those_present(const char *const *files, const char *from, const char *to,
                               Error *error)
{
    for (; *files; files++) {
        Path path = path_join(from, *files);
        if (file_exists(path.text) && !copy_file(path.text, path_join(to, *files).text, error)) {
            return false;
        }
    }
    return true;
}

bool published_copy_tokenizer(const Tokenizer *tokenizer, const char *to, Error *error)
{
    const char *path = tokenizer_path(tokenizer);
    return !*path || (copy_those_present(beside_tokenizer, path_folder(path).text, to, error) &&
                      copy_file(path, path_join(to, TOKENIZER_FILE).text, error));
}

bool published_copy_configs(const char *from, const char *to, Error *error)
{
    return copy_those_present(configs, from, to, error);
}
