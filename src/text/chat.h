/* Conversations as tokens, in the layout that a model's special tokens point to. */
#ifndef TEXT_CHAT_H
#define TEXT_CHAT_H

#include "text/tokenizer.h"

typedef struct {
    const char *role; /* "system", "user", "assistant" or "tool" */
    TextSpan content;
    bool is_uncounted; /* in the loss, though it may be the assistant's */
} ChatMessage;

typedef struct {
    const ChatMessage *messages;
    int count;
    bool awaits_answer; /* it ends with the opening of the assistant's turn */
} Chat;

/* Fails unless the tokenizer is for ChatML or Llama 3. The error says no more than that. */
bool chat_check_layout(const Tokenizer *tokenizer, Error *error);

/* The token that closes a turn; or NO_TOKEN. */
int32_t chat_end_of_turn(const Tokenizer *tokenizer);

/* Appends the conversation's ids to `tokens`. Unless it is NULL, `labels` gets as many: the same
 * id within the assistant's words and the token that closes them, and elsewhere NO_TOKEN. */
bool chat_encode(Encoder *encoder, Chat chat, Tokens *tokens, Tokens *labels, Error *error);

#endif
