/* The fields of the events in result_events.h. */
#include "events/tables.h"

static const Field eval_fields[] = {
    {"dataset", MEMBER(EvalEvent, dataset), FIELD_TEXT},
    {"part", MEMBER(EvalEvent, part), FIELD_TEXT},
    {"samples", MEMBER(EvalEvent, samples), FIELD_INTEGER},
    {"step", MEMBER(EvalEvent, step), FIELD_OPTIONAL_INTEGER},
    {"loss", MEMBER(EvalEvent, loss), FIELD_NUMBER},
    {"", MEMBER(EvalEvent, scores), FIELD_MERGED, &scores_schema},
    {"baseline", MEMBER(EvalEvent, baseline), FIELD_OPTIONAL_OBJECT, &scores_schema},
    {"is_test_set", MEMBER(EvalEvent, is_test_set), FIELD_MARK},
    {"standardised_loss", MEMBER(EvalEvent, is_standardised), FIELD_MARK},
    {"weights", MEMBER(EvalEvent, weights), FIELD_OPTIONAL_TEXT},
    {"counts", MEMBER(EvalEvent, counts), FIELD_OPTIONAL_TEXT},
    {"classes", MEMBER(EvalEvent, classes), FIELD_OPTIONAL_LIST, &class_score_schema},
    {"labels", MEMBER(EvalEvent, labels), FIELD_OPTIONAL_LIST, &label_score_schema},
    {"targets", MEMBER(EvalEvent, targets), FIELD_OPTIONAL_LIST, &target_score_schema},
    {"all_right", MEMBER(EvalEvent, all_right), FIELD_OPTIONAL_INTEGER},
    {"by_label", MEMBER(EvalEvent, by_label), FIELD_MARK},
    {0},
};
const Schema eval_schema = {"eval", sizeof(EvalEvent), eval_fields};

static const Field token_fields[] = {
    {"id", MEMBER(TokenEvent, id), FIELD_INTEGER},
    {"text", MEMBER(TokenEvent, text), FIELD_JSON},
    {0},
};
const Schema token_schema = {"token", sizeof(TokenEvent), token_fields};

