/* ATen's functions of one number. */
#include "ops/curves.h"

#include <math.h>

/* The arguments that hold a function's parameters, and their defaults. */
typedef struct {
    const char *name;
    double otherwise;
} Argued;

static const Argued parameters[ACTIVATION_COUNT][2] = {
    [ACTIVATION_HARDTANH] = {{"min_val", -1}, {"max_val", 1}},
    [ACTIVATION_LEAKY_RELU] = {{"negative_slope", 0.01}},
    [ACTIVATION_ELU] = {{"alpha", 1}},
    [ACTIVATION_CELU] = {{"alpha", 1}},
    [ACTIVATION_SOFTPLUS] = {{"beta", 1}, {"threshold", 20}},
    [ACTIVATION_HARDSHRINK] = {{"lambd", 0.5}},
    [ACTIVATION_SOFTSHRINK] = {{"lambd", 0.5}},
    [ACTIVATION_THRESHOLD] = {{"threshold", 0}, {"value", 0}},
};

static void return_curve(Call *call, Curve curve)
{
    call_return(call, call_curve(call, call_tensor(call, "self"), curve));
}

static float parameter_of(Call *call, const Argued *parameter)
{
    return parameter->name ? (float)call_number(call, parameter->name, parameter->otherwise) : 0;
}

static void plain(Call *call)
{
    const Argued *own = parameters[call->variant];
    if (call_number(call, "scale", 1) != 1 || call_number(call, "input_scale", 1) != 1 ||
        call_integer(call, "decimals", 0) != 0) {
        call_fail(call, "is supported without a scale or decimals");
    }
    bool by_tanh = text_equal(call_text(call, "approximate", ""), "tanh");
    return_curve(call, (Curve){by_tanh ? ACTIVATION_GELU_TANH : (Activation)call->variant,
                               parameter_of(call, &own[0]), parameter_of(call, &own[1])});
}

static void relu6(Call *call)
{
    return_curve(call, (Curve){ACTIVATION_HARDTANH, 0, 6});
}

static void square(Call *call)
{
    return_curve(call, (Curve){ACTIVATION_POWER, .a = 2});
}

static void logarithm(Call *call)
{
    View natural = call_curve(call, call_tensor(call, "self"), (Curve){.kind = ACTIVATION_LOG});
    call_return(call, call_curve(call, natural,
                                 (Curve){ACTIVATION_AFFINE, .a = (float)(1 / log(call->variant))}));
}

/* The variant is the sign of e to the minus x. */
static void hyperbolic(Call *call)
{
    View x = call_tensor(call, "self");
    View minus_x = call_curve(call, x, (Curve){ACTIVATION_AFFINE, .a = -1});
    View both = compose_binary(call->composer, call->variant > 0 ? FUNCTION_ADD : FUNCTION_SUBTRACT,
                               call_curve(call, x, (Curve){.kind = ACTIVATION_EXPM1}),
                               call_curve(call, minus_x, (Curve){.kind = ACTIVATION_EXPM1}));
    call_return(
        call, call_curve(call, both, (Curve){ACTIVATION_AFFINE, 0.5f, call->variant > 0 ? 1 : 0}));
}

const AtenSpelling curve_calls[] = {
    {"relu", plain, ACTIVATION_RELU},
    {"tanh", plain, ACTIVATION_TANH},
    {"sigmoid", plain, ACTIVATION_SIGMOID},
    {"gelu", plain, ACTIVATION_GELU},
    {"silu", plain, ACTIVATION_SILU},
    {"mish", plain, ACTIVATION_MISH},
    {"hardswish", plain, ACTIVATION_HARDSWISH},
    {"hardsigmoid", plain, ACTIVATION_HARDSIGMOID},
    {"hardtanh", plain, ACTIVATION_HARDTANH},
    {"leaky_relu", plain, ACTIVATION_LEAKY_RELU},
    {"elu", plain, ACTIVATION_ELU},
    {"selu", plain, ACTIVATION_SELU},
    {"celu", plain, ACTIVATION_CELU},
    {"softplus", plain, ACTIVATION_SOFTPLUS},
    {"log_sigmoid", plain, ACTIVATION_LOG_SIGMOID},
    {"hardshrink", plain, ACTIVATION_HARDSHRINK},
    {"softshrink", plain, ACTIVATION_SOFTSHRINK},
    {"threshold", plain, ACTIVATION_THRESHOLD},
    {"exp", plain, ACTIVATION_EXP},
    {"expm1", plain, ACTIVATION_EXPM1},
    {"log", plain, ACTIVATION_LOG},
    {"log1p", plain, ACTIVATION_LOG1P},
    {"sqrt", plain, ACTIVATION_SQRT},
    {"rsqrt", plain, ACTIVATION_RSQRT},
    {"reciprocal", plain, ACTIVATION_RECIPROCAL},
    {"abs", plain, ACTIVATION_ABS},
    {"sign", plain, ACTIVATION_SIGN},
    {"sgn", plain, ACTIVATION_SIGN},
    {"sin", plain, ACTIVATION_SIN},
    {"cos", plain, ACTIVATION_COS},
    {"tan", plain, ACTIVATION_TAN},
    {"atan", plain, ACTIVATION_ATAN},
    {"erf", plain, ACTIVATION_ERF},
    {"floor", plain, ACTIVATION_FLOOR},
    {"ceil", plain, ACTIVATION_CEIL},
    {"round", plain, ACTIVATION_ROUND},
    {"trunc", plain, ACTIVATION_TRUNC},
    {"relu6", .read = relu6},
    {"square", .read = square},
    {"log2", logarithm, 2},
    {"log10", logarithm, 10},
    {"cosh", hyperbolic, 1},
    {"sinh", hyperbolic, -1},
    {0},
};
