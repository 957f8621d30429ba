#include "search/worker.h"

#include "base/clock.h"
#include "base/status.h"
#include "events/score_remarks.h"
#include "search/pruning.h"

/* With no name, the value stands by itself. */
static void add_word(TextList *words, const char *name, const char *value)
{
    if (value) {
        Path word =
            *name ? path_format("%s=%s", flag_for(name).text, value) : path_format("%s", value);
        *APPEND(words->items, words->count) = memory_copy_text(word.text);
    }
}

/* The caller frees the list and its texts. */
static TextList words_of(const LaunchRequest *request)
{
    TextList words = {0};
    add_word(&words, "", "nntui");
    add_word(&words, "", "train");
    add_word(&words, "", "--continue");
    add_word(&words, "run-dir", request->run_dir);
    add_word(&words, "weights", request->weights);
    for (const Setting *setting = settings_table; setting < settings_table + SETTING_COUNT;
         setting++) {
        if (settings_is_given(&request->flags, setting)) {
            add_word(&words, setting->name, settings_text(&request->flags, setting).text);
        }
    }
    add_word(&words, "", "--");
    add_word(&words, "", request->model);
    add_word(&words, "", request->dataset);
    *APPEND(words.items, words.count) = NULL;
    return words;
}

static bool start_child(ChildRun *child, const LaunchRequest *request, Error *error)
{
    if (checkpoint_last_step(request->run_dir) == NO_CHECKPOINT) {
        file_remove_tree(request->run_dir);
    }
    TextList words = words_of(request);
    bool has_started = child_run_start(
        child, (ChildCommand){.words = words.items, .folder = request->run_dir}, error);
    for (int i = 0; i < words.count; i++) {
        free((char *)words.items[i]);
    }
    free(words.items);
    return has_started;
}

bool worker_start(Worker *worker, const CandidateEvent *candidate, const LaunchRequest *request,
                  Error *error)
{
    *worker = (Worker){.started_at = clock_now() - candidate->seconds};
    if (!start_child(&worker->child, request, error)) {
        return false;
    }
    CandidateEvent fresh = {.number = candidate->number,
                            .state = CANDIDATE_RUNNING,
                            .settings = candidate->settings,
                            .val_loss = NAN,
                            .device = request->flags.device};
    schema_copy(&candidate_schema, &fresh, &worker->candidate);
    return true;
}

/* `scores` may be NULL. */
static void keep_scores(CandidateEvent *candidate, const EpochEvent *scores)
{
    schema_free(&epoch_schema, candidate->scores);
    candidate->scores = schema_clone(&epoch_schema, scores);
    candidate->val_loss = scores ? number_or_nan(scores->val_loss) : NAN;
}

static void take_scores(CandidateEvent *candidate, const EpochEvent *scores)
{
    double loss = number_or_nan(scores->val_loss);
    if (isfinite(loss)) {
        loss_curve_add(&candidate->curve, (CurvePoint){candidate->progress, loss});
    }
    if (isfinite(loss) && (!candidate->scores || loss < candidate->val_loss)) {
        keep_scores(candidate, scores);
    }
}

static void note_basis(Worker *worker, const ScoreBasis *basis)
{
    ScoreRemarks remarks = score_remarks(basis);
    for (int i = 0; i < remarks.count; i++) {
        Event notice = event_notice("info", remarks.items[i].words.text);
        event_list_add(&worker->notices, &notice);
    }
}

static void take_logged(void *reader, const Event *event)
{
    Worker *worker = reader;
    CandidateEvent *candidate = &worker->candidate;
    if (event->kind == EVENT_STEP) {
        candidate->steps = event->step.step;
        candidate->epochs = event->step.epoch;
        candidate->progress = event->step.progress;
    } else if (event_scores(event)) {
        take_scores(candidate, event_scores(event));
    } else if (event->kind == EVENT_START) {
        note_basis(worker, &event->start.basis);
    } else if (event->kind == EVENT_NOTICE && candidate->steps == 0) {
        event_list_add(&worker->notices, event);
    }
}

bool worker_follow(Worker *worker)
{
    int points = worker->candidate.curve.count;
    if (!worker->killed_as) {
        child_run_follow(&worker->child, take_logged, worker);
        worker->candidate.seconds = clock_now() - worker->started_at;
    }
    return worker->candidate.curve.count > points;
}

void worker_kill(Worker *worker, const char *state)
{
    worker->killed_as = worker->killed_as ? worker->killed_as : state;
    child_run_kill(&worker->child);
}

static void fail(Worker *worker)
{
    Passage why = child_run_complaint(&worker->child);
    schema_set_text(&worker->candidate.state, CANDIDATE_FAILED);
    schema_set_text(&worker->candidate.text, *why.text ? why.text : "it had no validation");
}

/* The log may leave out epochs that come fast, and the status does not. */
static void conclude(Worker *worker)
{
    CandidateEvent *candidate = &worker->candidate;
    RunInfo run = {0};
    Error ignored;
    bool is_found = run_find(&run, worker->child.folder.text, &ignored);
    int code = child_run_status(&worker->child);
    bool ended_well = code == STATUS_DONE || code > STATUS_SIGNAL;
    keep_scores(candidate, is_found && ended_well ? status_kept_epoch(&run.status) : NULL);
    candidate->steps = larger(candidate->steps, run.status.step);

    if (text_equal(run.state, "diverged")) {
        schema_set_text(&candidate->state, CANDIDATE_DIVERGED);
    } else if (ended_well && !text_equal(run.state, "finished")) {
        schema_set_text(&candidate->state, CANDIDATE_STOPPED);
    } else if (isfinite(candidate->val_loss)) {
        schema_set_text(&candidate->state, CANDIDATE_FINISHED);
    } else {
        fail(worker);
    }
    run_info_free(&run);
}

bool worker_has_ended(Worker *worker)
{
    if (!child_run_has_ended(&worker->child)) {
        return false;
    }
    worker_follow(worker);
    if (worker->killed_as) {
        schema_set_text(&worker->candidate.state, worker->killed_as);
    } else {
        conclude(worker);
    }
    return true;
}

void worker_free(Worker *worker)
{
    child_run_free(&worker->child);
    schema_release(&candidate_schema, &worker->candidate);
    event_list_free(&worker->notices);
    *worker = (Worker){0};
}
