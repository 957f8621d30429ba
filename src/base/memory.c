#include "base/memory.h"

#include "base/cgroup.h"
#include "base/file.h"
#include "base/numbers.h"
#include "base/text.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum {
    VECTOR_SLACK = 256
};

static void *or_abort(void *allocated)
{
    if (!allocated) {
        fputs("nntui: out of memory\n", stderr);
        abort();
    }
    return allocated;
}

void *memory_new(size_t count, size_t size)
{
    return or_abort(calloc(count ? count : 1, size));
}

char *memory_copy_text(const char *text)
{
    return or_abort(strdup(text));
}

char *memory_format(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_abort(length < 0 ? NULL : text);
}

void *memory_grow(void *items, size_t count, size_t size)
{
    bool full = (count & (count - 1)) == 0;
    if (full) {
        items = or_abort(reallocarray(items, count ? 2 * count : 1, size));
    }
    memset((char *)items + count * size, 0, size);
    return items;
}

bool block_allocate(Block *block, size_t bytes, const char *purpose, Error *error)
{
    *block = (Block){0};

    /* The kernel promises memory it does not have, so mmap's consent is not enough. */
    size_t available = bytes > 4 * MEBIBYTE ? memory_available() : SIZE_MAX;
    void *data = MAP_FAILED;
    if (bytes <= available) {
        data = mmap(NULL, bytes + VECTOR_SLACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                    -1, 0);
    }
    if (data == MAP_FAILED) {
        return error_memory(error, "%s needs %s of memory, and %s is free", purpose,
                            text_bytes((double)bytes).text,
                            text_bytes((double)memory_available()).text);
    }

    if (bytes >= 4 * MEBIBYTE) {
        /* Advice on a part would split the mapping, which could then not be resized. */
        madvise(data, bytes + VECTOR_SLACK, MADV_HUGEPAGE);
    }
    *block = (Block){data, bytes};
    return true;
}

bool block_resize(Block *block, size_t bytes, const char *purpose, Error *error)
{
    if (!block->data) {
        return block_allocate(block, bytes, purpose, error);
    }
    void *data = MAP_FAILED;
    if (bytes <= block->bytes || bytes - block->bytes <= memory_available()) {
        data =
            mremap(block->data, block->bytes + VECTOR_SLACK, bytes + VECTOR_SLACK, MREMAP_MAYMOVE);
    }
    if (data == MAP_FAILED) {
        return error_memory(error, "%s needs more than the %s of memory that is free", purpose,
                            text_bytes((double)(block->bytes + memory_available())).text);
    }
    *block = (Block){data, bytes};
    return true;
}

void block_free(Block *block)
{
    if (block->data) {
        munmap(block->data, block->bytes + VECTOR_SLACK);
    }
    *block = (Block){0};
}

static double process_bytes(const char *label)
{
    return file_find_number("/proc/self/status", label) * KIBIBYTE;
}

size_t memory_available(void)
{
    double available = file_find_number("/proc/meminfo", "MemAvailable:") * KIBIBYTE;
    available = fmin(available, cgroup_free_bytes(""));

    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
        available = fmin(available, (double)limit.rlim_cur - process_bytes("VmSize:"));
    }
    return (size_t)fmax(0, fmin(available, LARGEST_BLOCK));
}

size_t memory_resident(void)
{
    return (size_t)fmax(0, process_bytes("VmRSS:"));
}
