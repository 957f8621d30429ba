#include "program/fusions.h"

#include "ops/curves.h"
#include "ops/ops.h"
#include "program/same_bytes.h"

enum {
    /* With fewer, logits are no larger than other activations. */
    LEAST_CHUNKED_CLASSES = 1000,
    /* With more, a launch takes less time than one block's way down the columns. */
    MOST_ROWS_AT_ONCE = 1024,
};

bool node_is_product(const Node *node)
{
    return node->op == &op_linear || node_is_convolution(node);
}

bool node_is_convolution(const Node *node)
{
    return node->op == &op_conv || node->op == &op_conv_transpose;
}

Geometry product_geometry(const Node *node)
{
    const WindowAxis point = window_axis(1, 1, 0);
    if (!node_is_convolution(node)) {
        Sliding rows = {node_operand(node, 0)->shape, node_result(node, 0)->shape, {point, point}};
        return (Geometry){rows, .groups = 1, .pass = node->pass};
    }
    Geometry geometry = op_conv_geometry(node);
    Sliding own = geometry.sliding;
    if (own.input.kind == SHAPE_SEQUENCE) {
        geometry.sliding = (Sliding){shape_image(1, own.input.height, own.input.channels),
                                     shape_image(1, own.output.height, own.output.channels),
                                     {point, own.window.down}};
    }
    return geometry;
}

/* Node `index` if it is of this op and pass; else NULL. */
static const Node *node_at(const Program *program, int index, const OpType *op, Pass pass)
{
    const Graph *graph = program->graph;
    return index < graph->node_count && node_is(&graph->nodes[index], op, pass)
               ? &graph->nodes[index]
               : NULL;
}

/* The next node, if it is of this op and pass and its first input is this one's result. */
static const Node *reader_of(const Program *program, const Node *node, const OpType *op, Pass pass)
{
    const Node *next = node_at(program, program_index(program, node) + 1, op, pass);
    const Value *result = node->outputs[0];
    if (!next || !result) {
        return NULL;
    }
    int source = program_buffer(program, next->inputs[0])->home;
    return source == program_buffer(program, result)->home ? next : NULL;
}

/* Likewise, if nothing else reads that result. */
static const Node *only_reader_of(const Program *program, const Node *node, const OpType *op,
                                  Pass pass)
{
    const Node *next = reader_of(program, node, op, pass);
    const Buffer *result = next ? program_buffer(program, node->outputs[0]) : NULL;
    return result && result->reads == 1 && !result->kept ? next : NULL;
}

static Fusion with_length(Fusion fusion)
{
    fusion.length = fusion.main ? 1 + (fusion.add != NULL) + (fusion.activation != NULL) : 0;
    return fusion;
}

static const Node *norm_at(const Program *program, int index, Pass pass)
{
    const Node *batchnorm = node_at(program, index, &op_batchnorm, pass);
    return batchnorm ? batchnorm : node_at(program, index, &op_groupnorm, pass);
}

static const Node *if_gentle(const Node *activation)
{
    return activation && op_activation_is_gentle(activation) ? activation : NULL;
}

/* The next node, if it adds this one's result to another value, and nothing else reads that result.
 */
static const Node *only_adder_of(const Program *program, const Node *node)
{
    const Node *add = node_at(program, program_index(program, node) + 1, &op_add, node->pass);
    const Value *result = node->outputs[0];
    const Buffer *buffer = program_buffer(program, result);
    bool adds_it = add && (are_same_bytes(program, add->inputs[0], result) ||
                           are_same_bytes(program, add->inputs[1], result));
    return adds_it && buffer->reads == 1 && !buffer->kept ? add : NULL;
}

static Fusion norm_forward(const Program *program, const Node *norm)
{
    const Node *add = only_adder_of(program, norm);
    const Node *activation =
        if_gentle(only_reader_of(program, add ? add : norm, &op_activation, PASS_FORWARD));
    return with_length((Fusion){.main = norm, .add = add, .activation = activation});
}

