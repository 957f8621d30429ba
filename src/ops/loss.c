/* The mean loss, by the attribute `objective`, of the model's outputs against the targets. Its one
 * output, if it has one, is that mean's gradient; without it, it measures the metric too.
 *
 * Class weights also weigh cross-entropy's mean, as in PyTorch; the other losses stay plain means
 * of weighted terms. An ignored label adds no term to either mean, and has no gradient. A mean of
 * no terms is 0.
 *
 * The step's `label_smoothing` moves that share of each label to all classes alike: for
 * cross-entropy as PyTorch does, with each class's part weighed by that class; for bce, to a half.
 * With members, each row of targets serves so many rows of outputs, which divide its weight. */
#include "ops/members.h"
#include "ops/op_file.h"

typedef struct {
    Objective objective;
    int64_t rows;
    int columns;
    const double *targets;
    const float *class_weights; /* or NULL */
    double smoothing;
} Supervision;

static Supervision supervision_of(const Interpreter *interpreter, const Node *node)
{
    const Value *outputs = node->inputs[0];
    return (Supervision){.objective = node->attributes.objective,
                         .rows = rows_of(interpreter, outputs),
                         .columns = outputs->shape.channels,
                         .targets = array_of(interpreter, node->inputs[1]),
                         .class_weights = interpreter->class_weights,
                         .smoothing = interpreter->step.label_smoothing};
}

/* The class or value that is given for an element of the outputs. */
static double given_at(const Supervision *supervision, int64_t element)
{
    int columns = supervision->columns;
    int64_t row = element / columns / objective_members(supervision->objective);
    return supervision
        ->targets[supervision->objective.one_hot ? row : row * columns + element % columns];
}

static double target_at(const Supervision *supervision, int64_t element)
{
    double given = given_at(supervision, element);
    return supervision->objective.one_hot ? (int)given == element % supervision->columns : given;
}

static bool counts_at(const Supervision *supervision, int64_t element)
{
    return !objective_skips(supervision->objective, (float)given_at(supervision, element));
}

static double class_weight(const Supervision *supervision, int64_t label)
{
    if (!supervision->class_weights) {
        return 1;
    }
    return label < supervision->objective.classes ? supervision->class_weights[label] : 0;
}

static double weight_at(const Supervision *supervision, int64_t element)
{
    double given = given_at(supervision, element);
    return counts_at(supervision, element)
               ? class_weight(supervision,
                              supervision->objective.one_hot ? (int)given : given > 0.5)
               : 0;
}

/* How much of cross-entropy's weight lies on one class of one row. */
static double mass_at(const Supervision *supervision, int64_t element)
{
    double smoothed = (1 - supervision->smoothing) * target_at(supervision, element) +
                      supervision->smoothing / supervision->columns;
    return counts_at(supervision, element)
               ? smoothed * class_weight(supervision, element % supervision->columns)
               : 0;
}

static int largest_column(const double *row, int columns)
{
    int best = 0;
    for (int column = 1; column < columns; column++) {
        best = row[column] > row[best] ? column : best;
    }
    return best;
}

static double log_sum_exp(const double *row, int columns)
{
    double top = row[largest_column(row, columns)];
    double sum = 0;
    for (int column = 0; column < columns; column++) {
        sum += exp(row[column] - top);
    }
    return top + log(sum);
}

static double cross_entropy(const Supervision *supervision, const double *logits, double *gradient)
{
    int columns = supervision->columns;
    double total_weight = 0;
    for (int64_t row = 0; row < supervision->rows; row++) {
        total_weight += weight_at(supervision, row * columns);
    }

    double loss = 0;
    for (int64_t first = 0; first < supervision->rows * columns; first += columns) {
        double share = 1 / fmax(total_weight, LEAST_LOSS_WEIGHT);
        double normaliser = log_sum_exp(logits + first, columns);
        double mass = 0;
        for (int64_t i = first; i < first + columns; i++) {
            mass += mass_at(supervision, i);
        }
        for (int64_t i = first; i < first + columns; i++) {
            double log_probability = logits[i] - normaliser;
            loss -= share * mass_at(supervision, i) * log_probability;
            gradient[i] = share * (mass * exp(log_probability) - mass_at(supervision, i));
        }
    }
    return loss;
}

