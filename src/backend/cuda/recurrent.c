/* An LSTM layer's regions, and the choice of the method that both of them use. */
#include "backend/cuda/lstm.h"
#include "backend/cuda/rule.h"

/* In order of preference. The last one always applies. */
static const LstmMethod *const methods[] = {&lstm_on_chip, &lstm_persistent, &lstm_standard};

/* The backward region borrows the forward one's layer and copy of the weights. */
typedef struct {
    RegionPlan region;
    Lstm *lstm;
    bool owns_lstm;
    size_t weights_offset;
    size_t gradient_offset;
} LstmPlan;

/* A layer on scratch memory. */
typedef struct {
    const Lstm *lstm;
    LstmOperands operands;
} ScratchLayer;

static bool adopt(Lstm *lstm, const LstmMethod *method, Error *error)
{
    lstm_forget_descriptors(lstm);
    lstm->method = method;
    return method->describe(lstm, error);
}

static bool run_on_scratch(const void *subject, Error *error)
{
    const ScratchLayer *layer = subject;
    const Lstm *lstm = layer->lstm;
    return lstm->method->forward(lstm, &layer->operands, error) &&
           (!lstm->goes_backward || lstm->method->backward(lstm, &layer->operands, error));
}

/* Times the adopted method on scratch memory. */
static bool time_method(const Lstm *lstm, float *milliseconds, Error *error)
{
    size_t output_bytes = (size_t)lstm->output.rows * lstm->output.stride * lstm->element_bytes;
    size_t bytes = 0;
    size_t input =
        arena_take(&bytes, (size_t)lstm->input.rows * lstm->input.stride * lstm->element_bytes);
    size_t output = arena_take(&bytes, output_bytes);
    size_t output_gradient = arena_take(&bytes, output_bytes);
    size_t weights = arena_take(&bytes, lstm->weight_bytes);
    size_t weight_gradients = arena_take(&bytes, lstm->weight_bytes);
    size_t saved = arena_take(&bytes, lstm->saved_bytes);
    size_t workspace = arena_take(&bytes, lstm->backward_workspace_bytes);

    Label purpose = text_label("timing batch size %s", text_count(lstm->key.batch).text);
    char *scratch = gpu_allocate_scratch(lstm->gpu, bytes, purpose.text, error);
    if (!scratch) {
        return false;
    }
    ScratchLayer layer = {lstm,
                          {scratch + input, scratch + output, NULL, scratch + output_gradient,
                           scratch + weights, scratch + weight_gradients, scratch + saved,
                           .workspace = scratch + workspace}};
    for (int i = 0; i < LSTM_OPERANDS; i++) {
        layer.operands.parameters[i] = layer.operands.weights;
        layer.operands.gradients[i] = layer.operands.weight_gradients;
    }
    bool ran = gpu_time(lstm->gpu, (Trial){run_on_scratch, &layer}, milliseconds, error);
    cudaFree(scratch);
    return ran;
}

static bool is_allowed(const Context *context, const Node *node, const Lstm *lstm,
                       const LstmMethod *method)
{
    const Program *program = context->program;
    return method->applies(lstm) &&
           !rulings_hold(program->barred, node_problem(program, node).text, method->engine);
}

static const char *passed_over(const Context *context, const Node *node, const Lstm *lstm)
{
    for (int i = 0; i < COUNT_OF(methods) && methods[i] != lstm->method; i++) {
        if (methods[i]->applies(lstm) && !is_allowed(context, node, lstm, methods[i])) {
            return methods[i]->engine;
        }
    }
    return "";
}

static bool choose_method(const Context *context, const Node *node, Lstm *lstm)
{
    Phrase problem = node_problem(context->program, node);
    const char *preferred = rulings_find(context->program->preferred, problem.text);
    const LstmMethod *chosen = NULL;
    for (int i = 0; i < COUNT_OF(methods); i++) {
        if (is_allowed(context, node, lstm, methods[i]) &&
            (!chosen || text_equal(methods[i]->engine, preferred))) {
            chosen = methods[i];
        }
    }
    if (!chosen) {
        return error_input(context->error, "every engine for %s is " LEFT_OUT_AS_FAULTY,
                           problem.text);
    }
    if (!adopt(lstm, chosen, context->error)) {
        gpu_note_failure(context->gpu, problem, chosen->engine);
        return false;
    }
    return true;
}

/* A method that does not fit or run is passed over, and its time is infinite. */
static bool time_as(const Context *context, const Node *node, Lstm trial, const LstmMethod *method,
                    float *milliseconds)
{
    trial.descriptors = (LstmDescriptors){0};
    if (!adopt(&trial, method, context->error) ||
        !time_method(&trial, milliseconds, context->error)) {
        gpu_note_failure(context->gpu, node_problem(context->program, node), method->engine);
        *milliseconds = INFINITY;
    }
    lstm_forget_descriptors(&trial);
    return !*context->gpu->is_lost;
}

static bool nominate(const Context *context, const Region *region, Nominee *nominee)
{
    const Node *node = region->nodes;
    const Lstm *lstm = ((const LstmPlan *)region->plan)->lstm;
    float present = 0;
    bool going = time_as(context, node, *lstm, lstm->method, &present);
    for (int i = 0; going && isfinite(present) && i < COUNT_OF(methods); i++) {
        float milliseconds = INFINITY;
        if (methods[i] != lstm->method && is_allowed(context, node, lstm, methods[i])) {
            going = time_as(context, node, *lstm, methods[i], &milliseconds);
        }
        double saved = 1e-3 * (present - milliseconds);
        if (saved > nominee->seconds_saved) {
            *nominee = (Nominee){text_label("%s", methods[i]->engine), saved};
        }
    }
    return going;
}

