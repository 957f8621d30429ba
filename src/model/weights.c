#include "model/weights.h"

#include "base/memory.h"
#include "model/frozen.h"
#include "ops/ops.h"

#include <string.h>

/* What torch.compile puts in the names inside each module that it is given. */
#define COMPILED "_orig_mod."

/* What is read, and where it goes. */
typedef struct {
    const Model *model;
    Weights weights;
    const uint32_t *seed; /* for what the file does not give; NULL if that is set already */
    const Progress *progress;
} Loading;

/* The weight of the last layer that has parameters, if the file has it with another number of
 * outputs; else NULL. */
static const Parameter *resized_head(const Model *model, const Safetensors *file)
{
    const Node *head = model_head(model);
    const Parameter *weight = head ? model_parameter(model, head->inputs[OPERAND_WEIGHT]) : NULL;
    const StoredTensor *stored = head ? safetensors_find(file, weight->name) : NULL;
    if (!stored || stored->rank != weight->rank) {
        return NULL;
    }
    Parameter resized = *weight;
    int axis = head->op->outputs_axis;
    resized.dimensions[axis] = stored->dimensions[weight->is_transposed ? 1 - axis : axis];
    bool is_resized =
        !safetensors_same_shape(stored, weight) && safetensors_same_shape(stored, &resized);
    return is_resized ? weight : NULL;
}

/* A shared parameter may be in a file under any or all of its names, which are then marked used. */
static const StoredTensor *take_stored(const ParameterStore *store, int index, Safetensors *file)
{
    StoredTensor *found = safetensors_find(file, store->parameters[index].name);
    if (found) {
        found->used = true;
    }
    for (int i = 0; i < store->alias_count; i++) {
        const Alias *alias = &store->aliases[i];
        StoredTensor *other =
            alias->parameter == index ? safetensors_find(file, alias->name.text) : NULL;
        if (other) {
            other->used = true;
            found = found ? found : other;
        }
    }
    return found;
}

/* Layers that were trained apart cannot be made to share without losing one of them. */
static bool check_aliases_agree(const ParameterStore *store, const Safetensors *file,
                                Weights weights, Error *error)
{
    bool agree = true;
    for (int i = 0; agree && i < store->alias_count; i++) {
        const Parameter *parameter = &store->parameters[store->aliases[i].parameter];
        const StoredTensor *stored = safetensors_find(file, store->aliases[i].name.text);
        Block other = {0};
        size_t bytes = (size_t)parameter->size * sizeof(float);
        if (!stored || !block_allocate(&other, bytes, "a shared tensor", error)) {
            agree = !stored;
            continue;
        }
        agree = safetensors_same_shape(stored, parameter);
        if (agree) {
            safetensors_read(stored, parameter, other.data);
        }
        agree = (agree && memcmp(other.data, weights_of(weights, parameter), bytes) == 0) ||
                error_input(error, "tensors '%s' and '%s' differ, but the model shares them",
                            parameter->name, stored->name);
        block_free(&other);
    }
    return agree;
}

static bool refuse_missing(const Safetensors *file, const Parameter *tensor, Error *error)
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

static Label filed_label(const Parameter *tensor)
{
    return dimensions_label(parameter_as_filed(tensor).dimensions, tensor->rank);
}

static bool are_finite(const float *values, int64_t count)
{
    float zero_unless_bad = 0;
#pragma omp simd reduction(+ : zero_unless_bad)
    for (int64_t i = 0; i < count; i++) {
        zero_unless_bad += values[i] * 0;
    }
    return !isnan(zero_unless_bad);
}

static bool load_tensor(const StoredTensor *stored, const Parameter *tensor, float *values,
                        Error *error)
{
    if (!safetensors_same_shape(stored, tensor)) {
        return error_input(error, "tensor '%s' is %s in the file, but %s in the model",
                           tensor->name, dimensions_label(stored->dimensions, stored->rank).text,
                           filed_label(tensor).text);
    }
    bool integer = stored->format.kind == ELEMENT_SIGNED || stored->format.kind == ELEMENT_UNSIGNED;
    bool is_weight = tensor->kind == PARAMETER_WEIGHT && !parameter_is_counter(tensor);
    if (integer && is_weight) {
        return error_input(error,
                           "tensor '%s' holds integers; weights must be F32, F16, BF16 or F64",
                           tensor->name);
    }

    safetensors_read(stored, tensor, values);
    return (tensor->kind == PARAMETER_BUFFER && tensor->state == STATE_PARAMETERS) ||
           are_finite(values, tensor->size) ||
           error_input(error, "tensor '%s' holds NaN or infinity", tensor->name);
}

