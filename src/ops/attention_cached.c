/* Causal attention in generation. A node's T tokens follow the step's `cached_tokens`. It adds
 * their keys and values to its cache (base/attention.h), and each query sees the cache up to its
 * own token. There is one sample, with no mask, no dropout and no backward pass. */
#include "graph/decoding.h"
#include "ops/attention.h"
#include "ops/op_file.h"

#include <string.h>

bool attention_decode(Decoding *decoding, Node *node)
{
    Attention *attention = &node->attributes.attention;
    if (!attention->causal || attention->groups > 1 || node->inputs[ATTENTION_MASK]) {
        return false;
    }
    attention->queries = attention->keys = decoding->tokens;
    node->inputs[ATTENTION_CACHE] =
        decoding_add_cache(decoding, attention->kv_heads, attention_cache_width(attention));
    return true;
}

static const double *given_row(const Interpreter *interpreter, const Node *node, int part, int head,
                               int token)
{
    int64_t stride = node->inputs[part]->shape.channels;
    return array_of(interpreter, node->inputs[part]) + token * stride +
           attention_start(&node->attributes.attention, part, (Plane){.head = head}, stride);
}

static double *cached_row(const Interpreter *interpreter, const Node *node, int part, int head,
                          int64_t position)
{
    const Attention *attention = &node->attributes.attention;
    return array_of(interpreter, node->inputs[ATTENTION_CACHE]) +
           attention_cache_start(attention, part, head / attention_sharers(attention),
                                 attention_cache_rows(node)) +
           position * attention_cache_width(attention);
}

static void attend(Interpreter *interpreter, const Node *node, int head, int token, double *scores)
{
    const Attention *attention = &node->attributes.attention;
    const double *query = given_row(interpreter, node, ATTENTION_QUERY, head, token);
    int keys = interpreter->step.cached_tokens + token + 1;
    double peak = -INFINITY;
    for (int key = 0; key < keys; key++) {
        const double *row = cached_row(interpreter, node, ATTENTION_KEY, head, key);
        scores[key] = attention->scale * plain_dot(query, row, attention->key_width);
        peak = fmax(peak, scores[key]);
    }
    double sum = 0;
    for (int key = 0; key < keys; key++) {
        sum += exp(scores[key] - peak);
    }
    double *output = array_of(interpreter, node->outputs[0]) +
                     ((int64_t)token * attention->heads + head) * attention->value_width;
    for (int key = 0; key < keys; key++) {
        plain_add_scaled(output, cached_row(interpreter, node, ATTENTION_VALUE, head, key),
                         attention->value_width, exp(scores[key] - peak) / sum);
    }
}

void attention_through_cache(Interpreter *interpreter, const Node *node)
{
    const Attention *attention = &node->attributes.attention;
    double *scores = interpreter_allocate(interpreter, attention_cache_rows(node));
    for (int token = 0; token < attention->queries; token++) {
        for (int head = 0; head < attention->heads; head++) {
            int position = interpreter->step.cached_tokens + token;
            for (int part = ATTENTION_KEY; part < ATTENTION_PARTS; part++) {
                memcpy(cached_row(interpreter, node, part, head, position),
                       given_row(interpreter, node, part, head, token),
                       (size_t)attention_width(attention, part) * sizeof(double));
            }
            attend(interpreter, node, head, token, scores);
        }
    }
}
