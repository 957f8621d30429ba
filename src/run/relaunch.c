/* Launches from a stored run: resuming it, or replaying it as a new one. */
#include "run/launch.h"

#include "base/builtin.h"
#include "run/journal.h"
#include <string.h>
#include <sys/stat.h>

/* Starting weights are checked against their checksum once they are loaded. */
static void carry_weights_path(Launch *launch, const RunInfo *run)
{
    launch->weights = path_format("%s", run->description->weights);
    launch->checks_data = run->description->fingerprint != NULL;

    struct stat status;
    if (!*launch->checkpoint.path.text && !run->description->weights_crc32.is_present &&
        stat(launch->weights.text, &status) == 0 &&
        (double)status.st_mtime > run->description->created) {
        launch_notice(
            launch,
            path_format("the starting weights, %s, have been written to since the run began, "
                        "so this may not match it",
                        launch->weights.text)
                .text);
    }
}

/* Moves a run to the device that the flags name. A precision that the old device chose for itself
 * is left for the new one to choose. Whether to check the device is no part of the run either. */
bool launch_may_change(const Setting *setting)
{
    static const char *const names[] = {"device", "devices", "rank_timeout", "verify", NULL};
    return text_find_name(names, setting->name) >= 0;
}

static void change_device(Settings *settings, const Settings *flags)
{
    if (settings_given(flags, "device") || settings_given(flags, "devices")) {
        TEXT_COPY(settings->devices, flags->devices);
    }
    if (*flags->devices && !settings_given(flags, "device")) {
        TEXT_COPY(settings->device, "cuda");
        settings->precision =
            settings_given(settings, "precision") ? settings->precision : PRECISION_AUTO;
    }
    if (settings_given(flags, "rank_timeout")) {
        settings->rank_timeout = flags->rank_timeout;
    }
    if (settings_given(flags, "device") && !text_equal(settings->device, flags->device)) {
        TEXT_COPY(settings->device, flags->device);
        settings->precision =
            settings_given(settings, "precision") ? settings->precision : PRECISION_AUTO;
    }
    if (settings_given(flags, "precision")) {
        settings->precision = flags->precision;
    }
    if (settings_given(flags, "verify")) {
        settings->verify = flags->verify;
    }
}

/* Flags given on resuming are edits before the next step, so that a replay makes them too. A
 * precision takes effect at once, since the device may lack the old one, which its edit records. */
static bool script_flags(Launch *launch, const Settings *flags, Error *error)
{
    Settings *settings = &launch->job.settings;
    const Settings stored = *settings;
    change_device(settings, flags);
    launch->adapts_precision =
        settings_given(flags, "device") && !settings_given(flags, "precision");
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        bool is_length = text_equal(setting->name, "steps");
        bool ends_counting = is_length && settings->steps > 0 && settings_given(flags, "epochs") &&
                             !settings_given(flags, "steps");
        if ((!settings_is_given(flags, setting) && !ends_counting) || launch_may_change(setting)) {
            continue;
        }
        if (!setting->live && !is_length && settings_differ(settings, flags, setting)) {
            SettingText present = settings_text(settings, setting);
            return error_input(error, "%s cannot change when a run is resumed; it is %s",
                               setting->name, *present.text ? present.text : "not set");
        }
        if (setting->live || is_length) {
            EditEvent edit = {.key = setting->name, .value = settings_value(flags, setting)};
            if (text_equal(setting->name, "precision")) {
                edit.previous = settings_value(&stored, setting);
            }
            event_list_add(&launch->script, &(Event){EVENT_EDIT, .edit = edit});
            json_decref(edit.value);
            json_decref(edit.previous);
        }
    }
    return true;
}

static void tell_of_lost_edits(Launch *launch, const Story *story)
{
    const Position *position = &launch->checkpoint.position;
    Phrase list = {""};
    size_t count = (size_t)story->edits.count;
    size_t next = (size_t)position->edits;
    for (; next < count && strlen(list.text) < sizeof list.text - sizeof(Label); next++) {
        const EditEvent *edit = &story->edits.items[next]->edit;
        TEXT_APPEND(list.text, "%s%.20s=%.30s (step %lld)", *list.text ? ", " : "", edit->key,
                    setting_text_of_value(edit->value).text, (long long)edit->step);
    }
    if (*list.text) {
        Label more =
            next < count ? text_label(", and %zu more in the log", count - next) : (Label){""};
        launch_notice(launch,
                      path_format("the run goes on from step %lld, so these edits are lost: %s%s",
                                  (long long)position->steps, list.text, more.text)
                          .text);
    }
}

