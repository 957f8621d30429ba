/* Batchnorm with the addition and the activation around it: one pass over the rows for the sums,
 * one for the result. Each thread keeps the same rows for both. */
#include "backend/cpu/rule.h"
#include "cpu/norms.h"

#include <string.h>

enum {
    LEAST_STREAMED_FLOATS = 6 << 20,
    LINE_FLOATS = 16,
};

typedef struct {
    Plan plan;
    const Node *node;
    NormValues values;
    size_t sums_bytes; /* each thread's */
    size_t coefficients_offset;
} BatchnormPlan;

/* One run of the region. The arrays have one entry for each channel. */
typedef struct {
    const Step *step;
    const Region *region;
    const Node *node;
    int channels;
    int64_t rows;
    bool by_batch;
    bool tracks;
    float *mean; /* these two are saved for the backward pass */
    float *inverse_deviation;
    float *scale;
    float *shift;
    float *offset;
    float *slope;
} Work;

typedef struct {
    double first;
    double second;
} Totals;

static Work work_of(const Step *step, const Region *region)
{
    const BatchnormPlan *plan = region->plan;
    const Node *node = plan->node;
    Shape shape = node_operand(node, OPERAND_SOURCE)->shape;
    int channels = shape.channels;
    float *saved = step_address(step, node_saved(node));
    float *coefficients = step_workspace(step, region, plan->coefficients_offset);
    return (Work){.step = step,
                  .region = region,
                  .node = node,
                  .channels = channels,
                  .rows = step->program->key.batch * shape_rows(shape),
                  .by_batch = op_batchnorm_is_by_batch(node, step->program->key.batch),
                  .tracks = op_batchnorm_tracks(node, step->program->key.batch),
                  .mean = saved,
                  .inverse_deviation = saved + channels,
                  .scale = coefficients,
                  .offset = coefficients + channels,
                  .slope = coefficients + 2 * channels,
                  .shift = coefficients + 3 * channels};
}

static double *sums_of(const Work *work, int thread)
{
    const BatchnormPlan *plan = work->region->plan;
    return step_workspace(work->step, work->region, (size_t)thread * plan->sums_bytes);
}

static double *zeroed_sums(const Work *work, Share share)
{
    return memset(sums_of(work, share.index), 0, 2 * (size_t)work->channels * sizeof(double));
}

static Totals totals_of(const Work *work, Share share, int64_t channel)
{
    Totals totals = {0, 0};
    for (int thread = 0; thread < share.count; thread++) {
        totals.first += sums_of(work, thread)[channel];
        totals.second += sums_of(work, thread)[work->channels + channel];
    }
    return totals;
}

/* The sums are of differences from `origin`, which keeps the variance from cancelling away. */
static void settle_statistics(const Work *work, Share share, const float *origin)
{
    float *running_mean = step_operand(work->step, work->node, OPERAND_RUNNING_MEAN);
    float *running_variance = step_operand(work->step, work->node, OPERAND_RUNNING_VARIANCE);
    double rows = (double)work->rows;
    double momentum = work->node->attributes.momentum;

    Range mine = share_of(share, work->channels, PARAMETER_ALIGNMENT);
    for (int64_t i = mine.begin; i < mine.end; i++) {
        double mean = work->by_batch ? 0 : running_mean[i];
        double variance = work->by_batch ? 0 : running_variance[i];
        if (work->by_batch) {
            Totals totals = totals_of(work, share, i);
            double shift = totals.first / rows;
            mean = origin[i] + shift;
            variance = totals.second / rows - shift * shift;
            variance = variance < 0 ? 0 : variance;
        }
        if (work->tracks) {
            running_mean[i] += (float)(momentum * (mean - running_mean[i]));
            running_variance[i] +=
                (float)(momentum * (variance * rows / (rows - 1) - running_variance[i]));
        }
        work->mean[i] = (float)mean;
        work->inverse_deviation[i] = 1 / sqrtf((float)variance + work->node->attributes.epsilon);
    }
}

static void settle_scales(const Work *work, Share share)
{
    const float *weight = step_operand(work->step, work->node, OPERAND_WEIGHT);
    const float *bias = step_operand(work->step, work->node, OPERAND_BIAS);
    Range mine = share_of(share, work->channels, PARAMETER_ALIGNMENT);
    for (int64_t i = mine.begin; i < mine.end; i++) {
        work->scale[i] = (weight ? weight[i] : 1) * work->inverse_deviation[i];
        work->shift[i] = bias ? bias[i] : 0;
    }
}

