/* Stacks that take turns on one thread. A switch makes no system call, and ASan is told of it. */
#ifndef STANDIN_FIBER_H
#define STANDIN_FIBER_H

#include <stddef.h>

/* A zeroed fiber stands for the thread's own stack. */
struct fiber {
    void *stack_pointer;
    const void *stack;
    size_t stack_bytes;
    void (*entry)(void);
    struct fiber *next; /* for its owner's use */
};

/* `entry` starts at the first switch to the fiber and must not return. Fibers are never freed. */
struct fiber *fiber_create(void (*entry)(void));

/* Suspends `from`, which must be running, and resumes `to`. */
void fiber_switch(struct fiber *from, struct fiber *to);

#endif
