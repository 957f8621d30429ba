/* Every event's fields, in the order that they are written. A new field is a member of its struct
 * and a line here. Names are released, so they never change. */
#include "events/event.h"

const char *const phase_names[PHASE_COUNT] = {"data", "forward", "backward", "optimizer"};

/* ---- History ---- */

static const Field circumstances_fields[] = {
    {"device", MEMBER(Circumstances, device), FIELD_TEXT},
    {"device_name", MEMBER(Circumstances, device_name), FIELD_TEXT},
    {"bus_id", MEMBER(Circumstances, bus_id), FIELD_OPTIONAL_TEXT},
    {"why_no_gpu", MEMBER(Circumstances, why_no_gpu), FIELD_OPTIONAL_TEXT},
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
    {"run_dir", MEMBER(StartEvent, run_dir), FIELD_TEXT},
    {"", MEMBER(StartEvent, circumstances), FIELD_MERGED, &circumstances_schema},
    {0},
};
static const Schema start_schema = {"start", sizeof(StartEvent), start_fields};

static const Field step_fields[] = {
    {"step", MEMBER(StepEvent, step), FIELD_INTEGER},
    {"epoch", MEMBER(StepEvent, epoch), FIELD_INTEGER},
    {"loss", MEMBER(StepEvent, loss), FIELD_NUMBER},
    {"lr", MEMBER(StepEvent, lr), FIELD_NUMBER},
    {"batch_size", MEMBER(StepEvent, batch_size), FIELD_INTEGER},
    {"step_ms", MEMBER(StepEvent, step_ms), FIELD_NUMBER},
    {"device_ms", MEMBER(StepEvent, device_ms), FIELD_NUMBER},
    {"samples_per_s", MEMBER(StepEvent, samples_per_s), FIELD_NUMBER},
    {"memory_bytes", MEMBER(StepEvent, memory_bytes), FIELD_OPTIONAL_INTEGER},
    {"progress", MEMBER(StepEvent, progress), FIELD_NUMBER},
    {"count", MEMBER(StepEvent, count), FIELD_OPTIONAL_INTEGER},
    {"loss_min", MEMBER(StepEvent, loss_min), FIELD_OPTIONAL_NUMBER},
    {"loss_max", MEMBER(StepEvent, loss_max), FIELD_OPTIONAL_NUMBER},
    {0},
};
static const Schema step_schema = {"step", sizeof(StepEvent), step_fields};

static const Field epoch_fields[] = {
    {"epoch", MEMBER(EpochEvent, epoch), FIELD_INTEGER},
    {"step", MEMBER(EpochEvent, step), FIELD_OPTIONAL_INTEGER},
    {"loss", MEMBER(EpochEvent, loss), FIELD_NUMBER},
    {"seconds", MEMBER(EpochEvent, seconds), FIELD_NUMBER},
    {"partial", MEMBER(EpochEvent, partial), FIELD_MARK},
    {"val_loss", MEMBER(EpochEvent, val_loss), FIELD_OPTIONAL_NUMBER},
    {"val_accuracy", MEMBER(EpochEvent, val_accuracy), FIELD_OPTIONAL_NUMBER},
    {"val_mae", MEMBER(EpochEvent, val_mae), FIELD_OPTIONAL_NUMBER},
    {"by_label", MEMBER(EpochEvent, by_label), FIELD_MARK},
    {"val_seconds", MEMBER(EpochEvent, val_seconds), FIELD_OPTIONAL_NUMBER},
    {"best", MEMBER(EpochEvent, best), FIELD_MARK},
    {0},
};
const Schema epoch_schema = {"epoch", sizeof(EpochEvent), epoch_fields};

static const Field edit_fields[] = {
    {"step", MEMBER(EditEvent, step), FIELD_INTEGER},
    {"key", MEMBER(EditEvent, key), FIELD_TEXT},
    {"value", MEMBER(EditEvent, value), FIELD_JSON},
    {"previous", MEMBER(EditEvent, previous), FIELD_JSON},
    {"rewinds_to", MEMBER(EditEvent, rewinds_to), FIELD_OPTIONAL_INTEGER},
    {0},
};
static const Schema edit_schema = {"edit", sizeof(EditEvent), edit_fields};

static const Field checkpoint_fields[] = {
    {"step", MEMBER(CheckpointEvent, step), FIELD_INTEGER},
    {"path", MEMBER(CheckpointEvent, path), FIELD_TEXT},
    {0},
};
static const Schema checkpoint_schema = {"checkpoint", sizeof(CheckpointEvent), checkpoint_fields};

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
static const Schema resume_schema = {"resume", sizeof(ResumeEvent), resume_fields};

static const Field rewind_fields[] = {
    {"", MEMBER(RewindEvent, from), FIELD_MERGED, &branch_point_schema},
    {"settings", MEMBER(RewindEvent, settings), FIELD_JSON},
    {0},
};
static const Schema rewind_schema = {"rewind", sizeof(RewindEvent), rewind_fields};

