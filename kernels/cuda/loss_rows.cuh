/* The loss of one row, with its gradient or, in evaluation, with the metric and the prediction.
 *
 * A group of neighbouring lanes shares a row. Groups past the last row go through the same motions
 * on that row and keep nothing, because an exchange between lanes needs the whole warp. */
#ifndef CUDA_LOSS_ROWS_CUH
#define CUDA_LOSS_ROWS_CUH

#include "base/scaler.h"
#include "cuda/activations.cuh"

constexpr int LABELS_FOR_A_THREAD = 16;

/* One thread's part in a row. */
struct Row {
    unsigned index;
    unsigned start;  /* its first packet, in the outputs and in their gradient */
    unsigned member; /* of the group */
    int width;       /* of the group */
    bool real;
    float gradient_scale;
};

struct Score {
    float loss;
    float metric;
};

struct Peak {
    float value;
    int channel;
};

struct Pointwise {
    float loss;
    float slope;
};

__host__ __device__ inline bool is_mean_over_weights(const LossRows &work)
{
    return work.class_weights && work.objective.kind == LOSS_CROSS_ENTROPY;
}

__device__ inline float decision_threshold(Objective objective)
{
    return objective.kind == LOSS_BCE ? 0.0f : 0.5f;
}

__device__ inline float smoothing_of(const LossRows &work)
{
    return work.state->request.inputs.label_smoothing;
}

__device__ inline float class_weight(const LossRows &work, int label)
{
    if (!work.class_weights) {
        return 1;
    }
    return label < work.objective.classes ? work.class_weights[label] : 0.0f;
}

/* Members share a row of targets. */
__device__ inline unsigned target_row(const LossRows &work, unsigned row)
{
    return row / (unsigned)objective_members(work.objective);
}

/* A label as cross-entropy sees it: `kept` on its own class, and `spread` times each class's weight
 * on that class. */
struct Smoothed {
    int label;
    float kept;
    float spread;
};

__device__ inline Smoothed smooth(const LossRows &work, int label)
{
    const float smoothing = smoothing_of(work);
    return {label, (1 - smoothing) * class_weight(work, label),
            smoothing / (float)work.extent.channels};
}

__device__ inline float mass_on(const LossRows &work, const Smoothed &target, int channel)
{
    return (channel == target.label ? target.kept : 0.0f) +
           (target.spread > 0 ? target.spread * class_weight(work, channel) : 0.0f);
}

__device__ inline Pointwise pointwise(const LossRows &work, float output, float target)
{
    const Loss kind = work.objective.kind;
    const float difference = output - target;
    if (kind == LOSS_MSE) {
        return {difference * difference, 2 * difference};
    }
    if (kind == LOSS_MAE) {
        return {fabsf(difference), difference > 0 ? 1.0f : difference < 0 ? -1.0f : difference};
    }
    if (kind == LOSS_SMOOTH_L1) {
        const float beta = work.objective.beta;
        const float scaled = difference / beta;
        const float slope = scaled > 1 ? 1.0f : scaled < -1 ? -1.0f : scaled;
        return {slope * (difference - 0.5f * beta * slope), slope};
    }
    target += smoothing_of(work) * (0.5f - target);
    const float tail = expf(-fabsf(output));
    const float probability = (output < 0 ? tail : 1.0f) / (1 + tail);
    return {relu(output) - output * target + log1pf(tail), probability - target};
}

/* Calls `visit(output, channel)` on this thread's share of a row. With `writes`, what it returns is
 * the gradient. */
template <typename T, typename Visit>
__device__ inline void sweep(const LossRows &work, const Row &row, bool writes, Visit visit)
{
    const unsigned columns = work.extent.stride / LANES<T>;
    for (unsigned column = row.member; column < columns; column += row.width) {
        Packet<T> values = load_packet<T>(work.outputs, row.start + column);
        UNROLLED
        for (int lane = 0; lane < LANES<T>; lane++) {
            const int channel = column * LANES<T> + lane;
            values[lane] = channel < work.extent.channels ? visit(values[lane], channel) : 0.0f;
        }
        if (writes && row.real && work.gradient) {
            store_packet(work.gradient, row.start + column, values);
        }
    }
}

