/* Products of views. One with a weight is a linear layer, and any other a matmul. */
#include "spelling/compose.h"

#include "ops/ops.h"

static bool is_weight(const View *view)
{
    return !view_has_samples(view) && view_batch_axis(view) < 0;
}

/* The same bytes, since a linear layer takes no image. */
static const Value *without_pixels(Composer *composer, const Value *value)
{
    Shape shape = value->shape;
    if (shape.kind != SHAPE_IMAGE) {
        return value;
    }
    View view = view_of(value);
    return compose_value(composer, view_move_axis(&view, 1, 3),
                         view_rows_type(&view, shape.channels));
}

View compose_linear(Composer *composer, View input, View weight, const View *bias)
{
    if (!is_weight(&weight) || weight.rank != 2 || is_weight(&input) ||
        (bias &&
         !(is_weight(bias) && bias->rank == 1 && view_count(bias) == view_size(&weight, 0).size))) {
        View factor = weight.rank == 2 ? view_transpose(&weight, 0, 1) : weight;
        View product = compose_matmul(composer, input, factor);
        return bias ? compose_binary(composer, FUNCTION_ADD, product, *bias) : product;
    }
    Rows rows = compose_rows(composer, input, (int)larger(input.rank - 1, 0));
    Node node = {&op_linear, .inputs = {without_pixels(composer, rows.value)}};
    node.inputs[OPERAND_WEIGHT] = compose_weight(composer, weight, LAYOUT_ROW_MAJOR);
    node.inputs[OPERAND_BIAS] = bias ? compose_weight(composer, *bias, LAYOUT_ROW_MAJOR) : NULL;
    return rows_result(&rows, compose_node(composer, node));
}

/* Lays out one factor, whose leading axes are the groups', as the node's input `index`. */
static void take_factor(Composer *composer, Node *node, int index, View view)
{
    Matmul *matmul = &node->attributes.matmul;
    int last = view.rank - 1;
    bool is_shared = true;
    for (int i = 0; i < last - 1; i++) {
        is_shared &= view_repeats(&view, i) || view_size(&view, i).size == 1;
    }
    for (int i = 0; is_shared && i < last - 1; i++) {
        view.axes[i] = (ViewAxis){0};
    }
    matmul->shared[index] = is_shared && matmul->groups > 1;
    matmul->transposed[index] =
        view_size(&view, last).size > 1 && view_memory_order(&view).axes[last] == last - 1;
    view = matmul->transposed[index] ? view_transpose(&view, last - 1, last) : view;
    Type type = view_has_samples(&view) ? view_rows_type(&view, view_size(&view, last).size)
                                        : view_type(&view, false);
    node->inputs[index] = !view_has_samples(&view) && view_is_dense(&view)
                              ? view.value
                              : compose_value(composer, view, type);
}

/* Both have two axes or more, and any batch is before the last two. */
static View multiply_stacks(Composer *composer, View a, View b)
{
    View leading[] = {a, b};
    leading[0].rank -= 2;
    leading[1].rank -= 2;
    Sizes groups = compose_broadcast_sizes(composer, leading, COUNT_OF(leading));
    Sizes sizes = groups;
    sizes.rank += 2;
    Node node = {.op = &op_matmul};
    node.attributes.matmul = (Matmul){
        (int)sizes_count(&groups), (int)view_size(&a, a.rank - 2).size,
        (int)view_size(&a, a.rank - 1).size, .columns = (int)view_size(&b, b.rank - 1).size};
    View factors[] = {a, b};
    int64_t place = 0;
    for (int i = 0; i < COUNT_OF(factors); i++) {
        sizes.axes[groups.rank] = view_size(&factors[i], factors[i].rank - 2);
        sizes.axes[groups.rank + 1] = view_size(&factors[i], factors[i].rank - 1);
        factors[i] = compose_expand(composer, factors[i], sizes);
        int64_t own = view_has_samples(&factors[i]) ? view_batch_place(&factors[i]) : 0;
        if (own && place && own != place) {
            compose_fail(composer, "combines one sample with another");
        }
        place = own ? own : place;
        take_factor(composer, &node, i, factors[i]);
    }
    View like = factors[!view_has_samples(&factors[0])];
    like.axes[groups.rank] = factors[0].axes[groups.rank];
    like.axes[groups.rank + 1] = factors[1].axes[groups.rank + 1];
    like.is_whole = false;
    if ((double)view_count(&like) > (double)MAX_TENSOR_ELEMENTS) {
        compose_fail(composer, "gives more than %s values", text_count(MAX_TENSOR_ELEMENTS).text);
        return a;
    }
    return view_dense(&like, compose_node(composer, node));
}

/* The rows of `a` hold the batch. It becomes an axis of its own, before them. */
static View multiply_samples(Composer *composer, View a, View b)
{
    if (b.rank != 2 || view_batch_axis(&b) >= 0) {
        compose_fail(composer, "sets samples against each other");
    }
    Rows rows = compose_rows(composer, a, a.rank - 1);
    View stack = view_of(without_pixels(composer, rows.value));
    stack = stack.rank == 2 ? view_insert_axis(&stack, 1) : stack;
    const Value *product = composer->has_failed ? NULL : multiply_stacks(composer, stack, b).value;
    return composer->has_failed ? a : rows_result(&rows, product);
}

static View multiply_matrices(Composer *composer, View a, View b)
{
    Sizes sizes[] = {view_sizes(&a), view_sizes(&b)};
    Dimension depth = sizes[0].axes[a.rank - 1];
    if (depth.per_sample || sizes[1].axes[b.rank - 2].per_sample) {
        compose_fail(composer, "works across the samples of a batch");
    } else if (!dimension_equal(depth, sizes[1].axes[b.rank - 2])) {
        compose_fail(composer, "cannot multiply %s by %s", sizes_label(&sizes[0]).text,
                     sizes_label(&sizes[1]).text);
    }
    if (composer->has_failed) {
        return a;
    }
    if (b.rank == 2 && is_weight(&b) && !is_weight(&a)) {
        return compose_linear(composer, a, view_transpose(&b, 0, 1), NULL);
    }
    if (sizes[0].axes[a.rank - 2].per_sample) {
        return multiply_samples(composer, a, b);
    }
    if (sizes[1].axes[b.rank - 1].per_sample) {
        View product = multiply_matrices(composer, view_transpose(&b, b.rank - 2, b.rank - 1),
                                         view_transpose(&a, a.rank - 2, a.rank - 1));
        return view_transpose(&product, product.rank - 2, product.rank - 1);
    }
    return multiply_stacks(composer, a, b);
}

View compose_matmul(Composer *composer, View a, View b)
{
    if (a.rank == 0 || b.rank == 0) {
        compose_fail(composer, "multiplies a tensor that has no axes");
        return a;
    }
    View product = multiply_matrices(composer, a.rank == 1 ? view_insert_axis(&a, 0) : a,
                                     b.rank == 1 ? view_insert_axis(&b, 1) : b);
    product = a.rank == 1 ? view_remove_axis(&product, (int)larger(product.rank - 2, 0)) : product;
    return b.rank == 1 ? view_remove_axis(&product, (int)larger(product.rank - 1, 0)) : product;
}
