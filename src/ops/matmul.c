/* For each sample, G products of an (M, K) and a (K, N) matrix. The attribute `matmul` has the
 * sizes, and says of each input whether it is `transposed` and whether it is `shared`.
 *
 *     input 0      G M rows of K channels; transposed, G K rows of M
 *     input 1      G K rows of N channels; transposed, G N rows of K
 *     the output   G M rows of N channels
 *
 * A shared input has one group, which serves all G. An input with no batch serves all samples; it
 * is fp32, and any type with that many elements in that order of memory. Gradients are summed over
 * what an input serves.
 *
 * The output has the first input's shape but for the channels, if that has a batch and G M rows and
 * is not transposed. Otherwise it is a sequence; or, if neither input has a batch, fp32 (G M, N).
 */
#include "ops/matmul.h"

#include "ops/op_file.h"

/* A factor's rows in each group, and its channels, as it is stored. */
static Shape stored_matrix(const Matmul *matmul, int factor)
{
    int rows = factor == 0 ? matmul->rows : matmul->depth;
    int columns = factor == 0 ? matmul->depth : matmul->columns;
    return matmul->transposed[factor] ? shape_sequence(columns, rows)
                                      : shape_sequence(rows, columns);
}

static int stored_groups(const Matmul *matmul, int factor)
{
    return matmul->shared[factor] ? 1 : matmul->groups;
}

static bool factor_fits(const Node *node, int factor, Misfit *misfit)
{
    const Matmul *matmul = &node->attributes.matmul;
    const Value *value = node->inputs[factor];
    Shape matrix = stored_matrix(matmul, factor);
    int64_t rows = (int64_t)stored_groups(matmul, factor) * matrix.height;
    misfit->input = value ? factor : 0;
    TEXT_FORMAT(misfit->wanted.text, "a %s factor of [%lld, %d] real numbers",
                factor == 0 ? "first" : "second", (long long)rows, matrix.channels);
    if (!value || rows > MAX_TENSOR_ELEMENTS) {
        return false;
    }
    if (!value_has_batch(value)) {
        return value->type.scalar == SCALAR_FLOAT &&
               shape_size(value->shape) == rows * matrix.channels;
    }
    return value->type.scalar == SCALAR_ACTIVATION && shape_rows(value->shape) == rows &&
           value->shape.channels == matrix.channels;
}

static int infer(const Node *node, Type *outputs, Misfit *misfit)
{
    const Matmul *matmul = &node->attributes.matmul;
    int64_t rows = (int64_t)matmul->groups * matmul->rows;
    if (matmul->groups < 1 || matmul->rows < 1 || matmul->depth < 1 || matmul->columns < 1 ||
        (double)rows * matmul->columns > (double)MAX_TENSOR_ELEMENTS) {
        TEXT_FORMAT(misfit->wanted.text, "matrices whose products have from 1 to %s values",
                    text_count(MAX_TENSOR_ELEMENTS).text);
        return 0;
    }
    if (!factor_fits(node, 0, misfit) || !factor_fits(node, 1, misfit)) {
        return 0;
    }

    const Value *first = node->inputs[0];
    if (!value_has_batch(first) && !value_has_batch(node->inputs[1])) {
        outputs[0] = (Type){SCALAR_FLOAT, LAYOUT_ROW_MAJOR, 2,
                            .axes = {{.size = rows}, {.size = matmul->columns}}};
        return 1;
    }
    bool keeps_rows =
        value_has_batch(first) && !matmul->transposed[0] && shape_rows(first->shape) == rows;
    Shape shape = keeps_rows ? first->shape : shape_sequence((int)rows, 1);
    shape.channels = matmul->columns;
    outputs[0] = type_of_batch(SCALAR_ACTIVATION, shape);
    return 1;
}