static Fusion norm_backward(const Program *program, int first)
{
    const Node *add = node_at(program, first, &op_add, PASS_BACKWARD);
    const Node *activation =
        if_gentle(add ? only_reader_of(program, add, &op_activation, PASS_BACKWARD)
                      : node_at(program, first, &op_activation, PASS_BACKWARD));
    const Node *norm = norm_at(program, activation ? program_index(program, activation) + 1 : first,
                               PASS_BACKWARD);
    if (norm && activation) {
        norm = reader_of(program, activation, norm->op, PASS_BACKWARD);
    }
    return with_length((Fusion){.main = norm, .add = add, .activation = activation});
}

Fusion fusion_of_norm(const Program *program, int first)
{
    const Node *norm = norm_at(program, first, PASS_FORWARD);
    return norm ? norm_forward(program, norm) : norm_backward(program, first);
}

NormValues fusion_norm_values(const Program *program, Fusion fusion)
{
    const Node *norm = fusion.main;
    const Node *add = fusion.add;
    const Node *activation = fusion.activation;
    NormValues values = {
        .curve = activation ? node_curve(activation) : (Curve){.kind = ACTIVATION_NONE},
        .keeps_output = activation && op_activation_kept(activation) == node_result(activation, 0),
    };
    if (norm->pass == PASS_FORWARD) {
        bool comes_first = add && are_same_bytes(program, add->inputs[0], norm->outputs[0]);
        values.addend = add ? add->inputs[comes_first ? 1 : 0] : NULL;
        values.result = norm[fusion.length - 1].outputs[0];
        return values;
    }
    values.addend = add ? add->inputs[1] : NULL;
    values.result = norm->outputs[OPERAND_SOURCE];
    values.gradient = norm[1 - fusion.length].inputs[0];
    if (activation) {
        const Value *passed = activation->outputs[0];
        values.kept = activation->inputs[1];
        values.passed_gradient = program_buffer(program, passed)->reads > 1 ? passed : NULL;
    }
    return values;
}

bool fusion_recomputes_at(const Program *program, int first)
{
    if (!node_at(program, first, &op_activation, PASS_BACKWARD)) {
        return false;
    }
    Fusion run = norm_backward(program, first);
    return run.main && run.activation &&
           are_same_bytes(program, node_operand(run.activation, 0), node_result(run.main, 0));
}

Fusion fusion_of_product(const Program *program, int first)
{
    const Node *product = &program->graph->nodes[first];
    if (!node_is_product(product)) {
        return (Fusion){0};
    }
    const Node *activation = only_reader_of(program, product, &op_activation, product->pass);
    bool joins = activation && op_activation_is_gentle(activation) &&
                 fusion_of_norm(program, first + 1).length == 0;
    return with_length((Fusion){.main = product, .activation = joins ? activation : NULL});
}

Fusion fusion_of_sum(const Program *program, int first)
{
    const Node *product = &program->graph->nodes[first];
    if (!node_is_product(product) || product->pass == PASS_WEIGHTS) {
        return (Fusion){0};
    }
    const Node *add = only_adder_of(program, product);
    bool joins =
        add && value_has_batch(add->outputs[0]) && fusion_of_norm(program, first + 1).length == 0;
    return with_length((Fusion){.main = product, .add = joins ? add : NULL});
}

const Value *fusion_addend(const Program *program, const Node *product, const Node *last)
{
    if (last->op != &op_add) {
        return NULL;
    }
    return last->inputs[are_same_bytes(program, last->inputs[0], product->outputs[0]) ? 1 : 0];
}

Fusion fusion_of_bias_gradient(const Program *program, int first)
{
    const Node *activation = node_at(program, first, &op_activation, PASS_BACKWARD);
    if (!activation) {
        return (Fusion){0};
    }
    const OpType *const products[] = {&op_linear, &op_conv, &op_conv_transpose};
    const Node *product = NULL;
    for (int i = 0; !product && i < COUNT_OF(products); i++) {
        product = reader_of(program, activation, products[i], PASS_WEIGHTS);
    }
    bool has_bias = product && product->outputs[OPERAND_BIAS];
    return with_length((Fusion){.main = has_bias ? product : NULL, .activation = activation});
}

