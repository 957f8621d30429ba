#include "text/unicode.h"

#include "base/memory.h"

#include <utf8proc.h>

enum {
    LONGEST_CHARACTER = 4,     /* bytes */
    LONGEST_DECOMPOSITION = 4, /* characters */
    ZERO_WIDTH_NON_JOINER = 0x200c,
    ZERO_WIDTH_JOINER = 0x200d,
    NEXT_LINE = 0x85,
    HANGUL_O_YAE = 0x11a7,
};

#define NFC (UTF8PROC_STABLE | UTF8PROC_COMPOSE)

Character character_at(TextSpan text, size_t offset)
{
    int32_t code = NO_CHARACTER;
    utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text.bytes + offset,
                                             (utf8proc_ssize_t)(text.size - offset), &code);
    return size > 0 ? (Character){code, (size_t)size} : (Character){NO_CHARACTER, 0};
}

Character character_before(TextSpan text, size_t offset)
{
    for (size_t size = 1; size <= LONGEST_CHARACTER && size <= offset; size++) {
        Character character = character_at(text, offset - size);
        if (character.size == size) {
            return character;
        }
    }
    return (Character){NO_CHARACTER, 0};
}

bool character_is_space(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return (code >= '\t' && code <= '\r') || code == NEXT_LINE ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool character_is_word(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || code == ZERO_WIDTH_NON_JOINER ||
           code == ZERO_WIDTH_JOINER;
}

size_t unicode_skip_spaces(TextSpan text, size_t offset)
{
    for (Character next; character_is_space((next = character_at(text, offset)).code);) {
        offset += next.size;
    }
    return offset;
}

size_t unicode_skip_spaces_back(TextSpan text, size_t offset)
{
    for (Character last; character_is_space((last = character_before(text, offset)).code);) {
        offset -= last.size;
    }
    return offset;
}

static size_t skip_ascii(TextSpan text, size_t offset)
{
    while (offset < text.size && (uint8_t)text.bytes[offset] < FIRST_BEYOND_ASCII) {
        offset++;
    }
    return offset;
}

size_t unicode_ascii_size(TextSpan text)
{
    return skip_ascii(text, 0);
}

size_t unicode_valid_size(TextSpan text)
{
    size_t offset = skip_ascii(text, 0);
    for (size_t size; (size = character_at(text, offset).size) > 0;) {
        offset = skip_ascii(text, offset + size);
    }
    return offset;
}

typedef struct {
    int32_t code;
    int combining_class;
    size_t place;
} Mark;

static int combining_class(int32_t code)
{
    return utf8proc_get_property(code)->combining_class;
}

static int compare_marks(const void *first, const void *second)
{
    const Mark *a = first;
    const Mark *b = second;
    if (a->combining_class != b->combining_class) {
        return a->combining_class - b->combining_class;
    }
    return (a->place > b->place) - (a->place < b->place);
}

static void sort_marks(int32_t *codes, size_t count)
{
    Mark *marks = memory_new(count, sizeof *marks);
    for (size_t i = 0; i < count; i++) {
        marks[i] = (Mark){codes[i], combining_class(codes[i]), i};
    }
    qsort(marks, count, sizeof *marks, compare_marks);
    for (size_t i = 0; i < count; i++) {
        codes[i] = marks[i].code;
    }
    free(marks);
}

/* utf8proc's own ordering takes time as the square of a run's length. */
static void order_marks(int32_t *codes, size_t count)
{
    for (size_t begin = 0, end = 0; begin < count; begin = ++end) {
        while (end < count && combining_class(codes[end]) != 0) {
            end++;
        }
        if (end - begin > 1) {
            sort_marks(codes + begin, end - begin);
        }
    }
}

/* Nothing composes with these from behind, though utf8proc would lose that vowel in a syllable. */
static bool begins_stretch(int32_t code)
{
    return code < FIRST_BEYOND_ASCII || code == HANGUL_O_YAE;
}

/* Adds the NFC of the stretch that begins at `offset`, and returns its end. */
static size_t add_stretch(Normalizer *normalizer, TextSpan text, size_t offset)
{
    size_t count = 0;
    Character character = character_at(text, offset);
    do {
        RESERVE(normalizer->codes, normalizer->capacity, count + LONGEST_DECOMPOSITION + 1);
        count += (size_t)utf8proc_decompose_char(character.code, normalizer->codes + count,
                                                 LONGEST_DECOMPOSITION, NFC, NULL);
        offset += character.size;
        character = character_at(text, offset);
    } while (!begins_stretch(character.code));

    order_marks(normalizer->codes, count);
    size_t size = (size_t)utf8proc_reencode(normalizer->codes, (utf8proc_ssize_t)count, NFC);
    buffer_add(&normalizer->result, (TextSpan){(const char *)normalizer->codes, size});
    return offset;
}

TextSpan normalizer_apply(Normalizer *normalizer, TextSpan text)
{
    normalizer->result.size = 0;
    for (size_t offset = 0; offset < text.size;) {
        size_t plain_end = skip_ascii(text, offset);
        if (plain_end > offset && plain_end < text.size) {
            plain_end--; /* that character may take a mark */
        }
        buffer_add(&normalizer->result, span_between(text, offset, plain_end));
        offset = plain_end < text.size ? add_stretch(normalizer, text, plain_end) : text.size;
    }
    return buffer_span(&normalizer->result);
}

void normalizer_free(Normalizer *normalizer)
{
    buffer_free(&normalizer->result);
    free(normalizer->codes);
    *normalizer = (Normalizer){0};
}
