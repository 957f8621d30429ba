#include "text/words.h"

#include "base/memory.h"

#include <limits.h>

enum {
    FIRST_SLOTS = 256
};

/* Its address is the seed: the loader places it at random. */
static const uint64_t odd_multiplier = 0x9e3779b97f4a7c15;

uint64_t hash_mix(uint64_t key)
{
    unsigned __int128 product =
        (unsigned __int128)(key ^ (uintptr_t)&odd_multiplier * odd_multiplier) * odd_multiplier;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint32_t hash_of(TextSpan word)
{
    uint64_t hash = word.size;
    size_t offset = 0;
    for (uint64_t part; offset + sizeof part <= word.size; offset += sizeof part) {
        memcpy(&part, word.bytes + offset, sizeof part);
        hash = hash_mix(hash) ^ part;
    }
    uint64_t rest = 0;
    for (; offset < word.size; offset++) {
        rest = rest << CHAR_BIT | (uint8_t)word.bytes[offset];
    }
    return (uint32_t)hash_mix(hash_mix(hash) ^ rest);
}

bool words_find(const Words *words, TextSpan word, Tokens *tokens)
{
    if (words->count == 0) {
        return false;
    }
    uint32_t hash = hash_of(word);
    size_t mask = words->slot_count - 1;
    for (size_t i = hash & mask; words->slots[i].size > 0; i = (i + 1) & mask) {
        const Word *slot = &words->slots[i];
        if (slot->hash == hash && slot->size == word.size &&
            memcmp(words->bytes.bytes + slot->offset, word.bytes, word.size) == 0) {
            tokens_append(tokens, words->ids.ids + slot->first, slot->count);
            return true;
        }
    }
    return false;
}

static void place(Words *words, Word word)
{
    size_t mask = words->slot_count - 1;
    size_t i = word.hash & mask;
    while (words->slots[i].size > 0) {
        i = (i + 1) & mask;
    }
    words->slots[i] = word;
}

static void double_slots(Words *words)
{
    Word *old = words->slots;
    size_t old_count = words->slot_count;
    words->slot_count = old_count > 0 ? 2 * old_count : FIRST_SLOTS;
    words->slots = memory_new(words->slot_count, sizeof *words->slots);
    for (size_t i = 0; i < old_count; i++) {
        if (old[i].size > 0) {
            place(words, old[i]);
        }
    }
    free(old);
}

void words_add(Words *words, TextSpan word, const int32_t *ids, size_t count)
{
    if (2 * words->count >= words->slot_count) {
        double_slots(words);
    }
    place(words, (Word){.hash = hash_of(word),
                        .offset = (uint32_t)words->bytes.size,
                        .size = (uint32_t)word.size,
                        .first = (uint32_t)words->ids.count,
                        .count = (uint32_t)count});
    buffer_add(&words->bytes, word);
    tokens_append(&words->ids, ids, count);
    words->count++;
}

void words_free(Words *words)
{
    free(words->slots);
    buffer_free(&words->bytes);
    tokens_free(&words->ids);
    *words = (Words){0};
}
