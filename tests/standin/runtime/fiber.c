/* Fibers for x86-64. See fiber.h. */
#include "fiber.h"

#include "state.h"

#include <sanitizer/common_interface_defs.h>
#include <stdint.h>
#include <sys/mman.h>

#ifndef __x86_64__
#error "switch_stacks and struct first_frame are written for x86-64 only"
#endif

enum {
    STACK_BYTES = 256 * 1024,
    GUARD_BYTES = 64 * 1024,
    /* A guard splits the mappings, of which Linux allows fewer than a cooperative grid has threads.
     */
    GUARDED_FIBERS = 4096,
    SAVED_REGISTERS = 6,
    /* Stacks start at different offsets, or their tops would all compete for one cache set. */
    STAGGER_BYTES = 320,
    STAGGER_STEPS = 64,
};

/* What switch_stacks pops when it first enters a fiber. */
struct first_frame {
    uintptr_t registers[SAVED_REGISTERS];
    void (*start)(void);
    uintptr_t no_caller;
};

static struct fiber *leaving;
static struct fiber *arriving;

void switch_stacks(void **saved, void *restored) __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n"
        ".globl switch_stacks\n"
        ".hidden switch_stacks\n"
        ".type switch_stacks, @function\n"
        "switch_stacks:\n"
        "    push %rbp\n"
        "    push %rbx\n"
        "    push %r12\n"
        "    push %r13\n"
        "    push %r14\n"
        "    push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rsi, %rsp\n"
        "    pop %r15\n"
        "    pop %r14\n"
        "    pop %r13\n"
        "    pop %r12\n"
        "    pop %rbx\n"
        "    pop %rbp\n"
        "    ret\n"
        ".size switch_stacks, . - switch_stacks\n"
        ".popsection\n");

static void start_fiber(void)
{
    WITH_ASAN(__sanitizer_finish_switch_fiber(NULL, &leaving->stack, &leaving->stack_bytes));
    arriving->entry();
}

struct fiber *fiber_create(void (*entry)(void))
{
    static unsigned created;

    unsigned char *guard = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (guard == MAP_FAILED ||
        (created < GUARDED_FIBERS && mprotect(guard, GUARD_BYTES, PROT_NONE))) {
        violation("the host has no room for a fiber's stack");
    }
    madvise(guard, GUARD_BYTES + STACK_BYTES, MADV_NOHUGEPAGE); /* little of a stack is used */
    unsigned char *stack = guard + GUARD_BYTES;
    unsigned char *top = stack + STACK_BYTES - created++ % STAGGER_STEPS * STAGGER_BYTES;
    struct first_frame *frame = (struct first_frame *)top - 1;
    frame->start = start_fiber;

    struct fiber *fiber = host_allocate(sizeof *fiber);
    *fiber = (struct fiber){frame, stack, STACK_BYTES, entry, NULL};
    return fiber;
}

void fiber_switch(struct fiber *from, struct fiber *to)
{
    leaving = from;
    arriving = to;
    WITH_ASAN(void *fake_stack = NULL);
    WITH_ASAN(__sanitizer_start_switch_fiber(&fake_stack, to->stack, to->stack_bytes));
    switch_stacks(&from->stack_pointer, to->stack_pointer);
    WITH_ASAN(__sanitizer_finish_switch_fiber(fake_stack, &leaving->stack, &leaving->stack_bytes));
}
