#include "backend/cpu/loss_terms.h"

#include "ops/ops.h"

enum {
    LEAST_SHARED_LABELS = 2048 /* fewer do not repay waking the team */
};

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

static LabelSums sum_gathered_labels(const Workload *workload, Part part, const StepInputs *inputs,
                                     Range batch)
{
    const Samples *samples = &workload->parts[part];
    SampleColumn column = samples_column(samples, task_input_count(&samples->task));
    Augmentation augmentation = inputs->augmentation;
    bool moves = augmentation_moves(augmentation, column.shape);
    bool lie_as_seen = !moves && !samples_are_tokens(samples);
    LabelSums sums = {0};
    for (uint32_t i = (uint32_t)batch.begin; i < batch.end; i++) {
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

/* The threads' sums are added in the same order every time. */
static LabelSums sum_labels_together(const Step *step)
{
    const ProgramKey *key = &step->program->key;
    int threads = step_limit_threads(step, step->program->threads);
    LabelSums total = {0};
#pragma omp parallel for ordered schedule(static, 1) num_threads(threads)
    for (int part = 0; part < threads; part++) {
        LabelSums sums = sum_gathered_labels(step->workload, key->part, step->inputs,
                                             range_share(key->batch, part, threads, 1));
#pragma omp ordered
        {
            total.rows += sums.rows;
            total.weight += sums.weight;
        }
    }
    return total;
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
                        ? sum_gathered_labels(workload, key.part, inputs, (Range){0, key.batch})
                        : (LabelSums){.rows = rows},
                    rows);
}

LossTerms loss_terms(const Step *step)
{
    const Workload *workload = step->workload;
    ProgramKey key = step->program->key;
    bool reads_labels = loss_terms_depend_on_labels(workload);
    const Node *alone = step->only ? region_find(step->only, &op_loss) : NULL;
    if (reads_labels && alone) {
        int64_t rows = key.batch * shape_rows(alone->inputs[1]->shape);
        return terms_of(workload, sum_given_labels(step, alone, rows), rows);
    }
    int64_t rows = key.batch * shape_rows(model_output(workload->model));
    return reads_labels && rows >= LEAST_SHARED_LABELS
               ? terms_of(workload, sum_labels_together(step), rows)
               : loss_terms_of_batch(workload, key, step->inputs);
}
