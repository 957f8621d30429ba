/* Guarded mappings, and their protection from the host. See memory.h. */
#include "memory.h"

#include "state.h"

#include <sanitizer/asan_interface.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ALIGNMENT = 256, /* all that cudaMalloc promises */
    GUARD_BYTES = 1 << 20,
    POISON_FILE_BYTES = 1 << 20,
    NO_KEY = -1,
    READ_WRITE = PROT_READ | PROT_WRITE,
    RESERVATION = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
};

static struct allocation *live;
static struct allocation *freed;
static int open_depth;
static struct sigaction earlier_handler;

/* A protection key opens memory to one thread with no system call. mprotect is the fallback. */
static int protection_key = NO_KEY;

static bool within(const void *pointer, const void *start, size_t bytes)
{
    return (uintptr_t)pointer - (uintptr_t)start < bytes;
}

static const char *explain_fault(const void *address)
{
    for (const struct allocation *each = live; each; each = each->next) {
        if (within(address, each->pages, each->page_bytes)) {
            return "stand-in: the host touched device memory\n";
        }
        if (within(address, each->pages - GUARD_BYTES, each->page_bytes + 2 * GUARD_BYTES)) {
            return "stand-in: an access overran its allocation\n";
        }
    }
    for (const struct allocation *each = freed; each; each = each->next) {
        if (within(address, each->pages, each->page_bytes)) {
            return "stand-in: memory was used after it was freed\n";
        }
    }
    return "";
}

/* Returning repeats the access, which then faults into the earlier handler. */
static void on_fault(int signal_number, siginfo_t *details, void *context)
{
    (void)context;
    const char *message = explain_fault(details->si_addr);
    const ssize_t written = write(STDERR_FILENO, message, strlen(message));
    (void)written;

    sigaction(signal_number, &earlier_handler, NULL);
    const bool sent_by_a_process = details->si_code <= 0;
    if (sent_by_a_process) {
        raise(signal_number);
    }
}

static void set_up_once(void)
{
    static bool done;
    if (done) {
        return;
    }
    done = true;
    protection_key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
    const struct sigaction handler = {.sa_sigaction = on_fault,
                                      .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &handler, &earlier_handler);
}

static void set_device_access(bool allowed)
{
    if (protection_key != NO_KEY) {
        pkey_set(protection_key, allowed ? 0 : PKEY_DISABLE_ACCESS);
        return;
    }
    for (const struct allocation *each = live; each; each = each->next) {
        if (each->kind == MEMORY_DEVICE) {
            mprotect(each->pages, each->page_bytes, allowed ? READ_WRITE : PROT_NONE);
        }
    }
}

__attribute__((no_sanitize("address"))) static void
check_margin(const struct allocation *allocation, const unsigned char *from,
             const unsigned char *to)
{
    unsigned char common_bits = POISON;
    for (const unsigned char *byte = from; byte < to; byte++) {
        common_bits &= *byte;
    }
    if (common_bits != POISON) {
        violation("a write overran the %zu bytes allocated at %p", allocation->bytes,
                  (void *)allocation->start);
    }
}

void memory_open(void)
{
    if (open_depth++ == 0) {
        set_device_access(true);
    }
}

void memory_close(void)
{
    if (--open_depth > 0) {
        return;
    }
    for (const struct allocation *each = live; each; each = each->next) {
        check_margin(each, each->start + each->bytes, each->pages + each->page_bytes);
    }
    set_device_access(false);
}

static size_t round_up(size_t bytes, size_t multiple)
{
    return (bytes + multiple - 1) / multiple * multiple;
}

/* Most of a library's workspace is never touched, so whole pieces are private copies of one file.
 */
