/* Python's arithmetic on sizes. Each is a number, or a multiple of the batch. */
#include "torch/calls.h"

#include <math.h>

#define LARGEST_SIZE 1e15

static void return_integer(Call *call, double number, bool per_sample)
{
    if (!(fabs(number) <= LARGEST_SIZE)) {
        call_fail(call, "gives a size that is too large, or none");
        return;
    }
    call_return_item(call, (Item){ITEM_INTEGER, .integer = {(int64_t)number, per_sample}});
}

static void size_of_axis(Call *call)
{
    View view = call_tensor(call, "self");
    Dimension size = view_size(&view, call_axis(call, "dim", 0, view.rank));
    return_integer(call, (double)size.size, size.per_sample);
}

static void count_elements(Call *call)
{
    View view = call_tensor(call, "self");
    return_integer(call, (double)view_count(&view), view_batch_axis(&view) >= 0);
}

typedef enum {
    SIZE_ADD,
    SIZE_SUBTRACT,
    SIZE_MULTIPLY,
    SIZE_FLOOR_DIVIDE,
    SIZE_REMAINDER,
    SIZE_MAXIMUM,
    SIZE_MINIMUM,
    SIZE_POWER,
    SIZE_NEGATE,
    SIZE_DIVIDE, /* these three give real numbers */
    SIZE_SQUARE_ROOT,
    SIZE_FLOAT,
    SIZE_TRUNCATE, /* and these whole ones */
    SIZE_FLOOR,
    SIZE_CEILING,
} SizeFunction;

typedef struct {
    double number;
    int power; /* of the batch */
    bool is_integer;
} Term;

static Term term_at(Call *call, int index)
{
    if (index >= call->argument_count) {
        return (Term){0, 0, true};
    }
    const Item *item = call->arguments[index].items;
    if (item->kind != ITEM_INTEGER && item->kind != ITEM_NUMBER) {
        call_fail(call, "is given something else where it takes a number");
    }
    return item->kind == ITEM_INTEGER
               ? (Term){(double)item->integer.size, item->integer.per_sample, true}
               : (Term){item->number, 0, false};
}

static double applied(SizeFunction function, double a, double b)
{
    const double results[] = {
        [SIZE_ADD] = a + b,
        [SIZE_SUBTRACT] = a - b,
        [SIZE_MULTIPLY] = a * b,
        [SIZE_FLOOR_DIVIDE] = floor(a / b),
        [SIZE_REMAINDER] = a - b * floor(a / b),
        [SIZE_MAXIMUM] = fmax(a, b),
        [SIZE_MINIMUM] = fmin(a, b),
        [SIZE_POWER] = pow(a, b),
        [SIZE_NEGATE] = -a,
        [SIZE_DIVIDE] = a / b,
        [SIZE_SQUARE_ROOT] = sqrt(a),
        [SIZE_FLOAT] = a,
        [SIZE_TRUNCATE] = trunc(a),
        [SIZE_FLOOR] = floor(a),
        [SIZE_CEILING] = ceil(a),
    };
    return results[function];
}

/* The power of the batch in the result; -1 if that is no multiple of one. */
static int power_of(SizeFunction function, Term a, Term b)
{
    switch (function) {
    case SIZE_ADD:
    case SIZE_SUBTRACT:
        return a.power == b.power ? a.power : -1;
    case SIZE_MULTIPLY:
        return a.power + b.power;
    case SIZE_FLOOR_DIVIDE:
    case SIZE_DIVIDE:
        return a.power == b.power || fmod(a.number, b.number) == 0 ? a.power - b.power : -1;
    default:
        return a.power + b.power == 0 ? 0 : -1;
    }
}

static void calculate(Call *call)
{
    SizeFunction function = (SizeFunction)call->variant;
    Term a = term_at(call, 0);
    Term b = term_at(call, 1);
    double number = applied(function, a.number, b.number);
    int power = power_of(function, a, b);
    bool is_integer =
        function >= SIZE_TRUNCATE || (function < SIZE_DIVIDE && a.is_integer && b.is_integer);
    if (power < 0 || power > is_integer) {
        call_fail(call, "does arithmetic on the batch's size that gives no multiple of it");
    } else if (is_integer) {
        return_integer(call, number, power == 1);
    } else {
        call_return_item(call, (Item){ITEM_NUMBER, .number = number});
    }
}

const AtenSpelling aten_sizes[] = {
    {"sym_size", .read = size_of_axis},
    {"sym_numel", .read = count_elements},
    {"_operator.add", calculate, SIZE_ADD},
    {"_operator.sub", calculate, SIZE_SUBTRACT},
    {"_operator.mul", calculate, SIZE_MULTIPLY},
    {"_operator.floordiv", calculate, SIZE_FLOOR_DIVIDE},
    {"_operator.mod", calculate, SIZE_REMAINDER},
    {"_operator.pow", calculate, SIZE_POWER},
    {"_operator.neg", calculate, SIZE_NEGATE},
    {"_operator.truediv", calculate, SIZE_DIVIDE},
    {"torch.sym_max", calculate, SIZE_MAXIMUM},
    {"torch.sym_min", calculate, SIZE_MINIMUM},
    {"torch._sym_sqrt", calculate, SIZE_SQUARE_ROOT},
    {"torch.sym_sqrt", calculate, SIZE_SQUARE_ROOT},
    {"torch.sym_float", calculate, SIZE_FLOAT},
    {"torch.sym_int", calculate, SIZE_TRUNCATE},
    {"math.trunc", calculate, SIZE_TRUNCATE},
    {"math.floor", calculate, SIZE_FLOOR},
    {"math.ceil", calculate, SIZE_CEILING},
    {0},
};
