/* One level, in one direction, of torch.nn.LSTM, GRU or RNN with batch_first. With G gates:
 *
 *   inputs   OPERAND_SOURCE         x (B, T, I)
 *            OPERAND_INPUT_WEIGHT   W (G H, I)
 *            OPERAND_HIDDEN_WEIGHT  U (G H, H)
 *            OPERAND_INPUT_BIAS     a (G H)   both biases, or neither
 *            OPERAND_HIDDEN_BIAS    b (G H)
 *            OPERAND_FIRST_HIDDEN   h (B, H)  zero if absent
 *            OPERAND_FIRST_CELL     c (B, H)  zero if absent; only for an LSTM
 *   outputs  y (B, T, H), the h after each step
 *            with the attribute `gives_cell`, which only an LSTM may have: the final c (B, H)
 *            what it saves
 *
 * The attribute `cell` chooses the step. With p = W x + a and q = U h + b, each in G parts:
 *
 *   CELL_LSTM  i, f, o = sigmoid(p + q), g = tanh(p + q), in the order i, f, g, o;
 *              c = f c + i g, h = o tanh(c)
 *   CELL_GRU   r, z = sigmoid(p + q), n = tanh(p + r q), in the order r, z, n;
 *              h = (1 - z) n + z h
 *   CELL_TANH  h = tanh(p + q), and CELL_RELU likewise
 *
 * With the attribute `reverse` it starts at the last step. y keeps the order of time, so the final
 * h is then y's first row and not its last.
 *
 * One backward node gives all the gradients. It does not read the first c, which is saved. */
#include "ops/op_file.h"

#include <string.h>

static int hidden_size(const Node *node)
{
    return node_result(node, 0)->shape.channels;
}

/* ---- Rules ---- */

/* A vector if `columns` is 0. */
static bool is_weight_of(const Value *weight, int64_t rows, int64_t columns)
{
    const Type *type = &weight->type;
    return !value_has_batch(weight) && type->scalar == SCALAR_FLOAT &&
           type->rank == (columns ? 2 : 1) && type->axes[0].size == rows &&
           (!columns || type->axes[1].size == columns);
}

static bool weights_fit(const Node *node, Misfit *misfit)
{
    const Value *const *inputs = node->inputs;
    const Value *recurrent = inputs[OPERAND_HIDDEN_WEIGHT];
    if (!inputs[OPERAND_INPUT_WEIGHT] || !recurrent ||
        !inputs[OPERAND_INPUT_BIAS] != !inputs[OPERAND_HIDDEN_BIAS]) {
        *misfit = (Misfit){.wanted = {"two weights, and two biases or none"}};
        return false;
    }
    int gates = cell_gates(node->attributes.cell);
    int64_t hidden = recurrent->type.rank == 2 ? recurrent->type.axes[1].size : 0;
    if (hidden < 1 || hidden > MAX_WIDTH) {
        misfit->input = OPERAND_HIDDEN_WEIGHT;
        TEXT_FORMAT(misfit->wanted.text, "a recurrent weight of [%d H, H], with H at most %s",
                    gates, text_count(MAX_WIDTH).text);
        return false;
    }
    const int64_t columns[OPERAND_HIDDEN_BIAS + 1] = {[OPERAND_INPUT_WEIGHT] =
                                                          inputs[OPERAND_SOURCE]->shape.channels,
                                                      [OPERAND_HIDDEN_WEIGHT] = hidden};
    for (int i = OPERAND_INPUT_WEIGHT; i <= OPERAND_HIDDEN_BIAS; i++) {
        if (inputs[i] && !is_weight_of(inputs[i], gates * hidden, columns[i])) {
            const int64_t wanted[] = {gates * hidden, columns[i]};
            misfit->input = i;
            TEXT_FORMAT(misfit->wanted.text, "a %s of %s", columns[i] ? "weight" : "bias",
                        dimensions_label(wanted, columns[i] ? 2 : 1).text);
            return false;
        }
    }
    return true;
}

static bool is_activation(const Value *value)
{
    return value_has_batch(value) && value->type.scalar == SCALAR_ACTIVATION;
}

