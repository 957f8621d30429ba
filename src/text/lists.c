#include "text/lists.h"

#include "base/memory.h"

void *list_reserve(void *items, size_t *capacity, size_t needed, size_t size)
{
    while (*capacity < needed || !items) {
        items = memory_grow(items, *capacity, size);
        *capacity = *capacity > 0 ? 2 * *capacity : 1;
    }
    return items;
}

void tokens_add(Tokens *tokens, int32_t id)
{
    tokens_append(tokens, &id, 1);
}

void tokens_append(Tokens *tokens, const int32_t *ids, size_t count)
{
    RESERVE(tokens->ids, tokens->capacity, tokens->count + count);
    for (size_t i = 0; i < count; i++) {
        tokens->ids[tokens->count++] = ids[i];
    }
}

void tokens_free(Tokens *tokens)
{
    free(tokens->ids);
    *tokens = (Tokens){0};
}

void buffer_add(TextBuffer *buffer, TextSpan text)
{
    RESERVE(buffer->bytes, buffer->capacity, buffer->size + text.size + 1);
    if (text.size > 0) {
        memcpy(buffer->bytes + buffer->size, text.bytes, text.size);
    }
    buffer->size += text.size;
    buffer->bytes[buffer->size] = '\0';
}

void buffer_add_text(TextBuffer *buffer, const char *text)
{
    buffer_add(buffer, span_of(text));
}

void buffer_free(TextBuffer *buffer)
{
    free(buffer->bytes);
    *buffer = (TextBuffer){0};
}
