/* cudnnBackendExecute: checks a variant pack against its plan and queues the convolution or
 * the fused graph. */
#include "../runtime/memory.h"
#include "cudnn_handle.h"
#include "descriptor.h"
#include "operands.h"

#include <stdlib.h>
#include <string.h>

struct execution {
    struct convolution convolution;
    struct workspace workspace;
    struct engine_facts engine;
};

static const char *const ROLE_NAMES[ROLE_COUNT] = {"x", "w", "y"};

static void spoil_output(const struct tensor *output)
{
    const int64_t count = tensor_count(output);
    float *values = tensor_load(output, false);
    floats_spoil(values + count / 2, count - count / 2, floats_magnitude(values, count));
    tensor_store(output, values, 1, 0);
    free(values);
}

/* False if the engine is one that crashes. */
static bool begin_plan(struct engine_facts engine, struct workspace workspace)
{
    state.counters.executed_plans++;
    state.counters.executed_nondeterministic_plans += engine.nondeterministic;
    if (engine_is_chosen(state.controls.crash_engine, engine.index)) {
        state.sticky_error = cudaErrorIllegalAddress;
        return false;
    }
    workspace_scribble(workspace);
    return true;
}

static void run_execution(const void *payload)
{
    const struct execution *execution = payload;
    const struct convolution *convolution = &execution->convolution;
    if (!begin_plan(execution->engine, execution->workspace)) {
        return;
    }
    if (state.controls.skip) {
        tensor_store(&convolution->tensors[convolution->output], NULL, 0, convolution->beta);
    } else {
        convolution_compute(convolution);
    }
    if (engine_is_chosen(state.controls.wrong_engine, execution->engine.index)) {
        spoil_output(&convolution->tensors[convolution->output]);
    }
}

static cudnnStatus_t find_pointer(const struct described_tensor *described,
                                  const struct variant_pack *pack, void **pointer)
{
    for (int index = 0; index < pack->id_count && index < pack->pointer_count; index++) {
        if (pack->unique_ids[index] == described->unique_id) {
            *pointer = pack->pointers[index];
        }
    }
    REQUIRE(*pointer, CUDNN_STATUS_BAD_PARAM_NULL_POINTER,
            "the variant pack has no pointer for tensor %ld", described->unique_id);
    REQUIRE((uintptr_t)*pointer % described->alignment == 0,
            CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER,
            "tensor %ld is not aligned to the %ld bytes promised", described->unique_id,
            described->alignment);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t bind_tensor(const struct described_tensor *described,
                                 const struct variant_pack *pack, struct tensor *tensor)
{
    static const int CHANNELS_LAST[TENSOR_RANK] = {0, 2, 3, 1};

    TRY(find_pointer(described, pack, &tensor->data));
    for (int axis = 0; axis < TENSOR_RANK; axis++) {
        tensor->sizes[axis] = described->sizes[CHANNELS_LAST[axis]];
        tensor->strides[axis] = described->strides[CHANNELS_LAST[axis]];
    }
    return number_type_of(described->type, &tensor->type);
}

static cudnnStatus_t bind(const struct descriptor *plan, const struct variant_pack *pack,
                          struct execution *execution)
{
    const struct problem *problem = &plan->problem;
    REQUIRE(problem->output != ROLE_COUNT, CUDNN_STATUS_NOT_SUPPORTED,
            "only convolutions are modelled");
    const int64_t channels = problem->tensors[ROLE_X].sizes[1];
    const int64_t *filters = problem->tensors[ROLE_W].sizes;
    REQUIRE(channels % filters[1] == 0 && filters[0] % (channels / filters[1]) == 0,
            CUDNN_STATUS_BAD_PARAM, "%ld channels and %ld filters of %ld make no whole groups",
            channels, filters[0], filters[1]);

    *execution = (struct execution){
        .convolution.output = problem->output,
        .convolution.window = problem->window,
        .convolution.alpha = problem->alpha,
        .convolution.beta = problem->beta,
        .convolution.tf32 = plan->engine.tensor_cores,
        .workspace = {pack->workspace, plan->workspace_bytes},
        .engine = plan->engine,
    };
    struct operand operands[ROLE_COUNT + 1];
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        struct tensor *tensor = &execution->convolution.tensors[role];
        TRY(bind_tensor(&problem->tensors[role], pack, tensor));
        operands[role] = operand_of(ROLE_NAMES[role], tensor, role == problem->output);
    }
    operands[ROLE_COUNT] = operand_of_workspace("the workspace", execution->workspace);
    operands_check("cudnnBackendExecute", operands, ROLE_COUNT + 1);
    return CUDNN_STATUS_SUCCESS;
}

/* Up to twice the base time, by a hash of engine and problem: arbitrary, and the same every time.
 */
static double duration_of(const struct convolution *convolution, const struct descriptor *plan)
{
    static const uint64_t MIXER = 0x9e3779b97f4a7c15;

    const struct tensor *w = &convolution->tensors[ROLE_W];
    const int64_t patch_size = tensor_count(w) / w->sizes[0];
    const uint64_t multiply_adds = tensor_count(&convolution->tensors[ROLE_Y]) * patch_size;

    uint64_t hash = (multiply_adds + convolution->output) * MIXER + plan->engine.index;
    hash = hash * MIXER + plan->problem.rank;
    for (int round = 0; round < 2; round++) {
        hash = (hash ^ (hash >> 32)) * MIXER;
    }
    return library_nanoseconds(multiply_adds, plan->engine.tensor_cores) * (1 + hash * 0x1p-64);
}