static bool states_fit(const Node *node, Shape state, Misfit *misfit)
{
    bool has_cell = node->attributes.cell == CELL_LSTM;
    for (int i = OPERAND_FIRST_HIDDEN; i < MAX_OPERANDS; i++) {
        const Value *given = node->inputs[i];
        if (given && i > (has_cell ? OPERAND_FIRST_CELL : OPERAND_FIRST_HIDDEN)) {
            *misfit = (Misfit){i, .wanted = {"no more initial states"}};
            return false;
        }
        if (given && !(is_activation(given) && shape_equal(given->shape, state))) {
            misfit->input = i;
            TEXT_FORMAT(misfit->wanted.text, "an initial state of %s for each sample",
                        shape_label(state).text);
            return false;
        }
    }
    return true;
}

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    const Attributes *attributes = &node->attributes;
    const Value *x = node->inputs[OPERAND_SOURCE];
    Shape shape = x->shape;
    if (!is_activation(x) || shape.kind != SHAPE_SEQUENCE) {
        *misfit = (Misfit){.wanted = {"sequences, [time, features]"}, .rank = 3};
        return 0;
    }
    if (attributes->gives_cell && attributes->cell != CELL_LSTM) {
        *misfit = (Misfit){.wanted = {"an LSTM's weights, to give a cell"}};
        return 0;
    }
    if (!weights_fit(node, misfit)) {
        return 0;
    }
    shape.channels = (int)node->inputs[OPERAND_HIDDEN_WEIGHT]->type.axes[1].size;
    if (!states_fit(node, shape_vector(shape.channels), misfit)) {
        return 0;
    }

    int count = 0;
    outputs[count++] = type_of_batch(SCALAR_ACTIVATION, shape);
    if (attributes->gives_cell) {
        outputs[count++] = type_of_batch(SCALAR_ACTIVATION, shape_vector(shape.channels));
    }
    outputs[count++] = type_of_opaque();
    return count;
}

static void differentiate(Tape *tape, const Node *node)
{
    const Value *const *inputs = node->inputs;
    tape_derive(tape,
                (Derivative){PASS_BACKWARD,
                             {OPERAND_SOURCE, OPERAND_FIRST_CELL + 1},
                             .reads = {inputs[OPERAND_SOURCE], node->outputs[0], node_saved(node),
                                       inputs[OPERAND_INPUT_WEIGHT], inputs[OPERAND_HIDDEN_WEIGHT],
                                       inputs[OPERAND_FIRST_HIDDEN]}});
}

static void describe(const Node *node, Phrase *problem)
{
    const Attributes *attributes = &node->attributes;
    static const char *const cells[CELL_KINDS] = {
        [CELL_LSTM] = "", [CELL_GRU] = "", [CELL_TANH] = ", tanh", [CELL_RELU] = ", relu"};
    TEXT_APPEND(problem->text, "%s%s%s%s%s%s", cells[attributes->cell],
                attributes->reverse ? ", reverse" : "",
                node_operand(node, OPERAND_INPUT_BIAS) ? "" : ", no bias",
                node_operand(node, OPERAND_FIRST_HIDDEN) ? ", from a state" : "",
                node_operand(node, OPERAND_FIRST_CELL) ? ", from a cell" : "",
                attributes->gives_cell ? ", to a cell" : "");
}

static double flops(const Node *node)
{
    Shape y = node_result(node, 0)->shape;
    int inputs = node_operand(node, OPERAND_SOURCE)->shape.channels;
    double forward =
        2.0 * cell_gates(node->attributes.cell) * (double)shape_size(y) * (inputs + y.channels);
    return node->pass == PASS_FORWARD ? forward : 2 * forward;
}

/* Its gates, and one more number for each element. */
static int expansion(const Node *node)
{
    return cell_gates(node->attributes.cell) + 1;
}

/* Each step starts from the rounded state of the one before. Gates, and weights of the usual size,
 * keep those errors from multiplying. They are independent, so they add up as a random walk does.
 */
