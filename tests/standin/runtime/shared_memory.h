/* The shared memory of the block that is running: every __shared__ variable, and the dynamic bytes
 * of its launch. */
#ifndef STANDIN_SHARED_MEMORY_H
#define STANDIN_SHARED_MEMORY_H

#include <stddef.h>

/* Around a launch. */
void shared_memory_open(size_t dynamic_bytes);
void shared_memory_close(void);

void shared_memory_poison(void);

/* For a block that gives way to others. The second frees the copy. */
void *shared_memory_save(void);
void shared_memory_restore(void *copy);

#endif
