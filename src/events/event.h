/* An event is a struct. Its family's table turns it into JSON and back, at the socket, the log
 * and --json; no other code knows a field by its name.
 *
 * An Event that is a local variable borrows what it points to, and needs no freeing. One that a
 * function returns is on the heap, owns all of it, and goes to event_free(). A function that takes
 * a `const Event *` copies what it keeps.
 *
 * base/schema.h says how a field is absent. */
#ifndef EVENTS_EVENT_H
#define EVENTS_EVENT_H

#include "base/text.h"
#include "events/folds.h"
#include "events/passing_events.h"
#include "events/result_events.h"
#include "events/search_events.h"

typedef enum {
    EVENT_UNKNOWN, /* a later version's, or damaged */

    EVENT_START,
    EVENT_STEP,
    EVENT_EPOCH,
    EVENT_VALIDATION,
    EVENT_EDIT,
    EVENT_CHECKPOINT,
    EVENT_RESUME,
    EVENT_REWIND,
    EVENT_NOTICE,
    EVENT_FOLDS,
    EVENT_END,

    EVENT_TUNED,
    EVENT_VERIFIED,
    EVENT_MEMORY,
    EVENT_GRAPH,
    EVENT_GPU,
    EVENT_RANKS,
    EVENT_DIVERGED,
    EVENT_LAYERS,
    EVENT_EVALUATION,
    EVENT_SAMPLE,
    EVENT_PROFILE,
    EVENT_CEILINGS,
    EVENT_ADVICE,
    EVENT_TRIAL,
    EVENT_DOCTOR,
    EVENT_BATCH_SWEEP,
    EVENT_LR_SWEEP,

    EVENT_PROGRESS,
    EVENT_TRACE,
    EVENT_HELLO,
    EVENT_REPLY,
    EVENT_GPUS,
    EVENT_FOUND,
    EVENT_OUTLINE,

    EVENT_SEARCH,
    EVENT_CANDIDATE,

    EVENT_EVAL,
    EVENT_TOKEN,
    EVENT_BENCH,
    EVENT_SELFTEST,
    EVENT_RUN,
    EVENT_COMPARE,
    EVENT_LISTED_MODEL,
    EVENT_LISTED_DATASET,
    EVENT_SHOWN_MODEL,
    EVENT_SHOWN_DATASET,
    EVENT_KIND_COUNT,
} EventKind;

/* Only the member that is named after `kind` holds anything. */
typedef struct {
    EventKind kind;
    union {
        StartEvent start;
        StepEvent step;
        EpochEvent epoch;
        EpochEvent validation;
        EditEvent edit;
        CheckpointEvent checkpoint;
        ResumeEvent resume;
        RewindEvent rewind;
        NoticeEvent notice;
        FoldsEvent folds;
        EndEvent end;

        TunedEvent tuned;
        VerifiedEvent verified;
        MemoryEvent memory;
        GraphEvent graph;
        GpuEvent gpu;
        RanksEvent ranks;
        DivergedEvent diverged;
        LayersEvent layers;
        EvaluationEvent evaluation;
        SampleEvent sample;
        ProfileEvent profile;
        CeilingsEvent ceilings;
        AdviceEvent advice;
        AdviceEvent trial;
        DoctorEvent doctor;
        BatchSweepEvent batch_sweep;
        RateSweepEvent lr_sweep;

        ProgressEvent progress;
        TraceEvent trace;
        HelloEvent hello;
        ReplyEvent reply;
        GpusEvent gpus;
        FoundEvent found;
        OutlineEvent outline;

        SearchEvent search;
        CandidateEvent candidate;

        EvalEvent eval;
        TokenEvent token;
        BenchEvent bench;
        SelftestEvent selftest;
        RunEvent run;
        CompareEvent compare;
        ListedModelEvent listed_model;
        ListedDatasetEvent listed_dataset;
        ShownModelEvent shown_model;
        ShownDatasetEvent shown_dataset;
    };
} Event;

/* Zeroed. What is put into it must be its own, such as texts from schema_set_text(). */
Event *event_new(EventKind kind);

/* Both accept NULL. */
Event *event_copy(const Event *event);
void event_free(Event *event);

/* Frees what `*slot` holds, and puts a copy of `event`, which may be NULL, in its place. */
void event_keep(Event **slot, const Event *event);

/* The kind's own struct, for code that goes by a schema. */
const void *event_body(const Event *event);
const char *event_name(EventKind kind);

/* Of a `resume` or a `rewind`; else NULL. */
const BranchPoint *event_branch_point(const Event *event);

/* Of an `epoch` or a `validation`; else NULL. */
const EpochEvent *event_scores(const Event *event);

/* Borrows both texts. */
Event event_notice(const char *level, const char *text);

/* Is lent each of a series of events. */
typedef void EventTaker(void *reader, const Event *event);

/* Owns its events. It is empty when zeroed. */
typedef struct {
    Event **items;
    int count;
} EventList;

void event_list_add(EventList *list, const Event *event);
void event_list_remove(EventList *list, int index);
void event_list_free(EventList *list);

/* ---- JSON ---- */

json_t *event_to_json(const Event *event);

/* Never fails: what is no event of ours is EVENT_UNKNOWN. Of kinds that share a name, it gives
 * the first. */
Event *event_from_json(const json_t *record);

/* One line, without its line break, to be freed. */
char *event_line(const Event *event);
void event_print(const Event *event, FILE *stream);

extern const Schema *const event_schemas[EVENT_KIND_COUNT];

/* For structs that are kept or sent apart from an Event. */
extern const Schema bench_schema;

extern const Schema epoch_schema;
extern const Schema names_by_pass_schema;
extern const Schema profile_schema;
extern const Schema layer_profile_schema;
extern const Schema request_schema;
extern const Schema search_schema;
extern const Schema candidate_schema;

#endif
