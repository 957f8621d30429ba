/* Models of one node, for the attributes that no YAML layer reaches. */
#include "cases.h"

#include "base/memory.h"
#include "ops/curves.h"
#include "ops/ops.h"

enum {
    RANDOM_MAPS = 400,
    RANDOM_FOLDS = 8 * REDUCTION_COUNT,
    MOST_LOOPS = 4,
};

static int draw(int bound)
{
    static uint32_t draws;
    return (int)(random_bits(random_mix(1), draws++) % (uint32_t)bound);
}

static int draw_divisor(int number)
{
    int divisor = 1 + draw(number);
    while (number % divisor != 0) {
        divisor--;
    }
    return divisor;
}

static Shape draw_shape(int size)
{
    int channels = draw_divisor(size);
    int height = draw_divisor(size / channels);
    int kind = draw(4);
    return kind == 0   ? shape_vector(size)
           : kind == 1 ? shape_sequence(size / channels, channels)
                       : shape_image(height, size / channels / height, channels);
}

static const Value *add_input(Model *model, Shape shape)
{
    int index = model->graph.input_count;
    char *name = model->task.names[index];
    name[0] = (char)('a' + index);
    model->task.further_count = index;
    task_set_input(&model->task, index, (TaskInput){shape, 0});
    model->binding.inputs[index] =
        graph_add_input(&model->graph, name, type_of_batch(SCALAR_ACTIVATION, shape));
    return model->binding.inputs[index];
}

static const Value *add_weight(Model *model, int size)
{
    Parameter *weight = APPEND(model->store.parameters, model->store.count);
    *weight = (Parameter){.rank = 1 + draw(MAX_RANK), .size = size, .fill = {FILL_NORMAL, 1}};
    weight->layout = weight->rank > 2 && draw(2) ? LAYOUT_CHANNELS_LAST : LAYOUT_ROW_MAJOR;
    TEXT_FORMAT(weight->name, "weight%d", model->store.count);
    for (int i = 0; i < weight->rank; i++) {
        weight->dimensions[i] = i == weight->rank - 1 ? size : draw_divisor(size);
        size /= (int)weight->dimensions[i];
    }
    return graph_add_state(&model->graph, &model->store, model->store.count - 1, STATE_PARAMETERS);
}

static void write_node(const char *name, Model *model, Node node)
{
    Type type;
    Misfit misfit = {0};
    Error error;
    require(node.op->infer(&node, &type, &misfit) || error_input(&error, "%s", misfit.wanted.text),
            name, &error);
    model->output = node.outputs[0] = graph_add_value(&model->graph, type);
    node.layer = NO_LAYER;
    graph_add_node(&model->graph, node);
    if (model->graph.input_count == 0) {
        add_input(model, shape_vector(1)); /* which gives the batch its size */
    }
    model->targets = graph_add_input(&model->graph, COLUMN_TARGETS, type);
    store_lay_out(&model->store);
    write_case(name, model);
    model_free(model);
}

static void write_curve(Curve curve)
{
    Model model = {0};
    Node node = {
        &op_activation, .inputs = {add_input(&model, shape_vector(200))},
        .attributes = {.activation = curve.kind, .activation_parameters = {curve.a, curve.b}}};
    write_node(text_label("%s %g %g", curve_name(curve.kind), curve.a, curve.b).text, &model, node);
}

/* A slice of a dense tensor with its axes in any order, some reversed and some repeated. Returns
 * the tensor's size. */
