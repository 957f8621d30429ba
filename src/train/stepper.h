/* A run's engine, with everything that it does reported to the outbox: steps, profiles, new
 * programs and snapshots. It belongs to the training thread. */
#ifndef TRAIN_STEPPER_H
#define TRAIN_STEPPER_H

#include "train/outbox.h"
#include "train/sampler.h"

/* Of a divergence. */
typedef enum {
    CAUSE_UNKNOWN,
    CAUSE_FORWARD_OVERFLOW,
    CAUSE_COLLAPSED_SCALE,
} Cause;

typedef struct {
    Engine engine; /* which the caller opens */
    Outbox *outbox;
    Sampler sampler;
    double seconds; /* that this process has spent on steps */
    int branch;     /* how many rewinds and resumes came before */
    bool diverged;  /* training cannot go on, and the run has not been rewound since */
    Cause cause;
    bool has_stepped; /* since the last epoch was reported, or the run was resumed */
} Stepper;

void stepper_init(Stepper *stepper, Outbox *outbox, int branch, bool traces);
void stepper_close(Stepper *stepper);

/* Submits a step, and reports those that have finished. */
bool stepper_step(Stepper *stepper, Error *error);

/* Waits for every step in flight, and reports them. */
bool stepper_settle(Stepper *stepper, Error *error);

/* A loss that is not finite, of training or of validation, means that the run has diverged. */
void stepper_note_loss(Stepper *stepper, double loss);

/* The cause of that and its remedy, if the precision may be to blame; else "". */
Phrase stepper_explain_divergence(const Stepper *stepper);

/* Gives the hub a snapshot to write and free. */
void stepper_hand_over(Stepper *stepper, Snapshot *snapshot, SaveKind kind);

/* Settles, then hands over the present state unless it has diverged. Ranks whose weights differ
 * are a failure. Lacking memory for the copy is only a warning, but for the final one. */
bool stepper_save(Stepper *stepper, SaveKind kind, Error *error);

/* Makes a full batch's program ready, and reports it. */
bool stepper_make_ready(Stepper *stepper, Error *error);

/* Tells what a newly made program cost and holds. */
void stepper_report_program(Stepper *stepper, const Program *program);

/* Tells of any time spent on benchmark mode and the first-use check, and returns it. */
double stepper_report_costs(Stepper *stepper);

#endif
