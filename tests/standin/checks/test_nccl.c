/* What the stand-in's NCCL sums between two processes, and which mistakes it catches. */
#include "kernels.h"
#include "support.h"

#include <nccl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LONG_COUNT = 600000, /* several pieces */
    SHORT_COUNT = 4,
    IDLE_POLLS = 50,
};

typedef void rank_work(void);

static const dim3 ONE = {1, 1, 1};

/* This process's part in a communicator of two. */
static int rank;
static ncclComm_t comm;
static pid_t peer;

static ncclResult_t poll_once(void)
{
    ncclResult_t status = ncclInternalError;
    assert_ok(ncclCommGetAsyncError(comm, &status));
    return status;
}

static ncclResult_t settle(ncclResult_t status)
{
    while (status == ncclInProgress) {
        sched_yield();
        status = poll_once();
    }
    return status;
}

static ncclResult_t begin_joining(int count, ncclUniqueId id, int device)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    assert_ok(cudaSetDevice(device));
    return ncclCommInitRankConfig(&comm, count, id, rank, &config);
}

/* The peer is rank 1. When its work is done its host sleeps, until it is killed. */
static ncclResult_t join_peer_on(int device, rank_work *work)
{
    ncclUniqueId id;
    reset_with("STANDIN_DEVICES", "2");
    assert_ok(ncclGetUniqueId(&id));
    peer = fork();
    if (peer > 0) {
        return settle(begin_joining(2, id, 0));
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    rank = 1;
    if (settle(begin_joining(2, id, device)) == ncclSuccess) {
        work();
    }
    for (;;) {
        pause();
    }
}

static void join_peer(rank_work *work)
{
    assert_ok(join_peer_on(1, work));
}

static void join_alone(void)
{
    ncclUniqueId id;
    assert_ok(ncclGetUniqueId(&id));
    assert_ok(settle(begin_joining(1, id, 0)));
}

static void kill_peer(void)
{
    kill(peer, SIGKILL);
    waitpid(peer, NULL, 0);
}

static void leave(void)
{
    kill_peer();
    assert_ok(ncclCommAbort(comm));
}

static void do_nothing(void)
{
}

/* Element i is i on rank 0, and twice that on rank 1. */
static float *ramp(size_t count)
{
    static float values[LONG_COUNT];
    for (size_t index = 0; index < count; index++) {
        values[index] = (float)index * (float)(rank + 1);
    }
    return device_floats(values, count);
}

static ncclResult_t begin_sum(float *values, size_t count, cudaStream_t stream)
{
    return ncclAllReduce(values, values, count, ncclFloat32, ncclSum, comm, stream);
}

static void sum(float *values, size_t count, cudaStream_t stream)
{
    assert_ok(settle(begin_sum(values, count, stream)));
}

static void begin_capture(void)
{
    struct cudaFuncAttributes preloaded;
    assert_ok(describe_add(&preloaded));
    assert_ok(cudaStreamBeginCapture(test_stream, cudaStreamCaptureModeThreadLocal));
}

static cudaGraphExec_t end_capture(void)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    assert_ok(cudaStreamEndCapture(test_stream, &graph));
    assert_ok(cudaGraphInstantiate(&executable, graph, 0));
    assert_ok(cudaGraphDestroy(graph));
    return executable;
}

static void follow(cudaStream_t follower, cudaStream_t leader)
{
    cudaEvent_t event;
    assert_ok(cudaEventCreate(&event));
    assert_ok(cudaEventRecord(event, leader));
    assert_ok(cudaStreamWaitEvent(follower, event, 0));
    assert_ok(cudaEventDestroy(event));
}

/* ---- Sums ---- */

static float *buffer;

static void add_then_sum(void)
{
    buffer = ramp(LONG_COUNT);
    assert_ok(launch_add(test_stream, ONE, ONE, buffer, 5));
    sum(buffer, LONG_COUNT, test_stream);
}

static void sums_run_in_stream_order_while_a_host_sleeps(void **state)
{
    (void)state;
    static float sums[LONG_COUNT];
    join_peer(add_then_sum);
    add_then_sum();
    download(sums, buffer, LONG_COUNT);
    assert_near(sums[0], 10, 0);
    for (int index = 1; index < LONG_COUNT; index++) {
        assert_near(sums[index], 3.0 * index, 0);
    }
    leave();
}

