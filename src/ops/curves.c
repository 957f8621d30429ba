#include "ops/curves.h"

#include "graph/rules.h"

#include <string.h>

#define SELU_ALPHA 1.6732632423543772
#define SELU_SCALE 1.0507009873554805
#define GELU_CUBIC 0.044715
#define SMOOTH INFINITY

static double squared(double x)
{
    return x * x;
}

static double within(double x, double low, double high)
{
    double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

static double nearer(double first, double second)
{
    return fabs(first) < fabs(second) ? first : second;
}

static double sign_of(double x)
{
    return (x > 0) - (x < 0);
}

static double normal_share(double x)
{
    return erfc(-x / M_SQRT2) / 2;
}

static double normal_density(double x)
{
    return exp(-x * x / 2) / sqrt(2 * M_PI);
}

static double gelu_tanh(double x)
{
    return tanh(sqrt(2 / M_PI) * (x + GELU_CUBIC * x * x * x));
}

static double gelu_tanh_slope(double x)
{
    double inner_slope = sqrt(2 / M_PI) * (1 + 3 * GELU_CUBIC * x * x);
    return (1 + gelu_tanh(x) + x * (1 - squared(gelu_tanh(x))) * inner_slope) / 2;
}

static double softplus(double x)
{
    return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

static double mish_slope(double x)
{
    double gate = tanh(softplus(x));
    return gate + x * (1 - gate * gate) * plain_sigmoid(x);
}

/* Each row: the kind, its name, what it keeps, its value, its slope and its margin. They are in
 * terms of the input x and the parameters a and b, or the output y where that is what is kept. */
/* clang-format off */
#define EACH_DEFINITION(DO)                                                                        \
    DO(RELU, relu, OUTPUT, x < 0 ? 0 : x, y > 0, x)                                                \
    DO(TANH, tanh, OUTPUT, tanh(x), 1 - y * y, SMOOTH)                                             \
    DO(SIGMOID, sigmoid, OUTPUT, plain_sigmoid(x), y * (1 - y), SMOOTH)                            \
    DO(GELU, gelu, INPUT, x * normal_share(x), normal_share(x) + x * normal_density(x), SMOOTH)    \
    DO(GELU_TANH, gelu_tanh, INPUT, x * (1 + gelu_tanh(x)) / 2, gelu_tanh_slope(x), SMOOTH)        \
    DO(SILU, silu, INPUT, x * plain_sigmoid(x),                                                    \
       plain_sigmoid(x) * (1 + x * plain_sigmoid(-x)), SMOOTH)                                     \
    DO(MISH, mish, INPUT, x * tanh(softplus(x)), mish_slope(x), SMOOTH)                            \
    DO(HARDSWISH, hardswish, INPUT, x * within(x + 3, 0, 6) / 6,                                   \
       fabs(x) < 3 ? x / 3 + 0.5 : x > 0, fabs(x) - 3)                                             \
    DO(HARDSIGMOID, hardsigmoid, INPUT, within(x + 3, 0, 6) / 6, (fabs(x) < 3) / 6.0, fabs(x) - 3) \
    DO(HARDTANH, hardtanh, INPUT, within(x, a, b), x > a && x < b, nearer(x - a, x - b))           \
    DO(CLAMP, clamp, INPUT, within(x, a, b), x >= a && x <= b, nearer(x - a, x - b))               \
    DO(LEAKY_RELU, leaky_relu, INPUT, x > 0 ? x : a * x, x > 0 ? 1 : a, x)                         \
    DO(ELU, elu, INPUT, x > 0 ? x : a * expm1(x), x > 0 ? 1 : a * exp(x), x)                       \
    DO(SELU, selu, INPUT, SELU_SCALE * (x > 0 ? x : SELU_ALPHA * expm1(x)),                        \
       SELU_SCALE * (x > 0 ? 1 : SELU_ALPHA * exp(x)), x)                                          \
    DO(CELU, celu, INPUT, x > 0 ? x : a * expm1(x / a), x > 0 ? 1 : exp(x / a), SMOOTH)            \
    DO(SOFTPLUS, softplus, INPUT, a * x > b ? x : softplus(a * x) / a,                             \
       a * x > b ? 1 : plain_sigmoid(a * x), x - b / a)                                            \
    DO(SOFTSIGN, softsign, INPUT, x / (1 + fabs(x)), 1 / squared(1 + fabs(x)), SMOOTH)             \
    DO(LOG_SIGMOID, log_sigmoid, INPUT, -softplus(-x), plain_sigmoid(-x), SMOOTH)                  \
    DO(HARDSHRINK, hardshrink, INPUT, fabs(x) <= a ? 0 : x, fabs(x) > a, fabs(x) - a)              \
    DO(SOFTSHRINK, softshrink, INPUT, x - within(x, -a, a), fabs(x) > a, fabs(x) - a)              \
    DO(TANHSHRINK, tanhshrink, INPUT, x - tanh(x), squared(tanh(x)), SMOOTH)                       \
    DO(THRESHOLD, threshold, INPUT, x <= a ? b : x, x > a, x - a)                                  \
    DO(EXP, exp, OUTPUT, exp(x), y, SMOOTH)                                                        \
    DO(EXPM1, expm1, INPUT, expm1(x), exp(x), SMOOTH)                                              \
    DO(LOG, log, INPUT, log(x), 1 / x, SMOOTH)                                                     \
    DO(LOG1P, log1p, INPUT, log1p(x), 1 / (1 + x), SMOOTH)                                         \
    DO(SQRT, sqrt, OUTPUT, sqrt(x), 0.5 / y, SMOOTH)                                               \
    DO(RSQRT, rsqrt, OUTPUT, 1 / sqrt(x), -y * y * y / 2, SMOOTH)                                  \
    DO(RECIPROCAL, reciprocal, OUTPUT, 1 / x, -y * y, SMOOTH)                                      \
    DO(ABS, abs, INPUT, fabs(x), sign_of(x), x)                                                    \
    DO(SIGN, sign, NOTHING, sign_of(x), 0, x)                                                      \
    DO(SIN, sin, INPUT, sin(x), cos(x), SMOOTH)                                                    \
    DO(COS, cos, INPUT, cos(x), -sin(x), SMOOTH)                                                   \
    DO(TAN, tan, OUTPUT, tan(x), 1 + y * y, SMOOTH)                                                \
    DO(ATAN, atan, INPUT, atan(x), 1 / (1 + x * x), SMOOTH)                                        \
    DO(ERF, erf, INPUT, erf(x), M_2_SQRTPI * exp(-x * x), SMOOTH)                                  \
    DO(FLOOR, floor, NOTHING, floor(x), 0, x - rint(x))                                            \
    DO(CEIL, ceil, NOTHING, ceil(x), 0, x - rint(x))                                               \
    DO(ROUND, round, NOTHING, rint(x), 0, x - floor(x) - 0.5)                                      \
    DO(TRUNC, trunc, NOTHING, trunc(x), 0, x - rint(x))                                            \
    DO(POWER, power, INPUT, pow(x, a), a == 0 ? 0 : a * pow(x, a - 1), SMOOTH)                     \
    DO(AFFINE, affine, OUTPUT, a * x + b, a, SMOOTH)
/* clang-format on */

#define NAME_ENTRY(KIND, name, ...) [ACTIVATION_##KIND] = #name,
#define KEPT_ENTRY(KIND, name, KEPT, ...) [ACTIVATION_##KIND] = KEEPS_##KEPT,
#define CASE_OF(KIND, formula)                                                                     \
    case ACTIVATION_##KIND:                                                                        \
        return (formula);
#define VALUE_CASE(KIND, name, KEPT, value, slope, margin) CASE_OF(KIND, value)
#define SLOPE_CASE(KIND, name, KEPT, value, slope, margin) CASE_OF(KIND, slope)
#define MARGIN_CASE(KIND, name, KEPT, value, slope, margin) CASE_OF(KIND, margin)

const char *curve_name(Activation kind)
{
    static const char *const names[ACTIVATION_COUNT] = {"none", EACH_DEFINITION(NAME_ENTRY)};
    return names[kind];
}

static bool is_exact_in_bf16(float number)
{
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return (bits & UINT16_MAX) == 0;
}

/* Where the slope's formula holds for the output too, that is kept: the next layer keeps it anyway,
 * and the input need then never be stored. */
Kept curve_keeps(Curve curve)
{
    static const Kept kept[ACTIVATION_COUNT] = {EACH_DEFINITION(KEPT_ENTRY)};
    bool keeps_sign = curve.kind == ACTIVATION_LEAKY_RELU && curve.a >= 0;
    bool keeps_bounds =
        curve.kind == ACTIVATION_HARDTANH && is_exact_in_bf16(curve.a) && is_exact_in_bf16(curve.b);
    return keeps_sign || keeps_bounds ? KEEPS_OUTPUT : kept[curve.kind];
}

/* NOLINTBEGIN(bugprone-branch-clone, readability-function-cognitive-complexity) */
double curve_value(Curve curve, double x)
{
    const double a = curve.a;
    const double b = curve.b;
    switch (curve.kind) {
        EACH_DEFINITION(VALUE_CASE)
    default:
        return x;
    }
}

double curve_slope(Curve curve, double kept)
{
    const double a = curve.a;
    const double b = curve.b;
    const double x = kept;
    const double y = kept;
    switch (curve.kind) {
        EACH_DEFINITION(SLOPE_CASE)
    default:
        return 1;
    }
}

double curve_margin(Curve curve, double x)
{
    const double a = curve.a;
    const double b = curve.b;
    switch (curve.kind) {
        EACH_DEFINITION(MARGIN_CASE)
    default:
        return SMOOTH;
    }
}
/* NOLINTEND(bugprone-branch-clone, readability-function-cognitive-complexity) */

bool curve_is_sound(Curve curve)
{
    bool divides = curve.kind == ACTIVATION_CELU || curve.kind == ACTIVATION_SOFTPLUS;
    return curve.kind > ACTIVATION_NONE && curve.kind < ACTIVATION_COUNT && !isnan(curve.a) &&
           !isnan(curve.b) && !(divides && curve.a == 0) &&
           !(curve.kind == ACTIVATION_SOFTSHRINK && curve.a < 0) &&
           !(curve.kind == ACTIVATION_HARDTANH && curve.a > curve.b);
}

void curve_describe(Curve curve, Phrase *problem)
{
    TEXT_APPEND(problem->text, ", %s", curve_name(curve.kind));
    if (curve.a != 0 || curve.b != 0) {
        TEXT_APPEND(problem->text, " %g %g", curve.a, curve.b);
    }
}
