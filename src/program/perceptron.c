#include "program/perceptron.h"

#include "ops/curves.h"
#include "ops/ops.h"

/* Follows a value from each node to the next. */
typedef struct {
    const Program *program;
    int next; /* node */
    const Value *value;
} Walk;

/* Steps over the next node, if it is of this op and pass and takes the value. Else NULL. */
static const Node *take(Walk *walk, const OpType *op, Pass pass)
{
    const Program *program = walk->program;
    if (!walk->value || walk->next == program->graph->node_count) {
        return NULL;
    }
    const Node *node = &program->graph->nodes[walk->next];
    if (!node_is(node, op, pass) || !shape_equal(node->inputs[0]->shape, walk->value->shape) ||
        program_buffer(program, node->inputs[0])->home !=
            program_buffer(program, walk->value)->home) {
        return NULL;
    }
    walk->next++;
    walk->value = pass == PASS_WEIGHTS ? walk->value : node->outputs[0];
    return node;
}

/* Likewise, if it differentiates `forward` as that ran, and not as it is worked out again. */
static const Node *take_derivative(Walk *walk, const Node *forward, Pass pass)
{
    Walk ahead = *walk;
    const Node *node = take(&ahead, forward->op, pass);
    if (!node || node_operand(node, 0) != forward->inputs[0] ||
        node_result(node, 0) != forward->outputs[0]) {
        return NULL;
    }
    *walk = ahead;
    return node;
}

static bool is_plain(FusedLayer layer)
{
    const Value *bias = layer.forward->inputs[OPERAND_BIAS];
    return value_is_state(layer.forward->inputs[OPERAND_WEIGHT]) &&
           (!bias || value_is_state(bias)) &&
           (!layer.activation || op_activation_is_gentle(layer.activation));
}

static bool take_forward_pass(Walk *walk, PerceptronFusion *fusion)
{
    while (!fusion->loss && fusion->layer_count < MAX_FUSED_LAYERS) {
        FusedLayer *layer = &fusion->layers[fusion->layer_count++];
        layer->forward = take(walk, &op_linear, PASS_FORWARD);
        layer->activation = take(walk, &op_activation, PASS_FORWARD);
        if (!layer->forward || !is_plain(*layer)) {
            return false;
        }
        fusion->loss = take(walk, &op_loss, PASS_FORWARD);
    }
    return fusion->loss && fusion->loss->outputs[0] &&
           objective_members(fusion->loss->attributes.objective) == 1;
}

/* It ends early where nothing before a layer trains. */
static bool take_backward_pass(Walk *walk, PerceptronFusion *fusion)
{
    for (int i = fusion->layer_count - 1; i >= 0; i--) {
        FusedLayer *layer = &fusion->layers[i];
        if (layer->activation && !take_derivative(walk, layer->activation, PASS_BACKWARD)) {
            return false;
        }
        layer->weights = take_derivative(walk, layer->forward, PASS_WEIGHTS);
        layer->backward = take_derivative(walk, layer->forward, PASS_BACKWARD);
        if (!layer->backward) {
            return layer->weights != NULL;
        }
    }
    return true;
}

static bool is_closed(const Program *program, const Region *run, const PerceptronFusion *fusion)
{
    for (const Node *node = run->nodes; node < run->nodes + run->count; node++) {
        if (node->pass != PASS_WEIGHTS && node != fusion->layers[0].backward &&
            !region_encloses(program, run, node->outputs[0])) {
            return false;
        }
    }
    return true;
}

PerceptronFusion fusion_of_perceptron(const Program *program, int first)
{
    const Node *start = &program->graph->nodes[first];
    Walk walk = {program, first, start->inputs[0]};
    PerceptronFusion fusion = {0};
    if (!take_forward_pass(&walk, &fusion) || !take_backward_pass(&walk, &fusion)) {
        return (PerceptronFusion){0};
    }
    fusion.length = walk.next - first;
    Region run = {start, .first = first, .count = fusion.length};
    return is_closed(program, &run, &fusion) ? fusion : (PerceptronFusion){0};
}
