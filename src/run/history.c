#include "run/history.h"

#include "train/events.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>

enum {
    WARM_UP_STEPS = 2,

    RECENT_RANK_REPORTS = 10,
    RECENT_STEPS = 50,
    RECENT_PART = 20, /* of a short run */
};

#define LARGEST_STEP ((int64_t)1 << 53)
#define RECENT_SECONDS 1.0

History *history_new(void)
{
    History *history = NEW(History);
    latest_open(&history->latest);
    history->settings = settings_default();
    history->rewinds_to = -1;
    history->series[SERIES_SPEED].is_speed = true;
    return history;
}

void history_free(History *history)
{
    if (history) {
        latest_close(&history->latest);
        schema_free(&epoch_schema, history->best_epoch);
        event_list_free(&history->rank_reports);
        free(history);
    }
}

void history_log(History *history, LineLevel level, const char *format, ...)
{
    LogLine *line = &history->lines[history->line_count++ % HISTORY_LINES];
    line->step = history->step;
    line->level = level;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line->text, sizeof line->text, format, arguments);
    va_end(arguments);
}

const LogLine *history_line(const History *history, int64_t age)
{
    bool kept = age >= 0 && age < smaller(history->line_count, HISTORY_LINES);
    return kept ? &history->lines[(history->line_count - 1 - age) % HISTORY_LINES] : NULL;
}

static int64_t within_range(int64_t step)
{
    return clamped(step, 0, LARGEST_STEP);
}

static void add_value(History *history, SeriesKind kind, int64_t first, int64_t last, double value)
{
    series_add(&history->series[kind], (Span){first, last, value, value, value, false});
}

/* NULL if there is none. */
static Edit *measured_edit(History *history)
{
    int index = history->edit_count > 0 ? history->measured_edit - history->edits[0].number : -1;
    return index >= 0 ? &history->edits[index] : NULL;
}

/* On the steps that have come since, which ends its measurement. */
static void judge_edit(History *history)
{
    Edit *edit = measured_edit(history);
    if (edit && slices_can_tell(&history->before_edit) && slices_can_tell(&history->slices)) {
        Effects seen = effects_between(&history->before_edit, &history->slices);
        edit->effects =
            (Effects){seen.speed && edit->possible.speed, seen.loss && edit->possible.loss};
        edit->verdict = VERDICT_MEASURED;
    }
    history->measured_edit = 0;
}

static void measure(History *history, Stretch stretch)
{
    Edit *edit = measured_edit(history);
    bool is_first = edit && edit->after.steps == 0;
    stretch_add(&history->recent, is_first ? 0 : exp(-stretch.seconds / RECENT_SECONDS), stretch);
    slices_add(&history->slices, stretch);
    if (edit) {
        stretch_add(&edit->after, 1, stretch);
    }
    if (edit && slices_are_plenty(&history->slices)) {
        judge_edit(history);
    }
}

static void take_steps(History *history, const StepEvent *steps)
{
    int64_t last = within_range(steps->step);
    int64_t count = clamped(steps->count.value, 1, larger(last, 1));
    int64_t first = last - count + 1;
    double loss = steps->loss;
    double speed =
        steps->tokens_per_s.is_present ? steps->tokens_per_s.value : steps->samples_per_s;
    double seconds = (double)count * steps->step_ms / 1000;

    series_add(&history->series[SERIES_LOSS],
               (Span){first, last, loss, number_or_nan(steps->loss_min),
                      number_or_nan(steps->loss_max), false});
    add_value(history, SERIES_SPEED, first, last, speed);
    add_value(history, SERIES_RATE, first, last, steps->lr);
    add_value(history, SERIES_MEMORY, first, last, integer_or_nan(steps->memory_bytes));
    history->step = last;
    history->furthest_step = larger(history->furthest_step, last);

    if (isfinite(seconds * speed * loss)) {
        history->seconds += seconds;
        if (first >= history->warm_step) {
            measure(history,
                    (Stretch){(double)count, seconds, seconds * speed, (double)count * loss});
        }
    }
}

/* Counted in steps and not in seconds, of which one may hold a whole run. */
static double recent_loss(const History *history)
{
    return series_recent_mean(&history->series[SERIES_LOSS],
                              clamped(history->step / RECENT_PART, 1, RECENT_STEPS));
}

