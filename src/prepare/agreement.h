/* Compares what a device computed with what it should have, value by value, so that one wrong tile
 * is not lost in a large tensor. */
#ifndef PREPARE_AGREEMENT_H
#define PREPARE_AGREEMENT_H

#include "program/program.h"

/* The value that came nearest to its limit, or went furthest past it. */
typedef struct {
    double strain;    /* its error over its limit */
    double tolerance; /* of its yardstick */
    Phrase account;

    /* For its owner to set, before comparing. */
    double scale;    /* that the values found from then on have been multiplied by; 0 means 1 */
    bool is_in_fp16; /* so a value beyond that range may have overflowed, or been held within it */
} Agreement;

static inline bool agreement_holds(const Agreement *agreement)
{
    return agreement->strain <= 1;
}

/* A value may be off by `tolerance` times the sum of its own size and `typical`. */
typedef struct {
    const char *name;
    double tolerance;
    double typical;
} Yardstick;

/* The nearest value towards zero that the precision holds exactly. */
float agreement_round(float value, Precision precision);

double root_mean_square(const double *values, int64_t count);

/* `positions` are those of these values in their tensor. A wanted value that is not finite
 * agrees with anything. */
void agreement_compare(Agreement *agreement, Yardstick yardstick, const float *found,
                       const double *wanted, Range positions);

#endif