static cudnnStatus_t submit_plan(cudnnHandle_t handle, const struct descriptor *plan,
                                 struct task task)
{
    if (state.controls.fail_plans > 0) {
        state.controls.fail_plans--;
        return CUDNN_STATUS_EXECUTION_FAILED;
    }
    TRY(load_with_handle(handle, (struct code){CODE_PLAN, {plan->serial}}));
    task.computes = true;
    task.library = true;
    return submit_with_handle(handle, &task);
}

static cudnnStatus_t execute_convolution(cudnnHandle_t handle, const struct descriptor *plan,
                                         const struct variant_pack *pack)
{
    struct execution execution;
    TRY(bind(plan, pack, &execution));
    return submit_plan(handle, plan,
                       (struct task){.run = run_execution,
                                     .payload = &execution,
                                     .payload_bytes = sizeof execution,
                                     .nanoseconds = duration_of(&execution.convolution, plan)});
}

/* ---- Fused graphs ---- */

struct fused_execution {
    const struct fusion *fusion;
    struct bindings bindings;
    struct workspace workspace;
    struct engine_facts engine;
};

static void run_fusion(const void *payload)
{
    const struct fused_execution *execution = payload;
    const struct bindings *bindings = &execution->bindings;
    if (!begin_plan(execution->engine, execution->workspace)) {
        return;
    }
    if (!state.controls.skip) {
        fusion_compute(execution->fusion, bindings);
    }
    for (const struct binding *each = bindings->entries; each < bindings->entries + bindings->count;
         each++) {
        if (each->is_written && state.controls.skip) {
            tensor_store(&each->tensor, NULL, 0, 0);
        }
        if (each->is_written &&
            engine_is_chosen(state.controls.wrong_engine, execution->engine.index)) {
            spoil_output(&each->tensor);
        }
    }
}

static cudnnStatus_t add_binding(struct bindings *bindings,
                                 const struct described_tensor *described,
                                 const struct variant_pack *pack, bool is_written)
{
    if (described->sizes[0] == 0 || described->is_virtual ||
        bindings_find(bindings, described->unique_id)) {
        return CUDNN_STATUS_SUCCESS;
    }
    struct binding binding = {described->unique_id, .is_by_value = described->is_by_value,
                              .is_written = is_written};
    TRY(find_pointer(described, pack, &binding.tensor.data));
    TRY(number_type_of(described->type, &binding.tensor.type));
    if (binding.is_by_value) {
        REQUIRE(binding.tensor.type == NUMBER_FP32 &&
                    memory_kind_of(binding.tensor.data) != MEMORY_DEVICE,
                CUDNN_STATUS_BAD_PARAM, "tensor %ld must be a float on the host",
                described->unique_id);
        binding.value = *(const float *)binding.tensor.data;
    } else {
        memcpy(binding.tensor.sizes, described->sizes, sizeof described->sizes);
        memcpy(binding.tensor.strides, described->strides, sizeof described->strides);
    }
    bindings->entries[bindings->count++] = binding;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t bind_fusion(const struct variant_pack *pack, struct fused_execution *execution)
{
    struct bindings *bindings = &execution->bindings;
    for (int index = 0; index < execution->fusion->count; index++) {
        const struct operation *operation = &execution->fusion->operations[index];
        for (int input = 0; input < FUSION_INPUTS; input++) {
            TRY(add_binding(bindings, &operation->inputs[input], pack, false));
        }
        TRY(add_binding(bindings, &operation->output, pack, true));
    }
    REQUIRE(bindings->count == pack->id_count, CUDNN_STATUS_BAD_PARAM,
            "the variant pack has %ld tensors, and the graph %d", pack->id_count, bindings->count);

    struct operand operands[MAX_PACK_ENTRIES + 1];
    for (int index = 0; index < bindings->count; index++) {
        const struct binding *binding = &bindings->entries[index];
        operands[index] =
            operand_of("a tensor of the graph", &binding->tensor, binding->is_written);
    }
    operands[bindings->count] = operand_of_workspace("the workspace", execution->workspace);
    operands_check("cudnnBackendExecute", operands, bindings->count + 1);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t execute_fusion(cudnnHandle_t handle, const struct descriptor *plan,
                                    const struct variant_pack *pack)
{
    struct fused_execution execution = {plan->problem.fusion,
                                        .workspace = {pack->workspace, plan->workspace_bytes},
                                        .engine = plan->engine};
    execution.engine.nondeterministic |= fusion_accumulates(execution.fusion);
    TRY(bind_fusion(pack, &execution));
    return submit_plan(handle, plan,
                       (struct task){.run = run_fusion,
                                     .payload = &execution,
                                     .payload_bytes = sizeof execution,
                                     .nanoseconds = library_nanoseconds(
                                         fusion_multiply_adds(execution.fusion), true)});
}

/* ---- Either ---- */

static const struct descriptor *find_finalized(cudnnBackendDescriptor_t handle,
                                               cudnnBackendDescriptorType_t type)
{
    const struct descriptor *record = handle_find(handle, HANDLE_DESCRIPTOR);
    return record && record->type == type && record->finalized ? record : NULL;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t executionPlan,
                                  cudnnBackendDescriptor_t variantPack)
{
    LOCK();
    REQUIRE_HANDLE(handle);
    const struct descriptor *plan =
        find_finalized(executionPlan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    const struct descriptor *pack =
        find_finalized(variantPack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    REQUIRE(plan && pack, CUDNN_STATUS_BAD_PARAM,
            "cudnnBackendExecute needs a finalized plan and variant pack");

    REQUIRE(pack->pack.workspace || plan->workspace_bytes == 0, CUDNN_STATUS_BAD_PARAM_NULL_POINTER,
            "the plan needs a workspace of %ld bytes", plan->workspace_bytes);
    return (plan->problem.fusion ? execute_fusion : execute_convolution)(handle, plan, &pack->pack);
}
