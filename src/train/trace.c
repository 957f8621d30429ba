#include "train/trace.h"

/* Viewers round a span's start and its length to nanoseconds apart, and drop one that then overlaps
 * the next. An eighth of a microsecond is exact in nanoseconds and in a double. */
#define TICKS_PER_MICROSECOND 8

static json_t *add_span(json_t *events, const char *name, const char *category, double start,
                        double microseconds)
{
    json_t *span = json_pack("{sssssssfsfsisi}", "name", name, "cat", category, "ph", "X", "ts",
                             start, "dur", microseconds, "pid", 1, "tid", 1);
    json_array_append_new(events, span);
    return span;
}

static json_t *describe_group(const Program *program, const Node *leader)
{
    const NodeReport *report = program_report(program, leader);
    const char *type = leader->layer == NO_LAYER ? "" : program->model->layers[leader->layer].type;
    json_t *group = json_pack("{ssssss}", "type", type, "algorithm", report->algorithm, "source",
                              node_source(program, leader));
    if (*report->engine) {
        record_set_text(group, "engine", report->engine);
    }
    if (program->has_graph &&
        program_region_of(program, program_index(program, leader))->overlaps) {
        record_set_flag(group, "forks", true);
    }
    return group;
}

void trace_add_step(json_t *trace, const Program *program, int64_t step)
{
    if (!json_object_get(trace, "traceEvents")) {
        json_object_set_new(trace, "traceEvents", json_array());
    }
    json_t *events = json_object_get(trace, "traceEvents");
    const json_t *last = json_array_get(events, json_array_size(events) - 1);
    double start = last ? ceil(record_number(last, "ts") + record_number(last, "dur")) + 1 : 0;
    json_t *whole =
        add_span(events, text_label("step %lld", (long long)step).text, "step", start, 0);

    double now = start;
    for (int first = 0, length = 0; first < program->graph->node_count; first += length) {
        const Node *leader = group_leader(program, first, &length);
        double microseconds = 0;
        for (int i = first; i < first + length; i++) {
            microseconds += 1000.0 * program->reports[i].milliseconds;
        }
        microseconds = round(microseconds * TICKS_PER_MICROSECOND) / TICKS_PER_MICROSECOND;
        const char *category = group_backward_share(program, first, length) > 0
                                   ? "forward,backward"
                                   : phase_names[node_phase(leader)];
        json_t *span = add_span(events, node_name(program, leader), category, now, microseconds);
        json_object_set_new(span, "args", describe_group(program, leader));
        now += microseconds;
    }
    record_set_number(whole, "dur", now - start);
}
