/* Reads config.json, in the spellings of transformers 4 and 5. */
#include "published/architecture.h"

#include "base/byte_order_mark.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/task.h"

#include <math.h>
#include <string.h>

#define GELU_BY_TANH "gelu, approximate: tanh"
#define USUAL_THETA 10000.0

enum {
    MAX_CONFIG_BYTES = 1 << 20,
    MAX_SIZE = 1000000, /* of a width, or a number of heads */
    MAX_BLOCKS = 500,
    MAX_POSITIONS = 1 << 30,
};

static const NamedActivation activations[] = {
    {"gelu_new", GELU_BY_TANH},
    {"gelu_pytorch_tanh", GELU_BY_TANH},
    {"gelu_fast", GELU_BY_TANH},
    {"gelu", "gelu"},
    {"gelu_python", "gelu"},
    {"silu", "silu"},
    {"swish", "silu"},
    {"relu", "relu"},
    {"relu6", "relu6"},
    {"leaky_relu", "leaky_relu"},
    {"mish", "mish"},
    {"tanh", "tanh"},
    {"sigmoid", "sigmoid"},
};

static const char *const family_names[] = {"gpt2", "llama", "qwen2", NULL};
static const char *const class_prefixes[] = {"GPT2", "Llama", "Qwen2"};

const NamedActivation *architecture_find_activation(const char *name)
{
    for (int i = 0; i < COUNT_OF(activations); i++) {
        if (text_equal(activations[i].name, name)) {
            return &activations[i];
        }
    }
    return NULL;
}

json_t *architecture_load_config(const char *path, Error *error)
{
    MappedFile file;
    if (!file_map(&file, path, error)) {
        return NULL;
    }
    size_t skipped = byte_order_mark_size(file.data, file.size);
    json_error_t problem = {.line = 1, .text = "it is not a JSON object of at most 1 MB"};
    json_error_t parsing = problem;
    json_t *config = file.size > MAX_CONFIG_BYTES ? NULL
                                                  : json_loadb((const char *)file.data + skipped,
                                                               file.size - skipped, 0, &parsing);
    file_unmap(&file);
    if (json_is_object(config)) {
        return config;
    }
    problem = config ? problem : parsing;
    json_decref(config);
    error_set(error, ERROR_INPUT, "%s:%d: %s", path, problem.line, problem.text);
    return NULL;
}

/* ---- Values. Each leaves its result alone if the key is absent or null. ---- */

