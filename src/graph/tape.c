#include "graph/tape.h"

#include "base/memory.h"

/* What is known of one forward value. */
typedef struct {
    bool wanted;           /* it depends on something that trains */
    int readers_left;      /* that have yet to contribute */
    const Value *gradient; /* the sum of the contributions so far */
} Account;

struct Tape {
    Graph *graph;
    const Differentiation *request;
    Account *accounts;
    const Node *node; /* being differentiated */
};

static Account *account_of(const Tape *tape, const Value *value)
{
    return &tape->accounts[value->id];
}

static bool is_wanted(const Tape *tape, const Value *value)
{
    return value && account_of(tape, value)->wanted;
}

static bool is_wanted_of(const Tape *tape, const Node *node, int input)
{
    return node_passes_gradient(node, input) && is_wanted(tape, node->inputs[input]);
}

static void find_what_is_wanted(Tape *tape)
{
    const Graph *forward = tape->request->forward;
    for (int id = 0; id < forward->value_count; id++) {
        const Value *value = forward->values[id];
        tape->accounts[id].wanted =
            value_is_state(value) &&
            parameter_trains(&tape->request->store->parameters[value->parameter]);
    }
    for (const Node *node = forward->nodes; node < forward->nodes + forward->node_count; node++) {
        bool wanted = false;
        for (int i = 0; i < MAX_OPERANDS; i++) {
            wanted |= is_wanted_of(tape, node, i);
        }
        for (int i = 0; i < node_result_count(node); i++) {
            account_of(tape, node->outputs[i])->wanted = wanted;
        }
    }
}

static bool has_readers(const Tape *tape, const Node *node)
{
    for (int i = 0; i < node_result_count(node); i++) {
        if (account_of(tape, node->outputs[i])->readers_left > 0) {
            return true;
        }
    }
    return false;
}

/* Only a reader that the loss's gradient comes to has anything to pass on. */
static void count_readers(Tape *tape)
{
    const Graph *forward = tape->request->forward;
    account_of(tape, tape->request->output)->readers_left = 1;
    for (int index = forward->node_count - 1; index >= 0; index--) {
        const Node *node = &forward->nodes[index];
        bool is_reached = has_readers(tape, node);
        for (int i = 0; is_reached && i < MAX_OPERANDS; i++) {
            if (node_passes_gradient(node, i)) {
                account_of(tape, node->inputs[i])->readers_left++;
            }
        }
    }
}

/* A parameter's whole gradient goes to the state, and any part of it to memory of the step's. */
static const Value *new_gradient(Tape *tape, const Value *value, bool is_whole)
{
    return is_whole && value_is_state(value) ? graph_add_state(tape->graph, tape->request->store,
                                                               value->parameter, STATE_GRADIENTS)
                                             : graph_add_value(tape->graph, value->type);
}

static void contribute(Tape *tape, const Value *value, const Value *gradient)
{
    if (!is_wanted(tape, value)) {
        return;
    }
    Account *account = account_of(tape, value);
    account->readers_left--;
    if (!account->gradient) {
        account->gradient = gradient;
        return;
    }
    const Value *sum = new_gradient(tape, value, account->readers_left == 0);
    graph_add_node(tape->graph, (Node){.op = tape->request->add,
                                       .pass = PASS_BACKWARD,
                                       .inputs = {gradient, account->gradient},
                                       .outputs = {sum},
                                       .layer = tape->node->layer});
    account->gradient = sum;
}

/* NULL if the loss does not depend on that result. */
static const Value *incoming_gradient(const Tape *tape, int result)
{
    return account_of(tape, tape->node->outputs[result])->gradient;
}

static bool has_incoming_gradient(const Tape *tape)
{
    for (int i = 0; i < node_result_count(tape->node); i++) {
        if (incoming_gradient(tape, i)) {
            return true;
        }
    }
    return false;
}

void tape_pass_through(Tape *tape, int input)
{
    contribute(tape, tape->node->inputs[input], incoming_gradient(tape, 0));
}

/* A parameter, or something worked out from parameters alone. */
static bool is_weight(const Value *value)
{
    return !value_has_batch(value);
}

void tape_derive(Tape *tape, Derivative derivative)
{
    const Node *primal = tape->node;
    bool any_wanted = false;
    bool gives_parameters = false;
    for (int64_t i = derivative.of.begin; i < derivative.of.end; i++) {
        bool wanted = is_wanted_of(tape, primal, (int)i);
        any_wanted |= wanted;
        gives_parameters |= wanted && is_weight(primal->inputs[i]);
    }
    if (!any_wanted) {
        return;
    }

    Node node = {primal->op, derivative.pass, primal->attributes, .primal = primal,
                 .layer = primal->layer};
    node.attributes.training = tape->request->training;
    int results = node_result_count(primal);
    for (int i = 0; i < MAX_OPERANDS; i++) {
        node.inputs[i] = i < results ? incoming_gradient(tape, i) : derivative.reads[i - results];
    }
    for (int64_t i = derivative.of.begin; i < derivative.of.end; i++) {
        const Value *input = primal->inputs[i];
        if (node_passes_gradient(primal, (int)i) &&
            (is_weight(input) ? gives_parameters : is_wanted(tape, input))) {
            const Account *account = account_of(tape, input);
            bool is_whole = account->wanted && account->readers_left == 1 && !account->gradient;
            node.outputs[i] = new_gradient(tape, input, is_whole);
        }
    }
    graph_add_node(tape->graph, node);
    for (int64_t i = derivative.of.begin; i < derivative.of.end; i++) {
        if (node.outputs[i]) {
            contribute(tape, primal->inputs[i], node.outputs[i]);
        }
    }
}

void tape_differentiate(Graph *graph, const Differentiation *request)
{
    const Graph *forward = request->forward;
    Tape tape = {graph, request, memory_new((size_t)forward->value_count, sizeof(Account)), NULL};
    find_what_is_wanted(&tape);
    count_readers(&tape);
    account_of(&tape, request->output)->gradient = request->output_gradient;
    for (int i = forward->node_count - 1; i >= 0; i--) {
        tape.node = &forward->nodes[i];
        if (has_incoming_gradient(&tape)) {
            tape.node->op->differentiate(&tape, tape.node);
        }
    }
    free(tape.accounts);
}