static const Field notice_fields[] = {
    {"level", MEMBER(NoticeEvent, level), FIELD_TEXT},
    {"text", MEMBER(NoticeEvent, text), FIELD_TEXT},
    {"fallback", MEMBER(NoticeEvent, fallback), FIELD_MARK},
    {0},
};
static const Schema notice_schema = {"notice", sizeof(NoticeEvent), notice_fields};

static const Field end_fields[] = {
    {"reason", MEMBER(EndEvent, reason), FIELD_TEXT},
    {"steps", MEMBER(EndEvent, steps), FIELD_INTEGER},
    {"text", MEMBER(EndEvent, text), FIELD_OPTIONAL_TEXT},
    {"bad_input", MEMBER(EndEvent, bad_input), FIELD_OPTIONAL_FLAG},
    {"unsaved", MEMBER(EndEvent, unsaved), FIELD_OPTIONAL_TEXT},
    {0},
};
static const Schema end_schema = {"end", sizeof(EndEvent), end_fields};

/* ---- Views ---- */

static const Field tuned_fields[] = {
    {"seconds", MEMBER(TunedEvent, seconds), FIELD_NUMBER},
    {0},
};
static const Schema tuned_schema = {"tuned", sizeof(TunedEvent), tuned_fields};

static const Field verified_fields[] = {
    {"seconds", MEMBER(VerifiedEvent, seconds), FIELD_NUMBER},
    {"ops", MEMBER(VerifiedEvent, ops), FIELD_INTEGER},
    {0},
};
static const Schema verified_schema = {"verified", sizeof(VerifiedEvent), verified_fields};

static const Field memory_fields[] = {
    {"weights", MEMBER(MemoryEvent, weights), FIELD_INTEGER},
    {"optimizer", MEMBER(MemoryEvent, optimizer), FIELD_INTEGER},
    {"activations", MEMBER(MemoryEvent, activations), FIELD_INTEGER},
    {"workspace", MEMBER(MemoryEvent, workspace), FIELD_INTEGER},
    {"data", MEMBER(MemoryEvent, data), FIELD_INTEGER},
    {0},
};
static const Schema memory_schema = {"memory", sizeof(MemoryEvent), memory_fields};

static const Field graph_fields[] = {
    {"fell_back", MEMBER(GraphEvent, fell_back), FIELD_FLAG},
    {0},
};
static const Schema graph_schema = {"graph", sizeof(GraphEvent), graph_fields};

static const Field gpu_fields[] = {
    {"utilisation", MEMBER(GpuEvent, utilisation), FIELD_OPTIONAL_NUMBER},
    {"used_bytes", MEMBER(GpuEvent, used_bytes), FIELD_OPTIONAL_INTEGER},
    {"total_bytes", MEMBER(GpuEvent, total_bytes), FIELD_OPTIONAL_INTEGER},
    {"celsius", MEMBER(GpuEvent, celsius), FIELD_OPTIONAL_INTEGER},
    {"watts", MEMBER(GpuEvent, watts), FIELD_OPTIONAL_NUMBER},
    {"watts_limit", MEMBER(GpuEvent, watts_limit), FIELD_OPTIONAL_NUMBER},
    {"megahertz", MEMBER(GpuEvent, megahertz), FIELD_OPTIONAL_INTEGER},
    {"megahertz_limit", MEMBER(GpuEvent, megahertz_limit), FIELD_OPTIONAL_INTEGER},
    {"throttled_by", MEMBER(GpuEvent, throttled_by), FIELD_OPTIONAL_LIST, &text_item_schema},
    {"other_processes", MEMBER(GpuEvent, other_processes), FIELD_OPTIONAL_INTEGER},
    {0},
};
static const Schema gpu_schema = {"gpu", sizeof(GpuEvent), gpu_fields};

static const Field diverged_fields[] = {
    {"step", MEMBER(DivergedEvent, step), FIELD_INTEGER},
    {"rewinds_to", MEMBER(DivergedEvent, rewinds_to), FIELD_INTEGER},
    {0},
};
static const Schema diverged_schema = {"diverged", sizeof(DivergedEvent), diverged_fields};

static const Field layer_summary_fields[] = {
    {"name", MEMBER(LayerSummary, name), FIELD_TEXT},
    {"type", MEMBER(LayerSummary, type), FIELD_TEXT},
    {"shape", MEMBER(LayerSummary, shape), FIELD_TEXT},
    {"params", MEMBER(LayerSummary, params), FIELD_INTEGER},
    {"flops", MEMBER(LayerSummary, flops), FIELD_NUMBER},
    {"frozen", MEMBER(LayerSummary, frozen), FIELD_FLAG},
    {"weight_norm", MEMBER(LayerSummary, weight_norm), FIELD_OPTIONAL_NUMBER},
    {"gradient_norm", MEMBER(LayerSummary, gradient_norm), FIELD_OPTIONAL_NUMBER},
    {"dead", MEMBER(LayerSummary, dead), FIELD_OPTIONAL_NUMBER},
    {0},
};
static const Schema layer_summary_schema = {NULL, sizeof(LayerSummary), layer_summary_fields};

