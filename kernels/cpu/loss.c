/* The losses, each with its gradient or, in evaluation, with the metric. */
#include "cpu/families.h"
#include "cpu/vector_math.h"

#include <string.h>

static int largest_column(const float *row, int columns)
{
    int best = 0;
    for (int column = 1; column < columns; column++) {
        best = row[column] > row[best] ? column : best;
    }
    return best;
}

static float decision_threshold(Objective objective)
{
    return objective.kind == LOSS_BCE ? 0.0f : 0.5f;
}

static float prediction(Objective objective, const float *outputs, int columns, float target)
{
    if (objective.one_hot) {
        return (float)largest_column(outputs, columns);
    }
    return objective.classifies ? (float)(outputs[0] > decision_threshold(objective))
                                : outputs[0] - target;
}

INLINE Integers lane_numbers(void)
{
    Integers numbers;
    for (int lane = 0; lane < LANES; lane++) {
        numbers[lane] = lane;
    }
    return numbers;
}

INLINE Vector first_lanes_of(Vector vector, int64_t count)
{
    return choose(lane_numbers() < (int32_t)smaller(count, LANES), vector, splat(0));
}

/* A NaN may be passed over, and still spoils the sum that follows. */
static float largest_value(const float *row, int columns)
{
    Vector tops = splat(row[0]);
    int column = 0;
    for (; column + LANES <= columns; column += LANES) {
        tops = choose(load(row + column) > tops, load(row + column), tops);
    }
    float top = row[0];
    for (int lane = 0; column > 0 && lane < LANES; lane++) {
        top = tops[lane] > top ? tops[lane] : top;
    }
    for (; column < columns; column++) {
        top = row[column] > top ? row[column] : top;
    }
    return top;
}

/* The gradient may take the logits' place. */
static double cross_entropy_row(const float *logits, int columns, int label, float gradient_scale,
                                float *gradient)
{
    float top = largest_value(logits, columns);
    float shortfall = top - logits[label];
    Vector totals = splat(0);
    for (int column = 0; column < columns; column += LANES) {
        Vector powers = vector_exp(load_some(logits + column, columns - column) - top);
        totals += first_lanes_of(powers, columns - column);
        if (gradient) {
            store_some(gradient + column, powers, columns - column);
        }
    }
    float total = lane_sum(totals);

    if (gradient) {
        for (int column = 0; column < columns; column += LANES) {
            Vector powers = load_some(gradient + column, columns - column);
            store_some(gradient + column, powers * (gradient_scale / total), columns - column);
        }
        gradient[label] -= gradient_scale;
    }
    return logf(total) + shortfall;
}

/* Of the classes from `column` on; 0 past the last. */
INLINE Vector class_weights_from(const LossRows *rows, int column)
{
    if (!rows->class_weights) {
        return first_lanes_of(splat(1), rows->columns - column);
    }
    int left = rows->objective.classes - column;
    return left > 0 ? first_lanes_of(load_some(rows->class_weights + column, left), left)
                    : splat(0);
}

/* Likewise against a smoothed label. Every class has a part in that, so this applies their weights
 * itself. */
static double smoothed_row(const LossRows *rows, const float *logits, int label,
                           float gradient_scale, float *gradient)
{
    int columns = rows->columns;
    float top = largest_value(logits, columns);
    float shortfall = top - logits[label];
    Vector totals = splat(0);
    Vector weights = splat(0);
    Vector shortfalls = splat(0);
    for (int column = 0; column < columns; column += LANES) {
        Vector below = top - load_some(logits + column, columns - column);
        Vector powers = vector_exp(-below);
        totals += first_lanes_of(powers, columns - column);
        weights += class_weights_from(rows, column);
        shortfalls += class_weights_from(rows, column) * below;
        if (gradient) {
            store_some(gradient + column, powers, columns - column);
        }
    }
    float total = lane_sum(totals);
    float spread = rows->smoothing / (float)columns;
    float kept = (1 - rows->smoothing) * (rows->class_weights ? rows->class_weights[label] : 1);
    float mass = kept + spread * lane_sum(weights);

    if (gradient) {
        for (int column = 0; column < columns; column += LANES) {
            Vector powers = load_some(gradient + column, columns - column);
            Vector slopes = powers * (mass / total) - spread * class_weights_from(rows, column);
            store_some(gradient + column, slopes * gradient_scale, columns - column);
        }
        gradient[label] -= kept * gradient_scale;
    }
    return mass * logf(total) + kept * shortfall + spread * lane_sum(shortfalls);
}

typedef struct {
    Vector loss;
    Vector slope;
} Pointwise;

INLINE Pointwise pointwise(const LossRows *rows, Vector output, Vector target)
{
    Loss kind = rows->objective.kind;
    Vector difference = output - target;
    if (kind == LOSS_MSE) {
        return (Pointwise){difference * difference, 2 * difference};
    }
    if (kind == LOSS_MAE) {
        Vector sign =
            choose(difference > 0, splat(1), choose(difference < 0, splat(-1), difference));
        return (Pointwise){vector_abs(difference), sign};
    }
    if (kind == LOSS_SMOOTH_L1) {
        float beta = rows->objective.beta;
        Vector scaled = difference / beta;
        Vector slope = choose(scaled > 1, splat(1), choose(scaled < -1, splat(-1), scaled));
        return (Pointwise){slope * (difference - 0.5f * beta * slope), slope};
    }
    target += rows->smoothing * (0.5f - target);
    Vector tail = vector_exp(-vector_abs(output));
    Vector probability = choose(output < 0, tail, splat(1)) / (1 + tail);
    return (Pointwise){at_least(output, 0) - output * target + vector_log1p_unit(tail),
                       probability - target};
}

