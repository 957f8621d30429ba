#include "data/text/document.h"

#include "base/samples.h"
#include "data/text/conversation.h"
#include "data/text/keys.h"

const PairKeys other_pairs[] = {
    {"instruction", "input", "output"},
    {"instruction", "context", "response"},
    {"prompt", NULL, "response"},
    {"question", "context", "answer"},
    {0},
};

typedef struct {
    const Tokenizer *tokenizer;
    Encoder *encoder;
    EncodedDocument *document;
    Error *error;
} Work;

static void leave_out_of_loss(Tokens *tokens, size_t index)
{
    tokens->ids[index] = (int32_t)((uint32_t)tokens->ids[index] | UNCOUNTED_TOKEN);
}

/* ---- Plain text ---- */

static void add_start(const Work *work)
{
    int32_t start = tokenizer_start_token(work->tokenizer);
    if (start != NO_TOKEN) {
        tokens_add(&work->document->tokens, start);
    }
}

static bool add_string(const Work *work, const json_t *string, const char *key)
{
    if (!json_is_string(string)) {
        return error_input(work->error, "'%s' is %s, and must be a string", key,
                           keys_kind_of(string));
    }
    return encoder_encode(work->encoder, keys_span_of(string), &work->document->tokens,
                          work->error);
}

/* Unless what counts, which begins at `first`, ends in it already. */
static void add_end(const Work *work, size_t first)
{
    Tokens *tokens = &work->document->tokens;
    int32_t end = tokenizer_end_token(work->tokenizer);
    if (end != NO_TOKEN && (tokens->count == first || tokens->ids[tokens->count - 1] != end)) {
        tokens_add(tokens, end);
    }
}

static bool encode_text(const Work *work, const json_t *text)
{
    work->document->goes_on = true;
    if (json_is_string(text) && json_string_length(text) == 0) {
        return true;
    }
    add_start(work);
    if (!add_string(work, text, "text")) {
        return false;
    }
    add_end(work, 0);
    return true;
}

/* No token spans the two, so the prompt has the tokens that it will have when it is continued. */
static bool encode_completion(const Work *work, const json_t *prompt, const json_t *completion)
{
    Tokens *tokens = &work->document->tokens;
    add_start(work);
    if (!add_string(work, prompt, "prompt")) {
        return false;
    }
    size_t first = tokens->count;
    for (size_t i = 0; i < first; i++) {
        leave_out_of_loss(tokens, i);
    }
    if (!add_string(work, completion, "completion")) {
        return false;
    }
    add_end(work, first);
    return true;
}

static bool has_pair(const json_t *json, const PairKeys *keys)
{
    const json_t *addition = KEYS_FIND(json, keys->addition);
    return json_is_string(KEYS_FIND(json, keys->prompt)) &&
           json_is_string(KEYS_FIND(json, keys->completion)) &&
           (!addition || json_is_string(addition));
}

static bool encode_other_pair(const Work *work, const json_t *json, const PairKeys *keys)
{
    TextSpan first = keys_span_of(KEYS_FIND(json, keys->prompt));
    TextSpan second = keys_span_of(KEYS_FIND(json, keys->addition));
    json_t *prompt = json_pack("s%++%", first.bytes, first.size, second.size > 0 ? "\n\n" : "",
                               text_or_empty(second.bytes), second.size);
    work->document->pairs = 1U << (keys - other_pairs);
    bool encoded = encode_completion(work, prompt, KEYS_FIND(json, keys->completion));
    json_decref(prompt);
    return encoded;
}

/* ---- Conversations ---- */

static bool check_layout(const Work *work)
{
    Error cause;
    return chat_check_layout(work->tokenizer, &cause) ||
           error_input(work->error,
                       "messages cannot be laid out, since %s; give each document 'prompt' and "
                       "'completion' instead, as strings in the model's own layout",
                       cause.text);
}

/* Only the assistant's words count, and none of those in the first `given` messages. */
static bool encode_chat(const Work *work, const Conversation *conversation, int given)
{
    Tokens *tokens = &work->document->tokens;
    work->document->empty_messages = conversation->empty_count;
    if (conversation->count == 0) {
        return true;
    }
    Tokens labels = {0};
    Tokens prompt = {0};
    Chat whole = {conversation->messages, conversation->count, false};
    Chat opening = {conversation->messages, given, false};
    bool encoded = chat_encode(work->encoder, whole, tokens, &labels, work->error) &&
                   (given == 0 || chat_encode(work->encoder, opening, &prompt, NULL, work->error));
    for (size_t i = 0; encoded && i < tokens->count; i++) {
        if (i < prompt.count || labels.ids[i] == NO_TOKEN) {
            leave_out_of_loss(tokens, i);
        }
    }
    tokens_free(&labels);
    tokens_free(&prompt);
    return encoded;
}

static bool encode_messages(const Work *work, const json_t *messages, const char *key)
{
    Conversation conversation = {0};
    bool encoded = conversation_add(&conversation, messages, key, work->error) &&
                   check_layout(work) && encode_chat(work, &conversation, 0);
    conversation_free(&conversation);
    return encoded;
}

static bool encode_answer(const Work *work, const json_t *prompt, const json_t *completion)
{
    Conversation conversation = {0};
    bool encoded = conversation_add(&conversation, prompt, "prompt", work->error);
    int given = conversation.count;
    encoded = encoded && conversation_add(&conversation, completion, "completion", work->error) &&
              check_layout(work) && encode_chat(work, &conversation, given);
    conversation_free(&conversation);
    return encoded;
}

bool document_encode(DocumentEncoder encoder, const json_t *json, EncodedDocument *document,
                     Error *error)
{
    Work work = {encoder.tokenizer, encoder.encoder, document, error};
    const json_t *prompt = KEYS_FIND(json, "prompt");
    const json_t *completion = KEYS_FIND(json, "completion");
    if (prompt && completion) {
        return (json_is_array(prompt) ? encode_answer : encode_completion)(&work, prompt,
                                                                           completion);
    }
    static const char *const lists[] = {"messages", "conversations", "conversation"};
    for (int i = 0; i < COUNT_OF(lists); i++) {
        const json_t *messages = KEYS_FIND(json, lists[i]);
        if (messages) {
            return encode_messages(&work, messages, lists[i]);
        }
    }
    const json_t *text = KEYS_FIND(json, "text");
    if (text) {
        return encode_text(&work, text);
    }
    for (const PairKeys *keys = other_pairs; keys->prompt; keys++) {
        if (has_pair(json, keys)) {
            return encode_other_pair(&work, json, keys);
        }
    }
    if (keys_has(json, "text")) {
        return true; /* it is null, so the document is empty */
    }
    bool is_object = json_is_object(json);
    return error_input(error,
                       "this document %s %s, and must be an object with 'text', with 'prompt' and "
                       "'completion', or with 'messages'",
                       is_object ? "has" : "is",
                       is_object ? keys_list(json).text : keys_kind_of(json));
}
