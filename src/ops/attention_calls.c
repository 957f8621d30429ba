/* Attention from PyTorch's scaled_dot_product_attention. */
#include "ops/op_file.h"

#include <string.h>

/* Makes a part (..., heads, rows, width) the node's input. It stays where it is if it is some
 * columns of a value, as each of a packed projection's three is. */
static void take_part(Call *call, Node *node, int part, View view)
{
    view = view_transpose(&view, view.rank - 3, view.rank - 2);
    View matrix = view;
    Dimension rows = {view_count(&view), view_batch_axis(&view) >= 0};
    int64_t columns = view_size(&view, view.rank - 2).size * view_size(&view, view.rank - 1).size;
    rows.size /= columns;
    bool is_in_place = view_has_samples(&view) && view.value->type.scalar == SCALAR_ACTIVATION &&
                       view_reshape(&matrix, &(Sizes){2, {rows, {columns, false}}});
    if (is_in_place) {
        int channels = view.value->shape.channels;
        View whole = matrix;
        whole.offset = 0;
        whole.axes[1] = (ViewAxis){1, {{channels, 1, false}}};
        const ViewAxis *across = &matrix.axes[1];
        is_in_place = view_is_dense(&whole) && across->count == 1 &&
                      across->factors[0].stride == 1 && view.offset + columns <= channels;
    }
    node->attributes.attention.offsets[part] = is_in_place ? view.offset : 0;
    node->inputs[part] = is_in_place
                             ? view.value
                             : compose_value(call->composer, view, view_rows_type(&view, columns));
}

/* False if one stride cannot step through those axes. */
static bool find_stride(const View *view, int first, int count, int32_t *stride)
{
    View part = {view->value, .rank = count};
    memcpy(part.axes, view->axes + first, (size_t)count * sizeof(ViewAxis));
    Loops loops;
    bool is_one_loop = views_loops(&part, 1, &loops) && loops.count == 1;
    *stride = loops.operands[0].strides[0];
    return is_one_loop;
}

static bool find_mask_access(const View *mask, MaskAccess *access)
{
    int heads = mask->rank - 3;
    access->offset = mask->offset;
    return mask->value && find_stride(mask, 0, heads, &access->group) &&
           find_stride(mask, heads, 1, &access->head) &&
           find_stride(mask, heads + 1, 1, &access->query) &&
           find_stride(mask, heads + 2, 1, &access->key);
}

static void take_mask(Call *call, Node *node, View mask, Sizes scores)
{
    if (mask.is_whole) {
        mask = compose_where(call->composer, mask, view_of_number(0), view_of_number(-INFINITY));
    }
    mask = compose_expand(call->composer, mask, scores);
    if (!find_mask_access(&mask, &node->attributes.attention.mask)) {
        mask = compose_dense(call->composer, mask);
        find_mask_access(&mask, &node->attributes.attention.mask);
    }
    node->inputs[ATTENTION_MASK] = mask.value;
}

/* The kernels give a mask no gradient, so one that is learnt is added step by step. */
static View attention_by_steps(Call *call, const View *parts, double scale, double rate)
{
    Composer *composer = call->composer;
    int last = parts->rank - 1;
    View query =
        compose_binary(composer, FUNCTION_MULTIPLY, parts[ATTENTION_QUERY], view_of_number(scale));
    View scores =
        compose_matmul(composer, query, view_transpose(&parts[ATTENTION_KEY], last - 1, last));
    Rows rows = compose_rows(
        composer, compose_binary(composer, FUNCTION_ADD, scores, call_tensor(call, "attn_mask")),
        last);
    View shares =
        rows_result(&rows, compose_node(composer, (Node){&op_softmax, .inputs = {rows.value}}));
    return compose_matmul(composer, op_dropout_apply(call, shares, rate, call->stream),
                          parts[ATTENTION_VALUE]);
}

