/* One recurrent layer. Everything that does not depend on the previous time step is one large
 * product outside the loop over time: the inputs' share of the gates, and all the gradients but the
 * hidden state's.
 *
 * Small recurrent weights stay in a core's cache, and each thread takes its own samples through
 * the whole sequence. Large ones are divided between the threads, which then meet at every step.
 * Threads that outnumber the weights' panels divide the samples too.
 *
 * A turn counts steps in the order in which the forward pass takes them. */
#include "cpu/recurrent.h"

#include "backend/cpu/rule.h"

#include <string.h>

enum {
    MAX_UNSHARED_WEIGHTS = 160000,
    /* Rows a multiple of this apart compete for a few sets of the cache, unless a line is added. */
    ALIASING_FLOATS = 256,
    LINE_FLOATS = 16,
};

typedef struct {
    Plan plan;
    bool shares_weights;
    int64_t gate_row;    /* floats from one step's gates to the next's */
    int64_t sums_row;    /* and from one sample's hidden sums to the next's */
    PackedLayout layout; /* of the recurrent weights, for this pass */
    size_t packed_offset;
    size_t scratch_offset;
    size_t sums_offset;
    size_t carried_offset;
    size_t previous_offset;
} RecurrentPlan;

/* Threads go from one of a pass's large products to the next without meeting, so each has its own
 * count of claimed parts. */
typedef enum {
    OF_INPUTS, /* their share of the gates, or their gradient */
    TO_INPUT_WEIGHTS,
    TO_HIDDEN_WEIGHTS,
    TO_LAST_HIDDEN_WEIGHTS, /* of a cell that keeps the sums apart */
    LARGE_PRODUCTS,
} LargeProduct;

/* Some floats for each sample. */
typedef struct {
    float *first; /* NULL for zeros */
    int64_t row;  /* from one sample's to the next's */
} Rows;

typedef struct {
    const Step *step;
    const Node *node;
    const RecurrentPlan *plan;
    const CpuKernels *kernels;
    const CellKernels *cell;
    int64_t batch;
    int64_t steps;
    int64_t inputs;
    int64_t hidden;
    int64_t width;  /* of all the gates */
    float *outputs; /* (B, T, H) */
    Rows first_hidden;

    /* Saved. */
    float *gates; /* (B, T, gate_row) */
    float *cells; /* (B, T, H) */
    Rows first_cell;

    float *packed;
    float *scratch;
    Rows hidden_sums; /* of one step, if the cell keeps them apart */
    /* Forward: the two biases' sum. Backward: the gradients (B, H) of the hidden state and of the
     * cell, and then H zeros. */
    float *carried;
    float *previous;     /* backward: (B, T, H), the output before each step */
    atomic_int *claimed; /* (LARGE_PRODUCTS) */
} Work;

static Work work_of(const Step *step, const Region *region, atomic_int *claimed)
{
    const RecurrentPlan *plan = region->plan;
    const Node *node = region->nodes;
    Shape input = node_operand(node, OPERAND_SOURCE)->shape;
    int64_t hidden = node_result(node, 0)->shape.channels;
    Work work = {.step = step,
                 .node = node,
                 .plan = plan,
                 .kernels = step->kernels,
                 .cell = &step->kernels->recurrent->cells[node->attributes.cell],
                 .batch = step->program->key.batch,
                 .steps = input.height,
                 .inputs = input.channels,
                 .hidden = hidden,
                 .width = cell_gates(node->attributes.cell) * hidden,
                 .outputs = step_address(step, node_result(node, 0)),
                 .first_hidden = {step_operand(step, node, OPERAND_FIRST_HIDDEN), hidden},
                 .gates = step_address(step, node_saved(node)),
                 .packed = step_workspace(step, region, plan->packed_offset),
                 .scratch = step_workspace(step, region, plan->scratch_offset),
                 .hidden_sums = {step_workspace(step, region, plan->sums_offset), plan->sums_row},
                 .carried = step_workspace(step, region, plan->carried_offset),
                 .previous = step_workspace(step, region, plan->previous_offset),
                 .claimed = claimed};
    int64_t rows = work.batch * work.steps;
    work.cells = work.cell->has_cell ? work.gates + rows * plan->gate_row : NULL;
    if (node_operand(node, OPERAND_FIRST_CELL)) {
        work.first_cell = (Rows){work.cells + rows * hidden, hidden};
    }
    return work;
}