/* Each factor's gradient is a node of its own, which reads the other factor. */
static void differentiate(Tape *tape, const Node *node)
{
    for (int factor = MATMUL_FACTORS - 1; factor >= 0; factor--) {
        Pass pass = value_has_batch(node->inputs[factor]) ? PASS_BACKWARD : PASS_WEIGHTS;
        tape_derive(tape,
                    (Derivative){pass, {factor, factor + 1}, .reads = {node->inputs[1 - factor]}});
    }
}

/* ---- Every pass as products ---- */

static Matrices matrices_of(const Value *value, Shape matrix, int groups, bool transposed)
{
    return (Matrices){value, matrix.channels, transposed,
                      .group_step = groups > 1 ? matrix.height : 0,
                      .sample_step = value_has_batch(value) ? (int64_t)groups * matrix.height : 0};
}

static Matrices transpose_of(Matrices matrices)
{
    matrices.transposed = !matrices.transposed;
    return matrices;
}

/* C = A B gives dA = dC B' and dB = A' dC. A result stored transposed is (X Y)' = Y' X'. */
static Products plain_products(const Node *node, int64_t samples)
{
    const Matmul *matmul = &node->attributes.matmul;
    bool forward = node->pass == PASS_FORWARD;
    Matrices factors[MATMUL_FACTORS];
    for (int i = 0; i < MATMUL_FACTORS; i++) {
        const Value *value =
            !forward && node->outputs[i] ? node->outputs[i] : node_operand(node, i);
        factors[i] = matrices_of(value, stored_matrix(matmul, i), stored_groups(matmul, i),
                                 matmul->transposed[i]);
    }
    Matrices whole =
        matrices_of(forward ? node->outputs[0] : node->inputs[0],
                    shape_sequence(matmul->rows, matmul->columns), matmul->groups, false);

    int64_t m = matmul->rows;
    int64_t n = matmul->columns;
    int64_t k = matmul->depth;
    int64_t count = value_has_batch(whole.value) ? samples : 1;
    int64_t groups = matmul->groups;
    Products own =
        forward ? (Products){count, groups, m, n, k, factors[0], factors[1], whole}
        : node->outputs[0]
            ? (Products){count, groups, m, k, n, whole, transpose_of(factors[1]), factors[0]}
            : (Products){count, groups, k, n, m, transpose_of(factors[0]), whole, factors[1]};
    if (!own.result.transposed) {
        return own;
    }
    return (Products){count,
                      groups,
                      own.columns,
                      own.rows,
                      own.depth,
                      transpose_of(own.right),
                      transpose_of(own.left),
                      transpose_of(own.result)};
}

/* Makes `count` products, which lie these steps apart, into one if it can. */
static void merge(Products *products, int64_t *count, int64_t left, int64_t right, int64_t result)
{
    if (!products->left.transposed && left == products->rows && right == 0 &&
        result == products->rows) {
        products->rows *= *count;
        *count = 1;
    } else if (products->left.transposed && !products->right.transposed &&
               left == products->depth && right == products->depth && result == 0) {
        products->depth *= *count;
        *count = 1;
    }
}

Products op_matmul_products(const Node *node, int64_t samples)
{
    Products products = plain_products(node, samples);
    merge(&products, &products.groups, products.left.group_step, products.right.group_step,
          products.result.group_step);
    if (products.groups == 1) {
        merge(&products, &products.samples, products.left.sample_step, products.right.sample_step,
              products.result.sample_step);
    }
    return products;
}

static double flops(const Node *node)
{
    const Matmul *matmul = &node->attributes.matmul;
    return 2 * flops_for_each_output(node) * matmul->depth;
}

static Rounding rounding(const Node *node, int batch)
{
    Products products = plain_products(node, batch);
    return (Rounding){products.depth * (products.result.group_step ? 1 : products.groups) *
                          (products.result.sample_step ? 1 : products.samples),
                      1};
}

static void describe(const Node *node, Phrase *problem)
{
    const Matmul *matmul = &node->attributes.matmul;
    TEXT_APPEND(problem->text, ", %d of %dx%dx%d", matmul->groups, matmul->rows, matmul->depth,
                matmul->columns);
    for (int i = 0; i < MATMUL_FACTORS; i++) {
        TEXT_APPEND(problem->text, ", %s%s%s%s", node->primal && node->outputs[i] ? "d" : "",
                    i == 0 ? "A" : "B", matmul->transposed[i] ? " transposed" : "",
                    matmul->shared[i] ? " shared" : "");
    }
}

