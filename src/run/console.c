#include "run/console.h"

#include "base/clock.h"
#include "events/score_remarks.h"
#include "ranks/launcher.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BAR_WIDTH = 20
};

#define BAR_SECONDS 0.2

/* Past the burst, epochs that come faster than this are left out, but for the last. */
#define EPOCH_BURST 100.0
#define EPOCHS_PER_SECOND 1.0

static bool streams_are_one_file(void)
{
    struct stat output;
    struct stat messages;
    return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &messages) == 0 &&
           output.st_dev == messages.st_dev && output.st_ino == messages.st_ino;
}

bool console_open(Console *console, ConsoleKind kind, Error *error)
{
    /* A launcher may give its ranks a terminal, and itself write to a file. */
    bool is_watched = isatty(STDOUT_FILENO) && launcher_count() == 1;
    *console = (Console){.kind = kind,
                         .has_bar = kind == CONSOLE_TEXT && is_watched,
                         .for_epochs = {EPOCH_BURST, EPOCHS_PER_SECOND, 0, clock_now()},
                         .share_at_start = -1};
    if (kind == CONSOLE_SILENT) {
        return true;
    }
    console->results = printer_start(STDOUT_FILENO);
    console->messages = streams_are_one_file() ? console->results : printer_start(STDERR_FILENO);
    return (console->results && console->messages) ||
           error_failed(error, "cannot start the thread that prints");
}

void console_close(Console *console)
{
    if (console->messages != console->results) {
        printer_stop(console->messages);
    }
    printer_stop(console->results);
    event_free(console->unprinted_epoch);
    *console = (Console){0};
}

size_t console_backlog(const Console *console)
{
    return console->kind == CONSOLE_SILENT
               ? 0
               : (size_t)larger((int64_t)printer_backlog(console->results),
                                (int64_t)printer_backlog(console->messages));
}

bool console_pipe_is_broken(const Console *console)
{
    return console->results && printer_failure(console->results) == EPIPE;
}

int console_failure(const Console *console)
{
    int failure = console->results ? printer_failure(console->results) : 0;
    return failure == EPIPE || failure == EIO ? 0 : failure;
}

static void hide_bar(Console *console)
{
    if (console->bar_is_shown) {
        printer_add(console->results, "\r\033[K");
        console->bar_is_shown = false;
    }
}

static void show_bar(Console *console, double share, const char *text)
{
    const size_t stalled_bytes = 4096;
    if (!console->has_bar || printer_backlog(console->results) > stalled_bytes) {
        return;
    }
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);

    Phrase line;
    int filled = (int)(fmin(fmax(share, 0), 1) * BAR_WIDTH);
    TEXT_FORMAT(line.text, "[%.*s%*s] %3.0f%%  %s", filled,
                "====================", BAR_WIDTH - filled, "", 100 * fmin(share, 1), text);
    printer_add(console->results, "\r%.*s\033[K", size.ws_col > 0 ? size.ws_col - 1 : 79,
                line.text);
    console->bar_is_shown = true;
}

static void print_json(Console *console, const Event *event)
{
    char *line = event_line(event);
    printer_add(console->results, "%s\n", line);
    free(line);
}

static void print_epoch(Console *console)
{
    if (!console->unprinted_epoch) {
        return;
    }
    const EpochEvent *epoch = event_scores(console->unprinted_epoch);
    hide_bar(console);
    if (console->unprinted_epoch->kind == EVENT_VALIDATION) {
        printer_add(console->results, "%s  %s\n", scores_place(epoch).text,
                    validation_summary(epoch).text);
    } else {
        Label planned =
            console->epochs ? text_label("/%lld", (long long)console->epochs) : (Label){""};
        printer_add(console->results, "epoch %lld%s  %s  %s%s\n", (long long)epoch->epoch,
                    planned.text, epoch_summary(epoch).text, text_duration(epoch->seconds).text,
                    epoch->partial ? "  (partial)" : "");
    }
    event_keep(&console->unprinted_epoch, NULL);
}

static void print_epoch_if_due(Console *console, double now)
{
    if (console->unprinted_epoch && allowance_spend(&console->for_epochs, now)) {
        print_epoch(console);
    }
}

