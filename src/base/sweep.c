#include "base/sweep.h"

static void skip_turns(Sweep *sweep, const SweepLoop *loop, int64_t turns)
{
    for (int tensor = 0; tensor < SWEEP_TENSORS; tensor++) {
        sweep->offsets[tensor] += (int32_t)(turns * loop->strides[tensor]);
    }
}

static void reverse(Sweep *sweep, SweepLoop *loop)
{
    skip_turns(sweep, loop, loop->size - 1);
    for (int tensor = 0; tensor < SWEEP_TENSORS; tensor++) {
        loop->strides[tensor] = -loop->strides[tensor];
    }
}

static bool make_one_run(const SweepLoop *outer, const SweepLoop *inner)
{
    bool is_run = true;
    for (int tensor = 0; tensor < SWEEP_TENSORS; tensor++) {
        is_run &= outer->strides[tensor] == (int64_t)inner->size * inner->strides[tensor];
    }
    return is_run;
}

void sweep_simplify(Sweep *sweep)
{
    int kept = 0;
    for (int i = 0; i < sweep->count; i++) {
        SweepLoop loop = sweep->loops[i];
        if (loop.size == 1) {
            continue;
        }
        if (loop.strides[SWEEP_TARGET] < 0) {
            reverse(sweep, &loop);
        }
        if (kept > 0 && make_one_run(&sweep->loops[kept - 1], &loop)) {
            loop.size *= sweep->loops[--kept].size;
        }
        sweep->loops[kept++] = loop;
    }
    sweep->count = kept;
}

void sweep_move_loop(Sweep *sweep, int from, int to)
{
    SweepLoop moved = sweep->loops[from];
    int step = from < to ? 1 : -1;
    for (int i = from; i != to; i += step) {
        sweep->loops[i] = sweep->loops[i + step];
    }
    sweep->loops[to] = moved;
}

static int64_t turns_of(const Sweep *sweep, bool summed)
{
    int64_t turns = 1;
    for (const SweepLoop *loop = sweep->loops; loop < sweep->loops + sweep->count; loop++) {
        turns *= (loop->strides[SWEEP_TARGET] == 0) == summed ? loop->size : 1;
    }
    return turns;
}

int64_t sweep_reach(const Sweep *sweep)
{
    return turns_of(sweep, false);
}

int64_t sweep_terms(const Sweep *sweep)
{
    return turns_of(sweep, true);
}

/* The longest loop that moves through the target is cut, between lines of the cache. */
Sweep sweep_share(const Sweep *sweep, int index, int shares)
{
    const int grain = 16;
    Sweep share = *sweep;
    SweepLoop *longest = &share.loops[share.count++];
    *longest = (SweepLoop){.size = 1};
    for (SweepLoop *loop = share.loops; loop < share.loops + sweep->count; loop++) {
        longest = loop->strides[SWEEP_TARGET] != 0 && loop->size > longest->size ? loop : longest;
    }
    Range turns = range_share(longest->size, index, shares, grain);
    longest->size = (int32_t)(turns.end - turns.begin);
    if (longest->size > 0) {
        skip_turns(&share, longest, turns.begin);
        sweep_simplify(&share);
    }
    return share;
}
