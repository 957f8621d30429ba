/* Recurrent layers in YAML: stacks of levels, in one direction or both. */
#include "ops/op_file.h"

enum {
    MAX_LEVELS = 100,
    DIRECTIONS = 2,
};

typedef enum {
    OUTPUT_SEQUENCE,
    OUTPUT_LAST,
    OUTPUT_AUTO,
    OUTPUT_CELL,
    OUTPUT_STATES, /* the last output, and then the cell */
} Output;

typedef struct {
    CellKind cell;
    int hidden;
    int levels;
    bool bidirectional;
    bool has_bias;
    double dropout;
    Output output;
} Stack;

/* One level's node in each direction. */
typedef struct {
    int count;
    const Value *sequences[DIRECTIONS];
    const Value *cells[DIRECTIONS];
} Directions;

static bool read_choice(Builder *builder, const LayerSpec *spec, const char *key,
                        const char *const *names, int *choice)
{
    const YamlNode *node = NULL;
    return spec_option(builder, spec, key, &node) &&
           yaml_choice(node, key, names, choice, builder->error);
}

static bool read_stack(Builder *builder, const LayerSpec *spec, CellKind cell, Stack *stack)
{
    *stack = (Stack){cell, .levels = 1, .has_bias = true};
    const char *const *outputs = cell == CELL_LSTM
                                     ? OPTIONS("sequence", "last", "auto", "cell", "states")
                                     : OPTIONS("sequence", "last", "auto");
    int output = OUTPUT_SEQUENCE;
    if (!spec_width(builder, spec, "hidden", &stack->hidden) ||
        !spec_integer(builder, spec, "layers", 1, MAX_LEVELS, &stack->levels) ||
        !spec_switch(builder, spec, "bidirectional", &stack->bidirectional) ||
        !spec_switch(builder, spec, "bias", &stack->has_bias) ||
        !spec_number(builder, spec, "dropout", 0, 1, &stack->dropout) ||
        !read_choice(builder, spec, "output", outputs, &output)) {
        return false;
    }
    bool target_per_step = builder->request->task.target.kind == SHAPE_SEQUENCE;
    stack->output = output != OUTPUT_AUTO ? (Output)output
                    : target_per_step     ? OUTPUT_SEQUENCE
                                          : OUTPUT_LAST;
    if (spec->source_count > (cell == CELL_LSTM ? 3 : 2)) {
        return yaml_error(builder->error, spec->node,
                          "layer '%s' (%s) takes a sequence and at most %s; join several inputs "
                          "with add, multiply or concat",
                          spec->name, spec->type,
                          cell == CELL_LSTM ? "two initial states" : "one initial state");
    }
    return stack->dropout == 0 || stack->levels > 1 ||
           yaml_error(builder->error, spec->node,
                      "layer '%s' (%s) has 'dropout', which goes between levels, but only one "
                      "level; raise 'layers', or put a dropout layer after it",
                      spec->name, spec->type);
}

/* `node` has its source and attributes. */
static bool add_direction(Builder *builder, const LayerSpec *spec, const Stack *stack, int level,
                          Node node)
{
    int64_t gates = (int64_t)cell_gates(stack->cell) * stack->hidden;
    const struct {
        const char *name;
        int64_t dimensions[3];
    } parameters[OPERAND_HIDDEN_BIAS + 1] = {
        [OPERAND_INPUT_WEIGHT] = {"weight_ih", {gates, node.inputs[0]->shape.channels}},
        [OPERAND_HIDDEN_WEIGHT] = {"weight_hh", {gates, stack->hidden}},
        [OPERAND_INPUT_BIAS] = {"bias_ih", {gates}},
        [OPERAND_HIDDEN_BIAS] = {"bias_hh", {gates}},
    };
    int last = stack->has_bias ? OPERAND_HIDDEN_BIAS : OPERAND_HIDDEN_WEIGHT;
    for (int i = OPERAND_INPUT_WEIGHT; i <= last; i++) {
        Label name = text_label("%s_l%d%s", parameters[i].name, level,
                                node.attributes.reverse ? "_reverse" : "");
        node.inputs[i] =
            builder_parameter(builder, spec, name.text, STATE_PARAMETERS, parameters[i].dimensions,
                              (Fill){FILL_UNIFORM, 1 / sqrtf((float)stack->hidden)});
    }
    for (int i = 1; i < spec->source_count; i++) {
        node.inputs[OPERAND_FIRST_HIDDEN + i - 1] = spec->sources[i];
    }
    return builder_apply(builder, spec, node);
}

