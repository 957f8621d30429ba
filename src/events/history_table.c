/* The fields of the events in history_events.h. */
#include "events/tables.h"

static const Field circumstances_fields[] = {
    {"device", MEMBER(Circumstances, device), FIELD_TEXT},
    {"device_name", MEMBER(Circumstances, device_name), FIELD_TEXT},
    {"bus_id", MEMBER(Circumstances, bus_id), FIELD_OPTIONAL_TEXT},
    {"why_no_gpu", MEMBER(Circumstances, why_no_gpu), FIELD_OPTIONAL_TEXT},
    {"ranks", MEMBER(Circumstances, ranks), FIELD_INTEGER},
    {"mode", MEMBER(Circumstances, mode), FIELD_TEXT},
    {"precision", MEMBER(Circumstances, precision), FIELD_TEXT},
    {"settings", MEMBER(Circumstances, settings), FIELD_JSON},
    {"environment", MEMBER(Circumstances, environment), FIELD_JSON},
    {0},
};
static const Schema circumstances_schema = {NULL, sizeof(Circumstances), circumstances_fields};

static const Field start_fields[] = {
    {"format", MEMBER(StartEvent, format), FIELD_INTEGER},
    {"name", MEMBER(StartEvent, name), FIELD_TEXT},
    {"model", MEMBER(StartEvent, model), FIELD_TEXT},
    {"dataset", MEMBER(StartEvent, dataset), FIELD_TEXT},
    {"synthetic", MEMBER(StartEvent, synthetic), FIELD_FLAG},
    {"params", MEMBER(StartEvent, params), FIELD_INTEGER},
    {"train_samples", MEMBER(StartEvent, train_samples), FIELD_INTEGER},
    {"val_samples", MEMBER(StartEvent, val_samples), FIELD_INTEGER},
    {"context", MEMBER(StartEvent, context), FIELD_OPTIONAL_INTEGER},
    {"", MEMBER(StartEvent, basis), FIELD_MERGED, &score_basis_schema},
    {"run_dir", MEMBER(StartEvent, run_dir), FIELD_TEXT},
    {"", MEMBER(StartEvent, circumstances), FIELD_MERGED, &circumstances_schema},
    {0},
};
const Schema start_schema = {"start", sizeof(StartEvent), start_fields};

static const Field step_fields[] = {
    {"step", MEMBER(StepEvent, step), FIELD_INTEGER},
    {"epoch", MEMBER(StepEvent, epoch), FIELD_INTEGER},
    {"loss", MEMBER(StepEvent, loss), FIELD_NUMBER},
    {"lr", MEMBER(StepEvent, lr), FIELD_NUMBER},
    {"batch_size", MEMBER(StepEvent, batch_size), FIELD_INTEGER},
    {"step_ms", MEMBER(StepEvent, step_ms), FIELD_NUMBER},
    {"device_ms", MEMBER(StepEvent, device_ms), FIELD_NUMBER},
    {"samples_per_s", MEMBER(StepEvent, samples_per_s), FIELD_NUMBER},
    {"tokens_per_s", MEMBER(StepEvent, tokens_per_s), FIELD_OPTIONAL_NUMBER},
    {"memory_bytes", MEMBER(StepEvent, memory_bytes), FIELD_OPTIONAL_INTEGER},
    {"progress", MEMBER(StepEvent, progress), FIELD_NUMBER},
    {"loss_scale", MEMBER(StepEvent, loss_scale), FIELD_OPTIONAL_NUMBER},
    {"skipped_updates", MEMBER(StepEvent, skipped_updates), FIELD_OPTIONAL_INTEGER},
    {"count", MEMBER(StepEvent, count), FIELD_OPTIONAL_INTEGER},
    {"loss_min", MEMBER(StepEvent, loss_min), FIELD_OPTIONAL_NUMBER},
    {"loss_max", MEMBER(StepEvent, loss_max), FIELD_OPTIONAL_NUMBER},
    {0},
};
const Schema step_schema = {"step", sizeof(StepEvent), step_fields};

