/* Probes the two ends of a model: gathering its batch, and its loss. */
#include "prepare/probe.h"

enum {
    PROBE_CROP = 1,
    IGNORED_ONE_IN = 4, /* of random labels, in a task that has such */
};

static bool compare_column(Probe *probe, const Value *column)
{
    /* Ids are held to fp32's last place, or a neighbour of a large one would pass for it. */
    if (column->type.scalar == SCALAR_ID) {
        return probe_compare_by(probe, column, (Yardstick){"the ids", 1e-8, 1});
    }
    bool is_targets = column == probe->program->model->targets;
    return probe_compare(probe, column, is_targets ? "the targets" : "the inputs", 1);
}

bool probe_gather(Probe *probe, const Region *region)
{
    const Node *node = region->nodes;
    StepInputs *inputs = &probe->plain.step;
    if (probe->program->model->task.input.kind == SHAPE_IMAGE) {
        inputs->augmentation = (Augmentation){.crop = PROBE_CROP,
                                              .flip = true,
                                              .least_area = inputs->augmentation.least_area,
                                              .cutout = inputs->augmentation.cutout};
    }
    interpreter_run(&probe->plain, node);

    StepResult unused;
    bool going = probe_run(probe, region, inputs, &unused);
    for (int i = 0; going && i < MAX_COLUMNS; i++) {
        going = !node->outputs[i] || compare_column(probe, node->outputs[i]);
    }
    return going;
}

float probe_random_target(const Task *task, uint32_t key, uint32_t index)
{
    if (task->ignores && random_bits(~key, index) % IGNORED_ONE_IN == 0) {
        return IGNORED_LABEL;
    }
    float share = random_uniform(key, index);
    return task->classes > 0 ? floorf(share * (float)task->classes) : share;
}

double *probe_random_targets(Probe *probe, const Value *value)
{
    int64_t count = count_of(&probe->plain, value);
    double *targets = probe_array(probe, count);
    for (int64_t i = 0; i < count; i++) {
        targets[i] = probe_random_target(&probe->program->model->task, 1, (uint32_t)i);
    }
    return targets;
}

static void compare_number(Probe *probe, const char *name, float found, double wanted)
{
    Yardstick yardstick = {name, probe_tolerance(probe, PRECISION_FP32), 1};
    agreement_compare(&probe->agreement, yardstick, &found, &wanted, (Range){0, 1});
}

bool probe_loss(Probe *probe, const Region *region)
{
    const Node *node = region->nodes;
    StepResult result;
    if (!probe_write(probe, node->inputs[1], probe_random_targets(probe, node->inputs[1])) ||
        !probe_provide_inputs(probe, node) ||
        !probe_run(probe, region, &probe->plain.step, &result)) {
        return false;
    }
    interpreter_run(&probe->plain, node);
    compare_number(probe, "the loss", result.loss, probe->plain.loss);
    const Value *gradient = node->outputs[0];
    if (!gradient) {
        compare_number(probe, "the metric", result.metric, probe->plain.metric);
        return true;
    }
    probe_expect_scaled_gradients(probe);
    return probe_compare(probe, gradient, "the outputs' gradient",
                         1 / (double)count_of(&probe->plain, gradient));
}
