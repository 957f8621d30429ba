/* Looks into documents, whose keys may be in any letter case, and describes them in messages. */
#ifndef DATA_TEXT_KEYS_H
#define DATA_TEXT_KEYS_H

#include "base/record.h"
#include "base/text.h"
#include "text/tokenizer.h"

/* The value of the first of these keys that an object has; NULL if none, or if all are null. */
const json_t *keys_find(const json_t *object, const char *const *keys);
#define KEYS_FIND(object, ...) keys_find(object, (const char *const[]){__VA_ARGS__, NULL})

/* Even if its value is null. */
bool keys_has(const json_t *object, const char *key);

/* As in "'id', 'text' (null)", or "no keys". */
Phrase keys_list(const json_t *object);

/* As in "a number". */
const char *keys_kind_of(const json_t *value);

TextSpan keys_span_of(const json_t *string);

#endif
