/* Fuzzing the .pt2 reader. Random bytes would only fail the zip's checksum or JSON's syntax, so
 * here they are a list of choices: which calls to take from real exported models, and how to spoil
 * them.
 */
#ifndef TESTS_FUZZ_EXPORTED_H
#define TESTS_FUZZ_EXPORTED_H

#include "torch/torch.h"

typedef struct {
    const uint8_t *bytes;
    size_t count;
} Choices;

/* One of `count`; the first, once the bytes have run out. */
static inline size_t choose(Choices *choices, size_t count)
{
    size_t number = 0;
    for (size_t reach = 1; reach < count && choices->count > 0; reach *= 256, choices->count--) {
        number = number * 256 + *choices->bytes++;
    }
    return count > 0 ? number % count : 0;
}

/* The parts of a program that a .pt2 file holds. */
typedef struct {
    json_t *nodes;
    json_t *tensors; /* the shape of each, by name */
    json_t *inputs;  /* the signature's */
    json_t *outputs;
    json_t *weights;
} Excerpt;

/* ---- excerpts.c ---- */

/* Writes a .pt2 file of a few calls, taken from the models in a folder and then mutated. */
void excerpt_write(Choices *choices, const char *models, const char *path);
/* Any call of those models. */
json_t *excerpt_choose_call(Choices *choices);

/* ---- mutations.c ---- */

void excerpt_mutate(Excerpt *excerpt, Choices *choices);

/* ---- exported.c ---- */

/* Opens the model, builds it for a task, compiles it and, if it is small, trains it for a step. */
void exported_try(const char *path, Choices *choices);

#endif