static const Field layers_fields[] = {
    {"step", MEMBER(LayersEvent, step), FIELD_OPTIONAL_INTEGER},
    {"samples", MEMBER(LayersEvent, samples), FIELD_OPTIONAL_INTEGER},
    {"layers", MEMBER(LayersEvent, layers), FIELD_LIST, &layer_summary_schema},
    {0},
};
static const Schema layers_schema = {"layers", sizeof(LayersEvent), layers_fields};

static const Field class_score_fields[] = {
    {"name", MEMBER(ClassScore, name), FIELD_TEXT},
    {"samples", MEMBER(ClassScore, samples), FIELD_INTEGER},
    {"right", MEMBER(ClassScore, right), FIELD_INTEGER},
    {"predicted_as", MEMBER(ClassScore, predicted_as), FIELD_LIST, &integer_item_schema},
    {0},
};
static const Schema class_score_schema = {NULL, sizeof(ClassScore), class_score_fields};

static const Field label_score_fields[] = {
    {"cases", MEMBER(LabelScore, cases), FIELD_INTEGER},
    {"right", MEMBER(LabelScore, right), FIELD_INTEGER},
    {"positives", MEMBER(LabelScore, positives), FIELD_INTEGER},
    {"predicted", MEMBER(LabelScore, predicted), FIELD_INTEGER},
    {"found", MEMBER(LabelScore, found), FIELD_INTEGER},
    {0},
};
static const Schema label_score_schema = {NULL, sizeof(LabelScore), label_score_fields};

static const Field mistake_fields[] = {
    {"height", MEMBER(Mistake, height), FIELD_INTEGER},
    {"width", MEMBER(Mistake, width), FIELD_INTEGER},
    {"pixels", MEMBER(Mistake, pixels), FIELD_TEXT},
    {"label", MEMBER(Mistake, label), FIELD_TEXT},
    {"predicted", MEMBER(Mistake, predicted), FIELD_TEXT},
    {0},
};
static const Schema mistake_schema = {NULL, sizeof(Mistake), mistake_fields};

static const Field error_spread_fields[] = {
    {"histogram", MEMBER(ErrorSpread, histogram), FIELD_LIST, &integer_item_schema},
    {"reach", MEMBER(ErrorSpread, reach), FIELD_NUMBER},
    {"bias", MEMBER(ErrorSpread, bias), FIELD_NUMBER},
    {"rms", MEMBER(ErrorSpread, rms), FIELD_NUMBER},
    {"median", MEMBER(ErrorSpread, median), FIELD_NUMBER},
    {"p90", MEMBER(ErrorSpread, p90), FIELD_NUMBER},
    {"worst", MEMBER(ErrorSpread, worst), FIELD_NUMBER},
    {0},
};
static const Schema error_spread_schema = {NULL, sizeof(ErrorSpread), error_spread_fields};

static const Field evaluation_fields[] = {
    {"step", MEMBER(EvaluationEvent, step), FIELD_INTEGER},
    {"samples", MEMBER(EvaluationEvent, samples), FIELD_INTEGER},
    {"classes", MEMBER(EvaluationEvent, classes), FIELD_OPTIONAL_LIST, &class_score_schema},
    {"mistakes", MEMBER(EvaluationEvent, mistakes), FIELD_OPTIONAL_LIST, &mistake_schema},
    {"accuracy", MEMBER(EvaluationEvent, accuracy), FIELD_OPTIONAL_NUMBER},
    {"all_right", MEMBER(EvaluationEvent, all_right), FIELD_OPTIONAL_INTEGER},
    {"labels", MEMBER(EvaluationEvent, labels), FIELD_OPTIONAL_LIST, &label_score_schema},
    {"errors", MEMBER(EvaluationEvent, errors), FIELD_OPTIONAL_OBJECT, &error_spread_schema},
    {"epoch", MEMBER(EvaluationEvent, epoch), FIELD_INTEGER},
    {"best", MEMBER(EvaluationEvent, best), FIELD_FLAG},
    {0},
};
static const Schema evaluation_schema = {"evaluation", sizeof(EvaluationEvent), evaluation_fields};

static const Field phase_times_fields[] = {
    {"data", MEMBER(PhaseTimes, ms[PHASE_DATA]), FIELD_NUMBER},
    {"forward", MEMBER(PhaseTimes, ms[PHASE_FORWARD]), FIELD_NUMBER},
    {"backward", MEMBER(PhaseTimes, ms[PHASE_BACKWARD]), FIELD_NUMBER},
    {"optimizer", MEMBER(PhaseTimes, ms[PHASE_OPTIMIZER]), FIELD_NUMBER},
    {0},
};
static const Schema phase_times_schema = {NULL, sizeof(PhaseTimes), phase_times_fields};

static const Field names_by_pass_fields[] = {
    {"forward", MEMBER(NamesByPass, forward), FIELD_OPTIONAL_TEXT},
    {"backward", MEMBER(NamesByPass, backward), FIELD_OPTIONAL_TEXT},
    {"weights", MEMBER(NamesByPass, weights), FIELD_OPTIONAL_TEXT},
    {0},
};
const Schema names_by_pass_schema = {NULL, sizeof(NamesByPass), names_by_pass_fields};

