/* Sums, means, extremes and norms over axes. */
#include "torch/calls.h"

#include <math.h>

/* Keeps the slope of a square root finite at 0, so that a norm's gradient there is 0. */
#define LEAST_SQUARE 1e-36

static View reduced(Call *call, View view, unsigned axes, Reduction reduction)
{
    return compose_reduce(call->composer, view, axes, reduction);
}

static View binary(Call *call, Function function, View a, View b)
{
    return compose_binary(call->composer, function, a, b);
}

static void return_reduced(Call *call, View view, unsigned axes)
{
    call_return(call, call_integer(call, "keepdim", false) ? view : view_without_axes(view, axes));
}

static void reduce(Call *call)
{
    View view = call_tensor(call, "self");
    unsigned axes = call_axes(call, "dim", view.rank);
    return_reduced(call, reduced(call, view, axes, (Reduction)call->variant), axes);
}

/* Of two tensors, of all of one, or along an axis, when it gives the places too. */
static void extreme(Call *call)
{
    bool is_max = call->variant;
    View view = call_tensor(call, "self");
    unsigned axes = call_axes(call, "dim", view.rank);
    if (call_has(call, "other")) {
        call_return(call, binary(call, is_max ? FUNCTION_MAXIMUM : FUNCTION_MINIMUM, view,
                                 call_tensor(call, "other")));
    } else if (!call_has(call, "dim")) {
        return_reduced(call, reduced(call, view, axes, is_max ? REDUCTION_MAX : REDUCTION_MIN),
                       axes);
    } else {
        return_reduced(
            call, reduced(call, view, axes, is_max ? REDUCTION_FIRST_MAX : REDUCTION_FIRST_MIN),
            axes);
        return_reduced(
            call, reduced(call, view, axes, is_max ? REDUCTION_ARGMAX : REDUCTION_ARGMIN), axes);
    }
}

static void place_of_extreme(Call *call)
{
    View view = call_tensor(call, "self");
    if (!call_has(call, "dim") && view.rank != 1) {
        call_fail(call, "is supported along one axis only");
    }
    reduce(call);
}

static void any_or_all(Call *call)
{
    View truths = binary(call, FUNCTION_NOT_EQUAL, call_tensor(call, "self"), view_of_number(0));
    unsigned axes = call_axes(call, "dim", truths.rank);
    return_reduced(call, reduced(call, truths, axes, (Reduction)call->variant), axes);
}

static void running_total(Call *call)
{
    View view = call_tensor(call, "self");
    call_return(call,
                reduced(call, view, 1U << call_axis(call, "dim", 0, view.rank), REDUCTION_CUMSUM));
}

static View squared(Call *call, View view)
{
    return call_curve(call, view, (Curve){ACTIVATION_POWER, .a = 2});
}

static View square_root(Call *call, View view)
{
    view = call_curve(call, view, (Curve){ACTIVATION_CLAMP, (float)LEAST_SQUARE, INFINITY});
    return call_curve(call, view, (Curve){.kind = ACTIVATION_SQRT});
}

enum {
    TAKES_ROOT = 1,
    GIVES_MEAN = 2
};

static void variance(Call *call)
{
    View view = call_tensor(call, "self");
    unsigned axes = call_axes(call, "dim", view.rank);
    View mean = reduced(call, view, axes, REDUCTION_MEAN);
    View sum = reduced(call, squared(call, binary(call, FUNCTION_SUBTRACT, view, mean)), axes,
                       REDUCTION_SUM);
    double correction = call_number(call, "correction", call_number(call, "unbiased", 1));
    double count = (double)view_count(&view) / (double)view_count(&sum);
    View result = binary(call, FUNCTION_DIVIDE, sum, view_of_number(fmax(count - correction, 0)));
    return_reduced(call, call->variant & TAKES_ROOT ? square_root(call, result) : result, axes);
    if (call->variant & GIVES_MEAN) {
        return_reduced(call, mean, axes);
    }
}

static void log_sum_exp(Call *call)
{
    View view = call_tensor(call, "self");
    unsigned axes = call_axes(call, "dim", view.rank);
    View top = reduced(call, view, axes, REDUCTION_MAX);
    top = compose_map(call->composer, FUNCTION_DETACH, &top, 1);
    View terms = call_curve(call, binary(call, FUNCTION_SUBTRACT, view, top),
                            (Curve){.kind = ACTIVATION_EXP});
    View logarithm = call_curve(call, reduced(call, terms, axes, REDUCTION_SUM),
                                (Curve){.kind = ACTIVATION_LOG});
    return_reduced(call, binary(call, FUNCTION_ADD, logarithm, top), axes);
}

