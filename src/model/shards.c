#include "model/shards.h"

#include "base/memory.h"

#include <string.h>

#define WHOLE_NAME "model.safetensors"
#define INDEX_NAME WHOLE_NAME ".index.json"

static const Safetensors *add_file(Shards *shards, const char *path, Error *error)
{
    Safetensors *file = APPEND(shards->files, shards->file_count);
    if (!safetensors_open(file, path, error)) {
        return NULL;
    }
    for (int i = 0; i < file->count; i++) {
        *APPEND(shards->all.tensors, shards->all.count) = file->tensors[i];
    }
    return file;
}

json_t *shards_load_index(const char *path, Error *error)
{
    MappedFile file;
    if (!file_map(&file, path, error)) {
        return NULL;
    }
    json_error_t problem = {.text = "it is larger than 100 MB"};
    json_t *index =
        file.size > SAFETENSORS_MAX_HEADER
            ? NULL
            : json_loadb((const char *)file.data, file.size, JSON_REJECT_DUPLICATES, &problem);
    file_unmap(&file);
    if (!index) {
        error_set(error, ERROR_INPUT, "%s is not an index of safetensors files: %s", path,
                  problem.text);
    }
    return index;
}

/* Counts the tensors that the index gives to each file. */
static bool count_tensors(json_t *places, json_t *counts, Error *error)
{
    const char *tensor = NULL;
    json_t *place = NULL;
    json_object_foreach (places, tensor, place) {
        const char *name = json_is_string(place) ? json_string_value(place) : "";
        if (!*name || *name == '.' || strchr(name, '/') || strlen(name) > NAME_MAX) {
            return error_input(
                error, "tensor '%.200s' must be in a file beside the index, not in '%.200s'",
                tensor, name);
        }
        record_set_integer(counts, name, record_integer(counts, name) + 1);
    }
    if (json_object_size(counts) > MAX_SHARDS) {
        return error_input(error, "it names more than %s files", text_count(MAX_SHARDS).text);
    }
    return json_object_size(counts) > 0 ||
           error_input(error, "it has no 'weight_map' that names each tensor's file");
}

static bool check_shard(const Safetensors *file, const char *name, json_t *places, int64_t listed,
                        Error *error)
{
    for (int i = 0; i < file->count; i++) {
        if (!text_equal(record_text(places, file->tensors[i].name), name)) {
            return error_input(error, "%s holds tensor '%s', which the index does not place there",
                               name, file->tensors[i].name);
        }
    }
    if (file->count == listed) {
        return true;
    }
    const char *tensor = NULL;
    json_t *place = NULL;
    json_object_foreach (places, tensor, place) {
        if (text_equal(json_string_value(place), name) && !safetensors_find(file, tensor)) {
            break;
        }
    }
    return error_input(error, "%s lacks tensor '%s', which the index places there", name, tensor);
}

static bool add_listed(Shards *shards, const char *folder, json_t *places, Error *error)
{
    json_t *counts = json_object();
    bool added = count_tensors(places, counts, error);
    const char *name = NULL;
    json_t *count = NULL;
    json_object_foreach (counts, name, count) {
        const Safetensors *file =
            added ? add_file(shards, path_format("%s/%s", folder, name).text, error) : NULL;
        added = file && check_shard(file, name, places, json_integer_value(count), error);
    }
    json_decref(counts);
    return added;
}

static bool add_indexed(Shards *shards, const char *path, Error *error)
{
    json_t *index = shards_load_index(path, error);
    bool added = index && (add_listed(shards, path_folder(path).text,
                                      json_object_get(index, "weight_map"), error) ||
                           error_within(error, "%s", path));
    json_decref(index);
    return added;
}

static bool add_path(Shards *shards, const char *path, Error *error)
{
    if (!file_is_folder(path)) {
        return text_has_suffix(path, ".json") ? add_indexed(shards, path, error)
                                              : add_file(shards, path, error) != NULL;
    }
    Path index = path_join(path, INDEX_NAME);
    Path whole = path_join(path, WHOLE_NAME);
    if (file_exists(index.text)) {
        return add_indexed(shards, index.text, error);
    }
    return file_exists(whole.text)
               ? add_file(shards, whole.text, error) != NULL
               : error_input(error, "%s is a folder with neither " INDEX_NAME " nor " WHOLE_NAME,
                             path);
}

bool shards_open(Shards *shards, const char *path, Error *error)
{
    *shards = (Shards){0};
    bool opened = add_path(shards, path, error);
    if (!opened) {
        shards_close(shards);
    }
    return opened;
}

bool shards_add(Shards *shards, const char *file_path, Error *error)
{
    return add_file(shards, file_path, error) != NULL;
}

void shards_close(Shards *shards)
{
    for (int i = 0; i < shards->file_count; i++) {
        safetensors_close(&shards->files[i]);
    }
    free(shards->files);
    free(shards->all.tensors);
    *shards = (Shards){0};
}
