/* Joins values along their channels or features, which are innermost in memory. All are
 * activations, or all are ids. */
#include "ops/op_file.h"

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    Shape first = node->inputs[0]->shape;
    int64_t channels = 0;
    for (int i = 0; i < MAX_OPERANDS && node->inputs[i]; i++) {
        Shape shape = node->inputs[i]->shape;
        channels += shape.channels;
        shape.channels = first.channels;
        if (!shape_equal(shape, first) ||
            node->inputs[i]->type.scalar != node->inputs[0]->type.scalar) {
            misfit->input = i;
            TEXT_FORMAT(misfit->wanted.text, "inputs that differ from %s only in their %s",
                        shape_label(first).text,
                        first.kind == SHAPE_IMAGE ? "channels" : "features");
            return 0;
        }
    }
    first.channels = (int)smaller(channels, MAX_TENSOR_ELEMENTS + 1);
    outputs[0] = type_of_batch(SCALAR_ACTIVATION, first);
    if (node->inputs[0]->type.scalar == SCALAR_ID) {
        outputs[0] = type_made_whole(outputs[0]);
    }
    return 1;
}

static void differentiate(Tape *tape, const Node *node)
{
    (void)node;
    tape_derive(tape, (Derivative){PASS_BACKWARD, .of = {0, MAX_OPERANDS}});
}

static void either_way(Interpreter *interpreter, const Node *node)
{
    bool forward = node->pass == PASS_FORWARD;
    const Value *joined = forward ? node->outputs[0] : node->inputs[0];
    double *whole = array_of(interpreter, joined);
    int first_channel = 0;
    for (int i = 0; i < MAX_OPERANDS && node_operand(node, i); i++) {
        int channels = node_operand(node, i)->shape.channels;
        double *part = array_of(interpreter, forward ? node->inputs[i] : node->outputs[i]);
        for (int64_t at = 0; part && at < rows_of(interpreter, joined) * channels; at++) {
            int64_t place = at / channels * joined->shape.channels + first_channel + at % channels;
            if (forward) {
                whole[place] = part[at];
            } else {
                part[at] = whole[place];
            }
        }
        first_channel += channels;
    }
}

/* More sources than a node can take are joined in turn. */
static bool join_channels(Builder *builder, const LayerSpec *spec)
{
    const Value *so_far = spec->sources[0];
    for (int next = 1; next < spec->source_count; so_far = builder->last) {
        Node node = {&op_concat, .inputs = {so_far}};
        for (int i = 1; i < MAX_OPERANDS && next < spec->source_count; i++) {
            node.inputs[i] = spec->sources[next++];
        }
        if (!builder_apply(builder, spec, node)) {
            return false;
        }
    }
    return true;
}

/* Whether two shapes of one kind differ at most along that axis. */
static bool differ_only_at(const Value *a, const Value *b, int axis)
{
    bool alike = a->type.rank == b->type.rank;
    for (int i = 1; i < a->type.rank; i++) {
        alike &= i == axis || a->type.axes[i].size == b->type.axes[i].size;
    }
    return alike;
}

/* To stack is to join along a new axis. */
static bool join_along(Builder *builder, const LayerSpec *spec, int axis, bool stacks)
{
    View parts[MAX_SOURCES];
    for (int i = 0; i < spec->source_count; i++) {
        if (!differ_only_at(spec->sources[0], spec->sources[i], stacks ? 0 : axis)) {
            Misfit misfit = {0};
            Label first = shape_label(spec->sources[0]->shape);
            if (stacks) {
                TEXT_FORMAT(misfit.wanted.text, "inputs of one shape, here %s", first.text);
            } else {
                TEXT_FORMAT(misfit.wanted.text, "inputs that differ from %s only along axis %d",
                            first.text, axis);
            }
            return builder_refuse(builder, spec, &(Node){.inputs = {spec->sources[i]}}, &misfit);
        }
        parts[i] = layer_view(builder, spec->sources[i]);
        parts[i] = stacks ? view_insert_axis(&parts[i], axis) : parts[i];
    }
    Composer composer = {.model = builder->model};
    return layer_conclude(builder, spec, &composer,
                          compose_concat(&composer, parts, spec->source_count, axis));
}

static bool build_concat(Builder *builder, const LayerSpec *spec)
{
    const Value *first = spec->sources[0];
    int of_channels = first->shape.kind == SHAPE_SEQUENCE ? 2 : 1;
    Numbers axes = {1, {of_channels}};
    if (spec_node(spec, "axis") && !layer_axes(builder, spec, first->type.rank, 1, &axes)) {
        return false;
    }
    return axes.items[0] == of_channels ? join_channels(builder, spec)
                                        : join_along(builder, spec, axes.items[0], false);
}

static bool build_stack(Builder *builder, const LayerSpec *spec)
{
    Numbers axes = {1, {1}};
    return (!spec_node(spec, "axis") ||
            layer_axes(builder, spec, spec->sources[0]->type.rank + 1, 1, &axes)) &&
           join_along(builder, spec, axes.items[0], true);
}

static const Spelling spellings[] = {
    {"concat", OPTIONS("axis"), build_concat, .joins = true, .yields_to_blocks = true},
    {"stack", OPTIONS("axis"), build_stack, .joins = true, .yields_to_blocks = true},
    {0},
};

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    OnnxTensor y = onnx_apply_to_operands(onnx, "Concat", node);
    onnx_set_integer(onnx, "axis", onnx_channel_axis(node->outputs[0]));
    return y;
}

static const OpCase cases[] = {
    {"vectors", "{type: linear, name: a, units: 8}, {type: concat, from: [a, source, input, a]}",
     VECTOR(13), .batch = 7},
    {"images", "{type: tanh, name: a}, {type: concat, from: [source, a]}", IMAGE(3, 5, 7),
     .batch = 3},
    {0},
};

const OpType op_concat = {
    .name = "concat",
    .infer = infer,
    .differentiate = differentiate,
    .decode = decode_each_token,
    .reference = {either_way, either_way},
    .spellings = spellings,
    .cases = cases,
    .onnx = onnx_spelling,
};