/* ---- Runs that borrow a bias ---- */

static bool is_barred(const Program *program, int first, int length, const char *engine)
{
    Region run = {.nodes = program->graph->nodes + first, .first = first, .count = length};
    return program->barred && program->barred->count > 0 &&
           rulings_hold(program->barred, node_problem(program, region_leader(&run)).text, engine);
}

static const Node *if_same_shape(const Node *node, const Node *reader)
{
    return reader && shape_equal(node->outputs[0]->shape, reader->inputs[0]->shape) ? reader : NULL;
}

/* A computed bias, or its gradient, has its memory only while the product runs. */
static const Node *if_in_state(const Node *product, const Value *bias)
{
    return bias && value_is_state(bias) ? product : NULL;
}

/* The product just before this node, if nothing else would miss its bias. */
static const Node *lender_before(const Program *program, const Node *node)
{
    const Node *product = node > program->graph->nodes ? node - 1 : NULL;
    bool lends = product && node_is_product(product) && product->pass == PASS_FORWARD &&
                 if_same_shape(product, only_reader_of(program, product, node->op, PASS_FORWARD));
    return lends ? if_in_state(product, product->inputs[OPERAND_BIAS]) : NULL;
}

/* The gradients of a product's weights, if they come next and are taken from this node's result. */
static const Node *lender_after(const Program *program, const Node *node)
{
    const Node *product = node + 1;
    bool lends = program_index(program, product) < program->graph->node_count &&
                 node_is_product(product) &&
                 if_same_shape(node, reader_of(program, node, product->op, PASS_WEIGHTS));
    return lends ? if_in_state(product, product->outputs[OPERAND_BIAS]) : NULL;
}

/* Lengthens a tail by the next node, if that is of this op and goes on from it. Only going forward
 * does a tail store what it makes on the way. */
static const Node *extend_tail(const Program *program, int first, int *length, const OpType *op)
{
    const Node *start = &program->graph->nodes[first];
    const Node *next = node_at(program, first + *length, op, start->pass);
    if (next && next != start) {
        const Node *last = next - 1;
        next = if_same_shape(last, (start->pass == PASS_FORWARD ? reader_of : only_reader_of)(
                                       program, last, op, start->pass));
    }
    if (next && op == &op_activation &&
        (!op_activation_is_gentle(next) || fusion_of_norm(program, first + *length).length > 0)) {
        return NULL;
    }
    if (next && op == &op_maxpool &&
        fusion_of_pooled_batchnorm(program, first + *length).length > 0) {
        return NULL;
    }
    *length += next != NULL;
    return next;
}

TailFusion fusion_of_tail(const Program *program, int first)
{
    const Node *start = &program->graph->nodes[first];
    TailFusion tail = {0};
    if (start->pass == PASS_FORWARD) {
        tail.pool = extend_tail(program, first, &tail.length, &op_maxpool);
        tail.activation = extend_tail(program, first, &tail.length, &op_activation);
        tail.dropout = extend_tail(program, first, &tail.length, &op_dropout);
    } else {
        tail.dropout = extend_tail(program, first, &tail.length, &op_dropout);
        tail.activation = extend_tail(program, first, &tail.length, &op_activation);
        tail.pool = extend_tail(program, first, &tail.length, &op_maxpool);
        tail.earlier_activation =
            tail.pool ? extend_tail(program, first, &tail.length, &op_activation) : NULL;
    }
    if (!tail.pool && !tail.dropout) {
        return (TailFusion){0};
    }
    tail.lender = start->pass == PASS_FORWARD ? lender_before(program, start)
                                              : lender_after(program, start + tail.length - 1);
    bool saves_a_launch = tail.length > 1 || tail.lender;
    return saves_a_launch && !is_barred(program, first, tail.length, TAIL_ENGINE) ? tail
                                                                                  : (TailFusion){0};
}

static bool has_few_rows(const Program *program, const Node *norm)
{
    return program->key.batch * shape_rows(node_operand(norm, 0)->shape) <= MOST_ROWS_AT_ONCE;
}

