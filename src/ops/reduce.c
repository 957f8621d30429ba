/* Folds one axis away. One sample of the input, in the order of memory, is (outer, count, inner),
 * as the attribute `fold` says. That of the output is (outer, inner), or for REDUCTION_CUMSUM like
 * the input's. The attribute `reduction` says how (base/elementwise.h), and `result` is the
 * output's type.
 *
 * Both have a batch, or neither has. Each may be of SCALAR_ACTIVATION (only with a batch),
 * SCALAR_FLOAT or SCALAR_ID, but a place is never an activation, which might round it. No gradient
 * passes through places or ids. */
#include "ops/op_file.h"

static const char *const names[REDUCTION_COUNT + 1] = {
    "sum", "mean", "max", "min", "first max", "first min", "argmax", "argmin", "cumsum",
};

static bool covers(Fold fold, const Type *type)
{
    return fold.outer > 0 && fold.count > 0 && fold.inner > 0 && type_is_sound(type) &&
           (double)fold.outer * fold.count * fold.inner == (double)type_size(type, 1);
}

static const char *misfit_of(const Node *node)
{
    const Attributes *attributes = &node->attributes;
    const Type *result = &attributes->result;
    Fold folded = attributes->fold;
    folded.count = attributes->reduction == REDUCTION_CUMSUM ? folded.count : 1;
    if ((unsigned)attributes->reduction >= REDUCTION_COUNT) {
        return "a known reduction";
    }
    if (!covers(attributes->fold, &node->inputs[0]->type) || !covers(folded, result)) {
        return "an input and a result of the sizes that its axes give";
    }
    if (value_has_batch(node->inputs[0]) != type_has_batch(result)) {
        return "an input that has a batch if, and only if, its result has";
    }
    bool rounds =
        reduction_gives_places(attributes->reduction) && result->scalar == SCALAR_ACTIVATION;
    return rounds ? "a result that holds whole numbers exactly" : NULL;
}

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    const char *wanted = misfit_of(node);
    if (wanted) {
        TEXT_COPY(misfit->wanted.text, wanted);
        return 0;
    }
    outputs[0] = node->attributes.result;
    return 1;
}

static bool blocks_gradient(const Node *node, int input)
{
    return reduction_gives_places(node->attributes.reduction) ||
           node->inputs[input]->type.scalar == SCALAR_ID ||
           node->attributes.result.scalar == SCALAR_ID;
}

/* An extreme is found again, which costs less than keeping its place. */
static void differentiate(Tape *tape, const Node *node)
{
    const Value *x = reduction_selects(node->attributes.reduction) ? node->inputs[0] : NULL;
    tape_derive(tape, (Derivative){PASS_BACKWARD, {0, 1}, .reads = {x}});
}

/* ---- The reference. A line is the `count` elements that fold into one, `inner` apart. ---- */

static int64_t lines_of(const Interpreter *interpreter, const Node *node)
{
    return count_of(interpreter, node_operand(node, 0)) / node->attributes.fold.count;
}

static int64_t line_start(Fold fold, int64_t line)
{
    return line / fold.inner * fold.count * fold.inner + line % fold.inner;
}

/* The place in a line of its first extreme. */
static int64_t find_extreme(const Attributes *attributes, const double *x)
{
    int64_t step = attributes->fold.inner;
    double sign = reduction_sign(attributes->reduction);
    int64_t best = 0;
    for (int64_t i = 1; i < attributes->fold.count && !isnan(x[best * step]); i++) {
        best = sign * x[i * step] <= sign * x[best * step] ? best : i;
    }
    return best;
}

static double fold_line(Interpreter *interpreter, const Attributes *attributes, const double *x)
{
    Fold fold = attributes->fold;
    if (!reduction_selects(attributes->reduction)) {
        double sum = 0;
        for (int64_t i = 0; i < fold.count; i++) {
            sum += x[i * fold.inner];
        }
        return attributes->reduction == REDUCTION_MEAN ? sum / fold.count : sum;
    }
    int64_t best = find_extreme(attributes, x);
    for (int64_t i = 0; i < fold.count; i++) {
        interpreter_note_margin(interpreter, x[i * fold.inner] - x[best * fold.inner]);
    }
    return reduction_gives_places(attributes->reduction) ? (double)best : x[best * fold.inner];
}