static float *operand(const Work *work, int index)
{
    return step_operand(work->step, work->node, index);
}

static float *gradient(const Work *work, int index)
{
    return step_address(work->step, work->node->outputs[index]);
}

/* ---- Rows ---- */

/* One turn's rows of a tensor (B, T, row), which may be NULL. */
static Rows rows_at(const Work *work, float *tensor, int64_t row, int64_t turn)
{
    int64_t time = work->node->attributes.reverse ? work->steps - 1 - turn : turn;
    return (Rows){tensor ? tensor + time * row : NULL, tensor ? work->steps * row : 0};
}

static Rows outputs_before(const Work *work, int64_t turn)
{
    return turn > 0 ? rows_at(work, work->outputs, work->hidden, turn - 1) : work->first_hidden;
}

static Rows cells_before(const Work *work, int64_t turn)
{
    return turn > 0 ? rows_at(work, work->cells, work->hidden, turn - 1) : work->first_cell;
}

static Rows states_in(const Work *work, const Value *value)
{
    return (Rows){step_address(work->step, value), work->hidden};
}

static float *row_of(Rows rows, int64_t sample)
{
    return rows.first ? rows.first + sample * rows.row : NULL;
}

/* Does nothing if `to` has no memory. */
static void copy_rows(Rows from, Rows to, Range samples, int64_t floats)
{
    size_t bytes = (size_t)floats * sizeof(float);
    for (int64_t sample = samples.begin; to.first && sample < samples.end; sample++) {
        if (from.first) {
            memcpy(row_of(to, sample), row_of(from, sample), bytes);
        } else {
            memset(row_of(to, sample), 0, bytes);
        }
    }
}

/* What a cell works on in one turn. */
typedef struct {
    Rows gates;
    Rows past_outputs;
    Rows past_cells;
    Rows cells;
    Rows outputs;
} Turn;

static Turn turn_at(const Work *work, int64_t turn)
{
    return (Turn){rows_at(work, work->gates, work->plan->gate_row, turn),
                  outputs_before(work, turn), cells_before(work, turn),
                  rows_at(work, work->cells, work->hidden, turn),
                  rows_at(work, work->outputs, work->hidden, turn)};
}

static CellStep step_of(const Work *work, const Turn *turn, int64_t sample)
{
    return (CellStep){.hidden = (int)work->hidden,
                      .gates = row_of(turn->gates, sample),
                      .hidden_sums = row_of(work->hidden_sums, sample),
                      .past_output = row_of(turn->past_outputs, sample),
                      .past_cell = row_of(turn->past_cells, sample),
                      .cell = row_of(turn->cells, sample),
                      .output = row_of(turn->outputs, sample)};
}

/* ---- Products ---- */

static void multiply(const Work *work, Share share, LargeProduct which, MatrixProduct product)
{
    const MatrixKernels *kernels = work->kernels->matrix;
    product.claimed = &work->claimed[which];
    kernels->multiply(&product, share,
                      work->scratch + (size_t)share.index * kernels->scratch_floats);
}

static void meet(const Work *work)
{
    if (work->plan->shares_weights) {
#pragma omp barrier
    }
}

/* One thread's part of each step's product with the recurrent weights. */
typedef struct {
    Gemm gemm; /* but for A and C */
    int64_t first_sample;
    int64_t first_column;
} Recurrence;

static Recurrence recurrence_of(const Work *work, Share share, bool accumulates, const float *bias)
{
    const PackedLayout *layout = &work->plan->layout;
    int panel = work->kernels->gemm->panel_columns;
    int64_t panels = divide_up(layout->columns, panel);
    int64_t across = work->plan->shares_weights ? smaller(share.count, panels) : 1;
    Range rows = range_share(work->batch, share.index / across, share.count / across, 1);
    Range columns = range_share(layout->columns, share.index % across, across, panel);
    Gemm gemm = {.rows = rows.end - rows.begin,
                 .columns = columns.end - columns.begin,
                 .segments = 1,
                 .depth = layout->depth,
                 .a_step = 1,
                 .b = work->packed + columns.begin / panel * layout->panel,
                 .b_panel = layout->panel,
                 .b_step = layout->step,
                 .epilogue = {accumulates, bias ? bias + columns.begin : NULL}};
    return (Recurrence){gemm, rows.begin, columns.begin};
}

