/* The functions of one number in ONNX, most of whose own activations are newer than opset 17. */
#include "ops/curves.h"

#include "onnx/builder.h"

#include <math.h>

#define GELU_CUBIC 0.044715f

/* Those that ONNX has under one name, with the same meaning. */
static const char *const plain_names[ACTIVATION_COUNT] = {
    [ACTIVATION_RELU] = "Relu",       [ACTIVATION_TANH] = "Tanh",
    [ACTIVATION_SIGMOID] = "Sigmoid", [ACTIVATION_HARDSWISH] = "HardSwish",
    [ACTIVATION_SELU] = "Selu",       [ACTIVATION_SOFTSIGN] = "Softsign",
    [ACTIVATION_EXP] = "Exp",         [ACTIVATION_LOG] = "Log",
    [ACTIVATION_SQRT] = "Sqrt",       [ACTIVATION_RECIPROCAL] = "Reciprocal",
    [ACTIVATION_ABS] = "Abs",         [ACTIVATION_SIGN] = "Sign",
    [ACTIVATION_SIN] = "Sin",         [ACTIVATION_COS] = "Cos",
    [ACTIVATION_TAN] = "Tan",         [ACTIVATION_ATAN] = "Atan",
    [ACTIVATION_ERF] = "Erf",         [ACTIVATION_FLOOR] = "Floor",
    [ACTIVATION_CEIL] = "Ceil",       [ACTIVATION_ROUND] = "Round",
};

static OnnxTensor with_alpha(Onnx *onnx, const char *op, OnnxTensor x, float alpha)
{
    OnnxTensor y = ONNX(onnx, op, x);
    onnx_set_number(onnx, "alpha", alpha);
    return y;
}

static OnnxTensor clip(Onnx *onnx, OnnxTensor x, float low, float high)
{
    OnnxTensor lowest = onnx_number(onnx, low);
    return ONNX(onnx, "Clip", x, lowest, onnx_number(onnx, high));
}

/* x (1 + squashed) / 2 */
static OnnxTensor gelu(Onnx *onnx, OnnxTensor x, OnnxTensor squashed)
{
    OnnxTensor gate = onnx_with_number(onnx, "Add", squashed, 1);
    return onnx_with_number(onnx, "Mul", ONNX(onnx, "Mul", x, gate), 0.5f);
}

static OnnxTensor gelu_by_tanh(Onnx *onnx, OnnxTensor x)
{
    OnnxTensor cubic =
        onnx_with_number(onnx, "Mul", onnx_with_number(onnx, "Pow", x, 3), GELU_CUBIC);
    OnnxTensor inner =
        onnx_with_number(onnx, "Mul", ONNX(onnx, "Add", x, cubic), (float)sqrt(2 / M_PI));
    return gelu(onnx, x, ONNX(onnx, "Tanh", inner));
}

/* `kept` where x is above the threshold or is NaN, and else the number. */
static OnnxTensor above(Onnx *onnx, OnnxTensor x, float threshold, OnnxTensor kept, float otherwise)
{
    OnnxTensor is_below = onnx_with_number(onnx, "LessOrEqual", x, threshold);
    return ONNX(onnx, "Where", is_below, onnx_number(onnx, otherwise), kept);
}

static OnnxTensor softplus(Onnx *onnx, OnnxTensor x, float beta, float threshold)
{
    OnnxTensor scaled = onnx_with_number(onnx, "Mul", x, beta);
    OnnxTensor smooth = onnx_with_number(onnx, "Div", ONNX(onnx, "Softplus", scaled), beta);
    return ONNX(onnx, "Where", onnx_with_number(onnx, "Greater", scaled, threshold), x, smooth);
}

/* ONNX's own Celu is defined only for a positive alpha. */
static OnnxTensor celu(Onnx *onnx, OnnxTensor x, float alpha)
{
    if (alpha > 0) {
        return with_alpha(onnx, "Celu", x, alpha);
    }
    OnnxTensor grown = ONNX(onnx, "Exp", onnx_with_number(onnx, "Div", x, alpha));
    OnnxTensor below =
        onnx_with_number(onnx, "Mul", onnx_with_number(onnx, "Sub", grown, 1), alpha);
    return ONNX(onnx, "Where", onnx_with_number(onnx, "Greater", x, 0), x, below);
}

static OnnxTensor toward_zero(Onnx *onnx, OnnxTensor x)
{
    OnnxTensor size = ONNX(onnx, "Floor", ONNX(onnx, "Abs", x));
    return ONNX(onnx, "Mul", size, ONNX(onnx, "Sign", x));
}

OnnxTensor curve_onnx(Onnx *onnx, Curve curve, OnnxTensor x)
{
    switch (curve.kind) {
    case ACTIVATION_GELU:
        return gelu(onnx, x, ONNX(onnx, "Erf", onnx_with_number(onnx, "Div", x, (float)M_SQRT2)));
    case ACTIVATION_GELU_TANH:
        return gelu_by_tanh(onnx, x);
    case ACTIVATION_SILU:
        return ONNX(onnx, "Mul", x, ONNX(onnx, "Sigmoid", x));
    case ACTIVATION_MISH:
        return ONNX(onnx, "Mul", x, ONNX(onnx, "Tanh", ONNX(onnx, "Softplus", x)));
    case ACTIVATION_HARDSIGMOID:
        return with_alpha(onnx, "HardSigmoid", x, 1.0f / 6);
    case ACTIVATION_HARDTANH:
    case ACTIVATION_CLAMP:
        return clip(onnx, x, fminf(curve.a, curve.b), curve.b);
    case ACTIVATION_LEAKY_RELU:
        return with_alpha(onnx, "LeakyRelu", x, curve.a);
    case ACTIVATION_ELU:
        return with_alpha(onnx, "Elu", x, curve.a);
    case ACTIVATION_CELU:
        return celu(onnx, x, curve.a);
    case ACTIVATION_SOFTPLUS:
        return softplus(onnx, x, curve.a, curve.b);
    case ACTIVATION_LOG_SIGMOID:
        return ONNX(onnx, "Neg", ONNX(onnx, "Softplus", ONNX(onnx, "Neg", x)));
    case ACTIVATION_HARDSHRINK:
        return above(onnx, ONNX(onnx, "Abs", x), curve.a, x, 0);
    case ACTIVATION_SOFTSHRINK:
        return ONNX(onnx, "Sub", x, clip(onnx, x, -curve.a, curve.a));
    case ACTIVATION_TANHSHRINK:
        return ONNX(onnx, "Sub", x, ONNX(onnx, "Tanh", x));
    case ACTIVATION_THRESHOLD:
        return above(onnx, x, curve.a, x, curve.b);
    case ACTIVATION_EXPM1:
        return onnx_with_number(onnx, "Sub", ONNX(onnx, "Exp", x), 1);
    case ACTIVATION_LOG1P:
        return ONNX(onnx, "Log", onnx_with_number(onnx, "Add", x, 1));
    case ACTIVATION_RSQRT:
        return ONNX(onnx, "Reciprocal", ONNX(onnx, "Sqrt", x));
    case ACTIVATION_TRUNC:
        return toward_zero(onnx, x);
    case ACTIVATION_POWER:
        return onnx_with_number(onnx, "Pow", x, curve.a);
    case ACTIVATION_AFFINE:
        x = curve.a == 1 ? x : onnx_with_number(onnx, "Mul", x, curve.a);
        return curve.b == 0 ? x : onnx_with_number(onnx, "Add", x, curve.b);
    default:
        return plain_names[curve.kind] ? ONNX(onnx, plain_names[curve.kind], x) : NULL;
    }
}