/* Going backward, the totals run from the end. */
static void running_totals(Interpreter *interpreter, const Node *node)
{
    Fold fold = node->attributes.fold;
    const double *source = array_of(interpreter, node->inputs[0]);
    double *result = array_of(interpreter, node->outputs[0]);
    for (int64_t line = 0; line < lines_of(interpreter, node); line++) {
        double total = 0;
        for (int64_t i = 0; i < fold.count; i++) {
            int64_t turn = node->pass == PASS_FORWARD ? i : fold.count - 1 - i;
            int64_t at = line_start(fold, line) + turn * fold.inner;
            total += source[at];
            result[at] = total;
        }
    }
}

static void forward(Interpreter *interpreter, const Node *node)
{
    const Attributes *attributes = &node->attributes;
    if (attributes->reduction == REDUCTION_CUMSUM) {
        running_totals(interpreter, node);
        return;
    }
    const double *x = array_of(interpreter, node->inputs[0]);
    double *y = array_of(interpreter, node->outputs[0]);
    for (int64_t line = 0; line < lines_of(interpreter, node); line++) {
        y[line] = fold_line(interpreter, attributes, x + line_start(attributes->fold, line));
    }
}

static void give_to_extremes(const Attributes *attributes, const double *x, double dy, double *dx)
{
    Fold fold = attributes->fold;
    int64_t best = find_extreme(attributes, x) * fold.inner;
    int64_t equals = 0;
    for (int64_t i = 0; i < fold.count; i++) {
        equals += x[i * fold.inner] == x[best];
    }
    if (!reduction_shares(attributes->reduction) || equals == 0) {
        dx[best] = dy;
        return;
    }
    for (int64_t i = 0; i < fold.count; i++) {
        dx[i * fold.inner] = x[i * fold.inner] == x[best] ? dy / (double)equals : 0;
    }
}

static void backward(Interpreter *interpreter, const Node *node)
{
    const Attributes *attributes = &node->attributes;
    if (attributes->reduction == REDUCTION_CUMSUM) {
        running_totals(interpreter, node);
        return;
    }
    Fold fold = attributes->fold;
    const double *dy = array_of(interpreter, node->inputs[0]);
    const double *x = array_of(interpreter, node->inputs[1]);
    double *dx = array_of(interpreter, node->outputs[0]);
    double share = attributes->reduction == REDUCTION_MEAN ? 1.0 / fold.count : 1;
    for (int64_t line = 0; line < lines_of(interpreter, node); line++) {
        int64_t start = line_start(fold, line);
        if (x) {
            give_to_extremes(attributes, x + start, dy[line], dx + start);
        }
        for (int64_t i = 0; !x && i < fold.count; i++) {
            dx[start + i * fold.inner] = share * dy[line];
        }
    }
}

/* ---- What else is known of it ---- */

static double flops(const Node *node)
{
    const Value *x = node_operand(node, 0);
    return value_has_batch(x) ? (double)shape_size(x->shape) : 0;
}

static Rounding rounding(const Node *node, int batch)
{
    (void)batch;
    return (Rounding){
        reduction_selects(node->attributes.reduction) ? 0 : node->attributes.fold.count, 1};
}

static void describe(const Node *node, Phrase *problem)
{
    Fold fold = node->attributes.fold;
    TEXT_APPEND(problem->text, ", %s of %d, %d apart", names[node->attributes.reduction],
                fold.count, fold.inner);
}