static void recur(const Work *work, Recurrence *recurrence, Rows source, Rows result)
{
    Gemm *gemm = &recurrence->gemm;
    gemm->a = row_of(source, recurrence->first_sample);
    gemm->a_row = source.row;
    gemm->c = row_of(result, recurrence->first_sample) + recurrence->first_column;
    gemm->c_row = result.row;
    meet(work);
    work->kernels->gemm->multiply(gemm);
    meet(work);
}

/* ---- Forward ---- */

static void recur_forward(const Work *work, Share share)
{
    Range mine = share_of(share, work->batch, 1);
    bool apart = work->cell->keeps_sums_apart;
    Rows bias = {apart ? operand(work, OPERAND_HIDDEN_BIAS) : NULL, 0};
    Recurrence recurrence = recurrence_of(work, share, !apart, bias.first);
    copy_rows(states_in(work, work->node->inputs[OPERAND_FIRST_CELL]), work->first_cell, mine,
              work->hidden);

    for (int64_t index = 0; index < work->steps; index++) {
        Turn turn = turn_at(work, index);
        if (turn.past_outputs.first) {
            recur(work, &recurrence, turn.past_outputs, apart ? work->hidden_sums : turn.gates);
        } else if (apart) {
            copy_rows(bias, work->hidden_sums, mine, work->width);
        }
        for (int64_t sample = mine.begin; sample < mine.end; sample++) {
            CellStep cell = step_of(work, &turn, sample);
            work->cell->forward(&cell);
        }
    }
    copy_rows(cells_before(work, work->steps), states_in(work, op_recurrent_final_cell(work->node)),
              mine, work->hidden);
}

/* What the inputs' product adds to each row. */
static const float *input_bias(const Work *work)
{
    const float *own = operand(work, OPERAND_INPUT_BIAS);
    if (!own || work->cell->keeps_sums_apart) {
        return own;
    }
    work->kernels->elementwise->add(own, operand(work, OPERAND_HIDDEN_BIAS), work->carried,
                                    work->width);
    return work->carried;
}

static bool run_forward(Step *step, const Region *region)
{
    atomic_int claimed[LARGE_PRODUCTS] = {0};
    Work work = work_of(step, region, claimed);
    const PackedLayout *layout = &work.plan->layout;
    MatrixProduct from_inputs = {.rows = work.batch * work.steps,
                                 .columns = work.width,
                                 .depth = work.inputs,
                                 .a = {operand(&work, OPERAND_SOURCE), work.inputs, 1},
                                 .b = {operand(&work, OPERAND_INPUT_WEIGHT), 1, work.inputs},
                                 .c = work.gates,
                                 .c_padding = work.plan->gate_row - work.width,
                                 .epilogue.bias = input_bias(&work)};

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        Matrix recurrent = {operand(&work, OPERAND_HIDDEN_WEIGHT), 1, work.hidden};
        work.kernels->matrix->pack(
            layout, recurrent, share_of(share, layout->depth, PARAMETER_ALIGNMENT), work.packed);
        multiply(&work, share, OF_INPUTS, from_inputs);
#pragma omp barrier
        recur_forward(&work, share);
    }
    return true;
}

/* ---- Backward ---- */

/* Leaves the gradient of the gates' sums in their place. */
static void recur_backward(const Work *work, Share share)
{
    const Node *node = work->node;
    int64_t hidden = work->hidden;
    Range mine = share_of(share, work->batch, 1);
    bool apart = work->cell->keeps_sums_apart;
    Recurrence recurrence = recurrence_of(work, share, apart, NULL);
    float *dy = step_address(work->step, node->inputs[0]);
    Rows to_hidden = {work->carried, hidden};
    Rows to_cell = {work->carried + work->batch * hidden, hidden};
    Rows zeros = {work->carried + 2 * work->batch * hidden, 0};
    copy_rows((Rows){0}, to_hidden, mine, hidden);
    copy_rows(states_in(work, op_recurrent_final_cell(node)), to_cell, mine, hidden);

    for (int64_t index = work->steps - 1; index >= 0; index--) {
        Turn turn = turn_at(work, index);
        Rows to_output = dy ? rows_at(work, dy, hidden, index) : zeros;
        for (int64_t sample = mine.begin; sample < mine.end; sample++) {
            CellStep cell = step_of(work, &turn, sample);
            cell.output_gradient = row_of(to_output, sample);
            cell.hidden_gradient = row_of(to_hidden, sample);
            cell.cell_gradient = row_of(to_cell, sample);
            work->cell->backward(&cell);
        }
        if (index > 0 || node->outputs[OPERAND_FIRST_HIDDEN]) {
            recur(work, &recurrence, apart ? work->hidden_sums : turn.gates, to_hidden);
        }
    }
    copy_rows(to_hidden, states_in(work, node->outputs[OPERAND_FIRST_HIDDEN]), mine, hidden);
    copy_rows(to_cell, states_in(work, node->outputs[OPERAND_FIRST_CELL]), mine, hidden);
}

