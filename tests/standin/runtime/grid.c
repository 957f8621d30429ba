/*
 * The scheduler of CUDA threads. See grid.h.
 *
 * A fiber calls one thread after another as plain functions. A thread that has to wait keeps the
 * fiber it is on, and a spare fiber carries on with the threads that have not started.
 */
#include "grid.h"

#include "fiber.h"
#include "shared_memory.h"
#include "state.h"
#include "warp.h"

#include <stdlib.h>
#include <string.h>

enum {
    NO_THREAD = -1,
};

struct standin_position standin_position;

/* A block that waits for the rest of its grid. */
struct parked_block {
    void *shared_memory;
    struct fiber *threads[CARD_MAX_BLOCK_THREADS];
};

static struct {
    void (*run_thread)(const void *closure);
    const void *closure;
    int thread_count;
    int warp_count;
    uint64_t block_count;
    uint64_t blocks_started;
    uint64_t *block_order;
    struct parked_block *parked; /* by block, in a cooperative launch; else null */
    uint64_t parked_count;       /* at the present barrier */
    bool threads_reversed;       /* at the start of the first block */
    uint3 thread_index[CARD_MAX_BLOCK_THREADS];
} launch;

static struct {
    uint64_t index;
    bool waits_for_grid;
    bool reversed;
    bool has_waited;
    int warps_started; /* since the last barrier */
    int at_barrier;
    const char *barrier_file;
    int barrier_line;
} block;

static struct {
    int first_thread;
    unsigned alive;
    unsigned runnable;
    unsigned meeting; /* lanes at a shuffle or __syncwarp */
} warp;

static int running_thread = NO_THREAD;
static struct fiber host_fiber;
static struct fiber *running_fiber = &host_fiber;
static struct fiber *spare_fibers;
static struct fiber *suspended[CARD_MAX_BLOCK_THREADS];

static void park_block(void)
{
    struct parked_block *parked = &launch.parked[block.index];
    parked->shared_memory = shared_memory_save();
    memcpy(parked->threads, suspended, sizeof suspended);
    memset(suspended, 0, sizeof suspended);
    block.waits_for_grid = false;
    launch.parked_count++;
}

static void resume_block(struct parked_block *parked)
{
    shared_memory_restore(parked->shared_memory);
    parked->shared_memory = NULL;
    memcpy(suspended, parked->threads, sizeof suspended);
}

static bool start_block(void)
{
    if (launch.blocks_started == launch.block_count) {
        return false;
    }
    const uint64_t turn = launch.blocks_started++;
    const uint64_t index = block.index = launch.block_order[turn];
    if (launch.parked && launch.parked[index].shared_memory) {
        resume_block(&launch.parked[index]);
    } else if (turn == 0 || block.has_waited) {
        /* A kernel with no barrier seldom has shared memory, and may have a great many blocks. */
        shared_memory_poison();
    }

    const dim3 size = standin_position.grid_size;
    standin_position.block =
        (uint3){index % size.x, index / size.x % size.y, index / size.x / size.y};

    block.reversed = launch.threads_reversed != (turn % 2 == 1);
    block.has_waited = false;
    block.warps_started = 0;
    return true;
}

static void start_warp(void)
{
    const int turn = block.warps_started++;
    const int index = block.reversed ? launch.warp_count - 1 - turn : turn;
    warp.first_thread = index * STANDIN_WARP_SIZE;

    const int lanes = launch.thread_count - warp.first_thread;
    warp.alive = lanes >= STANDIN_WARP_SIZE ? ~0U : (1U << lanes) - 1;
    warp.runnable = warp.alive;
}

static void open_barrier(void)
{
    if (block.at_barrier != launch.thread_count) {
        violation("divergent barrier: only %d of %d threads reached %s:%d", block.at_barrier,
                  launch.thread_count, block.barrier_file, block.barrier_line);
    }
    block.at_barrier = 0;
    block.warps_started = 0;
    block.reversed = !block.reversed;
}

/* Makes some lanes runnable, or returns false at the end of the launch. */
static bool find_runnable_lanes(void)
{
    if (warp.meeting) {
        warp.runnable = warp_resolve(warp.meeting, warp.alive);
        warp.meeting &= ~warp.runnable;
        return true;
    }
    if (block.warps_started == launch.warp_count) {
        bool goes_on = block.at_barrier > 0;
        if (goes_on) {
            open_barrier();
        }
        if (block.waits_for_grid) {
            park_block();
            goes_on = false;
        }
        if (!goes_on && !start_block()) {
            return false;
        }
    }
    start_warp();
    return true;
}

static inline void choose_thread(void)
{
    if (!warp.runnable && !find_runnable_lanes()) {
        running_thread = NO_THREAD;
        return;
    }
    const int lane = block.reversed ? STANDIN_WARP_SIZE - 1 - __builtin_clz(warp.runnable)
                                    : __builtin_ctz(warp.runnable);
    warp.runnable &= ~(1U << lane);
    running_thread = warp.first_thread + lane;
    standin_position.thread = launch.thread_index[running_thread];
}

static void run_threads(void);

