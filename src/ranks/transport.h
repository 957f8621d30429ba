/* What carries bytes between rank 0 and each of the others: socket pairs, or the MPI plug-in.
 *
 * One thread at a time makes these calls. Only the last two wait. */
#ifndef RANKS_TRANSPORT_H
#define RANKS_TRANSPORT_H

#include "base/numbers.h"

/* Changes with this file, and with whatever the files of this folder send. */
#define TRANSPORT_INTERFACE 1

enum {
    MAX_SUMS = 256, /* under way at once */
};

/* Each keeps its own order, and neither holds up the other. */
typedef enum {
    LANE_DATA,
    LANE_WATCH,
    LANE_COUNT,
} Lane;

typedef enum {
    OUTWARD,
    INWARD,
    DIRECTION_COUNT,
} Direction;

typedef struct {
    int peer;
    Lane lane;
    Direction direction;
    void *data;
    int bytes; /* the same at both ends */
} Parcel;

typedef enum {
    DELIVERY_PENDING,
    DELIVERY_DONE,
    DELIVERY_BROKEN,
} Delivery;

typedef struct Transport Transport;

struct Transport {
    int own;
    int count;

    /* Is called with the same parcel for as long as that is pending. A small one goes out without
     * waiting for the peer, unless many before it have not been taken. */
    Delivery (*move)(Transport *transport, Parcel parcel);

    /* Both are NULL if it has no sums of its own. The second moves them along, and says how many
     * are still under way; or -1 if one has failed. */
    bool (*start_sum)(Transport *transport, float *values, int count);
    int (*advance_sums)(Transport *transport);

    /* Each frees the transport. All ranks close together. One alone aborts: that ends the others,
     * whatever their state, and may end this process too, with `status`. */
    void (*close)(Transport *transport);
    void (*abort)(Transport *transport, int status);
};

/* The ranks that this one talks to. */
static inline Range transport_peers(const Transport *transport)
{
    return transport->own == 0 ? (Range){1, transport->count} : (Range){0, 1};
}

#define MPI_PLUGIN_SYMBOL "nntui_mpi_plugin"

typedef struct {
    int interface;
    const char *version;
    bool is_open_mpi;

    /* NULL if MPI does not start, or cannot be called from several threads in turn. */
    Transport *(*open)(void);
} MpiPlugin;

#endif
