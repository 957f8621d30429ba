/* The fields of the events in search_events.h. */
#include "events/tables.h"

static const Field point_fields[] = {
    {"progress", MEMBER(CurvePoint, progress), FIELD_NUMBER},
    {"val_loss", MEMBER(CurvePoint, val_loss), FIELD_NUMBER},
    {0},
};
static const Schema point_schema = {NULL, sizeof(CurvePoint), point_fields};

static const Field candidate_fields[] = {
    {"number", MEMBER(CandidateEvent, number), FIELD_INTEGER},
    {"state", MEMBER(CandidateEvent, state), FIELD_TEXT},
    {"settings", MEMBER(CandidateEvent, settings), FIELD_JSON},
    {"val_loss", MEMBER(CandidateEvent, val_loss), FIELD_NUMBER},
    {"epochs", MEMBER(CandidateEvent, epochs), FIELD_INTEGER},
    {"steps", MEMBER(CandidateEvent, steps), FIELD_INTEGER},
    {"progress", MEMBER(CandidateEvent, progress), FIELD_NUMBER},
    {"seconds", MEMBER(CandidateEvent, seconds), FIELD_NUMBER},
    {"device", MEMBER(CandidateEvent, device), FIELD_TEXT},
    {"best", MEMBER(CandidateEvent, best), FIELD_FLAG},
    {"scores", MEMBER(CandidateEvent, scores), FIELD_OPTIONAL_OBJECT, &epoch_schema},
    {"text", MEMBER(CandidateEvent, text), FIELD_OPTIONAL_TEXT},
    {"curve", MEMBER(CandidateEvent, curve), FIELD_LIST, &point_schema},
    {0},
};
const Schema candidate_schema = {"candidate", sizeof(CandidateEvent), candidate_fields};

static const Field search_fields[] = {
    {"state", MEMBER(SearchEvent, state), FIELD_TEXT},
    {"name", MEMBER(SearchEvent, name), FIELD_TEXT},
    {"model", MEMBER(SearchEvent, model), FIELD_TEXT},
    {"dataset", MEMBER(SearchEvent, dataset), FIELD_TEXT},
    {"run_dir", MEMBER(SearchEvent, run_dir), FIELD_TEXT},
    {"tries", MEMBER(SearchEvent, tries), FIELD_LIST, &text_item_schema},
    {"from_defaults", MEMBER(SearchEvent, from_defaults), FIELD_FLAG},
    {"devices", MEMBER(SearchEvent, devices), FIELD_TEXT},
    {"budget", MEMBER(SearchEvent, budget), FIELD_NUMBER},
    {"seconds", MEMBER(SearchEvent, seconds), FIELD_NUMBER},
    {"most_candidates", MEMBER(SearchEvent, most_candidates), FIELD_OPTIONAL_INTEGER},
    {"best", MEMBER(SearchEvent, best), FIELD_OPTIONAL_INTEGER},
    {"command", MEMBER(SearchEvent, command), FIELD_OPTIONAL_TEXT},
    {0},
};
const Schema search_schema = {"search", sizeof(SearchEvent), search_fields};
