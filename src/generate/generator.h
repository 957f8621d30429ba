/* Continues a prompt with a language model's weights as they stand on an engine's device. */
#ifndef GENERATE_GENERATOR_H
#define GENERATE_GENERATOR_H

#include "engine/engine.h"
#include "generate/sampling.h"
#include "text/tokenizer.h"

typedef struct Generator Generator;

/* The most tokens that the model can go on from. */
int generator_window(const Job *job);

/* For continuations of up to so many tokens, the prompt's included; past its window it
 * goes on from the latest. The engine must be loaded, and must outlive it. */
Generator *generator_open(Engine *engine, int64_t tokens, Error *error);
void generator_close(Generator *generator);

/* Begins a continuation of at least one token. The engine must have no step in flight and no
 * outcome waiting, and may run nothing else until the continuation is abandoned. Its state,
 * position and random numbers stay as they are. */
bool generator_begin(Generator *generator, const Tokens *prompt, Sampling sampling, Error *error);

/* Draws the next token, which is one of the first `vocabulary`. Logits that are not finite give an
 * ERROR_INPUT, which like an ERROR_MEMORY leaves the engine as it was. */
bool generator_next(Generator *generator, int32_t vocabulary, int32_t *id, Error *error);

#endif
