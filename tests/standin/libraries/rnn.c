/* cuDNN's three RNN passes: checks each call's arguments, and queues its arithmetic. */
#include "rnn_descriptors.h"

#include "../runtime/memory.h"
#include "rnn_data.h"
#include "weight_space.h"

#include <math.h>
#include <stdlib.h>

/* The widest layers whose recurrent weights a persistent algorithm keeps on the chip. */
enum {
    SMALL_FORWARD_HIDDEN = 192,
    SMALL_BACKWARD_HIDDEN = 128,
    STATIC_HIDDEN = 1024,
};

enum {
    WEIGHT_ALIGNMENT = 16,
    MAX_OPERANDS = 12,
};

static const double STANDARD_STEP_NANOSECONDS = 6000;
static const double PERSISTENT_STEP_NANOSECONDS = 1000;

/* The arguments that the three passes share. */
struct common {
    const char *name;
    cudnnHandle_t handle;
    cudnnRNNDescriptor_t rnn;
    const int32_t *device_lengths;
    cudnnRNNDataDescriptor_t x;
    cudnnRNNDataDescriptor_t y;
    cudnnTensorDescriptor_t h;
    cudnnTensorDescriptor_t c;
    size_t weight_bytes;
    struct workspace workspace;
    struct workspace reserve;
    bool training;
    bool backward;
};

/* A call on its way to being queued. */
struct request {
    struct common common;
    struct network network;
    struct rnn_call call;
    struct operand operands[MAX_OPERANDS];
    size_t operand_count;
};

static bool algorithm_fits(const struct network *network, bool backward)
{
    const int64_t hidden = network->shape.hidden;
    if (network->algorithm == CUDNN_RNN_ALGO_STANDARD) {
        return true;
    }
    if (state.controls.fail_persistent ||
        rnn_data_is_ragged(network->first_data, network->shape.batch)) {
        return false;
    }
    if (network->algorithm == CUDNN_RNN_ALGO_PERSIST_STATIC) {
        return hidden <= STATIC_HIDDEN;
    }
    return network->type != NUMBER_BF16 &&
           hidden <= (backward ? SMALL_BACKWARD_HIDDEN : SMALL_FORWARD_HIDDEN);
}

