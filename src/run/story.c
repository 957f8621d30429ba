#include "run/story.h"

#include "run/folder.h"
#include "run/journal.h"

/* A checkpoint is logged after the steps that it holds. So one that is ahead of the story, and that
 * the branch before a rewind had reached, is that branch's. */
static int likely_branch(const Story *story, int64_t steps, int64_t edits)
{
    const Fork *last = story->fork_count > 0 ? &story->forks[story->fork_count - 1] : NULL;
    bool is_ahead = steps > story->steps || edits > story->edits.count;
    return is_ahead && last && last->is_rewind && steps <= last->steps_before ? story->branch - 1
                                                                              : story->branch;
}

static void take_fork(Story *story, const BranchPoint *from, bool is_rewind)
{
    story->branch = (int)clamped(from->branch, story->branch + 1, INT_MAX - 2);
    Moment start = {story->branch, from->step, from->edits};
    *APPEND(story->forks, story->fork_count) = (Fork){start, story->steps, is_rewind};
    story->steps = start.steps;
    while (start.edits >= 0 && story->edits.count > start.edits) {
        event_list_remove(&story->edits, story->edits.count - 1);
    }
}

static void follow(void *reader, const Event *event)
{
    Story *story = reader;
    if (event->kind == EVENT_EDIT && setting_changes_run(event->edit.key)) {
        event_list_add(&story->edits, event);
    } else if (event->kind == EVENT_STEP) {
        story->steps = event->step.step;
    } else if (event->kind == EVENT_CHECKPOINT) {
        record_set_integer(story->checkpoint_branches, path_name(event->checkpoint.path),
                           likely_branch(story, event->checkpoint.step, 0));
    } else if (event_branch_point(event)) {
        take_fork(story, event_branch_point(event), event->kind == EVENT_REWIND);
    }
}

Story story_read(const char *run_folder)
{
    Story story = {.checkpoint_branches = json_object()};
    journal_skim(path_join(run_folder, RUN_EVENTS).text, follow, &story);
    return story;
}

void story_free(Story *story)
{
    event_list_free(&story->edits);
    json_decref(story->checkpoint_branches);
    free(story->forks);
    *story = (Story){0};
}

bool story_abandons(const Story *story, const char *name, Moment moment, bool by_rewind)
{
    if (moment.branch == UNKNOWN_BRANCH) {
        const json_t *logged = json_object_get(story->checkpoint_branches, name);
        moment.branch = logged ? (int)json_integer_value(logged)
                               : likely_branch(story, moment.steps, moment.edits);
    }
    for (int i = 0; i < story->fork_count; i++) {
        const Fork *fork = &story->forks[i];
        bool is_beyond = moment.steps > fork->start.steps || moment.edits > fork->start.edits;
        if (fork->start.branch > moment.branch && is_beyond && (fork->is_rewind || !by_rewind)) {
            return true;
        }
    }
    return false;
}