/* PyTorch too accepts a batchnorm without its counter. Adapters are new to the weights that a run
 * starts from. */
static bool may_be_missing(const ParameterStore *store, int index)
{
    const Parameter *tensor = &store->parameters[index];
    return parameter_is_counter(tensor) || tensor->kind == PARAMETER_CONSTANT ||
           index >= store_own_count(store);
}

/* Older releases of transformers saved masks and frequencies, which follow from the model. */
static bool is_old_buffer(const StoredTensor *stored)
{
    return (text_has_suffix(stored->name, ".attn.bias") && stored->rank == 4) ||
           text_has_suffix(stored->name, ".attn.masked_bias") ||
           text_has_suffix(stored->name, ".rotary_emb.inv_freq");
}

static void notice_new_head(const Loading *loading, const Safetensors *file,
                            const Parameter *weight)
{
    const StoredTensor *stored = safetensors_find(file, weight->name);
    progress_notice(loading->progress,
                    "the last layer, '%s', is re-initialised: '%s' is %s in the file and %s here%s",
                    loading->model->layers[weight->layer].name, weight->name,
                    dimensions_label(stored->dimensions, stored->rank).text,
                    filed_label(weight).text,
                    weight->frozen ? "; it is frozen, so it will stay random" : "");
}

static bool load_tensors(const Loading *loading, Safetensors *file, Error *error)
{
    const ParameterStore *store = &loading->model->store;
    const Parameter *head = resized_head(loading->model, file);

    for (int i = 0; i < store->count; i++) {
        const Parameter *tensor = &store->parameters[i];
        const StoredTensor *stored =
            tensor->kind == PARAMETER_CONSTANT ? NULL : take_stored(store, i, file);
        if (!stored && !may_be_missing(store, i)) {
            return refuse_missing(file, tensor, error);
        }
        if (!stored || (head && tensor->layer == head->layer)) {
            if (loading->seed) {
                store_initialise_one(store, i, *loading->seed, loading->weights);
            }
        } else if (!load_tensor(stored, tensor, weights_of(loading->weights, tensor), error)) {
            return false;
        }
    }
    for (int i = 0; i < file->count; i++) {
        if (!file->tensors[i].used && !is_old_buffer(&file->tensors[i])) {
            return error_input(error, "tensor '%s' is not in the model", file->tensors[i].name);
        }
    }
    if (head) {
        notice_new_head(loading, file, head);
    }
    return check_aliases_agree(store, file, loading->weights, error);
}

static bool has_name(const Safetensors *file, size_t skipped, const char *name)
{
    for (int i = 0; i < file->count; i++) {
        if (text_equal(file->tensors[i].name + skipped, name)) {
            return true;
        }
    }
    return false;
}

/* Whether the file has a name of each of the model's tensors, after `skipped` bytes of prefix. */
static bool has_every_name(const Model *model, const Safetensors *file, size_t skipped)
{
    const ParameterStore *store = &model->store;
    for (int index = 0; index < store->count; index++) {
        const Parameter *tensor = &store->parameters[index];
        bool found = may_be_missing(store, index) || has_name(file, skipped, tensor->name);
        for (int i = 0; !found && i < store->alias_count; i++) {
            const Alias *alias = &store->aliases[i];
            found = alias->parameter == index && has_name(file, skipped, alias->name.text);
        }
        if (!found) {
            return false;
        }
    }
    return true;
}

static size_t shared_length(const Safetensors *file)
{
    size_t length = file->count > 0 ? strnlen(file->tensors[0].name, MAX_NAME_LENGTH) : 0;
    for (int i = 1; i < file->count; i++) {
        while (strncmp(file->tensors[0].name, file->tensors[i].name, length) != 0) {
            length--;
        }
    }
    return length;
}

/* A wrapper such as DataParallel puts its own name before every tensor's. That is dropped if what
 * remains are the model's names. */
static void drop_prefix(const Model *model, Safetensors *file, const Progress *progress)
{
    size_t shared = shared_length(file);
    for (size_t length = 1; length <= shared; length++) {
        const char *first = file->tensors[0].name;
        if (first[length - 1] == '.' && has_every_name(model, file, length)) {
            progress_notice(progress, "the prefix '%.*s' is dropped from the weights' names",
                            (int)length, first);
            for (int i = 0; i < file->count; i++) {
                file->tensors[i].name += length;
            }
            return;
        }
    }
}