/* All but one of a sample's steps follow one of its outputs, and those lie together. */
static void shift_outputs(const Work *work, Share share)
{
    Range mine = share_of(share, work->batch, 1);
    int64_t hidden = work->hidden;
    copy_rows(work->first_hidden, rows_at(work, work->previous, hidden, 0), mine, hidden);
    if (work->steps > 1) {
        int64_t earliest = work->node->attributes.reverse ? work->steps - 1 : 1;
        copy_rows(outputs_before(work, earliest), rows_at(work, work->previous, hidden, earliest),
                  mine, (work->steps - 1) * hidden);
    }
}

/* Some lines of a weight and of its bias, and where a row of gates has their sums' gradients. */
typedef struct {
    Range lines;
    const float *slopes;
    LargeProduct product; /* that gives the weight's gradient */
} Lines;

/* `factors` holds what the weights multiplied: `count` values for each sample and step. */
static void find_weight_gradient(const Work *work, Share share, Lines part, const float *factors,
                                 int64_t count, float *weights)
{
    multiply(work, share, part.product,
             (MatrixProduct){.rows = part.lines.end - part.lines.begin,
                             .columns = count,
                             .depth = work->batch * work->steps,
                             .a = {part.slopes, 1, work->plan->gate_row},
                             .b = {factors, count, 1},
                             .c = weights + part.lines.begin * count});
}

/* Leaves it in `biases`, and in `twins` too if that is not NULL. */
static void find_bias_gradient(const Work *work, Share share, Lines part, float *biases,
                               float *twins)
{
    Range mine = share_of(share, part.lines.end - part.lines.begin, PARAMETER_ALIGNMENT);
    size_t bytes = (size_t)(mine.end - mine.begin) * sizeof(float);
    float *sums = biases + part.lines.begin;
    memset(sums + mine.begin, 0, bytes);
    work->kernels->matrix->add_column_sums(part.slopes, work->batch * work->steps,
                                           work->plan->gate_row, mine, sums);
    if (twins) {
        memcpy(twins + part.lines.begin + mine.begin, sums + mine.begin, bytes);
    }
}

static void find_parameter_gradients(const Work *work, Share share)
{
    bool apart = work->cell->keeps_sums_apart;
    int64_t alike = apart ? work->width - work->hidden : work->width;
    Lines all = {{0, work->width}, work->gates, TO_INPUT_WEIGHTS};
    Lines common = {{0, alike}, work->gates, TO_HIDDEN_WEIGHTS};
    Lines of_input = {{alike, work->width}, work->gates + alike, TO_INPUT_WEIGHTS};
    Lines of_hidden = {{alike, work->width}, work->gates + work->width, TO_LAST_HIDDEN_WEIGHTS};

    float *recurrent = gradient(work, OPERAND_HIDDEN_WEIGHT);
    find_weight_gradient(work, share, all, operand(work, OPERAND_SOURCE), work->inputs,
                         gradient(work, OPERAND_INPUT_WEIGHT));
    find_weight_gradient(work, share, common, work->previous, work->hidden, recurrent);
    if (apart) {
        find_weight_gradient(work, share, of_hidden, work->previous, work->hidden, recurrent);
    }

    float *input_biases = gradient(work, OPERAND_INPUT_BIAS);
    float *hidden_biases = gradient(work, OPERAND_HIDDEN_BIAS);
    if (input_biases) {
        find_bias_gradient(work, share, common, input_biases, hidden_biases);
    }
    if (input_biases && apart) {
        find_bias_gradient(work, share, of_input, input_biases, NULL);
        find_bias_gradient(work, share, of_hidden, hidden_biases, NULL);
    }
}

