/* What a model asks of its data before any is loaded, and what the data then turns out to be. */
#ifndef BASE_TASK_H
#define BASE_TASK_H

#include "base/shape.h"

enum {
    MAX_INPUTS = 7,
    MAX_INPUT_NAME = 64,
    MAX_SAMPLE_RANK = 4,
    UNKNOWN_RANK = -1,
    MAX_IDS = 1 << 24,    /* which fp32 holds exactly */
    IGNORED_LABEL = -100, /* it counts in no loss and no metric, as in PyTorch */
};

/* One of a model's inputs. The rank and sizes are one sample's, in PyTorch's order. They only help
 * to read the data: whether it then fits is for the model's front end to say. */
typedef struct {
    char name[MAX_INPUT_NAME];
    bool is_whole; /* integers or booleans, which are never scaled, and are held exactly */
    bool is_ids;   /* whole, and it feeds an embedding, so it is never negative */
    int rank;      /* or UNKNOWN_RANK */
    int64_t sizes[MAX_SAMPLE_RANK]; /* 0 for any */
} InputRequest;

/* How a model wants a table's columns. With all zero, numbers are standardised and categories are
 * one-hot. */
typedef struct {
    int bins;           /* the most pieces that a number is cut into by quantile; 0 for none */
    int embed_above;    /* a column with more categories than this is given as ids; 0 for never */
    bool missing_flags; /* a column with empty cells gains a channel that marks them */
    bool date_parts;    /* a date gives its year, month and weekday */
} TableEncoding;

/* The further input that has those ids, if any column is given so. */
#define CATEGORIES_INPUT "categories"

/* An empty list stands for one input of real numbers, of any shape. */
typedef struct {
    InputRequest items[MAX_INPUTS];
    int count;
    TableEncoding table;
} InputList;

typedef struct {
    Shape shape;
    int ids; /* for whole numbers, one more than the largest, and at least 1; else 0 */
} TaskInput;

/* What a model must accept and produce. */
typedef struct {
    Shape input;  /* the first */
    Shape target; /* for classes, one channel that holds the class's number */
    int classes;  /* 0 when the targets are values */
    int ids;      /* of the first input, as in TaskInput */
    bool ignores; /* some labels may be IGNORED_LABEL */
    bool is_text; /* the input is tokens, and the targets are those that follow them */

    /* For a model with several inputs. */
    TaskInput further[MAX_INPUTS - 1];
    int further_count;
    char names[MAX_INPUTS][MAX_INPUT_NAME]; /* of the first too */
} Task;

static inline int task_input_count(const Task *task)
{
    return 1 + task->further_count;
}

static inline TaskInput task_input(const Task *task, int index)
{
    TaskInput first = {task->input, task->ids};
    return index == 0 ? first : task->further[index - 1];
}

static inline void task_set_input(Task *task, int index, TaskInput input)
{
    if (index == 0) {
        task->input = input.shape;
        task->ids = input.ids;
    } else {
        task->further[index - 1] = input;
    }
}

/* Of text: the tokens in a sample. */
static inline int task_context(const Task *task)
{
    return task->input.channels;
}

/* Whether each pixel or position has a class of its own. Tokens are not scored class by class. */
static inline bool task_has_dense_classes(const Task *task)
{
    return task->classes > 0 && shape_rows(task->target) > 1 && !task->is_text;
}

#endif
