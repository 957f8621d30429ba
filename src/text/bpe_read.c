/* The "model" of a tokenizer.json. */
#include "text/bpe.h"

#include "base/memory.h"
#include "base/text.h"
#include "text/unicode.h"

enum {
    NO_BYTE = -1,
    ALPHABET_END = 2 * BYTE_VALUES,
    DELETE = 0x7f,
    NO_BREAK_SPACE = 0xa0,
    SOFT_HYPHEN = 0xad,
};

/* The file spells each byte as one visible character: its own in Latin-1, or one from U+0100 on. */
typedef struct {
    int16_t bytes[ALPHABET_END]; /* by character; or NO_BYTE */
} Alphabet;

static Alphabet alphabet_make(void)
{
    Alphabet alphabet;
    for (int code = 0; code < ALPHABET_END; code++) {
        alphabet.bytes[code] = NO_BYTE;
    }
    for (int byte = 0, spare = BYTE_VALUES; byte < BYTE_VALUES; byte++) {
        bool is_invisible =
            byte <= ' ' || (byte >= DELETE && byte <= NO_BREAK_SPACE) || byte == SOFT_HYPHEN;
        alphabet.bytes[is_invisible ? spare++ : byte] = (int16_t)byte;
    }
    return alphabet;
}

/* False for a token with other characters, which no word can become. */
static bool alphabet_read(const Alphabet *alphabet, TextSpan token, TextBuffer *bytes)
{
    bytes->size = 0;
    for (size_t offset = 0; offset < token.size;) {
        Character character = character_at(token, offset);
        if (character.size == 0 || character.code >= ALPHABET_END ||
            alphabet->bytes[character.code] == NO_BYTE) {
            return false;
        }
        char byte = (char)alphabet->bytes[character.code];
        buffer_add(bytes, (TextSpan){&byte, 1});
        offset += character.size;
    }
    return bytes->size > 0;
}

/* Early files do not say. */
static const char *kind_of(const json_t *model)
{
    if (*record_text(model, "type")) {
        return record_text(model, "type");
    }
    if (json_object_get(model, "merges")) {
        return "BPE";
    }
    if (json_is_array(json_object_get(model, "vocab"))) {
        return "Unigram";
    }
    return json_object_get(model, "max_input_chars_per_word") ? "WordPiece" : "WordLevel";
}

bool bpe_check_kind(const json_t *model, Error *error)
{
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix", NULL};
    if (!json_object_get(model, "vocab")) {
        return error_input(error, "it is not a tokenizer: it has no 'model' with a 'vocab'");
    }
    if (!text_equal(kind_of(model), "BPE")) {
        return error_input(error, "%.60s tokenizers are not supported, only byte-level BPE",
                           kind_of(model));
    }
    if (record_flag(model, "byte_fallback")) {
        return error_input(error, "SentencePiece's kind of BPE, with byte_fallback, is not "
                                  "supported, only byte-level BPE");
    }
    if (record_number(model, "dropout") > 0) {
        return error_input(error, "BPE with dropout is not supported");
    }
    for (const char *const *affix = affixes; *affix; affix++) {
        if (*record_text(model, *affix)) {
            return error_input(error, "BPE with %s is not supported", *affix);
        }
    }
    return true;
}

static bool read_tokens(Bpe *bpe, Vocabulary *vocabulary, json_t *model, Error *error)
{
    Alphabet alphabet = alphabet_make();
    bool ignores_merges = record_flag(model, "ignore_merges");
    TextBuffer buffer = {0};
    const char *token = NULL;
    json_t *number = NULL;
    json_object_foreach (json_object_get(model, "vocab"), token, number) {
        if (!json_is_integer(number) || json_integer_value(number) < 0 ||
            json_integer_value(number) >= MAX_TOKEN_IDS) {
            buffer_free(&buffer);
            return error_input(error, "the id of '%.60s' must be a whole number from 0 to %s",
                               token, text_count(MAX_TOKEN_IDS - 1).text);
        }
        int32_t id = (int32_t)json_integer_value(number);
        bool is_spelled = alphabet_read(&alphabet, span_of(token), &buffer);
        TextSpan bytes = is_spelled ? buffer_span(&buffer) : span_of(token);
        vocabulary_set(vocabulary, id, bytes, false);
        if (is_spelled && bytes.size == 1) {
            bpe->byte_ids[(uint8_t)bytes.bytes[0]] = id;
        }
        if (is_spelled && ignores_merges) {
            words_add(&bpe->whole_words, bytes, &id, 1);
        }
    }
    buffer_free(&buffer);
    return vocabulary->count > 0 || error_input(error, "its 'vocab' gives no token an id");
}

