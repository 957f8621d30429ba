/* Turns tokens' bytes into text that is only text.
 *
 * A character that is split between tokens is joined. Bytes that are not UTF-8, control characters
 * but for line feeds and tabs, and characters that change the direction of writing each become
 * U+FFFD. Carriage returns are dropped, so that CRLF is a plain line break. */
#ifndef GENERATE_TRANSCRIPT_H
#define GENERATE_TRANSCRIPT_H

#include "text/tokenizer.h"

/* It starts zeroed. */
typedef struct {
    uint8_t bytes[4]; /* of a character that is not complete yet */
    int count;
} Transcript;

/* The text that these bytes complete, which may be "". The caller frees it. */
char *transcript_add(Transcript *transcript, TextSpan span);

/* What stands for a character that was never completed, or "". */
const char *transcript_finish(Transcript *transcript);

#endif