static void explain_scores(Console *console, const ScoreBasis *basis)
{
    ScoreRemarks remarks = score_remarks(basis);
    for (int i = 0; i < remarks.count; i++) {
        printer_add(console->messages, "%s\n", remarks.items[i].words.text);
    }
}

static void announce(Console *console, const StartEvent *start)
{
    const Circumstances *circumstances = &start->circumstances;
    Settings settings = settings_default();
    Error ignored;
    settings_from_json(&settings, circumstances->settings, &ignored);
    console->epochs = settings.steps > 0 ? 0 : settings.epochs;
    console->started_at = clock_now();
    TEXT_COPY(console->run_folder, start->run_dir);
    text_make_printable(console->run_folder);

    Label length = start->context.is_present
                       ? text_label(" of %.30s tokens", text_count(start->context.value).text)
                       : (Label){""};
    printer_add(console->messages,
                "%s (%s parameters) on %s%s: %s samples%s, %s to validate; %s, %s mode, %s\n",
                start->model, text_count(start->params).text, start->dataset,
                start->synthetic ? " (synthetic)" : "", text_count(start->train_samples).text,
                length.text, text_count(start->val_samples).text,
                devices_label(circumstances->device, circumstances->ranks).text,
                circumstances->mode, circumstances->precision);
    if (*text_or_empty(circumstances->why_no_gpu)) {
        printer_add(console->messages, "on the CPU: %s\n", circumstances->why_no_gpu);
    }
    TEXT_COPY(console->f1_class.text, text_or_empty(start->basis.f1_class));
    explain_scores(console, &start->basis);
}

static void describe_edit(Console *console, const EditEvent *edit)
{
    printer_add(console->messages, "from step %lld: %s = %s\n", (long long)edit->step, edit->key,
                text_shown(setting_text_of_value(edit->value).text).text);
    if (text_equal(edit->key, "epochs")) {
        console->epochs = json_integer_value(edit->value);
    }
}

/* Returns how many there are. */
static int list_finished_folds(Console *console, const FoldsEvent *folds)
{
    int finished = 0;
    for (int fold = 0; fold < folds->folds.count; fold++) {
        if (folds->folds.items[fold].val_samples > 0) {
            printer_add(console->results, "%s\n", folds_line(folds, fold).text);
            finished++;
        }
    }
    return finished;
}

void console_resume_folds(Console *console, int finished, int count)
{
    console->resumes_folds = true;
    if (console->kind == CONSOLE_TEXT) {
        printer_add(console->messages, "going on with %d of %d folds finished\n", finished, count);
    }
}

void console_stop_folds(Console *console, const FoldsEvent *so_far, const char *run_folder)
{
    if (console->kind == CONSOLE_TEXT) {
        hide_bar(console);
        int finished = list_finished_folds(console, so_far);
        printer_add(console->messages,
                    "stopped with %d of %d folds finished; to continue: nntui resume %s\n",
                    finished, so_far->folds.count, text_shown(run_folder).text);
    }
}

static void describe_folds(Console *console, const FoldsEvent *folds)
{
    int64_t samples = 0;
    for (int fold = 0; fold < folds->folds.count; fold++) {
        samples += folds->folds.items[fold].val_samples;
    }
    printer_add(console->messages,
                "the split above is the run's own; its folds divided %s samples among them\n",
                text_count(samples).text);
    list_finished_folds(console, folds);
    console->folds_summary = folds_summary(folds);
    printer_add(console->results, "%s\n", console->folds_summary.text);
    if (folds->keeps_best) {
        printer_add(console->messages, KEPT_FOLDS_CAUTION "\n");
    }
}

static void describe_end(Console *console, const EndEvent *end)
{
    if (*console->folds_summary.text) {
        printer_add(console->messages, "%s\n", console->folds_summary.text);
    }
    if (!text_equal(end->reason, "error") && console->started_at > 0) {
        printer_add(console->messages, "%s after %s step%s in %s%s%s\n", end->reason,
                    text_count(end->steps).text, end->steps == 1 ? "" : "s",
                    text_duration(clock_now() - console->started_at).text,
                    *console->run_folder ? "; the run is in " : "", console->run_folder);
    }
}

