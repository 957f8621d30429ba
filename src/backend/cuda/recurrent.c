/* A recurrent layer's regions, which both use the method that recurrent_choice.h gives it.
 *
 * Every method runs forward through time. For the other direction, sequences are turned round on
 * their way in and out. A region has one node, or the levels of a stack that one method runs. */
#include "backend/cuda/recurrent.h"

#include "backend/cuda/recurrent_choice.h"
#include "backend/cuda/rule.h"
#include "cuda/reversal.h"

/* A method's copies of the weights and of their gradients. */
typedef struct {
    size_t weights_offset;
    size_t gradients_offset;
    bool has_gradients;
} Copies;

/* Where the forward pass keeps some operands, after what the method saves. */
typedef struct {
    size_t input; /* these two are turned round */
    size_t output;
    size_t first_cell;
} Kept;

/* The backward region borrows the forward one's layer, and layers that have the same weights borrow
 * the first one's copies. */
typedef struct {
    RegionPlan region;
    RecurrentLayer *layer;
    bool owns_layer;
    Copies *copies;
    Copies own_copies;
    Kept kept;
    size_t input_gradient_offset; /* in the workspace, when they are turned round or absent */
    size_t output_gradient_offset;
} RecurrentPlan;

extern const Rule cuda_recurrent;

static size_t state_bytes(const RecurrentLayer *layer)
{
    return recurrent_bytes(layer, layer->output) / (size_t)layer->steps;
}

static bool is_turned_round(const Node *node)
{
    return node->attributes.reverse && node_result(node, 0)->shape.height > 1;
}

/* Levels count from the one that takes the input. Going backward, that is a region's last node. */
static const Node *level_of(const Region *region, int level)
{
    return &region->nodes[region->nodes->pass == PASS_FORWARD ? level : region->count - 1 - level];
}

static const Node *top_of(const Region *region)
{
    return level_of(region, region->count - 1);
}

static const Region *forward_region_of(const Program *program, const Node *node)
{
    return program_region_of(program, program_buffer(program, node_saved(node))->first_node);
}

static int match(const Program *program, int first)
{
    const Node *node = &program->graph->nodes[first];
    if (node->op != &op_recurrent) {
        return 0;
    }
    return node->pass == PASS_FORWARD ? recurrent_levels_to_stack(program, first)
                                      : forward_region_of(program, node)->count;
}

static bool nominate(const Context *context, const Region *region, Nominee *nominee)
{
    const Node *node = forward_region_of(context->program, region->nodes)->nodes;
    return recurrent_nominate(context, node, ((const RecurrentPlan *)region->plan)->layer, nominee);
}

/* ---- Planning ---- */

/* Computed weights are copied by each region that reads them. */
static bool have_same_parameters(const Node *node, const Node *other)
{
    for (int i = OPERAND_INPUT_WEIGHT; i < RECURRENT_OPERANDS; i++) {
        const Value *weight = node->inputs[i];
        if (weight != other->inputs[i] || (weight && !value_is_state(weight))) {
            return false;
        }
    }
    return node->attributes.cell == other->attributes.cell;
}

/* Those of an earlier forward region that would make the same ones; or NULL. */
static Copies *copies_to_borrow(const Program *program, const Region *region)
{
    const RecurrentPlan *plan = region->plan;
    for (const Region *earlier = program->regions; earlier < region; earlier++) {
        const RecurrentPlan *other = earlier->plan;
        if (((const RegionPlan *)earlier->plan)->rule == &cuda_recurrent && earlier->count == 1 &&
            region->count == 1 && other->layer->method == plan->layer->method &&
            have_same_parameters(region->nodes, earlier->nodes)) {
            return other->copies;
        }
    }
    return NULL;
}

static bool plan_level_pieces(const Context *context, const Region *region, int level,
                              size_t offset)
{
    const RecurrentLayer *layer = ((const RecurrentPlan *)region->plan)->layer;
    const Node *node = level_of(region, level);
    RecurrentPiece pieces[MAX_PIECES];
    if (!layer->method->lay_out(layer, level, pieces, context->error)) {
        return false;
    }
    for (int i = 0; i < PIECES_FOR_A_GATE * cell_gates(layer->cell); i++) {
        Packing packing = pieces[i].packing;
        packing.copy_offset += offset;
        if (node->pass == PASS_FORWARD) {
            context_add_packing(context, region, node->inputs[pieces[i].operand], packing);
        } else if (packing.rows > 0) {
            context_add_unpacking(context, region, node->outputs[pieces[i].operand], packing);
        }
    }
    return true;
}

