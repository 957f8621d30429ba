#include "engine/rank_gauges.h"

#include "base/memory.h"

RankGauges rank_gauges_read(const Nvml *nvml)
{
    if (!nvml) {
        return (RankGauges){0};
    }
    Event *event = nvml_read(nvml);
    const TextList *reasons = &event->gpu.throttled_by;
    RankGauges gauges = {.are_known = true, .numbers = event->gpu};
    gauges.numbers.throttled_by = (TextList){0};
    gauges.throttle_count = reasons->count;
    for (int i = 0; i < reasons->count; i++) {
        TEXT_COPY(gauges.throttled_by[i], reasons->items[i]);
    }
    event_free(event);
    return gauges;
}

GpuEvent *rank_gauges_describe(const RankGauges *gauges)
{
    if (!gauges->are_known) {
        return NULL;
    }
    GpuEvent *gpu = NEW(GpuEvent);
    *gpu = gauges->numbers;
    TextList *reasons = &gpu->throttled_by;
    for (int i = 0; i < gauges->throttle_count; i++) {
        schema_set_text(APPEND(reasons->items, reasons->count), gauges->throttled_by[i]);
    }
    return gpu;
}
