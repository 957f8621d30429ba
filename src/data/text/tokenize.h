/* From files to tokens, on all cores and a batch of text at a time. */
#ifndef DATA_TEXT_TOKENIZE_H
#define DATA_TEXT_TOKENIZE_H

#include "data/text/store.h"

/* The tokenizer's end token, if it has one, goes between files. */
Tokenize tokenize_running_text;

/* A malformed document is refused with its file and line. */
Tokenize tokenize_documents;

#endif
