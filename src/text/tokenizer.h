/* Text to token ids and back: by bytes, or by the byte-level BPE of a `tokenizer.json`.
 *
 * An open tokenizer never changes, so any number of threads may share one. */
#ifndef TEXT_TOKENIZER_H
#define TEXT_TOKENIZER_H

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

#define TOKENIZER_BYTES "bytes"
#define TOKENIZER_FILE "tokenizer.json"

/* These are read too, if they are beside it. */
#define TOKENIZER_CONFIG_FILE "tokenizer_config.json"
#define TOKENIZER_TEMPLATE_FILE "chat_template.jinja"

enum {
    NO_TOKEN = -1,
    MAX_TOKENIZER_BYTES = 64 << 20, /* of each of those files */
    MAX_TOKEN_IDS = 1 << 22,
    MAX_WORD_BYTES = 4 << 20, /* of text that BPE is to merge as one */
};

typedef struct Tokenizer Tokenizer;

/* Bytes that need not be UTF-8, and do not end in a zero. */
typedef struct {
    const char *bytes;
    size_t size;
} TextSpan;

/* A list that grows. It starts zeroed. */
typedef struct {
    int32_t *ids;
    size_t count;
    size_t capacity;
} Tokens;

void tokens_add(Tokens *tokens, int32_t id);
void tokens_append(Tokens *tokens, const int32_t *ids, size_t count);
void tokens_free(Tokens *tokens);

/* `name` is TOKENIZER_BYTES, a file, or a folder that holds TOKENIZER_FILE. What it does not
 * support is refused by name. A tokenizer_config.json beside the file names the special tokens. */
Tokenizer *tokenizer_open(const char *name, Error *error);
void tokenizer_close(Tokenizer *tokenizer);

/* The file that it was read from, and a checksum of all that decides its ids; else "" and 0. */
const char *tokenizer_path(const Tokenizer *tokenizer);
uint32_t tokenizer_checksum(const Tokenizer *tokenizer);

/* One more than its largest id. */
int32_t tokenizer_vocabulary(const Tokenizer *tokenizer);

/* The token that the model's own tokenizer puts before a text, and the one that ends a document.
 * Either may be NO_TOKEN. */
int32_t tokenizer_start_token(const Tokenizer *tokenizer);
int32_t tokenizer_end_token(const Tokenizer *tokenizer);

/* The id of an added token, such as "<|im_end|>"; or NO_TOKEN. */
int32_t tokenizer_find_added(const Tokenizer *tokenizer, const char *text);
bool tokenizer_is_special(const Tokenizer *tokenizer, int32_t id);

/* What a token stands for; nothing, for an id that is not the tokenizer's. */
TextSpan tokenizer_decode(const Tokenizer *tokenizer, int32_t id);

/* An early place from `offset` on where the text can be cut, so that its two halves give the ids of
 * the whole; or its size. Only the patterns of GPT-2, Llama 3 and Qwen2 are known to have any. */
size_t tokenizer_next_cut(const Tokenizer *tokenizer, TextSpan text, size_t offset);

/* One thread's working memory, with the words that it has met. */
typedef struct Encoder Encoder;

Encoder *encoder_new(const Tokenizer *tokenizer);
void encoder_free(Encoder *encoder);

/* Appends the text's ids, and adds no special token. BPE fails on text that is not UTF-8. */
bool encoder_encode(Encoder *encoder, TextSpan text, Tokens *tokens, Error *error);

#endif
