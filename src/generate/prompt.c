#include "generate/prompt.h"

#include "text/chat.h"

#include <string.h>

static bool encode_turn(Prompt *prompt, const Tokenizer *tokenizer, Encoder *encoder, TextSpan text,
                        Error *error)
{
    if (!chat_check_layout(tokenizer, error)) {
        return error_within(error, "--chat");
    }
    prompt->end_of_turn = chat_end_of_turn(tokenizer);
    Chat chat = {&(ChatMessage){.role = "user", .content = text}, .count = 1,
                 .awaits_answer = true};
    return chat_encode(encoder, chat, &prompt->tokens, NULL, error) ||
           error_within(error, "the prompt");
}

static bool encode_plain(Prompt *prompt, const Tokenizer *tokenizer, Encoder *encoder,
                         TextSpan text, Error *error)
{
    Tokens *tokens = &prompt->tokens;
    if (tokenizer_start_token(tokenizer) != NO_TOKEN) {
        tokens_add(tokens, tokenizer_start_token(tokenizer));
    } else if (text.size == 0 && prompt->end_token != NO_TOKEN) {
        tokens_add(tokens, prompt->end_token);
    } else if (text.size == 0) {
        text = (TextSpan){"\n", 1};
    }
    if (!encoder_encode(encoder, text, tokens, error)) {
        return error_within(error, "the prompt");
    }
    return tokens->count > 0 || error_input(error, "the tokenizer has no token for the prompt");
}

bool prompt_encode(Prompt *prompt, const Tokenizer *tokenizer, const char *text, bool is_chat,
                   Error *error)
{
    *prompt = (Prompt){.end_token = tokenizer_end_token(tokenizer), .end_of_turn = NO_TOKEN};
    Encoder *encoder = encoder_new(tokenizer);
    TextSpan span = {text, strlen(text)};
    bool encoded = (is_chat ? encode_turn : encode_plain)(prompt, tokenizer, encoder, span, error);
    encoder_free(encoder);
    return encoded;
}

void prompt_free(Prompt *prompt)
{
    tokens_free(&prompt->tokens);
}
