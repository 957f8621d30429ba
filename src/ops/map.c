/* A function of up to three operands, element by element and with broadcasting; also the one
 * general copy, which slices, permutes, reverses, repeats and converts.
 *
 * Attributes:
 *   function    which says how many operands there are (base/elementwise.h). FUNCTION_ACTIVATE
 *               applies `activation` with its `activation_parameters`.
 *   loops       over one sample of the output, which is dense in their order. Operand i is read by
 *               loops.operands[i], which must stay inside it and be nested (base/loops.h).
 *   constants   constants[i] stands for input i where that is NULL. All inputs may be.
 *   result      the output's type.
 *
 * An operand without a batch is read alike for every sample. The result must have a batch if any
 * operand has. Each may be of SCALAR_ACTIVATION (only with a batch), SCALAR_FLOAT or SCALAR_ID, and
 * numbers are converted as they are. Infinities are ordinary values.
 *
 * Each operand's gradient is one backward node. It is summed over strides of 0, and over the batch
 * if the operand has none, and is zero where the operand was not read. None passes through ids, a
 * comparison, a condition or FUNCTION_DETACH. A copy that moves nothing is a view. */
#include "graph/decoding.h"
#include "onnx/strided.h"
#include "ops/curves.h"
#include "ops/op_file.h"

/* Sets of operands. */
enum {
    A = 1,
    B = 2,
    C = 4
};

static const struct {
    const char *name;
    int operands;
    int differentiable;
    int reads[LOOP_OPERANDS]; /* by each one's gradient */
} functions[FUNCTION_COUNT] = {
    [FUNCTION_COPY] = {"copy", 1, A, {0}},
    [FUNCTION_ADD] = {"add", 2, A | B, {0}},
    [FUNCTION_SUBTRACT] = {"subtract", 2, A | B, {0}},
    [FUNCTION_MULTIPLY] = {"multiply", 2, A | B, {B, A}},
    [FUNCTION_DIVIDE] = {"divide", 2, A | B, {B, A | B}},
    [FUNCTION_POWER] = {"power", 2, A | B, {A | B, A | B}},
    [FUNCTION_MAXIMUM] = {"maximum", 2, A | B, {A | B, A | B}},
    [FUNCTION_MINIMUM] = {"minimum", 2, A | B, {A | B, A | B}},
    [FUNCTION_REMAINDER] = {"remainder", 2, A | B, {0, A | B}},
    [FUNCTION_EQUAL] = {"equal", 2, 0, {0}},
    [FUNCTION_NOT_EQUAL] = {"not equal", 2, 0, {0}},
    [FUNCTION_LESS] = {"less", 2, 0, {0}},
    [FUNCTION_LESS_EQUAL] = {"less or equal", 2, 0, {0}},
    [FUNCTION_WHERE] = {"where", 3, B | C, {0, A, A}},
    [FUNCTION_DETACH] = {"detach", 1, 0, {0}},
    [FUNCTION_ACTIVATE] = {"activate", 1, A, {A}},
    [FUNCTION_PRELU] = {"prelu", 2, A | B, {A | B, A}},
};

/* ---- The shape rule ---- */

/* What an operand that does not fit should have been; or NULL. */
static const char *operand_misfit(const Node *node, int index)
{
    const Attributes *attributes = &node->attributes;
    const Value *operand = node->inputs[index];
    if (index >= functions[attributes->function].operands) {
        return "fewer operands";
    }
    if (!type_is_sound(&operand->type)) {
        return "tensors of numbers";
    }
    if (value_has_batch(operand) && !type_has_batch(&attributes->result)) {
        return "operands without a batch, since its result has none";
    }
    if (!loops_stay_within(&attributes->loops, index, shape_size(operand->shape))) {
        return "an operand that has every element that it reads";
    }
    return loops_are_nested(&attributes->loops, index) ? NULL
                                                       : "a view that does not overlap itself";
}