static void replay_twice(void)
{
    buffer = ramp(SHORT_COUNT);
    begin_capture();
    sum(buffer, SHORT_COUNT, test_stream);
    cudaGraphExec_t graph = end_capture();
    assert_ok(cudaGraphLaunch(graph, test_stream));
    assert_ok(cudaGraphLaunch(graph, test_stream));
    assert_ok(cudaGraphExecDestroy(graph));
}

static void a_graph_sums_at_each_launch(void **state)
{
    (void)state;
    join_peer(replay_twice);
    replay_twice();
    assert_near(download_one(buffer + 1), 6, 0);
    leave();
}

/* ---- Calls that do not block ---- */

static void a_communicator_takes_no_call_while_one_is_in_progress(void **state)
{
    (void)state;
    ncclUniqueId id;
    float *values = ramp(SHORT_COUNT);
    assert_ok(ncclGetUniqueId(&id));
    assert_int_equal(begin_joining(1, id, 0), ncclInProgress);
    assert_int_equal(begin_sum(values, SHORT_COUNT, test_stream), ncclInvalidArgument);
    assert_ok(settle(ncclInProgress));
    assert_int_equal(begin_sum(values, SHORT_COUNT, test_stream), ncclInProgress);
    assert_ok(cudaStreamQuery(test_stream)); /* nothing is there yet */
    assert_int_equal(begin_sum(values, SHORT_COUNT, test_stream), ncclInvalidArgument);
    assert_ok(settle(ncclInProgress));
    assert_near(download_one(values + 3), 3, 0);
    assert_ok(ncclCommDestroy(comm));
}

static ncclResult_t capture_without_peer(const char *connects_late, const char *registers)
{
    setenv("NCCL_RUNTIME_CONNECT", connects_late, true);
    setenv("NCCL_GRAPH_REGISTER", registers, true);
    join_peer(do_nothing);
    float *values = ramp(SHORT_COUNT);
    begin_capture();
    ncclResult_t status = begin_sum(values, SHORT_COUNT, test_stream);
    for (int poll = 0; poll < IDLE_POLLS && status == ncclInProgress; poll++) {
        status = poll_once();
    }
    assert_ok(cudaGraphExecDestroy(end_capture()));
    leave();
    return status;
}

static void by_default_a_capture_needs_the_peers(void **state)
{
    (void)state;
    assert_int_equal(capture_without_peer("1", "0"), ncclInProgress);
    assert_int_equal(capture_without_peer("0", "1"), ncclInProgress);
    assert_int_equal(capture_without_peer("0", "0"), ncclSuccess);
}

static void two_ranks_cannot_share_a_card(void **state)
{
    (void)state;
    assert_int_equal(join_peer_on(0, do_nothing), ncclInvalidUsage);
    leave();
}

/* ---- Failures ---- */

static void *synchronise(void *unused)
{
    cudaStreamSynchronize(test_stream);
    return unused;
}

static void a_dead_peer_hangs_the_stream_until_an_abort(void **state)
{
    (void)state;
    setenv("NCCL_RUNTIME_CONNECT", "0", true);
    join_peer(do_nothing);
    kill_peer();
    float *values = ramp(SHORT_COUNT);
    sum(values, SHORT_COUNT, test_stream);
    for (int poll = 0; poll < IDLE_POLLS; poll++) {
        assert_int_equal(cudaStreamQuery(test_stream), cudaErrorNotReady);
        assert_ok(poll_once());
    }
    pthread_t waiter;
    assert_ok(pthread_create(&waiter, NULL, synchronise, NULL));
    assert_ok(ncclCommAbort(comm));
    assert_ok(pthread_join(waiter, NULL));
    assert_true(isnan(download_one(values)));
}

static void a_broken_link_is_an_asynchronous_error(void **state)
{
    (void)state;
    join_alone();
    float *values = ramp(SHORT_COUNT);
    standin_fail_link(1);
    sum(values, SHORT_COUNT, test_stream);
    sum(values, SHORT_COUNT, test_stream);
    for (int poll = 0; poll < IDLE_POLLS; poll++) {
        assert_int_equal(cudaStreamQuery(test_stream), cudaErrorNotReady);
    }
    assert_int_equal(poll_once(), ncclSystemError);
    assert_ok(ncclCommAbort(comm));
}

/* ---- Mistakes ---- */

static rank_work *mistake;

