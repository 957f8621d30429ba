#include "backend/cuda/steps.h"

#include "backend/cuda/fork.h"
#include "backend/cuda/rule.h"
#include "backend/cuda/update.h"

/* Names each layer's launches for NVIDIA's profilers. It costs nothing when none is attached. */
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) ((void)(name))
#define nvtxRangePop() ((void)0)
#endif

typedef enum {
    UNTIMED,
    TIMED,
    TIMED_IN_GRAPH,
} Timing;

static bool name_region(const Context *context, const Region *region)
{
    const Node *node = region_leader(region);
    return error_within(context->error, "%s%s", node->layer != NO_LAYER ? "layer " : "",
                        node_name(context->program, node));
}

static bool enqueue_region(const Context *context, const Region *region)
{
    const RegionPlan *plan = region->plan;
    nvtxRangePushA(node_name(context->program, region->nodes));
    bool queued = context_pack_region(context, region) && plan->rule->run(context, region) &&
                  context_unpack_region(context, region) && fork_join(context, region);
    nvtxRangePop();
    return queued || name_region(context, region);
}

static bool enqueue_beginning(const Context *context)
{
    const ProgramPlan *plan = context->program->plan;
    return CUDA_CALL(context->error,
                     launch_begin_step(context->queue, context->mailbox, context->step_state)) &&
           CUDA_CALL(context->error,
                     launch_pack(context->queue, plan->packings, plan->packing_count,
                                 context->state->buffers[STATE_PARAMETERS],
                                 context_copies(context)));
}

static bool enqueue_end(const Context *context, const Region *last)
{
    return update_ends_step(context->program, last) ||
           CUDA_CALL(context->error,
                     launch_end_step(context->queue, context->step_state, context->mailbox));
}

/* Within a capture, a plain record would only order streams. */
static bool mark_time(const Context *context, cudaEvent_t event, Timing timing)
{
    unsigned flags = timing == TIMED_IN_GRAPH ? cudaEventRecordExternal : cudaEventRecordDefault;
    return timing == UNTIMED ||
           CUDA_CALL(context->error, cudaEventRecordWithFlags(event, context->gpu->stream, flags));
}

static bool enqueue_step(const Context *context, Timing timing)
{
    const Program *program = context->program;
    bool going =
        mark_time(context, context->gpu->stopwatch[0], timing) && enqueue_beginning(context);
    for (int i = 0; going && i < program->region_count; i++) {
        cudaEvent_t finished = ((const RegionPlan *)program->regions[i].plan)->finished;
        going =
            enqueue_region(context, &program->regions[i]) && mark_time(context, finished, timing);
    }
    return going && enqueue_end(context, &program->regions[program->region_count - 1]);
}

/* Ties a failure to the region's engine. It must be waited for, or a later call would report it. */
static bool finish_region(const Context *context, const Region *region, bool queued)
{
    if (queued && (gpu_finish(context->gpu, context->error) || name_region(context, region))) {
        return true;
    }
    const Node *node = region_leader(region);
    gpu_note_failure(context->gpu, node_problem(context->program, node),
                     program_report(context->program, node)->engine);
    return false;
}

/* The only state that this writes is the gradients. */
static bool run_each_once(const Context *context)
{
    Context loading = *context;
    loading.queue.only_loads = true;
    bool going = enqueue_beginning(&loading) &&
                 CUDA_CALL(context->error,
                           launch_end_step(loading.queue, context->step_state, context->mailbox));
    for (int i = 0; going && i < context->program->region_count; i++) {
        const Region *region = &context->program->regions[i];
        going = finish_region(context, region, enqueue_region(&loading, region));
    }
    return going;
}

static bool warm_up_keeping_gradients(const Context *context)
{
    const Gpu *gpu = context->gpu;
    Error *error = context->error;
    float *gradients = context->state->buffers[STATE_GRADIENTS];
    if (context->program->key.purpose != PURPOSE_TRAIN) {
        return run_each_once(context);
    }
    size_t bytes = context->state->bytes[STATE_GRADIENTS];
    void *kept = gpu_allocate(bytes, "warming up", error);
    if (!kept || !gpu_copy(gpu, kept, gradients, bytes, cudaMemcpyDeviceToDevice, error)) {
        cudaFree(kept);
        return false;
    }
    bool warmed = run_each_once(context);
    Error later;
    bool restored =
        gpu_copy(gpu, gradients, kept, bytes, cudaMemcpyDeviceToDevice, warmed ? error : &later);
    cudaFree(kept);
    return warmed && restored;
}

