#include "model/frozen.h"

#include "base/checksum.h"
#include "base/memory.h"

#define CHECKSUM_KEY "frozen_crc32"

static bool save_part(const ParameterStore *store, const char *path, Weights weights, bool frozen,
                      json_t *metadata, Error *error)
{
    OutgoingTensor *tensors = NULL;
    int count = 0;
    for (int i = 0; i < store->count; i++) {
        const Parameter *parameter = &store->parameters[i];
        if (parameter_is_constant(parameter) == frozen && parameter->kind != PARAMETER_CONSTANT) {
            *APPEND(tensors, count) = (OutgoingTensor){"", parameter->name, parameter,
                                                       .values = weights_of(weights, parameter)};
        }
    }
    bool saved = safetensors_write_with(path, tensors, count, metadata, error);
    free(tensors);
    return saved;
}

bool frozen_save(const Model *model, const char *path, Weights weights, Error *error)
{
    return save_part(&model->store, path, weights, true, NULL, error);
}

bool frozen_save_rest(const Model *model, const char *path, Weights weights,
                      int64_t frozen_checksum, Error *error)
{
    Label checksum = text_label("%lld", (long long)frozen_checksum);
    json_t *metadata = json_pack("{ss}", CHECKSUM_KEY, checksum.text);
    bool saved = save_part(&model->store, path, weights, false, metadata, error);
    json_decref(metadata);
    return saved;
}

/* Where the frozen file is, or else where it belongs. */
static Path locate(const char *rest_path)
{
    Path folder = path_folder(path_absolute(rest_path).text);
    Path beside = path_join(folder.text, FROZEN_FILE);
    Path above = path_folder(folder.text);
    Path in_run = path_join(path_folder(above.text).text, FROZEN_FILE);
    bool is_in_run = text_equal(path_name(above.text), "checkpoints");
    return is_in_run && !file_exists(beside.text) ? in_run : beside;
}

bool frozen_join(Shards *shards, const char *path, Error *error)
{
    const char *expected =
        shards->file_count == 1 ? safetensors_metadata(&shards->files[0], CHECKSUM_KEY) : NULL;
    if (!expected) {
        return true;
    }
    Path frozen = locate(path);
    if (!file_exists(frozen.text)) {
        return error_input(error, "its frozen parameters belong in %s, which is missing",
                           frozen.text);
    }
    int64_t checksum = file_checksum(frozen.text);
    if (checksum != NO_CHECKSUM && checksum != strtoll(expected, NULL, 10)) {
        return error_input(error,
                           "its frozen parameters, %s, do not match their checksum; the file is "
                           "damaged, or another run's",
                           frozen.text);
    }
    return shards_add(shards, frozen.text, error);
}
