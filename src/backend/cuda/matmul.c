/* Matrix products of two values, by cuBLAS's batched products.
 *
 * In 16 bits, a factor that has no batch is first narrowed into the workspace. Products that are to
 * be summed go there too, in fp32 and for some samples at a time, and a kernel adds them up. */
#include "cuda/matmul.h"

#include "backend/cuda/rule.h"
#include "ops/matmul.h"

/* The terms of one turn, unless a single sample has more. */
#define MOST_TERMS ((int64_t)1 << 26)

/* Where the products find one of their three sides. Steps count elements. */
typedef struct {
    const Value *value;
    bool is_in_workspace;
    size_t offset; /* there */
    int element_bytes;
    int stride;
    int64_t group_step;
    int64_t sample_step;
} Side;

typedef struct {
    RegionPlan region;
    Products products;
    Precision precision;
    Side factors[MATMUL_FACTORS];
    Side result;
    Side target; /* of the products: the result, or its terms */
    int64_t samples_in_turn;
} MatmulPlan;

/* ---- Planning ---- */

static Side side_of(const Matrices *matrices, int stride, int element_bytes)
{
    return (Side){matrices->value, .element_bytes = element_bytes, .stride = stride,
                  .group_step = matrices->group_step * stride,
                  .sample_step = matrices->sample_step * stride};
}

static Side side_in_place(const Context *context, const Matrices *matrices)
{
    const Buffer *buffer = program_buffer(context->program, matrices->value);
    return side_of(matrices, value_has_batch(matrices->value) ? buffer->stride : matrices->channels,
                   buffer->element_bytes);
}

static int stored_rows(const Matrices *matrices)
{
    return (int)(shape_size(matrices->value->shape) / matrices->channels);
}

static Side plan_factor(const Context *context, Region *region, const Matrices *matrices)
{
    const MatmulPlan *plan = region->plan;
    if (!precision_is_narrow(plan->precision) || value_has_batch(matrices->value)) {
        return side_in_place(context, matrices);
    }
    Storage storage = context->program->storage;
    Side side = side_of(matrices, (int)round_up(matrices->channels, storage.channel_multiple),
                        storage.element_bytes);
    side.is_in_workspace = true;
    side.offset =
        arena_take(&region->workspace_bytes,
                   (size_t)stored_rows(matrices) * (size_t)side.stride * side.element_bytes);
    return side;
}

static bool sums_samples(const Products *products)
{
    return products->samples > 1 && products->result.sample_step == 0;
}

static bool sums_groups(const Products *products)
{
    return products->groups > 1 && products->result.group_step == 0;
}

static void plan_terms(Region *region)
{
    MatmulPlan *plan = region->plan;
    const Products *products = &plan->products;
    Side terms = {.is_in_workspace = true, .element_bytes = sizeof(float)};
    terms.stride = (int)round_up(products->columns, PACKET_BYTES / sizeof(float));
    terms.group_step = products->rows * terms.stride;
    terms.sample_step = products->groups * terms.group_step;
    plan->samples_in_turn = clamped(MOST_TERMS / terms.sample_step, 1, products->samples);
    terms.offset = arena_take(&region->workspace_bytes,
                              (size_t)(plan->samples_in_turn * terms.sample_step) * sizeof(float));
    plan->target = terms;
}

/* A value that is worked out from weights alone is fp32 in every precision. */
static bool plan_matmul(const Context *context, Region *region)
{
    MatmulPlan *plan = region->plan;
    ProgramKey key = context->program->key;
    plan->products = op_matmul_products(region->nodes, key.batch);
    plan->precision =
        value_has_batch(node_result(region->nodes, 0)) ? key.precision : PRECISION_FP32;
    plan->factors[0] = plan_factor(context, region, &plan->products.left);
    plan->factors[1] = plan_factor(context, region, &plan->products.right);
    plan->target = plan->result = side_in_place(context, &plan->products.result);
    plan->samples_in_turn = plan->products.samples;
    if (sums_samples(&plan->products) || sums_groups(&plan->products)) {
        plan_terms(region);
    }
    region_report(region, "cuBLAS, batched");
    region->reports->workspace_bytes = region->workspace_bytes;
    region->reports->tensor_cores = plan->precision != PRECISION_FP32;
    return true;
}

/* ---- Running ---- */

static void *address_of(const Context *context, const Region *region, const Side *side,
                        int64_t sample, int64_t group)
{
    char *start = side->is_in_workspace ? context_workspace(context, region) + side->offset
                                        : context_address(context, side->value);
    return start + (sample * side->sample_step + group * side->group_step) * side->element_bytes;
}