static void make_mistake_with_peer(void)
{
    join_peer(mistake);
    mistake();
    cudaDeviceSynchronize();
}

static void assert_caught(rank_work *work, const char *message)
{
    setenv("NCCL_RUNTIME_CONNECT", "0", true);
    setenv("NCCL_GRAPH_REGISTER", "0", true);
    mistake = work;
    assert_dies(make_mistake_with_peer, message);
}

static void differ_in_count(void)
{
    sum(ramp(SHORT_COUNT), SHORT_COUNT - rank, test_stream);
}

static void differ_in_order(void)
{
    float *values = ramp(SHORT_COUNT);
    sum(values, 1 + rank, test_stream);
    sum(values + 2, 2 - rank, test_stream);
}

static void differ_in_type(void)
{
    float *values = ramp(SHORT_COUNT);
    const ncclDataType_t type = rank ? ncclInt32 : ncclFloat32;
    settle(ncclAllReduce(values, values, SHORT_COUNT, type, ncclSum, comm, test_stream));
}

static void differ_in_capture(void)
{
    if (rank == 0) {
        replay_twice();
    } else {
        sum(ramp(SHORT_COUNT), SHORT_COUNT, test_stream);
    }
}

static void unlike_calls_are_fatal(void **state)
{
    (void)state;
    assert_caught(differ_in_count, "their counts or their order differ");
    assert_caught(differ_in_order, "their counts or their order differ");
    assert_caught(differ_in_type, "different types");
    assert_caught(differ_in_capture, "only one has captured");
}

static void abort_before_the_graph_is_gone(void)
{
    join_alone();
    float *values = ramp(SHORT_COUNT);
    begin_capture();
    sum(values, SHORT_COUNT, test_stream);
    end_capture();
    ncclCommAbort(comm);
}

static void a_communicator_must_outlast_its_graphs(void **state)
{
    (void)state;
    assert_dies(abort_before_the_graph_is_gone, "a graph still holds");
}

static bool is_captured;

/* Sums the first elements on a side stream, while the main one copies an element to another. */
static float *copy_beside_a_sum(int to, int from)
{
    cudaStream_t side;
    assert_ok(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking));
    float *values = ramp(2 * SHORT_COUNT);
    if (is_captured) {
        begin_capture();
    }
    assert_ok(launch_add(test_stream, ONE, ONE, values, 1));
    follow(side, test_stream);
    sum(values, SHORT_COUNT, side);
    assert_ok(cudaMemcpyAsync(values + to, values + from, sizeof *values, cudaMemcpyDeviceToDevice,
                              test_stream));
    follow(test_stream, side);
    if (is_captured) {
        cudaGraphExec_t graph = end_capture();
        assert_ok(cudaGraphLaunch(graph, test_stream));
        assert_ok(cudaGraphExecDestroy(graph));
    }
    assert_ok(cudaStreamSynchronize(test_stream));
    assert_ok(cudaStreamDestroy(side));
    return values;
}

static void write_beside_a_sum(void)
{
    join_alone();
    copy_beside_a_sum(1, SHORT_COUNT);
}

static void a_buffer_is_out_of_bounds_while_it_is_reduced(void **state)
{
    (void)state;
    for (int variant = 0; variant < 2; variant++) {
        is_captured = variant;
        assert_dies(write_beside_a_sum, "while NCCL was reducing it");
        join_alone();
        const float *values = copy_beside_a_sum(SHORT_COUNT, 1);
        assert_true(isnan(download_one(values + SHORT_COUNT)));
        assert_near(download_one(values), 1, 0);
        assert_ok(ncclCommDestroy(comm));
    }
}

int main(void)
{
    const struct CMUnitTest checks[] = {
        CHECK(sums_run_in_stream_order_while_a_host_sleeps),
        CHECK(a_graph_sums_at_each_launch),
        CHECK(a_communicator_takes_no_call_while_one_is_in_progress),
        CHECK(by_default_a_capture_needs_the_peers),
        CHECK(two_ranks_cannot_share_a_card),
        CHECK(a_dead_peer_hangs_the_stream_until_an_abort),
        CHECK(a_broken_link_is_an_asynchronous_error),
        CHECK(unlike_calls_are_fatal),
        CHECK(a_communicator_must_outlast_its_graphs),
        CHECK(a_buffer_is_out_of_bounds_while_it_is_reduced),
    };
    return cmocka_run_group_tests(checks, NULL, NULL);
}