static bool find_id(const json_t *vocab, const char *token, int32_t *id, Error *error)
{
    const json_t *number = json_object_get(vocab, token);
    *id = (int32_t)json_integer_value(number);
    return number || error_input(error, "'%.60s' is not in the vocabulary", token);
}

/* A merge is ["a", "b"] or "a b". `text` gets the two, with a zero between them. */
static bool read_pair(const json_t *entry, TextBuffer *text, char **right)
{
    const char *first = json_string_value(json_is_array(entry) ? json_array_get(entry, 0) : entry);
    const char *second = json_string_value(json_array_get(entry, 1));
    if (!first) {
        return false;
    }
    size_t left_size = second ? strlen(first) : strcspn(first, " ");
    if (json_is_array(entry) ? !second || json_array_size(entry) != 2 : !first[left_size]) {
        return false;
    }
    text->size = 0;
    buffer_add(text, (TextSpan){first, left_size});
    buffer_add(text, (TextSpan){"", 1});
    buffer_add_text(text, second ? second : first + left_size + 1);
    *right = text->bytes + left_size + 1;
    return true;
}

static bool read_merge(Merge *merge, const json_t *vocab, const json_t *entry, TextBuffer *text,
                       Error *error)
{
    char *right = NULL;
    if (!read_pair(entry, text, &right)) {
        return error_input(error, "it must be two tokens");
    }
    if (!find_id(vocab, text->bytes, &merge->left, error) ||
        !find_id(vocab, right, &merge->right, error)) {
        return false;
    }
    memmove(right - 1, right, strlen(right) + 1);
    return find_id(vocab, text->bytes, &merge->result, error);
}

static bool read_merges(Bpe *bpe, const json_t *model, Error *error)
{
    const json_t *vocab = json_object_get(model, "vocab");
    const json_t *entries = json_object_get(model, "merges");
    if (!json_is_array(entries)) {
        return error_input(error, "it has no list of 'merges'");
    }
    for (bpe->merge_slots = 1; bpe->merge_slots <= 2 * json_array_size(entries);) {
        bpe->merge_slots *= 2;
    }
    bpe->merges = memory_new(bpe->merge_slots, sizeof *bpe->merges);

    TextBuffer text = {0};
    bool is_read = true;
    for (size_t i = 0; is_read && i < json_array_size(entries); i++) {
        Merge merge = {.rank = (uint32_t)i + 1};
        is_read = read_merge(&merge, vocab, json_array_get(entries, i), &text, error) ||
                  error_within(error, "merge %zu", i + 1);
        if (is_read) {
            *bpe_find_merge(bpe, merge.left, merge.right) = merge;
        }
    }
    buffer_free(&text);
    return is_read;
}

/* Many files name a token for unknown bytes that they neither have nor need. */
static bool read_unknown(Bpe *bpe, const json_t *model, Error *error)
{
    bool lacks_bytes = false;
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        lacks_bytes = lacks_bytes || bpe->byte_ids[byte] == NO_TOKEN;
    }
    const char *token = record_text(model, "unk_token");
    bpe->fuses_unknown = record_flag(model, "fuse_unk");
    return !lacks_bytes || !*token ||
           find_id(json_object_get(model, "vocab"), token, &bpe->unknown, error) ||
           error_within(error, "unk_token");
}

bool bpe_read(Bpe *bpe, Vocabulary *vocabulary, json_t *model, Error *error)
{
    *bpe = (Bpe){.unknown = NO_TOKEN};
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        bpe->byte_ids[byte] = NO_TOKEN;
    }
    return read_tokens(bpe, vocabulary, model, error) && read_merges(bpe, model, error) &&
           read_unknown(bpe, model, error);
}

void bpe_free(Bpe *bpe)
{
    free(bpe->merges);
    words_free(&bpe->whole_words);
    *bpe = (Bpe){0};
}
