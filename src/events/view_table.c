/* The fields of the events in view_events.h. */
#include "events/tables.h"

const char *const phase_names[PHASE_COUNT] = {"data", "forward", "backward", "communication",
                                              "optimizer"};

static const Field tuned_fields[] = {
    {"seconds", MEMBER(TunedEvent, seconds), FIELD_NUMBER},
    {0},
};
const Schema tuned_schema = {"tuned", sizeof(TunedEvent), tuned_fields};

static const Field verified_fields[] = {
    {"seconds", MEMBER(VerifiedEvent, seconds), FIELD_NUMBER},
    {"ops", MEMBER(VerifiedEvent, ops), FIELD_INTEGER},
    {0},
};
const Schema verified_schema = {"verified", sizeof(VerifiedEvent), verified_fields};

static const Field memory_fields[] = {
    {"weights", MEMBER(MemoryEvent, weights), FIELD_INTEGER},
    {"optimizer", MEMBER(MemoryEvent, optimizer), FIELD_INTEGER},
    {"activations", MEMBER(MemoryEvent, activations), FIELD_INTEGER},
    {"workspace", MEMBER(MemoryEvent, workspace), FIELD_INTEGER},
    {"data", MEMBER(MemoryEvent, data), FIELD_INTEGER},
    {0},
};
const Schema memory_schema = {"memory", sizeof(MemoryEvent), memory_fields};

static const Field graph_fields[] = {
    {"fell_back", MEMBER(GraphEvent, fell_back), FIELD_FLAG},
    {0},
};
const Schema graph_schema = {"graph", sizeof(GraphEvent), graph_fields};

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
const Schema gpu_schema = {"gpu", sizeof(GpuEvent), gpu_fields};

static const Field rank_state_fields[] = {
    {"host", MEMBER(RankState, host), FIELD_TEXT},
    {"device", MEMBER(RankState, device), FIELD_TEXT},
    {"steps", MEMBER(RankState, steps), FIELD_INTEGER},
    {"batch_size", MEMBER(RankState, batch_size), FIELD_INTEGER},
    {"step_ms", MEMBER(RankState, step_ms), FIELD_NUMBER},
    {"work_ms", MEMBER(RankState, work_ms), FIELD_NUMBER},
    {"waiting_ms", MEMBER(RankState, waiting_ms), FIELD_NUMBER},
    {"memory_bytes", MEMBER(RankState, memory_bytes), FIELD_INTEGER},
    {"gpu", MEMBER(RankState, gpu), FIELD_OPTIONAL_OBJECT, &gpu_schema},
    {0},
};
static const Schema rank_state_schema = {NULL, sizeof(RankState), rank_state_fields};

static const Field ranks_fields[] = {
    {"ranks", MEMBER(RanksEvent, ranks), FIELD_LIST, &rank_state_schema},
    {0},
};
const Schema ranks_schema = {"ranks", sizeof(RanksEvent), ranks_fields};

static const Field diverged_fields[] = {
    {"step", MEMBER(DivergedEvent, step), FIELD_INTEGER},
    {"rewinds_to", MEMBER(DivergedEvent, rewinds_to), FIELD_INTEGER},
    {"cause", MEMBER(DivergedEvent, cause), FIELD_OPTIONAL_TEXT},
    {0},
};
const Schema diverged_schema = {"diverged", sizeof(DivergedEvent), diverged_fields};

static const Field layer_summary_fields[] = {
    {"name", MEMBER(LayerSummary, name), FIELD_TEXT},
    {"type", MEMBER(LayerSummary, type), FIELD_TEXT},
    {"source", MEMBER(LayerSummary, source), FIELD_OPTIONAL_TEXT},
    {"shape", MEMBER(LayerSummary, shape), FIELD_TEXT},
    {"params", MEMBER(LayerSummary, params), FIELD_INTEGER},
    {"flops", MEMBER(LayerSummary, flops), FIELD_NUMBER},
    {"frozen", MEMBER(LayerSummary, frozen), FIELD_FLAG},
    {"from", MEMBER(LayerSummary, from), FIELD_OPTIONAL_LIST, &text_item_schema},
    {"shares", MEMBER(LayerSummary, shares), FIELD_OPTIONAL_LIST, &text_item_schema},
    {"weight_norm", MEMBER(LayerSummary, weight_norm), FIELD_OPTIONAL_NUMBER},
    {"gradient_norm", MEMBER(LayerSummary, gradient_norm), FIELD_OPTIONAL_NUMBER},
    {"dead", MEMBER(LayerSummary, dead), FIELD_OPTIONAL_NUMBER},
    {0},
};
const Schema layer_summary_schema = {NULL, sizeof(LayerSummary), layer_summary_fields};

