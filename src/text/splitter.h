/* A tokenizer's "pre_tokenizer": steps that each split the pieces of the last, down to words. */
#ifndef TEXT_SPLITTER_H
#define TEXT_SPLITTER_H

#include "base/record.h"
#include "text/pattern.h"

enum {
    MAX_SPLIT_STEPS = 16
};

/* What becomes of a match. */
typedef enum {
    MATCH_ISOLATED,
    MATCH_REMOVED,
    MATCH_MERGED_WITH_PREVIOUS,
    MATCH_MERGED_WITH_NEXT,
    MATCH_CONTIGUOUS,
} MatchBehavior;

typedef struct {
    Pattern pattern; /* without code, the step splits nothing */
    MatchBehavior behavior;
    bool inverts;    /* what lies between the matches counts as the match */
    bool adds_space; /* before a piece that has none; only the last step can */
} SplitStep;

typedef struct {
    SplitStep steps[MAX_SPLIT_STEPS];
    int count;
    bool has_byte_level; /* which is the last step */
} Splitter;

bool splitter_read(Splitter *splitter, const json_t *pre_tokenizer, Error *error);
void splitter_free(Splitter *splitter);

/* Whether all steps are known, and one finds words. Only then is the second call's answer sound:
 * that a word ends between these characters whatever is around them, even after NFC. */
bool splitter_has_breaks(const Splitter *splitter);
bool splitter_breaks_between(const Splitter *splitter, int32_t before, int32_t after);

/* One thread's way of splitting, and where the words go. */
typedef struct {
    const Splitter *splitter;
    Matcher matcher;
    TextBuffer spaced;
    bool (*take)(void *sink, TextSpan word, Error *error);
    void *sink;
} Splitting;

/* The text must be UTF-8. No word is empty. */
bool splitting_run(Splitting *splitting, TextSpan text, Error *error);

#endif
