/*
 * cuDNN's backend descriptors. Every call goes on to the real library, which validates and plans;
 * only a handle is held back, and replaced by the description of the card.
 */
#include "cudnn_handle.h"
#include "descriptor.h"

#include <stdlib.h>

static cudnnStatus_t find_descriptor(cudnnBackendDescriptor_t handle, struct descriptor **record)
{
    *record = handle_find(handle, HANDLE_DESCRIPTOR);
    REQUIRE(*record, CUDNN_STATUS_BAD_PARAM, "%p is not a live backend descriptor", handle);
    return CUDNN_STATUS_SUCCESS;
}

static enum role output_of(cudnnBackendDescriptorType_t type)
{
    switch (type) {
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        return ROLE_Y;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        return ROLE_X;
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        return ROLE_W;
    default:
        return ROLE_COUNT;
    }
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor)
{
    static int64_t descriptors_ever;

    LOCK();
    OVERLOOK_LEAKS();
    TRY(planner()->create(descriptorType, descriptor));
    struct descriptor *record = host_allocate(sizeof *record);
    record->type = descriptorType;
    record->serial = ++descriptors_ever;
    record->problem.output = output_of(descriptorType);
    record->problem.alpha = 1;
    handle_add(*descriptor, HANDLE_DESCRIPTOR, record);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor)
{
    LOCK();
    OVERLOOK_LEAKS();
    if (descriptor) {
        struct descriptor *record;
        TRY(find_descriptor(descriptor, &record));
        free(handle_take(descriptor, HANDLE_DESCRIPTOR));
    }
    return planner()->destroy(descriptor);
}

static bool needs_handle(const struct descriptor *record)
{
    return record->type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR ||
           record->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
}

static bool takes_handle(const struct descriptor *record, cudnnBackendAttributeName_t name)
{
    switch (record->type) {
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
        return name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        return name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
    case CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR:
        return name == CUDNN_ATTR_DEVICEPROP_HANDLE;
    default:
        return false;
    }
}

static cudnnStatus_t set_handle(struct descriptor *record, cudnnBackendAttributeName_t name,
                                int64_t count, const cudnnHandle_t *handles)
{
    REQUIRE(takes_handle(record, name) && count == 1 && handles && !record->finalized,
            CUDNN_STATUS_BAD_PARAM, "attribute %d cannot take a handle here", name);
    REQUIRE_HANDLE(handles[0]);
    record->has_handle = true;
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t check_device_id(const struct descriptor *record,
                                     cudnnBackendAttributeType_t type, int64_t count,
                                     const int32_t *device)
{
    REQUIRE(record->type == CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR && !record->finalized &&
                type == CUDNN_TYPE_INT32 && count == 1 && device,
            CUDNN_STATUS_BAD_PARAM, "a device's number is one int32, set on a device descriptor");
    REQUIRE(*device >= 0 && *device < state.machine.device_count, CUDNN_STATUS_BAD_PARAM,
            "there is no device %d", *device);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t elementCount, const void *arrayOfElements)
{
    LOCK();
    OVERLOOK_LEAKS();
    struct descriptor *record;
    TRY(find_descriptor(descriptor, &record));
    if (attributeType == CUDNN_TYPE_HANDLE) {
        return set_handle(record, attributeName, elementCount, arrayOfElements);
    }
    if (attributeName == CUDNN_ATTR_DEVICEPROP_DEVICE_ID) {
        return check_device_id(record, attributeType, elementCount, arrayOfElements);
    }
    TRY(planner()->set(descriptor, attributeName, attributeType, elementCount, arrayOfElements));
    record->has_description |= attributeName == CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION;
    return descriptor_note(record, attributeName, attributeType, elementCount, arrayOfElements);
}

static cudnnStatus_t name_device(cudnnBackendDescriptor_t descriptor,
                                 const struct descriptor *record)
{
    switch (record->type) {
    case CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR:
        return record->has_description ? CUDNN_STATUS_SUCCESS : planner_describe_card(descriptor);
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
        return planner_name_device(descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    case CUDNN_BACKEND_ENGINE_DESCRIPTOR:
        return planner_name_device(descriptor, CUDNN_ATTR_ENGINE_DEVICEPROP);
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
        return planner_name_device(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    default:
        return CUDNN_STATUS_SUCCESS;
    }
}

/* Each such plan would take NVRTC seconds, for a kernel that never runs here. */
static bool compiles_grouped_kernel(const struct descriptor *record)
{
    const struct problem *problem = &record->problem;
    return record->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
           record->engine.compiled_when_planned && problem->output != ROLE_COUNT &&
           problem->tensors[ROLE_X].sizes[1] != problem->tensors[ROLE_W].sizes[1];
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor)
{
    LOCK();
    OVERLOOK_LEAKS();
    struct descriptor *record;
    TRY(find_descriptor(descriptor, &record));
    REQUIRE(record->has_handle || !needs_handle(record), CUDNN_STATUS_BAD_PARAM,
            "an operation graph or a plan was finalized without a handle");
    if (compiles_grouped_kernel(record) && !state.controls.compile_plans) {
        return CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING;
    }
    TRY(name_device(descriptor, record));
    TRY(planner()->finalize(descriptor));
    record->finalized = true;

    if (record->type != CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
        return CUDNN_STATUS_SUCCESS;
    }
    int64_t count;
    return planner()->get(descriptor, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1,
                          &count, &record->workspace_bytes);
}

/* Descriptors that the real library fills in belong to the same convolution as their source. */
static cudnnStatus_t pass_on(const struct descriptor *source,
                             const cudnnBackendDescriptor_t *targets, int64_t count)
{
    for (int64_t index = 0; targets && index < count; index++) {
        struct descriptor *target;
        TRY(find_descriptor(targets[index], &target));
        target->problem = source->problem;
        target->problem.rank += index;
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t const descriptor,
                                       cudnnBackendAttributeName_t attributeName,
                                       cudnnBackendAttributeType_t attributeType,
                                       int64_t requestedElementCount, int64_t *elementCount,
                                       void *arrayOfElements)
{
    LOCK();
    OVERLOOK_LEAKS();
    struct descriptor *record;
    TRY(find_descriptor(descriptor, &record));
    if (attributeType == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        TRY(pass_on(record, arrayOfElements, requestedElementCount));
    }
    return planner()->get(descriptor, attributeName, attributeType, requestedElementCount,
                          elementCount, arrayOfElements);
}
