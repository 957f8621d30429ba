#include "text/vocabulary.h"

#include "base/memory.h"

void vocabulary_set(Vocabulary *vocabulary, int32_t id, TextSpan bytes, bool is_special)
{
    while (vocabulary->count <= id) {
        *APPEND(vocabulary->meanings, vocabulary->count) = (Meaning){0};
    }
    vocabulary->meanings[id] =
        (Meaning){(uint32_t)vocabulary->bytes.size, (uint32_t)bytes.size, is_special};
    buffer_add(&vocabulary->bytes, bytes);
}

TextSpan vocabulary_get(const Vocabulary *vocabulary, int32_t id)
{
    if (id < 0 || id >= vocabulary->count) {
        return span_of("");
    }
    Meaning meaning = vocabulary->meanings[id];
    return (TextSpan){vocabulary->bytes.bytes + meaning.offset, meaning.size};
}

void vocabulary_free(Vocabulary *vocabulary)
{
    free(vocabulary->meanings);
    buffer_free(&vocabulary->bytes);
    *vocabulary = (Vocabulary){0};
}