static double one_hot_row(const LossRows *rows, const float *outputs, int label,
                          float gradient_scale, float *gradient)
{
    int columns = rows->columns;
    Vector losses = splat(0);
    for (int column = 0; column < columns; column += LANES) {
        int lanes = columns - column;
        Vector target = choose(lane_numbers() == label - column, splat(1), splat(0));
        Pointwise point = pointwise(rows, load_some(outputs + column, lanes), target);
        losses += first_lanes_of(point.loss, lanes);
        if (gradient) {
            store_some(gradient + column, point.slope * gradient_scale, lanes);
        }
    }
    return lane_sum(losses);
}

/* With its class's weight. */
static double class_loss(const LossRows *rows, const float *outputs, int label, float *gradient)
{
    bool is_cross_entropy = rows->objective.kind == LOSS_CROSS_ENTROPY;
    if (is_cross_entropy && rows->smoothing > 0) {
        return smoothed_row(rows, outputs, label, rows->gradient_scale, gradient);
    }
    float weight = rows->class_weights ? rows->class_weights[label] : 1;
    float scale = weight * rows->gradient_scale;
    return weight * (is_cross_entropy
                         ? cross_entropy_row(outputs, rows->columns, label, scale, gradient)
                         : one_hot_row(rows, outputs, label, scale, gradient));
}

static void add_class_losses(const LossRows *rows, LossSums *sums)
{
    for (int64_t row = 0; row < rows->rows; row++) {
        const float *outputs = rows->outputs + row * rows->columns;
        float *gradient = rows->gradient ? rows->gradient + row * rows->columns : NULL;
        if (objective_skips(rows->objective, rows->targets[row])) {
            if (gradient) {
                memset(gradient, 0, (size_t)rows->columns * sizeof(float));
            }
            continue;
        }
        int label = (int)rows->targets[row];
        sums->loss += class_loss(rows, outputs, label, gradient);
        sums->metric += !gradient && largest_column(outputs, rows->columns) == label;
    }
}

static void add_value_losses(const LossRows *rows, LossSums *sums)
{
    const float *weights = rows->class_weights;
    float threshold = decision_threshold(rows->objective);
    int64_t count = rows->rows * rows->columns;

    for (int64_t i = 0; i < count; i += LANES) {
        Vector output = load_some(rows->outputs + i, count - i);
        Vector target = load_some(rows->targets + i, count - i);
        Vector weight =
            weights ? choose(target > 0.5f, splat(weights[1]), splat(weights[0])) : splat(1);
        Vector counts = splat(1);
        if (rows->objective.ignores) {
            counts = choose(target == (float)IGNORED_LABEL, splat(0), counts);
            weight *= counts;
        }
        Pointwise point = pointwise(rows, output, target);
        sums->loss += lane_sum(first_lanes_of(weight * point.loss, count - i));

        if (rows->gradient) {
            store_some(rows->gradient + i, point.slope * weight * rows->gradient_scale, count - i);
            continue;
        }
        Vector right = choose((output > threshold) == (target > 0.5f), counts, splat(0));
        Vector metric = rows->objective.classifies ? right : vector_abs(output - target);
        sums->metric += lane_sum(first_lanes_of(metric, count - i));
    }
}

static void add_to_tally(TallyCount *tally, int label, int predicted, TallyCount count)
{
    int places[MAX_TALLY_PLACES];
    int used = tally_places(label, predicted, places);
    for (int i = 0; count > 0 && i < used; i++) {
        __atomic_fetch_add(&tally[places[i]], count, __ATOMIC_RELAXED);
    }
}

/* Neighbouring pixels mostly fare alike, so each run of them takes one turn at the shared counts.
 */
static void tally_rows(const LossRows *rows)
{
    int run_label = 0;
    int run_predicted = 0;
    TallyCount run = 0;
    for (int64_t row = 0; row < rows->rows; row++) {
        float target = rows->targets[row];
        if (objective_skips(rows->objective, target)) {
            continue;
        }
        int predicted = (int)prediction(rows->objective, rows->outputs + row * rows->columns,
                                        rows->columns, target);
        if ((int)target != run_label || predicted != run_predicted) {
            add_to_tally(rows->tally, run_label, run_predicted, run);
            run_label = (int)target;
            run_predicted = predicted;
            run = 0;
        }
        run++;
    }
    add_to_tally(rows->tally, run_label, run_predicted, run);
}

static void add_plain_losses(const LossRows *rows, LossSums *sums)
{
    (rows->objective.one_hot ? add_class_losses : add_value_losses)(rows, sums);
}

/* Members only train, so there is a gradient. */
static void add_members_losses(const LossRows *rows, LossSums *sums)
{
    int members = rows->objective.members;
    LossRows one = *rows;
    one.rows = 1;
    one.gradient_scale /= (float)members;
    LossSums all = {0};
    for (int64_t row = 0; row < rows->rows; row++) {
        one.outputs = rows->outputs + row * rows->columns;
        one.gradient = rows->gradient + row * rows->columns;
        one.targets = rows->targets + row / members * (rows->objective.one_hot ? 1 : rows->columns);
        add_plain_losses(&one, &all);
    }
    sums->loss += all.loss / members;
}

static void add_losses(const LossRows *rows, LossSums *sums)
{
    (rows->objective.members > 1 ? add_members_losses : add_plain_losses)(rows, sums);
    if (rows->tally) {
        tally_rows(rows);
    }
}

const LossKernels loss_kernels = {add_losses, prediction};
