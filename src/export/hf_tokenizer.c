#include "export/hf_parts.h"

#include <utf8proc.h>

/* Byte-level BPE writes a byte as the Latin-1 character of that number, unless that is a control
 * character, a space or the soft hyphen. Those take the characters that follow Latin-1, in order.
 */
static bool stands_for_itself(int byte)
{
    utf8proc_category_t category = utf8proc_category(byte);
    return category != UTF8PROC_CATEGORY_CC && category != UTF8PROC_CATEGORY_CF &&
           category != UTF8PROC_CATEGORY_ZS;
}

static json_t *vocabulary_of_bytes(void)
{
    json_t *vocabulary = json_object();
    int32_t next_spare = UINT8_MAX + 1;
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        utf8proc_uint8_t text[sizeof(int32_t) + 1] = {0};
        utf8proc_encode_char(stands_for_itself(byte) ? byte : next_spare++, text);
        record_set_integer(vocabulary, (const char *)text, byte);
    }
    return vocabulary;
}

/* With no merges, each byte is a token. */
static bool write_bytes(const char *folder, Error *error)
{
    json_t *level = json_pack("{sssbsbsb}", "type", "ByteLevel", "add_prefix_space", false,
                              "trim_offsets", false, "use_regex", false);
    json_t *document = json_pack("{sss[]sOsOs{sssos[]}}", "version", "1.0", "added_tokens",
                                 "pre_tokenizer", level, "decoder", level, "model", "type", "BPE",
                                 "vocab", vocabulary_of_bytes(), "merges");
    bool written = record_save(document, path_join(folder, TOKENIZER_FILE).text, error);
    json_decref(document);
    json_decref(level);
    return written;
}

/* This class takes tokenizer.json as it is, where GPT-2's own would add a token. */
static bool write_config(const Tokenizer *tokenizer, const char *folder, Error *error)
{
    json_t *config = json_pack("{sss[ss]}", "tokenizer_class", "PreTrainedTokenizerFast",
                               "model_input_names", "input_ids", "attention_mask");
    if (tokenizer_end_token(tokenizer) != NO_TOKEN) {
        TextSpan end = tokenizer_decode(tokenizer, tokenizer_end_token(tokenizer));
        json_object_set_new(config, "eos_token", json_stringn(end.bytes, end.size));
    }
    bool written = record_save(config, path_join(folder, TOKENIZER_CONFIG_FILE).text, error);
    json_decref(config);
    return written;
}

bool hf_write_tokenizer(const Tokenizer *tokenizer, const char *folder, Error *error)
{
    const char *path = tokenizer_path(tokenizer);
    if (!*path) {
        return write_bytes(folder, error) && write_config(tokenizer, folder, error);
    }
    return published_copy_tokenizer(tokenizer, folder, error) &&
           (file_exists(path_join(path_folder(path).text, TOKENIZER_CONFIG_FILE).text) ||
            write_config(tokenizer, folder, error));
}
