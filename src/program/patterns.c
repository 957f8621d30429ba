#include "program/patterns.h"

static bool is_relu(const Program *program, int index, Pass pass)
{
    return program_op_is(program, index, OP_ACTIVATION, pass) &&
           op_layer(program, &program->ops[index])->activation == ACTIVATION_RELU;
}

static bool feeds_only(const Program *program, int index, OpKind kind, Pass pass)
{
    return program_op_follows(program, index + 1, kind, pass) &&
           program_result_is_private(program, index);
}

static BatchnormRun forward_run(const Program *program, int first)
{
    BatchnormRun run = {.norm = &program->ops[first]};
    int last = first;
    if (feeds_only(program, last, OP_ADD, PASS_FORWARD)) {
        run.add = &program->ops[++last];
    }
    if (feeds_only(program, last, OP_ACTIVATION, PASS_FORWARD) &&
        is_relu(program, last + 1, PASS_FORWARD)) {
        run.relu = &program->ops[++last];
    }
    run.length = last - first + 1;
    return run;
}

static BatchnormRun backward_run(const Program *program, int first)
{
    BatchnormRun run = {0};
    int next = first;
    if (program_op_is(program, next, OP_ADD, PASS_BACKWARD) &&
        feeds_only(program, next, OP_ACTIVATION, PASS_BACKWARD)) {
        run.add = &program->ops[next++];
    }
    if (is_relu(program, next, PASS_BACKWARD) &&
        program_op_follows(program, next + 1, OP_BATCHNORM, PASS_BACKWARD)) {
        run.relu = &program->ops[next++];
    }
    if (!program_op_is(program, next, OP_BATCHNORM, PASS_BACKWARD)) {
        return (BatchnormRun){0};
    }
    run.norm = &program->ops[next];
    run.length = next - first + 1;
    return run;
}

BatchnormRun pattern_batchnorm(const Program *program, int first)
{
    return program_op_is(program, first, OP_BATCHNORM, PASS_FORWARD) ? forward_run(program, first)
                                                                     : backward_run(program, first);
}
