#include "text/parts.h"

#include "base/byte_order_mark.h"
#include "base/memory.h"

#include <zlib.h>

static bool read_file(const char *path, TextBuffer *text, Error *error)
{
    MappedFile file;
    if (!file_map(&file, path, error)) {
        return false;
    }
    bool fits = file.size <= MAX_TOKENIZER_BYTES;
    if (fits) {
        size_t begin = byte_order_mark_size(file.data, file.size);
        buffer_add(text, (TextSpan){(const char *)file.data + begin, file.size - begin});
    }
    file_unmap(&file);
    return fits || error_input(error, "%s is larger than the %s that a tokenizer's file may be",
                               path, text_bytes(MAX_TOKENIZER_BYTES).text);
}

static void add_to_checksum(uint32_t *checksum, const void *bytes, size_t size)
{
    *checksum = (uint32_t)crc32_z(*checksum, bytes, size);
}

/* `checksum` may be NULL. */
static json_t *read_json(const char *path, uint32_t *checksum, Error *error)
{
    TextBuffer text = {0};
    if (!read_file(path, &text, error)) {
        return NULL;
    }
    json_error_t problem;
    json_t *document = json_loadb(text.bytes, text.size, 0, &problem);
    if (!document) {
        error_set(error, ERROR_INPUT, "%s:%d: it is not valid JSON: %s", path, problem.line,
                  problem.text);
    } else if (checksum) {
        add_to_checksum(checksum, text.bytes, text.size);
    }
    buffer_free(&text);
    return document;
}

typedef bool PartReader(Tokenizer *tokenizer, const json_t *part, Error *error);

/* A part may be null, or a Sequence with a list of such parts under `list_key`. */
static bool read_each(Tokenizer *tokenizer, const json_t *part, const char *list_key,
                      PartReader *read_one, Error *error)
{
    if (!text_equal(record_text(part, "type"), "Sequence")) {
        return !part || json_is_null(part) || read_one(tokenizer, part, error);
    }
    const json_t *list = json_object_get(part, list_key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!read_each(tokenizer, json_array_get(list, i), list_key, read_one, error)) {
            return false;
        }
    }
    return true;
}

static bool read_normalizer(Tokenizer *tokenizer, const json_t *part, Error *error)
{
    tokenizer->uses_nfc = true;
    return text_equal(record_text(part, "type"), "NFC") ||
           error_input(error, "the normalizer '%.60s' is not supported, only NFC",
                       record_text(part, "type"));
}

static bool read_decoder(Tokenizer *tokenizer, const json_t *part, Error *error)
{
    (void)tokenizer;
    return text_equal(record_text(part, "type"), "ByteLevel") ||
           error_input(error, "the decoder '%.60s' is not supported, only ByteLevel",
                       record_text(part, "type"));
}

static bool set_start_token(Tokenizer *tokenizer, const json_t *id, Error *error)
{
    if (tokenizer->start_token != NO_TOKEN) {
        return error_input(error, "a post-processor with several start tokens is not supported");
    }
    if (!json_is_integer(id) || json_integer_value(id) < 0 ||
        json_integer_value(id) >= tokenizer->vocabulary.count) {
        return error_input(error, "the post-processor's start token is not one of the vocabulary");
    }
    tokenizer->start_token = (int32_t)json_integer_value(id);
    return true;
}

/* Only what comes before the text is read. */
static bool read_template(Tokenizer *tokenizer, const json_t *part, Error *error)
{
    const json_t *pieces = json_object_get(part, "single");
    const json_t *special = NULL;
    for (size_t i = 0; (special = json_object_get(json_array_get(pieces, i), "SpecialToken"));
         i++) {
        const json_t *described =
            json_object_get(json_object_get(part, "special_tokens"), record_text(special, "id"));
        const json_t *ids = json_object_get(described, "ids");
        if (!set_start_token(tokenizer, json_array_size(ids) == 1 ? json_array_get(ids, 0) : NULL,
                             error)) {
            return false;
        }
    }
    return true;
}

