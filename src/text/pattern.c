#include "text/pattern.h"

#include "base/text.h"

#include <ctype.h>

enum {
    MAX_PATTERN_BYTES = 4096,
    MAX_REPEATS = 100, /* in braces */
    STEPS_FOR_A_BYTE = 256,
    STEPS_FOR_A_TEXT = 100000,
    LONGEST_CATEGORY = 2, /* letters, as in Lu */
};

/* Unicode's White_Space and the rest, as they stand within brackets. PCRE2's \s has one more. */
#define SPACES                                                                                     \
    "\\x{9}-\\x{d}\\x{20}\\x{85}\\x{a0}\\x{1680}\\x{2000}-\\x{200a}\\x{2028}\\x{2029}\\x{202f}"    \
    "\\x{205f}\\x{3000}-\\x{3000}"
#define NOT_SPACES                                                                                 \
    "\\x{0}-\\x{8}\\x{e}-\\x{1f}\\x{21}-\\x{84}\\x{86}-\\x{9f}\\x{a1}-\\x{167f}\\x{1681}-\\x{"     \
    "1fff}"                                                                                        \
    "\\x{200b}-\\x{2027}\\x{202a}-\\x{202e}\\x{2030}-\\x{205e}\\x{2060}-\\x{2fff}"                 \
    "\\x{3001}-\\x{10ffff}"

#define WORDS_WITH(digits)                                                                         \
    "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits                           \
    "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* These take time in proportion to the text. */
static const struct {
    const char *source;
    PatternKind kind;
} known_patterns[] = {
    {PATTERN_GPT2, PATTERN_FINDS_WORDS},
    {WORDS_WITH("\\p{N}{1,3}"), PATTERN_FINDS_WORDS}, /* Llama 3's */
    {WORDS_WITH("\\p{N}"), PATTERN_FINDS_WORDS},      /* Qwen2's */
    {PATTERN_DIGIT, PATTERN_FINDS_DIGITS},
    {PATTERN_DIGITS, PATTERN_FINDS_DIGITS},
};

static PatternKind kind_of(const char *source)
{
    for (int i = 0; i < COUNT_OF(known_patterns); i++) {
        if (text_equal(known_patterns[i].source, source)) {
            return known_patterns[i].kind;
        }
    }
    return PATTERN_IS_UNKNOWN;
}

/* Each of these gives the size of what the text starts with, or 0 if the two dialects differ. */

static size_t escape_size(const char *text)
{
    if (text[1] == 'p' || text[1] == 'P' || text[1] == 'x') {
        size_t size = strcspn(text, "}") + 1;
        bool is_braced = text[2] == '{' && text[size - 1] == '}';
        return is_braced && (text[1] == 'x' || size <= strlen("\\p{}") + LONGEST_CATEGORY) ? size
                                                                                           : 0;
    }
    return text[1] && (strchr("dDrntf", text[1]) || !isalnum((uint8_t)text[1])) ? 2 : 0;
}

