/* Changes to the settings of a run in progress. No step may be in flight. */
#ifndef TRAIN_EDITS_H
#define TRAIN_EDITS_H

#include "train/rewind.h"

typedef struct {
    const Setting *setting;
    const char *value;
    bool is_rewindable; /* keep the state before it */
    const char *was;    /* if the run was set up with the edit already made, so it is only logged */
} Edit;

/* Makes the edit and any that follow from it, and reports each. After a survivable failure the run
 * is as it was. */
bool edit_apply(Stepper *stepper, Rewinder *rewinder, Edit edit, Error *error);

/* Whether the run itself can go on after an edit or another command has failed. */
bool failure_is_survivable(const Error *error);

#endif
