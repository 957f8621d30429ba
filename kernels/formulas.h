/* The arithmetic of the functions in base/elementwise.h, for the CPU's vectors and a GPU's numbers
 * alike. A NaN passes through wherever it does in PyTorch.
 *
 * Whoever includes this has defined the type Real; FORMULA, which goes before a function; splat(),
 * choose(), at_least(), at_most() and gated(), as cpu/vector.h has them; and the real_ functions.
 */
#ifndef KERNELS_FORMULAS_H
#define KERNELS_FORMULAS_H

#include "base/sweep.h"

#include <math.h>

#define SELU_ALPHA 1.67326324f
#define SELU_SCALE 1.05070099f
#define GELU_LINEAR 1.59576912f /* 2 sqrt(2 / pi) */
#define GELU_CUBIC (0.044715f * GELU_LINEAR)
#define TWO_BY_ROOT_PI 1.12837917f
#define MOST_SQUARED_POWER 64

#define ZERO splat(0)
#define ONE splat(1)

FORMULA Real within(Real x, float low, float high)
{
    return at_most(at_least(x, low), high);
}

FORMULA Real squared(Real x)
{
    return x * x;
}

FORMULA Real sign_of(Real x)
{
    return choose(x > 0, ONE, choose(x < 0, -ONE, ZERO));
}

FORMULA Real softplus_of(Real x)
{
    return at_least(x, 0) + real_log1p_unit(real_exp(-real_abs(x)));
}

/* (1 + tanh(u)) / 2 is the sigmoid of 2 u. */
FORMULA Real gelu_gate(Real x)
{
    return real_sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x));
}

/* The slope of x times a sigmoid, given that and the slope of its argument. */
FORMULA Real gated_slope(Real x, Real gate, Real inner_slope)
{
    return gate + x * gate * (1 - gate) * inner_slope;
}

/* tanh(softplus(x)), which is 1 in fp32 long before the square would overflow. */
FORMULA Real mish_gate(Real x)
{
    Real power = real_exp(at_most(x, 20));
    Real grown = power * (power + 2);
    return grown / (grown + 2);
}

FORMULA Real mish_slope(Real x)
{
    Real gate = mish_gate(x);
    return gate + x * (1 - gate * gate) * real_sigmoid(x);
}

/* Small whole exponents go by squaring, which is quick and keeps whole numbers exact. */
FORMULA Real power_of(Real x, float exponent)
{
    if (fabsf(exponent) == 0.5f) {
        return exponent > 0 ? real_sqrt(x) : 1 / real_sqrt(x);
    }
    if (!(fabsf(exponent) <= MOST_SQUARED_POWER)) {
        return real_pow(x, splat(exponent));
    }
    if (exponent != (float)(int)exponent) {
        return real_exp(exponent * real_log(x));
    }
    Real power = ONE;
    for (int bits = (int)fabsf(exponent); bits > 0; bits /= 2) {
        power = bits % 2 ? power * x : power;
        x = x * x;
    }
    return exponent < 0 ? 1 / power : power;
}

/* Each row: the kind, its value, and the gradient g taken back through it. They are in terms of the
 * input x and the parameters a and b; or of the output y, where op_activation_kept() is that. */