/* The fiber on which the chosen thread starts or goes on. */
static struct fiber *take_fiber(void)
{
    if (running_thread == NO_THREAD) {
        return &host_fiber;
    }
    struct fiber *fiber = suspended[running_thread];
    if (fiber) {
        suspended[running_thread] = NULL;
        return fiber;
    }
    fiber = spare_fibers ? spare_fibers : fiber_create(run_threads);
    spare_fibers = fiber->next;
    return fiber;
}

static void switch_to_chosen(void)
{
    struct fiber *from = running_fiber;
    running_fiber = take_fiber();
    if (running_fiber != from) {
        fiber_switch(from, running_fiber);
    }
}

static void run_threads(void)
{
    for (;;) {
        launch.run_thread(launch.closure);
        warp.alive &= ~(1U << (running_thread - warp.first_thread));

        choose_thread();
        if (running_thread == NO_THREAD || suspended[running_thread]) {
            running_fiber->next = spare_fibers;
            spare_fibers = running_fiber;
            switch_to_chosen();
        }
    }
}

static void suspend(void)
{
    block.has_waited = true;
    suspended[running_thread] = running_fiber;
    choose_thread();
    switch_to_chosen();
}

static void require_kernel(void)
{
    if (running_thread == NO_THREAD) {
        violation("a barrier or a shuffle was called outside a kernel");
    }
}

void standin_block_barrier(const char *file, int line)
{
    require_kernel();
    if (block.at_barrier++ == 0) {
        block.barrier_file = file;
        block.barrier_line = line;
    } else if (line != block.barrier_line ||
               (file != block.barrier_file && strcmp(file, block.barrier_file) != 0)) {
        violation("divergent barrier: threads of one block wait at %s:%d and at %s:%d",
                  block.barrier_file, block.barrier_line, file, line);
    }
    suspend();
}

void standin_grid_barrier(const char *file, int line)
{
    if (!launch.parked) {
        violation("a grid waits at %s:%d, in a launch that is not cooperative", file, line);
    }
    block.waits_for_grid = true;
    standin_block_barrier(file, line);
}

uint64_t standin_warp_exchange(enum standin_exchange kind, unsigned mask, uint64_t value,
                               int operand, int width)
{
    require_kernel();
    const int lane = running_thread - warp.first_thread;
    warp_offer(lane, kind, mask, value, warp_source(lane, kind, operand, width));
    warp.meeting |= 1U << lane;
    suspend();
    return warp_result(lane);
}

static void number_threads(dim3 size)
{
    launch.thread_count = 0;
    for (unsigned z = 0; z < size.z; z++) {
        for (unsigned y = 0; y < size.y; y++) {
            for (unsigned x = 0; x < size.x; x++) {
                launch.thread_index[launch.thread_count++] = (uint3){x, y, z};
            }
        }
    }
    launch.warp_count = (launch.thread_count + STANDIN_WARP_SIZE - 1) / STANDIN_WARP_SIZE;
}

/* Alternating would give a kernel the same order in every step that has an even number of them. */
static void choose_direction(void)
{
    static const uint32_t GOLDEN_RATIO = 0x9e3779b9;
    static uint32_t sequence;

    launch.threads_reversed = (sequence >> 31) & 1;
    sequence += GOLDEN_RATIO;
}

/* The numbers from `first` on in a random order, for the caller to free. */
static uint64_t *shuffle(uint64_t first, uint64_t count)
{
    static unsigned short seed[3] = {0x330e, 0xabcd, 0x1234};

    uint64_t *order = host_allocate(count * sizeof *order);
    for (uint64_t placed = 0; placed < count; placed++) {
        const uint64_t other = erand48(seed) * (placed + 1);
        order[placed] = order[other];
        order[other] = first + placed;
    }
    return order;
}

uint64_t grid_block_count(const struct grid *grid)
{
    return (uint64_t)grid->size.x * grid->size.y * grid->size.z;
}

/* Runs each block as far as the grid's next barrier. Returns whether there was one. */
static bool run_blocks(uint64_t first, uint64_t count)
{
    launch.block_count = count;
    launch.blocks_started = 0;
    launch.parked_count = 0;
    launch.block_order = shuffle(first, count);
    choose_direction();

    if (start_block()) {
        choose_thread();
        switch_to_chosen();
    }
    free(launch.block_order);
    if (launch.parked_count != 0 && launch.parked_count != count) {
        violation("divergent barrier: only %lu of a grid's %lu blocks reached it",
                  launch.parked_count, count);
    }
    return launch.parked_count > 0;
}

void grid_run(const struct grid *grid, const void *closure, uint64_t first, uint64_t count)
{
    standin_position.grid_size = grid->size;
    standin_position.block_size = grid->block_size;
    launch.run_thread = grid->run_thread;
    launch.closure = closure;
    launch.parked =
        grid->is_cooperative ? host_allocate(grid_block_count(grid) * sizeof *launch.parked) : NULL;
    number_threads(grid->block_size);
    shared_memory_open(grid->dynamic_shared_bytes);

    for (bool waits = true; waits;) {
        waits = run_blocks(first, count);
    }
    shared_memory_close();
    free(launch.parked);
}
