/* Writes an architecture as the YAML that its user could have written. */
#include "published/architecture.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/text.h"

#include <math.h>
#include <stdarg.h>

#define IN_BLOCK "      "
#define IN_MODEL "  "

enum {
    USUAL_CONTEXT = 512
};

typedef struct {
    const Architecture *architecture;
    const char *indent; /* of the list of layers that is being written */
    char text[8192];
} Writer;

static void add_layer(Writer *writer, const char *format, ...) PRINTF_LIKE(2);
static void add_layer(Writer *writer, const char *format, ...)
{
    Phrase entry;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(entry.text, sizeof entry.text, format, arguments);
    va_end(arguments);
    TEXT_APPEND(writer->text, "%s- {type: %s}\n", writer->indent, entry.text);
}

static void begin_block(Writer *writer)
{
    TEXT_APPEND(writer->text, "\nblocks:\n  block:\n    layers:\n");
    writer->indent = IN_BLOCK;
}

static void begin_layers(Writer *writer)
{
    TEXT_APPEND(writer->text, "\nlayers:\n");
    writer->indent = IN_MODEL;
}

/* ", key: value", or nothing for a value of 0. */
static Label option(const char *key, double value)
{
    return value == 0 ? (Label){""} : text_label(", %s: %s", key, text_exact(value).text);
}

static Label deviation_option(double deviation)
{
    return text_label("std: %.6g", deviation);
}

static void add_norm(Writer *writer, const char *name)
{
    const Architecture *architecture = writer->architecture;
    add_layer(writer, "%s, name: %s, eps: %s",
              architecture->family == FAMILY_GPT2 ? "layernorm" : "rmsnorm", name,
              text_exact(architecture->epsilon).text);
}

/* Returns the name of the last layer, which is `before` if there is no dropout. */
static const char *add_dropout(Writer *writer, const char *name, double rate, const char *before)
{
    if (rate > 0) {
        add_layer(writer, "dropout, name: %s%s", name, option("rate", rate).text);
    }
    return rate > 0 ? name : before;
}

static void add_output(Writer *writer, const char *embedding)
{
    const Architecture *architecture = writer->architecture;
    Label weight = architecture->ties_output ? text_label("share: %s", embedding)
                                             : deviation_option(architecture->deviation);
    add_layer(writer, "linear, name: lm_head, units: %d, bias: false, %s", architecture->vocabulary,
              weight.text);
}

/* ---- GPT-2 ---- */

static void add_transposed(Writer *writer, const char *name, int units, double deviation)
{
    add_layer(writer, "linear, name: %s, units: %d, %s, transposed: true", name, units,
              deviation_option(deviation).text);
}

static void add_gpt2_block(Writer *writer)
{
    const Architecture *gpt2 = writer->architecture;
    double into_sum = gpt2->deviation / sqrt(2.0 * gpt2->blocks);
    add_norm(writer, "ln_1");
    add_transposed(writer, "attn.c_attn", 3 * gpt2->width, gpt2->deviation);
    add_layer(writer, "dot_product_attention, name: attn.heads, heads: %d, causal: true%s%s",
              gpt2->heads, option("dropout", gpt2->attention_dropout).text,
              gpt2->scales_scores ? "" : ", scale: 1");
    add_transposed(writer, "attn.c_proj", gpt2->width, into_sum);
    const char *last =
        add_dropout(writer, "attn.resid_dropout", gpt2->residual_dropout, "attn.c_proj");
    add_layer(writer, "add, name: attended, from: [input, %s]", last);

    add_norm(writer, "ln_2");
    add_transposed(writer, "mlp.c_fc", gpt2->inner_width, gpt2->deviation);
    add_layer(writer, "%s, name: mlp.act", gpt2->activation->layer);
    add_transposed(writer, "mlp.c_proj", gpt2->width, into_sum);
    last = add_dropout(writer, "mlp.dropout", gpt2->residual_dropout, "mlp.c_proj");
    add_layer(writer, "add, name: mixed, from: [attended, %s]", last);
}

static void add_gpt2(Writer *writer)
{
    const Architecture *gpt2 = writer->architecture;
    Label deviation = deviation_option(gpt2->deviation);
    begin_block(writer);
    add_gpt2_block(writer);
    begin_layers(writer);
    add_layer(writer, "embedding, name: transformer.wte, vocabulary: %d, units: %d, %s",
              gpt2->vocabulary, gpt2->width, deviation.text);
    add_layer(writer, "positions, name: transformer.wpe, length: %d, %s", gpt2->positions,
              deviation.text);
    add_dropout(writer, "transformer.drop", gpt2->embedding_dropout, "");
    add_layer(writer, "block, name: transformer.h, repeat: %d", gpt2->blocks);
    add_norm(writer, "transformer.ln_f");
    add_output(writer, "transformer.wte");
}

/* ---- Llama and Qwen2 ---- */

static void add_linear(Writer *writer, const char *name, const char *source, int units,
                       bool has_bias)
{
    add_layer(writer, "linear, name: %s, from: %s, units: %d%s, %s", name, source, units,
              has_bias ? "" : ", bias: false",
              deviation_option(writer->architecture->deviation).text);
}