static bool run_backward(Step *step, const Region *region)
{
    atomic_int claimed[LARGE_PRODUCTS] = {0};
    Work work = work_of(step, region, claimed);
    const PackedLayout *layout = &work.plan->layout;
    bool trains = work.node->outputs[OPERAND_INPUT_WEIGHT];
    memset(work.carried + 2 * work.batch * work.hidden, 0, (size_t)work.hidden * sizeof(float));
    MatrixProduct to_inputs = {.rows = work.batch * work.steps,
                               .columns = work.inputs,
                               .depth = work.width,
                               .a = {work.gates, work.plan->gate_row, 1},
                               .b = {operand(&work, OPERAND_INPUT_WEIGHT), work.inputs, 1},
                               .c = gradient(&work, OPERAND_SOURCE)};

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Share share = processor_join();
        Matrix recurrent = {operand(&work, OPERAND_HIDDEN_WEIGHT), work.hidden, 1};
        work.kernels->matrix->pack(layout, recurrent, share_of(share, layout->depth, 1),
                                   work.packed);
        if (trains) {
            shift_outputs(&work, share);
        }
#pragma omp barrier
        recur_backward(&work, share);
#pragma omp barrier
        if (trains) {
            find_parameter_gradients(&work, share);
        }
        if (to_inputs.c) {
            multiply(&work, share, OF_INPUTS, to_inputs);
        }
    }
    return true;
}

static bool run(Step *step, const Region *region)
{
    return (region->nodes->pass == PASS_FORWARD ? run_forward : run_backward)(step, region);
}

/* ---- Planning ---- */

static int64_t unaliased(int64_t floats)
{
    return floats + (floats % ALIASING_FLOATS == 0 ? LINE_FLOATS : 0);
}

static size_t take_floats(Region *region, int64_t count)
{
    return arena_take(&region->workspace_bytes, (size_t)count * sizeof(float));
}

static bool plan_recurrent(const Planning *planning, Region *region)
{
    const Node *node = region->nodes;
    const MatrixKernels *kernels = planning->kernels->matrix;
    const CellKernels *cell = &planning->kernels->recurrent->cells[node->attributes.cell];
    bool forward = node->pass == PASS_FORWARD;
    Shape output = node_result(node, 0)->shape;
    NodeReport *report = region->reports;
    RecurrentPlan *plan = region->plan;

    int64_t hidden = output.channels;
    int64_t width = cell_gates(node->attributes.cell) * hidden;
    int64_t batch = planning->program->key.batch;
    plan->shares_weights = hidden * width > MAX_UNSHARED_WEIGHTS;
    plan->plan.threads = plan->shares_weights || batch > 1 ? plan->plan.threads : 1;
    plan->gate_row = unaliased(cell->keeps_sums_apart ? width + hidden : width);
    plan->sums_row = cell->keeps_sums_apart ? unaliased(width) : 0;
    plan->layout = forward ? kernels->layout(hidden, width) : kernels->layout(width, hidden);

    plan->packed_offset = take_floats(region, plan->layout.floats);
    plan->sums_offset = take_floats(region, batch * plan->sums_row);
    plan->carried_offset = take_floats(region, forward ? width : (2 * batch + 1) * hidden);
    plan->previous_offset = take_floats(region, forward ? 0 : batch * shape_size(output));
    plan->scratch_offset =
        take_floats(region, plan->plan.threads * (int64_t)kernels->scratch_floats);

    int64_t cell_rows =
        (cell->has_cell ? output.height : 0) + (node_operand(node, OPERAND_FIRST_CELL) != NULL);
    report->saved.per_sample =
        (size_t)(output.height * plan->gate_row + cell_rows * hidden) * sizeof(float);
    report->workspace_bytes = region->workspace_bytes;
    TEXT_FORMAT(report->algorithm, "fused cell, threads by %s",
                plan->shares_weights ? "units" : "samples");
    return true;
}

const Rule cpu_recurrent = {&op_recurrent, .plan = plan_recurrent, .run = run,
                            .plan_bytes = sizeof(RecurrentPlan)};