static bool has_no_curve_but_relu(Fusion norm)
{
    return !norm.activation || op_is_relu(norm.activation);
}

static BatchnormFusion batchnorm_at(const Program *program, int first)
{
    Fusion norm = fusion_of_norm(program, first);
    if (!norm.main || norm.main->op != &op_batchnorm) {
        return (BatchnormFusion){0};
    }
    bool is_at_once = has_few_rows(program, norm.main) && has_no_curve_but_relu(norm) &&
                      !is_barred(program, first, norm.length, BATCHNORM_AT_ONCE_ENGINE);
    return (BatchnormFusion){norm.length, is_at_once, .norm = norm};
}

/* The run with that activation and lender, if it can take them; or else `plain`. */
static BatchnormFusion with_lender(const Program *program, int first, BatchnormFusion run,
                                   BatchnormFusion plain)
{
    run.length++;
    return run.is_at_once && run.lender &&
                   !is_barred(program, first, run.length, BATCHNORM_AT_ONCE_ENGINE)
               ? run
               : plain;
}

BatchnormFusion fusion_of_batchnorm(const Program *program, int first)
{
    const Node *activation = if_gentle(node_at(program, first, &op_activation, PASS_FORWARD));
    if (activation &&
        if_same_shape(activation, reader_of(program, activation, &op_batchnorm, PASS_FORWARD))) {
        BatchnormFusion run = batchnorm_at(program, first + 1);
        run.earlier_activation = activation;
        run.lender = lender_before(program, activation);
        bool is_stored =
            program_buffer(program, activation->outputs[0])->last_node > first + run.length;
        return is_stored ? with_lender(program, first, run, (BatchnormFusion){0})
                         : (BatchnormFusion){0};
    }
    BatchnormFusion plain = batchnorm_at(program, first);
    const Node *norm = plain.norm.main;
    if (!norm || norm->pass == PASS_FORWARD ||
        fusion_norm_values(program, plain.norm).passed_gradient) {
        return plain;
    }
    BatchnormFusion run = plain;
    run.earlier_activation = if_gentle(
        if_same_shape(norm, only_reader_of(program, norm, &op_activation, PASS_BACKWARD)));
    run.lender = run.earlier_activation ? lender_after(program, run.earlier_activation) : NULL;
    return with_lender(program, first, run, plain);
}

bool fusion_lends_bias(const Program *program, const Node *product)
{
    int beside = program_index(program, product) + (product->pass == PASS_FORWARD ? 1 : -1);
    if (beside < 0 || beside >= program->graph->node_count) {
        return false;
    }
    if (beside < program_grouped_nodes(program)) {
        return program_region_of(program, beside)->lender == product;
    }
    return fusion_of_tail(program, beside).lender == product ||
           fusion_of_batchnorm(program, beside).lender == product;
}

/* ---- Batchnorms of many rows ---- */

bool fusion_is_long_batchnorm(const Program *program, const Node *node)
{
    return node && node->op == &op_batchnorm && !has_few_rows(program, node);
}

static bool reads_twice(const Program *program, const Node *norm)
{
    return fusion_is_long_batchnorm(program, norm) && norm->outputs[0] &&
           op_batchnorm_is_by_batch(norm, program->key.batch);
}

static const Node *partner_of(const Program *program, Fusion norm)
{
    Pass pass = norm.main->pass;
    bool forward = pass == PASS_FORWARD;
    int index = program_index(program, norm.main) + (forward ? -1 : 1);
    const Node *other = node_at(program, index, &op_batchnorm, pass);
    if (!reads_twice(program, other) ||
        !shape_equal(node_operand(other, 0)->shape, node_operand(norm.main, 0)->shape)) {
        return NULL;
    }
    if (!forward) {
        return are_same_bytes(program, other->inputs[0], norm.main->inputs[0]) ? other : NULL;
    }
    const Value *addend = fusion_norm_values(program, norm).addend;
    const Buffer *output = program_buffer(program, other->outputs[0]);
    bool is_addend = addend && are_same_bytes(program, addend, other->outputs[0]);
    return is_addend && output->reads == 1 && !output->kept ? other : NULL;
}