/* clang-format off */
#define EACH_CURVE(DO)                                                                             \
    DO(RELU, at_least(x, 0), gated(g, y))                                                          \
    DO(TANH, real_tanh(x), g * (1 - y * y))                                                        \
    DO(SIGMOID, real_sigmoid(x), g * y * (1 - y))                                                  \
    DO(GELU, x * real_normal_share(x), g * (real_normal_share(x) + x * real_normal_density(x)))    \
    DO(GELU_TANH, x * gelu_gate(x),                                                                \
       g * gated_slope(x, gelu_gate(x), GELU_LINEAR + 3 * GELU_CUBIC * x * x))                     \
    DO(SILU, x * real_sigmoid(x), g * gated_slope(x, real_sigmoid(x), ONE))                        \
    DO(MISH, x * mish_gate(x), g * mish_slope(x))                                                  \
    DO(HARDSWISH, x * within(x * (1.0f / 6) + 0.5f, 0, 1),                                         \
       choose(x <= -3, ZERO, choose(x < 3, g * (x * (1.0f / 3) + 0.5f), g)))                       \
    DO(HARDSIGMOID, within(x * (1.0f / 6) + 0.5f, 0, 1),                                           \
       choose(real_abs(x) < 3, g * (1.0f / 6), ZERO))                                              \
    DO(HARDTANH, within(x, a, b), choose((x <= a) | (x >= b), ZERO, g))                            \
    DO(CLAMP, within(x, a, b), choose((x >= a) & (x <= b), g, ZERO))                               \
    DO(LEAKY_RELU, choose(x > 0, x, a * x), choose(x > 0, g, a * g))                               \
    DO(ELU, choose(x > 0, x, a * real_expm1(x)), choose(x > 0, g, g * a * real_exp(x)))            \
    DO(SELU, SELU_SCALE * choose(x > 0, x, SELU_ALPHA * real_expm1(x)),                            \
       SELU_SCALE * choose(x > 0, g, g * SELU_ALPHA * real_exp(x)))                                \
    DO(CELU, choose(x > 0, x, a * real_expm1(x / a)), choose(x > 0, g, g * real_exp(x / a)))       \
    DO(SOFTPLUS, choose(a * x > b, x, softplus_of(a * x) / a),                                     \
       choose(a * x > b, g, g * real_sigmoid(a * x)))                                              \
    DO(SOFTSIGN, x / (1 + real_abs(x)), g / squared(1 + real_abs(x)))                              \
    DO(LOG_SIGMOID, -softplus_of(-x), g * real_sigmoid(-x))                                        \
    DO(HARDSHRINK, choose(real_abs(x) <= a, ZERO, x), choose(real_abs(x) <= a, ZERO, g))           \
    DO(SOFTSHRINK, x - within(x, -a, a), choose(real_abs(x) <= a, ZERO, g))                        \
    DO(TANHSHRINK, x - real_tanh(x), g * squared(real_tanh(x)))                                    \
    DO(THRESHOLD, choose(x <= a, splat(b), x), choose(x <= a, ZERO, g))                            \
    DO(EXP, real_exp(x), g * y)                                                                    \
    DO(EXPM1, real_expm1(x), g * real_exp(x))                                                      \
    DO(LOG, real_log(x), g / x)                                                                    \
    DO(LOG1P, real_log1p(x), g / (1 + x))                                                          \
    DO(SQRT, real_sqrt(x), g / (y + y))                                                            \
    DO(RSQRT, 1 / real_sqrt(x), -0.5f * g * y * y * y)                                             \
    DO(RECIPROCAL, 1 / x, -g * y * y)                                                              \
    DO(ABS, real_abs(x), g * sign_of(x))                                                           \
    DO(SIGN, sign_of(x), ZERO)                                                                     \
    DO(SIN, real_sin(x), g * real_cos(x))                                                          \
    DO(COS, real_cos(x), -g * real_sin(x))                                                         \
    DO(TAN, real_sin(x) / real_cos(x), g * (1 + y * y))                                            \
    DO(ATAN, real_atan(x), g / (1 + x * x))                                                        \
    DO(ERF, real_erf(x), g * TWO_BY_ROOT_PI * real_exp(-x * x))                                    \
    DO(FLOOR, real_floor(x), ZERO)                                                                 \
    DO(CEIL, -real_floor(-x), ZERO)                                                                \
    DO(ROUND, real_round(x), ZERO)                                                                 \
    DO(TRUNC, choose(x < 0, -real_floor(-x), real_floor(x)), ZERO)                                 \
    DO(POWER, power_of(x, a), a == 0 ? ZERO : g * a * power_of(x, a - 1))                          \
    DO(AFFINE, a * x + b, a * g)
/* clang-format on */

#define VALUE_CASE(KIND, value, gradient)                                                          \
    case ACTIVATION_##KIND:                                                                        \
        return (value);
#define GRADIENT_CASE(KIND, value, gradient)                                                       \
    case ACTIVATION_##KIND:                                                                        \
        return (gradient);

/* NOLINTBEGIN(bugprone-branch-clone) */