static double pointwise(const Supervision *supervision, double output, double target, double *slope)
{
    double difference = output - target;
    double beta = supervision->objective.beta;
    switch (supervision->objective.kind) {
    case LOSS_MSE:
        *slope = 2 * difference;
        return difference * difference;
    case LOSS_MAE:
        *slope = (difference > 0) - (difference < 0);
        return fabs(difference);
    case LOSS_SMOOTH_L1:
        *slope = fmax(-1, fmin(difference / beta, 1));
        return fabs(difference) < beta ? difference * difference / (2 * beta)
                                       : fabs(difference) - beta / 2;
    default:
        target += supervision->smoothing * (0.5 - target);
        *slope = plain_sigmoid(output) - target;
        return log_sum_exp((double[]){0, output}, 2) - output * target;
    }
}

static double pointwise_mean(const Supervision *supervision, const double *outputs,
                             double *gradient)
{
    int64_t count = supervision->rows * supervision->columns;
    int64_t terms = 0;
    for (int64_t i = 0; i < count; i++) {
        terms += counts_at(supervision, i);
    }

    double loss = 0;
    for (int64_t i = 0; i < count; i++) {
        double share = weight_at(supervision, i) / (double)larger(terms, 1);
        double slope = 0;
        loss += share * pointwise(supervision, outputs[i], target_at(supervision, i), &slope);
        gradient[i] = share * slope;
    }
    return loss;
}

static double least_difference(const Supervision *supervision, const double *outputs)
{
    double least = INFINITY;
    for (int64_t i = 0; i < supervision->rows * supervision->columns; i++) {
        least = fmin(least, fabs(outputs[i] - target_at(supervision, i)));
    }
    return least;
}

static double metric_of(const Supervision *supervision, const double *outputs)
{
    Objective objective = supervision->objective;
    int columns = supervision->columns;
    int64_t count = supervision->rows * (objective.one_hot ? 1 : columns);
    double threshold = objective.kind == LOSS_BCE ? 0 : 0.5;

    double sum = 0;
    int64_t terms = 0;
    for (int64_t i = 0; i < count; i++) {
        double target = supervision->targets[i];
        if (objective_skips(objective, (float)target)) {
            continue;
        }
        terms++;
        if (objective.one_hot) {
            sum += largest_column(outputs + i * columns, columns) == (int)target;
        } else if (objective.classifies) {
            sum += (outputs[i] > threshold) == (target > 0.5);
        } else {
            sum += fabs(outputs[i] - target);
        }
    }
    return sum / (double)larger(terms, 1);
}

double loss_metric(const Interpreter *interpreter, const Node *node, const double *outputs)
{
    Supervision supervision = supervision_of(interpreter, node);
    return metric_of(&supervision, outputs);
}

static void score(Interpreter *interpreter, const Node *node)
{
    Supervision supervision = supervision_of(interpreter, node);
    const double *outputs = array_of(interpreter, node->inputs[0]);
    double *gradient = array_of(interpreter, node->outputs[0]);
    if (!gradient) {
        gradient = interpreter_allocate(interpreter, count_of(interpreter, node->inputs[0]));
        interpreter->metric = metric_of(&supervision, outputs);
    }
    interpreter->loss = supervision.objective.kind == LOSS_CROSS_ENTROPY
                            ? cross_entropy(&supervision, outputs, gradient)
                            : pointwise_mean(&supervision, outputs, gradient);
    if (supervision.objective.kind == LOSS_MAE) {
        interpreter->margin = fmin(interpreter->margin, least_difference(&supervision, outputs));
    }
}

static Rounding rounding(const Node *node, int batch)
{
    return (Rounding){batch * shape_size(node->inputs[0]->shape), 1};
}

