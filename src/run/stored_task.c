#include "run/stored_task.h"

#include "data/dataset.h"

static json_t *write_shape(Shape shape)
{
    return json_pack("[iiii]", shape.kind, shape.height, shape.width, shape.channels);
}

static json_t *write_input(TaskInput input)
{
    json_t *stored = json_pack("{so}", "input", write_shape(input.shape));
    if (input.ids > 0) {
        record_set_integer(stored, "ids", input.ids);
    }
    return stored;
}

json_t *stored_task_write(const Task *task)
{
    json_t *stored = write_input(task_input(task, 0));
    json_object_set_new(stored, "target", write_shape(task->target));
    record_set_integer(stored, "classes", task->classes);
    if (task->is_text) {
        record_set_flag(stored, "is_text", true);
    }
    if (task->further_count > 0) {
        json_t *further = json_array();
        for (int i = 0; i < task->further_count; i++) {
            json_array_append_new(further, write_input(task->further[i]));
        }
        json_object_set_new(stored, "further", further);
    }
    return stored;
}

static bool read_shape(const json_t *list, Shape *shape)
{
    int kind = 0;
    bool read = json_unpack((json_t *)list, "[iiii]", &kind, &shape->height, &shape->width,
                            &shape->channels) == 0;
    shape->kind = (ShapeKind)clamped(kind, SHAPE_VECTOR, SHAPE_IMAGE);
    return read && smaller(smaller(shape->height, shape->width), shape->channels) > 0 &&
           shape_within_limit(*shape);
}

bool stored_task_read(const json_t *stored, Task *task)
{
    const json_t *further = json_object_get(stored, "further");
    bool is_text = record_flag(stored, "is_text");
    int64_t most_classes = is_text ? MAX_IDS : MAX_CLASSES;
    *task = (Task){
        .classes = (int)clamped(record_integer(stored, "classes"), 0, most_classes),
        .is_text = is_text,
        .further_count = (int)smaller((int64_t)json_array_size(further), MAX_INPUTS - 1),
    };
    bool read = read_shape(json_object_get(stored, "target"), &task->target);
    for (int i = 0; i < task_input_count(task); i++) {
        const json_t *own = i == 0 ? stored : json_array_get(further, (size_t)i - 1);
        TaskInput input = {.ids = (int)clamped(record_integer(own, "ids"), 0, MAX_IDS)};
        read &= read_shape(json_object_get(own, "input"), &input.shape);
        task_set_input(task, i, input);
    }
    return read;
}
