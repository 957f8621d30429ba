/* A text's way through a tokenizer's parts, and the places where that way can be cut. */
#include "text/parts.h"

#include "base/memory.h"
#include "text/unicode.h"

struct Encoder {
    const Tokenizer *tokenizer;
    Normalizer normalizer;
    Splitting splitting;
    Merger merger;
    Tokens *tokens; /* of the call in progress */
};

static bool take_word(void *sink, TextSpan word, Error *error)
{
    Encoder *encoder = sink;
    if (word.size > MAX_WORD_BYTES) {
        return error_input(error, "the text has a word of %s bytes, and the most is %s",
                           text_count((int64_t)word.size).text, text_count(MAX_WORD_BYTES).text);
    }
    merger_encode(&encoder->merger, &encoder->tokenizer->bpe, word, encoder->tokens);
    return true;
}

Encoder *encoder_new(const Tokenizer *tokenizer)
{
    Encoder *encoder = NEW(Encoder);
    encoder->tokenizer = tokenizer;
    encoder->splitting =
        (Splitting){.splitter = &tokenizer->splitter, .take = take_word, .sink = encoder};
    matcher_open(&encoder->splitting.matcher);
    return encoder;
}

void encoder_free(Encoder *encoder)
{
    if (encoder) {
        normalizer_free(&encoder->normalizer);
        matcher_close(&encoder->splitting.matcher);
        buffer_free(&encoder->splitting.spaced);
        merger_free(&encoder->merger);
        free(encoder);
    }
}

const Tokenizer *encoder_tokenizer(const Encoder *encoder)
{
    return encoder->tokenizer;
}

typedef bool Stage(Encoder *encoder, TextSpan text, Error *error);

/* Picks out the list's tokens, and leaves what lies between them to the next stage. */
static bool encode_around(Encoder *encoder, const AddedList *list, TextSpan text, Stage *next,
                          Error *error)
{
    AddedSearch search = {.list = list, .text = text};
    for (;;) {
        TextSpan before;
        const AddedToken *token = added_next(&search, &before);
        if (!next(encoder, before, error)) {
            return false;
        }
        if (!token) {
            return true;
        }
        tokens_add(encoder->tokens, token->id);
    }
}

static bool encode_words(Encoder *encoder, TextSpan text, Error *error)
{
    return splitting_run(&encoder->splitting, text, error);
}

static bool encode_normalized(Encoder *encoder, TextSpan text, Error *error)
{
    if (encoder->tokenizer->uses_nfc) {
        text = normalizer_apply(&encoder->normalizer, text);
    }
    return encode_around(encoder, &encoder->tokenizer->added.normalized, text, encode_words, error);
}

static void encode_bytes(TextSpan text, Tokens *tokens)
{
    int32_t *ids = RESERVE(tokens->ids, tokens->capacity, tokens->count + text.size);
    for (size_t i = 0; i < text.size; i++) {
        ids[tokens->count + i] = (uint8_t)text.bytes[i];
    }
    tokens->count += text.size;
}

bool encoder_encode(Encoder *encoder, TextSpan text, Tokens *tokens, Error *error)
{
    if (encoder->tokenizer->is_bytes || text.size == 0) {
        encode_bytes(text, tokens);
        return true;
    }
    if (unicode_valid_size(text) < text.size) {
        return error_input(error, "the text is not UTF-8");
    }
    encoder->tokens = tokens;
    matcher_allow(&encoder->splitting.matcher, text.size);
    return encode_around(encoder, &encoder->tokenizer->added.raw, text, encode_normalized, error);
}

/* From `reach` bytes before `place` to as many after it, within the text. */
static Range around(TextSpan text, size_t place, size_t reach)
{
    return (Range){larger(0, (int64_t)place - (int64_t)reach),
                   smaller((int64_t)text.size, (int64_t)(place + reach))};
}

/* Whether a token of the list begins at this place, ends there or runs across it. */
static bool token_touches(const AddedList *list, TextSpan text, size_t place)
{
    for (size_t begin = (size_t)around(text, place, list->longest).begin; begin <= place; begin++) {
        const AddedToken *token = added_match(list, span_between(text, begin, text.size));
        if (token && begin + token->size >= place) {
            return true;
        }
    }
    return false;
}

static bool token_may_touch(const Tokenizer *tokenizer, TextSpan text, size_t place)
{
    const AddedTokens *added = &tokenizer->added;
    if (tokenizer->uses_nfc && added->normalized.count > 0) {
        Range near = around(text, place, added->normalized.longest + 1);
        TextSpan span = span_between(text, (size_t)near.begin, (size_t)near.end);
        if (unicode_ascii_size(span) < span.size) {
            return true; /* normalising may bring one about */
        }
    }
    return token_touches(&added->raw, text, place) ||
           token_touches(&added->normalized, text, place);
}

size_t tokenizer_next_cut(const Tokenizer *tokenizer, TextSpan text, size_t offset)
{
    if (tokenizer->is_bytes) {
        return offset < text.size ? offset : text.size;
    }
    if (!splitter_has_breaks(&tokenizer->splitter)) {
        return text.size;
    }
    for (size_t place = offset; place < text.size; place++) {
        if (splitter_breaks_between(&tokenizer->splitter, character_before(text, place).code,
                                    character_at(text, place).code)) {
            if (!token_may_touch(tokenizer, text, place)) {
                return place;
            }
            /* Looking at every place in a text of such tokens would cost their length each time. */
            place += tokenizer->added.raw.longest + tokenizer->added.normalized.longest;
        }
    }
    return text.size;
}