static int draw_access(Loops *loops, int operand)
{
    Access *access = &loops->operands[operand];
    bool is_tidy = draw(2);
    Permutation order = permutation_make((uint32_t)loops->count, (uint32_t)draw(1000));
    bool keeps_order = draw(2);
    int size = 1;
    for (int i = 0; i < loops->count; i++) {
        int loop = keeps_order ? loops->count - 1 - i : (int)permutation_at(order, (uint32_t)i);
        int step = is_tidy ? 1 : 1 + draw(2);
        int reach = step * (loops->sizes[loop] - 1);
        int spare = is_tidy ? 0 : draw(3);
        bool is_reversed = draw(6) == 0;
        if (draw(5) > 0) {
            access->strides[loop] = (is_reversed ? -step : step) * size;
            access->offset += size * (draw(spare + 1) + (is_reversed ? reach : 0));
            size *= reach + 1 + spare;
        }
    }
    int extra = draw(4) == 0 ? draw(7) : 0;
    access->offset += draw(extra + 1);
    return size + extra;
}

static void write_map(int number)
{
    Function function = number % 2 ? FUNCTION_SUBTRACT : (Function)(number / 2 % FUNCTION_COUNT);
    Node node = {&op_map, .attributes = {.function = function,
                                         .activation = ACTIVATION_TANH,
                                         .constants = {0.5f, -1.25f, 3}}};
    Loops *loops = &node.attributes.loops;
    loops->count = 1 + draw(MOST_LOOPS);
    for (int loop = 0; loop < loops->count; loop++) {
        loops->sizes[loop] = 1 + draw(6);
    }
    node.attributes.result = type_of_batch(SCALAR_ACTIVATION, draw_shape((int)loops_turns(loops)));

    bool is_unary =
        function == FUNCTION_COPY || function == FUNCTION_DETACH || function == FUNCTION_ACTIVATE;
    int operands = function == FUNCTION_WHERE ? 3 : is_unary ? 1 : 2;
    Model model = {0};
    for (int i = 0; i < operands; i++) {
        int size = draw_access(loops, i);
        int kind = draw(6);
        node.inputs[i] = kind == 0   ? NULL
                         : kind == 1 ? add_weight(&model, size)
                                     : add_input(&model, draw_shape(size));
    }
    write_node(text_label("random map %d", number).text, &model, node);
}

static void write_fold(int number)
{
    Reduction reduction = (Reduction)(number % REDUCTION_COUNT);
    bool folds_pixels = number < REDUCTION_COUNT;
    Fold fold = {folds_pixels ? 1 : 1 + draw(4), 2 + 2 * draw(3), 1 + draw(6)};
    int size = fold.outer * fold.count * fold.inner;
    Shape result = draw_shape(reduction == REDUCTION_CUMSUM ? size : size / fold.count);
    Shape input = folds_pixels ? shape_image(2, fold.count / 2, fold.inner) : draw_shape(size);
    Model model = {0};
    Node node = {&op_reduce, .inputs = {add_input(&model, input)},
                 .attributes = {.reduction = reduction,
                                .fold = fold,
                                .result = type_of_batch(SCALAR_FLOAT, result)}};
    write_node(text_label("random fold %d", number).text, &model, node);
}

void write_single_nodes(void)
{
    for (int kind = ACTIVATION_NONE + 1; kind < ACTIVATION_COUNT; kind++) {
        write_curve((Curve){(Activation)kind, 0.5f, 1.5f});
        if (curve_is_sound((Curve){(Activation)kind, -2, 3})) {
            write_curve((Curve){(Activation)kind, -2, 3});
        }
    }
    write_curve((Curve){ACTIVATION_CLAMP, 1, -1});
    write_curve((Curve){ACTIVATION_CLAMP, 0, INFINITY});
    for (int i = 0; i < RANDOM_MAPS; i++) {
        write_map(i);
    }
    for (int i = 0; i < RANDOM_FOLDS; i++) {
        write_fold(i);
    }
    for (Distribution each = DISTRIBUTION_UNIFORM; each <= DISTRIBUTION_NORMAL; each++) {
        Type result = type_of_batch(SCALAR_ACTIVATION, shape_image(20, 20, 9));
        write_node("noise", &(Model){0},
                   (Node){&op_noise, .attributes = {.distribution = each, .result = result}});
    }
}
