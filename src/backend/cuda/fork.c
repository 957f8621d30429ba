#include "backend/cuda/fork.h"

enum {
    /* The input's gradient, and the norm or the tail that takes it. More would hold more memory. */
    MOST_REGIONS_BESIDE = 2
};

static RegionPlan *plan_of(const Region *region)
{
    return region->plan;
}

/* Sums over ranks and the update read gradients. */
static bool can_run_beside(const Region *region)
{
    return region->nodes->op->role == ROLE_LAYER && !plan_of(region)->may_fork &&
           !plan_of(region)->fills_card;
}

void fork_plan(Program *program)
{
    const Region *end = program->regions + program->region_count;
    for (Region *region = program->regions; region < end; region++) {
        const Region *last = region;
        while (plan_of(region)->may_fork && last - region < MOST_REGIONS_BESIDE && last + 1 < end &&
               can_run_beside(last + 1)) {
            last++;
        }
        region->overlaps = (int)(last - region);
        plan_of(last)->joins |= last != region;
    }
}

static bool follow(const Context *context, cudaStream_t earlier, cudaStream_t later)
{
    cudaEvent_t event = context->gpu->handover;
    return CUDA_CALL(context->error, cudaEventRecord(event, earlier)) &&
           CUDA_CALL(context->error, cudaStreamWaitEvent(later, event, 0));
}

bool fork_run(const Context *context, const Region *region,
              bool (*work)(const Context *context, const Region *region))
{
    if (!context->forks || region->overlaps == 0) {
        return work(context, region);
    }
    const Gpu *gpu = context->gpu;
    Gpu side = gpu_aside(gpu);
    Context aside = *context;
    aside.gpu = &side;
    aside.queue.stream = side.stream;
    bool queued = follow(context, gpu->stream, side.stream) &&
                  gpu_point_libraries(&side, context->error) && work(&aside, region);
    Error later;
    return gpu_point_libraries(gpu, queued ? context->error : &later) && queued;
}

bool fork_join(const Context *context, const Region *region)
{
    return !context->forks || !plan_of(region)->joins ||
           follow(context, context->gpu->side_stream, context->gpu->stream);
}
