#include "run/latest.h"

/* 0 for a kind that is not kept. */
static const size_t offsets[EVENT_KIND_COUNT] = {
    [EVENT_START] = offsetof(Latest, start),
    [EVENT_STEP] = offsetof(Latest, step),
    [EVENT_EPOCH] = offsetof(Latest, epoch),
    [EVENT_VALIDATION] = offsetof(Latest, validation),
    [EVENT_RESUME] = offsetof(Latest, resume),
    [EVENT_FOLDS] = offsetof(Latest, folds),
    [EVENT_END] = offsetof(Latest, end),
    [EVENT_MEMORY] = offsetof(Latest, memory),
    [EVENT_GRAPH] = offsetof(Latest, graph),
    [EVENT_GPU] = offsetof(Latest, gpu),
    [EVENT_RANKS] = offsetof(Latest, ranks),
    [EVENT_DIVERGED] = offsetof(Latest, diverged),
    [EVENT_LAYERS] = offsetof(Latest, layers),
    [EVENT_EVALUATION] = offsetof(Latest, evaluation),
    [EVENT_SAMPLE] = offsetof(Latest, sample),
    [EVENT_PROFILE] = offsetof(Latest, profile),
    [EVENT_CEILINGS] = offsetof(Latest, ceilings),
    [EVENT_DOCTOR] = offsetof(Latest, doctor),
    [EVENT_BATCH_SWEEP] = offsetof(Latest, batch_sweep),
    [EVENT_LR_SWEEP] = offsetof(Latest, lr_sweep),
    [EVENT_PROGRESS] = offsetof(Latest, progress),
};

static void *member_for(Latest *latest, EventKind kind)
{
    return offsets[kind] ? (char *)latest + offsets[kind] : NULL;
}

void latest_open(Latest *latest)
{
    *latest = (Latest){0};
    for (EventKind kind = EVENT_UNKNOWN; kind < EVENT_KIND_COUNT; kind++) {
        if (offsets[kind]) {
            schema_read(event_schemas[kind], NULL, member_for(latest, kind));
        }
    }
}

void latest_close(Latest *latest)
{
    for (EventKind kind = EVENT_UNKNOWN; kind < EVENT_KIND_COUNT; kind++) {
        if (offsets[kind]) {
            schema_release(event_schemas[kind], member_for(latest, kind));
        }
    }
}

void latest_put(Latest *latest, const Event *event)
{
    void *member = member_for(latest, event->kind);
    if (member) {
        schema_release(event_schemas[event->kind], member);
        schema_copy(event_schemas[event->kind], event_body(event), member);
        latest->has[event->kind] = true;
    }
}

void latest_forget(Latest *latest, EventKind kind)
{
    if (latest->has[kind]) {
        schema_release(event_schemas[kind], member_for(latest, kind));
        schema_read(event_schemas[kind], NULL, member_for(latest, kind));
        latest->has[kind] = false;
    }
}

const EpochEvent *latest_scores(const Latest *latest)
{
    if (latest->validation.step.value > latest->epoch.step.value) {
        return &latest->validation;
    }
    return latest->has[EVENT_EPOCH] ? &latest->epoch : NULL;
}

bool latest_is_text(const Latest *latest)
{
    return latest->start.context.is_present || latest->step.tokens_per_s.is_present;
}

const Circumstances *latest_circumstances(const Latest *latest)
{
    return latest->has[EVENT_RESUME] ? &latest->resume.circumstances : &latest->start.circumstances;
}
