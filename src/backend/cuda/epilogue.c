/* A linear layer's product by cuBLASLt, wherever its epilogue saves a kernel of ours. Where this
 * rule declines, the one for products takes the same nodes. */
#include "backend/cuda/epilogue.h"

#include "backend/cuda/cublas_lt.h"
#include "backend/cuda/fork.h"
#include "backend/cuda/perceptron.h"
#include "backend/cuda/products.h"
#include "backend/cuda/race.h"
#include "backend/cuda/rule.h"
#include "program/epilogue.h"

#define BY_CUBLAS "linear-cublas"

static const char *const engines[PASS_COUNT] = {
    [PASS_FORWARD] = "epilogue-forward",
    [PASS_BACKWARD] = "epilogue-backward",
    [PASS_WEIGHTS] = "epilogue-weights",
};

enum {
    /* A thinner product has kernels of its own in cuBLAS, which take no epilogue. */
    LEAST_SIDE = 32,
    GELU_STRIDE_MULTIPLE = 8, /* that cuBLASLt wants of the matrix for a GELU's input */
};

typedef struct {
    Fusion fusion; /* of length 0 if the rule declines */
    cublasLtEpilogue_t epilogue;
    cublasLtMatmulAlgo_t algorithm;
} Choice;

typedef struct {
    RegionPlan region;
    Choice choice;
    WeightCopy weights;
    WeightCopy bias;
} EpiloguePlan;

/* The bias that a pass adds, or the gradient that it sums; or NULL. */
static const Value *bias_of(const Node *product)
{
    return product->pass == PASS_FORWARD   ? product->inputs[OPERAND_BIAS]
           : product->pass == PASS_WEIGHTS ? product->outputs[OPERAND_BIAS]
                                           : NULL;
}

static Gemm gemm_of(const Context *context, const Node *product, ProductOperands operands)
{
    int rows = context_extent(context, node_result(product, 0)).rows;
    return linear_gemm(context, product, operands, rows);
}

/* ---- Choosing ---- */

/* 0 if cuBLASLt has none. Its GELU is the form with tanh, and is not said to be exact to fp32. Its
 * derivative of a ReLU wants a mask of bits, where the graph keeps the ReLU's output. */
static unsigned activation_epilogue(const Context *context, Fusion fusion)
{
    const Program *program = context->program;
    bool forward = fusion.main->pass == PASS_FORWARD;
    bool has_input = !forward || fusion_stores_result(program, fusion.main);
    int stride = context_extent(context, fusion.main->outputs[0]).stride;
    if (op_is_relu(fusion.activation)) {
        return has_input ? 0 : CUBLASLT_EPILOGUE_RELU;
    }
    if (node_curve(fusion.activation).kind != ACTIVATION_GELU_TANH ||
        program->key.precision == PRECISION_FP32 ||
        (has_input && stride % GELU_STRIDE_MULTIPLE != 0)) {
        return 0;
    }
    return !forward    ? CUBLASLT_EPILOGUE_DGELU
           : has_input ? CUBLASLT_EPILOGUE_GELU_AUX
                       : CUBLASLT_EPILOGUE_GELU;
}

static Choice try_run(const Context *context, Fusion fusion)
{
    const Node *product = fusion.main;
    unsigned activation = fusion.activation ? activation_epilogue(context, fusion) : 0;
    unsigned bias = !bias_of(product)               ? 0
                    : product->pass == PASS_FORWARD ? CUBLASLT_EPILOGUE_BIAS
                                                    : CUBLASLT_EPILOGUE_BGRADB;
    if (fusion.activation ? !activation : !bias && !fusion.add) {
        return (Choice){0};
    }
    unsigned parts = activation | bias;
    Choice choice = {fusion, .epilogue = parts ? parts : CUBLASLT_EPILOGUE_DEFAULT};
    LtProduct outline = {gemm_of(context, product, (ProductOperands){0}),
                         .epilogue = choice.epilogue};
    return lt_choose(context->gpu, &outline, &choice.algorithm) ? choice : (Choice){0};
}

/* A computed bias would need a launch to copy it. */
static bool suits(const Context *context, const Node *product)
{
    const Program *program = context->program;
    Gemm gemm = gemm_of(context, product, (ProductOperands){0});
    const Value *bias = bias_of(product);
    return smaller(gemm.rows, smaller(gemm.columns, gemm.depth)) >= LEAST_SIDE &&
           (!bias || value_is_state(bias)) &&
           !rulings_hold(program->preferred, node_problem(program, product).text, BY_CUBLAS);
}

/* What it would do, were it not barred. The bias alone saves nothing if one kernel of ours would
 * add it and activate. */
static Choice choose(const Context *context, int first)
{
    Fusion run = fusion_of_epilogue(context->program, first);
    if (run.length == 0 || !suits(context, run.main)) {
        return (Choice){0};
    }
    Choice whole = try_run(context, run);
    bool is_settled = whole.fusion.length > 0 || run.length == 1 ||
                      fusion_of_product(context->program, first).activation;
    return is_settled ? whole : try_run(context, (Fusion){1, .main = run.main});
}

static bool is_barred(const Program *program, const Node *product)
{
    return rulings_hold(program->barred, node_problem(program, product).text,
                        engines[product->pass]);
}

static int claim(const Context *context, int first)
{
    Fusion fusion = choose(context, first).fusion;
    return fusion.length > 0 && !is_barred(context->program, fusion.main) ? fusion.length : 0;
}

