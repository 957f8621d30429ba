/* Work on whole gradients: accumulating them, or unscaling and clipping them and updating the
 * parameters. */
#include "backend/cuda/update.h"

#include "backend/cuda/muon.h"
#include "backend/cuda/rule.h"

enum {
    /* Each block of an update that ends the step waits for its writes and takes a ticket, which is
     * cheaper than a launch only while the blocks are few. */
    MOST_FLOATS_TO_END_STEP = 1 << 16
};

typedef struct {
    RegionPlan region;
    UpdateLayout layout;

    /* The device's copies; NULL where no kernel needs one. */
    void *spans;
    void *matrices;
} UpdatePlan;

static bool run_accumulate(const Context *context, const Region *region)
{
    (void)region;
    float *const *buffers = context->state->buffers;
    const StepInputs *inputs = &context->step_state->request.inputs;
    Accumulation accumulation = {
        .count = (int)context->program->model->store.trainable_floats,
        .share = &inputs->batch_share,
        .scaler = &inputs->scaler,
        .values = buffers[STATE_GRADIENTS],
        .means = buffers[STATE_ACCUMULATED],
    };
    return context_unpack_gradients(context) &&
           CUDA_CALL(context->error, launch_accumulate(context->queue, &accumulation));
}

static bool plan_update(const Context *context, Region *region)
{
    UpdatePlan *plan = region->plan;
    const ProgramKey *key = &context->program->key;
    plan->layout = update_layout_make(&context->program->model->store, key->orthogonalises);
    if (plan->layout.matrix_count > 0) {
        region->workspace_bytes = muon_bytes_needed(context, &plan->layout);
        region->reports->workspace_bytes = region->workspace_bytes;
        region->reports->tensor_cores = key->precision != PRECISION_FP32;
        region_report(region, "Newton-Schulz by cuBLAS");
    }
    return true;
}

static bool upload_once(const Context *context, void **copy, const void *table, size_t bytes)
{
    if (*copy || bytes == 0) {
        return true;
    }
    void *memory = gpu_allocate(bytes, "the optimizer's tables", context->error);
    if (!memory ||
        !gpu_copy(context->gpu, memory, table, bytes, cudaMemcpyHostToDevice, context->error)) {
        cudaFree(memory);
        return false;
    }
    *copy = memory;
    return true;
}

/* Whether the step's rule holds for every parameter as it stands. */
static bool treats_all_alike(const Context *context, const UpdateLayout *layout)
{
    return !context->program->key.orthogonalises && layout->span_count == 1 &&
           !layout->spans->no_decay;
}

static bool bind_update(const Context *context, const Region *region)
{
    UpdatePlan *plan = region->plan;
    const UpdateLayout *layout = &plan->layout;
    return treats_all_alike(context, layout) ||
           (upload_once(context, &plan->spans, layout->spans,
                        (size_t)layout->span_count * sizeof *layout->spans) &&
            upload_once(context, &plan->matrices, layout->matrices,
                        (size_t)layout->matrix_count * sizeof *layout->matrices));
}

bool update_ends_step(const Program *program, const Region *region)
{
    return region->nodes->op == &op_update && !program->key.averages &&
           program->model->store.trainable_floats <= MOST_FLOATS_TO_END_STEP &&
           ((const UpdatePlan *)region->plan)->layout.matrix_count == 0;
}

static bool run_update(const Context *context, const Region *region)
{
    const UpdatePlan *plan = region->plan;
    float *const *buffers = context->state->buffers;
    const ProgramKey *key = &context->program->key;
    bool is_accumulated = key->purpose == PURPOSE_UPDATE;
    Update update = {
        .state = context->step_state,
        .count = (int)context->program->model->store.trainable_floats,
        .clips = key->clips,
        .scales = precision_scales_loss(key->precision),
        .is_accumulated = is_accumulated,
        .spans = plan->spans,
        .span_count = plan->layout.span_count,
        .gradients = buffers[is_accumulated ? STATE_ACCUMULATED : STATE_GRADIENTS],
        .parameters = buffers[STATE_PARAMETERS],
        .moments = buffers[STATE_OPTIMIZER],
        .mailbox = update_ends_step(context->program, region) ? context->mailbox : NULL,
    };
    Accumulation average = {update.count, &context->step_state->request.inputs.average_share,
                            .values = update.parameters, .means = buffers[STATE_AVERAGE]};
    return context_unpack_gradients(context) &&
           CUDA_CALL(context->error, launch_update(context->queue, &update)) &&
           muon_queue_moves(context, &plan->layout, plan->matrices,
                            context_workspace(context, region)) &&
           (!key->averages ||
            CUDA_CALL(context->error, launch_accumulate(context->queue, &average)));
}

static void release_update(const Context *context, void *any_plan)
{
    (void)context;
    UpdatePlan *plan = any_plan;
    if (plan->spans) {
        cudaFree(plan->spans);
        cudaFree(plan->matrices);
    }
    update_layout_free(&plan->layout);
}

const Rule cuda_accumulate = {&op_accumulate, .run = run_accumulate};
const Rule cuda_update = {&op_update,        .plan = plan_update, .plan_bytes = sizeof(UpdatePlan),
                          .run = run_update, .bind = bind_update, .release = release_update};
