/* Products that are regions of their own: large matrices by panels, and anything through oneDNN. */
#include "backend/cpu/internal.h"
#include "backend/cpu/onednn.h"

#include <string.h>

typedef struct {
    Plan plan;
    OnednnProduct *onednn;
} ProductPlan;

static MatrixProduct matrices_of(const Step *step, const Region *region)
{
    const Op *op = &step->program->ops[region->first_op];
    const Op *last = op + region->op_count - 1; /* the ReLU, if one is absorbed */
    const Layer *layer = op_layer(step->program, op);
    int64_t rows = step->program->key.batch * shape_rows(layer->input);
    int64_t inputs = layer->input.channels;
    int64_t outputs = layer->output.channels;
    const float *source = step_buffer(step, op, SLOT_SOURCE);
    const float *weights = step_tensor(step, op, STATE_PARAMETERS, TENSOR_WEIGHT);
    float *result = step_buffer(step, last, SLOT_RESULT);

    switch (op->pass) {
    case PASS_FORWARD:
        return (MatrixProduct){
            .rows = rows,
            .columns = outputs,
            .depth = inputs,
            .a = {source, inputs, 1},
            .b = {weights, 1, inputs},
            .c = result,
            .epilogue = {.bias = step_tensor(step, op, STATE_PARAMETERS, TENSOR_BIAS),
                         .relu = last != op}};
    case PASS_BACKWARD:
        return (MatrixProduct){.rows = rows,
                               .columns = inputs,
                               .depth = outputs,
                               .a = {source, outputs, 1},
                               .b = {weights, inputs, 1},
                               .c = result,
                               .epilogue.gate = step_buffer(step, last, SLOT_OUTPUT)};
    default:
        return (MatrixProduct){.rows = outputs,
                               .columns = inputs,
                               .depth = rows,
                               .a = {source, 1, outputs},
                               .b = {step_buffer(step, op, SLOT_INPUT), inputs, 1},
                               .c = step_tensor(step, op, STATE_GRADIENTS, TENSOR_WEIGHT)};
    }
}

static bool run_panels(Step *step, const Region *region)
{
    const MatrixKernels *kernels = step->cpu->kernels->matrix;
    const Op *op = &step->program->ops[region->first_op];
    MatrixProduct product = matrices_of(step, region);
    float *scratch = step_workspace(step, region, 0);
    float *bias =
        op->pass == PASS_WEIGHTS ? step_tensor(step, op, STATE_GRADIENTS, TENSOR_BIAS) : NULL;

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        kernels->multiply(&product, share, scratch + (size_t)share.index * kernels->scratch_floats);
        if (bias) {
            Range mine = share_of(share, product.rows, TENSOR_ALIGNMENT);
            memset(bias + mine.begin, 0, (size_t)(mine.end - mine.begin) * sizeof(float));
            kernels->add_column_sums(product.a.data, product.depth, product.rows, mine, bias);
        }
    }
    return true;
}

static bool run_onednn(Step *step, const Region *region)
{
    const ProductPlan *plan = region->plan;
    const Op *op = &step->program->ops[region->first_op];
    StateKind state = op->pass == PASS_WEIGHTS ? STATE_GRADIENTS : STATE_PARAMETERS;
    float *source = step_buffer(step, op, SLOT_SOURCE);
    float *result = step_buffer(step, op + region->op_count - 1, SLOT_RESULT);

    float *operands[OPERAND_COUNT] = {
        [OPERAND_INPUT] = op->pass == PASS_FORWARD    ? source
                          : op->pass == PASS_BACKWARD ? result
                                                      : step_buffer(step, op, SLOT_INPUT),
        [OPERAND_OUTPUT] = op->pass == PASS_FORWARD ? result : source,
        [OPERAND_WEIGHTS] = step_tensor(step, op, state, TENSOR_WEIGHT),
        [OPERAND_BIAS] = step_tensor(step, op, state, TENSOR_BIAS),
    };
    return onednn_run(plan->onednn, operands, step_workspace(step, region, 0), step->error);
}

static void release(Plan *plan)
{
    onednn_destroy(((ProductPlan *)plan)->onednn);
}

bool product_plan(const CpuBackend *cpu, Program *program, int first, Choice choice, Error *error)
{
    Op *op = &program->ops[first];
    bool by_panels = choice.method == METHOD_PANELS;
    bool relu = plan_absorbs_relu(program, first) && (by_panels || op->pass == PASS_FORWARD);
    Region *region = plan_region(program, relu ? 2 : 1, sizeof(ProductPlan),
                                 by_panels ? run_panels : run_onednn);
    ProductPlan *plan = region->plan;

    if (by_panels) {
        region->workspace_bytes =
            (size_t)plan->plan.threads * cpu->kernels->matrix->scratch_floats * sizeof(float);
        TEXT_COPY(op->report.algorithm, "panels");
    } else {
        OnednnRequest request = {
            .product = product_of(program, op),
            .bias = op_layer(program, op)->tensor_count > TENSOR_BIAS && op->pass != PASS_BACKWARD,
            .relu = relu,
            .bf16 = program->key.precision == PRECISION_BF16,
            .implementation = choice.implementation,
            .threads = plan->plan.threads,
        };
        plan->onednn = onednn_create(&request, error);
        /* A winner was timed alone. With a ReLU or other threads, oneDNN may not offer it. */
        if (!plan->onednn && program->op_count > 1 && request.implementation > 0) {
            request.implementation = 0;
            plan->onednn = onednn_create(&request, error);
        }
        if (!plan->onednn) {
            return error_within(error, "layer '%s'", op_layer(program, op)->name);
        }
        plan->plan.release = release;
        region->workspace_bytes = onednn_workspace_bytes(plan->onednn);
        TEXT_FORMAT(op->report.algorithm, "oneDNN %s", onednn_name(plan->onednn));
    }
    op->report.workspace_bytes = region->workspace_bytes;
    return true;
}
