#include "text/chat.h"

#include "text/parts.h"
#include "text/unicode.h"

enum {
    FILE_SEPARATOR = 0x1c,
    UNIT_SEPARATOR = 0x1f,
};

bool chat_check_layout(const Tokenizer *tokenizer, Error *error)
{
    return tokenizer->chat.form ||
           error_input(error, "the tokenizer has the special tokens of neither ChatML nor Llama 3");
}

int32_t chat_end_of_turn(const Tokenizer *tokenizer)
{
    return tokenizer->chat.form ? tokenizer->chat.end_of_turn : NO_TOKEN;
}

/* What a template's `trim` takes away, which is what Python calls space. */
static bool is_trimmed(int32_t code)
{
    return character_is_space(code) || (code >= FILE_SEPARATOR && code <= UNIT_SEPARATOR);
}

static TextSpan trim(TextSpan text)
{
    for (Character first; text.size > 0 && is_trimmed((first = character_at(text, 0)).code);) {
        text = span_between(text, first.size, text.size);
    }
    for (Character last; is_trimmed((last = character_before(text, text.size)).code);) {
        text.size -= last.size;
    }
    return text;
}

/* Each turn begins with a special token, so turns can be encoded one by one. */
typedef struct {
    Encoder *encoder;
    const ChatLayout *layout;
    Tokens *tokens;
    Tokens *labels;
    TextBuffer text; /* of the turn */
    Tokens header;   /* its ids up to the content */
} Transcript;

/* Labels the ids from `first` on, of which those in `counted` count. */
static void label(Transcript *transcript, size_t first, Range counted)
{
    for (size_t i = first; transcript->labels && i < transcript->tokens->count; i++) {
        bool counts = (int64_t)i >= counted.begin && (int64_t)i < counted.end;
        tokens_add(transcript->labels, counts ? transcript->tokens->ids[i] : NO_TOKEN);
    }
}

static bool open_turn(Transcript *transcript, const char *role, Error *error)
{
    transcript->text.size = 0;
    transcript->header.count = 0;
    buffer_add_text(&transcript->text, transcript->layout->form->opening);
    buffer_add_text(&transcript->text, role);
    buffer_add_text(&transcript->text, transcript->layout->form->after_role);
    return encoder_encode(transcript->encoder, buffer_span(&transcript->text), &transcript->header,
                          error);
}

/* A token that has both the header's last line break and some of the content is content. */
static Range find_answer(const Transcript *transcript, size_t first)
{
    const Tokens *tokens = transcript->tokens;
    size_t begin = first;
    while (begin < tokens->count && begin - first < transcript->header.count &&
           tokens->ids[begin] == transcript->header.ids[begin - first]) {
        begin++;
    }
    size_t end = tokens->count;
    while (end > begin && tokens->ids[end - 1] != transcript->layout->end_of_turn) {
        end--;
    }
    return (Range){(int64_t)begin, (int64_t)end};
}

typedef struct {
    ChatMessage message;
    bool is_first;
    bool is_followed;
} Turn;

static bool add_turn(Transcript *transcript, Turn turn, Error *error)
{
    const ChatLayout *layout = transcript->layout;
    const TurnForm *form = layout->form;
    if (!open_turn(transcript, turn.message.role, error)) {
        return false;
    }
    if (turn.is_first && layout->system_preface) {
        buffer_add_text(&transcript->text, layout->system_preface);
    }
    buffer_add(&transcript->text, form->trims ? trim(turn.message.content) : turn.message.content);
    buffer_add_text(&transcript->text, form->closing);
    const AddedTokens *added = &encoder_tokenizer(transcript->encoder)->added;
    if (!turn.is_followed || !added_find(added, form->opening)->strips_left) {
        buffer_add_text(&transcript->text, form->after_turn);
    }

    size_t first = transcript->tokens->count;
    if (!encoder_encode(transcript->encoder, buffer_span(&transcript->text), transcript->tokens,
                        error)) {
        return false;
    }
    bool is_answer = text_equal(turn.message.role, "assistant") && !turn.message.is_uncounted;
    label(transcript, first, is_answer ? find_answer(transcript, first) : (Range){0, 0});
    return true;
}

static void add_unlabelled(Transcript *transcript, const int32_t *ids, size_t count)
{
    size_t first = transcript->tokens->count;
    tokens_append(transcript->tokens, ids, count);
    label(transcript, first, (Range){0, 0});
}

static bool add_turns(Transcript *transcript, Chat chat, Error *error)
{
    const ChatLayout *layout = transcript->layout;
    add_unlabelled(transcript, &layout->start_token, layout->start_token != NO_TOKEN);
    bool lacks_system =
        layout->default_system && chat.count > 0 && !text_equal(chat.messages[0].role, "system");
    if (lacks_system &&
        !add_turn(transcript,
                  (Turn){{"system", span_of(layout->default_system), false}, true, true}, error)) {
        return false;
    }
    for (int i = 0; i < chat.count; i++) {
        Turn turn = {.message = chat.messages[i],
                     .is_first = i == 0 && !lacks_system,
                     .is_followed = i + 1 < chat.count || chat.awaits_answer};
        if (!add_turn(transcript, turn, error)) {
            return false;
        }
    }
    if (chat.awaits_answer) {
        if (!open_turn(transcript, "assistant", error)) {
            return false;
        }
        add_unlabelled(transcript, transcript->header.ids, transcript->header.count);
    }
    return true;
}

bool chat_encode(Encoder *encoder, Chat chat, Tokens *tokens, Tokens *labels, Error *error)
{
    const Tokenizer *tokenizer = encoder_tokenizer(encoder);
    Transcript transcript = {
        .encoder = encoder, .layout = &tokenizer->chat, .tokens = tokens, .labels = labels};
    bool is_encoded = chat_check_layout(tokenizer, error) && add_turns(&transcript, chat, error);
    buffer_free(&transcript.text);
    tokens_free(&transcript.header);
    return is_encoded;
}
