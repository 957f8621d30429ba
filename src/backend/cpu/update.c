/* The end of a step: accumulating gradients, or clipping them and updating the parameters. */
#include "backend/cpu/internal.h"

#include "base/update.h"

static float *state_of(const Step *step, StateKind kind)
{
    return step->cpu->state[kind].data;
}

static bool run_accumulate(Step *step, const Region *region)
{
#pragma omp parallel num_threads(step_threads(step, region))
    {
        Range mine =
            share_of(processor_join(), step->program->model->trainable_floats, TENSOR_ALIGNMENT);
        step->cpu->kernels->optimizer->accumulate(state_of(step, STATE_GRADIENTS),
                                                  step->inputs->batch_share,
                                                  state_of(step, STATE_ACCUMULATED), mine);
    }
    return true;
}

static bool run_update(Step *step, const Region *region)
{
    const OptimizerKernels *kernels = step->cpu->kernels->optimizer;
    const ProgramKey *key = &step->program->key;
    int64_t floats = step->program->model->trainable_floats;
    double *squares = step_workspace(step, region, 0);

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        Range mine = share_of(share, floats, TENSOR_ALIGNMENT);
        Update update = {
            .rule = step->inputs->update,
            .gradient_scale = 1,
            .parameters = state_of(step, STATE_PARAMETERS),
            .gradients = state_of(step, key->purpose == PURPOSE_UPDATE ? STATE_ACCUMULATED
                                                                       : STATE_GRADIENTS),
            .first_moments = state_of(step, STATE_OPTIMIZER),
            .second_moments = state_of(step, STATE_OPTIMIZER) + floats,
        };
        if (key->clips) {
            squares[share.index] = kernels->sum_of_squares(update.gradients, mine);
#pragma omp barrier
            double total = 0;
            for (int thread = 0; thread < share.count; thread++) {
                total += squares[thread];
            }
            update.gradient_scale = update_clip_scale(update.rule.clip_norm, (float)sqrt(total));
        }
        kernels->update(&update, mine);
    }
    return true;
}

void update_plan(Program *program)
{
    Region *region = plan_region(program, 1, sizeof(Plan),
                                 program->key.accumulates ? run_accumulate : run_update);
    region->workspace_bytes = (size_t)((const Plan *)region->plan)->threads * sizeof(double);
}
