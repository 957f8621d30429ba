#include "graph/columns.h"

const char *task_input_name(const Task *task, int index)
{
    return task->further_count > 0 ? task->names[index] : COLUMN_INPUTS;
}

const char *task_target_name(const Task *task)
{
    for (int i = 0; i < task_input_count(task); i++) {
        if (text_same_name(task_input_name(task, i), COLUMN_TARGETS)) {
            return COLUMN_OTHER_TARGETS;
        }
    }
    return COLUMN_TARGETS;
}

Phrase task_inputs_label(const Task *task)
{
    Phrase label = {""};
    for (int i = 0; i < task_input_count(task); i++) {
        if (task->further_count > 0) {
            TEXT_APPEND(label.text, "%s%s ", i > 0 ? ", " : "", task->names[i]);
        }
        TEXT_APPEND(label.text, "%s", shape_label(task_input(task, i).shape).text);
    }
    return label;
}

Columns task_columns(const Task *task)
{
    Columns columns = {0};
    for (int i = 0; i < task_input_count(task); i++) {
        TaskInput input = task_input(task, i);
        Type type = type_of_batch(input.ids > 0 ? SCALAR_ID : SCALAR_FLOAT, input.shape);
        type.ids = input.ids;
        columns.items[columns.count++] = (Column){task_input_name(task, i), type};
    }
    columns.items[columns.count++] =
        (Column){task_target_name(task), type_of_batch(SCALAR_FLOAT, task->target)};
    return columns;
}

static const Column *find_column(const Columns *columns, const char *name)
{
    for (int i = 0; i < columns->count; i++) {
        if (text_equal(columns->items[i].name, name)) {
            return &columns->items[i];
        }
    }
    return NULL;
}

static bool refuse_missing(const Columns *columns, const char *name, const char *dataset,
                           Error *error)
{
    Phrase present = {""};
    for (int i = 0; i < columns->count; i++) {
        TEXT_APPEND(present.text, "%s'%s'", i > 0 ? ", " : "", columns->items[i].name);
    }
    return error_input(error, "the model has an input called '%s', but %s has only %s", name,
                       dataset, present.text);
}

static bool can_feed(const Type *column, const Type *input)
{
    bool has_such_ids = column->scalar == SCALAR_ID && column->ids <= input->ids;
    return shape_equal(type_sample(column), type_sample(input)) &&
           (input->scalar != SCALAR_ID || has_such_ids);
}

static Phrase describe(const Type *type)
{
    Label scalars = type->scalar == SCALAR_ID
                        ? text_label("ids below %s", text_count(type->ids).text)
                        : text_label("real numbers");
    Phrase phrase;
    TEXT_FORMAT(phrase.text, "%s of %s", shape_label(type_sample(type)).text, scalars.text);
    return phrase;
}

bool columns_bind(const Columns *columns, const Graph *graph, const char *dataset,
                  ColumnBinding *binding, Error *error)
{
    *binding = (ColumnBinding){0};
    for (int i = 0; i < graph->input_count; i++) {
        const GraphInput *input = &graph->inputs[i];
        const Column *column = find_column(columns, input->name);
        if (!column) {
            return refuse_missing(columns, input->name, dataset, error);
        }
        if (!can_feed(&column->type, &input->value->type)) {
            return error_input(error, "the model's input '%s' takes %s, but %s has %s", input->name,
                               describe(&input->value->type).text, dataset,
                               describe(&column->type).text);
        }
        binding->inputs[column - columns->items] = input->value;
    }
    return true;
}
