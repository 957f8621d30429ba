/* Stages that have no parameters. */
#include "backend/cpu/stage.h"

#include <string.h>

static const float *source_of(const Stage *stage, const Tile *tile)
{
    return tile_address(tile, stage->node->inputs[0]);
}

static float *result_of(const Stage *stage, const Tile *tile)
{
    return tile_address(tile, stage->node->outputs[0]);
}

static int64_t source_count(const Stage *stage, const Tile *tile)
{
    return tile_count(tile, stage->node->inputs[0]);
}

static bool is_forward(const Stage *stage)
{
    return stage->node->pass == PASS_FORWARD;
}

static void run_gather(const Stage *stage, const Tile *tile)
{
    const Step *step = tile->step;
    Gather gather = {&step->workload->parts[step->program->key.part], step->inputs,
                     .batch = tile->samples};
    for (int i = 0; i < MAX_COLUMNS; i++) {
        gather.results[i] = tile_address(tile, stage->node->outputs[i]);
    }
    step->kernels->gather->gather(&gather);
}

static void plan_maxpool(const Planning *planning, Stage *stage)
{
    Shape output = node_result(stage->node, 0)->shape;
    int64_t places = shape_rows(output) * round_up(output.channels, planning->kernels->lanes);
    stage->report->saved.per_sample = (size_t)places * sizeof(uint16_t);
}

static void run_pool(const Stage *stage, const Tile *tile)
{
    const Node *node = stage->node;
    const PoolKernels *kernels = tile->step->kernels->pool;
    Pool pool = {
        .input = node_operand(node, 0)->shape,
        .output = node_result(node, 0)->shape,
        .window = node->attributes.window,
        .averaging = node->attributes.averaging,
        .source = source_of(stage, tile),
        .result = result_of(stage, tile),
        .places = (uint16_t *)tile_address(tile, node_saved(node)),
    };
    for (int i = 0; i < tile_samples(tile); i++) {
        (is_forward(stage) ? kernels->forward : kernels->backward)(&pool);
        pool.source += shape_size(node->inputs[0]->shape);
        pool.result += shape_size(node->outputs[0]->shape);
        if (pool.places) {
            pool.places += stage->report->saved.per_sample / sizeof *pool.places;
        }
    }
}

static void run_activation(const Stage *stage, const Tile *tile)
{
    const ElementwiseKernels *kernels = tile->step->kernels->elementwise;
    Curve curve = node_curve(stage->node);
    if (is_forward(stage)) {
        kernels->activate(curve, source_of(stage, tile), result_of(stage, tile),
                          source_count(stage, tile));
    } else {
        kernels->activation_gradient(curve, source_of(stage, tile),
                                     tile_address(tile, op_activation_kept(stage->node)),
                                     result_of(stage, tile), source_count(stage, tile));
    }
}

static void run_dropout(const Stage *stage, const Tile *tile)
{
    const Attributes *attributes = &stage->node->attributes;
    int64_t size = value_sample_size(stage->node->inputs[0]);
    DropoutMask mask = dropout_mask(tile->step->inputs, attributes->stream, attributes->rate, size);
    int64_t first = tile->samples.begin * size / tile->cuts;
    tile->step->kernels->elementwise->dropout(mask, (uint32_t)first, source_of(stage, tile),
                                              result_of(stage, tile), source_count(stage, tile));
}

static void run_add(const Stage *stage, const Tile *tile)
{
    tile->step->kernels->elementwise->add(source_of(stage, tile),
                                          tile_address(tile, stage->node->inputs[1]),
                                          result_of(stage, tile), source_count(stage, tile));
}

static void run_concat(const Stage *stage, const Tile *tile)
{
    const Node *node = stage->node;
    bool forward = is_forward(stage);
    const Value *joined = forward ? node->outputs[0] : node->inputs[0];
    float *whole = tile_address(tile, joined);
    for (int i = 0; i < MAX_OPERANDS && node_operand(node, i); i++) {
        int channels = node_operand(node, i)->shape.channels;
        float *part = tile_address(tile, forward ? node->inputs[i] : node->outputs[i]);
        for (int64_t row = 0; part && row < tile_rows(tile, joined); row++) {
            float *in_whole = whole + row * joined->shape.channels;
            float *in_part = part + row * channels;
            memcpy(forward ? in_whole : in_part, forward ? in_part : in_whole,
                   (size_t)channels * sizeof(float));
        }
        whole += channels;
    }
}

/* Each is of a sample's first row. */
static void note_predictions(const Stage *stage, const Tile *tile, const LossRows *rows)
{
    const Step *step = tile->step;
    int64_t outputs = shape_size(stage->node->inputs[0]->shape) / tile->cuts;
    int64_t targets = shape_size(stage->node->inputs[1]->shape) / tile->cuts;
    for (int64_t at = round_up(tile->samples.begin, tile->cuts); at < tile->samples.end;
         at += tile->cuts) {
        int64_t position = step->inputs->order.position + at / tile->cuts;
        if (position >= MAX_PREDICTIONS) {
            return;
        }
        int64_t i = at - tile->samples.begin;
        step->predictions[position] =
            step->kernels->loss->prediction(rows->objective, rows->outputs + i * outputs,
                                            rows->columns, rows->targets[i * targets]);
    }
}

static void run_loss(const Stage *stage, const Tile *tile)
{
    const Step *step = tile->step;
    const Value *outputs = stage->node->inputs[0];
    const Value *targets = stage->node->inputs[1];
    LossRows rows = {
        .objective = stage->node->attributes.objective,
        .rows = tile_rows(tile, outputs),
        .columns = outputs->shape.channels,
        .outputs = tile_address(tile, outputs),
        .targets = tile_address(tile, targets),
        .class_weights = step->workload->class_weights,
        .smoothing = step->inputs->label_smoothing,
        .gradient_scale = (float)(1 / step->loss_weight),
        .gradient = result_of(stage, tile),
        .tally = step->inputs->tallies ? step->tally : NULL,
    };
    step->kernels->loss->add_losses(&rows, tile->loss);
    if (!rows.gradient) {
        note_predictions(stage, tile, &rows);
    }
}

const Rule cpu_gather = {&op_gather, .stage = &(const StageCalls){.run = run_gather}};
const Rule cpu_maxpool = {&op_maxpool,
                          .stage = &(const StageCalls){run_pool, .plan = plan_maxpool}};
const Rule cpu_avgpool = {&op_avgpool, .stage = &(const StageCalls){.run = run_pool}};
const Rule cpu_activation = {&op_activation,
                             .stage = &(const StageCalls){run_activation, .takes_rows = true}};
const Rule cpu_dropout = {&op_dropout,
                          .stage = &(const StageCalls){run_dropout, .takes_rows = true}};
const Rule cpu_add = {&op_add, .stage = &(const StageCalls){run_add, .takes_rows = true}};
const Rule cpu_concat = {&op_concat, .stage = &(const StageCalls){run_concat, .takes_rows = true}};
const Rule cpu_loss = {&op_loss, .stage = &(const StageCalls){run_loss, .takes_rows = true}};
