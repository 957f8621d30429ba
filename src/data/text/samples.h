/* From a part's tokens to its samples. */
#ifndef DATA_TEXT_SAMPLES_H
#define DATA_TEXT_SAMPLES_H

#include "data/text/store.h"

typedef struct {
    Part part;
    TextFiles files;
    TokenStore store;
} TextPart;

/* The context that would hold each of its documents whole. */
int64_t text_part_longest(const TextPart *part);

/* Fills in the dataset's part, for the context of its task, and reports on it. `read_tokens` is how
 * many the model reads in all of those samples, without padding. */
bool text_part_make_samples(Loader *loader, const TextPart *part, double *read_tokens);

#endif
