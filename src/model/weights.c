#include "model/weights.h"

#include "base/memory.h"
#include "model/safetensors.h"

static Label dimensions_label(const int64_t *dimensions, int rank)
{
    Label label = {"["};
    for (int i = 0; i < rank; i++) {
        TEXT_APPEND(label.text, "%s%lld", i ? ", " : "", (long long)dimensions[i]);
    }
    TEXT_APPEND(label.text, "]");
    return label;
}

/* Whether the file's last layer is this model's with another number of outputs. */
static bool head_is_resized(const Model *model, const Safetensors *file, const Layer *head)
{
    const Tensor *weight = &model->tensors[head->first_tensor];
    const StoredTensor *stored = safetensors_find(file, weight->name);
    if ((head->kind != OP_LINEAR && head->kind != OP_CONV) || !stored || stored->rank == 0) {
        return false;
    }
    Tensor resized = *weight;
    resized.dimensions[0] = stored->dimensions[0];
    return !safetensors_same_shape(stored, weight) && safetensors_same_shape(stored, &resized);
}

static bool refuse_missing(const Safetensors *file, const Tensor *tensor, Error *error)
{
    for (int i = 0; i < file->count; i++) {
        const StoredTensor *stored = &file->tensors[i];
        if (!stored->used && safetensors_same_shape(stored, tensor)) {
            return error_input(error,
                               "tensor '%s' is missing; the file has one of that shape called '%s'",
                               tensor->name, stored->name);
        }
    }
    return error_input(error, "tensor '%s' is missing", tensor->name);
}

static bool load_tensor(const StoredTensor *stored, const Tensor *tensor, float *values,
                        Error *error)
{
    if (!safetensors_same_shape(stored, tensor)) {
        return error_input(error, "tensor '%s' is %s in the file, but %s in the model",
                           tensor->name, dimensions_label(stored->dimensions, stored->rank).text,
                           dimensions_label(tensor->dimensions, tensor->rank).text);
    }
    bool integer = stored->format.kind == ELEMENT_SIGNED || stored->format.kind == ELEMENT_UNSIGNED;
    if (integer && tensor->rank > 0) {
        return error_input(error,
                           "tensor '%s' holds integers; weights must be F32, F16, BF16 or F64",
                           tensor->name);
    }

    safetensors_read(stored, tensor, values);
    for (int64_t i = 0; i < tensor->size; i++) {
        if (!isfinite(values[i])) {
            return error_input(error, "tensor '%s' holds NaN or infinity", tensor->name);
        }
    }
    return true;
}

static bool load_tensors(const Model *model, Safetensors *file, Weights weights,
                         const Progress *progress, Error *error)
{
    const Layer *head = &model->layers[model->tensors[model->tensor_count - 1].layer];
    bool new_head = head_is_resized(model, file, head);

    for (int i = 0; i < model->tensor_count; i++) {
        const Tensor *tensor = &model->tensors[i];
        StoredTensor *stored = safetensors_find(file, tensor->name);
        if (!stored && tensor->rank == 0) {
            continue; /* PyTorch too accepts a batchnorm without its counter */
        }
        if (!stored) {
            return refuse_missing(file, tensor, error);
        }
        stored->used = true;
        bool keep_initial = new_head && i >= head->first_tensor;
        if (!keep_initial && !load_tensor(stored, tensor, weights_of(weights, tensor), error)) {
            return false;
        }
    }
    for (int i = 0; i < file->count; i++) {
        if (!file->tensors[i].used) {
            return error_input(error, "tensor '%s' is not in the model", file->tensors[i].name);
        }
    }

    if (new_head) {
        const Tensor *weight = &model->tensors[head->first_tensor];
        const StoredTensor *stored = safetensors_find(file, weight->name);
        progress_notice(
            progress, "the last layer, '%s', is re-initialised: '%s' is %s in the file and %s here",
            head->name, weight->name, dimensions_label(stored->dimensions, stored->rank).text,
            dimensions_label(weight->dimensions, weight->rank).text);
    }
    return true;
}

bool weights_load(const Model *model, const char *path, Weights weights, const Progress *progress,
                  Error *error)
{
    Safetensors file;
    if (!safetensors_open(&file, path, error)) {
        return false;
    }
    bool loaded = load_tensors(model, &file, weights, progress, error);
    safetensors_close(&file);
    return loaded || error_within(error, "%s", path);
}

bool weights_save(const Model *model, const char *path, Weights weights, Error *error)
{
    OutgoingTensor *tensors = memory_new((size_t)model->tensor_count, sizeof *tensors);
    for (int i = 0; i < model->tensor_count; i++) {
        const Tensor *tensor = &model->tensors[i];
        tensors[i] = (OutgoingTensor){"", tensor, weights_of(weights, tensor)};
    }
    bool saved = safetensors_write(path, tensors, model->tensor_count, error);
    free(tensors);
    return saved;
}
