/* A hash table from words to their ids. It starts zeroed. */
#ifndef TEXT_WORDS_H
#define TEXT_WORDS_H

#include "text/lists.h"

typedef struct {
    uint32_t hash;
    uint32_t offset; /* of its bytes */
    uint32_t size;   /* 0 in a free slot */
    uint32_t first;  /* of its ids */
    uint32_t count;
} Word;

typedef struct {
    Word *slots;
    size_t slot_count; /* a power of two */
    size_t count;
    TextBuffer bytes;
    Tokens ids;
} Words;

/* Differs from one process to the next, so that no file can be made of keys that collide. */
uint64_t hash_mix(uint64_t key);

/* Appends the word's ids, if it is there. */
bool words_find(const Words *words, TextSpan word, Tokens *tokens);

/* The word must be new, and not empty. */
void words_add(Words *words, TextSpan word, const int32_t *ids, size_t count);
void words_free(Words *words);

#endif