static void tell_if_over(Launch *launch, const RunInfo *run, const Settings *flags)
{
    Position *position = &launch->checkpoint.position;
    int64_t patience = launch->job.settings.patience;
    bool had_finished = text_equal(run->state, "finished");
    if (launch->checkpoint.branch == UNKNOWN_BRANCH) { /* and so too old to say it */
        position->stopped_early =
            had_finished && patience > 0 && position->stale_validations >= patience;
    }
    if (position->stopped_early && !settings_given(flags, "patience")) {
        launch_notice(launch,
                      "this run had stopped early; a larger --patience, or 0, trains it further");
    } else if (had_finished && !position->stopped_early && !settings_given(flags, "epochs") &&
               !settings_given(flags, "steps")) {
        launch_notice(launch,
                      "this run had finished; a larger --epochs or --steps trains it further");
    }
}

/* A run that was killed may have got further in its best checkpoint than in its last. */
static bool is_further(const CheckpointInfo *best, const CheckpointInfo *last, const Story *story)
{
    Moment moment = {best->branch, best->position.steps, best->position.edits};
    return best->position.steps > last->position.steps && best->branch != UNKNOWN_BRANCH &&
           !story_abandons(story, path_name(best->path.text), moment, false);
}

typedef struct {
    int64_t step;
    EpochEvent *found;
} ScoresSought;

static void take_scores_sought(void *reader, const Event *event)
{
    ScoresSought *sought = reader;
    const EpochEvent *scores = event_scores(event);
    if (scores && scores->step.value == sought->step) {
        schema_free(&epoch_schema, sought->found);
        sought->found = schema_clone(&epoch_schema, scores);
    }
}

/* NULL if there were none at that step, or the log left them out. */
static EpochEvent *logged_scores(const RunInfo *run, int64_t step)
{
    ScoresSought sought = {step, NULL};
    journal_read(path_join(run->path.text, RUN_EVENTS).text, &(int64_t){0}, -1, take_scores_sought,
                 &sought);
    return sought.found;
}

/* The status of a run that was killed may be older than its best checkpoint. */
static EpochEvent *scores_of_best(const RunInfo *run, const Position *best)
{
    const EpochEvent *stated = run->status.best_epoch;
    if (stated && stated->step.value == best->steps) {
        return schema_clone(&epoch_schema, stated);
    }
    EpochEvent *logged = logged_scores(run, best->steps);
    EpochEvent bare = {.epoch = best->epochs + (best->cursor > 0),
                       .step = some_integer(best->steps),
                       .loss = NAN,
                       .val_loss = some_number(best->best_loss),
                       .best = true};
    return logged ? logged : schema_clone(&epoch_schema, &bare);
}

/* Keeps those of the run's epochs that the checkpoints bear out. */
static void carry_epochs(Launch *launch, const RunInfo *run, const CheckpointInfo *best)
{
    const EpochEvent *last = run->status.last_epoch;
    int64_t steps = launch->checkpoint.position.steps;
    launch->last_epoch = text_equal(run->state, "crashed") ? logged_scores(run, steps) : NULL;
    if (!launch->last_epoch && last && last->step.value <= steps) {
        launch->last_epoch = schema_clone(&epoch_schema, last);
    }
    if (*best->path.text) {
        launch->best_epoch = scores_of_best(run, &best->position);
    }
}

static bool find_state(Launch *launch, const RunInfo *run, const Story *story, Error *error)
{
    Progress progress = {.notice = launch_notice, .listener = launch};
    if (!checkpoint_find(run->path.text, story, false, &launch->checkpoint, &progress, error)) {
        return false;
    }
    CheckpointInfo best;
    Error ignored;
    checkpoint_find(run->path.text, story, true, &best, &(Progress){0}, &ignored);
    if (is_further(&best, &launch->checkpoint, story)) {
        launch->checkpoint = best;
    }
    launch->plan.lacks_best = !*best.path.text;
    launch->plan.branch = (int)larger(story->branch, launch->checkpoint.branch) + 1;

    carry_epochs(launch, run, &best);
    tell_of_lost_edits(launch, story);
    return true;
}

/* Threads that were chosen for one of several ranks are too few for a process by itself. */
static void recall_threads(Settings *settings, const RunDescription *description)
{
    if (!settings_given(settings, "threads")) {
        bool began_alone = record_integer(description->environment, "ranks") <= 1;
        settings->threads = began_alone ? record_integer(description->settings, "threads") : 0;
    }
}

/* For a run that was stopped while it was set up. A built-in model's settings are not its user's.
 */
static bool recall_stated(Launch *launch, Error *error)
{
    const Job *job = &launch->job;
    launch->is_first_start = true;
    launch->stated = job->settings;
    if (!builtin_find(builtin_models, job->model_name)) {
        return true;
    }
    Settings own = settings_default();
    if (!settings_read_yaml(&own, yaml_get(job->document.root, "train"), error)) {
        return false;
    }
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        if (settings_is_given(&own, setting) && !settings_differ(&own, &job->settings, setting)) {
            settings_unset(&launch->stated, setting);
        }
    }
    return true;
}