static double *element_of(const Interpreter *interpreter, const Matrices *matrices, int64_t corner,
                          int64_t row, int64_t column)
{
    return array_of(interpreter, matrices->value) +
           (matrices->transposed ? (corner + column) * matrices->channels + row
                                 : (corner + row) * matrices->channels + column);
}

static void either_way(Interpreter *interpreter, const Node *node)
{
    Products products = plain_products(node, interpreter->batch);
    for (int64_t index = 0; index < products.samples * products.groups; index++) {
        int64_t sample = index / products.groups;
        int64_t group = index % products.groups;
        int64_t left = matrices_row(&products.left, sample, group);
        int64_t right = matrices_row(&products.right, sample, group);
        int64_t result = matrices_row(&products.result, sample, group);
        for (int64_t i = 0; i < products.rows * products.columns; i++) {
            int64_t row = i / products.columns;
            int64_t column = i % products.columns;
            double sum = 0;
            for (int64_t term = 0; term < products.depth; term++) {
                sum += *element_of(interpreter, &products.left, left, row, term) *
                       *element_of(interpreter, &products.right, right, term, column);
            }
            *element_of(interpreter, &products.result, result, row, column) += sum;
        }
    }
}

/* ---- YAML ---- */

/* An option that names factors: `none`, `first`, `second` or `both`. */
static bool read_factors(Builder *builder, const LayerSpec *spec, const char *key, bool *named)
{
    const YamlNode *node = NULL;
    int bits = 0;
    if (!spec_option(builder, spec, key, &node) ||
        !yaml_choice(node, key, OPTIONS("none", "first", "second", "both"), &bits,
                     builder->error)) {
        return false;
    }
    named[0] = bits & 1;
    named[1] = bits & 2;
    return true;
}

/* Takes the sizes that a source decides. The first factor's depth is the one that counts. */
static bool take_source(Builder *builder, const LayerSpec *spec, const Value *source, int factor,
                        Node *node)
{
    Matmul *matmul = &node->attributes.matmul;
    int groups = stored_groups(matmul, factor);
    if (shape_rows(source->shape) % groups != 0) {
        return yaml_error(builder->error, spec->node,
                          "layer '%s' (%s) cannot divide the rows of %s among %d groups",
                          spec->name, spec->type, shape_label(source->shape).text, groups);
    }
    int height = (int)(shape_rows(source->shape) / groups);
    int rows = matmul->transposed[factor] ? source->shape.channels : height;
    int columns = matmul->transposed[factor] ? height : source->shape.channels;
    matmul->depth = factor == 0 ? columns : rows;
    *(factor == 0 ? &matmul->rows : &matmul->columns) = factor == 0 ? rows : columns;
    node->inputs[factor] = source;
    return true;
}

/* Its dimensions are those in which it is stored, after its groups if it has several. */
static void add_weight(Builder *builder, const LayerSpec *spec, int factor, Node *node)
{
    const Matmul *matmul = &node->attributes.matmul;
    Shape matrix = stored_matrix(matmul, factor);
    const int64_t dimensions[] = {stored_groups(matmul, factor), matrix.height, matrix.channels, 0};
    node->inputs[factor] = builder_parameter(builder, spec, "weight", STATE_PARAMETERS,
                                             dimensions + (dimensions[0] == 1),
                                             (Fill){FILL_UNIFORM, 1 / sqrtf((float)matmul->depth)});
}