static bool narrow_factor(const Context *context, const Region *region, const Side *side,
                          const Matrices *matrices)
{
    MatrixSum copy = {
        .source = context_address(context, side->value),
        .source_stride = matrices->channels,
        .outer = 1,
        .kept = 1,
        .inner = 1,
        .matrix = {stored_rows(matrices), matrices->channels, side->stride},
        .result = address_of(context, region, side, 0, 0),
    };
    return !side->is_in_workspace ||
           CUDA_CALL(context->error, launch_matrix_sum(context->queue, &copy));
}

/* cuBLAS leaves the padding of the result's rows alone. */
static bool clear_padding(const Context *context, const MatmulPlan *plan)
{
    const Side *target = &plan->target;
    if (target->is_in_workspace || target->stride == plan->products.columns) {
        return true;
    }
    size_t bytes = (size_t)context_extent(context, target->value).rows * (size_t)target->stride *
                   (size_t)target->element_bytes;
    return CUDA_CALL(context->error, cudaMemsetAsync(context_address(context, target->value), 0,
                                                     bytes, context->queue.stream));
}

static bool runs_on_through_samples(const Side *side, int64_t groups)
{
    return side->sample_step == groups * side->group_step;
}

/* A call has one step from each matrix to the next. Where groups and samples need two, there is a
 * call for each of whichever are fewer. */
static bool multiply(const Context *context, const Region *region, Range samples)
{
    const MatmulPlan *plan = region->plan;
    const Products *products = &plan->products;
    const Side *left = &plan->factors[0];
    const Side *right = &plan->factors[1];
    const Side *target = &plan->target;
    int64_t count = samples.end - samples.begin;
    int64_t groups = products->groups;
    bool is_one_run = groups > 1 && runs_on_through_samples(left, groups) &&
                      runs_on_through_samples(right, groups) &&
                      runs_on_through_samples(target, groups);
    bool batches_groups = is_one_run || groups > count;
    GemmBatch batch =
        batches_groups
            ? (GemmBatch){(int)(is_one_run ? groups * count : groups), left->group_step,
                          right->group_step, target->group_step}
            : (GemmBatch){(int)count, left->sample_step, right->sample_step, target->sample_step};

    bool going = true;
    for (int64_t call = 0; going && call < groups * count / batch.count; call++) {
        int64_t sample = batches_groups ? call : 0;
        int64_t group = batches_groups ? 0 : call;
        Gemm gemm = {
            .precision = plan->precision,
            .rows = (int)products->rows,
            .columns = (int)products->columns,
            .depth = (int)products->depth,
            .left = {address_of(context, region, left, samples.begin + sample, group), left->stride,
                     products->left.transposed},
            .right = {address_of(context, region, right, samples.begin + sample, group),
                      right->stride, products->right.transposed},
            .result = address_of(context, region, target, sample, group),
            .result_stride = target->stride,
            .result_is_fp32 = target->element_bytes == sizeof(float),
        };
        going = gpu_multiply_batch(context->gpu, &gemm, batch, context->error);
    }
    return going;
}

static bool add_terms(const Context *context, const Region *region, Range samples)
{
    const MatmulPlan *plan = region->plan;
    const Products *products = &plan->products;
    int count = (int)(samples.end - samples.begin);
    MatrixSum sum = {
        .source = address_of(context, region, &plan->target, 0, 0),
        .source_stride = plan->target.stride,
        .outer = sums_samples(products) ? count : 1,
        .inner = sums_groups(products) ? (int)products->groups : 1,
        .matrix = {(int)products->rows, (int)products->columns, plan->result.stride},
        .result = address_of(context, region, &plan->result, samples.begin, 0),
        .result_is_fp32 = plan->result.element_bytes == sizeof(float),
        .adds = sums_samples(products) && samples.begin > 0,
    };
    sum.kept = count / sum.outer * (int)(products->groups / sum.inner);
    return CUDA_CALL(context->error, launch_matrix_sum(context->queue, &sum));
}

static bool run(const Context *context, const Region *region)
{
    const MatmulPlan *plan = region->plan;
    const Products *products = &plan->products;
    bool going = narrow_factor(context, region, &plan->factors[0], &products->left) &&
                 narrow_factor(context, region, &plan->factors[1], &products->right) &&
                 clear_padding(context, plan);
    for (int64_t first = 0; going && first < products->samples; first += plan->samples_in_turn) {
        Range samples = {first, smaller(first + plan->samples_in_turn, products->samples)};
        going = multiply(context, region, samples) &&
                (!plan->target.is_in_workspace || add_terms(context, region, samples));
    }
    return going;
}

const Rule cuda_matmul = {&op_matmul, .plan = plan_matmul, .plan_bytes = sizeof(MatmulPlan),
                          .run = run};
