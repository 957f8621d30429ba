#include "train/profiler.h"

#include "base/statistics.h"

#include <string.h>

void profiler_reset(Profiler *profiler)
{
    free(profiler->node_milliseconds);
    *profiler = (Profiler){0};
}

void profiler_add_step(Profiler *profiler, const Outcome *outcome)
{
    if (outcome->batch < profiler->batch) {
        return;
    }
    profiler->steps = outcome->batch > profiler->batch ? 0 : profiler->steps;
    profiler->batch = outcome->batch;
    /* The first step also pays for touching its memory, so the second replaces it. */
    int slot = (int)(larger(profiler->steps++ - 1, 0) % RECENT_STEPS);
    profiler->recent_seconds[slot] = outcome->seconds;
    profiler->recent_busy_seconds[slot] = outcome->result.busy_seconds;
}

static double median_of_recent(const Profiler *profiler, const double *recent)
{
    double values[RECENT_STEPS];
    memcpy(values, recent, sizeof values);
    return statistics_quantile(values, (int)clamped(profiler->steps - 1, 1, RECENT_STEPS), 0.5);
}

double profiler_step_seconds(const Profiler *profiler)
{
    return median_of_recent(profiler, profiler->recent_seconds);
}

void profiler_add_sample(Profiler *profiler, const Program *program)
{
    if (!profiler->node_milliseconds || !program_key_equal(profiler->key, program->key)) {
        free(profiler->node_milliseconds);
        profiler->node_milliseconds =
            memory_new(KEPT_SAMPLES * (size_t)program->graph->node_count, sizeof(float));
        profiler->key = program->key;
        profiler->samples = 0;
    }
    int slot = (int)(profiler->samples++ % KEPT_SAMPLES);
    StepSample *sample = &profiler->kept[slot];
    *sample = (StepSample){
        .step_ms = 1000 * profiler_step_seconds(profiler),
        .busy_ms = 1000 * median_of_recent(profiler, profiler->recent_busy_seconds),
        .node_milliseconds =
            profiler->node_milliseconds + (size_t)slot * (size_t)program->graph->node_count,
    };
    for (int i = 0; i < program->graph->node_count; i++) {
        sample->node_milliseconds[i] = program->reports[i].milliseconds;
        sample->ops_ms += sample->node_milliseconds[i];
    }
}

static int by_slowdown(const void *a, const void *b)
{
    const StepSample *first = a;
    const StepSample *second = b;
    double difference = first->ops_ms * second->step_ms - second->ops_ms * first->step_ms;
    return (difference > 0) - (difference < 0);
}

/* A sampled step may be interrupted, or lucky, unlike the steps around it. So the mean is of the
 * middle half, going by how they compare with those. `node_milliseconds` is to be freed. */
static StepSample typical_sample(const Profiler *profiler, int node_count)
{
    StepSample sorted[KEPT_SAMPLES];
    int count = (int)smaller(profiler->samples, KEPT_SAMPLES);
    memcpy(sorted, profiler->kept, sizeof sorted);
    qsort(sorted, (size_t)count, sizeof *sorted, by_slowdown);

    StepSample mean = {.node_milliseconds = memory_new((size_t)node_count, sizeof(float))};
    int skipped = (count + 1) / 4;
    int used = count - 2 * skipped;
    for (const StepSample *sample = sorted + skipped; sample < sorted + skipped + used; sample++) {
        mean.step_ms += sample->step_ms / used;
        mean.busy_ms += sample->busy_ms / used;
        for (int i = 0; i < node_count; i++) {
            mean.node_milliseconds[i] += sample->node_milliseconds[i] / (float)used;
        }
    }
    return mean;
}

Phase node_phase(const Node *node)
{
    if (node->op->role == ROLE_DATA) {
        return PHASE_DATA;
    }
    if (node->op->role == ROLE_OPTIMIZER) {
        return PHASE_OPTIMIZER;
    }
    if (node->op->role == ROLE_COMMUNICATION) {
        return PHASE_COMMUNICATION;
    }
    return node->pass == PASS_FORWARD ? PHASE_FORWARD : PHASE_BACKWARD;
}

const char *node_source(const Program *program, const Node *node)
{
    return node->layer == NO_LAYER ? "" : text_or_empty(program->model->layers[node->layer].source);
}

/* Of like nodes the earliest layer leads, so that their two passes share a row. */
static bool outranks(const Node *node, const Node *leader)
{
    double more = node_flops(node) - node_flops(leader);
    return more > 0 || (more == 0 && node->op == leader->op && node->layer < leader->layer);
}

