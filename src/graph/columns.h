/* The named, typed columns that a dataset gives, and their binding to a graph's inputs. */
#ifndef GRAPH_COLUMNS_H
#define GRAPH_COLUMNS_H

#include "base/error.h"
#include "graph/graph.h"

#define COLUMN_INPUTS "x"
#define COLUMN_TARGETS "y"
#define COLUMN_OTHER_TARGETS "target" /* where one of several inputs is called y */

_Static_assert((int)MAX_COLUMNS <= (int)MAX_OPERANDS, "the gather has an output for each column");

typedef struct {
    const char *name;
    Type type; /* of a batch */
} Column;

/* In the order of the gather's outputs. */
typedef struct {
    Column items[MAX_COLUMNS];
    int count;
} Columns;

/* The input that each column feeds; NULL for a column that none reads. */
typedef struct {
    const Value *inputs[MAX_COLUMNS];
} ColumnBinding;

/* The inputs, in the order that was asked for, and then the targets. A lone input is COLUMN_INPUTS,
 * and several have their own names, which point into the task. Whole numbers are SCALAR_ID. */
Columns task_columns(const Task *task);

const char *task_input_name(const Task *task, int index);
const char *task_target_name(const Task *task);

/* "[3, 32, 32]", or with several inputs "image [3, 32, 32], age [1]". */
Phrase task_inputs_label(const Task *task);

/* Gives each of the graph's inputs the column of its name, which must have its shape. Ids can be
 * read as real numbers, but not the reverse. `dataset` is a name, for messages. */
bool columns_bind(const Columns *columns, const Graph *graph, const char *dataset,
                  ColumnBinding *binding, Error *error);

#endif
