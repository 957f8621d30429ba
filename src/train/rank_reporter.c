#include "train/rank_reporter.h"

#include "base/clock.h"
#include "engine/crew.h"

#define REPORT_SECONDS 1.0

/* It owns its members. */
static RankState state_of(const RankReport *report)
{
    RankState state = {
        .steps = report->steps,
        .batch_size = report->batch,
        .step_ms = 1000 * report->step_seconds,
        .work_ms = 1000 * (report->busy_seconds - report->waiting_seconds),
        .waiting_ms = 1000 * report->waiting_seconds,
        .memory_bytes = (int64_t)report->memory_bytes,
        .gpu = rank_gauges_describe(&report->gauges),
    };
    schema_set_text(&state.host, report->host);
    schema_set_text(&state.device, report->device);
    return state;
}

Event *rank_reports_take(Engine *engine, Error *error)
{
    int count = engine_rank_count(engine);
    RankReport *reports = memory_new((size_t)count, sizeof *reports);
    Event *event = engine_report_ranks(engine, reports, error) ? event_new(EVENT_RANKS) : NULL;
    for (int rank = 0; event && rank < count; rank++) {
        *APPEND(event->ranks.ranks.items, event->ranks.ranks.count) = state_of(&reports[rank]);
    }
    free(reports);
    return event;
}

bool rank_reports_discard(Engine *engine, Error *error)
{
    if (engine_rank_count(engine) == 1) {
        return true;
    }
    Event *event = rank_reports_take(engine, error);
    bool taken = event != NULL;
    event_free(event);
    return taken;
}

/* On a GPU, no step may have finished yet. */
static bool report(RankReporter *reporter, Error *error)
{
    Event *event = rank_reports_take(&reporter->stepper->engine, error);
    if (!event) {
        return false;
    }
    if (event->ranks.ranks.items[0].steps > 0) {
        reporter->has_reported = true;
        outbox_send(reporter->stepper->outbox, event);
    }
    event_free(event);
    return true;
}

bool rank_reporter_note_step(RankReporter *reporter, Error *error)
{
    if (engine_rank_count(&reporter->stepper->engine) == 1 || clock_now() < reporter->due_at) {
        return true;
    }
    bool is_first = reporter->due_at == 0;
    reporter->due_at = clock_now() + REPORT_SECONDS;
    return is_first || report(reporter, error);
}

bool rank_reporter_finish(RankReporter *reporter, Error *error)
{
    return reporter->due_at == 0 || reporter->has_reported || report(reporter, error);
}
