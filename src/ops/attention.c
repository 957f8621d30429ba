/* y = dropout(softmax(scale q k' + mask)) v for each head of each group of each sample, as
 * torch.nn.functional.scaled_dot_product_attention. The attribute `attention` has the sizes; `rate`
 * and `stream` are the dropout's, which is computed again in the backward pass.
 *
 *     input 0, the query   (B, G T rows, channels)   H heads of D channels, from offsets[0]
 *     input 1, the key     (B, G S rows, channels)   kv_heads of D, from offsets[1]
 *     input 2, the value   (B, G S rows, channels)   kv_heads of Dv, from offsets[2]
 *     input 3, the mask    any shape, with or without a batch; may be absent
 *     input 4, the cache   only in generation; see attention_cached.c
 *     the output           the query's shape, with H Dv channels
 *
 * One value may be two or three of the first inputs, as a packed projection is. Parts of it that do
 * not overlap then get one gradient between them. Channels that no part covers get zeros.
 *
 * The mask is added to the scaled scores, may hold -inf, and gets no gradient. It may come with
 * `causal`. A query that sees no key gives zeros. Each row's softmax normaliser is saved. */
#include "ops/attention.h"

#include "base/memory.h"
#include "onnx/strided.h"
#include "ops/op_file.h"

static const char *const part_names[] = {"queries", "keys", "values"};

/* ---- Shapes ---- */

static bool sizes_fit(const Node *node, Misfit *misfit)
{
    const Attention *attention = &node->attributes.attention;
    const int sizes[] = {attention->groups,  attention->queries,   attention->keys,
                         attention->heads,   attention->key_width, attention->value_width,
                         attention->kv_heads};
    bool are_positive = true;
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        are_positive &= sizes[i] > 0;
    }
    if (!are_positive) {
        TEXT_COPY(misfit->wanted.text, "at least one group, query, key, head and feature");
    } else if (attention->heads % attention->kv_heads != 0) {
        TEXT_FORMAT(misfit->wanted.text, "a number of key heads that divides its %d heads, not %d",
                    attention->heads, attention->kv_heads);
    } else if ((double)attention->heads * attention->value_width > (double)MAX_TENSOR_ELEMENTS) {
        TEXT_COPY(misfit->wanted.text, "fewer heads or narrower values");
    } else if (!isfinite(attention->scale) ||
               !(node->attributes.rate >= 0 && node->attributes.rate <= 1)) {
        TEXT_COPY(misfit->wanted.text, "a finite scale and a dropout rate from 0 to 1");
    } else {
        return true;
    }
    return false;
}

static bool part_fits(const Node *node, int part, Misfit *misfit)
{
    const Attention *attention = &node->attributes.attention;
    const Value *operand = node->inputs[part];
    Range channels = attention_channels(attention, part);
    int rows = attention_rows(attention, part);
    misfit->input = operand ? part : 0;
    if (!operand || !value_has_batch(operand) || operand->type.scalar != SCALAR_ACTIVATION) {
        TEXT_FORMAT(misfit->wanted.text, "%s of real numbers for each sample", part_names[part]);
    } else if (shape_rows(operand->shape) != (int64_t)attention->groups * rows) {
        TEXT_FORMAT(misfit->wanted.text, "%d x %d %s", attention->groups, rows, part_names[part]);
    } else if (channels.begin < 0 || channels.end > operand->shape.channels) {
        TEXT_FORMAT(misfit->wanted.text, "%s in features %lld to %lld", part_names[part],
                    (long long)channels.begin, (long long)channels.end - 1);
    } else {
        return true;
    }
    return false;
}