static const OpCase cases[] = {
    {"cross-entropy", NULL, VECTOR(3), .batch = 19, .train = "loss: cross_entropy", .classes = 101},
    {"for each step", NULL, SEQUENCE(5, 3), .batch = 7, .train = "loss: cross_entropy",
     .target = SEQUENCE(5, 1), .classes = 3},
    {"class weights", NULL, VECTOR(3), .batch = 17,
     .train = "loss: cross_entropy, class_weights: [0.5, 3, 1, 0.25, 2]", .classes = 5},
    {"weighted bce", NULL, VECTOR(3), .batch = 301, .train = "loss: bce, class_weights: [0.4, 2.5]",
     .classes = 2},
    {"multi-label bce", NULL, VECTOR(3), .batch = 5, .train = "loss: bce", .target = VECTOR(18)},
    {"mse", NULL, VECTOR(3), .batch = 13, .train = "loss: mse", .target = VECTOR(3)},
    {"one-hot mse", NULL, VECTOR(3), .batch = 9, .train = "loss: mse", .classes = 3},
    {"mae", NULL, VECTOR(3), .batch = 11, .train = "loss: mae", .target = VECTOR(3)},
    {"smooth L1", NULL, VECTOR(3), .batch = 23, .train = "loss: smooth_l1", .target = VECTOR(5)},
    {"narrow smooth L1", NULL, VECTOR(3), .batch = 23,
     .train = "loss: smooth_l1, smooth_l1_beta: 0.3", .target = VECTOR(5)},
    {"smoothed labels", NULL, VECTOR(3), .batch = 9,
     .train = "loss: cross_entropy, label_smoothing: 0.2", .classes = 21},
    {"smoothed, weighted", NULL, SEQUENCE(5, 3), .batch = 7,
     .train = "loss: cross_entropy, label_smoothing: 0.3, class_weights: [0.5, 3, 1]",
     .target = SEQUENCE(5, 1), .classes = 3, .ignores = true},
    {"smoothed bce", NULL, VECTOR(3), .batch = 19,
     .train = "loss: bce, label_smoothing: 0.2, class_weights: [0.4, 2.5]", .classes = 2},
    {"ignored positions", NULL, SEQUENCE(5, 3), .batch = 7, .train = "loss: cross_entropy",
     .target = SEQUENCE(5, 1), .classes = 3, .ignores = true},
    {"ignored pixels", NULL, IMAGE(27, 31, 2), .batch = 5,
     .train = "loss: cross_entropy, class_weights: [0.5, 3, 1]", .target = IMAGE(27, 31, 1),
     .classes = 3, .ignores = true},
    {"binary masks", NULL, IMAGE(3, 5, 2), .batch = 3,
     .train = "loss: bce, class_weights: [0.4, 2]", .target = IMAGE(3, 5, 1), .classes = 2,
     .ignores = true},
    {"in chunks", NULL, SEQUENCE(5, 9), .batch = 3, .train = "loss: cross_entropy",
     .target = SEQUENCE(5, 1), .classes = 1003},
    {"in chunks, ignored", NULL, SEQUENCE(7, 3), .batch = 5,
     .train = "loss: cross_entropy, class_weights: balanced", .target = SEQUENCE(7, 1),
     .classes = 2051, .ignores = true},
    {"wide chunks to round", NULL, SEQUENCE(11, 32), .batch = 3, .train = "loss: cross_entropy",
     .target = SEQUENCE(11, 1), .classes = 1003},
    {"in chunks, smoothed", NULL, SEQUENCE(5, 3), .batch = 3,
     .train = "loss: cross_entropy, label_smoothing: 0.3, class_weights: balanced",
     .target = SEQUENCE(5, 1), .classes = 1003, .ignores = true},
    {"ignored one-hot mse", NULL, VECTOR(3), .batch = 9, .train = "loss: mse", .classes = 3,
     .ignores = true},
    {0},
};

const OpType op_loss = {
    .name = "loss",
    .role = ROLE_LOSS,
    .dependence = DEPENDS_ON_PLACE,
    .reference = {score},
    .spellings = members_spellings,
    .rounding = rounding,
    .cases = cases,
};
