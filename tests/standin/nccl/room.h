/* Where the ranks of a communicator meet: a file that all of them map, in the temporary folder. */
#ifndef STANDIN_NCCL_ROOM_H
#define STANDIN_NCCL_ROOM_H

#include <nccl.h>
#include <stdatomic.h>
#include <stdbool.h>

enum {
    ROOM_SEATS = 16,
    PIECE_ELEMENTS = 1 << 18,
};

/* What every rank must give a collective alike. */
struct terms {
    size_t count;
    ncclDataType_t type;
    ncclRedOp_t operation;
    bool captured;
};

/* Buffers cross a piece at a time, one in each round. */
struct piece {
    struct terms terms;
    float values[PIECE_ELEMENTS];
};

/* Only its own rank writes to it, and what it has written stays if that rank dies. */
struct seat {
    atomic_bool is_taken;
    int rank_count;
    int pci_bus;
    atomic_long meetings;   /* of hosts, that it has come to */
    atomic_long rounds;     /* whose piece it has laid down */
    struct piece pieces[2]; /* used in turn: no rank is ever two rounds ahead */
};

struct room {
    struct seat seats[ROOM_SEATS];
};

ncclUniqueId room_name_new(void);

/* Null if the id is none of ours, or the file cannot be mapped. */
struct room *room_enter(const ncclUniqueId *id);
void room_leave(struct room *room);

/* Removes the file. Those who are in the room stay there. */
void room_shut(const ncclUniqueId *id);

#endif
