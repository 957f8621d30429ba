#include "published/repository.h"

#include "base/record.h"
#include "model/shards.h"
#include "published/architecture.h"
#include "published/repository_cache.h"
#include "text/tokenizer.h"

#include <string.h>

#define WEIGHTS_FILE "model.safetensors"
#define INDEX_FILE WEIGHTS_FILE ".index.json"
#define USUAL_REVISION "main"

static const char *const config_files[] = {CONFIG_FILE, NULL};
static const char *const weights_files[] = {WEIGHTS_FILE, INDEX_FILE, NULL};

bool repository_is_meant(const char *name)
{
    return text_starts_with(name, REPOSITORY_PREFIX) ||
           (*name && file_exists(path_join(name, CONFIG_FILE).text));
}

static bool has_file(const Repository *repository, const char *file)
{
    return file_exists(path_join(repository->folder.text, file).text);
}

static RemoteFile remote(const Repository *repository, const char *file)
{
    return (RemoteFile){repository->name, repository->commit, file};
}

static const char *shown_name(const Repository *repository)
{
    return *repository->name ? repository->name : repository->folder.text;
}

static bool refuse_offline(const char *repository, const char *file, Error *error)
{
    return error_input(error,
                       "%s of %s is not in the cache, and HF_HUB_OFFLINE forbids downloading", file,
                       repository);
}

/* How many plain names the text is, with slashes between them; 0 if it is anything else. */
static int count_plain_parts(const char *text)
{
    for (int count = 1;; count++) {
        size_t size = strcspn(text, "/");
        if (!name_is_plain(text, size)) {
            return 0;
        }
        if (!text[size]) {
            return count;
        }
        text += size + 1;
    }
}

static void settle_on(Repository *repository, const char *commit)
{
    TEXT_COPY(repository->commit, commit);
    repository->folder = cache_snapshot(repository->name, commit);
}

static bool has_any_file(const Repository *repository, const char *const *files)
{
    while (*files && !has_file(repository, *files)) {
        files++;
    }
    return *files != NULL;
}

static bool refuse_missing(const Repository *repository, const char *file, bool is_sure,
                           Error *error)
{
    return is_sure
               ? error_input(error, "the repository %s has no %s", repository->name, file)
               : error_input(error, "there is no repository %s with a %s", repository->name, file);
}

/* Downloads the first of the `wanted` files that the repository has. */
static bool open_from_server(Repository *repository, const char *revision,
                             const char *const *wanted, const Progress *progress, Error *error)
{
    Description found = {.exists = false};
    const char *file = NULL;
    for (int i = 0; wanted[i] && !found.exists; i++) {
        file = wanted[i];
        if (!server_describe((RemoteFile){repository->name, revision, file}, &found, progress,
                             error)) {
            return false;
        }
    }
    if (!found.exists) {
        return refuse_missing(repository, wanted[0], found.is_sure, error);
    }
    bool is_pinned = name_is_hexadecimal(revision, COMMIT_DIGITS);
    if (is_pinned && !text_equal(found.commit, revision)) {
        return error_failed(error, "the server offers commit %s of %s in place of %s", found.commit,
                            repository->name, revision);
    }
    settle_on(repository, found.commit);
    return cache_add(remote(repository, file), &found, progress, error) &&
           cache_note_commit(repository->name, revision, found.commit, error);
}

static bool open_cached(Repository *repository, const char *name, const char *const *wanted,
                        const Progress *progress, Error *error)
{
    size_t size = strcspn(name, "@");
    const char *revision = name[size] ? name + size + 1 : USUAL_REVISION;
    int parts = TEXT_FORMAT(repository->name, "%.*s", (int)size, name)
                    ? count_plain_parts(repository->name)
                    : 0;
    if (parts < 1 || parts > 2 || strstr(repository->name, "--") ||
        count_plain_parts(revision) == 0 || strlen(revision) > NAME_MAX) {
        return error_input(error,
                           "'" REPOSITORY_PREFIX
                           "%.200s' names no repository; write " REPOSITORY_PREFIX
                           "OWNER/NAME, and perhaps @REVISION after it",
                           name);
    }
    settle_on(repository, cache_commit_of(repository->name, revision).text);
    if (*repository->commit && has_any_file(repository, wanted)) {
        return true;
    }
    return server_is_offline() ? refuse_offline(name, wanted[0], error)
                               : open_from_server(repository, revision, wanted, progress, error);
}