static const Field layers_fields[] = {
    {"step", MEMBER(LayersEvent, step), FIELD_OPTIONAL_INTEGER},
    {"samples", MEMBER(LayersEvent, samples), FIELD_OPTIONAL_INTEGER},
    {"layers", MEMBER(LayersEvent, layers), FIELD_LIST, &layer_summary_schema},
    {0},
};
const Schema layers_schema = {"layers", sizeof(LayersEvent), layers_fields};

static const Field detection_fields[] = {
    {"precision", MEMBER(Detection, precision), FIELD_OPTIONAL_NUMBER},
    {"recall", MEMBER(Detection, recall), FIELD_OPTIONAL_NUMBER},
    {"f1", MEMBER(Detection, f1), FIELD_OPTIONAL_NUMBER},
    {"auc", MEMBER(Detection, auc), FIELD_OPTIONAL_NUMBER},
    {0},
};
static const Schema detection_schema = {NULL, sizeof(Detection), detection_fields};

static const Field class_score_fields[] = {
    {"name", MEMBER(ClassScore, name), FIELD_TEXT},
    {"samples", MEMBER(ClassScore, samples), FIELD_INTEGER},
    {"right", MEMBER(ClassScore, right), FIELD_INTEGER},
    {"predicted_as", MEMBER(ClassScore, predicted_as), FIELD_LIST, &integer_item_schema},
    {"iou", MEMBER(ClassScore, iou), FIELD_OPTIONAL_NUMBER},
    {"", MEMBER(ClassScore, detection), FIELD_MERGED, &detection_schema},
    {0},
};
const Schema class_score_schema = {NULL, sizeof(ClassScore), class_score_fields};

static const Field label_score_fields[] = {
    {"name", MEMBER(LabelScore, name), FIELD_OPTIONAL_TEXT},
    {"cases", MEMBER(LabelScore, cases), FIELD_INTEGER},
    {"right", MEMBER(LabelScore, right), FIELD_INTEGER},
    {"positives", MEMBER(LabelScore, positives), FIELD_INTEGER},
    {"predicted", MEMBER(LabelScore, predicted), FIELD_INTEGER},
    {"found", MEMBER(LabelScore, found), FIELD_INTEGER},
    {"", MEMBER(LabelScore, detection), FIELD_MERGED, &detection_schema},
    {0},
};
const Schema label_score_schema = {NULL, sizeof(LabelScore), label_score_fields};

static const Field target_score_fields[] = {
    {"name", MEMBER(TargetScore, name), FIELD_TEXT},
    {"", MEMBER(TargetScore, scores), FIELD_MERGED, &scores_schema},
    {0},
};
const Schema target_score_schema = {NULL, sizeof(TargetScore), target_score_fields};

static const Field plot_point_fields[] = {
    {"x", MEMBER(PlotPoint, x), FIELD_NUMBER},
    {"y", MEMBER(PlotPoint, y), FIELD_NUMBER},
    {0},
};
static const Schema plot_point_schema = {NULL, sizeof(PlotPoint), plot_point_fields};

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
    {"counts", MEMBER(EvaluationEvent, counts), FIELD_OPTIONAL_TEXT},
    {"", MEMBER(EvaluationEvent, scores), FIELD_MERGED, &scores_schema},
    {"mistakes", MEMBER(EvaluationEvent, mistakes), FIELD_OPTIONAL_LIST, &mistake_schema},
    {"all_right", MEMBER(EvaluationEvent, all_right), FIELD_OPTIONAL_INTEGER},
    {"labels", MEMBER(EvaluationEvent, labels), FIELD_OPTIONAL_LIST, &label_score_schema},
    {"errors", MEMBER(EvaluationEvent, errors), FIELD_OPTIONAL_OBJECT, &error_spread_schema},
    {"targets", MEMBER(EvaluationEvent, targets), FIELD_OPTIONAL_LIST, &target_score_schema},
    {"roc", MEMBER(EvaluationEvent, roc), FIELD_OPTIONAL_LIST, &plot_point_schema},
    {"pairs", MEMBER(EvaluationEvent, pairs), FIELD_OPTIONAL_LIST, &plot_point_schema},
    {"epoch", MEMBER(EvaluationEvent, epoch), FIELD_INTEGER},
    {"best", MEMBER(EvaluationEvent, best), FIELD_FLAG},
    {0},
};
const Schema evaluation_schema = {"evaluation", sizeof(EvaluationEvent), evaluation_fields};

