/* A language model for a few tokens at a time, which follow the step's `cached_tokens`.
 *
 * It is derived node by node, by each op's decoding rule, and shares the model's parameters and
 * layers. What an op needs of earlier tokens, it keeps in a *cache*: an input of the graph that
 * steps update. The caches come first among the inputs, so they lie in the same place for any
 * number of tokens. */
#ifndef GRAPH_DECODING_H
#define GRAPH_DECODING_H

#include "graph/model.h"

struct Decoding {
    /* What the caller sets. */
    int tokens;
    int cache_rows;  /* at least the cached tokens and a step's own together */
    bool only_fills; /* it ends with its last cache, and so has no output layer */

    Model model; /* of which only the graph is its own */
    const Value *ids;
};

/* False if some op cannot be decoded. The source must outlive it. Free it either way. */
bool decoding_derive(Decoding *decoding, const Model *source);
void decoding_free(Decoding *decoding);

/* For decoding rules: fp32 (heads, cache_rows, width). */
const Value *decoding_add_cache(Decoding *decoding, int heads, int width);

#endif
