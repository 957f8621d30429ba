#include "run/history_effect.h"

#include "base/statistics.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

enum {
    FEWEST_SLICES = 4,
    AMPLE_SLICES = 6,
};

#define SLICE_SECONDS 0.2
#define AMPLE_SECONDS 3.0
#define TREND_ERRORS 2.0 /* by which the true trend may be steeper than the one seen */

double stretch_speed(Stretch stretch)
{
    return stretch.seconds > 0 ? stretch.samples / stretch.seconds : NAN;
}

double stretch_loss(Stretch stretch)
{
    return stretch.steps > 0 ? stretch.loss / stretch.steps : NAN;
}

void stretch_add(Stretch *sum, double kept, Stretch more)
{
    sum->steps = kept * sum->steps + more.steps;
    sum->seconds = kept * sum->seconds + more.seconds;
    sum->samples = kept * sum->samples + more.samples;
    sum->loss = kept * sum->loss + more.loss;
}

void slices_add(Slices *slices, Stretch stretch)
{
    stretch_add(&slices->open, 1, stretch);
    if (slices->open.seconds < SLICE_SECONDS) {
        return;
    }
    if (slices->count == MAX_SLICES) {
        memmove(slices->items, slices->items + 1, --slices->count * sizeof(Stretch));
    }
    slices->items[slices->count++] = slices->open;
    slices->open = (Stretch){0};
}

bool slices_can_tell(const Slices *slices)
{
    return slices->count >= FEWEST_SLICES;
}

bool slices_are_plenty(const Slices *slices)
{
    double seconds = 0;
    for (int i = 0; i < slices->count; i++) {
        seconds += slices->items[i].seconds;
    }
    return slices->count >= AMPLE_SLICES && seconds >= AMPLE_SECONDS;
}

Effects effects_of_setting(const char *name)
{
    static const char *const only_speed[] = {"mode",      "threads",   "graph", "sync",
                                             "data_path", "recompute", "ema",   NULL};
    static const char *const only_loss[] = {
        "lr",       "momentum", "beta2",  "epsilon",         "weight_decay",
        "schedule", "warmup",   "epochs", "label_smoothing", NULL};
    static const char *const neither[] = {"val_every", "val_steps",        "patience",
                                          "keep_best", "checkpoint_every", NULL};
    bool acts_on_steps = text_find_name(neither, name) < 0;
    return (Effects){.speed = acts_on_steps && text_find_name(only_loss, name) < 0,
                     .loss = acts_on_steps && text_find_name(only_speed, name) < 0};
}

/* Slices on one side of an edit. */
typedef struct {
    double speeds[MAX_SLICES];
    double losses[MAX_SLICES];
    double places[MAX_SLICES]; /* of their middles, in steps from the first's start */
    double steps;
} Side;

static Side side_of(const Stretch *slices, int count)
{
    Side side = {0};
    for (int i = 0; i < count; i++) {
        side.speeds[i] = stretch_speed(slices[i]);
        side.losses[i] = stretch_loss(slices[i]);
        side.places[i] = side.steps + slices[i].steps / 2;
        side.steps += slices[i].steps;
    }
    return side;
}

/* Of the loss's logarithm, for each step. */
typedef struct {
    double slope;
    double error; /* the slope's standard error */
} Trend;

/* By least squares. */
static Trend trend_of(const Side *side, int count)
{
    double middle = 0;
    double level = 0;
    for (int i = 0; i < count; i++) {
        middle += side->places[i] / count;
        level += log(side->losses[i]) / count;
    }
    double products = 0;
    double place_squares = 0;
    double loss_squares = 0;
    for (int i = 0; i < count; i++) {
        double place = side->places[i] - middle;
        double loss = log(side->losses[i]) - level;
        products += place * loss;
        place_squares += place * place;
        loss_squares += loss * loss;
    }
    double slope = products / place_squares;
    double unexplained = fmax(loss_squares - slope * products, 0);
    return (Trend){slope, sqrt(unexplained / (count - 2) / place_squares)};
}

/* 1 for a rise, -1 for a fall, and 0 for what the noise explains. */
static int direction_of(const double *from, const double *to, int count)
{
    return speedup_is_gain(statistics_speedup(to, from, count)) -
           speedup_is_gain(statistics_speedup(from, to, count));
}

/* Left alone, the loss would have stayed, or gone on as it was going, or anything between. */
static bool loss_has_changed(const Side *before, const Side *after, int count)
{
    int direction = direction_of(before->losses, after->losses, count);
    Trend trend = trend_of(before, count);
    double slope = trend.slope + direction * TREND_ERRORS * trend.error;
    double continued[MAX_SLICES];
    for (int i = 0; i < count; i++) {
        double steps = before->steps - before->places[i] + after->places[i];
        continued[i] = before->losses[i] * exp(slope * steps);
    }
    return direction != 0 && direction == direction_of(continued, after->losses, count);
}

Effects effects_between(const Slices *before, const Slices *after)
{
    int count = before->count < after->count ? before->count : after->count;
    Side earlier = side_of(before->items + before->count - count, count);
    Side later = side_of(after->items, count);
    return (Effects){.speed = direction_of(earlier.speeds, later.speeds, count) != 0,
                     .loss = loss_has_changed(&earlier, &later, count)};
}
