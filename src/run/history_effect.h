/* Whether an edit changed a run's throughput or its loss by more than they wander anyway. */
#ifndef RUN_HISTORY_EFFECT_H
#define RUN_HISTORY_EFFECT_H

#include <stdbool.h>

/* Sums over some steps. */
typedef struct {
    double steps;
    double seconds;
    double samples; /* for text, tokens */
    double loss;
} Stretch;

/* Each is NaN for a stretch of no steps. */
double stretch_speed(Stretch stretch);
double stretch_loss(Stretch stretch);

/* `kept` is the share of the sum so far that stays. */
void stretch_add(Stretch *sum, double kept, Stretch more);

enum {
    MAX_SLICES = 15
};

/* The last few seconds of steps, in slices whose scatter shows the noise. */
typedef struct {
    Stretch items[MAX_SLICES]; /* oldest first */
    int count;
    Stretch open; /* too short yet to be one */
} Slices;

void slices_add(Slices *slices, Stretch stretch);
bool slices_can_tell(const Slices *slices);   /* there are enough to show a change */
bool slices_are_plenty(const Slices *slices); /* and to stop measuring */

typedef struct {
    bool speed;
    bool loss;
} Effects;

/* What a live setting can change at all. A busy machine's drift is no work of a learning rate's. */
Effects effects_of_setting(const char *name);

/* What differs beyond the noise; for the loss, beyond its trend too. Both must be able to tell. */
Effects effects_between(const Slices *before, const Slices *after);

#endif