static OnnxTensor onnx_fold(Onnx *onnx, Reduction reduction, OnnxTensor x, int axis)
{
    bool is_least = reduction_sign(reduction) < 0;
    if (reduction == REDUCTION_CUMSUM) {
        return ONNX(onnx, "CumSum", x, onnx_integer(onnx, axis));
    }
    if (reduction_gives_places(reduction)) {
        OnnxTensor places = ONNX(onnx, is_least ? "ArgMin" : "ArgMax", x);
        onnx_set_integer(onnx, "axis", axis);
        return onnx_cast(onnx, places, ONNX_FLOAT);
    }
    const char *extreme = is_least ? "ReduceMin" : "ReduceMax";
    const char *total = reduction == REDUCTION_MEAN ? "ReduceMean" : "ReduceSum";
    return onnx_reduce(onnx, reduction_selects(reduction) ? extreme : total, x, INTEGERS(axis));
}

/* An image's pixels are folded where they lie in ONNX. */
static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    const Value *input = node->inputs[0];
    const Value *result = node->outputs[0];
    Fold fold = node->attributes.fold;
    OnnxTensor x = onnx_operand(onnx, node, 0);
    bool folds_pixels = input->shape.kind == SHAPE_IMAGE && fold.outer == 1 &&
                        fold.inner == input->shape.channels &&
                        node->attributes.reduction != REDUCTION_CUMSUM;
    x = folds_pixels ? onnx_reshape(onnx, x, INTEGERS(ONNX_REST, fold.inner, fold.count))
                     : onnx_reshape(onnx, onnx_to_memory_order(onnx, x, input),
                                    INTEGERS(ONNX_REST, fold.outer, fold.count, fold.inner));
    return onnx_from_memory_order(onnx, onnx_fold(onnx, node->attributes.reduction, x, 2), result);
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    View view = layer_view(builder, spec->sources[0]);
    Numbers axes;
    bool keeps_axes = false;
    if (!layer_axes(builder, spec, view.rank, MAX_RANK - 1, &axes) ||
        !spec_switch(builder, spec, "keepdim", &keeps_axes)) {
        return false;
    }
    unsigned chosen = 0;
    for (int i = 0; i < axes.count; i++) {
        chosen |= 1U << axes.items[i];
    }
    Composer composer = {.model = builder->model};
    view = compose_reduce(&composer, view, chosen, (Reduction)text_find_name(names, spec->type));
    for (int axis = view.rank - 1; !keeps_axes && axis > 0; axis--) {
        view = chosen >> axis & 1 ? view_remove_axis(&view, axis) : view;
    }
    return layer_conclude(builder, spec, &composer, view);
}

static const Spelling spellings[] = {
    {"sum", OPTIONS("axis", "keepdim"), build, .yields_to_blocks = true},
    {"mean", OPTIONS("axis", "keepdim"), build, .yields_to_blocks = true},
    {"max", OPTIONS("axis", "keepdim"), build, .yields_to_blocks = true},
    {"min", OPTIONS("axis", "keepdim"), build, .yields_to_blocks = true},
    {0},
};

static const OpCase cases[] = {
    {"mean of pixels", "{type: mean, axis: [2, 3]}", IMAGE(5, 7, 19), .batch = 3},
    {"long sums", "{type: sum, axis: 1}, {type: mean, axis: 1}", SEQUENCE(301, 8), .batch = 2},
    {"over channels",
     "{type: mean, name: a, axis: 1}, {type: max, name: b, axis: 1, from: source}, "
     "{type: add, from: [a, b]}",
     IMAGE(3, 2, 37), .batch = 3},
    {"extremes of rows", "relu, {type: max, axis: 2}, {type: min, axis: 1}", IMAGE(19, 3, 3),
     .batch = 5},
    {"of a parameter",
     "{type: parameter, name: p, shape: [5, 9], std: 1}, {type: max, name: a, axis: 1}, "
     "{type: mean, name: b, axis: 1, from: p}, {type: multiply, from: [a, b, source]}",
     VECTOR(9), .batch = 3},
    {0},
};

const OpType op_reduce = {
    .name = "reduce",
    .infer = infer,
    .differentiate = differentiate,
    .blocks_gradient = blocks_gradient,
    .describe = describe,
    .flops = flops,
    .reference = {forward, backward},
    .rounding = rounding,
    .spellings = spellings,
    .cases = cases,
    .onnx = onnx_spelling,
};
