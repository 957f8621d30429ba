#include "engine/id_check.h"

#include "graph/interpreter.h"
#include "ops/ops.h"

enum {
    MAX_FLOPS = 1000000,    /* behind one value, for each sample */
    MAX_VALUES = 1 << 26,   /* in all that the interpreter holds for one sample */
    CHUNK_VALUES = 1 << 18, /* which it is given at a time */
    MAX_TOKENS = 1 << 20,   /* of a corpus, whose ids are all within the tokenizer's */
};

/* What is known of one of the graph's values. */
typedef struct {
    double flops;         /* behind it; infinite if the data and the constants do not settle it */
    const Value *source;  /* that it is an unchanged copy of, or itself */
    bool is_needed;       /* to work out some ids */
    double *state_values; /* if it is needed, and lies in the state */
} Trace;

typedef struct {
    const Model *model;
    const TorchModel *torch;
    const Dataset *dataset;
    Trace *traces; /* by value */
    int *readers;  /* the nodes whose ids are to be worked out */
    int reader_count;
} Check;

static int64_t table_rows(const Node *reader)
{
    return reader->inputs[OPERAND_WEIGHT]->type.axes[0].size;
}

static bool refuse(const Check *check, const Node *reader, const char *finding, Error *error)
{
    const Layer *layer = &check->model->layers[reader->layer];
    return error_input(error, "%s, but layer '%s' (%s) has %s rows, and takes ids from 0 to %s",
                       finding, layer->name, layer->type, text_count(table_rows(reader)).text,
                       text_count(table_rows(reader) - 1).text);
}

/* ---- Where ids come from ---- */

static Trace trace_of_result(const Trace *traces, const Node *node, const Value *result)
{
    Trace trace = {node->op->dependence == DEPENDS_ON_NOTHING ? node_flops(node) : INFINITY,
                   .source = result};
    double deepest = 0;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        deepest = fmax(deepest, node->inputs[i] ? traces[node->inputs[i]->id].flops : 0);
    }
    trace.flops += deepest;
    if (node->op->is_view && node->op->is_view(node, 1)) {
        trace.source = traces[node->inputs[0]->id].source;
    }
    return trace;
}

static Trace *trace_values(const Model *model)
{
    const Graph *graph = &model->graph;
    Trace *traces = memory_new((size_t)graph->value_count, sizeof *traces);
    for (int id = 0; id < graph->value_count; id++) {
        const Value *value = graph->values[id];
        bool changes =
            value_is_state(value) && !parameter_is_constant(model_parameter(model, value));
        traces[id] = (Trace){changes ? INFINITY : 0, .source = value};
    }
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        for (int i = 0; i < MAX_OPERANDS && node->outputs[i]; i++) {
            traces[node->outputs[i]->id] = trace_of_result(traces, node, node->outputs[i]);
        }
    }
    return traces;
}

/* The input whose least and largest values the loader has seen, if the node reads one; else -1. */
static int known_input(const Check *check, const Node *reader)
{
    const Value *source = check->traces[reader->inputs[OPERAND_SOURCE]->id].source;
    for (int i = 0; i < task_input_count(&check->model->task); i++) {
        bool was_read_as_ids = !check->torch || check->torch->signature.inputs.items[i].is_ids;
        if (source == check->model->binding.inputs[i] && was_read_as_ids &&
            *check->dataset->largest_ids[i]) {
            return i;
        }
    }
    return -1;
}

/* Checks the readers of known inputs, and lists the others. */
static bool sort_readers(Check *check, Error *error)
{
    const Graph *graph = &check->model->graph;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (!node->op->takes_ids) {
            continue;
        }
        Trace *ids = &check->traces[node->inputs[OPERAND_SOURCE]->id];
        int input = known_input(check, node);
        if (input >= 0 && task_input(&check->dataset->task, input).ids > table_rows(node)) {
            return refuse(check, node, check->dataset->largest_ids[input], error);
        }
        if (input < 0 && ids->flops <= MAX_FLOPS) {
            ids->is_needed = true;
            *APPEND(check->readers, check->reader_count) = (int)(node - graph->nodes);
        }
    }
    return true;
}