/* The higher of two, or of equals the first. */
__device__ inline Peak higher(Peak a, Peak b)
{
    return b.value > a.value || (b.value == a.value && b.channel < a.channel) ? b : a;
}

__device__ inline Peak group_peak(Peak peak, int width)
{
    for (int distance = width / 2; distance > 0; distance /= 2) {
        peak = higher(peak, {__shfl_xor_sync(WHOLE_WARP, peak.value, distance),
                             __shfl_xor_sync(WHOLE_WARP, peak.channel, distance)});
    }
    return peak;
}

/* The first of the largest outputs. */
template <typename T>
__device__ inline Peak find_peak(const LossRows &work, const Row &row)
{
    Peak peak = {-INFINITY, 0};
    sweep<T>(work, row, false, [&](float output, int channel) {
        peak = output > peak.value ? Peak{output, channel} : peak;
        return 0.0f;
    });
    return group_peak(peak, row.width);
}

template <typename T>
__device__ inline float cross_entropy(const LossRows &work, const Row &row, const Smoothed &target,
                                      float top)
{
    float total = 0;
    float mass = 0;
    sweep<T>(work, row, false, [&](float output, int channel) {
        mass += mass_on(work, target, channel);
        return total += expf(output - top);
    });
    total = group_sum(total, row.width);
    mass = smoothing_of(work) > 0 ? group_sum(mass, row.width) : target.kept;

    const float log_total = logf(total);
    const float scale = row.gradient_scale;
    float loss = 0;
    sweep<T>(work, row, true, [&](float output, int channel) {
        const float own = mass_on(work, target, channel);
        loss += own > 0 ? own * (log_total + (top - output)) : 0.0f;
        return expf(output - top) * (mass * scale / total) - own * scale;
    });
    return loss;
}

template <typename T>
__device__ inline float one_hot_loss(const LossRows &work, const Row &row, int label, float scale)
{
    float loss = 0;
    sweep<T>(work, row, true, [&](float output, int channel) {
        const Pointwise point = pointwise(work, output, channel == label ? 1.0f : 0.0f);
        loss += point.loss;
        return point.slope * scale;
    });
    return loss;
}

__device__ inline void give_prediction(const LossRows &work, const Row &row, float prediction)
{
    if (work.gradient || !row.real || row.index % work.rows_per_sample != 0) {
        return;
    }
    const size_t position = (size_t)work.state->request.position + row.index / work.rows_per_sample;
    if (position < (size_t)work.prediction_count) {
        work.predictions[position] = prediction;
    }
}

__device__ inline void add_to_tally(const LossRows &work, const Row &row, int label, int predicted)
{
    if (!work.tally || !row.real || !work.state->request.inputs.tallies) {
        return;
    }
    int places[MAX_TALLY_PLACES];
    const int used = tally_places(label, predicted, places);
    UNROLLED
    for (int i = 0; i < MAX_TALLY_PLACES; i++) {
        if (i < used) {
            atomicAdd(&work.tally[places[i]], TallyCount{1});
        }
    }
}

/* An ignored row goes through the motions as one of the first class that weighs nothing. */
template <typename T>
__device__ inline Score score_classes(const LossRows &work, const Row &row)
{
    const float target = work.targets[target_row(work, row.index)];
    const bool counts = !objective_skips(work.objective, target);
    const int label = counts ? (int)target : 0;
    const float weight = counts ? class_weight(work, label) : 0.0f;
    const Smoothed smoothed = counts ? smooth(work, label) : Smoothed{label, 0, 0};
    const Peak peak = find_peak<T>(work, row);
    const float loss =
        work.objective.kind == LOSS_CROSS_ENTROPY
            ? cross_entropy<T>(work, row, smoothed, peak.value)
            : weight * one_hot_loss<T>(work, row, label, weight * row.gradient_scale);
    if (row.member == 0) {
        give_prediction(work, row, (float)peak.channel);
    }
    if (!counts) {
        return {0, 0};
    }
    if (row.member == 0) {
        add_to_tally(work, row, label, peak.channel);
    }
    return {loss, row.member == 0 && peak.channel == label ? 1.0f : 0.0f};
}

