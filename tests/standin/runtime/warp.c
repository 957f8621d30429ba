/* Shuffles, as the programming guide's "Warp Shuffle Functions" defines them. See warp.h. */
#include "warp.h"

#include "state.h"

static struct lane {
    enum standin_exchange kind;
    unsigned mask;
    int source;
    uint64_t value;
    uint64_t result;
} lanes[STANDIN_WARP_SIZE];

int warp_source(int lane, enum standin_exchange kind, int operand, int width)
{
    if (width < 1 || width > STANDIN_WARP_SIZE || (width & (width - 1))) {
        violation("a shuffle's width, %d, is not a power of two up to 32", width);
    }
    const int first = lane & -width;
    const int end = first + width;
    const int step = operand & (STANDIN_WARP_SIZE - 1);

    switch (kind) {
    case STANDIN_EXCHANGE_INDEX:
        return first + (step & (width - 1));
    case STANDIN_EXCHANGE_UP:
        return lane - step >= first ? lane - step : lane;
    case STANDIN_EXCHANGE_DOWN:
        return lane + step < end ? lane + step : lane;
    case STANDIN_EXCHANGE_XOR:
        return (lane ^ step) < end ? lane ^ step : lane;
    default:
        return lane;
    }
}

void warp_offer(int lane, enum standin_exchange kind, unsigned mask, uint64_t value, int source)
{
    if (!(mask & (1U << lane))) {
        violation("lane %d is missing from its own mask, %#x", lane, mask);
    }
    lanes[lane] = (struct lane){kind, mask, source, value, 0};
}

/* The waiting lanes that made the same call as `leader`. */
static unsigned party_of(const struct lane *leader, unsigned waiting)
{
    unsigned party = 0;
    for (unsigned rest = waiting; rest; rest &= rest - 1) {
        const int lane = __builtin_ctz(rest);
        if (lanes[lane].mask == leader->mask && lanes[lane].kind == leader->kind) {
            party |= 1U << lane;
        }
    }
    return party;
}

static void exchange(unsigned party)
{
    for (unsigned rest = party; rest; rest &= rest - 1) {
        struct lane *lane = &lanes[__builtin_ctz(rest)];
        lane->result = party & (1U << lane->source) ? lanes[lane->source].value : UINT64_MAX;
    }
}

unsigned warp_resolve(unsigned waiting, unsigned alive)
{
    unsigned released = 0;
    for (unsigned rest = waiting; rest;) {
        const struct lane *leader = &lanes[__builtin_ctz(rest)];
        const unsigned party = party_of(leader, rest);
        if (party == (leader->mask & alive)) {
            exchange(party);
            released |= party;
        }
        rest &= ~party;
    }
    if (!released) {
        violation("divergent warp: lanes %#x wait at a shuffle or __syncwarp for lanes that went "
                  "elsewhere",
                  waiting);
    }
    return released;
}

uint64_t warp_result(int lane)
{
    return lanes[lane].result;
}