/* Gives all three an axis of heads that is free of the batch, and the same axes before it. */
static void align_parts(Call *call, View *parts)
{
    View leading[ATTENTION_PARTS];
    bool lacks_heads = parts->rank < 3 || view_batch_axis(parts) == parts->rank - 3;
    for (int i = 0; i < ATTENTION_PARTS; i++) {
        if (parts[i].rank < 2 || view_batch_axis(&parts[i]) >= parts[i].rank - 2) {
            call_fail(call, "attends across the samples of a batch");
            return;
        }
        parts[i] = lacks_heads || parts[i].rank < 3
                       ? compose_insert_axis(call->composer, parts[i], parts[i].rank - 2)
                       : parts[i];
        leading[i] = parts[i];
        leading[i].rank -= 3;
    }
    Sizes sizes = compose_broadcast_sizes(call->composer, leading, ATTENTION_PARTS);
    sizes.rank += 3;
    for (int i = 0; i < ATTENTION_PARTS; i++) {
        for (int back = 1; back <= 3; back++) {
            sizes.axes[sizes.rank - back] = view_size(&parts[i], parts[i].rank - back);
        }
        parts[i] = compose_expand(call->composer, parts[i], sizes);
    }
}

static Attention attention_of(Call *call, const View *parts, double scale)
{
    Sizes query = view_sizes(&parts[ATTENTION_QUERY]);
    Sizes value = view_sizes(&parts[ATTENTION_VALUE]);
    int heads = query.rank - 3;
    Sizes groups = query;
    groups.rank = heads;
    if (view_size(&parts[ATTENTION_KEY], heads).size != value.axes[heads].size ||
        view_size(&parts[ATTENTION_KEY], heads + 2).size != query.axes[heads + 2].size) {
        call_fail(call, "has keys that do not match its queries and values");
    }
    return (Attention){
        .groups = (int)sizes_count(&groups),
        .queries = (int)query.axes[heads + 1].size,
        .keys = (int)value.axes[heads + 1].size,
        .heads = (int)query.axes[heads].size,
        .kv_heads = (int)value.axes[heads].size,
        .key_width = (int)query.axes[heads + 2].size,
        .value_width = (int)value.axes[heads + 2].size,
        .scale = (float)scale,
        .causal = call_integer(call, "is_causal", false),
    };
}

static void read_attention(Call *call)
{
    View parts[] = {call_tensor(call, "query"), call_tensor(call, "key"),
                    call_tensor(call, "value")};
    int rank = (int)larger(parts[ATTENTION_QUERY].rank, parts[ATTENTION_KEY].rank);
    double rate = call_number(call, "dropout_p", 0);
    double scale =
        call_number(call, "scale",
                    1 / sqrt((double)view_size(parts, call_axis(call, "", -1, parts->rank)).size));
    View mask = call_has(call, "attn_mask") ? call_tensor(call, "attn_mask") : view_of_constant(0);
    if (!mask.is_whole && parts[ATTENTION_KEY].rank == parts->rank && parts->rank >= 2 &&
        compose_is_learnt(call->composer, mask.value)) {
        call_return(call, attention_by_steps(call, parts, scale, rate));
        return;
    }
    align_parts(call, parts);
    if (call->composer->has_failed) {
        return;
    }
    Node node = {&op_attention, .attributes = {.attention = attention_of(call, parts, scale),
                                               .rate = (float)rate,
                                               .stream = call->stream}};
    int heads = parts->rank - 3;
    bool added_heads = parts->rank > rank;
    for (int i = 0; i < ATTENTION_PARTS; i++) {
        take_part(call, &node, i, parts[i]);
    }
    if (call_has(call, "attn_mask")) {
        Sizes scores = view_sizes(parts);
        scores.axes[heads + 2].size = node.attributes.attention.keys;
        take_mask(call, &node,
                  added_heads && mask.rank > 2
                      ? compose_insert_axis(call->composer, mask, mask.rank - 2)
                      : mask,
                  scores);
    }
    View like = view_transpose(parts, heads, heads + 1);
    like.axes[heads + 2] = parts[ATTENTION_VALUE].axes[heads + 2];
    like.is_whole = false;
    View result = view_dense(&like, compose_node(call->composer, node));
    result = view_transpose(&result, heads, heads + 1);
    call_return(call, added_heads ? view_remove_axis(&result, heads) : result);
}

const AtenSpelling attention_calls[] = {{"scaled_dot_product_attention", .read = read_attention},
                                        {0}};