static const Field layer_profile_fields[] = {
    {"name", MEMBER(LayerProfile, name), FIELD_TEXT},
    {"type", MEMBER(LayerProfile, type), FIELD_TEXT},
    {"ms", MEMBER(LayerProfile, ms), FIELD_NUMBER},
    {"forward_ms", MEMBER(LayerProfile, forward_ms), FIELD_NUMBER},
    {"backward_ms", MEMBER(LayerProfile, backward_ms), FIELD_NUMBER},
    {"flops", MEMBER(LayerProfile, flops), FIELD_NUMBER},
    {"bytes", MEMBER(LayerProfile, bytes), FIELD_NUMBER},
    {"workspace_bytes", MEMBER(LayerProfile, workspace_bytes), FIELD_INTEGER},
    {"tensor_cores", MEMBER(LayerProfile, tensor_cores), FIELD_FLAG},
    {"deterministic", MEMBER(LayerProfile, deterministic), FIELD_FLAG},
    {"algorithms", MEMBER(LayerProfile, algorithms), FIELD_OBJECT, &names_by_pass_schema},
    {"engines", MEMBER(LayerProfile, engines), FIELD_OBJECT, &names_by_pass_schema},
    {0},
};
static const Schema layer_profile_schema = {NULL, sizeof(LayerProfile), layer_profile_fields};

static const Field profile_fields[] = {
    {"step_ms", MEMBER(ProfileEvent, step_ms), FIELD_NUMBER},
    {"device_ms", MEMBER(ProfileEvent, device_ms), FIELD_NUMBER},
    {"batch_size", MEMBER(ProfileEvent, batch_size), FIELD_INTEGER},
    {"sampled_steps", MEMBER(ProfileEvent, sampled_steps), FIELD_INTEGER},
    {"phases", MEMBER(ProfileEvent, phases), FIELD_OBJECT, &phase_times_schema},
    {"layers", MEMBER(ProfileEvent, layers), FIELD_LIST, &layer_profile_schema},
    {"bound", MEMBER(ProfileEvent, bound), FIELD_OPTIONAL_TEXT},
    {"evidence", MEMBER(ProfileEvent, evidence), FIELD_OPTIONAL_TEXT},
    {"validation_share", MEMBER(ProfileEvent, validation_share), FIELD_OPTIONAL_NUMBER},
    {"ceiling_flops_per_s", MEMBER(ProfileEvent, ceiling_flops_per_s), FIELD_OPTIONAL_NUMBER},
    {"ceiling_bytes_per_s", MEMBER(ProfileEvent, ceiling_bytes_per_s), FIELD_OPTIONAL_NUMBER},
    {0},
};
const Schema profile_schema = {"profile", sizeof(ProfileEvent), profile_fields};

static const Field ceilings_fields[] = {
    {"flops_per_s", MEMBER(CeilingsEvent, flops_per_s), FIELD_NUMBER},
    {"bytes_per_s", MEMBER(CeilingsEvent, bytes_per_s), FIELD_NUMBER},
    {0},
};
static const Schema ceilings_schema = {"ceilings", sizeof(CeilingsEvent), ceilings_fields};

static const Field advice_fields[] = {
    {"key", MEMBER(AdviceEvent, key), FIELD_TEXT},
    {"value", MEMBER(AdviceEvent, value), FIELD_JSON},
    {"speedup", MEMBER(AdviceEvent, speedup), FIELD_NUMBER},
    {"speedup_low", MEMBER(AdviceEvent, speedup_low), FIELD_NUMBER},
    {"speedup_high", MEMBER(AdviceEvent, speedup_high), FIELD_NUMBER},
    {"gain", MEMBER(AdviceEvent, gain), FIELD_FLAG},
    {"changes_numbers", MEMBER(AdviceEvent, changes_numbers), FIELD_FLAG},
    {"one_off_seconds", MEMBER(AdviceEvent, one_off_seconds), FIELD_NUMBER},
    {"repaid_after_steps", MEMBER(AdviceEvent, repaid_after_steps), FIELD_OPTIONAL_INTEGER},
    {0},
};
static const Schema advice_schema = {"advice", sizeof(AdviceEvent), advice_fields};
static const Schema trial_schema = {"trial", sizeof(AdviceEvent), advice_fields};

static const Field epoch_estimate_fields[] = {
    {"seconds", MEMBER(EpochEstimate, seconds), FIELD_NUMBER},
    {"val_seconds", MEMBER(EpochEstimate, val_seconds), FIELD_NUMBER},
    {0},
};
static const Schema epoch_estimate_schema = {NULL, sizeof(EpochEstimate), epoch_estimate_fields};

