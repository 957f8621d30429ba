#include "backend/cuda/recurrent_choice.h"

#include "program/arena.h"
#include "program/fusions.h"

/* In order of preference. The last one always applies. */
static const RecurrentMethod *const methods[] = {&lstm_on_chip, &recurrent_persistent,
                                                 &recurrent_standard};

/* For rulings: a stack in one call, whichever its method. */
#define STACKED_ENGINE "lstm-stacked"

/* What the rulings leave to one level. */
typedef struct {
    bool allows[COUNT_OF(methods)];
    int chosen; /* NO_METHOD if all are barred */
} Options;

enum {
    NO_METHOD = -1
};

RecurrentLayer recurrent_layer_of(const Program *program, const Node *node)
{
    const Node *last_reader =
        &program->graph->nodes[program_buffer(program, node_saved(node))->last_node];
    const Context outline = {.program = program};
    return (RecurrentLayer){
        .cell = node->attributes.cell,
        .levels = 1,
        .steps = node->outputs[0]->shape.height,
        .key = program->key,
        .element_bytes = (size_t)program->storage.element_bytes,
        .input = context_extent(&outline, node->inputs[OPERAND_SOURCE]),
        .output = context_extent(&outline, node->outputs[0]),
        .has_bias = node->inputs[OPERAND_INPUT_BIAS],
        .has_states = node->inputs[OPERAND_FIRST_HIDDEN] || node->inputs[OPERAND_FIRST_CELL] ||
                      node->attributes.gives_cell,
        .goes_backward = last_reader != node,
        .trains = last_reader != node && last_reader->outputs[OPERAND_INPUT_WEIGHT],
    };
}

/* ---- By the rulings ---- */

static bool is_barred(const Program *program, const Node *node, const char *engine)
{
    return rulings_hold(program->barred, node_problem(program, node).text, engine);
}

static Options options_of(const Program *program, const Node *node)
{
    RecurrentLayer layer = recurrent_layer_of(program, node);
    Phrase problem = node_problem(program, node);
    const char *preferred = rulings_find(program->preferred, problem.text);
    Options options = {.chosen = NO_METHOD};
    for (int i = 0; i < COUNT_OF(methods); i++) {
        const char *engine = methods[i]->engine;
        options.allows[i] =
            methods[i]->applies(&layer) && !rulings_hold(program->barred, problem.text, engine);
        if (options.allows[i] && (options.chosen == NO_METHOD || text_equal(engine, preferred))) {
            options.chosen = i;
        }
    }
    return options;
}

static bool would_stack(const Options *options)
{
    return options->chosen != NO_METHOD && methods[options->chosen]->stacks;
}

/* The levels from this node on that its method would take in one call, if stacks were not barred. A
 * level that has a better method by itself keeps it. */
static int levels_for_one_call(const Program *program, int first)
{
    const Node *nodes = &program->graph->nodes[first];
    Options bottom = options_of(program, nodes);
    int levels = fusion_of_levels(program, first);
    for (int level = 1; level < levels; level++) {
        Options own = options_of(program, &nodes[level]);
        if (!would_stack(&bottom) || !would_stack(&own) || !own.allows[bottom.chosen]) {
            return level;
        }
    }
    return levels;
}

int recurrent_levels_to_stack(const Program *program, int first)
{
    int levels = levels_for_one_call(program, first);
    for (int level = 0; level < levels; level++) {
        if (is_barred(program, &program->graph->nodes[first + level], STACKED_ENGINE)) {
            return (int)larger(level, 1);
        }
    }
    return levels;
}

const char *recurrent_engine(const RecurrentLayer *layer)
{
    return layer->levels > 1 ? STACKED_ENGINE : layer->method->engine;
}

const char *recurrent_passed_over(const Program *program, const Region *forward,
                                  const RecurrentLayer *layer)
{
    for (int i = 0; i < COUNT_OF(methods) && methods[i] != layer->method; i++) {
        if (methods[i]->applies(layer) && is_barred(program, forward->nodes, methods[i]->engine)) {
            return methods[i]->engine;
        }
    }
    return levels_for_one_call(program, forward->first) > forward->count ? STACKED_ENGINE : "";
}

