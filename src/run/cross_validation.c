#include "run/cross_validation.h"

#include "backend/cpu/cpu.h"
#include "backend/devices.h"
#include "base/clock.h"
#include "base/status.h"
#include "run/child.h"

#define LOOK_SECONDS 0.02
#define UNEVEN_RATIO 2

/* Where one fold trains at a time. */
typedef struct {
    Label device;
    ChildRun child; /* zeroed while the lane is idle */
    int number;     /* of its fold, from 1 */
    double share_done;
    bool has_stepped;
} Lane;

typedef struct {
    Launch *launch;
    const Progress *progress;
    Lane lanes[MAX_GPUS];
    int lane_count;
    int count; /* of folds */
    int taken_up;
    int finished;
} Folds;

bool cross_validation_is_due(const Launch *launch)
{
    const DataOptions *options = &launch->job.settings.data;
    return options->folds > 0 && options->fold == 0 && !*launch->checkpoint.path.text &&
           !launch->description->replays;
}

static Path folder_within(const char *run, int number)
{
    return path_format("%s/" RUN_FOLDS "/%d", run, number);
}

static Path folder_of(const Folds *folds, int number)
{
    return folder_within(folds->launch->folder.path.text, number);
}

static bool is_in_state(const char *folder, const char *state)
{
    RunInfo run = {0};
    Error ignored;
    bool is_so = run_find(&run, folder, &ignored) && text_equal(run.state, state);
    run_info_free(&run);
    return is_so;
}

static bool report(const Folds *folds, Error *error)
{
    double done = folds->finished;
    for (int i = 0; i < folds->lane_count; i++) {
        done += folds->lanes[i].child.pid ? folds->lanes[i].share_done : 0;
    }
    Label doing = folds->lane_count > 1
                      ? text_label("training %d folds on %d GPUs", folds->count, folds->lane_count)
                      : text_label("training fold %d of %d", folds->taken_up, folds->count);
    return progress_report(folds->progress, doing.text, done / folds->count, error);
}

/* ---- Lanes ---- */

static void spread_over_free_gpus(Folds *folds)
{
    GpuSurvey survey;
    devices_survey(&survey);
    GpuList gpus = gpu_list_of_free(&survey);
    folds->lane_count = (int)smaller(gpus.count, folds->count);
    for (int i = 0; folds->lane_count > 1 && i < folds->lane_count; i++) {
        folds->lanes[i].device = text_label("cuda:%d", gpus.indices[i]);
    }
}

/* A run that names its GPUs has each fold use those, as it will itself. */
static void choose_lanes(Folds *folds)
{
    const Settings *settings = &folds->launch->job.settings;
    folds->lane_count = 1;
    folds->lanes[0].device = text_label("%s", settings->device);
    bool is_auto = text_equal(settings->device, "auto");
    if (*settings->devices || !(is_auto || text_equal(settings->device, "cuda"))) {
        return;
    }
    GpuSurvey survey;
    devices_list(&survey);
    if (survey.count > 1) {
        spread_over_free_gpus(folds);
    } else if (is_auto && survey.present && survey.count == 0 && !folds->launch->insist_on_gpu) {
        folds->lanes[0].device = text_label("cpu");
    }
}

/* ---- A fold's start ---- */

/* Makes the folder that of a run which has yet to take a step. */
static bool lay_out(const Folds *folds, int number, Error *error)
{
    const Launch *launch = folds->launch;
    Settings settings = launch->job.settings;
    settings.paused = false;
    if (folds->lane_count > 1 && settings.threads == 0) {
        settings.threads = larger(smaller(cpu_cores_allowed() / folds->lane_count, MAX_THREADS), 1);
    }
    if (!settings_set_named(&settings, "fold", text_label("%d", number).text, error)) {
        return false;
    }
    Path name = path_format("%s/" RUN_FOLDS "/%d", launch->folder.name, number);
    RunDescription description = *launch->description;
    description.format = RUN_FORMAT_EXTENDED;
    description.name = name.text;
    description.save_weights = "";
    description.fingerprint = NULL;
    description.preparation = NULL;
    description.settings = settings_to_json(&settings);

    Path folder = folder_of(folds, number);
    file_remove_tree(folder.text);
    bool is_laid_out = file_make_folders(folder.text, error) &&
                       launch_store(&launch->job, &description, folder.text, error);
    json_decref(description.settings);
    return is_laid_out;
}

static bool start(const Folds *folds, Lane *lane, int number, Error *error)
{
    Path folder = folder_of(folds, number);
    if (checkpoint_last_step(folder.text) == NO_CHECKPOINT && !lay_out(folds, number, error)) {
        return false;
    }
    const char *devices = folds->launch->job.settings.devices;
    const char *words[] = {"nntui",           "resume",
                           folder.text,       "--device",
                           lane->device.text, *devices ? "--devices" : NULL,
                           devices,           NULL};
    *lane = (Lane){.device = lane->device, .number = number};
    return child_run_start(&lane->child,
                           (ChildCommand){words, folder.text, .saves_if_orphaned = true}, error);
}

