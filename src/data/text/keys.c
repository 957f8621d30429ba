#include "data/text/keys.h"

enum {
    MOST_LISTED_KEYS = 8
};

static const json_t *find_in_any_case(const json_t *object, const char *wanted)
{
    const char *key = NULL;
    const json_t *value = json_object_get(object, wanted);
    if (value) {
        return value;
    }
    json_object_foreach ((json_t *)object, key, value) {
        if (text_same_name(key, wanted)) {
            return value;
        }
    }
    return NULL;
}

bool keys_has(const json_t *object, const char *key)
{
    return find_in_any_case(object, key) != NULL;
}

const json_t *keys_find(const json_t *object, const char *const *keys)
{
    for (; *keys; keys++) {
        const json_t *value = find_in_any_case(object, *keys);
        if (value && !json_is_null(value)) {
            return value;
        }
    }
    return NULL;
}

Phrase keys_list(const json_t *object)
{
    Phrase list = {""};
    int count = 0;
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)object, key, value) {
        if (++count <= MOST_LISTED_KEYS) {
            TEXT_APPEND(list.text, "%s'%.30s'%s", count > 1 ? ", " : "", key,
                        json_is_null(value) ? " (null)" : "");
        }
    }
    TEXT_APPEND(list.text, "%s", count == 0 ? "no keys" : count > MOST_LISTED_KEYS ? ", ..." : "");
    text_make_printable(list.text);
    return list;
}

const char *keys_kind_of(const json_t *value)
{
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        return "an object";
    case JSON_ARRAY:
        return "a list";
    case JSON_STRING:
        return "a string";
    case JSON_INTEGER:
    case JSON_REAL:
        return "a number";
    case JSON_NULL:
        return "null";
    default:
        return "true or false";
    }
}

TextSpan keys_span_of(const json_t *string)
{
    return (TextSpan){json_string_value(string), json_string_length(string)};
}
