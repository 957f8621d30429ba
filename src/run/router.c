#include "run/router.h"

enum {
    EVENTS_PER_TURN = 8192
};

#define MEASURE_SECONDS 0.25
#define SAVE_SECONDS 300.0

static void take_history(Router *router, const Event *event, double now)
{
    run_status_add_history(router->status, event);
    publish(router->publisher, event, now);
    if (event->kind == EVENT_START) {
        router->next_save_at = now + SAVE_SECONDS;
        router->next_measure_at = 0;
        router->telemetry = telemetry_start(text_or_empty(event->start.circumstances.bus_id));
    }
}

static void take_trace(Router *router, const TraceEvent *event, double now)
{
    Error error;
    if (!record_save(event->trace, router->trace_path, &error)) {
        publish_notice(router->publisher, "warning", error.text, now);
    }
}

static void take_view(Router *router, const Event *event, double now)
{
    EventKind kind = event->kind;
    if (kind == EVENT_TUNED || kind == EVENT_VERIFIED) {
        console_add(router->publisher->console, event);
    }
    run_status_add_view(router->status, event);
    bool is_passing = kind == EVENT_PROFILE || kind == EVENT_GPU || kind == EVENT_RANKS ||
                      kind == EVENT_EVALUATION;
    clients_add(router->publisher->clients, event, is_passing, now);
}

static void take_event(Router *router, const Event *event, double now)
{
    Publisher *publisher = router->publisher;
    switch (event->kind) {
    case EVENT_START:
    case EVENT_EPOCH:
    case EVENT_VALIDATION:
    case EVENT_EDIT:
    case EVENT_RESUME:
    case EVENT_REWIND:
    case EVENT_NOTICE:
    case EVENT_FOLDS:
        take_history(router, event, now);
        break;
    case EVENT_END:
        event_keep(&router->end, event);
        break;
    case EVENT_PROGRESS:
        console_add(publisher->console, event);
        clients_add(publisher->clients, event, true, now);
        break;
    case EVENT_TRACE:
        take_trace(router, &event->trace, now);
        break;
    case EVENT_REPLY:
        clients_add(publisher->clients, event, false, now);
        break;
    default:
        take_view(router, event, now);
    }
}

static void take_steps(Router *router, StepTally *steps, double now)
{
    if (steps->device_bytes == 0) {
        if (now >= router->next_measure_at || steps->step <= 2) {
            router->resident_bytes = memory_resident();
            router->next_measure_at = now + MEASURE_SECONDS;
        }
        steps->device_bytes = router->resident_bytes;
    }
    run_status_add_steps(router->status, steps);
    publish_steps(router->publisher, steps, now);
}

static void take_snapshot(Router *router, Snapshot *snapshot, SaveKind kind, double now)
{
    /* A resumed run's history is cut at a checkpoint's step, so no line may span one. */
    if (kind != SAVE_BEST) {
        journal_flush(router->publisher->journal);
        router->next_save_at = now + SAVE_SECONDS;
    }
    saver_submit(router->saver, snapshot, kind);
}

bool router_take_events(Router *router, Trainer *trainer, double now)
{
    int taken = 0;
    for (Dispatch dispatch; taken < EVENTS_PER_TURN && trainer_receive(trainer, &dispatch);
         taken++) {
        if (dispatch.kind == DISPATCH_STEPS) {
            take_steps(router, &dispatch.steps, now);
        } else if (dispatch.kind == DISPATCH_EVENT) {
            take_event(router, dispatch.event, now);
            event_free(dispatch.event);
        } else {
            take_snapshot(router, dispatch.snapshot, dispatch.save, now);
        }
    }
    return taken == EVENTS_PER_TURN;
}

void router_take_reports(Router *router, double now)
{
    EventList saved = saver_take_events(router->saver);
    publish_all(router->publisher, &saved, now);
    event_list_free(&saved);

    Event *gauges = telemetry_take(router->telemetry);
    if (gauges) {
        take_view(router, gauges, now);
        event_free(gauges);
    }
}

void router_stop_gauges(Router *router)
{
    telemetry_stop(router->telemetry);
    router->telemetry = NULL;
}

bool router_take_due_save(Router *router, double now)
{
    const RunStatus *status = router->status;
    bool is_due =
        status->settings.checkpoint_every == 0 && !status->paused && now >= router->next_save_at;
    if (is_due) {
        router->next_save_at = now + SAVE_SECONDS;
    }
    return is_due;
}
