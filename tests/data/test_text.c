/* Datasets of text, token by token. */
#include "data/dataset.h"

#include <omp.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

/* A token for each of a, b, c, a space and a line feed, and one for "ab". The others are special,
 * and are written here as ^ (which starts a text), $ (which ends one), < and > (around a turn). */
static const char letters[] = "abc \nX^$<>";

#define TOKENIZER_JSON                                                                             \
    "{'model': {'type': 'BPE', 'vocab': {'a': 0, 'b': 1, 'c': 2, 'Ġ': 3, 'Ċ': 4, 'ab': 5},"      \
    "  'merges': ['a b']},"                                                                        \
    " 'pre_tokenizer': {'type': 'ByteLevel', 'add_prefix_space': false},"                          \
    " 'added_tokens': [{'id': 6, 'content': '<s>', 'special': true},"                              \
    "  {'id': 7, 'content': '</s>', 'special': true},"                                             \
    "  {'id': 8, 'content': '<|im_start|>', 'special': true},"                                     \
    "  {'id': 9, 'content': '<|im_end|>', 'special': true}],"                                      \
    " 'post_processor': {'type': 'TemplateProcessing', 'single': [{'SpecialToken': {'id': 's'}}]," \
    "  'special_tokens': {'s': {'ids': [6]}}}}"

static char root[] = "/tmp/nntui-text-XXXXXX";
static Tokenizer *bytes;
static Tokenizer *pairs;
static Dataset dataset;
static char notices[4096];
static bool was_tokenized;

/* JSON is written with single quotes here. */
static void write_file(const char *path, const char *text)
{
    Error error;
    char *copy = memory_copy_text(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));) {
        *quote = '"';
    }
    assert_true(file_make_folders(path_folder(path).text, &error));
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(copy, file);
    fclose(file);
    free(copy);
}

static void write_repeated(const char *path, const char *text, int times, const char *ending)
{
    char *whole = memory_new(strlen(text) * (size_t)times + strlen(ending) + 1, 1);
    char *end = whole;
    for (int i = 0; i < times; i++) {
        end = stpcpy(end, text);
    }
    stpcpy(end, ending);
    write_file(path, whole);
    free(whole);
}

static void collect(void *listener, const char *text)
{
    (void)listener;
    TEXT_APPEND(notices, "%s\n", text);
}

static bool note_activity(void *listener, const char *activity, double share)
{
    (void)listener;
    assert_true(share >= 0 && share <= 1);
    was_tokenized |= text_starts_with(activity, "tokenizing");
    return true;
}

static DataRequest request_for(const char *name, const Tokenizer *tokenizer, int context)
{
    return (DataRequest){.name = name,
                         .options.context = context,
                         .context_is_firm = true,
                         .tokenizer = tokenizer,
                         .inputs = {{{"x", true, true, .rank = UNKNOWN_RANK}}, 1},
                         .progress = {.report = note_activity, .notice = collect}};
}

static bool try_load(DataRequest request, Error *error)
{
    dataset_free(&dataset);
    notices[0] = '\0';
    was_tokenized = false;
    return dataset_load(&dataset, &request, error);
}

static void load(DataRequest request)
{
    Error error;
    if (!try_load(request, &error)) {
        fail_msg("%s", error.text);
    }
}

static void expect_in(const char *text, const char *part)
{
    if (!strstr(text, part)) {
        fail_msg("no '%s' in: %s", part, text);
    }
}

static void expect_refusal(DataRequest request, const char *cause)
{
    Error error;
    assert_false(try_load(request, &error));
    assert_int_equal(error.kind, ERROR_INPUT);
    expect_in(error.text, cause);
}

static char letter_at(const SampleColumn *column, int64_t sample, int position)
{
    int channels = column->shape.channels;
    int id = (int)column_value(column, column_sample(column, sample), (Placement){0},
                               position / channels, position % channels);
    if (id == IGNORED_LABEL) {
        return '.';
    }
    return (char)(dataset.text.tokenizer == bytes ? id : letters[id]);
}

/* One column of a subset, with a bar after each sample and a dot for an ignored label. */
static Passage spell(Subset subset, int index)
{
    Passage text = {""};
    SampleColumn column = samples_column(&dataset.parts[subset.part], index);
    for (uint32_t i = 0; i < subset.count; i++) {
        for (int position = 0; position < task_context(&dataset.task); position++) {
            TEXT_APPEND(text.text, "%c", letter_at(&column, subset_sample(subset, i), position));
        }
        TEXT_APPEND(text.text, "|");
    }
    return text;
}

#define expect_inputs(subset, wanted) assert_string_equal(spell(subset, 0).text, wanted)
#define expect_targets(subset, wanted) assert_string_equal(spell(subset, 1).text, wanted)

