/* The bytes that each id stands for. It starts zeroed. */
#ifndef TEXT_VOCABULARY_H
#define TEXT_VOCABULARY_H

#include "text/lists.h"

enum {
    BYTE_VALUES = 256
};

typedef struct {
    uint32_t offset;
    uint32_t size;
    bool is_special;
} Meaning;

typedef struct {
    Meaning *meanings; /* by id */
    int32_t count;
    TextBuffer bytes;
} Vocabulary;

void vocabulary_set(Vocabulary *vocabulary, int32_t id, TextSpan bytes, bool is_special);
TextSpan vocabulary_get(const Vocabulary *vocabulary, int32_t id);
void vocabulary_free(Vocabulary *vocabulary);

#endif