static bool build(Builder *builder, const LayerSpec *spec)
{
    Node node = {&op_matmul, .attributes.matmul.groups = 1};
    Matmul *matmul = &node.attributes.matmul;
    if (!spec_integer(builder, spec, "groups", 1, MAX_WIDTH, &matmul->groups) ||
        !spec_integer(builder, spec, "rows", 0, MAX_WIDTH, &matmul->rows) ||
        !spec_integer(builder, spec, "columns", 0, MAX_WIDTH, &matmul->columns) ||
        !read_factors(builder, spec, "transpose", matmul->transposed) ||
        !read_factors(builder, spec, "broadcast", matmul->shared)) {
        return false;
    }
    const bool is_learned[MATMUL_FACTORS] = {matmul->rows > 0, matmul->columns > 0};
    if (spec->source_count + is_learned[0] + is_learned[1] != MATMUL_FACTORS) {
        return yaml_error(builder->error, spec->node,
                          "layer '%s' (%s) needs two inputs, as in 'from: [a, b]'; or one, with "
                          "'rows' or 'columns' for a learned matrix",
                          spec->name, spec->type);
    }
    for (int factor = MATMUL_FACTORS - 1; factor >= 0; factor--) {
        const Value *source = spec->sources[smaller(factor, spec->source_count - 1)];
        if (!is_learned[factor] && !take_source(builder, spec, source, factor, &node)) {
            return false;
        }
    }
    if (spec->source_count == 1) {
        add_weight(builder, spec, is_learned[0] ? 0 : 1, &node);
    }
    return builder_apply(builder, spec, node);
}

static const Spelling spellings[] = {
    {"matmul", OPTIONS("transpose", "groups", "broadcast", "rows", "columns"), build,
     .may_join = true, .yields_to_blocks = true},
    {0},
};

/* (B or 1, G or 1, M, K), or likewise (K, N). */
static OnnxTensor onnx_factor(Onnx *onnx, const Node *node, int factor)
{
    const Matmul *matmul = &node->attributes.matmul;
    Shape matrix = stored_matrix(matmul, factor);
    OnnxTensor x =
        onnx_to_memory_order(onnx, onnx_operand(onnx, node, factor), node->inputs[factor]);
    x = onnx_reshape(
        onnx, x,
        INTEGERS(ONNX_REST, stored_groups(matmul, factor), matrix.height, matrix.channels));
    return matmul->transposed[factor] ? onnx_transpose(onnx, x, INTEGERS(0, 1, 3, 2)) : x;
}

static OnnxTensor onnx_spelling(Onnx *onnx, const Node *node)
{
    OnnxTensor first = onnx_factor(onnx, node, 0);
    OnnxTensor product = ONNX(onnx, "MatMul", first, onnx_factor(onnx, node, 1));
    return onnx_from_memory_order(onnx, product, node->outputs[0]);
}

static const OpCase cases[] = {
    {"scores and their use",
     "{type: matmul, name: scores, transpose: second, groups: 2, from: [source, source]}, "
     "{type: matmul, groups: 2, from: [scores, source]}",
     SEQUENCE(10, 19), .batch = 3},
    {"transposed, one sample",
     "{type: linear, name: a, units: 9}, {type: matmul, name: b, transpose: first, "
     "from: [source, a]}, {type: matmul, transpose: both, from: [b, source]}",
     SEQUENCE(7, 17), .batch = 1},
    {"one group for all",
     "{type: matmul, name: one, rows: 5}, "
     "{type: matmul, name: a, groups: 3, broadcast: second, from: [source, one]}, "
     "{type: matmul, groups: 3, broadcast: first, transpose: second, from: [one, a]}",
     SEQUENCE(6, 5), .batch = 2},
    {"learned",
     "{type: matmul, columns: 8}, {type: matmul, columns: 5, groups: 2, transpose: second}, "
     "{type: matmul, rows: 3, groups: 2, broadcast: first, transpose: first}",
     SEQUENCE(6, 7), .batch = 4},
    {0},
};

const OpType op_matmul = {
    .name = "matmul",
    .infer = infer,
    .differentiate = differentiate,
    .describe = describe,
    .flops = flops,
    .reference = {either_way, either_way, either_way},
    .spellings = spellings,
    .rounding = rounding,
    .cases = cases,
    .onnx = onnx_spelling,
};
