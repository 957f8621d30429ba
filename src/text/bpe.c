#include "text/bpe.h"

#include <stdlib.h>

enum {
    NO_PLACE = -1,
    PLACE_BITS = 32,
    LONGEST_KEPT_WORD = 256,
    MOST_KEPT_WORDS = 1 << 17,
    MOST_KEPT_BYTES = 4 << 20,
};

/* A token of the word, in a list from which merging takes the right one of two. */
struct Symbol {
    int32_t id; /* NO_TOKEN once it was taken */
    int32_t previous;
    int32_t next;
};

Merge *bpe_find_merge(const Bpe *bpe, int32_t left, int32_t right)
{
    size_t mask = bpe->merge_slots - 1;
    size_t i = hash_mix((uint64_t)left << PLACE_BITS | (uint32_t)right) & mask;
    while (bpe->merges[i].rank > 0 &&
           (bpe->merges[i].left != left || bpe->merges[i].right != right)) {
        i = (i + 1) & mask;
    }
    return &bpe->merges[i];
}

static void heap_push(Merger *merger, uint64_t entry)
{
    uint64_t *heap = RESERVE(merger->heap, merger->heap_capacity, merger->heap_count + 1);
    size_t i = merger->heap_count++;
    for (; i > 0 && heap[(i - 1) / 2] > entry; i = (i - 1) / 2) {
        heap[i] = heap[(i - 1) / 2];
    }
    heap[i] = entry;
}

static uint64_t heap_pop(Merger *merger)
{
    uint64_t *heap = merger->heap;
    uint64_t least = heap[0];
    size_t count = --merger->heap_count;
    uint64_t entry = heap[count];
    size_t i = 0;
    for (size_t child = 1; child < count; i = child, child = 2 * i + 1) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (entry <= heap[child]) {
            break;
        }
        heap[i] = heap[child];
    }
    heap[i] = entry;
    return least;
}

/* Of the symbol at `place` and its successor; or NULL. */
static const Merge *merge_at(const Merger *merger, const Bpe *bpe, int32_t place)
{
    const Symbol *left = place == NO_PLACE ? NULL : &merger->symbols[place];
    if (!left || left->id == NO_TOKEN || left->next == NO_PLACE) {
        return NULL;
    }
    const Merge *merge = bpe_find_merge(bpe, left->id, merger->symbols[left->next].id);
    return merge->rank > 0 ? merge : NULL;
}

static void offer(Merger *merger, const Bpe *bpe, int32_t place)
{
    const Merge *merge = merge_at(merger, bpe, place);
    if (merge) {
        heap_push(merger, (uint64_t)merge->rank << PLACE_BITS | (uint32_t)place);
    }
}

/* Returns how many symbols there are. */
static int32_t spell(Merger *merger, const Bpe *bpe, TextSpan word)
{
    Symbol *symbols = RESERVE(merger->symbols, merger->symbol_capacity, word.size);
    int32_t count = 0;
    bool follows_unknown = false;
    for (size_t i = 0; i < word.size; i++) {
        int32_t id = bpe->byte_ids[(uint8_t)word.bytes[i]];
        bool is_unknown = id == NO_TOKEN;
        if (is_unknown && !(follows_unknown && bpe->fuses_unknown)) {
            id = bpe->unknown;
        }
        follows_unknown = is_unknown;
        if (id != NO_TOKEN) {
            symbols[count] = (Symbol){id, count > 0 ? count - 1 : NO_PLACE, count + 1};
            count++;
        }
    }
    if (count > 0) {
        symbols[count - 1].next = NO_PLACE;
    }
    return count;
}

static void join(Symbol *symbols, int32_t place, int32_t result)
{
    Symbol *left = &symbols[place];
    Symbol *right = &symbols[left->next];
    left->id = result;
    left->next = right->next;
    right->id = NO_TOKEN;
    if (left->next != NO_PLACE) {
        symbols[left->next].previous = place;
    }
}

static void merge_word(Merger *merger, const Bpe *bpe, TextSpan word, Tokens *tokens)
{
    int32_t count = spell(merger, bpe, word);
    for (int32_t place = 0; place < count; place++) {
        offer(merger, bpe, place);
    }
    while (merger->heap_count > 0) {
        uint64_t entry = heap_pop(merger);
        int32_t place = (int32_t)(uint32_t)entry;
        const Merge *merge = merge_at(merger, bpe, place);
        if (merge && merge->rank == entry >> PLACE_BITS) { /* else one of the two has changed */
            join(merger->symbols, place, merge->result);
            offer(merger, bpe, merger->symbols[place].previous);
            offer(merger, bpe, place);
        }
    }
    for (int32_t place = 0; count > 0 && place != NO_PLACE; place = merger->symbols[place].next) {
        tokens_add(tokens, merger->symbols[place].id);
    }
}

static void keep(Words *met, TextSpan word, const int32_t *ids, size_t count)
{
    if (met->count >= MOST_KEPT_WORDS || met->bytes.size >= MOST_KEPT_BYTES) {
        words_free(met);
    }
    words_add(met, word, ids, count);
}

void merger_encode(Merger *merger, const Bpe *bpe, TextSpan word, Tokens *tokens)
{
    if (words_find(&merger->met, word, tokens)) {
        return;
    }
    size_t first = tokens->count;
    if (!words_find(&bpe->whole_words, word, tokens)) {
        merge_word(merger, bpe, word, tokens);
    }
    if (word.size <= LONGEST_KEPT_WORD && tokens->count > first) {
        keep(&merger->met, word, tokens->ids + first, tokens->count - first);
    }
}

void merger_free(Merger *merger)
{
    words_free(&merger->met);
    free(merger->symbols);
    free(merger->heap);
    *merger = (Merger){0};
}
