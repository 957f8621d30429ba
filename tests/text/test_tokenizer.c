/* What a tokenizer says of itself, what it refuses, and large or hostile input. */
#include "base/file.h"
#include "base/numbers.h"
#include "base/record.h"
#include "text/chat.h"
#include "text/corpus.h"
#include "text/lists.h"

#include <omp.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

#define FILES "tests/text/files/"
#define THEN_BYTES(step)                                                                           \
    "{\"type\": \"Sequence\", \"pretokenizers\": [" step                                           \
    ", {\"type\": \"ByteLevel\", \"use_regex\": false}]}"
#define SPLIT_BY(pattern)                                                                          \
    THEN_BYTES(                                                                                    \
        "{\"type\": \"Split\", \"behavior\": \"Isolated\", \"pattern\": {\"Regex\": \"" pattern    \
        "\"}}")

static char root[] = "/tmp/nntui-tokenizer-XXXXXX";
static Error error;

static int make_root(void **state)
{
    (void)state;
    return mkdtemp(root) == NULL;
}

static int remove_root(void **state)
{
    (void)state;
    file_remove_tree(root);
    return 0;
}

static void expect_error(const char *words)
{
    if (!strstr(error.text, words)) {
        fail_msg("no '%s' in: %s", words, error.text);
    }
}

static Tokenizer *open_kind(const char *kind)
{
    Tokenizer *tokenizer = tokenizer_open(path_format(FILES "%s", kind).text, &error);
    assert_non_null(tokenizer);
    return tokenizer;
}

/* The GPT-2 kind with another value for a key of the file, or of its model. */
static Tokenizer *open_changed(const char *key, const char *value)
{
    json_t *document = record_load(FILES "gpt2/" TOKENIZER_FILE, &error);
    json_t *parent = json_object_get(document, key) ? document : json_object_get(document, "model");
    assert_int_equal(json_object_set_new(parent, key, json_loads(value, JSON_DECODE_ANY, NULL)), 0);
    Path path = path_join(root, "changed.json");
    json_dump_file(document, path.text, JSON_COMPACT);
    json_decref(document);
    return tokenizer_open(path.text, &error);
}

static bool encode(const Tokenizer *tokenizer, TextSpan text, Tokens *tokens)
{
    Encoder *encoder = encoder_new(tokenizer);
    bool is_encoded = encoder_encode(encoder, text, tokens, &error);
    encoder_free(encoder);
    return is_encoded;
}

static TextBuffer repeat(const char *text, size_t times)
{
    TextBuffer buffer = {0};
    for (size_t i = 0; i < times; i++) {
        buffer_add_text(&buffer, text);
    }
    return buffer;
}

static void expect_text(const Tokenizer *tokenizer, const Tokens *tokens, TextSpan text)
{
    TextBuffer decoded = {0};
    for (size_t i = 0; i < tokens->count; i++) {
        buffer_add(&decoded, tokenizer_decode(tokenizer, tokens->ids[i]));
    }
    assert_int_equal(decoded.size, text.size);
    assert_memory_equal(decoded.bytes, text.bytes, text.size);
    buffer_free(&decoded);
}

static void bytes_are_their_own_ids(void **state)
{
    (void)state;
    Tokenizer *tokenizer = tokenizer_open(TOKENIZER_BYTES, &error);
    TextSpan text = {"a\0\xff", 3};
    Tokens tokens = {0};
    assert_true(encode(tokenizer, text, &tokens));
    assert_memory_equal(tokens.ids, ((int32_t[]){'a', 0, 255}), 3 * sizeof(int32_t));
    expect_text(tokenizer, &tokens, text);
    assert_int_equal(tokenizer_vocabulary(tokenizer), 256);
    assert_int_equal(tokenizer_decode(tokenizer, 256).size, 0);
    assert_int_equal(tokenizer_end_token(tokenizer), NO_TOKEN);
    assert_false(chat_check_layout(tokenizer, &error));
    tokens_free(&tokens);
    tokenizer_close(tokenizer);
}

