/* From a model to a step's graph: frame it, differentiate it, and leave out what moves nothing. */
#include "program/program.h"

#include "base/memory.h"
#include "graph/tape.h"
#include "ops/ops.h"
#include "program/arena.h"
#include "program/buckets.h"
#include "program/fusions.h"
#include "program/pairs.h"
#include "program/recompute.h"
#include "program/widening.h"

#include <string.h>

/* `forward` is the model's graph, or one that stands for it. */
static Graph step_graph(const Model *model, const Graph *forward, bool training,
                        bool differentiates)
{
    Graph graph = graph_borrow(forward);
    Node gather = {&op_gather, .layer = NO_LAYER};
    for (int column = 0; column < MAX_COLUMNS; column++) {
        gather.outputs[column] = model->binding.inputs[column];
    }
    graph_add_node(&graph, gather);
    for (int i = 0; i < forward->node_count; i++) {
        graph_add_node(&graph, forward->nodes[i])->attributes.training = training;
    }

    const Value *scored = training && model->members ? model->members : model->output;
    Objective objective = model->objective;
    objective.members = (int)(shape_rows(scored->shape) / shape_rows(model->output->shape));
    const Value *gradient = differentiates ? graph_add_value(&graph, scored->type) : NULL;
    graph_add_node(&graph, (Node){&op_loss, .attributes.objective = objective,
                                  .inputs = {scored, model->targets}, .outputs = {gradient},
                                  .layer = NO_LAYER});
    if (differentiates) {
        tape_differentiate(&graph, &(Differentiation){forward, &model->store, &op_add, training,
                                                      scored, gradient});
    }
    return graph;
}

Graph program_step_graph(const Model *model, bool training, bool differentiates)
{
    return step_graph(model, &model->graph, training, differentiates);
}

/* The model's nodes in evaluation, with its inputs as they are. */
static Graph bare_graph(const Model *model, const Graph *forward)
{
    Graph graph = graph_borrow(forward);
    for (int i = 0; i < model->graph.input_count; i++) {
        *APPEND(graph.inputs, graph.input_count) = model->graph.inputs[i];
    }
    for (int i = 0; i < forward->node_count; i++) {
        graph_add_node(&graph, forward->nodes[i])->attributes.training = false;
    }
    return graph;
}

static Buffer *new_buffers(const Graph *graph, Storage storage)
{
    Buffer *buffers = memory_new((size_t)graph->value_count + 1, sizeof *buffers);
    for (int id = 0; id < graph->value_count; id++) {
        const Value *value = graph->values[id];
        Scalar scalar = value->type.scalar;
        int multiple = scalar == SCALAR_FLOAT ? 1 : storage.channel_multiple;
        buffers[id] = (Buffer){
            .home = id,
            .stride = (int)round_up(value->shape.channels, multiple),
            .element_bytes =
                scalar == SCALAR_ACTIVATION ? storage.element_bytes : (int)sizeof(float),
            .first_node = -1,
        };
    }
    return buffers;
}

static void remove_views(Graph *graph, Buffer *buffers, Storage storage)
{
    int remaining = 0;
    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        if (node->op->is_view && node->op->is_view(node, storage.channel_multiple)) {
            buffers[node->outputs[0]->id].home = buffers[node->inputs[0]->id].home;
        } else {
            graph->nodes[remaining++] = *node;
        }
    }
    graph->node_count = remaining;
}

static bool is_of_weights_alone(const Node *node)
{
    bool is_alone = node->op->role == ROLE_LAYER && node->pass == PASS_FORWARD;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        is_alone &= !node->inputs[i] || !value_has_batch(node->inputs[i]);
    }
    return is_alone;
}

/* A front end may copy a weight for every sample, and then find that its readers need no copy. */
static void remove_unread_weights(Graph *graph)
{
    bool *is_read = memory_new((size_t)graph->value_count + 1, sizeof *is_read);
    Node *first_kept = graph->nodes + graph->node_count;
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const Node node = graph->nodes[index];
        if (is_of_weights_alone(&node) && !is_read[node.outputs[0]->id]) {
            continue;
        }
        for (int i = 0; i < MAX_OPERANDS; i++) {
            is_read[node.inputs[i] ? node.inputs[i]->id : graph->value_count] = true;
        }
        *--first_kept = node;
    }
    graph->node_count -= (int)(first_kept - graph->nodes);
    memmove(graph->nodes, first_kept, (size_t)graph->node_count * sizeof *first_kept);
    free(is_read);
}

static Buffer *home_of(Buffer *buffers, const Value *value)
{
    return &buffers[buffers[value->id].home];
}

static void find_lifetimes(const Graph *graph, Buffer *buffers)
{
    for (int index = 0; index < graph->node_count; index++) {
        for (int i = 0; i < NODE_VALUES; i++) {
            const Value *value = node_value(&graph->nodes[index], i);
            if (value) {
                Buffer *home = home_of(buffers, value);
                home->first_node = home->first_node < 0 ? index : home->first_node;
                home->last_node = index;
                home->reads += i < MAX_OPERANDS;
            }
        }
    }
    for (Buffer *buffer = buffers; buffer < buffers + graph->value_count; buffer++) {
        int own_stride = buffer->stride;
        *buffer = buffers[buffer->home];
        buffer->stride = own_stride;
    }
}