static const char *attribute_misfit(const Node *node)
{
    const Attributes *attributes = &node->attributes;
    if ((unsigned)attributes->function >= FUNCTION_COUNT ||
        (attributes->function == FUNCTION_ACTIVATE && !curve_is_sound(node_curve(node)))) {
        return "a function with parameters for which it is defined";
    }
    bool fills = type_is_sound(&attributes->result) &&
                 loops_turns(&attributes->loops) == type_size(&attributes->result, 1);
    return fills ? NULL : "as many elements as its result has, within the limit for one tensor";
}

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    const char *wanted = attribute_misfit(node);
    for (int i = 0; !wanted && i < MAX_OPERANDS; i++) {
        wanted = node->inputs[i] ? operand_misfit(node, i) : NULL;
        misfit->input = wanted ? i : 0;
    }
    if (wanted) {
        TEXT_COPY(misfit->wanted.text, wanted);
        return 0;
    }
    outputs[0] = node->attributes.result;
    return 1;
}

/* Only where each operand is a constant, or has the result's rows and is read in order. */
static bool decode(Decoding *decoding, Node *node)
{
    Attributes *attributes = &node->attributes;
    Shape rows = shape_sequence(decoding->tokens, node->outputs[0]->shape.channels);
    Loops loops = {.count = 1, .sizes = {(int32_t)shape_size(rows)}};
    bool decodes = shape_rows(node->outputs[0]->shape) == shape_size(decoding->model.task.input);
    for (int i = 0; i < LOOP_OPERANDS; i++) {
        const Value *operand = node->inputs[i];
        decodes &= !operand || (value_has_batch(operand) && shape_equal(operand->shape, rows) &&
                                loops_run_in_order(&attributes->loops, i));
        loops.operands[i].strides[0] = operand != NULL;
    }
    attributes->loops = loops;
    attributes->result = type_of_batch(attributes->result.scalar, rows);
    return decodes;
}

static bool is_view(const Node *node, int channel_multiple)
{
    Function function = node->attributes.function;
    const Value *x = node_operand(node, 0);
    const Value *y = node_result(node, 0);
    if ((function != FUNCTION_COPY && function != FUNCTION_DETACH) || !x || !value_has_batch(x) ||
        x->type.scalar != y->type.scalar || shape_size(x->shape) != shape_size(y->shape)) {
        return false;
    }
    int multiple = x->type.scalar == SCALAR_FLOAT ? 1 : channel_multiple;
    bool unpadded = x->shape.channels % multiple == 0 && y->shape.channels % multiple == 0;
    return (unpadded || x->shape.channels == y->shape.channels) &&
           loops_run_in_order(&node->attributes.loops, 0);
}

/* ---- The gradient rule ---- */

static bool blocks_gradient(const Node *node, int input)
{
    const Attributes *attributes = &node->attributes;
    return !(functions[attributes->function].differentiable >> input & 1) ||
           node->inputs[input]->type.scalar == SCALAR_ID ||
           attributes->result.scalar == SCALAR_ID ||
           (attributes->function == FUNCTION_ACTIVATE &&
            curve_keeps(node_curve(node)) == KEEPS_NOTHING);
}

/* A backward node's input 1 + i is operand i, if it reads that. */
static void differentiate(Tape *tape, const Node *node)
{
    for (int operand = functions[node->attributes.function].operands - 1; operand >= 0; operand--) {
        Derivative derivative = {PASS_BACKWARD, .of = {operand, operand + 1}};
        for (int i = 0; i < LOOP_OPERANDS; i++) {
            bool is_read = functions[node->attributes.function].reads[operand] >> i & 1;
            derivative.reads[i] = is_read ? node->inputs[i] : NULL;
        }
        tape_derive(tape, derivative);
    }
}

int op_map_differentiated(const Node *node)
{
    int operand = 0;
    while (!node->outputs[operand]) {
        operand++;
    }
    return operand;
}

/* ---- The reference ---- */