static void running_text_is_cut_at_each_context_and_validates_on_its_end(void **state)
{
    (void)state;
    write_file("book.txt", "0123456789abcde");
    DataRequest request = request_for("book.txt", bytes, 3);
    request.shuffle = true;
    request.validation_share = 0.25;
    load(request);
    expect_inputs(dataset.train, "012|345|678|");
    expect_targets(dataset.train, "123|456|789|");
    expect_inputs(dataset.validation, "9ab|");
    expect_targets(dataset.validation, "abc|");
    assert_int_equal(dataset_bytes(&dataset), 13);
    assert_int_equal(dataset_batch_weight(&dataset, PART_TRAIN, &(BatchOrder){0}, 2), 6);

    load(request_for("book.txt", bytes, 14));
    expect_targets(dataset.train, "123456789abcde|");
    expect_refusal(request_for("book.txt", bytes, 15), "or --context 14 or less");
    DataRequest scored = request_for("book.txt", bytes, 16);
    scored.is_other_data = true;
    load(scored);
    expect_targets(dataset.train, "123456789abcde..|");
    request.longest_context = 2;
    expect_refusal(request, "a context of 3 tokens is past the model's, which is 2");
}

static void a_folder_is_read_in_order_with_the_end_token_between_files(void **state)
{
    (void)state;
    write_file("shelf/z.md", "\xef\xbb\xbf"
                             "c\r\n");
    write_file("shelf/a/one.TXT", "abc");
    write_file("shelf/b.txt", "");
    write_file("shelf/c.txt", "b a");
    write_file("shelf/index.csv", "a");
    load(request_for("shelf", pairs, 8));
    expect_inputs(dataset.train, "Xc$b a$c|");
    expect_targets(dataset.train, "c$b a$c\n|");
    expect_in(notices, "leaves out 1 file, such as shelf/index.csv");

    write_file("shelf.yaml", "{path: shelf, test: shelf/c.txt, format: text}");
    DataRequest request = request_for("shelf.yaml", pairs, 2);
    request.validation_share = -1;
    load(request);
    expect_targets(dataset.train, "c$|a$|c\n|");
    expect_targets(dataset.validation, " a|");
}

static void prompts_and_padding_do_not_count(void **state)
{
    (void)state;
    write_file("pairs.jsonl", "{'prompt': 'ca', 'completion': 'bab'}\n"
                              "{'Prompt': '', 'COMPLETION': 'c</s>', 'id': 123456789012345678901}\n"
                              "{'text': 'cc', 'prompt': null}");
    DataRequest request = request_for("pairs.jsonl", pairs, 100);
    request.context_is_firm = false;
    load(request);
    expect_inputs(dataset.train, "^cabX|^c$aa|^cc$a|");
    expect_targets(dataset.train, "..bX$|c$...|cc$..|");
    assert_true(dataset.task.ignores);
    assert_int_equal(dataset_batch_weight(&dataset, PART_TRAIN, &(BatchOrder){.position = 1}, 2),
                     5);
    assert_true(dataset.text.sample_tokens == 10.0 / 3);

    load(request_for("pairs.jsonl", pairs, 6));
    assert_int_equal(task_context(&dataset.task), 6);
}

static void long_documents_are_cut_or_go_on(void **state)
{
    (void)state;
    write_file("long.jsonl", "{'text': 'cbacbac'}\n"
                             "{'text': ''}\n"
                             "{'prompt': 'c', 'completion': 'bbbb'}\n\n"
                             "{'prompt': 'ccc', 'completion': 'b'}\n");
    load(request_for("long.jsonl", pairs, 3));
    expect_targets(dataset.train, "cba|cba|c$.|.bb|");
    expect_in(notices, "cut to the context of 3 tokens: 1 document (long.jsonl:3); --context 8");
    expect_in(notices, "the prompt fills the context of 3 tokens: 1 document (long.jsonl:5)");
    expect_in(notices, "to learn: 1 document (long.jsonl:2)");

    write_file("full.jsonl", "{'prompt': 'ccc', 'completion': 'b'}\n");
    expect_refusal(request_for("full.jsonl", pairs, 3), "its prompts fill the context");
}

static void the_split_keeps_a_document_together(void **state)
{
    (void)state;
    write_file("four.jsonl", "{'text': '000'}\n{'text': '111'}\n{'text': '222'}\n{'text': '333'}");
    DataRequest request = request_for("four.jsonl", bytes, 1);
    request.shuffle = true;
    request.validation_share = 0.25;
    Label validated = {""};
    for (request.seed = 0; request.seed < 8; request.seed++) {
        load(request);
        char digit = spell(dataset.validation, 1).text[0];
        assert_null(strchr(spell(dataset.train, 1).text, digit));
        validated.text[request.seed] = digit;
    }
    assert_true(strspn(validated.text, (char[]){validated.text[0], '\0'}) < strlen(validated.text));
}