static bool is_needed(const Check *check, const Node *node)
{
    bool needed = false;
    for (int i = 0; i < MAX_OPERANDS && node->outputs[i]; i++) {
        needed |= check->traces[node->outputs[i]->id].is_needed;
    }
    return needed;
}

/* Returns how many elements the needed values have, for one sample. */
static int64_t mark_needed(const Check *check)
{
    const Graph *graph = &check->model->graph;
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const Node *node = &graph->nodes[index];
        bool needed = is_needed(check, node);
        for (int i = 0; needed && i < NODE_VALUES; i++) {
            if (node_value(node, i)) {
                check->traces[node_value(node, i)->id].is_needed = true;
            }
        }
    }
    int64_t count = 0;
    for (int id = 0; id < graph->value_count; id++) {
        count += check->traces[id].is_needed ? type_size(&graph->values[id]->type, 1) : 0;
    }
    return count;
}

/* ---- Constants ---- */

/* NULL unless that value is needed, and lies in the state. */
static const Parameter *needed_parameter(const Check *check, int id)
{
    const Value *value = check->model->graph.values[id];
    return check->traces[id].is_needed && value_is_state(value)
               ? model_parameter(check->model, value)
               : NULL;
}

/* A store's own constants are at hand, and frozen weights are still in their file. */
static bool read_frozen_weights(const Check *check, Block *block, Error *error)
{
    const Model *model = check->model;
    bool any = false;
    for (int id = 0; id < model->graph.value_count; id++) {
        const Parameter *parameter = needed_parameter(check, id);
        any |= parameter && parameter->kind == PARAMETER_WEIGHT;
    }
    if (!any || !check->torch) {
        return true;
    }
    size_t floats = (size_t)(model->store.parameter_floats + model->store.statistic_floats);
    if (!block_allocate(block, floats * sizeof(float), "the model's weights", error)) {
        return false;
    }
    Weights weights = {block->data,
                       .statistics = (float *)block->data + model->store.parameter_floats};
    return torch_load_weights(check->torch, model, false, 0, weights, error);
}

static double *widened(const Parameter *parameter, const float *weights)
{
    Parameter alone = *parameter;
    alone.offset = 0;
    float *initial = memory_new((size_t)parameter->size, sizeof *initial);
    store_initialise(&(ParameterStore){&alone, .count = 1}, 0, (Weights){.parameters = initial});
    const float *source =
        weights && parameter->kind == PARAMETER_WEIGHT ? weights + parameter->offset : initial;
    double *values = memory_new((size_t)parameter->size, sizeof *values);
    for (int64_t i = 0; i < parameter->size; i++) {
        values[i] = source[i];
    }
    free(initial);
    return values;
}

static bool read_constants(const Check *check, Error *error)
{
    Block weights = {0};
    bool read = read_frozen_weights(check, &weights, error);
    for (int id = 0; read && id < check->model->graph.value_count; id++) {
        const Parameter *parameter = needed_parameter(check, id);
        check->traces[id].state_values = parameter ? widened(parameter, weights.data) : NULL;
    }
    block_free(&weights);
    return read;
}

/* ---- Working the ids out ---- */

/* Some samples in a row. */
typedef struct {
    Part part;
    int64_t first;
    int count;
} Chunk;

static void feed_input(Interpreter *interpreter, const SampleColumn *column, const Value *input,
                       Chunk chunk)
{
    double *values = interpreter_allocate(interpreter, count_of(interpreter, input));
    interpreter_bind(interpreter, input, values);
    int channels = column->shape.channels;
    for (int i = 0; i < chunk.count; i++) {
        const void *sample = column_sample(column, chunk.first + i);
        for (int at = 0; at < shape_size(column->shape); at++) {
            *values++ = column_value(column, sample, (Placement){0}, at / channels, at % channels);
        }
    }
}