static const Field sample_fields[] = {
    {"step", MEMBER(SampleEvent, step), FIELD_INTEGER},
    {"prompt", MEMBER(SampleEvent, prompt), FIELD_JSON},
    {"text", MEMBER(SampleEvent, text), FIELD_JSON},
    {"chat", MEMBER(SampleEvent, is_chat), FIELD_MARK},
    {"cut_short", MEMBER(SampleEvent, is_cut), FIELD_MARK},
    {"tokens", MEMBER(SampleEvent, tokens), FIELD_INTEGER},
    {"seconds", MEMBER(SampleEvent, seconds), FIELD_NUMBER},
    {0},
};
const Schema sample_schema = {"sample", sizeof(SampleEvent), sample_fields};

static const Field phase_times_fields[] = {
    {"data", MEMBER(PhaseTimes, ms[PHASE_DATA]), FIELD_OPTIONAL_NUMBER},
    {"forward", MEMBER(PhaseTimes, ms[PHASE_FORWARD]), FIELD_OPTIONAL_NUMBER},
    {"backward", MEMBER(PhaseTimes, ms[PHASE_BACKWARD]), FIELD_OPTIONAL_NUMBER},
    {"communication", MEMBER(PhaseTimes, ms[PHASE_COMMUNICATION]), FIELD_OPTIONAL_NUMBER},
    {"optimizer", MEMBER(PhaseTimes, ms[PHASE_OPTIMIZER]), FIELD_OPTIONAL_NUMBER},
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
    {"source", MEMBER(LayerProfile, source), FIELD_OPTIONAL_TEXT},
    {"ms", MEMBER(LayerProfile, ms), FIELD_NUMBER},
    {"forward_ms", MEMBER(LayerProfile, forward_ms), FIELD_NUMBER},
    {"backward_ms", MEMBER(LayerProfile, backward_ms), FIELD_NUMBER},
    {"divided", MEMBER(LayerProfile, is_divided), FIELD_MARK},
    {"flops", MEMBER(LayerProfile, flops), FIELD_NUMBER},
    {"bytes", MEMBER(LayerProfile, bytes), FIELD_NUMBER},
    {"workspace_bytes", MEMBER(LayerProfile, workspace_bytes), FIELD_INTEGER},
    {"tensor_cores", MEMBER(LayerProfile, tensor_cores), FIELD_FLAG},
    {"deterministic", MEMBER(LayerProfile, deterministic), FIELD_FLAG},
    {"communication", MEMBER(LayerProfile, is_communication), FIELD_MARK},
    {"algorithms", MEMBER(LayerProfile, algorithms), FIELD_OBJECT, &names_by_pass_schema},
    {"engines", MEMBER(LayerProfile, engines), FIELD_OBJECT, &names_by_pass_schema},
    {"summed", MEMBER(LayerProfile, summed), FIELD_OPTIONAL_INTEGER},
    {"share", MEMBER(LayerProfile, share), FIELD_OPTIONAL_NUMBER},
    {0},
};
const Schema layer_profile_schema = {NULL, sizeof(LayerProfile), layer_profile_fields};