static bool read_post_processor(Tokenizer *tokenizer, const json_t *part, Error *error)
{
    const char *type = record_text(part, "type");
    if (text_equal(type, "TemplateProcessing")) {
        return read_template(tokenizer, part, error);
    }
    if (text_equal(type, "RobertaProcessing")) {
        return set_start_token(tokenizer, json_array_get(json_object_get(part, "cls"), 1), error);
    }
    return text_equal(type, "ByteLevel") ||
           error_input(error, "the post-processor '%.60s' is not supported", type);
}

static bool read_parts(Tokenizer *tokenizer, const json_t *document, Error *error)
{
    json_t *model = json_object_get(document, "model");
    return bpe_check_kind(model, error) &&
           read_each(tokenizer, json_object_get(document, "normalizer"), "normalizers",
                     read_normalizer, error) &&
           splitter_read(&tokenizer->splitter, json_object_get(document, "pre_tokenizer"), error) &&
           read_each(tokenizer, json_object_get(document, "decoder"), "decoders", read_decoder,
                     error) &&
           bpe_read(&tokenizer->bpe, &tokenizer->vocabulary, model, error) &&
           added_read(&tokenizer->added, &tokenizer->vocabulary, document, tokenizer->uses_nfc,
                      error) &&
           read_each(tokenizer, json_object_get(document, "post_processor"), "processors",
                     read_post_processor, error);
}

/* It is named by its text, or by an object with that as its "content". */
static int32_t configured_token(const Tokenizer *tokenizer, const json_t *config, const char *key)
{
    const json_t *token = json_object_get(config, key);
    return tokenizer_find_added(tokenizer, json_is_object(token) ? record_text(token, "content")
                                                                 : record_text(config, key));
}

static int32_t find_end_token(const Tokenizer *tokenizer, const json_t *config)
{
    static const char *const usual[] = {"<|endoftext|>", "<|end_of_text|>", "</s>", NULL};
    int32_t id = configured_token(tokenizer, config, "eos_token");
    for (const char *const *text = usual; *text && id == NO_TOKEN; text++) {
        id = tokenizer_find_added(tokenizer, *text);
    }
    return id;
}

/* There may be a list of them, with names. */
static const char *configured_template(const json_t *config)
{
    const json_t *list = json_object_get(config, "chat_template");
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (text_equal(record_text(json_array_get(list, i), "name"), "default")) {
            return record_text(json_array_get(list, i), "template");
        }
    }
    return record_text(config, "chat_template");
}

static bool read_chat_layout(Tokenizer *tokenizer, const json_t *config, const char *folder,
                             Error *error)
{
    Path path = path_join(folder, TOKENIZER_TEMPLATE_FILE);
    TextBuffer template = {0};
    if (file_exists(path.text) && !read_file(path.text, &template, error)) {
        return false;
    }
    tokenizer->chat = layout_recognise(
        &tokenizer->added, template.bytes ? template.bytes : configured_template(config),
        configured_token(tokenizer, config, "bos_token"));
    buffer_free(&template);
    return true;
}

/* What the other files decided counts, and not how they said it. */
static void finish_checksum(Tokenizer *tokenizer)
{
    const ChatLayout *chat = &tokenizer->chat;
    int32_t ids[] = {tokenizer->end_token, chat->start_token, chat->end_of_turn};
    const char *texts[] = {chat->default_system, chat->system_preface};
    add_to_checksum(&tokenizer->checksum, ids, sizeof ids);
    for (int i = 0; i < COUNT_OF(texts); i++) {
        if (texts[i]) {
            add_to_checksum(&tokenizer->checksum, texts[i], strlen(texts[i]) + 1);
        }
    }
}

