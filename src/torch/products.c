/* Products of matrices, and einsum. */
#include "torch/calls.h"

#include <ctype.h>
#include <string.h>

static View argument_at(Call *call, int index)
{
    if (index >= call->argument_count) {
        call_fail(call, "lacks an argument");
        return view_of_constant(0);
    }
    return item_tensor(call, call->arguments[index].items);
}

static View times(Call *call, View view, double factor)
{
    return factor == 1
               ? view
               : compose_binary(call->composer, FUNCTION_MULTIPLY, view, view_of_number(factor));
}

static void multiply(Call *call)
{
    call_return(call, compose_matmul(call->composer, argument_at(call, 0), argument_at(call, 1)));
}

static void multiply_and_add(Call *call)
{
    View addend = argument_at(call, 0);
    View a = argument_at(call, 1);
    View b = argument_at(call, 2);
    double alpha = call_number(call, "alpha", 1);
    double beta = call_number(call, "beta", 1);
    if (alpha == 1 && beta == 1 && b.rank == 2) {
        call_return(call, compose_linear(call->composer, a, view_transpose(&b, 0, 1), &addend));
        return;
    }
    View product = times(call, compose_matmul(call->composer, a, b), alpha);
    call_return(call, beta == 0 ? product
                                : compose_binary(call->composer, FUNCTION_ADD, product,
                                                 times(call, addend, beta)));
}

static void outer_product(Call *call)
{
    View column = compose_insert_axis(call->composer, argument_at(call, 0), 1);
    call_return(call,
                compose_binary(call->composer, FUNCTION_MULTIPLY, column, argument_at(call, 1)));
}

/* ---- einsum ---- */

/* A tensor with a letter for each axis. Those of an ellipsis are digits, counted from its end. */
typedef struct {
    View view;
    char letters[MAX_VIEW_RANK + 1];
} Term;

static bool has(const char *letters, char letter)
{
    return strchr(letters, letter) != NULL;
}

/* Reads up to a comma or an arrow, and returns what follows. `rank` is the most that it may have,
 * which an ellipsis makes up; or for a result, `spread` is the ellipsis's own. */
static const char *read_letters(Call *call, const char *text, int rank, int spread, char *letters)
{
    size_t length = strcspn(text, ",-");
    int named = 0;
    for (size_t i = 0; i < length; i++) {
        named += isalpha((unsigned char)text[i]) != 0;
    }
    spread = spread >= 0 ? spread : rank - named;
    int count = 0;
    for (size_t i = 0; i < length; i++) {
        bool is_letter = isalpha((unsigned char)text[i]);
        for (int left = is_letter ? 1 : text[i] == '.' ? spread : 0; left > 0; left--) {
            char letter = (char)(is_letter ? text[i] : '0' + left);
            if (count == rank || memchr(letters, letter, (size_t)count)) {
                call_fail(call, "is supported with at most %d axes, and no diagonal",
                          MAX_VIEW_RANK);
                break;
            }
            letters[count++] = letter;
        }
        spread = text[i] == '.' ? 0 : spread;
    }
    letters[count] = '\0';
    return text + length + (text[length] == ',');
}

/* With these axes in this order; any that it lacks has size 1. It must have no others. */
static View arranged(Call *call, Term term, const char *letters)
{
    AxisOrder order = {{0}};
    for (int i = 0; letters[i]; i++) {
        if (!has(term.letters, letters[i])) {
            term.letters[term.view.rank % MAX_VIEW_RANK] = letters[i];
            term.view = compose_insert_axis(call->composer, term.view, term.view.rank);
        }
        order.axes[i] = (int)(strchrnul(term.letters, letters[i]) - term.letters) % MAX_VIEW_RANK;
    }
    return view_permute(&term.view, order);
}

static Term summed_except(Call *call, Term term, const char *kept)
{
    Term result = {0};
    unsigned axes = 0;
    for (int i = 0, count = 0; term.letters[i]; i++) {
        if (has(kept, term.letters[i])) {
            result.letters[count++] = term.letters[i];
        } else {
            axes |= 1U << i;
        }
    }
    result.view =
        view_without_axes(compose_reduce(call->composer, term.view, axes, REDUCTION_SUM), axes);
    return result;
}

/* The letters of a product, by their parts in it. */
typedef struct {
    Label stack; /* both have them, or they hold the batch */
    Label rows;
    Label depth;
    Label columns;
} Parts;

static Parts parts_of(const Term *a, const Term *b, const char *kept)
{
    Parts parts = {0};
    for (const Term *term = a; term; term = term == a ? b : NULL) {
        for (int i = 0; term->letters[i]; i++) {
            char letter = term->letters[i];
            bool is_in_both = has(a->letters, letter) && has(b->letters, letter);
            Label *part = !has(kept, letter)                                   ? &parts.depth
                          : is_in_both || view_size(&term->view, i).per_sample ? &parts.stack
                          : term == a                                          ? &parts.rows
                                                                               : &parts.columns;
            if (!has(part->text, letter)) {
                TEXT_APPEND(part->text, "%c", letter);
            }
        }
    }
    return parts;
}

/* Makes one axis of `count`, even of none. */
static View merged(Call *call, View view, int first, size_t count)
{
    return count > 0 ? compose_merge(call->composer, view, first, (int)count)
                     : compose_insert_axis(call->composer, view, first);
}

