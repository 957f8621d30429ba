/* Draws a token from a language model's logits. */
#ifndef GENERATE_SAMPLING_H
#define GENERATE_SAMPLING_H

#include <stdint.h>

/* They apply in this order, as in transformers. */
typedef struct {
    double temperature; /* 0 takes the likeliest token */
    int top_k;          /* 0 for all */
    double top_p;       /* 1 for all */
    uint32_t seed;
} Sampling;

typedef struct {
    float weight;
    int32_t id;
} TokenChance;

/* The token for draw number `draw` of the seed's. `room` is for `count` items. Returns -1 if a
 * logit is NaN, or the greatest is not finite. */
int32_t sampling_draw(Sampling sampling, uint32_t draw, const float *logits, int32_t count,
                      TokenChance *room);

#endif
