/* The fields of the events in passing_events.h. */
#include "events/tables.h"

static const Field progress_fields[] = {
    {"activity", MEMBER(ProgressEvent, activity), FIELD_TEXT},
    {"share", MEMBER(ProgressEvent, share), FIELD_NUMBER},
    {0},
};
const Schema progress_schema = {"progress", sizeof(ProgressEvent), progress_fields};

static const Field trace_fields[] = {
    {"trace", MEMBER(TraceEvent, trace), FIELD_JSON},
    {0},
};
const Schema trace_schema = {"trace", sizeof(TraceEvent), trace_fields};

static const Field request_fields[] = {
    {"command", MEMBER(Request, command), FIELD_TEXT},
    {"key", MEMBER(Request, key), FIELD_OPTIONAL_TEXT},
    {"value", MEMBER(Request, value), FIELD_JSON},
    {0},
};
const Schema request_schema = {NULL, sizeof(Request), request_fields};

static const Field hello_fields[] = {
    {"run_dir", MEMBER(HelloEvent, run_dir), FIELD_TEXT},
    {"log_bytes", MEMBER(HelloEvent, log_bytes), FIELD_INTEGER},
    {"has_no_terminal", MEMBER(HelloEvent, has_no_terminal), FIELD_FLAG},
    {0},
};
const Schema hello_schema = {"hello", sizeof(HelloEvent), hello_fields};

static const Field reply_fields[] = {
    {"request", MEMBER(ReplyEvent, request), FIELD_OPTIONAL_INTEGER},
    {"ok", MEMBER(ReplyEvent, ok), FIELD_FLAG},
    {"text", MEMBER(ReplyEvent, text), FIELD_TEXT},
    {"ends_run", MEMBER(ReplyEvent, ends_run), FIELD_MARK},
    {0},
};
const Schema reply_schema = {"reply", sizeof(ReplyEvent), reply_fields};

static const Field gpus_fields[] = {
    {"names", MEMBER(GpusEvent, names), FIELD_LIST, &text_item_schema},
    {"why_none", MEMBER(GpusEvent, why_none), FIELD_TEXT},
    {0},
};
const Schema gpus_schema = {"gpus", sizeof(GpusEvent), gpus_fields};

static const Field found_fields[] = {
    {"is_model", MEMBER(FoundEvent, is_model), FIELD_FLAG},
    {"name", MEMBER(FoundEvent, name), FIELD_JSON},
    {"description", MEMBER(FoundEvent, description), FIELD_TEXT},
    {0},
};
const Schema found_schema = {"found", sizeof(FoundEvent), found_fields};

static const Field outline_fields[] = {
    {"settings", MEMBER(OutlineEvent, settings), FIELD_JSON},
    {"columns", MEMBER(OutlineEvent, columns), FIELD_JSON},
    {"remedy_key", MEMBER(OutlineEvent, remedy_key), FIELD_TEXT},
    {"remedy_value", MEMBER(OutlineEvent, remedy_value), FIELD_TEXT},
    {"suited_model", MEMBER(OutlineEvent, suited_model), FIELD_TEXT},
    {"problem", MEMBER(OutlineEvent, problem), FIELD_TEXT},
    {"reason", MEMBER(OutlineEvent, reason), FIELD_TEXT},
    {"not_fetched", MEMBER(OutlineEvent, not_fetched), FIELD_FLAG},
    {"input", MEMBER(OutlineEvent, input), FIELD_TEXT},
    {"target", MEMBER(OutlineEvent, target), FIELD_TEXT},
    {"target_names", MEMBER(OutlineEvent, target_names), FIELD_JSON},
    {"classes", MEMBER(OutlineEvent, classes), FIELD_INTEGER},
    {"context", MEMBER(OutlineEvent, context), FIELD_INTEGER},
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
const Schema outline_schema = {"outline", sizeof(OutlineEvent), outline_fields};