/* Has the weights copied in, or going backward their gradients copied out. */
static bool plan_pieces(const Context *context, const Region *region, size_t offset)
{
    bool going = true;
    for (int level = 0; going && level < region->count; level++) {
        going = plan_level_pieces(context, region, level, offset);
    }
    return going;
}

static bool plan_weight_copy(const Context *context, const Region *region)
{
    RecurrentPlan *plan = region->plan;
    Copies *borrowed = copies_to_borrow(context->program, region);
    plan->copies = borrowed ? borrowed : &plan->own_copies;
    if (borrowed || !plan->layer->method->lay_out) {
        return true;
    }
    plan->copies->weights_offset = context_take_copy(context, plan->layer->weight_bytes);
    return plan_pieces(context, region, plan->copies->weights_offset);
}

/* Where layers share it, each has only a part of the gradient, which leaves it at once. */
static bool plan_gradient_copy(const Context *context, const Region *region)
{
    const RecurrentPlan *plan = region->plan;
    Copies *copies = plan->copies;
    if (!plan->layer->method->lay_out || !plan->layer->trains) {
        return true;
    }
    if (!copies->has_gradients) {
        copies->gradients_offset = context_take_copy(context, plan->layer->weight_bytes);
        copies->has_gradients = true;
    }
    return plan_pieces(context, region, copies->gradients_offset);
}

/* Room after the bytes that are used so far, which need not be aligned. */
static size_t take_after(size_t *used, size_t bytes)
{
    *used = (size_t)round_up((int64_t)*used, BUFFER_ALIGNMENT);
    return arena_take(used, bytes);
}

static bool plan_forward(const Context *context, Region *region)
{
    const Node *node = region->nodes;
    RecurrentPlan *plan = region->plan;
    RecurrentLayer *layer = plan->layer = NEW(RecurrentLayer);
    plan->owns_layer = true;
    *layer = recurrent_layer_of(context->program, node);
    layer->levels = region->count;
    layer->gpu = context->gpu;
    layer->tickets = context->step_state->tickets;
    layer->queue = context->queue;
    if (!recurrent_choose_method(context, node, layer)) {
        return false;
    }

    size_t *saved = &region->reports->saved.fixed;
    *saved = layer->saved_bytes;
    if (is_turned_round(node)) {
        plan->kept.input = take_after(saved, recurrent_bytes(layer, layer->input));
        plan->kept.output = take_after(saved, recurrent_bytes(layer, layer->output));
    }
    if (node->inputs[OPERAND_FIRST_CELL] && layer->goes_backward) {
        plan->kept.first_cell = take_after(saved, state_bytes(layer));
    }
    region->workspace_bytes = layer->forward_workspace_bytes;
    return plan_weight_copy(context, region);
}

static bool plan_backward(const Context *context, Region *region)
{
    const Node *node = region->nodes;
    RecurrentPlan *plan = region->plan;
    const RecurrentPlan *earlier = forward_region_of(context->program, node)->plan;
    const RecurrentLayer *layer = plan->layer = earlier->layer;
    plan->copies = earlier->copies;
    plan->kept = earlier->kept;

    size_t *used = &region->workspace_bytes;
    *used = layer->backward_workspace_bytes;
    if (is_turned_round(node) || !node->inputs[0]) {
        plan->output_gradient_offset = take_after(used, recurrent_bytes(layer, layer->output));
    }
    if (is_turned_round(node) && node->outputs[OPERAND_SOURCE]) {
        plan->input_gradient_offset = take_after(used, recurrent_bytes(layer, layer->input));
    }
    return plan_gradient_copy(context, region);
}

static bool plan_recurrent(const Context *context, Region *region)
{
    const Node *node = region->nodes;
    if (!(node->pass == PASS_FORWARD ? plan_forward : plan_backward)(context, region)) {
        return false;
    }
    const RecurrentLayer *layer = ((const RecurrentPlan *)region->plan)->layer;
    const Program *program = context->program;
    const char *barred = recurrent_passed_over(program, forward_region_of(program, node), layer);
    region_report(region, layer->method->name);
    for (NodeReport *report = region->reports; report < region->reports + region->count; report++) {
        if (layer->levels > 1) {
            TEXT_APPEND(report->algorithm, ", %d levels in one call", layer->levels);
        }
        TEXT_COPY(report->engine, recurrent_engine(layer));
        TEXT_COPY(report->passed_over, barred);
        report->tensor_cores =
            layer->key.precision != PRECISION_FP32 && layer->method != &lstm_on_chip;
    }
    region->reports->workspace_bytes = region->workspace_bytes;
    return true;
}

/* ---- Running ---- */