static const json_t *value_of(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static bool read_number(const json_t *object, const char *key, double low, double high,
                        double *number, Error *error)
{
    const json_t *value = value_of(object, key);
    if (!value) {
        return true;
    }
    *number = json_number_value(value);
    return (json_is_number(value) && *number >= low && *number <= high) ||
           error_input(error, "'%s' must be a number from %g to %g", key, low, high);
}

static bool read_integer(const json_t *object, const char *key, int low, int high, int *integer,
                         Error *error)
{
    double number = *integer;
    if (!read_number(object, key, low, high, &number, error) || number != floor(number)) {
        return error_input(error, "'%s' must be a whole number from %s to %s", key,
                           text_count(low).text, text_count(high).text);
    }
    *integer = (int)number;
    return true;
}

static bool read_size(const json_t *object, const char *key, int *size, Error *error)
{
    return read_integer(object, key, 1, MAX_SIZE, size, error);
}

static bool read_switch(const json_t *object, const char *key, bool *on, Error *error)
{
    const json_t *value = value_of(object, key);
    *on = value ? json_is_true(value) : *on;
    return !value || json_is_boolean(value) ||
           error_input(error, "'%s' must be true or false", key);
}

static bool read_activation(const json_t *config, const char *key, const char *usual,
                            Architecture *architecture, Error *error)
{
    const char *name = value_of(config, key) ? record_text(config, key) : usual;
    architecture->activation = architecture_find_activation(name);
    return architecture->activation ||
           error_input(error, "the activation '%.60s' is not supported", name);
}

static bool refuse_if_on(const json_t *config, const char *key, Error *error)
{
    bool on = false;
    return read_switch(config, key, &on, error) &&
           (!on || error_input(error, "'%s' is not supported", key));
}

/* ---- What every family has ---- */

/* A trunk by itself will do, since a tied output layer needs no more. */
static bool check_class(const json_t *config, Family family, Error *error)
{
    static const char *const endings[] = {"ForCausalLM", "LMHeadModel", "Model", NULL};
    const char *name = json_string_value(json_array_get(value_of(config, "architectures"), 0));
    size_t length = strlen(class_prefixes[family]);
    return !name ||
           (strncasecmp(name, class_prefixes[family], length) == 0 &&
            text_find_name(endings, name + length) >= 0) ||
           error_input(error,
                       "the architecture '%.80s' is not supported; of its family, nntui takes the "
                       "causal language model",
                       name);
}

static bool read_family(const json_t *config, Family *family, Error *error)
{
    const char *type = record_text(config, "model_type");
    int index = text_find_name(family_names, type);
    if (!*type) {
        return error_input(error, "it has no 'model_type', so it is not a model's of transformers");
    }
    if (index < 0) {
        return error_input(
            error, "the architecture '%.80s' is not supported; nntui takes gpt2, llama and qwen2",
            type);
    }
    *family = (Family)index;
    return check_class(config, *family, error);
}

static bool check_unquantised(const json_t *config, Error *error)
{
    const json_t *quantisation = value_of(config, "quantization_config");
    quantisation = quantisation ? quantisation : value_of(config, "quantization");
    const char *method = record_text(quantisation, "quant_method");
    return !quantisation ||
           error_input(error,
                       "quantised weights (%.60s) are not supported; use the model that they "
                       "were made from",
                       *method ? method : "of a method that it does not name");
}

/* GPT-2 takes these names too, and they win over its own. */
static bool read_sizes(const json_t *config, Architecture *architecture, Error *error)
{
    return read_integer(config, "vocab_size", 1, MAX_SIZE, &architecture->vocabulary, error) &&
           read_size(config, "hidden_size", &architecture->width, error) &&
           read_integer(config, "num_hidden_layers", 1, MAX_BLOCKS, &architecture->blocks, error) &&
           read_size(config, "num_attention_heads", &architecture->heads, error) &&
           read_integer(config, "max_position_embeddings", 1, MAX_POSITIONS,
                        &architecture->positions, error) &&
           read_switch(config, "tie_word_embeddings", &architecture->ties_output, error) &&
           read_number(config, "initializer_range", 0, MAX_SIZE, &architecture->deviation, error);
}

static bool check_divides(int whole, const char *whole_name, int parts, const char *parts_name,
                          Error *error)
{
    return whole % parts == 0 || error_input(error, "its %d %s cannot be divided among %d %s",
                                             whole, whole_name, parts, parts_name);
}

/* ---- GPT-2 ---- */

static bool read_gpt2(const json_t *config, Architecture *gpt2, Error *error)
{
    *gpt2 = (Architecture){FAMILY_GPT2,
                           .vocabulary = 50257,
                           .width = 768,
                           .blocks = 12,
                           .heads = 12,
                           .positions = 1024,
                           .ties_output = true,
                           .epsilon = 1e-5,
                           .deviation = 0.02,
                           .attention_dropout = 0.1,
                           .scales_scores = true,
                           .embedding_dropout = 0.1,
                           .residual_dropout = 0.1};
    if (!read_size(config, "n_embd", &gpt2->width, error) ||
        !read_integer(config, "n_layer", 1, MAX_BLOCKS, &gpt2->blocks, error) ||
        !read_size(config, "n_head", &gpt2->heads, error) ||
        !read_size(config, "n_positions", &gpt2->positions, error) ||
        !read_sizes(config, gpt2, error)) {
        return false;
    }
    gpt2->inner_width = 4 * gpt2->width;
    return read_size(config, "n_inner", &gpt2->inner_width, error) &&
           read_activation(config, "activation_function", "gelu_new", gpt2, error) &&
           read_number(config, "layer_norm_epsilon", 0, 1, &gpt2->epsilon, error) &&
           read_number(config, "attn_pdrop", 0, 1, &gpt2->attention_dropout, error) &&
           read_number(config, "embd_pdrop", 0, 1, &gpt2->embedding_dropout, error) &&
           read_number(config, "resid_pdrop", 0, 1, &gpt2->residual_dropout, error) &&
           read_switch(config, "scale_attn_weights", &gpt2->scales_scores, error) &&
           refuse_if_on(config, "scale_attn_by_inverse_layer_idx", error) &&
           refuse_if_on(config, "add_cross_attention", error) &&
           check_divides(gpt2->width, "features", gpt2->heads, "heads", error);
}

json_t *architecture_gpt2_config(const Architecture *gpt2)
{
    json_t *config =
        json_pack("{sss[s]}", "model_type", "gpt2", "architectures", "GPT2LMHeadModel");
    record_set_integer(config, "vocab_size", gpt2->vocabulary);
    record_set_integer(config, "n_embd", gpt2->width);
    record_set_integer(config, "n_inner", gpt2->inner_width);
    record_set_integer(config, "n_layer", gpt2->blocks);
    record_set_integer(config, "n_head", gpt2->heads);
    record_set_integer(config, "n_positions", gpt2->positions);
    record_set_flag(config, "tie_word_embeddings", gpt2->ties_output);
    record_set_text(config, "activation_function", gpt2->activation->name);
    record_set_number(config, "layer_norm_epsilon", gpt2->epsilon);
    record_set_number(config, "initializer_range", gpt2->deviation);
    record_set_number(config, "attn_pdrop", gpt2->attention_dropout);
    record_set_number(config, "embd_pdrop", gpt2->embedding_dropout);
    record_set_number(config, "resid_pdrop", gpt2->residual_dropout);
    record_set_flag(config, "scale_attn_weights", gpt2->scales_scores);
    return config;
}

/* ---- Llama and Qwen2 ---- */

static bool read_scaling(const json_t *scaling, const char *type, Architecture *architecture,
                         Error *error)
{
    Rope *rope = &architecture->rope;
    rope->original_length = architecture->positions;
    if (!read_number(scaling, "factor", 1, MAX_SIZE, &rope->factor, error) ||
        !read_number(scaling, "low_freq_factor", 0, MAX_SIZE, &rope->low_freq_factor, error) ||
        !read_number(scaling, "high_freq_factor", 0, MAX_SIZE, &rope->high_freq_factor, error) ||
        !read_integer(scaling, "original_max_position_embeddings", 1, MAX_POSITIONS,
                      &rope->original_length, error)) {
        return false;
    }
    if (rope->factor == 0) {
        return error_input(error, "rope scaling '%s' needs 'factor'", type);
    }
    return rope->kind == ROPE_LINEAR ||
           (rope->low_freq_factor > 0 && rope->high_freq_factor > rope->low_freq_factor) ||
           error_input(error, "rope scaling '%s' needs 0 < 'low_freq_factor' < 'high_freq_factor'",
                       type);
}

static bool read_rope(const json_t *config, Architecture *architecture, Error *error)
{
    static const char *const kinds[] = {"default", "linear", "llama3", NULL};
    const json_t *scaling = value_of(config, "rope_scaling");
    scaling = scaling ? scaling : value_of(config, "rope_parameters");
    if (scaling && !json_is_object(scaling)) {
        return error_input(error, "its rope scaling must be an object that has 'rope_type'");
    }
    const char *key = value_of(scaling, "rope_type") ? "rope_type" : "type";
    const char *type = value_of(scaling, key) ? record_text(scaling, key) : kinds[ROPE_PLAIN];
    int kind = text_find_name(kinds, type);
    if (kind < 0) {
        return error_input(
            error, "rope scaling '%.60s' is not supported; nntui takes linear and llama3", type);
    }

    Rope *rope = &architecture->rope;
    *rope = (Rope){(RopeKind)kind, .theta = USUAL_THETA};
    double share = 1;
    const json_t *places[] = {config, scaling};
    for (int i = 0; i < COUNT_OF(places); i++) {
        if (!read_number(places[i], "rope_theta", 1, 1e15, &rope->theta, error) ||
            !read_number(places[i], "partial_rotary_factor", 0, 1, &share, error)) {
            return false;
        }
    }
    if (share != 1) {
        return error_input(error, "a 'partial_rotary_factor' of %g is not supported", share);
    }
    return rope->kind == ROPE_PLAIN || read_scaling(scaling, type, architecture, error);
}

static bool check_whole_attention(const json_t *config, const Architecture *qwen2, Error *error)
{
    bool may_slide = false;
    int first_sliding = 28;
    if (!read_switch(config, "use_sliding_window", &may_slide, error) ||
        !read_integer(config, "max_window_layers", 0, MAX_SIZE, &first_sliding, error)) {
        return false;
    }
    const json_t *types = value_of(config, "layer_types");
    for (size_t i = 0; i < json_array_size(types); i++) {
        const char *type = text_or_empty(json_string_value(json_array_get(types, i)));
        if (!text_equal(type, "full_attention")) {
            return error_input(error, "layers of '%.60s' are not supported", type);
        }
    }
    bool has_window = !json_is_null(json_object_get(config, "sliding_window"));
    return types || !may_slide || !has_window || first_sliding >= qwen2->blocks ||
           error_input(error, "attention in a sliding window ('use_sliding_window') is not "
                              "supported");
}

static bool read_heads(const json_t *config, Architecture *architecture, Error *error)
{
    architecture->kv_heads = architecture->heads;
    architecture->head_width = architecture->width / architecture->heads;
    if (!read_size(config, "num_key_value_heads", &architecture->kv_heads, error) ||
        !read_size(config, "head_dim", &architecture->head_width, error) ||
        !check_divides(architecture->heads, "heads", architecture->kv_heads, "heads of keys",
                       error)) {
        return false;
    }
    int64_t features = (int64_t)architecture->heads * architecture->head_width;
    return (architecture->head_width % 2 == 0 && features > 0 && features <= MAX_SIZE) ||
           error_input(error,
                       "it has %d heads of %d features; rotary positions need an even number, "
                       "and at most %s in all",
                       architecture->heads, architecture->head_width, text_count(MAX_SIZE).text);
}

static bool read_biases(const json_t *config, Architecture *architecture, Error *error)
{
    if (architecture->family == FAMILY_QWEN2) {
        architecture->has_input_bias = true;
        return true;
    }
    return read_switch(config, "attention_bias", &architecture->has_input_bias, error) &&
           read_switch(config, "attention_bias", &architecture->has_output_bias, error) &&
           read_switch(config, "mlp_bias", &architecture->has_inner_bias, error);
}

static bool read_llama(const json_t *config, Family family, Architecture *llama, Error *error)
{
    bool is_qwen2 = family == FAMILY_QWEN2;
    *llama = (Architecture){family,
                            .vocabulary = is_qwen2 ? 151936 : 32000,
                            .width = 4096,
                            .inner_width = is_qwen2 ? 22016 : 11008,
                            .blocks = 32,
                            .heads = 32,
                            .positions = is_qwen2 ? 32768 : 2048,
                            .epsilon = 1e-6,
                            .deviation = 0.02,
                            .has_padding = value_of(config, "pad_token_id") != NULL};
    return read_sizes(config, llama, error) &&
           read_size(config, "intermediate_size", &llama->inner_width, error) &&
           read_activation(config, "hidden_act", "silu", llama, error) &&
           read_number(config, "rms_norm_eps", 0, 1, &llama->epsilon, error) &&
           read_number(config, "attention_dropout", 0, 1, &llama->attention_dropout, error) &&
           read_integer(config, "pad_token_id", -llama->vocabulary, llama->vocabulary - 1,
                        &llama->padding_id, error) &&
           read_heads(config, llama, error) && read_biases(config, llama, error) &&
           read_rope(config, llama, error) &&
           (!is_qwen2 || check_whole_attention(config, llama, error));
}

bool architecture_read(Architecture *architecture, const json_t *config, Error *error)
{
    Family family = FAMILY_GPT2;
    return read_family(config, &family, error) && check_unquantised(config, error) &&
           (family == FAMILY_GPT2 ? read_gpt2(config, architecture, error)
                                  : read_llama(config, family, architecture, error));
}