static Rounding rounding(const Node *node, int batch)
{
    Shape x = node_operand(node, OPERAND_SOURCE)->shape;
    int64_t width = (int64_t)cell_gates(node->attributes.cell) * hidden_size(node);
    int64_t terms = node->pass == PASS_FORWARD ? x.channels + hidden_size(node)
                                               : larger(width, batch * shape_rows(x));
    return (Rounding){terms, sqrt(x.height)};
}

/* ---- The reference: one unit in one step ---- */

enum {
    LSTM_INPUT,
    LSTM_FORGET,
    LSTM_CANDIDATE,
    LSTM_OUTPUT,
};

enum {
    GRU_RESET,
    GRU_UPDATE,
    GRU_CANDIDATE,
};

typedef struct {
    double hidden;
    double cell;
} State;

/* What a step is worked out from, which the reference saves; or the gradient of that. */
typedef struct {
    double from_input[MAX_GATES];  /* p */
    double from_hidden[MAX_GATES]; /* q */
    State past;
} Moment;

static double squashed_sum(const Moment *moment, int gate, double (*squash)(double))
{
    return squash(moment->from_input[gate] + moment->from_hidden[gate]);
}

static void set_sum_slope(Moment *slopes, int gate, double slope)
{
    slopes->from_input[gate] = slope;
    slopes->from_hidden[gate] = slope;
}

/* Each of these returns the next state. Given that state's gradient, it also finds `slopes`. */
static State lstm_step(const Moment *moment, State slope, Moment *slopes)
{
    double input = squashed_sum(moment, LSTM_INPUT, plain_sigmoid);
    double forget = squashed_sum(moment, LSTM_FORGET, plain_sigmoid);
    double candidate = squashed_sum(moment, LSTM_CANDIDATE, tanh);
    double output = squashed_sum(moment, LSTM_OUTPUT, plain_sigmoid);
    double cell = forget * moment->past.cell + input * candidate;
    double squashed = tanh(cell);

    double to_cell = slope.cell + slope.hidden * output * (1 - squashed * squashed);
    set_sum_slope(slopes, LSTM_INPUT, to_cell * candidate * input * (1 - input));
    set_sum_slope(slopes, LSTM_FORGET, to_cell * moment->past.cell * forget * (1 - forget));
    set_sum_slope(slopes, LSTM_CANDIDATE, to_cell * input * (1 - candidate * candidate));
    set_sum_slope(slopes, LSTM_OUTPUT, slope.hidden * squashed * output * (1 - output));
    slopes->past = (State){.cell = to_cell * forget};
    return (State){output * squashed, cell};
}

static State gru_step(const Moment *moment, State slope, Moment *slopes)
{
    double reset = squashed_sum(moment, GRU_RESET, plain_sigmoid);
    double update = squashed_sum(moment, GRU_UPDATE, plain_sigmoid);
    double recalled = moment->from_hidden[GRU_CANDIDATE];
    double candidate = tanh(moment->from_input[GRU_CANDIDATE] + reset * recalled);
    double past = moment->past.hidden;

    double to_candidate = slope.hidden * (1 - update) * (1 - candidate * candidate);
    set_sum_slope(slopes, GRU_RESET, to_candidate * recalled * reset * (1 - reset));
    set_sum_slope(slopes, GRU_UPDATE, slope.hidden * (past - candidate) * update * (1 - update));
    slopes->from_input[GRU_CANDIDATE] = to_candidate;
    slopes->from_hidden[GRU_CANDIDATE] = to_candidate * reset;
    slopes->past = (State){.hidden = slope.hidden * update};
    return (State){.hidden = (1 - update) * candidate + update * past};
}

static State tanh_step(const Moment *moment, State slope, Moment *slopes)
{
    double hidden = squashed_sum(moment, 0, tanh);
    set_sum_slope(slopes, 0, slope.hidden * (1 - hidden * hidden));
    return (State){.hidden = hidden};
}

/* The caller stops the gradient where the output is 0. */
static State relu_step(const Moment *moment, State slope, Moment *slopes)
{
    set_sum_slope(slopes, 0, slope.hidden);
    return (State){.hidden = fmax(moment->from_input[0] + moment->from_hidden[0], 0)};
}

