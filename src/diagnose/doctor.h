/* Tries each remedy for a slow run, and reports what it really gains. These train the engine. */
#ifndef DIAGNOSE_DOCTOR_H
#define DIAGNOSE_DOCTOR_H

#include "diagnose/trial.h"

#define DEFAULT_BUDGET_SECONDS 30.0

/* A `doctor` event. Speed-ups are of a whole epoch, validation included. */
Event *doctor_examine(Engine *engine, double budget, Error *error);

/* The same, with so many seconds of the budget spent already. It gets at least a quarter. */
Event *doctor_examine_after(Engine *engine, double budget, double spent, Error *error);

/* A `batch_sweep` event: throughput and memory at each doubling, up to the largest that fits. */
Event *sweep_batch_size(Engine *engine, double budget, Error *error);

/* An `lr_sweep` event: the loss as the rate rises with each step, and a suggested rate. */
Event *sweep_learning_rate(Engine *engine, double budget, Error *error);

/* Says from its points how far the suggestion can be trusted, as that sweep does. */
void sweep_judge_rates(RateSweepEvent *sweep);

/* "1.50x", "slower" if its whole interval says so, "unclear" if it has none, or "no gain". */
Label doctor_outcome(const AdviceEvent *advice);

#endif
