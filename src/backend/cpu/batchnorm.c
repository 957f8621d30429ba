/* Batchnorm with the addition and ReLU around it: one pass over the rows for the sums, one for the
 * result. Each thread keeps the same rows for both. */
#include "backend/cpu/internal.h"

#include "program/patterns.h"

#include <string.h>

typedef struct {
    Plan plan;
    BatchnormRun run;
    size_t sums_bytes; /* each thread's */
    size_t coefficients_offset;
} BatchnormPlan;

/* One run of the region. The arrays have one entry for each channel. */
typedef struct {
    const Step *step;
    const Region *region;
    const Op *op;
    const Layer *layer;
    int channels;
    int64_t rows;
    bool by_batch;
    float *mean; /* these two are saved for the backward pass */
    float *inverse_deviation;
    float *scale;
    float *offset;
    float *slope;
} Work;

typedef struct {
    double first;
    double second;
} Totals;

int batchnorm_length(const Program *program, int first)
{
    return pattern_batchnorm(program, first).length;
}

static Work work_of(const Step *step, const Region *region)
{
    const BatchnormPlan *plan = region->plan;
    const Layer *layer = op_layer(step->program, plan->run.norm);
    int channels = layer->input.channels;
    float *saved = step_buffer(step, plan->run.norm, SLOT_SAVED);
    float *coefficients = step_workspace(step, region, plan->coefficients_offset);
    return (Work){.step = step,
                  .region = region,
                  .op = plan->run.norm,
                  .layer = layer,
                  .channels = channels,
                  .rows = step->program->key.batch * shape_rows(layer->input),
                  .by_batch = program_normalises_by_batch(step->program, layer),
                  .mean = saved,
                  .inverse_deviation = saved + channels,
                  .scale = coefficients,
                  .offset = coefficients + channels,
                  .slope = coefficients + 2 * channels};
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
    const float *weight = step_tensor(work->step, work->op, STATE_PARAMETERS, TENSOR_WEIGHT);
    float *running_mean = step_tensor(work->step, work->op, STATE_STATISTICS, TENSOR_RUNNING_MEAN);
    float *running_variance =
        step_tensor(work->step, work->op, STATE_STATISTICS, TENSOR_RUNNING_VARIANCE);
    double rows = (double)work->rows;
    double momentum = work->layer->momentum;

    Range mine = share_of(share, work->channels, TENSOR_ALIGNMENT);
    for (int64_t i = mine.begin; i < mine.end; i++) {
        double mean = running_mean[i];
        double variance = running_variance[i];
        if (work->by_batch) {
            Totals totals = totals_of(work, share, i);
            double shift = totals.first / rows;
            mean = origin[i] + shift;
            variance = totals.second / rows - shift * shift;
            variance = variance < 0 ? 0 : variance;
            running_mean[i] += (float)(momentum * (mean - running_mean[i]));
            running_variance[i] +=
                (float)(momentum * (variance * rows / (rows - 1) - running_variance[i]));
        }
        work->mean[i] = (float)mean;
        work->inverse_deviation[i] = 1 / sqrtf((float)variance + work->layer->epsilon);
        work->scale[i] = weight[i] * work->inverse_deviation[i];
    }
}

static bool run_forward(Step *step, const Region *region)
{
    const BatchnormPlan *plan = region->plan;
    const BatchnormKernels *kernels = step->cpu->kernels->batchnorm;
    Work work = work_of(step, region);
    Normalisation norm = {
        .channels = work.channels,
        .input = step_buffer(step, work.op, SLOT_SOURCE),
        .mean = work.mean,
        .scale = work.scale,
        .bias = step_tensor(step, work.op, STATE_PARAMETERS, TENSOR_BIAS),
        .addend = plan->run.add ? step_buffer(step, plan->run.add, SLOT_ADDEND) : NULL,
        .relu = plan->run.relu != NULL,
        .result = step_buffer(step, work.op + region->op_count - 1, SLOT_RESULT),
    };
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
#pragma omp barrier
        kernels->normalise(&norm, rows);
    }
    *step_tensor(step, work.op, STATE_STATISTICS, TENSOR_BATCHES_TRACKED) += work.by_batch;
    return true;
}

static void settle_gradients(const Work *work, Share share)
{
    const float *weight = step_tensor(work->step, work->op, STATE_PARAMETERS, TENSOR_WEIGHT);
    float *weight_gradient = step_tensor(work->step, work->op, STATE_GRADIENTS, TENSOR_WEIGHT);
    float *bias_gradient = step_tensor(work->step, work->op, STATE_GRADIENTS, TENSOR_BIAS);
    double per_row = work->by_batch ? 1 / (double)work->rows : 0;

    Range mine = share_of(share, work->channels, TENSOR_ALIGNMENT);
    for (int64_t i = mine.begin; i < mine.end; i++) {
        Totals totals = totals_of(work, share, i);
        double inverse = work->inverse_deviation[i];
        bias_gradient[i] = (float)totals.first;
        weight_gradient[i] = (float)(totals.second * inverse);
        work->scale[i] = (float)(weight[i] * inverse);
        work->offset[i] = (float)(work->scale[i] * totals.first * per_row);
        work->slope[i] = (float)(work->scale[i] * totals.second * inverse * inverse * per_row);
    }
}

static bool run_backward(Step *step, const Region *region)
{
    const BatchnormPlan *plan = region->plan;
    const BatchnormKernels *kernels = step->cpu->kernels->batchnorm;
    const Op *relu = plan->run.relu;
    Work work = work_of(step, region);
    Normalisation norm = {
        .channels = work.channels,
        .input = step_buffer(step, work.op, SLOT_INPUT),
        .mean = work.mean,
        .scale = work.scale,
        .addend = plan->run.add ? step_buffer(step, plan->run.add, SLOT_ADDEND) : NULL,
        .result = step_buffer(step, work.op, SLOT_RESULT),
        .gradient = step_buffer(step, &step->program->ops[region->first_op], SLOT_SOURCE),
        .gate = relu ? step_buffer(step, relu, SLOT_OUTPUT) : NULL,
        .gated_gradient = relu ? step_buffer(step, relu, SLOT_RESULT) : NULL,
        .offset = work.offset,
        .slope = work.slope,
    };

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        Range rows = share_of(share, work.rows, 1);
        kernels->add_gradient_sums(&norm, rows, zeroed_sums(&work, share));
#pragma omp barrier
        settle_gradients(&work, share);
#pragma omp barrier
        if (norm.result) {
            kernels->input_gradient(&norm, rows);
        }
    }
    return true;
}

void batchnorm_plan(Program *program, int first)
{
    BatchnormRun run = pattern_batchnorm(program, first);
    bool forward = run.norm->pass == PASS_FORWARD;
    Region *region = plan_region(program, run.length, sizeof(BatchnormPlan),
                                 forward ? run_forward : run_backward);
    BatchnormPlan *plan = region->plan;
    size_t channels = (size_t)op_layer(program, run.norm)->input.channels;

    plan->run = run;
    packing_take(&plan->sums_bytes, 2 * channels * sizeof(double));
    region->workspace_bytes = (size_t)plan->plan.threads * plan->sums_bytes;
    plan->coefficients_offset =
        packing_take(&region->workspace_bytes, 3 * channels * sizeof(float));
    op_buffer(program, run.norm, SLOT_SAVED)->extra_bytes = 2 * channels * sizeof(float);
}
