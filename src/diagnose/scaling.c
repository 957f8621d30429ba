#include "diagnose/scaling.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/statistics.h"

enum {
    FEWEST_REPORTS = 3
};

/* How much slower a straggler is: as measured, and at the low end of the interval. The second also
 * allows for its having been picked as the slowest of many. */
#define STRAGGLER_RATIO 1.15
#define STRAGGLER_LEAST_RATIO 1.05

/* Shares of a step that go to anything but the slowest rank's work. */
#define WASTEFUL_SHARE 0.3
#define TOLERABLE_SHARE 0.1

static const RankStateList *ranks_in(const EventList *reports, int index)
{
    return &reports->items[index]->ranks.ranks;
}

static double median_and_free(double *values, int count)
{
    double median = statistics_quantile(values, count, 0.5);
    free(values);
    return median;
}

int scaling_slowest(const RanksEvent *report)
{
    const RankState *ranks = report->ranks.items;
    int slowest = 0;
    for (int rank = 1; rank < report->ranks.count; rank++) {
        slowest = ranks[rank].work_ms > fmax(ranks[slowest].work_ms, 0) ? rank : slowest;
    }
    return slowest;
}

Phrase scaling_troubles(const GpuEvent *gpu)
{
    Phrase troubles = {""};
    for (int i = 0; gpu && i < gpu->throttled_by.count; i++) {
        TEXT_APPEND(troubles.text, "%s%s", i ? " and " : "throttled by ",
                    gpu->throttled_by.items[i]);
    }
    int64_t others = gpu ? gpu->other_processes.value : 0;
    if (others > 0) {
        TEXT_APPEND(troubles.text, "%s%lld other process%s on its GPU", *troubles.text ? "; " : "",
                    (long long)others, others == 1 ? "" : "es");
    }
    return troubles;
}

/* ---- A straggler ---- */

static bool has_worked(const RankState *rank)
{
    return rank->batch_size > 0 && rank->work_ms > 0;
}

/* The rank that was the slowest most often. */
static int find_suspect(const EventList *reports, int rank_count)
{
    int *times_slowest = memory_new((size_t)rank_count, sizeof *times_slowest);
    int suspect = 0;
    for (int i = 0; i < reports->count; i++) {
        int slowest = scaling_slowest(&reports->items[i]->ranks);
        if (slowest < rank_count && ++times_slowest[slowest] > times_slowest[suspect]) {
            suspect = slowest;
        }
    }
    free(times_slowest);
    return suspect;
}

/* The most that a typical other rank would need for the suspect's share. A larger share may take
 * longer in proportion, but a smaller one need not be any quicker. */
static double expected_work_ms(const RankStateList *ranks, const RankState *suspect)
{
    double *expected = NULL;
    int count = 0;
    for (const RankState *other = ranks->items; other < ranks->items + ranks->count; other++) {
        if (other != suspect && has_worked(other)) {
            double shares = (double)suspect->batch_size / (double)other->batch_size;
            *APPEND(expected, count) = other->work_ms * fmax(shares, 1);
        }
    }
    return median_and_free(expected, count);
}

/* Zeroed if too few reports have a say. */
static Speedup slowness_of(const EventList *reports, int suspect)
{
    double *own = memory_new((size_t)reports->count, sizeof *own);
    double *expected = memory_new((size_t)reports->count, sizeof *expected);
    int pairs = 0;
    for (int i = 0; i < reports->count; i++) {
        const RankStateList *ranks = ranks_in(reports, i);
        if (suspect < ranks->count && has_worked(&ranks->items[suspect])) {
            own[pairs] = ranks->items[suspect].work_ms;
            expected[pairs] = expected_work_ms(ranks, &ranks->items[suspect]);
            pairs += isfinite(expected[pairs]) != 0;
        }
    }
    Speedup slowness =
        pairs >= FEWEST_REPORTS ? statistics_speedup(own, expected, pairs) : (Speedup){0};
    free(own);
    free(expected);
    return slowness;
}

