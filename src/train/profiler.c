#include "train/profiler.h"

/* Means are over about this many of the latest values. In a trial, where plain and profiled steps
 * take turns, the step and its parts then cover the same stretch of time. */
enum {
    REMEMBERED = 100
};

const char *const phase_names[PHASE_COUNT] = {"data", "forward", "backward", "optimizer"};

void profiler_reset(Profiler *profiler)
{
    free(profiler->op_milliseconds);
    *profiler = (Profiler){0};
}

static void blend(double *mean, double value, int64_t count, int64_t remembered)
{
    *mean += (value - *mean) / (double)clamped(count, 1, remembered);
}

void profiler_add_step(Profiler *profiler, const Outcome *outcome)
{
    if (outcome->batch < profiler->batch) {
        return;
    }
    profiler->steps = outcome->batch > profiler->batch ? 0 : profiler->steps;
    profiler->batch = outcome->batch;
    /* The first step also pays for touching its memory, so the second replaces it. */
    blend(&profiler->step_seconds, outcome->seconds, profiler->steps, REMEMBERED);
    blend(&profiler->busy_seconds, outcome->result.busy_seconds, profiler->steps, REMEMBERED);
    profiler->steps++;
}

void profiler_add_sample(Profiler *profiler, const Program *program)
{
    if (!profiler->op_milliseconds || !program_key_equal(profiler->key, program->key)) {
        free(profiler->op_milliseconds);
        profiler->op_milliseconds = memory_new((size_t)program->op_count, sizeof(double));
        profiler->key = program->key;
        profiler->samples = 0;
    }
    profiler->samples++;
    for (int i = 0; i < program->op_count; i++) {
        blend(&profiler->op_milliseconds[i], program->ops[i].report.milliseconds, profiler->samples,
              REMEMBERED);
    }
}

Phase op_phase(const Op *op)
{
    if (op->kind == OP_GATHER) {
        return PHASE_DATA;
    }
    if (op->kind == OP_UPDATE || op->kind == OP_ACCUMULATE) {
        return PHASE_OPTIMIZER;
    }
    return op->pass == PASS_FORWARD ? PHASE_FORWARD : PHASE_BACKWARD;
}

const Op *group_leader(const Program *program, int first, int *length)
{
    const Op *leader = &program->ops[first];
    int end = first + 1;
    for (; end < program->op_count && program->ops[end].report.joined; end++) {
        const Layer *layer = op_layer(program, &program->ops[end]);
        leader = layer && layer->tensor_count > 0 ? &program->ops[end] : leader;
    }
    *length = end - first;
    return leader;
}

const char *op_name(const Program *program, const Op *op)
{
    static const char *const names[OP_KIND_COUNT] = {[OP_GATHER] = "gather",
                                                     [OP_LOSS] = "loss",
                                                     [OP_ACCUMULATE] = "accumulate",
                                                     [OP_UPDATE] = "update"};
    const Layer *layer = op_layer(program, op);
    return layer ? layer->name : names[op->kind];
}

typedef struct {
    const Op *leader;
    double milliseconds[PHASE_COUNT];
    double flops;
    double bytes;
    size_t workspace_bytes;
    bool tensor_cores;
    bool nondeterministic;
    const char *algorithms[PASS_WEIGHTS + 1];
    Label type;
} Row;

static void add_group(Row *row, const Profiler *profiler, const Program *program, int first,
                      int length, const Op *leader)
{
    bool names_type = !row->leader;
    row->leader = names_type ? leader : row->leader;
    row->bytes += op_bytes(program, leader);
    for (int i = first; i < first + length; i++) {
        const Op *op = &program->ops[i];
        const Layer *layer = op_layer(program, op);
        row->milliseconds[op_phase(leader)] += profiler->op_milliseconds[i];
        row->flops += op_flops(program, op);
        row->workspace_bytes =
            (size_t)larger((int64_t)row->workspace_bytes, (int64_t)op->report.workspace_bytes);
        row->tensor_cores |= op->report.tensor_cores;
        row->nondeterministic |= op->report.nondeterministic;
        if (*op->report.algorithm) {
            row->algorithms[op->pass] = op->report.algorithm;
        }
        if (names_type) {
            const char *type = op->kind == OP_ADD ? "add"
                               : layer            ? layer->type
                                                  : op_name(program, op);
            TEXT_APPEND(row->type.text, "%s%s", i > first ? "+" : "", type);
        }
    }
}

static json_t *row_record(const Row *row, const Program *program)
{
    static const char *const pass_names[] = {"forward", "backward", "weights"};
    const double *times = row->milliseconds;
    json_t *record = json_object();
    record_set_text(record, "name", op_name(program, row->leader));
    record_set_text(record, "type", row->type.text);
    record_set_number(record, "ms",
                      times[PHASE_DATA] + times[PHASE_FORWARD] + times[PHASE_BACKWARD] +
                          times[PHASE_OPTIMIZER]);
    record_set_number(record, "forward_ms", times[PHASE_FORWARD]);
    record_set_number(record, "backward_ms", times[PHASE_BACKWARD]);
    record_set_number(record, "flops", row->flops);
    record_set_number(record, "bytes", row->bytes);
    record_set_integer(record, "workspace_bytes", (int64_t)row->workspace_bytes);
    record_set_flag(record, "tensor_cores", row->tensor_cores);
    record_set_flag(record, "deterministic", !row->nondeterministic);

    json_t *algorithms = json_object();
    for (int pass = 0; pass < COUNT_OF(pass_names); pass++) {
        if (row->algorithms[pass]) {
            record_set_text(algorithms, pass_names[pass], row->algorithms[pass]);
        }
    }
    json_object_set_new(record, "algorithms", algorithms);
    return record;
}

/* The gather comes first, then the layers, then the loss and the update. */
static int row_of(const Program *program, const Op *op)
{
    if (op->layer != NO_LAYER || op->kind == OP_GATHER) {
        return op->layer + 1;
    }
    return program->model->layer_count + (op->kind == OP_LOSS ? 1 : 2);
}

json_t *profiler_record(const Profiler *profiler, const Program *program)
{
    int row_count = program->model->layer_count + 3;
    Row *rows = memory_new((size_t)row_count, sizeof *rows);
    for (int first = 0, length = 0; first < program->op_count; first += length) {
        const Op *leader = group_leader(program, first, &length);
        add_group(&rows[row_of(program, leader)], profiler, program, first, length, leader);
    }

    double totals[PHASE_COUNT] = {0};
    json_t *layers = json_array();
    for (int i = 0; i < row_count; i++) {
        for (int phase = 0; phase < PHASE_COUNT; phase++) {
            totals[phase] += rows[i].milliseconds[phase];
        }
        if (rows[i].leader) {
            json_array_append_new(layers, row_record(&rows[i], program));
        }
    }
    free(rows);

    json_t *phases = json_object();
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        record_set_number(phases, phase_names[phase], totals[phase]);
    }
    json_t *record = record_new("profile");
    record_set_number(record, "step_ms", 1000 * profiler->step_seconds);
    record_set_number(record, "device_ms", 1000 * profiler->busy_seconds);
    record_set_integer(record, "batch_size", program->key.batch);
    record_set_integer(record, "sampled_steps", profiler->samples);
    json_object_set_new(record, "phases", phases);
    json_object_set_new(record, "layers", layers);
    return record;
}
