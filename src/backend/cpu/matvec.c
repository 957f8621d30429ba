/* A linear layer for one token: a region whose threads each stream their own rows of the weights,
 * with nothing packed. */
#include "cpu/matvec.h"
#include "backend/cpu/rule.h"

static int match(const Planning *planning, int first)
{
    const ProgramKey *key = &planning->program->key;
    const Node *node = &planning->program->graph->nodes[first];
    return key->purpose == PURPOSE_GENERATE && node->op == &op_linear &&
           key->batch * shape_rows(node->outputs[0]->shape) == 1;
}

static bool plan(const Planning *planning, Region *region)
{
    (void)planning;
    TEXT_COPY(region->reports->algorithm, "matrix times vector");
    return true;
}

static bool run(Step *step, const Region *region)
{
    const Node *node = region->nodes;
    int64_t inputs = node->inputs[OPERAND_SOURCE]->shape.channels;
    Matvec product = {
        .inputs = inputs,
        .source = step_operand(step, node, OPERAND_SOURCE),
        .weights = step_operand(step, node, OPERAND_WEIGHT),
        .row = inputs,
        .bias = step_operand(step, node, OPERAND_BIAS),
        .result = step_address(step, node->outputs[0]),
    };

#pragma omp parallel num_threads(step_threads(step, region))
    {
        Range outputs =
            share_of(processor_join(), node->outputs[0]->shape.channels, PARAMETER_ALIGNMENT);
        step->kernels->matvec->multiply(&product, outputs);
    }
    return true;
}

const Rule cpu_matvec = {.match = match, .plan = plan, .run = run};