static const Field doctor_fields[] = {
    {"advice", MEMBER(DoctorEvent, advice), FIELD_LIST, &advice_schema},
    {"notes", MEMBER(DoctorEvent, notes), FIELD_LIST, &text_item_schema},
    {"epoch", MEMBER(DoctorEvent, epoch), FIELD_OBJECT, &epoch_estimate_schema},
    {"rounds", MEMBER(DoctorEvent, rounds), FIELD_INTEGER},
    {0},
};
static const Schema doctor_schema = {"doctor", sizeof(DoctorEvent), doctor_fields};

static const Field batch_point_fields[] = {
    {"batch_size", MEMBER(BatchPoint, batch_size), FIELD_INTEGER},
    {"samples_per_s", MEMBER(BatchPoint, samples_per_s), FIELD_NUMBER},
    {"memory_bytes", MEMBER(BatchPoint, memory_bytes), FIELD_INTEGER},
    {0},
};
static const Schema batch_point_schema = {NULL, sizeof(BatchPoint), batch_point_fields};

static const Field batch_sweep_fields[] = {
    {"points", MEMBER(BatchSweepEvent, points), FIELD_LIST, &batch_point_schema},
    {"note", MEMBER(BatchSweepEvent, note), FIELD_TEXT},
    {0},
};
static const Schema batch_sweep_schema = {"batch_sweep", sizeof(BatchSweepEvent),
                                          batch_sweep_fields};

static const Field rate_point_fields[] = {
    {"lr", MEMBER(RatePoint, lr), FIELD_NUMBER},
    {"loss", MEMBER(RatePoint, loss), FIELD_NUMBER},
    {0},
};
static const Schema rate_point_schema = {NULL, sizeof(RatePoint), rate_point_fields};

static const Field lr_sweep_fields[] = {
    {"points", MEMBER(RateSweepEvent, points), FIELD_LIST, &rate_point_schema},
    {"suggestion", MEMBER(RateSweepEvent, suggestion), FIELD_OPTIONAL_NUMBER},
    {0},
};
static const Schema lr_sweep_schema = {"lr_sweep", sizeof(RateSweepEvent), lr_sweep_fields};

/* ---- Passing events ---- */

static const Field progress_fields[] = {
    {"activity", MEMBER(ProgressEvent, activity), FIELD_TEXT},
    {"share", MEMBER(ProgressEvent, share), FIELD_NUMBER},
    {0},
};
static const Schema progress_schema = {"progress", sizeof(ProgressEvent), progress_fields};

static const Field trace_fields[] = {
    {"trace", MEMBER(TraceEvent, trace), FIELD_JSON},
    {0},
};
static const Schema trace_schema = {"trace", sizeof(TraceEvent), trace_fields};

static const Field request_fields[] = {
    {"command", MEMBER(Request, command), FIELD_TEXT},
    {"key", MEMBER(Request, key), FIELD_OPTIONAL_TEXT},
    {"value", MEMBER(Request, value), FIELD_OPTIONAL_TEXT},
    {0},
};
const Schema request_schema = {NULL, sizeof(Request), request_fields};

static const Field hello_fields[] = {
    {"run_dir", MEMBER(HelloEvent, run_dir), FIELD_TEXT},
    {"log_bytes", MEMBER(HelloEvent, log_bytes), FIELD_INTEGER},
    {"has_no_terminal", MEMBER(HelloEvent, has_no_terminal), FIELD_FLAG},
    {0},
};
static const Schema hello_schema = {"hello", sizeof(HelloEvent), hello_fields};

static const Field reply_fields[] = {
    {"request", MEMBER(ReplyEvent, request), FIELD_OPTIONAL_INTEGER},
    {"ok", MEMBER(ReplyEvent, ok), FIELD_FLAG},
    {"text", MEMBER(ReplyEvent, text), FIELD_TEXT},
    {"ends_run", MEMBER(ReplyEvent, ends_run), FIELD_MARK},
    {0},
};
static const Schema reply_schema = {"reply", sizeof(ReplyEvent), reply_fields};

static const Field gpus_fields[] = {
    {"names", MEMBER(GpusEvent, names), FIELD_LIST, &text_item_schema},
    {"why_none", MEMBER(GpusEvent, why_none), FIELD_TEXT},
    {0},
};
static const Schema gpus_schema = {"gpus", sizeof(GpusEvent), gpus_fields};

static const Field found_fields[] = {
    {"is_model", MEMBER(FoundEvent, is_model), FIELD_FLAG},
    {"name", MEMBER(FoundEvent, name), FIELD_JSON},
    {"description", MEMBER(FoundEvent, description), FIELD_TEXT},
    {0},
};
static const Schema found_schema = {"found", sizeof(FoundEvent), found_fields};