static State (*const steps_by_cell[CELL_KINDS])(const Moment *, State, Moment *) = {
    [CELL_LSTM] = lstm_step,
    [CELL_GRU] = gru_step,
    [CELL_TANH] = tanh_step,
    [CELL_RELU] = relu_step,
};

/* ---- The reference: sequences ---- */

/* The input's or the hidden state's part in the sums of one sample's step. Each array but the
 * weight may be NULL. */
typedef struct {
    int width;
    const double *source; /* (width) */
    const double *weight;
    const double *bias;
    double *source_gradient;
    double *weight_gradient;
    double *bias_gradient;
} Side;

typedef struct {
    CellKind cell;
    bool reverse;
    int steps;
    int inputs;
    int hidden;
    const double *operands[MAX_OPERANDS];
    double *gradients[MAX_OPERANDS];
    double *y;
    Moment *moments; /* like y */
} Level;

static Level level_of(const Interpreter *interpreter, const Node *node)
{
    Shape x = node_operand(node, OPERAND_SOURCE)->shape;
    Level level = {node->attributes.cell,
                   node->attributes.reverse,
                   x.height,
                   x.channels,
                   hidden_size(node),
                   .y = array_of(interpreter, node_result(node, 0)),
                   .moments = (Moment *)array_of(interpreter, node_saved(node))};
    for (int i = 0; i < MAX_OPERANDS; i++) {
        level.operands[i] = array_of(interpreter, node_operand(node, i));
        level.gradients[i] = node->primal ? array_of(interpreter, node->outputs[i]) : NULL;
    }
    return level;
}

/* A turn counts steps in the order in which they are taken. */
static int64_t row_at(const Level *level, int64_t sample, int turn)
{
    return sample * level->steps + (level->reverse ? level->steps - 1 - turn : turn);
}

static Side input_side(const Level *level, int64_t row)
{
    double *dx = level->gradients[OPERAND_SOURCE];
    return (Side){level->inputs,
                  level->operands[OPERAND_SOURCE] + row * level->inputs,
                  level->operands[OPERAND_INPUT_WEIGHT],
                  level->operands[OPERAND_INPUT_BIAS],
                  dx ? dx + row * level->inputs : NULL,
                  level->gradients[OPERAND_INPUT_WEIGHT],
                  level->gradients[OPERAND_INPUT_BIAS]};
}

static Side hidden_side(const Level *level, int64_t sample, int turn)
{
    const double *first = level->operands[OPERAND_FIRST_HIDDEN];
    Side side = {level->hidden,
                 first ? first + sample * level->hidden : NULL,
                 level->operands[OPERAND_HIDDEN_WEIGHT],
                 level->operands[OPERAND_HIDDEN_BIAS],
                 .weight_gradient = level->gradients[OPERAND_HIDDEN_WEIGHT],
                 .bias_gradient = level->gradients[OPERAND_HIDDEN_BIAS]};
    if (turn > 0) {
        side.source = level->y + row_at(level, sample, turn - 1) * level->hidden;
    }
    return side;
}

/* `line` is one of the G H rows of the weights. */
static double side_sum(const Side *side, int64_t line)
{
    double bias = side->bias ? side->bias[line] : 0;
    return side->source
               ? bias + plain_dot(side->weight + line * side->width, side->source, side->width)
               : bias;
}

static void side_sum_backward(const Side *side, int64_t line, double slope)
{
    int width = side->width;
    if (side->source_gradient) {
        plain_add_scaled(side->source_gradient, side->weight + line * width, width, slope);
    }
    if (side->weight_gradient && side->source) {
        plain_add_scaled(side->weight_gradient + line * width, side->source, width, slope);
    }
    if (side->bias_gradient) {
        side->bias_gradient[line] += slope;
    }
}

