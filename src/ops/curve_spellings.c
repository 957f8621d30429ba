/* The layer types that are functions of one number. Options have PyTorch's names and defaults. */
#include "ops/curves.h"
#include "ops/ops.h"

#include <float.h>

#define REQUIRED NAN

/* Each row: the type, its kind, the defaults of its two parameters, and the keys that set them. */
#define EACH_LATER_TYPE(DO)                                                                        \
    DO(silu, SILU, 0, 0, NULL)                                                                     \
    DO(mish, MISH, 0, 0, NULL)                                                                     \
    DO(hardswish, HARDSWISH, 0, 0, NULL)                                                           \
    DO(hardsigmoid, HARDSIGMOID, 0, 0, NULL)                                                       \
    DO(hardtanh, HARDTANH, -1, 1, "min_val", "max_val")                                            \
    DO(relu6, HARDTANH, 0, 6, NULL)                                                                \
    DO(clamp, HARDTANH, -INFINITY, INFINITY, "min", "max")                                         \
    DO(leaky_relu, LEAKY_RELU, 0.01f, 0, "negative_slope")                                         \
    DO(elu, ELU, 1, 0, "alpha")                                                                    \
    DO(selu, SELU, 0, 0, NULL)                                                                     \
    DO(celu, CELU, 1, 0, "alpha")                                                                  \
    DO(softplus, SOFTPLUS, 1, 20, "beta", "threshold")                                             \
    DO(softsign, SOFTSIGN, 0, 0, NULL)                                                             \
    DO(log_sigmoid, LOG_SIGMOID, 0, 0, NULL)                                                       \
    DO(hardshrink, HARDSHRINK, 0.5f, 0, "lambd")                                                   \
    DO(softshrink, SOFTSHRINK, 0.5f, 0, "lambd")                                                   \
    DO(tanhshrink, TANHSHRINK, 0, 0, NULL)                                                         \
    DO(threshold, THRESHOLD, REQUIRED, REQUIRED, "threshold", "value")                             \
    DO(exp, EXP, 0, 0, NULL)                                                                       \
    DO(expm1, EXPM1, 0, 0, NULL)                                                                   \
    DO(log, LOG, 0, 0, NULL)                                                                       \
    DO(log1p, LOG1P, 0, 0, NULL)                                                                   \
    DO(sqrt, SQRT, 0, 0, NULL)                                                                     \
    DO(rsqrt, RSQRT, 0, 0, NULL)                                                                   \
    DO(reciprocal, RECIPROCAL, 0, 0, NULL)                                                         \
    DO(abs, ABS, 0, 0, NULL)                                                                       \
    DO(sign, SIGN, 0, 0, NULL)                                                                     \
    DO(sin, SIN, 0, 0, NULL)                                                                       \
    DO(cos, COS, 0, 0, NULL)                                                                       \
    DO(tan, TAN, 0, 0, NULL)                                                                       \
    DO(atan, ATAN, 0, 0, NULL)                                                                     \
    DO(erf, ERF, 0, 0, NULL)                                                                       \
    DO(floor, FLOOR, 0, 0, NULL)                                                                   \
    DO(ceil, CEIL, 0, 0, NULL)                                                                     \
    DO(round, ROUND, 0, 0, NULL)                                                                   \
    DO(trunc, TRUNC, 0, 0, NULL)                                                                   \
    DO(power, POWER, REQUIRED, 0, "exponent")                                                      \
    DO(affine, AFFINE, 1, 0, "scale", "shift")

#define CURVE_OF(type, KIND, a, b, ...) {ACTIVATION_##KIND, a, b},
#define SPELLING_OF(type, KIND, a, b, ...)                                                         \
    {#type, OPTIONS(__VA_ARGS__), build, .yields_to_blocks = true},

/* In the order of the spellings. */
static const Curve defaults[] = {{ACTIVATION_RELU, 0, 0},
                                 {ACTIVATION_TANH, 0, 0},
                                 {ACTIVATION_SIGMOID, 0, 0},
                                 {ACTIVATION_GELU, 0, 0},
                                 EACH_LATER_TYPE(CURVE_OF)};

static bool apply(Builder *builder, const LayerSpec *spec, Curve curve)
{
    Attributes attributes = {.activation = curve.kind, .activation_parameters = {curve.a, curve.b}};
    if (!curve_is_sound(curve)) {
        return yaml_error(builder->error, spec->node, "layer '%s' (%s) %s", spec->name, spec->type,
                          curve.kind == ACTIVATION_HARDTANH ? "has its lower bound above its upper"
                          : curve.a < 0                     ? "cannot have a negative 'lambd'"
                                                            : "would divide by zero");
    }
    return builder_apply(
        builder, spec,
        (Node){&op_activation, .attributes = attributes, .inputs = {spec->sources[0]}});
}

static bool read_parameter(Builder *builder, const LayerSpec *spec, const char *key,
                           float *parameter)
{
    double number = *parameter;
    if (!spec_number(builder, spec, key, -FLT_MAX, FLT_MAX, &number)) {
        return false;
    }
    *parameter = (float)number;
    return !isnan(number) || yaml_error(builder->error, spec->node, "layer '%s' (%s) needs '%s'",
                                        spec->name, spec->type, key);
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    int index = 0;
    while (!text_equal(curve_spellings[index].name, spec->type)) {
        index++;
    }
    const char *const *keys = curve_spellings[index].options;
    Curve curve = defaults[index];
    for (int i = 0; keys && keys[i]; i++) {
        if (!read_parameter(builder, spec, keys[i], i == 0 ? &curve.a : &curve.b)) {
            return false;
        }
    }
    return apply(builder, spec, curve);
}

static bool build_gelu(Builder *builder, const LayerSpec *spec)
{
    const YamlNode *given = NULL;
    int by_tanh = 0;
    return spec_option(builder, spec, "approximate", &given) &&
           yaml_choice(given, "approximate", OPTIONS("none", "tanh"), &by_tanh, builder->error) &&
           apply(builder, spec, (Curve){.kind = by_tanh ? ACTIVATION_GELU_TANH : ACTIVATION_GELU});
}

const Spelling curve_spellings[] = {
    {"relu", .build = build},        {"tanh", .build = build},
    {"sigmoid", .build = build},     {"gelu", OPTIONS("approximate"), .build = build_gelu},
    EACH_LATER_TYPE(SPELLING_OF){0},
};
