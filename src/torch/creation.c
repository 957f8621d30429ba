/* Calls that make a tensor from nothing, or overwrite one. A constant takes no memory. */
#include "torch/calls.h"

#include <math.h>

static void fill_with(Call *call, View value)
{
    call_return(call, compose_expand(call->composer, value, call_created_sizes(call)));
}

static void constant(Call *call)
{
    fill_with(call, view_of_number(call->variant));
}

static void fill(Call *call)
{
    const char *name = call_has(call, "fill_value") ? "fill_value"
                       : call_has(call, "src")      ? "src"
                                                    : "value";
    View value = call_tensor(call, name);
    Sizes sizes = call_created_sizes(call);
    View both[] = {compose_expand(call->composer, view_of_constant(0), sizes), value};
    call_return(call,
                compose_expand(call->composer, value,
                               compose_broadcast_sizes(call->composer, both, COUNT_OF(both))));
}

static void scalar(Call *call)
{
    call_return(call, call_tensor(call, "self"));
}

static View progression(Call *call, double start, double step, double count)
{
    View range = call_range(call, (int64_t)fmin(fmax(count, 0), INT32_MAX));
    return start == 0 && step == 1
               ? range
               : call_curve(call, range, (Curve){ACTIVATION_AFFINE, (float)step, (float)start});
}

static void range(Call *call)
{
    const Argument *end = call_argument(call, "end");
    if (end && end->count == 1 && dimension_equal(end->items->integer, (Dimension){1, true}) &&
        call_number(call, "start", 0) == 0 && call_number(call, "step", 1) == 1) {
        call_return_item(call, (Item){.kind = ITEM_SAMPLE_NUMBERS});
        return;
    }
    double start = call_number(call, "start", 0);
    double step = call_number(call, "step", 1);
    call_return(call,
                progression(call, start, step, ceil((call_number(call, "end", 0) - start) / step)));
}

static void evenly_spaced(Call *call)
{
    double start = call_number(call, "start", 0);
    double count = call_number(call, "steps", 1);
    double step = (call_number(call, "end", 0) - start) / fmax(count - 1, 1);
    call_return(call, progression(call, start, step, count));
}

/* Each element's column less its row. */
static View diagonals(Call *call, int64_t rows, int64_t columns)
{
    View row = compose_insert_axis(call->composer, call_range(call, rows), 1);
    return compose_binary(call->composer, FUNCTION_SUBTRACT, call_range(call, columns), row);
}

static void identity(Call *call)
{
    int rows = call_entry(call, "n", 0, 0);
    View distances = diagonals(call, rows, call_entry(call, "m", 0, rows));
    call_return(call, compose_binary(call->composer, FUNCTION_EQUAL, distances, view_of_number(0)));
}

static void triangle(Call *call)
{
    View view = call_tensor(call, "self");
    View distances = diagonals(call, view_size(&view, call_axis(call, "", -2, view.rank)).size,
                               view_size(&view, call_axis(call, "", -1, view.rank)).size);
    View edge = view_of_number(call_number(call, "diagonal", 0));
    bool is_upper = call->variant;
    View keeps = compose_binary(call->composer, FUNCTION_LESS_EQUAL, is_upper ? edge : distances,
                                is_upper ? distances : edge);
    call_return(call, compose_where(call->composer, keeps, view, view_of_number(0)));
}

const AtenSpelling aten_creation[] = {
    {"empty", constant, 0},      {"empty_like", constant, 0},
    {"new_empty", constant, 0},  {"zeros", constant, 0},
    {"zeros_like", constant, 0}, {"new_zeros", constant, 0},
    {"zero", constant, 0},       {"ones", constant, 1},
    {"ones_like", constant, 1},  {"new_ones", constant, 1},
    {"full", .read = fill},      {"full_like", .read = fill},
    {"new_full", .read = fill},  {"fill", .read = fill},
    {"copy", .read = fill},      {"scalar_tensor", .read = scalar},
    {"arange", .read = range},   {"linspace", .read = evenly_spaced},
    {"eye", .read = identity},   {"triu", triangle, true},
    {"tril", triangle, false},   {0},
};
