/* Sums over ranks. The table moves them along between regions, while the backward pass goes on. */
#include "backend/cpu/rule.h"
#include "base/clock.h"

static bool start_sum(Step *step, const Region *region)
{
    Range floats = region->nodes->attributes.floats;
    bool is_accumulated = step->program->key.purpose == PURPOSE_UPDATE;
    float *gradients = step->state[is_accumulated ? STATE_ACCUMULATED : STATE_GRADIENTS].data;
    return !step->ranks || ranks_start_sum(step->ranks, gradients + floats.begin,
                                           floats.end - floats.begin, step->error);
}

static bool await_sums(Step *step, const Region *region)
{
    (void)region;
    if (!step->ranks) {
        return true;
    }
    double started = clock_now();
    step->whole_loss = (float)(step->sums.loss / step->loss_weight);
    bool summed = ranks_start_sum(step->ranks, &step->whole_loss, 1, step->error) &&
                  ranks_finish_sums(step->ranks, step->error);
    step->waiting_seconds = clock_now() - started;
    return summed;
}

static bool plan_sum(const Planning *planning, Region *region)
{
    TEXT_FORMAT(region->reports->algorithm, "MPI, %d ranks", planning->program->key.ranks);
    return true;
}

const Rule cpu_all_reduce = {&op_all_reduce, .plan = plan_sum, .run = start_sum};
const Rule cpu_await_ranks = {&op_await_ranks, .plan = plan_sum, .run = await_sums};
