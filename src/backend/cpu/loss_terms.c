#include "backend/cpu/loss_terms.h"

#include "ops/ops.h"

typedef struct {
    int64_t rows;  /* that count */
    double weight; /* of their classes */
} LabelSums;

static void add_label(const Workload *workload, float label, LabelSums *sums)
{
    const float *class_weights = workload->class_weights;
    if (label != IGNORED_LABEL) {
        sums->rows++;
        sums->weight += class_weights ? class_weights[(int)label] : 1;
    }
}

/* A loss that runs by itself has its labels in the arena, and no gather. */
static LabelSums sum_given_labels(const Step *step, const Node *loss, int64_t rows)
{
    const float *labels = step_address(step, loss->inputs[1]);
    LabelSums sums = {0};
    for (int64_t row = 0; row < rows; row++) {
        add_label(step->workload, labels[row], &sums);
    }
    return sums;
}

static LabelSums sum_gathered_labels(const Workload *workload, ProgramKey key,
                                     const StepInputs *inputs)
{
    const Samples *samples = &workload->parts[key.part];
    SampleColumn column = samples_column(samples, task_input_count(&samples->task));
    Augmentation augmentation = inputs->augmentation;
    bool moves = augmentation_moves(augmentation, column.shape);
    bool lie_as_seen = !moves && !samples_are_tokens(samples);
    LabelSums sums = {0};
    for (uint32_t i = 0; i < (uint32_t)key.batch; i++) {
        const void *labels = column_sample(&column, batch_sample(&inputs->order, i));
        Placement placement = moves ? augmentation_place(augmentation, i) : (Placement){0};
        for (int row = 0; row < shape_rows(column.shape); row++) {
            float label = lie_as_seen ? ((const float *)labels)[row]
                                      : column_value(&column, labels, placement, row, 0);
            add_label(workload, label, &sums);
        }
    }
    return sums;
}

static bool is_weighted(const Workload *workload)
{
    return workload->class_weights && workload->model->objective.kind == LOSS_CROSS_ENTROPY;
}

bool loss_terms_depend_on_labels(const Workload *workload)
{
    return is_weighted(workload) || workload->model->objective.ignores;
}

static LossTerms terms_of(const Workload *workload, LabelSums sums, int64_t rows)
{
    Objective objective = workload->model->objective;
    int columns = model_output(workload->model).channels;
    double terms = (double)sums.rows * objective_loss_terms(objective, columns);
    return (LossTerms){
        .weight = fmax(is_weighted(workload) ? sums.weight : terms, LEAST_LOSS_WEIGHT),
        .metric_terms = fmax((double)sums.rows * objective_metric_terms(objective, columns), 1),
        .counted = (double)sums.rows / (double)rows,
    };
}

LossTerms loss_terms_of_batch(const Workload *workload, ProgramKey key, const StepInputs *inputs)
{
    int64_t rows = key.batch * shape_rows(model_output(workload->model));
    return terms_of(workload,
                    loss_terms_depend_on_labels(workload)
                        ? sum_gathered_labels(workload, key, inputs)
                        : (LabelSums){.rows = rows},
                    rows);
}

LossTerms loss_terms(const Step *step)
{
    const Node *alone = step->only ? region_find(step->only, &op_loss) : NULL;
    if (!alone || !loss_terms_depend_on_labels(step->workload)) {
        return loss_terms_of_batch(step->workload, step->program->key, step->inputs);
    }
    int64_t rows = step->program->key.batch * shape_rows(alone->inputs[1]->shape);
    return terms_of(step->workload, sum_given_labels(step, alone, rows), rows);
}