double history_loss(const History *history)
{
    const Latest *latest = &history->latest;
    bool closed_the_run = latest->has[EVENT_EPOCH] && latest->has[EVENT_END] &&
                          within_range(latest->epoch.step.value) == history->step;
    return closed_the_run ? latest->epoch.loss : recent_loss(history);
}

bool history_ended_early(const History *history)
{
    const Settings *settings = &history->settings;
    const Latest *latest = &history->latest;
    bool is_short = settings->steps > 0
                        ? history->step < settings->steps
                        : latest->epoch.epoch - latest->epoch.partial < settings->epochs;
    return text_equal(latest->end.reason, "finished") && settings->patience > 0 && is_short;
}

Phrase history_why_early(const History *history)
{
    Phrase why = {"no better validation loss"};
    if (history->best_epoch) {
        TEXT_APPEND(why.text, " since %s", scores_place(history->best_epoch).text);
    }
    TEXT_APPEND(why.text, " (patience %s)", text_count(history->settings.patience).text);
    return why;
}

Label history_epoch_name(const EpochEvent *epoch)
{
    return text_label("epoch %.30s%s", text_count(epoch->epoch).text,
                      epoch->partial ? " (partial)" : "");
}

/* For an `epoch` or a `validation`. */
static void take_scores(History *history, const Event *event)
{
    const EpochEvent *epoch = event_scores(event);
    bool ends_epoch = event->kind == EVENT_EPOCH;
    int64_t step = epoch->step.is_present ? within_range(epoch->step.value) : history->step;
    NamedScore score = epoch_headline(epoch);
    if (score.name && score.kind != history->score.kind) {
        history->series[SERIES_METRIC].count = 0; /* an older run, resumed, has more scores */
    }
    history->score = score.name ? score : history->score;
    history->is_by_label |= epoch->by_label;
    if (history->partial_step > 0) {
        series_retract(&history->series[SERIES_VALIDATION], history->partial_step);
        series_retract(&history->series[SERIES_METRIC], history->partial_step);
    }
    history->partial_step = ends_epoch && epoch->partial ? step : 0;
    add_value(history, SERIES_VALIDATION, step, step, number_or_nan(epoch->val_loss));
    add_value(history, SERIES_METRIC, step, step, score.value * history_score_scale(score));
    if (epoch->best) {
        schema_free(&epoch_schema, history->best_epoch);
        history->best_epoch = schema_clone(&epoch_schema, epoch);
    }
    history_log(history, LINE_PLAIN, "%s  %s",
                ends_epoch ? history_epoch_name(epoch).text : "validation",
                (ends_epoch ? epoch_summary : validation_summary)(epoch).text);
}

static Label value_label(const json_t *value)
{
    return json_is_real(value) ? text_label("%.6g", json_real_value(value))
                               : text_label("%.60s", setting_text_of_value(value).text);
}

/* Edits that come too close together to be told apart are measured as one. */
static void begin_measuring(History *history, Edit *edit)
{
    Edit *earlier = measured_edit(history);
    if (earlier && !slices_can_tell(&history->slices)) {
        earlier->verdict = VERDICT_LATER;
        edit->since = earlier->since;
        edit->before = earlier->before;
        edit->possible.speed |= earlier->possible.speed;
        edit->possible.loss |= earlier->possible.loss;
    } else {
        judge_edit(history);
        history->before_edit = history->slices;
    }
    history->slices = (Slices){0};
    history->measured_edit = edit->number;
    edit->verdict = VERDICT_AWAITED;
}

