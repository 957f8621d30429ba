/* Continues a prompt with a language model's weights as they stand on an engine's device. */
#ifndef GENERATE_GENERATOR_H
#define GENERATE_GENERATOR_H

#include "text/tokenizer.h"
#include "train/engine.h"

typedef struct {
    double temperature; /* 0 takes the likeliest token */
    int top_k;          /* 0 for all */
    double top_p;       /* 1 for all */
    uint32_t seed;
} Sampling;

typedef struct Generator Generator;

/* For continuations of up to so many tokens, the prompt's included; past the model's own limit it
 * goes on from the latest. The engine must be loaded, and must outlive it. */
Generator *generator_open(Engine *engine, int64_t tokens, Error *error);
void generator_close(Generator *generator);

/* Begins a continuation of at least one token. The engine must have no step in flight and no
 * outcome waiting, and may run nothing else until the continuation is abandoned. Its state,
 * position and random numbers stay as they are. */
bool generator_begin(Generator *generator, const Tokens *prompt, Sampling sampling, Error *error);

/* Draws the next token, which is one of the first `vocabulary`. */
bool generator_next(Generator *generator, int32_t vocabulary, int32_t *id, Error *error);

#endif
