/* Group normalisation, with the addition and the activation around it, as a stage of a chain.
 * Batchnorm's kernels take one sample's sums for each channel, and apply what those of a group come
 * to. The stage's sums are the weight's gradient, then the bias's. */
#include "backend/cpu/stage.h"
#include "cpu/norms.h"

#include <string.h>

enum {
    SAVED_ROWS = 2,
    SUM_ROWS = 2,
    COEFFICIENT_ROWS = 4,
};

/* One sample. The arrays have one entry for each channel. */
typedef struct {
    int channels;
    int group_channels;
    int64_t rows;
    const float *weight; /* these two may be NULL */
    const float *bias;
    float *mean; /* these two are saved for the backward pass */
    float *inverse_deviation;
    double *first_sums;
    double *second_sums;
    float *scale;
    float *shift;
    float *offset;
    float *slope;
} Sample;

static const Node *norm_of(const Stage *stage)
{
    return stage->node->pass == PASS_FORWARD ? stage->node : stage->node + stage->length - 1;
}

static Shape shape_of(const Stage *stage)
{
    return node_operand(norm_of(stage), OPERAND_SOURCE)->shape;
}

static void plan(const Planning *planning, Stage *stage)
{
    (void)planning;
    stage->report->saved.per_sample = SAVED_ROWS * (size_t)shape_of(stage).channels * sizeof(float);
}

static ProductNeeds needs(Stage *stage, int tile)
{
    (void)tile;
    const Node *node = norm_of(stage);
    size_t channels = (size_t)shape_of(stage).channels;
    bool sums = node->primal && (node->outputs[OPERAND_WEIGHT] || node->outputs[OPERAND_BIAS]);
    return (ProductNeeds){
        .scratch_floats = (SUM_ROWS * sizeof(double) / sizeof(float) + COEFFICIENT_ROWS) * channels,
        .sum_floats = sums ? SUM_ROWS * channels : 0,
    };
}

/* Its sums start from zero. */
static Sample begin_sample(const Stage *stage, const Tile *tile, int index)
{
    const Node *node = norm_of(stage);
    int64_t channels = shape_of(stage).channels;
    float *saved = tile_address(tile, node_saved(node)) + SAVED_ROWS * channels * index;
    double *sums = memset(tile->scratch, 0, SUM_ROWS * (size_t)channels * sizeof(double));
    float *coefficients = (float *)(sums + SUM_ROWS * channels);
    return (Sample){
        .channels = (int)channels,
        .group_channels = (int)channels / node->attributes.norm.groups,
        .rows = shape_rows(shape_of(stage)),
        .weight = step_operand(tile->step, node, OPERAND_WEIGHT),
        .bias = step_operand(tile->step, node, OPERAND_BIAS),
        .mean = saved,
        .inverse_deviation = saved + channels,
        .first_sums = sums,
        .second_sums = sums + channels,
        .scale = coefficients,
        .shift = coefficients + channels,
        .offset = coefficients + 2 * channels,
        .slope = coefficients + 3 * channels,
    };
}

static void settle_scales(const Sample *sample)
{
    for (int i = 0; i < sample->channels; i++) {
        sample->scale[i] = (sample->weight ? sample->weight[i] : 1) * sample->inverse_deviation[i];
        sample->shift[i] = sample->bias ? sample->bias[i] : 0;
    }
}

/* Of the group that starts at channel `first`. The sums are of differences from `origin`. */
static void settle_moments(const Sample *sample, int first, const float *origin, float epsilon)
{
    int end = first + sample->group_channels;
    double rows = (double)sample->rows;
    double per_value = 1 / (rows * sample->group_channels);
    double mean = 0;
    for (int i = first; i < end; i++) {
        mean += (rows * origin[i] + sample->first_sums[i]) * per_value;
    }
    double squares = 0;
    for (int i = first; i < end; i++) {
        double gap = origin[i] - mean;
        squares += sample->second_sums[i] + gap * (2 * sample->first_sums[i] + rows * gap);
    }
    float inverse_deviation = 1 / sqrtf((float)(squares < 0 ? 0 : squares * per_value) + epsilon);
    for (int i = first; i < end; i++) {
        sample->mean[i] = (float)mean;
        sample->inverse_deviation[i] = inverse_deviation;
    }
}