const char *epilogue_passed_over(const Context *context, const Node *product)
{
    const Program *program = context->program;
    bool would_run = is_barred(program, product) &&
                     choose(context, program_index(program, product)).fusion.length > 0;
    return would_run ? engines[product->pass] : "";
}

/* ---- Planning ---- */

static Label algorithm_name(const Node *product, Fusion fusion)
{
    Label name = {"cuBLASLt"};
    if (bias_of(product)) {
        TEXT_APPEND(name.text, " + bias");
    }
    if (fusion.add) {
        TEXT_APPEND(name.text, " + addition");
    }
    if (fusion.activation) {
        TEXT_APPEND(name.text, " + %s", op_is_relu(fusion.activation) ? "ReLU" : "GELU");
    }
    return name;
}

static bool plan_epilogue(const Context *context, Region *region)
{
    const Program *program = context->program;
    EpiloguePlan *plan = region->plan;
    plan->choice = choose(context, region->first);
    const Node *product = region->nodes;
    plan->weights = linear_plan_copy(context, region, product);
    if (product->pass == PASS_FORWARD && bias_of(product)) {
        plan->bias = linear_plan_bias_copy(context, region, product);
    }
    if (product->pass == PASS_WEIGHTS) {
        plan->region.may_fork = value_is_state(product->outputs[OPERAND_WEIGHT]);
    }
    if (product->pass == PASS_WEIGHTS && program->key.mode == MODE_BENCHMARK) {
        context_plan_column_sums(context, region, context_extent(context, product->inputs[0]));
    }

    region_report(region, algorithm_name(product, plan->choice.fusion).text);
    region_report_engine(region, engines[product->pass]);
    region_report_bytes(region, region_bytes(program, region));
    TEXT_COPY(region->reports->passed_over, perceptron_passed_over(program, region->first));
    region->reports->tensor_cores = program->key.precision != PRECISION_FP32;
    return true;
}

/* ---- Running ---- */

static void *gelu_input(const Context *context, Fusion fusion)
{
    const Node *activation = fusion.activation;
    return activation && !op_is_relu(activation)
               ? context_address(context, node_operand(activation, 0))
               : NULL;
}

static LtProduct with_addresses(const Context *context, const Region *region)
{
    const EpiloguePlan *plan = region->plan;
    Fusion fusion = plan->choice.fusion;
    const Node *product = fusion.main;
    return (LtProduct){
        .gemm =
            gemm_of(context, product, product_operands(context, region, product, plan->weights)),
        .epilogue = plan->choice.epilogue,
        .addend = context_address(
            context, fusion_addend(context->program, product, product + fusion.length - 1)),
        .bias = plan->bias.exists ? context_copies(context) + plan->bias.offset
                                  : context_address(context, bias_of(product)),
        .gelu_input = gelu_input(context, fusion),
    };
}

static bool multiply(const Context *context, const Region *region)
{
    const EpiloguePlan *plan = region->plan;
    LtProduct product = with_addresses(context, region);
    return lt_multiply(context->gpu, &product, &plan->choice.algorithm, context->error);
}

static bool run(const Context *context, const Region *region)
{
    return fork_run(context, region, multiply);
}

/* ---- Benchmark mode ---- */

typedef struct {
    const Context *context;
    const Region *region;
} Race;

static bool race_with_epilogue(const void *subject, Error *error)
{
    (void)error; /* it is the context's */
    const Race *race = subject;
    return multiply(race->context, race->region);
}

/* The kernel of ours that the epilogue saves, or the first of two. */
static cudaError_t launch_saved_kernel(const Context *context, const Region *region,
                                       const LtProduct *product)
{
    Fusion fusion = ((const EpiloguePlan *)region->plan)->choice.fusion;
    const Node *node = fusion.main;
    Extent extent =
        context_extent(context, (node->pass == PASS_WEIGHTS ? node->inputs : node->outputs)[0]);
    Curve curve = node_curve(fusion.activation);
    void *result = product->gemm.result;
    if (fusion.add) {
        return launch_add(context->queue, extent, result, product->addend, result);
    }
    if (node->pass == PASS_FORWARD) {
        const float *bias = context_address(context, bias_of(node));
        return launch_epilogue(context->queue, &(Epilogue){extent, curve, result, bias, result});
    }
    EpilogueGradient gradient = {
        .extent = extent,
        .curve = curve,
        .gradient = node->pass == PASS_WEIGHTS ? product->gemm.left.data : result,
        .kept = product->gelu_input,
        .result = result,
        .bias_gradient = product->bias,
        .scratch = context_column_scratch(context, region),
    };
    return launch_epilogue_gradient(context->queue, &gradient);
}

static bool race_by_cublas(const void *subject, Error *error)
{
    const Race *race = subject;
    LtProduct product = with_addresses(race->context, race->region);
    return gpu_multiply(race->context->gpu, &product.gemm, error) &&
           CUDA_CALL(error, launch_saved_kernel(race->context, race->region, &product));
}

static bool nominate(const Context *context, const Region *region, Nominee *nominee)
{
    Race race = {context, region};
    return race_against(context, (Trial){race_with_epilogue, &race}, (Trial){race_by_cublas, &race},
                        BY_CUBLAS, nominee);
}

const Rule cuda_epilogue = {.claim = claim,
                            .plan = plan_epilogue,
                            .plan_bytes = sizeof(EpiloguePlan),
                            .run = run,
                            .nominate = nominate};
