/* Lists that are emptied and filled again many times, and keep their memory. They start zeroed. */
#ifndef TEXT_LISTS_H
#define TEXT_LISTS_H

#include "text/tokenizer.h"

#include <string.h>

/* Returns the list, which may have moved, with room for `needed` items. */
void *list_reserve(void *items, size_t *capacity, size_t needed, size_t size)
    __attribute__((returns_nonnull));

#define RESERVE(items, capacity, needed)                                                           \
    ((items) = list_reserve(items, &(capacity), needed, sizeof *(items)))

/* Once anything was added, a zero follows its bytes. */
typedef struct {
    char *bytes;
    size_t size;
    size_t capacity;
} TextBuffer;

void buffer_add(TextBuffer *buffer, TextSpan text);
void buffer_add_text(TextBuffer *buffer, const char *text);
void buffer_free(TextBuffer *buffer);

static inline TextSpan buffer_span(const TextBuffer *buffer)
{
    return (TextSpan){buffer->bytes ? buffer->bytes : "", buffer->size};
}

static inline TextSpan span_of(const char *text)
{
    return (TextSpan){text, strlen(text)};
}

static inline TextSpan span_between(TextSpan text, size_t begin, size_t end)
{
    return (TextSpan){text.bytes + begin, end - begin};
}

#endif