static void special_tokens_are_known(void **state)
{
    (void)state;
    static const struct {
        const char *kind, *start, *end, *end_of_turn;
    } cases[] = {
        {"gpt2", "", "<|endoftext|>", ""},
        {"smollm2", "", "<|im_end|>", "<|im_end|>"},
        {"llama3", "<|begin_of_text|>", "<|eot_id|>", "<|eot_id|>"},
        {"qwen2", "", "<|endoftext|>", "<|im_end|>"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Tokenizer *tokenizer = open_kind(cases[i].kind);
        int32_t end = tokenizer_end_token(tokenizer);
        expect_text(tokenizer, &(Tokens){&end, 1, 1}, span_of(cases[i].end));
        assert_true(tokenizer_is_special(tokenizer, end));
        assert_false(tokenizer_is_special(tokenizer, 0));
        assert_int_equal(tokenizer_start_token(tokenizer),
                         tokenizer_find_added(tokenizer, cases[i].start));
        assert_int_equal(chat_end_of_turn(tokenizer),
                         tokenizer_find_added(tokenizer, cases[i].end_of_turn));
        tokenizer_close(tokenizer);
    }
}

static void only_the_assistants_words_are_labelled(void **state)
{
    (void)state;
    static const char *const cases[][2] = {{"smollm2", "Yes. <|im_end|>No<|im_end|>"},
                                           {"llama3", "Yes.<|eot_id|>No<|eot_id|>"}};
    ChatMessage messages[] = {{"user", span_of("Is it?"), false},
                              {"assistant", span_of("Yes. "), false},
                              {"user", span_of("assistant"), false},
                              {"assistant", span_of("No"), false}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Tokenizer *tokenizer = open_kind(cases[i][0]);
        Encoder *encoder = encoder_new(tokenizer);
        Tokens tokens = {0};
        Tokens labels = {0};
        Chat chat = {messages, COUNT_OF(messages), .awaits_answer = true};
        assert_true(chat_encode(encoder, chat, &tokens, &labels, &error));
        assert_int_equal(labels.count, tokens.count);
        for (size_t j = 0; j < labels.count; j++) {
            assert_true(labels.ids[j] == NO_TOKEN || labels.ids[j] == tokens.ids[j]);
        }
        expect_text(tokenizer, &labels, span_of(cases[i][1]));
        tokens_free(&tokens);
        tokens_free(&labels);
        encoder_free(encoder);
        tokenizer_close(tokenizer);
    }
}

static void other_kinds_are_refused_by_name(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"type", "\"WordPiece\"", "WordPiece tokenizers are not supported"},
        {"model", "{\"vocab\": [[\"a\", 0]]}", "Unigram tokenizers are not supported"},
        {"model", "{}", "it is not a tokenizer"},
        {"byte_fallback", "true", "byte_fallback"},
        {"dropout", "0.1", "dropout"},
        {"end_of_word_suffix", "\"</w>\"", "end_of_word_suffix"},
        {"normalizer", "{\"type\": \"Sequence\", \"normalizers\": [{\"type\": \"NFKC\"}]}",
         "'NFKC'"},
        {"pre_tokenizer", "{\"type\": \"Metaspace\"}", "'Metaspace'"},
        {"pre_tokenizer", "null", "without the pre-tokenizer ByteLevel"},
        {"pre_tokenizer", THEN_BYTES("{\"type\": \"ByteLevel\"}"), "after ByteLevel"},
        {"pre_tokenizer", SPLIT_BY("(a)\\\\1"), "at '\\1'"},
        {"pre_tokenizer", SPLIT_BY("\\\\d{1,3}+"), "at '{1,3}+'"},
        {"pre_tokenizer", SPLIT_BY("[a[b]]"), "at '[b]]'"},
        {"pre_tokenizer", SPLIT_BY("(*ACCEPT)"), "at '(*ACCEPT)'"},
        {"pre_tokenizer", SPLIT_BY("(a"), "not valid"},
        {"decoder", "{\"type\": \"CTC\"}", "'CTC'"},
        {"post_processor", "{\"type\": \"BertProcessing\"}", "'BertProcessing'"},
        {"post_processor", "{\"type\": \"RobertaProcessing\", \"cls\": [\"\", 9999]}",
         "start token"},
        {"vocab", "{\"a\": 4194304}", "the id of 'a'"},
        {"merges", "[\"a b c\"]", "merge 1: 'b c' is not in the vocabulary"},
        {"merges", "[[\"a\"]]", "merge 1: it must be two tokens"},
        {"added_tokens", "[{\"id\": 1}]", "added token 1"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_null(open_changed(cases[i][0], cases[i][1]));
        expect_error(cases[i][2]);
    }
}

/* As in Hugging Face's cache, where the file is a link to one with no companions. */
static void companions_beside_a_link_count(void **state)
{
    (void)state;
    static const char config[] = "\xef\xbb\xbf{\"eos_token\":\r\n{\"content\": \"<|im_start|>\"}}";
    Path link = path_join(root, TOKENIZER_FILE);
    Path config_path = path_join(root, TOKENIZER_CONFIG_FILE);
    assert_int_equal(symlink(path_absolute(FILES "qwen2/" TOKENIZER_FILE).text, link.text), 0);
    Tokenizer *alone = tokenizer_open(link.text, &error);
    assert_true(file_write(config_path.text, config, strlen(config), &error));
    Tokenizer *configured = tokenizer_open(link.text, &error);
    unlink(config_path.text);

    assert_string_equal(tokenizer_path(configured), link.text);
    assert_int_equal(tokenizer_end_token(configured), tokenizer_find_added(alone, "<|im_start|>"));
    assert_int_not_equal(tokenizer_checksum(configured), tokenizer_checksum(alone));
    tokenizer_close(alone);
    tokenizer_close(configured);
}

static void a_pattern_that_would_take_for_ever_is_stopped(void **state)
{
    (void)state;
    static const char *const patterns[] = {SPLIT_BY("(a|aa)+b"), SPLIT_BY("a*+b|a"),
                                           SPLIT_BY("(a*)*b")};
    TextBuffer text = repeat("a", 4000);
    for (int i = 0; i < COUNT_OF(patterns); i++) {
        Tokenizer *tokenizer = open_changed("pre_tokenizer", patterns[i]);
        Tokens tokens = {0};
        assert_false(encode(tokenizer, buffer_span(&text), &tokens));
        expect_error("too many steps");
        tokens_free(&tokens);
        tokenizer_close(tokenizer);
    }
    buffer_free(&text);
}