static void settle_gradients(const Sample *sample, int first)
{
    int end = first + sample->group_channels;
    double per_value = 1 / ((double)sample->rows * sample->group_channels);
    double inverse = sample->inverse_deviation[first];
    double offset = 0;
    double slope = 0;
    for (int i = first; i < end; i++) {
        offset += sample->scale[i] * sample->first_sums[i];
        slope += sample->scale[i] * sample->second_sums[i];
    }
    for (int i = first; i < end; i++) {
        sample->offset[i] = (float)(offset * per_value);
        sample->slope[i] = (float)(slope * inverse * inverse * per_value);
    }
}

static float *part_of(const Tile *tile, const Value *value, int index)
{
    return value ? tile_address(tile, value) + index * shape_size(value->shape) : NULL;
}

static Normalisation either_way(const Stage *stage, const Tile *tile, const Sample *sample,
                                int index)
{
    const Program *program = tile->step->program;
    NormValues values =
        fusion_norm_values(program, fusion_of_norm(program, program_index(program, stage->node)));
    return (Normalisation){
        .channels = sample->channels,
        .input = part_of(tile, node_operand(norm_of(stage), OPERAND_SOURCE), index),
        .mean = sample->mean,
        .scale = sample->scale,
        .bias = sample->shift,
        .neighbours = {.curve = values.curve,
                       .keeps_output = values.keeps_output,
                       .addend = part_of(tile, values.addend, index),
                       .gradient = part_of(tile, values.gradient, index),
                       .kept = part_of(tile, values.kept, index),
                       .passed_gradient = part_of(tile, values.passed_gradient, index)},
        .result = part_of(tile, values.result, index),
        .offset = sample->offset,
        .slope = sample->slope,
    };
}

static void run_forward(const Stage *stage, const Tile *tile, int index)
{
    const BatchnormKernels *kernels = tile->step->kernels->batchnorm;
    Sample sample = begin_sample(stage, tile, index);
    Range rows = {0, sample.rows};
    Normalisation norm = either_way(stage, tile, &sample, index);
    Normalisation rough = norm;
    rough.mean = norm.input + sample.rows / 2 * sample.channels;

    kernels->add_moments(&rough, rows, sample.first_sums);
    for (int first = 0; first < sample.channels; first += sample.group_channels) {
        settle_moments(&sample, first, rough.mean, stage->node->attributes.epsilon);
    }
    settle_scales(&sample);
    kernels->normalise(&norm, rows);
}

static void add_parameter_gradients(const Sample *sample, float *totals)
{
    for (int i = 0; i < sample->channels; i++) {
        totals[i] += (float)sample->second_sums[i] * sample->inverse_deviation[i];
        totals[sample->channels + i] += (float)sample->first_sums[i];
    }
}

static void run_backward(const Stage *stage, const Tile *tile, int index)
{
    const BatchnormKernels *kernels = tile->step->kernels->batchnorm;
    Sample sample = begin_sample(stage, tile, index);
    Range rows = {0, sample.rows};
    Normalisation norm = either_way(stage, tile, &sample, index);

    settle_scales(&sample);
    kernels->add_gradient_sums(&norm, rows, sample.first_sums);
    if (stage->needs.sum_floats > 0) {
        add_parameter_gradients(&sample, tile_sums(tile, stage));
    }
    if (norm.result) {
        for (int first = 0; first < sample.channels; first += sample.group_channels) {
            settle_gradients(&sample, first);
        }
        kernels->input_gradient(&norm, rows);
    }
}

static void run(const Stage *stage, const Tile *tile)
{
    for (int i = 0; i < tile_samples(tile); i++) {
        (stage->node->pass == PASS_FORWARD ? run_forward : run_backward)(stage, tile, i);
    }
}

static void finish(const Stage *stage, const Step *step, const float *sums, Share share)
{
    size_t channels = (size_t)shape_of(stage).channels;
    for (int i = OPERAND_WEIGHT; share.index == 0 && i <= OPERAND_BIAS; i++, sums += channels) {
        if (norm_of(stage)->outputs[i]) {
            memcpy(step_address(step, norm_of(stage)->outputs[i]), sums, channels * sizeof(float));
        }
    }
}

static int match(const Planning *planning, int first)
{
    Fusion fusion = fusion_of_norm(planning->program, first);
    return fusion.main && fusion.main->op == &op_groupnorm ? fusion.length : 0;
}

const Rule cpu_groupnorm = {.match = match,
                            .stage = &(const StageCalls){run, plan, needs, .finish = finish}};