static size_t group_size(const char *text)
{
    static const char *const openings[] = {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"};
    for (int i = 0; i < COUNT_OF(openings); i++) {
        if (text_starts_with(text, openings[i])) {
            return strlen(openings[i]);
        }
    }
    return text[1] == '?' || text[1] == '*' ? 0 : 1;
}

static size_t repeat_size(const char *text)
{
    if (!isdigit((uint8_t)text[1])) {
        return text[1] == ',' || text[1] == ' ' ? 0 : 1;
    }
    char *end = NULL;
    long least = strtol(text + 1, &end, 10);
    long most = least;
    bool is_exact = *end != ',';
    if (!is_exact && isdigit((uint8_t) * ++end)) {
        most = strtol(end, &end, 10);
    }
    bool is_plain = *end == '}' && end[1] != '+' && !(is_exact && end[1] == '?');
    return is_plain && larger(least, most) <= MAX_REPEATS ? (size_t)(end + 1 - text) : 0;
}

static size_t item_size(const char *text, bool is_in_brackets)
{
    if (*text == '\\') {
        return escape_size(text);
    }
    if (is_in_brackets) {
        return *text == '[' || text_starts_with(text, "&&") ? 0 : 1;
    }
    switch (*text) {
    case '(':
        return group_size(text);
    case '{':
        return repeat_size(text);
    case '[':
        return text[1 + (text[1] == '^')] == ']' ? 0 : 1;
    default:
        return 1;
    }
}

static const char *spell_spaces(bool is_negated, bool is_in_brackets)
{
    if (is_in_brackets) {
        return is_negated ? NOT_SPACES : SPACES;
    }
    return is_negated ? "[^" SPACES "]" : "[" SPACES "]";
}

static bool translate(const char *source, TextBuffer *result, Error *error)
{
    bool is_in_brackets = false;
    for (size_t size = 0; *source; source += size) {
        if (text_starts_with(source, "\\s") || text_starts_with(source, "\\S")) {
            buffer_add_text(result, spell_spaces(source[1] == 'S', is_in_brackets));
            size = 2;
            continue;
        }
        size = item_size(source, is_in_brackets);
        if (size == 0) {
            return error_input(error, "what its pattern has at '%.12s' is not supported", source);
        }
        is_in_brackets = is_in_brackets ? *source != ']' : *source == '[';
        buffer_add(result, (TextSpan){source, size});
    }
    return true;
}

static bool compile(Pattern *pattern, TextSpan source, uint32_t options, Error *error)
{
    int trouble = 0;
    size_t place = 0;
    if (pattern->kind == PATTERN_IS_UNKNOWN) {
        options |= PCRE2_AUTO_CALLOUT | PCRE2_NO_START_OPTIMIZE;
    }
    pattern->code = pcre2_compile((PCRE2_SPTR)source.bytes, source.size, options | PCRE2_UTF,
                                  &trouble, &place, NULL);
    if (!pattern->code) {
        Phrase cause;
        pcre2_get_error_message(trouble, (PCRE2_UCHAR *)cause.text, sizeof cause.text);
        return error_input(error, "its pattern is not valid: %s", cause.text);
    }
    pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE);
    return true;
}

bool pattern_compile(Pattern *pattern, const char *source, bool is_literal, Error *error)
{
    *pattern = (Pattern){.kind = is_literal ? PATTERN_IS_UNKNOWN : kind_of(source)};
    if (strlen(source) > MAX_PATTERN_BYTES) {
        return error_input(error, "its pattern is longer than %s bytes",
                           text_count(MAX_PATTERN_BYTES).text);
    }
    if (is_literal) {
        return compile(pattern, span_of(source), PCRE2_LITERAL, error);
    }
    TextBuffer translation = {0};
    bool is_compiled = translate(source, &translation, error) &&
                       compile(pattern, buffer_span(&translation),
                               PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NO_AUTO_CAPTURE, error);
    buffer_free(&translation);
    return is_compiled;
}

void pattern_free(Pattern *pattern)
{
    pcre2_code_free(pattern->code);
    *pattern = (Pattern){0};
}

/* PCRE2's own limit is for one match, and overlooks the text that a repeat runs through. */
static int count_step(pcre2_callout_block *step, void *listener)
{
    Matcher *matcher = listener;
    matcher->steps_left -= 1 + llabs((int64_t)step->current_position - (int64_t)matcher->place);
    matcher->place = step->current_position;
    return matcher->steps_left < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
}

void matcher_open(Matcher *matcher)
{
    *matcher = (Matcher){.match = pcre2_match_data_create(1, NULL),
                         .context = pcre2_match_context_create(NULL)};
    pcre2_set_match_limit(matcher->context, UINT32_MAX);
    pcre2_set_callout(matcher->context, count_step, matcher);
}

void matcher_close(Matcher *matcher)
{
    pcre2_match_data_free(matcher->match);
    pcre2_match_context_free(matcher->context);
}

void matcher_allow(Matcher *matcher, size_t bytes)
{
    matcher->steps_left = STEPS_FOR_A_TEXT + STEPS_FOR_A_BYTE * (int64_t)bytes;
}

bool matcher_find(Matcher *matcher, const Pattern *pattern, TextSpan text, size_t offset,
                  Range *match, Error *error)
{
    matcher->place = offset;
    int outcome = pcre2_match(pattern->code, (PCRE2_SPTR)text.bytes, text.size, offset,
                              PCRE2_NO_UTF_CHECK, matcher->match, matcher->context);
    const size_t *ends = pcre2_get_ovector_pointer(matcher->match);
    *match =
        outcome < 0 ? (Range){NO_MATCH, NO_MATCH} : (Range){(int64_t)ends[0], (int64_t)ends[1]};
    return outcome >= 0 || outcome == PCRE2_ERROR_NOMATCH ||
           error_input(error, "the tokenizer's pattern takes too many steps on this text");
}
