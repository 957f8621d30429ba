/* From what a user wrote to the tokens that a continuation starts from, and those that end it. */
#ifndef GENERATE_PROMPT_H
#define GENERATE_PROMPT_H

#include "text/tokenizer.h"

typedef struct {
    Tokens tokens;       /* at least one */
    int32_t end_token;   /* or NO_TOKEN */
    int32_t end_of_turn; /* likewise */
} Prompt;

/* With `is_chat` the text is a user's turn, and the assistant's is opened. Otherwise it follows the
 * tokenizer's start token, if that has one. With nothing else to go on from, it is the end token
 * or, failing that, a line break. Free the prompt even if this fails. */
bool prompt_encode(Prompt *prompt, const Tokenizer *tokenizer, const char *text, bool is_chat,
                   Error *error);
void prompt_free(Prompt *prompt);

static inline bool prompt_is_ended_by(const Prompt *prompt, int32_t id)
{
    return id == prompt->end_token || id == prompt->end_of_turn;
}

#endif