Phrase scaling_straggler(const EventList *reports)
{
    Phrase finding = {""};
    const RankStateList *last = reports->count > 0 ? ranks_in(reports, reports->count - 1) : NULL;
    if (!last || last->count < 2) {
        return finding;
    }
    int suspect = find_suspect(reports, last->count);
    Speedup slowness = slowness_of(reports, suspect);
    if (slowness.ratio >= STRAGGLER_RATIO && slowness.low > STRAGGLER_LEAST_RATIO) {
        const RankState *rank = &last->items[suspect];
        Phrase troubles = scaling_troubles(rank->gpu);
        TEXT_FORMAT(finding.text,
                    "rank %d (%s, %s) is a straggler: its work takes %.0f%% longer than the "
                    "others', and they wait for it%s%s",
                    suspect, rank->host, rank->device, 100 * (slowness.ratio - 1),
                    *troubles.text ? "; " : "", troubles.text);
    }
    return finding;
}

/* ---- A batch that is too small ---- */

/* The slowest rank waits for no other, so the rest of its step is communication and overhead. NaN
 * if too few reports have a say. */
static double wasted_share(const EventList *reports)
{
    double *shares = NULL;
    int count = 0;
    for (int i = 0; i < reports->count; i++) {
        const RankStateList *ranks = ranks_in(reports, i);
        int slowest = scaling_slowest(&reports->items[i]->ranks);
        if (slowest < ranks->count && has_worked(&ranks->items[slowest])) {
            const RankState *rank = &ranks->items[slowest];
            *APPEND(shares, count) = 1 - rank->work_ms / fmax(rank->step_ms, rank->work_ms);
        }
    }
    double median = median_and_free(shares, count);
    return count >= FEWEST_REPORTS ? median : NAN;
}

/* The power of two by which a step's work must grow for the waste to be tolerable, or the largest
 * up to `most`. */
static int64_t growth_needed(double wasted, int64_t most)
{
    int64_t growth = 1;
    while (2 * growth <= most &&
           wasted / (wasted + (double)growth * (1 - wasted)) > TOLERABLE_SHARE) {
        growth *= 2;
    }
    return growth;
}

static void add_remedies(Phrase *finding, int64_t batch, int64_t accumulate, int64_t growth)
{
    if (growth > 1) {
        TEXT_APPEND(finding->text,
                    "; try fewer ranks, batch_size = %lld, or accumulate = %lld to sum gradients "
                    "less often",
                    (long long)(batch * growth), (long long)(accumulate * growth));
    } else {
        TEXT_APPEND(finding->text, "; try fewer ranks");
    }
}

Phrase scaling_small_batch(const EventList *reports, const Settings *settings,
                           int64_t train_samples)
{
    Phrase finding = {""};
    int rank_count = reports->count > 0 ? ranks_in(reports, reports->count - 1)->count : 0;
    int64_t batch = clamped(train_samples, 1, settings->batch_size);
    double wasted = wasted_share(reports);
    if (batch >= rank_count && !(wasted > WASTEFUL_SHARE)) {
        return finding;
    }

    TEXT_FORMAT(finding.text, "a batch of %lld is too small for %d ranks: ", (long long)batch,
                rank_count);
    if (batch < rank_count) {
        TEXT_APPEND(finding.text, "it leaves %lld without a sample; try fewer ranks",
                    (long long)(rank_count - batch));
        if (train_samples >= rank_count) {
            TEXT_APPEND(finding.text, ", or batch_size = %d at the least", rank_count);
        }
    } else {
        TEXT_APPEND(finding.text, "communication and overhead take %.0f%% of the step",
                    100 * wasted);
        add_remedies(&finding, batch, settings->accumulate,
                     growth_needed(wasted, train_samples / batch / settings->accumulate));
    }
    return finding;
}