/* The tokenizer has no letters but a, b and c, so "assistant" is "aa" and "user" is nothing. */
static void only_the_assistants_turns_count_however_they_are_spelt(void **state)
{
    (void)state;
    static const char *const spellings[] = {
        "{'messages': [{'role': 'user', 'content': 'c'}, {'role': 'assistant', 'content': 'ab'}]}",
        "{'conversations': [{'from': 'Human', 'value': 'c'}, {'from': 'gpt', 'value': 'ab'}]}\r\n",
        "[{'messages': [{'role': 'user', 'content': ['c']}, {'role': 'assistant', 'content': "
        "null},\n {'role': 'assistant', 'content': [{'type': 'text', 'text': 'a'}, 'b']}]}]",
        "{\n 'prompt': [{'role': 'user', 'content': 'c', 'note': '}\\''}],\n"
        " 'completion': [{'role': 'assistant', 'content': 'ab'}]\n}\n",
    };
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        write_file("chat.jsonl", spellings[i]);
        load(request_for("chat.jsonl", pairs, 11));
        expect_inputs(dataset.train, "<\nc>\n<aa\nX>|");
        expect_targets(dataset.train, "........X>.|");
    }
    expect_refusal(request_for("chat.jsonl", bytes, 11), "'prompt' and 'completion' instead");
}

static void a_turn_of_weight_0_does_not_count(void **state)
{
    (void)state;
    write_file("chat.jsonl", "{'messages': [{'role': 'assistant', 'content': 'c', 'weight': 0},"
                             " {'role': 'assistant', 'content': 'b', 'weight': 1}]}");
    load(request_for("chat.jsonl", pairs, 13));
    expect_inputs(dataset.train, "<aa\nc>\n<aa\nb>|");
    expect_targets(dataset.train, "..........b>.|");
}

static void other_keys_are_a_prompt_and_a_completion(void **state)
{
    (void)state;
    static const char *const spellings[] = {
        "{'instruction': 'a', 'input': 'b', 'output': 'c'}",
        "{'instruction': 'a', 'context': 'b', 'response': 'c'}",
        "{'prompt': 'a\\n\\nb', 'response': 'c'}",
        "{'Question': 'a\\n\\nb', 'Answer': 'c'}\n{'text': null}\n{'text': ''}",
    };
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        write_file("pairs.jsonl", spellings[i]);
        load(request_for("pairs.jsonl", bytes, 4));
        expect_inputs(dataset.train, "a\n\nb|");
        expect_targets(dataset.train, "...c|");
        expect_in(notices, "is read as the prompt");
    }
    expect_in(notices, "2 documents (the first is pairs.jsonl:2)");
}

static void a_malformed_document_is_refused_with_its_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'text': 'a'", "bad.jsonl:3: this is not JSON"},
        {"{'text': 'caf\xe9'}", "bad.jsonl:3: the text is not UTF-8"},
        {"'a'", "bad.jsonl:3: this document is a string"},
        {"{'title': 'a', 'body': 'b'}", "has 'title', 'body', and must be an object"},
        {"{'conversations': [{'from': 'gpt', 'value': 'a', 'weight': 0.5}]}",
         "1 of 'conversations': its weight must be"},
        {"{'prompt': 'a', 'completion': null}", "has 'prompt', 'completion' (null)"},
        {"{'prompt': 'a', 'completion': 7}", "'completion' is a number"},
        {"{'messages': 'a'}", "'messages' is a string"},
        {"{'messages': [{'role': 'judge', 'content': 'a'}]}",
         "1 of 'messages': the role is 'judge'"},
        {"{'messages': [{'role': 'user', 'words': 'a'}]}", "'words', but needs 'content'"},
        {"{'messages': [{'role': 'user', 'content': [{'type': 'image'}]}]}", "the type 'image'"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Passage text;
        TEXT_FORMAT(text.text, "{'text': 'a'}\r\n\r\n%s\r\n{}\r\n", cases[i][0]);
        write_file("bad.jsonl", text.text);
        expect_refusal(request_for("bad.jsonl", pairs, 4), cases[i][1]);
    }
    write_file("bad.json", "[\n {'text': 'a'},\n {'id': 1,\n  'text' 'a'}\n]");
    expect_refusal(request_for("bad.json", pairs, 4), "bad.json:4: this is not JSON");
    write_file("bad.json", "[\n {'text': 'a'},\n");
    expect_refusal(request_for("bad.json", pairs, 4), "bad.json is cut short");
    write_file("bad.txt", "a\nb\ncaf\xe9\n");
    expect_refusal(request_for("bad.txt", pairs, 2), "bad.txt:3: the text is not UTF-8");
}

