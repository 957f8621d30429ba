/* Runs nodes by their ops' references, in double precision. Arrays are dense, in their values'
 * layouts. It is for small problems: memory that cannot be had aborts the process. */
#ifndef GRAPH_INTERPRETER_H
#define GRAPH_INTERPRETER_H

#include "graph/op.h"

struct Interpreter {
    /* What the caller sets. */
    int batch;
    StepInputs step;
    const Samples *samples;
    const float *class_weights; /* or NULL */

    /* What nodes leave. */
    double loss;
    double metric;
    double margin; /* how near a ReLU, a maximum or an absolute value came to deciding otherwise */

    /* Private. */
    double **arrays; /* by value */
    double **owned;
    int owned_count;
};

/* No value has an array at first. */
void interpreter_open(Interpreter *interpreter, const Graph *graph, int batch);
void interpreter_close(Interpreter *interpreter);

/* Every input must have an array. Each output's is zeroed first, or made. */
void interpreter_run(Interpreter *interpreter, const Node *node);

/* Zeros that last until the interpreter is closed. */
double *interpreter_allocate(Interpreter *interpreter, int64_t count);

/* Gives a value an array, which is not copied or freed. Returns that. */
double *interpreter_bind(Interpreter *interpreter, const Value *value, double *array);

/* NULL for an absent value. */
double *array_of(const Interpreter *interpreter, const Value *value);

static inline int64_t count_of(const Interpreter *interpreter, const Value *value)
{
    return type_size(&value->type, interpreter->batch);
}

/* Notes how far a value is from where a function has a corner or a jump. One that is exactly there
 * was made so, by a ReLU say, and is no nearer to deciding otherwise for that. */
static inline void interpreter_note_margin(Interpreter *interpreter, double distance)
{
    if (distance != 0) {
        interpreter->margin = fmin(interpreter->margin, fabs(distance));
    }
}

/* How many rows of channels a batch of it has. */
static inline int64_t rows_of(const Interpreter *interpreter, const Value *value)
{
    return interpreter->batch * shape_rows(value->shape);
}

#endif
