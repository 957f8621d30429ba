/* A run as a folder that transformers loads. */
#include "export/export.h"

#include "export/hf_parts.h"
#include "model/weights.h"

static bool write_published_weights(const Trained *trained, const char *path, Error *error)
{
    const ParameterStore *store = &trained->job.model.store;
    OutgoingTensor *tensors = memory_new((size_t)store->count, sizeof *tensors);
    for (int i = 0; i < store_own_count(store); i++) {
        tensors[i] = weights_outgoing(store, i, trained->weights);
    }
    bool written = hf_write_weights(path, tensors, store_own_count(store), error);
    free(tensors);
    return written;
}

static bool write_gpt2_weights(const Trained *trained, const Gpt2 *gpt2, const char *path,
                               Error *error)
{
    const Architecture *architecture = &gpt2->architecture;
    float *zeros = memory_new((size_t)larger(3 * architecture->width, architecture->inner_width),
                              sizeof *zeros);
    OutgoingTensor *tensors = memory_new((size_t)gpt2->tensor_count, sizeof *tensors);
    for (int i = 0; i < gpt2->tensor_count; i++) {
        const Gpt2Tensor *tensor = &gpt2->tensors[i];
        tensors[i] =
            tensor->parameter == NO_PARAMETER
                ? (OutgoingTensor){"", .values = zeros}
                : weights_outgoing(&trained->job.model.store, tensor->parameter, trained->weights);
        tensors[i].name = tensor->form.name;
        tensors[i].tensor = &tensor->form;
    }
    bool written = hf_write_weights(path, tensors, gpt2->tensor_count, error);
    free(tensors);
    free(zeros);
    return written;
}

static bool write_generation_config(const json_t *config, const char *folder, Error *error)
{
    static const char *const keys[] = {"bos_token_id", "eos_token_id", "pad_token_id"};
    json_t *generation = json_object();
    for (int i = 0; i < COUNT_OF(keys); i++) {
        json_t *id = json_object_get(config, keys[i]);
        if (id && !json_is_null(id)) {
            json_object_set(generation, keys[i], id);
        }
    }
    bool written = record_save(generation, path_join(folder, GENERATION_CONFIG_FILE).text, error);
    json_decref(generation);
    return written;
}

/* transformers 4 and 5 each have a name for the type of the weights. */
static bool write_config(json_t *config, const char *folder, Error *error)
{
    record_set_text(config, "torch_dtype", "float32");
    record_set_text(config, "dtype", "float32");
    return record_save(config, path_join(folder, CONFIG_FILE).text, error);
}

static bool export_published(const Trained *trained, const char *folder, const Progress *progress,
                             Error *error)
{
    Path configs;
    if (!job_find_configs(&trained->job, &configs, progress, error)) {
        return false;
    }
    json_t *config = architecture_load_config(path_join(configs.text, CONFIG_FILE).text, error);
    bool written =
        config && file_make_folders(folder, error) &&
        write_published_weights(trained, path_join(folder, HF_WEIGHTS_FILE).text, error) &&
        write_generation_config(config, folder, error) &&
        published_copy_configs(configs.text, folder, error) && write_config(config, folder, error);
    json_decref(config);
    return written;
}

static json_t *id_or_null(int32_t id)
{
    return id == NO_TOKEN ? json_null() : json_integer(id);
}

static bool write_gpt2(const Trained *trained, const Gpt2 *gpt2, const char *folder, Error *error)
{
    const Tokenizer *tokenizer = trained->job.tokenizer;
    int32_t start = tokenizer_start_token(tokenizer);
    int32_t end = tokenizer_end_token(tokenizer);
    json_t *config = architecture_gpt2_config(&gpt2->architecture);
    json_object_set_new(config, "bos_token_id", id_or_null(start == NO_TOKEN ? end : start));
    json_object_set_new(config, "eos_token_id", id_or_null(end));
    bool written =
        file_make_folders(folder, error) &&
        write_gpt2_weights(trained, gpt2, path_join(folder, HF_WEIGHTS_FILE).text, error) &&
        write_generation_config(config, folder, error) && write_config(config, folder, error);
    json_decref(config);
    return written;
}

static bool export_own(const Trained *trained, const char *folder, Error *error)
{
    Gpt2 gpt2;
    bool written = (gpt2_recognise(&gpt2, &trained->job, error) ||
                    error_within(error,
                                 "--format hf writes a model of your own only if its layers are a "
                                 "GPT-2's, and those of '%s' are not",
                                 trained->job.model_name)) &&
                   write_gpt2(trained, &gpt2, folder, error);
    free(gpt2.tensors);
    return written;
}

bool export_hf(Trained *trained, const char *folder, const Progress *progress, Error *error)
{
    static const char *const rivals[] = {HF_WEIGHTS_FILE ".index.json", HF_ADAPTER_CONFIG_FILE,
                                         NULL};
    static const char *const written[] = {HF_WEIGHTS_FILE,           CONFIG_FILE,
                                          GENERATION_CONFIG_FILE,    TOKENIZER_FILE,
                                          TOKENIZER_CONFIG_FILE,     TOKENIZER_TEMPLATE_FILE,
                                          "special_tokens_map.json", NULL};
    Job *job = &trained->job;
    if (!job_check_language(job, error)) {
        return error_within(error, "--format hf");
    }
    if (!export_check_folder(&trained->run, folder, rivals, error) ||
        !export_check_destination(&trained->run, path_join(folder, HF_WEIGHTS_FILE).text, error) ||
        !hf_check_replaceable(folder, written, error) ||
        !job_open_tokenizer(job, progress, error) ||
        !(*job->published.text ? export_published(trained, folder, progress, error)
                               : export_own(trained, folder, error))) {
        return false;
    }
    bool has_text = job->model.task.is_text || *tokenizer_path(job->tokenizer);
    if (!has_text) {
        progress_notice(progress,
                        "the run trained on ids and not on text, so there is no tokenizer");
    }
    return !has_text || hf_write_tokenizer(job->tokenizer, folder, error);
}