/* The lane stays idle if the next fold had finished already. */
static bool take_up_next(Folds *folds, Lane *lane, Error *error)
{
    int number = ++folds->taken_up;
    Path folder = folder_of(folds, number);
    /* The fold of a run that was killed a moment ago may still be saving. */
    while (is_in_state(folder.text, "running")) {
        clock_sleep(LOOK_SECONDS);
        if (!report(folds, error)) {
            return false;
        }
    }
    if (is_in_state(folder.text, "finished")) {
        folds->finished++;
        return true;
    }
    return start(folds, lane, number, error);
}

/* Until one fold has taken a step it is alone, so that only it downloads and fills the caches. */
static bool fill_lanes(Folds *folds, Error *error)
{
    int usable = folds->launch->has_fold_work ? folds->lane_count : 1;
    for (Lane *lane = folds->lanes; lane < folds->lanes + usable; lane++) {
        while (!lane->child.pid && folds->taken_up < folds->count) {
            if (!take_up_next(folds, lane, error)) {
                return false;
            }
        }
    }
    return true;
}

/* ---- Its end ---- */

static void take_logged(void *reader, const Event *event)
{
    Lane *lane = reader;
    if (event->kind == EVENT_STEP) {
        lane->has_stepped = true;
        lane->share_done = fmax(event->step.progress, 0);
    }
}

/* Returns whether the fold's process has ended. */
static bool follow(Folds *folds, Lane *lane)
{
    bool has_ended = child_run_has_ended(&lane->child);
    child_run_follow(&lane->child, take_logged, lane);
    folds->launch->has_fold_work |= lane->has_stepped;
    return has_ended;
}

/* Bad input is the same for every fold, and so needs no fold's number. */
static bool explain_end(const Lane *lane, Error *error)
{
    int status = child_run_status(&lane->child);
    Passage complaint = child_run_complaint(&lane->child);
    if (status == STATUS_USAGE) {
        return error_input(error, "%s", complaint.text);
    }
    if (is_in_state(lane->child.folder.text, "diverged")) {
        return error_failed(error, "fold %d diverged; try a lower lr, or clip_norm", lane->number);
    }
    return error_failed(error, "fold %d did not finish: %s", lane->number,
                        status == STATUS_FAILED ? complaint.text : "it was stopped");
}

static bool mind_lanes(Folds *folds, Error *error)
{
    for (Lane *lane = folds->lanes; lane < folds->lanes + folds->lane_count; lane++) {
        if (lane->child.pid && follow(folds, lane)) {
            bool is_well =
                is_in_state(lane->child.folder.text, "finished") || explain_end(lane, error);
            child_run_free(&lane->child);
            if (!is_well) {
                return false;
            }
            folds->finished++;
        }
    }
    return true;
}

/* They save, to go on when the run does. */
static void stop_lanes(Folds *folds)
{
    for (Lane *lane = folds->lanes; lane < folds->lanes + folds->lane_count; lane++) {
        if (lane->child.pid) {
            child_run_stop(&lane->child);
        }
    }
    for (Lane *lane = folds->lanes; lane < folds->lanes + folds->lane_count; lane++) {
        if (lane->child.pid) {
            while (!follow(folds, lane)) {
                clock_sleep(LOOK_SECONDS);
            }
            child_run_free(&lane->child);
        }
    }
}

static bool train(Folds *folds, Error *error)
{
    choose_lanes(folds);
    while (folds->finished < folds->count) {
        bool is_well = fill_lanes(folds, error) && report(folds, error);
        clock_sleep(LOOK_SECONDS);
        if (!is_well || !mind_lanes(folds, error)) {
            stop_lanes(folds);
            return false;
        }
    }
    return true;
}

/* ---- The result ---- */

static bool add_scores(const char *folder, FoldsEvent *folds, Error *error)
{
    RunInfo run;
    if (!run_find(&run, folder, error)) {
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

Event *cross_validation_so_far(const char *folder, int count)
{
    Event *result = event_new(EVENT_FOLDS);
    FoldResultList *folds = &result->folds.folds;
    for (int number = 1; number <= count; number++) {
        Path fold = folder_within(folder, number);
        Error ignored;
        if (!is_in_state(fold.text, "finished") ||
            !add_scores(fold.text, &result->folds, &ignored)) {
            *APPEND(folds->items, folds->count) = (FoldResult){0};
        }
    }
    return result;
}

int cross_validation_count_finished(const char *folder, int count)
{
    int finished = 0;
    for (int number = 1; number <= count; number++) {
        finished += is_in_state(folder_within(folder, number).text, "finished");
    }
    return finished;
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
    Folds *folds = NEW(Folds);
    folds->launch = launch;
    folds->progress = progress;
    folds->count = (int)launch->job.settings.data.folds;
    Event *result = event_new(EVENT_FOLDS);
    bool is_well = check_place(launch, error) && train(folds, error);
    for (int number = 1; is_well && number <= folds->count; number++) {
        is_well = add_scores(folder_of(folds, number).text, &result->folds, error);
    }
    free(folds);
    if (!is_well) {
        event_free(result);
        return NULL;
    }
    folds_sum_up(&result->folds);
    warn_if_uneven(result->folds.folds, progress);
    return result;
}