BatchnormFusion fusion_of_batchnorm_on_chip(const Program *program, int first, bool has_partner)
{
    bool follows_partner = has_partner && node_at(program, first, &op_batchnorm, PASS_FORWARD);
    Fusion norm = fusion_of_norm(program, first + follows_partner);
    if (!reads_twice(program, norm.main) || !has_no_curve_but_relu(norm) ||
        (has_partner && follows_partner != (norm.main->pass == PASS_FORWARD))) {
        return (BatchnormFusion){0};
    }
    BatchnormFusion run = {norm.length + has_partner, .norm = norm,
                           .partner = has_partner ? partner_of(program, norm) : NULL};
    bool is_whole = run.partner || !has_partner;
    return is_whole && !is_barred(program, first, run.length, BATCHNORM_ON_CHIP_ENGINE)
               ? run
               : (BatchnormFusion){0};
}

static bool leaves_nothing_out(WindowAxis axis, int length, int positions)
{
    return axis.dilation == 1 && axis.stride <= axis.size &&
           window_start(axis, positions - 1) + axis.size >= length;
}

static bool covers_every_pixel(const Node *pool)
{
    Sliding sliding = window_sliding(pool);
    return leaves_nothing_out(sliding.window.down, sliding.input.height, sliding.output.height) &&
           leaves_nothing_out(sliding.window.across, sliding.input.width, sliding.output.width);
}

static BatchnormFusion pooled_forward(const Program *program, const Node *norm)
{
    const Node *activation = only_reader_of(program, norm, &op_activation, PASS_FORWARD);
    return (BatchnormFusion){
        .norm = {.main = norm, .activation = activation},
        .pool = only_reader_of(program, activation ? activation : norm, &op_maxpool, PASS_FORWARD)};
}

static BatchnormFusion pooled_backward(const Program *program, int first)
{
    const Node *add = node_at(program, first, &op_add, PASS_BACKWARD);
    const Node *pool = add ? only_reader_of(program, add, &op_maxpool, PASS_BACKWARD)
                           : node_at(program, first, &op_maxpool, PASS_BACKWARD);
    if (!pool) {
        return (BatchnormFusion){0};
    }
    const Node *activation = only_reader_of(program, pool, &op_activation, PASS_BACKWARD);
    const Node *norm =
        only_reader_of(program, activation ? activation : pool, &op_batchnorm, PASS_BACKWARD);
    return (BatchnormFusion){.norm = {.main = norm, .add = add, .activation = activation},
                             .pool = pool};
}

BatchnormFusion fusion_of_pooled_batchnorm(const Program *program, int first)
{
    const Node *norm = node_at(program, first, &op_batchnorm, PASS_FORWARD);
    BatchnormFusion run = norm ? pooled_forward(program, norm) : pooled_backward(program, first);
    run.length = run.norm.length = with_length(run.norm).length + 1;
    bool fits = run.pool && fusion_is_long_batchnorm(program, run.norm.main) &&
                has_no_curve_but_relu(run.norm) && covers_every_pixel(run.pool) &&
                shape_equal(node_operand(run.pool, 0)->shape, node_result(run.norm.main, 0)->shape);
    return fits && !is_barred(program, first, run.length, BATCHNORM_POOLED_ENGINE)
               ? run
               : (BatchnormFusion){0};
}

bool fusion_suits_output(const Model *model)
{
    Shape output = model_output(model);
    return model->objective.kind == LOSS_CROSS_ENTROPY && output.kind == SHAPE_SEQUENCE &&
           output.channels >= LEAST_CHUNKED_CLASSES && !model->members;
}

/* The node after `last`, if it is this pass of a linear layer and takes the loss's gradient. */
static const Node *gradient_reader(const Program *program, const Node *last, const Node *loss,
                                   Pass pass)
{
    const Node *next = node_at(program, program_index(program, last) + 1, &op_linear, pass);
    return next && loss->outputs[0] && are_same_bytes(program, next->inputs[0], loss->outputs[0])
               ? next
               : NULL;
}