static const Field outline_fields[] = {
    {"problem", MEMBER(OutlineEvent, problem), FIELD_TEXT},
    {"reason", MEMBER(OutlineEvent, reason), FIELD_TEXT},
    {"not_fetched", MEMBER(OutlineEvent, not_fetched), FIELD_FLAG},
    {"input", MEMBER(OutlineEvent, input), FIELD_TEXT},
    {"target", MEMBER(OutlineEvent, target), FIELD_TEXT},
    {"classes", MEMBER(OutlineEvent, classes), FIELD_INTEGER},
    {"train_samples", MEMBER(OutlineEvent, train_samples), FIELD_INTEGER},
    {"val_samples", MEMBER(OutlineEvent, val_samples), FIELD_INTEGER},
    {"params", MEMBER(OutlineEvent, params), FIELD_INTEGER},
    {"flops", MEMBER(OutlineEvent, flops), FIELD_NUMBER},
    {"memory_bytes", MEMBER(OutlineEvent, memory_bytes), FIELD_NUMBER},
    {"report", MEMBER(OutlineEvent, report), FIELD_LIST, &text_item_schema},
    {"model", MEMBER(OutlineEvent, model), FIELD_INTEGER},
    {"dataset", MEMBER(OutlineEvent, dataset), FIELD_INTEGER},
    {"question", MEMBER(OutlineEvent, question), FIELD_INTEGER},
    {0},
};
static const Schema outline_schema = {"outline", sizeof(OutlineEvent), outline_fields};

/* ---- Results ---- */

static const Field eval_fields[] = {
    {"dataset", MEMBER(EvalEvent, dataset), FIELD_TEXT},
    {"part", MEMBER(EvalEvent, part), FIELD_TEXT},
    {"samples", MEMBER(EvalEvent, samples), FIELD_INTEGER},
    {"step", MEMBER(EvalEvent, step), FIELD_INTEGER},
    {"loss", MEMBER(EvalEvent, loss), FIELD_NUMBER},
    {"accuracy", MEMBER(EvalEvent, accuracy), FIELD_OPTIONAL_NUMBER},
    {"mae", MEMBER(EvalEvent, mae), FIELD_OPTIONAL_NUMBER},
    {"classes", MEMBER(EvalEvent, classes), FIELD_OPTIONAL_LIST, &class_score_schema},
    {"labels", MEMBER(EvalEvent, labels), FIELD_OPTIONAL_LIST, &label_score_schema},
    {"all_right", MEMBER(EvalEvent, all_right), FIELD_OPTIONAL_INTEGER},
    {"by_label", MEMBER(EvalEvent, by_label), FIELD_MARK},
    {0},
};
static const Schema eval_schema = {"eval", sizeof(EvalEvent), eval_fields};

static const Field bench_fields[] = {
    {"model", MEMBER(BenchEvent, model), FIELD_TEXT},
    {"dataset", MEMBER(BenchEvent, dataset), FIELD_TEXT},
    {"device", MEMBER(BenchEvent, device), FIELD_TEXT},
    {"mode", MEMBER(BenchEvent, mode), FIELD_TEXT},
    {"precision", MEMBER(BenchEvent, precision), FIELD_TEXT},
    {"batch_size", MEMBER(BenchEvent, batch_size), FIELD_INTEGER},
    {"step_ms", MEMBER(BenchEvent, step_ms), FIELD_NUMBER},
    {"step_ms_p10", MEMBER(BenchEvent, step_ms_p10), FIELD_NUMBER},
    {"step_ms_p90", MEMBER(BenchEvent, step_ms_p90), FIELD_NUMBER},
    {"samples_per_s", MEMBER(BenchEvent, samples_per_s), FIELD_NUMBER},
    {"flops_per_s", MEMBER(BenchEvent, flops_per_s), FIELD_NUMBER},
    {"memory_bytes", MEMBER(BenchEvent, memory_bytes), FIELD_INTEGER},
    {"data_bytes", MEMBER(BenchEvent, data_bytes), FIELD_INTEGER},
    {"one_off_seconds", MEMBER(BenchEvent, one_off_seconds), FIELD_NUMBER},
    {"steps", MEMBER(BenchEvent, steps), FIELD_INTEGER},
    {"ceiling_flops_per_s", MEMBER(BenchEvent, ceiling_flops_per_s), FIELD_OPTIONAL_NUMBER},
    {"settings", MEMBER(BenchEvent, settings), FIELD_JSON},
    {"environment", MEMBER(BenchEvent, environment), FIELD_JSON},
    {"profile", MEMBER(BenchEvent, profile), FIELD_OPTIONAL_OBJECT, &profile_schema},
    {0},
};
const Schema bench_schema = {"bench", sizeof(BenchEvent), bench_fields};

static const Field selftest_fields[] = {
    {"case", MEMBER(SelftestEvent, name), FIELD_TEXT},
    {"device", MEMBER(SelftestEvent, device), FIELD_TEXT},
    {"mode", MEMBER(SelftestEvent, mode), FIELD_TEXT},
    {"precision", MEMBER(SelftestEvent, precision), FIELD_TEXT},
    {"passed", MEMBER(SelftestEvent, passed), FIELD_FLAG},
    {"error", MEMBER(SelftestEvent, error), FIELD_NUMBER},
    {"tolerance", MEMBER(SelftestEvent, tolerance), FIELD_NUMBER},
    {"subject", MEMBER(SelftestEvent, subject), FIELD_TEXT},
    {0},
};
static const Schema selftest_schema = {"selftest", sizeof(SelftestEvent), selftest_fields};