/* The forward pass copies the weights in, and the backward pass their gradients out. */
static bool plan_copies(const Context *context, const Region *region)
{
    LstmPlan *plan = region->plan;
    const Lstm *lstm = plan->lstm;
    const Node *node = region->nodes;
    bool forward = node->pass == PASS_FORWARD;
    if (!lstm->method->lay_out || !(forward || lstm->trains)) {
        return true;
    }
    LstmPiece pieces[LSTM_PIECES];
    if (!lstm->method->lay_out(lstm, pieces, context->error)) {
        return false;
    }
    size_t offset = context_take_copy(context, lstm->weight_bytes);
    *(forward ? &plan->weights_offset : &plan->gradient_offset) = offset;
    for (LstmPiece *piece = pieces; piece < pieces + LSTM_PIECES; piece++) {
        piece->packing.copy_offset += offset;
        if (forward) {
            context_add_packing(context, node->inputs[piece->operand], piece->packing);
        } else {
            context_add_unpacking(context, region, node->outputs[piece->operand], piece->packing);
        }
    }
    return true;
}

static bool plan_forward(const Context *context, const Region *region)
{
    const Program *program = context->program;
    const Node *node = region->nodes;
    const Node *last_reader =
        &program->graph->nodes[program_buffer(program, node_saved(node))->last_node];
    LstmPlan *plan = region->plan;
    plan->owns_lstm = true;
    plan->lstm = NEW(Lstm);
    *plan->lstm = (Lstm){
        .gpu = context->gpu,
        .tickets = context->step_state->tickets,
        .steps = node->outputs[0]->shape.height,
        .key = program->key,
        .queue = context->queue,
        .element_bytes = (size_t)program->storage.element_bytes,
        .input = context_extent(context, node->inputs[OPERAND_SOURCE]),
        .output = context_extent(context, node->outputs[0]),
        .goes_backward = last_reader != node,
        .trains = last_reader != node && last_reader->outputs[OPERAND_INPUT_WEIGHT],
    };
    bool chosen = choose_method(context, node, plan->lstm);
    region->reports->saved.fixed = plan->lstm->saved_bytes;
    return chosen;
}

static bool plan_lstm(const Context *context, Region *region)
{
    const Program *program = context->program;
    const Node *node = region->nodes;
    LstmPlan *plan = region->plan;
    bool forward = node->pass == PASS_FORWARD;
    const Attributes *attributes = &node->attributes;
    if (attributes->cell != CELL_LSTM || attributes->reverse || attributes->gives_cell ||
        !node_operand(node, OPERAND_INPUT_BIAS) || node_operand(node, OPERAND_FIRST_HIDDEN) ||
        node_operand(node, OPERAND_FIRST_CELL)) {
        return error_input(context->error, "a GPU runs only a plain LSTM from a zero state");
    }
    if (!forward) {
        int first = program_buffer(program, node_saved(node))->first_node;
        const LstmPlan *earlier = program_region_of(program, first)->plan;
        plan->lstm = earlier->lstm;
        plan->weights_offset = earlier->weights_offset;
    } else if (!plan_forward(context, region)) {
        return false;
    }

    const Lstm *lstm = plan->lstm;
    NodeReport *report = region->reports;
    region->workspace_bytes =
        forward ? lstm->forward_workspace_bytes : lstm->backward_workspace_bytes;
    region_report(region, lstm->method->name);
    TEXT_COPY(report->engine, lstm->method->engine);
    TEXT_COPY(report->passed_over, passed_over(context, node, lstm));
    report->workspace_bytes = region->workspace_bytes;
    report->tensor_cores = lstm->key.precision != PRECISION_FP32 && lstm->method != &lstm_on_chip;
    return plan_copies(context, region);
}

static bool run(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    const LstmPlan *plan = region->plan;
    bool forward = node->pass == PASS_FORWARD;
    LstmOperands operands = {
        .input = context_operand(context, node, OPERAND_SOURCE),
        .output = context_address(context, node_result(node, 0)),
        .input_gradient = forward ? NULL : context_address(context, node->outputs[OPERAND_SOURCE]),
        .output_gradient = forward ? NULL : context_address(context, node->inputs[0]),
        .weights = context_copies(context) + plan->weights_offset,
        .weight_gradients = context_copies(context) + plan->gradient_offset,
        .saved = context_address(context, node_saved(node)),
        .workspace = context_workspace(context, region),
    };
    for (int i = OPERAND_INPUT_WEIGHT; i < LSTM_OPERANDS; i++) {
        operands.parameters[i] = context_operand(context, node, i);
        operands.gradients[i] = forward ? NULL : context_address(context, node->outputs[i]);
    }
    const LstmMethod *method = plan->lstm->method;
    return (forward ? method->forward : method->backward)(plan->lstm, &operands, context->error);
}

static void release(const Context *context, void *region_plan)
{
    (void)context;
    LstmPlan *plan = region_plan;
    if (plan->owns_lstm) {
        lstm_forget_descriptors(plan->lstm);
        free(plan->lstm);
    }
}

const Rule cuda_recurrent = {&op_recurrent, .plan = plan_lstm,    .plan_bytes = sizeof(LstmPlan),
                             .run = run,    .nominate = nominate, .release = release};