static void keep_what_is_read_afterwards(const Model *model, ProgramKey key, Buffer *buffers)
{
    bool evaluates = key.purpose == PURPOSE_EVALUATE || key.purpose == PURPOSE_INSPECT;
    home_of(buffers, model->output)->kept =
        key.purpose == PURPOSE_GENERATE ||
        (evaluates && (key.keeps_output || !fusion_suits_output(model)));
    for (int i = 0; key.purpose == PURPOSE_INSPECT && i < model->graph.node_count; i++) {
        const Node *node = &model->graph.nodes[i];
        home_of(buffers, node->outputs[0])->kept |= op_is_relu(node);
    }
}

static bool check_size(const Program *program, const Node *node, Error *error)
{
    const Value *result = node->outputs[0];
    if (!result || !value_has_batch(result)) {
        return true;
    }
    const Buffer *buffer = program_buffer(program, result);
    double elements = (double)program->key.batch * (double)shape_rows(result->shape) *
                      buffer->stride * (node->op->expansion ? node->op->expansion(node) : 1);
    bool is_input = node->layer == NO_LAYER;
    return elements <= (double)MAX_TENSOR_ELEMENTS ||
           error_memory(error,
                        "batch size %s needs %s of memory for %s%s alone, past the limit of %s "
                        "values in one tensor; use a smaller batch size",
                        text_count(program->key.batch).text,
                        text_bytes(elements * buffer->element_bytes).text,
                        is_input ? "the inputs" : "layer ",
                        is_input ? "" : node_name(program, node),
                        text_count(MAX_TENSOR_ELEMENTS).text);
}

static bool check_sizes(const Program *program, Error *error)
{
    for (int i = 0; i < program->graph->node_count; i++) {
        OutputFusion chunked = fusion_of_output(program, i);
        if (chunked.length > 0) {
            i += chunked.length - 1;
        } else if (!check_size(program, &program->graph->nodes[i], error)) {
            return false;
        }
    }
    return true;
}

static void remove_recomputed_reads(const Program *program, Graph *graph)
{
    for (int i = 0; i < graph->node_count; i++) {
        if (fusion_recomputes_at(program, i)) {
            graph->nodes[i].inputs[1] = NULL;
        }
    }
}

/* In their order, so that programs whose first inputs are alike find those in the same place. */
static void place_inputs(Program *program)
{
    for (int i = 0; i < program->graph->input_count; i++) {
        const Value *value = program->graph->inputs[i].value;
        Size size = program_value_size(program, value);
        Buffer *buffer = &program->buffers[value->id];
        buffer->is_input = buffer->kept = true;
        buffer->offset = arena_take(&program->lasting_bytes,
                                    (size_t)program->key.batch * size.per_sample + size.fixed);
    }
}

/* Takes the graph, which is final once views and recomputed reads are out of it. */
static void adopt_graph(Program *program, Graph given)
{
    Graph *graph = NEW(Graph);
    *graph = given;
    program->graph = graph;
    program->buffers = new_buffers(graph, program->storage);
    remove_views(graph, program->buffers, program->storage);
    remove_recomputed_reads(program, graph);
    if (program->storage.pairs_norms) {
        pairs_bring_together(program, graph);
    }
    keep_what_is_read_afterwards(program->model, program->key, program->buffers);
    place_inputs(program);
    find_lifetimes(graph, program->buffers);
    program->reports = memory_new((size_t)graph->node_count, sizeof *program->reports);
}

bool program_compile(Program *program, const Model *model, ProgramKey key, Storage storage,
                     Error *error)
{
    bool trains = key.purpose == PURPOSE_TRAIN;
    bool is_narrow = storage.element_bytes < (int)sizeof(float);
    Widening *widening = is_narrow ? widening_new(model) : NULL;
    const Graph *forward = widening ? &widening->graph : &model->graph;
    Graph graph = key.purpose == PURPOSE_UPDATE     ? graph_borrow(forward)
                  : key.purpose == PURPOSE_GENERATE ? bare_graph(model, forward)
                                                    : step_graph(model, forward, trains, trains);
    *program = (Program){.model = model, .key = key, .storage = storage, .widening = widening};
    if (key.recomputes) {
        program->primals = recompute_activations(&graph, forward, key.batch);
    }
    if (trains || key.purpose == PURPOSE_UPDATE) {
        if (key.ranks > 0) {
            buckets_add(&graph, &model->store, key);
        }
        graph_add_node(&graph,
                       (Node){key.accumulates ? &op_accumulate : &op_update, .layer = NO_LAYER});
    }
    remove_unread_weights(&graph);
    adopt_graph(program, graph);
    if (!check_sizes(program, error)) {
        program_free(program);
        return false;
    }
    return true;
}

Program program_isolate(const Program *program, const Node *node)
{
    Program alone = {.model = program->model, .key = program->key, .storage = program->storage};
    Graph graph = graph_borrow(program->graph);
    graph_add_node(&graph, *node);
    adopt_graph(&alone, graph);
    return alone;
}

void program_free(Program *program)
{
    Graph *graph = (Graph *)program->graph;
    if (graph) {
        graph_free(graph);
    }
    free(graph);
    widening_free(program->widening);
    free(program->primals);
    free(program->buffers);
    free(program->reports);
    free(program->regions);
    *program = (Program){0};
}
