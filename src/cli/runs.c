#include "cli/cli.h"

#include "run/checkpoint.h"
#include "run/cross_validation.h"
#include "run/registry.h"
#include "train/events.h"

/* The state's column has room for "unreadable". */
#define ROW_FORMAT "%-30s %-10s %-12s %-15s %10s  %s%s\n"

/* It borrows from `run`. */
static RunEvent describe(const RunInfo *run)
{
    const RunDescription *description = run->description;
    int64_t saved_step = checkpoint_last_step(run->path.text);
    return (RunEvent){
        .name = run->name,
        .state = run->state,
        .model = description ? description->model : "",
        .dataset = description ? path_name(description->dataset) : "",
        .steps = run->status.step,
        .host = run->host,
        .ranks = larger(run->status.ranks, 1),
        .run_dir = run->path.text,
        .pid = run->alive ? run->status.pid : (OptionalInteger){0},
        .last_epoch = run->status.last_epoch,
        .kept_epoch = status_kept_epoch(&run->status),
        .saved_step = saved_step == NO_CHECKPOINT ? (OptionalInteger){0} : some_integer(saved_step),
        .text = description ? NULL : run->why_unreadable.text,
        .basis = description ? description->basis : (ScoreBasis){0},
    };
}

/* Then its work so far is in its folds, which save for themselves. */
static bool is_among_folds(const RunInfo *run, const RunEvent *row)
{
    return run->description && row->steps == 0 && !row->saved_step.is_present &&
           file_is_folder(path_join(run->path.text, RUN_FOLDS).text);
}

static Phrase folds_so_far(const RunInfo *run)
{
    int count = (int)clamped(record_integer(run->description->settings, "folds"), 0, MAX_FOLDS);
    Phrase outcome;
    TEXT_FORMAT(outcome.text, "- (%d of %d folds finished)",
                cross_validation_count_finished(run->path.text, count), count);
    return outcome;
}

static bool is_unsaved(const RunInfo *run, const RunEvent *row)
{
    return run->description && !run->alive && !row->saved_step.is_present &&
           !is_among_folds(run, row);
}

/* The other states do not suggest that there are weights to use. */
static const char *state_of(const RunInfo *run, const RunEvent *row)
{
    bool ended_well = text_equal(run->state, "finished") || text_equal(run->state, "stopped");
    return ended_well && is_unsaved(run, row) ? "unsaved" : run->state;
}

/* Those for which an epoch's summary has no room. */
static Phrase further_scores(const EpochEvent *epoch, const ScoreBasis *basis)
{
    Scores scores = epoch_scores(epoch);
    Phrase further = {""};
    for (ScoreKind kind = 0; kind < SCORE_KIND_COUNT && !scores.perplexity.is_present; kind++) {
        NamedScore score = scores_get(&scores, kind);
        if (score.name && !score_is_in_summary(&scores, kind)) {
            TEXT_APPEND(further.text, "  val_%s %s%s", score.name, score_text(score).text,
                        score_subject(score, basis->f1_class).text);
        }
    }
    return further;
}

static Phrase basis_of(const RunEvent *row)
{
    NamedScore guess = scores_get(row->basis.baseline, epoch_headline(row->kept_epoch).kind);
    Phrase basis = {""};
    if (guess.name) {
        TEXT_APPEND(basis.text, "; guessing gives %s %s", guess.name, score_text(guess).text);
    }
    if (row->basis.is_test_set) {
        TEXT_APPEND(basis.text, "; on the test set");
    }
    if (row->basis.is_standardised) {
        TEXT_APPEND(basis.text, "; losses on standardised targets");
    }
    return basis;
}

static Phrase outcome_of(const RunInfo *run, const RunEvent *row)
{
    const EpochEvent *kept = row->kept_epoch;
    if (!run->description) {
        return run->why_unreadable;
    }
    if (is_among_folds(run, row)) {
        return folds_so_far(run);
    }
    if (is_unsaved(run, row)) {
        return (Phrase){"- (no checkpoint)"};
    }
    if (!kept) {
        return (Phrase){"-"};
    }
    Phrase outcome = epoch_summary(kept);
    TEXT_APPEND(outcome.text, "%s", further_scores(kept, &row->basis).text);
    if (status_keeps_best(&run->status)) {
        TEXT_APPEND(outcome.text, " (the best: %s)", scores_place(kept).text);
    } else if (!run->alive && kept->step.is_present && kept->step.value != row->saved_step.value) {
        TEXT_APPEND(outcome.text, " (at step %s; the weights are from step %s)",
                    text_count(kept->step.value).text, text_count(row->saved_step.value).text);
    }
    TEXT_APPEND(outcome.text, "%s", basis_of(row).text);
    return outcome;
}

static Phrase whereabouts_of(const RunInfo *run, const RunEvent *row)
{
    Phrase whereabouts = {""};
    if (row->ranks > 1) {
        TEXT_APPEND(whereabouts.text, "  %lld ranks", (long long)row->ranks);
    }
    if (run->elsewhere) {
        TEXT_APPEND(whereabouts.text, "  on %s", run->host);
    }
    return whereabouts;
}

int command_runs(const Arguments *arguments)
{
    RunInfo *runs = NULL;
    int count = runs_list(&runs);
    if (count == 0) {
        fprintf(stderr, "nntui: there are no runs yet in %s\n", text_shown(runs_home().text).text);
    } else if (!arguments->json) {
        printf(ROW_FORMAT, "name", "state", "model", "dataset", "steps", "scores", "");
    }

    for (const RunInfo *run = runs; run < runs + count; run++) {
        RunEvent row = describe(run);
        if (arguments->json) {
            cli_print(&(Event){EVENT_RUN, .run = row});
        } else {
            printf(ROW_FORMAT, text_column(run->name, 30).text, state_of(run, &row),
                   text_column(row.model, 12).text, text_column(row.dataset, 15).text,
                   text_count(row.steps).text, outcome_of(run, &row).text,
                   whereabouts_of(run, &row).text);
        }
    }
    runs_free(runs, count);
    return STATUS_DONE;
}
