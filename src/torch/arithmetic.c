/* Arithmetic, comparisons and conversions, element by element and with broadcasting. */
#include "torch/calls.h"

#include "torch/archive.h"

#include <math.h>

enum {
    SWAPPED = 1 << 8, /* added to a Function */
};

static View binary(Call *call, Function function, View a, View b)
{
    return compose_binary(call->composer, function, a, b);
}

static View scaled(Call *call, View view, const char *factor)
{
    return call_number(call, factor, 1) == 1
               ? view
               : binary(call, FUNCTION_MULTIPLY, view, call_tensor(call, factor));
}

static View second_operand(Call *call)
{
    return call_tensor(call, call_has(call, "exponent") ? "exponent" : "other");
}

static void apply(Call *call)
{
    View a = call_tensor(call, "self");
    View b = second_operand(call);
    bool swaps = call->variant & SWAPPED;
    Function function = (Function)(call->variant & ~SWAPPED);
    call_return(call, binary(call, function, swaps ? b : a, scaled(call, swaps ? a : b, "alpha")));
}

static void divide(Call *call)
{
    View quotient = binary(call, FUNCTION_DIVIDE, call_tensor(call, "self"), second_operand(call));
    const char *rounding = call_text(call, "rounding_mode", call->variant ? "floor" : "");
    Curve curve = {.kind = text_equal(rounding, "floor") ? ACTIVATION_FLOOR : ACTIVATION_TRUNC};
    call_return(call, *rounding ? call_curve(call, quotient, curve) : quotient);
}

static void power(Call *call)
{
    View base = call_tensor(call, "self");
    View exponent = second_operand(call);
    call_return(call,
                exponent.value || exponent.rank > 0
                    ? binary(call, FUNCTION_POWER, base, exponent)
                    : call_curve(call, base, (Curve){ACTIVATION_POWER, .a = exponent.constant}));
}

static void clamp(Call *call)
{
    View view = call_tensor(call, "self");
    if (call_has_tensor(call, "min") || call_has_tensor(call, "max") || view.is_whole) {
        view = call_has(call, "min")
                   ? binary(call, FUNCTION_MAXIMUM, view, call_tensor(call, "min"))
                   : view;
        view = call_has(call, "max")
                   ? binary(call, FUNCTION_MINIMUM, view, call_tensor(call, "max"))
                   : view;
        call_return(call, view);
        return;
    }
    Curve curve = {ACTIVATION_CLAMP, (float)call_number(call, "min", -INFINITY),
                   (float)call_number(call, "max", INFINITY)};
    call_return(call, call_curve(call, view, curve));
}

static void negate(Call *call)
{
    View minus_one = view_of_number(-1);
    minus_one.is_whole = true;
    call_return(call, binary(call, FUNCTION_MULTIPLY, call_tensor(call, "self"), minus_one));
}

/* ---- Truth values ---- */

static View truth_of(Call *call, View view)
{
    return binary(call, FUNCTION_NOT_EQUAL, view, view_of_number(0));
}

static void logical(Call *call)
{
    call_return(call,
                binary(call, (Function)call->variant, truth_of(call, call_tensor(call, "self")),
                       truth_of(call, second_operand(call))));
}

static void logical_not(Call *call)
{
    call_return(call, binary(call, FUNCTION_EQUAL, call_tensor(call, "self"), view_of_number(0)));
}

/* These are logical only for truth values. */
static void bitwise(Call *call)
{
    if (call->scalar_type != SCALAR_TYPE_BOOL) {
        call_fail(call, "is supported for truth values only");
    }
    (call_has(call, "other") ? logical : logical_not)(call);
}

static void is_nan(Call *call)
{
    View view = call_tensor(call, "self");
    call_return(call, binary(call, FUNCTION_NOT_EQUAL, view, view));
}

static void where(Call *call)
{
    if (call->argument_count != 3) {
        call_fail(call, "gives a tensor whose size depends on the data");
        return;
    }
    call_return(call, compose_where(call->composer, call_tensor(call, "condition"),
                                    item_tensor(call, call->arguments[1].items),
                                    item_tensor(call, call->arguments[2].items)));
}

static void masked_fill(Call *call)
{
    call_return(call, compose_where(call->composer, call_tensor(call, "mask"),
                                    call_tensor(call, "value"), call_tensor(call, "self")));
}

/* ---- Conversions. Real numbers stay in the run's own precision. ---- */

static void convert(Call *call)
{
    const Argument *self = call_argument(call, "self");
    if (self && self->items->kind == ITEM_SAMPLE_NUMBERS) {
        call_return_item(call, *self->items);
        return;
    }
    View view = call_tensor(call, "self");
    View converted = view;
    if (call->scalar_type == SCALAR_TYPE_BOOL) {
        converted = truth_of(call, view);
    } else if (scalar_type_is_whole(call->scalar_type) && !view.is_whole) {
        view.is_whole = true;
        converted =
            compose_activation(call->composer, view, (Attributes){.activation = ACTIVATION_TRUNC});
    }
    call_return(call, converted)->derivation.is_alias = call->variant;
}

