#include "train/events.h"

#include <string.h>

void tally_add(StepTally *tally, const StepTally *later)
{
    StepTally earlier = *tally;
    *tally = *later;
    if (earlier.count == 0) {
        return;
    }
    tally->count += earlier.count;
    tally->samples += earlier.samples;
    tally->tokens += earlier.tokens;
    tally->loss_sum += earlier.loss_sum;
    tally->loss_min = fmin(later->loss_min, earlier.loss_min);
    tally->loss_max = fmax(later->loss_max, earlier.loss_max);
    tally->seconds += earlier.seconds;
    tally->busy_seconds += earlier.busy_seconds;
}

Event tally_event(const StepTally *tally)
{
    double count = (double)tally->count;
    StepEvent step = {
        .step = tally->step,
        .epoch = tally->epoch,
        .loss = tally->loss_sum / count,
        .lr = tally->rate,
        .batch_size = tally->batch_size,
        .step_ms = 1000 * tally->seconds / count,
        .device_ms = 1000 * tally->busy_seconds / count,
        .samples_per_s = (double)tally->samples / tally->seconds,
        .memory_bytes = some_integer((int64_t)tally->device_bytes),
        .progress = tally->share_done,
    };
    if (tally->tokens > 0) {
        step.tokens_per_s = some_number(tally->tokens / tally->seconds);
    }
    if (tally->loss_scale > 0) {
        step.loss_scale = some_number(tally->loss_scale);
        step.skipped_updates = some_integer(tally->skipped_updates);
    }
    if (tally->count > 1) {
        step.count = some_integer(tally->count);
        step.loss_min = some_number(tally->loss_min);
        step.loss_max = some_number(tally->loss_max);
    }
    return (Event){EVENT_STEP, .step = step};
}

Phrase validation_summary(const EpochEvent *epoch)
{
    Phrase summary = {""};
    if (epoch->val_loss.is_present) {
        TEXT_APPEND(summary.text, "val_loss %s", text_measure(epoch->val_loss.value).text);
    }
    Scores scores = epoch_scores(epoch);
    for (ScoreKind kind = 0; kind < SCORE_KIND_COUNT; kind++) {
        NamedScore score = scores_get(&scores, kind);
        if (score.name && score_is_in_summary(&scores, kind)) {
            TEXT_APPEND(summary.text, "  val_%s %s%s", score.name, score_text(score).text,
                        kind == SCORE_ACCURACY && epoch->by_label ? " by label" : "");
        }
    }
    return summary;
}

Phrase epoch_summary(const EpochEvent *epoch)
{
    Phrase scores = validation_summary(epoch);
    Phrase summary;
    TEXT_FORMAT(summary.text, "loss %s%s%s", text_measure(epoch->loss).text,
                *scores.text ? "  " : "", scores.text);
    return summary;
}

Label scores_place(const EpochEvent *scores)
{
    return scores->partial ? text_label("step %.30s", text_count(scores->step.value).text)
                           : text_label("epoch %lld", (long long)scores->epoch);
}

Label devices_label(const char *device, int64_t ranks)
{
    int kind_length = (int)strcspn(device, ":");
    return ranks > 1 ? text_label("%lld ranks on %.*s", (long long)ranks, kind_length, device)
                     : text_label("%s", device);
}

bool scores_replace(const Event *later, const Event *waiting)
{
    return !waiting || waiting->kind == EVENT_VALIDATION || later->kind == EVENT_EPOCH;
}

bool setting_changes_run(const char *name)
{
    return !text_equal(name, "paused") && !text_equal(name, "sample_prompt");
}

bool edit_is_pause(const EditEvent *edit)
{
    return text_equal(edit->key, "paused");
}

static const json_t *all_settings_in(const Event *event)
{
    switch (event->kind) {
    case EVENT_START:
        return event->start.circumstances.settings;
    case EVENT_RESUME:
        return event->resume.circumstances.settings;
    case EVENT_REWIND:
        return event->rewind.settings;
    default:
        return NULL;
    }
}

void settings_follow_event(Settings *settings, const Event *event)
{
    Error ignored;
    const Setting *edited = event->kind == EVENT_EDIT ? setting_find(event->edit.key, NULL) : NULL;
    if (edited) {
        settings_restore(settings, edited, setting_text_of_value(event->edit.value).text, &ignored);
    } else if (all_settings_in(event)) {
        settings_from_json(settings, all_settings_in(event), &ignored);
    }
}