static void take_edit(History *history, const EditEvent *change)
{
    if (edit_is_pause(change)) {
        history_log(history, LINE_PLAIN, history->settings.paused ? "paused" : "resumed");
        return;
    }
    if (!setting_changes_run(change->key)) {
        history_log(history, LINE_PLAIN, "%s → %s", change->key,
                    text_shown(setting_text_of_value(change->value).text).text);
        return;
    }

    if (text_equal(change->key, "threads") || text_equal(change->key, "precision")) {
        latest_forget(&history->latest, EVENT_CEILINGS);
    }

    int number = history->edit_count ? history->edits[history->edit_count - 1].number + 1 : 1;
    if (history->edit_count == HISTORY_EDITS) {
        memmove(history->edits, history->edits + 1, --history->edit_count * sizeof(Edit));
    }
    Edit *edit = &history->edits[history->edit_count++];
    *edit = (Edit){.number = number,
                   .step = within_range(change->step),
                   .key = text_label("%.60s", change->key),
                   .previous = value_label(change->previous),
                   .value = value_label(change->value),
                   .before = history->recent,
                   .since = number,
                   .possible = effects_of_setting(change->key)};
    edit->before.loss = edit->before.steps * recent_loss(history);
    if (edit->possible.speed || edit->possible.loss) {
        begin_measuring(history, edit);
    }
    history->warm_step = edit->step + WARM_UP_STEPS;
    event_list_free(&history->rank_reports);
    history->rewinds_to = change->rewinds_to.is_present ? change->rewinds_to.value : -1;
    history_log(history, LINE_PLAIN, "%s %s → %s", edit->key.text, edit->previous.text,
                edit->value.text);
}

static void begin_afresh(History *history)
{
    judge_edit(history);
    history->slices = (Slices){0};
    history->warm_step = history->step + 1 + WARM_UP_STEPS;
    history->rewinds_to = -1;
    event_list_free(&history->rank_reports);
    latest_forget(&history->latest, EVENT_END);
    latest_forget(&history->latest, EVENT_DIVERGED);
}

static void take_start(History *history, const StartEvent *start)
{
    begin_afresh(history);
    history_log(history, LINE_PLAIN, "%s on %s: %s parameters, %s training samples, on %s",
                start->model, start->dataset, text_count(start->params).text,
                text_count(start->train_samples).text, start->circumstances.device_name);
    if (*text_or_empty(start->circumstances.why_no_gpu)) {
        history_log(history, LINE_PLAIN, "on the CPU: %s", start->circumstances.why_no_gpu);
    }
}

static void take_folds(History *history, const FoldsEvent *folds)
{
    for (int fold = 0; fold < folds->folds.count; fold++) {
        history_log(history, LINE_PLAIN, "%s", folds_line(folds, fold).text);
    }
    history_log(history, LINE_PLAIN, "%s", folds_summary(folds).text);
}

/* A rewind discards a later best checkpoint; a resume after a crash keeps it. */
static void forget_later_scores(History *history, bool is_rewind)
{
    Latest *latest = &history->latest;
    if (latest->epoch.step.value > history->step) {
        latest_forget(latest, EVENT_EPOCH);
    }
    if (latest->validation.step.value > history->step) {
        latest_forget(latest, EVENT_VALIDATION);
    }
    if (latest->sample.step > history->step) {
        latest_forget(latest, EVENT_SAMPLE);
    }
    if (latest->evaluation.step > history->step && (is_rewind || !latest->evaluation.best)) {
        latest_forget(latest, EVENT_EVALUATION);
    }
    if (is_rewind && history->best_epoch && history->best_epoch->step.value > history->step) {
        schema_free(&epoch_schema, history->best_epoch);
        history->best_epoch = NULL;
    }
}

static void take_branch(History *history, const BranchPoint *from, bool is_rewind)
{
    history->step = within_range(from->step);
    history->recent = (Stretch){0};
    for (int kind = 0; kind < SERIES_COUNT; kind++) {
        series_abandon_after(&history->series[kind], history->step);
    }
    for (int i = 0; i < history->edit_count; i++) {
        history->edits[i].abandoned |= history->edits[i].step > history->step;
    }
    forget_later_scores(history, is_rewind);
    begin_afresh(history);
    history_log(history, LINE_PLAIN, "%s step %s", is_rewind ? "rewound to" : "resumed from",
                text_count(history->step).text);
}

/* The last step that came is abandoned. The loss scale is unknown until the next. */
static void take_rewind(History *history, const RewindEvent *rewind)
{
    take_branch(history, &rewind->from, true);
    StepEvent *shown = &history->latest.step;
    const Span *rate = series_nearest(&history->series[SERIES_RATE], history->step);
    shown->step = history->step;
    shown->epoch = rewind->epoch.is_present ? rewind->epoch.value : shown->epoch;
    shown->progress = rewind->progress.is_present ? rewind->progress.value : shown->progress;
    shown->lr = rate ? rate->mean : history->settings.lr;
    shown->loss_scale = (OptionalNumber){0};
    shown->skipped_updates = (OptionalInteger){0};
}

