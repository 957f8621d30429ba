#include "backend/cpu/crowding.h"

#include "base/numbers.h"

#define WINDOW_SECONDS 0.1
#define WINDOWS_BETWEEN_TRIALS 30
#define CROWDED_SHARE 0.85

/* Ties go to the larger team. */
#define REQUIRED_GAIN 0.9

static void end_trial(Crowding *crowding, double cost)
{
    bool tried_fewer = crowding->limit > 0;
    double fewer = tried_fewer ? cost : crowding->cost_before;
    double all = tried_fewer ? crowding->cost_before : cost;
    if (tried_fewer != (fewer < REQUIRED_GAIN * all)) {
        crowding->limit = crowding->limit_before;
    }
    crowding->on_trial = false;
    /* What looked like a neighbour may have been a hiccup, so a team that has just shrunk soon
     * tries to grow again. */
    int doubled = crowding->limit_before > 0 ? 2 * crowding->windows_waited : 2;
    crowding->windows_waited = crowding->limit > 0 ? (int)smaller(doubled, WINDOWS_BETWEEN_TRIALS)
                                                   : WINDOWS_BETWEEN_TRIALS;
    crowding->seconds_until_trial = crowding->windows_waited * crowding->seconds;
}

static void consider_trial(Crowding *crowding, int team, double cost)
{
    double cores = crowding->processor_seconds / crowding->seconds;
    crowding->seconds_until_trial -= crowding->seconds;
    /* One bad window, such as a first step's, would make any team look good beside it. */
    bool was_crowded = crowding->is_crowded;
    crowding->is_crowded = crowding->limit == 0 && cores <= CROWDED_SHARE * team;
    bool wants_change = crowding->limit > 0 || (was_crowded && crowding->is_crowded);
    if (crowding->seconds_until_trial > 0 || !wants_change) {
        return;
    }
    crowding->on_trial = true;
    crowding->limit_before = crowding->limit;
    crowding->cost_before = cost;
    crowding->limit = crowding->limit ? 0 : (int)clamped((int64_t)cores, 1, team - 1);
}

void crowding_observe(Crowding *crowding, int team, int samples, double seconds,
                      double processor_seconds)
{
    crowding->seconds += seconds;
    crowding->processor_seconds += processor_seconds;
    crowding->samples += samples;
    if (crowding->seconds < WINDOW_SECONDS) {
        return;
    }

    double cost = crowding->seconds / crowding->samples;
    if (crowding->on_trial) {
        end_trial(crowding, cost);
    } else {
        consider_trial(crowding, team, cost);
    }
    crowding->seconds = crowding->processor_seconds = crowding->samples = 0;
}
