/* PyTorch's recurrent layers and cells, as one node for each level and direction. */
#include "ops/op_file.h"

enum {
    STATES = 2, /* the hidden one, and an LSTM's cell */
    MAX_DIRECTIONS = 2,
};

static int count_states(const Call *call)
{
    return call->variant == CELL_LSTM ? STATES : 1;
}

/* From (B, H). Zeros are left out. */
static const Value *first_state(Call *call, View state)
{
    if (!state.value && state.constant == 0) {
        return NULL;
    }
    return compose_sample(call->composer, call_with_fixed_batch(call, state));
}

/* `weights` are the input's and the hidden state's, and then any biases. */
static Node node_for(Call *call, const Value *x, const Item *weights, int count)
{
    Node node = {&op_recurrent, .attributes.cell = (CellKind)call->variant, .inputs = {x}};
    Fill fill = fill_for_inputs(view_size(&weights[1].tensor, 1).size);
    for (int i = 0; i < count; i++) {
        node.inputs[OPERAND_INPUT_WEIGHT + i] =
            item_weight(call, &weights[i], LAYOUT_ROW_MAJOR, fill);
    }
    return node;
}

/* Returns the output (B, T, H), and leaves the final states, each (B, H). */
static View add_level(Call *call, Node node, View *finals)
{
    const Graph *graph = &call->composer->model->graph;
    View y = view_of(compose_node(call->composer, node));
    if (call->composer->has_failed) {
        return y;
    }
    finals[1] = node.attributes.gives_cell ? view_of(graph->nodes[graph->node_count - 1].outputs[1])
                                           : finals[1];
    int64_t last = node.attributes.reverse ? 0 : view_size(&y, 1).size - 1;
    View row = compose_slice(call->composer, y, 1, (Slice){last, 1, 1});
    finals[0] = view_remove_axis(&row, 1);
    return y;
}

typedef struct {
    int levels;
    int directions;
    int weights_each;
    const Item *weights;
    const Item *first_states; /* each (levels directions, B, H) */
    bool gives_cell;
    View *finals[STATES]; /* for each level and direction, (1, B, H) */
} Stack;

static View add_direction(Call *call, const Stack *stack, const Value *x, int place)
{
    Node node = node_for(call, x, stack->weights + (ptrdiff_t)place * stack->weights_each,
                         stack->weights_each);
    node.attributes.reverse = place % stack->directions == 1;
    node.attributes.gives_cell = stack->gives_cell;
    for (int i = 0; i < count_states(call); i++) {
        View state = compose_slice(call->composer, item_tensor(call, &stack->first_states[i]), 0,
                                   (Slice){place, 1, 1});
        node.inputs[OPERAND_FIRST_HIDDEN + i] = first_state(call, view_remove_axis(&state, 0));
    }
    View finals[STATES] = {0};
    View y = add_level(call, node, finals);
    for (int i = 0; i < STATES; i++) {
        stack->finals[i][place] = view_insert_axis(&finals[i], 0);
    }
    return y;
}

static View add_levels(Call *call, const Stack *stack, View x)
{
    double rate = call_integer(call, "train", true) ? call_number(call, "dropout", 0) : 0;
    for (int level = 0; level < stack->levels && !call->composer->has_failed; level++) {
        x = level > 0 ? op_dropout_apply(call, x, rate, call->stream + level) : x;
        const Value *input = compose_sample(call->composer, x);
        View ways[MAX_DIRECTIONS];
        for (int i = 0; i < stack->directions; i++) {
            ways[i] = add_direction(call, stack, input, level * stack->directions + i);
        }
        x = call->composer->has_failed ? x
                                       : compose_concat(call->composer, ways, stack->directions, 2);
    }
    return x;
}

static void read_layer(Call *call)
{
    const Argument *weights = call_argument(call, "params");
    const Argument *states = call_argument(call, "hx");
    View x = call_tensor(call, "self");
    Stack stack = {
        .levels = call_entry(call, "num_layers", 0, 1),
        .directions = call_integer(call, "bidirectional", false) ? 2 : 1,
        .weights_each = call_integer(call, "has_biases", true) ? 4 : 2,
        .gives_cell = call->variant == CELL_LSTM && !(call->unread_results & 1U << 2),
    };
    int count = stack.levels * stack.directions;
    if (call_has(call, "batch_sizes") || x.rank != 3 || stack.levels < 1 ||
        stack.levels >= STREAMS_PER_CALL || !weights ||
        weights->count != count * stack.weights_each || !states ||
        states->count != count_states(call)) {
        call_fail(call, "is supported for padded batches, with no packed sequence or proj_size");
        return;
    }
    stack.weights = weights->items;
    stack.first_states = states->items;
    for (int i = 0; i < STATES; i++) {
        stack.finals[i] = memory_new((size_t)count, sizeof(View));
    }
    bool is_batch_first = call_integer(call, "batch_first", false);
    View y = add_levels(call, &stack, is_batch_first ? x : view_transpose(&x, 0, 1));
    call_return(call, is_batch_first ? y : view_transpose(&y, 0, 1));
    for (int i = 0; i < STATES; i++) {
        if (i == 0 || stack.gives_cell) {
            call_return(call, compose_concat(call->composer, stack.finals[i], count, 0));
        }
        free(stack.finals[i]);
    }
}

static void read_cell(Call *call)
{
    static const char *const names[] = {"w_ih", "w_hh", "b_ih", "b_hh"};
    const Argument *states = call_argument(call, "hx");
    View x = call_with_fixed_batch(call, call_tensor(call, "self"));
    if (x.rank != 2 || !states || states->count != count_states(call)) {
        call_fail(call, "takes a batch of vectors, and its states");
        return;
    }
    Item weights[COUNT_OF(names)] = {0};
    int count = call_has(call, "b_ih") ? 4 : 2;
    for (int i = 0; i < count; i++) {
        weights[i] = (Item){ITEM_TENSOR, .tensor = call_tensor(call, names[i])};
    }
    Node node =
        node_for(call, compose_sample(call->composer, view_insert_axis(&x, 1)), weights, count);
    node.attributes.gives_cell = call->variant == CELL_LSTM;
    for (int i = 0; i < states->count; i++) {
        node.inputs[OPERAND_FIRST_HIDDEN + i] =
            first_state(call, item_tensor(call, &states->items[i]));
    }
    View finals[STATES] = {0};
    add_level(call, node, finals);
    for (int i = 0; i < states->count; i++) {
        call_return(call, finals[i]);
    }
}

const AtenSpelling recurrent_calls[] = {
    {"lstm", read_layer, CELL_LSTM},
    {"gru", read_layer, CELL_GRU},
    {"rnn_tanh", read_layer, CELL_TANH},
    {"rnn_relu", read_layer, CELL_RELU},
    {"lstm_cell", read_cell, CELL_LSTM},
    {"gru_cell", read_cell, CELL_GRU},
    {"rnn_tanh_cell", read_cell, CELL_TANH},
    {"rnn_relu_cell", read_cell, CELL_RELU},
    {0},
};
