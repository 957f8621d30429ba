/* An LSTM layer's regions, and the choice of the method that both of them use. */
#include "backend/cuda/lstm.h"

#include "base/clock.h"

/* In order of preference, when they are not timed. The last one always applies. */
static const LstmMethod *const methods[] = {&lstm_on_chip, &lstm_persistent, &lstm_standard};

/* A layer on scratch memory. */
typedef struct {
    const Lstm *lstm;
    LstmOperands operands;
} Rehearsal;

static bool adopt(Lstm *lstm, const LstmMethod *method, Error *error)
{
    lstm_forget_descriptors(lstm);
    lstm->method = method;
    return method->describe(lstm, error);
}

static bool run_rehearsal(const void *subject, Error *error)
{
    const Rehearsal *rehearsal = subject;
    const Lstm *lstm = rehearsal->lstm;
    return lstm->method->forward(lstm, &rehearsal->operands, error) &&
           (!lstm->goes_backward || lstm->method->backward(lstm, &rehearsal->operands, error));
}

/* Runs the adopted method on scratch memory: once, or with `milliseconds` often enough to time it.
 */
static bool rehearse(const Lstm *lstm, float *milliseconds, Error *error)
{
    size_t output_bytes = (size_t)lstm->output.rows * lstm->output.stride * lstm->element_bytes;
    size_t bytes = 0;
    size_t input =
        packing_take(&bytes, (size_t)lstm->input.rows * lstm->input.stride * lstm->element_bytes);
    size_t output = packing_take(&bytes, output_bytes);
    size_t output_gradient = packing_take(&bytes, output_bytes);
    size_t weights = packing_take(&bytes, lstm->weight_bytes);
    size_t weight_gradients = packing_take(&bytes, lstm->weight_bytes);
    size_t saved = packing_take(&bytes, lstm->saved_bytes);
    size_t workspace = packing_take(&bytes, lstm->backward_workspace_bytes);

    Label purpose = text_label("trying batch size %s", text_count(lstm->key.batch).text);
    char *scratch = gpu_allocate_scratch(lstm->gpu, bytes, purpose.text, error);
    if (!scratch) {
        return false;
    }
    Rehearsal rehearsal = {lstm,
                           {scratch + input, scratch + output, NULL, scratch + output_gradient,
                            scratch + weights, scratch + weight_gradients, scratch + saved,
                            scratch + workspace}};
    bool ran = milliseconds
                   ? gpu_time(lstm->gpu, (Trial){run_rehearsal, &rehearsal}, milliseconds, error)
                   : run_rehearsal(&rehearsal, error) && gpu_finish(lstm->gpu, error);
    cudaFree(scratch);
    return ran;
}

/* A lack of memory never decides, since the choice would then differ from run to run. */
static bool adopt_first_that_runs(Lstm *lstm, Error *error)
{
    for (int i = 0; i < COUNT_OF(methods); i++) {
        if (!methods[i]->applies(lstm)) {
            continue;
        }
        if (adopt(lstm, methods[i], error) &&
            (!methods[i]->needs_trial || rehearse(lstm, NULL, error))) {
            return true;
        }
        if (error->kind == ERROR_MEMORY) {
            break;
        }
    }
    return false;
}

static Phrase problem_of(const Lstm *lstm)
{
    Phrase problem;
    TEXT_FORMAT(problem.text, "lstm %s, batch %d, %s to %s, %s",
                lstm->goes_backward ? "both ways" : "forward", lstm->key.batch,
                shape_label(lstm->layer->input).text, shape_label(lstm->layer->output).text,
                gpu_manner(lstm->key).text);
    return problem;
}

static const LstmMethod *recall_method(const Lstm *lstm)
{
    const json_t *tuning = gpu_recall_tuning(lstm->gpu, problem_of(lstm).text);
    for (int i = 0; tuning && i < COUNT_OF(methods); i++) {
        if (methods[i]->applies(lstm) &&
            text_equal(record_text(tuning, "method"), methods[i]->name)) {
            return methods[i];
        }
    }
    return NULL;
}

/* NULL, with the last one's error, if none runs. */
static const LstmMethod *time_methods(Lstm *lstm, Error *error)
{
    const LstmMethod *fastest = NULL;
    float best = INFINITY;
    for (int i = 0; i < COUNT_OF(methods); i++) {
        float milliseconds = 0;
        if (methods[i]->applies(lstm) && adopt(lstm, methods[i], error) &&
            rehearse(lstm, &milliseconds, error) && milliseconds < best) {
            fastest = methods[i];
            best = milliseconds;
        }
    }
    return fastest;
}

