/* The functions that are applied element by element, and the ways of folding an axis. */
#ifndef BASE_ELEMENTWISE_H
#define BASE_ELEMENTWISE_H

#include "base/numbers.h"

/* Functions of one number x, as PyTorch defines them and their gradients. Some have parameters, a
 * and b, which the comments name in that order. */
typedef enum {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_TANH,
    ACTIVATION_SIGMOID,
    ACTIVATION_GELU, /* the exact form, with erf */
    ACTIVATION_GELU_TANH,
    ACTIVATION_SILU,
    ACTIVATION_MISH,
    ACTIVATION_HARDSWISH,
    ACTIVATION_HARDSIGMOID,
    ACTIVATION_HARDTANH,   /* low, high; no gradient passes at a bound */
    ACTIVATION_CLAMP,      /* low, high, which may be infinite; the gradient passes at a bound */
    ACTIVATION_LEAKY_RELU, /* the slope below zero */
    ACTIVATION_ELU,        /* alpha */
    ACTIVATION_SELU,
    ACTIVATION_CELU,     /* alpha */
    ACTIVATION_SOFTPLUS, /* beta, threshold */
    ACTIVATION_SOFTSIGN,
    ACTIVATION_LOG_SIGMOID,
    ACTIVATION_HARDSHRINK, /* lambda */
    ACTIVATION_SOFTSHRINK, /* lambda */
    ACTIVATION_TANHSHRINK,
    ACTIVATION_THRESHOLD, /* threshold, value */
    ACTIVATION_EXP,
    ACTIVATION_EXPM1,
    ACTIVATION_LOG,
    ACTIVATION_LOG1P,
    ACTIVATION_SQRT,
    ACTIVATION_RSQRT,
    ACTIVATION_RECIPROCAL,
    ACTIVATION_ABS,
    ACTIVATION_SIGN,
    ACTIVATION_SIN,
    ACTIVATION_COS,
    ACTIVATION_TAN,
    ACTIVATION_ATAN,
    ACTIVATION_ERF,
    ACTIVATION_FLOOR,
    ACTIVATION_CEIL,
    ACTIVATION_ROUND, /* halves go to the even neighbour */
    ACTIVATION_TRUNC,
    ACTIVATION_POWER,  /* the exponent */
    ACTIVATION_AFFINE, /* a x + b */
    ACTIVATION_COUNT,
} Activation;

/* An activation with its parameters. */
typedef struct {
    Activation kind;
    float a;
    float b;
} Curve;

/* Functions of up to three numbers: a, b and c. */
typedef enum {
    FUNCTION_COPY,
    FUNCTION_ADD,
    FUNCTION_SUBTRACT,
    FUNCTION_MULTIPLY,
    FUNCTION_DIVIDE,
    FUNCTION_POWER,
    FUNCTION_MAXIMUM, /* a NaN wins; equals share the gradient */
    FUNCTION_MINIMUM,
    FUNCTION_REMAINDER, /* with the sign of b */
    FUNCTION_EQUAL,     /* these four give 0 or 1 */
    FUNCTION_NOT_EQUAL,
    FUNCTION_LESS,
    FUNCTION_LESS_EQUAL,
    FUNCTION_WHERE,    /* b where a is not 0, and else c */
    FUNCTION_DETACH,   /* a copy through which no gradient passes */
    FUNCTION_ACTIVATE, /* a Curve, of a */
    FUNCTION_PRELU,    /* a where it is above 0, and else a times b */
    FUNCTION_COUNT,
} Function;

/* A NaN is both the largest and the smallest. */
typedef enum {
    REDUCTION_SUM,
    REDUCTION_MEAN,
    REDUCTION_MAX, /* equals share the gradient */
    REDUCTION_MIN,
    REDUCTION_FIRST_MAX, /* the first of equals takes it */
    REDUCTION_FIRST_MIN,
    REDUCTION_ARGMAX, /* the place of that first one */
    REDUCTION_ARGMIN,
    REDUCTION_CUMSUM, /* running totals, so that the axis stays */
    REDUCTION_COUNT,
} Reduction;

/* Whether it looks for an extreme. */
PORTABLE bool reduction_selects(Reduction reduction)
{
    return reduction >= REDUCTION_MAX && reduction <= REDUCTION_ARGMIN;
}

PORTABLE bool reduction_shares(Reduction reduction)
{
    return reduction == REDUCTION_MAX || reduction == REDUCTION_MIN;
}

PORTABLE bool reduction_gives_places(Reduction reduction)
{
    return reduction == REDUCTION_ARGMAX || reduction == REDUCTION_ARGMIN;
}

/* The factor that makes its extreme the largest. */
PORTABLE float reduction_sign(Reduction reduction)
{
    bool is_least = reduction == REDUCTION_MIN || reduction == REDUCTION_FIRST_MIN ||
                    reduction == REDUCTION_ARGMIN;
    return is_least ? -1.0f : 1.0f;
}

typedef enum {
    DISTRIBUTION_UNIFORM, /* in [0, 1) */
    DISTRIBUTION_NORMAL,  /* standard */
} Distribution;

#endif