static const Field epoch_fields[] = {
    {"epoch", MEMBER(EpochEvent, epoch), FIELD_INTEGER},
    {"step", MEMBER(EpochEvent, step), FIELD_OPTIONAL_INTEGER},
    {"loss", MEMBER(EpochEvent, loss), FIELD_NUMBER},
    {"seconds", MEMBER(EpochEvent, seconds), FIELD_NUMBER},
    {"partial", MEMBER(EpochEvent, partial), FIELD_MARK},
    {"val_loss", MEMBER(EpochEvent, val_loss), FIELD_OPTIONAL_NUMBER},
    {"val_accuracy", MEMBER(EpochEvent, val_accuracy), FIELD_OPTIONAL_NUMBER},
    {"val_mae", MEMBER(EpochEvent, val_mae), FIELD_OPTIONAL_NUMBER},
    {"val_miou", MEMBER(EpochEvent, val_miou), FIELD_OPTIONAL_NUMBER},
    {"val_perplexity", MEMBER(EpochEvent, val_perplexity), FIELD_OPTIONAL_NUMBER},
    {"val_r2", MEMBER(EpochEvent, val_r2), FIELD_OPTIONAL_NUMBER},
    {"val_rmse", MEMBER(EpochEvent, val_rmse), FIELD_OPTIONAL_NUMBER},
    {"val_auc", MEMBER(EpochEvent, val_auc), FIELD_OPTIONAL_NUMBER},
    {"val_f1", MEMBER(EpochEvent, val_f1), FIELD_OPTIONAL_NUMBER},
    {"binary", MEMBER(EpochEvent, binary), FIELD_MARK},
    {"by_label", MEMBER(EpochEvent, by_label), FIELD_MARK},
    {"val_seconds", MEMBER(EpochEvent, val_seconds), FIELD_OPTIONAL_NUMBER},
    {"best", MEMBER(EpochEvent, best), FIELD_MARK},
    {0},
};
const Schema epoch_schema = {"epoch", sizeof(EpochEvent), epoch_fields};
const Schema validation_schema = {"validation", sizeof(EpochEvent), epoch_fields};

static const Field edit_fields[] = {
    {"step", MEMBER(EditEvent, step), FIELD_INTEGER},
    {"key", MEMBER(EditEvent, key), FIELD_TEXT},
    {"value", MEMBER(EditEvent, value), FIELD_JSON},
    {"previous", MEMBER(EditEvent, previous), FIELD_JSON},
    {"rewinds_to", MEMBER(EditEvent, rewinds_to), FIELD_OPTIONAL_INTEGER},
    {0},
};
const Schema edit_schema = {"edit", sizeof(EditEvent), edit_fields};

static const Field checkpoint_fields[] = {
    {"step", MEMBER(CheckpointEvent, step), FIELD_INTEGER},
    {"path", MEMBER(CheckpointEvent, path), FIELD_TEXT},
    {0},
};
const Schema checkpoint_schema = {"checkpoint", sizeof(CheckpointEvent), checkpoint_fields};

static const Field branch_point_fields[] = {
    {"step", MEMBER(BranchPoint, step), FIELD_INTEGER},
    {"branch", MEMBER(BranchPoint, branch), FIELD_INTEGER},
    {"edits", MEMBER(BranchPoint, edits), FIELD_INTEGER},
    {0},
};
static const Schema branch_point_schema = {NULL, sizeof(BranchPoint), branch_point_fields};

static const Field resume_fields[] = {
    {"", MEMBER(ResumeEvent, from), FIELD_MERGED, &branch_point_schema},
    {"path", MEMBER(ResumeEvent, path), FIELD_TEXT},
    {"", MEMBER(ResumeEvent, circumstances), FIELD_MERGED, &circumstances_schema},
    {0},
};
const Schema resume_schema = {"resume", sizeof(ResumeEvent), resume_fields};

static const Field rewind_fields[] = {
    {"", MEMBER(RewindEvent, from), FIELD_MERGED, &branch_point_schema},
    {"settings", MEMBER(RewindEvent, settings), FIELD_JSON},
    {"epoch", MEMBER(RewindEvent, epoch), FIELD_OPTIONAL_INTEGER},
    {"progress", MEMBER(RewindEvent, progress), FIELD_OPTIONAL_NUMBER},
    {0},
};
const Schema rewind_schema = {"rewind", sizeof(RewindEvent), rewind_fields};

static const Field notice_fields[] = {
    {"level", MEMBER(NoticeEvent, level), FIELD_TEXT},
    {"text", MEMBER(NoticeEvent, text), FIELD_TEXT},
    {"fallback", MEMBER(NoticeEvent, fallback), FIELD_MARK},
    {0},
};
const Schema notice_schema = {"notice", sizeof(NoticeEvent), notice_fields};

static const Field end_fields[] = {
    {"reason", MEMBER(EndEvent, reason), FIELD_TEXT},
    {"steps", MEMBER(EndEvent, steps), FIELD_INTEGER},
    {"text", MEMBER(EndEvent, text), FIELD_OPTIONAL_TEXT},
    {"bad_input", MEMBER(EndEvent, bad_input), FIELD_OPTIONAL_FLAG},
    {"unsaved", MEMBER(EndEvent, unsaved), FIELD_OPTIONAL_TEXT},
    {0},
};
const Schema end_schema = {"end", sizeof(EndEvent), end_fields};
