/* Byte-level BPE: a word's bytes are its first tokens, and neighbours merge in order of rank. */
#ifndef TEXT_BPE_H
#define TEXT_BPE_H

#include "base/record.h"
#include "text/vocabulary.h"
#include "text/words.h"

typedef struct {
    int32_t left;
    int32_t right;
    int32_t result;
    uint32_t rank; /* from 1; 0 in a free slot */
} Merge;

typedef struct {
    int32_t byte_ids[BYTE_VALUES]; /* NO_TOKEN for a byte that the vocabulary lacks */
    int32_t unknown;               /* stands for such a byte; with NO_TOKEN it is left out */
    bool fuses_unknown;
    Merge *merges; /* a hash table */
    size_t merge_slots;
    Words whole_words; /* the vocabulary, where it goes before the merges; else empty */
} Bpe;

/* Refuses a tokenizer.json's "model" of any other kind. */
bool bpe_check_kind(const json_t *model, Error *error);
bool bpe_read(Bpe *bpe, Vocabulary *vocabulary, json_t *model, Error *error);
void bpe_free(Bpe *bpe);

/* The slot of a pair, which is free if the two do not merge. */
Merge *bpe_find_merge(const Bpe *bpe, int32_t left, int32_t right);

typedef struct Symbol Symbol;

/* One thread's working memory. It starts zeroed. */
typedef struct {
    Words met;
    Symbol *symbols;
    size_t symbol_capacity;
    uint64_t *heap; /* of merges to try: the rank, and below it the place of the left symbol */
    size_t heap_count;
    size_t heap_capacity;
} Merger;

/* Appends the ids of a word of 1 to MAX_WORD_BYTES bytes. */
void merger_encode(Merger *merger, const Bpe *bpe, TextSpan word, Tokens *tokens);
void merger_free(Merger *merger);

#endif
