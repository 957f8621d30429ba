/* The host's part in loss scaling. While steps that scale are in flight, the device has the run's
 * scaler; each of them reports it, and so the position has it again once they have all finished. */
#ifndef ENGINE_SCALING_H
#define ENGINE_SCALING_H

#include "engine/engine.h"

/* Gives the next step the position's scaler, unless it `continues` from a step in flight. */
void scaling_fill_inputs(Engine *engine, bool continues, StepInputs *inputs);

/* The same for a step that is not the run's own. Its scale neither overflows nor underflows with
 * numbers of ordinary size. */
void scaling_fill_typical_inputs(const Engine *engine, StepInputs *inputs);

/* Takes the scaler from a step that has finished. */
void scaling_note_outcome(Engine *engine, const Outcome *outcome);

/* For a run that no longer scales: forgets accumulated gradients if they have overflowed, since no
 * update would now be skipped for that. No step may be in flight. */
bool scaling_drop_overflow(Engine *engine, Error *error);

#endif
