#include "train/sample_pace.h"

#include <math.h>

/* Of the time of training: for samples while it goes on, and for those and the last together. */
#define USUAL_SHARE 0.012
#define WHOLE_SHARE 0.017

#define READING_SECONDS 3.0 /* the least between two samples */

/* A run of a few seconds could afford no sample, so its last may take this long in any case. */
#define UNNOTICED_SECONDS 0.2

static double if_enough(const SamplePace *pace, double seconds)
{
    return seconds > pace->least ? fmin(seconds, LONGEST_SAMPLE_SECONDS + pace->least) : 0;
}

/* Half of what the rest of the run can pay for, so that the first is not also the last. */
double pace_allow(const SamplePace *pace, double trained, double left)
{
    return trained >= pace->due_at ? if_enough(pace, USUAL_SHARE * left / 2) : 0;
}

double pace_allow_last(const SamplePace *pace, double trained)
{
    return if_enough(pace, fmax(WHOLE_SHARE * trained, UNNOTICED_SECONDS) - pace->spent);
}

void pace_pay(SamplePace *pace, double trained, double seconds)
{
    pace->spent += seconds;
    pace->due_at =
        fmax(fmax(pace->due_at, trained) + seconds / USUAL_SHARE, trained + READING_SECONDS);
}
