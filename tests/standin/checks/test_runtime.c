/* The stand-in's memory, streams, events, failures and devices. */
#include "kernels.h"
#include "support.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const dim3 ONE = {1, 1, 1};
static const float ZERO = 0;

static void fresh_memory_is_nan(void **state)
{
    (void)state;
    assert_true(isnan(download_one(device_floats(NULL, 1))));
}

static void touch_device_memory(void)
{
    *(volatile float *)device_floats(&ZERO, 1) = 1;
}

static void use_after_free(void)
{
    void *device = NULL;
    cudaMalloc(&device, sizeof(float));
    cudaFree(device);
    launch_add(test_stream, ONE, ONE, device, 1);
    cudaStreamSynchronize(test_stream);
}

static void misused_memory_is_caught(void **state)
{
    (void)state;
    assert_dies(touch_device_memory, "the host touched device memory");
    assert_dies(use_after_free, "after it was freed");

    float host[2] = {0};
    float *device = device_floats(NULL, 1);
    assert_int_equal(cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice),
                     cudaErrorInvalidValue);
    assert_int_equal(cudaMemcpy(device, host, sizeof *host, cudaMemcpyDeviceToHost),
                     cudaErrorInvalidValue);
    assert_int_equal(cudaFree(host), cudaErrorInvalidValue);
    assert_int_equal(counters().refusals, 3);
}

static void work_waits_for_a_query_or_a_synchronisation(void **state)
{
    (void)state;
    float *host = NULL;
    float *mapped = NULL;
    assert_ok(cudaHostAlloc((void **)&host, sizeof *host, cudaHostAllocMapped));
    assert_ok(cudaHostGetDevicePointer((void **)&mapped, host, 0));
    *host = 0;
    for (int launch = 0; launch < 3; launch++) {
        assert_ok(launch_add(test_stream, ONE, ONE, mapped, 1));
    }

    assert_near(*host, 0, 0);
    assert_int_equal(cudaStreamQuery(test_stream), cudaErrorNotReady);
    assert_near(*host, 0, 0);
    assert_int_equal(cudaStreamQuery(test_stream), cudaErrorNotReady);
    assert_near(*host, 1, 0);
    assert_ok(cudaStreamSynchronize(test_stream));
    assert_near(*host, 3, 0);
    assert_ok(cudaStreamQuery(test_stream));
    assert_ok(cudaFreeHost(host));
}

static void a_pinned_source_is_read_late(void **state)
{
    (void)state;
    float *device = device_floats(NULL, 1);
    float *pinned = NULL;
    assert_ok(cudaMallocHost((void **)&pinned, sizeof *pinned));
    *pinned = 1;
    assert_ok(cudaMemcpyAsync(device, pinned, sizeof *pinned, cudaMemcpyHostToDevice, test_stream));
    *pinned = 2;
    assert_near(download_one(device), 2, 0);
    assert_ok(cudaFreeHost(pinned));
}

static void a_non_blocking_stream_does_not_wait_for_the_legacy_one(void **state)
{
    (void)state;
    float *device = device_floats(NULL, 1);
    assert_ok(cudaMemcpy(device, &ZERO, sizeof ZERO, cudaMemcpyHostToDevice));
    assert_true(isnan(download_one(device)));
    assert_ok(cudaDeviceSynchronize());
    assert_near(download_one(device), 0, 0);
}