OutputFusion fusion_of_output(const Program *program, int first)
{
    const Node *forward = node_at(program, first, &op_linear, PASS_FORWARD);
    const Node *loss = forward ? only_reader_of(program, forward, &op_loss, PASS_FORWARD) : NULL;
    if (!loss || !fusion_suits_output(program->model) ||
        !shape_equal(forward->outputs[0]->shape, loss->inputs[0]->shape)) {
        return (OutputFusion){0};
    }
    const Node *weights = gradient_reader(program, loss, loss, PASS_WEIGHTS);
    const Node *backward = gradient_reader(program, weights ? weights : loss, loss, PASS_BACKWARD);
    int readers = (weights != NULL) + (backward != NULL);
    if (loss->outputs[0] &&
        (readers == 0 || program_buffer(program, loss->outputs[0])->reads != readers)) {
        return (OutputFusion){0};
    }
    return (OutputFusion){2 + readers, forward, loss, weights, backward};
}

/* NULL if it has none. */
static const Node *backward_of_level(const Program *program, const Node *level)
{
    const Node *last =
        &program->graph->nodes[program_buffer(program, node_saved(level))->last_node];
    return last != level ? last : NULL;
}

/* A ReLU's corners could not be checked, with the outputs out of sight. */
static bool may_be_stacked(const Node *level)
{
    const Attributes *attributes = &level->attributes;
    return attributes->cell != CELL_RELU && !attributes->reverse && !attributes->gives_cell &&
           !level->inputs[OPERAND_FIRST_HIDDEN] && !level->inputs[OPERAND_FIRST_CELL];
}

static bool are_alike_levels(const Node *lower, const Node *upper)
{
    Shape shape = lower->outputs[0]->shape;
    return may_be_stacked(lower) && may_be_stacked(upper) &&
           lower->attributes.cell == upper->attributes.cell &&
           !lower->inputs[OPERAND_INPUT_BIAS] == !upper->inputs[OPERAND_INPUT_BIAS] &&
           shape_equal(shape, upper->inputs[OPERAND_SOURCE]->shape) &&
           shape_equal(shape, upper->outputs[0]->shape);
}

/* The gradients of shared or computed weights are not whole, and go to other nodes. */
static bool gives_whole_gradients(const Node *backward)
{
    const Value *gradient = backward->outputs[OPERAND_INPUT_WEIGHT];
    return gradient && value_is_state(gradient);
}

static bool go_backward_together(const Program *program, const Node *lower, const Node *upper)
{
    if (!lower || !upper) {
        return lower == upper;
    }
    bool are_frozen =
        !lower->outputs[OPERAND_INPUT_WEIGHT] && !upper->outputs[OPERAND_INPUT_WEIGHT];
    return only_reader_of(program, upper, &op_recurrent, PASS_BACKWARD) == lower &&
           (are_frozen || (gives_whole_gradients(lower) && gives_whole_gradients(upper)));
}

static const Node *level_above(const Program *program, const Node *lower)
{
    const Node *upper = reader_of(program, lower, &op_recurrent, PASS_FORWARD);
    if (!upper || !are_alike_levels(lower, upper)) {
        return NULL;
    }
    const Node *backward = backward_of_level(program, lower);
    const Buffer *between = program_buffer(program, lower->outputs[0]);
    int own_reads = backward ? 3 : 1; /* both backward nodes read it too */
    bool is_private = between->reads == own_reads && !between->kept;
    return is_private && go_backward_together(program, backward, backward_of_level(program, upper))
               ? upper
               : NULL;
}

int fusion_of_levels(const Program *program, int first)
{
    int count = 0;
    for (const Node *level = node_at(program, first, &op_recurrent, PASS_FORWARD); level;
         level = level_above(program, level)) {
        count++;
    }
    return count;
}

Fusion fusion_without_activation(Fusion product)
{
    product.activation = NULL;
    return with_length(product);
}