/* `renamed` keeps the new names alive. */
static void drop_compiled(Safetensors *file, json_t *renamed, const Progress *progress)
{
    for (StoredTensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        if (!strstr(tensor->name, COMPILED)) {
            continue;
        }
        char *name = memory_copy_text(tensor->name);
        char *end = name;
        for (const char *at = tensor->name; *at;) {
            if (text_starts_with(at, COMPILED)) {
                at += strlen(COMPILED);
            } else {
                *end++ = *at++;
            }
        }
        json_t *kept = json_stringn(name, (size_t)(end - name));
        free(name);
        json_array_append_new(renamed, kept);
        tensor->name = json_string_value(kept);
    }
    if (json_array_size(renamed) > 0) {
        progress_notice(progress, "the prefix '" COMPILED "' is dropped from the weights' names");
    }
}

/* transformers saves a language model's trunk without the name that the whole model has for it. */
static void add_trunk_name(const Model *model, Safetensors *file, json_t *renamed)
{
    const char *first = model->store.count > 0 ? model->store.parameters[0].name : "";
    const char *trunk = text_starts_with(first, "transformer.") ? "transformer."
                        : text_starts_with(first, "model.")     ? "model."
                                                                : NULL;
    if (!trunk || !safetensors_find(file, first + strlen(trunk))) {
        return;
    }
    for (StoredTensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        if (store_find(&model->store, tensor->name) == NO_PARAMETER) {
            json_t *kept = json_sprintf("%s%s", trunk, tensor->name);
            json_array_append_new(renamed, kept);
            tensor->name = json_string_value(kept);
        }
    }
}

/* A file's tensors, under the model's names as far as they can be told. */
typedef struct {
    Shards shards;
    json_t *renamed;
} Source;

static bool source_open(Source *source, const Model *model, const char *path,
                        const Progress *progress, Error *error)
{
    Safetensors *all = &source->shards.all;
    if (!shards_open(&source->shards, path, error)) {
        return false;
    }
    if (!frozen_join(&source->shards, path, error)) {
        shards_close(&source->shards);
        return error_within(error, "%s", path);
    }
    source->renamed = json_array();
    if (!has_every_name(model, all, 0)) {
        drop_compiled(all, source->renamed, progress);
    }
    if (!has_every_name(model, all, 0)) {
        drop_prefix(model, all, progress);
    }
    if (!has_every_name(model, all, 0)) {
        add_trunk_name(model, all, source->renamed);
    }
    return true;
}

static void source_close(Source *source)
{
    json_decref(source->renamed);
    shards_close(&source->shards);
}

static bool load(const Loading *loading, const char *path, Error *error)
{
    Source source = {.renamed = NULL};
    if (!source_open(&source, loading->model, path, loading->progress, error)) {
        return false;
    }
    bool loaded = load_tensors(loading, &source.shards.all, error);
    source_close(&source);
    return loaded || error_within(error, "%s", path);
}

bool weights_have_other_head(const Model *model, const char *path)
{
    Source source = {.renamed = NULL};
    Error ignored;
    if (!source_open(&source, model, path, &(Progress){0}, &ignored)) {
        return false;
    }
    bool is_other = resized_head(model, &source.shards.all) != NULL;
    source_close(&source);
    return is_other;
}

bool weights_load(const Model *model, const char *path, Weights weights, const Progress *progress,
                  Error *error)
{
    return load(&(Loading){model, weights, NULL, progress}, path, error);
}

bool weights_start(const Model *model, const char *path, uint32_t seed, Weights weights,
                   const Progress *progress, Error *error)
{
    return load(&(Loading){model, weights, &seed, progress}, path, error);
}

OutgoingTensor weights_outgoing(const ParameterStore *store, int index, Weights weights)
{
    const Parameter *parameter = &store->parameters[index];
    return (OutgoingTensor){"", parameter->name, parameter, weights_of(weights, parameter),
                            lora_change_of(store, index, weights)};
}

/* A state_dict has a shared parameter under each of its names. */
bool weights_save(const Model *model, const char *path, Weights weights, Error *error)
{
    const ParameterStore *store = &model->store;
    int own_count = store_own_count(store);
    OutgoingTensor *tensors = NULL;
    int count = 0;
    for (int i = 0; i < own_count + store->alias_count; i++) {
        const Alias *alias = i < own_count ? NULL : &store->aliases[i - own_count];
        OutgoingTensor outgoing = weights_outgoing(store, alias ? alias->parameter : i, weights);
        outgoing.name = alias ? alias->name.text : outgoing.name;
        if (outgoing.tensor->kind != PARAMETER_CONSTANT) {
            *APPEND(tensors, count) = outgoing;
        }
    }
    bool saved = safetensors_write(path, tensors, count, error);
    free(tensors);
    return saved;
}