static void work_out(const Check *check, Interpreter *interpreter, Chunk chunk)
{
    const Model *model = check->model;
    for (int id = 0; id < model->graph.value_count; id++) {
        interpreter_bind(interpreter, model->graph.values[id], check->traces[id].state_values);
    }
    for (int i = 0; i < task_input_count(&model->task); i++) {
        const Value *input = model->binding.inputs[i];
        if (input && check->traces[input->id].is_needed) {
            SampleColumn column = samples_column(&check->dataset->parts[chunk.part], i);
            feed_input(interpreter, &column, input, chunk);
        }
    }
    for (int i = 0; i < model->graph.node_count; i++) {
        if (is_needed(check, &model->graph.nodes[i])) {
            interpreter_run(interpreter, &model->graph.nodes[i]);
        }
    }
}

static bool check_reader(const Check *check, const Interpreter *interpreter, const Node *reader,
                         Chunk chunk, Error *error)
{
    const Value *value = reader->inputs[OPERAND_SOURCE];
    const double *ids = array_of(interpreter, value);
    int64_t count = count_of(interpreter, value);
    double rows = (double)table_rows(reader);
    for (int64_t i = 0; i < count; i++) {
        if (!(ids[i] >= 0 && ids[i] < rows)) {
            int64_t sample = chunk.first + i / shape_size(value->shape);
            Phrase finding;
            TEXT_FORMAT(finding.text, "%ssample %lld (counting from 0) of %s leads to the id %.10g",
                        chunk.part == PART_HELD_OUT ? "held-out " : "", (long long)sample,
                        check->dataset->name, ids[i]);
            return refuse(check, reader, finding.text, error);
        }
    }
    return true;
}

static bool check_chunk(const Check *check, Chunk chunk, Error *error)
{
    Interpreter interpreter;
    interpreter_open(&interpreter, &check->model->graph, chunk.count);
    work_out(check, &interpreter, chunk);
    bool fits = true;
    for (int i = 0; fits && i < check->reader_count; i++) {
        const Node *reader = &check->model->graph.nodes[check->readers[i]];
        fits = check_reader(check, &interpreter, reader, chunk, error);
    }
    interpreter_close(&interpreter);
    return fits;
}

/* Positions, say, are the same in every sample. */
static bool reads_samples(const Check *check)
{
    bool reads = false;
    for (int i = 0; i < task_input_count(&check->model->task); i++) {
        const Value *input = check->model->binding.inputs[i];
        reads |= input && check->traces[input->id].is_needed;
    }
    return reads;
}

static int64_t count_values_in_sample(const Check *check)
{
    int64_t count = 0;
    for (int id = 0; id < check->model->graph.value_count; id++) {
        const Value *value = check->model->graph.values[id];
        count +=
            check->traces[id].is_needed && value_has_batch(value) ? shape_size(value->shape) : 0;
    }
    return count;
}

static bool check_part(const Check *check, Part part, const Progress *progress, Error *error)
{
    const Samples *samples = &check->dataset->parts[part];
    int64_t count = samples->inputs[0].values ? samples->count : 0;
    if (samples->task.is_text) {
        count = smaller(count, divide_up(MAX_TOKENS, task_context(&samples->task)));
    }
    count = reads_samples(check) ? count : smaller(count, 1);
    int64_t at_a_time = larger(CHUNK_VALUES / larger(count_values_in_sample(check), 1), 1);
    for (int64_t first = 0; first < count; first += at_a_time) {
        Chunk chunk = {part, first, (int)smaller(at_a_time, count - first)};
        if ((first > 0 &&
             !progress_report(progress, "checking ids", (double)first / (double)count, error)) ||
            !check_chunk(check, chunk, error)) {
            return false;
        }
    }
    return true;
}

bool ids_check(const Model *model, const TorchModel *torch, const Dataset *dataset,
               const Progress *progress, Error *error)
{
    Check check = {model, torch, dataset, .traces = trace_values(model)};
    bool fits = sort_readers(&check, error);
    if (fits && check.reader_count > 0 && mark_needed(&check) <= MAX_VALUES) {
        fits = read_constants(&check, error) && check_part(&check, PART_TRAIN, progress, error) &&
               check_part(&check, PART_HELD_OUT, progress, error);
    }
    for (int id = 0; id < model->graph.value_count; id++) {
        free(check.traces[id].state_values);
    }
    free(check.traces);
    free(check.readers);
    return fits;
}