/* `cells` (H) goes from the past ones to the next. */
static void step_forward(const Level *level, int64_t sample, int turn, double *cells)
{
    int64_t row = row_at(level, sample, turn);
    Side input = input_side(level, row);
    Side hidden = hidden_side(level, sample, turn);
    for (int unit = 0; unit < level->hidden; unit++) {
        Moment *moment = &level->moments[row * level->hidden + unit];
        moment->past = (State){hidden.source ? hidden.source[unit] : 0, cells[unit]};
        for (int gate = 0; gate < cell_gates(level->cell); gate++) {
            moment->from_input[gate] = side_sum(&input, gate * level->hidden + unit);
            moment->from_hidden[gate] = side_sum(&hidden, gate * level->hidden + unit);
        }
        State next = steps_by_cell[level->cell](moment, (State){0}, &(Moment){0});
        level->y[row * level->hidden + unit] = next.hidden;
        cells[unit] = next.cell;
    }
}

/* An array for each sample's state: `place` if that is not NULL. It starts as `start`, or zero. */
static double *states_from(Interpreter *interpreter, const Level *level, const double *start,
                           double *place)
{
    int64_t count = (int64_t)interpreter->batch * level->hidden;
    double *states = place ? place : interpreter_allocate(interpreter, count);
    if (start) {
        plain_add_scaled(states, start, count, 1);
    }
    return states;
}

static void forward(Interpreter *interpreter, const Node *node)
{
    int64_t count = count_of(interpreter, node->outputs[0]);
    int64_t fields = sizeof(Moment) / sizeof(double);
    interpreter_bind(interpreter, node_saved(node),
                     interpreter_allocate(interpreter, count * fields));
    Level level = level_of(interpreter, node);
    double *cells = states_from(interpreter, &level, level.operands[OPERAND_FIRST_CELL],
                                array_of(interpreter, op_recurrent_final_cell(node)));
    for (int64_t sample = 0; sample < interpreter->batch; sample++) {
        for (int turn = 0; turn < level.steps; turn++) {
            step_forward(&level, sample, turn, cells + sample * level.hidden);
        }
    }
    for (int64_t i = 0; level.cell == CELL_RELU && i < count; i++) {
        double sum = level.moments[i].from_input[0] + level.moments[i].from_hidden[0];
        interpreter->margin = fmin(interpreter->margin, fabs(sum));
    }
}

/* The gradients that one sample's steps hand back to each other. Each is (H). */
typedef struct {
    const double *output; /* y's at this step */
    const double *hidden; /* from the next step */
    double *past_hidden;  /* from zero */
    double *cell;         /* from the next step in, to the one before out */
} Slopes;

static void step_backward(const Level *level, int64_t sample, int turn, Slopes slopes)
{
    int64_t row = row_at(level, sample, turn);
    Side input = input_side(level, row);
    Side hidden = hidden_side(level, sample, turn);
    hidden.source_gradient = slopes.past_hidden;
    for (int unit = 0; unit < level->hidden; unit++) {
        int64_t element = row * level->hidden + unit;
        if (level->cell == CELL_RELU && level->y[element] <= 0) {
            continue;
        }
        Moment found = {0};
        State slope = {slopes.output[unit] + slopes.hidden[unit], slopes.cell[unit]};
        steps_by_cell[level->cell](&level->moments[element], slope, &found);
        slopes.past_hidden[unit] += found.past.hidden;
        slopes.cell[unit] = found.past.cell;
        for (int gate = 0; gate < cell_gates(level->cell); gate++) {
            side_sum_backward(&input, gate * level->hidden + unit, found.from_input[gate]);
            side_sum_backward(&hidden, gate * level->hidden + unit, found.from_hidden[gate]);
        }
    }
}

