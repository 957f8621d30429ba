/* Checks a kernel launch against the card's limits and queues it with a copy of its arguments. */
#include "grid.h"
#include "loading.h"
#include "memory.h"
#include "state.h"
#include "stream.h"
#include "symbols.h"
#include "wrong_kernel.h"

#include <string.h>

enum {
    MAX_ARGUMENT_BYTES = 4096, /* the limit that holds for every CUDA 12 driver */
    LARGE_KERNEL_THREADS = 16384,
    MAX_SHARED_LIMITS = 64,
};

static const double LAUNCH_NANOSECONDS = 2000;
static const double THREADS_PER_NANOSECOND = 200;
static const long CLOCK_READING_NANOSECONDS = 1;

struct launch {
    const void *function;
    struct grid grid;
    size_t closure_bytes;
    _Alignas(STANDIN_CLOSURE_ALIGNMENT) unsigned char closure[MAX_ARGUMENT_BYTES +
                                                              STANDIN_CLOSURE_ALIGNMENT];
};

/* The dynamic shared memory that kernels have been allowed, in place of the card's usual limit. */
static struct shared_limit {
    const void *function;
    int bytes;
} shared_limits[MAX_SHARED_LIMITS];

/* A free one, if the kernel has none. */
static struct shared_limit *shared_limit_of(const void *function)
{
    for (struct shared_limit *limit = shared_limits; limit < shared_limits + MAX_SHARED_LIMITS;
         limit++) {
        if (!limit->function || limit->function == function) {
            return limit;
        }
    }
    violation("more than %d kernels have a limit of shared memory", MAX_SHARED_LIMITS);
}

static double volume(dim3 size)
{
    return (double)size.x * size.y * size.z;
}

static void run_launch(const void *payload)
{
    /* Only the used part of the closure was kept, so this is less than a whole struct launch. */
    struct launch head;
    memcpy(&head, payload, offsetof(struct launch, closure));
    const void *closure = (const unsigned char *)payload + offsetof(struct launch, closure);

    state.counters.executed_kernels++;
    const bool large = volume(head.grid.size) * volume(head.grid.block_size) > LARGE_KERNEL_THREADS;
    if (large && state.controls.skip >= STANDIN_SKIP_LARGE_KERNELS) {
        return;
    }
    const char *word = state.controls.wrong_kernel;
    if (*word && symbol_holds(head.function, word)) {
        wrong_kernel_run(&head.grid, closure, head.closure_bytes);
    } else {
        grid_run(&head.grid, closure, 0, grid_block_count(&head.grid));
    }
}

static bool fits(dim3 size, const int *limits)
{
    return volume(size) > 0 && size.x <= (unsigned)limits[0] && size.y <= (unsigned)limits[1] &&
           size.z <= (unsigned)limits[2];
}

static bool is_cooperative(const cudaLaunchConfig_t *config)
{
    return config->numAttrs == 1 && config->attrs[0].id == cudaLaunchAttributeCooperative &&
           config->attrs[0].val.cooperative;
}

static cudaError_t check_config(const cudaLaunchConfig_t *config, const void *function)
{
    RUNTIME_REQUIRE(config, cudaErrorInvalidValue, "a launch has no configuration");
    const dim3 grid = config->gridDim;
    const dim3 block = config->blockDim;

    RUNTIME_REQUIRE(fits(block, state.card.block_size) && volume(block) <= state.card.block_threads,
                    cudaErrorInvalidConfiguration, "a block cannot be %u x %u x %u", block.x,
                    block.y, block.z);
    RUNTIME_REQUIRE(fits(grid, state.card.grid_size), cudaErrorInvalidConfiguration,
                    "a grid cannot be %u x %u x %u", grid.x, grid.y, grid.z);

    const struct shared_limit *limit = shared_limit_of(function);
    const size_t shared_bytes = limit->function ? limit->bytes : state.card.block_shared_bytes;
    RUNTIME_REQUIRE(config->dynamicSmemBytes <= shared_bytes, cudaErrorInvalidValue,
                    "a block cannot have %zu bytes of shared memory", config->dynamicSmemBytes);
    RUNTIME_REQUIRE(config->numAttrs == 0 || is_cooperative(config), cudaErrorNotSupported,
                    "no launch attribute is modelled but cooperation");
    /* A kernel's registers are unknown here, so a multiprocessor is sure to hold only one block. */
    RUNTIME_REQUIRE(!is_cooperative(config) || volume(grid) <= state.card.multiprocessors,
                    cudaErrorCooperativeLaunchTooLarge, "%.0f blocks cannot all run at once",
                    volume(grid));
    return is_cooperative(config) && state.controls.fail_cooperation
               ? cudaErrorCooperativeLaunchTooLarge
               : cudaSuccess;
}