template <typename T>
__device__ inline Score score_values(const LossRows &work, const Row &row)
{
    const Objective objective = work.objective;
    const float *targets =
        work.targets + (size_t)target_row(work, row.index) * work.extent.channels;
    Score score = {0, 0};
    sweep<T>(work, row, true, [&](float output, int channel) {
        const float target = targets[channel];
        const bool is_positive = target > 0.5f;
        const bool says_positive = output > decision_threshold(objective);
        if (channel == 0) {
            give_prediction(work, row,
                            objective.classifies ? (float)says_positive : output - target);
        }
        if (objective_skips(objective, target)) {
            return 0.0f;
        }
        add_to_tally(work, row, is_positive, says_positive);
        const float weight = work.class_weights ? work.class_weights[is_positive] : 1.0f;
        const Pointwise point = pointwise(work, output, target);
        score.loss += weight * point.loss;
        score.metric +=
            objective.classifies ? (float)(says_positive == is_positive) : fabsf(output - target);
        return point.slope * weight * row.gradient_scale;
    });
    return score;
}

__host__ __device__ inline unsigned target_rows(const LossRows &work)
{
    return (unsigned)(work.extent.rows / objective_members(work.objective));
}

/* The rows of targets that count, and the sum of their classes' weights. */
struct Labels {
    float count;
    float weight;
};

/* Adds up what so many blocks of sum_labels() left. With none, every row counts. */
__device__ inline Labels total_labels(const LossRows &work, unsigned label_blocks)
{
    if (label_blocks == 0) {
        return {(float)target_rows(work), (float)target_rows(work)};
    }
    Labels sums = {0, 0};
    for (unsigned block = threadIdx.x; block < label_blocks; block += BLOCK_THREADS) {
        sums.count += work.state->label_counts[block];
        sums.weight += work.state->label_weights[block];
    }
    return {block_sum(sums.count), block_sum(sums.weight)};
}

/* What the sum of the losses is divided by. A share of a batch is told the whole batch's. */
__device__ inline float loss_divisor(const LossRows &work, Labels labels, int terms_in_a_row)
{
    const float given = work.state->request.inputs.loss_weight;
    const float own =
        is_mean_over_weights(work) ? labels.weight : labels.count * (float)terms_in_a_row;
    return given > 0 ? given : fmaxf(own, LEAST_LOSS_WEIGHT);
}

/* For a Row, when the sum of the losses is divided by this. */
__device__ inline float gradient_scale(const LossRows &work, float divisor)
{
    return scaler_factor(work.state->request.inputs.scaler) / divisor;
}

/* For sum_labels(); 0 if every row counts alike. */
inline unsigned label_blocks_for(const LossRows &loss)
{
    return is_mean_over_weights(loss) || loss.objective.ignores
               ? blocks_for(divide_up(target_rows(loss), LABELS_FOR_A_THREAD), MAX_PARTIAL_SUMS)
               : 0;
}

/* Goes before any kernel that calls total_labels(). */
cudaError_t launch_sum_labels(Queue queue, const LossRows &loss);

template <typename T>
__device__ inline Score score_row(const LossRows &work, const Row &row)
{
    const Score score =
        work.objective.one_hot ? score_classes<T>(work, row) : score_values<T>(work, row);
    return row.real ? score : Score{0, 0};
}

/* Leaves a block's sums for the end of the step to add up. */
__device__ inline void leave_score(const LossRows &work, Score sums, Labels labels, float divisor)
{
    if (threadIdx.x == 0) {
        work.state->losses[blockIdx.x] = sums.loss;
        work.state->metrics[blockIdx.x] = sums.metric;
    }
    if (first_index() == 0) {
        work.state->loss_blocks = gridDim.x;
        work.state->loss_weight = divisor;
        work.state->counted = labels.count / (float)target_rows(work);
    }
}

#endif