const Node *group_leader(const Program *program, int first, int *length)
{
    Region group = {.nodes = &program->graph->nodes[first], .count = 1};
    while (first + group.count < program->graph->node_count &&
           program->reports[first + group.count].joined) {
        group.count++;
    }
    *length = group.count;
    const Node *leader = region_leader(&group);
    for (const Node *node = group.nodes; node < group.nodes + group.count; node++) {
        if (leader->layer != NO_LAYER && node->layer != NO_LAYER && outranks(node, leader)) {
            leader = node;
        }
    }
    return leader;
}

double group_backward_share(const Program *program, int first, int length)
{
    double flops[PHASE_COUNT] = {0};
    for (int i = first; i < first + length; i++) {
        const Node *node = &program->graph->nodes[i];
        flops[node_phase(node)] += program_flops(program, node);
    }
    double forward = flops[PHASE_FORWARD];
    return forward > 0 ? flops[PHASE_BACKWARD] / (forward + flops[PHASE_BACKWARD]) : 0;
}

typedef struct {
    const Node *leader;
    double milliseconds[PHASE_COUNT];
    double flops;
    double bytes;
    size_t workspace_bytes;
    bool tensor_cores;
    bool nondeterministic;
    const NodeReport *reports[PASS_COUNT];
    Label type;
    bool is_divided;
    bool is_typed; /* with its own layer's type */
} Row;

/* A layer's type stands for all of its nodes, those that come after the loss included. A long way
 * to the loss is named by its two ends. */
static void add_types(Row *row, const Program *program, const Node *nodes, int length)
{
    enum {
        MOST_TYPES_BEFORE_LOSS = 2
    };
    const Node *loss = region_find(&(Region){nodes, .count = length}, &op_loss);
    if (loss && loss - nodes > MOST_TYPES_BEFORE_LOSS) {
        TEXT_APPEND(row->type.text, "%s+...+%s", node_type(program, nodes), loss->op->name);
        row->is_typed = true;
        return;
    }
    for (const Node *node = nodes; node < (loss ? loss + 1 : nodes + length); node++) {
        const Layer *layer = node->layer == NO_LAYER ? NULL : &program->model->layers[node->layer];
        bool is_own = layer && node->layer == row->leader->layer;
        bool continues_layer = layer && node > nodes && node[-1].layer == node->layer;
        bool is_inner = layer && node->pass == PASS_FORWARD && node->outputs[0] != layer->output;
        if (!continues_layer && !(is_own && row->is_typed)) {
            TEXT_APPEND(row->type.text, "%s%s", *row->type.text ? "+" : "",
                        is_inner ? layer->type : node_type(program, node));
        }
        row->is_typed |= is_own;
    }
}

static void add_group(Row *row, const StepSample *sample, const Program *program, int first,
                      int length, const Node *leader)
{
    if (!row->leader || (leader->layer != NO_LAYER && leader->pass == PASS_FORWARD)) {
        row->leader = row->leader ? row->leader : leader;
        add_types(row, program, &program->graph->nodes[first], length);
    }
    row->bytes += program_bytes(program, leader);
    double backward = group_backward_share(program, first, length);
    Phase phase = backward > 0 ? PHASE_FORWARD : node_phase(leader);
    row->is_divided |= backward > 0;
    for (int i = first; i < first + length; i++) {
        const Node *node = &program->graph->nodes[i];
        const NodeReport *report = &program->reports[i];
        row->milliseconds[phase] += (1 - backward) * sample->node_milliseconds[i];
        row->milliseconds[PHASE_BACKWARD] += backward * sample->node_milliseconds[i];
        row->flops += program_flops(program, node);
        row->workspace_bytes =
            (size_t)larger((int64_t)row->workspace_bytes, (int64_t)report->workspace_bytes);
        row->tensor_cores |= report->tensor_cores;
        row->nondeterministic |= report->nondeterministic;
        if (*report->algorithm && (node == leader || !row->reports[node->pass])) {
            row->reports[node->pass] = report;
        }
    }
}

/* `report` is NULL for a pass that the layer lacks. */
static void name_method(const NodeReport *report, const char **algorithm, const char **engine)
{
    if (report) {
        schema_set_text(algorithm, report->algorithm);
    }
    if (report && *report->engine) {
        schema_set_text(engine, report->engine);
    }
}

