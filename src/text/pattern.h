/* A tokenizer's regular expressions. They are written for Oniguruma and run by PCRE2, so whatever
 * the two read differently is translated or refused. */
#ifndef TEXT_PATTERN_H
#define TEXT_PATTERN_H

#include "base/numbers.h"
#include "text/lists.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#define PATTERN_GPT2                                                                               \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define PATTERN_DIGIT "\\p{N}"
#define PATTERN_DIGITS "\\p{N}+"

typedef enum {
    PATTERN_IS_UNKNOWN, /* so its work is counted */
    PATTERN_FINDS_DIGITS,
    PATTERN_FINDS_WORDS, /* as GPT-2, Llama 3 or Qwen2 does */
} PatternKind;

typedef struct {
    pcre2_code *code;
    PatternKind kind;
} Pattern;

bool pattern_compile(Pattern *pattern, const char *source, bool is_literal, Error *error);
void pattern_free(Pattern *pattern);

/* One thread's working memory. It must not move. */
typedef struct {
    pcre2_match_data *match;
    pcre2_match_context *context;
    int64_t steps_left;
    size_t place; /* where the last step was */
} Matcher;

void matcher_open(Matcher *matcher);
void matcher_close(Matcher *matcher);

/* From now on, unknown patterns together may do the work that a text of this size warrants. */
void matcher_allow(Matcher *matcher, size_t bytes);

enum {
    NO_MATCH = -1
};

/* The first match from `offset` on, in UTF-8; without one, both of its ends are NO_MATCH. */
bool matcher_find(Matcher *matcher, const Pattern *pattern, TextSpan text, size_t offset,
                  Range *match, Error *error);

#endif