/* That an algorithm does not fit is an answer that a caller may try for, and so is no refusal. */
static cudnnStatus_t check_algorithm(const struct network *network, bool backward)
{
    REQUIRE(network->algorithm != CUDNN_RNN_ALGO_PERSIST_DYNAMIC, CUDNN_STATUS_NOT_SUPPORTED,
            "CUDNN_RNN_ALGO_PERSIST_DYNAMIC is not modelled");
    return algorithm_fits(network, backward) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

static cudnnStatus_t check_spaces(const struct common *common, const struct network *network)
{
    REQUIRE(common->weight_bytes >= network_weight_bytes(network), CUDNN_STATUS_BAD_PARAM,
            "%s: the weight space is too small", common->name);
    REQUIRE(common->workspace.start &&
                common->workspace.bytes >= network_workspace_bytes(network, common->training),
            CUDNN_STATUS_BAD_PARAM, "%s: the workspace is null or too small", common->name);
    REQUIRE(!common->training || (common->reserve.start &&
                                  common->reserve.bytes >= network_reserve_bytes(network, true)),
            CUDNN_STATUS_BAD_PARAM, "%s: the reserve space is null or too small", common->name);
    REQUIRE(!common->device_lengths ||
                (memory_kind_of(common->device_lengths) == MEMORY_DEVICE &&
                 memory_holds(common->device_lengths, network->shape.batch * sizeof(int32_t))),
            CUDNN_STATUS_BAD_PARAM, "%s: devSeqLengths is neither null nor on the device",
            common->name);
    return CUDNN_STATUS_SUCCESS;
}

static void add_operand(struct request *request, struct operand operand)
{
    request->operands[request->operand_count++] = operand;
}

/* Gives every tensor of the call its shape, but no data yet. */
static cudnnStatus_t begin(struct request *request, struct common common)
{
    *request = (struct request){.common = common};
    struct network *network = &request->network;
    struct rnn_call *call = &request->call;
    TRY(network_read(common.handle, common.rnn, network));
    TRY(network_read_sequences(network, common.x, network->shape.inputs, &call->x));
    TRY(network_read_sequences(network, common.y, network->shape.hidden, &call->y));
    TRY(network_read_state(network, common.h, &call->hx));
    TRY(network_read_state(network, network->shape.cell == CUDNN_LSTM ? common.c : common.h,
                           &call->cx));
    TRY(check_spaces(&common, network));
    TRY(check_algorithm(network, common.backward));

    call->shape = network->shape;
    call->tf32 = network->tf32;
    call->algorithm = network->algorithm;
    call->dx = call->x;
    call->dx.fill = NAN; /* the manual promises a fill for y alone */
    call->dy = call->y;
    call->hy = call->dhx = call->dhy = call->hx;
    call->cy = call->dcx = call->dcy = call->cx;
    call->weights = call->weight_gradients =
        tensor_flat(NULL, network->type, weight_space_count(&network->shape));
    call->device_lengths = common.device_lengths;
    call->reserve = common.training ? common.reserve : (struct workspace){0};
    add_operand(request, operand_of_workspace("the workspace", common.workspace));
    add_operand(request, operand_of_workspace("the reserve space", call->reserve));
    return CUDNN_STATUS_SUCCESS;
}

static void attach(struct request *request, const char *name, struct tensor *tensor,
                   const void *data, bool written)
{
    tensor->data = (void *)data;
    if (data) {
        add_operand(request, operand_of(name, tensor, written));
    }
}

#define READS(request, tensor, data) attach(request, #data, &(request)->call.tensor, data, false)
#define WRITES(request, tensor, data) attach(request, #data, &(request)->call.tensor, data, true)

static double duration_of(const struct network *network)
{
    const struct rnn_shape *shape = &network->shape;
    const bool persistent = network->algorithm != CUDNN_RNN_ALGO_STANDARD;
    const double multiply_adds = (double)dense_weight_count(shape) * shape->steps * shape->batch;
    return library_nanoseconds(multiply_adds, network->tf32 || number_is_narrow(network->type)) +
           shape->steps * shape->layers *
               (persistent ? PERSISTENT_STEP_NANOSECONDS : STANDARD_STEP_NANOSECONDS);
}

static void release_call(const void *payload)
{
    free((void *)((const struct rnn_call *)payload)->lengths);
}

static void run_scribble(const void *payload)
{
    workspace_scribble(*(const struct workspace *)payload);
}

static cudnnStatus_t submit(struct request *request, const void *weights,
                            void (*run)(const void *payload))
{
    const struct common *common = &request->common;
    REQUIRE(weights && (uintptr_t)weights % WEIGHT_ALIGNMENT == 0, CUDNN_STATUS_BAD_PARAM,
            "%s: the weight space is null or not aligned to %d bytes", common->name,
            WEIGHT_ALIGNMENT);
    const struct rnn_call *call = &request->call;
    REQUIRE(call->shape.cell == CUDNN_LSTM ||
                !(call->cx.data || call->cy.data || call->dcx.data || call->dcy.data),
            CUDNN_STATUS_BAD_PARAM, "%s: only an LSTM has a cell state", common->name);
    operands_check(common->name, request->operands, request->operand_count);
    const struct network *network = &request->network;
    const struct code code = {
        CODE_RNN_PASS,
        {(intptr_t)run, common->training, network->algorithm, network->type, network->tf32}};
    TRY(load_with_handle(common->handle, code));
    TRY(handle_open_branches(common->handle));

    request->call.lengths = rnn_data_lengths(common->x, request->call.shape.batch);
    const struct task pass = {
        .run = run,
        .release = release_call,
        .payload = &request->call,
        .payload_bytes = sizeof request->call,
        .nanoseconds = duration_of(&request->network),
        .computes = true,
        .library = true,
    };
    const struct task scribble = {
        .run = run_scribble,
        .payload = &common->workspace,
        .payload_bytes = sizeof common->workspace,
    };
    return submit_on_branches(common->handle, (const struct task[BRANCH_COUNT]){pass, scribble});
}

/* The three calls give these the same names. */
#define SHARED_ARGUMENTS                                                                           \
    .name = __func__, .handle = handle, .rnn = rnnDesc, .device_lengths = devSeqLengths,           \
    .x = xDesc, .y = yDesc, .h = hDesc, .weight_bytes = weightSpaceSize,                           \
    .workspace = {workSpace, workSpaceSize}, .reserve = {reserveSpace, reserveSpaceSize}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc,
                              cudnnForwardMode_t fwdMode, const int32_t devSeqLengths[],
                              cudnnRNNDataDescriptor_t xDesc, const void *x,
                              cudnnRNNDataDescriptor_t yDesc, void *y,
                              cudnnTensorDescriptor_t hDesc, const void *hx, void *hy,
                              cudnnTensorDescriptor_t cDesc, const void *cx, void *cy,
                              size_t weightSpaceSize, const void *weightSpace, size_t workSpaceSize,
                              void *workSpace, size_t reserveSpaceSize, void *reserveSpace)
{
    LOCK();
    REQUIRE(x && y, CUDNN_STATUS_BAD_PARAM, "%s: x or y is null", __func__);
    struct common common = {SHARED_ARGUMENTS, .c = cDesc};
    TRY(read_forward_mode(fwdMode, &common.training));
    struct request request;
    TRY(begin(&request, common));
    READS(&request, weights, weightSpace);
    READS(&request, x.stored, x);
    READS(&request, hx, hx);
    READS(&request, cx, cx);
    WRITES(&request, y.stored, y);
    WRITES(&request, hy, hy);
    WRITES(&request, cy, cy);
    return submit(&request, weightSpace, rnn_forward);
}