static const Field run_fields[] = {
    {"name", MEMBER(RunEvent, name), FIELD_TEXT},
    {"state", MEMBER(RunEvent, state), FIELD_TEXT},
    {"model", MEMBER(RunEvent, model), FIELD_TEXT},
    {"dataset", MEMBER(RunEvent, dataset), FIELD_TEXT},
    {"steps", MEMBER(RunEvent, steps), FIELD_INTEGER},
    {"host", MEMBER(RunEvent, host), FIELD_TEXT},
    {"run_dir", MEMBER(RunEvent, run_dir), FIELD_TEXT},
    {"pid", MEMBER(RunEvent, pid), FIELD_OPTIONAL_INTEGER},
    {"last_epoch", MEMBER(RunEvent, last_epoch), FIELD_OPTIONAL_OBJECT, &epoch_schema},
    {"kept_epoch", MEMBER(RunEvent, kept_epoch), FIELD_OPTIONAL_OBJECT, &epoch_schema},
    {"saved_step", MEMBER(RunEvent, saved_step), FIELD_OPTIONAL_INTEGER},
    {"text", MEMBER(RunEvent, text), FIELD_OPTIONAL_TEXT},
    {0},
};
static const Schema run_schema = {"run", sizeof(RunEvent), run_fields};

static const Field difference_fields[] = {
    {"what", MEMBER(Difference, what), FIELD_TEXT},
    {"a", MEMBER(Difference, a), FIELD_JSON},
    {"b", MEMBER(Difference, b), FIELD_JSON},
    {0},
};
static const Schema difference_schema = {NULL, sizeof(Difference), difference_fields};

static const Field time_change_fields[] = {
    {"name", MEMBER(TimeChange, name), FIELD_TEXT},
    {"a_ms", MEMBER(TimeChange, a_ms), FIELD_NUMBER},
    {"b_ms", MEMBER(TimeChange, b_ms), FIELD_NUMBER},
    {0},
};
static const Schema time_change_schema = {NULL, sizeof(TimeChange), time_change_fields};

static const Field compare_fields[] = {
    {"unlike", MEMBER(CompareEvent, unlike), FIELD_LIST, &difference_schema},
    {"differences", MEMBER(CompareEvent, differences), FIELD_LIST, &difference_schema},
    {"algorithms", MEMBER(CompareEvent, algorithms), FIELD_LIST, &difference_schema},
    {"phases", MEMBER(CompareEvent, phases), FIELD_LIST, &time_change_schema},
    {"layers", MEMBER(CompareEvent, layers), FIELD_LIST, &time_change_schema},
    {"a_step_ms", MEMBER(CompareEvent, a_step_ms), FIELD_NUMBER},
    {"b_step_ms", MEMBER(CompareEvent, b_step_ms), FIELD_NUMBER},
    {"a_samples_per_s", MEMBER(CompareEvent, a_samples_per_s), FIELD_NUMBER},
    {"b_samples_per_s", MEMBER(CompareEvent, b_samples_per_s), FIELD_NUMBER},
    {"slower_percent", MEMBER(CompareEvent, slower_percent), FIELD_NUMBER},
    {0},
};
static const Schema compare_schema = {"compare", sizeof(CompareEvent), compare_fields};

static const Field listed_model_fields[] = {
    {"name", MEMBER(ListedModelEvent, name), FIELD_TEXT},
    {"description", MEMBER(ListedModelEvent, description), FIELD_TEXT},
    {"dataset", MEMBER(ListedModelEvent, dataset), FIELD_TEXT},
    {0},
};
static const Schema listed_model_schema = {"model", sizeof(ListedModelEvent), listed_model_fields};

static const Field listed_dataset_fields[] = {
    {"name", MEMBER(ListedDatasetEvent, name), FIELD_TEXT},
    {"description", MEMBER(ListedDatasetEvent, description), FIELD_TEXT},
    {"available", MEMBER(ListedDatasetEvent, available), FIELD_FLAG},
    {"synthetic", MEMBER(ListedDatasetEvent, synthetic), FIELD_FLAG},
    {"shape", MEMBER(ListedDatasetEvent, shape), FIELD_OPTIONAL_TEXT},
    {"why_not", MEMBER(ListedDatasetEvent, why_not), FIELD_OPTIONAL_TEXT},
    {0},
};
static const Schema listed_dataset_schema = {"dataset", sizeof(ListedDatasetEvent),
                                             listed_dataset_fields};

static const Field memory_parts_fields[] = {
    {"weights", MEMBER(MemoryParts, weights), FIELD_INTEGER},
    {"optimizer", MEMBER(MemoryParts, optimizer), FIELD_INTEGER},
    {"activations", MEMBER(MemoryParts, activations), FIELD_INTEGER},
    {"data", MEMBER(MemoryParts, data), FIELD_INTEGER},
    {"program", MEMBER(MemoryParts, program), FIELD_INTEGER},
    {0},
};
static const Schema memory_parts_schema = {NULL, sizeof(MemoryParts), memory_parts_fields};