static void fill_with_poison(unsigned char *pages, size_t bytes)
{
    static int file = -1;
    if (file < 0 && bytes >= POISON_FILE_BYTES) {
        static unsigned char piece[POISON_FILE_BYTES];
        memset(piece, POISON, sizeof piece);
        file = memfd_create("poison", MFD_CLOEXEC);
        if (write(file, piece, sizeof piece) != sizeof piece) {
            close(file);
            file = -1;
        }
    }
    for (; file >= 0 && bytes >= POISON_FILE_BYTES; bytes -= POISON_FILE_BYTES) {
        if (mmap(pages, POISON_FILE_BYTES, READ_WRITE, MAP_PRIVATE | MAP_FIXED, file, 0) ==
            MAP_FAILED) {
            violation("no mapping could be made for device memory");
        }
        pages += POISON_FILE_BYTES;
    }
    memset(pages, POISON, bytes);
}

static void poison(const struct allocation *allocation)
{
    const size_t before = allocation->start - allocation->pages;
    const size_t after = allocation->page_bytes - before - allocation->bytes;

    if (state.controls.skip < STANDIN_SKIP_LARGE_KERNELS) {
        fill_with_poison(allocation->pages, allocation->page_bytes);
    }
    memset(allocation->pages, POISON, before);
    memset(allocation->start + allocation->bytes, POISON, after);

    ASAN_POISON_MEMORY_REGION(allocation->pages, before);
    ASAN_POISON_MEMORY_REGION(allocation->start + allocation->bytes, after);
}

static void hide_from_host(const struct allocation *allocation)
{
    if (protection_key != NO_KEY) {
        pkey_mprotect(allocation->pages, allocation->page_bytes, READ_WRITE, protection_key);
    } else {
        mprotect(allocation->pages, allocation->page_bytes, PROT_NONE);
    }
}

struct allocation *memory_create(enum memory_kind kind, size_t bytes)
{
    set_up_once();
    const size_t page_bytes = round_up(bytes, sysconf(_SC_PAGESIZE));
    const size_t reserved_bytes = page_bytes + 2 * GUARD_BYTES;
    unsigned char *reserved = mmap(NULL, reserved_bytes, PROT_NONE, RESERVATION, -1, 0);
    if (reserved == MAP_FAILED) {
        return NULL;
    }
    unsigned char *pages = reserved + GUARD_BYTES;
    if (mprotect(pages, page_bytes, READ_WRITE) != 0) {
        munmap(reserved, reserved_bytes);
        return NULL;
    }

    struct allocation *allocation = host_allocate(sizeof *allocation);
    *allocation = (struct allocation){
        .kind = kind,
        .start = pages + page_bytes - round_up(bytes, ALIGNMENT),
        .bytes = bytes,
        .pages = pages,
        .page_bytes = page_bytes,
        .next = live,
    };
    live = allocation;
    poison(allocation);
    if (kind == MEMORY_DEVICE) {
        hide_from_host(allocation);
    }
    return allocation;
}

void memory_destroy(struct allocation *allocation)
{
    memory_open();
    check_margin(allocation, allocation->pages, allocation->start);
    memory_close();

    struct allocation **link = &live;
    while (*link && *link != allocation) {
        link = &(*link)->next;
    }
    *link = allocation->next;
    allocation->next = freed;
    freed = allocation;

    if (mmap(allocation->pages, allocation->page_bytes, PROT_NONE, RESERVATION | MAP_FIXED, -1,
             0) == MAP_FAILED) {
        violation("the host could not release %zu bytes", allocation->page_bytes);
    }
}

struct allocation *memory_find(const void *pointer)
{
    for (struct allocation *each = live; each; each = each->next) {
        if (within(pointer, each->start, each->bytes + 1)) {
            return each;
        }
    }
    return NULL;
}

enum memory_kind memory_kind_of(const void *pointer)
{
    const struct allocation *allocation = memory_find(pointer);
    return allocation ? allocation->kind : MEMORY_PAGEABLE;
}

bool memory_holds(const void *pointer, size_t bytes)
{
    const struct allocation *allocation = memory_find(pointer);
    if (!allocation) {
        return false;
    }
    const size_t offset = (const unsigned char *)pointer - allocation->start;
    return bytes <= allocation->bytes - offset;
}