static bool mask_fits(const Node *node, Misfit *misfit)
{
    const Attention *attention = &node->attributes.attention;
    const Value *mask = node->inputs[ATTENTION_MASK];
    if (!mask) {
        return true;
    }
    MaskAccess access = attention->mask;
    const double spans[] = {
        access.group * (attention->groups - 1.0), access.head * (attention->heads - 1.0),
        access.query * (attention->queries - 1.0), access.key * (attention->keys - 1.0)};
    double first = access.offset;
    double last = access.offset;
    for (int i = 0; i < COUNT_OF(spans); i++) {
        first += fmin(spans[i], 0);
        last += fmax(spans[i], 0);
    }
    bool is_real = mask->type.scalar == SCALAR_ACTIVATION || mask->type.scalar == SCALAR_FLOAT;
    if (is_real && first >= 0 && last < (double)shape_size(mask->shape)) {
        return true;
    }
    misfit->input = ATTENTION_MASK;
    TEXT_FORMAT(misfit->wanted.text, "a mask of real numbers with elements %.0f to %.0f", first,
                last);
    return false;
}

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    bool fits = sizes_fit(node, misfit);
    for (int part = 0; fits && part < ATTENTION_PARTS; part++) {
        fits = part_fits(node, part, misfit);
    }
    if (!fits || !mask_fits(node, misfit)) {
        return 0;
    }
    Shape shape = node->inputs[ATTENTION_QUERY]->shape;
    shape.channels = node->attributes.attention.heads * node->attributes.attention.value_width;
    outputs[0] = type_of_batch(SCALAR_ACTIVATION, shape);
    outputs[1] = type_of_opaque();
    return 2;
}

/* ---- Gradients ---- */

/* The input whose gradient holds a part's: the first that is the same value, unless the part
 * overlaps an earlier one there. It then has its own, and the tape adds the two. */
static int gradient_place(const Node *node, int part)
{
    const Attention *attention = &node->attributes.attention;
    Range own = attention_channels(attention, part);
    int place = part;
    for (int earlier = part - 1; earlier >= 0; earlier--) {
        if (node_operand(node, earlier) == node_operand(node, part)) {
            Range other = attention_channels(attention, earlier);
            if (own.begin < other.end && other.begin < own.end) {
                return part;
            }
            place = earlier;
        }
    }
    return place;
}

const Value *op_attention_gradient(const Node *node, int part)
{
    return node->outputs[gradient_place(node, part)];
}

bool op_attention_leaves_gaps(const Node *node, int output)
{
    int64_t covered = 0;
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        Range channels = attention_channels(&node->attributes.attention, part);
        covered += gradient_place(node, part) == output ? channels.end - channels.begin : 0;
    }
    return node->outputs[output] && covered < node->outputs[output]->shape.channels;
}

static bool blocks_gradient(const Node *node, int input)
{
    return input >= ATTENTION_PARTS || gradient_place(node, input) != input;
}

static void differentiate(Tape *tape, const Node *node)
{
    const Value *const *inputs = node->inputs;
    tape_derive(tape, (Derivative){PASS_BACKWARD,
                                   {0, ATTENTION_PARTS},
                                   .reads = {inputs[ATTENTION_QUERY], inputs[ATTENTION_KEY],
                                             inputs[ATTENTION_VALUE], inputs[ATTENTION_MASK],
                                             node->outputs[0], node_saved(node)}});
}

/* ---- Costs ---- */

/* The backward pass has twice the forward pass's products, not counting the scores made again. */
static double flops(const Node *node)
{
    const Attention *attention = &node->attributes.attention;
    double diagonal = attention->causal ? (double)smaller(attention->queries, attention->keys) : 0;
    double scores = attention->causal ? diagonal * (diagonal + 1) / 2 +
                                            (attention->queries - diagonal) * attention->keys
                                      : (double)attention->queries * attention->keys;
    return (node->pass == PASS_FORWARD ? 2 : 4) * (double)attention_planes(attention, 1) * scores *
           ((double)attention->key_width + attention->value_width);
}

/* A score's error passes through exp into a second sum. Going backward it passes through two, and
 * the slope of a score is a difference. */
static Rounding rounding(const Node *node, int batch)
{
    (void)batch;
    const Attention *attention = &node->attributes.attention;
    int64_t terms = (int64_t)attention->key_width + attention->keys;
    if (node->pass == PASS_FORWARD) {
        return (Rounding){terms, 2};
    }
    int64_t readers = (int64_t)attention->queries * attention_sharers(attention);
    return (Rounding){terms + attention->value_width + readers, 4};
}

/* Gradients shrink with the number of keys that are seen, and a causal layer's first queries see
 * few. With two, a score's slope is a quarter of a difference of two sums of Dv terms, and a
 * query's gradient is that times a difference of two keys. */
static double largest_rows(const Node *node)
{
    const Attention *attention = &node->attributes.attention;
    bool has_short_rows = attention->causal && node->pass != PASS_FORWARD;
    return has_short_rows ? fmin(fabsf(attention->scale) * sqrt(attention->value_width), 1) / 2 : 0;
}