static Normalisation normalisation_of(const Work *work)
{
    const Step *step = work->step;
    const NormValues *values = &((const BatchnormPlan *)work->region->plan)->values;
    return (Normalisation){
        .channels = work->channels,
        .input = step_operand(step, work->node, OPERAND_SOURCE),
        .mean = work->mean,
        .scale = work->scale,
        .bias = work->shift,
        .neighbours = {.curve = values->curve,
                       .keeps_output = values->keeps_output,
                       .addend = step_address(step, values->addend),
                       .gradient = step_address(step, values->gradient),
                       .kept = step_address(step, values->kept),
                       .passed_gradient = step_address(step, values->passed_gradient)},
        .result = step_address(step, values->result),
        .streams = work->channels % LINE_FLOATS == 0 &&
                   work->rows * work->channels >= LEAST_STREAMED_FLOATS,
        .offset = work->offset,
        .slope = work->slope,
    };
}

static bool run_forward(Step *step, const Region *region)
{
    const BatchnormKernels *kernels = step->kernels->batchnorm;
    Work work = work_of(step, region);
    Normalisation norm = normalisation_of(&work);
    Normalisation rough = norm;
    rough.mean = norm.input + work.rows / 2 * work.channels;

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        Range rows = share_of(share, work.rows, 1);
        if (work.by_batch) {
            kernels->add_moments(&rough, rows, zeroed_sums(&work, share));
#pragma omp barrier
        }
        settle_statistics(&work, share, rough.mean);
        settle_scales(&work, share);
#pragma omp barrier
        kernels->normalise(&norm, rows);
    }
    float *counter = step_operand(step, work.node, OPERAND_BATCHES_TRACKED);
    if (counter && work.tracks) {
        *counter += 1;
    }
    return true;
}

static void settle_gradients(const Work *work, Share share)
{
    float *weight_gradient = step_address(work->step, work->node->outputs[OPERAND_WEIGHT]);
    float *bias_gradient = step_address(work->step, work->node->outputs[OPERAND_BIAS]);
    double per_row = work->by_batch ? 1 / (double)work->rows : 0;

    Range mine = share_of(share, work->channels, PARAMETER_ALIGNMENT);
    for (int64_t i = mine.begin; i < mine.end; i++) {
        Totals totals = totals_of(work, share, i);
        double inverse = work->inverse_deviation[i];
        if (bias_gradient) {
            bias_gradient[i] = (float)totals.first;
        }
        if (weight_gradient) {
            weight_gradient[i] = (float)(totals.second * inverse);
        }
        work->offset[i] = (float)(work->scale[i] * totals.first * per_row);
        work->slope[i] = (float)(work->scale[i] * totals.second * inverse * inverse * per_row);
    }
}

static bool run_backward(Step *step, const Region *region)
{
    const BatchnormKernels *kernels = step->kernels->batchnorm;
    Work work = work_of(step, region);
    Normalisation norm = normalisation_of(&work);
    bool needs_sums = work.by_batch || work.node->outputs[OPERAND_WEIGHT] ||
                      work.node->outputs[OPERAND_BIAS] || norm.neighbours.passed_gradient;
    settle_scales(&work, (Share){0, 1});

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        Range rows = share_of(share, work.rows, 1);
        kernels->add_gradient_sums(&norm, needs_sums ? rows : (Range){0, 0},
                                   zeroed_sums(&work, share));
#pragma omp barrier
        settle_gradients(&work, share);
#pragma omp barrier
        if (norm.result) {
            kernels->input_gradient(&norm, rows);
        }
    }
    return true;
}

static bool run(Step *step, const Region *region)
{
    return (region->nodes->pass == PASS_FORWARD ? run_forward : run_backward)(step, region);
}

static int match(const Planning *planning, int first)
{
    Fusion fusion = fusion_of_norm(planning->program, first);
    return fusion.main && fusion.main->op == &op_batchnorm ? fusion.length : 0;
}

static bool plan_batchnorm(const Planning *planning, Region *region)
{
    BatchnormPlan *plan = region->plan;
    Fusion fusion = fusion_of_norm(planning->program, region->first);
    plan->node = fusion.main;
    plan->values = fusion_norm_values(planning->program, fusion);
    size_t channels = (size_t)node_operand(fusion.main, OPERAND_SOURCE)->shape.channels;

    arena_take(&plan->sums_bytes, 2 * channels * sizeof(double));
    region->workspace_bytes = (size_t)plan->plan.threads * plan->sums_bytes;
    plan->coefficients_offset = arena_take(&region->workspace_bytes, 4 * channels * sizeof(float));
    region->reports->saved.fixed = 2 * channels * sizeof(float);
    return true;
}

const Rule cpu_batchnorm = {
    .match = match, .plan = plan_batchnorm, .run = run, .plan_bytes = sizeof(BatchnormPlan)};
