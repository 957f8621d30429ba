#include "text/added.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/text.h"
#include "text/unicode.h"

static int compare_tokens(const void *first, const void *second)
{
    const AddedToken *a = first;
    const AddedToken *b = second;
    int order = strcmp(a->text, b->text);
    return order != 0 ? order : a->id - b->id;
}

static void list_add(AddedList *list, const json_t *entry, TextSpan text, int32_t id)
{
    *APPEND(list->tokens, list->count) = (AddedToken){
        .text = memory_format("%.*s", (int)text.size, text.bytes),
        .size = text.size,
        .id = id,
        .strips_left = record_flag(entry, "lstrip"),
        .strips_right = record_flag(entry, "rstrip"),
        .is_single_word = record_flag(entry, "single_word"),
    };
    list->longest = (size_t)larger((int64_t)list->longest, (int64_t)text.size);
    list->begins_one[(uint8_t)text.bytes[0]] = true;
}

static void list_sort(AddedList *list)
{
    if (list->count > 0) {
        qsort(list->tokens, list->count, sizeof *list->tokens, compare_tokens);
    }
}

/* Fills `entries` by their text, in the file's order; of two alike, the later counts. */
static bool gather_entries(json_t *entries, const json_t *listed, Error *error)
{
    for (size_t i = 0; i < json_array_size(listed); i++) {
        json_t *entry = json_array_get(listed, i);
        const char *text = json_string_value(json_object_get(entry, "content"));
        if (!text || strlen(text) > MAX_ADDED_BYTES) {
            return error_input(error, "added token %zu must have a 'content' of at most %d bytes",
                               i + 1, MAX_ADDED_BYTES);
        }
        if (*text) {
            json_object_set(entries, text, entry);
        }
    }
    return true;
}

/* As in the `tokenizers` library, an entry's own "id" is not read: a token has its id in the
 * vocabulary, or else the next after those. */
bool added_read(AddedTokens *added, Vocabulary *vocabulary, const json_t *document, bool uses_nfc,
                Error *error)
{
    const json_t *vocab = json_object_get(json_object_get(document, "model"), "vocab");
    json_t *entries = json_object();
    bool is_read = gather_entries(entries, json_object_get(document, "added_tokens"), error);
    Normalizer normalizer = {0};
    int32_t next_id = (int32_t)json_object_size(vocab);
    const char *text = NULL;
    const json_t *entry = NULL;
    json_object_foreach (entries, text, entry) {
        const json_t *known = json_object_get(vocab, text);
        int32_t id = known ? (int32_t)json_integer_value(known) : next_id++;
        TextSpan span = span_of(text);
        vocabulary_set(vocabulary, id, span, record_flag(entry, "special"));
        if (record_flag(entry, "normalized")) {
            list_add(&added->normalized, entry,
                     uses_nfc ? normalizer_apply(&normalizer, span) : span, id);
        } else {
            list_add(&added->raw, entry, span, id);
        }
    }
    normalizer_free(&normalizer);
    json_decref(entries);
    list_sort(&added->raw);
    list_sort(&added->normalized);
    return is_read &&
           (vocabulary->count <= MAX_TOKEN_IDS ||
            error_input(error, "it has more than %s ids", text_count(MAX_TOKEN_IDS).text));
}

static void list_free(AddedList *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->tokens[i].text);
    }
    free(list->tokens);
    *list = (AddedList){0};
}

void added_free(AddedTokens *added)
{
    list_free(&added->raw);
    list_free(&added->normalized);
}

/* Among tokens that agree before `place`, the first whose byte there is at least `byte`. */
static int64_t first_from(const AddedList *list, Range range, size_t place, int byte)
{
    while (range.begin < range.end) {
        int64_t middle = (range.begin + range.end) / 2;
        if ((uint8_t)list->tokens[middle].text[place] < byte) {
            range.begin = middle + 1;
        } else {
            range.end = middle;
        }
    }
    return range.begin;
}

const AddedToken *added_match(const AddedList *list, TextSpan text)
{
    const AddedToken *longest = NULL;
    Range range = {0, (int64_t)list->count};
    for (size_t place = 0; place < text.size && text.bytes[place] && range.begin < range.end;
         place++) {
        int byte = (uint8_t)text.bytes[place];
        range.begin = first_from(list, range, place, byte);
        range.end = first_from(list, range, place, byte + 1);
        if (range.begin < range.end && list->tokens[range.begin].size == place + 1) {
            longest = &list->tokens[range.begin];
        }
    }
    return longest;
}

static const AddedToken *list_find(const AddedList *list, TextSpan text)
{
    const AddedToken *token = added_match(list, text);
    return token && token->size == text.size ? token : NULL;
}

const AddedToken *added_find(const AddedTokens *added, const char *text)
{
    const AddedToken *token = list_find(&added->raw, span_of(text));
    return token ? token : list_find(&added->normalized, span_of(text));
}

static bool stands_alone(TextSpan text, size_t begin, size_t end)
{
    return !character_is_word(character_before(text, begin).code) &&
           !character_is_word(character_at(text, end).code);
}

/* Moves `searched` to the end of the next token that counts. */
static const AddedToken *search_on(AddedSearch *search)
{
    TextSpan text = search->text;
    for (size_t place = search->searched; search->list->count > 0 && place < text.size;) {
        const AddedToken *token =
            search->list->begins_one[(uint8_t)text.bytes[place]]
                ? added_match(search->list, span_between(text, place, text.size))
                : NULL;
        place += token ? token->size : 1;
        if (token && (!token->is_single_word || stands_alone(text, place - token->size, place))) {
            search->searched = place;
            return token;
        }
    }
    return NULL;
}

const AddedToken *added_next(AddedSearch *search, TextSpan *before)
{
    TextSpan text = search->text;
    const AddedToken *token = search_on(search);
    if (!token) {
        *before = span_between(text, search->taken, text.size);
        return NULL;
    }
    /* A token of spaces may lie within what the one before it took in. */
    size_t end = search->searched;
    size_t begin = end - token->size;
    *before = span_between(text, search->taken, begin > search->taken ? begin : search->taken);
    if (token->strips_left) {
        before->size = unicode_skip_spaces_back(*before, before->size);
    }
    search->taken = token->strips_right
                        ? unicode_skip_spaces(text, end > search->taken ? end : search->taken)
                        : end;
    return token;
}