/* In time as the square of their length, these would take minutes. */
static void long_runs_are_encoded(void **state)
{
    (void)state;
    static const char *const units[] = {"the", " ", "\n", "\u0316\u0301"};
    Tokenizer *tokenizer = open_kind("qwen2");
    for (int i = 0; i < COUNT_OF(units); i++) {
        TextBuffer text = repeat(units[i], 200000);
        Tokens tokens = {0};
        assert_true(encode(tokenizer, buffer_span(&text), &tokens));
        if (i == COUNT_OF(units) - 1) { /* NFC puts the marks below before those above */
            TextBuffer above = repeat("\u0301", 200000);
            buffer_free(&text);
            text = repeat("\u0316", 200000);
            buffer_add(&text, buffer_span(&above));
            buffer_free(&above);
        }
        expect_text(tokenizer, &tokens, buffer_span(&text));
        tokens_free(&tokens);
        buffer_free(&text);
    }
    TextBuffer text = repeat("abcdefgh", MAX_WORD_BYTES / 8 + 1);
    assert_false(encode(tokenizer, buffer_span(&text), &(Tokens){0}));
    expect_error("a word of 4,194,312 bytes");
    buffer_free(&text);
    tokenizer_close(tokenizer);
}

enum {
    TEXT_COUNT = 3
};

typedef struct {
    Tokens tokens[TEXT_COUNT];
    size_t ended;
    int pieces;
} Gathered;

static bool gather(void *sink, CorpusPiece piece, Error *unused)
{
    (void)unused;
    Gathered *gathered = sink;
    assert_int_equal(piece.text, gathered->ended);
    assert_int_equal(piece.is_first, gathered->tokens[piece.text].count == 0);
    tokens_append(&gathered->tokens[piece.text], piece.ids, piece.count);
    gathered->ended += piece.is_last;
    gathered->pieces++;
    return true;
}

static bool cancel(void *listener, const char *activity, double share)
{
    (void)listener;
    (void)activity;
    return share <= 0;
}

static bool gather_corpus(const Tokenizer *tokenizer, const CorpusText *texts, Gathered *gathered,
                          Progress progress)
{
    for (int i = 0; i < TEXT_COUNT; i++) {
        tokens_free(&gathered->tokens[i]);
    }
    *gathered = (Gathered){0};
    return corpus_encode(&(CorpusRequest){tokenizer, texts, TEXT_COUNT, gather, gathered, progress},
                         &error);
}

static void a_corpus_has_the_ids_of_its_whole_texts(void **state)
{
    (void)state;
    omp_set_num_threads(2);
    Tokenizer *tokenizer = open_kind("llama3");
    TextBuffer large = {0};
    for (int line = 1; line <= 70000; line++) { /* more than a round */
        buffer_add_text(&large, text_label("the %d  rather,\r\n\t中文<|eot_id|>", line).text);
    }
    CorpusText texts[TEXT_COUNT] = {
        {span_of("in there"), "first"}, {span_of(""), "empty"}, {buffer_span(&large), "large"}};
    Gathered gathered = {0};
    assert_true(gather_corpus(tokenizer, texts, &gathered, (Progress){0}));
    assert_int_equal(gathered.ended, TEXT_COUNT);
    assert_true(gathered.pieces > 30);
    for (int i = 0; i < TEXT_COUNT; i++) {
        Tokens whole = {0};
        assert_true(encode(tokenizer, texts[i].text, &whole));
        assert_int_equal(gathered.tokens[i].count, whole.count);
        assert_memory_equal(gathered.tokens[i].ids, whole.ids, whole.count * sizeof *whole.ids);
        tokens_free(&whole);
    }

    assert_false(gather_corpus(tokenizer, texts, &gathered, (Progress){.report = cancel}));
    assert_int_equal(error.kind, ERROR_CANCELLED);
    assert_true(gathered.ended < TEXT_COUNT);

    *strstr(large.bytes, "the 9000 ") = *strstr(large.bytes, "the 5000 ") = '\xff';
    assert_false(gather_corpus(tokenizer, texts, &gathered, (Progress){0}));
    assert_string_equal(error.text, "large:5000: the text is not UTF-8");
    buffer_free(&large);
    tokenizer_close(tokenizer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_are_their_own_ids),
        cmocka_unit_test(special_tokens_are_known),
        cmocka_unit_test(only_the_assistants_words_are_labelled),
        cmocka_unit_test(other_kinds_are_refused_by_name),
        cmocka_unit_test(companions_beside_a_link_count),
        cmocka_unit_test(a_pattern_that_would_take_for_ever_is_stopped),
        cmocka_unit_test(long_runs_are_encoded),
        cmocka_unit_test(a_corpus_has_the_ids_of_its_whole_texts),
    };
    return cmocka_run_group_tests(tests, make_root, remove_root);
}
