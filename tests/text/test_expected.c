/* The ids that the `tokenizers` library and transformers gave, which kinds.py noted beside each
 * tokenizer. Other such folders may be named as arguments. */
#include "base/file.h"
#include "base/memory.h"
#include "base/record.h"
#include "text/chat.h"
#include "text/lists.h"

#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static char **folders;

typedef void Check(const Tokenizer *tokenizer, Encoder *encoder, const json_t *example);

static TextSpan text_in(const json_t *record, const char *key)
{
    const json_t *text = json_object_get(record, key);
    return (TextSpan){json_string_value(text), json_string_length(text)};
}

/* Frees the tokens. */
static void expect_ids(const Tokenizer *tokenizer, Tokens *tokens, const json_t *example)
{
    json_t *ids = json_array();
    for (size_t i = 0; i < tokens->count; i++) {
        json_array_append_new(ids, json_integer(tokens->ids[i]));
    }
    if (!json_equal(ids, json_object_get(example, "ids"))) {
        fail_msg("%s gave %.400s for %.400s", tokenizer_path(tokenizer),
                 json_dumps(ids, JSON_COMPACT), json_dumps(example, JSON_COMPACT));
    }
    json_decref(ids);
    tokens_free(tokens);
}

/* Returns how many examples there were. */
static size_t check_all(const char *list, Check *check)
{
    size_t count = 0;
    for (char **folder = folders; *folder; folder++) {
        Error error;
        Tokenizer *tokenizer = tokenizer_open(*folder, &error);
        if (!tokenizer) {
            fail_msg("%s", error.text);
        }
        Encoder *encoder = encoder_new(tokenizer);
        json_t *expected =
            json_load_file(path_join(*folder, "expected.json").text, JSON_ALLOW_NUL, NULL);
        const json_t *examples = json_object_get(expected, list);
        assert_non_null(examples);
        for (size_t i = 0; i < json_array_size(examples); i++, count++) {
            check(tokenizer, encoder, json_array_get(examples, i));
        }
        json_decref(expected);
        encoder_free(encoder);
        tokenizer_close(tokenizer);
    }
    return count;
}

static void check_whole(const Tokenizer *tokenizer, Encoder *encoder, const json_t *example)
{
    Tokens tokens = {0};
    Error error;
    assert_true(encoder_encode(encoder, text_in(example, "text"), &tokens, &error));
    expect_ids(tokenizer, &tokens, example);
}

static void texts_have_the_librarys_ids(void **state)
{
    (void)state;
    assert_true(check_all("texts", check_whole) > 0);
}

static void check_pieces(const Tokenizer *tokenizer, Encoder *encoder, const json_t *example)
{
    TextSpan text = text_in(example, "text");
    Tokens tokens = {0};
    for (size_t begin = 0, end = 0; begin < text.size; begin = end) {
        Error error;
        end = tokenizer_next_cut(tokenizer, text, begin + 1);
        assert_true(encoder_encode(encoder, span_between(text, begin, end), &tokens, &error));
    }
    expect_ids(tokenizer, &tokens, example);
}

static void cutting_wherever_it_is_allowed_changes_nothing(void **state)
{
    (void)state;
    assert_true(check_all("texts", check_pieces) > 0);
}

static void check_chat(const Tokenizer *tokenizer, Encoder *encoder, const json_t *example)
{
    const json_t *listed = json_object_get(example, "messages");
    ChatMessage *messages = memory_new(json_array_size(listed), sizeof *messages);
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *message = json_array_get(listed, i);
        messages[i] =
            (ChatMessage){record_text(message, "role"), text_in(message, "content"), false};
    }
    Chat chat = {messages, (int)json_array_size(listed), record_flag(example, "awaits_answer")};
    Tokens tokens = {0};
    Error error;
    assert_true(chat_encode(encoder, chat, &tokens, NULL, &error));
    expect_ids(tokenizer, &tokens, example);
    free(messages);
}

static bool is_given_folders;

static void conversations_have_the_templates_ids(void **state)
{
    (void)state;
    assert_true(check_all("chats", check_chat) > 0 || is_given_folders);
}

int main(int argc, char **argv)
{
    static glob_t fixtures;
    is_given_folders = argc > 1;
    if (!is_given_folders && glob("tests/text/files/*", 0, NULL, &fixtures) != 0) {
        return 1;
    }
    folders = is_given_folders ? argv + 1 : fixtures.gl_pathv;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(texts_have_the_librarys_ids),
        cmocka_unit_test(cutting_wherever_it_is_allowed_changes_nothing),
        cmocka_unit_test(conversations_have_the_templates_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