/* These two leave nothing of their switch where the kind is a constant. */
FORMULA Real curve_at(const Curve curve, Real x)
{
    const float a = curve.a;
    const float b = curve.b;
    switch (curve.kind) {
        EACH_CURVE(VALUE_CASE)
    default:
        return x;
    }
}

FORMULA Real curve_gradient(const Curve curve, Real g, Real kept)
{
    const float a = curve.a;
    const float b = curve.b;
    const Real x = kept;
    const Real y = kept;
    switch (curve.kind) {
        EACH_CURVE(GRADIENT_CASE)
    default:
        return g;
    }
}

/* NOLINTEND(bugprone-branch-clone) */

FORMULA Real modulo(Real a, Real b)
{
    Real rest = real_fmod(a, b);
    return choose(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest);
}

FORMULA Real is_number(Real x)
{
    return choose(real_abs(x) >= 0, ONE, ZERO);
}

/* Each row: a sweep's formula, and its value in terms of a, b and c. The first list is of those
 * that are commonly run on large tensors. */
/* clang-format off */
#define EACH_COMMON_FORMULA(DO)                                                                    \
    DO(FUNCTION_COPY, a)                                                                           \
    DO(FUNCTION_ADD, a + b)                                                                        \
    DO(FUNCTION_SUBTRACT, a - b)                                                                   \
    DO(FUNCTION_MULTIPLY, a * b)                                                                   \
    DO(FUNCTION_DIVIDE, a / b)                                                                     \
    DO(FUNCTION_WHERE, choose(a != 0, b, c))                                                       \
    DO(FUNCTION_MAXIMUM, choose((a > b) | (is_number(a) == 0), a, b))                              \
    DO(FUNCTION_MINIMUM, choose((a < b) | (is_number(a) == 0), a, b))                              \
    DO(FUNCTION_PRELU, choose(a > 0, a, a * b))                                                    \
    DO(GRADIENT_OF_PRELU, choose(a > 0, c, c * b))                                                 \
    DO(GRADIENT_OF_LEAK, choose(a > 0, ZERO, c * a))                                               \
    DO(GRADIENT_OF_DIVISOR, -c * (a / b / b))                                                      \
    DO(GRADIENT_OF_LARGER, choose(a < b, ZERO, choose(a == b, 0.5f * c, c)))

#define EACH_RARE_FORMULA(DO)                                                                      \
    DO(FUNCTION_EQUAL, choose(a == b, ONE, ZERO))                                                  \
    DO(FUNCTION_NOT_EQUAL, choose(a != b, ONE, ZERO))                                              \
    DO(FUNCTION_LESS, choose(a < b, ONE, ZERO))                                                    \
    DO(FUNCTION_LESS_EQUAL, choose(a <= b, ONE, ZERO))                                             \
    DO(FUNCTION_POWER, real_pow(a, b))                                                             \
    DO(FUNCTION_REMAINDER, modulo(a, b))                                                           \
    DO(FUNCTION_ACTIVATE, curve_at(curve, a))                                                      \
    DO(GRADIENT_OF_BASE, choose(b == 0, ZERO, c * b * real_pow(a, b - 1)))                         \
    DO(GRADIENT_OF_EXPONENT, choose((a == 0) & (b >= 0), ZERO, c * real_pow(a, b) * real_log(a)))  \
    DO(GRADIENT_OF_MODULUS, -c * real_floor(a / b))                                                \
    DO(GRADIENT_BY_INPUT, curve_gradient(curve, c, a))                                             \
    DO(GRADIENT_BY_OUTPUT, curve_gradient(curve, c, curve_at(curve, a)))
/* clang-format on */

#define FORMULA_CASE(NAME, value)                                                                  \
    case NAME:                                                                                     \
        return (value);

FORMULA Real common_formula(const int formula, Real a, Real b, Real c)
{
    switch (formula) {
        EACH_COMMON_FORMULA(FORMULA_CASE)
    default:
        return a;
    }
}

FORMULA Real any_formula(const int formula, const Curve curve, Real a, Real b, Real c)
{
    switch (formula) {
        EACH_RARE_FORMULA(FORMULA_CASE)
    default:
        return common_formula(formula, a, b, c);
    }
}

#undef ZERO
#undef ONE

#endif
