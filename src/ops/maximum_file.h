/* What the ops share that take maxima, and save where in their input each one was. */
#ifndef OPS_MAXIMUM_FILE_H
#define OPS_MAXIMUM_FILE_H

#include "ops/op_file.h"

static inline void differentiate_maximum(Tape *tape, const Node *node)
{
    tape_derive(tape, (Derivative){PASS_BACKWARD, {0, 1}, .reads = {node_saved(node)}});
}

static inline void backward_to_winners(Interpreter *interpreter, const Node *node)
{
    const double *dy = array_of(interpreter, node->inputs[0]);
    const double *winners = array_of(interpreter, node_saved(node));
    double *dx = array_of(interpreter, node->outputs[0]);
    for (int64_t i = 0; i < count_of(interpreter, node->inputs[0]); i++) {
        dx[(int64_t)winners[i]] += dy[i];
    }
}

#endif
