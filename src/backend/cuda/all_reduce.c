/* Sums over ranks. They run on a stream of their own, while the backward pass goes on. */
#include "backend/cuda/rule.h"

typedef struct {
    RegionPlan region;
    Range unpackings;
} BucketPlan;

static bool plan_sum(const Context *context, Region *region)
{
    TEXT_FORMAT(region->reports->algorithm, "NCCL, %d ranks", context->program->key.ranks);
    return true;
}

static bool plan_bucket(const Context *context, Region *region)
{
    BucketPlan *plan = region->plan;
    plan->unpackings = context_claim_unpackings(context, region->nodes->attributes.floats);
    return plan_sum(context, region);
}

static bool start_sum(const Context *context, const Region *region)
{
    const BucketPlan *plan = region->plan;
    Range floats = region->nodes->attributes.floats;
    bool is_accumulated = context->program->key.purpose == PURPOSE_UPDATE;
    float *gradients =
        context->state->buffers[is_accumulated ? STATE_ACCUMULATED : STATE_GRADIENTS];
    return context_unpack_some(context, plan->unpackings) &&
           (!context->communicates ||
            collective_start_sum(context->collective, gradients + floats.begin,
                                 floats.end - floats.begin, context->error));
}

static bool await_sums(const Context *context, const Region *region)
{
    (void)region;
    StepState *state = context->step_state;
    Error *error = context->error;
    return CUDA_CALL(error, launch_begin_wait(context->queue, state)) &&
           (!context->communicates ||
            (collective_start_sum(context->collective, &state->whole_loss, 1, error) &&
             collective_await_sums(context->collective, error))) &&
           CUDA_CALL(error, launch_end_wait(context->queue, state));
}

const Rule cuda_all_reduce = {&op_all_reduce, .plan = plan_bucket, .plan_bytes = sizeof(BucketPlan),
                              .run = start_sum};
const Rule cuda_await_ranks = {&op_await_ranks, .plan = plan_sum, .run = await_sums};
