/* Extremes along an axis, and running totals. */
#include "cpu/curves.h"
#include "cpu/families.h"
#include "cpu/map.h"

/* The largest so far in each lane, once multiplied by the reduction's sign. */
typedef struct {
    Vector best;
    Integers place; /* of the first */
    Vector equals;
} Extremes;

/* Some lines of N elements, as the lanes of vectors. Either each lane has a line, and vector n has
 * their elements n; or there is one line, whose elements fill the vectors in turn. */
typedef struct {
    int64_t start;
    int64_t count; /* N */
    int64_t step;  /* from one element of a line to the next */
    int64_t lines; /* 0 for a single one that fills the vectors */
} Lines;

INLINE int64_t advance_of(Lines lines)
{
    return lines.lines ? 1 : LANES;
}

INLINE int64_t lanes_at(Lines lines, int64_t n)
{
    return lines.lines ? lines.lines : lines.count - n;
}

INLINE Integers places_at(Lines lines, int64_t n)
{
    return (lines.lines ? (Integers){0} : lane_numbers()) + (int32_t)n;
}

/* Lanes that have no element yet are at no place. */
INLINE void take_in(Extremes *extremes, Vector values, Integers places, Integers is_live)
{
    Vector best = extremes->best;
    Integers is_first = extremes->place == INT32_MAX;
    Integers wins = is_live & (is_first | (~(values <= best) & (vector_abs(best) >= 0)));
    Vector tie = choose(is_live & (values == best), splat(1), splat(0));
    extremes->equals = choose(wins, splat(1), extremes->equals + tie);
    extremes->best = choose(wins, values, best);
    extremes->place = (wins & places) | (~wins & extremes->place);
}

/* Every lane gets the extreme over all of them. */
INLINE Extremes over_lanes(Extremes lanes)
{
    float best = lanes.best[0];
    for (int lane = 1; lane < LANES; lane++) {
        best = lanes.best[lane] <= best || isnan(best) ? best : lanes.best[lane];
    }
    int32_t place = INT32_MAX;
    float equals = 0;
    for (int lane = 0; lane < LANES; lane++) {
        bool is_best = lanes.best[lane] == best || isnan(lanes.best[lane]);
        place = is_best && lanes.place[lane] < place ? lanes.place[lane] : place;
        equals += is_best ? lanes.equals[lane] : 0;
    }
    return (Extremes){splat(best), (Integers){0} + place, splat(equals)};
}

INLINE Extremes find_extremes(const float *input, float sign, Lines lines)
{
    Extremes extremes = {splat(-INFINITY), (Integers){0} + INT32_MAX, splat(0)};
    for (int64_t n = 0; n < lines.count; n += advance_of(lines)) {
        Vector values = load_some(input + lines.start + n * lines.step, lanes_at(lines, n));
        take_in(&extremes, sign * values, places_at(lines, n),
                lane_numbers() < (int32_t)lanes_at(lines, n));
    }
    return lines.lines ? extremes : over_lanes(extremes);
}

/* `line` is the first one's place in the folded tensor. */
INLINE void fold_lines(const Folding *work, Lines lines, int64_t line)
{
    float sign = reduction_sign(work->reduction);
    Extremes extremes = find_extremes(work->input, sign, lines);
    if (work->forward) {
        Vector found = reduction_gives_places(work->reduction)
                           ? __builtin_convertvector(extremes.place, Vector)
                           : sign * extremes.best;
        store_some(work->result + line, found, larger(lines.lines, 1));
        return;
    }
    Vector gradient =
        lines.lines ? load_some(work->gradient + line, lines.lines) : splat(work->gradient[line]);
    bool shares = reduction_shares(work->reduction);
    gradient = shares ? gradient / extremes.equals : gradient;
    for (int64_t n = 0; n < lines.count; n += advance_of(lines)) {
        int64_t at = lines.start + n * lines.step;
        Integers takes = places_at(lines, n) == extremes.place;
        if (shares) {
            takes |= sign * load_some(work->input + at, lanes_at(lines, n)) == extremes.best;
        }
        store_some(work->result + at, choose(takes, gradient, splat(0)), lanes_at(lines, n));
    }
}

/* Going backward, the totals run from the end. */
INLINE void total_lines(const Folding *work, Lines lines)
{
    const float *source = work->forward ? work->input : work->gradient;
    Vector totals = splat(0);
    for (int64_t n = 0; n < lines.count; n++) {
        int64_t at = lines.start + (work->forward ? n : lines.count - 1 - n) * lines.step;
        totals += load_some(source + at, lines.lines);
        store_some(work->result + at, totals, lines.lines);
    }
}

static void fold(const Folding *work)
{
    int64_t count = work->fold.count;
    int64_t inner = work->fold.inner;
    for (int64_t outer = 0; outer < work->fold.outer; outer++) {
        for (int64_t first = 0; first < inner; first += LANES) {
            Lines lines = {outer * count * inner + first, count, inner, inner - first};
            if (work->reduction == REDUCTION_CUMSUM) {
                total_lines(work, lines);
            } else if (inner == 1) {
                fold_lines(work, (Lines){lines.start, count, 1, 0}, outer);
            } else {
                fold_lines(work, lines, outer * inner + first);
            }
        }
    }
}

const FoldKernels fold_kernels = {fold};