static void backward(Interpreter *interpreter, const Node *node)
{
    Level level = level_of(interpreter, node);
    const double *dy =
        node->inputs[0]
            ? array_of(interpreter, node->inputs[0])
            : interpreter_allocate(interpreter, count_of(interpreter, node_result(node, 0)));
    double *hidden = states_from(interpreter, &level, NULL, level.gradients[OPERAND_FIRST_HIDDEN]);
    double *cells =
        states_from(interpreter, &level, array_of(interpreter, op_recurrent_final_cell(node)),
                    level.gradients[OPERAND_FIRST_CELL]);
    double *later = interpreter_allocate(interpreter, level.hidden);
    size_t bytes = (size_t)level.hidden * sizeof(double);
    for (int64_t sample = 0; sample < interpreter->batch; sample++) {
        double *earlier = hidden + sample * level.hidden;
        for (int turn = level.steps - 1; turn >= 0; turn--) {
            memcpy(later, earlier, bytes);
            memset(earlier, 0, bytes);
            step_backward(&level, sample, turn,
                          (Slopes){dy + row_at(&level, sample, turn) * level.hidden, later, earlier,
                                   cells + sample * level.hidden});
        }
    }
}

/* ---- The self-test ---- */

/* Two states of so many units, named h and c, which have gradients. */
#define STATES(units)                                                                              \
    "{type: flatten, name: flat}, {type: linear, name: h, units: " #units "}, "                    \
    "{type: linear, name: c, from: flat, units: " #units "}, "
#define STATE(units) "{type: flatten}, {type: linear, name: h, units: " #units "}, "

/* ---- ONNX ---- */

/* A weight, a bias or a state, behind an axis for the direction and with ONNX's order of gates. */
static OnnxTensor onnx_for_one_direction(Onnx *onnx, const Node *node, int operand)
{
    OnnxTensor tensor = onnx_operand(onnx, node, operand);
    int gates = cell_gates(node->attributes.cell);
    if (gates > 1 && operand <= OPERAND_HIDDEN_BIAS) {
        Integers order = node->attributes.cell == CELL_LSTM
                             ? INTEGERS(LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE)
                             : INTEGERS(GRU_UPDATE, GRU_RESET, GRU_CANDIDATE);
        tensor = onnx_reshape(onnx, tensor, INTEGERS(gates, ONNX_REST));
        tensor = onnx_gather(onnx, tensor, 0, onnx_list(onnx, order));
        tensor = onnx_reshape(onnx, tensor, onnx_shape_of(node->inputs[operand]));
    }
    return ONNX(onnx, "Unsqueeze", tensor, onnx_list(onnx, INTEGERS(0)));
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    static const char *const ops[CELL_KINDS] = {
        [CELL_LSTM] = "LSTM", [CELL_GRU] = "GRU", [CELL_TANH] = "RNN", [CELL_RELU] = "RNN"};
    const Attributes *attributes = &node->attributes;
    OnnxTensor operands[OPERAND_FIRST_CELL + 1] = {0};
    for (int i = OPERAND_INPUT_WEIGHT; i <= OPERAND_FIRST_CELL; i++) {
        operands[i] = node->inputs[i] ? onnx_for_one_direction(onnx, node, i) : NULL;
    }
    OnnxTensor biases = operands[OPERAND_INPUT_BIAS]
                            ? onnx_concat(onnx, operands + OPERAND_INPUT_BIAS, 2, 1)
                            : NULL;
    Integers time_first = INTEGERS(1, 0, 2);
    OnnxTensor x = onnx_transpose(onnx, onnx_operand(onnx, node, OPERAND_SOURCE), time_first);

    OnnxTensor y = ONNX(onnx, ops[attributes->cell], x, operands[OPERAND_INPUT_WEIGHT],
                        operands[OPERAND_HIDDEN_WEIGHT], biases, NULL,
                        operands[OPERAND_FIRST_HIDDEN], operands[OPERAND_FIRST_CELL]);
    onnx_set_integer(onnx, "hidden_size", hidden_size(node));
    onnx_set_text(onnx, "direction", attributes->reverse ? "reverse" : "forward");
    if (attributes->cell == CELL_GRU) {
        onnx_set_integer(onnx, "linear_before_reset", true);
    } else if (attributes->cell == CELL_RELU) {
        onnx_set_texts(onnx, "activations", OPTIONS("Relu"), 1);
    }
    if (attributes->gives_cell) {
        onnx_next_output(onnx); /* the final h */
        OnnxTensor cell = onnx_next_output(onnx);
        onnx_define(onnx, node->outputs[1],
                    ONNX(onnx, "Squeeze", cell, onnx_list(onnx, INTEGERS(0))));
    }
    y = ONNX(onnx, "Squeeze", y, onnx_list(onnx, INTEGERS(1)));
    return onnx_transpose(onnx, y, time_first);
}