static View norm_of(Call *call, View view, unsigned axes, double order)
{
    if (order == 2) {
        return square_root(call, reduced(call, squared(call, view), axes, REDUCTION_SUM));
    }
    view = call_curve(call, view, (Curve){.kind = ACTIVATION_ABS});
    if (order == 1 || order == INFINITY) {
        return reduced(call, view, axes, order == 1 ? REDUCTION_SUM : REDUCTION_MAX);
    }
    if (!(order > 1)) {
        call_fail(call, "is supported for orders from 1 up");
    }
    view = call_curve(call, view, (Curve){ACTIVATION_POWER, .a = (float)order});
    return call_curve(call, reduced(call, view, axes, REDUCTION_SUM),
                      (Curve){ACTIVATION_POWER, .a = (float)(1 / order)});
}

static void norm(Call *call)
{
    View view = call_tensor(call, "self");
    unsigned axes = call_axes(call, "dim", view.rank);
    if (text_equal(call->name, "linalg_norm") && call_has(call, "ord") && (axes & (axes - 1))) {
        call_fail(call, "is supported for vectors only");
    }
    double order = call_number(call, "ord", call_number(call, "p", 2));
    return_reduced(call, norm_of(call, view, axes, order), axes);
}

static void cosine_similarity(Call *call)
{
    View sides[] = {call_tensor(call, "x1"), call_tensor(call, "x2")};
    Sizes sizes = compose_broadcast_sizes(call->composer, sides, COUNT_OF(sides));
    unsigned axes = 1U << call_axis(call, "dim", 1, sizes.rank);
    Curve at_least = {ACTIVATION_CLAMP, (float)call_number(call, "eps", 1e-8), INFINITY};
    for (View *side = sides; side < sides + COUNT_OF(sides); side++) {
        *side = compose_expand(call->composer, *side, sizes);
        *side = binary(call, FUNCTION_DIVIDE, *side,
                       call_curve(call, norm_of(call, *side, axes, 2), at_least));
    }
    View products = binary(call, FUNCTION_MULTIPLY, sides[0], sides[1]);
    return_reduced(call, reduced(call, products, axes, REDUCTION_SUM), axes);
}

static void pairwise_distance(Call *call)
{
    View difference =
        binary(call, FUNCTION_SUBTRACT, call_tensor(call, "x1"), call_tensor(call, "x2"));
    difference =
        binary(call, FUNCTION_ADD, difference, view_of_number(call_number(call, "eps", 1e-6)));
    unsigned axes = 1U << call_axis(call, "", -1, difference.rank);
    return_reduced(call, norm_of(call, difference, axes, call_number(call, "p", 2)), axes);
}

static void weight_norm(Call *call)
{
    View direction = call_tensor(call, "v");
    unsigned axes = (1U << direction.rank) - 1;
    if (call_integer(call, "dim", 0) != -1) {
        axes &= ~(1U << call_axis(call, "dim", 0, direction.rank));
    }
    View scale =
        binary(call, FUNCTION_DIVIDE, call_tensor(call, "g"), norm_of(call, direction, axes, 2));
    call_return(call, binary(call, FUNCTION_MULTIPLY, direction, scale));
}

const AtenSpelling aten_reductions[] = {
    {"sum", reduce, REDUCTION_SUM},
    {"mean", reduce, REDUCTION_MEAN},
    {"amax", reduce, REDUCTION_MAX},
    {"amin", reduce, REDUCTION_MIN},
    {"max", extreme, true},
    {"min", extreme, false},
    {"argmax", place_of_extreme, REDUCTION_ARGMAX},
    {"argmin", place_of_extreme, REDUCTION_ARGMIN},
    {"any", any_or_all, REDUCTION_MAX},
    {"all", any_or_all, REDUCTION_MIN},
    {"cumsum", .read = running_total},
    {"var", variance, 0},
    {"std", variance, TAKES_ROOT},
    {"var_mean", variance, GIVES_MEAN},
    {"std_mean", variance, TAKES_ROOT | GIVES_MEAN},
    {"logsumexp", .read = log_sum_exp},
    {"norm", .read = norm},
    {"linalg_norm", .read = norm},
    {"linalg_vector_norm", .read = norm},
    {"cosine_similarity", .read = cosine_similarity},
    {"pairwise_distance", .read = pairwise_distance},
    {"_weight_norm", .read = weight_norm},
    {0},
};
