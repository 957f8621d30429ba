/* Rotary positions. One sine and one cosine serve all of a token's heads. */
#include "cpu/rotary.h"

#include "cpu/curves.h"
#include "cpu/families.h"

/* A vector of pairs, from `pair` on, in each head of the row that starts at `row`. */
INLINE void turn_pairs(const RotaryRows *rows, int64_t row, int pair, Vector angles)
{
    int64_t pairs = rows->frequencies->pairs;
    int64_t lanes = pairs - pair;
    Vector cosine = real_cos(angles);
    Vector sine = real_sin(rows->turns_back ? -angles : angles);
    for (int head = 0; head < rows->heads; head++) {
        int64_t at = row + 2 * pairs * head + pair;
        Vector first = load_some(rows->source + at, lanes);
        Vector second = load_some(rows->source + at + pairs, lanes);
        store_some(rows->result + at, first * cosine - second * sine, lanes);
        store_some(rows->result + at + pairs, second * cosine + first * sine, lanes);
    }
}

static void turn(const RotaryRows *rows)
{
    int pairs = rows->frequencies->pairs;
    for (int64_t position = rows->positions.begin; position < rows->positions.end; position++) {
        int64_t row = (position - rows->positions.begin) * rows->heads * 2 * pairs;
        for (int pair = 0; pair < pairs; pair += LANES) {
            Vector frequencies = load_some(rows->frequencies->of_pair + pair, pairs - pair);
            turn_pairs(rows, row, pair, (float)position * frequencies);
        }
    }
}

const RotaryKernels rotary_kernels = {turn};
