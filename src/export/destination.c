/* What an export must never replace. */
#include "export/export.h"

#include <string.h>
#include <sys/stat.h>

/* With every link followed, in as much of it as exists. */
static Path resolve(const char *path)
{
    Path absolute = path_absolute(path);
    Path folder = path_folder(absolute.text);
    if (file_exists(path) || strlen(folder.text) >= strlen(absolute.text)) {
        return absolute;
    }
    return path_join(resolve(folder.text).text, path_name(absolute.text));
}

/* Whether the path is, or lies in, one of the things that a run keeps in its folder. */
static bool is_kept_by_run(const char *path)
{
    Path folder = path_folder(path);
    if (strlen(folder.text) >= strlen(path)) {
        return false;
    }
    return (folder_keeps(path_name(path)) &&
            file_exists(path_join(folder.text, RUN_DESCRIPTION).text)) ||
           is_kept_by_run(folder.text);
}

/* Whether an existing file is `source`, or is in that folder. Earlier exports may lie among data.
 */
static bool is_part_of(const char *path, const char *source)
{
    Path place = path_absolute(source);
    bool is_export = text_has_suffix(path, ".onnx") || text_has_suffix(path, ".onnx.data") ||
                     text_has_suffix(path, ".safetensors") ||
                     strstr(path_name(path), TENSORBOARD_MARK);
    return text_equal(path, place.text) ||
           (!is_export && text_starts_with(path, place.text) && path[strlen(place.text)] == '/');
}

static bool is_data(const char *path, const char *source)
{
    if (is_part_of(path, source)) {
        return true;
    }
    YamlDocument document;
    Error ignored;
    if (!yaml_is_file_name(source) || !yaml_load(&document, source, &ignored)) {
        return false;
    }
    bool is_named = false;
    for (const char *const *key = (const char *const[]){"path", "test", NULL}; *key; key++) {
        const YamlNode *node = yaml_get(document.root, *key);
        is_named |= node && node->kind == YAML_TEXT &&
                    is_part_of(path, path_join(path_folder(source).text, node->text).text);
    }
    yaml_close(&document);
    return is_named;
}

/* A folder of weights, or a published model's. */
static bool is_starting_folder(const RunInfo *run, const char *folder)
{
    const char *sources[] = {run->description->weights, run->description->published};
    for (int i = 0; i < COUNT_OF(sources); i++) {
        if (sources[i] && *sources[i] && text_equal(folder, path_absolute(sources[i]).text)) {
            return true;
        }
    }
    return false;
}

bool export_check_destination(const RunInfo *run, const char *path, Error *error)
{
    Path resolved = resolve(path);
    if (is_kept_by_run(resolved.text)) {
        return error_input(error, "--output %s would overwrite a run's own files", path);
    }
    struct stat status;
    if (stat(path, &status) != 0 || S_ISDIR(status.st_mode)) {
        return true;
    }
    if (!S_ISREG(status.st_mode)) {
        return error_input(error, "--output %s is not an ordinary file", path);
    }
    if (is_data(resolved.text, run->description->dataset)) {
        return error_input(error, "--output %s would overwrite the run's data", path);
    }
    const char *weights = run->description->weights;
    bool is_start =
        (*weights && text_equal(resolved.text, path_absolute(weights).text)) ||
        (text_starts_with(path_name(path), "model") && text_has_suffix(path, ".safetensors") &&
         is_starting_folder(run, resolve(path_folder(path).text).text));
    return !is_start ||
           error_input(error, "--output %s would overwrite the weights that the run started from",
                       path);
}

bool export_check_folder(const RunInfo *run, const char *folder, const char *const *rivals,
                         Error *error)
{
    if (!export_check_destination(run, folder, error)) {
        return false;
    }
    if (file_exists(folder) && !file_is_folder(folder)) {
        return error_input(error, "--output %s is a file, and this format is a folder", folder);
    }
    if (is_starting_folder(run, resolve(folder).text)) {
        return error_input(error, "--output %s would overwrite the model that the run started from",
                           folder);
    }
    for (; *rivals; rivals++) {
        if (file_exists(path_join(folder, *rivals).text)) {
            return error_input(error,
                               "--output %s has %s, which would be loaded with this export or in "
                               "its place; choose another folder",
                               folder, *rivals);
        }
    }
    return true;
}
