/* Added tokens, which are picked out of a text before it is split into words. */
#ifndef TEXT_ADDED_H
#define TEXT_ADDED_H

#include "base/record.h"
#include "text/vocabulary.h"

enum {
    MAX_ADDED_BYTES = 256 /* of one token */
};

typedef struct {
    char *text;
    size_t size;
    int32_t id;
    bool strips_left; /* it takes in the spaces on that side */
    bool strips_right;
    bool is_single_word; /* it does not count next to a letter or digit */
} AddedToken;

typedef struct {
    AddedToken *tokens; /* sorted by their text */
    size_t count;
    size_t longest;
    bool begins_one[BYTE_VALUES];
} AddedList;

typedef struct {
    AddedList raw;        /* are found first */
    AddedList normalized; /* are found in what lies between those, once that is normalised */
} AddedTokens;

/* From a whole tokenizer.json, whose other tokens must be in the vocabulary by now. */
bool added_read(AddedTokens *added, Vocabulary *vocabulary, const json_t *document, bool uses_nfc,
                Error *error);
void added_free(AddedTokens *added);

const AddedToken *added_find(const AddedTokens *added, const char *text);

/* The longest token that the text starts with; or NULL. */
const AddedToken *added_match(const AddedList *list, TextSpan text);

/* A way through a text. It starts with the first two members. */
typedef struct {
    const AddedList *list;
    TextSpan text;
    size_t searched;
    size_t taken;
} AddedSearch;

/* The next token and the text before it; in the end NULL and the rest. */
const AddedToken *added_next(AddedSearch *search, TextSpan *before);

#endif
