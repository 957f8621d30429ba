/* See shared_memory.h. */
#include "shared_memory.h"

#include "../include/standin_kernel.h"
#include "memory.h"
#include "state.h"

#include <stdlib.h>

/* Defined by shared.ld. */
extern unsigned char standin_shared_start[] __attribute__((visibility("hidden")));
extern unsigned char standin_shared_end[] __attribute__((visibility("hidden")));

static size_t static_bytes(void)
{
    return (uintptr_t)standin_shared_end - (uintptr_t)standin_shared_start;
}

/* These are not memset and memcpy, since ASan keeps red zones between the variables. */
static void poison(void *start, size_t bytes)
{
    __asm__ volatile("rep stosb" : "+D"(start), "+c"(bytes) : "a"(POISON) : "memory");
}

static void copy_bytes(void *to, const void *from, size_t bytes)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(bytes) : : "memory");
}

void shared_memory_open(size_t dynamic_bytes)
{
    standin_position.dynamic_shared_bytes = dynamic_bytes;
    standin_position.dynamic_shared = dynamic_bytes > 0 ? host_allocate(dynamic_bytes) : NULL;
}

void shared_memory_close(void)
{
    free(standin_position.dynamic_shared);
}

void shared_memory_poison(void)
{
    poison(standin_shared_start, static_bytes());
    poison(standin_position.dynamic_shared, standin_position.dynamic_shared_bytes);
}

void *shared_memory_save(void)
{
    unsigned char *copy = host_allocate(static_bytes() + standin_position.dynamic_shared_bytes + 1);
    copy_bytes(copy, standin_shared_start, static_bytes());
    copy_bytes(copy + static_bytes(), standin_position.dynamic_shared,
               standin_position.dynamic_shared_bytes);
    return copy;
}

void shared_memory_restore(void *copy)
{
    copy_bytes(standin_shared_start, copy, static_bytes());
    copy_bytes(standin_position.dynamic_shared, (unsigned char *)copy + static_bytes(),
               standin_position.dynamic_shared_bytes);
    free(copy);
}