static void detach(Call *call)
{
    View view = call_tensor(call, "self");
    bool is_constant =
        !view.value || (value_is_state(view.value) &&
                        !parameter_trains(model_parameter(call->composer->model, view.value)));
    call_return(call, is_constant ? view : compose_map(call->composer, FUNCTION_DETACH, &view, 1));
}

/* ---- Made of several steps ---- */

static void interpolate(Call *call)
{
    View start = call_tensor(call, "self");
    View span = binary(call, FUNCTION_SUBTRACT, call_tensor(call, "end"), start);
    call_return(call, binary(call, FUNCTION_ADD, start,
                             binary(call, FUNCTION_MULTIPLY, span, call_tensor(call, "weight"))));
}

static void add_combined(Call *call)
{
    View term = binary(call, (Function)call->variant, call_tensor(call, "tensor1"),
                       call_tensor(call, "tensor2"));
    call_return(call,
                binary(call, FUNCTION_ADD, call_tensor(call, "self"), scaled(call, term, "value")));
}

static void gated_linear_unit(Call *call)
{
    View view = call_tensor(call, "self");
    int axis = call_axis(call, "dim", -1, view.rank);
    int64_t half = view_size(&view, axis).size / 2;
    View gate = compose_slice(call->composer, view, axis, (Slice){half, half, 1});
    call_return(call, binary(call, FUNCTION_MULTIPLY,
                             compose_slice(call->composer, view, axis, (Slice){0, half, 1}),
                             call_curve(call, gate, (Curve){.kind = ACTIVATION_SIGMOID})));
}

static void parametric_relu(Call *call)
{
    View view = call_tensor(call, "self");
    View slopes = call_tensor(call, "weight");
    call_initialises(call, &slopes, (Fill){FILL_CONSTANT, 0.25f});
    while (slopes.rank < view.rank - 1) {
        slopes = view_insert_axis(&slopes, slopes.rank);
    }
    View is_positive = binary(call, FUNCTION_LESS, view_of_number(0), view);
    call_return(call, compose_where(call->composer, is_positive, view,
                                    binary(call, FUNCTION_MULTIPLY, view, slopes)));
}

const AtenSpelling aten_arithmetic[] = {
    {"add", apply, FUNCTION_ADD},
    {"sub", apply, FUNCTION_SUBTRACT},
    {"subtract", apply, FUNCTION_SUBTRACT},
    {"rsub", apply, FUNCTION_SUBTRACT + SWAPPED},
    {"mul", apply, FUNCTION_MULTIPLY},
    {"multiply", apply, FUNCTION_MULTIPLY},
    {"remainder", apply, FUNCTION_REMAINDER},
    {"maximum", apply, FUNCTION_MAXIMUM},
    {"minimum", apply, FUNCTION_MINIMUM},
    {"eq", apply, FUNCTION_EQUAL},
    {"ne", apply, FUNCTION_NOT_EQUAL},
    {"lt", apply, FUNCTION_LESS},
    {"le", apply, FUNCTION_LESS_EQUAL},
    {"gt", apply, FUNCTION_LESS + SWAPPED},
    {"ge", apply, FUNCTION_LESS_EQUAL + SWAPPED},
    {"div", divide, false},
    {"divide", divide, false},
    {"true_divide", divide, false},
    {"floor_divide", divide, true},
    {"pow", .read = power},
    {"clamp", .read = clamp},
    {"clip", .read = clamp},
    {"clamp_min", .read = clamp},
    {"clamp_max", .read = clamp},
    {"neg", .read = negate},
    {"logical_and", logical, FUNCTION_MINIMUM},
    {"logical_or", logical, FUNCTION_MAXIMUM},
    {"logical_xor", logical, FUNCTION_NOT_EQUAL},
    {"logical_not", .read = logical_not},
    {"__and__", bitwise, FUNCTION_MINIMUM},
    {"__or__", bitwise, FUNCTION_MAXIMUM},
    {"__xor__", bitwise, FUNCTION_NOT_EQUAL},
    {"bitwise_and", bitwise, FUNCTION_MINIMUM},
    {"bitwise_or", bitwise, FUNCTION_MAXIMUM},
    {"bitwise_xor", bitwise, FUNCTION_NOT_EQUAL},
    {"bitwise_not", .read = bitwise},
    {"isnan", .read = is_nan},
    {"where", .read = where},
    {"masked_fill", .read = masked_fill},
    {"to", convert, true},
    {"type_as", convert, true},
    {"_to_copy", convert, false},
    {"detach", .read = detach},
    {"lerp", .read = interpolate},
    {"addcmul", add_combined, FUNCTION_MULTIPLY},
    {"addcdiv", add_combined, FUNCTION_DIVIDE},
    {"glu", .read = gated_linear_unit},
    {"prelu", .read = parametric_relu},
    {0},
};
