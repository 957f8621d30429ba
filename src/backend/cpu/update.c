/* Work on whole gradients: summing a shared parameter's, accumulating them, or clipping them and
 * updating the parameters. */
#include "backend/cpu/rule.h"

#include "backend/cpu/muon.h"

typedef struct {
    Plan base;
    UpdateLayout layout;
    size_t squares_offset; /* in the workspace: each thread's part of the gradient's squared norm */
    size_t muon_offset;
} UpdatePlan;

static float *state_of(const Step *step, StateKind kind)
{
    return step->state[kind].data;
}

static bool run_accumulate(Step *step, const Region *region)
{
#pragma omp parallel num_threads(step_threads(step, region))
    {
        Range mine = share_of(processor_join(), step->program->model->store.trainable_floats,
                              PARAMETER_ALIGNMENT);
        step->kernels->optimizer->accumulate(state_of(step, STATE_GRADIENTS),
                                             step->inputs->batch_share,
                                             state_of(step, STATE_ACCUMULATED), mine);
    }
    return true;
}

static void update_spans(const Step *step, const UpdateLayout *layout, Update update, Share share)
{
    for (const UpdateSpan *span = layout->spans; span < layout->spans + layout->span_count;
         span++) {
        Range floats = span->floats;
        Range mine = share_of(share, floats.end - floats.begin, PARAMETER_ALIGNMENT);
        update.rule = update_rule_within(step->inputs->update, *span);
        step->kernels->optimizer->update(
            &update, (Range){floats.begin + mine.begin, floats.begin + mine.end});
    }
}

static bool run_update(Step *step, const Region *region)
{
    const OptimizerKernels *kernels = step->kernels->optimizer;
    const ProgramKey *key = &step->program->key;
    int64_t floats = step->program->model->store.trainable_floats;
    const UpdatePlan *plan = region->plan;
    double *squares = step_workspace(step, region, plan->squares_offset);

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        Range mine = share_of(share, floats, PARAMETER_ALIGNMENT);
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
        update_spans(step, &plan->layout, update, share);
        if (plan->layout.matrix_count > 0) {
#pragma omp barrier
            muon_move_matrices(step, &plan->layout, share,
                               step_workspace(step, region, plan->muon_offset));
        }
        if (key->averages) {
#pragma omp barrier
            kernels->accumulate(update.parameters, step->inputs->average_share,
                                state_of(step, STATE_AVERAGE), mine);
        }
    }
    return true;
}

static bool plan_update(const Planning *planning, Region *region)
{
    const Program *program = planning->program;
    UpdatePlan *plan = region->plan;
    int threads = plan->base.threads;
    plan->layout = update_layout_make(&program->model->store, program->key.orthogonalises);
    plan->squares_offset = arena_take(&region->workspace_bytes, (size_t)threads * sizeof(double));
    if (plan->layout.matrix_count > 0) {
        size_t bytes = muon_workspace_bytes(planning->kernels, &plan->layout, threads);
        plan->muon_offset = arena_take(&region->workspace_bytes, bytes);
        region->reports->workspace_bytes = region->workspace_bytes;
        TEXT_COPY(region->reports->algorithm, "Newton-Schulz by panels");
    }
    return true;
}

static void release_update(void *plan)
{
    update_layout_free(&((UpdatePlan *)plan)->layout);
}

static int match_sum(const Planning *planning, int first)
{
    const Node *node = &planning->program->graph->nodes[first];
    return node->op == &op_add && !value_has_batch(node->outputs[0]);
}

static bool run_sum(Step *step, const Region *region)
{
    const Node *node = region->nodes;
#pragma omp parallel num_threads(step_threads(step, region))
    {
        Range mine =
            share_of(processor_join(), shape_size(node->outputs[0]->shape), PARAMETER_ALIGNMENT);
        step->kernels->elementwise->add(step_address(step, node->inputs[0]) + mine.begin,
                                        step_address(step, node->inputs[1]) + mine.begin,
                                        step_address(step, node->outputs[0]) + mine.begin,
                                        mine.end - mine.begin);
    }
    return true;
}

const Rule cpu_sum_of_gradients = {.match = match_sum, .run = run_sum};
const Rule cpu_accumulate = {&op_accumulate, .run = run_accumulate};
const Rule cpu_update = {&op_update, .plan = plan_update, .run = run_update,
                         .release = release_update, .plan_bytes = sizeof(UpdatePlan)};