static void only_an_event_orders_two_streams(void **state)
{
    (void)state;
    float *device = device_floats(&ZERO, 1);
    cudaStream_t other;
    cudaEvent_t start;
    cudaEvent_t end;
    assert_ok(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    assert_ok(cudaEventCreate(&start));
    assert_ok(cudaEventCreate(&end));

    float milliseconds = 0;
    assert_ok(cudaEventRecord(start, other));
    assert_ok(launch_add(other, ONE, ONE, device, 1));
    assert_ok(cudaEventRecord(end, other));
    assert_near(download_one(device), 0, 0);
    assert_int_equal(cudaEventElapsedTime(&milliseconds, start, end), cudaErrorNotReady);

    assert_ok(cudaStreamWaitEvent(test_stream, end, 0));
    assert_near(download_one(device), 1, 0);
    assert_ok(cudaEventElapsedTime(&milliseconds, start, end));
    assert_true(milliseconds > 0);

    assert_ok(cudaEventDestroy(start));
    assert_ok(cudaEventDestroy(end));
    assert_ok(cudaStreamDestroy(other));
    assert_int_equal(cudaStreamSynchronize(other), cudaErrorInvalidResourceHandle);
}

static void the_chosen_allocation_fails(void **state)
{
    (void)state;
    void *device = NULL;
    standin_fail_allocation(2);
    device_floats(NULL, 1);
    assert_int_equal(cudaMalloc(&device, 1), cudaErrorMemoryAllocation);
    device_floats(NULL, 1);
    assert_int_equal(counters().allocations, 3);
    assert_int_equal(counters().live_bytes, 2 * sizeof(float));
}

static void a_failed_kernel_is_sticky(void **state)
{
    (void)state;
    float *device = device_floats(&ZERO, 1);
    standin_fail_execute(1);
    assert_ok(launch_add(test_stream, ONE, ONE, device, 1));
    assert_int_equal(cudaStreamSynchronize(test_stream), cudaErrorLaunchFailure);
    assert_int_equal(cudaGetLastError(), cudaErrorLaunchFailure);
    assert_int_equal(launch_add(test_stream, ONE, ONE, device, 1), cudaErrorLaunchFailure);
}

/* Resets the device under one variable, and returns what counting devices then says. */
static cudaError_t count_devices(const char *variable, const char *value, int *count)
{
    setenv(variable, value, true);
    standin_reset();
    const cudaError_t error = cudaGetDeviceCount(count);
    const CUresult probed = cuInit(0);
    unsetenv(variable);
    assert_int_equal(probed == CUDA_ERROR_NO_DEVICE, error == cudaErrorNoDevice);
    return error;
}

static void the_environment_describes_the_machine(void **state)
{
    (void)state;
    int count = 0;
    assert_ok(count_devices("STANDIN_DEVICES", "4", &count));
    assert_int_equal(count, 4);
    assert_ok(count_devices("CUDA_VISIBLE_DEVICES", "0,7", &count));
    assert_int_equal(count, 1);
    assert_int_equal(count_devices("CUDA_VISIBLE_DEVICES", "", &count), cudaErrorNoDevice);
    assert_int_equal(count_devices("STANDIN_DRIVER_VERSION", "11080", &count),
                     cudaErrorInsufficientDriver);

    void *device = NULL;
    assert_ok(count_devices("STANDIN_MEMORY_BYTES", "1000", &count));
    assert_int_equal(cudaMalloc(&device, 1001), cudaErrorMemoryAllocation);
}

int main(int count, char **arguments)
{
    (void)count;
    const struct CMUnitTest checks[] = {
        CHECK(fresh_memory_is_nan),
        CHECK(misused_memory_is_caught),
        CHECK(work_waits_for_a_query_or_a_synchronisation),
        CHECK(a_pinned_source_is_read_late),
        CHECK(a_non_blocking_stream_does_not_wait_for_the_legacy_one),
        CHECK(only_an_event_orders_two_streams),
        CHECK(the_chosen_allocation_fails),
        CHECK(a_failed_kernel_is_sticky),
        CHECK(the_environment_describes_the_machine),
    };
    const int failures = cmocka_run_group_tests_name("stand-in runtime", checks, NULL, NULL);
    if (failures > 0 || getenv(WITHOUT_PROTECTION_KEYS)) {
        return failures;
    }

    /* Once more, as on a processor that has no protection keys. */
    setenv(WITHOUT_PROTECTION_KEYS, "1", true);
    fflush(NULL);
    execv("/proc/self/exe", arguments);
    return EXIT_FAILURE;
}
