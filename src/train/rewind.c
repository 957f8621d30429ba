/* The snapshots that a run can go back to, and going back. */
#include "train/trainer_internal.h"

#include "base/clock.h"

/* A finite state is kept this often, or less if copying it would cost more than 1 part in 200. */
#define FINITE_STATE_SECONDS 2.0
#define FINITE_STATE_PATIENCE 200

static void replace(Snapshot **slot, Snapshot *snapshot)
{
    snapshot_free(*slot);
    *slot = snapshot;
}

bool trainer_rewind_to(Trainer *trainer, const Snapshot *snapshot, Error *error)
{
    Engine *engine = &trainer->engine;
    bool abandons_best = engine->position.best_loss < snapshot->position.best_loss ||
                         isnan(engine->position.best_loss) != isnan(snapshot->position.best_loss);
    trainer->substitute_best_loss = abandons_best ? INFINITY : trainer->substitute_best_loss;
    if (!snapshot_restore(engine, snapshot, error)) {
        return false;
    }
    trainer->diverged = false;

    json_t *record = record_new("rewind");
    record_set_integer(record, "step", engine->position.steps);
    record_set_integer(record, "branch", ++trainer->plan.branch);
    record_set_integer(record, "edits", engine->position.edits);
    json_object_set_new(record, "settings", settings_to_json(engine->settings));
    trainer_emit(trainer, record);

    /* Every snapshot in memory, and the checkpoints on disk, may belong to the abandoned branch. */
    replace(&trainer->before_edit, NULL);
    replace(&trainer->finite[0], NULL);
    replace(&trainer->finite[1], NULL);
    trainer->next_finite_at = 0;
    trainer->last_edit_at = -INFINITY;

    const Program *program = engine_make_ready(engine, error);
    if (program) {
        trainer_report_program(trainer, program);
    }
    return program && trainer_save(trainer, SAVE_LATEST, error);
}

const Snapshot *trainer_recovery_point(const Trainer *trainer)
{
    /* The newest finite state may already be on its way out, so take the one before. An edit since
     * then is the likely cause, and the state just before it loses less. */
    const Snapshot *older = trainer->finite[0] ? trainer->finite[0] : trainer->finite[1];
    const Snapshot *edited = trainer->before_edit;
    bool edit_is_better = edited && (!older || edited->position.steps >= older->position.steps);
    return edit_is_better && snapshot_is_finite(edited) ? edited : older;
}

bool trainer_keep_finite_state(Trainer *trainer)
{
    if (!trainer->plan.watched || clock_now() < trainer->next_finite_at) {
        return true;
    }
    if (!trainer_settle(trainer)) {
        return false;
    }

    double started = clock_now();
    Error error;
    Snapshot *snapshot = trainer->diverged ? NULL : snapshot_take(&trainer->engine, &error);
    if (snapshot && snapshot_is_finite(snapshot)) {
        replace(&trainer->finite[0], trainer->finite[1]);
        trainer->finite[1] = snapshot;
    } else {
        snapshot_free(snapshot);
    }
    double now = clock_now();
    trainer->next_finite_at =
        now + fmax(FINITE_STATE_SECONDS, FINITE_STATE_PATIENCE * (now - started));
    return true;
}
