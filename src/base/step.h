/* What goes into one step and what comes out. Everything that can change between steps without
 * compiling another program is here; a GPU reads it from device memory. */
#ifndef BASE_STEP_H
#define BASE_STEP_H

#include "base/cell.h"
#include "base/elementwise.h"
#include "base/samples.h"
#include "base/tally.h"

typedef enum {
    PASS_FORWARD,
    PASS_BACKWARD, /* the input's gradient; for batchnorm and recurrent layers the parameters' too
                    */
    PASS_WEIGHTS,  /* the parameters' gradient, where that is work of its own */
    PASS_COUNT,
} Pass;

typedef enum {
    LOSS_CROSS_ENTROPY,
    LOSS_BCE,
    LOSS_MSE,
    LOSS_MAE,
    LOSS_SMOOTH_L1,
    LOSS_AUTO, /* only in settings, until the dataset is known */
} Loss;

typedef struct {
    Loss kind;
    bool one_hot;    /* the target is a class's number, standing for a row of outputs */
    bool classifies; /* the metric is accuracy, not mean absolute error */
    bool ignores;    /* a target may be IGNORED_LABEL, and then adds no term to either mean */
    int members;     /* rows of outputs that share a row of targets, and its weight; 0 means 1 */
    int classes;     /* of the task; outputs past those have no class weight */
    float beta;      /* the error at which smooth L1 turns from a parabola into a line */
} Objective;

PORTABLE int objective_members(Objective objective)
{
    return objective.members > 0 ? objective.members : 1;
}

PORTABLE bool objective_skips(Objective objective, float target)
{
    return (objective.ignores || objective.one_hot) && target == (float)IGNORED_LABEL;
}

/* How many terms each row of outputs adds to the loss's mean, and to the metric's. */
PORTABLE int objective_loss_terms(Objective objective, int columns)
{
    return objective.kind == LOSS_CROSS_ENTROPY ? 1 : columns;
}

PORTABLE int objective_metric_terms(Objective objective, int columns)
{
    return objective.one_hot ? 1 : columns;
}

typedef enum {
    OPTIMIZER_SGD,
    OPTIMIZER_ADAM,
    OPTIMIZER_ADAMW,
    OPTIMIZER_RMSPROP,
    OPTIMIZER_MUON, /* for hidden matrices; all else is left to AdamW */
} Optimizer;

/* PyTorch's defaults. */
#define ADAM_FIRST_BETA 0.9
#define ADAM_SECOND_BETA 0.999
#define RMSPROP_ALPHA 0.99
#define OPTIMIZER_EPSILON 1e-8
#define CLIP_EPSILON 1e-6

/* An optimizer keeps two moments for each parameter. */
enum {
    OPTIMIZER_MOMENTS = 2
};

typedef struct {
    Optimizer optimizer;
    float rate;
    float momentum; /* Adam's first beta */
    float weight_decay;
    float clip_norm;
    float epsilon;
    float beta2;
    float square_share;      /* Adam: 1 - beta2, worked out before either is rounded */
    float first_correction;  /* Adam: 1 / (1 - beta1^t) */
    float second_correction; /* Adam: 1 / sqrt(1 - beta2^t) */
} UpdateRule;

/* The settings that decide one update, before they are rounded. */
typedef struct {
    Optimizer optimizer;
    double rate;
    double momentum;
    double beta2;
    double epsilon;
    double weight_decay;
    double clip_norm; /* 0: no clipping */
    int64_t number;   /* of this update, from 1 */
} UpdateSettings;

static inline UpdateRule update_rule_of(UpdateSettings settings)
{
    double beta1 = settings.optimizer == OPTIMIZER_MUON ? ADAM_FIRST_BETA : settings.momentum;
    UpdateRule rule;
    rule.optimizer = settings.optimizer;
    rule.rate = (float)settings.rate;
    rule.momentum = (float)settings.momentum;
    rule.weight_decay = (float)settings.weight_decay;
    rule.clip_norm = (float)settings.clip_norm;
    rule.epsilon = (float)settings.epsilon;
    rule.beta2 = (float)settings.beta2;
    rule.square_share = (float)(1 - settings.beta2);
    rule.first_correction = (float)(1 / (1 - pow(beta1, (double)settings.number)));
    rule.second_correction = (float)(1 / sqrt(1 - pow(settings.beta2, (double)settings.number)));
    return rule;
}

