/* cuDNN matches these graphs against its engines operation by operation, so even a multiplication
 * by one has to be there. */
#include "backend/cuda/attention_graph.h"

#include "backend/cuda/fused_graph.h"

#define WIDE CUDNN_DATA_FLOAT

enum {
    FUSED_PASSES = 2
};

struct FusedAttention {
    _Alignas(PACKET_BYTES) float scale; /* cuDNN reads these three numbers in place */
    int users;
    FusedAttention *next;
    _Alignas(PACKET_BYTES) float hidden;
    FusedProblem problem;
    bool is_planned;
    _Alignas(PACKET_BYTES) float one;
    Candidate plans[FUSED_PASSES];
    EngineSearch searches[FUSED_PASSES];
};

typedef struct {
    FusedGraph graph;
    const FusedProblem *problem;
    const Attention *attention;
} Description;

/* ---- Tensors ---- */

static cudnnDataType_t narrow_type(const Description *it)
{
    return gpu_cudnn_type(it->problem->precision);
}

/* A matrix for each head. */
static TensorLayout matrices(const Description *it, cudnnDataType_t type, int rows, int columns)
{
    return layout_dense(type, (int64_t)it->problem->batch * it->attention->groups,
                        it->attention->heads, rows, columns);
}

static TensorLayout scores_layout(const Description *it, cudnnDataType_t type)
{
    return matrices(it, type, it->attention->queries, it->attention->keys);
}

static TensorLayout each_query(const Description *it)
{
    return matrices(it, WIDE, it->attention->queries, 1);
}

static TensorLayout on_device(TensorLayout layout, FusedTensor id)
{
    layout.home = TENSOR_ON_DEVICE;
    layout.id = (int)id;
    return layout;
}

/* Heads side by side in rows of this stride. */
static TensorLayout in_rows(TensorLayout layout, int64_t stride, FusedTensor id)
{
    layout.strides[0] = layout.sizes[FUSED_ROW_AXIS] * stride;
    layout.strides[1] = layout.sizes[FUSED_COLUMN_AXIS];
    layout.strides[FUSED_ROW_AXIS] = stride;
    return on_device(layout, id);
}

/* `first` is the ID of the query, or of its gradient. */
static TensorLayout part_layout(const Description *it, int part, FusedTensor first)
{
    TensorLayout layout = matrices(it, narrow_type(it), attention_rows(it->attention, part),
                                   attention_width(it->attention, part));
    layout.sizes[1] = attention_heads(it->attention, part);
    return in_rows(layout, it->problem->strides[part], first + part);
}

static TensorLayout output_layout(const Description *it, FusedTensor id)
{
    const Attention *attention = it->attention;
    return in_rows(matrices(it, narrow_type(it), attention->queries, attention->value_width),
                   (int64_t)attention->heads * attention->value_width, id);
}

static Tensor number(Description *it, FusedTensor id)
{
    TensorLayout layout = on_device(layout_dense(WIDE, 1, 1, 1, 1), id);
    layout.home = TENSOR_ON_HOST;
    return fused_input(&it->graph, layout);
}

/* ---- Operations ---- */

static Tensor apply_into(Description *it, cudnnPointwiseMode_t mode, Tensor a, Tensor b,
                         TensorLayout result)
{
    return fused_pointwise(&it->graph, (Pointwise){mode, .operands = {a, b}}, result);
}

/* Its result is virtual, and has the first operand's sizes. */
static Tensor apply(Description *it, cudnnPointwiseMode_t mode, Tensor a, Tensor b)
{
    const int64_t *sizes = a.layout.sizes;
    return apply_into(it, mode, a, b, layout_dense(WIDE, sizes[0], sizes[1], sizes[2], sizes[3]));
}

static Tensor count_along(Description *it, Tensor scores, int axis)
{
    return fused_pointwise(&it->graph, (Pointwise){CUDNN_POINTWISE_GEN_INDEX, {scores}, axis},
                           scores_layout(it, CUDNN_DATA_INT32));
}

static Tensor hide_later_keys(Description *it, Tensor scores)
{
    if (!it->attention->causal) {
        return scores;
    }
    Tensor query = count_along(it, scores, FUSED_ROW_AXIS);
    Tensor key = count_along(it, scores, FUSED_COLUMN_AXIS);
    Tensor is_seen =
        apply_into(it, CUDNN_POINTWISE_CMP_GE, query, key, scores_layout(it, CUDNN_DATA_BOOLEAN));
    Pointwise choice = {CUDNN_POINTWISE_BINARY_SELECT,
                        .operands = {scores, number(it, FUSED_HIDDEN), is_seen}};
    return fused_pointwise(&it->graph, choice, scores_layout(it, WIDE));
}