static bool read_companions(Tokenizer *tokenizer, Error *error)
{
    Path folder = path_folder(tokenizer->path.text);
    Path path = path_join(folder.text, TOKENIZER_CONFIG_FILE);
    json_t *config = file_exists(path.text) ? read_json(path.text, NULL, error) : json_object();
    bool is_read = config && read_chat_layout(tokenizer, config, folder.text, error);
    tokenizer->end_token = find_end_token(tokenizer, config);
    json_decref(config);
    finish_checksum(tokenizer);
    return is_read;
}

/* The file itself may be a link, as in Hugging Face's cache, and its companions are by the link. */
static bool locate(const char *name, Path *path, Error *error)
{
    if (file_is_folder(name)) {
        *path = path_join(path_absolute(name).text, TOKENIZER_FILE);
        return file_exists(path->text) ||
               error_input(error,
                           "%s has no " TOKENIZER_FILE
                           ", and other forms of a tokenizer are not supported",
                           name);
    }
    *path = path_join(path_absolute(path_folder(name).text).text, path_name(name));
    return file_exists(name) ||
           error_input(error,
                       "there is no tokenizer called '%s'; give " TOKENIZER_BYTES
                       " or a " TOKENIZER_FILE,
                       name);
}

static bool open_bpe(Tokenizer *tokenizer, const char *name, Error *error)
{
    if (!locate(name, &tokenizer->path, error)) {
        return false;
    }
    json_t *document = read_json(tokenizer->path.text, &tokenizer->checksum, error);
    bool is_read = document && (read_parts(tokenizer, document, error) ||
                                error_within(error, "%s", tokenizer->path.text));
    json_decref(document);
    return is_read && read_companions(tokenizer, error);
}

static void open_bytes(Tokenizer *tokenizer)
{
    tokenizer->is_bytes = true;
    for (int32_t id = 0; id < BYTE_VALUES; id++) {
        vocabulary_set(&tokenizer->vocabulary, id, (TextSpan){&(char){(char)id}, 1}, false);
    }
}

Tokenizer *tokenizer_open(const char *name, Error *error)
{
    Tokenizer *tokenizer = NEW(Tokenizer);
    tokenizer->start_token = tokenizer->end_token = NO_TOKEN;
    if (text_same_name(name, TOKENIZER_BYTES)) {
        open_bytes(tokenizer);
    } else if (!open_bpe(tokenizer, name, error)) {
        tokenizer_close(tokenizer);
        return NULL;
    }
    return tokenizer;
}

void tokenizer_close(Tokenizer *tokenizer)
{
    if (tokenizer) {
        vocabulary_free(&tokenizer->vocabulary);
        layout_free(&tokenizer->chat);
        added_free(&tokenizer->added);
        splitter_free(&tokenizer->splitter);
        bpe_free(&tokenizer->bpe);
        free(tokenizer);
    }
}

const char *tokenizer_path(const Tokenizer *tokenizer)
{
    return tokenizer->path.text;
}

uint32_t tokenizer_checksum(const Tokenizer *tokenizer)
{
    return tokenizer->checksum;
}

int32_t tokenizer_vocabulary(const Tokenizer *tokenizer)
{
    return tokenizer->vocabulary.count;
}

int32_t tokenizer_start_token(const Tokenizer *tokenizer)
{
    return tokenizer->start_token;
}

int32_t tokenizer_end_token(const Tokenizer *tokenizer)
{
    return tokenizer->end_token;
}

int32_t tokenizer_find_added(const Tokenizer *tokenizer, const char *text)
{
    const AddedToken *token = added_find(&tokenizer->added, text);
    return token ? token->id : NO_TOKEN;
}

bool tokenizer_is_special(const Tokenizer *tokenizer, int32_t id)
{
    return id >= 0 && id < tokenizer->vocabulary.count &&
           tokenizer->vocabulary.meanings[id].is_special;
}

TextSpan tokenizer_decode(const Tokenizer *tokenizer, int32_t id)
{
    return vocabulary_get(&tokenizer->vocabulary, id);
}
