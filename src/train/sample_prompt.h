/* What a dataset of text suggests as the prompt of a sample. */
#ifndef TRAIN_SAMPLE_PROMPT_H
#define TRAIN_SAMPLE_PROMPT_H

#include "data/dataset.h"

typedef struct {
    char *text;   /* to be freed; it is only text, as in generate/transcript.h */
    bool is_chat; /* the dataset holds conversations, so a prompt is a user's turn */
} SuggestedPrompt;

/* From the first sample that is held out, or else the first of all: what the user asks in it, its
 * prompt, or a few of its first words. */
SuggestedPrompt sample_prompt_suggest(const Dataset *dataset);

#endif