static bool add_level(Builder *builder, const LayerSpec *spec, const Stack *stack, int level,
                      Directions *directions)
{
    const Graph *graph = &builder->model->graph;
    Node node = {&op_recurrent, .attributes.cell = stack->cell,
                 .inputs = {level == 0 ? spec->sources[0] : builder->last}};
    node.attributes.gives_cell = level == stack->levels - 1 &&
                                 (stack->output == OUTPUT_CELL || stack->output == OUTPUT_STATES);
    directions->count = stack->bidirectional ? DIRECTIONS : 1;
    for (int i = 0; i < directions->count; i++) {
        if (level > 0 || i > 0) {
            builder_begin_layer(builder, spec);
        }
        node.attributes.reverse = i > 0;
        if (!add_direction(builder, spec, stack, level, node)) {
            return false;
        }
        directions->sequences[i] = builder->last;
        directions->cells[i] = op_recurrent_final_cell(&graph->nodes[graph->node_count - 1]);
    }
    return true;
}

/* A layer for a node of another op. */
static bool add_helper(Builder *builder, const LayerSpec *spec, Node node)
{
    builder_begin_layer(builder, spec)->type = node.op->name;
    return builder_apply(builder, spec, node);
}

/* Leaves the values side by side, as what was built last. */
static bool join(Builder *builder, const LayerSpec *spec, const Value *const *values, int count)
{
    if (count == 1) {
        Model *model = builder->model;
        builder->last = model->layers[model->layer_count - 1].output = values[0];
        return true;
    }
    Node node = {.op = &op_concat};
    for (int i = 0; i < count; i++) {
        node.inputs[i] = values[i];
    }
    return add_helper(builder, spec, node);
}

static bool add_dropout(Builder *builder, const LayerSpec *spec, double rate)
{
    Attributes attributes = {.rate = (float)rate, .stream = builder->model->layer_count};
    return add_helper(builder, spec,
                      (Node){&op_dropout, .attributes = attributes, .inputs = {builder->last}});
}

static bool add_final_states(Builder *builder, const LayerSpec *spec, Output output,
                             const Directions *directions)
{
    const Value *states[2 * DIRECTIONS];
    int count = 0;
    for (int i = 0; output != OUTPUT_CELL && i < directions->count; i++) {
        const Value *sequence = directions->sequences[i];
        Node last = op_map_time_step(sequence, i > 0 ? 0 : sequence->shape.height - 1);
        builder_begin_layer(builder, spec)->type = "last step";
        if (!builder_apply(builder, spec, last)) {
            return false;
        }
        states[count++] = builder->last;
    }
    for (int i = 0; output != OUTPUT_LAST && i < directions->count; i++) {
        states[count++] = directions->cells[i];
    }
    return join(builder, spec, states, count);
}

/* Each node of a stack is a layer of its own, and all have the entry's name. */
static bool build_stack(Builder *builder, const LayerSpec *spec, CellKind cell)
{
    Stack stack;
    Directions directions;
    bool built =
        read_stack(builder, spec, cell, &stack) && add_level(builder, spec, &stack, 0, &directions);
    for (int level = 1; built && level < stack.levels; level++) {
        built = join(builder, spec, directions.sequences, directions.count) &&
                (stack.dropout == 0 || add_dropout(builder, spec, stack.dropout)) &&
                add_level(builder, spec, &stack, level, &directions);
    }
    return built && (stack.output == OUTPUT_SEQUENCE
                         ? join(builder, spec, directions.sequences, directions.count)
                         : add_final_states(builder, spec, stack.output, &directions));
}

static bool build_lstm(Builder *builder, const LayerSpec *spec)
{
    return build_stack(builder, spec, CELL_LSTM);
}

static bool build_gru(Builder *builder, const LayerSpec *spec)
{
    return build_stack(builder, spec, CELL_GRU);
}

static bool build_rnn(Builder *builder, const LayerSpec *spec)
{
    int is_relu = 0;
    return read_choice(builder, spec, "nonlinearity", OPTIONS("tanh", "relu"), &is_relu) &&
           build_stack(builder, spec, is_relu ? CELL_RELU : CELL_TANH);
}

#define STACK_OPTIONS "hidden", "layers", "output", "bidirectional", "dropout", "bias"

const Spelling recurrent_spellings[] = {
    {"lstm", OPTIONS(STACK_OPTIONS), .build = build_lstm, .may_join = true},
    {"gru", OPTIONS(STACK_OPTIONS), .build = build_gru, .may_join = true, .yields_to_blocks = true},
    {"rnn", OPTIONS(STACK_OPTIONS, "nonlinearity"), .build = build_rnn, .may_join = true,
     .yields_to_blocks = true},
    {0},
};