static double modulo(double a, double b)
{
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double value_of(const Node *node, double a, double b, double c)
{
    switch (node->attributes.function) {
    case FUNCTION_ADD:
        return a + b;
    case FUNCTION_SUBTRACT:
        return a - b;
    case FUNCTION_MULTIPLY:
        return a * b;
    case FUNCTION_DIVIDE:
        return a / b;
    case FUNCTION_POWER:
        return pow(a, b);
    case FUNCTION_MAXIMUM:
        return a > b || isnan(a) ? a : b;
    case FUNCTION_MINIMUM:
        return a < b || isnan(a) ? a : b;
    case FUNCTION_REMAINDER:
        return modulo(a, b);
    case FUNCTION_EQUAL:
        return a == b;
    case FUNCTION_NOT_EQUAL:
        return a != b;
    case FUNCTION_LESS:
        return a < b;
    case FUNCTION_LESS_EQUAL:
        return a <= b;
    case FUNCTION_WHERE:
        return a != 0 ? b : c;
    case FUNCTION_ACTIVATE:
        return curve_value(node_curve(node), a);
    case FUNCTION_PRELU:
        return a > 0 ? a : a * b;
    default:
        return a;
    }
}

static double margin_of(const Node *node, double a, double b)
{
    switch (node->attributes.function) {
    case FUNCTION_MAXIMUM:
    case FUNCTION_MINIMUM:
    case FUNCTION_LESS:
    case FUNCTION_LESS_EQUAL:
        return a - b;
    case FUNCTION_REMAINDER:
        return remainder(a, b);
    case FUNCTION_ACTIVATE:
        return curve_margin(node_curve(node), a);
    case FUNCTION_PRELU:
        return a;
    default:
        return INFINITY;
    }
}

static double power_slope(int operand, double a, double b)
{
    if (operand == 0) {
        return b == 0 ? 0 : b * pow(a, b - 1);
    }
    return a == 0 && b >= 0 ? 0 : pow(a, b) * log(a);
}

static double slope_of(const Node *node, int operand, double a, double b)
{
    bool is_first = operand == 0;
    Curve curve = node_curve(node);
    switch (node->attributes.function) {
    case FUNCTION_SUBTRACT:
        return is_first ? 1 : -1;
    case FUNCTION_MULTIPLY:
        return is_first ? b : a;
    case FUNCTION_DIVIDE:
        return is_first ? 1 / b : -a / b / b;
    case FUNCTION_POWER:
        return power_slope(operand, a, b);
    case FUNCTION_MAXIMUM:
        return a == b ? 0.5 : (a > b) == is_first;
    case FUNCTION_MINIMUM:
        return a == b ? 0.5 : (a < b) == is_first;
    case FUNCTION_REMAINDER:
        return is_first ? 1 : -floor(a / b);
    case FUNCTION_WHERE:
        return (a != 0) == (operand == 1);
    case FUNCTION_ACTIVATE:
        return curve_slope(curve, curve_keeps(curve) == KEEPS_OUTPUT ? curve_value(curve, a) : a);
    case FUNCTION_PRELU:
        return a > 0 ? is_first : is_first ? b : a;
    default:
        return 1;
    }
}

/* Where an element of the whole batch's result finds an operand's. */
static int64_t place_in(const Node *node, int operand, int64_t element)
{
    const Value *value = node_operand(node, operand);
    int64_t turns = shape_size(node_result(node, 0)->shape);
    int64_t sample = value_has_batch(value) ? element / turns : 0;
    return sample * shape_size(value->shape) +
           loops_place(&node->attributes.loops, operand, element % turns);
}

static double operand_at(const Interpreter *interpreter, const Node *node, int operand,
                         int64_t element)
{
    const double *values = array_of(interpreter, node->inputs[operand + (node->primal != NULL)]);
    return values ? values[place_in(node, operand, element)] : node->attributes.constants[operand];
}

static void forward(Interpreter *interpreter, const Node *node)
{
    double *y = array_of(interpreter, node->outputs[0]);
    for (int64_t i = 0; i < count_of(interpreter, node->outputs[0]); i++) {
        double a = operand_at(interpreter, node, 0, i);
        double b = operand_at(interpreter, node, 1, i);
        y[i] = value_of(node, a, b, operand_at(interpreter, node, 2, i));
        interpreter_note_margin(interpreter, margin_of(node, a, b));
    }
}

static void backward(Interpreter *interpreter, const Node *node)
{
    int operand = op_map_differentiated(node);
    const double *dy = array_of(interpreter, node->inputs[0]);
    double *dx = array_of(interpreter, node->outputs[operand]);
    for (int64_t i = 0; i < count_of(interpreter, node->inputs[0]); i++) {
        double slope = slope_of(node, operand, operand_at(interpreter, node, 0, i),
                                operand_at(interpreter, node, 1, i));
        dx[place_in(node, operand, i)] += slope == 0 ? 0 : slope * dy[i];
    }
}

/* ---- What else is known of it ---- */

static double flops(const Node *node)
{
    Function function = node->attributes.function;
    return function == FUNCTION_COPY || function == FUNCTION_DETACH ? 0
                                                                    : flops_for_each_output(node);
}

static Rounding rounding(const Node *node, int batch)
{
    if (node->pass == PASS_FORWARD) {
        return (Rounding){0, 1};
    }
    const Loops *loops = &node->attributes.loops;
    int operand = op_map_differentiated(node);
    int64_t terms =
        value_has_batch(node->inputs[0]) && !value_has_batch(node->outputs[operand]) ? batch : 1;
    for (int loop = 0; loop < loops->count; loop++) {
        terms *= loops->operands[operand].strides[loop] == 0 ? loops->sizes[loop] : 1;
    }
    return (Rounding){terms - 1, 1};
}

static void append_list(Phrase *problem, const int32_t *numbers, int count)
{
    for (int i = 0; i < count; i++) {
        TEXT_APPEND(problem->text, " %d", numbers[i]);
    }
}

/* ", multiply over 49 16, from 0 by 16 1, from 0 by 0 1" */
static void describe(const Node *node, Phrase *problem)
{
    const Attributes *attributes = &node->attributes;
    const Loops *loops = &attributes->loops;
    if (attributes->function == FUNCTION_ACTIVATE) {
        curve_describe(node_curve(node), problem);
    } else {
        TEXT_APPEND(problem->text, ", %s", functions[attributes->function].name);
    }
    TEXT_APPEND(problem->text, " over");
    append_list(problem, loops->sizes, loops->count);
    for (int i = 0; i < functions[attributes->function].operands; i++) {
        if (node_operand(node, i)) {
            TEXT_APPEND(problem->text, ", from %d by", loops->operands[i].offset);
            append_list(problem, loops->operands[i].strides, loops->count);
        } else {
            TEXT_APPEND(problem->text, ", with %g", attributes->constants[i]);
        }
    }
}

/* Mod gives the sign of a. */
static OnnxTensor onnx_modulo(Onnx *onnx, OnnxTensor a, OnnxTensor b)
{
    OnnxTensor rest = ONNX(onnx, "Mod", a, b);
    onnx_set_integer(onnx, "fmod", true);
    OnnxTensor agreement = ONNX(onnx, "Mul", rest, ONNX(onnx, "Sign", b));
    OnnxTensor differs = onnx_with_number(onnx, "Less", agreement, 0);
    return ONNX(onnx, "Where", differs, ONNX(onnx, "Add", rest, b), rest);
}

static OnnxTensor onnx_function(Onnx *onnx, const Node *node, OnnxTensor operands[LOOP_OPERANDS])
{
    static const char *const names[FUNCTION_COUNT] = {
        [FUNCTION_ADD] = "Add",      [FUNCTION_SUBTRACT] = "Sub",
        [FUNCTION_MULTIPLY] = "Mul", [FUNCTION_DIVIDE] = "Div",
        [FUNCTION_POWER] = "Pow",    [FUNCTION_MAXIMUM] = "Max",
        [FUNCTION_MINIMUM] = "Min",  [FUNCTION_EQUAL] = "Equal",
        [FUNCTION_LESS] = "Less",    [FUNCTION_LESS_EQUAL] = "LessOrEqual",
    };
    Function function = node->attributes.function;
    for (int i = 0; i < functions[function].operands; i++) {
        operands[i] = operands[i] ? operands[i] : onnx_number(onnx, node->attributes.constants[i]);
    }
    OnnxTensor a = operands[0];
    OnnxTensor b = operands[1];
    switch (function) {
    case FUNCTION_COPY:
    case FUNCTION_DETACH:
        return a;
    case FUNCTION_ACTIVATE:
        return curve_onnx(onnx, node_curve(node), a);
    case FUNCTION_PRELU: {
        OnnxTensor is_positive = onnx_with_number(onnx, "Greater", a, 0);
        return ONNX(onnx, "Where", is_positive, a, ONNX(onnx, "Mul", a, b));
    }
    case FUNCTION_REMAINDER:
        return onnx_modulo(onnx, a, b);
    case FUNCTION_WHERE:
        return ONNX(onnx, "Where", onnx_with_number(onnx, "Equal", a, 0), operands[2], b);
    case FUNCTION_NOT_EQUAL:
        return onnx_cast(onnx, ONNX(onnx, "Not", ONNX(onnx, "Equal", a, b)), ONNX_FLOAT);
    case FUNCTION_EQUAL:
    case FUNCTION_LESS:
    case FUNCTION_LESS_EQUAL:
        return onnx_cast(onnx, ONNX(onnx, names[function], a, b), ONNX_FLOAT);
    default:
        return names[function] ? ONNX(onnx, names[function], a, b) : NULL;
    }
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    return onnx_over_loops(onnx, node, node->attributes.loops, onnx_function);
}

static const OpCase cases[] = {
    {"gate, square",
     "{type: sigmoid, name: a}, {type: multiply, name: b, from: [a, source]}, "
     "{type: multiply, from: [b, b]}",
     SEQUENCE(5, 19), .batch = 7},
    {"flatten", "flatten", IMAGE(5, 7, 19), .batch = 3},
    {"last step", "{type: lstm, hidden: 19, output: last}", SEQUENCE(5, 3), .batch = 7},
    {"by channel, by pixel",
     "{type: mean, name: a, axis: [2, 3]}, {type: sum, name: b, axis: 1, keepdim: true, "
     "from: source}, {type: multiply, from: [source, a, b]}",
     IMAGE(5, 3, 24), .batch = 3},
    {"token, positions, scale",
     "{type: parameter, name: t, shape: [1, 16]}, {type: concat, name: a, axis: 1, from: [t, "
     "source]}, {type: parameter, name: p, shape: auto}, {type: subtract, name: b, from: [a, p]}, "
     "{type: parameter, name: s, shape: 16, value: 1}, {type: divide, from: [b, s]}",
     SEQUENCE(40, 16), .batch = 9},
    {"shuffle, slices",
     "{type: reshape, shape: [3, 2, 20]}, {type: permute, axes: [0, 1, 3, 2]}, "
     "{type: reshape, shape: [3, 40]}, {type: slice, axis: 2, start: 8, end: -8}, "
     "{type: slice, axis: -1, start: 1, step: 3}",
     SEQUENCE(3, 40), .batch = 3},
    {"extremes, prelu",
     "{type: tanh, name: a}, {type: maximum, name: b, from: [a, source]}, {type: minimum, from: "
     "[b, a, input]}, prelu, {type: prelu, num_parameters: auto}",
     IMAGE(3, 3, 5), .batch = 5},
    {"of parameters",
     "{type: parameter, name: p, shape: [7, 5], std: 1}, {type: parameter, name: q, shape: 5}, "
     "{type: multiply, name: a, from: [p, q]}, {type: add, from: [a, source]}",
     SEQUENCE(7, 5), .batch = 3},
    {0},
};

const OpType op_map = {
    .name = "map",
    .infer = infer,
    .differentiate = differentiate,
    .decode = decode,
    .is_view = is_view,
    .blocks_gradient = blocks_gradient,
    .describe = describe,
    .flops = flops,
    .reference = {forward, backward},
    .rounding = rounding,
    .spellings = map_spellings,
    .cases = cases,
    .onnx = onnx_spelling,
};
