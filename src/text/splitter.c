#include "text/splitter.h"

#include "base/text.h"
#include "text/unicode.h"

enum {
    FIRST_IDEOGRAPH = 0x4e00,
    LAST_IDEOGRAPH = 0x9fa5,
    IDEOGRAPHIC_FULL_STOP = 0x3002,
    FIRST_HIRAGANA = 0x3041,
    LAST_HIRAGANA = 0x3096,
};

static const char *const behavior_names[] = {"Isolated",       "Removed",    "MergedWithPrevious",
                                             "MergedWithNext", "Contiguous", NULL};

static bool read_split(SplitStep *step, const json_t *entry, Error *error)
{
    const json_t *pattern = json_object_get(entry, "pattern");
    const char *literal = record_text(pattern, "String");
    const char *source = *literal ? literal : record_text(pattern, "Regex");
    int behavior = text_find_name(behavior_names, record_text(entry, "behavior"));
    if (!*source) {
        return error_input(error, "it has no pattern");
    }
    if (behavior < 0) {
        return error_input(error, "the behavior '%.60s' is not supported",
                           record_text(entry, "behavior"));
    }
    step->behavior = (MatchBehavior)behavior;
    step->inverts = record_flag(entry, "invert");
    return pattern_compile(&step->pattern, source, *literal, error);
}

static bool read_step(Splitter *splitter, const json_t *entry, Error *error)
{
    const char *type = record_text(entry, "type");
    SplitStep *step = &splitter->steps[splitter->count++];
    if (text_equal(type, "ByteLevel")) {
        splitter->has_byte_level = true;
        step->adds_space = record_flag(entry, "add_prefix_space");
        return json_is_false(json_object_get(entry, "use_regex")) ||
               pattern_compile(&step->pattern, PATTERN_GPT2, false, error);
    }
    if (text_equal(type, "Digits")) {
        bool is_individual = record_flag(entry, "individual_digits");
        return pattern_compile(&step->pattern, is_individual ? PATTERN_DIGIT : PATTERN_DIGITS,
                               false, error);
    }
    if (text_equal(type, "Split")) {
        return read_split(step, entry, error) || error_within(error, "the pre-tokenizer Split");
    }
    return error_input(
        error, "the pre-tokenizer '%.60s' is not supported, only ByteLevel, Split and Digits",
        type);
}

static bool read_steps(Splitter *splitter, const json_t *entry, Error *error)
{
    if (text_equal(record_text(entry, "type"), "Sequence")) {
        const json_t *entries = json_object_get(entry, "pretokenizers");
        for (size_t i = 0; i < json_array_size(entries); i++) {
            if (!read_steps(splitter, json_array_get(entries, i), error)) {
                return false;
            }
        }
        return true;
    }
    if (splitter->has_byte_level) {
        return error_input(error, "the pre-tokenizer '%.60s' is not supported after ByteLevel",
                           record_text(entry, "type"));
    }
    if (splitter->count == MAX_SPLIT_STEPS) {
        return error_input(error, "it has more than %d pre-tokenizers", MAX_SPLIT_STEPS);
    }
    return read_step(splitter, entry, error);
}

bool splitter_read(Splitter *splitter, const json_t *pre_tokenizer, Error *error)
{
    *splitter = (Splitter){0};
    if (json_is_object(pre_tokenizer) && !read_steps(splitter, pre_tokenizer, error)) {
        return false;
    }
    return splitter->has_byte_level ||
           error_input(error, "BPE without the pre-tokenizer ByteLevel is not supported");
}

void splitter_free(Splitter *splitter)
{
    for (int i = 0; i < splitter->count; i++) {
        pattern_free(&splitter->steps[i].pattern);
    }
    *splitter = (Splitter){0};
}

bool splitter_has_breaks(const Splitter *splitter)
{
    bool finds_words = false;
    for (const SplitStep *step = splitter->steps; step < splitter->steps + splitter->count;
         step++) {
        bool keeps_matches_apart =
            step->behavior == MATCH_ISOLATED || (step->behavior == MATCH_REMOVED && step->inverts);
        if (step->pattern.code &&
            (step->pattern.kind == PATTERN_IS_UNKNOWN || !keeps_matches_apart)) {
            return false;
        }
        finds_words = finds_words || step->pattern.kind == PATTERN_FINDS_WORDS;
    }
    return finds_words;
}

