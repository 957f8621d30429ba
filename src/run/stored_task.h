/* A task as a run's description holds it. */
#ifndef RUN_STORED_TASK_H
#define RUN_STORED_TASK_H

#include "base/record.h"
#include "base/task.h"

json_t *stored_task_write(const Task *task);

/* False if a shape is missing or damaged; the counts of classes and ids are read even so. The names
 * of the inputs are the model's to give, and stay empty. */
bool stored_task_read(const json_t *stored, Task *task);

#endif