static void describe(const Node *node, Phrase *problem)
{
    const Attention *attention = &node->attributes.attention;
    const int *offsets = attention->offsets;
    TEXT_APPEND(problem->text, ", %d/%d heads of %d at %d+%d+%d, %dx%d keys, scale %.3g%s",
                attention->heads, attention->kv_heads, attention->key_width, offsets[0], offsets[1],
                offsets[2], attention->groups, attention->keys, attention->scale,
                attention->causal ? ", causal" : "");
    if (node_operand(node, ATTENTION_MASK)) {
        MaskAccess mask = attention->mask;
        TEXT_APPEND(problem->text, ", mask %d+%d/%d/%d/%d", mask.offset, mask.group, mask.head,
                    mask.query, mask.key);
    }
    if (node_operand(node, ATTENTION_CACHE)) {
        TEXT_APPEND(problem->text, ", cache of %d", attention_cache_rows(node));
    }
    if (attention_rate(node) > 0) {
        TEXT_APPEND(problem->text, ", dropout %.3g", node->attributes.rate);
    }
}

/* ---- The reference ---- */

/* One head's rows of an operand, or of a gradient. */
typedef struct {
    double *first;
    int64_t stride;
} HeadRows;

typedef struct {
    const Attention *attention;
    HeadRows parts[ATTENTION_PARTS];
    HeadRows gradients[ATTENTION_PARTS];
    HeadRows output; /* going backward, its gradient */
    const double *mask;
    DropoutMask dropout;
    double *shares; /* (S); one query's softmax */
    double *slopes; /* (S); the gradient of that */
} Head;

static double *row_at(HeadRows rows, int row)
{
    return rows.first + row * rows.stride;
}

static HeadRows rows_in(const Interpreter *interpreter, const Node *node, const Value *value,
                        int part, Plane plane)
{
    if (!value) {
        return (HeadRows){0};
    }
    int64_t stride = value->shape.channels;
    int64_t start = attention_start(&node->attributes.attention, part, plane, stride);
    return (HeadRows){array_of(interpreter, value) + start, stride};
}

static Head head_at(const Interpreter *interpreter, const Node *node, int64_t index)
{
    const Attention *attention = &node->attributes.attention;
    Plane plane = attention_plane(attention, index);
    bool forward = node->pass == PASS_FORWARD;
    DropoutMask dropout = dropout_mask(&interpreter->step, node->attributes.stream,
                                       attention_rate(node), attention_planes(attention, 1));
    Head head = {attention, .dropout = attention_dropout(dropout, index)};
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        const Value *gradient = forward ? NULL : op_attention_gradient(node, part);
        head.parts[part] = rows_in(interpreter, node, node_operand(node, part), part, plane);
        head.gradients[part] = rows_in(interpreter, node, gradient, part, plane);
    }

    const Value *output = forward ? node->outputs[0] : node->inputs[0];
    head.output.stride = output->shape.channels;
    head.output.first = array_of(interpreter, output) +
                        attention_output_start(attention, plane, head.output.stride);
    const Value *mask = node_operand(node, ATTENTION_MASK);
    if (mask) {
        head.mask = array_of(interpreter, mask) + attention_mask_start(attention, plane) +
                    (value_has_batch(mask) ? plane.sample * shape_size(mask->shape) : 0);
    }
    return head;
}

/* Leaves a query's softmax in `shares`, and returns how many keys it covers. */
static int take_softmax(const Head *head, int query)
{
    const Attention *attention = head->attention;
    int keys = attention->causal ? (int)smaller(query + 1, attention->keys) : attention->keys;
    double peak = -INFINITY;
    for (int key = 0; key < keys; key++) {
        double score = attention->scale * plain_dot(row_at(head->parts[ATTENTION_QUERY], query),
                                                    row_at(head->parts[ATTENTION_KEY], key),
                                                    attention->key_width);
        if (head->mask) {
            score += head->mask[query * attention->mask.query + key * attention->mask.key];
        }
        head->shares[key] = score;
        peak = score > peak || isnan(score) ? score : peak;
    }
    if (peak == -INFINITY) {
        return 0;
    }
    double sum = 0;
    for (int key = 0; key < keys; key++) {
        head->shares[key] = exp(head->shares[key] - peak);
        sum += head->shares[key];
    }
    for (int key = 0; key < keys; key++) {
        head->shares[key] /= sum;
    }
    return keys;
}