static Tensor transposed_input(Description *it, int part)
{
    return fused_input(&it->graph, layout_transposed(part_layout(it, part, FUSED_QUERY)));
}

static void describe_forward(Description *it)
{
    FusedGraph *graph = &it->graph;
    const Tensor none = {0};
    Tensor query = fused_input(graph, part_layout(it, ATTENTION_QUERY, FUSED_QUERY));
    Tensor scores =
        fused_product(graph, query, transposed_input(it, ATTENTION_KEY), scores_layout(it, WIDE));
    scores = hide_later_keys(it, apply(it, CUDNN_POINTWISE_MUL, scores, number(it, FUSED_SCALE)));

    Tensor peak = fused_reduce(graph, CUDNN_REDUCE_TENSOR_MAX, scores, each_query(it));
    Tensor terms =
        apply(it, CUDNN_POINTWISE_EXP, apply(it, CUDNN_POINTWISE_SUB, scores, peak), none);
    Tensor sum = fused_reduce(graph, CUDNN_REDUCE_TENSOR_ADD, terms, each_query(it));
    apply_into(it, CUDNN_POINTWISE_ADD, peak, apply(it, CUDNN_POINTWISE_LOG, sum, none),
               it->problem->trains ? on_device(each_query(it), FUSED_STATISTICS) : each_query(it));
    Tensor shares =
        apply_into(it, CUDNN_POINTWISE_DIV, terms, sum, scores_layout(it, narrow_type(it)));

    Tensor value = fused_input(graph, part_layout(it, ATTENTION_VALUE, FUSED_QUERY));
    fused_product(graph, shares, value, output_layout(it, FUSED_OUTPUT));
}

/* The mean of a query's slopes under its softmax is its output times that output's gradient. */
static Tensor mean_slopes(Description *it, Tensor output_gradient)
{
    Tensor output = fused_input(&it->graph, output_layout(it, FUSED_OUTPUT));
    Tensor sum =
        fused_reduce(&it->graph, CUDNN_REDUCE_TENSOR_ADD,
                     apply(it, CUDNN_POINTWISE_MUL, output_gradient, output), each_query(it));
    return apply_into(it, CUDNN_POINTWISE_MUL, sum, number(it, FUSED_ONE),
                      on_device(each_query(it), FUSED_MEAN_SLOPES));
}

/* The gradient of the keys or values: the transpose of `weights` times `rows`, summed over the
 * heads that share them. */
static void sum_over_queries(Description *it, int part, Tensor weights, Tensor rows)
{
    FusedGraph *graph = &it->graph;
    TensorLayout gradient = part_layout(it, part, FUSED_QUERY_GRADIENT);
    Tensor transposed = fused_transpose(graph, weights, narrow_type(it));
    if (attention_sharers(it->attention) == 1) {
        fused_product(graph, transposed, rows, gradient);
        return;
    }
    TensorLayout each_head =
        matrices(it, narrow_type(it), it->attention->keys, attention_width(it->attention, part));
    fused_reduce(graph, CUDNN_REDUCE_TENSOR_ADD, fused_product(graph, transposed, rows, each_head),
                 gradient);
}

static void describe_backward(Description *it)
{
    FusedGraph *graph = &it->graph;
    const Tensor none = {0};
    Tensor query = fused_input(graph, part_layout(it, ATTENTION_QUERY, FUSED_QUERY));
    Tensor key = transposed_input(it, ATTENTION_KEY);
    Tensor output_gradient = fused_input(graph, output_layout(it, FUSED_OUTPUT_GRADIENT));
    Tensor statistics = fused_input(graph, on_device(each_query(it), FUSED_STATISTICS));
    Tensor scale = number(it, FUSED_SCALE);
    Tensor mean = mean_slopes(it, output_gradient);

    Tensor scores = fused_product(graph, query, key, scores_layout(it, WIDE));
    scores = apply(it, CUDNN_POINTWISE_MUL, scores, scale);
    scores = hide_later_keys(it, apply(it, CUDNN_POINTWISE_SUB, scores, statistics));
    Tensor shares = apply(it, CUDNN_POINTWISE_EXP, scores, none);
    sum_over_queries(it, ATTENTION_VALUE, shares, output_gradient);

    Tensor slopes = fused_product(graph, output_gradient, transposed_input(it, ATTENTION_VALUE),
                                  scores_layout(it, WIDE));
    slopes = apply(it, CUDNN_POINTWISE_SUB, slopes, mean);
    slopes = apply(it, CUDNN_POINTWISE_MUL, apply(it, CUDNN_POINTWISE_MUL, slopes, shares), scale);
    sum_over_queries(it, ATTENTION_KEY, slopes, query);

    TensorLayout sums = matrices(it, WIDE, it->attention->queries, it->attention->key_width);
    Tensor query_gradient = fused_product(graph, slopes, fused_transpose(graph, key, WIDE),
                                          on_device(sums, FUSED_QUERY_SUMS));
    apply_into(it, CUDNN_POINTWISE_IDENTITY, query_gradient, none,
               part_layout(it, ATTENTION_QUERY, FUSED_QUERY_GRADIENT));
}

