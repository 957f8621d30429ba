#include "base/loops.h"

#include "base/shape.h"

#include <stdlib.h>

int64_t loops_turns(const Loops *loops)
{
    if (loops->count < 0 || loops->count > MAX_LOOPS) {
        return 0;
    }
    int64_t turns = 1;
    for (int loop = 0; loop < loops->count; loop++) {
        turns = smaller(turns * larger(loops->sizes[loop], 0), MAX_TENSOR_ELEMENTS + 1);
    }
    return turns;
}

int64_t loops_place(const Loops *loops, int operand, int64_t turn)
{
    const Access *access = &loops->operands[operand];
    int64_t place = access->offset;
    for (int loop = loops->count - 1; loop >= 0; loop--) {
        place += turn % loops->sizes[loop] * access->strides[loop];
        turn /= loops->sizes[loop];
    }
    return place;
}

/* From a loop's first element to its last. */
static int64_t span_of(const Loops *loops, int operand, int loop)
{
    return (int64_t)(loops->sizes[loop] - 1) * loops->operands[operand].strides[loop];
}

bool loops_stay_within(const Loops *loops, int operand, int64_t size)
{
    int64_t lowest = loops->operands[operand].offset;
    int64_t highest = lowest;
    for (int loop = 0; loop < loops->count; loop++) {
        lowest += smaller(span_of(loops, operand, loop), 0);
        highest += larger(span_of(loops, operand, loop), 0);
    }
    return lowest >= 0 && highest < size;
}

bool loops_are_nested(const Loops *loops, int operand)
{
    const int32_t *strides = loops->operands[operand].strides;
    for (int loop = 0; loop < loops->count; loop++) {
        int64_t inside = 0;
        for (int other = 0; other < loops->count; other++) {
            bool is_inside = other != loop && llabs(strides[other]) <= llabs(strides[loop]);
            inside += is_inside ? llabs(span_of(loops, operand, other)) : 0;
        }
        if (span_of(loops, operand, loop) != 0 && inside >= llabs(strides[loop])) {
            return false;
        }
    }
    return true;
}

bool loops_run_in_order(const Loops *loops, int operand)
{
    const Access *access = &loops->operands[operand];
    int64_t stride = 1;
    for (int loop = loops->count - 1; loop >= 0; loop--) {
        if (loops->sizes[loop] > 1 && access->strides[loop] != stride) {
            return false;
        }
        stride *= loops->sizes[loop];
    }
    return access->offset == 0;
}
