/* Where a step's time goes, from occasional steps in which the back end times every op. */
#ifndef TRAIN_PROFILER_H
#define TRAIN_PROFILER_H

#include "engine/engine.h"
#include "events/event.h"

enum {
    RECENT_STEPS = 7,
    KEPT_SAMPLES = 48,
};

/* One sampled step, and the median of the steps just before it. */
typedef struct {
    double step_ms;
    double busy_ms;
    double ops_ms;
    float *node_milliseconds;
} StepSample;

typedef struct {
    ProgramKey key;
    StepSample kept[KEPT_SAMPLES]; /* the latest */
    float *node_milliseconds;      /* for all of those */
    int64_t samples;

    int64_t steps;
    int batch; /* the largest seen; shorter batches do not count */
    double recent_seconds[RECENT_STEPS];
    double recent_busy_seconds[RECENT_STEPS];
} Profiler;

/* Forgets everything, and frees what it holds. */
void profiler_reset(Profiler *profiler);

void profiler_add_step(Profiler *profiler, const Outcome *outcome);
void profiler_add_sample(Profiler *profiler, const Program *program);
double profiler_step_seconds(const Profiler *profiler); /* of late */

/* The `profile` event. Fused nodes are reported together, under the layer that leads them. */
Event *profiler_event(const Profiler *profiler, const Program *program);

Phase node_phase(const Node *node);
const char *node_source(const Program *program, const Node *node); /* its layer's; or "" */

/* The node that stands for the fused group that starts at node `first`, and the group's length. It
 * is the one with most arithmetic, or else with weights. */
const Node *group_leader(const Program *program, int first, int *length);

/* If a group has both forward and backward nodes, the latter's share of its arithmetic; else 0. */
double group_backward_share(const Program *program, int first, int length);

/* Whether a phase's time rests on such a share, and so is an estimate. */
bool profile_estimates(const ProfileEvent *profile, Phase phase);

/* How a layer runs in each pass: by its engine's name, if it has one, and "" for a pass that has no
 * name; and the same as a list without repeats. */
NamesByPass profile_names(const LayerProfile *layer);
Phrase profile_methods(const LayerProfile *layer);

#endif