static const Field bench_fields[] = {
    {"model", MEMBER(BenchEvent, model), FIELD_TEXT},
    {"dataset", MEMBER(BenchEvent, dataset), FIELD_TEXT},
    {"device", MEMBER(BenchEvent, device), FIELD_TEXT},
    {"ranks", MEMBER(BenchEvent, ranks), FIELD_INTEGER},
    {"mode", MEMBER(BenchEvent, mode), FIELD_TEXT},
    {"precision", MEMBER(BenchEvent, precision), FIELD_TEXT},
    {"batch_size", MEMBER(BenchEvent, batch_size), FIELD_INTEGER},
    {"step_ms", MEMBER(BenchEvent, step_ms), FIELD_NUMBER},
    {"step_ms_p10", MEMBER(BenchEvent, step_ms_p10), FIELD_NUMBER},
    {"step_ms_p90", MEMBER(BenchEvent, step_ms_p90), FIELD_NUMBER},
    {"samples_per_s", MEMBER(BenchEvent, samples_per_s), FIELD_NUMBER},
    {"tokens_per_s", MEMBER(BenchEvent, tokens_per_s), FIELD_OPTIONAL_NUMBER},
    {"flops_per_s", MEMBER(BenchEvent, flops_per_s), FIELD_NUMBER},
    {"memory_bytes", MEMBER(BenchEvent, memory_bytes), FIELD_INTEGER},
    {"data_bytes", MEMBER(BenchEvent, data_bytes), FIELD_INTEGER},
    {"one_off_seconds", MEMBER(BenchEvent, one_off_seconds), FIELD_NUMBER},
    {"steps", MEMBER(BenchEvent, steps), FIELD_INTEGER},
    {"alone_batch_size", MEMBER(BenchEvent, alone_batch_size), FIELD_OPTIONAL_INTEGER},
    {"alone_step_ms", MEMBER(BenchEvent, alone_step_ms), FIELD_OPTIONAL_NUMBER},
    {"scaling_efficiency", MEMBER(BenchEvent, scaling_efficiency), FIELD_OPTIONAL_NUMBER},
    {"ceiling_flops_per_s", MEMBER(BenchEvent, ceiling_flops_per_s), FIELD_OPTIONAL_NUMBER},
    {"settings", MEMBER(BenchEvent, settings), FIELD_JSON},
    {"environment", MEMBER(BenchEvent, environment), FIELD_JSON},
    {"profile", MEMBER(BenchEvent, profile), FIELD_OPTIONAL_OBJECT, &profile_schema},
    {"step_ms_noise", MEMBER(BenchEvent, step_ms_noise), FIELD_OPTIONAL_NUMBER},
    {"kept_epoch", MEMBER(BenchEvent, kept_epoch), FIELD_OPTIONAL_OBJECT, &epoch_schema},
    {"", MEMBER(BenchEvent, basis), FIELD_MERGED, &score_basis_schema},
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
const Schema selftest_schema = {"selftest", sizeof(SelftestEvent), selftest_fields};

static const Field run_fields[] = {
    {"name", MEMBER(RunEvent, name), FIELD_TEXT},
    {"state", MEMBER(RunEvent, state), FIELD_TEXT},
    {"model", MEMBER(RunEvent, model), FIELD_TEXT},
    {"dataset", MEMBER(RunEvent, dataset), FIELD_TEXT},
    {"steps", MEMBER(RunEvent, steps), FIELD_INTEGER},
    {"host", MEMBER(RunEvent, host), FIELD_TEXT},
    {"ranks", MEMBER(RunEvent, ranks), FIELD_INTEGER},
    {"run_dir", MEMBER(RunEvent, run_dir), FIELD_TEXT},
    {"pid", MEMBER(RunEvent, pid), FIELD_OPTIONAL_INTEGER},
    {"last_epoch", MEMBER(RunEvent, last_epoch), FIELD_OPTIONAL_OBJECT, &epoch_schema},
    {"kept_epoch", MEMBER(RunEvent, kept_epoch), FIELD_OPTIONAL_OBJECT, &epoch_schema},
    {"", MEMBER(RunEvent, basis), FIELD_MERGED, &score_basis_schema},
    {"saved_step", MEMBER(RunEvent, saved_step), FIELD_OPTIONAL_INTEGER},
    {"text", MEMBER(RunEvent, text), FIELD_OPTIONAL_TEXT},
    {0},
};
const Schema run_schema = {"run", sizeof(RunEvent), run_fields};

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
    {"slower_percent_low", MEMBER(CompareEvent, slower_percent_low), FIELD_OPTIONAL_NUMBER},
    {"slower_percent_high", MEMBER(CompareEvent, slower_percent_high), FIELD_OPTIONAL_NUMBER},
    {"a_epoch", MEMBER(CompareEvent, a_epoch), FIELD_OPTIONAL_OBJECT, &epoch_schema},
    {"b_epoch", MEMBER(CompareEvent, b_epoch), FIELD_OPTIONAL_OBJECT, &epoch_schema},
    {"a_basis", MEMBER(CompareEvent, a_basis), FIELD_OPTIONAL_OBJECT, &score_basis_schema},
    {"b_basis", MEMBER(CompareEvent, b_basis), FIELD_OPTIONAL_OBJECT, &score_basis_schema},
    {"same_validation", MEMBER(CompareEvent, same_validation), FIELD_OPTIONAL_FLAG},
    {0},
};
const Schema compare_schema = {"compare", sizeof(CompareEvent), compare_fields};

static const Field listed_model_fields[] = {
    {"name", MEMBER(ListedModelEvent, name), FIELD_TEXT},
    {"description", MEMBER(ListedModelEvent, description), FIELD_TEXT},
    {"dataset", MEMBER(ListedModelEvent, dataset), FIELD_TEXT},
    {0},
};
const Schema listed_model_schema = {"model", sizeof(ListedModelEvent), listed_model_fields};

static const Field listed_dataset_fields[] = {
    {"name", MEMBER(ListedDatasetEvent, name), FIELD_TEXT},
    {"description", MEMBER(ListedDatasetEvent, description), FIELD_TEXT},
    {"available", MEMBER(ListedDatasetEvent, available), FIELD_FLAG},
    {"synthetic", MEMBER(ListedDatasetEvent, synthetic), FIELD_FLAG},
    {"shape", MEMBER(ListedDatasetEvent, shape), FIELD_OPTIONAL_TEXT},
    {"why_not", MEMBER(ListedDatasetEvent, why_not), FIELD_OPTIONAL_TEXT},
    {0},
};
const Schema listed_dataset_schema = {"dataset", sizeof(ListedDatasetEvent), listed_dataset_fields};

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
const Schema shown_model_schema = {"model", sizeof(ShownModelEvent), shown_model_fields};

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
const Schema shown_dataset_schema = {"dataset", sizeof(ShownDatasetEvent), shown_dataset_fields};