static const Field shown_model_fields[] = {
    {"model", MEMBER(ShownModelEvent, model), FIELD_TEXT},
    {"dataset", MEMBER(ShownModelEvent, dataset), FIELD_TEXT},
    {"device", MEMBER(ShownModelEvent, device), FIELD_TEXT},
    {"loss", MEMBER(ShownModelEvent, loss), FIELD_TEXT},
    {"params", MEMBER(ShownModelEvent, params), FIELD_INTEGER},
    {"flops", MEMBER(ShownModelEvent, flops), FIELD_NUMBER},
    {"batch_size", MEMBER(ShownModelEvent, batch_size), FIELD_INTEGER},
    {"memory_bytes", MEMBER(ShownModelEvent, memory_bytes), FIELD_INTEGER},
    {"memory", MEMBER(ShownModelEvent, memory), FIELD_OBJECT, &memory_parts_schema},
    {"layers", MEMBER(ShownModelEvent, layers), FIELD_LIST, &layer_summary_schema},
    {0},
};
static const Schema shown_model_schema = {"model", sizeof(ShownModelEvent), shown_model_fields};

static const Field class_size_fields[] = {
    {"name", MEMBER(ClassSize, name), FIELD_TEXT},
    {"samples", MEMBER(ClassSize, samples), FIELD_INTEGER},
    {0},
};
static const Schema class_size_schema = {NULL, sizeof(ClassSize), class_size_fields};

static const Field shown_dataset_fields[] = {
    {"name", MEMBER(ShownDatasetEvent, name), FIELD_TEXT},
    {"synthetic", MEMBER(ShownDatasetEvent, synthetic), FIELD_FLAG},
    {"shape", MEMBER(ShownDatasetEvent, shape), FIELD_TEXT},
    {"target_shape", MEMBER(ShownDatasetEvent, target_shape), FIELD_TEXT},
    {"train_samples", MEMBER(ShownDatasetEvent, train_samples), FIELD_INTEGER},
    {"val_samples", MEMBER(ShownDatasetEvent, val_samples), FIELD_INTEGER},
    {"bytes", MEMBER(ShownDatasetEvent, bytes), FIELD_INTEGER},
    {"notes", MEMBER(ShownDatasetEvent, notes), FIELD_JSON},
    {"classes", MEMBER(ShownDatasetEvent, classes), FIELD_LIST, &class_size_schema},
    {0},
};
static const Schema shown_dataset_schema = {"dataset", sizeof(ShownDatasetEvent),
                                            shown_dataset_fields};

/* ---- Kinds ---- */

static const Field no_fields[] = {{0}};
static const Schema unknown_schema = {"", 0, no_fields};

const Schema *const event_schemas[EVENT_KIND_COUNT] = {
    [EVENT_UNKNOWN] = &unknown_schema,
    [EVENT_START] = &start_schema,
    [EVENT_STEP] = &step_schema,
    [EVENT_EPOCH] = &epoch_schema,
    [EVENT_EDIT] = &edit_schema,
    [EVENT_CHECKPOINT] = &checkpoint_schema,
    [EVENT_RESUME] = &resume_schema,
    [EVENT_REWIND] = &rewind_schema,
    [EVENT_NOTICE] = &notice_schema,
    [EVENT_END] = &end_schema,
    [EVENT_TUNED] = &tuned_schema,
    [EVENT_VERIFIED] = &verified_schema,
    [EVENT_MEMORY] = &memory_schema,
    [EVENT_GRAPH] = &graph_schema,
    [EVENT_GPU] = &gpu_schema,
    [EVENT_DIVERGED] = &diverged_schema,
    [EVENT_LAYERS] = &layers_schema,
    [EVENT_EVALUATION] = &evaluation_schema,
    [EVENT_PROFILE] = &profile_schema,
    [EVENT_CEILINGS] = &ceilings_schema,
    [EVENT_ADVICE] = &advice_schema,
    [EVENT_TRIAL] = &trial_schema,
    [EVENT_DOCTOR] = &doctor_schema,
    [EVENT_BATCH_SWEEP] = &batch_sweep_schema,
    [EVENT_LR_SWEEP] = &lr_sweep_schema,
    [EVENT_PROGRESS] = &progress_schema,
    [EVENT_TRACE] = &trace_schema,
    [EVENT_HELLO] = &hello_schema,
    [EVENT_REPLY] = &reply_schema,
    [EVENT_GPUS] = &gpus_schema,
    [EVENT_FOUND] = &found_schema,
    [EVENT_OUTLINE] = &outline_schema,
    [EVENT_EVAL] = &eval_schema,
    [EVENT_BENCH] = &bench_schema,
    [EVENT_SELFTEST] = &selftest_schema,
    [EVENT_RUN] = &run_schema,
    [EVENT_COMPARE] = &compare_schema,
    [EVENT_LISTED_MODEL] = &listed_model_schema,
    [EVENT_LISTED_DATASET] = &listed_dataset_schema,
    [EVENT_SHOWN_MODEL] = &shown_model_schema,
    [EVENT_SHOWN_DATASET] = &shown_dataset_schema,
};