bool steps_warm_up(const Context *context)
{
    ProgramPlan *plan = context->program->plan;
    plan->is_warm = plan->is_warm || warm_up_keeping_gradients(context);
    return plan->is_warm;
}

static void forget_graph(const Context *context, cudaGraphExec_t *graph)
{
    if (*graph) {
        collective_untrack_graph(context->collective, graph);
        cudaGraphExecDestroy(*graph);
        *graph = NULL;
    }
}

void steps_forget_graphs(const Context *context)
{
    ProgramPlan *plan = context->program->plan;
    if (plan) {
        forget_graph(context, &plan->graphs.plain);
        forget_graph(context, &plan->graphs.timed);
        forget_graph(context, &plan->summing_graphs.plain);
        forget_graph(context, &plan->summing_graphs.timed);
    }
}

bool steps_have_graph(const Program *program)
{
    return ((const ProgramPlan *)program->plan)->graphs.plain != NULL;
}

bool steps_sum_over_ranks(const Context *context)
{
    const ProgramKey *key = &context->program->key;
    return context->collective->ranks && key->ranks > 0 &&
           (key->purpose == PURPOSE_TRAIN || key->purpose == PURPOSE_UPDATE);
}

static StepGraphs *graphs_of(const Context *context)
{
    ProgramPlan *plan = context->program->plan;
    return context->communicates ? &plan->summing_graphs : &plan->graphs;
}

/* Only this graph forks, so that a profile times each region alone. */
static bool enqueue_plain(const void *context, Error *error)
{
    (void)error; /* it is the context's */
    Context forking = *(const Context *)context;
    forking.forks = true;
    return enqueue_step(&forking, UNTIMED);
}

static bool enqueue_timed(const void *context, Error *error)
{
    (void)error;
    return enqueue_step(context, TIMED_IN_GRAPH);
}

static bool capture_graph(const Context *context, Trial step, cudaGraphExec_t *graph)
{
    bool captured = gpu_capture(context->gpu, step, graph, context->error);
    if (*graph && context->communicates) {
        collective_track_graph(context->collective, graph);
    }
    return captured;
}

static bool capture_graphs(const Context *context)
{
    StepGraphs *graphs = graphs_of(context);
    bool is_profiled = context->program->key.purpose == PURPOSE_TRAIN;
    return capture_graph(context, (Trial){enqueue_plain, context}, &graphs->plain) &&
           (!is_profiled ||
            capture_graph(context, (Trial){enqueue_timed, context}, &graphs->timed));
}

/* The sums come last, since NCCL does not recover from a capture that fails around it. */
bool steps_capture(const Context *context, Phrase *why_no_graph)
{
    Context summing = *context;
    summing.communicates = true;
    if (!capture_graphs(context) || (steps_sum_over_ranks(context) && !capture_graphs(&summing))) {
        steps_forget_graphs(context);
        TEXT_COPY(why_no_graph->text, context->error->text);
    }
    return collective_is_sound(context->collective, context->error) &&
           gpu_finish(context->gpu, context->error);
}

/* A step of one region. Any gradients that it makes end up in the state, and an update finds those
 * that the buckets would have put there. */
static bool run_alone(const Context *context, const Region *region)
{
    const ProgramPlan *plan = context->program->plan;
    return finish_region(context, region,
                         enqueue_beginning(context) &&
                             context_unpack_some(context, (Range){0, plan->claimed_unpackings}) &&
                             enqueue_region(context, region) &&
                             context_unpack_some(context, (Range){0, plan->unpacking_count}) &&
                             enqueue_end(context, region));
}

bool steps_launch(const Context *context, RunOptions options)
{
    const StepGraphs *graphs = graphs_of(context);
    cudaGraphExec_t graph = options.profile ? graphs->timed : graphs->plain;
    if (options.only) {
        return run_alone(context, options.only);
    }
    return graph && options.graph
               ? CUDA_CALL(context->error, cudaGraphLaunch(graph, context->gpu->stream))
               : enqueue_step(context, options.profile ? TIMED : UNTIMED);
}

bool steps_read_profile(const Context *context)
{
    const Program *program = context->program;
    cudaEvent_t started = context->gpu->stopwatch[0];
    bool going = gpu_finish(context->gpu, context->error);
    for (int i = 0; going && i < program->region_count; i++) {
        const Region *region = &program->regions[i];
        cudaEvent_t finished = ((const RegionPlan *)region->plan)->finished;
        float *milliseconds = &region->reports->milliseconds;
        going = CUDA_CALL(context->error, cudaEventElapsedTime(milliseconds, started, finished));
        started = finished;
    }
    return going;
}
