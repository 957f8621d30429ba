/* Messages, from the ways in which JSON files spell them. */
#ifndef DATA_TEXT_CONVERSATION_H
#define DATA_TEXT_CONVERSATION_H

#include "base/record.h"
#include "text/chat.h"

/* It starts zeroed. Its texts last as long as it does, and as the JSON that they are from. */
typedef struct {
    ChatMessage *messages;
    int count;
    int empty_count; /* of messages whose content is null, which are left out */
    char **joined;   /* the contents that came in parts */
    int joined_count;
} Conversation;

/* Appends a list's messages. `key` names it in errors. */
bool conversation_add(Conversation *conversation, const json_t *list, const char *key,
                      Error *error);
void conversation_free(Conversation *conversation);

#endif