/* Our own kernel needs no cuDNN, but would have nothing to fall back on. */
static bool adopt(RecurrentLayer *layer, const RecurrentMethod *method, Error *error)
{
    recurrent_forget_descriptors(layer);
    layer->method = method;
    if (layer->key.precision == PRECISION_BF16 && layer->gpu->device->lacks_bf16_recurrence) {
        return error_input(
            error, "%s in bf16 needs cuDNN 9.13 or later; use --precision tf32, or update cuDNN",
            layer->cell == CELL_LSTM  ? "an LSTM"
            : layer->cell == CELL_GRU ? "a GRU"
                                      : "an RNN");
    }
    return method->describe(layer, error);
}

bool recurrent_choose_method(const Context *context, const Node *node, RecurrentLayer *layer)
{
    Phrase problem = node_problem(context->program, node);
    int chosen = options_of(context->program, node).chosen;
    if (chosen == NO_METHOD) {
        return error_input(context->error, "every engine for %s is " LEFT_OUT_AS_FAULTY,
                           problem.text);
    }
    if (!adopt(layer, methods[chosen], context->error)) {
        gpu_note_failure(context->gpu, problem, recurrent_engine(layer));
        return false;
    }
    return true;
}

/* ---- By timing ---- */

/* A layer on scratch memory. */
typedef struct {
    const RecurrentLayer *layer;
    RecurrentOperands operands;
} ScratchLayer;

static bool run_on_scratch(const void *subject, Error *error)
{
    const ScratchLayer *scratch = subject;
    const RecurrentLayer *layer = scratch->layer;
    return layer->method->forward(layer, &scratch->operands, error) &&
           (!layer->goes_backward || layer->method->backward(layer, &scratch->operands, error));
}

/* Times the adopted method on scratch memory. */
static bool time_method(const RecurrentLayer *layer, float *milliseconds, Error *error)
{
    size_t output_bytes = recurrent_bytes(layer, layer->output);
    size_t bytes = 0;
    size_t input = arena_take(&bytes, recurrent_bytes(layer, layer->input));
    size_t output = arena_take(&bytes, output_bytes);
    size_t output_gradient = arena_take(&bytes, output_bytes);
    size_t weights = arena_take(&bytes, layer->weight_bytes);
    size_t weight_gradients = arena_take(&bytes, layer->weight_bytes);
    size_t saved = arena_take(&bytes, layer->saved_bytes);
    size_t workspace = arena_take(&bytes, layer->backward_workspace_bytes);

    Label purpose = text_label("timing batch size %s", text_count(layer->key.batch).text);
    char *scratch = gpu_allocate_scratch(layer->gpu, bytes, purpose.text, error);
    if (!scratch) {
        return false;
    }
    ScratchLayer trial = {layer,
                          {scratch + input, scratch + output, NULL, scratch + output_gradient,
                           scratch + weights, scratch + weight_gradients, scratch + saved,
                           .workspace = scratch + workspace}};
    for (int i = 0; i < RECURRENT_OPERANDS; i++) {
        trial.operands.parameters[i] = trial.operands.weights;
        trial.operands.gradients[i] = trial.operands.weight_gradients;
    }
    bool ran = gpu_time(layer->gpu, (Trial){run_on_scratch, &trial}, milliseconds, error);
    cudaFree(scratch);
    return ran;
}

/* A method that does not fit or run is passed over, and its time is infinite. */
static bool time_as(const Context *context, const Node *node, RecurrentLayer trial,
                    const RecurrentMethod *method, float *milliseconds)
{
    trial.descriptors = (RecurrentDescriptors){0};
    if (!adopt(&trial, method, context->error) ||
        !time_method(&trial, milliseconds, context->error)) {
        gpu_note_failure(context->gpu, node_problem(context->program, node),
                         recurrent_engine(&trial));
        *milliseconds = INFINITY;
    }
    recurrent_forget_descriptors(&trial);
    return !*context->gpu->is_lost;
}

bool recurrent_nominate(const Context *context, const Node *node, const RecurrentLayer *layer,
                        Nominee *nominee)
{
    Options options = options_of(context->program, node);
    float present = 0;
    bool going = time_as(context, node, *layer, layer->method, &present);
    for (int i = 0; going && isfinite(present) && i < COUNT_OF(methods); i++) {
        float milliseconds = INFINITY;
        if (methods[i] != layer->method && (layer->levels == 1 || methods[i]->stacks) &&
            options.allows[i]) {
            going = time_as(context, node, *layer, methods[i], &milliseconds);
        }
        double saved = 1e-3 * (present - milliseconds);
        if (saved > nominee->seconds_saved) {
            *nominee = (Nominee){text_label("%s", methods[i]->engine), saved};
        }
    }
    return going;
}