cudnnStatus_t cudnnRNNBackwardData_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc,
                                      const int32_t devSeqLengths[], cudnnRNNDataDescriptor_t yDesc,
                                      const void *y, const void *dy, cudnnRNNDataDescriptor_t xDesc,
                                      void *dx, cudnnTensorDescriptor_t hDesc, const void *hx,
                                      const void *dhy, void *dhx, cudnnTensorDescriptor_t cDesc,
                                      const void *cx, const void *dcy, void *dcx,
                                      size_t weightSpaceSize, const void *weightSpace,
                                      size_t workSpaceSize, void *workSpace,
                                      size_t reserveSpaceSize, void *reserveSpace)
{
    LOCK();
    REQUIRE(y && dy && dx, CUDNN_STATUS_BAD_PARAM, "%s: y, dy or dx is null", __func__);
    const struct common common = {
        SHARED_ARGUMENTS,
        .c = cDesc,
        .training = true,
        .backward = true,
    };
    struct request request;
    TRY(begin(&request, common));
    READS(&request, weights, weightSpace);
    READS(&request, y.stored, y);
    READS(&request, dy.stored, dy);
    READS(&request, hx, hx);
    READS(&request, cx, cx);
    READS(&request, dhy, dhy);
    READS(&request, dcy, dcy);
    WRITES(&request, dx.stored, dx);
    WRITES(&request, dhx, dhx);
    WRITES(&request, dcx, dcx);
    return submit(&request, weightSpace, rnn_backward_data);
}

cudnnStatus_t cudnnRNNBackwardWeights_v8(cudnnHandle_t handle, cudnnRNNDescriptor_t rnnDesc,
                                         cudnnWgradMode_t addGrad, const int32_t devSeqLengths[],
                                         cudnnRNNDataDescriptor_t xDesc, const void *x,
                                         cudnnTensorDescriptor_t hDesc, const void *hx,
                                         cudnnRNNDataDescriptor_t yDesc, const void *y,
                                         size_t weightSpaceSize, void *dweightSpace,
                                         size_t workSpaceSize, void *workSpace,
                                         size_t reserveSpaceSize, void *reserveSpace)
{
    LOCK();
    REQUIRE(x && y, CUDNN_STATUS_BAD_PARAM, "%s: x or y is null", __func__);
    REQUIRE(addGrad == CUDNN_WGRAD_MODE_ADD, CUDNN_STATUS_NOT_SUPPORTED,
            "%s supports only CUDNN_WGRAD_MODE_ADD", __func__);
    const struct common common = {
        SHARED_ARGUMENTS,
        .c = hDesc,
        .training = true,
        .backward = true,
    };
    struct request request;
    TRY(begin(&request, common));
    READS(&request, x.stored, x);
    READS(&request, y.stored, y);
    READS(&request, hx, hx);
    WRITES(&request, weight_gradients, dweightSpace);
    return submit(&request, dweightSpace, rnn_backward_weights);
}
