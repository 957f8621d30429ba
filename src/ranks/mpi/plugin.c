/* libnntui-mpi.so. MPIs differ in their binary interface, so this file alone is built for one. It
 * uses nothing of the program's. */
#include "base/version.h"
#include "ranks/transport.h"

#include <mpi.h>
#include <stdlib.h>

enum {
    /* MPI would buffer small messages without limit, so one in this many waits to be taken. */
    SENDS_AHEAD = 64,
};

typedef struct {
    MPI_Request requests[DIRECTION_COUNT];
    unsigned sends;
} Line;

typedef struct {
    Transport transport;
    MPI_Request sums[MAX_SUMS];
    int sum_count;
    Line lines[]; /* for each rank, one for each lane */
} World;

static int post(Line *line, Parcel parcel)
{
    MPI_Request *request = &line->requests[parcel.direction];
    int tag = (int)parcel.lane;
    if (parcel.direction == INWARD) {
        return MPI_Irecv(parcel.data, parcel.bytes, MPI_BYTE, parcel.peer, tag, MPI_COMM_WORLD,
                         request);
    }
    bool awaits_peer = ++line->sends % SENDS_AHEAD == 0;
    return (awaits_peer ? MPI_Issend : MPI_Isend)(parcel.data, parcel.bytes, MPI_BYTE, parcel.peer,
                                                  tag, MPI_COMM_WORLD, request);
}

static Delivery move(Transport *transport, Parcel parcel)
{
    Line *line = &((World *)transport)->lines[parcel.peer * LANE_COUNT + parcel.lane];
    MPI_Request *request = &line->requests[parcel.direction];
    int is_done = false;
    if ((*request == MPI_REQUEST_NULL && post(line, parcel) != MPI_SUCCESS) ||
        MPI_Test(request, &is_done, MPI_STATUS_IGNORE) != MPI_SUCCESS) {
        return DELIVERY_BROKEN;
    }
    return is_done ? DELIVERY_DONE : DELIVERY_PENDING;
}

static bool start_sum(Transport *transport, float *values, int count)
{
    World *world = (World *)transport;
    return MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                          &world->sums[world->sum_count++]) == MPI_SUCCESS;
}

static int advance_sums(Transport *transport)
{
    World *world = (World *)transport;
    while (world->sum_count > 0) {
        int is_done = false;
        int index = 0;
        if (MPI_Testany(world->sum_count, world->sums, &index, &is_done, MPI_STATUS_IGNORE) !=
            MPI_SUCCESS) {
            return -1;
        }
        if (!is_done) {
            break;
        }
        world->sums[index] = world->sums[--world->sum_count];
    }
    return world->sum_count;
}

/* A call that was cut short by another rank's leaving has left its request behind. */
static void abandon(Line *line)
{
    if (line->requests[INWARD] != MPI_REQUEST_NULL) {
        MPI_Cancel(&line->requests[INWARD]);
    }
    for (int direction = 0; direction < DIRECTION_COUNT; direction++) {
        if (line->requests[direction] != MPI_REQUEST_NULL) {
            MPI_Request_free(&line->requests[direction]);
        }
    }
}

static void close_world(Transport *transport)
{
    World *world = (World *)transport;
    for (int i = 0; i < transport->count * LANE_COUNT; i++) {
        abandon(&world->lines[i]);
    }
    MPI_Finalize();
    free(world);
}

static void abort_world(Transport *transport, int status)
{
    MPI_Abort(MPI_COMM_WORLD, status);
    free(transport);
}

static Transport *open_world(void)
{
    int threading = MPI_THREAD_SINGLE;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threading) != MPI_SUCCESS ||
        threading < MPI_THREAD_SERIALIZED) {
        return NULL;
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);

    Transport transport = {
        .move = move,
        .start_sum = start_sum,
        .advance_sums = advance_sums,
        .close = close_world,
        .abort = abort_world,
    };
    MPI_Comm_rank(MPI_COMM_WORLD, &transport.own);
    MPI_Comm_size(MPI_COMM_WORLD, &transport.count);

    int line_count = transport.count * LANE_COUNT;
    World *world = calloc(1, sizeof(World) + (size_t)line_count * sizeof(Line));
    if (!world) {
        return NULL;
    }
    world->transport = transport;
    for (int i = 0; i < line_count; i++) {
        world->lines[i] = (Line){.requests = {MPI_REQUEST_NULL, MPI_REQUEST_NULL}};
    }
    return &world->transport;
}

const MpiPlugin nntui_mpi_plugin = {
    .interface = TRANSPORT_INTERFACE,
    .version = NNTUI_VERSION,
#ifdef OPEN_MPI
    .is_open_mpi = true,
#endif
    .open = open_world,
};
