#include "run/cross_validation.h"

#include "base/clock.h"
#include "run/link.h"

#include <signal.h>

#define LOOK_SECONDS 0.02
#define UNEVEN_RATIO 2

typedef struct {
    Launch *launch;
    const Progress *progress;
    int number; /* from 1 */
    Path folder;
} FoldRun;

bool cross_validation_is_due(const Launch *launch)
{
    const DataOptions *options = &launch->job.settings.data;
    return options->folds > 0 && options->fold == 0 && !*launch->checkpoint.path.text &&
           !launch->description->replays;
}

static bool report(const FoldRun *fold, double share_done, Error *error)
{
    int count = (int)fold->launch->job.settings.data.folds;
    return progress_report(fold->progress,
                           text_label("training fold %d of %d", fold->number, count).text,
                           (fold->number - 1 + share_done) / count, error);
}

/* Makes the folder that of a run which has yet to take a step. */
static bool lay_out(const FoldRun *fold, Error *error)
{
    const Launch *launch = fold->launch;
    Settings settings = launch->job.settings;
    settings.paused = false;
    if (!settings_set_named(&settings, "fold", text_label("%d", fold->number).text, error)) {
        return false;
    }
    Path name = path_format("%s/" RUN_FOLDS "/%d", launch->folder.name, fold->number);
    RunDescription description = *launch->description;
    description.format = RUN_FORMAT_EXTENDED;
    description.name = name.text;
    description.save_weights = "";
    description.fingerprint = NULL;
    description.preparation = NULL;
    description.settings = settings_to_json(&settings);

    file_remove_tree(fold->folder.text);
    bool is_laid_out = file_make_folders(fold->folder.text, error) &&
                       launch_store(&launch->job, &description, fold->folder.text, error);
    json_decref(description.settings);
    return is_laid_out;
}

static Link *start(const FoldRun *fold, Error *error)
{
    const Settings *settings = &fold->launch->job.settings;
    const char *words[] = {
        "nntui",           "resume",   fold->folder.text, LINK_SOCKET_FLAG,
        "--with-parent",   "--device", settings->device,  *settings->devices ? "--devices" : NULL,
        settings->devices, NULL};
    return link_start(words, error);
}

/* Returns when the fold's process has gone; false if it was stopped from here. */
static bool follow(const FoldRun *fold, Link *link, Error *error)
{
    bool is_wanted = true;
    while (link_is_live(link) || link->child) {
        if (!link_pump(link)) {
            clock_sleep(LOOK_SECONDS);
        }
        const Latest *latest = &link->history->latest;
        fold->launch->has_fold_work |= latest->has[EVENT_STEP];
        if (is_wanted && !report(fold, fmax(latest->step.progress, 0), error)) {
            is_wanted = false;
            if (link->child) {
                kill(link->child, SIGTERM);
            }
        }
    }
    return is_wanted;
}

/* Bad input is the same for every fold, and so needs no fold's number. */
static bool explain_end(const FoldRun *fold, const EndEvent *end, Error *error)
{
    if (end->bad_input.value) {
        return error_input(error, "%s", end->text);
    }
    if (text_equal(end->reason, "diverged")) {
        return error_failed(error, "fold %d diverged; try a lower lr, or clip_norm", fold->number);
    }
    const char *cause = end->text ? end->text : end->unsaved ? end->unsaved : "it was stopped";
    return error_failed(error, "fold %d did not finish: %s", fold->number, cause);
}

static bool is_in_state(const FoldRun *fold, const char *state)
{
    RunInfo run = {0};
    Error ignored;
    bool is_so = run_find(&run, fold->folder.text, &ignored) && text_equal(run.state, state);
    run_info_free(&run);
    return is_so;
}

static bool finish(const FoldRun *fold, Error *error)
{
    /* The fold of a run that was killed a moment ago may still be saving. */
    while (is_in_state(fold, "running")) {
        clock_sleep(LOOK_SECONDS);
        if (!report(fold, 0, error)) {
            return false;
        }
    }
    if (is_in_state(fold, "finished")) {
        return true;
    }
    if (checkpoint_last_step(fold->folder.text) == NO_CHECKPOINT && !lay_out(fold, error)) {
        return false;
    }
    Link *link = start(fold, error);
    bool has_finished =
        link && follow(fold, link, error) &&
        (is_in_state(fold, "finished") || explain_end(fold, &link->history->latest.end, error));
    link_close(link);
    return has_finished;
}

static bool add_scores(const FoldRun *fold, FoldsEvent *folds, Error *error)
{
    RunInfo run;
    if (!run_find(&run, fold->folder.text, error)) {
        return false;
    }
    const EpochEvent *kept = status_kept_epoch(&run.status);
    const DataFingerprint *data = run.description->fingerprint;
    *APPEND(folds->folds.items, folds->folds.count) = (FoldResult){
        .val_samples = data ? data->val_samples : 0,
        .epoch = kept ? kept->epoch : 0,
        .kept = {kept ? number_or_nan(kept->val_loss) : NAN, epoch_scores(kept)},
    };
    folds->keeps_best = status_keeps_best(&run.status);
    run_info_free(&run);
    return true;
}

static void warn_if_uneven(FoldResultList folds, const Progress *progress)
{
    int64_t least = INT64_MAX;
    int64_t most = 0;
    for (int i = 0; i < folds.count; i++) {
        least = smaller(least, folds.items[i].val_samples);
        most = larger(most, folds.items[i].val_samples);
    }
    if (most > UNEVEN_RATIO * least) {
        progress_notice(progress,
                        "the groups make folds of %s to %s samples, which count alike in the mean; "
                        "fewer folds may be more even",
                        text_count(least).text, text_count(most).text);
    }
}

static bool check_place(const Launch *launch, Error *error)
{
    if (ranks_count(launch->job.ranks) > 1) {
        return error_input(error, "--folds cannot start its runs under a launcher; give each "
                                  "job one of them, with --fold");
    }
    return *launch->folder.path.text ||
           error_failed(error, "--folds keeps its runs in the run's folder, and there is none; "
                               "give a --run-dir that can be written");
}

Event *cross_validate(Launch *launch, const Progress *progress, Error *error)
{
    Event *result = event_new(EVENT_FOLDS);
    bool is_well = check_place(launch, error);
    for (int number = 1; is_well && number <= launch->job.settings.data.folds; number++) {
        FoldRun fold = {launch, progress, number,
                        path_format("%s/" RUN_FOLDS "/%d", launch->folder.path.text, number)};
        is_well = finish(&fold, error) && add_scores(&fold, &result->folds, error);
    }
    if (!is_well) {
        event_free(result);
        return NULL;
    }
    folds_sum_up(&result->folds);
    warn_if_uneven(result->folds.folds, progress);
    return result;
}
