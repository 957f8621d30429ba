#include "data/text/conversation.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "data/text/keys.h"

#include <string.h>

/* Each role, and then what else it is called. */
static const char *const *const roles[] = {
    (const char *const[]){"user", "human", NULL},
    (const char *const[]){"assistant", "gpt", "chatgpt", "bot", "model", NULL},
    (const char *const[]){"system", "developer", NULL},
    (const char *const[]){"tool", "function", "observation", "ipython", NULL},
};

static bool read_role(const json_t *message, const char **role, Error *error)
{
    const char *name = json_string_value(KEYS_FIND(message, "role", "from"));
    if (!name) {
        return error_input(error, "it has %s, but needs 'role' and 'content', as strings",
                           keys_list(message).text);
    }
    for (int i = 0; i < COUNT_OF(roles); i++) {
        if (text_find_name(roles[i], name) >= 0) {
            *role = roles[i][0];
            return true;
        }
    }
    return error_input(error, "the role is '%s', and must be system, user, assistant or tool",
                       text_shown(text_label("%.40s", name).text).text);
}

/* NULL unless the part is text. */
static const json_t *text_of_part(const json_t *part)
{
    const json_t *text = json_is_object(part) ? KEYS_FIND(part, "text") : part;
    return json_is_string(text) ? text : NULL;
}

static bool refuse_part(const json_t *part, Error *error)
{
    const char *type = json_string_value(KEYS_FIND(part, "type"));
    Label what = type ? text_label("of the type '%.40s', and has no text", type)
                      : text_label("%s without text", keys_kind_of(part));
    return error_input(error, "a part of its content is %s; only text can be learnt",
                       text_shown(what.text).text);
}

static bool join_parts(Conversation *conversation, const json_t *parts, TextSpan *content,
                       Error *error)
{
    size_t size = 0;
    size_t index = 0;
    const json_t *part = NULL;
    json_array_foreach (parts, index, part) {
        if (!text_of_part(part)) {
            return refuse_part(part, error);
        }
        size += json_string_length(text_of_part(part));
    }
    char *text = memory_new(size + 1, 1);
    char *end = text;
    json_array_foreach (parts, index, part) {
        TextSpan span = keys_span_of(text_of_part(part));
        end = mempcpy(end, span.bytes, span.size);
    }
    *APPEND(conversation->joined, conversation->joined_count) = text;
    *content = (TextSpan){text, size};
    return true;
}

/* A call of a tool, say, which has no words. */
static bool is_wordless(const json_t *message)
{
    return json_object_get(message, "content") || json_object_get(message, "value") ||
           KEYS_FIND(message, "tool_calls", "function_call");
}

static bool read_weight(const json_t *json, ChatMessage *message, Error *error)
{
    const json_t *weight = KEYS_FIND(json, "weight");
    double value = json_is_number(weight) ? json_number_value(weight) : -1;
    message->is_uncounted = value == 0;
    return !weight || value == 0 || value == 1 ||
           error_input(error, "its weight must be the number 0 or 1");
}

static bool add_message(Conversation *conversation, const json_t *json, Error *error)
{
    ChatMessage message = {0};
    if (!json_is_object(json)) {
        return error_input(error, "it is %s, and must be an object with 'role' and 'content'",
                           keys_kind_of(json));
    }
    if (!read_role(json, &message.role, error) || !read_weight(json, &message, error)) {
        return false;
    }
    const json_t *content = KEYS_FIND(json, "content", "value");
    if (!content) {
        conversation->empty_count++;
        return is_wordless(json) ||
               error_input(error, "it has %s, but needs 'content'", keys_list(json).text);
    }
    if (json_is_string(content)) {
        message.content = keys_span_of(content);
    } else if (!json_is_array(content)) {
        return error_input(error, "its content is %s, and must be a string", keys_kind_of(content));
    } else if (!join_parts(conversation, content, &message.content, error)) {
        return false;
    }
    *APPEND(conversation->messages, conversation->count) = message;
    return true;
}

bool conversation_add(Conversation *conversation, const json_t *list, const char *key, Error *error)
{
    if (!json_is_array(list)) {
        return error_input(error, "'%s' is %s, and must be a list of messages", key,
                           keys_kind_of(list));
    }
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!add_message(conversation, json_array_get(list, i), error)) {
            return error_within(error, "message %zu of '%s'", i + 1, key);
        }
    }
    return true;
}

void conversation_free(Conversation *conversation)
{
    for (int i = 0; i < conversation->joined_count; i++) {
        free(conversation->joined[i]);
    }
    free(conversation->joined);
    free(conversation->messages);
    *conversation = (Conversation){0};
}