static double kept(const Head *head, int query, int key)
{
    uint32_t element = (uint32_t)query * (uint32_t)head->attention->keys + (uint32_t)key;
    return dropout_factor(head->dropout, element);
}

static void forward_query(const Head *head, int query)
{
    int keys = take_softmax(head, query);
    for (int key = 0; key < keys; key++) {
        plain_add_scaled(row_at(head->output, query), row_at(head->parts[ATTENTION_VALUE], key),
                         head->attention->value_width, head->shares[key] * kept(head, query, key));
    }
}

static void add_gradient(const Head *head, int part, int row, const double *values, double scale)
{
    if (head->gradients[part].first) {
        plain_add_scaled(row_at(head->gradients[part], row), values,
                         attention_width(head->attention, part), scale);
    }
}

static void backward_query(const Head *head, int query)
{
    const double *dy = row_at(head->output, query);
    int keys = take_softmax(head, query);
    for (int key = 0; key < keys; key++) {
        const double *value = row_at(head->parts[ATTENTION_VALUE], key);
        double factor = kept(head, query, key);
        head->slopes[key] = factor * plain_dot(dy, value, head->attention->value_width);
        add_gradient(head, ATTENTION_VALUE, key, dy, factor * head->shares[key]);
    }
    double mean_slope = plain_dot(head->shares, head->slopes, keys);
    for (int key = 0; key < keys; key++) {
        double slope =
            head->attention->scale * head->shares[key] * (head->slopes[key] - mean_slope);
        add_gradient(head, ATTENTION_QUERY, query, row_at(head->parts[ATTENTION_KEY], key), slope);
        add_gradient(head, ATTENTION_KEY, key, row_at(head->parts[ATTENTION_QUERY], query), slope);
    }
}

/* It saves nothing. Heads that share keys stay on one thread. */
static void either_way(Interpreter *interpreter, const Node *node)
{
    const Attention *attention = &node->attributes.attention;
    int sharers = attention_sharers(attention);
    interpreter_bind(interpreter, node_saved(node), interpreter_allocate(interpreter, 0));

#pragma omp parallel for if (plain_is_worth_threads(interpreter->batch * flops(node)))
    for (int64_t first = 0; first < attention_planes(attention, interpreter->batch);
         first += sharers) {
        double *rows = memory_new(2 * (size_t)attention->keys, sizeof *rows);
        for (int64_t index = first; index < first + sharers; index++) {
            Head head = head_at(interpreter, node, index);
            head.shares = rows;
            head.slopes = rows + attention->keys;
            for (int query = 0; query < attention->queries; query++) {
                (node->pass == PASS_FORWARD ? forward_query : backward_query)(&head, query);
            }
        }
        free(rows);
    }
}

static void forward(Interpreter *interpreter, const Node *node)
{
    (node->inputs[ATTENTION_CACHE] ? attention_through_cache : either_way)(interpreter, node);
}

/* ---- ONNX ---- */

/* (B, G, rows, kv_heads, the heads that share one, channels), with its axes put in this order. */
static OnnxTensor onnx_part(Onnx *onnx, const Node *node, int part, Integers order)
{
    const Attention *attention = &node->attributes.attention;
    const Value *operand = node->inputs[part];
    Range channels = attention_channels(attention, part);
    OnnxTensor x = onnx_to_memory_order(onnx, onnx_operand(onnx, node, part), operand);
    if (channels.end - channels.begin < operand->shape.channels) {
        x = onnx_slice(onnx, x, -1, channels);
    }
    Integers shape = INTEGERS(
        ONNX_SAME, attention->groups, attention_rows(attention, part), attention->kv_heads,
        attention_heads(attention, part) / attention->kv_heads, attention_width(attention, part));
    return onnx_transpose(onnx, onnx_reshape(onnx, x, shape), order);
}

