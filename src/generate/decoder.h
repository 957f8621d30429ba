/* Gives a language model's logits for the token that follows some others.
 *
 * A model whose ops can all be decoded keeps earlier tokens in its caches, and runs in fp32
 * straight from the weights. It takes a prompt in chunks, which stop short of the output layer, and
 * then one token at a time. Any other model runs its whole context for each token.
 *
 * Its programs are apart from the engine's, and share their arena. */
#ifndef GENERATE_DECODER_H
#define GENERATE_DECODER_H

#include "engine/engine.h"
#include "graph/decoding.h"

typedef struct {
    PreparedProgram prepared;
    const Value *ids;
    float *staged_ids;
    bool is_active;
    int64_t generation; /* the back end's, when it was activated */
} DecoderProgram;

typedef struct {
    Engine *engine;
    int window; /* the most tokens that it goes on from */
    bool has_caches;
    int cached; /* tokens */

    Decoding chunks;
    Decoding single;
    DecoderProgram filling;  /* of the chunks; unused if nothing is cached */
    DecoderProgram choosing; /* of a single token, or else of the whole context */
    Block outputs;
} Decoder;

/* The window may come out smaller than the one that is asked for. The decoder must not move. After
 * any failure, this one's included, it is only fit to be closed. */
bool decoder_open(Decoder *decoder, Engine *engine, int window, Error *error);
void decoder_close(Decoder *decoder);

/* Gets ready after anything else has run on the engine, and empties the caches. */
bool decoder_restart(Decoder *decoder, Error *error);

/* The logits hold until the next call. Since a restart, each call's ids must begin with the last
 * call's, and be more. NULL on failure. */
const float *decoder_logits(Decoder *decoder, const int32_t *ids, int count, Error *error);

#endif