/* It owns its texts. */
static LayerProfile profile_of(const Row *row, const Program *program)
{
    const double *times = row->milliseconds;
    LayerProfile layer = {
        .forward_ms = times[PHASE_FORWARD],
        .backward_ms = times[PHASE_BACKWARD],
        .is_divided = row->is_divided,
        .flops = row->flops,
        .bytes = row->bytes,
        .workspace_bytes = (int64_t)row->workspace_bytes,
        .tensor_cores = row->tensor_cores,
        .deterministic = !row->nondeterministic,
        .is_communication = node_phase(row->leader) == PHASE_COMMUNICATION,
    };
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        layer.ms += times[phase];
    }
    schema_set_text(&layer.name, layer.is_communication ? phase_names[PHASE_COMMUNICATION]
                                                        : node_name(program, row->leader));
    schema_set_text(&layer.type, row->type.text);
    if (*node_source(program, row->leader)) {
        schema_set_text(&layer.source, node_source(program, row->leader));
    }
    name_method(row->reports[PASS_FORWARD], &layer.algorithms.forward, &layer.engines.forward);
    name_method(row->reports[PASS_BACKWARD], &layer.algorithms.backward, &layer.engines.backward);
    name_method(row->reports[PASS_WEIGHTS], &layer.algorithms.weights, &layer.engines.weights);
    return layer;
}

bool profile_estimates(const ProfileEvent *profile, Phase phase)
{
    bool is_divided = false;
    for (int i = 0; i < profile->layers.count; i++) {
        is_divided |= profile->layers.items[i].is_divided;
    }
    return is_divided && (phase == PHASE_FORWARD || phase == PHASE_BACKWARD);
}

static const char *either(const char *engine, const char *algorithm)
{
    return engine && *engine ? engine : text_or_empty(algorithm);
}

NamesByPass profile_names(const LayerProfile *layer)
{
    return (NamesByPass){either(layer->engines.forward, layer->algorithms.forward),
                         either(layer->engines.backward, layer->algorithms.backward),
                         either(layer->engines.weights, layer->algorithms.weights)};
}

Phrase profile_methods(const LayerProfile *layer)
{
    NamesByPass by_pass = profile_names(layer);
    const char *names[] = {by_pass.forward, by_pass.backward, by_pass.weights};
    Phrase methods = {""};
    const char *last = "";
    for (int i = 0; i < COUNT_OF(names); i++) {
        if (*names[i] && !text_equal(names[i], last)) {
            TEXT_APPEND(methods.text, "%s%s", *last ? ", " : "", names[i]);
            last = names[i];
        }
    }
    return methods;
}

/* The gather comes first, then the layers, and then these. */
enum {
    ROW_LOSS = 1,
    ROW_COMMUNICATION,
    ROW_UPDATE,
};

static int row_of(const Program *program, const Node *node)
{
    if (node->layer != NO_LAYER || node->op->role == ROLE_DATA) {
        return node->layer + 1;
    }
    int after_layers = node->op->role == ROLE_LOSS            ? ROW_LOSS
                       : node->op->role == ROLE_COMMUNICATION ? ROW_COMMUNICATION
                                                              : ROW_UPDATE;
    return program->model->layer_count + after_layers;
}

static void describe_batch(ProfileEvent *profile, ProgramKey key)
{
    profile->batch_size = key.ranks > 0 ? key.whole_batch : key.batch;
    if (key.ranks > 0) {
        profile->ranks = some_integer(key.ranks);
        profile->rank_batch_size = some_integer(key.batch);
    }
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        profile->phases.ms[phase].is_present = phase != PHASE_COMMUNICATION || key.ranks > 0;
    }
}

Event *profiler_event(const Profiler *profiler, const Program *program)
{
    StepSample typical = typical_sample(profiler, program->graph->node_count);
    int row_count = program->model->layer_count + ROW_UPDATE + 1;
    Row *rows = memory_new((size_t)row_count, sizeof *rows);
    for (int first = 0, length = 0; first < program->graph->node_count; first += length) {
        const Node *leader = group_leader(program, first, &length);
        add_group(&rows[row_of(program, leader)], &typical, program, first, length, leader);
    }

    Event *event = event_new(EVENT_PROFILE);
    ProfileEvent *profile = &event->profile;
    profile->step_ms = typical.step_ms;
    profile->device_ms = typical.busy_ms;
    describe_batch(profile, program->key);
    profile->sampled_steps = profiler->samples;
    for (int i = 0; i < row_count; i++) {
        for (int phase = 0; phase < PHASE_COUNT; phase++) {
            profile->phases.ms[phase].value += rows[i].milliseconds[phase];
        }
        if (rows[i].leader) {
            *APPEND(profile->layers.items, profile->layers.count) = profile_of(&rows[i], program);
        }
    }
    free(rows);
    free(typical.node_milliseconds);
    return event;
}
