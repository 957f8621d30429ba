/* Matrix products of two values: a stage of a chain where the batch keeps the threads busy, and
 * otherwise a region. A stage's sums are the gradient of a factor that has no batch. */
#include "ops/matmul.h"

#include "backend/cpu/stage.h"
#include "backend/cpu/team.h"

#include <string.h>

enum {
    /* A right factor up to this size stays in the first-level cache, and is read where it lies. */
    UNPACKED_FLOATS = 8192,
    /* A factor with no batch past this size is too large to fetch, or to sum, for every tile. */
    STAGE_WEIGHT_FLOATS = 65536,
};

/* Products, and where their three values start. */
typedef struct {
    const CpuKernels *kernels;
    Products products;
    const float *left;
    const float *right;
    float *result;
    bool adds; /* to what the result holds */
    float *scratch;
} Work;

static float *start_of(const Tile *tile, const Value *value)
{
    return value_has_batch(value) ? tile_address(tile, value) : step_address(tile->step, value);
}

static Work work_of(const Tile *tile, const Node *node)
{
    Products products = op_matmul_products(node, tile_samples(tile));
    return (Work){tile->step->kernels,
                  products,
                  start_of(tile, products.left.value),
                  start_of(tile, products.right.value),
                  start_of(tile, products.result.value),
                  .scratch = tile->scratch};
}

static Matrix matrix_at(const Matrices *matrices, const float *start, int64_t sample, int64_t group)
{
    const float *data = start + matrices_row(matrices, sample, group) * matrices->channels;
    return matrices->transposed ? (Matrix){data, 1, matrices->channels}
                                : (Matrix){data, matrices->channels, 1};
}

static void multiply(const Work *work, const MatrixProduct *product, Share share)
{
    if (share.count > 1 || product->b.column_step != 1 ||
        product->depth * product->columns > UNPACKED_FLOATS) {
        work->kernels->matrix->multiply(product, share, work->scratch);
        return;
    }
    work->kernels->gemm->multiply(&(Gemm){.rows = product->rows,
                                          .columns = product->columns,
                                          .segments = 1,
                                          .depth = product->depth,
                                          .a = product->a.data,
                                          .a_row = product->a.row_step,
                                          .a_step = product->a.column_step,
                                          .b = product->b.data,
                                          .b_panel = work->kernels->gemm->panel_columns,
                                          .b_step = product->b.row_step,
                                          .c = product->c,
                                          .c_row = product->columns,
                                          .epilogue = product->epilogue});
}

/* How many groups have results of their own, and how many results there are in all. */
static int64_t result_groups(const Products *products)
{
    return products->result.group_step ? products->groups : 1;
}

static int64_t result_count(const Products *products)
{
    return (products->result.sample_step ? products->samples : 1) * result_groups(products);
}

/* One result, or a thread's share of it: the sum of all the products that go there. */
static void compute_result(const Work *work, int64_t index, Share share)
{
    const Products *products = &work->products;
    int64_t own_groups = result_groups(products);
    int64_t summed_groups = products->groups / own_groups;
    int64_t terms = products->samples * products->groups / result_count(products);
    for (int64_t term = 0; term < terms; term++) {
        int64_t sample = index / own_groups + term / summed_groups;
        int64_t group = index % own_groups + term % summed_groups;
        MatrixProduct product = {
            .rows = products->rows,
            .columns = products->columns,
            .depth = products->depth,
            .a = matrix_at(&products->left, work->left, sample, group),
            .b = matrix_at(&products->right, work->right, sample, group),
            .c = work->result + matrices_row(&products->result, sample, group) * products->columns,
            .epilogue.accumulate = work->adds || term > 0,
        };
        multiply(work, &product, share);
    }
}

static void compute_results(const Work *work, Range results, Share share)
{
    for (int64_t index = results.begin; index < results.end; index++) {
        compute_result(work, index, share);
    }
}

/* ---- As a stage ---- */

static void plan_stage(const Planning *planning, Stage *stage)
{
    const Value *result = node_first_output(stage->node);
    stage->needs.scratch_floats = planning->kernels->matrix->scratch_floats;
    stage->needs.sum_floats = value_has_batch(result) ? 0 : (size_t)shape_size(result->shape);
    TEXT_COPY(stage->report->algorithm, "panels, by sample");
}

static ProductNeeds needs(Stage *stage, int tile)
{
    (void)tile;
    return stage->needs;
}

static void run_stage(const Stage *stage, const Tile *tile)
{
    Work work = work_of(tile, stage->node);
    if (stage->needs.sum_floats > 0) {
        work.result = tile_sums(tile, stage);
        work.adds = true;
    }
    compute_results(&work, (Range){0, result_count(&work.products)}, (Share){0, 1});
}

static void finish(const Stage *stage, const Step *step, const float *sums, Share share)
{
    Range mine = share_of(share, (int64_t)stage->needs.sum_floats, PARAMETER_ALIGNMENT);
    memcpy(step_address(step, node_first_output(stage->node)) + mine.begin, sums + mine.begin,
           (size_t)(mine.end - mine.begin) * sizeof(float));
}

const Rule cpu_matmul = {
    &op_matmul, .stage = &(const StageCalls){run_stage, plan_stage, needs, .finish = finish}};

/* ---- As a region ---- */

static int match_region(const Planning *planning, int first)
{
    const Node *node = &planning->program->graph->nodes[first];
    if (node->op != &op_matmul) {
        return 0;
    }
    bool suits_stage =
        value_has_batch(node_result(node, 0)) && team_divides_batch(planning->program);
    for (int i = 0; i < MATMUL_FACTORS; i++) {
        const Value *factor = node_operand(node, i);
        suits_stage &= value_has_batch(factor) || shape_size(factor->shape) <= STAGE_WEIGHT_FLOATS;
    }
    return !suits_stage;
}

static bool plan_region(const Planning *planning, Region *region)
{
    size_t threads = (size_t)((const Plan *)region->plan)->threads;
    region->workspace_bytes = threads * planning->kernels->matrix->scratch_floats * sizeof(float);
    region->reports->workspace_bytes = region->workspace_bytes;
    TEXT_COPY(region->reports->algorithm, "panels");
    return true;
}

/* Each thread takes whole results, and all share those that are left over. */
static bool run_region(Step *step, const Region *region)
{
#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        float *scratch = step_workspace(step, region, 0);
        Tile batch = {step,
                      {0, step->program->key.batch},
                      .cuts = 1,
                      .offsets = step->program->plan,
                      .scratch =
                          scratch + (size_t)share.index * step->kernels->matrix->scratch_floats};
        Work work = work_of(&batch, region->nodes);
        int64_t count = result_count(&work.products);
        int64_t whole = count - count % share.count;
        compute_results(&work, share_of(share, whole, 1), (Share){0, 1});
        compute_results(&work, (Range){whole, count}, share);
    }
    return true;
}

const Rule cpu_large_matmul = {.match = match_region, .plan = plan_region, .run = run_region};