/* ---- Plans ---- */

/* A graph that this cuDNN refuses is one more that it has no engine for. */
static bool plan_pass(FusedAttention *fused, const Gpu *gpu, Pass pass)
{
    Error refusal;
    EngineSearch *search = &fused->searches[pass];
    *search =
        (EngineSearch){gpu, .problem = {.key.precision = fused->problem.precision, .pass = pass},
                       .error = &refusal};
    Description description = {{.search = search}, &fused->problem, &fused->problem.attention};
    (pass == PASS_FORWARD ? describe_forward : describe_backward)(&description);
    fused_finish(&description.graph);
    bool planned = engines_next(search, &fused->plans[pass]);
    search->error = NULL;
    return planned;
}

static bool same_problem(const FusedProblem *a, const FusedProblem *b)
{
    const Attention *one = &a->attention;
    const Attention *other = &b->attention;
    bool same = a->batch * one->groups == b->batch * other->groups && a->trains == b->trains &&
                a->precision == b->precision && one->scale == other->scale &&
                one->causal == other->causal;
    for (int part = 0; part < ATTENTION_PARTS; part++) {
        same = same && a->strides[part] == b->strides[part] &&
               attention_rows(one, part) == attention_rows(other, part) &&
               attention_heads(one, part) == attention_heads(other, part) &&
               attention_width(one, part) == attention_width(other, part);
    }
    return same;
}

FusedAttention *fused_attention_acquire(FusedAttentionCache *cache, const Gpu *gpu,
                                        const FusedProblem *problem)
{
    for (FusedAttention *known = cache->first; known; known = known->next) {
        if (same_problem(&known->problem, problem)) {
            known->users++;
            return known;
        }
    }
    FusedAttention *fused = NEW(FusedAttention);
    *fused = (FusedAttention){.next = cache->first,
                              .users = 1,
                              .problem = *problem,
                              .scale = problem->attention.scale,
                              .hidden = -INFINITY,
                              .one = 1};
    fused->is_planned = (!problem->trains || plan_pass(fused, gpu, PASS_BACKWARD)) &&
                        plan_pass(fused, gpu, PASS_FORWARD);
    cache->first = fused;
    return fused;
}

void fused_attention_release(FusedAttentionCache *cache, FusedAttention *fused)
{
    if (!fused || --fused->users > 0) {
        return;
    }
    FusedAttention **link = &cache->first;
    while (*link != fused) {
        link = &(*link)->next;
    }
    *link = fused->next;
    for (int pass = 0; pass < FUSED_PASSES; pass++) {
        engines_close(&fused->searches[pass]);
    }
    free(fused);
}

const Candidate *fused_attention_plan(const FusedAttention *fused, Pass pass)
{
    return fused && fused->is_planned ? &fused->plans[pass] : NULL;
}

Descriptor fused_attention_bind(FusedAttention *fused, Pass pass, void **addresses, void *workspace,
                                Error *error)
{
    addresses[FUSED_SCALE] = &fused->scale;
    addresses[FUSED_HIDDEN] = fused->problem.attention.causal ? &fused->hidden : NULL;
    addresses[FUSED_ONE] = pass == PASS_FORWARD ? NULL : &fused->one;
    int64_t ids[FUSED_TENSOR_COUNT];
    void *pointers[FUSED_TENSOR_COUNT];
    int count = 0;
    for (int id = 0; id < FUSED_TENSOR_COUNT; id++) {
        ids[count] = id;
        pointers[count] = addresses[id];
        count += addresses[id] != NULL;
    }
    return engines_bind(count, ids, pointers, workspace, error);
}