/* What both passes give the method. */
static RecurrentOperands operands_of(const Context *context, const Region *region)
{
    const Node *node = level_of(region, 0);
    const RecurrentPlan *plan = region->plan;
    char *saved = context_address(context, node_saved(node));
    bool turned = is_turned_round(node);
    RecurrentOperands operands = {
        .input = turned ? saved + plan->kept.input : context_operand(context, node, OPERAND_SOURCE),
        .output = turned ? saved + plan->kept.output
                         : context_address(context, node_result(top_of(region), 0)),
        .weights = context_copies(context) + plan->copies->weights_offset,
        .saved = saved,
        .workspace = context_workspace(context, region),
        .states.first_hidden = context_operand(context, node, OPERAND_FIRST_HIDDEN),
    };
    if (node_operand(node, OPERAND_FIRST_CELL)) {
        operands.states.first_cell = plan->layer->goes_backward
                                         ? saved + plan->kept.first_cell
                                         : context_operand(context, node, OPERAND_FIRST_CELL);
    }
    for (int i = OPERAND_INPUT_WEIGHT; i < RECURRENT_OPERANDS; i++) {
        operands.parameters[i] = context_operand(context, node, i);
    }
    return operands;
}

/* Does nothing where the method works on the value itself. */
static bool turn_round(const Context *context, const RecurrentLayer *layer, Extent extent,
                       const void *source, void *result)
{
    Reversal reversal = {extent, layer->steps, source, result};
    return source == result ||
           CUDA_CALL(context->error, launch_reversal(context->queue, &reversal));
}

static bool run_forward(const Context *context, const Region *region)
{
    const Node *node = region->nodes;
    const RecurrentLayer *layer = ((const RecurrentPlan *)region->plan)->layer;
    RecurrentOperands operands = operands_of(context, region);
    operands.states.final_cell = context_address(context, op_recurrent_final_cell(node));
    void *first_cell = context_operand(context, node, OPERAND_FIRST_CELL);
    bool has_cell =
        first_cell == operands.states.first_cell ||
        CUDA_CALL(context->error,
                  cudaMemcpyAsync(operands.states.first_cell, first_cell, state_bytes(layer),
                                  cudaMemcpyDeviceToDevice, context->queue.stream));
    return has_cell &&
           turn_round(context, layer, layer->input, context_operand(context, node, OPERAND_SOURCE),
                      operands.input) &&
           layer->method->forward(layer, &operands, context->error) &&
           turn_round(context, layer, layer->output, operands.output,
                      context_address(context, top_of(region)->outputs[0]));
}

static bool run_backward(const Context *context, const Region *region)
{
    const Node *node = level_of(region, 0);
    const RecurrentPlan *plan = region->plan;
    const RecurrentLayer *layer = plan->layer;
    void *dx = context_address(context, node->outputs[OPERAND_SOURCE]);
    void *dy = context_address(context, top_of(region)->inputs[0]);
    bool turned = is_turned_round(node);

    RecurrentOperands operands = operands_of(context, region);
    operands.input_gradient = turned && dx ? operands.workspace + plan->input_gradient_offset : dx;
    operands.output_gradient =
        turned || !dy ? operands.workspace + plan->output_gradient_offset : dy;
    operands.weight_gradients = context_copies(context) + plan->copies->gradients_offset;
    operands.state_gradients =
        (RecurrentStates){context_address(context, node->outputs[OPERAND_FIRST_HIDDEN]),
                          context_address(context, node->outputs[OPERAND_FIRST_CELL]),
                          context_address(context, op_recurrent_final_cell(node))};
    for (int i = OPERAND_INPUT_WEIGHT; i < RECURRENT_OPERANDS; i++) {
        operands.gradients[i] = context_address(context, node->outputs[i]);
    }

    bool has_gradient =
        dy ? turn_round(context, layer, layer->output, dy, operands.output_gradient)
           : CUDA_CALL(context->error, cudaMemsetAsync(operands.output_gradient, 0,
                                                       recurrent_bytes(layer, layer->output),
                                                       context->queue.stream));
    return has_gradient && layer->method->backward(layer, &operands, context->error) &&
           turn_round(context, layer, layer->input, operands.input_gradient, dx);
}

static bool run(const Context *context, const Region *region)
{
    return (region->nodes->pass == PASS_FORWARD ? run_forward : run_backward)(context, region);
}

static void release(const Context *context, void *region_plan)
{
    (void)context;
    RecurrentPlan *plan = region_plan;
    if (plan->owns_layer) {
        recurrent_forget_descriptors(plan->layer);
        free(plan->layer);
    }
}

const Rule cuda_recurrent = {.match = match,
                             .plan = plan_recurrent,
                             .plan_bytes = sizeof(RecurrentPlan),
                             .run = run,
                             .nominate = nominate,
                             .release = release};
