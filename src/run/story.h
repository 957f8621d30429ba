/* What a run's log says once its abandoned branches are left out.
 *
 * A run begins on branch 0. Each rewind or resume starts a new branch from some earlier state, and
 * abandons whatever had come after that state. */
#ifndef RUN_STORY_H
#define RUN_STORY_H

#include "train/events.h"

enum {
    UNKNOWN_BRANCH = -1
};

/* A state in a run's history. */
typedef struct {
    int branch;
    int64_t steps;
    int64_t edits;
} Moment;

typedef struct {
    Moment start;
    int64_t steps_before; /* that the branch it left had reached */
    bool is_rewind;
} Fork;

typedef struct {
    EventList edits; /* those that stand, and change the run */
    int64_t steps;
    int branch;
    Fork *forks;
    int fork_count;
    json_t *checkpoint_branches; /* by name, for checkpoints that do not record their own */
} Story;

/* A log that is missing gives an empty story. */
Story story_read(const char *run_folder);
void story_free(Story *story);

/* Whether a checkpoint lies on an abandoned branch. With `by_rewind`, one that a crash merely left
 * ahead of the state that was resumed does not count. */
bool story_abandons(const Story *story, const char *name, Moment moment, bool by_rewind);

#endif