static OnnxTensor onnx_masked(Onnx *onnx, const Node *node, OnnxTensor scores)
{
    const Attention *attention = &node->attributes.attention;
    if (node->inputs[ATTENTION_MASK]) {
        MaskAccess mask = attention->mask;
        int sharers = attention_sharers(attention);
        Loops loops = {
            5,
            {attention->groups, attention->kv_heads, sharers, attention->queries, attention->keys},
            {{mask.offset, {mask.group, mask.head * sharers, mask.head, mask.query, mask.key}}}};
        scores = ONNX(onnx, "Add", scores, onnx_strided_operand(onnx, node, ATTENTION_MASK, loops));
    }
    if (!attention->causal) {
        return scores;
    }
    OnnxTensor queries = onnx_reshape(onnx, onnx_range(onnx, (Range){0, attention->queries}),
                                      INTEGERS(ONNX_REST, 1));
    OnnxTensor is_later =
        ONNX(onnx, "Less", queries, onnx_range(onnx, (Range){0, attention->keys}));
    return ONNX(onnx, "Where", is_later, onnx_number(onnx, -INFINITY), scores);
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    const Attention *attention = &node->attributes.attention;
    Integers heads_first = INTEGERS(0, 1, 3, 4, 2, 5);
    OnnxTensor queries = onnx_part(onnx, node, ATTENTION_QUERY, heads_first);
    OnnxTensor keys = onnx_part(onnx, node, ATTENTION_KEY, INTEGERS(0, 1, 3, 4, 5, 2));
    OnnxTensor values = onnx_part(onnx, node, ATTENTION_VALUE, heads_first);

    OnnxTensor scores = ONNX(onnx, "MatMul", queries, keys);
    scores = onnx_masked(onnx, node, onnx_with_number(onnx, "Mul", scores, attention->scale));
    OnnxTensor shares = node->inputs[ATTENTION_MASK] ? onnx_softmax(onnx, scores, -1, false)
                                                     : ONNX(onnx, "Softmax", scores);
    OnnxTensor y =
        onnx_transpose(onnx, ONNX(onnx, "MatMul", shares, values), INTEGERS(0, 1, 4, 2, 3, 5));
    return onnx_from_memory_order(onnx, y, node->outputs[0]);
}

static const OpCase cases[] = {
    {"packed", "{type: attention, heads: 2}", SEQUENCE(7, 10), .batch = 3},
    {"long, causal", "{type: dot_product_attention, heads: 1, causal: true}", SEQUENCE(135, 9),
     .batch = 1},
    {"shared keys, dropout",
     "{type: dot_product_attention, heads: 4, kv_heads: 2, groups: 2, dropout: 0.3}",
     SEQUENCE(6, 24), .batch = 2},
    {"one sample, mask",
     "{type: dot_product_attention, heads: 2, kv_heads: 1, stored_mask: true, causal: true, "
     "dropout: 0.2}",
     SEQUENCE(19, 68), .batch = 1},
    {"fused", "{type: dot_product_attention, heads: 4, kv_heads: 2, groups: 2, causal: true}",
     SEQUENCE(22, 64), .batch = 2},
    {"cross, causal",
     "{type: matmul, name: query, rows: 3}, "
     "{type: attention, heads: 2, causal: true, from: [query, source]}",
     SEQUENCE(5, 6), .batch = 2},
    {"overlapping parts",
     "{type: dot_product_attention, heads: 4, kv_heads: 2, from: [source, source]}",
     SEQUENCE(5, 12), .batch = 2},
    {"many keys",
     "{type: matmul, name: query, rows: 2}, "
     "{type: dot_product_attention, heads: 1, from: [query, source, source]}",
     SEQUENCE(197, 35), .batch = 2},
    {"mask, wide values",
     "{type: linear, units: 3}, {type: floor, name: mask}, "
     "{type: linear, name: value, units: 34, from: source}, "
     "{type: dot_product_attention, heads: 2, groups: 2, scale: 0.7, "
     "from: [source, source, value, mask]}",
     SEQUENCE(6, 8), .batch = 2},
    {"mask of keys",
     "{type: matmul, rows: 1}, {type: floor, name: mask}, "
     "{type: dot_product_attention, heads: 1, from: [source, input, input, mask]}",
     SEQUENCE(5, 5), .batch = 3},
    {0},
};

const OpType op_attention = {
    .name = "attention",
    .dependence = DEPENDS_ON_DROPOUT,
    .infer = infer,
    .differentiate = differentiate,
    .decode = attention_decode,
    .blocks_gradient = blocks_gradient,
    .describe = describe,
    .flops = flops,
    .reference = {forward, either_way},
    .spellings = attention_spellings,
    .rounding = rounding,
    .aten = attention_calls,
    .largest_rows = largest_rows,
    .cases = cases,
    .onnx = onnx_spelling,
};