static const Field profile_fields[] = {
    {"step_ms", MEMBER(ProfileEvent, step_ms), FIELD_NUMBER},
    {"device_ms", MEMBER(ProfileEvent, device_ms), FIELD_NUMBER},
    {"batch_size", MEMBER(ProfileEvent, batch_size), FIELD_INTEGER},
    {"ranks", MEMBER(ProfileEvent, ranks), FIELD_OPTIONAL_INTEGER},
    {"rank_batch_size", MEMBER(ProfileEvent, rank_batch_size), FIELD_OPTIONAL_INTEGER},
    {"sampled_steps", MEMBER(ProfileEvent, sampled_steps), FIELD_INTEGER},
    {"phases", MEMBER(ProfileEvent, phases), FIELD_OBJECT, &phase_times_schema},
    {"layers", MEMBER(ProfileEvent, layers), FIELD_LIST, &layer_profile_schema},
    {"bound", MEMBER(ProfileEvent, bound), FIELD_OPTIONAL_TEXT},
    {"evidence", MEMBER(ProfileEvent, evidence), FIELD_OPTIONAL_TEXT},
    {"validation_share", MEMBER(ProfileEvent, validation_share), FIELD_OPTIONAL_NUMBER},
    {"ceiling_flops_per_s", MEMBER(ProfileEvent, ceiling_flops_per_s), FIELD_OPTIONAL_NUMBER},
    {"ceiling_bytes_per_s", MEMBER(ProfileEvent, ceiling_bytes_per_s), FIELD_OPTIONAL_NUMBER},
    {"slowest", MEMBER(ProfileEvent, slowest), FIELD_OPTIONAL_LIST, &layer_profile_schema},
    {"slowest_lines", MEMBER(ProfileEvent, slowest_lines), FIELD_OPTIONAL_LIST,
     &layer_profile_schema},
    {0},
};
const Schema profile_schema = {"profile", sizeof(ProfileEvent), profile_fields};

static const Field ceilings_fields[] = {
    {"flops_per_s", MEMBER(CeilingsEvent, flops_per_s), FIELD_NUMBER},
    {"bytes_per_s", MEMBER(CeilingsEvent, bytes_per_s), FIELD_NUMBER},
    {0},
};
const Schema ceilings_schema = {"ceilings", sizeof(CeilingsEvent), ceilings_fields};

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
const Schema advice_schema = {"advice", sizeof(AdviceEvent), advice_fields};
const Schema trial_schema = {"trial", sizeof(AdviceEvent), advice_fields};

static const Field epoch_estimate_fields[] = {
    {"seconds", MEMBER(EpochEstimate, seconds), FIELD_NUMBER},
    {"val_seconds", MEMBER(EpochEstimate, val_seconds), FIELD_NUMBER},
    {0},
};
static const Schema epoch_estimate_schema = {NULL, sizeof(EpochEstimate), epoch_estimate_fields};

static const Field doctor_fields[] = {
    {"advice", MEMBER(DoctorEvent, advice), FIELD_LIST, &advice_schema},
    {"notes", MEMBER(DoctorEvent, notes), FIELD_LIST, &text_item_schema},
    {"scaling", MEMBER(DoctorEvent, scaling), FIELD_OPTIONAL_LIST, &text_item_schema},
    {"epoch", MEMBER(DoctorEvent, epoch), FIELD_OBJECT, &epoch_estimate_schema},
    {"rounds", MEMBER(DoctorEvent, rounds), FIELD_INTEGER},
    {0},
};
const Schema doctor_schema = {"doctor", sizeof(DoctorEvent), doctor_fields};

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
const Schema batch_sweep_schema = {"batch_sweep", sizeof(BatchSweepEvent), batch_sweep_fields};

static const Field rate_point_fields[] = {
    {"lr", MEMBER(RatePoint, lr), FIELD_NUMBER},
    {"loss", MEMBER(RatePoint, loss), FIELD_NUMBER},
    {0},
};
static const Schema rate_point_schema = {NULL, sizeof(RatePoint), rate_point_fields};

static const Field lr_sweep_fields[] = {
    {"points", MEMBER(RateSweepEvent, points), FIELD_LIST, &rate_point_schema},
    {"suggestion", MEMBER(RateSweepEvent, suggestion), FIELD_OPTIONAL_NUMBER},
    {"suggestion_low", MEMBER(RateSweepEvent, suggestion_low), FIELD_OPTIONAL_NUMBER},
    {"suggestion_high", MEMBER(RateSweepEvent, suggestion_high), FIELD_OPTIONAL_NUMBER},
    {"trust", MEMBER(RateSweepEvent, trust), FIELD_TEXT},
    {0},
};
const Schema lr_sweep_schema = {"lr_sweep", sizeof(RateSweepEvent), lr_sweep_fields};