static Path only_cache_file(void)
{
    Listing listing;
    Error error;
    Path folder = path_join(path_cache_home().text, "text");
    assert_true(file_list(&listing, folder.text, &error));
    assert_int_equal(listing.count, 1);
    Path path = path_join(folder.text, listing.names[0]);
    listing_free(&listing);
    return path;
}

static void expect_load(DataRequest request, bool tokenizes, uint32_t fingerprint)
{
    load(request);
    assert_int_equal(was_tokenized, tokenizes);
    assert_int_equal(dataset_fingerprint(&dataset), fingerprint);
    dataset_free(&dataset);
}

static void the_cache_serves_until_it_is_stale_or_damaged(void **state)
{
    (void)state;
    DataRequest request = request_for("many.jsonl", bytes, 64);
    write_repeated("many.jsonl", "{'prompt': 'a question?', 'completion': 'An answer.'}\n", 5000,
                   "");
    load(request);
    assert_true(was_tokenized);
    uint32_t fingerprint = dataset_fingerprint(&dataset);
    request.options.context = 32;
    expect_load(request, false, fingerprint);

    FILE *cache = fopen(only_cache_file().text, "r+");
    fputs("damage", cache);
    fclose(cache);
    expect_load(request, true, fingerprint);
    assert_int_equal(truncate(only_cache_file().text, 1000), 0);
    expect_load(request, true, fingerprint);
    expect_load(request, false, fingerprint);

    write_repeated("many.jsonl", "{'prompt': 'a question?', 'completion': 'An answer!'}\n", 5001,
                   "");
    load(request);
    assert_int_equal(dataset.train.count, 5001);
    assert_int_equal(unlink(only_cache_file().text), 0);
}

/* Lines of an odd length put a CR LF across the end of one of the chunks that are read. */
static void a_large_text_is_read_in_batches_and_outlined_from_its_start(void **state)
{
    (void)state;
    enum {
        LINES = 1300000,
        CONTEXT = 6,
    };
    omp_set_num_threads(1); /* for small batches */
    write_repeated("large.txt", "abcde\r\n", LINES, "a");
    DataRequest request = request_for("large.txt", bytes, CONTEXT);
    request.validation_share = -1;
    request.outline_only = true;
    load(request);
    assert_true(dataset.text.is_estimate);
    assert_in_range(dataset.parts[PART_TRAIN].count, LINES - 10, LINES + 10);

    request.outline_only = false;
    load(request);
    assert_int_equal(dataset.parts[PART_TRAIN].count, LINES);
    assert_int_equal(dataset.validation.count, llround((1 << 18) / (double)CONTEXT));
    const char *tokens = dataset.parts[PART_TRAIN].inputs[0].values;
    assert_memory_equal(tokens, "abcde\n", CONTEXT);
    assert_int_equal(memcmp(tokens, tokens + CONTEXT, (size_t)(LINES - 1) * CONTEXT), 0);
    assert_int_equal(unlink(only_cache_file().text), 0);
}

static int set_up(void **state)
{
    (void)state;
    Error error;
    assert_non_null(mkdtemp(root));
    assert_int_equal(chdir(root), 0);
    setenv("XDG_CACHE_HOME", path_join(root, "cache").text, 1);
    write_file("pairs/" TOKENIZER_FILE, TOKENIZER_JSON);
    bytes = tokenizer_open(TOKENIZER_BYTES, &error);
    pairs = tokenizer_open("pairs", &error);
    if (!pairs) {
        fail_msg("%s", error.text);
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    dataset_free(&dataset);
    tokenizer_close(bytes);
    tokenizer_close(pairs);
    file_remove_tree(root);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(running_text_is_cut_at_each_context_and_validates_on_its_end),
        cmocka_unit_test(a_folder_is_read_in_order_with_the_end_token_between_files),
        cmocka_unit_test(prompts_and_padding_do_not_count),
        cmocka_unit_test(long_documents_are_cut_or_go_on),
        cmocka_unit_test(the_split_keeps_a_document_together),
        cmocka_unit_test(only_the_assistants_turns_count_however_they_are_spelt),
        cmocka_unit_test(a_turn_of_weight_0_does_not_count),
        cmocka_unit_test(other_keys_are_a_prompt_and_a_completion),
        cmocka_unit_test(a_malformed_document_is_refused_with_its_line),
        cmocka_unit_test(the_cache_serves_until_it_is_stale_or_damaged),
        cmocka_unit_test(a_large_text_is_read_in_batches_and_outlined_from_its_start),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