static void add_rotary(Writer *writer, const char *name, int heads)
{
    const Rope *rope = &writer->architecture->rope;
    Phrase scaling = {""};
    if (rope->kind != ROPE_PLAIN) {
        TEXT_COPY(scaling.text, option("factor", rope->factor).text);
    }
    if (rope->kind == ROPE_LLAMA3) {
        TEXT_APPEND(scaling.text, "%s%s, original_length: %d",
                    option("low_freq_factor", rope->low_freq_factor).text,
                    option("high_freq_factor", rope->high_freq_factor).text, rope->original_length);
    }
    add_layer(writer, "rotary, name: %s, heads: %d%s%s", name, heads,
              option("theta", rope->theta).text, scaling.text);
}

static void add_llama_attention(Writer *writer)
{
    const Architecture *llama = writer->architecture;
    const char *norm = "input_layernorm";
    int key_features = llama->kv_heads * llama->head_width;
    add_norm(writer, norm);
    add_linear(writer, "self_attn.q_proj", norm, llama->heads * llama->head_width,
               llama->has_input_bias);
    add_rotary(writer, "self_attn.queries", llama->heads);
    add_linear(writer, "self_attn.k_proj", norm, key_features, llama->has_input_bias);
    add_rotary(writer, "self_attn.keys", llama->kv_heads);
    add_linear(writer, "self_attn.v_proj", norm, key_features, llama->has_input_bias);
    add_layer(writer,
              "dot_product_attention, name: self_attn.heads, heads: %d, kv_heads: %d, causal: "
              "true%s,\n" IN_BLOCK "   from: [self_attn.queries, self_attn.keys, self_attn.v_proj]",
              llama->heads, llama->kv_heads, option("dropout", llama->attention_dropout).text);
    add_linear(writer, "self_attn.o_proj", "self_attn.heads", llama->width, llama->has_output_bias);
    add_layer(writer, "add, name: attended, from: [input, self_attn.o_proj]");
}

static void add_llama_perceptron(Writer *writer)
{
    const Architecture *llama = writer->architecture;
    const char *norm = "post_attention_layernorm";
    add_norm(writer, norm);
    add_linear(writer, "mlp.gate_proj", norm, llama->inner_width, llama->has_inner_bias);
    add_linear(writer, "mlp.up_proj", norm, llama->inner_width, llama->has_inner_bias);
    if (text_equal(llama->activation->layer, "silu")) {
        add_layer(writer, "swiglu, name: mlp.gated, from: [mlp.gate_proj, mlp.up_proj]");
    } else {
        add_layer(writer, "%s, name: mlp.act_fn, from: mlp.gate_proj", llama->activation->layer);
        add_layer(writer, "multiply, name: mlp.gated, from: [mlp.act_fn, mlp.up_proj]");
    }
    add_linear(writer, "mlp.down_proj", "mlp.gated", llama->width, llama->has_inner_bias);
    add_layer(writer, "add, name: mixed, from: [attended, mlp.down_proj]");
}

static void add_llama(Writer *writer)
{
    const Architecture *llama = writer->architecture;
    Label padding =
        llama->has_padding ? text_label(", padding_idx: %d", llama->padding_id) : (Label){""};
    begin_block(writer);
    add_llama_attention(writer);
    add_llama_perceptron(writer);
    begin_layers(writer);
    add_layer(writer, "embedding, name: model.embed_tokens, vocabulary: %d, units: %d, %s%s",
              llama->vocabulary, llama->width, deviation_option(llama->deviation).text,
              padding.text);
    add_layer(writer, "block, name: model.layers, repeat: %d", llama->blocks);
    add_norm(writer, "model.norm");
    add_output(writer, "model.embed_tokens");
}

/* ---- Any ---- */

const char *tuning_rate(Tuning tuning)
{
    static const char *const rates[] = {
        [TUNING_ALL_WEIGHTS] = "3e-5", [TUNING_ADAPTERS] = "2e-4", [TUNING_FROM_NOTHING] = "5e-4"};
    return rates[tuning];
}

static void add_training(Writer *writer, Tuning tuning)
{
    TEXT_APPEND(writer->text,
                "\ntrain:\n"
                "  loss: cross_entropy\n"
                "  optimizer: adamw\n"
                "  lr: %s\n"
                "  schedule: cosine\n"
                "  warmup: 0.05\n"
                "  clip_norm: 1\n"
                "  weight_decay: 0.01\n"
                "  no_decay: vectors\n"
                "  batch_size: 4\n"
                "  context: %d\n"
                "  epochs: 3\n",
                tuning_rate(tuning), (int)smaller(USUAL_CONTEXT, writer->architecture->positions));
}

char *architecture_yaml(const Architecture *architecture, Tuning tuning)
{
    static const char *const families[] = {"GPT-2", "Llama", "Qwen2"};
    Writer writer = {.architecture = architecture};
    TEXT_FORMAT(writer.text,
                "description: A language model of the %s family, with transformers' names\n"
                "longest_context: %d\n",
                families[architecture->family], architecture->positions);
    (architecture->family == FAMILY_GPT2 ? add_gpt2 : add_llama)(&writer);
    add_training(&writer, tuning);
    return memory_copy_text(writer.text);
}
