/* Fuzzing what language models read. `folder` is the fuzzer's own. */
#ifndef TESTS_FUZZ_LANGUAGE_H
#define TESTS_FUZZ_LANGUAGE_H

#include "text/tokenizer.h"

/* Opens the tokenizer in published/, and encodes a text and a conversation with it. */
void language_try_tokenizer(const char *folder);

/* Encodes the text with each tokenizer in kinds/. */
void language_try_text(const char *folder, TextSpan text);

/* Builds and compiles the model of the config.json in published/. */
void language_try_config(const char *folder);

/* Loads a text or documents with a tokenizer that has a layout for conversations. */
void language_try_dataset(const char *folder, const char *path);

#endif