/* On a GPU, the method changes after 64 units and after 128, and a small LSTM's products after 16
 * inputs and after 64. On the CPU, threads divide the units
 * of an LSTM above 200, and of a GRU above 230. */
static const OpCase cases[] = {
    {"lstm, batch 1", "{type: lstm, hidden: 19}", SEQUENCE(23, 10), .batch = 1},
    {"lstm, 16 inputs", "{type: lstm, hidden: 3}", SEQUENCE(67, 16), .batch = 2},
    {"lstm, 17 inputs", "{type: lstm, hidden: 17}", SEQUENCE(11, 17), .batch = 7},
    {"lstm, 65 inputs", "{type: lstm, hidden: 5}", SEQUENCE(3, 65), .batch = 3},
    {"lstm, 64 units", "{type: lstm, hidden: 64}", SEQUENCE(4, 5), .batch = 3},
    {"lstm, 65 units", "{type: lstm, hidden: 65}", SEQUENCE(4, 5), .batch = 3},
    {"lstm, 128 units", "{type: lstm, hidden: 128}", SEQUENCE(4, 5), .batch = 3},
    {"lstm, 129 units", "{type: lstm, hidden: 129}", SEQUENCE(4, 5), .batch = 3},
    {"lstm, 512 units", "{type: lstm, hidden: 512}", SEQUENCE(4, 5), .batch = 3},
    {"lstm, no bias", "{type: lstm, hidden: 11, bidirectional: true, bias: false}", SEQUENCE(4, 5),
     .batch = 3},
    {"lstm, states",
     STATES(11) "{type: lstm, from: [source, h, c], hidden: 11, bidirectional: true, "
                "output: states}",
     SEQUENCE(4, 5), .batch = 3},
    {"lstm, only cell", "{type: lstm, hidden: 11, output: cell}", SEQUENCE(3, 5), .batch = 2},
    {"lstm, one step", STATES(9) "{type: lstm, from: [source, h, c], hidden: 9, output: states}",
     SEQUENCE(1, 5), .batch = 5},
    {"lstm, stacked", "{type: lstm, hidden: 7, layers: 2, bias: false}", SEQUENCE(4, 5),
     .batch = 3},
    {"gru, stacked", "{type: gru, hidden: 9, layers: 3}", SEQUENCE(4, 5), .batch = 2},
    {"gru, both ways", "{type: gru, hidden: 19, bidirectional: true}", SEQUENCE(5, 7), .batch = 3},
    {"gru, no bias",
     STATE(11) "{type: gru, from: [source, h], hidden: 11, bidirectional: true, bias: false}",
     SEQUENCE(4, 5), .batch = 5},
    {"gru, 233 units", STATE(233) "{type: gru, from: [source, h], hidden: 233}", SEQUENCE(2, 3),
     .batch = 3},
    {"gru, shared", "{type: gru, name: a, hidden: 5}, {type: gru, share: a, hidden: 5}",
     SEQUENCE(3, 5), .batch = 2},
    {"tanh", STATE(19) "{type: rnn, from: [source, h], hidden: 19, bidirectional: true}",
     SEQUENCE(5, 7), .batch = 3},
    {"relu", "{type: rnn, hidden: 19, nonlinearity: relu}", SEQUENCE(5, 7), .batch = 3},
    {0},
};

const OpType op_recurrent = {
    .name = "recurrent",
    .is_recurrent = true,
    .infer = infer,
    .differentiate = differentiate,
    .describe = describe,
    .flops = flops,
    .expansion = expansion,
    .reference = {forward, backward},
    .spellings = recurrent_spellings,
    .rounding = rounding,
    .aten = recurrent_calls,
    .cases = cases,
    .onnx = onnx_spelling,
};