static void describe(Console *console, const Event *event)
{
    if (event->kind == EVENT_START) {
        announce(console, &event->start);
    } else if (event->kind == EVENT_EDIT) {
        describe_edit(console, &event->edit);
    } else if (event->kind == EVENT_REWIND ||
               (event->kind == EVENT_RESUME && !console->resumes_folds)) {
        printer_add(console->messages, "going on from step %lld\n",
                    (long long)event_branch_point(event)->step);
    } else if (event->kind == EVENT_FOLDS) {
        describe_folds(console, &event->folds);
    } else if (event->kind == EVENT_END) {
        describe_end(console, &event->end);
    }
}

void console_complain(Console *console, const char *text)
{
    if (console->kind != CONSOLE_SILENT) {
        hide_bar(console);
        printer_add(console->messages, "nntui: %s\n", text_shown(text).text);
    }
}

void console_conclude(Console *console, const EpochEvent *kept)
{
    if (console->kind == CONSOLE_TEXT && kept && isfinite(number_or_nan(kept->val_loss))) {
        Scores scores = epoch_scores(kept);
        print_epoch(console);
        hide_bar(console);
        printer_add(console->messages, "%s gives %s\n", scores_place(kept).text,
                    scores_summary(&scores, console->f1_class.text).text);
    }
}

static void add_text(Console *console, const Event *event)
{
    if (event_scores(event)) {
        if (scores_replace(event, console->unprinted_epoch)) {
            event_keep(&console->unprinted_epoch, event);
        }
        print_epoch_if_due(console, clock_now());
    } else if (event->kind != EVENT_CHECKPOINT) {
        print_epoch(console);
        hide_bar(console);
        describe(console, event);
    }
}

static void add_notice(Console *console, const NoticeEvent *notice)
{
    if (console->kind == CONSOLE_TEXT || !text_equal(notice->level, "info")) {
        const char *prefix = text_equal(notice->level, "warning") ? "warning: " : "";
        console_complain(console, path_format("%s%s", prefix, notice->text).text);
    }
}

void console_add(Console *console, const Event *event)
{
    if (event->kind == EVENT_PROGRESS) {
        show_bar(console, event->progress.share, event->progress.activity);
        console->next_bar_at = clock_now() + BAR_SECONDS;
        return;
    }
    if (console->kind == CONSOLE_JSON) {
        print_json(console, event);
    } else if (console->kind == CONSOLE_TEXT) {
        add_text(console, event);
    }
    if (event->kind == EVENT_NOTICE) {
        add_notice(console, &event->notice);
    }
    console->has_bar &= event->kind != EVENT_END;
}

void console_add_steps(Console *console, const StepTally *steps)
{
    if (console->kind == CONSOLE_JSON) {
        Event event = tally_event(steps);
        print_json(console, &event);
    }
    tally_add(&console->recent, steps);
    console->share_at_start =
        console->share_at_start < 0 ? steps->share_done : console->share_at_start;
}

void console_tick(Console *console, double now)
{
    const StepTally *recent = &console->recent;
    print_epoch_if_due(console, now);
    if (console->has_bar && recent->count > 0 && now >= console->next_bar_at) {
        double left = (now - console->started_at) * (1 - recent->share_done) /
                      (recent->share_done - console->share_at_start);
        Phrase text;
        double done = recent->tokens > 0 ? recent->tokens : (double)recent->samples;
        TEXT_FORMAT(text.text, "epoch %lld  loss %s  %s %s/s  %s left", (long long)recent->epoch,
                    text_measure(recent->loss_sum / (double)recent->count).text,
                    text_scaled(done / recent->seconds).text,
                    recent->tokens > 0 ? "tokens" : "samples", text_duration(ceil(left)).text);
        show_bar(console, recent->share_done, text.text);
        console->recent.count = 0;
        console->next_bar_at = now + BAR_SECONDS;
    }
    if (console->kind != CONSOLE_SILENT) {
        printer_flush(console->results);
        printer_flush(console->messages);
    }
}
