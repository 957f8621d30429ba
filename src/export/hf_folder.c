/* Tells an earlier export, which may be replaced, from other files of the same names. */
#include "export/hf_parts.h"

#define MARK_KEY "exported_by"
#define MARK "nntui"

bool hf_write_weights(const char *path, const OutgoingTensor *tensors, int count, Error *error)
{
    json_t *metadata = json_pack("{ss}", MARK_KEY, MARK);
    bool written = safetensors_write_with(path, tensors, count, metadata, error);
    json_decref(metadata);
    return written;
}

static bool has_mark(const char *path)
{
    Safetensors file;
    Error ignored;
    if (!safetensors_open(&file, path, &ignored)) {
        return false;
    }
    bool is_marked = text_equal(text_or_empty(safetensors_metadata(&file, MARK_KEY)), MARK);
    safetensors_close(&file);
    return is_marked;
}

bool hf_check_replaceable(const char *folder, const char *const *files, Error *error)
{
    if (has_mark(path_join(folder, *files).text)) {
        return true;
    }
    for (; *files; files++) {
        if (file_exists(path_join(folder, *files).text)) {
            return error_input(error,
                               "--output %s has %s, which is not from an earlier export and would "
                               "be overwritten; choose another folder",
                               folder, *files);
        }
    }
    return true;
}
