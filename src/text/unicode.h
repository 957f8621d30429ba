/* Characters of UTF-8 text, and its normal form C. */
#ifndef TEXT_UNICODE_H
#define TEXT_UNICODE_H

#include "text/lists.h"

enum {
    FIRST_BEYOND_ASCII = 0x80,
    NO_CHARACTER = -1,
};

/* Past either end of the text, and where it is not UTF-8, NO_CHARACTER of size 0. */
typedef struct {
    int32_t code;
    size_t size;
} Character;

Character character_at(TextSpan text, size_t offset);
Character character_before(TextSpan text, size_t offset);

bool character_is_space(int32_t code); /* Unicode's White_Space */
bool character_is_word(int32_t code);  /* a letter, mark, digit or connector */

/* Where the spaces that follow `offset` end, and where those before it begin. */
size_t unicode_skip_spaces(TextSpan text, size_t offset);
size_t unicode_skip_spaces_back(TextSpan text, size_t offset);

/* How many bytes at the text's start are ASCII, and how many are UTF-8. */
size_t unicode_ascii_size(TextSpan text);
size_t unicode_valid_size(TextSpan text);

/* Working memory, which starts zeroed. */
typedef struct {
    TextBuffer result;
    int32_t *codes;
    size_t capacity;
} Normalizer;

/* The text must be UTF-8. Its NFC lasts until the next call. */
TextSpan normalizer_apply(Normalizer *normalizer, TextSpan text);
void normalizer_free(Normalizer *normalizer);

#endif
