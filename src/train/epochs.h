/* Validations, at the end of an epoch or within one: their events, the best checkpoint and early
 * stopping. */
#ifndef TRAIN_EPOCHS_H
#define TRAIN_EPOCHS_H

#include "train/stepper.h"

typedef struct {
    Stepper *stepper;
    /* A rewind may abandon the best checkpoint, whose forerunner is gone. The best validation since
     * then takes its place: this is its loss, or -INFINITY when there is no need. */
    double substitute_best_loss;
    double next_evaluation_at;

    /* The last `validation`, which a run that ends at its step need not repeat. */
    EpochEvent within_epoch;
    int within_epoch_branch;
} EpochJudge;

void judge_init(EpochJudge *judge, Stepper *stepper);

/* The best checkpoint is abandoned or damaged, so the next validation is to replace it. */
void judge_lose_best(EpochJudge *judge);

/* For after each step: notes in the position whether `val_steps` asks for a validation. */
void judge_note_step(EpochJudge *judge);

/* Makes, reports and judges the one that is owed within an epoch, unless the run has diverged. */
bool judge_validate_within_epoch(EpochJudge *judge, Error *error);

/* Reports and judges the epoch, and moves on to the next. A run that has diverged stays put. */
bool judge_finish_epoch(EpochJudge *judge, Error *error);

/* Reports the part of an epoch in which a run has ended. It leaves the position as it is. */
bool judge_finish_partial_epoch(EpochJudge *judge, Error *error);

#endif