/* Adds a term to a running average, and returns its share of that. The average is divided by the
 * sum of its terms' weights, so that it owes nothing to its start. A decay of 0 means none. */
PORTABLE float average_take_term(double *weight, double decay)
{
    double earlier = *weight > 0 ? *weight : 0;
    *weight = decay > 0 ? decay * earlier + (1 - decay) : 0;
    return decay > 0 ? (float)((1 - decay) / *weight) : 0;
}

/* Loss scaling, with all else that depends on which updates were skipped. Only the device knows
 * that in time, so it carries this from step to step; base/scaler.h says how. */
typedef struct {
    float scale;          /* of the loss's gradient; 0 where nothing is scaled */
    int32_t calm_updates; /* since the scale last changed */
    int64_t skipped_updates;
    int64_t updates; /* these two are as in a run's Position */
    double average_weight;
} Scaler;

typedef struct {
    BatchOrder order;
    Augmentation augmentation;
    uint32_t dropout_key;
    float dropout_scale;
    float label_smoothing; /* 0 in an evaluation */
    uint32_t first_sample; /* its place in the whole batch, by which random numbers go */
    /* What the sum of the losses is divided by, when this is a share of a batch; else 0, for the
     * back end to find. It is infinite for a rank whose share is empty. */
    float loss_weight;
    /* Accumulation keeps a running mean, in which this batch's gradient has this share. */
    float batch_share;
    UpdateRule update;
    float average_share;   /* of the updated weights, in their running average */
    int32_t cached_tokens; /* in generation: how many came before this step's */
    bool tallies; /* an evaluation adds its predictions to the tally, if the model has one */

    /* With a scale, the device works out the update's corrections and `average_share` itself. */
    bool continues_scaler; /* the step takes the one that the step before it left, and not this */
    Scaler scaler;
    double average_decay;
} StepInputs;

typedef struct {
    float loss;         /* the batch's mean */
    float metric;       /* accuracy or mean absolute error; evaluation only */
    float weight;       /* what that mean is over: samples, or the sum of their class weights */
    float counted;      /* the share of the targets that are not ignored */
    double finished_at; /* seconds on the device's clock */
    double busy_seconds;
    double waiting_seconds; /* of those, in await_ranks */
    Scaler scaler;          /* as the step left it */
} StepResult;

/* One dropout layer's mask in one step. */
typedef struct {
    uint32_t key;
    uint32_t first; /* of its elements, in the whole batch */
    float rate;
    float scale;
} DropoutMask;

/* Each sample has `per_sample` of its elements. That is 0 for what has no batch. */
PORTABLE DropoutMask dropout_mask(const StepInputs *inputs, int stream, float rate,
                                  int64_t per_sample)
{
    DropoutMask mask;
    mask.first = inputs->first_sample * (uint32_t)per_sample;
    mask.key = random_bits(inputs->dropout_key, (uint32_t)stream);
    mask.rate = rate * inputs->dropout_scale;
    mask.scale = mask.rate < 1 ? 1 / (1 - mask.rate) : 0;
    return mask;
}

/* `element` counts through the batch in NHWC order, without padding. */
PORTABLE float dropout_factor(DropoutMask mask, uint32_t element)
{
    return random_uniform(mask.key, mask.first + element) >= mask.rate ? mask.scale : 0.0f;
}

/* One element of a noise node's result. They are counted as dropout's are. */
PORTABLE float noise_at(const StepInputs *inputs, int stream, Distribution distribution,
                        int64_t per_sample, uint32_t element)
{
    element += inputs->first_sample * (uint32_t)per_sample;
    uint32_t key = random_bits(inputs->dropout_key, (uint32_t)stream);
    return distribution == DISTRIBUTION_NORMAL ? random_normal(key, element)
                                               : random_uniform(key, element);
}

/* What a batch of nothing but weightless or ignored labels counts as, so that its loss is 0 and not
 * 0/0. */
#define LEAST_LOSS_WEIGHT 1e-30f

#endif
