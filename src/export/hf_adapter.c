/* A run's adapters alone, as PEFT saves them. */
#include "export/export.h"

#include "export/hf_parts.h"

#include <string.h>

#define PEFT_PREFIX "base_model.model."
#define WEIGHT_SUFFIX ".weight"

static const Parameter *adapted_weight(const ParameterStore *store, int adapter)
{
    return &store->parameters[store->adapters[adapter].weight];
}

static bool has_alias(const ParameterStore *store, int parameter)
{
    bool found = false;
    for (int i = 0; i < store->alias_count; i++) {
        found |= store->aliases[i].parameter == parameter;
    }
    return found;
}

/* PEFT adapts modules one by one, and leaves the rest of the model as it was. */
static bool check_expressible(const Trained *trained, Error *error)
{
    const ParameterStore *store = &trained->job.model.store;
    if (store->adapter_count == 0) {
        return error_input(error, "--adapter: %s was trained without --lora", trained->run.name);
    }
    for (int i = 0; i < store->adapter_count; i++) {
        const char *name = adapted_weight(store, i)->name;
        if (!text_has_suffix(name, WEIGHT_SUFFIX) || has_alias(store, store->adapters[i].weight)) {
            return error_input(error,
                               "--adapter: '%s' is not the weight of one linear module, so PEFT "
                               "has no such adapter; export the merged weights",
                               name);
        }
    }
    for (int i = 0; i < store_own_count(store); i++) {
        const Parameter *parameter = &store->parameters[i];
        if (parameter_trains(parameter) || parameter_is_counter(parameter)) {
            return error_input(error,
                               "--adapter: '%s' changed in training too, so the adapter alone "
                               "would not give this model; export the merged weights",
                               parameter->name);
        }
    }
    return true;
}

static void name_base(json_t *config, const Trained *trained, const Progress *progress)
{
    const char *source = trained->job.published.text;
    const char *weights = trained->run.description->weights;
    if (*weights) {
        progress_notice(progress, "the adapter belongs on the weights of %s", weights);
    } else if (text_starts_with(source, REPOSITORY_PREFIX)) {
        const char *name = source + strlen(REPOSITORY_PREFIX);
        size_t length = strcspn(name, "@");
        json_object_set_new(config, "base_model_name_or_path", json_stringn(name, length));
        record_set_text(config, "revision", name + length + (name[length] == '@'));
    } else if (*source) {
        record_set_text(config, "base_model_name_or_path", source);
    }
}

static bool write_config(const Trained *trained, const char *path, const Progress *progress,
                         Error *error)
{
    const Job *job = &trained->job;
    const ParameterStore *store = &job->model.store;
    json_t *modules = json_array();
    for (int i = 0; i < store->adapter_count; i++) {
        const char *name = adapted_weight(store, i)->name;
        json_array_append_new(modules, json_stringn(name, strlen(name) - strlen(WEIGHT_SUFFIX)));
    }
    double alpha = job_lora_alpha(job);
    json_t *config = json_pack("{sssssfsb}", "peft_type", "LORA", "bias", "none", "lora_dropout",
                               0.0, "inference_mode", true);
    json_object_set_new(config, "task_type",
                        *job->published.text ? json_string("CAUSAL_LM") : json_null());
    name_base(config, trained, progress);
    record_set_integer(config, "r", job->settings.lora);
    json_object_set_new(config, "lora_alpha",
                        alpha == floor(alpha) ? json_integer((json_int_t)alpha) : json_real(alpha));
    record_set_flag(config, "fan_in_fan_out", adapted_weight(store, 0)->is_transposed);
    json_object_set_new(config, "target_modules", modules);
    bool written = record_save(config, path, error);
    json_decref(config);
    return written;
}

static bool write_factors(const Trained *trained, const char *path, Error *error)
{
    const ParameterStore *store = &trained->job.model.store;
    OutgoingTensor *tensors = NULL;
    int count = 0;
    for (int i = store_own_count(store); i < store->count; i++) {
        const Parameter *factor = &store->parameters[i];
        *APPEND(tensors, count) = (OutgoingTensor){PEFT_PREFIX, factor->name, factor,
                                                   .values = weights_of(trained->weights, factor)};
    }
    bool written = hf_write_weights(path, tensors, count, error);
    free(tensors);
    return written;
}

bool export_hf_adapter(const Trained *trained, const char *folder, const Progress *progress,
                       Error *error)
{
    static const char *const rivals[] = {CONFIG_FILE, NULL};
    static const char *const written[] = {HF_ADAPTER_FILE, HF_ADAPTER_CONFIG_FILE, NULL};
    return check_expressible(trained, error) &&
           export_check_folder(&trained->run, folder, rivals, error) &&
           hf_check_replaceable(folder, written, error) && file_make_folders(folder, error) &&
           write_factors(trained, path_join(folder, HF_ADAPTER_FILE).text, error) &&
           write_config(trained, path_join(folder, HF_ADAPTER_CONFIG_FILE).text, progress, error);
}