static void check_pointers(const struct standin_kernel *kernel)
{
    for (size_t index = 0; index < kernel->argument_count; index++) {
        const void *pointer = kernel->pointers[index];
        if (pointer && memory_kind_of(pointer) == MEMORY_PAGEABLE) {
            violation("argument %zu of a kernel, %p, is not in device or pinned memory", index + 1,
                      pointer);
        }
    }
}

static struct code code_of(const void *function)
{
    return (struct code){CODE_KERNEL, {(intptr_t)function}};
}

cudaError_t standin_launch(const cudaLaunchConfig_t *config, const struct standin_kernel *kernel)
{
    ENTER();
    TRY(check_config(config, kernel->function));
    struct launch launch;
    RUNTIME_REQUIRE(kernel->closure_bytes <= sizeof launch.closure, cudaErrorInvalidValue,
                    "a kernel's arguments take more than %d bytes", MAX_ARGUMENT_BYTES);
    check_pointers(kernel);
    TRY(loading_for_stream(config->stream, code_of(kernel->function)));

    launch.function = kernel->function;
    launch.grid = (struct grid){config->gridDim, config->blockDim, kernel->run_thread,
                                (unsigned)config->dynamicSmemBytes, is_cooperative(config)};
    launch.closure_bytes = kernel->closure_bytes;
    memcpy(launch.closure, kernel->closure, kernel->closure_bytes);

    const double threads = volume(config->gridDim) * volume(config->blockDim);
    const struct task task = {
        .run = run_launch,
        .payload = &launch,
        .payload_bytes = offsetof(struct launch, closure) + kernel->closure_bytes,
        .nanoseconds = LAUNCH_NANOSECONDS + threads / THREADS_PER_NANOSECOND,
        .computes = true,
    };
    state.counters.kernel_launches++;
    return stream_submit(config->stream, &task);
}

/* A kernel compiled for the host has no count of registers or of shared memory to report. */
cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attr, const void *func)
{
    ENTER();
    REQUIRE_RESULT(attr);
    RUNTIME_REQUIRE(symbol_holds(func, ""), cudaErrorInvalidDeviceFunction, "%p is not a kernel",
                    func);
    TRY(loading_ahead(code_of(func)));
    const int version = 10 * state.card.major + state.card.minor;
    *attr = (struct cudaFuncAttributes){
        .maxThreadsPerBlock = state.card.block_threads,
        .ptxVersion = version,
        .binaryVersion = version,
    };
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *func, enum cudaFuncAttribute attr, int value)
{
    ENTER();
    RUNTIME_REQUIRE(symbol_holds(func, ""), cudaErrorInvalidDeviceFunction, "%p is not a kernel",
                    func);
    RUNTIME_REQUIRE(attr == cudaFuncAttributeMaxDynamicSharedMemorySize, cudaErrorNotSupported,
                    "a kernel's attribute %d is not modelled", attr);
    RUNTIME_REQUIRE(value >= 0 && value <= state.card.block_opt_in_shared_bytes,
                    cudaErrorInvalidValue, "a block cannot have %d bytes of shared memory", value);
    TRY(loading_ahead(code_of(func)));
    *shared_limit_of(func) = (struct shared_limit){func, value};
    return cudaSuccess;
}

long long standin_clock(void)
{
    state.nanoseconds += CLOCK_READING_NANOSECONDS;
    return state.nanoseconds;
}
