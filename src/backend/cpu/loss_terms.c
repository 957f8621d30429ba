#include "backend/cpu/loss_terms.h"

#include "ops/ops.h"

typedef struct {
    int64_t rows;  /* that count */
    double weight; /* of their classes */
} LabelSums;

static void add_label(const Step *step, float label, LabelSums *sums)
{
    const float *class_weights = step->workload->class_weights;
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
        add_label(step, labels[row], &sums);
    }
    return sums;
}

static LabelSums sum_gathered_labels(const Step *step)
{
    const Samples *samples = &step->workload->parts[step->program->key.part];
    SampleColumn column = samples_column(samples, task_input_count(&samples->task));
    Augmentation augmentation = step->inputs->augmentation;
    bool moves = augmentation_moves(augmentation, column.shape);
    bool lie_as_seen = !moves && !samples_are_tokens(samples);
    LabelSums sums = {0};
    for (uint32_t i = 0; i < (uint32_t)step->program->key.batch; i++) {
        const void *labels = column_sample(&column, batch_sample(&step->inputs->order, i));
        Placement placement = moves ? augmentation_place(augmentation, i) : (Placement){0};
        for (int row = 0; row < shape_rows(column.shape); row++) {
            float label = lie_as_seen ? ((const float *)labels)[row]
                                      : column_value(&column, labels, placement, row, 0);
            add_label(step, label, &sums);
        }
    }
    return sums;
}

LossTerms loss_terms(const Step *step)
{
    const Model *model = step->program->model;
    Objective objective = model->objective;
    Shape output = model_output(model);
    int64_t rows = step->program->key.batch * shape_rows(output);
    bool weighs = step->workload->class_weights && objective.kind == LOSS_CROSS_ENTROPY;

    LabelSums sums = {.rows = rows};
    if (weighs || objective.ignores) {
        const Node *alone = step->only ? region_find(step->only, &op_loss) : NULL;
        sums = alone ? sum_given_labels(step, alone, rows) : sum_gathered_labels(step);
    }
    double terms = (double)sums.rows * objective_loss_terms(objective, output.channels);
    return (LossTerms){
        .weight = fmax(weighs ? sums.weight : terms, LEAST_LOSS_WEIGHT),
        .metric_terms =
            fmax((double)sums.rows * objective_metric_terms(objective, output.channels), 1),
        .counted = (double)sums.rows / (double)rows,
    };
}