static void take_notice(History *history, const NoticeEvent *notice)
{
    history_log(history,
                text_equal(notice->level, "error")     ? LINE_ERROR
                : text_equal(notice->level, "warning") ? LINE_WARNING
                                                       : LINE_PLAIN,
                "%s", notice->text);
}

static void take_checkpoint(History *history, const CheckpointEvent *checkpoint)
{
    history_log(history, LINE_PLAIN, "saved step %s as %s",
                text_count(within_range(checkpoint->step)).text, path_name(checkpoint->path));
}

static void take_end(History *history, const EndEvent *end)
{
    const char *text = text_or_empty(end->text);
    judge_edit(history);
    latest_forget(&history->latest, EVENT_DIVERGED);
    history_log(history, *text ? LINE_ERROR : LINE_PLAIN, "%s after %s steps%s%s", end->reason,
                text_count(history->step).text, *text ? ": " : "", text);
    if (*text_or_empty(end->unsaved)) {
        history_log(history, LINE_ERROR, "the last save failed: %s", end->unsaved);
    }
}

/* Returns false for a kind that is no part of a run's history. */
static bool take(History *history, const Event *event)
{
    switch (event->kind) {
    case EVENT_START:
        take_start(history, &event->start);
        return true;
    case EVENT_STEP:
        take_steps(history, &event->step);
        return true;
    case EVENT_EPOCH:
    case EVENT_VALIDATION:
        take_scores(history, event);
        return true;
    case EVENT_EDIT:
        take_edit(history, &event->edit);
        return true;
    case EVENT_CHECKPOINT:
        take_checkpoint(history, &event->checkpoint);
        return true;
    case EVENT_RESUME:
        take_branch(history, &event->resume.from, false);
        return true;
    case EVENT_REWIND:
        take_rewind(history, &event->rewind);
        return true;
    case EVENT_NOTICE:
        take_notice(history, &event->notice);
        return true;
    case EVENT_FOLDS:
        take_folds(history, &event->folds);
        return true;
    case EVENT_END:
        take_end(history, &event->end);
        return true;
    default:
        return false;
    }
}

static void keep_rank_report(History *history, const Event *report)
{
    if (history->rank_reports.count == RECENT_RANK_REPORTS) {
        event_list_remove(&history->rank_reports, 0);
    }
    event_list_add(&history->rank_reports, report);
}

void history_add(History *history, const Event *event)
{
    if (event->kind == EVENT_RANKS) {
        keep_rank_report(history, event);
    }
    settings_follow_event(&history->settings, event);
    if (take(history, event)) {
        latest_forget(&history->latest, EVENT_PROGRESS);
    }
    latest_put(&history->latest, event);
}

static double validation_seconds(const History *history)
{
    const EpochEvent *scores = latest_scores(&history->latest);
    return scores ? number_or_nan(scores->val_seconds) : NAN;
}

double history_validation_share(const History *history)
{
    const Latest *latest = &history->latest;
    double seconds = validation_seconds(history);
    double between = (double)history->settings.val_steps * latest->step.step_ms / 1000;
    double by_epochs = number_or_nan(latest->epoch.val_seconds) / latest->epoch.seconds;
    return between > 0 ? fmax(seconds / (seconds + between), by_epochs) : by_epochs;
}

double history_seconds_left(const History *history)
{
    const Settings *settings = &history->settings;
    const Latest *latest = &history->latest;
    double validation = fmax(validation_seconds(history), 0);
    double step_seconds = history->recent.seconds / history->recent.steps;
    double steps = (double)(settings->steps - history->step);
    double validations = 0;
    if (settings->steps == 0) {
        double epochs = (1 - latest->step.progress) * (double)settings->epochs;
        double sample_tokens =
            number_or_nan(latest->step.tokens_per_s) / latest->step.samples_per_s;
        double work =
            epochs * (double)latest->start.train_samples * (sample_tokens > 0 ? sample_tokens : 1);
        steps = work / stretch_speed(history->recent) / step_seconds;
        validations = ceil(epochs / (double)settings->val_every);
    } else {
        double epochs = steps * (double)settings->batch_size / (double)latest->start.train_samples;
        validations = fmin(epochs / (double)settings->val_every, steps);
    }
    if (settings->val_steps > 0) {
        validations += steps / (double)settings->val_steps;
    }
    return steps * step_seconds + validations * validation;
}