bool repository_open(Repository *repository, const char *name, const Progress *progress,
                     Error *error)
{
    *repository = (Repository){0};
    if (text_starts_with(name, REPOSITORY_PREFIX)) {
        return open_cached(repository, name + strlen(REPOSITORY_PREFIX), config_files, progress,
                           error);
    }
    repository->folder = path_absolute(name);
    return has_file(repository, CONFIG_FILE) || error_input(error, "%s has no " CONFIG_FILE, name);
}

static bool is_known_absent(const Repository *repository, const char *file)
{
    return !*repository->name || cache_knows_absent(remote(repository, file));
}

/* Succeeds once it is known whether the repository has the file, which is then in the folder. */
static bool settle_file(const Repository *repository, const char *file, bool is_optional,
                        const Progress *progress, Error *error)
{
    if (has_file(repository, file) || is_known_absent(repository, file)) {
        return true;
    }
    if (server_is_offline()) {
        return refuse_offline(repository->name, file, error);
    }
    Description description;
    if (!server_describe(remote(repository, file), &description, progress, error)) {
        return false;
    }
    if (!description.exists) {
        /* A mirror's bare "not found" must not put the weights out of reach for good. */
        if (description.is_sure || is_optional) {
            cache_note_absent(remote(repository, file));
        }
        return true;
    }
    return cache_add(remote(repository, file), &description, progress, error);
}

/* Whoever cached all of this had the rest to choose from, and need not have noted what was absent.
 */
static bool is_fully_cached(const Repository *repository)
{
    return has_any_file(repository, weights_files) && has_file(repository, TOKENIZER_FILE) &&
           has_file(repository, TOKENIZER_CONFIG_FILE);
}

static bool check_file_name(const char *file, Error *error)
{
    return name_is_plain(file, strlen(file)) ||
           error_input(error, "'%.200s' is not a file's plain name", file);
}

bool repository_fetch(const Repository *repository, const char *file, bool *is_present,
                      const Progress *progress, Error *error)
{
    bool goes_without = is_present && (server_is_offline() || is_fully_cached(repository));
    if (!check_file_name(file, error) ||
        (!goes_without && !settle_file(repository, file, is_present != NULL, progress, error))) {
        return false;
    }
    if (is_present) {
        *is_present = has_file(repository, file);
        return true;
    }
    return has_file(repository, file) ||
           error_input(error, "%s has no %s", shown_name(repository), file);
}

/* Makes each shard's name a key of `shards`. */
static bool list_shards(json_t *index, json_t *shards, Error *error)
{
    const char *tensor = NULL;
    const json_t *place = NULL;
    json_object_foreach (json_object_get(index, "weight_map"), tensor, place) {
        const char *name = text_or_empty(json_string_value(place));
        if (!check_file_name(name, error)) {
            return error_within(error, "tensor '%.200s'", tensor);
        }
        json_object_set_new(shards, name, json_true());
    }
    size_t count = json_object_size(shards);
    return (count > 0 && count <= MAX_SHARDS) ||
           error_input(error, "its 'weight_map' must name from 1 to %s files",
                       text_count(MAX_SHARDS).text);
}

static bool fetch_shards(const Repository *repository, const Progress *progress, Error *error)
{
    Path path = path_join(repository->folder.text, INDEX_FILE);
    json_t *index = shards_load_index(path.text, error);
    json_t *shards = json_object();
    bool is_fetched =
        index && (list_shards(index, shards, error) || error_within(error, "%s", path.text));
    const char *name = NULL;
    const json_t *unused = NULL;
    json_object_foreach (shards, name, unused) {
        is_fetched = is_fetched && repository_fetch(repository, name, NULL, progress, error);
    }
    json_decref(shards);
    json_decref(index);
    return is_fetched;
}

bool repository_fetch_weights(const Repository *repository, const Progress *progress, Error *error)
{
    for (const char *const *form = weights_files; !has_file(repository, INDEX_FILE); form++) {
        if (has_file(repository, WEIGHTS_FILE)) {
            return true;
        }
        if (!*form) {
            return error_input(error,
                               "%s has no weights as safetensors, and no other form is read; "
                               "transformers' save_pretrained() writes them",
                               shown_name(repository));
        }
        if (!settle_file(repository, *form, false, progress, error)) {
            return false;
        }
    }
    /* Opening the shards of a plain folder says what is wrong with them. */
    return !*repository->name || fetch_shards(repository, progress, error);
}

bool repository_open_weights(Repository *repository, const char *name, const Progress *progress,
                             Error *error)
{
    *repository = (Repository){0};
    return open_cached(repository, name + strlen(REPOSITORY_PREFIX), weights_files, progress,
                       error) &&
           repository_fetch_weights(repository, progress, error);
}