static View as_matrices(Call *call, const Term *term, const Parts *parts, const char *down,
                        const char *across)
{
    int first = (int)strlen(parts->stack.text);
    View view = arranged(call, *term, text_label("%s%s%s", parts->stack.text, down, across).text);
    return merged(call, merged(call, view, first, strlen(down)), first + 1, strlen(across));
}

static Term contracted(Call *call, Term a, Term b, const char *kept)
{
    a = summed_except(call, a, text_label("%s%s", b.letters, kept).text);
    b = summed_except(call, b, text_label("%s%s", a.letters, kept).text);
    Parts parts = parts_of(&a, &b, kept);
    Term result = {0};
    size_t stack = strlen(parts.stack.text);
    size_t widest =
        (size_t)larger((int64_t)strlen(parts.rows.text), (int64_t)strlen(parts.columns.text));
    if (!TEXT_FORMAT(result.letters, "%s%s%s", parts.stack.text, parts.rows.text,
                     parts.columns.text) ||
        stack + widest + strlen(parts.depth.text) > MAX_VIEW_RANK) {
        call_fail(call, "gives more than %d axes", MAX_VIEW_RANK);
        return a;
    }
    if (!*parts.depth.text) {
        result.view =
            compose_binary(call->composer, FUNCTION_MULTIPLY, arranged(call, a, result.letters),
                           arranged(call, b, result.letters));
        return result;
    }
    View product = compose_matmul(
        call->composer, as_matrices(call, &a, &parts, parts.rows.text, parts.depth.text),
        as_matrices(call, &b, &parts, parts.depth.text, parts.columns.text));
    Sizes sizes = view_sizes(&product);
    for (sizes.rank = (int)stack; result.letters[sizes.rank]; sizes.rank++) {
        const Term *owner = has(a.letters, result.letters[sizes.rank]) ? &a : &b;
        sizes.axes[sizes.rank] =
            view_size(&owner->view,
                      (int)(strchr(owner->letters, result.letters[sizes.rank]) - owner->letters));
    }
    result.view = compose_reshape(call->composer, product, sizes);
    return result;
}

/* Without an arrow: the ellipsis, and then the letters that come once, in their order. */
static Label implied_result(const char *equation)
{
    Label result = {"..."};
    for (int code = 'A'; code <= 'z'; code++) {
        char letter = (char)code;
        if (isalpha(letter) && has(equation, letter) &&
            strchr(equation, letter) == strrchr(equation, letter)) {
            TEXT_APPEND(result.text, "%c", letter);
        }
    }
    return result;
}

static void sum_by_equation(Call *call)
{
    enum {
        MAX_TERMS = 6
    };
    const char *equation = call_text(call, "equation", "");
    const Argument *tensors = call_argument(call, "tensors");
    if (!tensors || tensors->count < 1 || tensors->count > MAX_TERMS) {
        call_fail(call, "is supported with 1 to %d tensors", MAX_TERMS);
        return;
    }
    Term terms[MAX_TERMS] = {0};
    const char *next = equation;
    int spread = 0;
    for (int i = 0; i < tensors->count; i++) {
        terms[i].view = item_tensor(call, &tensors->items[i]);
        next = read_letters(call, next, terms[i].view.rank, -1, terms[i].letters);
        const char *digit = strpbrk(terms[i].letters, "12345678");
        spread = (int)larger(spread, digit ? *digit - '0' : 0);
        if (strlen(terms[i].letters) != (size_t)terms[i].view.rank) {
            call_fail(call, "names fewer axes than a tensor has");
        }
    }
    Term result = {0};
    Label implied = implied_result(equation);
    read_letters(call, text_starts_with(next, "->") ? next + 2 : implied.text, MAX_VIEW_RANK,
                 spread, result.letters);
    for (int i = 1; i < tensors->count && !call->composer->has_failed; i++) {
        Label kept = text_label("%s", result.letters);
        for (int later = i + 1; later < tensors->count; later++) {
            TEXT_APPEND(kept.text, "%s", terms[later].letters);
        }
        terms[0] = contracted(call, terms[0], terms[i], kept.text);
    }
    if (!call->composer->has_failed) {
        call_return(call,
                    arranged(call, summed_except(call, terms[0], result.letters), result.letters));
    }
}

static void bilinear(Call *call)
{
    Term first = {call_tensor(call, "input1"), "bi"};
    Term second = {call_tensor(call, "input2"), "bj"};
    Term weight = {call_tensor(call, "weight"), "oij"};
    if (first.view.rank != 2 || second.view.rank != 2 || weight.view.rank != 3) {
        call_fail(call, "is supported for batches of vectors");
        return;
    }
    View result = arranged(
        call, contracted(call, contracted(call, first, weight, "boj"), second, "bo"), "bo");
    call_return(call, call_has(call, "bias") ? compose_binary(call->composer, FUNCTION_ADD, result,
                                                              call_tensor(call, "bias"))
                                             : result);
}

const AtenSpelling aten_products[] = {
    {"matmul", .read = multiply},
    {"mm", .read = multiply},
    {"bmm", .read = multiply},
    {"mv", .read = multiply},
    {"dot", .read = multiply},
    {"addmm", .read = multiply_and_add},
    {"baddbmm", .read = multiply_and_add},
    {"outer", .read = outer_product},
    {"einsum", .read = sum_by_equation},
    {"bilinear", .read = bilinear},
    {0},
};