static bool is_plain_letter_or_digit(int32_t code)
{
    return (code < FIRST_BEYOND_ASCII && code != '_' && character_is_word(code)) ||
           (code >= FIRST_IDEOGRAPH && code <= LAST_IDEOGRAPH) ||
           (code >= FIRST_HIRAGANA && code <= LAST_HIRAGANA);
}

bool splitter_breaks_between(const Splitter *splitter, int32_t before, int32_t after)
{
    if (after == ' ') {
        return before != NO_CHARACTER && !character_is_space(before);
    }
    bool is_stop = after == '\r' || after == '\n' || after == ',' || after == '.' ||
                   after == IDEOGRAPHIC_FULL_STOP;
    return is_stop && is_plain_letter_or_digit(before) &&
           !splitter->steps[splitter->count - 1].adds_space;
}

/* A step's way through a piece, which is matches and the gaps between them. */
typedef struct {
    Splitting *splitting;
    int step;
    TextSpan text;
    Range held; /* what the next stretch may yet join */
    bool holds_match;
} Walk;

static bool split(Splitting *splitting, int step, TextSpan text, Error *error);

static bool pass_on(Walk *walk, Error *error)
{
    const SplitStep *step = &walk->splitting->splitter->steps[walk->step];
    TextSpan piece = span_between(walk->text, (size_t)walk->held.begin, (size_t)walk->held.end);
    return (walk->holds_match && step->behavior == MATCH_REMOVED) ||
           split(walk->splitting, walk->step + 1, piece, error);
}

static bool joins(MatchBehavior behavior, bool follows_match, bool is_match)
{
    switch (behavior) {
    case MATCH_MERGED_WITH_PREVIOUS:
        return is_match && !follows_match;
    case MATCH_MERGED_WITH_NEXT:
        return follows_match && !is_match;
    case MATCH_CONTIGUOUS:
        return is_match == follows_match;
    default:
        return false;
    }
}

/* Takes the stretch from the end of the last to `end`. */
static bool walk_to(Walk *walk, int64_t end, bool is_match, Error *error)
{
    const SplitStep *step = &walk->splitting->splitter->steps[walk->step];
    is_match = is_match != step->inverts;
    if (!joins(step->behavior, walk->holds_match, is_match)) {
        if (!pass_on(walk, error)) {
            return false;
        }
        walk->held.begin = walk->held.end;
    }
    walk->held.end = end;
    walk->holds_match = is_match;
    return true;
}

static bool walk_gap(Walk *walk, int64_t end, Error *error)
{
    return end == walk->held.end || walk_to(walk, end, false, error);
}

static bool walk_matches(Walk *walk, Error *error)
{
    Splitting *splitting = walk->splitting;
    const Pattern *pattern = &splitting->splitter->steps[walk->step].pattern;
    int64_t last_end = NO_MATCH;
    for (size_t offset = 0; offset < walk->text.size;) {
        Range match;
        if (!matcher_find(&splitting->matcher, pattern, walk->text, offset, &match, error)) {
            return false;
        }
        if (match.end == NO_MATCH) {
            break;
        }
        if (match.end == last_end) { /* an empty match does not count just after another */
            offset += (size_t)larger(1, (int64_t)character_at(walk->text, offset).size);
            continue;
        }
        if (!walk_gap(walk, match.begin, error) || !walk_to(walk, match.end, true, error)) {
            return false;
        }
        last_end = match.end;
        offset = (size_t)match.end;
    }
    return walk_gap(walk, (int64_t)walk->text.size, error) && pass_on(walk, error);
}

static bool split(Splitting *splitting, int step, TextSpan text, Error *error)
{
    if (text.size == 0) {
        return true;
    }
    if (step == splitting->splitter->count) {
        return splitting->take(splitting->sink, text, error);
    }
    if (splitting->splitter->steps[step].adds_space && text.bytes[0] != ' ') {
        splitting->spaced.size = 0;
        buffer_add_text(&splitting->spaced, " ");
        buffer_add(&splitting->spaced, text);
        text = buffer_span(&splitting->spaced);
    }
    if (!splitting->splitter->steps[step].pattern.code) {
        return split(splitting, step + 1, text, error);
    }
    return walk_matches(&(Walk){.splitting = splitting, .step = step, .text = text}, error);
}

bool splitting_run(Splitting *splitting, TextSpan text, Error *error)
{
    return split(splitting, 0, text, error);
}