static bool reopen(Launch *launch, const LaunchRequest *request, const RunInfo *run, Error *error)
{
    if (run->elsewhere) {
        return error_input(error, "%s is still going on %s", run->name, run->host);
    }
    if (!folder_reopen(&launch->folder, run->path.text, error) ||
        !launch_open_stored_job(&launch->job, run, error)) {
        return false;
    }
    Story story = story_read(run->path.text);
    bool found = find_state(launch, run, &story, error);
    story_free(&story);
    if (!found) {
        return false;
    }

    TEXT_COPY(launch->folder.name, run->name);
    launch->resumes = true;
    launch->description = schema_clone(&description_schema, run->description);
    carry_weights_path(launch, run);
    if (!request->save_weights) {
        launch->save_weights = path_format("%s", run->description->save_weights);
    }
    if (*launch->checkpoint.path.text) {
        launch->job.settings = launch->checkpoint.settings;
        launch->job.awaits_checkpoint = true;
        launch->weights.text[0] = '\0';
    } else if (!run->description->environment && !recall_stated(launch, error)) {
        return false;
    }
    launch->job.settings.paused = false;
    recall_threads(&launch->job.settings, run->description);
    tell_if_over(launch, run, &request->flags);
    return script_flags(launch, &request->flags, error);
}

/* The log is all that a replay has to go by. The status and the newest checkpoint tell whether the
 * run went further than that. Gives the step at which to end. */
static bool check_log(Launch *launch, const RunInfo *run, const Story *story, int64_t *steps,
                      Error *error)
{
    Error ignored;
    CheckpointInfo newest;
    checkpoint_find(run->path.text, story, false, &newest, &(Progress){0}, &ignored);
    Moment reached = {newest.branch, newest.position.steps, newest.position.edits};
    if (!run->alive && !text_equal(run->state, "crashed")) {
        reached.steps = larger(reached.steps, run->status.step);
        reached.edits = larger(reached.edits, run->status.edits);
    }

    int64_t logged_edits = story->edits.count;
    *steps = run->alive ? story->steps : larger(story->steps, reached.steps);
    if (!run->alive && (reached.edits > logged_edits || reached.branch > story->branch)) {
        return error_input(error,
                           "%s cannot be replayed: its log lacks %s, since it was cut short or "
                           "could not be written",
                           run->name,
                           reached.edits > logged_edits ? "edits" : "a rewind or a resume");
    }
    if (*steps > story->steps) {
        launch_notice(
            launch,
            path_format(
                "the log is cut short at step %lld, but it lacks no edit, so the replay goes on "
                "to step %lld",
                (long long)story->steps, (long long)*steps)
                .text);
    }
    return true;
}

/* A replay is checked against what the original found when it started. */
static void inherit(RunDescription *description, const RunDescription *original)
{
    description->fingerprint = schema_clone(&fingerprint_schema, original->fingerprint);
    description->weights_crc32 = original->weights_crc32;
    description->device = original->device ? memory_copy_text(original->device) : NULL;
    description->environment = json_deep_copy(original->environment);
    description->preparation = json_deep_copy(original->preparation);
}

static bool repeat(Launch *launch, const LaunchRequest *request, const RunInfo *run, Error *error)
{
    if (!launch_open_stored_job(&launch->job, run, error)) {
        return false;
    }
    change_device(&launch->job.settings, &request->flags);
    launch->job.settings.paused = false;
    carry_weights_path(launch, run);

    Story story = story_read(run->path.text);
    for (int i = 0; i < story.edits.count; i++) {
        event_list_add(&launch->script, story.edits.items[i]);
    }
    bool is_whole = check_log(launch, run, &story, &launch->plan.last_step, error);
    story_free(&story);
    if (!is_whole || !launch_claim_folder(launch, request, error)) {
        return false;
    }

    inherit(launch->description, run->description);
    schema_set_text(&launch->description->replays, run->path.text);
    return true;
}

static bool launch_from_run(Launch *launch, const LaunchRequest *request,
                            bool (*go_on)(Launch *, const LaunchRequest *, const RunInfo *,
                                          Error *),
                            Error *error)
{
    RunInfo run;
    if (!launch_begin(launch, request, error) || !run_find(&run, request->earlier_run, error)) {
        return false;
    }
    launch->stored_run = run.path;
    bool launched = go_on(launch, request, &run, error);
    run_info_free(&run);
    return launched;
}

bool launch_resume(Launch *launch, const LaunchRequest *request, Error *error)
{
    return launch_from_run(launch, request, reopen, error);
}

bool launch_replay(Launch *launch, const LaunchRequest *request, Error *error)
{
    return launch_from_run(launch, request, repeat, error);
}