static bool adopt_fastest(const Context *context, Lstm *lstm, double share_done)
{
    const LstmMethod *method = recall_method(lstm);
    if (method) {
        return adopt(lstm, method, context->error);
    }
    Label activity = text_label("timing the ways to run %s", lstm->layer->name);
    if (!progress_report(&lstm->gpu->base.progress, activity.text, share_done, context->error)) {
        return false;
    }

    double started = clock_now();
    method = time_methods(lstm, context->error);
    context->program->tuning_seconds += clock_now() - started;
    if (!method) {
        return false;
    }
    json_t *tuning = json_object();
    record_set_text(tuning, "method", method->name);
    gpu_keep_tuning(lstm->gpu, problem_of(lstm).text, tuning);
    return adopt(lstm, method, context->error);
}

static bool plan_copies(const Context *context, LayerPlan *plan)
{
    const Lstm *lstm = plan->lstm;
    Packing pieces[LSTM_PIECES];
    if (!lstm->method->lay_out(lstm, pieces, context->error)) {
        return false;
    }
    bool trains = lstm->goes_backward && layer_trains(lstm->layer);
    plan->has_copy = true;
    plan->weights_offset = context_take_copy(context, lstm->weight_bytes);
    plan->gradient_offset = context_take_copy(context, trains ? lstm->weight_bytes : 0);

    for (int i = 0; i < LSTM_PIECES; i++) {
        Packing piece = pieces[i];
        piece.copy_offset = plan->weights_offset + pieces[i].copy_offset;
        context_add_packing(context, piece);
        if (trains) {
            piece.copy_offset = plan->gradient_offset + pieces[i].copy_offset;
            context_add_unpacking(context, piece);
        }
    }
    return true;
}

static bool plan_layer(const Context *context, int first)
{
    Program *program = context->program;
    const Op *op = &program->ops[first];
    const Layer *layer = op_layer(program, op);
    Buffer *saved = op_buffer(program, op, SLOT_SAVED);
    LayerPlan *plan = context_layer(context, op);
    Lstm *lstm = plan->lstm = NEW(Lstm);
    *lstm = (Lstm){
        .gpu = context->gpu,
        .model = program->model,
        .layer = layer,
        .key = program->key,
        .queue = context->queue,
        .element_bytes = (size_t)program->storage.element_bytes,
        .input = context_extent(context, layer->input),
        .output = context_extent(context, layer->output),
        .goes_backward = saved->last_op > first,
    };

    bool chosen = program->key.mode == MODE_BENCHMARK
                      ? adopt_fastest(context, lstm, (double)first / program->op_count)
                      : adopt_first_that_runs(lstm, context->error);
    saved->extra_bytes = lstm->saved_bytes;
    return chosen && (!lstm->method->lay_out || plan_copies(context, plan));
}

static bool run_layer(const Context *context, const Region *region)
{
    const Op *op = context_op(context, region, 0);
    const LayerPlan *plan = context_layer(context, op);
    bool forward = op->pass == PASS_FORWARD;
    LstmOperands operands = {
        .input = context_buffer(context, op, forward ? SLOT_SOURCE : SLOT_INPUT),
        .output = context_buffer(context, op, forward ? SLOT_RESULT : SLOT_OUTPUT),
        .input_gradient = forward ? NULL : context_buffer(context, op, SLOT_RESULT),
        .output_gradient = forward ? NULL : context_buffer(context, op, SLOT_SOURCE),
        .weights = context_tensor(context, op, STATE_PARAMETERS, 0),
        .weight_gradients = context_tensor(context, op, STATE_GRADIENTS, 0),
        .saved = context_buffer(context, op, SLOT_SAVED),
        .workspace = context_workspace(context, region),
    };
    if (plan->has_copy) {
        operands.weights = context_copies(context) + plan->weights_offset;
        operands.weight_gradients = context_copies(context) + plan->gradient_offset;
    }
    const LstmMethod *method = plan->lstm->method;
    return (forward ? method->forward : method->backward)(plan->lstm, &operands, context->error);
}

bool recurrent_plan(const Context *context, int first)
{
    Op *op = &context->program->ops[first];
    bool forward = op->pass == PASS_FORWARD;
    if (forward && !plan_layer(context, first)) {
        return false;
    }
    const Lstm *lstm = context_layer(context, op)->lstm;
    Region *region = context_group(context, 1, run_layer);
    ((RegionPlan *)region->plan)->calls_library = true;
    region->workspace_bytes =
        forward ? lstm->forward_workspace_bytes : lstm->backward_workspace_bytes;

    context_report(context, region, lstm->method->name);
    op->report.workspace_bytes = region->workspace_bytes;
    op->report.tensor_cores =
        lstm->key.precision != PRECISION_FP32 && lstm->method != &lstm_on_chip;
    return true;
}

void recurrent_free(Lstm *lstm)
{
    if (lstm) {
        lstm_forget_descriptors(lstm);
        free(lstm);
    }
}
