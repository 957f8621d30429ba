#include "train/sample_prompt.h"

#include "generate/transcript.h"
#include "text/chat.h"

#include <string.h>

enum {
    OPENING_BYTES = 24,
    SEARCHED_TOKENS = 128, /* for the start of a line */
};

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

typedef struct {
    const Tokenizer *tokenizer;
    TokenType type;
    const void *stored;
    int64_t length;
} Example;

static Example first_example(const Dataset *dataset)
{
    Subset subset = dataset->validation.count > 0 ? dataset->validation : dataset->train;
    SampleColumn column = samples_column(&dataset->parts[subset.part], 0);
    return (Example){dataset->text.tokenizer, column.stored.tokens,
                     column_sample(&column, subset_sample(subset, 0)),
                     task_context(&dataset->task)};
}

static bool is_counted(const Example *example, int64_t position)
{
    return !(stored_token(example->type, example->stored, position) & UNCOUNTED_TOKEN);
}

static int32_t id_at(const Example *example, int64_t position)
{
    return (int32_t)(stored_token(example->type, example->stored, position) & ~UNCOUNTED_TOKEN);
}

/* Without special tokens. */
static char *text_of(const Example *example, Range range)
{
    char *text = memory_copy_text("");
    Transcript transcript = {0};
    for (int64_t position = range.begin; position < range.end; position++) {
        int32_t id = id_at(example, position);
        if (!tokenizer_is_special(example->tokenizer, id)) {
            char *piece = transcript_add(&transcript, tokenizer_decode(example->tokenizer, id));
            char *longer = memory_format("%s%s", text, piece);
            free(piece);
            free(text);
            text = longer;
        }
    }
    return text;
}

static void drop_start(char *text, size_t bytes)
{
    memmove(text, text + bytes, strlen(text + bytes) + 1);
}

/* Both layouts put the words of a turn on a new line after its last special token. */
static char *turn_before(const Example *example, int64_t end)
{
    int64_t begin = end;
    while (begin > 0 && !tokenizer_is_special(example->tokenizer, id_at(example, begin - 1))) {
        begin--;
    }
    char *text = text_of(example, (Range){begin, end});
    drop_start(text, strcspn(text, "\n"));
    drop_start(text, strspn(text, "\n"));
    return text;
}

/* Running text is cut anywhere, so go on to a new line, or word, or at least character. */
static void drop_fragment(char *text)
{
    size_t line = strcspn(text, "\n");
    size_t word = strcspn(text, " ");
    size_t half = strlen(text) / 2;
    drop_start(text, line < half ? line : word < half ? word : 0);
    while (text_starts_with(text, REPLACEMENT_CHARACTER)) {
        drop_start(text, strlen(REPLACEMENT_CHARACTER));
    }
}

static void keep_first_words(char *text)
{
    drop_start(text, strspn(text, " \t\n"));
    size_t length = strcspn(text, "\n");
    if (length > OPENING_BYTES) {
        const char *space = memrchr(text, ' ', OPENING_BYTES + 1);
        length = space ? (size_t)(space - text) : OPENING_BYTES;
    }
    while ((text[length] & 0xc0) == 0x80) {
        length--;
    }
    text[length] = '\0';
}

static char *opening_of(const Example *example)
{
    int64_t end = 1;
    while (end < smaller(example->length, SEARCHED_TOKENS) && is_counted(example, end)) {
        end++;
    }
    char *text = text_of(example, (Range){0, end});
    if (example->type != TOKENS_DOCUMENTS) {
        drop_fragment(text);
    }
    keep_first_words(text);
    return text;
}

SuggestedPrompt sample_prompt_suggest(const Dataset *dataset)
{
    Example example = first_example(dataset);
    int64_t given = 1; /* the first token is never predicted */
    while (given < example.length && !is_counted(&example, given)) {
        given++;
    }
    int32_t end_of_turn = chat_end_of_turn(example.tokenizer);
    for (int64_t end = given - 1; end > 0; end--) {
        if (id_at(&example, end) == end_of_turn) {
            return (SuggestedPrompt){turn_before(&example, end), .is_chat = true};
        }
    }
    char *text = given > 1 ? text_of(&example, (Range){0, given}) : opening_of(&example);
    return (SuggestedPrompt){.text = text};
}
